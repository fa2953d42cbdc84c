"""Finds, reads and renders the files of `src` on the controller, and builds kustomizations."""

from __future__ import annotations

import os
import pwd
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.parsing.vault import is_encrypted

from ..module_utils._client.programs import runner_with_folder
from ..module_utils._input import limits
from ..module_utils._input.arguments import plain
from ..module_utils._input.documents import dump, load_mapping
from ..module_utils._input.failure import Failure, about
from ..module_utils._input.text import decode
from ._action import OperationAction
from ._internals import TemplateFault, noting_uses
from ._vaulted import template_problem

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

_SUFFIXES = (".yml", ".yaml", ".json", ".j2")
_OWN_FOLDERS = [Path(__file__).resolve().parents[2] / name for name in ("roles", "playbooks")]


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


class SourceFiles:
    def __init__(self, action: OperationAction, given: Mapping[str, Any]) -> None:
        self._action = action
        self._given = given
        # This collection's own roles and playbooks are on the search path too, and hold no manifests.
        roots = [Path(root).resolve() for root in action.search_path]
        theirs = [root for root in roots if not any(map(root.is_relative_to, _OWN_FOLDERS))]
        self._folders = [folder for root in (*theirs, action.project_path("")) for folder in (root / "templates", root)]

    def read(self, src: object) -> list[dict[str, Any]]:
        """Return each file's `path`, with its `text` or an `error`. A kustomization counts as one file."""
        entries: list[Any] = src if isinstance(src, list) else [src]
        if not all(entry and isinstance(entry, str) and "\n" not in entry for entry in entries):
            raise Failure("src must be a list of files or folders; YAML text and objects go in manifests")
        return [file for entry in entries for file in self._read_entry(entry)]

    def read_values(self, files: object) -> list[dict[str, Any]]:
        """Return a chart's values files, as `read` does."""
        entries: list[Any] = files if isinstance(files, list) else [files]
        if not all(entry and isinstance(entry, str) and "\n" not in entry for entry in entries):
            raise Failure("chart: values_files must be a list of files; the values themselves go in values")
        found = []
        for entry in entries:
            try:
                found.append({"path": entry, **self._read_file(self.find(entry), Path(entry))})
            except Failure as failure:
                found.append({"path": entry, "error": str(failure)})
        return found

    def _read_entry(self, entry: str) -> Iterator[dict[str, Any]]:
        try:
            found = self.find(entry)
            files = {Path(entry) / each.relative_to(found): each for each in _files_in(found)}
        except (Failure, OSError) as error:
            yield {"path": entry, "error": _reason(error)}
            return
        for name, path in files.items():
            with about(name):
                yield {"path": str(name), **self._read_file(path, name)}

    def _read_file(self, path: Path, name: Path) -> dict[str, Any]:
        try:
            with noting_uses() as noted:
                return {"text": build(path)} if is_kustomization(path) else self._content_of(path, name)
        except NoTool:
            raise
        except (Failure, OSError) as error:
            return (
                {"text": "", "awaits_a_report": True} if self._action.awaits(noted.uses) else {"error": _reason(error)}
            )

    def find(self, entry: str) -> Path:
        for candidate in (folder / Path(entry).expanduser() for folder in self._folders):
            if candidate.exists():
                return candidate
        path = self._action.project_path(entry)
        raise Failure(
            f"it is not beside the role or the playbook, nor at {path}; check it, and operatorless_project_dir"
        )

    def _content_of(self, path: Path, name: Path) -> dict[str, Any]:
        limits.check_text_size(path.stat().st_size)
        content = path.read_bytes()
        if is_secret := is_encrypted(content):
            try:
                content = self._action.core.vault.decrypt(content)
            except AnsibleError:
                raise Failure("none of the Vault passwords given opens it") from None
        text = decode(content)
        if path.suffix.lower() != ".j2":
            return {"text": text, "is_encrypted": is_secret}
        return {
            "text": self._render(text, path, name, is_secret=is_secret),
            "is_blank": _is_blank(text),
            "is_encrypted": is_secret,
        }

    def _render(self, template: str, path: Path, name: Path, *, is_secret: bool) -> str:
        folders = [str(folder) for folder in (path.parent, *self._folders)]
        variables = {**template_variables(name, path), **self._action.variables}
        try:
            rendered = self._action.core.render(template, folders, variables, self._given)
        except TemplateFault as fault:
            problem = template_problem(self._action.core, fault, template, is_secret=is_secret)
            raise Failure(f"the template cannot be rendered: {problem}") from None
        # A template that is one expression gives the expression's own type.
        return str(plain(rendered)) if isinstance(rendered, str) else dump(plain(rendered))


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]

    def refuse(error: OSError) -> None:
        raise error

    files = []
    # A folder that is skipped in silence would get its objects pruned.
    for folder, folders, names in os.walk(path, onerror=refuse, followlinks=True):
        paths = [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
        # A kustomization stands for its whole folder, whose other files may be patches or unused.
        built = [each for each in paths if is_kustomization(each)][:1]
        folders[:] = [] if built else [name for name in folders if not name.startswith(".")]
        files += built or [each for each in paths if each.name.lower().endswith(_SUFFIXES)]
    if not files:
        raise Failure(f"the folder has no file that ends in {', '.join(_SUFFIXES)}")
    return without_bases(sorted(files))


def _is_blank(template: str) -> bool:
    """Say whether it has only comments and separators, so that no condition of its own has left it empty."""
    lines = (line.strip() for line in re.sub(r"(?s)\{#.*?(?:#\}|\Z)", "", template).splitlines())
    return all(line.partition("#")[0].strip() in ("", "---", "...") for line in lines)


def _reason(error: Exception) -> str:
    return str(error.strerror if isinstance(error, OSError) else error)


def template_variables(name: Path, path: Path) -> dict[str, Any]:
    """Return the variables that `ansible.builtin.template` gives a file."""
    status, host = path.stat(), os.uname().nodename
    # Ansible's are in local time, and have no zone.
    changed = datetime.fromtimestamp(status.st_mtime)  # noqa: DTZ006
    now = datetime.now()  # noqa: DTZ005
    owner = _user_name(status.st_uid)
    # ansible-core is to drop this setting.
    managed = getattr(constants, "DEFAULT_MANAGED_STR", None) or "Ansible managed"
    return {
        "ansible_managed": changed.strftime(managed).format(host=host, uid=owner, file=name),
        "template_destpath": None,
        "template_fullpath": str(path),
        "template_host": host,
        "template_mtime": changed,
        "template_path": str(name),
        "template_run_date": now,
        "template_uid": owner,
    }


def _user_name(uid: int) -> str | int:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return uid
