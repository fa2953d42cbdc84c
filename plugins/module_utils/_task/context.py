"""What an operation is handed: the API, the report, and the options common to all modules."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._client.api import Api
from .._objects.resources import Object, Ref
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
class Removals:
    """What the next deletion has to wait for. It carries over from one stage to the next, and from item to item."""

    terminating: dict[Ref, Object] = field(default_factory=dict)
    # Whether something could not be removed, so that all that comes after it stays.
    is_held: bool = False


@dataclass
class Task:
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
    removals: Removals = field(default_factory=Removals)
