"""An Ansible module that describes reconcile.py, as another collection's module finds it."""

import inspect
from functools import reduce

from ansible_collections.operatorless.k8s.plugins.module_utils import reconcile


def parameters(function):
    if inspect.isclass(function) and issubclass(function, Exception):
        return []
    return [
        {
            "name": each.name,
            "by_position": each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD),
            "by_name": each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD),
            "default": None if each.default is each.empty else repr(each.default),
        }
        for each in inspect.signature(function).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def run(params, cluster):
    instances = {"Cluster": cluster, "Kept": reconcile.keep(cluster, reconcile.KeptSecret("described", {}))}
    found = {name: parameters(getattr(reconcile, name)) for name in reconcile.__all__}
    for path in params["attributes"]:
        owner, *steps = path.split(".")
        value = reduce(lambda parent, step: getattr(parent, step, None), steps, instances[owner])
        if value is not None:
            found[path] = parameters(value) if callable(value) else []
    cluster.report.values["found"] = found


if __name__ == "__main__":
    reconcile.run_module(reconcile.Operation(run, {"attributes": {"type": "list", "elements": "str"}}))
