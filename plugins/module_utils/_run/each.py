"""Runs the entries of `each`: over shared connections, with batched reads, and in parallel where they can."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from .._client.connection import CONNECTION_OPTIONS
from .._client.parallel import in_parallel
from .._failure import Failure, as_failure
from .._jobs.job import Footprint, Job
from .._objects.metadata import MANAGED_BY, MANAGER
from .._objects.resources import NAMESPACE, Object, Ref
from .._task.context import Foreseen, Removals, Session
from .._task.operation import Params
from .._write.read import read_ahead
from .execute import Mode, Result, check_common, connected, execute_in, failed, with_warnings
from .waves import ReadyItem, sources_first, waves

_CONNECTION_FIELDS = (*CONNECTION_OPTIONS, "request_timeout", "retry_timeout")
_CYCLE = "its Secret and others are copied from each other in a cycle; let one of them be the source"


class Batch(NamedTuple):
    """The entries of one task, each with all of its arguments, and what a role adds."""

    # An entry that the controller could not prepare has only `_error`.
    entries: Sequence[Params]
    names: Sequence[str | None]
    # Whether the entries are removed, which goes backwards.
    is_teardown: bool = False
    # For each cluster's URL, the changes that check mode has said that earlier roles would make.
    planned: Mapping[str, Sequence[Foreseen]] = {}
    # And the objects as it has said that they would be restored.
    assumed: Mapping[str, Sequence[Object]] = {}


def execute_each(job: Job, batch: Batch, mode: Mode) -> Result:
    """Return a result with one for each entry, in order. Never raises, and no entry's failure stops another."""
    results: dict[int, Result] = {}
    mode = replace(mode, is_teardown=batch.is_teardown)
    with ExitStack() as stack:
        sessions = _Sessions(stack, mode, batch)
        entries = []
        for position, arguments in enumerate(batch.entries):
            try:
                entries.append(_prepared(job, position, arguments, sessions, mode))
            except Exception as error:
                results[position] = failed(job.operation, as_failure(error))
        if job.applies_sets:
            results.update(_run_in_order(job, entries, mode))
        else:
            results.update(_run_in_waves(job, entries, mode))
    combined = _combined(batch, [{"failed": False, **results[position]} for position in range(len(batch.entries))])
    return with_warnings(combined, sessions.opened.values())


def _combined(batch: Batch, results: list[Result]) -> Result:
    errors = [
        f"each[{position}]{f' ({name})' if name else ''}: {line}"
        for position, (name, result) in enumerate(zip(batch.names, results))
        for line in result.get("msg", "").splitlines()
    ]
    optional = {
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


class _Sessions:
    def __init__(self, stack: ExitStack, mode: Mode, batch: Batch) -> None:
        self._stack = stack
        self._mode = mode
        self._batch = batch
        self.opened: dict[str, Session] = {}
        # A login that has failed or hung is not tried again for each entry.
        self._failures: dict[str, str] = {}

    def session_for(self, params: Params) -> Session:
        key = json.dumps([params.get(name) for name in _CONNECTION_FIELDS], sort_keys=True)
        if key in self._failures:
            raise Failure(self._failures[key])
        if key not in self.opened:
            try:
                session = self.opened[key] = self._stack.enter_context(connected(params, self._mode))
            except Failure as failure:
                self._failures[key] = str(failure)
                raise
            session.foresee(self._batch.planned.get(session.api.url, ()))
            session.api.assume(self._batch.assumed.get(session.api.url, ()))
        return self.opened[key]


def _prepared(job: Job, position: int, arguments: Params, sessions: _Sessions, mode: Mode) -> ReadyItem:
    if "_error" in arguments:
        raise Failure(arguments["_error"])
    params = job.operation.validate(arguments)
    check_common(job.operation, params, no_log=mode.no_log)
    # Sets run in order anyway, and go on past a bad document.
    footprint = Footprint() if job.applies_sets else job.check(params)
    return ReadyItem(position, params, footprint, sessions.session_for(params), job.operation.namespace_of(params))


def _run_in_order(job: Job, entries: list[ReadyItem], mode: Mode) -> dict[int, Result]:
    results = {}
    by_cluster: dict[str, Removals] = defaultdict(Removals)
    for entry in reversed(entries) if mode.is_teardown else entries:
        removals = by_cluster[entry.session.api.url] if mode.is_teardown else Removals()
        results[entry.position] = execute_in(entry.session, job.operation, entry.params, mode, removals)
        removals.is_held |= bool(results[entry.position].get("failed"))
    return results


def _run_in_waves(job: Job, entries: list[ReadyItem], mode: Mode) -> dict[int, Result]:
    def run(entry: ReadyItem) -> tuple[int, Result]:
        return entry.position, execute_in(entry.session, job.operation, entry.params, mode, Removals())

    if len(entries) > 1:
        _read_ahead(entries)
    ordered, in_cycle = sources_first(entries)
    results = {position: failed(job.operation, _CYCLE) for position in in_cycle}
    return {**results, **{position: result for wave in waves(ordered) for position, result in in_parallel(run, wave)}}


def _read_ahead(entries: list[ReadyItem]) -> None:
    wanted: dict[int, tuple[Session, dict[Ref, None]]] = {}
    for entry in entries:
        refs = wanted.setdefault(id(entry.session), (entry.session, {}))[1]
        refs.update(dict.fromkeys([*entry.footprint.declares, *entry.footprint.uses]))
        if entry.params.get("create_namespace"):
            refs[NAMESPACE.named(entry.namespace)] = None
    # What one session has read would be stale once another, perhaps to the same cluster, has written it.
    readers = Counter(ref for _, refs in wanted.values() for ref in refs)
    batches = [(session.api, [ref for ref in refs if readers[ref] == 1]) for session, refs in wanted.values()]
    in_parallel(lambda batch: read_ahead(*batch, f"{MANAGED_BY}={MANAGER}"), batches)
