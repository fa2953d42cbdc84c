"""Small objects that many tests need."""

import hashlib
import json
import subprocess
from base64 import b64encode

from tools.cluster.waiting import wait_until


def manifest(kind, name, api_version="v1", *, metadata=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def config_map(name, data=None, **fields):
    return manifest("ConfigMap", name, data=data or {"key": "value"}, **fields)


def workload_spec(name, **container):
    pod = {"containers": [{"name": "main", "image": "app:1", **container}]}
    return {
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
    }


def deployment(name, **container):
    return manifest("Deployment", name, "apps/v1", spec={"replicas": 0, **workload_spec(name, **container)})


def service(name, **spec):
    return manifest("Service", name, spec={"selector": {"app": name}, "ports": [{"name": "http", "port": 80}], **spec})


def job(name, image="app:1", **spec):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]}
    return manifest("Job", name, "batch/v1", spec={"backoffLimit": 0, "template": {"spec": pod}, **spec})


def custom(name, **fields):
    return manifest("Widget", name, "test.example/v1", **fields)


def pod_spec(workload):
    return workload["spec"]["template"]["spec"]


def crd(kind, group, scope="Namespaced"):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    spec = {
        "group": group,
        "scope": scope,
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
        "versions": [version],
    }
    return manifest("CustomResourceDefinition", f"{kind.lower()}s.{group}", "apiextensions.k8s.io/v1", spec=spec)


def install_widgets(kube):
    for kind, scope in ("Widget", "Namespaced"), ("ClusterWidget", "Cluster"):
        definition = crd(kind, "test.example", scope)
        kube.create(definition["kind"], definition["metadata"]["name"], spec=definition["spec"])
        path = f"/apis/test.example/v1/{kind.lower()}s"
        wait_until(lambda path=path: kube.request("GET", path, absent_is_fine=True), f"{kind} to be served")
    kube.plane.restart_controller_manager()


def widget(kube, name="owner", kind="Widget", **fields):
    """Create an owner. Return the `owner` option, and a controller reference to it."""
    uid = kube.create(kind, name, **fields)["metadata"]["uid"]
    reference = {"apiVersion": "test.example/v1", "kind": kind, "name": name, "uid": uid, "controller": True}
    return {"api_version": "test.example/v1", "kind": kind, "name": name}, reference


def node_key():
    """Return a node_key.json and its node ID, both by way of openssl and not of the code under test."""

    def openssl(*arguments, given=None):
        return subprocess.run(
            ["openssl", *arguments, "-outform", "DER"], input=given, capture_output=True, check=True
        ).stdout

    private = openssl("genpkey", "-algorithm", "ed25519")
    public = openssl("pkey", "-inform", "DER", "-pubout", given=private)[-32:]
    value = b64encode(private[-32:] + public).decode()
    text = json.dumps({"priv_key": {"type": "tendermint/PrivKeyEd25519", "value": value}}, separators=(",", ":"))
    return text, hashlib.sha256(public).hexdigest()[:40]


def certificate_data(authority, user="operator", **validity):
    identity = authority.issue(user, **validity)
    return {"ca": authority.cert_pem, "crt": identity.cert_pem, "key": identity.key_pem}
