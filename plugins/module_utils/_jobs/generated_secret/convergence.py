"""Brings the Secret, its record, its consumers and any login to what the item says."""

from __future__ import annotations

from collections.abc import Container, Mapping

from ..._failure import Failure
from ..._objects.metadata import NOT_YET_KNOWN, dig, secret_data
from ..._objects.stored import Stored, digests_of
from ..._rollout.restart import read_consumers, restart_consumers, workload_refs
from ..._rollout.stages import report_pending
from ..._secrets.discard import SET_DELETE_WITH_OWNER, warn_if_collectable
from ..._secrets.keep import Kept, KeptSecret, keep
from ..._secrets.logins import Logins
from ..._secrets.supplied_tls import report_supplied_certificates
from ..._secrets.values import Fields, Given
from ..._task.context import Task
from ..._task.operation import Params
from .. import options
from .copies import Copied, Copying
from .declared import (
    PULL_TYPE,
    declared_fields,
    has_record,
    login_in,
    secret_of,
    secret_type,
    sources_of,
    stored_fields,
)
from .derived import DockerConfigOf, PublicKeyOf
from .fields import wanted_values
from .following import Following
from .kinds import Attempt
from .login.fields import TwoUsers, UserOf
from .login.origin import check_user_stays
from .login.rotation import Rotation, Timing
from .login.store import Store, record_key
from .losses import Losses
from .record import Recorded


class Convergence:
    def __init__(self, params: Params, task: Task) -> None:
        self._params = params
        self._task = task
        self._ref = secret_of(params)
        self._fields = declared_fields(params)
        self._rotate_before = options.rotate_before(params)
        self._owned = options.ownership(params)
        self._workloads = read_consumers(task, workload_refs(params["restart"], task.namespace))
        self._losses = Losses(
            task, self._ref, self._fields, self._rotate_before, must_fail=has_record(params, self._fields)
        )
        self._type = secret_type(params, self._fields)
        self._rotation: Rotation | None = None
        self._copied = Copied({}, {}, {}, (), {})
        self._sources = {key: field.source for key, field in self._fields.items() if field.source}
        self._following = Following(task, self._ref)
        task.report.public_keys.update(
            (self._ref, key) for key, field in self._fields.items() if not field.is_credential
        )

    def run(self) -> None:
        if login := login_in(self._fields):
            self._rotate(login)
        else:
            self._keep({})
        self._following.conclude(self._params["settle"], self._params["wait_timeout"])

    def _rotate(self, login: TwoUsers) -> None:
        task, params = self._task, self._params
        user_key = next((key for key, field in self._fields.items() if isinstance(field, UserOf)), None)
        settle = params["settle"] if login.settle is None else login.settle
        timing = Timing(self._rotate_before, settle, params["wait_timeout"])
        self._rotation = rotation = Rotation(task, login, Store(task, login, user_key, self._losses), timing)
        rotation.run(
            lambda: self._keep({record_key(login): Recorded(rotation.state.generation, rotation.state.rotation)})
        )
        self._report_new_password(login.key)
        if rotation.state.stage:
            report_pending(task, rotation.state.stage)

    def _keep(self, also_recorded: Mapping[str, Recorded]) -> None:
        """Converge the Secret, its record and its consumers."""
        task, sources = self._task, sources_of(self._fields)
        task.api.remember(sources)
        secret = KeptSecret(
            self._ref.name,
            self._wanted,
            self._type,
            annotations_when_generated=lambda: {**self._copied.rotations, **self._losses.annotations},
            owned=self._owned,
            copied_from=[*sources, *([login.home] if (login := login_in(self._fields)) else ())],
            login_marks=self._login_marks,
            copied_digests=self._copied_digests,
        )
        kept = keep(task, secret)
        if self._owned is None:
            warn_if_collectable(task, {self._ref: kept.live}, SET_DELETE_WITH_OWNER)
        self._losses.conclude(Stored(kept.live), kept.generated, also_recorded, owned=self._owned)
        self._report(kept, restart_consumers(task, kept, self._workloads))

    def _wanted(self, stored: Stored) -> Fields:
        self._check_type(stored)
        self._losses.check(stored)
        hidden = [key for key, field in self._fields.items() if field.is_hidden and field.source]
        wanted = self._worked_out(stored, hidden)
        # Only what is made of a hidden copy shows that its source has changed, and so has to be read with care.
        if hidden and _has_news(wanted, stored):
            wanted = self._worked_out(stored, ())
        while self._following.register(self._sources, self._copied, stored, has_news=_has_news(wanted, stored)):
            wanted = self._worked_out(stored, ())
        return wanted

    def _worked_out(self, stored: Stored, unnoticed: Container[str]) -> Fields:
        self._copied = Copying(self._task, self._ref, stored, unnoticed, self._params["wait_timeout"]).copied(
            self._sources
        )
        login = self._rotation.present_after(stored) if self._rotation else None
        attempt = Attempt(
            self._task,
            stored,
            self._fields,
            self._rotate_before,
            self._copied.values,
            self._losses.lowest_generations,
            login,
        )
        wanted = wanted_values(attempt)
        self._task.report.mask.add(attempt.data[key] for key, field in self._fields.items() if field.is_credential)
        if login is None:
            check_user_stays(stored, attempt.data)
        return wanted

    def _check_type(self, stored: Stored) -> None:
        if self._type == PULL_TYPE and (present := dig(stored.live, "type") or PULL_TYPE) != PULL_TYPE:
            is_login = isinstance(self._fields.get(".dockerconfigjson"), DockerConfigOf)
            raise Failure(
                f"it has the type {present}, which cannot change, so no image would be pulled with it; give the pull "
                f"secret a name of its own{'' if is_login else f', or if it is not for pulls, set type: {present}'}"
            )

    def _copied_digests(self) -> dict[str, str]:
        """A CA's rotation waits for its copies, and cannot look into these. No password can be guessed from one."""
        return digests_of(
            (source.secret, source.key, self._copied.values[key])
            for key in self._copied.of_a_ca
            if (source := self._fields[key].source)
            and source.key.endswith((".crt", ".pem", ".p12") if self._fields[key].is_hidden else ".p12")
        )

    def _login_marks(self) -> tuple[Logins, str]:
        own, state = self._rotation.marks() if self._rotation else ({}, "")
        return {**self._copied.logins, **self._following.marks, **own}, state

    def _report_new_password(self, key: str) -> None:
        report = self._task.report
        outcome = next(each for each in report.outcomes if each.ref == self._ref)
        before, after = secret_data(outcome.before).get(key), secret_data(outcome.after).get(key)
        if before != after:
            for name in ("generated", "rotated") if before else ("generated",):
                report.values[name] = sorted({*report.values[name], key})

    def _report(self, kept: Kept, checksum: str | None) -> None:
        task, values = self._task, self._task.report.values
        values.update(generated=sorted(kept.generated), rotated=sorted(kept.rotated), checksum=checksum)
        stored = stored_fields(self._fields)
        if public := [key for key, field in stored.items() if isinstance(field, PublicKeyOf)]:
            values["public_keys"] = {key: kept.data.get(key, b"").decode() or NOT_YET_KNOWN for key in public}
        report_supplied_certificates(task, task.report.outcomes)
        options.reveal(self._params, task, stored, kept.data)


def _has_news(wanted: Fields, stored: Stored) -> bool:
    return any(isinstance(each, Given) and each.value != stored.data.get(key) for key, each in wanted.items())
