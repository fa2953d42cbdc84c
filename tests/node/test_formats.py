"""Formats and recipes whose consumers are pods, or the node itself."""

import json

import bcrypt
import yaml

from tests.support.node_workloads import secret, workload
from tests.support.objects import service
from tests.support.recipes import RECIPES
from tools.cluster.node.handle import FOLDER, REGISTRY_HOST
from tools.cluster.node.services import serve_registry
from tools.cluster.node.stand_ins import add_etcd, add_postgres
from tools.cluster.waiting import wait_until


def test_an_etcd_of_three_members(project, node):
    def etcdctl(member, *arguments):
        files = ("--cacert=/tls/ca.crt", "--cert=/tls/tls.crt", "--key=/tls/tls.key")
        command = ["etcdctl", f"--endpoints={url(f'etcd-{member}', 2379)}", *files, *arguments]
        return node.kubectl("exec", "-nquorum", "etcd-0", "--", *command, check=False).strip()

    def url(pod, port):
        return f"https://{pod}.etcd.quorum.svc.cluster.local:{port}"

    flags = {
        "name": "$(POD)",
        "data-dir": "/tmp/data",
        "initial-cluster": ",".join(f"etcd-{each}={url(f'etcd-{each}', 2380)}" for each in range(3)),
        "initial-advertise-peer-urls": url("$(POD)", 2380),
        "advertise-client-urls": url("$(POD)", 2379),
        "listen-peer-urls": "https://0.0.0.0:2380",
        "listen-client-urls": "https://0.0.0.0:2379",
    }
    tls = {
        "cert-file": "/tls/tls.crt",
        "key-file": "/tls/tls.key",
        "trusted-ca-file": "/tls/ca.crt",
        "client-cert-auth": "true",
    }
    flags.update({side + flag: value for side in ("", "peer-") for flag, value in tls.items()})
    members = workload(
        "etcd",
        {"tls": secret("etcd-tls")},
        image="local.test/etcd:1",
        args=[f"--{flag}={value}" for flag, value in flags.items()],
        env=[{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
    )
    members["kind"] = "StatefulSet"
    members["spec"].update(replicas=3, serviceName="etcd", podManagementPolicy="Parallel")
    headless = service("etcd", clusterIP="None", publishNotReadyAddresses=True, ports=[{"port": 2379}])
    here = {"namespace": "quorum", "create_namespace": True}
    certificate = {"name": "etcd-tls", "headless_services": ["etcd"], "usages": ["server", "client"]}
    variables = {
        "certificates_items": [{**here, "name": "ca", "certificates": [certificate]}],
        "workloads_items": [{**here, "name": "etcd", "manifests": [headless, members]}],
    }
    project.write("vars.yml", variables)
    add_etcd("local.test/etcd:1")

    project.playbook("site")

    wait_until(lambda: etcdctl(0, "put", "answer", "42") == "OK", "a quorum", timeout=60)
    for member in 1, 2:
        wait_until(
            lambda member=member: etcdctl(member, "get", "answer", "--print-value-only") == "42", "a member", timeout=60
        )


def test_the_recipe_for_postgresql(project, node):
    def query(host):
        login = f"host={host} user=postgres sslmode=verify-full sslrootcert=/tls/ca.crt"
        command = f"PGPASSWORD=$POSTGRES_PASSWORD psql '{login}' -Atc 'SHOW ssl' 2>&1; true"
        return node.kubectl("exec", "-nledger", "database-0", "--", "sh", "-c", command).strip()

    add_postgres("docker.io/library/postgres:17")
    project.write("vars.yml", RECIPES["PostgreSQL with TLS"])

    project.playbook("site")

    wait_until(lambda: query("database") == "on", "a verified connection")
    assert "does not match host name" in query("127.0.0.1")


def test_the_recipe_for_a_pull_secret(project, node):
    def pull_secrets(namespace):
        return node.kubectl("get", "serviceaccount/default", f"-n{namespace}", "-ojsonpath={.imagePullSecrets[*].name}")

    address = f"{REGISTRY_HOST}:5004"
    (FOLDER / "htpasswd").write_bytes(b"robot:" + bcrypt.hashpw(b'pass:"word', bcrypt.gensalt(4)))
    tls = {"certificate": str(FOLDER / "registry.crt"), "key": str(FOLDER / "registry.key")}
    serve_registry(5004, tls, auth={"htpasswd": {"realm": "test", "path": str(FOLDER / "htpasswd")}})
    recipe = RECIPES["A pull secret in several namespaces"].replace("registry.example.org", f'"{address}"')
    trust = [{"namespace": "nodes", "image": node.busybox_image, "registries": {address: node.registry_ca}}]
    more = {"registry_password": 'pass:"word', "registry_trust_items": trust}
    project.write("vars.yml", recipe.replace("namespace: shop", "namespace: default") + yaml.safe_dump(more))
    node.kubectl("patch", "serviceaccount/default", "--patch", json.dumps({"imagePullSecrets": [{"name": "theirs"}]}))

    project.playbook("site")

    assert [pull_secrets(each) for each in ("default", "billing")] == ["theirs pull", "pull"]
    assert node.pull(address) is None
    project.playbook("teardown", "--tags=workloads")
    assert pull_secrets("default") == "theirs"
    assert "no basic auth credentials" in node.pull(address)
