"""Lets the hosts that others read from go first.

In a fleet, `site` is several plays, or rounds. A host that reads from another cluster is only checked in the first. It
runs in the first later round before which all hosts that it reads from have ended. So no waiting host takes a fork.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache

from ..module_utils._client import shared_memory
from ..module_utils._client.connection import CONNECTION_OPTIONS, cluster_signs, resolve
from ..module_utils._failure import Failure
from ..module_utils._jobs.job import Job
from ..module_utils._objects.metadata import digest
from ..module_utils._objects.resources import SECRET, Ref
from ..module_utils._run.execute import Result
from ..module_utils._task.context import without_login_variables
from ..module_utils._task.operation import Params
from ._action import OperationAction
from ._preparation import PreparedRole
from ._run_state import state_of_the_run
from ._site_steps import in_two_parts


def note_reads(action: OperationAction, roles: Mapping[Job, PreparedRole]) -> bool:
    """Tell the other hosts which Secrets this one reads elsewhere, and which it keeps. Return whether it reads any."""
    footprints = [item.footprint for role in roles.values() for item in role.items if item.footprint]
    if not any(footprint.reads_elsewhere for footprint in footprints):
        return False

    @cache
    def signs_of(options: str, *, is_own: bool) -> Sequence[str]:
        """Only the machine that runs the module can tell a cluster. Elsewhere, the same options stand for one."""
        environ = os.environ if is_own else without_login_variables(os.environ)
        with suppress(Failure):
            return cluster_signs(resolve(json.loads(options), environ)) if action.is_local else [options]
        return [options]

    def places(connection: Params, refs: Iterable[Ref], *, is_own: bool) -> list[str]:
        options = {name: connection[name] for name in CONNECTION_OPTIONS if connection.get(name) is not None}
        signs = signs_of(json.dumps(options, sort_keys=True), is_own=is_own)
        return [f"{sign} {ref}" for ref in refs if ref.resource == SECRET for sign in signs]

    own = action.with_anchored_paths(next(iter(roles.values())).connection.options)
    keeps = places(own, (ref for footprint in footprints for ref in footprint.declares), is_own=True)
    sources = (source for footprint in footprints for source in footprint.reads_elsewhere)
    reads = [place for connection, ref in sources for place in places(connection, [ref], is_own=False)]
    shared_memory.put(
        ("reads", action.variables["inventory_hostname"]), [list(map(digest, each)) for each in (keeps, reads)]
    )
    return True


def plan_of_later_round(action: OperationAction, *, is_last: bool) -> Result:
    """Return the host's plan with the steps that are due now.

    Hosts that read from each other go together. They copy once more in the next round, when each has made its values.
    """
    host, plan = action.variables["inventory_hostname"], action.variables["__operatorless_plan"]
    sources = _sources_among(action.variables["ansible_play_hosts_all"])
    awaited = _reachable(sources, host)
    with state_of_the_run(action.variables) as state:
        if state is None:
            raise AssertionError
        steps, has_begun = list(state.postponed_steps), state.turns > 0
        if is_last or has_begun or not awaited:
            state.postponed_steps, state.is_advancing = (), has_begun
        elif all(host in _reachable(sources, other) for other in awaited):
            steps, state.postponed_steps = in_two_parts(steps)
        else:
            steps = []
        kept = {name: plan[name] for name in ("state", "roles", "repeated")}
        return {"changed": False, **kept, "steps": steps, "is_postponed": bool(state.postponed_steps)}


def _sources_among(hosts: Sequence[str]) -> dict[str, set[str]]:
    """Return, for each of the hosts that have yet to end, the others that it reads from."""
    noted = {host: list(map(set, shared_memory.get(("reads", host)))) for host in hosts}
    return {
        host: {other for other, (keeps, _) in noted.items() if other != host and not keeps.isdisjoint(reads)}
        for host, (_, reads) in noted.items()
    }


def _reachable(sources: Mapping[str, set[str]], host: str) -> set[str]:
    """Return the hosts that this one reads from, directly or through others."""
    found: set[str] = set()
    further = sources[host]
    while further:
        found |= further
        further = {source for each in further for source in sources[each]} - found
    return found
