"""Objects laid out as the original operators make them."""

import pytest

from tests.support.kube import encoded
from tests.support.objects import certificate_data, node_key, widget
from tools.cluster.pki import Authority

LAYOUT_A = """\
apiVersion: v1
kind: Config
clusters:
- name: giantswarm-w7utg
  cluster:
    server: https://api.w7utg.example
    certificate-authority-data: {ca}
users:
- name: giantswarm-w7utg-user
  user:
    client-certificate-data: {crt}
    client-key-data: {key}
contexts:
- name: giantswarm-w7utg-context
  context:
    cluster: giantswarm-w7utg
    user: giantswarm-w7utg-user
current-context: giantswarm-w7utg-context
preferences: {{}}
"""
LAYOUT_B = LAYOUT_A.replace("{ca}\n", '{ca}\n    certificate-authority: ""\n')
LAYOUT_C = LAYOUT_B.replace("\n ", "\n     ").replace("\n-", "\n    -")
KUBECONFIG = {"name": "w7utg", "server": "api.w7utg.example", "organization": "acme"}


def test_cosmos_operators_keys_get_no_write(run, kube):
    owner, reference = widget(kube)
    keys = [node_key() for _ in range(2)]
    for ordinal, (key, _) in enumerate(keys):
        standard = {"created-by": "cosmos-operator", "component": "CosmosFullNode", "name": "juno"}
        standard.update(instance=f"juno-{ordinal}", version="v1", revision="1a2b3c4d")
        labels = {f"app.kubernetes.io/{name}": value for name, value in standard.items()}
        metadata = {
            "labels": {**labels, "cosmos.strange.love/network": "mainnet", "cosmos.strange.love/type": "FullNode"},
            "annotations": {"app.kubernetes.io/ordinal": str(ordinal)},
            "ownerReferences": [{**reference, "blockOwnerDeletion": True}],
        }
        kube.put_secret(
            f"juno-node-key-{ordinal}", {"node_key.json": key}, immutable=True, metadata=metadata, manager="manager"
        )
    before = kube.versions("Secret")

    result = run("node_key_secret", name="juno", replicas=2)
    assert list(result.actions.values()) == ["unchanged", "unchanged", "created"]
    assert [node["node_id"] for node in result.nodes] == [node_id for _, node_id in keys]
    run.only_reads("node_key_secret", name="juno", replicas=2, owner=owner, delete_with_owner=True)
    assert kube.versions("Secret") == before


@pytest.mark.parametrize("options", [{}, {"config_secret": "config"}])
def test_scylla_operators_token_gets_no_write(run, kube, options):
    owner, reference = widget(kube)
    labels = {"app": "scylla", "app.kubernetes.io/name": "scylla", "scylla/cluster": "events"}
    metadata = {
        "labels": {**labels, "app.kubernetes.io/managed-by": "scylla-operator"},
        "annotations": {"scylla-operator.scylladb.com/managed-hash": "aGFzaA=="},
        "ownerReferences": [{**reference, "blockOwnerDeletion": True}],
    }
    kube.put_secret("config", {"scylla-manager-agent.yaml": "auth_token: 42"})
    kube.put_secret(
        "events-auth-token", {"auth-token.yaml": 'auth_token: "42"\n'}, metadata=metadata, manager="scylla-operator"
    )
    before = kube.versions("Secret")
    run.only_reads("agent_token", name="events", **options)
    assert not run("agent_token", name="events", owner=owner, **options).changed
    assert kube.versions("Secret") == before


@pytest.mark.parametrize(
    ("layout", "keys"),
    [(LAYOUT_A, ["kubeConfig"]), (LAYOUT_B, ["kubeConfig", "value"]), (LAYOUT_C, ["kubeConfig", "value"])],
    ids="ABC",
)
def test_giant_swarms_kubeconfig_gets_no_write(run, kube, layout, keys):
    certificate = certificate_data(kube.plane.authority)
    kube.put_secret("w7utg-app-operator-api", certificate)
    theirs = {"cluster": "w7utg", "organization": "acme", "managed-by": "cluster-operator", "service-type": "managed"}
    metadata = {"labels": {f"giantswarm.io/{name}": value for name, value in theirs.items()}}
    data = dict.fromkeys(keys, layout.format(**encoded(certificate)))
    kube.put_secret("w7utg-kubeconfig", data, metadata=metadata, manager="cluster-operator")
    run.only_reads("kubeconfig_secret", **KUBECONFIG)

    renewed = encoded(certificate_data(kube.plane.authority))
    kube.patch("Secret", "w7utg-app-operator-api", {"data": renewed})
    run("kubeconfig_secret", **KUBECONFIG)
    assert kube.secret("w7utg-kubeconfig") == dict.fromkeys(keys, LAYOUT_A.format(**renewed))


def test_openshifts_daemon_set_converges_in_one_run(run, kube):
    container = {
        "name": "node-ca",
        "image": "registry.example/operator:4",
        "command": ["/bin/sh", "-c", "their script"],
        "securityContext": {"privileged": True, "runAsUser": 1001, "runAsGroup": 0},
        "volumeMounts": [
            {"name": "serviceca", "mountPath": "/tmp/serviceca"},
            {"name": "host", "mountPath": "/etc/docker/certs.d"},
        ],
    }
    volumes = [
        {"name": "host", "hostPath": {"path": "/etc/docker/certs.d"}},
        {"name": "serviceca", "configMap": {"name": "image-registry-certificates"}},
    ]
    pod = {"serviceAccountName": "node-ca", "hostNetwork": True, "containers": [container], "volumes": volumes}
    metadata = {"labels": {"name": "node-ca"}, "annotations": {"openshift.io/required-scc": "privileged"}}
    spec = {"selector": {"matchLabels": {"name": "node-ca"}}, "template": {"metadata": metadata, "spec": pod}}
    kube.create("ServiceAccount", "node-ca")
    kube.create("ConfigMap", "image-registry-certificates", data={"a.example..5000": Authority("a").cert_pem})
    theirs = kube.create("DaemonSet", "node-ca", spec=spec, manager="cluster-image-registry-operator")

    run.converges("node_ca_daemonset")
    run("node_ca_daemonset", namespace=f"{kube.namespace}-fresh", create_namespace=True)
    ours, fresh = (kube.get("DaemonSet", "node-ca", namespace) for namespace in (None, f"{kube.namespace}-fresh"))
    assert ours["metadata"]["uid"] == theirs["metadata"]["uid"]
    assert str(ours["spec"]["template"]["spec"]) == str(fresh["spec"]["template"]["spec"]).replace("-fresh", "")


def test_library_gos_installer_pair_converges_in_one_run(run, kube):
    kube.create("ServiceAccount", "installer-sa", imagePullSecrets=[{"name": "theirs"}], manager="operator")
    subjects = [{"kind": "ServiceAccount", "name": "installer-sa", "namespace": kube.namespace}]
    name = f"system:openshift:operator:{kube.namespace}-installer"
    theirs = kube.create(
        "ClusterRoleBinding", name, roleRef={"kind": "ClusterRole", "name": "cluster-admin"}, subjects=subjects
    )
    run.converges("backing_resources", installer_role="cluster-admin")
    assert kube.get("ClusterRoleBinding", name)["metadata"]["uid"] == theirs["metadata"]["uid"]
    assert kube.get("ServiceAccount", "installer-sa")["imagePullSecrets"] == [{"name": "theirs"}]
