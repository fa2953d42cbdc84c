"""The tests' own view of the cluster, which shares no code with the collection's client."""

import base64
import json
from http import HTTPStatus
from urllib.parse import quote, urlencode

import urllib3

from tools.cluster.control_plane import MASTERS
from tools.cluster.waiting import wait_until

_GROUPS = {
    "/apis/apps/v1": "DaemonSet Deployment StatefulSet",
    "/apis/autoscaling/v2": "HorizontalPodAutoscaler",
    "/apis/batch/v1": "CronJob Job",
    "/apis/storage.k8s.io/v1": "StorageClass",
    "/apis/rbac.authorization.k8s.io/v1": "Role RoleBinding ClusterRole ClusterRoleBinding",
    "/apis/apiextensions.k8s.io/v1": "CustomResourceDefinition",
    "/apis/admissionregistration.k8s.io/v1": "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
    "/apis/test.example/v1": "Widget ClusterWidget Gizmo",
}
_PREFIXES = {kind: prefix for prefix, kinds in _GROUPS.items() for kind in kinds.split()}
_CLUSTER_WIDE = ("Cluster", "CustomResourceDefinition", "Mutating", "Namespace", "Node", "Storage", "Validating")
_BYSTANDER = "bystander"
_READS = ("get", "list", "watch")


class Kube:
    def __init__(self, plane, namespace="default"):
        self.plane, self.namespace = plane, namespace
        tls = plane.tls_context_for(_BYSTANDER, MASTERS)
        # urllib3 would replace them at each connection, while another thread's handshake reads them.
        tls.set_alpn_protocols = lambda _protocols: None
        self._pool = urllib3.PoolManager(ssl_context=tls, server_hostname="localhost", maxsize=8)

    def get(self, kind, name, namespace=None):
        return self.request("GET", self._path(kind, name, namespace), absent_is_fine=True)

    def list(self, kind, namespace=None):
        return self.request("GET", self._path(kind, "", namespace))["items"]

    def create(self, kind, name, *, metadata=None, manager="someone", namespace=None, **fields):
        api_version = _PREFIXES.get(kind, "/api/v1").split("/", 2)[2]
        body = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}
        return self.request("POST", f"{self._path(kind, '', namespace)}?{urlencode({'fieldManager': manager})}", body)

    def add(self, manifest, *, manager="someone"):
        """Create a manifest's object, as another tool would."""
        fields = {key: value for key, value in manifest.items() if key not in ("apiVersion", "kind")}
        return self.create(manifest["kind"], manifest["metadata"]["name"], manager=manager, **fields)

    def kubectl(self, *arguments, stdin=None):
        return self.plane.kubectl("--namespace", self.namespace, *arguments, stdin=stdin)

    def kubectl_apply(self, manifest):
        self.kubectl("apply", "--validate=false", "-f-", stdin=json.dumps(manifest))

    def patch(self, kind, name, patch, *, subresource="", namespace=None, manager="someone"):
        """A list is a JSON patch, and a mapping a merge patch."""
        content_type = f"application/{'json' if isinstance(patch, list) else 'merge'}-patch+json"
        path = f"{self._path(kind, name, namespace)}{subresource}?fieldManager={manager}"
        return self.request("PATCH", path, patch, content_type)

    def delete(self, kind, name, namespace=None):
        self.request("DELETE", self._path(kind, name, namespace))

    def delete_namespace(self, *, at_once=False):
        """`at_once` does the work of the controller, which waits five seconds, for Secrets and ConfigMaps."""
        self.delete("Namespace", self.namespace)
        if at_once:
            for kind in "Secret", "ConfigMap", "ServiceAccount":
                self.request("DELETE", self._path(kind, "", None))
            self.request("PUT", f"/api/v1/namespaces/{self.namespace}/finalize", {"metadata": {"name": self.namespace}})
        wait_until(lambda: self.get("Namespace", self.namespace) is None, "the namespace to go")

    def clone(self, namespace, *kinds, with_managers=True):
        """Copy objects with all their marks into a new namespace, as a restore tool does. Return the view of that."""
        there = Kube(self.plane, namespace)
        there.create("Namespace", namespace)
        for kind in kinds:
            for each in self.list(kind):
                # The cluster makes the first two itself, and deletes the token of an account that has another uid.
                is_provided = each["metadata"]["name"] in ("default", "kube-root-ca.crt")
                if not (is_provided or each.get("type") == "kubernetes.io/service-account-token"):
                    there.put_back(kind, each, with_managers=with_managers)
        return there

    def put_back(self, kind, saved, *, name=None, with_managers=True):
        """Create an object from a copy, as a restore tool does."""
        name, metadata = name or saved["metadata"]["name"], saved["metadata"]
        fields = {key: value for key, value in saved.items() if key not in ("apiVersion", "kind", "metadata", "status")}
        marks = {key: metadata.get(key) for key in ("labels", "annotations")}
        self.create(kind, name, metadata=marks, manager="restorer", **fields)
        if with_managers:
            self.patch(kind, name, {"metadata": {"managedFields": metadata["managedFields"]}})

    def put_secret(self, name, data, **fields):
        return self.create("Secret", name, data=encoded(data), **fields)

    def secret(self, name, namespace=None):
        """Return its data as text, or None."""
        found = self.get("Secret", name, namespace)
        return found and decoded(found)

    def secrets(self):
        return {each["metadata"]["name"]: decoded(each) for each in self.list("Secret")}

    def versions(self, kind):
        return {each["metadata"]["name"]: each["metadata"]["resourceVersion"] for each in self.list(kind)}

    def requests_since(self, mark):
        """Return the audit log's events for everyone but this class."""
        return [event for event in self.plane.audit_events(mark) if event["user"]["username"] != _BYSTANDER]

    def writes_since(self, mark):
        """Dry runs count too."""
        return [
            f"{each['verb']} {each['requestURI']}" for each in self.requests_since(mark) if each["verb"] not in _READS
        ]

    def user_with(self, rules, cluster_rules=()):
        """Return the kubeconfig of a new user who has these rules in the namespace, and those everywhere."""
        user = f"{self.namespace}-{len(self.list('Role'))}"
        subjects = [{"kind": "User", "name": user}]
        for kind, granted in ("ClusterRole", cluster_rules), ("Role", rules):
            self.create(kind, user, rules=[*granted, rule("endpoints", "get", resourceNames=[kind])])
            self.create(f"{kind}Binding", user, roleRef={"kind": kind, "name": user}, subjects=subjects)
            wait_until(lambda kind=kind: self._is_allowed(user, kind), "the binding to take effect", interval=0.01)
        return self.plane.kubeconfig_for(user)

    def token_of_new_admin(self, name):
        """Make a service account that may do anything in the namespace."""
        self.create("ServiceAccount", name)
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": self.namespace}]
        self.create("RoleBinding", name, roleRef={"kind": "ClusterRole", "name": "cluster-admin"}, subjects=subjects)
        user = f"system:serviceaccount:{self.namespace}:{name}"
        wait_until(lambda: self._is_allowed(user, "anything"), "the binding to take effect", interval=0.01)
        return self.request("POST", f"{self._path('ServiceAccount', name, None)}/token", {})["status"]["token"]

    def request(self, method, path, body=None, content_type="application/json", *, absent_is_fine=False):
        response = self._send(method, path, body, content_type)
        if absent_is_fine and response.status == HTTPStatus.NOT_FOUND:
            return None
        assert response.status < HTTPStatus.MULTIPLE_CHOICES, response.data
        return json.loads(response.data)

    def accepts(self, method, path, body=None):
        """Say whether the server answers with success."""
        return self._send(method, path, body).status < HTTPStatus.MULTIPLE_CHOICES

    def _send(self, method, path, body, content_type="application/json"):
        content = None if body is None else json.dumps(body)
        return self._pool.request(method, self.plane.url + path, body=content, headers={"Content-Type": content_type})

    def _is_allowed(self, user, marker):
        attributes = {"verb": "get", "resource": "endpoints", "name": marker, "namespace": self.namespace}
        review = {"spec": {"user": user, "resourceAttributes": attributes}}
        return self.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]

    def _path(self, kind, name, namespace):
        scope = "" if kind.startswith(_CLUSTER_WIDE) else f"/namespaces/{namespace or self.namespace}"
        plural = kind.lower() + ("es" if kind.endswith("s") else "s")
        return f"{_PREFIXES.get(kind, '/api/v1')}{scope}/{plural}/{quote(name, safe='')}".rstrip("/")


def rule(resources, verbs, group="", **more):
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split(), **more}


def encoded(data):
    return {key: base64.b64encode(v if isinstance(v, bytes) else v.encode()).decode() for key, v in data.items()}


def decoded(secret):
    return {key: base64.b64decode(value).decode(errors="replace") for key, value in secret.get("data", {}).items()}
