"""Turns `manifests` and the files of `src` into single objects, going on past errors."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ..._input import limits
from ..._input.documents import check_depth, load_all
from ..._input.failure import Failure
from ..._manifests.manifest import Manifest
from ..._objects.resources import dig, without_keys
from ..._write.context import Params
from ..._write.report import Report

_TEMPLATE = ("spec", "template", "spec")
# Only in these kinds is it certain that number and protocol are the list's key. A custom resource may allow repeats.
_POD_SPECS: dict[tuple[str, str], tuple[str, ...]] = {
    ("v1", "Pod"): ("spec",),
    ("v1", "PodTemplate"): ("template", "spec"),
    ("v1", "ReplicationController"): _TEMPLATE,
    **{("apps/v1", kind): _TEMPLATE for kind in ("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet")},
    ("batch/v1", "Job"): _TEMPLATE,
    ("batch/v1", "CronJob"): ("spec", "jobTemplate", *_TEMPLATE),
}

APPLIED_HOOKS = {"pre-install", "post-install", "pre-upgrade", "post-upgrade"}
_SKIPPED_HOOKS = {"pre-delete", "post-delete", "pre-rollback", "post-rollback", "test", "test-success", "test-failure"}
_LONGEST_PREFIX = 55
_HASH_LENGTH = 8


def repeated_ports(body: object) -> Iterator[str]:
    """Return a message for each entry that repeats an earlier one's number and protocol."""
    kind = str(dig(body, "apiVersion")), str(dig(body, "kind"))
    if kind == ("v1", "Service"):
        yield from _repeats(dig(body, "spec", "ports"), "port", "it")
    elif kind in _POD_SPECS:
        for section in "initContainers", "containers":
            containers = dig(body, *_POD_SPECS[kind], section)
            if isinstance(containers, list):
                for container in containers:
                    yield from _repeats(
                        dig(container, "ports"), "containerPort", f"its container {dig(container, 'name')}"
                    )


def _repeats(ports: object, number_field: str, holder: str) -> Iterator[str]:
    entries: dict[str, str] = {}
    for index, port in enumerate(ports if isinstance(ports, list) else ()):
        if not isinstance(number := dig(port, number_field), int):
            continue
        key = f"{number}/{port.get('protocol') or 'TCP'}"
        entry = f"ports[{index}] ({port.get('name') or 'unnamed'})"
        if key in entries:
            yield (
                f"{holder} has the port {key} twice, as {entries[key]} and {entry}, and server-side apply allows one "
                "entry for each port; keep one, and use its name or number wherever the other is referred to"
            )
        entries.setdefault(key, entry)


def load_manifests(params: Params, report: Report) -> list[Manifest]:
    found: list[tuple[str, Any]] = []
    for origin, content, may_be_empty in _sources(params, report):
        try:
            bodies = list(islice(objects_in(_documents(content)), limits.MAX_OBJECTS + 1))
        except Failure as failure:
            report.fail(f"{origin}: {failure}")
            continue
        if params["prune"] and not (bodies or may_be_empty):
            report.fail(
                f"{origin}: it is empty of objects, as a failed download or a file that was commented out is; "
                "to prune what it held, remove it"
            )
        found += ((origin, body) for body in bodies)
        limits.check_objects(len(found), f"{origin}: the task")
    manifests = (Manifest(with_generated_name(body), origin) for origin, body in found)
    return [manifest for manifest in manifests if _is_usable(manifest, params, report)]


def _sources(params: Params, report: Report) -> Iterator[tuple[str, Any, bool]]:
    """Return each one's origin and content, and whether it is a template that may have chosen to hold nothing."""
    inline = [] if params["manifests"] is None else params["manifests"]
    for index, content in enumerate(inline if isinstance(inline, list) else [inline]):
        yield f"manifests[{index}]", content or "", False
    # The action plugin has read and rendered these on the controller.
    for file in params["src"] or ():
        if "error" in file:
            report.fail(f"{file['path']}: {file['error']}")
        else:
            yield file["path"], file["text"], file["path"].lower().endswith(".j2") and not file.get("is_blank")


def _documents(content: object) -> list[Any]:
    if isinstance(content, str):
        return load_all(content)
    check_depth([content])
    return [content]


def _is_usable(manifest: Manifest, params: Params, report: Report) -> bool:
    """Say whether the object belongs in the set, and report why if not."""
    subject = f"{manifest.origin}: {dig(manifest.body, 'kind')} {dig(manifest.body, 'metadata', 'name')}"
    if hooks := skipped_hooks(manifest.body):
        report.warn(f"{subject} was skipped, as a Helm hook for {', '.join(hooks)}; to apply it, remove helm.sh/hook")
        return False
    faults = list(repeated_ports(manifest.body)) if params["state"] == "present" else []
    for fault in faults:
        report.fail(f"{subject}: {fault}")
    return not faults


def objects_in(documents: list[Any]) -> Iterator[Any]:
    for document in documents:
        if isinstance(document, list):
            yield from objects_in(document)
        elif _is_list_kind(document):
            # The items of a typed list, such as a SecretList, do not say what they are.
            implied = {"apiVersion": document.get("apiVersion"), "kind": document["kind"][: -len("List")] or None}
            items = document["items"] or ()
            yield from objects_in([{**implied, **item} if isinstance(item, dict) else item for item in items])
        elif document not in (None, {}):
            yield document


def _is_list_kind(document: object) -> bool:
    if not (isinstance(document, dict) and isinstance(document.get("items", ""), (list, type(None)))):
        return False
    return isinstance(document.get("kind"), str) and document["kind"].endswith("List")


def skipped_hooks(body: object) -> list[str]:
    """Return the object's Helm hooks if Helm would not create it at an install or an upgrade, and else none."""
    hooks = hooks_of(body)
    return [] if hooks & APPLIED_HOOKS else sorted(hooks & _SKIPPED_HOOKS)


def hooks_of(body: object) -> set[str]:
    annotation = dig(body, "metadata", "annotations", "helm.sh/hook")
    return {hook.strip().lower() for hook in annotation.split(",")} if isinstance(annotation, str) else set()


def with_generated_name(body: Any) -> Any:
    """Name an object that has only `generateName`, in the same way on every run."""
    prefix = dig(body, "metadata", "generateName")
    if not (prefix and isinstance(prefix, str)) or dig(body, "metadata", "name"):
        return body
    digest = hashlib.sha256(json.dumps(_without_secrets(body), sort_keys=True).encode()).hexdigest()
    metadata = without_keys(body["metadata"], ["generateName"])
    return {**body, "metadata": {**metadata, "name": prefix[:_LONGEST_PREFIX] + digest[:_HASH_LENGTH]}}


def _without_secrets(body: dict[str, Any]) -> dict[str, Any]:
    """Return what the name is hashed from. A name is public, so a Secret's values in it could be guessed."""
    if body.get("kind") != "Secret":
        return body
    keys = [key for section in ("data", "stringData") if isinstance(body.get(section), dict) for key in body[section]]
    return {"prefix": body["metadata"]["generateName"], "type": body.get("type"), "keys": sorted(keys)}
