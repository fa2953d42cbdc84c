"""The role `registry_trust`: a DaemonSet that makes every node's container runtime trust registries' CAs.

The script that its pods run is plugin_utils/node_ca.sh.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from .._client.api import selector
from .._input import names, pem
from .._input.failure import Failure, about
from .._input.names import registry_address
from .._input.text import listed
from .._manifests.manifest import Manifest
from .._manifests.remove import RemoveFromSet
from .._manifests.sets import ManifestSet
from .._manifests.sync import apply_manifests, named_set, remove_manifests
from .._manifests.targets import Target, find_targets
from .._manifests.trust import VOLUME, digest, following, rolling
from .._objects.marks import CERTIFICATES_DIGEST
from .._objects.resources import (
    CONFIG_MAP,
    DAEMON_SET,
    POD,
    SERVICE_ACCOUNT,
    Object,
    Ref,
    annotations_of,
    dig,
    is_being_deleted,
    labels_of,
)
from .._secrets.certificates import authority_named
from .._write.context import Context, Operation, Params
from .._write.edit import ensure_namespace
from .._write.guards import Act
from .._write.read import is_future_input, read, read_all
from .._write.report import Outcome
from .._write.wait import wait_until_ready
from . import options
from .feature import Feature, Footprint, Spec

_PROBE = (
    "for try in 1 2 3; do test -e /state/problems || sleep 1; done; cat /state/problems && test ! -s /state/problems"
)

_PREFIX = "warning: "
_MOST_NODES = 5

# The capitals keep it apart from every set that a user can name.
SET_PREFIX = "NodeCA."
_ALLOWS_HOST_PATH = {"pod-security.kubernetes.io/enforce": "privileged"}


def config_map_data(registries: Mapping[str, object]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the CAs under OpenShift's keys, in which `..` stands for the colon, and again those that are `ca_from`.

    Such a one is given as NAMESPACE/NAME.
    """
    data, authorities = {}, {}
    for spelling, given in registries.items():
        registry = registry_address(spelling)
        key = registry.replace(":", "..")
        with about(f"the CA of {registry}"):
            if key in data:
                raise Failure("it is given twice; keep one")
            if isinstance(given, str):
                data[key] = pem.clean_certificates(given)
            elif isinstance(given, dict) and given.keys() == {"ca_from"}:
                ref = authority_named(given["ca_from"], "ca_from")
                data[key] = authorities[key] = ref.place
            else:
                raise Failure("it must be PEM text, or {ca_from: NAMESPACE/NAME}")
    return data, authorities


def daemon_set_spec(params: Mapping[str, Any], data: Mapping[str, str]) -> Object:
    """Return the DaemonSet's spec. `data` is what the ConfigMap holds, whether or not it is ours."""
    name, folders = params["name"], _folders(params["certs_dirs"])
    annotations = {CERTIFICATES_DIGEST: digest(data)}
    if params["privileged"]:
        annotations["openshift.io/required-scc"] = "privileged"
    host_volumes = [
        {"name": f"host-{index}", "hostPath": {"path": folder, "type": "DirectoryOrCreate"}}
        for index, folder in enumerate(folders)
    ]
    pod = {
        "serviceAccountName": name,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "hostNetwork": params["host_network"] or None,
        "priorityClassName": params["priority_class"] or None,
        "nodeSelector": names.check_labels(params["node_selector"]) or None,
        "tolerations": params["tolerations"] or None,
        "containers": [_container(params, folders, data)],
        "volumes": [{"name": VOLUME, **_source(params, data)}, {"name": "state", "emptyDir": {}}, *host_volumes],
    }
    return {
        "selector": {"matchLabels": {"name": name}},
        "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "10%"}},
        "template": {"metadata": {"labels": {"name": name}, "annotations": annotations}, "spec": pod},
    }


def withdrawing(spec: Object) -> Object:
    """Return a live spec changed so that its pods remove their files, wherever it had them put."""
    pod = spec["template"]["spec"]
    containers = [
        {**each, "env": [*(var for var in each.get("env", ()) if var["name"] == "OWN_FILE"), _env("WITHDRAW", "yes")]}
        for each in pod["containers"]
    ]
    volumes = [{"name": VOLUME, "emptyDir": {}} if each["name"] == VOLUME else each for each in pod["volumes"]]
    return {**spec, "template": {**spec["template"], "spec": {**pod, "containers": containers, "volumes": volumes}}}


def _folders(certs_dirs: list[str]) -> list[str]:
    folders = list(dict.fromkeys(folder.rstrip("/") for folder in certs_dirs or ()))
    if not folders:
        raise Failure("certs_dirs must name at least one folder")
    for folder in folders:
        if not re.fullmatch(r"(/(?!\.\.?(/|\Z))[-\w.@+]+)+", folder, re.ASCII):
            raise Failure(
                f"certs_dirs has {folder[:80]!r}; use absolute paths of letters, digits and '-_.@+', without '..'"
            )
    return folders


def _source(params: Mapping[str, Any], data: Mapping[str, str]) -> Object:
    if params["registries"] is None:
        return {"configMap": {"name": params["config_map"]}}
    # Naming the keys leaves out any that others add.
    items = [{"key": key, "path": key} for key in sorted(data)]
    return {"configMap": {"name": params["config_map"], "items": items}} if items else {"emptyDir": {}}


def _container(params: Mapping[str, Any], folders: list[str], data: Mapping[str, str]) -> Object:
    env = [_env("OWN_FILE", f"operatorless_{params['namespace']}_{params['name']}.crt")]
    if params["registries"] is not None:
        # The kubelet may hand a new pod the old ConfigMap from its cache.
        env.append(_env("DIGEST", digest(data)))
    confined = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    return {
        "name": "node-ca",
        "image": params["image"],
        "command": ["sh", "-c", params["_script"], "node-ca"],
        "args": folders,
        "env": env,
        "readinessProbe": {
            "exec": {"command": ["sh", "-c", _PROBE]},
            "periodSeconds": 5,
            "timeoutSeconds": 5,
            "failureThreshold": 1,
        },
        "resources": {"requests": {"cpu": "10m", "memory": "10Mi"}},
        "securityContext": {
            "runAsUser": 0,
            "readOnlyRootFilesystem": True,
            **({"privileged": True} if params["privileged"] else confined),
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": VOLUME, "mountPath": "/certificates", "readOnly": True},
            {"name": "state", "mountPath": "/state"},
            *({"name": f"host-{index}", "mountPath": f"/host{folder}"} for index, folder in enumerate(folders)),
        ],
    }


def _env(name: str, value: str) -> dict[str, str]:
    return {"name": name, "value": value}


def warn_of_nodes(context: Context, ref: Ref, live: Object | None) -> None:
    if live is None or not dig(live, "status", "currentNumberScheduled"):
        return
    try:
        pods = context.api.select(POD, ref.namespace, selector(live["spec"]["selector"]["matchLabels"]))
    except Failure as failure:
        context.report.warn(f"{ref}: cannot tell whether a node ignores the CAs: {failure}")
        return
    nodes: dict[str, set[str]] = defaultdict(set)
    for pod in pods:
        if _is_current(pod, live):
            for warning in _warnings(pod):
                nodes[warning].add(pod["spec"]["nodeName"])
    for warning, found in nodes.items():
        noun = "node" if len(found) == 1 else "nodes"
        context.report.warn(f"{ref}: on {noun} {listed(sorted(found), _MOST_NODES)}: {warning}")


def _is_current(pod: Object, daemon_set: Object) -> bool:
    owners = [owner["uid"] for owner in dig(pod, "metadata", "ownerReferences") or ()]
    return dig(daemon_set, "metadata", "uid") in owners and not is_being_deleted(pod)


def _warnings(pod: Object) -> list[str]:
    """Return the warnings in the pod's termination message. Its script ends whenever they change."""
    ends = (
        dig(status, "state", "terminated") or dig(status, "lastState", "terminated")
        for status in dig(pod, "status", "containerStatuses") or ()
    )
    lines = (line for end in ends for line in (dig(end, "message") or "").splitlines())
    return [line.removeprefix(_PREFIX) for line in lines if line.startswith(_PREFIX)]


class NodeCaSpec(Spec):
    """The DaemonSet with its account, and the ConfigMap of CAs, which is ours only with `registries`."""

    def __init__(self, params: Params) -> None:
        super().__init__(params)
        name = names.SHORT_NAME.check(params["name"], "the name")
        namespace = params["namespace"]
        self._ref = DAEMON_SET.named(name, namespace)
        self._account = SERVICE_ACCOUNT.named(name, namespace)
        self._config_map = CONFIG_MAP.named(names.NAME.check(params["config_map"], "config_map"), namespace)
        if params["state"] == "present":
            self._data, self._authorities = config_map_data(params["registries"] or {})
            # For its checks. Someone else's ConfigMap has to be read before the real spec can be made.
            daemon_set_spec(params, self._data)

    def footprint(self) -> Footprint:
        if self.params["registries"] is None:
            return Footprint([self._ref, self._account], uses=[self._config_map])
        return Footprint([self._ref, self._account, self._config_map])

    def run(self, context: Context) -> None:
        manifest_set = named_set(context, names.shorten(SET_PREFIX + self._ref.name))
        converge = self._install if self.params["state"] == "present" else self._uninstall
        _report_rollout(context, self._ref, converge(context, manifest_set))

    def _install(self, context: Context, manifest_set: ManifestSet) -> Object | None:
        params = self.params
        ref = self._ref
        config_map = self._config_map
        authorities = self._authorities
        is_ours = params["registries"] is not None
        data = self._data if is_ours else _foreign_data(context, config_map)
        daemon_set = _daemon_set(ref, daemon_set_spec(params, data))
        account = Manifest(self._account.blank())
        certificates = [Manifest({**config_map.blank(), "data": data})] if is_ours else []
        if authorities:
            certificates = [following(certificates[0], authorities)]
            daemon_set = rolling(daemon_set, data, authorities)

        ensure_namespace(context, _ALLOWS_HOST_PATH)
        outcomes = [
            each for each in _apply(context, manifest_set, account, *certificates, daemon_set) if each.ref == ref
        ]
        if outcomes[0].error:
            context.report.stop_if_failed()
            raise outcomes[0].error
        live = outcomes[0].after
        if params["wait"] and not context.report.error:
            live = wait_until_ready(context, outcomes, params["wait_timeout"])[ref]
            warn_of_nodes(context, ref, live)
        return live

    def _uninstall(self, context: Context, manifest_set: ManifestSet) -> Object | None:
        """Have the pods remove their files, and then delete everything. Return the DaemonSet if it has to stay."""
        ref, account, config_map = self._ref, self._account, self._config_map
        found = read_all(context, [ref, account, config_map])
        live = found[ref]
        act = Act.PRUNE if context.is_teardown else Act.DELETE
        removal = RemoveFromSet(context, manifest_set, ref, live, _daemon_set(ref, {}), act)
        if removal.is_up_to_date() and removal.is_kept:
            context.report.record([Outcome(ref, "kept")])
            return live
        if live and manifest_set.hash_annotation not in annotations_of(live):
            context.report.warn(
                f"{ref} was not made by this module, so the CAs that it wrote stay trusted; remove them on each node"
            )
        elif live and not is_being_deleted(live) and not context.check_mode:
            outcomes = _apply(context, manifest_set, _daemon_set(ref, withdrawing(live["spec"])))
            live = wait_until_ready(context, outcomes, self.params["wait_timeout"]).get(ref, live)
            if context.report.error:
                context.report.fail(f"{ref} stays until every node has withdrawn the trust; run again")
                return live

        # Pods cannot withdraw anything without their account, so the rest goes only after the DaemonSet.
        _remove(context, manifest_set, Act.DELETE, ref)
        context.report.stop_if_failed()
        rest = [account, config_map] if manifest_set.label in labels_of(found[config_map]) else [account]
        _remove(context, manifest_set, Act.PRUNE, *rest)
        return None


def _foreign_data(context: Context, config_map: Ref) -> dict[str, str]:
    live = read(context, config_map)
    if live is None and not is_future_input(context, config_map, config_map.namespace):
        context.report.warn(f"{config_map} does not exist, so the pods cannot start; create it, or set registries")
    return {**(dig(live, "data") or {}), **(dig(live, "binaryData") or {})}


def _daemon_set(ref: Ref, spec: Object) -> Manifest:
    return Manifest({**ref.blank(), "spec": spec}, is_always_own=True, owns_whole_spec=True)


def _apply(context: Context, manifest_set: ManifestSet, *manifests: Manifest) -> list[Outcome]:
    return apply_manifests(context, manifest_set, find_targets(context, manifests, must_be_served=True))


def _remove(context: Context, manifest_set: ManifestSet, act: Act, *refs: Ref) -> None:
    remove_manifests(context, manifest_set, [Target(ref, Manifest(ref.blank())) for ref in refs], act)


def _report_rollout(context: Context, ref: Ref, live: Object | None) -> None:
    report = context.report
    generation = dig(live, "metadata", "generation")

    def count(field: str) -> int:
        return int(dig(live, "status", field) or 0)

    desired = count("desiredNumberScheduled")
    updated = count("updatedNumberScheduled")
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
    NodeCaSpec.parse_and_run,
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
        **options.AFTER,
    },
    withheld=("registries",),
    degraded_condition="NodeCADaemonControllerDegraded",
)


FEATURE = Feature(
    role="registry_trust",
    module="node_ca_daemonset",
    operation=OPERATION,
    spec=NodeCaSpec,
    backup_policies=None,
    role_defaults=lambda _item: {"create_namespace": True, "wait": True},
    applies_sets=True,
    published=("generation", "rollout"),
)
