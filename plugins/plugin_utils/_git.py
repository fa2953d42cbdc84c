"""Runs the controller's `git` on a bare repository of ours, so that no login is in an argument list or a message."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path
from urllib.parse import unquote

from ..module_utils._client.programs import runner
from ..module_utils._failure import Failure

SECONDS = 120
_HTTP_LOGIN = re.compile(r"(?P<scheme>https?://)(?P<login>.*)@(?P<host>[^/]*)(?P<path>.*)", re.IGNORECASE)
# Such as in a URL whose scheme is mistyped. It does not match git@HOST:PATH or ssh://git@HOST:PORT.
_OTHER_PASSWORD = re.compile(r"(\w+:/+|(?!\w+:/))[^/@]*:.*@|https?:.*@", re.IGNORECASE)
_USER, _PASSWORD = "OPERATORLESS_GIT_USER", "OPERATORLESS_GIT_PASSWORD"
# These would trace a login, or point git at the repository of a hook that runs Ansible.
_WITHHELD_VARIABLES = re.compile(
    r"GIT_(TRACE.*|CURL_VERBOSE|WORK_TREE|COMMON_DIR|NAMESPACE|QUARANTINE_PATH|SHALLOW_FILE|.*OBJECT_DIRECTOR.*)"
)
_SETTINGS = ("user.name=operatorless", "user.email=operatorless@localhost", "maintenance.auto=false")
_MOST_LINES = 8


class Remote:
    """A repository's URL, without its HTTP login: git would pass that on to its helpers as an argument."""

    def __init__(self, given: str) -> None:
        self.url, self.options = given.strip(), []
        self.variables: dict[str, str] = {}
        found = _HTTP_LOGIN.fullmatch(self.url)
        if not self.url.isprintable() or self.url.startswith("-") or (not found and _OTHER_PASSWORD.match(self.url)):
            raise Failure("the repository must be a path or a URL, and only one with https:// can have a password")
        if not found:
            return
        if re.search("[/?#]", found["login"]):
            raise Failure("the repository's URL is ambiguous; percent-encode /, ? and # in a login, and @ in a path")
        user, has_password, password = found["login"].partition(":")
        self.url, scope = (
            found["scheme"] + found["host"] + found["path"],
            f"credential.{found['scheme']}{found['host']}",
        )
        self.variables = {_USER: unquote(user), _PASSWORD: unquote(password)}
        self.options = [f"--config-env={scope}.username={_USER}"]
        if has_password:
            answer = f'!f() {{ printf "password=%s\\n" "${_PASSWORD}"; }}; f'
            # The user's own helpers would store it.
            self.options += ["-c", "credential.helper=", "-c", f"{scope}.helper={answer}"]

    def without_login(self, text: str) -> str:
        secret = self.variables.get(_PASSWORD) or self.variables.get(_USER)
        return re.sub(r"(https?://)[^/\s]*@", r"\1", text.replace(secret, "(withheld)") if secret else text)


class Git:
    """`folder` is where a relative path to the remote starts."""

    def __init__(self, repository: Path, remote: Remote, folder: Path) -> None:
        if not shutil.which("git"):
            raise Failure("git is not on the PATH; install it")
        self._remote = remote
        self._folder = folder
        self._environment = {
            **{name: value for name, value in os.environ.items() if not _WITHHELD_VARIABLES.fullmatch(name)},
            **remote.variables,
            "GIT_DIR": str(repository),
            "GIT_INDEX_FILE": str(repository / "index"),
            "GIT_TERMINAL_PROMPT": "0",
        }

    def __call__(self, *arguments: str, stdin: bytes = b"") -> bytes:
        settings = (word for each in _SETTINGS for word in ("-c", each))
        command = ["git", *settings, *self._remote.options, *arguments]
        with runner() as programs:
            code, output, errors = programs.run(command, SECONDS, self._environment, cwd=self._folder, stdin=stdin)
        if code is None:
            raise Failure(f"git {arguments[0]} did not end within {SECONDS} seconds")
        if code:
            lines = self._remote.without_login(errors.decode(errors="replace")).splitlines()
            causes = [
                " ".join(line.split()) for line in lines if line.strip() and not line.startswith(("hint:", "To "))
            ]
            raise Failure(f"git {arguments[0]} has failed: {'; '.join(causes[:_MOST_LINES])}")
        return output

    def text(self, *arguments: str, stdin: bytes = b"") -> str:
        return self(*arguments, stdin=stdin).decode().strip()
