"""`site` with operatorless_auto_backup. What needs no Vault file is tested without Ansible."""

import json

import pytest

from tests.integration.backup.test_backup import OPEN, PASSWORD, VAULT
from tests.support.backups import Backups, secrets_in
from tests.support.kube import decoded, encoded
from tests.support.leaks import assert_no_leak, secret_values

AUTOMATIC = {"_step": "restore"}


def database(rotation=0, **more):
    return {"name": "database", "fields": {"password": {"generate": "password", "rotation": rotation}, **more}}


@pytest.fixture
def write(project, empty):
    def variables(**items):
        here = {"namespace": empty.namespace, "create_namespace": True}
        placed = {f"{role}_items": [{**here, **item} for item in each] for role, each in items.items()}
        connection = {"kubeconfig": str(empty.plane.kubeconfig)}
        project.write("vars.yml", {**placed, "operatorless_connection": connection, "operatorless_auto_backup": True})

    project.write("password", PASSWORD)
    return variables


@pytest.fixture
def file(project):
    return project.folder / "backups/localhost.vault"


@pytest.fixture
def backups(kube):
    made = Backups(kube)
    made.converge()
    made.save()
    return made


def saved(file, kube, name):
    return [decoded(each) for each in secrets_in(file.read_bytes())[f"{kube.namespace}/{name}"]]


def move_to_another_cluster(history):
    for version in (each for versions in history.values() for each in versions):
        version.update(cluster="https://other.example", cluster_uid="other")


@pytest.mark.exhaustive
def test_a_rebuilt_namespace_gets_its_values_back_as_check_mode_says(project, empty, write, file):
    peers = {"value": "{{ cosmos_nodes_report[0].persistent_peers }}"}
    others = {"scylla_agent": [{"name": "events"}], "generated_secrets": [database(peers=peers)]}
    write(cosmos_nodes=[{"name": "juno"}], **others)
    first = project.playbook("site", OPEN)
    assert first.warns(f"the backup {file} does not exist"), first.output
    assert first.output.count("WARNING") == 1
    assert f"backup: 3 saved in {file}" in first.output
    before, values, content = empty.secrets(), secret_values(empty), file.read_bytes()
    node_id = first.report["localhost"]["cosmos_nodes"][0]["nodes"][0]["node_id"]

    write(cosmos_nodes=[{"name": "juno", "node_ids": {0: node_id}}], **others)
    empty.delete_namespace()
    check = project.playbook("site", OPEN, "--check", "--diff", "-v")
    assert f"would be restored from {file}" in check.output
    assert empty.get("Namespace", empty.namespace) is None
    real = project.playbook("site", OPEN, "--diff", "-v")
    assert (empty.secrets(), file.read_bytes()) == (before, content)
    predicted, report = check.report["localhost"], real.report["localhost"]
    assert {f"Secret {empty.namespace}/{name}" for name in before} < set(report["restore"]["restored"])
    assert (predicted["restore"], predicted["backup"]) == (report["restore"], report["backup"])
    for role in "cosmos_nodes", *others:
        assert predicted[role][0]["changes"] == report[role][0]["changes"]
    assert predicted["generated_secrets"][0]["generated"] == []
    assert_no_leak(check.output + real.output, [value for value in values if node_id not in str(value)])


def test_it_saves_before_a_rotation_and_after_a_failure(project, kube, write, file, operate):
    operate("generated_secret", **database())
    old = kube.secret("database")
    kube.put_secret("stuck", {"other": "value"}, immutable=True)
    write(generated_secrets=[database(rotation=1), {**database(), "name": "stuck"}])
    run = project.playbook("site", OPEN, fails=True)
    assert saved(file, kube, "database") == [old, kube.secret("database")]
    assert "backup before the roles: 2 saved" in run.output
    assert "backup: 2 saved" in run.output
    assert saved(file, kube, "database-replaced") == [kube.secret("database-replaced")]


def test_it_stops_before_any_write_without_a_password_or_with_another_clusters_file(
    project, kube, write, file, backups
):
    move_to_another_cluster(backups.history)
    content = VAULT.encrypt(json.dumps({"format": 1, "secrets": backups.history}))
    project.write("backups/localhost.vault", content)
    kube.delete("Secret", "database")
    write(installer=[{}], scylla_agent=[{"name": "events"}], generated_secrets=[database()])
    mark = kube.plane.audit_mark()
    assert "needs a Vault password" in project.playbook("site", fails=True).words
    output = project.playbook("site", OPEN, fails=True).words
    assert all(words in output for words in ("run restore", "another folder", "installer: not reached"))
    assert (kube.writes_since(mark), file.read_bytes()) == ([], content)


@pytest.mark.exhaustive
def test_drift_and_roles_that_keep_nothing_need_no_password_and_no_file(project, kube, write, file):
    write(installer=[{}], generated_secrets=[database()])
    assert "missing Secret" in project.playbook("drift", fails=True).output
    assert "auto_backup" not in project.playbook("site", "--tags=installer").output
    assert not file.parent.exists()


def test_a_live_value_that_differs_is_no_conflict_and_is_saved(kube, backups):
    salt = kube.secret("database")["salt"]
    kube.patch("Secret", "database", {"data": {**encoded({"password": "edited"}), "salt": None}})
    assert backups.restore(**AUTOMATIC).actions == {"Secret database": "updated"}
    assert kube.secret("database") == {"password": "edited", "salt": salt}
    assert backups.save(_step="last").saved == {"database"}


def test_only_what_is_declared_comes_back(kube, backups):
    backups.items["node_keys"][0]["replicas"] = 1
    backups.items["agent_tokens"][0]["state"] = "absent"
    del backups.items["generated_secrets"][0]["fields"]["salt"]
    kube.delete("Secret", "juno-node-key-1")
    kube.delete("Secret", "events-auth-token")
    kube.patch("Secret", "database", {"data": {"salt": None}})
    mark = kube.plane.audit_mark()
    assert (backups.restore(**AUTOMATIC).warning, kube.writes_since(mark)) == ("", [])


def test_what_is_yet_to_be_made_draws_no_warning(kube, backups):
    backups.items["generated_secrets"][0]["fields"]["new"] = {"generate": "hex"}
    backups.items["agent_tokens"].append({"name": "new", "namespace": kube.namespace})
    assert backups.restore(**AUTOMATIC).warning == backups.save(_step="last").warning == ""


def test_one_value_of_another_cluster_holds_back_the_clusters_own_too(kube, backups):
    name = f"{kube.namespace}/database"
    move_to_another_cluster({name: backups.history[name]})
    kube.delete("Secret", "events-auth-token")
    kube.patch("Secret", "database", {"data": {"salt": None}})
    mark = kube.plane.audit_mark()
    assert "https://other.example" in backups.restore(fails=True, **AUTOMATIC).msg
    assert kube.writes_since(mark) == []


def test_a_pinned_key_that_the_backup_lacks_is_left_to_its_item(kube, backups):
    backups.items["node_keys"][0]["node_ids"] = {0: "ab" * 20}
    kube.delete("Secret", "juno-node-key-0")
    assert "was not restored" in backups.restore(**AUTOMATIC).warning
    assert kube.secret("juno-node-key-0") is None


def test_a_restore_brings_back_the_record_of_a_default_that_began_empty(kube):
    backups, item = Backups(kube), {"name": "app", "fields": {"key": {"default": ""}}, "namespace": kube.namespace}
    backups.items = {"generated_secrets": [item]}
    backups.converge()
    kube.patch("Secret", "app", {"stringData": {"key": "typed"}})
    created = backups.tasks("generated_secret", **item).actions
    (record,) = (name.split()[1] for name in created if name.startswith("ConfigMap"))
    backups.save()
    kube.delete("Secret", "app")
    kube.delete("ConfigMap", record)
    backups.restore()
    assert (kube.secret("app"), bool(kube.get("ConfigMap", record))) == ({"key": "typed"}, True)


def test_a_default_that_was_emptied_stays_empty(kube):
    backups = Backups(kube)
    backups.items = {"generated_secrets": [{**database(key={"default": "first"}), "namespace": kube.namespace}]}
    backups.tasks("generated_secret", **backups.items["generated_secrets"][0])
    backups.save()
    kube.patch("Secret", "database", {"data": {"key": ""}})
    assert not backups.restore(**AUTOMATIC).changed
    backups.save()
    kube.delete("Secret", "database")
    backups.restore(**AUTOMATIC)
    assert kube.secret("database")["key"] == ""
