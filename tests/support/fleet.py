"""Further clusters, each with a namespace of the same name as the test's, and tasks that run on them."""

from tests.support.kube import Kube
from tests.support.runners import Tasks, run_operation
from tools.cluster.control_plane import MASTERS


class Member(Kube):
    def __init__(self, plane, namespace):
        super().__init__(plane, namespace)
        if self.get("Namespace", namespace) is None:
            self.create("Namespace", namespace)
        self.run = Tasks(run_operation, self)
        self.connection = {"kubeconfig": plane.kubeconfig_for("another-cluster", MASTERS)}
