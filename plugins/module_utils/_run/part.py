"""What passes between a task and its ordinary module, besides the options and the result that users see."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from .._client.view import Overlay
from .._failure import Failure
from .._libraries import needed
from .._task.report import SECRETS
from .execute import Result

# The argument that holds a `Part`, as JSON.
PART = "_part"
_SEALED = "_sealed"


class Part(NamedTuple):
    """A module's own part of the run. At -vvv Ansible prints its raw output, so secrets come back sealed with `key`."""

    key: str | None = None
    # As `Batch.as_json` and `Overlay.as_json` give them. There is an overlay only where a later task needs it.
    batch: dict[str, Any] | None = None
    overlay: list[Any] | None = None

    def opened_overlay(self) -> Overlay:
        overlay = Overlay()
        overlay.add_json(self.overlay or [[], []])
        return overlay

    def sealed(self, result: Result, overlay: Overlay) -> Result:
        """Return the module's result with its secrets, and with what it has added to the overlay, sealed."""
        secrets = result.pop(SECRETS, None)
        has_predicted = self.overlay is not None and result["changed"]
        if self.key is None or (secrets is None and not has_predicted):
            return result
        content = json.dumps([secrets, overlay.as_json() if has_predicted else None])
        try:
            return {**result, _SEALED: self._fernet().encrypt(content.encode()).decode()}
        except Failure as failure:
            return {**result, "warnings": [*result.get("warnings", ()), str(failure)]}

    def unsealed(self, result: Result, overlay: Overlay) -> Result:
        """Return the result as the operation gave it, and take the predictions into the controller's `overlay`."""
        if _SEALED not in result:
            return result
        secrets, predicted = json.loads(self._fernet().decrypt(str(result.pop(_SEALED))))
        overlay.add_json(predicted or [[], []])
        return result if secrets is None else {**result, SECRETS: secrets}

    def _fernet(self) -> Any:
        with needed("cryptography", "for later roles to know what check mode has predicted here"):
            from cryptography.fernet import Fernet
        return Fernet(self.key or "")
