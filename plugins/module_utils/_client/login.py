"""What an exec plugin or an auth provider hands out."""

from __future__ import annotations

import math
import time
from typing import NamedTuple

# Clocks differ, and a request takes time to arrive.
_MARGIN_SECONDS = 10


class Login(NamedTuple):
    # As a kubeconfig's `user` has them.
    fields: dict[str, str]
    expires: float = math.inf
    # One that has replaced the kubeconfig's, and could not be saved there.
    unsaved_refresh_token: str = ""
    warning: str = ""

    def is_usable(self, rejected: Login | None) -> bool:
        return time.time() + _MARGIN_SECONDS < self.expires and not (rejected and rejected.fields == self.fields)
