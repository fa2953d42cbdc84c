"""The role `scylla_agent`: the token that Scylla Manager's agents require."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime

from .._input import names
from .._input.failure import Failure, about
from .._input.limits import whole_number
from .._objects.resources import NOT_YET_KNOWN, SECRET, Object, Ref, secret_data
from .._objects.stored import Stored
from .._secrets.keep import REMOVE_THE_REFERENCE, KeptSecret, discard, keep, warn_if_collectable
from .._secrets.rollout import read_consumers, restart_consumers, workload_refs
from .._secrets.values import Fields, Generated, Given
from .._write.context import Context, Operation, Params
from .._write.read import is_future_input
from . import options
from .backup_policy import BackupPolicy
from .feature import Credential, Feature, Footprint, Spec, write_once_credential
from .token_file import CONFIG_KEY, TOKEN_KEY, check_usable, read_token, token_file

MODULE = "agent_token"
_PROGRESSING = "AgentTokenControllerProgressing"
_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_LENGTH = 128


def secret_of(params: Params) -> Ref:
    name = names.NAME.check(params["name"], "the name")
    secret_name = names.NAME.check(params["secret_name"] or f"{name}-auth-token", "the Secret's name")
    return SECRET.named(secret_name, params["namespace"])


class TokenSpec(Spec):
    """One Scylla cluster's token, and the workloads to restart when it changes."""

    def __init__(self, params: Params) -> None:
        super().__init__(params)
        namespace = params["namespace"]
        config = params["config_secret"]
        self._rotation = whole_number(params["rotation"], "rotation")
        self._rotate_before = options.rotate_before(params)
        self._config = SECRET.named(names.NAME.check(config, "config_secret"), namespace) if config else None
        self._restarted = workload_refs(params["restart"], namespace)
        self._ref = secret_of(params)

    def footprint(self) -> Footprint:
        return Footprint([self._ref], [*filter(None, [self._config]), *self._restarted])

    def conflict_key(self, _ref: Ref, /) -> object:
        return [self.params["name"], self._config, options.metadata_in(self.params)]

    def run(self, context: Context) -> None:
        if self.params["state"] == "absent":
            discard(context, self._ref.name, MODULE, lambda _: [TOKEN_KEY])
        else:
            self._keep_token(context)
        has_changed = any(outcome.changed for outcome in context.report.outcomes)
        context.report.set_condition(_PROGRESSING, "Progressing" if has_changed else "AsExpected", status=has_changed)

    def _keep_token(self, context: Context) -> None:
        """Store a token. A broken config fails the task only afterwards, so that the agents are never without one."""
        params = self.params
        config = self._config
        workloads = read_consumers(context, self._restarted)
        configured, problem = _read_config(context, config)
        # If the config cannot be read, the stored token may be the configured one, which is never rotated.
        rotation, rotate_before = (0, None) if problem else (self._rotation, self._rotate_before)

        def fields(stored: Stored) -> Fields:
            if not (configured and config):
                generated = _generated(context, self._ref, stored, rotation)
                return {TOKEN_KEY: replace(generated, rotate_before=rotate_before)}
            # Read again after the Secret was, so that a slow run cannot put an older token in the place of a newer one.
            is_changed = stored.live is not None and not _has_token(stored, configured)
            token = (is_changed and _configured_token(context, config, context.api.fresh)) or configured
            if context.api.is_predicted(config) and not _has_token(stored, token):
                context.mark_if_from_placeholder(token_file(token), secret_data(context.api.get(config)).values())
            return {TOKEN_KEY: _configured_field(stored, token, rotation)}

        labels = {"app": "scylla", "app.kubernetes.io/name": "scylla", "scylla/cluster": params["name"]}
        secret = KeptSecret(self._ref.name, fields, labels=names.fitting_labels(labels), owned=True, keeper=MODULE)
        try:
            kept = keep(context, secret)
            if not params["owner"]:
                warn_if_collectable(context, {kept.ref: kept.live}, REMOVE_THE_REFERENCE)
            token = {"auth_token": read_token(kept.data[TOKEN_KEY]).encode()} if TOKEN_KEY in kept.data else {}
            context.report.values.update(
                source="config" if configured else "generated" if kept.generated else "existing",
                rotated=bool(kept.rotated),
                checksum=restart_consumers(context, kept, workloads),
            )
            options.reveal(params, context, ["auth_token"], token)
        finally:
            if problem:
                context.report.fail(problem)


def _read_config(context: Context, ref: Ref | None) -> tuple[str, Failure | None]:
    """Return the token that the agent's config sets, if any, and what is wrong with the config, if anything."""
    try:
        return _configured_token(context, ref, context.api.get) if ref else "", None
    except Failure as failure:
        return "", failure


def _configured_token(context: Context, ref: Ref, read: Callable[[Ref], Object | None]) -> str:
    with about(f"the agent's config {ref}"):
        live = read(ref)
        if live is None:
            if is_future_input(context, ref, ref.namespace):
                return ""
            raise Failure("it does not exist; create it, or leave out config_secret")
        data = secret_data(live)
        is_unknown = context.check_mode and data.get(CONFIG_KEY) == NOT_YET_KNOWN.encode()
        return "" if is_unknown else check_usable(_token_in(data, CONFIG_KEY))


def _generated(context: Context, ref: Ref, stored: Stored, rotation: int) -> Generated:
    with about("it was left as it is, for you to correct or delete"):
        has_token = stored.live is not None and bool(_token_in(stored.data, TOKEN_KEY))
    if TOKEN_KEY in stored.rotations and not has_token:
        context.report.warn(f"{ref}: its token was lost, so it gets a new one")
    # Nothing says whether the number has risen since this token was configured, so it counts as not having risen.
    adopts = has_token and TOKEN_KEY in stored.given_keys and not stored.rotations.get(TOKEN_KEY)
    if adopts and rotation:
        context.report.warn(f"the token from config_secret stays; to replace it, raise rotation above {rotation}")
    return Generated(_new_token_file, rotation, lambda _: has_token, adopts, saves_old=False)


def _new_token_file() -> bytes:
    return token_file("".join(secrets.choice(_ALPHABET) for _ in range(_LENGTH)))


def _has_token(stored: Stored, token: str) -> bool:
    try:
        return _token_in(stored.data, TOKEN_KEY) == token
    except Failure:
        return False


def _configured_field(stored: Stored, token: str, rotation: int) -> Given:
    if not _has_token(stored, token):
        return Given(token_file(token), overrides=True, rotation=rotation, is_new=stored.is_ours(TOKEN_KEY))
    # A number that is on record follows the task's. A first one is not worth a write to a Secret that is right.
    return Given(stored.data[TOKEN_KEY], overrides=True, rotation=rotation if stored.rotations.get(TOKEN_KEY) else 0)


def _token_in(data: Mapping[str, bytes], key: str) -> str:
    if key not in data:
        raise Failure(f"it has no key {key}; its keys are: {', '.join(sorted(data)) or 'none'}")
    with about(key):
        return read_token(data[key])


OPERATION = Operation(
    TokenSpec.parse_and_run,
    {
        "name": {"type": "str", "required": True},
        "secret_name": {"type": "str", "no_log": False},
        "config_secret": {"type": "str", "no_log": False},
        "rotation": {"type": "int", "default": 0},
        **options.ROTATE_BEFORE,
        **options.RESTART,
        **options.REVEAL,
        **options.STATE,
        **options.AFTER,
    },
    degraded_condition="AgentTokenControllerDegraded",
)


def _backup_policies(item: Params) -> list[BackupPolicy]:
    def is_due(stored: Stored, rotate_before: datetime | None) -> bool:
        return stored.is_due(TOKEN_KEY, item["rotation"], rotate_before) and TOKEN_KEY not in stored.given_keys

    return [BackupPolicy([secret_of(item)], check=_check_token, is_due=is_due)]


def _check_token(stored: Stored) -> None:
    if not read_token(stored.data.get(TOKEN_KEY, b"")):
        raise Failure("it holds no token")


def _credentials(stored: Stored, _item: Params) -> list[Credential]:
    reason = "it is from config_secret; change it there"
    return [write_once_credential(stored, key, reason if key in stored.given_keys else "") for key in stored.data]


FEATURE = Feature(
    role="scylla_agent",
    module="agent_token",
    operation=OPERATION,
    spec=TokenSpec,
    backup_policies=_backup_policies,
    credentials=_credentials,
    outlasts_teardown=True,
    runs_after_if_needed="generated_secrets",
    published=("source", "checksum", "rotated"),
)
