"""The steps of `site` for one host, and in a fleet the round in which they run.

In a fleet, `site` is several plays, or rounds. A host that reads a Secret which it does not keep is only checked in the
first. It runs in the first later round before which all hosts that it reads from have ended, so no waiting host takes a
fork. Where a reader has to run beside its source, the source fails if it changes what is read.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache

from ..module_utils._client import shared_memory
from ..module_utils._client.connection import CONNECTION_OPTIONS, cluster_ids, resolve
from ..module_utils._features.feature import Feature
from ..module_utils._input.failure import Failure
from ..module_utils._objects.resources import SECRET, Ref, digest
from ..module_utils._run.execute import Result
from ..module_utils._write.context import Params, without_auth_variables
from ._action import OperationAction
from ._preparation import PreparedItem, PreparedRole
from ._run_state import state_of_the_run

# In playbooks/roles, since they are of no use in any other play.
_BACKUP, _ROTATION = "operatorless_auto_backup", "operatorless_rotation"


def site_steps(action: OperationAction, roles: Mapping[Feature, PreparedRole]) -> list[Result]:
    steps = [_step(feature.role, f"operatorless.k8s.{feature.role}", "_converge") for feature in roles]
    if repeated_roles(action, roles):
        steps.append(_step("the stages of rotations", _ROTATION, "stages"))
    if _has_auto_backup(action, roles):
        steps = [_step("before the roles", _BACKUP, "before"), *steps, _step("after the roles", _BACKUP, "after")]
    has_own_time = any(item.options.get("rotate_before") for role in roles.values() for item in role.items)
    if has_own_time or action.rotate_before:
        steps.append(_step("older credentials", _ROTATION, "older"))
    return steps


def _has_auto_backup(action: OperationAction, roles: Mapping[Feature, PreparedRole]) -> bool:
    is_on = action.switch("operatorless_auto_backup")
    if not (is_on and any(role.has_secrets_to_back_up(feature) for feature, role in roles.items())):
        return False
    if not (action.core.has_vault_password or action.lists_unknowns):
        raise Failure("operatorless_auto_backup needs a Vault password; give one with --vault-password-file or -J")
    return True


def in_two_parts(steps: Sequence[Mapping[str, str]]) -> tuple[list[Mapping[str, str]], list[Mapping[str, str]]]:
    """Return the steps up to the last role, and the rest, which begin with another turn of the repeated roles."""
    end = next((at for at, step in enumerate(steps) if step["tasks"] == "stages"), len(steps))
    rest = [{**step, "tasks": "stage"} if step["tasks"] == "stages" else step for step in steps[end:]]
    return list(steps[:end]), rest


def repeated_roles(action: OperationAction, roles: Mapping[Feature, PreparedRole]) -> list[str]:
    """Return the role that has a login, and after it those that may follow its stages. Check mode takes only one."""
    staged = [feature for feature, role in roles.items() if any(map(_may_have_stages, role.items))]
    if action.is_check_mode or not staged:
        return []
    return [
        staged[0].role,
        *(feature.role for feature in roles if feature.applies_sets or feature.runs_after_if_needed == staged[0].role),
    ]


def _may_have_stages(item: PreparedItem) -> bool:
    return "fields" in item.unknown or bool(item.footprint and item.footprint.has_stages)


def _step(name: str, role: str, tasks: str) -> Result:
    return {"name": name, "role": role, "tasks": tasks}


def note_reads(action: OperationAction, roles: Mapping[Feature, PreparedRole]) -> int:
    """Tell the other hosts which Secrets of others this one reads, and which it keeps. Return how many it reads."""
    footprints = [item.footprint for role in roles.values() for item in role.items if item.footprint]
    kept = {ref for footprint in footprints for ref in footprint.declares if ref.resource == SECRET}
    near = {ref for each in footprints for ref in (*each.uses, *each.value_sources) if ref.resource == SECRET} - kept
    far = [source for footprint in footprints for source in footprint.reads_elsewhere]
    if not (near or far):
        return 0

    @cache
    def ids_of(options: str, *, is_own: bool) -> Sequence[str]:
        """Return the IDs of a connection's cluster.

        Only the machine that runs the module can tell those. Elsewhere, the options stand for the cluster.
        """
        environ = os.environ if is_own else without_auth_variables(os.environ)
        with suppress(Failure):
            return cluster_ids(resolve(json.loads(options), environ)) if action.is_local else [options]
        return [options]

    def places(connection: Params, refs: Iterable[Ref], *, is_own: bool) -> dict[str, str]:
        options = {name: connection[name] for name in CONNECTION_OPTIONS if connection.get(name) is not None}
        ids = ids_of(json.dumps(options, sort_keys=True), is_own=is_own)
        return {digest(f"{cluster_id} {ref}"): str(ref) for ref in refs for cluster_id in ids}

    own = action.with_anchored_paths(next(iter(roles.values())).connection.options)
    reads = [place for connection, ref in far for place in places(connection, [ref], is_own=False)]
    reads += places(own, near, is_own=True)
    shared_memory.put(("reads", action.variables["inventory_hostname"]), [places(own, kept, is_own=True), reads])
    return len(near) + len(far)


def plan_of_later_round(action: OperationAction, *, is_last: bool) -> Result:
    """Return the host's plan with the steps that are due now.

    Hosts that read from each other go together. They copy once more in the next round, when each has made its values.
    """
    host = action.variables["inventory_hostname"]
    plan = action.variables["__operatorless_plan"]
    sources = _sources_among(action.variables["ansible_play_hosts_all"])
    awaited = _reachable(sources, host)
    with state_of_the_run(action.variables) as state:
        if state is None:
            raise AssertionError
        steps = list(state.postponed_steps)
        has_begun = state.turns > 0
        if is_last or has_begun or not awaited:
            state.postponed_steps, state.is_advancing = (), has_begun
        elif all(host in _reachable(sources, other) for other in awaited):
            steps, state.postponed_steps = in_two_parts(steps)
        else:
            steps = []
        if not state.postponed_steps:
            changed = {name for step in state.steps.values() for name in step.objects}
            state.read_meanwhile = _read_by(set(sources) if is_last else awaited, host) - changed
        kept = {name: plan[name] for name in ("state", "roles", "repeated", "reads")}
        return {"changed": False, **kept, "steps": steps, "is_postponed": bool(state.postponed_steps)}


def _sources_among(hosts: Sequence[str]) -> dict[str, set[str]]:
    """Return, for each of the hosts that have yet to end, the others that it reads from."""
    noted = {host: list(map(set, shared_memory.get(("reads", host)))) for host in hosts}
    return {
        host: {other for other, (keeps, _) in noted.items() if other != host and not keeps.isdisjoint(reads)}
        for host, (_, reads) in noted.items()
    }


def _read_by(hosts: set[str], keeper: str) -> set[str]:
    """Return the names of the Secrets of `keeper` that these hosts read."""
    keeps, _ = shared_memory.get(("reads", keeper))
    reads = (place for host in hosts - {keeper} for place in shared_memory.get(("reads", host))[1])
    return {keeps[place] for place in reads if place in keeps}


def _reachable(sources: Mapping[str, set[str]], host: str) -> set[str]:
    """Return the hosts that this one reads from, directly or through others."""
    found: set[str] = set()
    further = sources[host]
    while further:
        found |= further
        further = {source for each in further for source in sources[each]} - found
    return found
