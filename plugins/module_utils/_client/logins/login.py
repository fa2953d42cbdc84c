"""What an exec plugin or an auth provider hands out, once for all of a playbook's workers."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from ..._failure import Failure
from .. import shared_memory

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


def cached_login(identity: object, log_in: Callable[[Login | None], Login], rejected: Login | None) -> Login:
    """Return a usable login. `identity` is all that decides who logs in, and `log_in` gets the login that is over."""
    login_key, failure_key = ["login", identity], ["failure", identity]
    failures_before, _ = shared_memory.get(failure_key) or (0, "")
    with shared_memory.locked(login_key):
        previous: Login | None = shared_memory.get(login_key)
        if previous and previous.is_usable(rejected):
            return previous
        failures, message = shared_memory.get(failure_key) or (0, "")
        if failures > failures_before:
            # Those who have waited for a login that hung do not each wait for one of their own.
            raise Failure(message)
        try:
            login = log_in(previous)
        except Failure as failure:
            shared_memory.put(failure_key, (failures + 1, str(failure)))
            raise
        shared_memory.put(login_key, login)
        return login
