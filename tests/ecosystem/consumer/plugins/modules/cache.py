"""A cache's settings, its licence, and a password that is generated once."""

import secrets

from ansible_collections.operatorless.k8s.plugins.module_utils import reconcile

OPTIONS = {
    "name": {"type": "str", "required": True},
    "megabytes": {"type": "int", "default": 64},
    "licence": {"type": "str"},
    "rotation": {"type": "int", "default": 0},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
}


def run(params: dict, cluster: reconcile.Cluster) -> None:
    name, megabytes, licence = params["name"], params["megabytes"], params["licence"]
    if megabytes < 1:
        raise reconcile.Failure("megabytes must be at least 1")
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"size": f"{megabytes}mb"}}
    if params["state"] == "absent":
        reconcile.remove(cluster, name, [settings])
        return
    fields = {
        "password": reconcile.Generated(lambda: secrets.token_hex().encode(), params["rotation"]),
        "licence": reconcile.Given(licence.encode()) if licence else None,
    }
    kept = reconcile.keep(cluster, reconcile.KeptSecret(name, fields))
    reconcile.apply(cluster, name, [settings])
    cluster.report.values["generated"] = sorted(kept.generated)


if __name__ == "__main__":
    reconcile.run_module(reconcile.Operation(run, OPTIONS, withheld=("licence",)))
