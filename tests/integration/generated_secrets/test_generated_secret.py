import base64
import re
import uuid

import pytest

from tests.support.objects import manifest, widget, workload_spec
from tools.cluster.fault_proxy import Fault

MODULE = "generated_secret"
PASSWORD = {"generate": "password"}


def test_generates_each_kind_of_value_once(run, kube):
    literal = "żółć {{ 6 * 7 }} \U0001f511\n"
    fields = {
        "pin": {"generate": "password", "length": "6", "characters": "0123456789"},
        "hex": {"generate": "hex", "length": 16},
        "key": {"generate": "base64"},
        "id": {"generate": "uuid"},
        "text": {"value": literal},
    }
    result = run.converges(MODULE, name="app", fields=fields)
    data = kube.secret("app")
    assert re.fullmatch(r"\d{6} [0-9a-f]{32}", f"{data['pin']} {data['hex']}")
    assert (len(base64.b64decode(data["key"])), uuid.UUID(data["id"]).version, data["text"]) == (32, 4, literal)
    assert result.generated == ["hex", "id", "key", "pin"]
    assert run(MODULE, name="app", fields=fields, reveal=True, no_log=True).revealed == data


def test_generated_keys_stay_whoever_made_them_and_literals_follow_the_task(run, kube):
    kube.put_secret("app", {"password": "theirs", "foreign": "x"})
    run.converges(MODULE, name="app", fields={"password": PASSWORD, "salt": PASSWORD, "user": {"value": "a"}})
    salt = kube.secret("app")["salt"]
    result = run.converges(MODULE, name="app", fields={"host": {"value": "b"}})
    assert kube.secret("app") == {"password": "theirs", "foreign": "x", "salt": salt, "host": "b"}
    assert result.differences == {f"Secret {kube.namespace}/app": ["data.host", "data.user"]}
    assert "host: (hidden)" in result.diff[0]["after"]


def test_a_literal_replaces_a_generated_value_only_with_a_higher_rotation(operate, kube):
    operate(MODULE, name="app", fields={"password": PASSWORD})
    before = kube.secret("app")
    operate.fails(MODULE, "higher rotation", name="app", fields={"password": {"value": "new"}})
    assert kube.secret("app") == before
    operate.converges(MODULE, name="app", fields={"password": {"value": "new", "rotation": 1}})
    assert kube.secret("app") == {"password": "new"}


def test_the_type_is_set_once(operate, kube):
    operate(MODULE, name="app", type="kubernetes.io/basic-auth", fields={"password": PASSWORD})
    operate.fails(MODULE, "its type is kubernetes.io/basic-auth", name="app", fields={"password": PASSWORD})


def test_absent_spares_other_peoples_keys_and_identities(run, kube):
    run(MODULE, name="app", fields={"password": PASSWORD})
    kube.patch("Secret", "app", {"data": {"foreign": "eA=="}})
    run.fails(MODULE, "also holds foreign", name="app", fields={"password": PASSWORD}, state="absent")
    run.converges(MODULE, name="app", state="absent")
    run("node_key_secret", name="juno")
    run.fails(MODULE, "immutable", name="juno-node-key-0", state="absent")
    assert list(kube.secrets()) == ["juno-node-key-0"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "fields is required"),
        ({"a": "hunter2"}, "fields.a: it must be a mapping"),
        ({"a": {"value": "hunter2", "generate": "hex"}}, "both value and generate; keep one"),
        ({"a": {"value": 5432}}, "quote it"),
        ({"a": {"generate": "hunter2"}}, "one of password"),
        ({"a": {"generate": "uuid", "length": 3}}, "goes only with"),
        ({"a": {"generate": "hex", "length": 10**9}}, "4,096"),
        ({"a": {"generate": "password", "characters": "aaa"}}, "two different"),
        ({"a": {"generate": "hex", "rotation": -1}}, "rotation"),
        ({"a/hunter2": PASSWORD}, "not valid"),
        ({"a": {"value": "x" * 2**20}, "b": PASSWORD}, "1 MiB"),
    ],
)
def test_bad_fields_get_a_message_that_quotes_no_value(operate, kube, fields, cause):
    assert "hunter2" not in str(operate.fails(MODULE, cause, name="app", fields=fields))
    assert kube.secrets() == {}


def rotating(module, rotation):
    options = (
        {"rotation": rotation} if module == "agent_token" else {"fields": {"a": {**PASSWORD, "rotation": rotation}}}
    )
    restart = [{"kind": "Deployment", "name": "web"}, {"kind": "DaemonSet", "name": "web"}]
    return {"name": "app", "restart": restart, **options}


def generations(kube):
    return [kube.get(kind, "web")["metadata"]["generation"] for kind in ("Deployment", "DaemonSet")]


@pytest.fixture
def workloads(kube):
    kube.create("Deployment", "web", spec={"replicas": 0, **workload_spec("web")})
    kube.create("DaemonSet", "web", spec=workload_spec("web"))


@pytest.mark.usefixtures("workloads")
@pytest.mark.parametrize("module", [MODULE, "agent_token"])
def test_a_higher_rotation_replaces_the_value_and_rolls_the_workloads_once(run, kube, module):
    first = run(module, **rotating(module, 0))
    before = kube.secrets()
    second = run.converges(module, **rotating(module, 2))
    assert (bool(first.rotated), bool(second.rotated), generations(kube)) == (False, True, [3, 3])
    assert kube.secrets() != before
    assert second.checksum in kube.get("Deployment", "web")["spec"]["template"]["metadata"]["annotations"].values()
    assert run.only_reads(module, **rotating(module, 1)).checksum == second.checksum != first.checksum


@pytest.mark.usefixtures("workloads")
@pytest.mark.parametrize("module", [MODULE, "agent_token"])
def test_the_workloads_roll_even_if_the_run_that_rotated_got_no_further(operate, kube, proxy, module):
    operate(module, **rotating(module, 0))
    proxy.inject(Fault.RESET_BEFORE, at=lambda request: request.is_write and "/apps/" in request.path, times=None)
    assert operate.fails(module, **rotating(module, 1), kubeconfig=proxy.kubeconfig, retry_timeout=0).changed
    rotated = kube.secrets()
    assert generations(kube) == [2, 2]
    assert not operate.converges(module, **rotating(module, 1)).rotated
    assert (generations(kube), kube.secrets()) == ([3, 3], rotated)


def test_a_missing_workload_draws_a_warning(operate):
    assert "Deployment" in operate(MODULE, **rotating(MODULE, 0)).warning


def test_equal_values_have_different_checksums(operate):
    first, second = (operate(MODULE, name=name, fields={"a": {"value": "same"}}) for name in ("one", "two"))
    assert first.checksum != second.checksum


def test_a_literals_rotation_keeps_a_stale_job_from_replacing_it(operate, kube):
    operate(MODULE, name="app", fields={"password": {"value": "mine", "rotation": 2}})
    assert not operate(MODULE, name="app", fields={"password": {**PASSWORD, "rotation": 1}}).rotated
    assert kube.secret("app") == {"password": "mine"}


def test_a_value_adopted_from_a_manifest_outlives_that_manifest(operate, kube):
    def apply(*data):
        return operate(
            "backing_resources",
            name="shop",
            prune=True,
            manifests=[manifest("Secret", "app", stringData=each) for each in data],
        )

    apply({"password": "first", "user": "a"})
    operate.converges(MODULE, name="app", fields={"password": PASSWORD})
    assert not apply({"password": "first", "user": "a"}).changed
    apply({"user": "b"})
    assert not apply({"user": "b"}).changed
    assert apply().actions["Secret app"] == "kept"
    assert kube.secret("app") == {"password": "first", "user": "b"}


def test_another_modules_secret_is_refused(operate, kube):
    kube.put_secret("config", {"scylla-manager-agent.yaml": "auth_token: mine"})
    operate("agent_token", name="app", config_secret="config")
    assert not operate.fails(MODULE, "agent_token", name="app-auth-token", fields={"other": PASSWORD}).changed


@pytest.mark.parametrize("module", [MODULE, "agent_token"])
def test_nothing_is_rotated_under_a_workload_that_may_not_be_restarted(operate, kube, module):
    operate(module, **rotating(module, 0))
    kube.create("DaemonSet", "web", spec=workload_spec("web"), metadata={"ownerReferences": [widget(kube)[1]]})
    assert not operate.fails(module, "cannot be restarted", "take_over", **rotating(module, 1)).changed


def test_a_null_option_means_its_default(playbooks, kube):
    task = {"name": "app", "namespace": kube.namespace, "kubeconfig": str(kube.plane.kubeconfig)}
    for playbook in playbooks.values():
        assert playbook("agent_token", {**task, "restart": None, "rotation": None, "state": None})["failed"] is False
