"""What a feature says about itself. The playbooks, roles and filters learn all that they know of it from here."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from .._input import times
from .._objects.resources import Ref
from .._objects.stored import Stored
from .._secrets.certificates import supplied_certificate
from .._write.context import Context, Operation, Params, none_required
from .._write.other_items import ChartOfItem, Identity, OtherItem
from .backup_policy import BackupPolicy

# Stands for a name that an item takes from a report, before its turn.
UNTEMPLATED_NAME = "not-yet-known"

# One item's entry in a role's report.
ReportEntry = Mapping[str, Any]


def changed_objects(entry: ReportEntry) -> set[str]:
    return {change["object"] for change in entry["changes"]}


class Credential(NamedTuple):
    """One value of a Secret. Nothing here is secret."""

    key: str
    rotation: int | None = None
    # When it was made, if that is known.
    since: datetime | None = None
    expires: datetime | None = None
    note: str = ""
    is_expiring: bool = False
    # Why `rotate_before` does not replace it, or has not yet. Empty if the next `site` would.
    why_not_rotated: str = ""
    # False where something older than `since` may still be accepted.
    is_age_certain: bool = True
    # Whether it is listed only beside `rotate_before`, since it may be no secret at all.
    is_literal: bool = False
    # Whether its age is of no account, as it is no secret.
    is_ageless: bool = False
    # Whether its age is of no account if it is a copy of another listed Secret's value.
    may_be_copy: bool = False

    def why_older(self, moment: datetime) -> str | None:
        is_older = times.is_before(self.since if self.is_age_certain else None, moment)
        return (self.why_not_rotated or "site has yet to rotate it") if is_older and not self.is_ageless else None

    def at_stage(self, stage: str | None) -> Credential:
        """Return it with no certain age if a rotation is under way, since the old value may still be accepted."""
        reason = f"its rotation is at the stage {stage}"
        return self._replace(why_not_rotated=reason, is_age_certain=False) if stage else self


def write_once_credentials(
    stored: Stored, why_not_rotated: str = "only a higher rotation replaces it"
) -> list[Credential]:
    """Return each value that does not follow the task."""
    return [write_once_credential(stored, key, why_not_rotated) for key in stored.data if key not in stored.given_keys]


def supplied_credentials(stored: Stored) -> list[Credential]:
    """Return the key of a TLS Secret, with its certificate's validity."""
    found = supplied_certificate(stored.live)
    if found is None:
        return []
    reason = "you supply it; have it issued again, with a new key"
    return [Credential("tls.key", None, found.start, found.end, is_expiring=found.is_expiring, why_not_rotated=reason)]


def write_once_credential(stored: Stored, key: str, why_not_rotated: str) -> Credential:
    return Credential(key, stored.rotations.get(key, 0), stored.made_at(key), why_not_rotated=why_not_rotated)


@dataclass(frozen=True)
class Footprint:
    """What the playbooks can tell of an item from its options alone: above all, the objects that it touches."""

    declares: Sequence[Ref] = ()
    # What it only reads, or changes without declaring it, such as a workload to restart.
    uses: Sequence[Ref] = ()
    # Anything else that two items must not work on at once, such as an account in another cluster.
    lock_keys: Sequence[str] = ()
    # A digest of the rights that it gives the account in `lock_keys`, unless it names that account.
    rights: str | None = None
    # For a set of manifests: what its pods cannot start without, the workloads that it gives an autoscaler, and with
    # `prune` its name and ApplySet's ID.
    needs: Sequence[Ref] = ()
    autoscaled: Sequence[Identity] = ()
    applyset: tuple[str, str] | None = None
    chart: ChartOfItem | None = None
    # The Secrets that a chart has in `values_from`, which have to be up to date at its turn.
    value_sources: Sequence[Ref] = ()
    # The Secrets among its manifests, and those of them that hold a certificate.
    secrets: Sequence[Ref] = ()
    tls_secrets: Sequence[Ref] = ()
    # The values that its options put into Secrets, for the diffs and messages of earlier items to mask.
    credentials: Sequence[bytes] = field(default=(), repr=False)
    # Whether it takes one stage of a rotation in a turn, which the later roles then have to follow.
    has_stages: bool = False
    # The Secrets that it reads in other clusters, each with the connection. Another host may have yet to make them.
    reads_elsewhere: Sequence[tuple[Params, Ref]] = field(default=(), repr=False)
    # False if it may touch any other object too.
    is_complete: bool = True

    def as_other_item(self, label: str, cluster_ids: Sequence[str]) -> OtherItem:
        objects, needs = ([ref.identity for ref in refs] for refs in (self.declares, self.needs))
        unnamed = [identity[:2] for identity in objects if UNTEMPLATED_NAME in "/".join(identity)]
        return OtherItem(
            label,
            cluster_ids,
            objects,
            unnamed if self.is_complete else None,
            needs,
            self.autoscaled,
            self.applyset,
            self.rights,
            self.chart,
        )


class Spec(ABC):
    """What one item asks for. Each feature has a subclass, whose `__init__` parses the validated options.

    It raises Failure for a mistake, and needs no cluster. A playbook parses each item once, and pickles the result for
    the task that runs it. So a run changes nothing in it.
    """

    def __init__(self, params: Params) -> None:
        self.params = params

    @classmethod
    def parse_and_run(cls, params: Params, context: Context) -> None:
        cls(params).run(context)

    @abstractmethod
    def footprint(self) -> Footprint:
        """Return the objects that the item touches."""

    @abstractmethod
    def run(self, context: Context) -> None:
        """Converge the cluster, and put the return values into the context's report."""

    def conflict_key(self, _ref: Ref, /) -> object:
        """Return what it asks of an object that it declares. Two items whose keys differ are refused."""
        return None


@dataclass(frozen=True, eq=False)
class Feature:
    """A module with its role, and all that the playbooks need to know of it."""

    role: str
    module: str
    operation: Operation
    spec: type[Spec]
    # An item's Secrets that backup saves, restore puts back and teardown frees from their owners.
    # None says that `site` can make everything again. There is no default, so that no feature is left out unawares.
    # This, `renews` and `credentials` get the options and not a `Spec`, since some options may still await a report.
    backup_policies: Callable[[Params], Sequence[BackupPolicy]] | None
    # The option without which an item keeps nothing.
    # `backup_policies` then gets only that, and the options that name the item.
    backed_up_only_with: str | None = None
    # An item's Secrets that `site` can make again, and that expire.
    renews: Callable[[Params], Sequence[Ref]] | None = None
    # What the playbook `credentials` lists for a Secret of either kind, given its item.
    credentials: Callable[[Stored, Params], Sequence[Credential]] = lambda stored, _item: write_once_credentials(stored)
    # The options that the role gives an item which does not set them.
    role_defaults: Callable[[Params], Params] = lambda _item: {}
    # The options that turn an item into its own removal.
    teardown: Params = field(default_factory=lambda: {"state": "absent"})
    # Those that `operatorless_teardown_secrets` adds.
    teardown_with_secrets: Params = field(default_factory=dict)
    # Those that `operatorless_teardown_hooks: false` adds.
    teardown_without_hooks: Params = field(default_factory=dict)
    # Whether teardown leaves the role out, unless `operatorless_teardown_secrets` is set.
    outlasts_teardown: bool = False
    # Whether items apply sets of manifests, which may depend on each other in any way, and so run in order.
    applies_sets: bool = False
    # An earlier role of the same module. Each item needs a name that none of that role's has in its namespace.
    named_apart_from: str | None = None
    # A later role that runs first if it declares something that this one uses.
    runs_after_if_needed: str | None = None
    # The return values that go into the role's report. None may hold a secret.
    published: Sequence[str] = ()
    # What a summary says of an item besides its changes and errors: facts about what has changed, and concerns.
    facts: Callable[[ReportEntry], Iterable[str]] = lambda _entry: ()
    concerns: Callable[[ReportEntry], Iterable[str]] = lambda _entry: ()

    @property
    def argument_spec(self) -> dict[str, dict[str, Any]]:
        """The module's options. What the operation requires may be in the entries of `each`."""
        return {**none_required(self.operation.argument_spec), "each": {"type": "list", "elements": "dict"}}

    @property
    def items_variable(self) -> str:
        return f"{self.role}_items"

    @property
    def report_variable(self) -> str:
        return f"{self.role}_report"
