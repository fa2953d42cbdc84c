"""The role `generated_secrets`: a Secret of generated and literal values, for any application."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ansible.module_utils.parsing.convert_bool import boolean

from ..._input.failure import Failure
from ..._objects.marks import KEEPER
from ..._objects.resources import Object, Ref, annotations_of, dig
from ..._objects.stored import Stored
from ..._secrets.versions import SeenVersion, generations_of, later_than, login_versions_in_cluster
from ..._write.context import Context, Operation, Params
from .. import options
from ..backup_policy import Backup, BackupPolicy, FollowersBackupPolicy, Readings, live_of
from ..feature import Credential, Feature, ReportEntry, supplied_credentials, write_once_credential
from .fields import MODULE, SETTINGS, parse_fields
from .login import LoginBackupPolicy, LoginField, credentials_of_users
from .record import (
    entries_for,
    entries_of_record,
    extend_record,
    generated_record_of,
    listed_record,
    versions_in_record,
)
from .spec import SecretSpec, secret_of

OPERATION = Operation(
    SecretSpec.parse_and_run,
    {
        "name": {"type": "str", "required": True},
        "type": {"type": "str"},
        "fields": {"type": "dict"},
        "on_lost": {"type": "str", "choices": ["generate", "fail"], "default": "fail"},
        "wait_timeout": {"type": "float", "default": 60},
        **options.SETTLE,
        **options.ROTATE_BEFORE,
        **options.DELETE_WITH_OWNER,
        **options.RESTART,
        **options.REVEAL,
        **options.STATE,
        **options.AFTER,
    },
    withheld=("fields",),
    option_parents=dict.fromkeys(SETTINGS - options.SETTLE.keys(), "one of fields"),
)


@dataclass(frozen=True)
class _FieldsBackupPolicy(BackupPolicy):
    defaults: Collection[str] = ()
    login: LoginField | None = None

    def versions_to_restore(self, backup: Backup, ref: Ref, found: Readings, /) -> Sequence[Object]:
        """Return the versions with each `default` at its last value, even an empty one: it is left to its editors."""
        versions = backup.versions(ref.place)
        in_turn = [dig(each, "data") or {} for each in (*versions, live_of(found[ref]))]
        last = {key: data[key] for data in in_turn for key in self.defaults if key in data}
        return [
            {**each, "data": {key: last.get(key, value) for key, value in each["data"].items()}} for each in versions
        ]

    def later_than(self, context: Context, ref: Ref, saved: Stored, found: Readings, /) -> list[SeenVersion]:
        record = live_of(found[generated_record_of(ref)]) if self.records else listed_record(context, ref)
        seen_versions = versions_in_record(ref, record)
        login = self.login
        if login:
            # The password from before it had users.
            seen_versions += (
                each._replace(key=login.key) for each in login_versions_in_cluster(context, login.users_secret.place)
            )
        elsewhere = later_than(generations_of(saved), seen_versions)
        return [*super().later_than(context, ref, saved, found), *elsewhere]

    def after_restore(self, context: Context, restored: Mapping[Ref, Object], found: Readings, /) -> None:
        """Bring the record in line with what was put back. It goes back only if the user named a time or a cluster."""
        if self.records:
            for secret, snapshot in restored.items():
                saved = Stored({"metadata": {"annotations": snapshot["annotations"]}, "data": snapshot["data"]})
                entries = entries_for(saved, filter(saved.data.get, {*(self.generated_keys or ()), *self.defaults}))
                record = live_of(found[generated_record_of(secret)])
                live = live_of(found[secret])
                recorded = entries_of_record(record)
                news = {
                    key: entry
                    for key, entry in entries.items()
                    if key not in recorded or (entry != recorded[key] and not dig(live, "data", key))
                }
                if news:
                    extend_record(context, generated_record_of(secret), record, news, owned=None, may_go_back=True)


def _backup_policies(item: Params) -> list[BackupPolicy]:
    """Return what is backed up. This reads the options as they are, since one may await a report and fail to parse."""
    ref, fields = secret_of(item), item["fields"]
    if not fields:
        return [BackupPolicy([ref])]
    generated = [
        key
        for key, settings in fields.items()
        if (dig(settings, "generate") and not dig(settings, "users")) or dig(settings, "default")
    ]
    logins = (
        LoginField(ref, key, {name: each for name, each in settings.items() if each is not None})
        for key, settings in fields.items()
        if dig(settings, "users")
    )
    login = next(logins, None)
    together = [(key, of) for key, settings in fields.items() if isinstance(of := dig(settings, "previous_of"), str)]
    defaults = [key for key, settings in fields.items() if dig(settings, "default") is not None]
    records = [generated_record_of(ref)] if item["on_lost"] == "fail" and (generated or defaults or login) else []
    policy = _FieldsBackupPolicy(
        [ref],
        together,
        generated,
        declared_keys=[key for key, settings in fields.items() if not boolean(dig(settings, "hidden"), strict=False)],
        is_due=lambda stored, before: any(
            each.is_write_once and each.is_due(stored, before) for each in parse_fields(fields, ref).values()
        ),
        records=records,
        defaults=defaults,
        login=login,
    )
    return [policy, LoginBackupPolicy(login), FollowersBackupPolicy(ref)] if login else [policy]


def _credentials(stored: Stored, item: Params) -> list[Credential]:
    if annotations_of(stored.live).get(KEEPER) == MODULE:
        return credentials_of_users(stored)
    try:
        fields = parse_fields(item["fields"] or {}, secret_of(item))
    except Failure:
        # An option may await a report.
        fields = {}
    by_key = {}
    for key in stored.data:
        reason = fields[key].why_not_rotated if key in fields else "no field names it; if nothing uses it, delete it"
        if key not in stored.given_keys:
            by_key[key] = write_once_credential(stored, key, reason)
        elif reason:
            is_copy = key in fields and any(each.source for each in (fields[key], *fields[key].hidden_fields))
            by_key[key] = Credential(
                key, None, stored.made_at(key), why_not_rotated=reason, is_literal=True, may_be_copy=is_copy
            )
    for supplied in supplied_credentials(stored):
        by_key = {key: each for key, each in by_key.items() if not (each.is_literal and key.endswith(".crt"))}
        rotation = stored.rotations.get(supplied.key) if supplied.key in stored.write_once_keys else None
        by_key[supplied.key] = supplied._replace(rotation=rotation, may_be_copy=bool(stored.sources))
    return list(by_key.values())


def _concerns(entry: ReportEntry) -> Iterator[str]:
    if entry.get("pending") and not entry.get("stage", True):
        yield f"the copy {entry['name']} holds any rotation of its source: {entry['next_step']}"


FEATURE = Feature(
    role="generated_secrets",
    module="generated_secret",
    operation=OPERATION,
    spec=SecretSpec,
    backup_policies=_backup_policies,
    credentials=_credentials,
    outlasts_teardown=True,
    published=(
        "checksum",
        "generated",
        "rotated",
        "public_keys",
        "user",
        "rotation",
        "stage",
        "pending",
        "held",
        "next_step",
    ),
    concerns=_concerns,
)
