"""docs/guides/own-tasks.md, with a pod that takes a password, and an API that wants it."""

import base64
import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.support.ansible import REPOSITORY
from tests.support.kube import decoded
from tests.support.leaks import assert_no_leak
from tests.support.node_workloads import workload
from tests.support.recipes import yaml_blocks
from tools.cluster.loopback_server import LOOPBACK
from tools.cluster.node.images import Content
from tools.cluster.node.services import import_image


def test_the_guides_play(project, node):
    def password_in_the_pod():
        return node.kubectl("exec", "-nforum", "deployment/forum", "--", "cat", "/tmp/password").strip()

    def secret(name):
        return decoded(json.loads(node.kubectl("get", "secret", name, "-nforum", "-ojson")))

    class Forum(BaseHTTPRequestHandler):
        def do_GET(self):
            login = base64.b64encode(f"admin:{password_in_the_pod()}".encode()).decode()
            self.send_response(200 if self.headers["Authorization"] == f"Basic {login}" else 401)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"key": key}).encode())

    key, program = secrets.token_hex(), Content(texts={"bin/forum": "#!/bin/sh\ncat >/tmp/password"})
    import_image("k8s.io", "local.test/forum:1", ["sh", "-c", "trap exit TERM; sleep 9999 & wait"], program)
    project.write("forum.yml", workload("forum", {}, image="local.test/forum:1"))
    for name, text in zip(("vars.yml", "play.yml"), yaml_blocks(REPOSITORY / "docs/guides/own-tasks.md"), strict=True):
        project.write(name, text)

    with HTTPServer((LOOPBACK, 0), Forum) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        play = "ansible-playbook", "play.yml", f"-eforum_url=http://{LOOPBACK}:{server.server_port}", "--diff", "-v"
        runs = [project.command(*play, *flags) for flags in (["--check"], [], [])]
        server.shutdown()

    assert (secret("admin"), secret("webhooks")) == ({"password": password_in_the_pod()}, {"key": key})
    assert runs[-1].recap()["changed"] == 0
    assert_no_leak("".join(run.output for run in runs), [key, password_in_the_pod()])
