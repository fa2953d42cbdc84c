import secrets

import pytest
import yaml

from tests.ecosystem.awx import SURVEY, JobTemplate, service_account_token
from tests.support.ansible import Project
from tests.support.example import issue_certificate, set_up_example
from tests.support.leaks import assert_no_leak, secret_values
from tests.support.objects import node_key

TELL_ALL = "-vvvv", "--cmdline=--diff"


@pytest.fixture
def template(project, empty, repository):
    return JobTemplate(project, empty.plane, service_account_token(empty), str(repository.path))


@pytest.fixture
def answers(empty):
    defaults = {question["variable"]: question["default"] for question in SURVEY}
    return {**defaults, "survey_namespace": empty.namespace, "survey_mail_password": f"{secrets.token_hex()}{{{{"}


def test_site_and_drift_run_on_the_credential_and_the_survey_alone(template, empty, answers):
    mark = empty.plane.audit_mark()
    site = template.launch("site.yml", answers)
    assert {event["user"]["username"] for event in empty.requests_since(mark)} == {
        f"system:serviceaccount:default:{empty.namespace}"
    }
    assert "cosmos_nodes: 5 created" in site.log
    assert site.report.keys() == {"installer", "cosmos_nodes", "scylla_agent", "generated_secrets", "restore", "backup"}
    published = {node["secret"]: node["node_id"] for node in site.report["cosmos_nodes"][0]["nodes"]}
    assert published == empty.get("ConfigMap", "juno-node-ids")["data"]
    assert len(published) == 3
    assert empty.secret("shop")["mail-password"] == answers["survey_mail_password"]
    assert "applyset.kubernetes.io/part-of" not in empty.get("ConfigMap", "settings")["metadata"]["labels"]

    assert template.launch("drift.yml", answers).report["drift"]["drifted"] is False

    empty.patch("ConfigMap", "settings", {"data": {"replicas": "edited"}})
    mark = empty.plane.audit_mark()
    drift = template.launch("drift.yml", answers, fails=True).report["drift"]
    assert drift["drifted"] is True
    assert f"    drifted ConfigMap {empty.namespace}/settings: data.replicas" in drift["lines"]
    assert [write for write in empty.writes_since(mark) if "dryRun=All" not in write] == []


def test_every_playbook_runs_on_the_credential(template, project, empty, answers):
    for name in ("backup", "restore", "teardown"):
        project.write(f"{name}.yml", [{"import_playbook": f"operatorless.k8s.{name}"}])
    template.launch("site.yml", answers)
    before = empty.secrets()
    template.launch("backup.yml", answers)
    empty.delete("Secret", "juno-node-key-0")
    template.launch("restore.yml", answers)
    assert template.launch("drift.yml", answers).report["drift"]["drifted"] is False
    template.launch("teardown.yml", answers)
    assert (empty.secrets(), empty.get("ConfigMap", "settings")) == (before, None)


def test_jobs_in_new_folders_keep_their_backups_in_git(empty, answers, repository, tmp_path):
    token, logs = service_account_token(empty), []

    def launch(url, *, password=None, fails=False):
        template = JobTemplate(Project(tmp_path / str(len(logs))), empty.plane, token, url)
        if password:
            template.vault_password.write_text(password)
        job = template.launch("site.yml", answers, *TELL_ALL, fails=fails)
        logs.append(job.log)
        return " ".join(error for step in ("restore", "backup") for error in job.report.get(step, {}).get("errors", ()))

    with repository.served() as url:
        launch(url)
        before = empty.secrets()
        empty.delete_namespace(at_once=True)
        launch(url)
        assert empty.secrets() == before

        answers["survey_rotation"] = "1"
        assert "the passwords given" in launch(url, password="wrong", fails=True)
        repository.hook("echo the branch is protected; exit 1")
        assert "the branch is protected" in launch(url, fails=True)
    assert "it cannot be read" in launch(url, fails=True)
    assert empty.secrets() == before

    repository.hook("true")
    with repository.served() as url:
        launch(url)
    assert repository.saved(f"{empty.namespace}/shop", "production") == [before["shop"], empty.secret("shop")]
    assert_no_leak("".join([*logs, *repository.commands]), [repository.password, *secret_values(empty)])


def test_new_answers_scale_prune_and_rotate_once(template, empty, answers):
    template.launch("site.yml", answers)
    before = empty.secrets()
    answers.update(survey_replicas="5", survey_rotation="1", survey_prune="true")

    rotation = template.launch("site.yml", answers, *TELL_ALL)
    after = empty.secrets()
    assert after.keys() - before.keys() >= {"juno-node-key-3", "juno-node-key-4"}
    assert {name for name in before if after[name] != before[name]} == {"events-auth-token", "shop"}
    assert rotation.report["generated_secrets"][0]["rotated"] == ["database-password"]
    assert "applyset.kubernetes.io/part-of" in empty.get("ConfigMap", "settings")["metadata"]["labels"]
    assert_no_leak(rotation.log, [*secret_values(empty), before["shop"]["database-password"]])

    assert template.launch("site.yml", answers).stats["changed"] == {}


@pytest.mark.parametrize("direct", ["true", "false"])
def test_no_job_event_holds_a_secret(template, project, empty, direct):
    variables = set_up_example(project, empty)
    del variables["operatorless_connection"]
    issue_certificate(empty)
    nodes, fields = variables["cosmos_nodes_items"][0], variables["generated_secrets_items"][0]["fields"]
    literal = secrets.token_hex()

    def launch(playbook, **options):
        project.write("all-roles.yml", {"operatorless": {"hosts": {"production": local}, "vars": variables}})
        return template.launch(
            playbook, {"operatorless_direct": direct}, *TELL_ALL, inventory="all-roles.yml", **options
        )

    local = {"ansible_connection": "local", "ansible_python_interpreter": "{{ ansible_playbook_python }}"}
    nodes["import_keys"], fields["literal"] = {"0": node_key()[0]}, {"value": literal}
    success = launch("site.yml")
    assert f"+++ after: Secret {empty.namespace}/workload-kubeconfig" in success.stdout
    assert ("Using module file" in success.log) == (direct == "false")

    # Inputs that hold secrets are refused: a key that is not the node's, and a value for a generated field.
    stranger, refused = node_key()[0], secrets.token_hex()
    nodes["import_keys"], fields["password"] = {"0": stranger}, {"value": refused}
    failure = launch("drift.yml", fails=True)
    assert [role for role in failure.report if role != "drift" and failure.report[role][0]["failed"]] == [
        "cosmos_nodes",
        "generated_secrets",
    ]

    accepted, template.token = template.token, secrets.token_hex()
    rejection = launch("site.yml", fails=True)
    assert "credentials" in rejection.report["installer"][0]["errors"][0]

    tokens = [accepted, accepted.rpartition(".")[2], template.token]
    inputs = [literal, refused, yaml.safe_load(stranger)["priv_key"]["value"]]
    assert_no_leak(success.log + failure.log + rejection.log, [*secret_values(empty), *tokens, *inputs])
