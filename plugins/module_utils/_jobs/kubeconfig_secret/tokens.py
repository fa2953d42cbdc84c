"""What an account's token says of itself. Only the server can check its signature."""

from __future__ import annotations

import base64
import json
from datetime import datetime, timezone
from typing import NamedTuple

from ..._input import times
from ..._objects.metadata import dig


class Claims(NamedTuple):
    account_uid: str | None = None
    anchor_name: str = ""
    # A token that lasts has none of these.
    anchor_uid: str | None = None
    issued: datetime | None = None
    expires: datetime | None = None

    @property
    def is_due(self) -> bool:
        return bool(self.issued and self.expires and times.is_in_last_third(self.issued, self.expires))


def claims_of(token: str) -> Claims:
    """Return no claims for anything but a Kubernetes token."""
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        if "exp" not in claims:
            prefix = "kubernetes.io/serviceaccount"
            return Claims(claims[f"{prefix}/service-account.uid"], str(claims[f"{prefix}/secret.name"]))
        issued, expires = (datetime.fromtimestamp(claims[name], timezone.utc) for name in ("iat", "exp"))
    except (ValueError, LookupError, TypeError, OverflowError, OSError):
        return Claims()
    account, anchor = (dig(claims, "kubernetes.io", kind) for kind in ("serviceaccount", "secret"))
    return Claims(dig(account, "uid"), str(dig(anchor, "name") or ""), dig(anchor, "uid"), issued, expires)
