"""Logs in once for all of a playbook's workers."""

from __future__ import annotations

from collections.abc import Callable

from .._failure import Failure
from . import shared_memory
from .login import Login


def cached_login(identity: object, log_in: Callable[[Login | None], Login], rejected: Login | None) -> Login:
    """Return a usable login. `identity` is all that decides who logs in, and `log_in` gets the login that is over."""
    login_key, failure_key = ["login", identity], ["failure", identity]
    failures_before, _ = shared_memory.get(failure_key) or (0, "")
    with shared_memory.locked(login_key):
        stored = shared_memory.get(login_key)
        previous = Login(*stored) if stored else None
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
