"""A run that is green has taken effect, or says where it has not."""

import threading

import pytest

from tests.support.certificates import MODULE as CA
from tests.support.certificates import foreign_pair, task
from tests.support.kube import rule
from tests.support.objects import deployment, manifest, pod_spec, workload_spec
from tools.cluster.waiting import wait_until

SETS = "backing_resources"
ON_DELETE = {"type": "OnDelete"}
# For each cause: the workload's kind, and what its spec says.
HOLDS = {
    "OnDelete": ("StatefulSet", {"updateStrategy": ON_DELETE, "replicas": 2, "podManagementPolicy": "Parallel"}),
    "partition": (
        "StatefulSet",
        {"updateStrategy": {"rollingUpdate": {"partition": 1}}, "replicas": 2, "podManagementPolicy": "Parallel"},
    ),
    "OnDelete daemons": ("DaemonSet", {"updateStrategy": ON_DELETE}),
}


def secret(rotation=0, **more):
    return {"name": "key", "fields": {"key": {"generate": "hex", "rotation": rotation}}, **more}


def consumer(cause, source="key"):
    kind, spec = HOLDS[cause]
    return manifest(
        kind, "db", "apps/v1", spec={**workload_spec("db", envFrom=[{"secretRef": {"name": source}}]), **spec}
    )


def start_pods(kube, cause):
    """Return the names of the pods that the strategy will hold back."""
    if HOLDS[cause][0] == "DaemonSet":
        # There is no node here, and the controller leaves a pod alone that is on none.
        daemons = kube.get("DaemonSet", "db")
        template = daemons["spec"]["template"]
        owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "db", "uid": daemons["metadata"]["uid"]}
        wait_until(lambda: kube.get("ServiceAccount", "default"), "the default account")
        metadata = {**template["metadata"], "ownerReferences": [{**owner, "controller": True}]}
        kube.create("Pod", "db-abcde", metadata=metadata, spec=template["spec"])
        return ["db-abcde"]
    wait_until(lambda: len(kube.list("Pod")) == 2, "the pods")
    return ["db-0", "db-1"] if cause == "OnDelete" else ["db-0"]


@pytest.mark.parametrize("cause", HOLDS)
@pytest.mark.parametrize("way", ["restart", "restart_on_change"])
def test_pods_that_keep_the_old_value_are_named_with_the_cause(operate, kube, cause, way):
    workload = consumer(cause)
    restart = [{"kind": workload["kind"], "name": "db"}]

    def converge(rotation, **options):
        if way == "restart":
            return operate("generated_secret", **secret(rotation, restart=restart), **options)
        operate("generated_secret", **secret(rotation))
        return operate(SETS, manifests=[workload], restart_on_change=True, **options)

    operate("generated_secret", **secret())
    operate(SETS, manifests=[workload], restart_on_change=True)
    held = start_pods(kube, cause)
    assert not converge(0).warning

    for options in {"check_mode": True}, {}, {}:
        result = converge(1, **options)
        assert [each["pods"] for each in result.held_back] == [held]
        assert all(words in result.warning for words in (*held, cause.split()[0], "Secret key"))

    for name in held:
        kube.delete("Pod", name)
    # Below its partition, a StatefulSet makes the old pod again.
    if cause != "partition":
        assert "held_back" not in converge(1)


def test_without_the_right_to_list_pods_it_says_that_it_cannot_tell(operate, kube):
    operate("generated_secret", **secret())
    options = {"manifests": [consumer("OnDelete")], "restart_on_change": True}
    operate(SETS, **options)
    user = kube.user_with([rule("secrets", "get"), rule("statefulsets", "get", "apps")])
    assert "cannot tell whether" in operate.only_reads(SETS, **options, kubeconfig=user).warning


def write_variables(project, kube, **items):
    placed = {f"{role}_items": [{"namespace": kube.namespace, **item} for item in each] for role, each in items.items()}
    project.write("vars.yml", {**placed, "operatorless_connection": {"kubeconfig": str(kube.plane.kubeconfig)}})


@pytest.mark.exhaustive
def test_site_and_drift_name_them_and_drift_fails_only_on_expiry(operate, project, kube):
    application = {"name": "app", "manifests": [consumer("OnDelete")], "wait": False}
    operate("generated_secret", **secret())
    operate(SETS, **application, restart_on_change=True)
    start_pods(kube, "OnDelete")
    write_variables(project, kube, generated_secrets=[secret(1)], workloads=[application])
    for playbook in "site", "drift":
        assert any("db-0, db-1" in line and "OnDelete" in line for line in project.playbook(playbook).summary)
    project.playbook("drift", "-eoperatorless_drift_on_expiry=true", fails=True)


def test_a_ca_that_they_hold_says_the_same_at_once(operate, kube):
    operate(CA, **task())
    operate(SETS, manifests=[consumer("OnDelete", "web")], restart_on_change=True)
    start_pods(kube, "OnDelete")
    held = operate(CA, **task(rotation=1, rotate_until="retire", wait_timeout=2))
    assert held.stage == "trust"
    assert all(words in held.next_step for words in ("db-0, db-1", "OnDelete"))
    assert "gave up" not in held.warning


def test_a_paused_deployment_says_so_and_is_not_awaited(operate, kube):
    workload = deployment("web", envFrom=[{"secretRef": {"name": "key"}}])
    workload["spec"]["replicas"] = 1
    operate("generated_secret", **secret())
    operate(SETS, manifests=[workload], restart_on_change=True)
    wait_until(lambda: kube.list("Pod"), "the pod")
    (pod,) = kube.list("Pod")
    kube.patch("Deployment", "web", {"spec": {"paused": True}})
    operate("generated_secret", **secret(1))
    result = operate.fails(
        SETS, "it is paused", manifests=[workload], restart_on_change=True, wait=True, wait_timeout=5
    )
    assert "gave up" not in result.msg
    assert result.held_back[0]["pods"] == [pod["metadata"]["name"]]


def test_the_summary_shows_a_roll_and_its_cause_beside_another_change(operate, project, kube):
    workload = deployment("web", envFrom=[{"secretRef": {"name": "key"}}])
    operate("generated_secret", **secret())
    operate(SETS, name="app", manifests=[workload], restart_on_change=True)
    workload["spec"]["replicas"] = 1
    application = {"name": "app", "manifests": [workload], "wait": False}
    write_variables(project, kube, generated_secrets=[secret(1)], workloads=[application])
    roll, update = (line for line in project.playbook("site").summary if "Deployment" in line)
    assert roll == f"rolled Deployment {kube.namespace}/web: a change to Secret key"
    assert "spec.replicas" in update


def needing(name, **reference):
    return deployment(name, envFrom=[{"secretRef": {"name": "made", **reference}}])


def with_csi_volume():
    workload = needing("maker")
    pod_spec(workload)["volumes"] = [{"name": "store", "csi": {"driver": "secrets-store.csi.k8s.io"}}]
    return workload


BUNDLES = {
    "its own volume": [with_csi_volume()],
    "another workload": [needing("speaker"), deployment("maker")],
    "one that reads it too": [needing("speaker"), needing("maker", optional=True)],
}


@pytest.mark.parametrize("bundle", BUNDLES)
def test_one_run_installs_pods_whose_secret_appears_once_the_set_runs(operate, kube, bundle):
    def make():
        wait_until(lambda: kube.get("Deployment", "maker"), "the maker", timeout=20)
        kube.put_secret("made", {"key": "value"})

    options = {"manifests": BUNDLES[bundle], "restart_on_change": True, "wait": True}
    predicted = operate(SETS, **options, check_mode=True)
    maker = threading.Thread(target=make)
    maker.start()
    try:
        assert operate(SETS, **options).actions == predicted.actions
    finally:
        maker.join()
    operate.only_reads(SETS, **options)

    kube.delete("Secret", "made")
    before = kube.versions("Deployment")
    operate.fails(SETS, f"Secret {kube.namespace}/made", **options, labels={"new": "label"}, wait_timeout=0.3)
    needy = BUNDLES[bundle][0]["metadata"]["name"]
    assert kube.versions("Deployment")[needy] == before[needy]


@pytest.mark.parametrize("bundle", BUNDLES)
def test_a_secret_that_never_appears_fails_the_task_by_its_name(operate, kube, bundle):
    operate.fails(
        SETS, f"Secret {kube.namespace}/made", manifests=BUNDLES[bundle], restart_on_change=True, wait_timeout=0.3
    )
    assert list(kube.versions("Deployment")) == ["maker"]


def tls_items(days):
    pair = foreign_pair("bought", days=days, extensions=[])
    fields = {key: {"value": text} for key, text in pair.items()}
    return {
        "generated_secrets": [{"name": "fields", "type": "kubernetes.io/tls", "fields": fields}],
        "installer": [
            {"name": "app", "manifests": [manifest("Secret", "applied", type="kubernetes.io/tls", stringData=pair)]}
        ],
    }


@pytest.mark.exhaustive
@pytest.mark.parametrize(("days", "is_expiring"), [(1, True), (300, False)])
def test_a_certificate_that_the_user_supplies_is_listed_with_its_end(project, kube, days, is_expiring):
    write_variables(project, kube, **tls_items(days))
    project.playbook("site")
    drift = project.playbook("drift", "-eoperatorless_drift_on_expiry=true", fails=is_expiring)
    assert drift.report["localhost"]["drift"]["expiring"] == is_expiring
    listed = project.playbook("credentials").report["localhost"]["credentials"]
    assert {each["secret"]: each["expiring"] for each in listed} == {"fields": is_expiring, "applied": is_expiring}
    for each in listed:
        assert any(each["secret"] in line and each["expires"] in line for line in drift.summary) == is_expiring
