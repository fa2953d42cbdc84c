"""Works out which object each manifest means, and whether an autoscaler decides its replicas."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from .._client.api import Api
from .._client.errors import unless_forbidden
from .._client.progress import in_parallel
from .._input import names
from .._input.failure import Failure, about
from .._objects.fieldsets import Path
from .._objects.marks import PART_OF
from .._objects.resources import BUILT_IN, CRD, Object, Ref, Resource, dig
from .._objects.workloads import inputs_of
from .._write.context import Context
from .._write.other_items import Identities, Identity
from .._write.read import read_ahead_from_shared_lists
from .._write.report import Report
from .manifest import Manifest, normalize
from .sets import ManifestSet
from .trust import ca_bundle_fill

_AUTOSCALER = BUILT_IN["autoscaling/v2", "HorizontalPodAutoscaler"]

# Discovery lags a little behind a CRD that an earlier task has just made.
_DISCOVERY_RETRY_SECONDS = (0.5, 1.5)


def scale_targets(objects: Iterable[Object], namespace: str) -> Iterator[Identity]:
    """Yield what the autoscalers among `objects` scale. KEDA's have the same field, and its defaults are used."""
    for obj in objects:
        target = dig(obj, "spec", "scaleTargetRef")
        if isinstance(target, dict):
            group = str(target.get("apiVersion") or "apps/v1").rpartition("/")[0]
            place = dig(obj, "metadata", "namespace") or namespace
            yield group, str(target.get("kind") or "Deployment"), str(place), str(target.get("name"))


def may_have_autoscaler(api: Api, ref: Ref) -> bool:
    """Say whether the cluster has an autoscaler for the workload. If we may not list those, there may be one."""
    if not ref.namespace:
        return False
    with unless_forbidden():
        return ref in Identities(scale_targets(api.select(_AUTOSCALER, ref.namespace), ref.namespace))
    return True


class Target(NamedTuple):
    """A manifest, with the object that it means and what the set adds to it."""

    ref: Ref
    manifest: Manifest
    is_served: bool = True
    # Whether a manifest gives it an autoscaler.
    is_autoscaled: bool = False
    # The annotations that `restart_on_change` adds to its pod template.
    checksums: Mapping[str, str] = {}
    # The checksums that go on the workload itself, so that its pods stay.
    adopted_checksums: Mapping[str, str] = {}
    # The values of its manifest's `fill`.
    filled: Mapping[Path, str] = {}

    @property
    def inputs(self) -> dict[Ref, bool]:
        return inputs_of(self.manifest.body, self.ref.namespace)


def read_members_ahead(context: Context, manifest_set: ManifestSet, targets: Iterable[Target]) -> list[Ref]:
    """Return the targets that can be read. Those that the task's shared lists have then take no request."""
    refs = [target.ref for target in targets if target.is_served]
    read_ahead_from_shared_lists(context, (ref for ref in refs if manifest_set.shares_list_of(ref.resource)), PART_OF)
    return refs


def normalized(manifests: Iterable[Manifest], report: Report) -> list[Manifest]:
    """Return the manifests that are well-formed, ready to apply, and report the rest."""
    sound = []
    for manifest in manifests:
        try:
            body = manifest.body if manifest.is_normalized else normalize(manifest.body)
            sound.append(replace(manifest, body=body, fill=manifest.fill or ca_bundle_fill(body), is_normalized=True))
        except Failure as failure:
            report.fail(f"{manifest.origin}: {failure}" if manifest.origin else failure)
    return sound


def find_targets(context: Context, manifests: Iterable[Manifest], *, must_be_served: bool) -> list[Target]:
    """Return the manifests that make sense, in order, and report the rest."""
    sound = normalized(manifests, context.report)
    bodies = [manifest.body for manifest in sound]
    resources = _find_resources(context, bodies, is_patient=must_be_served)
    autoscaled = Identities(scale_targets(bodies, context.namespace))
    targets = []
    for manifest in sound:
        found = resources[manifest.body["apiVersion"], manifest.body["kind"]]
        ref = _ref_of(manifest.body, found, context.namespace)
        if fault := _fault_of(ref, found, may_be_unserved=context.check_mode or not must_be_served):
            context.report.fail_object(ref, fault, manifest.origin)
        else:
            targets.append(Target(ref, manifest, found is not None, ref in autoscaled))
    return _without_repeats(targets, context.report)


def _ref_of(body: Object, found: Resource | Failure | None, default_namespace: str) -> Ref:
    namespace = body["metadata"].get("namespace") or default_namespace or None
    resource = found if isinstance(found, Resource) else Resource(body["apiVersion"], body["kind"], "", bool(namespace))
    return resource.named(body["metadata"]["name"], namespace)


def _fault_of(ref: Ref, found: Resource | Failure | None, *, may_be_unserved: bool) -> Failure | str | None:
    if isinstance(found, Failure):
        return found
    if found is None and not (ref.resource.is_custom and may_be_unserved):
        version = ref.resource.api_version
        return f"the cluster does not serve this kind in {version}; check the spelling, or apply its CRD"
    return "it has no namespace; set the option namespace" if ref.resource.namespaced and not ref.namespace else None


def _without_repeats(targets: list[Target], report: Report) -> list[Target]:
    by_identity: dict[object, list[Target]] = defaultdict(list)
    for target in targets:
        by_identity[target.ref.identity].append(target)
    for first, *others in by_identity.values():
        if others:
            places = " and ".join(dict.fromkeys(other.manifest.origin for other in others))
            report.fail_object(first.ref, f"it is declared again in {places}; keep one", first.manifest.origin)
    return [same[0] for same in by_identity.values() if len(same) == 1]


def _find_resources(
    context: Context, bodies: list[Object], *, is_patient: bool
) -> dict[tuple[str, str], Resource | Failure | None]:
    predicted = [after for ref, after in context.api.predictions().items() if after and ref.resource == CRD]
    found: dict[tuple[str, str], Resource | Failure | None] = {
        (resource.api_version, resource.kind): resource
        for body in (*predicted, *bodies)
        for resource in resources_defined_by(body)
    }
    kinds = {(body["apiVersion"], body["kind"]) for body in bodies}

    def discover(api_version: str) -> None:
        for key in (key for key in kinds if key[0] == api_version and not found.get(key)):
            try:
                with about(f"cannot look up the kinds of {api_version}"):
                    found[key] = context.api.discovery.find(*key)
            except Failure as failure:
                found[key] = failure

    for pause in (0, *(_DISCOVERY_RETRY_SECONDS if is_patient and not context.check_mode else ())):
        if unknown := sorted({api_version for api_version, kind in kinds if not found.get((api_version, kind))}):
            if pause:
                time.sleep(pause)
                context.api.discovery.forget()
            in_parallel(discover, unknown)
    return found


def resources_defined_by(body: Object) -> list[Resource]:
    """Return the kind that a CRD defines, in each version that it serves. Any other object defines none."""
    if (body["apiVersion"], body["kind"]) != (CRD.api_version, CRD.kind):
        return []
    group = dig(body, "spec", "group")
    kind, plural = (dig(body, "spec", "names", key) for key in ("kind", "plural"))
    versions = dig(body, "spec", "versions")
    if not (names.NAMESPACE.accepts(plural) and names.KIND.accepts(kind) and isinstance(versions, list)):
        return []
    is_namespaced = dig(body, "spec", "scope") == "Namespaced"
    return [
        Resource(f"{group}/{dig(each, 'name')}", kind, plural, is_namespaced)
        for each in versions
        if dig(each, "served")
    ]
