"""Packs a local chart, so that it can travel to where the module runs."""

from __future__ import annotations

import glob
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from ..module_utils._features.charts.helm import archive_of
from ..module_utils._input import limits
from ..module_utils._input.failure import Failure
from ..module_utils._input.text import decode, to_base64

_ALWAYS_IGNORED = ("templates/.?*", ".git/")
# Where Go's patterns differ from Python's: a negated class, a class that begins with `!`, and an escaped character.
_GO_ONLY = re.compile(r"\[\^|\[!([^]]*)\]|\\(.)")


def packed_chart(path: Path) -> dict[str, str]:
    """Return the archive in base64 as `content`, and a `digest` that changes only with the chart's files."""
    if path.is_dir() and not (path / "Chart.yaml").is_file():
        raise Failure("the folder has no Chart.yaml")
    files = dict(_files_in(path)) if path.is_dir() else {path.name: path}
    limits.check_text_size(sum(file.stat().st_size for file in files.values()), advice="; see to its .helmignore")
    if not path.is_dir():
        content = path.read_bytes()
        return {"content": to_base64(content), "digest": hashlib.sha256(content).hexdigest()}
    contents = {name: file.read_bytes() for name, file in sorted(files.items())}
    hashes = b"".join(os.fsencode(name) + b"\0" + hashlib.sha256(each).digest() for name, each in contents.items())
    return {"content": to_base64(archive_of(contents)), "digest": hashlib.sha256(hashes).hexdigest()}


def _files_in(root: Path) -> Iterator[tuple[str, Path]]:
    """Yield the files that Helm would read. It applies `.helmignore` to a folder, and not to an archive."""
    lines = decode((root / ".helmignore").read_bytes()).splitlines() if (root / ".helmignore").is_file() else []
    rules = [*(line for line in map(str.strip, lines) if line and not line.startswith("#")), *_ALWAYS_IGNORED]

    def refuse(error: OSError) -> None:
        raise error

    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        here = PurePosixPath(Path(folder).relative_to(root))
        folders[:] = [name for name in folders if not _is_ignored(here / name, rules, is_folder=True)]
        around = [(root / each).resolve() for each in (here, *here.parents)]
        for name in folders:
            if any(each.is_relative_to(Path(folder, name).resolve()) for each in around):
                raise Failure(
                    f"{here / name} is a link to a folder that holds it; remove it, or list it in .helmignore"
                )
        kept = (name for name in names if not _is_ignored(here / name, rules, is_folder=False))
        yield from ((str(here / name), Path(folder, name)) for name in kept)


def _is_ignored(path: PurePosixPath, rules: Sequence[str], *, is_folder: bool) -> bool:
    """Say whether `.helmignore` excludes the path. As in Helm, a rule with `!` ignores all that it does not match."""

    def matches(rule: str) -> bool:
        pattern = _GO_ONLY.sub(_as_in_python, rule.rstrip("/"))
        parts = path.parts if "/" in pattern else path.parts[-1:]
        wanted = pattern.lstrip("/").split("/")
        is_alike = len(parts) == len(wanted) and all(map(fnmatchcase, parts, wanted))
        return is_alike and (is_folder or not rule.endswith("/"))

    return any(matches(rule.removeprefix("!")) != rule.startswith("!") for rule in rules)


def _as_in_python(found: re.Match[str]) -> str:
    if found[2]:
        return glob.escape(found[2])
    return "[!" if found[1] is None else f"[{found[1]}!]"
