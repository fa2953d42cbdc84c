"""The installer's account and binding, and any manifests, applied as one set."""

from __future__ import annotations

from .._client.resources import BUILT_IN, SERVICE_ACCOUNT
from .._engine.cluster import Cluster
from .._engine.manifest import RBAC, Manifest
from .._engine.objects import dig
from .._engine.operation import Operation, Params
from .._engine.sync import applied_set, apply_set, remove_set
from .._engine.wait import wait_until_gone, wait_until_ready
from .._failure import Failure
from .._input import names
from . import options
from .manifest_sources import load_manifests

# The capital keeps it apart from every set that a user can name.
_UNNAMED = "Unnamed"
_ACCOUNT = "installer-sa"


def run(params: Params, cluster: Cluster) -> None:
    _check_options(params, cluster)
    report = cluster.report
    owners_state = dig(cluster.owner and cluster.owner.live, "spec", "managementState")
    report.values["management_state"] = params["management_state"] or owners_state or "Managed"
    if report.values["management_state"] in ("Unmanaged", "Removed"):
        report.is_managed = False
        return

    group = applied_set(cluster, params["name"] or _UNNAMED, prune=params["prune"], recreate=params["recreate"])
    installer = _installer(cluster.namespace, params["installer_role"]) if params["installer_role"] else []
    manifests = [*installer, *load_manifests(params, report)]
    is_present = params["state"] == "present"
    outcomes = (apply_set if is_present else remove_set)(cluster, group, manifests)
    if params["wait"] and not report.error:
        (wait_until_ready if is_present else wait_until_gone)(cluster, outcomes, params["wait_timeout"], group.label)


def _check_options(params: Params, cluster: Cluster) -> None:
    if params["name"]:
        names.SHORT_NAME.check(params["name"], "the name")
    if params["prune"] and not params["name"]:
        raise Failure("prune needs name")
    for option in ("prune", "installer_role", "create_namespace"):
        if params[option] and not cluster.namespace:
            raise Failure(f"{option} needs namespace")
    removes_whole_set = params["prune"] and params["state"] == "absent"
    if not (params["installer_role"] or removes_whole_set) and params["manifests"] is None and params["src"] is None:
        raise Failure("there is nothing to do: set installer_role, manifests or src")


def _installer(namespace: str, role: str) -> list[Manifest]:
    binding = {
        **BUILT_IN[f"{RBAC}/v1", "ClusterRoleBinding"]
        .named(f"system:openshift:operator:{namespace}-installer")
        .blank(),
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": names.ANY_NAME.check(role, "installer_role")},
        "subjects": [{"kind": "ServiceAccount", "name": _ACCOUNT, "namespace": namespace}],
    }
    return [Manifest(body, "installer_role") for body in (SERVICE_ACCOUNT.named(_ACCOUNT, namespace).blank(), binding)]


OPERATION = Operation(
    run,
    {
        "name": {"type": "str"},
        "installer_role": {"type": "str"},
        "manifests": {"type": "raw"},
        "src": {"type": "raw"},
        "template_vars": {"type": "dict"},
        "prune": {"type": "bool", "default": False},
        "recreate": {"type": "bool", "default": False},
        "management_state": {"type": "str"},
        **options.OPTIONAL_NAMESPACE,
        **options.WAIT,
        **options.STATE,
    },
    withheld=("manifests", "src", "template_vars"),
    degraded_condition="BackingResourceControllerDegraded",
)
