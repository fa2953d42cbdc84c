"""Every fault at every request. A task converges or fails clearly, says truly what it changed, and loses nothing."""

import itertools
import os
import signal
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from plugins.module_utils._client import api
from tests.support.example import issue_certificate, set_up_example
from tests.support.features import SAMPLES, prepare_jobs
from tests.support.kube import Kube
from tests.support.objects import config_map, workload_spec
from tests.support.runners import Tasks, run_operation
from tools.cluster.control_plane import ControlPlane
from tools.cluster.fault_proxy import Fault, FaultProxy

STALLS = (Fault.STALL, Fault.STALL_AFTER)
WRITE_ONCE = ("node_key_secret", "agent_token", "generated_secret")


def stored_values(kube):
    return {(name, key): value for name, data in kube.secrets().items() for key, value in data.items()}


def has_stored(request):
    reached_server = request.fault is None or request.fault.reaches_server
    return request.is_write and reached_server and 200 <= request.status < 300


def trial(proxy, plane, module, stage, fault, position, *, may_retry):
    """Return whether the run made enough requests for the fault to strike."""
    kube = Kube(plane, f"f{uuid.uuid4().hex[:10]}")
    kube.create("Namespace", kube.namespace)
    prepare_jobs(kube)
    operate, task = Tasks(run_operation, kube), getattr(SAMPLES[module], stage)
    if stage == "update":
        operate(module, **SAMPLES[module].first)
    before = stored_values(kube)

    proxy.reset()
    proxy.inject(fault, at=position)
    timeouts = {"retry_timeout": 60 if may_retry else 0, "request_timeout": 0.25 if fault in STALLS else 30}
    result = operate.attempt(module, **task, **timeouts, kubeconfig=proxy.kubeconfig)
    requests, context = list(proxy.requests), f"request {position}: {result}"
    if not proxy.fired and fault in STALLS and "no answer within" in result.get("msg", ""):
        # On a busy machine, an honest answer can take longer than the short timeout.
        return trial(proxy, plane, module, stage, fault, position, may_retry=may_retry)
    if not proxy.fired:
        assert not result.get("failed"), context
        return False

    if result.get("failed"):
        assert not may_retry, context
        assert "the API server" in result.msg, context
        is_unknown = any(request.is_write and (request.fault or fault in STALLS) for request in requests)
        assert result.changed == any(map(has_stored, requests)) or (result.changed and is_unknown), context
    else:
        assert result.changed, context
    between = stored_values(kube)
    assert not operate(module, **task).changed or result.get("failed"), context
    assert not operate(module, **task).changed, context
    if module in WRITE_ONCE:
        assert before.items() <= between.items() <= stored_values(kube).items(), context
    return True


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "fault",
    # In CI, one fault keeps the request from the server, and one loses the reply.
    [
        pytest.param(fault, marks=() if fault in (Fault.RESET_BEFORE, Fault.RESET_AFTER) else pytest.mark.rerun)
        for fault in Fault
        if fault is not Fault.EXPIRED_PAGE
    ],
    ids=lambda fault: fault.name,
)
@pytest.mark.parametrize("module", SAMPLES)
def test_a_fault_at_each_request(own_plane, module, fault):
    def at_each_request(stage, may_retry):
        with FaultProxy(own_plane) as proxy:
            struck = (
                trial(proxy, own_plane, module, stage, fault, at, may_retry=may_retry) for at in itertools.count()
            )
            return sum(itertools.takewhile(bool, struck))

    with ThreadPoolExecutor(2) as pool:
        counts = pool.map(at_each_request, ("first", "update") * 2, (True, True, False, False))
    assert min(counts) >= 2


@pytest.fixture(scope="module")
def own_plane(tmp_path_factory):
    """These tests leave thousands of objects behind, and restart the API server."""
    with ControlPlane(tmp_path_factory.mktemp("faults")) as plane:
        yield plane


@pytest.mark.parametrize(
    "fault", [Fault.RESET_AFTER, Fault.SERVER_ERROR_AFTER, Fault.CUT_OFF], ids=lambda fault: fault.name
)
def test_a_rotation_whose_reply_is_lost_happens_once(operate, kube, proxy, fault):
    kube.create("Deployment", "web", spec={"replicas": 0, **workload_spec("web")})
    task = {"name": "app", "restart": [{"kind": "Deployment", "name": "web"}]}
    operate("agent_token", **task)
    for kind in "secrets", "deployments":
        proxy.inject(fault, at=lambda request, kind=kind: request.is_write and kind in request.path)
    result = operate("agent_token", **task, rotation=1, kubeconfig=proxy.kubeconfig)
    assert (proxy.fired, result.rotated, set(result.actions.values())) == (2, True, {"updated"})
    assert sum(map(has_stored, proxy.requests)) == 2


def test_a_converged_run_stays_unchanged_through_faults(operate, proxy):
    operate("node_key_secret", name="app", replicas=3)
    for position, fault in enumerate([Fault.RESET_AFTER, Fault.CUT_OFF, Fault.UNAVAILABLE, Fault.SERVER_ERROR]):
        proxy.inject(fault, at=position)
    operate.only_reads("node_key_secret", name="app", replicas=3, kubeconfig=proxy.kubeconfig)
    assert proxy.fired == 4


def test_retry_after_is_honoured(kube, proxy, monkeypatch):
    pauses = []
    monkeypatch.setattr("plugins.module_utils._client.transport.time.sleep", pauses.append)
    proxy.retry_after = 7
    proxy.inject(Fault.TOO_MANY_REQUESTS, at=0)
    Tasks(run_operation, kube)("agent_token", name="app", kubeconfig=proxy.kubeconfig)
    assert 7 in pauses


@pytest.mark.parametrize(
    ("module", "task"),
    [
        ("node_key_secret", {"name": "app", "replicas": 12}),
        ("backing_resources", {"manifests": [config_map(f"map-{number}") for number in range(12)]}),
    ],
)
@pytest.mark.parametrize("times", [1, None], ids=["once", "always"])
def test_an_expired_page_does_not_make_objects_look_absent(kube, proxy, monkeypatch, module, task, times):
    monkeypatch.setattr(api, "_PAGE_SIZE", 5)
    operate = Tasks(run_operation, kube)
    operate(module, **task)
    proxy.inject(Fault.EXPIRED_PAGE, at=lambda request: "continue" in request.query, times=times)
    operate.only_reads(module, **task, kubeconfig=proxy.kubeconfig)
    assert proxy.fired


@pytest.mark.exhaustive
def test_a_restart_of_the_api_server_in_mid_run_is_ridden_out(own_plane):
    kube, restarted = Kube(own_plane, "restart"), threading.Lock()
    kube.create("Namespace", kube.namespace)
    operate, before = Tasks(run_operation, kube), {}

    def restart_once(request):
        if request.index >= 100 and restarted.acquire(blocking=False):
            before.update(kube.secrets())
            own_plane.restart_api_server()

    with FaultProxy(own_plane) as proxy:
        proxy.before = restart_once
        result = operate("node_key_secret", name="app", replicas=300, kubeconfig=proxy.kubeconfig, retry_timeout=200)
    assert 0 < len(before) < 300
    assert set(result.actions.values()) == {"created"}
    assert before.items() <= kube.secrets().items()
    assert operate.only_reads("node_key_secret", name="app", replicas=300).nodes == result.nodes


@pytest.mark.exhaustive
def test_a_playbook_that_is_killed_at_each_write_loses_nothing(project, empty, proxy):
    variables = set_up_example(project, empty)
    issue_certificate(empty)
    variables["scylla_agent_items"][0]["restart"] = [{"kind": "Deployment", "name": "web"}]
    empty.create("Deployment", "web", spec={"replicas": 0, **workload_spec("web")})
    del variables["installer_items"], variables["registry_trust_items"], variables["workloads_items"]
    project.write("vars.yml", {**variables, "operatorless_connection": {"kubeconfig": proxy.kubeconfig}})

    def run_until_a_write():
        proxy.reset()
        process = project.start("ansible-playbook", "operatorless.k8s.site", "-e@vars.yml")
        # The request still reaches the server, and nobody hears the answer.
        proxy.before = lambda request: request.is_write and kill_tree(process)
        process.communicate()
        return process.returncode

    seen, kills = {}, 0
    while (code := run_until_a_write()) == -signal.SIGKILL:
        assert seen.items() <= stored_values(empty).items()
        seen, kills = stored_values(empty), kills + 1
    assert (code, kills >= 7) == (0, True)
    assert seen.items() <= stored_values(empty).items()
    assert empty.get("Deployment", "web")["metadata"]["generation"] == 2


def kill_tree(process):
    """Ansible's workers leave its process group."""
    with suppress(OSError):
        workers = [
            int(pid)
            for file in Path(f"/proc/{process.pid}/task").glob("*/children")
            for pid in file.read_text().split()
        ]
        for pid in process.pid, *workers:
            os.kill(pid, signal.SIGKILL)
