"""The part of a task that is done in the cluster which an option's `connection` names."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from .._failure import Failure, about
from .._input.arguments import validated
from .context import TIMEOUTS, Removals, Task
from .neighbours import Neighbours
from .operation import CLIENT_OPTIONS, Params, check_timeouts
from .report import Report


def connection_in(given: object) -> Params | None:
    """Return the options, without the timeouts that are left to the task's. None stands for the task's own cluster."""
    if given is None or given == {}:
        return None
    with about("connection"):
        if not isinstance(given, dict):
            raise Failure("it must be a mapping of connection options, such as kubeconfig")
        connection = validated(CLIENT_OPTIONS, {name: value for name, value in given.items() if value is not None})
        if not any(connection[name] for name in ("kubeconfig", "context", "host")):
            raise Failure("it names no cluster; give kubeconfig, context or host, or {} for the task's own")
        check_timeouts(connection)
    return {name: value for name, value in connection.items() if name not in TIMEOUTS or given.get(name) is not None}


@contextmanager
def other_cluster(task: Task, connection: Params | None, option: str) -> Iterator[Task]:
    """Give the task there, which has no owner. What happens goes into the task's report, under that address."""
    with about(f"{option}.connection"):
        session = task.session.to(connection) if connection else task.session
    there = replace(task, session=session, report=Report(), owner=None, former_owner=None)
    address = session.api.url if connection else ""
    try:
        with about(f"in the cluster {address}") if connection else nullcontext():
            yield replace(there, is_teardown=False, removals=Removals(), neighbours=Neighbours())
    finally:
        for warning in session.api.warnings.copy() if connection else ():
            there.report.warn(warning)
        task.report.absorb(there.report, address)
