"""The role `registry_trust`: a DaemonSet that makes every node's container runtime trust registries' CAs."""

from __future__ import annotations

from ..._input import names
from ..._manifests.manifest import Manifest
from ..._manifests.manifest_set import ManifestSet
from ..._manifests.node_trust import following, rolling
from ..._manifests.remove.departure import Departure
from ..._manifests.sync import apply_manifests, named_set, remove_manifests
from ..._manifests.targets import Target, find_targets
from ..._objects.metadata import annotations_of, dig, is_being_deleted, labels_of
from ..._objects.resources import CONFIG_MAP, DAEMON_SET, SERVICE_ACCOUNT, Object, Ref
from ..._task.context import Task
from ..._task.operation import Operation, Params
from ..._task.report import Outcome
from ..._wait.wait import wait_until_ready
from ..._write.guards import Act
from ..._write.namespace import ensure_namespace
from ..._write.read import is_future_input, read, read_all
from .. import options
from ..job import Footprint, Job
from .node_warnings import warn_of_nodes
from .objects import config_map_data, daemon_set_spec, withdrawing

_ALLOWS_HOST_PATH = {"pod-security.kubernetes.io/enforce": "privileged"}


def check(params: Params) -> Footprint:
    ref, config_map = _refs(params)
    if params["state"] == "present":
        daemon_set_spec(params, config_map_data(params["registries"] or {})[0])
    account = SERVICE_ACCOUNT.named(ref.name, ref.namespace)
    if params["registries"] is None:
        return Footprint([ref, account], uses=[config_map])
    return Footprint([ref, account, config_map])


def _refs(params: Params) -> tuple[Ref, Ref]:
    """Return the DaemonSet and the ConfigMap."""
    name = names.SHORT_NAME.check(params["name"], "the name")
    config_map = names.NAME.check(params["config_map"], "config_map")
    return DAEMON_SET.named(name, params["namespace"]), CONFIG_MAP.named(config_map, params["namespace"])


def run(params: Params, task: Task) -> None:
    ref, config_map = _refs(params)
    # The capitals keep it apart from every set that a user can name.
    manifest_set = named_set(task, names.shorten(f"NodeCA.{ref.name}"))
    converge = _install if params["state"] == "present" else _uninstall
    _report_rollout(task, ref, converge(params, task, manifest_set, ref, config_map))


def _install(params: Params, task: Task, manifest_set: ManifestSet, ref: Ref, config_map: Ref) -> Object | None:
    is_ours = params["registries"] is not None
    data, authorities = config_map_data(params["registries"]) if is_ours else (_foreign_data(task, config_map), {})
    daemon_set = _daemon_set(ref, daemon_set_spec(params, data))
    account = Manifest(SERVICE_ACCOUNT.named(ref.name, ref.namespace).blank())
    certificates = [Manifest({**config_map.blank(), "data": data})] if is_ours else []
    if authorities:
        certificates, daemon_set = [following(certificates[0], authorities)], rolling(daemon_set, data, authorities)

    ensure_namespace(task, _ALLOWS_HOST_PATH)
    outcomes = [each for each in _apply(task, manifest_set, account, *certificates, daemon_set) if each.ref == ref]
    if outcomes[0].error:
        task.report.stop_if_failed()
    live = outcomes[0].after
    if params["wait"] and not task.report.error:
        live = wait_until_ready(task, outcomes, params["wait_timeout"])[ref]
        warn_of_nodes(task, ref, live)
    return live


def _foreign_data(task: Task, config_map: Ref) -> dict[str, str]:
    live = read(task, config_map)
    if live is None and not is_future_input(task, config_map, config_map.namespace):
        task.report.warn(f"{config_map} does not exist, so the pods cannot start; create it, or set registries")
    return {**(dig(live, "data") or {}), **(dig(live, "binaryData") or {})}


def _uninstall(params: Params, task: Task, manifest_set: ManifestSet, ref: Ref, config_map: Ref) -> Object | None:
    """Have the pods remove their files, and then delete everything. Return the DaemonSet if it has to stay."""
    account = SERVICE_ACCOUNT.named(ref.name, ref.namespace)
    found = read_all(task, [ref, account, config_map])
    live = found[ref]
    act = Act.PRUNE if task.is_teardown else Act.DELETE
    departure = Departure(task, manifest_set, ref, live, _daemon_set(ref, {}), act)
    if departure.is_settled() and departure.is_spared:
        task.report.record([Outcome(ref, "kept")])
        return live
    if live and manifest_set.hash_annotation not in annotations_of(live):
        task.report.warn(
            f"{ref} was not made by this module, so the CAs that it wrote stay trusted; remove them on each node"
        )
    elif live and not is_being_deleted(live) and not task.check_mode:
        withdrawal = _daemon_set(ref, withdrawing(live["spec"]))
        live = wait_until_ready(task, _apply(task, manifest_set, withdrawal), params["wait_timeout"]).get(ref, live)
        if task.report.error:
            task.report.fail(f"{ref} stays until every node has withdrawn the trust; run again")
            return live

    # Pods cannot withdraw anything without their account, so the rest goes only after the DaemonSet.
    _remove(task, manifest_set, Act.DELETE, ref)
    task.report.stop_if_failed()
    rest = [account, config_map] if manifest_set.label in labels_of(found[config_map]) else [account]
    _remove(task, manifest_set, Act.PRUNE, *rest)
    return None


def _daemon_set(ref: Ref, spec: Object) -> Manifest:
    return Manifest({**ref.blank(), "spec": spec}, is_always_own=True, owns_whole_spec=True)


def _apply(task: Task, manifest_set: ManifestSet, *manifests: Manifest) -> list[Outcome]:
    return apply_manifests(task, manifest_set, find_targets(task, manifests, must_be_served=True))


def _remove(task: Task, manifest_set: ManifestSet, act: Act, *refs: Ref) -> None:
    remove_manifests(task, manifest_set, [Target(ref, Manifest(ref.blank())) for ref in refs], act)


def _report_rollout(task: Task, ref: Ref, live: Object | None) -> None:
    report, generation = task.report, dig(live, "metadata", "generation")

    def count(field: str) -> int:
        return int(dig(live, "status", field) or 0)

    desired, updated = count("desiredNumberScheduled"), count("updatedNumberScheduled")
    report.values.update(
        generation=generation, rollout={"desired": desired, "ready": count("numberReady"), "updated": updated}
    )
    is_available = count("numberAvailable") > 0
    reason = "AsExpected" if is_available else "NoAvailableReplicas" if live else "NotFound"
    report.set_condition("NodeCADaemonAvailable", reason, status=is_available)
    is_rolling = count("observedGeneration") < (generation or 0) or updated < desired or count("numberMisscheduled") > 0
    report.set_condition("NodeCADaemonProgressing", "Progressing" if is_rolling else "AsExpected", status=is_rolling)
    if generation:
        identity = {"group": "apps", "resource": "daemonsets", "namespace": ref.namespace, "name": ref.name}
        report.generations.append({**identity, "lastGeneration": generation})


OPERATION = Operation(
    run,
    {
        "name": {"type": "str", "default": "node-ca"},
        "image": {"type": "str", "default": "docker.io/library/busybox:1.37.0"},
        "registries": {"type": "dict"},
        "config_map": {"type": "str", "default": "image-registry-certificates"},
        "certs_dirs": {
            "type": "list",
            "elements": "str",
            "default": ["/etc/containerd/certs.d", "/etc/docker/certs.d"],
        },
        "privileged": {"type": "bool", "default": False},
        "node_selector": {"type": "dict", "default": {"kubernetes.io/os": "linux"}},
        "tolerations": {"type": "list", "elements": "dict", "default": [{"operator": "Exists"}]},
        "host_network": {"type": "bool", "default": True},
        "priority_class": {"type": "str", "default": "system-cluster-critical"},
        "_script": {"type": "str", "required": True},
        **options.WAIT,
        **options.STATE,
    },
    withheld=("registries",),
    degraded_condition="NodeCADaemonControllerDegraded",
)


JOB = Job(
    role="registry_trust",
    module="node_ca_daemonset",
    operation=OPERATION,
    check=check,
    keeps=None,
    role_defaults=lambda _item: {"create_namespace": True, "wait": True},
    applies_sets=True,
    published=("generation", "rollout"),
)
