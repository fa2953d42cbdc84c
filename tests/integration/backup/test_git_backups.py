"""operatorless_backup_repository. tests/ecosystem/test_awx.py has it under ansible-runner."""

import json
import re

import pytest

from plugins.module_utils._input.failure import Failure
from plugins.plugin_utils._git import Remote
from tests.integration.backup.test_backup import OPEN
from tests.support.ansible import BIN, REPOSITORY, finish
from tests.support.backups import VAULT_PASSWORD, Backups
from tests.support.leaks import assert_no_leak
from tests.support.recipes import yaml_blocks


def database(kube, rotation=0, name="database"):
    fields = {"password": {"generate": "password", "rotation": rotation}}
    return {"name": name, "namespace": kube.namespace, "create_namespace": True, "fields": fields}


@pytest.fixture
def write(project, empty, repository):
    def variables(rotation=0, **more):
        common = {"connection": {"kubeconfig": str(empty.plane.kubeconfig)}, "auto_backup": True}
        settings = {**common, "backup_repository": str(repository.path), **more}
        items = {"generated_secrets_items": [database(empty, rotation)]}
        project.write("vars.yml", {**items, **{f"operatorless_{name}": each for name, each in settings.items()}})

    project.write("password", VAULT_PASSWORD)
    return variables


def test_a_save_is_a_commit_beside_others_files_and_a_converged_run_makes_none(project, empty, repository, write):
    repository.add("README", b"theirs")
    write()
    project.playbook("site", OPEN, "--check")
    assert len(repository.commits) == 1
    run = project.playbook("site", OPEN)
    assert f"backup: 1 saved in backups/localhost.vault on the branch main of {repository.path}" in run.summary
    assert repository.saved(f"{empty.namespace}/database") == [empty.secret("database")]
    assert project.playbook("site", OPEN).recap()["changed"] == 0
    assert (len(repository.commits), repository("show", "main:README")) == (2, "theirs")
    assert not (project.folder / "backups").exists()


@pytest.mark.exhaustive
def test_the_other_playbooks_and_another_branch(project, kube, repository, write, operate):
    operate("generated_secret", **database(kube))
    before = kube.secrets()
    write(backup_branch="keys/all")
    project.playbook("backup", OPEN)
    assert repository.saved(f"{kube.namespace}/database", branch="keys/all") == [before["database"]]
    assert project.playbook("credentials", OPEN).report["localhost"]["credentials"][0]["backup"] == "yes"
    kube.delete("Secret", "database")
    project.playbook("restore", OPEN)
    assert kube.secrets() == before


@pytest.mark.exhaustive
def test_a_file_on_disk_seeds_the_repository(project, empty, repository, write):
    for rotation in 0, 1:
        write(rotation, backup_repository="")
        project.playbook("site", OPEN)
    before, on_disk = empty.secret("database"), (project.folder / "backups/localhost.vault").read_bytes()
    write(1)
    assert project.playbook("credentials", OPEN).warns("is not there yet")
    empty.delete_namespace(at_once=True)
    assert project.playbook("site", OPEN).report["localhost"]["restore"]["path"].startswith(str(project.folder))
    versions = repository.saved(f"{empty.namespace}/database")
    assert (len(versions), versions[-1], empty.secret("database")) == (2, before, before)
    assert (project.folder / "backups/localhost.vault").read_bytes() == on_disk


@pytest.mark.exhaustive
def test_ten_hosts_in_runs_of_their_own_lose_no_version(project, kube, repository, write, operate):
    """Two runs share each file, and the hook makes every push slow enough to be overtaken."""
    write()
    repository.hook("sleep 0.3")
    runs = {f"secret-{number}": f"host-{number // 2}" for number in range(10)}
    for name in runs:
        operate("generated_secret", **database(kube, name=name))
    local = f"-eansible_connection=local ansible_python_interpreter={BIN / 'python'}"
    started = [
        project.start(
            *("ansible-playbook", "operatorless.k8s.backup", "-e@vars.yml", OPEN, local),
            f"-i{project.write(f'{name}.yml', {'operatorless': {'hosts': {host: None}}})}",
            f"-e{json.dumps({'generated_secrets_items': [database(kube, name=name)]})}",
        )
        for name, host in runs.items()
    ]
    for each in started:
        finish(each)
    assert {name: repository.saved(f"{kube.namespace}/{name}", host) for name, host in runs.items()} == {
        name: [kube.secret(name)] for name in runs
    }
    assert len(repository.commits) == 10


@pytest.mark.exhaustive
@pytest.mark.parametrize("way", ["-eoperatorless_direct=true", "-eoperatorless_direct=false"])
def test_a_login_is_in_no_output_argument_list_or_file(project, empty, repository, write, way):
    (project.home / ".gitconfig").write_text("[credential]\nhelper = store\n")
    keeping = {"ANSIBLE_KEEP_REMOTE_FILES": "true", "GIT_TRACE_CURL": "1", "GIT_TRACE_REDACT": "0"}
    with repository.served() as url:
        write(backup_repository=url)
        output = project.playbook("site", OPEN, way, "-vvvv", env=keeping).output
        assert repository.saved(f"{empty.namespace}/database") == [empty.secret("database")]
        given, repository.password = repository.password, "another"
        refused = project.playbook("site", OPEN, way, "-vvvv", env=keeping, fails=True)
    assert "Authentication failed" in refused.words
    assert any("git-remote-http" in each for each in repository.commands)
    files = [each for folder in (project.home, project.temporary) for each in folder.rglob("*") if each.is_file()]
    stored = [repository("log", "--all", "--format=fuller"), *(each.read_text(errors="replace") for each in files)]
    assert_no_leak("".join([output, refused.output, *repository.commands, *stored]), [given])


@pytest.mark.exhaustive
def test_gits_own_credentials_apply(project, empty, repository, write):
    with repository.served() as url:
        (project.home / ".git-credentials").write_text(url.rpartition("/")[0] + "\n")
        (project.home / ".gitconfig").write_text("[credential]\nhelper = store\n")
        write(backup_repository=re.sub(r":[^:]*@", "@", url))
        project.playbook("site", OPEN)
    assert repository.saved(f"{empty.namespace}/database") == [empty.secret("database")]


@pytest.mark.exhaustive
def test_a_mistake_stops_site_before_any_write(project, empty, repository, write, tmp_path):
    repository.add("backups", b"a file, where the folder would be")
    mistakes = {
        "must be a relative one": {"backup_dir": str(tmp_path)},
        "which ../localhost.vault is not": {"backup_dir": ".."},
        "no name for a branch": {"backup_branch": "*"},
        "does not appear to be a git repository": {"backup_repository": str(tmp_path / "missing")},
        "would travel in clear": {"backup_repository": "http://robot:word@git.invalid/backups"},
        "cannot be templated": {"backup_repository": "{{ no_such_token }}"},
    }
    for words, settings in mistakes.items():
        write(**settings)
        assert words in project.playbook("site", OPEN, fails=True).words
    write()
    assert "git is not on the PATH" in project.playbook("site", OPEN, env={"PATH": str(BIN)}, fails=True).words
    assert empty.get("Namespace", empty.namespace) is None
    assert "as both a file and as a directory" in project.playbook("site", OPEN, fails=True).words
    assert len(repository.commits) == 1


def test_each_kind_of_rotation_is_foreseen(kube):
    backups, here = Backups(kube), {"namespace": kube.namespace}
    login = {"generate": "password", "users": ["a", "b"], "accepted_by": [{"kind": "Job", "name": "set"}]}
    cases = [
        ("scylla_agent", "agent_token", lambda more: {"name": "events", **more}),
        ("certificates", "certificate_authority", lambda more: {"name": "ca", **more}),
        ("generated_secrets", "generated_secret", lambda more: {"name": "db", "fields": {"p": {**login, **more}}}),
        (
            "generated_secrets",
            "generated_secret",
            lambda more: {"name": "app", "fields": {"key": {"generate": "hex", "rotatable": True, **more}}},
        ),
    ]
    for role, module, item in cases:
        backups.tasks(module, **item({}))

        def is_due(more, before=None, role=role, item=item):
            backups.items = {"items": {role: [{**item(more), **here, "rotate_before": before}]}}
            return backups.foresees_a_rotation()

        assert [is_due({}), is_due({}, "2020-01-01"), is_due({"rotation": 1})] == [False, False, True], module
        backups.tasks(module, **item({"rotation": 1}))
        assert [is_due({"rotation": 1}), is_due({"rotation": 2})] == [False, True], module


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (" https://git.example.org/keys.git\n", "https://git.example.org/keys.git"),
        ("https://s3cret@git.example.org/keys.git", "https://git.example.org/keys.git"),
        ("HTTPS://me:s3c@ret@git.example.org:8443/keys", "HTTPS://git.example.org:8443/keys"),
        ("git@git.example.org:keys.git", "git@git.example.org:keys.git"),
        ("ssh://git@git.example.org:22/a@b.git", "ssh://git@git.example.org:22/a@b.git"),
    ],
)
def test_a_url_loses_its_login(given, shown):
    assert Remote(given).url == shown
    assert "s3c" not in str([Remote(given).url_for_git, Remote(given).login_settings])


@pytest.mark.parametrize("password", ["ab1x", "none", "a-longer-password"])
def test_a_password_of_any_length_is_taken_out_of_what_git_says(password):
    remote = Remote(f"https://me:{password}@git.example.org/keys")
    assert remote.without_login(f"remote: bad password {password} for me") == "remote: bad password (withheld) for me"


@pytest.mark.parametrize(
    "given",
    [
        "https://me:s3c/ret@host/keys",
        "ssh://me:s3cret@host/keys",
        "--s3cret",
        "me:s3cret@host/keys",
        "https:/me:s3cret@host/keys",
        "s3c\nret",
    ],
)
def test_a_url_that_is_refused_is_not_quoted(given):
    with pytest.raises(Failure) as refusal:
        Remote(given)
    assert "s3c" not in str(refusal.value)


def test_the_guides_variables(project, empty, repository):
    text = "".join(yaml_blocks(REPOSITORY / "docs/guides/backup.md")).replace("shop", empty.namespace)
    project.write("vars.yml", text.replace("git@git.example.org:platform/backups.git", str(repository.path)))
    project.write("password", VAULT_PASSWORD)
    project.playbook("site", OPEN, env={"KUBECONFIG": str(empty.plane.kubeconfig)})
    assert repository.saved(f"{empty.namespace}/database") == [empty.secret("database")]
