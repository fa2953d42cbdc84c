"""Reads the values that `from` fields follow."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Mapping
from typing import NamedTuple

from ..._failure import Failure, about
from ..._input.token_file import TOKEN_KEY
from ..._objects.managers import entries_of
from ..._objects.metadata import NOT_YET_KNOWN, annotations_of, labels_of
from ..._objects.resources import Ref
from ..._objects.stored import COPIED_ROTATIONS, KEEPER, Stored, json_annotation
from ..._secrets.authority import CA_LABEL, authority_beside, bundle_of, may_be_a_servers
from ..._secrets.latest import Generation, later_than, traces_in_copy
from ..._secrets.logins import Logins, login_traces, logins_in
from ..._task.context import Task
from ..._write.read import is_future_input

_NODE_KEYS = "node_key_secret"
# A Secret that an operator made is taken over without a write, and so without marks. Its key says whose it is.
KEEPERS_KEYS = {TOKEN_KEY: "agent_token", "node_key.json": _NODE_KEYS}


class Source(NamedTuple):
    secret: Ref
    key: str


class Copied(NamedTuple):
    # By the copy's keys.
    values: dict[str, bytes]
    logins: Logins
    # The keys whose sources a CA keeps.
    of_a_ca: Collection[str]


def copied_values(task: Task, fields: Mapping[str, Source], copy: Stored, unnoticed: Container[str]) -> Copied:
    """Return the value for each of the copy's keys. Those of one source are from one read, so they fit together.

    That the copy lacks a key in `unnoticed` is no sign that the source has changed.
    """
    values, sources = {}, []
    of_a_ca: set[str] = set()
    for ref in dict.fromkeys(source.secret for source in fields.values()):
        keys = {key: source.key for key, source in fields.items() if source.secret == ref}
        with about(f"fields.{next(iter(keys))}: its source {ref}"):
            sources.append(stored := _read(task, ref, {key: keys[key] for key in keys if key not in unnoticed}, copy))
        if CA_LABEL in labels_of(stored.live):
            of_a_ca.update(keys)
        for key in keys:
            with about(f"fields.{key}: its source {ref}"):
                values[key] = _value(task, fields[key], stored, copy.data.get(key))
    return Copied(values, logins_in(each.live for each in sources), of_a_ca)


def _read(task: Task, ref: Ref, keys: Mapping[str, str], copy: Stored) -> Stored:
    def has_news(source: Stored) -> bool:
        has_other_logins = not logins_in([source.live]).items() <= logins_in([copy.live]).items()
        return has_other_logins or any(source.data.get(there) != copy.data.get(here) for here, there in keys.items())

    source = Stored(task.api.get(ref))
    if has_news(source) and not task.check_mode:
        # Read after the copy was, so that a slow run cannot put an older value in the place of a newer one.
        source = Stored(task.api.fresh(ref))
    if has_news(source) and source.data.keys() >= set(keys.values()):
        _check_is_latest(ref, source, copy)
    return source


def _value(task: Task, source: Source, stored: Stored, present: bytes | None) -> bytes:
    _check_may_copy(task, source, stored)
    if source.key in stored.data:
        return stored.data[source.key]
    problem = f"has no key {source.key}" if stored.live else "does not exist"
    if not task.check_mode:
        raise Failure(f"it {problem}, so nothing was changed; create it, or correct from")
    if not is_future_input(task, source.secret, source.secret.namespace):
        task.report.warn(f"{source.secret} {problem}; check mode assumes that it will be there to copy")
    return NOT_YET_KNOWN.encode() if present is None else present


def copied_rotations(task: Task, sources: Iterable[Ref]) -> dict[str, str]:
    """Return the annotation by which a copy shows how far its sources had come, even when they are lost."""
    rotations = {
        f"{ref.namespace}/{ref.name}/{key}": rotation
        for ref in sources
        for key, rotation in Stored(task.api.get(ref)).write_once_generations.items()
    }
    return {COPIED_ROTATIONS: json_annotation(rotations)} if rotations else {}


def _check_is_latest(ref: Ref, source: Stored, copy: Stored) -> None:
    """Raise Failure if the source has gone back behind what the copy has of it. One that was generated anew has not."""
    written = max((entry.get("time", "") for entry in entries_of(copy.live)), default="")
    at_hand = {key: Generation(each) for key, each in source.write_once_generations.items()}
    later = later_than(at_hand, traces_in_copy(ref, copy, ref))
    later = [trace for trace in later if source.generated_at.get(trace.key, "") <= written]
    for name, generation in logins_in([source.live]).items():
        later += later_than({name: Generation(generation)}, login_traces(name, {ref: copy.live}))
    if later:
        raise Failure(
            f"it is older than {max(trace.generation for trace in later)}, which this copy has; "
            "restore a newer one. To go back, delete the copy"
        )


def _check_may_copy(task: Task, source: Source, stored: Stored) -> None:
    keeper = annotations_of(stored.live).get(KEEPER)
    # Two nodes with one key would lock each other out.
    if _NODE_KEYS in (keeper, KEEPERS_KEYS.get(source.key)):
        raise Failure("it holds a node key, which is never copied")
    certificate = authority_beside(stored.data, source.key)
    if certificate and (keeper or not may_be_a_servers(certificate) or _has_bundle(task, source.secret)):
        raise Failure("it holds a CA's key, which is never copied")


def _has_bundle(task: Task, secret: Ref) -> bool:
    """Say whether there is a bundle beside it. A CA that we only read, or have saved, has no other mark of ours."""
    bundle = bundle_of(secret._replace(name=secret.name.removesuffix("-replaced")), secret.namespace)
    with about(f"{bundle} cannot tell whether it is a CA"):
        return CA_LABEL in labels_of(task.api.get(bundle))
