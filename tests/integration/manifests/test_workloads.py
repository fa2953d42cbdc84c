"""`restart_on_change`, and the role `workloads`."""

import hashlib

import pytest

from tests.support.kube import encoded, rule
from tests.support.objects import config_map, deployment, job, manifest, pod_spec, workload_spec

SECRET, CONFIG = "checksum.operatorless.k8s/", "config.operatorless.k8s/"
MODULE = "backing_resources"
RESTART = [{"kind": "Deployment", "name": "web"}]


def consumer(name, *secrets, config=(), **reference):
    sources = [{"secretRef": {"name": each, **reference}} for each in secrets]
    return deployment(name, envFrom=[*sources, *({"configMapRef": {"name": each}} for each in config)])


def rolling(*manifests):
    return {"name": "app", "restart_on_change": True, "manifests": list(manifests)}


def checksums(kube, name="web", kind="Deployment"):
    return kube.get(kind, name)["spec"]["template"]["metadata"].get("annotations", {})


def workload_writes(kube, mark):
    return [write for write in kube.writes_since(mark) if "/deployments/" in write and "dryRun" not in write]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_each_kind_of_reference_gets_a_checksum_in_the_first_apply(operate, kube, kind):
    env = [
        {"name": "A", "valueFrom": {"secretKeyRef": {"name": "env", "key": "key"}}},
        {"name": "B", "valueFrom": {"configMapKeyRef": {"name": "env", "key": "key"}}},
    ]
    workload = manifest(kind, "web", "apps/v1", spec=workload_spec("web", env=env))
    sources = [{"secretRef": {"name": "init"}}, {"configMapRef": {"name": "init"}}]
    projected = [{"secret": {"name": "projected"}}, {"configMap": {"name": "projected"}}]
    pod_spec(workload).update(
        initContainers=[{"name": "init", "image": "app:1", "envFrom": sources}],
        imagePullSecrets=[{"name": "registry"}],
        volumes=[
            {"name": "a", "secret": {"secretName": "volume"}},
            {"name": "b", "configMap": {"name": "volume"}},
            {"name": "c", "projected": {"sources": [*projected, {"configMap": {"name": "kube-root-ca.crt"}}]}},
        ],
    )
    names = ("env", "init", "volume", "projected")
    secrets = [manifest("Secret", name, stringData={"key": "value"}) for name in names]
    task = rolling(workload, *secrets, *map(config_map, names))
    operate.converges(MODULE, **task)
    found = checksums(kube, kind=kind)
    assert found.keys() == {prefix + name for prefix in (SECRET, CONFIG) for name in names}
    assert kube.get(kind, "web")["metadata"]["generation"] == 1
    # The same value gives another checksum in each Secret, so it is keyed.
    assert len({found[SECRET + name] for name in names}) == len(names)


def test_a_change_rolls_exactly_its_consumers_once(operate, kube):
    kube.put_secret("theirs", {"key": "old"})
    workloads = [consumer("web", "theirs"), consumer("worker", config=["settings"])]
    operate(MODULE, **rolling(*workloads, config_map("settings")))
    marks = kube.get("Deployment", "web")["metadata"]["annotations"]["hash.operatorless.k8s/app"]

    kube.patch("Secret", "theirs", {"data": encoded({"key": "new"})})
    mark = kube.plane.audit_mark()
    result = operate.converges(MODULE, **rolling(*workloads, config_map("settings")))
    assert result.differences == {
        f"Deployment {kube.namespace}/web": [f"spec.template.metadata.annotations.{SECRET}theirs"]
    }
    assert len(workload_writes(kube, mark)) == 1
    assert kube.get("Deployment", "web")["metadata"]["annotations"]["hash.operatorless.k8s/app"] == marks
    assert hashlib.sha256(b"new").hexdigest()[:32] not in str(result)

    actions = operate.converges(MODULE, **rolling(*workloads, config_map("settings", {"key": "new"}))).actions
    assert (actions["Deployment web"], actions["Deployment worker"]) == ("unchanged", "updated")
    labelled = config_map("settings", {"key": "new"}, metadata={"labels": {"a": "b"}})
    assert operate.converges(MODULE, **rolling(*workloads, labelled)).actions["Deployment worker"] == "unchanged"


@pytest.mark.parametrize("module", ["generated_secret", "agent_token"])
def test_with_restart_it_rolls_once_and_neither_undoes_the_other(operate, kube, module):
    def keeper(rotation):
        if module == "agent_token":
            return {"name": "app", "secret_name": "key", "rotation": rotation, "restart": RESTART}
        return {"name": "key", "fields": {"key": {"generate": "hex", "rotation": rotation}}, "restart": RESTART}

    task = rolling(consumer("web", "key"))
    operate(module, **keeper(0))
    operate(MODULE, **task)
    operate.only_reads(module, **keeper(0))
    kube.kubectl("rollout", "restart", "deployment/web")
    checksum = operate(module, **keeper(1)).checksum
    operate.only_reads(MODULE, **task)
    assert checksums(kube)[SECRET + "key"] == checksum


def test_a_dropped_reference_and_turning_it_off_remove_the_checksums(operate, kube):
    kube.put_secret("first", {"key": "1"})
    kube.put_secret("second", {"key": "2"})
    operate(MODULE, **rolling(consumer("web", "first", "second")))
    operate.converges(MODULE, **rolling(consumer("web", "first")))
    assert checksums(kube).keys() == {SECRET + "first"}
    operate.converges(MODULE, name="app", manifests=[consumer("web", "first")])
    assert checksums(kube) == {}


def test_a_missing_input_is_named_and_the_rest_is_applied(operate, kube):
    migration = job("migrate")
    pod_spec(migration)["volumes"] = [{"name": "a", "secret": {"secretName": "absent"}}]
    task = rolling(consumer("web", "absent", config=["gone"]), migration, deployment("other"))
    named = f"Secret {kube.namespace}/absent, ConfigMap {kube.namespace}/gone"
    assert named in operate(MODULE, **task, check_mode=True).warning
    result = operate.fails(MODULE, named, **task, wait=True, wait_timeout=0.3)
    assert result.actions == {"Deployment web": "failed", "Job migrate": "failed", "Deployment other": "created"}

    kube.put_secret("absent", {"key": "1"})
    operate(MODULE, **rolling(migration))
    assert checksums(kube, "migrate", "Job") == {}


def test_an_optional_input_rolls_its_consumer_as_it_comes_and_goes(operate, kube):
    task = rolling(consumer("web", "extra", optional=True))
    assert not operate.converges(MODULE, **task).warning
    kube.put_secret("extra", {"key": "1"})
    operate.converges(MODULE, **task)
    assert checksums(kube).keys() == {SECRET + "extra"}
    kube.delete("Secret", "extra")
    operate.converges(MODULE, **task)
    assert checksums(kube) == {}


def test_an_input_that_cannot_be_read_is_not_taken_for_absent(operate, kube):
    kube.put_secret("extra", {"key": "1"})
    task = rolling(consumer("web", "extra", optional=True))
    operate(MODULE, **task)
    user = kube.user_with([rule("deployments", "get patch", "apps")])
    operate.fails(MODULE, "cannot read Secret", "forbidden", **task, kubeconfig=user)
    assert checksums(kube).keys() == {SECRET + "extra"}


def test_the_next_run_rolls_what_a_slow_one_left_on_an_old_value(operate, kube, proxy):
    kube.put_secret("key", {"key": "old"})
    task = rolling(consumer("web", "key"))
    proxy.before = lambda request: request.is_write and kube.patch("Secret", "key", {"data": encoded({"key": "new"})})
    operate(MODULE, **task, kubeconfig=proxy.kubeconfig)
    assert operate.converges(MODULE, **task).actions == {"Deployment web": "updated"}


def test_a_converged_run_reads_many_inputs_in_one_request(operate, kube, proxy):
    names = [f"key-{number}" for number in range(8)]
    operate(MODULE, name="keys", manifests=[manifest("Secret", name, stringData={"a": "1"}) for name in names])
    task = rolling(*(consumer(name, name, config=["settings"]) for name in names), config_map("settings"))
    operate(MODULE, **task)
    operate(MODULE, **task, kubeconfig=proxy.kubeconfig)
    assert [request.method for request in proxy.requests] == ["GET"] * 3


@pytest.fixture
def write(project, empty):
    def write_variables(kubeconfig=empty.plane.kubeconfig, **roles):
        items = {
            f"{role}_items": [{"namespace": empty.namespace, **item} for item in each] for role, each in roles.items()
        }
        project.write("vars.yml", {**items, "operatorless_connection": {"kubeconfig": str(kubeconfig)}})

    return write_variables


def changes(run):
    entries = (entry for role in run.report["localhost"].values() for entry in role)
    return [(change["object"], change["action"]) for entry in entries for change in entry["changes"]]


@pytest.mark.exhaustive
def test_site_predicts_an_install_and_the_rolls_that_earlier_roles_and_items_cause(project, empty, write):
    def describe(number):
        fields = {"key": {"generate": "hex", "rotation": number}}
        workloads = [consumer("web", "key"), consumer("api", "key"), consumer("worker", config=["settings"])]
        write(
            generated_secrets=[
                {"name": "key", "fields": fields, "create_namespace": True, "restart": RESTART if number else []}
            ],
            workloads=[
                {"name": "settings", "manifests": [config_map("settings", {"key": str(number)})]},
                {"name": "app", "manifests": [*workloads, deployment("bystander")], "wait": False},
            ],
        )

    for number in 0, 1:
        describe(number)
        check, mark = project.playbook("site", "--check", "--diff"), empty.plane.audit_mark()
        assert "WARNING" not in check.output
        assert changes(check) == changes(project.playbook("site"))
        assert len(workload_writes(empty, mark)) == (3 if number else 4)


@pytest.mark.exhaustive
def test_an_item_needs_a_name_that_the_installer_does_not_have(project, empty, write):
    items = [{"name": "app", "manifests": []}, {"manifests": []}]
    write(installer=[*items, {"name": "fine", "namespace": "other"}], workloads=[*items, {"name": "fine"}])
    mark = empty.plane.audit_mark()
    output = project.playbook("site", fails=True).output
    for text in "workloads: 2 failed", "installer_items[0] has the same name", "name is required":
        assert text in output
    assert empty.requests_since(mark) == []
    assert "installer_items[0] has the same name" in project.playbook("drift", fails=True).output


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["old", "new"])
def test_moving_from_the_installer_deletes_nothing(operate, project, kube, write, name):
    application = {"prune": True, "manifests": [consumer("web", config=["settings"]), config_map("settings")]}
    operate(MODULE, name="old", **application)
    staying = [] if name == "old" else [{"name": "old", "prune": True, "manifests": []}]
    write(installer=staying, workloads=[{"name": name, **application}])
    mark = kube.plane.audit_mark()
    project.playbook("site")
    assert [write for write in kube.writes_since(mark) if write.startswith("delete")] == []
    assert checksums(kube).keys() == {CONFIG + "settings"}
    operate.only_reads(MODULE, name=name, **application, restart_on_change=True)


@pytest.mark.parametrize(
    "change", [{"other": "2"}, {"auth-token.yaml": "auth_token: abc\nport: 2"}], ids=["another key", "another setting"]
)
def test_pods_roll_for_all_that_is_beside_an_agents_token(operate, kube, change):
    def checksums(data):
        web = deployment("web", envFrom=[{"secretRef": {"name": "agent"}}])
        operate(
            "backing_resources", manifests=[manifest("Secret", "agent", stringData=data), web], restart_on_change=True
        )
        return kube.get("Deployment", "web")["spec"]["template"]["metadata"]["annotations"]

    data = {"auth-token.yaml": "auth_token: abc", "other": "1"}
    assert checksums(data) != checksums({**data, **change})
