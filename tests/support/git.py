"""A bare repository for backups, and git's own HTTP server for it, behind a login."""

import base64
import os
import secrets
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

from tests.support.backups import secrets_in
from tests.support.certificates import foreign_pair
from tests.support.kube import decoded
from tools.cluster.loopback_server import LOOPBACK

_ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}


def git(*arguments, stdin=b"", env=None):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", *map(str, arguments)]
    return subprocess.check_output(command, input=stdin, env={**_ENVIRONMENT, **(env or {})})


class Repository:
    def __init__(self, path, object_format="sha1"):
        self.path = path
        # Both need escaping in a URL.
        self.user, self.password = "robot@example.org", f"{secrets.token_hex()}/@ %$'"
        # The command lines of this machine's processes while a request was served.
        self.commands = set()
        # The Authorization header of each request, as USER:PASSWORD. One with the password `read-only` cannot push.
        self.logins = []
        options = "--template=", "--initial-branch=main", f"--object-format={object_format}"
        git("init", "--quiet", "--bare", *options, path)
        self._object_format = object_format

    def __call__(self, *arguments):
        return git("-C", self.path, *arguments).decode()

    @property
    def commits(self):
        return self("rev-list", "--all").split()

    def saved(self, name, host="localhost", branch="main"):
        """Return the data of each version of NAMESPACE/NAME."""
        content = self("show", f"{branch}:backups/{host}.vault")
        return [decoded(each) for each in secrets_in(content)[name]]

    def add(self, name, content):
        """Commit a file, as someone else would."""
        work = self.path.with_name(secrets.token_hex(4))
        git("clone", "--quiet", "--no-local", self.path, work, env={"GIT_DEFAULT_HASH": self._object_format})
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_bytes(content)
        for step in ("add", name), ("commit", "-qm", name), ("push", "-q", "origin", "HEAD:main"):
            git("-C", work, *step)

    def hook(self, script, name="pre-receive"):
        file = self.path / "hooks" / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"#!/bin/sh\n{script}\n")
        file.chmod(0o755)

    @contextmanager
    def served(self, address=LOOPBACK):
        """Give its URL, with the login. Off loopback it has TLS, with a certificate that nobody trusts."""
        with ThreadingHTTPServer((address, 0), _Backend) as server:
            scheme = "http" if address == LOOPBACK else "https"
            if scheme == "https":
                pair, context = self.path.with_suffix(".pem"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                pair.write_text("".join(foreign_pair("git", extensions=()).values()))
                context.load_cert_chain(pair)
                server.socket = context.wrap_socket(server.socket, server_side=True)
            server.repository = self
            threading.Thread(target=server.serve_forever, args=[0.05]).start()
            login = ":".join(quote(each, safe="") for each in (self.user, self.password))
            try:
                yield f"{scheme}://{login}@{address}:{server.server_port}/{self.path.name}"
            finally:
                server.shutdown()


class _Backend(BaseHTTPRequestHandler):
    def do_GET(self):
        repository = self.server.repository
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                repository.commands.add(file.read_text(errors="replace"))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        repository.logins.append(login)
        is_reader = login.endswith(":read-only")
        if login != f"{repository.user}:{repository.password}" and not is_reader:
            self.wfile.write(b'HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic realm="git"\r\n')
            self.wfile.write(b"Content-Length: 0\r\n\r\n")
            return
        if is_reader and "git-receive-pack" in self.path:
            self.wfile.write(b"HTTP/1.0 403 Forbidden\r\n\r\n")
            return
        if self.path.startswith("/moved/"):
            self.wfile.write(f"HTTP/1.0 301 Moved\r\nLocation: {self.path.removeprefix('/moved')}\r\n\r\n".encode())
            return
        path, _, query = self.path.partition("?")
        request = {
            "GIT_PROJECT_ROOT": str(repository.path.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "REMOTE_USER": "robot",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
        }
        answer = git("http-backend", stdin=body, env=request)
        status = answer[8:11] if answer.startswith(b"Status: ") else b"200"
        length = len(answer.partition(b"\r\n\r\n")[2])
        self.wfile.write(b"HTTP/1.0 %s \r\nContent-Length: %d\r\n%s" % (status, length, answer))

    def do_POST(self):
        self.do_GET()
