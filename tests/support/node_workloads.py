"""Workloads for the real node, and a way to them from outside its pods."""

import select
import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tests.support.objects import deployment, pod_spec
from tools.cluster.loopback_server import LOOPBACK


def workload(name, volumes, **container):
    body = deployment(name, **container, volumeMounts=[{"name": key, "mountPath": f"/{key}"} for key in volumes])
    body["spec"]["replicas"] = 1
    pod_spec(body)["volumes"] = [{"name": key, **source} for key, source in volumes.items()]
    return body


def secret(name):
    return {"secret": {"secretName": name}}


def forwarding(node, port, namespace, service):
    """Pass each connection to a ready pod of the Service, as kube-proxy would."""
    query = "-ojsonpath={.subsets[0].addresses[0].ip} {.subsets[0].ports[0].port}"
    return relaying(
        (LOOPBACK, port), lambda: node.kubectl("get", "endpoints", service, f"-n{namespace}", query).split()
    )


@contextmanager
def relaying(address, target):
    class Forwarder(BaseRequestHandler):
        def handle(self):
            with socket.create_connection(tuple(target())) as pod, suppress(ConnectionError):
                other = {pod: self.request, self.request: pod}
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with ThreadingTCPServer(address, Forwarder) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever).start()
        try:
            yield
        finally:
            server.shutdown()
