"""Finds one context in kubeconfig files, merged as kubectl merges them.

The SDK's loader lets the last file choose the context, fails on an empty file, ignores impersonation, and leaves
private keys in temporary files when the process is killed.
"""

from __future__ import annotations

import base64
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from .._input.documents import load_mapping
from .._input.failure import Failure, about
from .._input.text import from_base64

# Anything longer that names no file may be a credential, so no message repeats it.
LONGEST_PLAUSIBLE_PATH = 200

_SECTIONS = {"clusters": "cluster", "users": "user", "contexts": "context"}
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class UserLocation(NamedTuple):
    """The file that an entry is in, and its name there."""

    path: Path
    name: str


class KubeContext(NamedTuple):
    """A kubeconfig's `cluster` and `user` entries, with absolute paths."""

    cluster: dict[str, Any]
    user: dict[str, Any]
    user_location: UserLocation | None = None


def load_context(source: object, name: str | None, *, must_exist: bool) -> KubeContext | None:
    """Return the named or current context of `source`: a mapping, its text, or paths. None if that is empty."""
    configs = [(config, path) for config, path in _read(source, must_exist=must_exist) if config]
    if not configs:
        return None
    entries = _merged_entries(configs)
    name = name or next((config["current-context"] for config, _ in configs if config.get("current-context")), None)
    if not name:
        raise Failure("the kubeconfig has no current-context; set the option context")

    def find(field: str, wanted: object) -> dict[str, Any]:
        if (field, str(wanted)) not in entries:
            known = ", ".join(sorted(known for kind, known in entries if kind == field)) or "none"
            raise Failure(f"the kubeconfig has no {field} {wanted!r}; it has: {known}")
        return entries[field, str(wanted)]

    context = find("context", name)
    cluster = find("cluster", context.get("cluster"))
    if not context.get("user"):
        return KubeContext(cluster, {})
    return KubeContext(cluster, find("user", context["user"]), _user_location(configs, str(context["user"])))


def user_in(config: dict[str, Any], name: str) -> dict[str, Any] | None:
    """Return the user's own mapping, and not a copy."""
    users = (entry.get("user") or {} for entry in _entries(config, "users", "user") if str(entry["name"]) == name)
    return next(users, None)


def _user_location(configs: list[tuple[dict[str, Any], Path | None]], name: str) -> UserLocation | None:
    path = next(path for config, path in configs if user_in(config, name) is not None)
    return UserLocation(path, name) if path else None


def _merged_entries(configs: list[tuple[dict[str, Any], Path | None]]) -> dict[tuple[str, str], dict[str, Any]]:
    """Return every cluster, user and context, by that word and its name. The first file to have one wins."""
    entries: dict[tuple[str, str], dict[str, Any]] = {}
    for config, path in configs:
        folder = path.parent if path else Path()
        for section, field in _SECTIONS.items():
            for entry in _entries(config, section, field):
                entries.setdefault((field, str(entry["name"])), _anchored(entry.get(field) or {}, folder))
    return entries


def _read(source: object, *, must_exist: bool) -> list[tuple[dict[str, Any], Path | None]]:
    """Return each kubeconfig in `source`, with its file if it has one."""
    if isinstance(source, dict):
        return [(source, None)]
    if isinstance(source, str) and ("\n" in source or source.lstrip().startswith("{")):
        with about("the inline kubeconfig"):
            return [(load_mapping(source), None)]
    listed = source.split(os.pathsep) if isinstance(source, str) else source
    if not isinstance(listed, list) or not all(isinstance(path, str) for path in listed):
        raise Failure("kubeconfig must be a path, a list of paths, or a kubeconfig itself")
    paths = [Path(os.path.expandvars(path)).expanduser() for path in listed if path]
    if any(len(str(path)) > LONGEST_PLAUSIBLE_PATH and not os.path.exists(path) for path in paths):
        raise Failure("kubeconfig is neither an existing path nor a kubeconfig; if it is base64, decode it")
    present = [path for path in paths if path.exists()]
    if must_exist and not present:
        raise Failure(f"the kubeconfig {os.pathsep.join(map(str, paths))} does not exist; check the path")
    return [(_read_file(path), path.absolute()) for path in present]


def _read_file(path: Path) -> dict[str, Any]:
    with about(f"the kubeconfig {path}"):
        try:
            return load_mapping(path.read_bytes())
        except OSError as error:
            raise Failure(f"{error.strerror}; check that it is a file that you can read") from None


def _entries(config: dict[str, Any], section: str, field: str) -> list[dict[str, Any]]:
    entries = config.get(section) or []
    if isinstance(entries, list) and all(
        isinstance(entry, dict) and "name" in entry and isinstance(entry.get(field) or {}, dict) for entry in entries
    ):
        return entries
    raise Failure(f"the kubeconfig's {section} must be a list of entries with a name and a {field}")


def _anchored(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Resolve paths against the folder of the file that names them."""
    anchored = {**entry, **{field: str(folder / str(entry[field])) for field in _PATH_FIELDS if entry.get(field)}}
    plugin = entry.get("exec")
    if isinstance(plugin, dict) and os.sep in str(plugin.get("command")):
        anchored["exec"] = {**plugin, "command": str((folder / plugin["command"]).absolute())}
    return anchored


def material(entry: dict[str, Any], field: str) -> bytes:
    if entry.get(f"{field}-data"):
        with about(f"the kubeconfig's {field}-data"):
            return from_base64(entry[f"{field}-data"])
    return read_file(entry[field], field) if entry.get(field) else b""


def read_file(path: str, what: str) -> bytes:
    if "-----BEGIN" in path or (len(path) > LONGEST_PLAUSIBLE_PATH and not os.path.exists(path)):
        raise Failure(f"the {what} must be the path of a file, not its content")
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise Failure(f"cannot read the {what} {path}: {error.strerror}") from None


def is_operators_proxy(context: KubeContext) -> bool:
    """Say whether the context leads to the proxy that ansible-operator puts between Ansible and the API server.

    Its user name is no login: it is the custom resource that is being reconciled, in base64. The proxy makes that
    resource the owner of whatever is POSTed under the name, and answers reads from a cache that lags behind writes.
    """
    try:
        resource = json.loads(base64.urlsafe_b64decode(str(context.user.get("username"))))
    except ValueError:
        return False
    return isinstance(resource, dict) and {"apiVersion", "kind", "name", "uid"} <= resource.keys()
