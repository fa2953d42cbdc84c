"""A kubeconfig beside Cluster API's kubeadm control plane, whose controller the tests play."""

import pytest

from tests.support.kube import encoded
from tests.support.objects import certificate_data

MODULE, NAME = "kubeconfig_secret", "prod-kubeconfig"
TASK = {"name": "prod", "server": "api.example", "format": "cluster_api"}
RENEWED = {"value": "the control plane's own"}


def adopted_and_renewed(operate, kube, days):
    kube.put_secret("prod-app-operator-api", certificate_data(kube.plane.authority, days=days))
    operate(MODULE, **TASK)
    # The garbage collector leaves alone what belongs to a kind that the cluster does not serve.
    reference = {"apiVersion": "controlplane.cluster.x-k8s.io/v1beta2", "kind": "KubeadmControlPlane", "name": "prod"}
    reference.update(uid=kube.namespace, controller=True, blockOwnerDeletion=True)
    kube.patch("Secret", NAME, {"metadata": {"ownerReferences": [reference]}}, manager="manager")
    kube.patch("Secret", NAME, {"data": encoded(RENEWED)}, manager="manager")
    return reference


@pytest.mark.parametrize(
    ("days", "options"),
    [(300, {}), (180, {"take_over": True}), (300, {"state": "absent"}), (300, {"state": "absent", "take_over": True})],
)
def test_what_the_control_plane_would_undo_is_not_done(operate, kube, days, options):
    adopted_and_renewed(operate, kube, days)
    assert "KubeadmControlPlane prod controls and renews it" in operate.only_reads(MODULE, **TASK, **options).warning
    assert kube.secret(NAME) == RENEWED


def test_take_over_stores_a_certificate_that_the_control_plane_lets_stand(operate, kube):
    reference = adopted_and_renewed(operate, kube, 185)
    actions = operate.converges(MODULE, **TASK, take_over=True).actions
    assert actions == {f"Secret {NAME}": "updated", f"Secret {NAME}-replaced": "created"}
    assert kube.secret(f"{NAME}-replaced") == RENEWED
    assert kube.get("Secret", NAME)["metadata"]["ownerReferences"] == [reference]


def test_another_name_is_a_kubeconfig_of_ones_own(operate, kube):
    adopted_and_renewed(operate, kube, 90)
    assert not operate.converges(MODULE, **TASK, secret_name="prod-flux").warning
    assert kube.secret(NAME) == RENEWED
