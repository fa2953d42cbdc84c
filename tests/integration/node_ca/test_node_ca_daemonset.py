"""The objects. tests/node proves what they do on a node."""

import pytest

from tests.support.kube import Kube, rule
from tests.support.runners import Tasks, run_operation
from tools.cluster.control_plane import ControlPlane
from tools.cluster.pki import Authority
from tools.cluster.waiting import wait_until

MODULE = "node_ca_daemonset"
CA = Authority("registry")
REGISTRIES = {"registry.example:5000": CA.cert_pem}
CONFIG_MAP = "image-registry-certificates"


def pod_spec(kube):
    return kube.get("DaemonSet", "node-ca")["spec"]["template"]["spec"]


def test_makes_a_confined_daemon_set_and_removes_it_again(run, kube):
    messy = f"subject=registry\r\n{CA.cert_pem}".replace("\n", "\r\n")
    result = run.converges(MODULE, registries={"https://Registry.Example:5000/": messy}, wait=True)
    objects = ["ServiceAccount node-ca", f"ConfigMap {CONFIG_MAP}", "DaemonSet node-ca"]
    assert result.actions == dict.fromkeys(objects, "created")
    assert (result.generation, result.rollout) == (1, {"desired": 0, "ready": 0, "updated": 0})
    assert "runs nowhere" in result.warning
    assert kube.get("ConfigMap", CONFIG_MAP)["data"] == {"registry.example..5000": CA.cert_pem}
    assert "privileged" not in pod_spec(kube)["containers"][0]["securityContext"]
    run.only_reads(MODULE, registries=REGISTRIES)

    gone = run.converges(MODULE, state="absent")
    assert gone.actions == dict.fromkeys(objects, "deleted")
    assert gone.condition("NodeCADaemonAvailable") == ("False", "NotFound")


def test_additions_to_the_spec_are_drift_but_a_restart_is_not(run, kube):
    run(MODULE, registries=REGISTRIES)
    kube.plane.kubectl("rollout", "restart", "daemonset/node-ca", "--namespace", kube.namespace)
    run.only_reads(MODULE, registries=REGISTRIES)
    before = pod_spec(kube)
    additions = {"hostPID": True, "containers/-": {"name": "extra", "image": "extra:1"}}
    patch = [{"op": "add", "path": f"/spec/template/spec/{path}", "value": value} for path, value in additions.items()]
    kube.patch("DaemonSet", "node-ca", patch)

    drift = ["spec.template.spec.containers[extra]", "spec.template.spec.hostPID"]
    assert list(run(MODULE, registries=REGISTRIES, check_mode=True).differences.values()) == [drift]
    run.converges(MODULE, registries=REGISTRIES)
    assert pod_spec(kube) == before


def test_each_option_reaches_the_pod(operate, kube):
    operate(MODULE, registries=REGISTRIES)
    options = {"privileged": True, "host_network": False, "priority_class": "", "tolerations": [], "image": "other:1"}
    operate.converges(
        MODULE, registries={}, certs_dirs=["/etc/containers/certs.d/"], node_selector={"a": "b"}, **options
    )
    pod = pod_spec(kube)
    assert pod.keys().isdisjoint({"hostNetwork", "priorityClassName", "tolerations"})
    assert (pod["nodeSelector"], pod["volumes"][-1]["hostPath"]["path"]) == ({"a": "b"}, "/etc/containers/certs.d")
    assert (pod["containers"][0]["image"], pod["containers"][0]["securityContext"]["privileged"]) == ("other:1", True)
    assert "data" not in kube.get("ConfigMap", CONFIG_MAP)


def test_someone_elses_config_map_is_followed_and_never_touched(operate, kube):
    assert "pods cannot start" in operate(MODULE).warning
    kube.create("ConfigMap", CONFIG_MAP, data={"registry.example..5000": CA.cert_pem})
    before = kube.get("ConfigMap", CONFIG_MAP)
    assert operate.converges(MODULE).generation == 2
    operate.converges(MODULE, state="absent")
    assert kube.get("ConfigMap", CONFIG_MAP) == before


def test_two_daemon_sets_can_share_the_default_config_map(operate, kube):
    operate(MODULE, name="one", registries={"one.example": CA.cert_pem})
    operate(MODULE, name="two", registries={"two.example": CA.cert_pem})
    operate.only_reads(MODULE, name="one", registries={"one.example": CA.cert_pem})
    operate.converges(MODULE, name="one", state="absent")
    assert list(kube.get("ConfigMap", CONFIG_MAP)["data"]) == ["two.example"]


def test_a_new_namespace_allows_host_paths(operate, kube):
    operate.converges(MODULE, namespace=f"{kube.namespace}-new", create_namespace=True, registries=REGISTRIES)
    labels = kube.get("Namespace", f"{kube.namespace}-new")["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "privileged"


@pytest.mark.exhaustive
def test_a_node_that_does_not_answer_is_named_and_keeps_the_daemon_set(tmp_path):
    with ControlPlane(tmp_path) as plane:
        kube = Kube(plane)
        kube.create("Node", "silent", metadata={"labels": {"kubernetes.io/os": "linux"}})
        operate = Tasks(run_operation, kube)
        operate.fails(MODULE, "0 of 1 pods", "node silent", registries=REGISTRIES, wait=True, wait_timeout=5)
        assert operate.fails(MODULE, "node silent", "stays until", state="absent", wait_timeout=3).changed
        assert kube.get("DaemonSet", "node-ca")
        assert kube.get("ServiceAccount", "node-ca")


@pytest.mark.exhaustive
def test_what_nodes_warn_of_is_told_once_in_check_mode_too(tmp_path):
    with ControlPlane(tmp_path) as plane:
        kube = Kube(plane)
        for number in range(7):
            kube.create("Node", f"n{number}", metadata={"labels": {"kubernetes.io/os": "linux"}})
        operate = Tasks(run_operation, kube)
        operate(MODULE, registries=REGISTRIES)
        wait_until(lambda: kube.get("DaemonSet", "node-ca")["status"]["currentNumberScheduled"] == 7, "the pods")
        ended = {"terminated": {"exitCode": 0, "message": "wrote a file\nwarning: mend this\n"}}
        for pod in kube.list("Pod"):
            pinned = pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
            name, node = pod["metadata"]["name"], pinned["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]
            binding = {"metadata": {"name": name}, "target": {"name": node}}
            kube.request("POST", f"/api/v1/namespaces/default/pods/{name}/binding", binding)
            status = {"containerStatuses": [{"name": "node-ca", "lastState": {} if node == "n0" else ended}]}
            kube.patch("Pod", name, {"status": status}, subresource="/status")

        check = {"registries": REGISTRIES, "wait": True, "check_mode": True}
        told = "DaemonSet default/node-ca: on nodes n1, n2, n3, n4, n5 and 1 more: mend this"
        assert operate(MODULE, **check).warning == told
        reader = kube.user_with([rule("configmaps serviceaccounts", "get"), rule("daemonsets", "get", "apps")])
        assert "cannot tell whether a node ignores the CAs" in operate(MODULE, **check, kubeconfig=reader).warning


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"registries": {"a.example": "junk"}}, "the CA of a.example: it holds no PEM certificate"),
        ({"registries": {"a.example": CA.cert_pem + CA.key_pem}}, "private key"),
        ({"registries": {"a.example": CA.cert_pem[:200]}}, "cut off"),
        ({"registries": {"a.example": CA.cert_pem, "A.example/": CA.cert_pem}}, "twice"),
        *(
            ({"registries": {name: CA.cert_pem}}, "HOST:PORT")
            for name in ("../x", "a/b", "$(id)", "a:0", "[::1]", "a b")
        ),
        *(({"certs_dirs": [path]}, "certs_dirs") for path in ("/", "relative", "/a/../b", "/a b", "/$(HOME)")),
        ({"name": "Node CA"}, "the name"),
    ],
)
def test_bad_input_writes_nothing(operate, kube, options, cause):
    assert not operate.fails(MODULE, cause, **options, namespace=f"{kube.namespace}-new", create_namespace=True).changed
