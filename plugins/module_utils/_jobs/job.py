"""What a job says about itself. The playbooks, roles and filters learn all that they know of it from here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._objects.resources import Ref
from .._objects.stored import Stored
from .._task.neighbours import Identity, Neighbour
from .._task.operation import Operation, Params, none_required
from .backup_policy import BackupPolicy
from .credential import Credential, write_once_credentials

# Stands for a name that an item takes from a report, before its turn.
UNKNOWN_NAME = "not-yet-known"

# One item's entry in a role's report.
ReportEntry = Mapping[str, Any]


@dataclass(frozen=True)
class Footprint:
    """The objects that an item touches, as far as its options tell."""

    declares: Sequence[Ref] = ()
    # What it only reads, or changes without declaring it, such as a workload to restart.
    uses: Sequence[Ref] = ()
    # Anything else that two items must not work on at once, such as an account in another cluster.
    shares: Sequence[str] = ()
    # A digest of the rights that it gives the account in `shares`, unless it names that account.
    rights: str | None = None
    # For a set of manifests: what its pods cannot start without, the workloads that it gives an autoscaler, and with
    # `prune` its name and ApplySet's ID.
    needs: Sequence[Ref] = ()
    autoscaled: Sequence[Identity] = ()
    applyset: tuple[str, str] | None = None
    # For a chart, as `Neighbour` has it.
    chart: Sequence[str] | None = None
    # The Secrets that have to be up to date at its turn.
    reads: Sequence[Ref] = ()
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
    is_whole: bool = True

    def as_neighbour(self, label: str, cluster_signs: Sequence[str]) -> Neighbour:
        objects, needs = ([ref.identity for ref in refs] for refs in (self.declares, self.needs))
        unnamed = [identity[:2] for identity in objects if UNKNOWN_NAME in "/".join(identity)]
        return Neighbour(
            label,
            cluster_signs,
            objects,
            unnamed if self.is_whole else None,
            needs,
            self.autoscaled,
            self.applyset,
            self.rights,
            self.chart,
        )


@dataclass(frozen=True, eq=False)
class Job:
    role: str
    module: str
    operation: Operation
    # Checks an item without a cluster, and raises Failure for a mistake.
    check: Callable[[Params], Footprint]
    # An item's Secrets that backup saves, restore puts back and teardown frees from their owners.
    # None says that `site` can make everything again. There is no default, so that no job is left out unawares.
    keeps: Callable[[Params], Sequence[BackupPolicy]] | None
    # The option without which an item keeps nothing. `keeps` then gets only that, and the options that name the item.
    keeps_only_with: str | None = None
    # Returns validated options with their text parsed, so that neither `check` nor the run does that again.
    parse: Callable[[Params], Params] = lambda params: params
    # What an item asks of one object that it declares. Items that ask for different things are refused.
    wants: Callable[[Params, Ref], object] | None = None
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
    may_follow: str | None = None
    # The return values that go into the role's report. None may hold a secret.
    published: Sequence[str] = ()
    # What a summary says of an item besides its changes and errors: facts, which drift leaves out, and concerns.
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
