"""An admission webhook on loopback, for the objects of one test's namespace."""

import base64
import json
import ssl
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

from tests.support.objects import manifest
from tools.cluster.loopback_server import LOOPBACK, LoopbackServer
from tools.cluster.pki import Identity
from tools.cluster.waiting import wait_until

_PROBE = "webhook-probe"


@contextmanager
def admission_webhook(kube, answer, *, served=None, register=None):
    """`answer` gets each written object, and returns a JSON patch, a tuple of warnings, or a refusal's Status.

    `served` is the data of a TLS Secret to serve, and `register` then creates the configuration.
    """
    seen_probe = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            seen_probe.append(True)
            verdict = [] if request["name"] == _PROBE else answer(request["object"])
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({**review, "response": {"uid": request["uid"], **_response(verdict)}}).encode())

        def log_message(self, *_):
            pass

    def is_called():
        path = f"/api/v1/namespaces/{kube.namespace}/configmaps?dryRun=All"
        return kube.request("POST", path, {"metadata": {"name": _PROBE}}) and seen_probe

    def serve(connection):
        with tls.wrap_socket(connection, server_side=True) as client:
            Handler(client, (LOOPBACK, 0), None)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    own = kube.plane.authority.issue("webhook", hosts=[LOOPBACK])
    (Identity(served["tls.crt"], served["tls.key"]) if served else own).load_into(tls)
    server = LoopbackServer(serve)
    kind, version = "MutatingWebhookConfiguration", "admissionregistration.k8s.io/v1"
    (register or kube.add)(manifest(kind, kube.namespace, version, webhooks=[_webhook(kube, server.port)]))
    try:
        wait_until(is_called, "the webhook to be called")
        yield
    finally:
        kube.delete("MutatingWebhookConfiguration", kube.namespace)
        server.close()


def _response(verdict):
    if isinstance(verdict, tuple):
        return {"allowed": True, "warnings": verdict}
    if isinstance(verdict, dict):
        return {"allowed": False, "status": verdict}
    patch = base64.b64encode(json.dumps(verdict).encode()).decode()
    return {"allowed": True, "patchType": "JSONPatch", "patch": patch}


def _webhook(kube, port):
    authority = base64.b64encode(kube.plane.authority.cert_pem.encode()).decode()
    resources = ["configmaps", "deployments", "secrets", "services"]
    return {
        "name": "webhook.test.example",
        "clientConfig": {"url": f"https://{LOOPBACK}:{port}", "caBundle": authority},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}},
        "rules": [
            {"apiGroups": ["*"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": resources}
        ],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
