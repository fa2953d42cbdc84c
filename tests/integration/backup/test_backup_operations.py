"""What backup and restore do in a cluster, without Ansible and the Vault file, which test_backup.py covers."""

import json

import pytest

from plugins.module_utils._secrets.values import replaced_name
from tests.support.backups import PASSWORD, Backups
from tests.support.kube import Kube, encoded, rule
from tests.support.leaks import assert_no_leak, secret_values
from tools.cluster.fault_proxy import Fault


@pytest.fixture
def backups(kube):
    backups = Backups(kube)
    backups.converge()
    return backups


def lose_everything(kube):
    for name in kube.secrets():
        kube.delete("Secret", name)
    for name in "juno-node-ids", "database-generated":
        if kube.get("ConfigMap", name):
            kube.delete("ConfigMap", name)


def damage(kube, name, annotation):
    kube.patch("Secret", name, {"metadata": {"annotations": {f"operatorless.k8s/{annotation}": "{"}}})


def test_a_terminating_namespace_stops_no_other(backups, kube):
    doomed = Kube(kube.plane, f"a-{kube.namespace}")
    doomed.create("Namespace", doomed.namespace)
    doomed.create("ConfigMap", "held", metadata={"finalizers": ["test.example/hold"]})
    for items in backups.items.values():
        items.insert(0, {**items[0], "namespace": doomed.namespace})
    backups.converge()
    backups.save()
    before = kube.secrets()
    lose_everything(kube)
    lose_everything(doomed)
    doomed.delete("Namespace", doomed.namespace)

    predicted, result = backups.restore(fails=True, check_mode=True), backups.restore(fails=True)
    assert kube.secrets() == before
    assert f"Namespace {doomed.namespace}: it is being deleted" in result.msg
    assert f"Secret {doomed.namespace}/database" in result.msg
    assert predicted.resources == result.resources
    doomed.patch("ConfigMap", "held", {"metadata": {"finalizers": None}})


@pytest.mark.parametrize("annotation", ["declared", "rotations"])
@pytest.mark.parametrize("name", ["juno-node-key-0", "events-auth-token"])
def test_a_damaged_annotation_in_the_cluster_stops_no_other_secret(backups, kube, name, annotation):
    backups.save()
    before = kube.secrets()
    damage(kube, name, annotation)
    for other in before.keys() - {name}:
        kube.delete("Secret", other)
    result = backups.restore(fails=True)
    assert f"{name}: its annotation operatorless.k8s/{annotation} is damaged" in result.msg
    assert (kube.secrets(), result.actions["Secret database"]) == (before, "created")


@pytest.mark.parametrize("annotation", ["declared", "rotations"])
def test_a_damaged_annotation_in_the_backup_loses_no_value(backups, kube, annotation):
    before, sound = kube.secrets(), kube.get("Secret", "database")["metadata"]["annotations"]
    damage(kube, "database", annotation)
    warning = backups.save().warning
    lose_everything(kube)
    assert "database: its annotation" in backups.restore(fails=True).msg
    assert kube.secrets() == before
    assert "is damaged" in warning

    kube.patch("Secret", "database", [{"op": "replace", "path": "/metadata/annotations", "value": sound}])
    backups.save()
    lose_everything(kube)
    backups.restore()
    assert kube.secrets() == before


@pytest.mark.parametrize("unreadable", ["juno-node-ids", "juno-node-key-0", "events-auth-token"])
def test_an_object_that_cannot_be_read_stops_no_other(backups, kube, proxy, unreadable):
    backups.save()
    kube.patch("Secret", "database", {"data": encoded({"password": "newer"})})
    proxy.inject(Fault.SERVER_ERROR, at=lambda request: request.path.endswith(unreadable), times=None)
    options = {"kubeconfig": proxy.kubeconfig, "retry_timeout": 0, "fails": True}
    assert backups.save(**options).saved == {"database"}
    lose_everything(kube)
    assert unreadable in backups.restore(**options).msg
    assert kube.secret("database")["password"] == "newer"
    assert kube.secret(unreadable.replace("ids", "key-0")) is None


def test_the_newest_version_wins_through_any_address_of_the_cluster(backups, kube, proxy):
    backups.save()
    backups.tasks("agent_token", name="events", rotation=1)
    saving = backups.save(kubeconfig=proxy.kubeconfig)
    newest = kube.secrets()
    lose_everything(kube)
    restoring = backups.restore()
    assert kube.secrets() == newest
    assert (saving.saved, saving.warning, restoring.warning) == ({"events-auth-token"}, "", "")


def test_a_failed_read_of_kube_system_is_not_taken_for_a_missing_uid(backups, proxy):
    backups.save()
    proxy.inject(Fault.SERVER_ERROR, at=lambda request: request.path.endswith("/kube-system"), times=None)
    assert "kube-system" in backups.restore(kubeconfig=proxy.kubeconfig, retry_timeout=0, fails=True).msg


def test_credentials_for_the_named_secrets_alone_are_enough(backups, kube):
    before = kube.secrets()
    rules = [
        rule("secrets", "get", resourceNames=list(before)),
        rule("secrets", "create"),
        rule("configmaps", "get create"),
    ]
    user = kube.user_with(rules)
    saving = backups.save(kubeconfig=user)
    assert (saving.saved, saving.warning) == (before.keys(), "")
    assert not backups.save().saved
    lose_everything(kube)
    assert not backups.restore(kubeconfig=user).warning
    assert kube.secrets() == before

    backups.tasks("agent_token", name="events", rotation=1)
    assert "events-auth-token-replaced may hold" in backups.save(kubeconfig=user).warning


def test_another_clusters_further_replicas_are_not_taken(backups, kube):
    backups.tasks("node_key_secret", name="juno", replicas=4)
    backups.save()
    for versions in backups.history.values():
        versions[0].update(cluster="https://other.example", cluster_uid="other")
    lose_everything(kube)
    backups.converge()
    backups.save()
    own = kube.secrets()
    lose_everything(kube)

    assert "juno-node-key-3 was left out" in backups.restore().warning
    assert kube.secrets() == own
    backups.items["node_keys"][0]["replicas"] = 3
    refusal = backups.restore(fails=True).msg
    assert all(word in refusal for word in ("juno-node-key-2", "https://other.example", kube.plane.url))
    assert kube.secrets() == own


def test_a_value_that_changed_with_no_rotation_is_pointed_out(backups, kube):
    good, values = kube.secrets(), secret_values(kube)
    backups.save()
    kube.delete("Secret", "database")
    kube.delete("ConfigMap", "database-generated")
    backups.converge()
    saving = backups.save()
    assert f"password, salt of Secret {kube.namespace}/database changed with no rotation" in saving.warning
    kube.delete("Secret", "database")
    restoring = backups.restore()
    assert all(word in restoring.warning for word in ("database", "2030-01-01T", "2030-01-02T", "as_of"))
    assert_no_leak(json.dumps([saving.warning, restoring]), values)
    kube.delete("Secret", "database")
    assert not backups.restore(as_of="2030-01-01").warning
    assert kube.secrets() == good


def test_a_generated_key_that_is_missing_draws_a_warning(backups, kube):
    kube.patch("Secret", "database", {"data": {"salt": None}})
    result = backups.save()
    assert "database lacks the generated key salt" in result.warning
    assert "database" in result.saved


@pytest.mark.parametrize("verbs", ["get", "get list"])
def test_scaled_down_keys_are_saved_without_their_record(backups, kube, verbs):
    backups.tasks("node_key_secret", name="juno", replicas=5)
    backups.items["node_keys"][0]["start"] = 1
    before = kube.secrets()
    kube.delete("ConfigMap", "juno-node-ids")
    result = backups.save(kubeconfig=kube.user_with([rule("secrets configmaps", verbs)]))
    assert result.saved == before.keys()
    assert "juno-node-key-4 is not in ConfigMap" in result.warning
    backups.restore()
    assert len(kube.get("ConfigMap", "juno-node-ids")["data"]) == 5


@pytest.mark.parametrize("verbs", ["get", "get list"])
def test_replaced_values_are_saved_and_restored(backups, kube, verbs):
    long_name = "n" * 253
    backups.items["generated_secrets"] += [{"name": long_name, "namespace": kube.namespace, "fields": PASSWORD}]
    backups.converge()
    for name in "events-auth-token", long_name:
        kube.put_secret(replaced_name(name), {"password": "made by hand"})
    before = kube.secrets()
    saving = backups.save(kubeconfig=kube.user_with([rule("secrets configmaps", verbs)]))
    lose_everything(kube)
    restoring = backups.restore()
    assert kube.secrets() == before
    assert (saving.warning, restoring.warning) == ("", "")


def test_more_items_take_no_more_requests(backups, kube, proxy):
    def requests_with(count):
        items = [{"name": f"app-{i}", "namespace": kube.namespace, "fields": PASSWORD} for i in range(count)]
        backups.items["generated_secrets"] = items
        backups.converge()
        proxy.reset()
        backups.save(kubeconfig=proxy.kubeconfig)
        backups.restore(kubeconfig=proxy.kubeconfig)
        return len(proxy.requests)

    assert requests_with(6) == requests_with(20)


@pytest.mark.parametrize("verbs", ["get patch", "get list patch"])
def test_scaled_down_keys_are_released_without_their_record(backups, kube, verbs):
    backups.tasks("node_key_secret", name="juno", replicas=4)
    uid = kube.create("ConfigMap", "owner")["metadata"]["uid"]
    owners = [{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid}]
    kube.patch("Secret", "juno-node-key-3", {"metadata": {"ownerReferences": owners}})
    kube.delete("ConfigMap", "juno-node-ids")
    user = kube.user_with([rule("secrets configmaps", verbs)])
    result = backups.tasks.converges("release_secrets", namespace=None, kubeconfig=user, **backups.items)
    assert "ownerReferences" not in kube.get("Secret", "juno-node-key-3")["metadata"]
    kept = ["ConfigMap database-generated", *(f"Secret {name}" for name in kube.secrets())]
    assert result.actions == dict.fromkeys(kept, "kept")


def test_an_item_that_is_being_removed_is_not_checked(backups, kube):
    backups.items["agent_tokens"].append({"name": "old", "state": "absent", "host": "https://other.example"})
    assert backups.save().saved == kube.secrets().keys()
    backups.items["node_keys"][0]["state"] = "absent"
    backups.tasks.fails("release_secrets", "node_keys[0]", "state", namespace=None, **backups.items)


@pytest.mark.parametrize(
    ("items", "words"),
    [({"certificates_items": []}, "did you mean certificates?"), ({"workloads": {"name": "a"}}, "must be a list")],
)
def test_a_mistake_in_the_option_items_is_named(kube, items, words):
    assert words in Backups(kube).save(items=items, fails=True).msg
