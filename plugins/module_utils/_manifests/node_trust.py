"""The part of the node-ca DaemonSet and its ConfigMap that follows a CA. Its set or the CA's rotation fills it in."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace

from .._objects.fieldsets import Path, value_at
from .._objects.marks import CERTIFICATES_DIGEST, REGISTRY_CAS
from .._objects.metadata import dig, with_metadata
from .._objects.resources import CONFIG_MAP, Object, Ref
from .._objects.stored import json_annotation, read_json_annotation
from .._secrets.authority import authority_named
from .._task.context import Task
from .._task.report import Outcome
from .manifest import Manifest
from .refill import Refill, set_that_declares
from .trust import Trust

VOLUME = "certificates"
_POD = ("f:spec", "f:template", "f:spec")
CONFIG_MAP_SOURCE = (*_POD, "f:volumes", f'k:{{"name":"{VOLUME}"}}', "f:configMap")
DIGEST_PATHS = (
    ("f:spec", "f:template", "f:metadata", "f:annotations", f"f:{CERTIFICATES_DIGEST}"),
    (*_POD, "f:containers", 'k:{"name":"node-ca"}', "f:env", 'k:{"name":"DIGEST"}', "f:value"),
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


def refill_nodes(task: Task, ref: Ref, live: Object, authority: Ref) -> list[Outcome]:
    """Renew the ConfigMap, and then the digest that makes the pods roll."""
    manager, source = set_that_declares(live, REGISTRY_CAS), value_at(live, CONFIG_MAP_SOURCE)
    if not (manager and source):
        return []
    config_map = CONFIG_MAP.named(source["name"], ref.namespace)
    found = task.api.get(config_map)
    if found is None:
        task.report.fail_object(ref, f"its {config_map} is missing; run the role registry_trust first")
        return []

    def new_data(_live: Object) -> dict[Path, str]:
        return _data_values(_bundles(followed_by(live, authority), Trust(task)))

    first = Refill(task, config_map, found, manager, new_data).run()

    def new_digest(_live: Object) -> dict[Path, str]:
        data = dig(task.api.fresh(config_map), "data") or {}
        return _digest_values({item["key"]: data.get(item["key"], "") for item in source.get("items", ())})

    return [first] if first.error else [first, Refill(task, ref, live, manager, new_digest).run()]


def _bundles(authorities: Mapping[str, str], trust: Callable[[Ref], str]) -> dict[str, str]:
    return {key: trust(authority_named(name, "ca_from")) for key, name in authorities.items()}


def _data_values(data: Mapping[str, str]) -> dict[Path, str]:
    return {("f:data", f"f:{key}"): bundle for key, bundle in data.items()}


def _digest_values(data: Mapping[str, str]) -> dict[Path, str]:
    return dict.fromkeys(DIGEST_PATHS, digest(data))
