import os
import uuid

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

from tests.support.actions import run_action  # noqa: E402
from tests.support.ansible import Project  # noqa: E402
from tests.support.charts import Charts  # noqa: E402
from tests.support.fleet import Member  # noqa: E402
from tests.support.git import Repository  # noqa: E402
from tests.support.kube import Kube  # noqa: E402
from tests.support.kubelet import running_pods  # noqa: E402
from tests.support.objects import install_widgets  # noqa: E402
from tests.support.runners import Playbook, Tasks  # noqa: E402
from tests.support.sites import Site  # noqa: E402
from tools.cluster.binaries import HELMS  # noqa: E402
from tools.cluster.control_plane import ControlPlane  # noqa: E402
from tools.cluster.fault_proxy import FaultProxy  # noqa: E402

ADMISSION_POLICIES = [
    "--feature-gates=ValidatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--way", choices=["direct", "module"], help="run the quick tests under ansible-playbook too")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test's second way, as an ordinary module or with Helm 3, is a rerun unless a marker keeps it in CI."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        marks = {mark.name for mark in item.iter_markers()}
        is_a_module = parameters.get("run") == "module" or parameters.get("way") == "-eoperatorless_direct=false"
        is_slow_module = is_a_module and "quick_as_a_module" not in marks
        is_helm_3 = parameters.get("charts") == "helm3"
        if (is_slow_module and "in_ci_as_a_module" not in marks) or (is_helm_3 and "in_ci_with_helm_3" not in marks):
            item.add_marker("rerun")
        if is_slow_module or is_helm_3 or "rerun" in marks:
            item.add_marker("exhaustive")


@pytest.fixture(scope="session", autouse=True)
def no_ambient_cluster(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("K8S_AUTH_", "KUBERNETES_SERVICE_"))]:
            patch.delenv(name)
        patch.setenv("KUBECONFIG", str(tmp_path_factory.getbasetemp() / "no-such-kubeconfig"))
        patch.setenv("KUBERC", "off")
        yield


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    is_old = os.environ.get("OPERATORLESS_KUBE_VERSION", "").startswith("1.29.")
    with ControlPlane(tmp_path_factory.mktemp("cluster"), extra_flags=ADMISSION_POLICIES if is_old else ()) as running:
        install_widgets(Kube(running))
        yield running


@pytest.fixture(scope="session")
def second_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("second")) as running:
        yield running


@pytest.fixture
def hub(kube):
    return Member(kube.plane, kube.namespace)


@pytest.fixture
def spoke(second_plane, kube):
    return Member(second_plane, kube.namespace)


@pytest.fixture
def empty(plane):
    """The cluster, with a namespace's name that does not exist yet."""
    return Kube(plane, f"t{uuid.uuid4().hex[:10]}")


@pytest.fixture
def kube(empty):
    empty.create("Namespace", empty.namespace)
    return empty


@pytest.fixture(scope="session")
def playbooks(tmp_path_factory):
    started = {way: Playbook(tmp_path_factory.mktemp(way), direct=way == "direct") for way in ("direct", "module")}
    yield started
    for playbook in started.values():
        playbook.close()


@pytest.fixture(params=["direct", "module"])
def run(request, playbooks, kube):
    """Runs modules under ansible-playbook, once in each way."""
    return Tasks(playbooks[request.param], kube)


@pytest.fixture
def operate(request, playbooks, kube):
    """Runs action plugins in the test's own process, unless --way says otherwise."""
    return Tasks(playbooks.get(request.config.getoption("way"), run_action), kube)


@pytest.fixture
def proxy(plane):
    with FaultProxy(plane) as running:
        yield running


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def site(project, kube):
    return Site(project, kube)


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "backups.git")


@pytest.fixture(params=list(HELMS))
def charts(request, kube, tmp_path):
    """Runs a set with a chart in the test's own process, once with each version of Helm."""
    return Charts(kube, tmp_path, request.param)


@pytest.fixture
def pods(kube):
    """The pods that have started in the test's namespace, in order."""
    with running_pods(kube.plane, kube.namespace) as started:
        yield started
