"""A real etcd, kube-apiserver and kube-controller-manager on loopback."""

import base64
import http.client
import random
import shutil
import socket
import ssl
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self

import yaml

from tools.cluster.audit import AuditLog
from tools.cluster.binaries import kubernetes_bin
from tools.cluster.daemon import Daemon, DaemonExitedError
from tools.cluster.kubectl import Kubectl
from tools.cluster.loopback_server import LOOPBACK
from tools.cluster.pki import Authority

MASTERS = ("system:masters",)
_UNAUDITED_USER = "control-plane"
_PORT_ATTEMPTS = 5


class ControlPlane:
    """Runs while its `with` block does. `extra_flags` go to the API server, which runs in `folder`."""

    def __init__(self, folder: Path, *, extra_flags: Iterable[str] = (), hosts: Iterable[str] = ()) -> None:
        self.folder = folder.absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.bin = kubernetes_bin()
        self.authority = Authority("test-cluster-ca")
        self.ca_file = self.folder / "ca.crt"
        self.kubeconfig = self.folder / "kubeconfig"
        self.component_kubeconfig = self.folder / "component.kubeconfig"
        self.kubectl = Kubectl(self.bin, self.kubeconfig)
        self.port = 0
        self._etcd_url = ""
        self._extra_flags = list(extra_flags)
        self._audit = AuditLog(self.folder, ignored_users=[_UNAUDITED_USER, "system:apiserver"])
        self._daemons: dict[str, Daemon] = {}

        self.ca_file.write_text(self.authority.cert_pem)
        self.authority.issue("kube-apiserver", hosts=[LOOPBACK, "localhost", *hosts]).write(self.folder, "server")
        self.authority.issue("service-accounts").write(self.folder, "service-accounts")
        self._probe_tls = self.tls_context_for(_UNAUDITED_USER, MASTERS)

    def __enter__(self) -> Self:
        attempts_left = _PORT_ATTEMPTS
        while True:
            attempts_left -= 1
            try:
                self._start()
            except BaseException as error:
                self._stop(*self._daemons)
                if not (attempts_left and isinstance(error, DaemonExitedError) and error.lost_its_port):
                    raise
            else:
                return self

    def __exit__(self, *_: object) -> None:
        self._stop(*self._daemons)

    @property
    def url(self) -> str:
        return f"https://{LOOPBACK}:{self.port}"

    def kubeconfig_for(self, user: str, groups: Iterable[str] = (), server: str | None = None) -> dict[str, Any]:
        identity = self.authority.issue(user, groups=groups)
        cluster = {"server": server or self.url, "certificate-authority-data": _base64(self.authority.cert_pem)}
        login = {"client-certificate-data": _base64(identity.cert_pem), "client-key-data": _base64(identity.key_pem)}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": login}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        }

    def tls_context_for(self, user: str, groups: Iterable[str] = ()) -> ssl.SSLContext:
        context = ssl.create_default_context(cadata=self.authority.cert_pem)
        self.authority.issue(user, groups=groups).load_into(context)
        return context

    def audit_mark(self) -> int:
        return self._audit.mark()

    def audit_events(self, since: int = 0) -> list[dict[str, Any]]:
        return self._audit.events(since)

    def stop_api_server(self) -> None:
        # Left running, the controllers would back off, and stay idle long after the API server's return.
        self._stop("kube-controller-manager", "kube-apiserver")

    def start_api_server(self) -> None:
        if "kube-apiserver" in self._daemons:
            return
        self._run(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--client-ca-file=ca.crt",
            "--service-account-key-file=service-accounts.key",
            "--service-account-signing-key-file=service-accounts.key",
            "--service-account-issuer=https://localhost",
            "--service-cluster-ip-range=127.96.0.0/16",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            *self._audit.flags,
            *self._extra_flags,
        ).wait_until(lambda: self._serves("/readyz"))
        self.restart_controller_manager()

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    def restart_controller_manager(self) -> None:
        """Have the garbage collector notice new CRDs now. By itself it looks every 30 s, which no flag changes."""
        self._stop("kube-controller-manager")
        manager = self._run(
            "kube-controller-manager",
            f"--kubeconfig={self.component_kubeconfig}",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
            "--service-account-private-key-file=service-accounts.key",
            "--root-ca-file=ca.crt",
        )
        manager.wait_until(lambda: self._serves("/api/v1/namespaces/default/serviceaccounts/default"))

    def _start(self) -> None:
        self.port, client_port, peer_port = _free_ports(3)
        self._etcd_url, peer_url = f"http://{LOOPBACK}:{client_port}", f"http://{LOOPBACK}:{peer_port}"
        shutil.rmtree(self.folder / "etcd-data", ignore_errors=True)
        etcd = self._run(
            "etcd",
            "--data-dir=etcd-data",
            "--unsafe-no-fsync",
            "--heartbeat-interval=10",
            "--election-timeout=100",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
        )
        # An answer on the port could come from another run's etcd that won it.
        etcd.wait_until(lambda: "ready to serve client requests" in etcd.log())
        for file, user in (self.kubeconfig, "admin"), (self.component_kubeconfig, _UNAUDITED_USER):
            file.touch(mode=0o600)
            file.write_text(yaml.safe_dump(self.kubeconfig_for(user, MASTERS)))
        self.start_api_server()

    def _run(self, program: str, *flags: str) -> Daemon:
        self._daemons[program] = Daemon(self.folder, [self.bin / program, *flags])
        return self._daemons[program]

    def _stop(self, *programs: str) -> None:
        for program in programs:
            if daemon := self._daemons.pop(program, None):
                daemon.kill()

    def _serves(self, path: str) -> bool:
        with closing(http.client.HTTPSConnection(LOOPBACK, self.port, timeout=5, context=self._probe_tls)) as probe:
            try:
                probe.request("GET", path)
                return probe.getresponse().status == http.HTTPStatus.OK
            except (OSError, http.client.HTTPException):
                return False


def _free_ports(count: int) -> list[int]:
    """Pick below the ephemeral range, where no outgoing connection takes a port while its server is down."""
    ports: set[int] = set()
    while len(ports) < count:
        port = random.SystemRandom().randrange(15000, 30000)
        with suppress(OSError), socket.create_server((LOOPBACK, port)):
            ports.add(port)
    return list(ports)


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
