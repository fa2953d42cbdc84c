"""The Secrets that Giant Swarm, Cluster API, Flux and Argo CD read a cluster's credentials from, and writing them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from ..._input import names, pem, times
from ..._input.documents import dump, load_mapping
from ..._input.failure import Failure
from ..._input.text import decode, from_base64, to_base64
from ..._objects.resources import Object, Ref, controller_of, dig
from ..._objects.stored import Stored
from ..._secrets.keep import Kept, KeptSecret, keep_each
from ..._secrets.values import Fields, Given
from ..._write.context import Context
from ..._write.report import Action, Outcome

CLUSTER_API_TYPE = "cluster.x-k8s.io/secret"
CREDENTIAL_KEYS = ("kubeConfig", "value", "config")

MODULE = "kubeconfig_secret"
# Cluster API's, which adopts its cluster's kubeconfig and from then on renews it.
_CONTROL_PLANE = "KubeadmControlPlane"
# It replaces a kubeconfig whose certificate has less than this left.
_RENEWAL_TIME = timedelta(days=365) / 2


class Access(NamedTuple):
    """What it takes to reach a cluster. `authority`, `certificate` and `key` are PEM."""

    name: str
    organization: str | None
    server: str
    authority: str
    certificate: str = ""
    key: str = ""
    token: str = ""
    server_name: str = ""
    # The only ones that it may use, if it is confined.
    namespaces: Sequence[str] = ()
    proxy: str = ""


class Layout(NamedTuple):
    type: str
    labels: dict[str, str | None]
    data: dict[str, str]


class StoredCredential(NamedTuple):
    """The data key that holds a login, and its certificate in PEM or its token. Each is empty if there is none."""

    key: str = ""
    certificate: str = ""
    token: str = ""


def stored_credential(data: Mapping[str, bytes]) -> StoredCredential:
    key = next((key for key in CREDENTIAL_KEYS if data.get(key)), "")
    try:
        document = load_mapping(data[key]) if key else {}
        users = document.get("users")
        user = dig(users[0], "user") if users and isinstance(users, list) else None
        encoded = dig(user, "client-certificate-data") or dig(document, "tlsClientConfig", "certData") or ""
        token = dig(user, "token") or document.get("bearerToken") or ""
        return StoredCredential(key, decode(from_base64(str(encoded))), str(token))
    except Failure:
        return StoredCredential(key)


def have_same_meaning(first: bytes, second: bytes) -> bool:
    """Compare two kubeconfigs, or two of Argo CD's configs, whatever their indentation and empty fields."""
    try:
        return first == second or bool(_meaning(load_mapping(first)) == _meaning(load_mapping(second)))
    except Failure:
        return False


def _meaning(value: Any, field: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _meaning(item, key) for key, item in value.items() if item}
    if isinstance(value, list):
        return [_meaning(item) for item in value]
    return pem.contents(from_base64(value)) if field.endswith(("-data", "Data")) else value


def _giantswarm(access: Access) -> Layout:
    labels = {"cluster": access.name, "organization": access.organization, "service-type": "managed"}
    entry = f"giantswarm-{access.name}"
    kubeconfig = _kubeconfig(access, entry, f"{entry}-user", f"{entry}-context")
    return Layout("Opaque", {f"giantswarm.io/{key}": text for key, text in labels.items()}, {"kubeConfig": kubeconfig})


def _cluster_api(access: Access) -> Layout:
    return Layout(CLUSTER_API_TYPE, {"cluster.x-k8s.io/cluster-name": access.name}, _flux(access).data)


def _flux(access: Access) -> Layout:
    name = access.name
    return Layout("Opaque", {}, {"value": _kubeconfig(access, name, f"{name}-admin", f"{name}-admin@{name}")})


def _argocd(access: Access) -> Layout:
    material = {"caData": access.authority, "certData": access.certificate, "keyData": access.key}
    tls = _filled({**{field: _base64(text) for field, text in material.items()}, "serverName": access.server_name})
    config = {
        **_filled({"bearerToken": access.token, "proxyUrl": access.proxy}),
        "tlsClientConfig": {"insecure": False, **tls},
    }
    data = {"name": access.name, "server": access.server, "config": json.dumps(config)}
    data.update(_filled({"namespaces": ",".join(access.namespaces)}))
    return Layout("Opaque", {"argocd.argoproj.io/secret-type": "cluster"}, data)


def _kubeconfig(access: Access, cluster: str, user: str, context: str) -> str:
    endpoint = {"server": access.server, "certificate-authority-data": _base64(access.authority)}
    route = {"tls-server-name": access.server_name, "proxy-url": access.proxy}
    credential = {"client-certificate-data": _base64(access.certificate), "client-key-data": _base64(access.key)}
    place = {"namespace": access.namespaces[0]} if len(access.namespaces) == 1 else {}
    return dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": cluster, "cluster": _filled({**endpoint, **route})}],
            "users": [{"name": user, "user": _filled({**credential, "token": access.token})}],
            "contexts": [{"name": context, "context": {"cluster": cluster, "user": user, **place}}],
            "current-context": context,
            "preferences": {},
        }
    )


def _filled(fields: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in fields.items() if text}


def _base64(text: str) -> str:
    return to_base64(text.encode())


FORMATS: dict[str, Callable[[Access], Layout]] = {
    "giantswarm": _giantswarm,
    "cluster_api": _cluster_api,
    "flux": _flux,
    "argocd": _argocd,
}
DATA_KEYS = ("kubeConfig", "value", "name", "server", "config", "namespaces")


def store(
    context: Context, ref: Ref, live: Object | None, layout_for: Callable[[Stored], Layout], marks: Mapping[str, str]
) -> Kept | None:
    """Write the layout, with `marks` if the data is new. None if that fails. `layout_for` is asked after each race."""
    layout = layout_for(Stored(None))
    secret = KeptSecret(
        ref.name,
        lambda stored: _fields(stored, layout_for(stored)),
        layout.type,
        labels=names.fitting_labels(layout.labels),
        annotations_when_data_changes=lambda: marks,
        may_change_type=True,
        keeper=MODULE,
    )
    return keep_each(context, [(secret, live)]).get(ref.name)


def _fields(stored: Stored, layout: Layout) -> Fields:
    """Return the layout's data. A stored value that means the same stays, and another format's kubeconfig goes."""
    wanted = {key: text.encode() for key, text in layout.data.items()}
    # Giant Swarm's later releases keep a second copy there, which must not go stale.
    if "kubeConfig" in wanted and "value" in stored.data:
        wanted["value"] = wanted["kubeConfig"]
    right = {key: stored.data[key] for key in wanted if have_same_meaning(stored.data.get(key, b""), wanted[key])}
    given = {key: Given(value, saves_old=key in CREDENTIAL_KEYS) for key, value in {**wanted, **right}.items()}
    return {"kubeConfig": None, "value": None, **given}


def is_adopted(live: Object | None) -> bool:
    return bool(dig(controller_of(live), "kind") == _CONTROL_PLANE)


def may_replace_adopted(context: Context, live: Object | None, not_after: datetime | None) -> bool:
    """Say whether the task may change the adopted Secret, and the control plane would let its certificate stand."""
    is_allowed = context.take_over or (
        context.owner is not None and context.owner.uid == dig(controller_of(live), "uid")
    )
    return is_allowed and (not_after is None or not_after - times.now() > _RENEWAL_TIME)


def leave_adopted(context: Context, ref: Ref, live: Object | None, action: Action) -> None:
    context.report.record([Outcome(ref, action)])
    context.report.warn(
        f"{ref} stays as it is, because {_CONTROL_PLANE} {dig(controller_of(live), 'name')} controls and renews it; "
        "for a kubeconfig of your own, set secret_name"
    )
