"""Recognises a kustomization, and builds it with the user's own kustomize or kubectl."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from ..module_utils._client.programs import runner_with_folder
from ..module_utils._failure import Failure
from ..module_utils._input.documents import load_mapping
from ..module_utils._input.text import decode

_FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_TOOLS = {"kustomize": "build", "kubectl": "kustomize"}
_SECONDS = 300
# Flux's Kustomization is an ordinary object, and is often saved under the same name.
_OTHER_API = re.compile(rb"^apiVersion:[ \t\"']*(?!kustomize\.config\.k8s\.io/)\w", re.MULTILINE)
# The tools' own messages quote literals, patches and whole objects.
_CAUSES = {
    b"no such file or directory": "a file that it names is missing",
    b"is not in or below": "it names a file outside its folder",
    b"cycle detected": "it includes itself",
    b"already registered id": "it has one object twice",
    b"--enable-helm": "it needs Helm",
}


class NoTool(Failure):
    """Ends the whole task, since the set cannot be complete on this machine."""


def is_kustomization(path: Path) -> bool:
    name = path.stem if path.suffix.lower() == ".j2" else path.name
    return name in _FILE_NAMES and path.is_file() and not _OTHER_API.search(path.read_bytes())


def without_bases(paths: Iterable[Path]) -> list[Path]:
    """Leave out the kustomizations that another one includes, or a base would be applied beside its overlay."""
    folders = {path: path.parent.resolve() if is_kustomization(path) else None for path in paths}
    includes = {folder: _included_by(path) for path, folder in folders.items() if folder}
    # Starting from those that nobody includes keeps a cycle, whose build then fails, from vanishing in silence.
    level = includes.keys() - {base for bases in includes.values() for base in bases}
    included: set[Path] = set()
    while level := {base for folder in level for base in includes.get(folder, ())} - included:
        included |= level
    return [path for path, folder in folders.items() if folder not in included]


def build(path: Path) -> str:
    """Return the manifests of the kustomization whose file is `path`."""
    if path.suffix.lower() == ".j2":
        raise Failure("a kustomization cannot be a template; render the folder in an earlier task")
    tool = next(filter(shutil.which, _TOOLS), None)
    if tool is None:
        raise NoTool("it is a kustomization, and neither kustomize nor kubectl is on the PATH; install one")
    command = [tool, _TOOLS[tool], str(path.parent.absolute())]
    advice = f"run `{shlex.join(command)}` to see why"
    # It clones remote bases into TMPDIR.
    with runner_with_folder() as (runner, folder):
        code, output, errors = runner.run(command, _SECONDS, {**os.environ, "TMPDIR": str(folder)})
    if code is None:
        raise Failure(f"the build did not end within {_SECONDS} seconds; {advice}")
    if code:
        cause = next((f", as {cause}" for words, cause in _CAUSES.items() if words in errors), "")
        raise Failure(f"the build failed{cause}; {advice}")
    return decode(output)


def _included_by(path: Path) -> set[Path]:
    try:
        kustomization = load_mapping(path.read_bytes(), verbatim=True)
    except Failure:
        return set()
    lists = (kustomization.get(field) for field in ("resources", "bases", "components"))
    named = (path.parent / str(entry) for entries in lists if isinstance(entries, list) for entry in entries)
    return {each.resolve() for each in named if os.path.exists(each)}
