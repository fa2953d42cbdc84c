"""`state: absent`. The CA goes last, and only if all else has: a bundle without it would say that it is lost."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from ..._failure import Failure
from ..._input.wording import listed
from ..._objects.marks import KEEPER, MANAGED_BY_US
from ..._objects.metadata import annotations_of
from ..._objects.resources import SECRET, Object
from ..._objects.stored import Stored
from ..._rollout.followers import described, entries_in, followers_of, is_record, read_record
from ..._secrets.authority import SLOTS
from ..._secrets.discard import discard, discarding, secret_removal
from ..._task.context import Task
from ..._task.report import Outcome
from ..._write.change import Removal, run_all
from ..._write.read import read, read_all
from .following import Following
from .outputs import CERTIFICATE_KEYS
from .settings import BUNDLE_KEY, MODULE, Settings
from .state import DATA_KEYS
from .store import Store


def remove(task: Task, settings: Settings) -> None:
    def certificate_keys(stored: Stored) -> Collection[str]:
        theirs = set() if task.take_over else stored.foreign_keys & {"tls.key"}
        return {*CERTIFICATE_KEYS, *stored.given_keys} - theirs if settings.has_made(stored.live) else ()

    def authority_keys(stored: Stored) -> Collection[str]:
        is_marked = annotations_of(stored.live).get(KEEPER) == MODULE
        # A backup of release 1.1.0 does not say which values were adopted.
        theirs = stored.foreign_keys | {slot.key for slot in SLOTS if slot.key not in stored.generated_at}
        ours = stored.write_once_keys.intersection(DATA_KEYS) - theirs if is_marked else ()
        return DATA_KEYS if task.take_over else ours

    if settings.fingerprint and not settings.issuer and read(task, settings.ref):
        Store(task, settings).read()
    record = read_record(task, settings.ref) if settings.keeps_the_authority else None
    if followers := entries_in(record):
        raise Failure(
            f"{settings.ref} stays, because it has the followers {listed(described(followers))}; "
            "remove their items first, or drop those that are gone"
        )
    found = read_all(task, settings.outputs, MANAGED_BY_US)
    secrets = [
        secret_removal(task, ref, found[ref], MODULE, certificate_keys) for ref in found if ref.resource == SECRET
    ]
    ours = {ref: found[ref] if settings.has_made(found[ref]) else None for ref in settings.bundles}
    bundles = [
        Removal(task, ref, live, discarding(task), only_if=partial(_may_delete_bundle, settings))
        for ref, live in ours.items()
    ]
    for changes in secrets, bundles:
        task.report.record_or_stop(run_all(changes))
    if settings.issuer:
        Following(task, settings, settings.issuer).registration.leave()
    if not settings.keeps_the_authority:
        return
    if any(outcome.action == "kept" for outcome in task.report.outcomes):
        task.report.record([Outcome(settings.ref, "kept" if read(task, settings.ref) else "unchanged")])
    else:
        discard(task, settings.ref.name, MODULE, authority_keys)
    if is_record(record):
        # As an item's own removal, since a teardown leaves what has values that someone has edited.
        keeper = annotations_of(record).get(KEEPER, "")
        discard(replace(task, is_teardown=False), followers_of(settings.ref).name, keeper, _gone_followers)


def _gone_followers(record: Stored) -> Collection[str]:
    return record.data.keys() - entries_in(record.live).keys()


def _may_delete_bundle(settings: Settings, live: Object) -> bool:
    others = {*live.get("data", ()), *live.get("binaryData", ())} - {BUNDLE_KEY, *Stored(live).given_keys}
    if others and settings.has_made(live):
        raise Failure(f"it stays, because it also holds {', '.join(sorted(others))}; delete it by hand if those can go")
    return settings.has_made(live)
