"""The playbook `credentials`."""

import pytest

from tests.integration.backup.test_backup import OPEN, PASSWORD
from tests.support.kube import encoded, rule
from tests.support.leaks import assert_no_leak, secret_values
from tests.support.objects import certificate_data, deployment, workload_spec

FIELDS = {
    "password": {"generate": "password"},
    "salt": {"generate": "hex"},
    "url": {"format": "db://${password}"},
}


@pytest.fixture
def installed(project, kube, operate):
    items = {
        ("node_key_secret", "cosmos_nodes"): [{"name": "juno"}],
        ("agent_token", "scylla_agent"): [{"name": "events", "restart": [{"kind": "Deployment", "name": "agent"}]}],
        ("kubeconfig_secret", "cluster_access"): [{"name": "edge", "server": "api.example"}],
        ("generated_secret", "generated_secrets"): [
            {"name": "database", "fields": FIELDS},
            {"name": "copy", "fields": {"password": {"from": {"name": "database"}}}},
        ],
    }
    kube.put_secret("edge-app-operator-api", certificate_data(kube.plane.authority, days=90))
    kube.create("Deployment", "agent", spec={"replicas": 0, **workload_spec("agent")})
    kube.add(deployment("web", envFrom=[{"secretRef": {"name": "database"}}]))
    for (module, _), each in items.items():
        for item in each:
            operate(module, **item)
    variables = {
        f"{role}_items": [{"namespace": kube.namespace, **item} for item in each] for (_, role), each in items.items()
    }
    project.write("vars.yml", variables)
    project.write("password", PASSWORD)
    project.environment["KUBECONFIG"] = str(kube.plane.kubeconfig)


def entries(run):
    return {(each["secret"], each["key"]): each for each in run.report["localhost"]["credentials"]}


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("way", ["-eoperatorless_direct=true", "-eoperatorless_direct=false"])
def test_it_lists_each_value_and_shows_none(project, kube, operate, way):
    project.playbook("backup", OPEN)
    operate("generated_secret", name="database", fields={**FIELDS, "salt": {"generate": "hex", "rotation": 2}})
    kube.patch("Secret", "database", {"data": encoded({"extra": "added by hand"})})
    values = secret_values(kube)
    kube.delete("Secret", "juno-node-key-0")

    mark = kube.plane.audit_mark()
    run = project.playbook("credentials", OPEN, way, "-vvv")
    assert kube.writes_since(mark) == []
    assert_no_leak(run.output, values)
    listed = entries(run)
    assert {name: (each["backup"], each["rotation"], bool(each["since"])) for name, each in listed.items()} == {
        ("juno-node-key-0", ""): ("yes", None, False),
        ("events-auth-token", "auth-token.yaml"): ("yes", 0, True),
        ("database", "password"): ("yes", 0, True),
        ("database", "salt"): ("another value", 2, True),
        ("database-replaced", "salt"): ("no", 0, False),
        ("database", "extra"): ("no", 0, False),
        ("edge-kubeconfig", "kubeConfig"): ("not needed", None, True),
    }
    assert listed["database", "salt"]["consumers"] == ["Deployment web", f"Secret {kube.namespace}/copy"]
    assert listed["events-auth-token", "auth-token.yaml"]["consumers"] == ["Deployment agent"]
    expiry = operate("kubeconfig_secret", name="edge", server="api.example").not_after
    assert listed["edge-kubeconfig", "kubeConfig"]["expires"] == expiry
    assert "SECRET KEY AGE ROTATION EXPIRES BACKUP CONSUMERS NOTE" in run.words
    assert f"{kube.namespace}/database extra ~0m 0 - no Deployment web," in run.words
    assert f"{kube.namespace}/juno-node-key-0 - - - - yes - missing" in run.words


@pytest.mark.exhaustive
@pytest.mark.usefixtures("installed")
def test_what_cannot_be_read_is_unknown_or_an_error_and_the_rest_is_listed(project, kube):
    project.write("backups/localhost.vault", "a file that no password opens")
    user = kube.user_with([rule("secrets", "get", resourceNames=["database"]), rule("configmaps", "get")])
    run = project.playbook("credentials", env={"KUBECONFIG": str(project.write("user", user))}, fails=True)
    assert {name: (each["backup"], each["consumers"]) for name, each in entries(run).items()} == {
        ("database", "password"): ("unknown", None),
        ("database", "salt"): ("unknown", None),
    }
    for text in "what the backup has is unknown", "the consumers in", f"Secret {kube.namespace}/events-auth-token":
        assert text in run.words
