"""Reads the values that `from` fields follow."""

from __future__ import annotations

from collections.abc import Iterable

from ..._failure import Failure, about
from ..._objects.managers import entries_of
from ..._objects.metadata import annotations_of, labels_of
from ..._objects.resources import Ref
from ..._objects.stored import COPIED_ROTATIONS, KEEPER, KEEPERS_KEYS, Stored, json_annotation
from ..._secrets.authority import CA_LABEL, authority_beside, bundle_of, may_be_a_servers
from ..._secrets.latest import Generation, later_than, traces_in_copy
from ..._task.context import Seen, Task
from ..._task.report import NOT_YET_KNOWN
from ..._write.read import is_future_input
from .fields import Field, Source

# By the module that keeps them. Two nodes with one key would lock each other out.
_NEVER_COPIED = {"node_key_secret": "a node key"}


def copied_value(task: Task, source: Source, present: bytes | None) -> tuple[bytes, bool]:
    """Return the value for a copy that holds `present`, and whether a real run would get the same."""
    with about(f"its source {source.secret}"):
        seen = task.session.seen.get(source.secret) or _read(task, source.secret)
        # Read after the copy was, so that a slow run cannot put an older value in the place of a newer one.
        if seen.data.get(source.key) != present and not task.check_mode:
            seen = _read(task, source.secret)
        if what := _NEVER_COPIED.get(seen.keeper) or _NEVER_COPIED.get(KEEPERS_KEYS.get(source.key, "")):
            raise Failure(f"it holds {what}, which is never copied")
        if _is_authority_key(task, source, seen):
            raise Failure("it holds a CA's key, which is never copied")
        if _would_change(task, source):
            return NOT_YET_KNOWN.encode(), False
        if source.key in seen.data:
            return seen.data[source.key], source.key not in seen.unknown_keys
        problem = f"has no key {source.key}" if seen.exists else "does not exist"
        if not task.check_mode:
            raise Failure(f"it {problem}, so nothing was changed; create it, or correct from")
    if not is_future_input(task, source.secret, source.secret.namespace):
        task.report.warn(f"{source.secret} {problem}; check mode assumes that it will be there to copy")
    return (NOT_YET_KNOWN.encode(), False) if present is None else (present, True)


def copied_rotations(task: Task, fields: Iterable[Field]) -> dict[str, str]:
    """Return the annotation by which a copy shows how far its sources had come, even when they are lost."""
    sources = {field.source.secret for field in fields if field.source}
    rotations = {
        f"{ref.namespace}/{ref.name}/{key}": rotation
        for ref in sources
        for key, rotation in task.session.seen[ref].rotations.items()
    }
    return {COPIED_ROTATIONS: json_annotation(rotations)} if rotations else {}


def check_sources_are_latest(task: Task, copy: Stored, fields: Iterable[Field]) -> None:
    """Raise Failure if a source has gone back behind what the copy has of it. One that was generated anew has not."""
    written = max((entry.get("time", "") for entry in entries_of(copy.live)), default="")
    for ref in {field.source.secret for field in fields if field.source}:
        source = task.session.seen[ref]
        at_hand = {key: Generation(each) for key, each in source.rotations.items()}
        later = later_than(at_hand, traces_in_copy(ref, copy, ref))
        if later := [trace for trace in later if source.generated_at.get(trace.key, "") <= written]:
            raise Failure(
                f"its source {ref} is older than {max(trace.generation for trace in later)}, which this copy has; "
                "restore a newer one. To go back, delete the copy"
            )


def _is_authority_key(task: Task, source: Source, seen: Seen) -> bool:
    certificate = authority_beside(seen.data, source.key)
    if certificate is None:
        return False
    if seen.keeper == "certificate_authority" or not may_be_a_servers(certificate):
        return True
    # A CA that we only read, or have saved, has none of our marks. But its bundle is beside it.
    secret = source.secret._replace(name=source.secret.name.removesuffix("-replaced"))
    bundle = bundle_of(secret, secret.namespace)
    with about(f"{bundle} cannot tell whether it is a CA"):
        return task.is_planned(bundle) or CA_LABEL in labels_of(task.api.get(bundle))


def _would_change(task: Task, source: Source) -> bool:
    """Say whether check mode has said that an earlier role would give the source a value which it cannot know."""
    is_restored = source.secret in task.api.assumed
    return any(
        f"data.{source.key}" in change["fields"] or change["action"] in ("created", "recreated")
        for change in (() if is_restored else task.foreseen(source.secret))
    )


def _read(task: Task, ref: Ref) -> Seen:
    live = task.api.get(ref)
    stored, keeper = Stored(live), annotations_of(live).get(KEEPER, "")
    seen = Seen(
        stored.data,
        exists=live is not None,
        keeper=keeper,
        rotations=stored.write_once_rotations,
        generated_at=stored.generated_at,
    )
    task.session.seen[ref] = seen
    return seen
