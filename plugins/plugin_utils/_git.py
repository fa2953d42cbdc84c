"""A backup's file on a branch in Git. It counts as written only once it is pushed, and no push is forced.

The hosts of a run share one shallow copy of the branch, in Ansible's temporary folder. No login is ever in an argument
list or a message.
"""

from __future__ import annotations

import os
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from ansible import constants

from ..module_utils._client import shared_memory
from ..module_utils._client.programs import runner
from ..module_utils._client.progress import Progress
from ..module_utils._input.failure import Failure, about
from ..module_utils._input.names import is_loopback
from ..module_utils._input.text import one_line
from ..module_utils._objects.mask import Mask
from ..module_utils._objects.resources import digest

SECONDS = 120
_HTTP_LOGIN = re.compile(r"(?P<scheme>https?://)(?P<login>.*)@(?P<host>[^/]*)(?P<path>.*)", re.IGNORECASE)
# Such as in a URL whose scheme is mistyped. It does not match git@HOST:PATH or ssh://git@HOST:PORT.
_OTHER_PASSWORD = re.compile(r"(\w+:/+|(?!\w+:/))[^/@]*:.*@|https?:.*@", re.IGNORECASE)
_USER, _PASSWORD = "OPERATORLESS_GIT_USER", "OPERATORLESS_GIT_PASSWORD"
_CREDENTIAL_HELPER = f'!f() {{ printf "username=%s\\npassword=%s\\n" "${_USER}" "${_PASSWORD}"; }}; f'
# These would trace a login, hide the user's settings, or point git at the repository of a hook that runs Ansible.
_WITHHELD_VARIABLES = re.compile(
    r"GIT_(TRACE.*|CURL_VERBOSE|CONFIG|WORK_TREE|COMMON_DIR|NAMESPACE|QUARANTINE_PATH|SHALLOW_FILE|.*OBJECT_DIRECTOR.*)"
)
_MOST_CHARACTERS_FROM_SSH = 300

# A repository has one object format, so there is a copy for each. The length of a commit's ID tells which it is in.
_FORMATS = {40: "sha1", 64: "sha256"}


class Remote:
    """A repository's URL. Its HTTP login is kept apart, as git would pass that on to its helpers as an argument."""

    def __init__(self, given: str) -> None:
        self.url = self.url_for_git = given.strip()
        self.user: str | None = None
        self.password: str | None = None
        self.login_settings: list[str] = []
        found = _HTTP_LOGIN.fullmatch(self.url)
        if not self.url.isprintable() or self.url.startswith("-") or (not found and _OTHER_PASSWORD.match(self.url)):
            raise Failure("the repository must be a path or a URL, and only one with https:// can have a password")
        if not found:
            return
        if re.search("[/?#]", found["login"]):
            raise Failure("the repository's URL is ambiguous; percent-encode /, ? and # in a login, and @ in a path")
        if found["scheme"].lower() == "http://" and not is_loopback(f"http://{found['host']}"):
            raise Failure("the repository's login would travel in clear; use https://, or leave the login to git")
        user, has_password, password = found["login"].partition(":")
        self.user = unquote(user)
        self.password = unquote(password) if has_password else None
        self.url = found.expand(r"\g<scheme>\g<host>\g<path>")
        # With a placeholder for the login, an insteadOf rule for the bare URL does not match, as with plain git.
        self.url_for_git = found.expand(r"\g<scheme>operatorless@\g<host>\g<path>")
        self.login_settings = [
            # git then asks the helper before its first request, so curl sends neither the placeholder nor ~/.netrc's.
            "http.emptyAuth=true",
            # The user's own helpers would store the login.
            "credential.helper=",
            found.expand(r"credential.\g<scheme>\g<host>.helper=") + _CREDENTIAL_HELPER,
        ]

    def without_login(self, text: str) -> str:
        if secret := self.password or self.user:
            mask = Mask()
            mask.add([secret], "(withheld)")
            # The mask finds encoded forms, but passes over a value that is short.
            text = mask.text(text).replace(secret, "(withheld)")
        return re.sub(r"(https?://)[^/\s]*@", r"\1", text)


class Git:
    """`folder` is where a relative path to the remote starts."""

    def __init__(self, repository: Path, remote: Remote, folder: Path) -> None:
        if not shutil.which("git"):
            raise Failure("git is not on the PATH; install it")
        self._remote = remote
        self._folder = folder
        self._environment = {
            **{name: value for name, value in os.environ.items() if not _WITHHELD_VARIABLES.fullmatch(name)},
            "GIT_DIR": str(repository),
            "GIT_INDEX_FILE": str(repository / "index"),
            "GIT_TERMINAL_PROMPT": "0",
        }

    def __call__(
        self,
        *arguments: str,
        stdin: bytes = b"",
        settings: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
    ) -> bytes:
        # With the remote's URL, the user's `includeIf "hasconfig:remote.*.url:..."` applies as in a clone.
        every_setting = ("maintenance.auto=false", f"remote.operatorless.url={self._remote.url}", *settings)
        command = ["git", *(word for each in every_setting for word in ("-c", each)), *arguments]
        environment = {**self._environment, **(variables or {})}
        with runner() as programs:
            code, output, errors = programs.run(command, SECONDS, environment, cwd=self._folder, stdin=stdin)
        if code is None:
            raise Failure(f"git {arguments[0]} did not end within {SECONDS} seconds")
        if code:
            cause = _cause_in(self._remote.without_login(errors.decode(errors="replace")))
            raise Failure(f"git {arguments[0]} has failed: {cause}")
        return output

    def text(self, *arguments: str, stdin: bytes = b"") -> str:
        return self(*arguments, stdin=stdin).decode(errors="surrogateescape").strip()

    def on_remote(self, *arguments: str, ref: str) -> str:
        """Run a command that takes the remote and a ref or refspec, with the URL's login if it has one."""
        remote = self._remote
        # Under the newest versions of curl, later requests of a command would still get the login in ~/.netrc.
        login = {} if remote.user is None else {_USER: remote.user, _PASSWORD: self._password, "NETRC": os.devnull}
        output = self(*arguments, "--", remote.url_for_git, ref, settings=remote.login_settings, variables=login)
        return output.decode(errors="replace")

    def commit(self, tree: str, parent: str | None, message: str) -> str:
        """Return a new commit, with the identity and the signature that `git commit` would give it."""
        name = self.text("config", "--default=", "--get", "user.name") or "operatorless"
        address = self.text("config", "--default=", "--get", "user.email") or os.environ.get("EMAIL")
        identity = [f"user.name={name}", f"user.email={address or 'operatorless@localhost'}"]
        arguments = ["commit-tree", tree, *(("-p", parent) if parent else ()), "-m", message]
        is_signed = self.text("config", "--type=bool", "--default=false", "--get", "commit.gpgSign") == "true"
        if is_signed:
            arguments.append("--gpg-sign")
        with about("commit.gpgSign is set") if is_signed else nullcontext():
            return self(*arguments, settings=identity).decode().strip()

    @cached_property
    def _password(self) -> str:
        """The URL's, or else its user's from where git would look. A token in place of the user needs none."""
        url, user = self._remote.url, self._remote.user
        if self._remote.password is not None:
            return self._remote.password
        if password := _password_in_netrc(urlsplit(url).hostname, user):
            return password
        with suppress(Failure):
            answer = self.text("credential", "fill", stdin=f"url={url}\nusername={user}\n".encode())
            return "".join(re.findall(r"(?m)^password=(.*)", answer))
        return ""


def _password_in_netrc(host: str | None, user: str | None) -> str | None:
    """Return this user's password. Python's `netrc` keeps only one user for each host."""
    with suppress(OSError, RuntimeError):
        file = Path(os.environ.get("NETRC") or "~/.netrc").expanduser()
        text = re.sub(r"(?m)^\s*#.*", "", file.read_text(errors="replace"))
        for entry in re.split(r"(?<!\S)(?=machine\s|default\s)", text):
            fields = dict(re.findall(r'(?<!\S)(machine|login|password)\s+"?((?<=")[^"]*|\S+)', entry))
            if fields.get("machine", host) == host and fields.get("login") == user:
                return fields.get("password")
    return None


def _cause_in(errors: str) -> str:
    """Return git's errors on one line. What comes before them is from ssh: a server's banner, and last the cause."""
    lines = [line.strip() for line in errors.splitlines() if line.strip() and not line.startswith(("hint:", "To "))]
    first = next((at for at, line in enumerate(lines) if line.startswith(("remote:", "error:", "fatal:"))), 0)
    from_ssh = "; ".join(lines[:first])[-_MOST_CHARACTERS_FROM_SSH:]
    return one_line("; ".join(filter(None, [from_ssh, *lines[first:]])))


class GitFile:
    """What it reads is no older than `since`, on the monotonic clock."""

    def __init__(self, path: str, url: str, branch: str, *, folder: Path, since: float, progress: Progress) -> None:
        self._path = PurePosixPath(path)
        is_outside = self._path.is_absolute() or path.startswith("~") or {"..", ".git"} & set(self._path.parts)
        if is_outside or not path.isprintable():
            raise Failure(f"with a repository, the backup's path must be a relative one inside it, which {path} is not")
        self._remote, self._branch = Remote(url), branch
        self._ref = f"refs/heads/{branch}"
        self._key = digest([url, branch, str(folder)])
        self._copies = Path(constants.DEFAULT_LOCAL_TMP, f"operatorless-{self._key}")
        self._gits = {name: Git(self._copies / name, self._remote, folder) for name in _FORMATS.values()}
        self._since = since
        self._progress = progress
        # The commit that was read last, and the file in it. There is none while the branch does not exist.
        self._commit: str | None = None
        self._content: bytes | None = None

    def __str__(self) -> str:
        return f"{self._path} on the branch {self._branch} of {self._remote.url}"

    def locked(self) -> AbstractContextManager[None]:
        """Keep out the run's other hosts. Other runs are found by the push."""
        return shared_memory.locked(("push", self._key))

    def read(self) -> bytes | None:
        commit = self._tip()
        if commit != self._commit:
            self._content = self._file_in(commit) if commit else None
            self._commit = commit
        return self._content

    def write(self, content: bytes) -> bool:
        """Return False if the branch has moved on since it was read."""
        parent, started = self._commit, time.monotonic()
        git = self._git_of(parent) if parent else self._git_for_new_branch()
        git("read-tree", parent or "--empty")
        blob = git.text("hash-object", "-w", "--stdin", stdin=content)
        git("update-index", "--add", "--cacheinfo", f"100644,{blob},{self._path}")
        tree = git.text("write-tree")
        with about("it was not saved"):
            commit = git.commit(tree, parent, f"Back up {self._path}")
        try:
            with about("it was not saved"), self._waiting():
                git.on_remote("push", "--quiet", "--no-verify", ref=f"{commit}:{self._ref}")
        except Failure as refusal:
            self._since = time.monotonic()
            try:
                tip = self._tip()
            except Failure:
                raise refusal from None
            if tip == parent:
                raise
            return tip == commit
        with shared_memory.locked(self._key):
            shared_memory.put(self._key, [started, commit, None])
        return True

    def _tip(self) -> str | None:
        """Return the branch's commit. A failure is shared too, so that the hosts do not each wait for it in turn."""
        with shared_memory.locked(self._key):
            started, commit, error = shared_memory.get(self._key) or (0, None, None)
            if started < self._since:
                started, error = time.monotonic(), None
                try:
                    commit = self._fetch()
                except Failure as failure:
                    error = f"it cannot be read: {failure}"
                shared_memory.put(self._key, [time.monotonic() if error else started, commit, error])
        if error:
            raise Failure(error)
        return str(commit) if commit else None

    def _fetch(self) -> str | None:
        if not self._copies.exists():
            self._create_copies()
        with self._waiting():
            listing = self._gits["sha1"].on_remote("ls-remote", ref=self._ref)
            tips = {ref: commit for commit, ref in map(str.split, listing.splitlines())}
            # Only an answer can say that there is no such branch.
            if self._ref not in tips:
                return None
            git = self._git_of(tips[self._ref])
            git.on_remote("fetch", "--quiet", "--depth=1", "--no-tags", ref=f"+{self._ref}:refs/fetched")
        return git.text("rev-parse", "refs/fetched")

    def _create_copies(self) -> None:
        try:
            self._gits["sha1"]("check-ref-format", self._ref)
        except Failure:
            raise Failure("that is no name for a branch") from None
        self._copies.mkdir()
        for name, git in self._gits.items():
            git("init", "--quiet", "--bare", "--template=", f"--object-format={name}")

    def _git_of(self, commit: str) -> Git:
        return self._gits[_FORMATS[len(commit)]]

    def _git_for_new_branch(self) -> Git:
        """Find the format by a dry run of a push, since an empty repository has no commit that would show it."""
        git = self._gits["sha256"]
        empty_blob = git.text("hash-object", "-w", "--stdin")
        with suppress(Failure), self._waiting():
            git.on_remote(
                "push", "--dry-run", "--no-verify", "--no-signed", ref=f"{empty_blob}:refs/operatorless/trial"
            )
            return git
        return self._gits["sha1"]

    def _file_in(self, commit: str) -> bytes | None:
        request = f"{commit}:{self._path}\n".encode()
        header, _, rest = self._git_of(commit)("cat-file", "--batch", stdin=request).partition(b"\n")
        return None if header.endswith(b" missing") else rest[:-1]

    def _waiting(self) -> AbstractContextManager[object]:
        return self._progress.waiting(f"waiting for {self._remote.url}", SECONDS)
