"""The rig itself: a fault that does not do what it says would make the tests that use it pass for nothing."""

import http.client
import json
import os
import ssl
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from tools.cluster.control_plane import ControlPlane
from tools.cluster.fault_proxy import Fault, FaultProxy
from tools.cluster.http_proxy import ConnectProxy
from tools.cluster.kubectl import Kubectl
from tools.cluster.waiting import wait_until

pytestmark = pytest.mark.exhaustive

CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"


@pytest.fixture(scope="module")
def plane(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ControlPlane]:
    with ControlPlane(tmp_path_factory.mktemp("rig") / "with space") as running:
        yield running


def connect(plane: ControlPlane, url: str, timeout: float = 30) -> http.client.HTTPSConnection:
    context = plane.tls_context_for("admin", ["system:masters"])
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return http.client.HTTPSConnection(urlsplit(url).netloc, context=context, timeout=timeout)


def create(connection: http.client.HTTPSConnection, name: str) -> int:
    body = json.dumps({"metadata": {"name": name}})
    connection.request("POST", CONFIG_MAPS, body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    response.read()
    return response.status


@pytest.mark.parametrize(
    ("fault", "outcome", "committed"),
    [
        (Fault.RESET_BEFORE, ConnectionError, False),
        (Fault.RESET_AFTER, ConnectionError, True),
        (Fault.TOO_MANY_REQUESTS, 429, False),
        (Fault.SERVER_ERROR, 500, False),
        (Fault.SERVER_ERROR_AFTER, 500, True),
        (Fault.UNAVAILABLE, 503, False),
        (Fault.STALL, TimeoutError, False),
        (Fault.STALL_AFTER, TimeoutError, True),
        (Fault.CUT_OFF, http.client.IncompleteRead, True),
        (Fault.EXPIRED_PAGE, 410, False),
    ],
)
def test_fault_does_what_it_says(
    plane: ControlPlane, fault: Fault, outcome: int | type[Exception], committed: bool
) -> None:
    name = fault.name.lower().replace("_", "-")
    timeout = 1 if outcome is TimeoutError else 30
    with FaultProxy(plane) as proxy, closing(connect(plane, proxy.url, timeout)) as connection:
        proxy.inject(fault, at=0)
        if isinstance(outcome, int):
            assert create(connection, name) == outcome
        else:
            with pytest.raises(outcome):
                create(connection, name)
        with closing(connect(plane, proxy.url)) as second:
            assert create(second, name) == (409 if committed else 201)
        assert proxy.fired == 1


def test_kubectl_works_through_the_fault_proxy(plane: ControlPlane, tmp_path: Path) -> None:
    with FaultProxy(plane) as proxy:
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(proxy.kubeconfig))
        kubectl = Kubectl(plane.bin, tmp_path / "kubeconfig")
        manifest = json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "relayed"}})
        kubectl("apply", "--server-side", "--dry-run=server", "-f-", stdin=manifest)
        kubectl("apply", "--server-side", "-f-", stdin=manifest)
        assert "relayed" in kubectl("get", "--raw", f"{CONFIG_MAPS}?watch=true&timeoutSeconds=1")
        kubectl("delete", "--dry-run=server", "configmap/relayed")
        kubectl("delete", "configmap/relayed")
        assert [request.method for request in proxy.requests if request.is_write] == ["PATCH", "DELETE"]


def test_connect_proxy_tunnels_only_with_its_credentials(plane: ControlPlane) -> None:
    with ConnectProxy(("127.0.0.1", plane.port), ("a", "b")) as proxy:
        with closing(connect(plane, proxy.url)) as connection:
            connection.set_tunnel("127.0.0.1", plane.port)
            with pytest.raises(OSError, match="407"):
                connection.connect()
        with closing(connect(plane, proxy.url)) as connection:
            connection.set_tunnel("127.0.0.1", plane.port, {"Proxy-Authorization": "Basic YTpi"})
            assert create(connection, "tunnelled") == 201
        assert proxy.tunnels == 1


def test_audit_log_has_each_answered_request_at_once(plane: ControlPlane) -> None:
    with closing(connect(plane, plane.url)) as connection:
        for number in range(50):
            mark = plane.audit_mark()
            create(connection, f"audited-{number}")
            assert [event["objectRef"]["name"] for event in plane.audit_events(mark)] == [f"audited-{number}"]


def test_programs_end_when_their_owner_is_killed(tmp_path: Path) -> None:
    script = (
        "import pathlib, sys\n"
        "from tools.cluster.daemon import Daemon\n"
        "print(Daemon(pathlib.Path(sys.argv[1]), ['sleep', '60']).pid, flush=True)\n"
        "input()"
    )
    command = [sys.executable, "-c", script, str(tmp_path)]
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[3], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as owner:
        assert owner.stdout
        program = f"/proc/{int(owner.stdout.readline())}/exe"
        assert os.path.exists(program)
        owner.kill()
    wait_until(lambda: not os.path.exists(program), "the program to end", timeout=10)
