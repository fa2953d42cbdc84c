"""The option `chart`. Only an item that has one imports the other files here."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ..._input import names, pointers
from ..._input.documents import load_all
from ..._input.failure import Failure, about
from ..._input.pointers import Pointer
from ..._objects.marks import CHART_SECRETS, RECORD_TYPE
from ..._objects.resources import SECRET, Object, Ref, dig, digest
from ..._secrets.versions import mark_logins
from ..._write.context import Context, Options, Params
from ..backup_policy import BackupPolicy, Readings, SecretNames

# The key of its data that has the values which the chart drew at random.
DRAWN = "drawn"

_VALUE_FROM = {
    "name": {"type": "str", "required": True},
    "namespace": {"type": "str"},
    "key": {"type": "str", "required": True, "no_log": False},
    "path": {"type": "str", "required": True},
}
_PATCH = {
    "target": {
        "type": "dict",
        "required": True,
        "options": {"kind": {"type": "str", "required": True}, "name": {"type": "str"}},
    },
    "patch": {"type": "list", "elements": "dict", "required": True},
}
OPTIONS: Options = {
    "ref": {"type": "str", "required": True},
    "repo": {"type": "str"},
    "version": {"type": "str"},
    "plain_http": {"type": "bool", "default": False},
    "values_files": {"type": "raw"},
    "values": {"type": "dict"},
    "values_from": {"type": "list", "elements": "dict", "default": [], "options": _VALUE_FROM},
    "release": {"type": "str"},
    "on_random": {"type": "str", "choices": ["fail", "keep", "renew"], "default": "fail"},
    "on_failure": {"type": "str", "choices": ["stop", "rollback"], "default": "stop"},
    "crds": {"type": "str", "choices": ["auto", "skip", "replace"], "default": "auto"},
    "hooks": {"type": "bool", "default": True},
    "patches": {"type": "list", "elements": "dict", "default": [], "options": _PATCH},
}

_EXACT_VERSION = re.compile(r"v?\d+(\.\d+){0,2}(-[-\w.]+)?(\+[-\w.]+)?", re.ASCII)
_NAME_IN_REPO = re.compile(r"\w[-\w.]*", re.ASCII)
_LONGEST_RELEASE = 53
_TAG_OR_DIGEST = re.compile(r"oci://[^/]+/.*[:@][^/]+")
PATCH_OPERATIONS = {
    "add": "value",
    "remove": "path",
    "replace": "value",
    "move": "from",
    "copy": "from",
    "test": "value",
}


class ValueFrom(NamedTuple):
    secret: Ref
    key: str
    path: Pointer


class ValuesFile(NamedTuple):
    path: str
    text: str
    documents: Sequence[Object]
    is_encrypted: bool


@dataclass(frozen=True)
class Chart:
    ref: str
    repo: str | None
    version: str | None
    plain_http: bool
    # Of a local chart, as the controller has packed it: the archive in base64, and a hash of its files.
    archive: Mapping[str, str] | None
    files: Sequence[ValuesFile]
    values: Object
    values_from: Sequence[ValueFrom]
    release: str
    on_random: str
    on_failure: str
    crds: str
    hooks: bool
    patches: Sequence[Object]

    @property
    def has_source(self) -> bool:
        """Whether it can be fetched. If not, it can only go on with a revision that has its name and its version."""
        return bool(self.archive or self.repo or "://" in self.ref)

    @property
    def source(self) -> object:
        return self.archive["digest"] if self.archive else [self.ref, self.repo, self.version]

    @property
    def source_digest(self) -> str:
        return digest([self.source, self.patches])

    @cached_property
    def all_values(self) -> Object:
        """Those of the files and of `values`."""
        return dict(reduce(merged_values, [*(each for file in self.files for each in file.documents), self.values], {}))

    @cached_property
    def variables(self) -> str:
        """A hash of all that the user can change to get an upgrade. A rotation changes none of it."""
        return digest([self.source, self.release, self.all_values, self.values_from, self.patches, self.crds])


def is_local(options: Mapping[str, Any]) -> bool:
    return not (options["repo"] or "://" in options["ref"] or _lacks_source(options))


def _lacks_source(options: Mapping[str, Any]) -> bool:
    """Say whether it is only a name and a version, as for a release that was imported."""
    return bool(
        options["version"]
        and not options["repo"]
        and _NAME_IN_REPO.fullmatch(options["ref"])
        and not options["ref"].endswith(".tgz")
    )


def chart_record_of(params: Params) -> Ref:
    return SECRET.named(f"{names.SHORT_NAME.check(params['name'], 'the name')}-chart", params["namespace"])


def chart_of(params: Params) -> Chart:
    """Check the option, which the action plugin has given the files that it names."""
    given = params["chart"]
    with about("chart"):
        check_source(given)
        release = names.NAME.check(given["release"] or params["name"], "release")
        if len(release) > _LONGEST_RELEASE:
            raise Failure(f"release, which defaults to the name, has more than Helm's {_LONGEST_RELEASE} characters")
        values_from = []
        for index, entry in enumerate(given["values_from"]):
            with about(f"values_from[{index}]"):
                values_from.append(_value_from(entry, params["namespace"]))
        for index, entry in enumerate(given["patches"]):
            for position, operation in enumerate(entry["patch"]):
                with about(f"patches[{index}].patch[{position}]"):
                    _check_operation(operation)
        return Chart(
            given["ref"],
            given["repo"],
            given["version"],
            given["plain_http"],
            params.get("_archive"),
            list(map(_values_file, given["values_files"] or ())),
            given["values"] or {},
            values_from,
            release,
            given["on_random"],
            given["on_failure"],
            given["crds"],
            given["hooks"],
            given["patches"],
        )


def merged_values(earlier: Any, later: Any) -> Any:
    """Merge values as Helm merges its files."""
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return {**earlier, **{key: merged_values(earlier.get(key), value) for key, value in later.items()}}


class ChartBackupPolicy(BackupPolicy):
    """A backup has the chart's Secrets, which its record names, and of that record only what was drawn at random."""

    def in_cluster(self, _context: Context, records: Readings, _listing: SecretNames, /) -> list[Ref]:
        (record,) = self.secrets
        return [record, *SECRET.listed_in(dig(records[record], "metadata", "annotations", CHART_SECRETS) or "")]

    def to_save(self, live: Object, /) -> Object:
        if live["type"] != RECORD_TYPE:
            return live
        saved = {**live, "metadata": dict(live["metadata"]), "data": {DRAWN: live["data"].get(DRAWN, "")}}
        mark_logins(saved, {})
        return saved

    def with_backup(self, history: Mapping[str, Sequence[Object]], /) -> BackupPolicy:
        (record,) = self.secrets
        newest = history.get(record.place, [{}])[-1]
        return replace(self, secrets=[record, *SECRET.listed_in(dig(newest, "annotations", CHART_SECRETS) or "")])


def check_source(given: Mapping[str, Any]) -> None:
    ref = given["ref"]
    repo = given["repo"]
    version = given["version"]
    for option, address in ("repo", repo), ("ref", None if repo or "://" not in ref else ref):
        schemes = ("https", "http", "oci") if option == "ref" else ("https", "http")
        if address and not (address.partition("://")[0] in schemes and address.isprintable()):
            advice = "; for a registry, give its whole oci:// address as ref" if option == "repo" else ""
            raise Failure(f"{option} must begin with {' or '.join(f'{each}://' for each in schemes)}{advice}")
        if address and "@" in urlsplit(address.replace("[", "").replace("]", "")).netloc:
            raise Failure(f"{option} has a login, which others could see; use `helm repo add` or `helm registry login`")
    if repo and not _NAME_IN_REPO.fullmatch(ref):
        raise Failure("with repo, ref must be a chart's name, with no repository's name before it")
    needs_version = repo or ref.startswith("oci://") or _lacks_source(given)
    if needs_version and (version or not _TAG_OR_DIGEST.fullmatch(ref)) and not _EXACT_VERSION.fullmatch(version or ""):
        raise Failure("version must be exact, such as 1.2.3; with a range, or with none, a run could upgrade unasked")
    if version and not needs_version:
        raise Failure("version goes with repo or an oci:// address; a folder or an archive has its own")


def _check_operation(operation: Object) -> None:
    if not (argument := PATCH_OPERATIONS.get(str(operation.get("op")))):
        raise Failure(f"op must be one of {', '.join(PATCH_OPERATIONS)}, as in JSON Patch")
    if missing := [key for key in ("path", argument) if key not in operation]:
        raise Failure(f"{operation['op']} needs {missing[0]}")
    with about("path"):
        pointers.parse(str(operation["path"]))


def _value_from(entry: Mapping[str, Any], default_namespace: str) -> ValueFrom:
    namespace = names.NAMESPACE.check(entry["namespace"] or default_namespace, "the namespace")
    secret = SECRET.named(names.NAME.check(entry["name"], "the name"), namespace)
    with about("path"):
        path = pointers.parse(entry["path"])
    return ValueFrom(secret, names.DATA_KEY.check(entry["key"], "the key"), path)


def _values_file(file: Mapping[str, Any]) -> ValuesFile:
    with about(file["path"]):
        if "error" in file:
            raise Failure(file["error"])
        documents = load_all(file["text"])
        if not all(isinstance(each, dict) for each in documents):
            raise Failure("it is not a mapping of values")
    return ValuesFile(file["path"], file["text"], documents, bool(file.get("is_encrypted")))
