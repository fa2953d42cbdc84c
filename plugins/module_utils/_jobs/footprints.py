"""Which objects an item of each role declares, as far as that can be told without a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .._manifests.apply.autoscaling import scale_targets
from .._manifests.manifest import normalize
from .._manifests.remove.prune import applyset_id, parent_of
from .._manifests.site import Identity
from .._objects.resources import CONFIG_MAP, DAEMON_SET, SECRET, SERVICE_ACCOUNT, Ref
from .._task.operation import Operation, Params
from .._task.report import Report
from .agent_token import operation as agent_token
from .backing_resources import operation as backing_resources
from .generated_secret import operation as generated_secret
from .kubeconfig_secret import operation as kubeconfig_secret
from .node_ca_daemonset import operation as node_ca_daemonset
from .node_key_secret import operation as node_key_secret
from .node_key_secret.identities import NodeSet


class Role(NamedTuple):
    operation: Operation
    footprint: Callable[[Params], dict[str, Any]]


def _set(params: Params) -> dict[str, Any]:
    report, namespace = Report(), params["namespace"] or ""
    bodies = [normalize(manifest.body) for manifest in backing_resources.declared_manifests(params, report)]
    report.stop_if_failed()
    objects: list[Identity] = [
        (body["apiVersion"].rpartition("/")[0], body["kind"], body["metadata"].get("namespace") or namespace, name)
        for body in bodies
        if (name := body["metadata"]["name"])
    ]
    footprint: dict[str, Any] = {"objects": objects, "autoscaled": list(scale_targets(bodies, namespace))}
    if params["prune"] and params["name"]:
        footprint.update(name=params["name"], applyset_id=applyset_id(parent_of(params["name"], namespace)))
    return footprint


def _of(refs: Callable[[Params], Iterator[Ref]]) -> Callable[[Params], dict[str, Any]]:
    return lambda params: {"objects": [ref.identity for ref in refs(params)]}


def _node_keys(params: Params) -> Iterator[Ref]:
    nodes = NodeSet.of(params)
    yield from (SECRET.named(nodes.secret_name(ordinal), nodes.namespace) for ordinal in nodes.ordinals)
    yield from (nodes.record, CONFIG_MAP.named(f"{nodes.name}-peers", nodes.namespace))


def _token(params: Params) -> Iterator[Ref]:
    yield SECRET.named(agent_token.secret_name(params), params["namespace"])


def _kubeconfig(params: Params) -> Iterator[Ref]:
    yield SECRET.named(params["secret_name"] or f"{params['name']}-kubeconfig", params["namespace"] or params["name"])


def _node_ca(params: Params) -> Iterator[Ref]:
    yield from (kind.named(params["name"], params["namespace"]) for kind in (DAEMON_SET, SERVICE_ACCOUNT))
    if params["registries"] is not None:
        yield CONFIG_MAP.named(params["config_map"], params["namespace"])


def _generated(params: Params) -> Iterator[Ref]:
    yield SECRET.named(params["name"], params["namespace"])


ROLES = {
    "installer": Role(backing_resources.OPERATION, _set),
    "cosmos_nodes": Role(node_key_secret.OPERATION, _of(_node_keys)),
    "scylla_agent": Role(agent_token.OPERATION, _of(_token)),
    "cluster_access": Role(kubeconfig_secret.OPERATION, _of(_kubeconfig)),
    "registry_trust": Role(node_ca_daemonset.OPERATION, _of(_node_ca)),
    "generated_secrets": Role(generated_secret.OPERATION, _of(_generated)),
}
