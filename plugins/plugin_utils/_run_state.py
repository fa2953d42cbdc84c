"""The state of one host's run of a playbook, which its tasks share through the controller's memory."""

from __future__ import annotations

import secrets
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ..module_utils._client import shared_memory
from ..module_utils._client.view import Overlay
from ..module_utils._features.feature import Feature, ReportEntry
from ..module_utils._input.failure import Failure
from ._applications import Selection
from ._summary import Notice, Wording, counts_of, notices_in, role_lines

if TYPE_CHECKING:
    from ..module_utils._write.other_items import OtherItem
    from ._preparation import PreparedRole


_OTHER_ITEMS = "other items"


@dataclass
class StepResult:
    """What has come of a role, or of another task of the playbook. None of it is secret."""

    lines: Sequence[str] = ()
    notices: Sequence[Notice] = ()
    # What its headline counts.
    counts: Counter[str] = field(default_factory=Counter)
    # For the Markdown of a plan. Both are masked.
    warnings: Sequence[str] = ()
    diffs: Sequence[str] = ()
    clusters: Sequence[str] = ()
    # The names of the objects that it has changed, or for a backup saved.
    objects: Sequence[str] = ()
    has_changed: bool = False
    has_failed: bool = False
    # Whether all that has failed belongs to applications, so that the others go on.
    is_failure_confined: bool = False
    # Whether a credential is pending, held back or about to expire.
    needs_attention: bool = False
    # Of a role that may be repeated, its report so far.
    report: Sequence[Mapping[str, Any]] = ()

    @classmethod
    def of(
        cls, title: str, report: Sequence[ReportEntry], wording: Wording, features: Sequence[Feature] = ()
    ) -> StepResult:
        return cls(
            role_lines(title, report, features, wording),
            list(notices_in(report, wording)),
            counts_of(report, wording),
            clusters=list(dict.fromkeys(filter(None, (entry.get("cluster") for entry in report)))),
            objects=[change["object"] for entry in report for change in entry["changes"]],
            has_changed=any(entry["changed"] for entry in report),
            has_failed=any(entry["failed"] for entry in report),
        )


@dataclass
class RunState:
    """What one host's tasks share in a playbook."""

    playbook: str
    wording: Wording = Wording.DONE
    # Its key in the shared memory. Only this host's own tasks, which run one after another, know it.
    key: str = field(default_factory=lambda: secrets.token_hex(8))
    started: float = field(default_factory=time.monotonic)
    selection: Selection = field(default_factory=Selection)
    # The applications whose later items are not reached, each with the reason.
    stopped_applications: dict[str, str] = field(default_factory=dict)
    # The labels of the items whose Secrets a teardown frees from their owners.
    to_release: set[str] = field(default_factory=set)
    # The roles whose kept Secrets are saved, restored, listed or freed from their owners.
    roles_with_secrets: Sequence[str] = ()
    # The roles whose items are stored beside it, so that a task loads only those that it needs.
    prepared: Sequence[str] = ()
    overlay: Overlay = field(default_factory=Overlay)
    # In the order in which they have ended.
    steps: dict[str, StepResult] = field(default_factory=dict)
    # The masked result of a role's task that has just failed, for the task that rescues it.
    result_of_failed_role: dict[str, Any] | None = None
    fails_on_expiry: bool = False
    # For `plan`: the file of its Markdown, and the variables of the roles' reports that it cannot tell in full.
    plan_file: Path | None = None
    unknown_reports: set[str] = field(default_factory=set)
    # The roles that `site` runs again for each stage of a login's rotation, and whether one is due.
    repeated: Sequence[str] = ()
    is_advancing: bool = False
    turns: int = 0
    # The steps of `site` that wait for a later round, because the host reads from other hosts' clusters.
    postponed_steps: Sequence[Mapping[str, str]] = ()
    # Its Secrets that other hosts read in the same round, and for the last time.
    read_meanwhile: set[str] = field(default_factory=set)
    # Set by the task after which nothing needs the state.
    is_over: bool = False

    def role(self, name: str) -> PreparedRole:
        return cast("PreparedRole", shared_memory.get((self.key, name)))

    def store_role(self, name: str, role: PreparedRole) -> None:
        shared_memory.put((self.key, name), role)

    @property
    def other_items(self) -> Sequence[OtherItem]:
        return shared_memory.get((self.key, _OTHER_ITEMS)) or ()

    def store_other_items(self, other_items: Sequence[OtherItem]) -> None:
        shared_memory.put((self.key, _OTHER_ITEMS), other_items)

    def store(self) -> None:
        """Store the state for the next task. If the run is over, erase it with its items."""
        if self.is_over:
            for name in (*self.prepared, _OTHER_ITEMS):
                shared_memory.put((self.key, name), None)
        shared_memory.put(self.key, None if self.is_over else self)

    @property
    def has_changed(self) -> bool:
        return any(step.has_changed for step in self.steps.values())

    @property
    def has_failed(self) -> bool:
        return any(step.has_failed for step in self.steps.values())

    @property
    def is_stopped(self) -> bool:
        return any(step.has_failed and not step.is_failure_confined for step in self.steps.values())


@contextmanager
def state_of_the_run(variables: Mapping[str, Any]) -> Iterator[RunState | None]:
    """Give the state, and keep what the task does to it. None outside our playbooks."""
    if not variables.get("__operatorless_playbook"):
        yield None
        return
    state: RunState | None = shared_memory.get(str(variables["__operatorless_plan"]["state"]))
    if state is None:
        raise Failure("this run has already ended; start the playbook again")
    try:
        yield state
    except BaseException:
        state.is_over = True
        raise
    finally:
        state.store()
