"""The option `service_account`: the objects that it stands for, finding them, and what its tokens say of themselves."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import Any, NamedTuple

from ..._client.api import selector
from ..._client.progress import in_parallel
from ..._input import names, times
from ..._input.failure import Failure, about
from ..._input.limits import whole_number
from ..._input.text import jwt_claims
from ..._manifests.declaration import Declaration
from ..._manifests.manifest import RBAC, Manifest, normalize
from ..._manifests.sets import ManifestSet, is_copy
from ..._manifests.targets import Target
from ..._objects.fieldsets import applied_by
from ..._objects.marks import CREDENTIAL_SINCE, PLACE, TOKEN_HOME, TOKEN_OF
from ..._objects.resources import BUILT_IN, SECRET, SERVICE_ACCOUNT, Object, Ref, annotations_of, dig, digest, place_of
from ..._write.context import Context, Params, connection_in
from ..._write.read import cluster_uid
from .. import options

ROLE_BINDING = BUILT_IN[f"{RBAC}/v1", "RoleBinding"]
CLUSTER_ROLE_BINDING = BUILT_IN[f"{RBAC}/v1", "ClusterRoleBinding"]

OPTIONS = {
    "connection": {"type": "dict", "required": True},
    "name": {"type": "str"},
    "namespace": {"type": "str"},
    "cluster_role": {"type": "str"},
    "namespaces": {"type": "list", "elements": "str"},
    "cluster_wide": {"type": "bool", "default": False},
    "days": {"type": "float", "default": 90},
    "expires": {"type": "bool", "default": True},
    "rotation": {"type": "int", "default": 0},
}


_DAY = 86400
_FEWEST_SECONDS = 600
_MOST_DAYS = 36500

# The capital keeps it apart from every set that a user can name.
SET_PREFIX = "Access."


class TokenGeneration(NamedTuple):
    """What the name of the Secret that tokens are bound to ends in."""

    rotation: int = 0
    # How often `rotate_before` has replaced the tokens since that rotation.
    replacements: int = 0

    @classmethod
    def of(cls, token_secret_name: str) -> TokenGeneration:
        found = re.search(r"-([0-9]+)(?:\.([0-9]+))?$", token_secret_name)
        return cls(*map(int, found.groups("0"))) if found else cls()

    def __str__(self) -> str:
        return f"{self.rotation}.{self.replacements}" if self.replacements else str(self.rotation)


@dataclass(frozen=True)
class Account:
    stored_in: Ref
    ref: Ref
    # None for the task's own cluster.
    connection: Params | None = field(repr=False)
    # Whether the item gives the account's name, and so means to share it with any other item that has it.
    is_named: bool
    cluster_role: str
    namespaces: Sequence[str]
    is_cluster_wide: bool
    # None for a token that lasts.
    seconds: int | None
    rotation: int
    rotate_before: datetime | None
    # An ID of the cluster that has the kubeconfig, since another may have a Secret of the same name.
    cluster_id: str = ""

    @property
    def item(self) -> str:
        """The name that tells this item's objects from those of others in the target."""
        return f"{names.shorten(f'{self.stored_in.namespace}.{self.stored_in.name}', 44)}.{self.cluster_id}"

    @property
    def bindings(self) -> list[Object]:
        """The manifests of its bindings.

        Another role or account gives other names, so the old stay until the new work.
        """
        name = f"operatorless:{self.item}:{digest([self.ref.identity, self.cluster_role])[:8]}"
        refs = [ROLE_BINDING.named(name, namespace) for namespace in self.namespaces]
        places = [CLUSTER_ROLE_BINDING.named(name)] if self.is_cluster_wide else refs
        return [{**ref.blank(), **self.grant} for ref in places]

    @property
    def rights(self) -> str:
        return rights_in(self.bindings)

    @property
    def grant(self) -> Object:
        """What each of its bindings says."""
        return {
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": self.cluster_role},
            "subjects": [{"kind": "ServiceAccount", "name": self.ref.name, "namespace": self.ref.namespace}],
        }

    def token_secret(self, generation: TokenGeneration) -> Ref:
        """Return the Secret that the tokens of this generation are bound to, and that revokes them when it goes."""
        suffix = digest([self.item, self.seconds is None])[:8]
        return SECRET.named(f"{names.shorten(self.ref.name, 200)}-token-{suffix}-{generation}", self.ref.namespace)


def rights_in(bindings: Iterable[Object]) -> str:
    """Return a digest of what the bindings grant, and where."""
    return digest(sorted({(each["roleRef"]["name"], each["metadata"].get("namespace") or "") for each in bindings}))


def with_cluster_id(account: Account, context: Context, stored: Object | None) -> Account:
    """Return the account with its `cluster_id`. The Secret remembers that, so no other address or rights change it."""
    cluster_id = annotations_of(stored).get(TOKEN_HOME, "")
    if not re.fullmatch(r"[0-9a-f]{8}", cluster_id):
        cluster_id = digest(cluster_uid(context.api) or context.api.url)[:8]
    return replace(account, cluster_id=cluster_id)


def credential_since(secret: Object | None) -> datetime | None:
    recorded = annotations_of(secret).get(CREDENTIAL_SINCE)
    with about(f"the annotation {CREDENTIAL_SINCE}"):
        return times.from_text(recorded) if recorded else None


def account_of(params: Params, stored_in: Ref) -> Account:
    given = params["service_account"]
    if params["cert_secret"] is not None:
        raise Failure("service_account takes the place of cert_secret; leave one out")
    with about("service_account"):
        name = names.NAME.check(given["name"] or params["secret_name"] or params["name"], "the name")
        namespace = names.NAMESPACE.check(given["namespace"] or stored_in.namespace, "the namespace")
        return Account(
            stored_in,
            SERVICE_ACCOUNT.named(name, namespace),
            connection_in(given["connection"]),
            bool(given["name"]),
            _cluster_role(given) if params["state"] == "present" else "",
            sorted({names.NAMESPACE.check(each, "the namespace to bind in") for each in given["namespaces"] or ()}),
            given["cluster_wide"],
            _seconds(given["days"]) if given["expires"] else None,
            whole_number(given["rotation"], "rotation"),
            options.rotate_before(params),
        )


def _cluster_role(given: Mapping[str, Any]) -> str:
    if given["cluster_wide"] and given["namespaces"]:
        raise Failure("it takes either namespaces or cluster_wide; leave one out")
    if not given["cluster_wide"] and given["namespaces"] is None:
        raise Failure("give namespaces, or cluster_wide: true; an empty list binds nothing")
    if not (given["cluster_wide"] or given["namespaces"]):
        return ""
    if not given["cluster_role"]:
        raise Failure("cluster_role is required, such as view or edit")
    return names.ANY_NAME.check(given["cluster_role"], "cluster_role")


def _seconds(days: float) -> int:
    if not _FEWEST_SECONDS <= days * _DAY <= _MOST_DAYS * _DAY:
        raise Failure(f"days must be from 0.007, which is ten minutes, to {_MOST_DAYS:,}; or set expires: false")
    return round(days * _DAY)


class Claims(NamedTuple):
    account_uid: str | None = None
    token_secret_name: str = ""
    # A token that lasts has none of these.
    token_secret_uid: str | None = None
    issued: datetime | None = None
    expires: datetime | None = None

    @property
    def is_due(self) -> bool:
        return bool(self.issued and self.expires and times.is_in_last_third(self.issued, self.expires))


def claims_of(token: str) -> Claims:
    """Return no claims for anything but a Kubernetes token."""
    try:
        claims = jwt_claims(token)
        if "exp" not in claims:
            prefix = "kubernetes.io/serviceaccount"
            return Claims(claims[f"{prefix}/service-account.uid"], str(claims[f"{prefix}/secret.name"]))
        issued, expires = (datetime.fromtimestamp(claims[name], timezone.utc) for name in ("iat", "exp"))
    except (ValueError, LookupError, TypeError, OverflowError, OSError):
        return Claims()
    account, token_secret = (dig(claims, "kubernetes.io", kind) for kind in ("serviceaccount", "secret"))
    return Claims(dig(account, "uid"), str(dig(token_secret, "name") or ""), dig(token_secret, "uid"), issued, expires)


def find_members(context: Context, account: Account) -> list[Ref]:
    """Return the accounts and bindings that the item has made."""
    manifest_set = ManifestSet(SET_PREFIX + account.item)
    declared = {account.ref.identity[1:], *((each["kind"], *place_of(each).split("/")) for each in account.bindings)}

    def is_original(ref: Ref, live: Object) -> bool:
        if ref.identity[1:] in declared or not ref.namespace:
            return True
        if (is_marked_as_copy := is_copy(manifest_set, live)) is not None:
            return not is_marked_as_copy
        return _fits_its_hash(context, manifest_set, account, ref, live)

    kinds = (SERVICE_ACCOUNT, ROLE_BINDING, CLUSTER_ROLE_BINDING)
    found = in_parallel(lambda kind: kind.by_ref(context.api.select(kind, None, manifest_set.label)), kinds)
    return [ref for each in found for ref in _originals(context, each, is_original)]


def find_token_secrets(context: Context, account: Account, members: Iterable[Ref]) -> dict[Ref, Object]:
    """Return the Secrets that the item's tokens are bound to. Those of release 1.1.0 are beside one of its accounts."""
    account_namespaces = {ref.namespace for ref in (account.ref, *members) if ref.resource == SERVICE_ACCOUNT}

    def is_original(ref: Ref, live: Object) -> bool:
        place = annotations_of(live).get(PLACE)
        return place == place_of(live) if place else ref.namespace in account_namespaces

    found = context.api.select(SECRET, None, selector({TOKEN_OF: account.item}))
    return _originals(context, SECRET.by_ref(found), is_original)


def _fits_its_hash(context: Context, manifest_set: ManifestSet, account: Account, ref: Ref, live: Object) -> bool:
    """Judge what release 1.1.0 applied. Its mark names no place, but its hash covers the namespace."""
    # Whoever has edited a field owns it now.
    unedited = account.grant if ref.resource == ROLE_BINDING else {}
    body = normalize({**unedited, **applied_by(manifest_set.manager, ref, live)})
    as_applied = replace(context, labels={}, annotations={})
    return Declaration(as_applied, manifest_set, Target(ref, Manifest(body))).is_reapplied(live)


def _originals(
    context: Context, found: Mapping[Ref, Object], is_original: Callable[[Ref, Object], bool]
) -> dict[Ref, Object]:
    originals = {ref: live for ref, live in found.items() if is_original(ref, live)}
    for ref in found.keys() - originals.keys():
        context.report.warn(f"{ref} has this item's marks, but seems to be a copy, so it stays; delete it if it can go")
    return originals
