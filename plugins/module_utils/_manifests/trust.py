"""The values in a set's objects that follow a CA: `caBundle` fields, and the CAs of the node-ca DaemonSet."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from .._input import pem
from .._input.failure import Failure, about
from .._input.text import to_base64
from .._objects.fieldsets import Path, applied_by, entries_of, fields_of, has_values, set_of, value_at, with_values
from .._objects.marks import CA_FROM, CA_LABEL, CERTIFICATES_DIGEST, REGISTRY_CAS
from .._objects.resources import (
    BUILT_IN,
    CONFIG_MAP,
    CRD,
    NOT_YET_KNOWN,
    Object,
    Ref,
    annotations_of,
    dig,
    is_being_deleted,
    labels_of,
    secret_data,
    with_metadata,
)
from .._objects.stored import json_annotation, read_json_annotation
from .._secrets.certificates import authority_named, followed_bundle_of, trust_bundle
from .._write.change import Change
from .._write.context import Context
from .._write.guards import check_may_change
from .._write.report import Outcome
from .manifest import Fill, Manifest

_API_SERVICE = BUILT_IN["apiregistration.k8s.io/v1", "APIService"]
_WEBHOOKS = [
    BUILT_IN["admissionregistration.k8s.io/v1", f"{verb}WebhookConfiguration"] for verb in ("Mutating", "Validating")
]
WITH_CA_BUNDLE = (*_WEBHOOKS, _API_SERVICE, CRD)

VOLUME = "certificates"
_POD = ("f:spec", "f:template", "f:spec")
CONFIG_MAP_SOURCE = (*_POD, "f:volumes", f'k:{{"name":"{VOLUME}"}}', "f:configMap")
DIGEST_PATHS = (
    ("f:spec", "f:template", "f:metadata", "f:annotations", f"f:{CERTIFICATES_DIGEST}"),
    (*_POD, "f:containers", 'k:{"name":"node-ca"}', "f:env", 'k:{"name":"DIGEST"}', "f:value"),
)


def set_that_declares(live: Object, annotation: str) -> str | None:
    """Return the field manager of the set that gave the object this annotation."""
    place = ("f:metadata", "f:annotations", f"f:{annotation}")
    sets = (entry for entry in entries_of(live) if set_of(entry) and dig(fields_of(entry), *place) is not None)
    return next((entry["manager"] for entry in sets), None)


class Refill(Change):
    """Applies, as the set, all that it owns with the new values. So no field changes hands, and its hash still holds.

    `values_for` gets the set's part after each read of the object, so that no slow run puts back an older value.
    """

    def __init__(
        self, context: Context, ref: Ref, live: Object, manager: str, values_for: Callable[[Object], Mapping[Path, str]]
    ) -> None:
        super().__init__(context, ref, live)
        self._manager = manager
        self._values_for = values_for
        self._values: Mapping[Path, str] = {}

    def is_needed(self, live: Object | None) -> bool:
        if live is None or is_being_deleted(live):
            return False
        self._values = self._values_for(applied_by(self._manager, self.ref, live))
        return not has_values(live, self._values)

    def carry_out(self, live: Object | None) -> Object | None:
        if live is None:
            return None
        check_may_change(self.context, self.ref, live)
        owned = with_values(applied_by(self._manager, self.ref, live), self._values)
        preconditions = {field: live["metadata"][field] for field in ("uid", "resourceVersion")}
        body = {**owned, "metadata": {**owned["metadata"], **preconditions}}
        after = self.write(
            lambda dry_run: self.api.apply(self.ref, body, self._manager, dry_run=dry_run),
            lambda: with_values(live, self._values),
        )
        self.changed = True
        return after


class Trust:
    """Gives the bundle of each CA, which it reads once. Make one only after reading the objects that are to get it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._bundles: dict[Ref, str] = {}

    def __call__(self, ref: Ref) -> str:
        if ref not in self._bundles:
            with about(f"its CA, {ref}"):
                live = self._context.api.fresh(ref)
                self._bundles[ref] = trust_bundle(secret_data(live)) if live else self._followed(ref)
        return self._bundles[ref]

    @property
    def has_placeholder(self) -> bool:
        return NOT_YET_KNOWN in self._bundles.values()

    def _followed(self, ref: Ref) -> str:
        live = self._context.api.fresh(followed_bundle_of(ref))
        bundle = secret_data(live).get("ca.crt") if CA_LABEL in labels_of(live) else None
        return pem.as_pem(pem.certificates(bundle)) if bundle else self._placeholder(ref)

    def _placeholder(self, ref: Ref) -> str:
        problem = "does not exist; check its name, and if this is an item of installer, move it to workloads"
        if not self._context.check_mode:
            raise Failure(f"it {problem}, which runs after certificates")
        self._context.report.warn(f"{ref} {problem}. Check mode assumes that it will be there")
        return NOT_YET_KNOWN


def ca_bundle_fill(body: Object) -> Fill | None:
    """Return what fills the object's `caBundle` fields, if it has the annotation."""
    if CA_FROM not in annotations_of(body):
        return None
    with about(f"{body['kind']} {body['metadata']['name']}"):
        authority = authority_named(annotations_of(body)[CA_FROM], CA_FROM)
        paths = _ca_bundle_paths(body)
    # No lambda, since a parsed item is pickled.
    return partial(_bundle_at, paths, authority)


def _bundle_at(paths: list[Path], authority: Ref, trust: Callable[[Ref], str]) -> dict[Path, str]:
    return dict.fromkeys(paths, to_base64(trust(authority).encode()))


def _ca_bundle_paths(body: Object) -> list[Path]:
    resource = BUILT_IN.get((body["apiVersion"], body["kind"]))
    client = ("f:clientConfig", "f:caBundle")
    if resource in _WEBHOOKS and (webhooks := body.get("webhooks")) and isinstance(webhooks, list):
        return [("f:webhooks", f"k:{json.dumps({'name': dig(each, 'name')})}", *client) for each in webhooks]
    if resource == _API_SERVICE:
        return [("f:spec", "f:caBundle")]
    if resource == CRD and dig(body, "spec", "conversion", "webhook", "clientConfig"):
        return [("f:spec", "f:conversion", "f:webhook", *client)]
    raise Failure(
        f"{CA_FROM} is for a webhook configuration, an APIService, or a CRD with a conversion webhook; "
        "a patch has to name the webhooks too"
    )


def digest(data: Mapping[str, str]) -> str:
    """Return the hash of the CAs that the script also computes from its volume."""
    return hashlib.sha256("".join(f"{key}\n{data[key]}" for key in sorted(data)).encode()).hexdigest()


def following(config_map: Manifest, authorities: Mapping[str, str]) -> Manifest:
    return replace(config_map, fill=lambda trust: _data_values(_bundles(authorities, trust)))


def rolling(daemon_set: Manifest, data: Mapping[str, str], authorities: Mapping[str, str]) -> Manifest:
    body = with_metadata(daemon_set.body, {}, {REGISTRY_CAS: json_annotation(authorities)})
    return replace(daemon_set, body=body, fill=lambda trust: _digest_values({**data, **_bundles(authorities, trust)}))


def followed_by(daemon_set: Object, authority: Ref) -> dict[str, str]:
    """Return the keys that follow this CA, with its name."""
    authorities = read_json_annotation(daemon_set, REGISTRY_CAS, str)
    return {key: name for key, name in authorities.items() if name == authority.place}


def refill_nodes(context: Context, ref: Ref, live: Object, authority: Ref) -> list[Outcome]:
    """Renew the ConfigMap, and then the digest that makes the pods roll."""
    manager = set_that_declares(live, REGISTRY_CAS)
    source = value_at(live, CONFIG_MAP_SOURCE)
    if not (manager and source):
        return []
    config_map = CONFIG_MAP.named(source["name"], ref.namespace)
    found = context.api.get(config_map)
    if found is None:
        context.report.fail_object(ref, f"its {config_map} is missing; run the role registry_trust first")
        return []

    def new_data(_live: Object) -> dict[Path, str]:
        return _data_values(_bundles(followed_by(live, authority), Trust(context)))

    first = Refill(context, config_map, found, manager, new_data).run()

    def new_digest(_live: Object) -> dict[Path, str]:
        data = dig(context.api.fresh(config_map), "data") or {}
        return _digest_values({item["key"]: data.get(item["key"], "") for item in source.get("items", ())})

    return [first] if first.error else [first, Refill(context, ref, live, manager, new_digest).run()]


def _bundles(authorities: Mapping[str, str], trust: Callable[[Ref], str]) -> dict[str, str]:
    return {key: trust(authority_named(name, "ca_from")) for key, name in authorities.items()}


def _data_values(data: Mapping[str, str]) -> dict[Path, str]:
    return {("f:data", f"f:{key}"): bundle for key, bundle in data.items()}


def _digest_values(data: Mapping[str, str]) -> dict[Path, str]:
    return dict.fromkeys(DIGEST_PATHS, digest(data))
