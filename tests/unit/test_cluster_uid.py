"""A cluster is known by the uid of kube-system, which not everyone may read."""

from types import SimpleNamespace

import pytest

from plugins.module_utils._client.errors import Refusal
from plugins.module_utils._input.failure import Failure
from plugins.module_utils._write.read import cluster_uid


def refusing(code):
    def get(_ref):
        raise Refusal(code, b"<html>Access denied by the proxy</html>", about_secret=False)

    return SimpleNamespace(get=get)


def test_a_proxy_may_forbid_it_in_its_own_words():
    assert cluster_uid(refusing(403)) is None


def test_any_other_refusal_is_an_error():
    with pytest.raises(Failure, match="kube-system"):
        cluster_uid(refusing(401))
