"""The memory in which workers share their logins."""

import pytest

from plugins.module_utils._client import shared_memory
from plugins.module_utils._client.logins.login import Login, cached_login
from plugins.module_utils._failure import Failure


def test_the_last_value_counts_and_a_full_memory_starts_anew():
    shared_memory.put("small", "old")
    shared_memory.put("small", ["line\nbreak", "ż"])
    assert (shared_memory.get("small"), shared_memory.get("never put")) == (["line\nbreak", "ż"], None)
    large = "x" * 12 * 2**20
    for key in range(3):
        shared_memory.put(key, large)
    shared_memory.put("too large", large * 3)
    assert [shared_memory.get(key) is None for key in ("small", 0, 2, "too large")] == [True, True, False, True]


def test_whoever_waited_for_a_login_that_failed_shares_its_failure(monkeypatch):
    def hang(_previous):
        raise Failure("it hung")

    def locked_after_another_worker(key):
        monkeypatch.undo()
        with pytest.raises(Failure):
            cached_login("waited for", hang, None)
        return shared_memory.locked(key)

    login = Login({"token": "good"})
    monkeypatch.setattr(shared_memory, "locked", locked_after_another_worker)
    with pytest.raises(Failure, match="it hung"):
        cached_login("waited for", lambda _previous: login, None)
    assert cached_login("waited for", lambda _previous: login, None) == login
