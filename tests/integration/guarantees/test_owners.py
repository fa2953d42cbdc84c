import json

import pytest

from tests.support.kube import Kube
from tests.support.objects import certificate_data, config_map, crd, manifest, widget
from tools.cluster.pki import Authority
from tools.cluster.waiting import wait_until

PASSWORD = {"fields": {"password": {"generate": "password"}}}
WRITE_ONCE = pytest.mark.parametrize(
    ("module", "options", "secret"), [("node_key_secret", {}, "app-node-key-0"), ("generated_secret", PASSWORD, "app")]
)


def references(kube, name):
    return kube.get("Secret", name)["metadata"].get("ownerReferences")


def conditions(kube):
    return {each["type"]: each for each in kube.get("Widget", "owner")["status"]["conditions"]}


def events(kube):
    return sorted(
        (each["type"], each["reason"]) for each in kube.list("Event") if each["involvedObject"]["kind"] == "Widget"
    )


def test_the_garbage_collector_takes_only_what_was_meant_to_go(run, kube):
    owner, reference = widget(kube)
    run("agent_token", name="app", owner=owner)
    run("node_key_secret", name="doomed", owner=owner, delete_with_owner=True)
    run("node_key_secret", name="safe", owner=owner)
    run("node_key_secret", name="freed", replicas=2, owner=owner, delete_with_owner=True)
    run.converges("node_key_secret", name="freed", replicas=1, owner=owner, delete_with_owner=False)
    assert references(kube, "app-auth-token") == references(kube, "doomed-node-key-0") == [reference]

    kube.delete("Widget", "owner")
    wait_until(lambda: not (kube.secret("app-auth-token") or kube.secret("doomed-node-key-0")), "garbage collection")
    assert kube.secrets().keys() == {"safe-node-key-0", "freed-node-key-0", "freed-node-key-1"}
    assert kube.get("ConfigMap", "doomed-node-ids")


@WRITE_ONCE
def test_an_ownerless_secret_is_adopted_and_then_draws_a_warning(operate, kube, module, options, secret):
    owner, reference = widget(kube)
    operate(module, name="app", **options)
    before = kube.secrets()
    assert not operate.converges(module, name="app", **options, owner=owner, delete_with_owner=True).warning
    assert (references(kube, secret), kube.secrets()) == ([reference], before)
    assert "deleted along with Widget owner" in operate.only_reads(module, name="app", **options).warning


def test_another_controllers_object_is_read_but_changed_only_with_take_over(run, kube):
    (owner, reference), (other, _) = widget(kube), widget(kube, "other")
    run("agent_token", name="app", owner=other)
    before = kube.secrets()
    run.only_reads("agent_token", name="app")
    for options in {"owner": owner}, {"rotation": 1}, {"state": "absent"}:
        run.fails("agent_token", "controlled by Widget other", "take_over", name="app", **options)
    run("agent_token", name="app", owner=owner, take_over=True)
    assert (references(kube, "app-auth-token"), kube.secrets()) == ([reference], before)


def test_a_manifest_does_not_change_another_controllers_object(operate, kube):
    kube.create("ConfigMap", "one", metadata={"ownerReferences": [widget(kube)[1]]})
    operate.fails("backing_resources", "take_over", manifests=[config_map("one")])
    operate.converges("backing_resources", manifests=[config_map("one")], take_over=True)


def test_an_owner_that_would_get_the_secret_collected_is_refused(operate, kube):
    kube.create("Widget", kube.namespace, namespace="default")
    owner = {"api_version": "test.example/v1", "kind": "Widget", "name": kube.namespace, "namespace": "default"}
    operate.fails("agent_token", "another namespace", name="app", owner=owner)
    assert kube.secrets() == {}
    wide, reference = widget(kube, kube.namespace, "ClusterWidget")
    operate("agent_token", name="app", owner=wide)
    assert references(kube, "app-auth-token") == [reference]


def test_a_missing_owner_is_an_error_except_for_removal(operate, kube):
    owner = {"api_version": "test.example/v1", "kind": "Widget", "name": "nobody"}
    operate.fails("agent_token", "the owner Widget nobody", "does not exist", name="app", owner=owner)
    operate.fails("agent_token", "does not serve", name="app", owner={**owner, "kind": "Unserved"})
    operate("agent_token", name="app")
    operate.converges("agent_token", name="app", owner=owner, state="absent")


def test_status_settles_once_and_keeps_other_conditions(run, kube):
    owner, _ = widget(kube)
    old = {"type": "AgentTokenControllerDegraded", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    theirs = {"type": "Theirs", "status": "True"}
    kube.patch("Widget", "owner", {"status": {"conditions": [theirs, old]}}, subresource="/status")

    run("agent_token", name="app", owner=owner, check_mode=True)
    assert (len(conditions(kube)), events(kube)) == (2, [])
    run("agent_token", name="app", owner=owner)
    assert conditions(kube)["AgentTokenControllerProgressing"]["status"] == "True"
    assert not run("agent_token", name="app", owner=owner).changed
    run.only_reads("agent_token", name="app", owner=owner)
    now = conditions(kube)
    assert (now["Theirs"], now["AgentTokenControllerProgressing"]["status"]) == (theirs, "False")
    assert now[old["type"]]["lastTransitionTime"] == old["lastTransitionTime"]

    run.fails("agent_token", name="app", owner=owner, config_secret="missing")
    degraded = conditions(kube)[old["type"]]
    assert (degraded["status"], degraded["reason"], "missing" in degraded["message"]) == ("True", "Error", True)
    assert degraded["lastTransitionTime"] != old["lastTransitionTime"]
    assert events(kube) == [("Normal", "SecretCreated"), ("Warning", "ReconcileFailed")]


def test_the_daemon_sets_generation_is_recorded(operate, kube):
    owner, _ = widget(kube)
    task = {"owner": owner, "registries": {"a.example": Authority("a").cert_pem}, "wait": True}
    operate("node_ca_daemonset", **task)
    operate("node_ca_daemonset", **task, image="other:1")
    operate.only_reads("node_ca_daemonset", **task, image="other:1")
    identity = {"group": "apps", "resource": "daemonsets", "namespace": kube.namespace, "name": "node-ca"}
    assert kube.get("Widget", "owner")["status"]["generations"] == [{**identity, "lastGeneration": 2}]
    assert conditions(kube).keys() == {
        f"NodeCADaemon{kind}" for kind in ("Available", "Progressing", "ControllerDegraded")
    }
    assert "ownerReferences" not in kube.get("DaemonSet", "node-ca")["metadata"]


def test_the_owners_management_state_decides(run, kube):
    owner, _ = widget(kube, spec={"managementState": "Unmanaged"})
    assert run.only_reads("backing_resources", installer_role="view", owner=owner).management_state == "Unmanaged"
    kube.patch("Widget", "owner", {"spec": {"managementState": "Managed"}})
    run.converges("backing_resources", installer_role="view", owner=owner)
    assert conditions(kube)["BackingResourceControllerDegraded"]["status"] == "False"
    assert events(kube) == [("Normal", "ClusterRoleBindingCreated"), ("Normal", "ServiceAccountCreated")]


def test_an_owner_that_is_being_deleted_takes_its_kubeconfig_away(operate, kube):
    owner, _ = widget(kube, metadata={"finalizers": ["test.example/hold"]})
    kube.put_secret("app-app-operator-api", certificate_data(kube.plane.authority))
    operate("kubeconfig_secret", name="app", server="api.example", owner=owner)
    assert references(kube, "app-kubeconfig") is None
    kube.delete("Widget", "owner")
    result = operate.converges("kubeconfig_secret", name="app", server="api.example", owner=owner)
    assert result.actions == {"Secret app-kubeconfig": "deleted"}
    operate.fails("agent_token", "being deleted", name="app", owner=owner)


def test_recreating_an_owner_keeps_its_token(operate, kube):
    group = f"{kube.namespace}.example"
    definition = crd("Gadget", group)
    fixed = {"type": "integer", "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "is immutable"}]}
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = {"size": fixed}
    operate("backing_resources", manifests=[definition, manifest("Gadget", "owner", f"{group}/v1", size=1)])
    kube.plane.restart_controller_manager()
    operate("agent_token", name="app", owner={"api_version": f"{group}/v1", "kind": "Gadget", "name": "owner"})
    result = operate("backing_resources", manifests=[manifest("Gadget", "owner", f"{group}/v1", size=2)], recreate=True)
    assert (result.actions, references(kube, "app-auth-token")) == ({"Gadget owner": "recreated"}, None)


def fields(*required, **properties):
    """Return an object's schema. A property is a type's name, or a schema."""
    schemas = {name: {"type": each} if isinstance(each, str) else each for name, each in properties.items()}
    return {"type": "object", "properties": schemas, "required": list(required)}


def list_of(*required, **properties):
    return {"type": "array", "items": fields(*required, **properties)}


CONDITION = dict.fromkeys(("type", "status", "reason", "message", "lastTransitionTime"), "string")
GENERATION = dict.fromkeys(("group", "resource", "namespace", "name"), "string")
STATUSES = {
    # As ScyllaCluster: no generations.
    "Database": fields(conditions=list_of(*CONDITION, **CONDITION, observedGeneration="integer")),
    # As the Config of OpenShift's image registry: two required fields, and no observedGeneration in a condition.
    "Registrar": fields(
        "storage",
        "storageManaged",
        storage=fields(bucket="string"),
        storageManaged="boolean",
        conditions=list_of("type", "status", "lastTransitionTime", **CONDITION),
        generations=list_of(*GENERATION, **GENERATION, lastGeneration="integer"),
    ),
    "Terse": fields(conditions=list_of(type="string", status="string")),
    "Mute": fields(phase="string"),
    "Phased": fields("phase", phase={"type": "string", "enum": ["Up", "Down"]}, conditions=list_of(**CONDITION)),
}
NODE_CA = {"registries": {"a.example": Authority("a").cert_pem}, "wait": True}


@pytest.fixture(scope="session")
def strict_kinds(plane):
    kube = Kube(plane)
    for kind, status in STATUSES.items():
        definition = crd(kind, "strict.example")
        definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = fields(status=status)
        kube.add(definition)

    def are_published():
        paths = "/apis/strict.example/v1", "/openapi/v3/apis/strict.example/v1"
        answers = [json.dumps(kube.request("GET", path, absent_is_fine=True)) for path in paths]
        return all(f'"kind": "{kind}"' in answer for kind in STATUSES for answer in answers)

    wait_until(are_published, "the schemas to be published")


@pytest.fixture
def strict(kube, strict_kinds, kind):
    """An owner of a kind in STATUSES: the `owner` option, and its path."""
    path = f"/apis/strict.example/v1/namespaces/{kube.namespace}/{kind.lower()}s"
    kube.request("POST", path, manifest(kind, "owner", "strict.example/v1"))
    return {"api_version": "strict.example/v1", "kind": kind, "name": "owner"}, f"{path}/owner"


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("Database", set()), ("Terse", set()), ("Registrar", {"generations", "storage", "storageManaged"})],
)
def test_a_strict_owner_gets_the_status_that_it_has_room_for(operate, kube, strict, expected):
    owner, path = strict
    assert "owner" not in operate.converges("node_ca_daemonset", **NODE_CA, owner=owner).warning
    status = kube.request("GET", path)["status"]
    assert (len(status.pop("conditions")), status.keys()) == (3, expected)


@pytest.mark.parametrize("kind", ["Registrar"])
def test_required_fields_that_the_owner_has_stay(operate, kube, strict):
    owner, path = strict
    theirs = {"storage": {"bucket": "images"}, "storageManaged": True}
    kube.request("PATCH", f"{path}/status", {"status": theirs}, "application/merge-patch+json")
    operate.converges("backing_resources", manifests=[config_map("one")], owner=owner)
    status = kube.request("GET", path)["status"]
    assert (len(status.pop("conditions")), status) == (1, theirs)


@pytest.mark.parametrize(("kind", "cause"), [("Mute", "has no conditions"), ("Phased", "a value for status.phase")])
def test_a_status_that_cannot_take_conditions_draws_a_warning_and_no_write(operate, kube, strict, cause):
    owner, path = strict
    assert cause in operate.converges("agent_token", name="app", owner=owner).warning
    assert "status" not in kube.request("GET", path)
