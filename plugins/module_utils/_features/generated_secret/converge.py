"""Brings the Secret, its record, its consumers and any login to what the item says, or removes them."""

from __future__ import annotations

from collections.abc import Container, Hashable, Mapping

from ..._input.failure import Failure
from ..._objects.marks import DECLARED, LOGIN_STATE
from ..._objects.mask import is_credential
from ..._objects.resources import NOT_YET_KNOWN, Ref, annotations_of, dig, secret_data
from ..._objects.stored import Stored, digests_of
from ..._secrets.certificates import report_supplied_certificates
from ..._secrets.keep import SET_DELETE_WITH_OWNER, Kept, KeptSecret, discard, keep, secret_removal, warn_if_collectable
from ..._secrets.rollout import read_consumers, restart_consumers
from ..._secrets.values import Fields, Given
from ..._secrets.versions import Logins, logins_in
from ..._write.change import run_or_stop
from ..._write.context import Context
from ..._write.edit import ensure_namespace
from ..._write.read import read, read_all
from ..._write.report import Outcome
from .. import options
from .copies import KEEPERS_KEYS, Copied, SourceReader
from .derived import DockerConfigOf, PublicKeyOf
from .fields import MODULE, compute_fields
from .followers import CopyRegistration, registration_of
from .kinds import Evaluation, Field
from .login import LoginField, UserOf, check_user_stays
from .record import Losses, Recorded, delete_record
from .rotation import LoginRotation, LoginStore, Timing
from .spec import PULL_TYPE, SecretSpec


class SecretRun:
    """One run of an item. It reads the sources of copies, works out the fields, and hands those to `keep`."""

    def __init__(self, context: Context, spec: SecretSpec) -> None:
        self._context = context
        self._spec = spec
        self._ref = spec.ref
        self._fields = spec.fields
        self._timeout: float = spec.params["wait_timeout"]
        self._workloads = read_consumers(context, spec.restarted)
        self._losses = Losses(context, spec.ref, spec.fields, spec.rotate_before, must_fail=spec.has_record)
        self._made: dict[Hashable, bytes] = {}
        self._rotation: LoginRotation | None = None
        self._copied = Copied({}, {}, {}, (), {})
        self._registration = CopyRegistration(context, self._ref)
        context.report.unmasked_keys.update((self._ref, key) for key, field in self._fields.items() if field.is_public)

    def run(self) -> None:
        if login := self._spec.login:
            self._rotate(login)
        else:
            self._keep({})
        self._registration.conclude(self._spec.settle, self._timeout)

    def _rotate(self, login: LoginField) -> None:
        context, spec = self._context, self._spec
        user_key = next((key for key, field in self._fields.items() if isinstance(field, UserOf)), None)
        timing = Timing(spec.rotate_before, spec.settle if login.settle is None else login.settle, self._timeout)
        store = LoginStore(context, login, user_key, self._losses)
        self._rotation = LoginRotation(context, login, store, timing, self._keep)
        ensure_namespace(context)
        self._rotation.run()
        self._report_new_password(login.key)

    def _keep(self, also_recorded: Mapping[str, Recorded]) -> None:
        """Converge the Secret, its record and its consumers."""
        context, spec = self._context, self._spec
        context.api.cache(spec.local_sources)
        secret = KeptSecret(
            self._ref.name,
            self._desired_fields,
            spec.type,
            annotations_when_data_changes=lambda: {**self._copied.rotations, **self._losses.annotations},
            owned=spec.owned,
            copied_from=[*spec.local_sources, *([spec.login.users_secret] if spec.login else ())],
            login_marks=self._login_marks,
            copied_digests=self._copied_digests,
        )
        kept = keep(context, secret)
        if spec.owned is None:
            warn_if_collectable(context, {self._ref: kept.live}, SET_DELETE_WITH_OWNER)
        self._losses.conclude(Stored(kept.live), kept.generated, also_recorded, owned=spec.owned)
        self._report(kept, restart_consumers(context, kept, self._workloads))

    def _desired_fields(self, stored: Stored) -> Fields:
        self._check_type(stored)
        self._losses.check(stored)
        hidden = [key for key, field in self._fields.items() if field.is_hidden and field.source]
        wanted = self._computed(stored, hidden)
        # Only what is made of a hidden copy shows that its source has changed, and so has to be read with care.
        if hidden and _has_changes(wanted, stored):
            wanted = self._computed(stored, ())
        while self._registration.register(
            self._spec.sources, self._copied, stored, has_changes=_has_changes(wanted, stored)
        ):
            wanted = self._computed(stored, ())
        return wanted

    def _computed(self, stored: Stored, hidden_keys: Container[str]) -> Fields:
        reader = SourceReader(self._context, self._ref, stored, hidden_keys, self._timeout)
        self._copied = reader.copied(self._spec.sources)
        login = self._rotation.present_after(stored) if self._rotation else None
        evaluation = Evaluation(
            self._context,
            stored,
            self._fields,
            self._spec.rotate_before,
            self._copied.values,
            self._losses.lowest_generations,
            self._made,
            login,
        )
        wanted = compute_fields(evaluation)
        self._context.report.mask.add(
            evaluation.data[key]
            for key, field in self._fields.items()
            if field.is_credential or (not field.is_public and is_credential(key, evaluation.data[key]))
        )
        if login is None:
            check_user_stays(stored, evaluation.data)
        return wanted

    def _check_type(self, stored: Stored) -> None:
        if self._spec.type == PULL_TYPE and (present := dig(stored.live, "type") or PULL_TYPE) != PULL_TYPE:
            is_docker_config = isinstance(self._fields.get(".dockerconfigjson"), DockerConfigOf)
            other_way = "" if is_docker_config else f", or if it is not for pulls, set type: {present}"
            raise Failure(
                f"it has the type {present}, which cannot change, so no image would be pulled with it; give the pull "
                f"secret a name of its own{other_way}"
            )

    def _copied_digests(self) -> dict[str, str]:
        """Return a digest of each copied keystore or hidden certificate, since a CA's rotation cannot look into those.

        No password can be guessed from one.
        """
        return digests_of(
            (source.secret, source.key, self._copied.values[key])
            for key in self._copied.of_a_ca
            if (source := self._fields[key].source)
            and source.key.endswith((".crt", ".pem", ".p12") if self._fields[key].is_hidden else ".p12")
        )

    def _login_marks(self) -> tuple[Logins, str]:
        own, state = self._rotation.marks() if self._rotation else ({}, "")
        return {**self._copied.logins, **self._registration.marks, **own}, state

    def _report_new_password(self, key: str) -> None:
        report = self._context.report
        outcome = next(each for each in report.outcomes if each.ref == self._ref)
        before = secret_data(outcome.before).get(key)
        after = secret_data(outcome.after).get(key)
        if before != after:
            for name in ("generated", "rotated") if before else ("generated",):
                report.values[name] = sorted({*report.values[name], key})

    def _report(self, kept: Kept, checksum: str | None) -> None:
        context, values = self._context, self._context.report.values
        values.update(generated=sorted(kept.generated), rotated=sorted(kept.rotated), checksum=checksum)
        fields = self._spec.stored_fields
        if public := [key for key, field in fields.items() if isinstance(field, PublicKeyOf)]:
            values["public_keys"] = {key: kept.data.get(key, b"").decode() or NOT_YET_KNOWN for key in public}
        report_supplied_certificates(context, context.report.outcomes)
        options.reveal(self._spec.params, context, fields, kept.data)


def _has_changes(wanted: Fields, stored: Stored) -> bool:
    return any(isinstance(each, Given) and each.value != stored.data.get(key) for key, each in wanted.items())


def remove(context: Context, spec: SecretSpec) -> None:
    ref, declared = spec.ref, spec.stored_fields

    def own_keys(stored: Stored) -> list[str]:
        """Return the keys that may be deleted. Without fields that is all, except what is plainly another module's."""
        is_marked = DECLARED in annotations_of(stored.live)
        theirs = [] if is_marked else [key for key in stored.data if key in KEEPERS_KEYS and key not in declared]
        if theirs and not (context.take_over or context.is_teardown):
            raise Failure(f"it belongs to the module {KEEPERS_KEYS[theirs[0]]}; use another Secret, or set take_over")
        if declared:
            return [*declared, *stored.rotations, *stored.given_keys]
        return [key for key in stored.data if key not in theirs]

    context.api.cache([ref])
    # First, since only the copy says that it has registered.
    _leave_sources(context, ref, spec.fields)
    outcome = discard(context, ref.name, "", own_keys)
    login = spec.login
    if login:
        _remove_login(context, login, is_kept=outcome.action == "kept")
    elif LOGIN_STATE in annotations_of(outcome.before):
        context.report.warn(f"the Secrets of the users of {ref} stay; to delete them too, give its fields")
    if outcome.action != "kept":
        delete_record(context, ref)


def _leave_sources(context: Context, ref: Ref, fields: Mapping[str, Field]) -> None:
    """Take the copy out of the records in other clusters. One that someone has deleted may still be in them."""
    live = read(context, ref)
    # The users' own Secret has such a mark too, but it has a keeper.
    is_known = ref.place in logins_in([live]) and MODULE not in annotations_of(live).values()
    if is_known and not fields:
        raise Failure(f"{ref} would go on holding the rotations of its source in another cluster; give its fields")
    if is_known or not live:
        for key, field in fields.items():
            if field.source and field.source.connection:
                try:
                    registration_of(context, ref, key, field.source).leave(is_known=is_known)
                except Failure as failure:
                    if is_known:
                        raise
                    context.report.warn(f"{ref} is gone, but may still hold the rotations of its source: {failure}")


def _remove_login(context: Context, login: LoginField, *, is_kept: bool) -> None:
    """Delete the Secrets `NAME-accepted`, and then `NAME-users`.

    With `is_kept`, the item's own Secret stays, and so do these. One that is not this login's always stays.
    """
    for ref, live in read_all(context, [*login.accepted, login.users_secret]).items():
        if live and (is_kept or login.users_secret.place not in logins_in([live])):
            context.report.record([Outcome(ref, "kept")])
        else:
            run_or_stop(context, secret_removal(context, ref, live, MODULE, lambda stored: stored.marked_keys))
