"""The memory in which workers share their logins."""

from contextlib import nullcontext

import pytest

from plugins.module_utils._client import shared_memory
from plugins.module_utils._client.exec_plugin import IssuedCredentials, cached_credentials
from plugins.module_utils._input.failure import Failure


def test_the_last_value_counts_and_none_is_lost_to_a_large_one():
    shared_memory.put("small", "old")
    shared_memory.put("small", ["line\nbreak", "ż"])
    shared_memory.put("large", "x" * 40 * 2**20)
    assert (shared_memory.get("small"), shared_memory.get("never put")) == (["line\nbreak", "ż"], None)
    assert len(shared_memory.get("large")) == 40 * 2**20
    shared_memory.put("large", None)
    assert shared_memory.get("large") is None


def test_whoever_waited_for_a_login_that_failed_shares_its_failure(monkeypatch):
    def hang(_previous):
        raise Failure("it hung")

    def locked_after_another_worker(key):
        if key[0] != "login":
            return nullcontext()
        monkeypatch.undo()
        with pytest.raises(Failure):
            cached_credentials("waited for", hang, None)
        return shared_memory.locked(key)

    issued = IssuedCredentials({"token": "good"})
    monkeypatch.setattr(shared_memory, "locked", locked_after_another_worker)
    with pytest.raises(Failure, match="it hung"):
        cached_credentials("waited for", lambda _previous: issued, None)
    assert cached_credentials("waited for", lambda _previous: issued, None) == issued
