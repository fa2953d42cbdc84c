"""The token that Scylla Manager's agents require."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._client.resources import SECRET, Ref
from .._engine.cluster import Cluster
from .._engine.keep import Fields, Generated, Given, KeptSecret, Stored, discard, keep
from .._engine.objects import secret_data
from .._engine.operation import Operation, Params
from .._engine.read import is_future_input
from .._engine.restart import read_consumers, restart_consumers
from .._failure import Failure, about
from .._formats.agent_config import CONFIG_KEY, TOKEN_KEY, check_usable, generate_token, read_token, token_file
from .._input import names
from .._input.numbers import whole_number
from . import options

_PROGRESSING = "AgentTokenControllerProgressing"


def secret_name(params: Mapping[str, Any]) -> str:
    name = names.NAME.check(params["name"], "the name")
    return names.NAME.check(params.get("secret_name") or f"{name}-auth-token", "the Secret's name")


def run(params: Params, cluster: Cluster) -> None:
    if params["state"] == "absent":
        discard(cluster, secret_name(params), lambda stored: stored.check_holds_only([TOKEN_KEY]))
    else:
        _secure(params, cluster)
    has_changed = any(outcome.changed for outcome in cluster.report.outcomes)
    cluster.report.set_condition(_PROGRESSING, "Progressing" if has_changed else "AsExpected", status=has_changed)


def _secure(params: Params, cluster: Cluster) -> None:
    name, workloads = secret_name(params), read_consumers(cluster, params["restart"])
    rotation = whole_number(params["rotation"], "rotation")
    configured, problem = "", None
    if params["config_secret"]:
        ref = SECRET.named(names.NAME.check(params["config_secret"], "config_secret"), cluster.namespace)
        try:
            configured = _configured_token(cluster, ref)
        except Failure as failure:
            # The stored token may be the configured one, which is never rotated.
            problem, rotation = failure, 0

    labels = names.fitting_labels(
        {"app": "scylla", "app.kubernetes.io/name": "scylla", "scylla/cluster": params["name"]}
    )
    secret = KeptSecret(
        name, lambda stored: _fields(stored, configured, rotation), labels=labels, owned=True, keeper="agent_token"
    )
    try:
        kept = keep(cluster, secret)
        token = _consumed(kept.data)
        cluster.report.values.update(
            source="config" if configured else "generated" if kept.generated else "existing",
            rotated=bool(kept.rotated),
            checksum=restart_consumers(cluster, kept, _consumed, workloads),
        )
        options.reveal(params, cluster, token or {})
    finally:
        if problem:
            cluster.report.fail(problem)


def _configured_token(cluster: Cluster, ref: Ref) -> str:
    with about(f"the agent's config {ref}"):
        live = cluster.api.get(ref)
        if live is None:
            if is_future_input(cluster, ref, ref.namespace):
                return ""
            raise Failure("it does not exist; create it, or leave out config_secret")
        return check_usable(_token_in(secret_data(live), CONFIG_KEY))


def _fields(stored: Stored, configured: str, rotation: int) -> Fields:
    if configured:
        try:
            is_there = _token_in(stored.data, TOKEN_KEY) == configured
        except Failure:
            is_there = False
        return {TOKEN_KEY: Given(stored.data[TOKEN_KEY] if is_there else token_file(configured), overrides=True)}
    with about("it was left as it is, for you to correct or delete"):
        has_token = stored.live is not None and bool(_token_in(stored.data, TOKEN_KEY))
    return {TOKEN_KEY: Generated(lambda: token_file(generate_token()), rotation, is_set=lambda _: has_token)}


def _token_in(data: Mapping[str, bytes], key: str) -> str:
    if key not in data:
        raise Failure(f"it has no key {key}; its keys are: {', '.join(sorted(data)) or 'none'}")
    with about(key):
        return read_token(data[key])


def _consumed(data: Mapping[str, bytes]) -> dict[str, bytes] | None:
    return {"auth_token": read_token(data[TOKEN_KEY]).encode()} if TOKEN_KEY in data else None


OPERATION = Operation(
    run,
    {
        "name": {"type": "str", "required": True},
        "secret_name": {"type": "str", "no_log": False},
        "config_secret": {"type": "str", "no_log": False},
        "rotation": {"type": "int", "default": 0},
        **options.RESTART,
        **options.REVEAL,
        **options.STATE,
    },
    degraded_condition="AgentTokenControllerDegraded",
)
