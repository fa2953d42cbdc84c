"""What a user of a release has: its example, and more items that make it store each kind of mark."""

import copy
import shutil

import yaml

from tests.support.example import issue_certificate
from tests.support.objects import deployment, manifest, workload_spec

NAMESPACE = "demo"
RESTART = [{"kind": "Deployment", "name": "consumer"}]
CONSUMER = deployment("consumer")
# The server fills in, or spells differently, much of what these leave out.
SHOP = [
    deployment("shop", ports=[{"containerPort": 8080}], resources={"limits": {"cpu": 0.5}}),
    manifest("Service", "shop", spec={"selector": {"app": "shop"}, "ports": [{"port": 80, "targetPort": 8080}]}),
    manifest("Widget", "shop", "test.example/v1", spec={"sizes": [1, 2], "options": {}}),
    manifest("Secret", "shop", stringData={"licence": "a literal"}),
    manifest(
        "ClusterRole", "shop", "rbac.authorization.k8s.io/v1", rules=[{"nonResourceURLs": ["/"], "verbs": ["get"]}]
    ),
]
LABEL = manifest("Deployment", "theirs", "apps/v1", metadata={"labels": {"team": "shop"}})


def webhook(namespace, **client):
    hook = {
        "clientConfig": {"url": "https://a.example", **client},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    return manifest(
        "ValidatingWebhookConfiguration",
        namespace,
        "admissionregistration.k8s.io/v1",
        metadata={"annotations": {"operatorless.k8s/ca-from": f"{namespace}/ca"}},
        webhooks=[{"name": "a.test.example", **hook}],
    )


def prepare_cluster(kube):
    """Make what other people and tools had made before."""
    issue_certificate(kube)
    kube.create("Deployment", "theirs", manager="another-tool", spec={"replicas": 0, **workload_spec("theirs")})
    kube.put_secret("agent-config", {"scylla-manager-agent.yaml": "auth_token: configured-token\n"})
    kube.put_secret("by-hand", {"password": "chosen by hand"})


def set_up_project(project, release, kube):
    """Copy the release's example, and return its variables with the further items."""
    shutil.copytree(release.source / "examples", project.folder, dirs_exist_ok=True)
    project.write("registry-ca.crt", kube.plane.authority.cert_pem)
    project.write("password", "password")
    project.environment.update(KUBECONFIG=str(kube.plane.kubeconfig), ANSIBLE_VAULT_PASSWORD_FILE="password")

    variables = yaml.safe_load((project.folder / "vars.yml").read_text())
    further = {
        "installer_items": [
            {"name": "shop", "manifests": [*SHOP, CONSUMER], "prune": True},
            {"name": "labels", "manifests": [LABEL], "prune": True},
            {"manifests": [manifest("ConfigMap", "unnamed", data={"key": "value"})]},
        ],
        "scylla_agent_items": [
            {"name": "configured", "config_secret": "agent-config", "rotation": 1},
            {"name": "rotated", "rotation": 0, "restart": RESTART},
        ],
        "generated_secrets_items": [
            {"name": "session", "fields": {"key": {"generate": "hex"}}, "restart": RESTART, "labels": {"tier": "web"}},
            {"name": "by-hand", "fields": {"password": {"generate": "password"}}},
        ],
    }
    # Its item would have the name of the set above. test_application.py covers that role.
    variables.pop("workloads_items", None)
    for name, items in further.items():
        variables[name] += [{"namespace": NAMESPACE, **item} for item in items]
    return variables


def with_rotation(variables, rotation):
    changed = copy.deepcopy(variables)
    _item(changed, "scylla_agent_items", "rotated")["rotation"] = rotation
    _item(changed, "generated_secrets_items", "session")["fields"]["key"]["rotation"] = rotation
    return changed


def _item(variables, items, name):
    return next(each for each in variables[items] if each.get("name") == name)


def consumer_tasks(*caches):
    """Use the role and the module of the release's consumer collection."""
    return [
        {"ansible.builtin.include_role": {"name": "acme.shop.storefront"}, "vars": {"storefront_namespace": NAMESPACE}},
        *({"acme.shop.cache": {"namespace": NAMESPACE, "name": name, "licence": "a literal"}} for name in caches),
    ]
