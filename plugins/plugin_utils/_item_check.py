"""Checks a role's items on the controller, with their files and templates, and notes what each one touches."""

from __future__ import annotations

import json
import os
import re
from importlib import import_module
from typing import Any, NamedTuple

from ..module_utils._client.connection import CONNECTION_OPTIONS, cluster_signs, resolve
from ..module_utils._failure import Failure, as_failure
from ..module_utils._input.plain import plain
from ..module_utils._jobs.all_jobs import BY_ROLE
from ..module_utils._jobs.job import Footprint, Job
from ..module_utils._run.execute import check_common
from ..module_utils._task.operation import Params
from ._action import OperationAction
from ._entries import entries_of, name_of, namespace_of, options_of
from ._reports import report_entry
from ._role import role_arguments, role_connection

NOT_YET_KNOWN = "not-yet-known"
_AWAITS_REPORT = re.compile(rf"'({'|'.join(BY_ROLE)})_report' is undefined")


class CheckedItem(NamedTuple):
    job: Job
    label: str
    name: str | None
    namespace: str | None
    # None if it cannot be told, because of a mistake or before the item's turn.
    footprint: Footprint | None
    # As `cluster_signs` gives them, or none if the cluster cannot be told here.
    cluster_signs: tuple[str, ...] = ()
    mistakes: tuple[str, ...] = ()
    # The mistake, if it has the name of another role's set. The module cannot see that at the item's turn.
    clash: str | None = None
    has_own_connection: bool = False

    @property
    def cluster(self) -> str | None:
        return self.cluster_signs[0] if self.cluster_signs else None

    @property
    def title(self) -> str:
        return f"{self.label} ({self.name})" if self.name else self.label

    def report_entry(self, name: str) -> dict[str, Any]:
        result = {"failed": bool(self.mistakes), "msg": "\n".join(self.mistakes), "cluster": self.cluster}
        return report_entry([{**result, "conditions": []}], name, self.namespace, ())

    def for_sets(self) -> dict[str, Any]:
        """Return what a set of manifests needs to know of this item."""
        footprint = self.footprint or Footprint()
        name, applyset_id = footprint.applyset or (None, None)
        unnamed = [list(ref.identity[:2]) for ref in footprint.declares if NOT_YET_KNOWN in str(ref)]
        return {
            "label": self.label,
            "cluster_signs": list(self.cluster_signs),
            "objects": [list(ref.identity) for ref in footprint.declares],
            # None stands for any kind.
            "unnamed_kinds": unnamed if self.footprint else None,
            "needs": [list(ref.identity) for ref in footprint.needs],
            "autoscaled": [list(identity) for identity in footprint.autoscaled],
            "name": name,
            "applyset_id": applyset_id,
            "clash": self.clash,
        }


class ItemCheck:
    def __init__(self, action: OperationAction) -> None:
        self._action = action
        self._connection = role_connection(action)
        self._lists: dict[str, list[Any]] = {}
        self._clusters: dict[str, tuple[str, ...]] = {}
        # The items checked so far, by their role, namespace and the name of their set.
        self._sets: dict[tuple[str, ...], list[CheckedItem]] = {}

    def has_items(self, job: Job) -> bool:
        try:
            return bool(self._items(job))
        except Failure:
            return True

    def check_role(self, job: Job) -> list[CheckedItem]:
        try:
            items = self._items(job)
        except Failure as failure:
            return [CheckedItem(job, job.items_variable, None, None, None, mistakes=_mistakes(job, str(failure)))]
        prepare = import_module(f"..action.{job.module}", __package__).ActionModule.prepare
        checked = [
            self._check(job, f"{job.items_variable}[{index}]", item, prepare) for index, item in enumerate(items)
        ]
        return list(map(self._with_clash, checked, items)) if job.applies_sets else checked

    def _with_clash(self, checked: CheckedItem, item: Any) -> CheckedItem:
        """Two items with one name are one set, so each would undo the other's work."""
        try:
            place = [str(self._action.templated(item.get(key)) or "") for key in ("namespace", "name")]
        except (Failure, AttributeError):
            return checked
        self._sets.setdefault((checked.job.role, *place), []).append(checked)
        own = set(checked.cluster_signs)
        for other in self._sets.get((checked.job.named_apart_from or "", *place), ()) if place[1] else ():
            if not (own and other.cluster_signs) or own.intersection(other.cluster_signs):
                clash = f"{other.label} has the same name and namespace; rename one, or move all of it here"
                return checked._replace(footprint=None, mistakes=(*checked.mistakes, clash), clash=clash)
        return checked

    def _items(self, job: Job) -> list[Any]:
        """Return the role's items. A list that a template computes is computed only once."""
        variable = job.items_variable
        if variable not in self._lists:
            self._lists[variable] = entries_of(self._action, self._action.variables.get(variable), variable) or []
        return self._lists[variable]

    def _check(self, job: Job, label: str, item: object, prepare: Any) -> CheckedItem:
        options: Params = {}
        try:
            options = options_of(self._action, item)
            params = self._params(job, options, prepare)
            check_common(job.operation, params, no_log=self._action.is_no_log)
            return CheckedItem(
                job,
                label,
                name_of(options),
                namespace_of(options),
                job.check(params),
                self._signs(params),
                has_own_connection=not options.keys().isdisjoint(CONNECTION_OPTIONS),
            )
        except Exception as error:
            mask = self._action.mask((job.operation, options))
            mistakes = _mistakes(job, mask.text(str(as_failure(error))))
        footprint = None if mistakes else self._footprint_so_far(job, item, prepare)
        name = name_of(options or item)
        return CheckedItem(job, label, name and mask.text(name), namespace_of(options), footprint, mistakes=mistakes)

    def _params(self, job: Job, options: Params, prepare: Any) -> Params:
        arguments = self._action.with_anchored_paths(role_arguments(job, self._connection, plain(options)))
        return job.operation.validate(prepare(self._action, arguments))

    def _footprint_so_far(self, job: Job, item: object, prepare: Any) -> Footprint | None:
        """Return what an item that awaits a report declares, going by the options that do not."""
        options = {}
        for name, value in item.items() if isinstance(item, dict) else ():
            try:
                options[name] = self._action.templated(value)
            except Failure:
                options[name] = NOT_YET_KNOWN if name in ("name", "namespace", "secret_name", "config_map") else None
        try:
            # To remove its objects, an item needs only the options that name them.
            footprint = job.check(self._params(job, {**options, **job.teardown}, prepare))
            return footprint if footprint.declares else None
        except Failure:
            return None

    def _signs(self, params: Params) -> tuple[str, ...]:
        """Only the machine that runs the module can tell which cluster it is."""
        key = json.dumps([params.get(name) for name in CONNECTION_OPTIONS], sort_keys=True)
        if key not in self._clusters:
            self._clusters[key] = cluster_signs(resolve(params, os.environ)) if self._action.can_run_here() else ()
        return self._clusters[key]


def _mistakes(job: Job, message: str) -> tuple[str, ...]:
    """Return the message's lines, unless all that is wrong may be that an earlier role has yet to run."""
    earlier = list(BY_ROLE)[: list(BY_ROLE).index(job.role)]
    return tuple(
        line
        for line in message.splitlines()
        if not ((awaited := _AWAITS_REPORT.search(line)) and awaited[1] in earlier)
    )
