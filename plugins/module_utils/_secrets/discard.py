"""How a kept Secret goes: by `state: absent`, by `teardown`, or along with its owner."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from .._input import names
from .._input.wording import listed
from .._objects.metadata import dig
from .._objects.resources import SECRET, Object, Ref
from .._objects.stored import Stored
from .._task.context import Task
from .._task.report import Outcome
from .._write.change import Removal, run_or_stop
from .._write.guards import Act
from .._write.read import read

OwnKeys = Callable[[Stored], Collection[str]]
SET_DELETE_WITH_OWNER = "set delete_with_owner to false to prevent that, or to true to accept it"
REMOVE_THE_REFERENCE = "to prevent that, stop its controller and remove its ownerReferences"


def discard(task: Task, name: str, keeper: str, own_keys: OwnKeys) -> Outcome:
    """Delete a Secret that holds nothing but `own_keys`, or end the task."""
    ref = SECRET.named(names.NAME.check(name, "the Secret's name"), task.namespace)
    return run_or_stop(task, secret_removal(task, ref, read(task, ref), keeper, own_keys))


def discarding(task: Task) -> Act:
    return Act.TEAR_DOWN if task.is_teardown else Act.DISCARD


def secret_removal(task: Task, ref: Ref, live: Object | None, keeper: str, own_keys: OwnKeys) -> Removal:
    """Return the change that deletes a Secret of the module `keeper`, if it holds nothing but `own_keys`."""
    return Removal(task, ref, live, discarding(task), own_keys=own_keys, keeper=keeper)


def warn_if_collectable(task: Task, secrets: Mapping[Ref, Object | None], advice: str) -> None:
    """Warn, once for all, of the Secrets that Kubernetes would delete along with their owner."""
    owners = {ref: found[0] for ref, live in secrets.items() if (found := dig(live, "metadata", "ownerReferences"))}
    if owners:
        owner = next(iter(owners.values()))
        task.report.warn(f"{listed(owners, 1)} will be deleted along with {owner['kind']} {owner['name']}; {advice}")
