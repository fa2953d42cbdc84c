"""examples/nodes on a plain API server, which has none of those platforms' admission rules."""

import pytest

from tests.support.ansible import REPOSITORY
from tests.support.kube import Kube
from tools.cluster.control_plane import ControlPlane

pytestmark = pytest.mark.exhaustive


@pytest.fixture(scope="module")
def node_ca(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("platforms")) as plane:
        yield Kube(plane, "node-ca")


@pytest.fixture
def pod_of(project, node_ca):
    def run(platform):
        project.write("registry-ca.crt", node_ca.plane.authority.cert_pem)
        project.write("vars.yml", (REPOSITORY / f"examples/nodes/{platform}.yml").read_text())
        project.playbook("site", env={"KUBECONFIG": str(node_ca.plane.kubeconfig)})
        labels = node_ca.get("Namespace", "node-ca")["metadata"]["labels"]
        assert labels["pod-security.kubernetes.io/enforce"] == "privileged"
        return node_ca.get("DaemonSet", "node-ca")["spec"]["template"]["spec"]

    return run


def test_gkes_quota_covers_the_pods_class(pod_of, node_ca):
    pod = pod_of("gke")
    covered = "-ojsonpath={.items[*].spec.scopeSelector.matchExpressions[*].values[*]}"
    assert node_ca.plane.kubectl("get", "resourcequotas", "-nnode-ca", covered) == pod["priorityClassName"]


def test_openshifts_account_may_use_the_privileged_scc(pod_of, node_ca):
    pod = pod_of("openshift")
    assert pod["containers"][0]["securityContext"]["privileged"]
    account = f"--as=system:serviceaccount:node-ca:{pod['serviceAccountName']}"
    allowed = node_ca.plane.kubectl("auth", "can-i", "--list", "-nnode-ca", account).splitlines()
    assert ["securitycontextconstraints.security.openshift.io", "[]", "[privileged]", "[use]"] in map(
        str.split, allowed
    )


def test_k3s_gets_its_own_folder(pod_of):
    assert pod_of("k3s")["containers"][0]["args"] == ["/var/lib/rancher/k3s/agent/etc/containerd/certs.d"]
