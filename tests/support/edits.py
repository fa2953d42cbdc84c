"""Manifests with many kinds of field, and random edits that someone else might make to their objects."""

import copy
from typing import NamedTuple

from tests.support.objects import manifest

# Fields that exclude each other, each with a value for it.
UNIONS = [
    {"value": "edited", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
    {"secretKeyRef": {"name": "x", "key": "x"}, "configMapKeyRef": {"name": "x", "key": "x"}},
    {"httpGet": {"port": 81}, "tcpSocket": {"port": 81}, "exec": {"command": ["x"]}, "grpc": {"port": 81}},
    {"emptyDir": {}, "hostPath": {"path": "/x"}, "configMap": {"name": "x"}, "secret": {"secretName": "x"}},
    {"subPath": "x", "subPathExpr": "x"},
    {"git": {"url": "x"}, "bucket": {"name": "x", "region": "x"}},
]
# Values that go with other values of the fields beside them.
VARIANTS = {
    "strategy": [{"type": "Recreate"}, {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 3}}],
    "updateStrategy": [{"type": "OnDelete"}, {"type": "RollingUpdate"}],
    "seccompProfile": [{"type": "RuntimeDefault"}, {"type": "Localhost", "localhostProfile": "x"}],
    "type": ["ClusterIP", "NodePort", "LoadBalancer"],
    "sessionAffinity": ["None", "ClientIP"],
    "protocol": ["TCP", "UDP"],
    "imagePullPolicy": ["Always", "Never"],
    "concurrencyPolicy": ["Allow", "Replace"],
    "schedule": ["1 1 1 1 *"],
    "cpu": ["200m", "300m"],
    "memory": ["80Mi", "96Mi"],
}


def pod_template(name, **more):
    main = {
        "name": "main",
        "image": "app:1",
        "imagePullPolicy": "IfNotPresent",
        "args": ["serve", "--fast"],
        "env": [
            {"name": "PLAIN", "value": "1"},
            {"name": "SECRET", "valueFrom": {"secretKeyRef": {"name": "app", "key": "password"}}},
            {"name": "CPUS", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu", "divisor": 1}}},
        ],
        "ports": [{"name": "http", "containerPort": 80}, {"name": "dns", "containerPort": 53, "protocol": "UDP"}],
        "livenessProbe": {"httpGet": {"path": "/", "port": 80}, "periodSeconds": 5},
        "readinessProbe": {"exec": {"command": ["true"]}},
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", "1"]}}},
        "resources": {"requests": {"cpu": 0.1, "memory": "64Mi"}, "limits": {"memory": "0.125Gi"}},
        "securityContext": {"capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}},
        "volumeMounts": [{"name": "scratch", "mountPath": "/tmp"}, {"name": "conf", "mountPath": "/c", "subPath": "a"}],
    }
    pod = {
        "containers": [main, {"name": "helper", "image": "helper:1", "securityContext": {}}],
        "initContainers": [{"name": "first", "image": "init:1"}, {"name": "second", "image": "init:1"}],
        "volumes": [
            {"name": "scratch", "emptyDir": {}},
            {"name": "conf", "configMap": {"name": "conf", "items": [{"key": "a", "path": "a"}]}},
            {"name": "spare", "secret": {"secretName": "spare"}},
        ],
        "nodeSelector": {"disk": "ssd", "zone": "a"},
        "tolerations": [{"key": "one", "operator": "Exists"}, {"key": "two", "value": "x"}],
        "imagePullSecrets": [{"name": "one"}, {"name": "two"}],
        # No pod is ever created for an account that does not exist.
        "serviceAccountName": "nobody",
        **more,
    }
    return {"metadata": {"labels": {"app": name, "tier": "web"}, "annotations": {"note": "ours"}}, "spec": pod}


def workload(kind, **spec):
    spec = {"selector": {"matchLabels": {"app": "app"}}, "template": pod_template("app"), **spec}
    return manifest(kind, "app", "apps/v1", metadata={"labels": {"team": "shop"}}, spec=spec)


def gizmo_crd():
    """A schema with a keyed list, a set, an atomic map, a `oneOf` and a part that is free in form."""
    text, number = {"type": "string"}, {"type": "integer"}

    def record(**properties):
        return {"type": "object", "properties": properties}

    member = {**record(name=text, weight=number, role={**text, "default": "worker"}), "required": ["name"]}
    source = record(git=record(url=text, branch=text), bucket=record(name=text, region=text))
    spec = record(
        size=number,
        members={
            "type": "array",
            "items": member,
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["name"],
        },
        zones={"type": "array", "items": text, "x-kubernetes-list-type": "set"},
        steps={"type": "array", "items": text},
        selector={"type": "object", "additionalProperties": text, "x-kubernetes-map-type": "atomic"},
        settings={"type": "object", "additionalProperties": text},
        source={**source, "oneOf": [{"required": ["git"]}, {"required": ["bucket"]}]},
        free={"type": "object", "x-kubernetes-preserve-unknown-fields": True},
    )
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": record(spec=spec)}}
    names = {"kind": "Gizmo", "plural": "gizmos"}
    definition = {"group": "test.example", "scope": "Namespaced", "names": names, "versions": [version]}
    return manifest("CustomResourceDefinition", "gizmos.test.example", "apiextensions.k8s.io/v1", spec=definition)


_CRON_JOB = {
    "schedule": "0 0 1 1 *",
    "concurrencyPolicy": "Forbid",
    "jobTemplate": {"spec": {"backoffLimit": 1, "template": pod_template("app", restartPolicy="Never")}},
}
_SERVICE = {
    "type": "ClusterIP",
    "sessionAffinity": "None",
    "selector": {"app": "app", "tier": "web"},
    "ports": [{"name": "http", "port": 80, "targetPort": "http"}, {"name": "dns", "port": 53, "protocol": "UDP"}],
}
_GIZMO = {
    "size": 3,
    "members": [{"name": "one", "weight": 1}, {"name": "two", "role": "leader"}],
    "zones": ["a", "b"],
    "steps": ["build", "ship"],
    "selector": {"app": "app", "tier": "web"},
    "settings": {"mode": "fast"},
    "source": {"git": {"url": "there", "branch": "main"}},
    "free": {"nested": {"deep": {"a": 1}, "enabled": True}, "empty": {}, "list": [{"a": 1}, {"b": 2}]},
}
SUBJECTS = {
    "Deployment": workload("Deployment", replicas=0, strategy={"type": "Recreate"}),
    "StatefulSet": workload("StatefulSet", replicas=0, updateStrategy={"type": "OnDelete"}),
    "DaemonSet": workload("DaemonSet", updateStrategy={"type": "RollingUpdate"}, minReadySeconds=2),
    "CronJob": manifest("CronJob", "app", "batch/v1", spec=_CRON_JOB),
    "Service": manifest("Service", "app", spec=_SERVICE),
    "Service-one-port": manifest("Service", "app", spec={"selector": {"app": "app"}, "ports": [{"port": 80}]}),
    "Gizmo": manifest("Gizmo", "app", "test.example/v1", spec=_GIZMO),
}


class Edit(NamedTuple):
    operation: str
    path: tuple
    patch: list


def random_edit(random, live):
    """Return an edit anywhere in the object's spec or labels. The server may well refuse it."""
    places = [*_places(live["spec"], ("spec",)), *_places(live["metadata"]["labels"], ("metadata", "labels"))]
    places = [(path, value) for path, value in places if "operatorless" not in f"{path[-1]}{value}"[:60]]
    operation = random.choice(list(_OPERATIONS))
    candidates = [(path, new) for path, value in places for new in _OPERATIONS[operation](path, value) if new != value]
    if not candidates:
        return random_edit(random, live)
    path, new = random.choice(candidates)
    pointer = "".join(f"/{str(step).replace('/', '~1')}" for step in path)
    step = {"op": "remove"} if new is None else {"op": "replace", "value": new}
    return Edit(operation, path, [{**step, "path": pointer}])


def _places(value, path):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, child in children:
        yield (*path, step), child
        yield from _places(child, (*path, step))


def _change(path, value):
    if path[-1] in VARIANTS:
        return copy.deepcopy(VARIANTS[path[-1]])
    if isinstance(value, bool):
        return [not value]
    return [value + 1] if isinstance(value, int) else [f"{value}x"] if isinstance(value, str) else []


def _swap(_path, value):
    for union in UNIONS if isinstance(value, dict) else ():
        if value.keys() & union.keys():
            rest = {key: item for key, item in value.items() if key not in union}
            yield from ({**rest, member: union[member]} for member in union if member not in value)


_OPERATIONS = {
    "change": _change,
    "remove": lambda _path, _value: [None],
    "swap": _swap,
    "empty": lambda _path, value: [{}] if isinstance(value, dict) else [],
    "reorder": lambda _path, value: [value[::-1]] if isinstance(value, list) else [],
}
