"""What every part of the engine is handed: the API, the report, and the options common to all modules."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._client.api import Api
from .._client.resources import Object, Ref
from .._failure import Failure
from .objects import controller_of
from .report import Report


@dataclass(frozen=True)
class Owner:
    """The object on whose behalf a task acts."""

    ref: Ref
    live: Object

    @property
    def uid(self) -> str:
        return str(self.live["metadata"]["uid"])


@dataclass
class Cluster:
    """One task's view of one cluster."""

    api: Api
    report: Report
    check_mode: bool = False
    namespace: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner: Owner | None = None
    # The kind and name of an owner that the task names only in order to part with it, and that may be gone.
    former_owner: tuple[str, str] | None = None
    take_over: bool = False
    create_namespace: bool = False
    # Whether each namespace asked about exists, and those that check mode has said it would create.
    known_namespaces: dict[str, bool] = field(default_factory=dict)
    planned_namespaces: set[str] = field(default_factory=set)

    def has_foreign_controller(self, live: Object | None) -> bool:
        controller = controller_of(live)
        if controller is None or (controller["kind"], controller["name"]) == self.former_owner:
            return False
        return self.owner is None or controller["uid"] != self.owner.uid

    def check_may_change(self, live: Object | None) -> None:
        controller = controller_of(live)
        if controller and self.has_foreign_controller(live) and not self.take_over:
            raise Failure(
                f"it is controlled by {controller['kind']} {controller['name']}; "
                "name that as the owner, or set take_over to change it anyway"
            )
