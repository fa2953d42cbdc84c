"""Workloads for the real node, and a way to them from outside its pods."""

import select
import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tests.cluster.loopback_server import LOOPBACK
from tests.support.objects import deployment, pod_spec


def workload(name, volumes, **container):
    body = deployment(name, **container, volumeMounts=[{"name": key, "mountPath": f"/{key}"} for key in volumes])
    body["spec"]["replicas"] = 1
    pod_spec(body)["volumes"] = [{"name": key, **source} for key, source in volumes.items()]
    return body


def secret(name):
    return {"secret": {"secretName": name}}


@contextmanager
def forwarding(node, port, namespace, service):
    """Pass each connection to a ready pod of the Service, as kube-proxy would."""

    class Forwarder(BaseRequestHandler):
        def handle(self):
            query = "-ojsonpath={.subsets[0].addresses[0].ip} {.subsets[0].ports[0].port}"
            address = node.kubectl("get", "endpoints", service, f"-n{namespace}", query).split()
            with socket.create_connection(tuple(address)) as pod, suppress(ConnectionError):
                other = {pod: self.request, self.request: pod}
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with ThreadingTCPServer((LOOPBACK, port), Forwarder) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever).start()
        try:
            yield
        finally:
            server.shutdown()
