import json
import stat
from pathlib import Path

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from tests.support.ansible import finish
from tests.support.backups import VAULT, secrets_in
from tests.support.backups import VAULT_PASSWORD as PASSWORD
from tests.support.kube import Kube, encoded, rule
from tests.support.leaks import assert_no_leak, secret_values
from tests.support.runners import Tasks, run_operation
from tools.cluster.control_plane import ControlPlane

OPEN = "--vault-password-file=password"
ITEMS = {
    "cosmos_nodes_items": ("node_key_secret", {"name": "juno", "replicas": 2, "labels": {"team": "chain"}}),
    "scylla_agent_items": ("agent_token", {"name": "events", "rotation": 2}),
    "generated_secrets_items": (
        "generated_secret",
        {"name": "database", "fields": {"username": {"value": "shop"}, "password": {"generate": "password"}}},
    ),
}


def aim(project, kube, **more):
    items = {role: [{**item, "namespace": kube.namespace, **more.get(role, {})}] for role, (_, item) in ITEMS.items()}
    project.write("vars.yml", {**items, "operatorless_connection": {"kubeconfig": str(kube.plane.kubeconfig)}})


def converge(kube):
    return [Tasks(run_operation, kube)(module, **item) for module, item in ITEMS.values()]


def start_over(kube):
    for name in kube.secrets():
        kube.delete("Secret", name)
    for name in "juno-node-ids", "database-generated":
        if kube.get("ConfigMap", name):
            kube.delete("ConfigMap", name)


@pytest.fixture
def file(project, kube):
    project.write("password", PASSWORD)
    aim(project, kube)
    converge(kube)
    return project.folder / "backups/localhost.vault"


@pytest.fixture(scope="module")
def other_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("other")) as running:
        yield running


@pytest.fixture
def other(other_plane, kube):
    """A second cluster, which does not have the test's namespace yet."""
    return Kube(other_plane, kube.namespace)


@pytest.mark.exhaustive
@pytest.mark.in_ci_as_a_module
@pytest.mark.parametrize("way", ["-eoperatorless_direct=true", "-eoperatorless_direct=false"])
def test_a_new_cluster_gets_the_same_keys_and_site_then_changes_no_secret(project, kube, file, other, way):
    Tasks(run_operation, kube)("node_key_secret", **{**ITEMS["cosmos_nodes_items"][1], "replicas": 3})
    before, values = kube.secrets(), secret_values(kube)
    backup = project.playbook("backup", OPEN, way, "-vvvv", "--diff")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert list(file.parent.iterdir()) == [file]
    kube.delete("Namespace", kube.namespace)

    aim(project, other)
    restore = project.playbook("restore", OPEN, way, "-vvvv", "--diff")
    assert other.secrets() == before
    assert not any(result.changed for result in converge(other))
    assert len(other.get("ConfigMap", "juno-node-ids")["data"]) == 3
    on_disk = [path for folder in (project.folder, project.home, project.temporary) for path in folder.rglob("*")]
    texts = [path.read_text(errors="replace") for path in on_disk if path.is_file()]
    assert_no_leak("".join([backup.output, restore.output, *texts]), values)


@pytest.mark.exhaustive
def test_check_mode_and_reruns_write_nothing(project, kube, file):
    assert project.playbook("backup", OPEN, "--check").recap()["changed"] == 1
    assert not file.parent.exists()
    project.playbook("backup", OPEN)
    content = file.read_bytes()
    assert (project.playbook("backup", OPEN).recap()["changed"], file.read_bytes()) == (0, content)
    assert project.playbook("restore", OPEN).recap()["changed"] == 0
    kube.delete("Secret", "database")
    assert project.playbook("restore", OPEN, "--check").recap()["changed"] == 1
    assert kube.secret("database") is None


@pytest.mark.exhaustive
def test_a_backup_after_a_disaster_keeps_the_good_copy(project, kube, file):
    good, good_ids = kube.secrets(), kube.get("ConfigMap", "juno-node-ids")["data"]
    project.playbook("backup", OPEN)
    first_time = secrets_in(file.read_bytes())[f"{kube.namespace}/database"][0]["saved_at"]
    start_over(kube)
    assert "was not saved, and any earlier copy stays" in project.playbook("backup", OPEN).words
    converge(kube)
    assert f"has changed from {good_ids['juno-node-key-0']} to" in project.playbook("backup", OPEN).words
    bad = kube.secrets()

    start_over(kube)
    aim(project, kube, cosmos_nodes_items={"node_ids": {0: good_ids["juno-node-key-0"]}})
    project.playbook("restore", OPEN)
    assert kube.secrets() == {**bad, "juno-node-key-0": good["juno-node-key-0"]}
    start_over(kube)
    project.playbook("restore", OPEN, f"-eoperatorless_restore_as_of={first_time}")
    assert kube.secrets() == good


def test_restore_fills_gaps_and_names_each_conflict(project, kube, file):
    saved = kube.secrets()
    project.playbook("backup", OPEN)
    kube.patch("Secret", "database", {"data": {"password": None}})
    project.playbook("backup", OPEN)
    kube.delete("Secret", "juno-node-key-0")
    kube.delete("Secret", "juno-node-key-1")
    Tasks(run_operation, kube)("node_key_secret", name="juno", on_lost="generate")
    kube.patch("Secret", "events-auth-token", {"data": encoded({"auth-token.yaml": "auth_token: another\n"})})
    live = kube.secrets()

    output = project.playbook("restore", OPEN, fails=True).output
    assert "juno-node-key-0: it holds the key of" in output
    assert "events-auth-token: the backup has another value for auth-token.yaml" in output
    assert kube.secrets() == {**live, "juno-node-key-1": saved["juno-node-key-1"], "database": saved["database"]}


@pytest.mark.exhaustive
def test_a_corrupt_value_does_not_supersede_the_saved_one(project, kube, file):
    project.playbook("backup", OPEN)
    content = file.read_bytes()
    kube.delete("Secret", "juno-node-key-0")
    kube.put_secret("juno-node-key-0", {"node_key.json": "junk"})
    kube.patch("Secret", "events-auth-token", {"data": encoded({"auth-token.yaml": "["})})
    assert project.playbook("backup", OPEN).output.count("was not saved") == 2
    assert file.read_bytes() == content


@pytest.mark.exhaustive
def test_backups_at_the_same_moment_lose_nothing(project, kube, file):
    names = [f"extra-{number}" for number in range(4)]
    for name in names:
        kube.put_secret(name, {"password": name})
    items = [json.dumps({"generated_secrets_items": [{"name": name, "namespace": kube.namespace}]}) for name in names]
    command = ("ansible-playbook", "operatorless.k8s.backup", OPEN, "-e@vars.yml", "-e")
    for process in [project.start(*command, item) for item in items]:
        finish(process)
    assert {f"{kube.namespace}/{name}" for name in names} <= secrets_in(file.read_bytes()).keys()


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"notes", "not a Vault file"),
        (VaultLib().encrypt(b"{}", VaultSecret(b"another password")), "passwords given"),
        (VAULT.encrypt(b"other: things"), "not a backup"),
        (VAULT.encrypt(b'{"format": 2}'), "upgrade the collection"),
    ],
    ids=["plain", "password", "content", "format"],
)
def test_a_file_that_cannot_be_read_is_never_overwritten(project, file, content, cause):
    project.write("backups/localhost.vault", content)
    assert cause in project.playbook("backup", OPEN, fails=True).output
    assert file.read_bytes() == content


@pytest.mark.exhaustive
def test_a_missing_password_or_file_gets_a_clear_message(project, file):
    assert "--vault-password-file" in project.playbook("backup", fails=True).output
    assert f"{file} does not exist" in project.playbook("restore", OPEN, fails=True).output


def test_format_1_opens(project, kube, file):
    sample = (Path(__file__).parent / "stored/backup-format-1.json").read_text().replace("NAMESPACE", kube.namespace)
    project.write("backups/localhost.vault", VAULT.encrypt(sample))
    start_over(kube)
    project.playbook("restore", OPEN)
    assert kube.secret("events-auth-token") == {"auth-token.yaml": "auth_token: sample\n"}
    assert kube.secret("database") == {"username": "shop", "password": "sample"}
    assert not any(result.changed for result in converge(kube))


@pytest.mark.exhaustive
def test_two_clusters_in_one_file_each_get_their_own_values_back(project, kube, file, other):
    other.create("Namespace", other.namespace)
    converge(other)
    first, second = kube.secrets(), other.secrets()
    project.playbook("backup", OPEN)
    aim(project, other)
    assert f"also has the Secrets of {kube.plane.url}" in project.playbook("backup", OPEN).output
    for cluster in kube, other:
        start_over(cluster)
        aim(project, cluster)
        project.playbook("restore", OPEN)
    assert (kube.secrets(), other.secrets()) == (first, second)


@pytest.mark.exhaustive
def test_a_third_cluster_is_refused_until_it_names_its_source(project, kube, file, other):
    project.playbook("backup", OPEN)
    document = json.loads(VAULT.decrypt(file.read_bytes()))
    versions = document["secrets"][f"{kube.namespace}/database"]
    versions.append({**versions[0], "cluster": "https://b.example", "cluster_uid": "b", "data": {"password": "Yg=="}})
    file.write_bytes(VAULT.encrypt(json.dumps(document)))
    aim(project, other)

    output = project.playbook("restore", OPEN, fails=True).output
    uid = kube.get("Namespace", "kube-system")["metadata"]["uid"]
    assert all(
        word in output for word in (kube.plane.url, uid, "https://b.example", "operatorless_restore_from_cluster")
    )
    assert other.secrets() == {}
    project.playbook("restore", OPEN, f"-eoperatorless_restore_from_cluster={uid}")
    assert other.secrets() == kube.secrets()


def test_a_backup_saves_what_it_can_read_and_then_fails(project, kube, file):
    user = kube.user_with([rule("secrets", "get", resourceNames=["database"])])
    connection = project.write("user.yml", {"operatorless_connection": {"kubeconfig": user}})
    assert "forbidden" in project.playbook("backup", OPEN, f"-e@{connection}", fails=True).output
    assert list(secrets_in(file.read_bytes())) == [f"{kube.namespace}/database"]


@pytest.mark.exhaustive
def test_doing_nothing_is_no_success(project, kube, file):
    project.playbook("backup", OPEN)
    start_over(kube)
    assert (
        "as of 2020-01-01"
        in project.playbook("restore", OPEN, "-eoperatorless_restore_as_of=2020-01-01", fails=True).output
    )
    assert "there is no backup" in project.playbook("backup", OPEN, "-eoperatorless_backup_dir=new", fails=True).output


@pytest.mark.exhaustive
def test_a_dropped_literal_is_not_brought_back(project, kube, file):
    project.playbook("backup", OPEN)
    Tasks(run_operation, kube)("generated_secret", name="database", fields={"password": {"generate": "password"}})
    assert project.playbook("restore", OPEN).recap()["changed"] == 0


@pytest.mark.exhaustive
def test_tags_select_the_roles_and_no_other_item_is_checked(project, kube, file):
    broken = {"installer_items": [{"src": "{{ nobody }}"}], "cosmos_nodes_items": [{"replicas": "many"}]}
    mistakes = f"-e@{project.write('mistakes.yml', broken)}"
    project.playbook("backup", OPEN, mistakes, "--skip-tags=cosmos_nodes")
    saved = secrets_in(file.read_bytes())
    assert saved.keys() == {f"{kube.namespace}/{name}" for name in ("database", "events-auth-token")}
    start_over(kube)
    project.playbook("restore", OPEN, mistakes, "--tags=scylla_agent")
    assert list(kube.secrets()) == ["events-auth-token"]
    summary = project.playbook("restore", OPEN, mistakes, fails=True).summary
    assert "failed: cosmos_nodes_items[0]: replicas" in "".join(summary)


@pytest.mark.exhaustive
@pytest.mark.parametrize("playbook", ["backup", "restore"])
def test_tags_that_select_no_secrets_are_pointed_out(project, kube, playbook):
    aim(project, kube)
    installer = json.dumps({"installer_items": [{"name": "platform"}]})
    output = project.playbook(playbook, "-e", installer, "--tags=installer", fails=True).output
    assert "no Secrets to keep in installer; give items to one of certificates, cosmos_nodes" in output
    project.write("both.yml", [{"import_playbook": f"operatorless.k8s.{playbook}"}])
    summary = project.command("ansible-playbook", "both.yml", "-e@vars.yml", "--tags=mine").summary
    assert summary == ["the tags select no role, so nothing was done"]


@pytest.mark.exhaustive
@pytest.mark.parametrize("way", ["-eoperatorless_direct=true", "-eoperatorless_direct=false"])
def test_a_vaulted_value_in_an_item_is_not_shown(project, kube, file, way):
    value = "f3a9c1d7e5b24680aa"
    project.write("vault.yml", VAULT.encrypt(f"hidden: {value}"))
    aim(project, kube, generated_secrets_items={"name": "{{ hidden }}"})
    arguments = (OPEN, way, "-e@vault.yml", "-vvv")
    task = {
        "kubeconfig": str(kube.plane.kubeconfig),
        "path": str(file),
        "agent_tokens": [{"name": "events", "secret_name": "{{ hidden }}", "namespace": kube.namespace}],
    }
    runs = {
        "(vaulted name) was not saved": project.playbook("backup", *arguments),
        "(vaulted name) is not in the backup": project.playbook("restore", *arguments),
        "(vaulted secret_name)": project.tasks([{"operatorless.k8s.backup_secrets": task}], *arguments),
    }
    assert all(words in run.words for words, run in runs.items())
    assert_no_leak("".join(run.output for run in runs.values()), [value])
