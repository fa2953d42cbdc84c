"""Runs the items of one task: over shared connections, with batched reads, and in parallel where they can."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property

from .._client.connection import CONNECTION_OPTIONS
from .._client.progress import PARALLEL_REQUESTS, in_parallel
from .._client.view import NeedsOwnReads
from .._features.feature import Feature, Footprint
from .._input.failure import Failure, as_failure
from .._objects.marks import MANAGED_BY_US
from .._objects.resources import NAMESPACE, SECRET, Ref
from .._objects.workloads import is_workload
from .._write.context import TIMEOUTS, Params, Removals, Session, is_removal
from .._write.other_items import OtherItem, OtherItems
from .._write.read import FEW, read_ahead
from .execute import Mode, Result, concluded, connected, context_for, execute_in, failed, not_reached, unknown
from .items import Batch, Item, ReadyItem
from .order import PLAIN_LIST, Order, Relations
from .schedule import run_in_order, waits_by_objects, waits_of_sets

_CONNECTION_FIELDS = (*CONNECTION_OPTIONS, *TIMEOUTS)
# For sets and logins. They spend most of their time waiting, and all share the connection's few requests.
_MOST_AT_ONCE = 64


def execute_each(feature: Feature, batch: Batch, mode: Mode) -> Result:
    """Return a result with one for each item, in order. Never raises."""
    with ExitStack() as stack:
        run = _Run(feature, batch, mode, stack)
        run.run_all()
    results = [{"failed": False, **run.results[position]} for position in range(len(batch.items))]
    return concluded(_combined(batch.items, results), run.sessions.values(), mode)


class _Run:
    def __init__(self, feature: Feature, batch: Batch, mode: Mode, stack: ExitStack) -> None:
        self._feature = feature
        self._batch = batch
        self._mode = mode
        self._stack = stack
        self.results: dict[int, Result] = {}
        self.sessions: dict[str, Session] = {}
        # A login that has failed or hung is not tried again for each item.
        self._failed_connections: dict[str, str] = {}
        self._is_parallel = not batch.is_teardown and any(
            item.application or item.params.get("after") is not None for item in batch.items
        )
        # For each item that has not succeeded, the failure that is the cause.
        self._causes: dict[int, str] = {}
        # For a teardown of sets, by each cluster's URL.
        self._removals: dict[str, Removals] = defaultdict(Removals)
        # By the ID of each session, another whose items share their lists. They are dropped before the first write.
        self._shared_sessions: dict[int, Session] = {}
        self._ready: dict[int, ReadyItem] = {}
        for position, item in enumerate(batch.items):
            try:
                if not item.is_selected:
                    self.results[position] = {"changed": False}
                elif item.why_unknown and not item.stopped_by:
                    self.results[position] = unknown(item.why_unknown, is_removal=is_removal(item.params))
                else:
                    self._ready[position] = self._made_ready(item)
            except Exception as error:
                # It may lack only the report of the item that has stopped its application.
                stopped = item.stopped_by and not_reached(item.stopped_by, None)
                self.results[position] = stopped or failed(feature.operation, as_failure(error))
        relations = {
            at: Relations(each.session.api.url, each.footprint, each.params["after"])
            for at, each in self._ready.items()
        }
        self._order = Order(batch.items, relations, applies_sets=feature.applies_sets)

    def run_all(self) -> None:
        order, ready, is_set = self._order, self._ready, self._feature.applies_sets
        if self._batch.is_teardown:
            # A mistake in `after` must not hold up a teardown.
            order.positions += order.mistakes
            order.mistakes = {}
        for position, mistake in order.mistakes.items():
            self.results[position] = failed(self._feature.operation, mistake)
        if is_set and self._batch.is_teardown:
            for position in reversed(order.positions):
                self._run(position)
        elif is_set:
            self._shared_sessions = _sessions_with_shared_lists(ready.values())
            run_in_order(waits_of_sets(order, ready), self._run, _MOST_AT_ONCE if self._is_parallel else 1)
        else:
            if len(ready) > 1:
                _read_ahead(list(ready.values()))
            # Rotations that run side by side also share their lists.
            has_stages = any(item.footprint.has_stages for item in ready.values())
            run_in_order(waits_by_objects(order, ready), self._run, _MOST_AT_ONCE if has_stages else PARALLEL_REQUESTS)

    def _run(self, position: int) -> None:
        batch, item = self._batch, self._ready.get(position)
        # `drift` checks every item.
        unmet = None if batch.is_teardown or batch.is_drift else self._unmet_need(position)
        if unmet is not None:
            self._causes[position] = self._cause_of(unmet) or ""
        if item and (stopped_by := batch.items[position].stopped_by):
            self.results[position] = not_reached(stopped_by, item.session.api.url)
        elif item and unmet is not None:
            is_named = unmet in self._order.named.get(position, ()) and not self.results[unmet].get("failed")
            reason = f"{self._title(unmet)} was not reached" if is_named else self._causes[position]
            self.results[position] = not_reached(reason, item.session.api.url)
        elif item:
            removals = (
                self._removals[item.session.api.url] if self._feature.applies_sets and batch.is_teardown else Removals()
            )
            result = self._execute(batch.items[position], item, removals)
            removals.is_held |= bool(result.get("failed"))
            self.results[position] = self._with_what_follows(item, result) if self._mode.overlay.is_for_plan else result

    def _execute(self, item: Item, ready: ReadyItem, removals: Removals) -> Result:
        """Run the item, unless the shared lists show that it has nothing to do."""
        feature, batch, mode = self._feature, self._batch, self._mode

        def execute_over(session: Session, removals: Removals) -> Result:
            context = replace(
                context_for(session, feature.operation, ready.params, mode),
                is_teardown=batch.is_teardown,
                gets_another_turn=batch.gets_another_turn,
                is_drift=batch.is_drift,
                project_label=batch.project_label,
                removals=removals,
                other_items=OtherItems(lambda: self._other_items, item.label),
            )
            # A set with a mistake is not parsed yet. It fails in there, so that its owner is told.
            return execute_in(context, feature.operation, ready.params, mode, lambda at: item.parse(feature).run(at))

        if shared := self._shared_sessions.get(id(ready.session)):
            with suppress(NeedsOwnReads):
                result = execute_over(shared, Removals())
                if not (result["changed"] or result.get("failed")):
                    return result
        # What this item writes, or the time that it takes, would make the lists out of date for later ones.
        self._shared_sessions = {}
        return execute_over(ready.session, removals)

    def _with_what_follows(self, item: ReadyItem, result: Result) -> Result:
        """Add to a plan's result what may follow from an item that is unknown, or from a rotation that it begins.

        `site` takes a login through every stage, and check mode through one. To later items, these objects are unknown.
        """
        footprint = item.footprint
        overlay = self._mode.overlay
        is_set = self._feature.applies_sets
        reason = next((each["reason"] for each in result.get("unknown", ()) if each["object"] is None), None)
        rotating = []
        if reason:
            overlay.mark_as_unknown(footprint.declares, item.params["name"] if is_set else None)
        elif footprint.has_stages and result.get("stage") and result["changed"] and not result.get("held"):
            reason = "site may go on to the later stages"
            rotated = {each["object"] for each in result.get("effects", ())}
            rotating = [ref for ref in footprint.declares if str(ref) not in rotated]
            overlay.mark_as_unknown(rotating)
        if rotating:
            more = [{"effect": "rotate", "object": str(ref), "reason": reason} for ref in rotating]
            result = {**result, "unknown": [*result.get("unknown", ()), *more]}
        return with_possible_rolls(result, footprint, reason) if reason and not is_set else result

    def _unmet_need(self, position: int) -> int | None:
        """Return an item that this one needs, and that has not succeeded.

        Outside of applications, an item that only uses another's Secret runs all the same, on what is there.
        """
        items = self._batch.items
        named = self._order.named.get(position, ())
        is_strict = self._feature.applies_sets or position == PLAIN_LIST
        needs = self._order.needs[position]
        strict = (at for at in needs if is_strict or at == PLAIN_LIST or at in named or items[at].application)
        return next(filter(self._cause_of, strict), None)

    def _cause_of(self, position: int) -> str | None:
        result = self.results.get(position, {})
        if result.get("failed"):
            return f"{self._title(position)} has failed"
        return self._causes.get(position) or result.get("not_reached")

    def _title(self, position: int) -> str:
        item = self._batch.items[position]
        return item.name or item.label

    @cached_property
    def _other_items(self) -> Sequence[OtherItem]:
        """The items that each item knows of.

        Outside our playbooks, those are the items of its own list. Sets that run one by one need none.
        """
        if self._batch.other_items or (self._feature.applies_sets and not self._is_parallel):
            return self._batch.other_items
        items = self._batch.items
        return [
            each.footprint.as_other_item(items[at].label, [each.session.api.url]) for at, each in self._ready.items()
        ]

    def _made_ready(self, item: Item) -> ReadyItem:
        if item.error:
            raise Failure(item.error)
        item.validate(self._feature, no_log=self._mode.no_log)
        params = item.params
        footprint = item.footprint or self._footprint_of(item)
        return ReadyItem(
            dict(params), footprint, self._session_for(params), self._feature.operation.namespace_of(params)
        )

    def _footprint_of(self, item: Item) -> Footprint:
        if not self._feature.applies_sets:
            return item.parse(self._feature).footprint()
        try:
            return item.parse(self._feature).footprint() if self._is_parallel else Footprint(is_complete=False)
        except Failure:
            # A set goes on past a bad document, and reports it then.
            return Footprint(is_complete=False)

    def _session_for(self, params: Params) -> Session:
        key = json.dumps([params.get(name) for name in _CONNECTION_FIELDS], sort_keys=True)
        if key in self._failed_connections:
            raise Failure(self._failed_connections[key])
        if key not in self.sessions:
            try:
                self.sessions[key] = self._stack.enter_context(connected(params, self._mode))
            except Failure as failure:
                self._failed_connections[key] = str(failure)
                raise
        return self.sessions[key]


def with_possible_rolls(result: Result, footprint: Footprint, reason: str) -> Result:
    """Return a plan's result with each workload that the item keeps or restarts as one that may roll."""
    workloads = filter(is_workload, (*footprint.declares, *footprint.uses))
    rolls = [{"effect": "roll", "object": str(ref), "reason": reason} for ref in workloads]
    return {**result, "unknown": [*result.get("unknown", ()), *rolls]} if rolls else result


def _combined(items: Sequence[Item], results: list[Result]) -> Result:
    errors = [
        f"{item.label}{f' ({item.name})' if item.name else ''}: {line}"
        for item, result in zip(items, results)
        for line in result.get("msg", "").splitlines()
    ]
    optional: Mapping[str, object] = {
        "diff": [diff for result in results for diff in result.get("diff", ())],
        "warnings": sorted({warning for result in results for warning in result.get("warnings", ())}),
        "failed": bool(errors),
        "msg": "\n".join(errors),
    }
    return {
        "changed": any(result["changed"] for result in results),
        "results": results,
        **{key: value for key, value in optional.items() if value},
    }


def _sessions_with_shared_lists(items: Collection[ReadyItem]) -> dict[int, Session]:
    """Return none unless there are enough pruned sets for a list across namespaces to save requests."""
    if sum(bool(item.params.get("prune")) for item in items) <= FEW:
        return {}
    sessions = {id(item.session): item.session for item in items}
    return {
        key: Session(each.api.for_shared_lists(), each.environ, each.timeouts, each.others)
        for key, each in sessions.items()
    }


def _read_ahead(items: list[ReadyItem]) -> None:
    wanted: dict[int, tuple[Session, dict[Ref, None]]] = {}
    for item in items:
        refs = wanted.setdefault(id(item.session), (item.session, {}))[1]
        refs.update(dict.fromkeys([*item.footprint.declares, *item.footprint.uses]))
        if item.params.get("create_namespace"):
            refs[NAMESPACE.named(item.namespace)] = None
    # What one session has read would be stale once another, perhaps to the same cluster, has written it.
    readers = Counter(ref for _, refs in wanted.values() for ref in refs)
    for item in items:
        item.session.api.cache(ref for ref in item.footprint.uses if ref.resource == SECRET and readers[ref] == 1)
    batches = [(session.api, [ref for ref in refs if readers[ref] == 1]) for session, refs in wanted.values()]
    in_parallel(lambda batch: read_ahead(*batch, MANAGED_BY_US), batches)
