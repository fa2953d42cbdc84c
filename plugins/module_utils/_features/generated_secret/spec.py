"""The options of a generated Secret, parsed."""

from __future__ import annotations

from ..._input import names
from ..._input.failure import Failure
from ..._objects.resources import SECRET, Ref
from ..._secrets.rollout import workload_refs
from ..._secrets.rotation import check_settle
from ..._write.context import Context, Params
from .. import options
from ..feature import Footprint, Spec
from .derived import DockerConfigOf
from .fields import parse_fields
from .kinds import PreviousOf
from .login import LoginField
from .record import generated_record_of

PULL_TYPE = "kubernetes.io/dockerconfigjson"


def secret_of(params: Params) -> Ref:
    return SECRET.named(names.NAME.check(params["name"], "the Secret's name"), params["namespace"])


class SecretSpec(Spec):
    """One Secret with its fields."""

    def __init__(self, params: Params) -> None:
        super().__init__(params)
        self.ref = secret_of(params)
        if not params["fields"] and params["state"] == "present":
            raise Failure("fields is required, unless state is absent")
        self.fields = fields = parse_fields(params["fields"] or {}, self.ref)
        self.stored_fields = {key: field for key, field in fields.items() if not field.is_hidden}
        self.login = next((field for field in fields.values() if isinstance(field, LoginField)), None)
        self.owned = options.ownership(params)
        self.rotate_before = options.rotate_before(params)
        self.type = self._type()
        self.settle = check_settle(params["settle"])
        self.restarted = workload_refs(params["restart"], params["namespace"])
        # What each `from` field copies, and the Secrets of this cluster among those.
        self.sources = {key: field.source for key, field in fields.items() if field.source}
        self.local_sources = list(dict.fromkeys(each.secret for each in self.sources.values() if not each.connection))
        # There is a record only of values that can be lost.
        can_be_lost = self.login is not None or any(field.is_write_once for field in fields.values())
        self.has_record: bool = params["on_lost"] == "fail" and can_be_lost

    def footprint(self) -> Footprint:
        login = self.login
        records = [generated_record_of(self.ref)] if self.has_record else []
        elsewhere = [(each.connection, each.secret) for each in self.sources.values() if each.connection]
        return Footprint(
            [self.ref, *([login.users_secret, *login.accepted] if login else ())],
            [*records, *(self.local_sources if self.params["state"] == "present" else ()), *self.restarted],
            has_stages=bool(login or elsewhere),
            reads_elsewhere=elsewhere,
            credentials=[field.literal for field in self.fields.values() if field.literal and field.is_credential],
        )

    def conflict_key(self, _ref: Ref, /) -> object:
        """Return what each run puts back. Write-once fields are not part of that, so several items may add some."""
        enforced = {
            key: self.params["fields"][key]
            for key, field in self.fields.items()
            if not field.is_write_once and not isinstance(field, PreviousOf)
        }
        return [self.ref, self.type, enforced, options.metadata_in(self.params)]

    def run(self, context: Context) -> None:
        # Every playbook loads this file, and only those with such items pay for this import.
        from .converge import SecretRun, remove

        if self.params["state"] == "absent":
            remove(context, self)
        else:
            SecretRun(context, self).run()

    def _type(self) -> str:
        """Return the Secret's type. The kubelet ignores a pull secret of any other type than its own."""
        field = self.stored_fields.get(".dockerconfigjson")
        given = self.params["type"]
        if isinstance(field, DockerConfigOf) and given not in (None, PULL_TYPE):
            raise Failure(f"with the type {given}, no image would be pulled with .dockerconfigjson; leave out type")
        return str(given or (PULL_TYPE if field else "Opaque"))
