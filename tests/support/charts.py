"""Charts of our own, the two versions of Helm, and servers on loopback that have charts."""

import hashlib
import json
import re
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from plugins.plugin_utils._chart_archive import packed_chart
from tests.support.objects import job, manifest
from tests.support.runners import Tasks, run_operation
from tools.cluster.binaries import helm_folder
from tools.cluster.loopback_server import LOOPBACK
from tools.cluster.waiting import wait_until

MODULE = "backing_resources"
_INCIDENTAL = re.compile(
    r"operatorless|applyset|controller-uid|deployment.kubernetes.io|daemonset.template.generation"
    r"|^(status|uid|resourceVersion|generation|creationTimestamp|managedFields|clusterIPs?|nodePort)$"
)

SETTINGS = """
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}"}
data:
  greeting: {{ .Values.greeting | default "hello" | toJson }}
  upgrade: "{{ .Release.IsUpgrade }}"
"""
# A password that the chart draws once, and then finds again.
LOOKED_UP = """
{{- $found := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data:
  password: {{ $found.data | default dict | dig "password" (randAlphaNum 24 | b64enc) }}
"""
# One that it draws at each render, and that another object goes with.
DRAWN = """
{{- $key := .Values.key | default (randAlphaNum 24) }}
apiVersion: v1
kind: Secret
metadata: {name: signing}
stringData: {key: {{ $key | quote }}, user: {{ .Values.user | default "admin" }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: public}
data: {proof: {{ $key | sha256sum | quote }}}
"""


def hook(body, events, *, weight=0, policy=None):
    annotations = {"helm.sh/hook": events, "helm.sh/hook-weight": str(weight)}
    annotations.update({"helm.sh/hook-delete-policy": policy} if policy else {})
    return {**body, "metadata": {**body["metadata"], "annotations": annotations}}


def hook_job(name, events, **more):
    """Its image is the value of its name, so that a test can make it fail."""
    return hook(job(name, f'{{{{ index .Values "{name}" | default "works" }}}}'), events, **more)


def hook_pod(name, events, **more):
    """Quicker than a Job, whose controller takes a second."""
    spec = hook_job(name, events)["spec"]["template"]["spec"]
    # The token's volume gets a random name, which check mode cannot foresee.
    return hook(manifest("Pod", name, spec={**spec, "automountServiceAccountToken": False}), events, **more)


def write_chart(folder, *templates, files=None, **chart):
    """Each template is text, or an object."""
    everything = {
        "Chart.yaml": {"apiVersion": "v2", "name": folder.name, "version": "1.0.0", **chart},
        **{f"templates/{number}.yaml": each for number, each in enumerate(templates)},
        **(files or {}),
    }
    for stale in folder.glob("templates/*"):
        stale.unlink()
    for name, content in everything.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content, width=999))
    return folder


class Charts(Tasks):
    """Runs the set `app` in the test's own process, with the chart in `folder` unless it names another."""

    def __init__(self, kube, root, which):
        self.folder = root / "shop"
        self.environ = {"PATH": str(helm_folder(which)), "HOME": str(root)}
        super().__init__(self._run, kube)
        self.defaults.update(name="app", prune=True, chart={})

    def write(self, *templates, **more):
        return write_chart(self.folder, *templates, **more)

    def history(self):
        """Return each revision's number and status, as Helm has them."""
        return {each["revision"]: each["status"] for each in json.loads(self.helm("history", "app", "-ojson"))}

    def helm(self, *arguments, stdin=None, fails=False):
        """Run Helm itself against the test's cluster."""
        command = self._command(arguments)
        done = subprocess.run(command, env=self.environ, input=stdin, capture_output=True, text=True, check=False)
        assert bool(done.returncode) == fails, done.stderr
        return done.stdout

    @contextmanager
    def killed_helm(self, *arguments):
        """Start Helm, give a function that waits for an object, and kill Helm afterwards."""
        with subprocess.Popen(self._command(arguments), env=self.environ) as process:
            try:
                yield lambda kind, name: wait_until(lambda: self._kube.get(kind, name), name)
            finally:
                process.kill()

    def _command(self, arguments):
        connection = ["--kubeconfig", self._kube.plane.kubeconfig, "--namespace", self._kube.namespace]
        return [f"{self.environ['PATH']}/helm", *map(str, [*arguments, *connection])]

    def package(self, folder=None):
        return (
            self.folder.parent / self.helm("package", folder or self.folder, "-d", self.folder.parent).split()[-1]
        ).read_bytes()

    def _run(self, module, arguments, **mode):
        if module == MODULE and "ref" not in arguments["chart"]:
            chart = {"ref": "shop", **arguments["chart"]}
            arguments = {**arguments, "chart": chart, "_archive": packed_chart(self.folder)}
        elif module != MODULE:
            arguments = {name: value for name, value in arguments.items() if name not in ("prune", "chart")}
        return run_operation(module, arguments, environ=self.environ, **mode)


def comparable(value):
    """Return a live object without what the server makes up, and without our marks."""
    if isinstance(value, list):
        return list(map(comparable, value))
    if not isinstance(value, dict):
        return value
    kept = {key: comparable(item) for key, item in value.items() if not _INCIDENTAL.search(key)}
    return {
        key: item for key, item in kept.items() if item != {} or key not in ("annotations", "labels", "matchLabels")
    }


def published(name, version, archive):
    """Return, by path, what a repository at / and a registry have of one chart."""

    def described(content, kind):
        return {"mediaType": kind, "digest": f"sha256:{hashlib.sha256(content).hexdigest()}", "size": len(content)}

    chart = {"apiVersion": "v2", "name": name, "version": version}
    index = {"apiVersion": "v1", "entries": {name: [{**chart, "urls": [f"{name}-{version}.tgz"]}]}}
    config, kind = json.dumps(chart).encode(), "application/vnd.oci.image.manifest.v1+json"
    image = {
        "schemaVersion": 2,
        "mediaType": kind,
        "config": described(config, "application/vnd.cncf.helm.config.v1+json"),
        "layers": [described(archive, "application/vnd.cncf.helm.chart.content.v1.tar+gzip")],
    }
    listing = json.dumps(image).encode()
    return {
        "/index.yaml": ("text/yaml", yaml.safe_dump(index).encode()),
        f"/{name}-{version}.tgz": ("application/gzip", archive),
        "/v2/": ("application/json", b"{}"),
        f"/v2/{name}/tags/list": ("application/json", json.dumps({"name": name, "tags": [version]}).encode()),
        **{f"/v2/{name}/manifests/{tag}": (kind, listing) for tag in (version, described(listing, kind)["digest"])},
        **{
            f"/v2/{name}/blobs/{described(each, '')['digest']}": ("application/gzip", each)
            for each in (config, archive)
        },
    }


@contextmanager
def serving(files, *, identity=None, authorization=None):
    """Give HOST:PORT, and the paths that were asked for. With `identity`, it speaks TLS."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            kind, body = files.get(self.path.partition("?")[0], (None, b""))
            code = HTTPStatus.OK if kind else HTTPStatus.NOT_FOUND
            is_refused = authorization and self.headers.get("Authorization") != authorization
            self.send_response(HTTPStatus.UNAUTHORIZED if is_refused else code)
            self.send_header("Content-Type", kind or "text/plain")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Docker-Content-Digest", f"sha256:{hashlib.sha256(body).hexdigest()}")
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        if identity:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            identity.load_into(tls)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{LOOPBACK}:{server.server_port}", asked
        finally:
            server.shutdown()
