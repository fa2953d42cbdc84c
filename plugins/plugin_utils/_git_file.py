"""A backup's file on a branch in Git. It is written only once it is pushed, and no push is forced.

The hosts of a run share one shallow copy of the branch, in Ansible's temporary folder.
"""

from __future__ import annotations

import time
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath

from ansible import constants

from ..module_utils._client import shared_memory
from ..module_utils._client.progress import Progress
from ..module_utils._failure import Failure, about
from ..module_utils._objects.metadata import digest
from ._git import SECONDS, Git, Remote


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
        self._repository = Path(constants.DEFAULT_LOCAL_TMP, f"operatorless-{self._key}")
        self._git = Git(self._repository, self._remote, folder)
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
            self._commit, self._content = commit, self._file_in(commit) if commit else None
        return self._content

    def write(self, content: bytes) -> bool:
        """Return False if the branch has moved on since it was read."""
        git, parent, started = self._git, self._commit, time.monotonic()
        git("read-tree", parent or "--empty")
        blob = git.text("hash-object", "-w", "--stdin", stdin=content)
        git("update-index", "--add", "--cacheinfo", f"100644,{blob},{self._path}")
        parents = ("-p", parent) if parent else ()
        commit = git.text("commit-tree", git.text("write-tree"), *parents, "-m", f"Back up {self._path}")
        try:
            with about("it was not saved"), self._waiting():
                git("push", "--quiet", "--no-verify", "--", self._remote.url, f"{commit}:{self._ref}")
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
        git, url = self._git, self._remote.url
        if not self._repository.exists():
            try:
                git("check-ref-format", self._ref)
            except Failure:
                raise Failure("that is no name for a branch") from None
            git("init", "--quiet", "--bare", "--template=")
        with self._waiting():
            # Only an answer can say that there is no such branch.
            if self._ref not in git.text("ls-remote", "--", url, self._ref).split():
                return None
            git("fetch", "--quiet", "--depth=1", "--no-tags", "--", url, f"+{self._ref}:refs/fetched")
        return git.text("rev-parse", "refs/fetched")

    def _file_in(self, commit: str) -> bytes | None:
        header, _, rest = self._git("cat-file", "--batch", stdin=f"{commit}:{self._path}\n".encode()).partition(b"\n")
        return None if header.endswith(b" missing") else rest[:-1]

    def _waiting(self) -> AbstractContextManager[object]:
        return self._progress.waiting(f"waiting for {self._remote.url}", SECONDS)
