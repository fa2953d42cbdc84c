"""The values of a manifest that follow a CA, such as a webhook's `caBundle`."""

from __future__ import annotations

import json

from .._failure import Failure, about
from .._input import pem
from .._input.text import to_base64
from .._objects.fieldsets import Path
from .._objects.marks import CA_FROM, CA_LABEL
from .._objects.metadata import NOT_YET_KNOWN, annotations_of, dig, labels_of, secret_data
from .._objects.resources import BUILT_IN, CRD, Object, Ref
from .._secrets.authority import authority_named, followed_bundle_of, trust_bundle
from .._task.context import Task
from .manifest import Fill

_API_SERVICE = BUILT_IN["apiregistration.k8s.io/v1", "APIService"]
_WEBHOOKS = [
    BUILT_IN["admissionregistration.k8s.io/v1", f"{verb}WebhookConfiguration"] for verb in ("Mutating", "Validating")
]
WITH_CA_BUNDLE = (*_WEBHOOKS, _API_SERVICE, CRD)


class Trust:
    """Gives the bundle of each CA, which it reads once. Make one only after reading the objects that are to get it."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._bundles: dict[Ref, str] = {}

    def __call__(self, ref: Ref) -> str:
        if ref not in self._bundles:
            with about(f"its CA, {ref}"):
                live = self._task.api.fresh(ref)
                self._bundles[ref] = trust_bundle(secret_data(live)) if live else self._followed(ref)
        return self._bundles[ref]

    @property
    def has_placeholder(self) -> bool:
        return NOT_YET_KNOWN in self._bundles.values()

    def _followed(self, ref: Ref) -> str:
        live = self._task.api.fresh(followed_bundle_of(ref))
        bundle = secret_data(live).get("ca.crt") if CA_LABEL in labels_of(live) else None
        return pem.as_pem(pem.certificates(bundle)) if bundle else self._placeholder(ref)

    def _placeholder(self, ref: Ref) -> str:
        problem = "does not exist; check its name, and if this is an item of installer, move it to workloads"
        if not self._task.check_mode:
            raise Failure(f"it {problem}, which runs after certificates")
        self._task.report.warn(f"{ref} {problem}. Check mode assumes that it will be there")
        return NOT_YET_KNOWN


def ca_bundle_fill(body: Object) -> Fill | None:
    """Return what fills the object's `caBundle` fields, if it has the annotation."""
    if CA_FROM not in annotations_of(body):
        return None
    with about(f"{body['kind']} {body['metadata']['name']}"):
        authority, paths = authority_named(annotations_of(body)[CA_FROM], CA_FROM), _ca_bundle_paths(body)
    return lambda trust: dict.fromkeys(paths, to_base64(trust(authority).encode()))


def _ca_bundle_paths(body: Object) -> list[Path]:
    resource, client = BUILT_IN.get((body["apiVersion"], body["kind"])), ("f:clientConfig", "f:caBundle")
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
