"""A backup's file on a branch in Git. It is written only once it is pushed, and no push is forced.

The hosts of a run share one shallow copy of the branch, in Ansible's temporary folder.
"""

from __future__ import annotations

import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path, PurePosixPath

from ansible import constants

from ..module_utils._client import shared_memory
from ..module_utils._client.progress import Progress
from ..module_utils._failure import Failure, about
from ..module_utils._objects.metadata import digest
from ._git import SECONDS, Git, Remote

# A repository has one object format, so there is a copy for each. The length of a commit's ID tells which it is in.
_FORMATS = {40: "sha1", 64: "sha256"}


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
            self._commit, self._content = commit, self._file_in(commit) if commit else None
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
