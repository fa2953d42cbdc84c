"""The objects that put registries' CAs on nodes. The script that the pods run is plugin_utils/node_ca.sh."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..._failure import Failure, about
from ..._input import addresses, names, pem
from ..._manifests.node_trust import VOLUME, digest
from ..._objects.marks import CERTIFICATES_DIGEST
from ..._objects.resources import Object
from ..._secrets.authority import authority_named

_PROBE = (
    "for try in 1 2 3; do test -e /state/problems || sleep 1; done; cat /state/problems && test ! -s /state/problems"
)


def config_map_data(registries: Mapping[str, object]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the CAs under OpenShift's keys, in which `..` stands for the colon, and again those that are `ca_from`.

    Such a one is given as NAMESPACE/NAME.
    """
    data, authorities = {}, {}
    for spelling, given in registries.items():
        registry = addresses.registry(spelling)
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
