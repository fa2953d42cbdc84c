"""Keys that belong together are one value, and a job that the backup code has never heard of can say so."""

from dataclasses import replace

import pytest

from plugins.module_utils._features.all_features import BY_ROLE
from plugins.module_utils._features.backup_policy import BackupPolicy
from plugins.module_utils._objects.resources import SECRET
from tests.support.backups import Backups
from tests.support.kube import encoded


class Pair:
    """The Secret `pair`, with a public and a private half, and one more key that belongs with neither."""

    def __init__(self, kube, keys, items):
        self.kube, (self.public, self.private) = kube, keys
        self.backups = Backups(kube)
        self.backups.items = items
        kube.put_secret("pair", self.data("public 1", "private 1", "other"))
        self.backups.save()

    def data(self, public, private, other):
        given = {self.public: public, self.private: private, "other": other}
        return {key: value for key, value in given.items() if value}

    def become(self, *values):
        data = {**dict.fromkeys([self.public, self.private, "other"]), **encoded(self.data(*values))}
        self.kube.patch("Secret", "pair", {"data": data})

    def holds(self, *values):
        return self.kube.secret("pair") == self.data(*values)


@pytest.fixture(params=["tls", "declared"])
def pair(request, kube, monkeypatch):
    items = [{"name": "pair", "namespace": kube.namespace}]
    if request.param == "tls":
        return Pair(kube, ("tls.crt", "tls.key"), {"generated_secrets": items})
    job = replace(
        BY_ROLE["generated_secrets"],
        role="signing",
        backup_policies=lambda item: [
            BackupPolicy([SECRET.named(item["name"], item["namespace"])], together=[("id.pub", "id")])
        ],
    )
    monkeypatch.setitem(BY_ROLE, job.role, job)
    return Pair(kube, ("id.pub", "id"), {"items": {job.role: items}})


def test_a_lost_half_comes_back_beside_its_own_other_half(pair):
    pair.become("public 1", None, "other")
    pair.backups.save()
    assert not pair.backups.restore().warning
    assert pair.holds("public 1", "private 1", "other")


def test_a_gap_is_not_filled_beside_another_versions_half(pair):
    pair.become("public 2", None, None)
    predicted, result = pair.backups.restore(fails=True, check_mode=True), pair.backups.restore(fails=True)
    assert pair.holds("public 2", None, "other")
    assert f"the saved {pair.private} was left out" in result.msg
    assert predicted.msg == result.msg


def test_versions_with_different_halves_are_not_merged(pair, kube):
    pair.become(None, "private 2", None)
    pair.backups.save()
    kube.delete("Secret", "pair")
    result = pair.backups.restore()
    assert pair.holds(None, "private 2", "other")
    assert f"its newest version lacks {pair.public}" in result.warning


def test_a_lost_pair_comes_back_from_one_version(pair):
    for values in ("public 2", "private 2"), ("public 2", None), (None, None):
        pair.become(*values, "other")
        pair.backups.save()
    pair.backups.restore()
    assert pair.holds("public 2", "private 2", "other")
