"""A CA's rotation under real pods, which read their files only when they start."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from plugins.module_utils._features.certificate_authority.state import State
from tests.support.certificates import MODULE, openssl
from tests.support.kube import decoded
from tests.support.node_workloads import secret, workload
from tests.support.objects import config_map, pod_spec, service
from tests.support.runners import run_operation
from tools.cluster.node import Node
from tools.cluster.node.handle import FOLDER, REGISTRY_HOST
from tools.cluster.node.stand_ins import add_nginx, add_registry
from tools.cluster.waiting import wait_until

IMAGE = "local.test/nginx:1"
LOG = FOLDER / "handshakes"
SERVER = """
events {}
http { server {
  listen 443 ssl;
  ssl_certificate /tls/tls.crt; ssl_certificate_key /tls/tls.key;
  ssl_client_certificate /tls/ca.crt; ssl_verify_client on;
  location / { return 200 "welcome\\n"; }
} }
"""
HANDSHAKE = "-verify_return_error -verify_hostname api.server.svc -cert tls.crt -key tls.key -CAfile ca.crt"
# It goes on for a moment after it is told to stop, as a program that drains its work does.
CLIENT = f"""
cd /tmp; cp /tls/tls.* /trust/ca.crt .
trap 'last=$(($(date +%s) + 3))' TERM
while [ "$(date +%s)" -lt "${{last:-9999999999}}" ]; do
  said=$(echo 'GET /' | timeout 2 openssl s_client -quiet -connect api.server.svc:443 {HANDSHAKE} 2>&1 | tr -d '\\r')
  echo $HOSTNAME $said >>/log
  sleep 0.1
done
"""


def mutual_tls():
    server = workload(
        "api",
        {"tls": secret("api-tls"), "config": {"configMap": {"name": "api"}}},
        image=IMAGE,
        command=["nginx", "-c", "/config/nginx.conf", "-g", "daemon off;"],
        readinessProbe={"tcpSocket": {"port": 443}, "periodSeconds": 1},
    )
    log = {"hostPath": {"path": str(LOG), "type": "FileOrCreate"}}
    volumes = {"tls": secret("client-tls"), "trust": {"configMap": {"name": "internal-bundle"}}, "log": log}
    client = workload("client", volumes, image=IMAGE, command=["sh", "-c", CLIENT])
    certificates = [
        {"name": "api-tls", "namespace": "server", "services": ["api"]},
        {"name": "client-tls", "namespace": "client", "usages": ["client"]},
    ]
    authority = {"name": "internal", "namespace": "pki", "create_namespace": True, "bundle_namespaces": ["client"]}
    served = [server, service("api", ports=[{"port": 443}]), config_map("api", {"nginx.conf": SERVER})]
    return {
        "certificates_items": [{**authority, "certificates": certificates}],
        "workloads_items": [
            {"name": "api", "namespace": "server", "manifests": served},
            {"name": "client", "namespace": "client", "manifests": [client]},
        ],
    }


def handshakes():
    """Return the pods that were welcomed, and the failures, without those of a server that was not there."""
    lines = LOG.read_text().splitlines()
    words = ("verify error", "verify failed", "certificate error", "alert", "400 Bad")
    failed = [line for line in lines if any(word in line for word in words)]
    return [line.split()[0] for line in lines if "welcome" in line], failed


@pytest.fixture
def node(project):
    node = Node.current()
    project.environment["KUBECONFIG"] = str(node.kubeconfig)
    yield node
    project.playbook("teardown")


def site(project, variables, **rotation):
    variables["certificates_items"][0].update(rotation)
    project.write("vars.yml", variables)
    return project.playbook("site").report["localhost"]


def test_no_handshake_fails_while_one_site_rotates_the_ca(project, node, monkeypatch):
    def stored(namespace, name):
        return decoded(json.loads(node.kubectl("get", "secret", name, "-n", namespace, "-ojson")))

    def answer_to(files):
        address = node.kubectl("get", "endpoints/api", "-nserver", "-ojsonpath={.subsets[0].addresses[0].ip}")
        arguments = ("-quiet", "-connect", f"{address}:443", *HANDSHAKE.split())
        return openssl("s_client", *arguments, files=files, stdin="GET /\n", check=False)

    add_nginx(IMAGE)
    variables = mutual_tls()
    site(project, variables)
    wait_until(lambda: handshakes()[0], "the first handshake")
    old = stored("client", "client-tls")

    report = site(project, variables, rotation=1, rotate_until="retire")
    assert (report["certificates"][0]["pending"], [each["changed"] for each in report["workloads"]]) == (
        False,
        [False] * 2,
    )
    welcomed, failed = handshakes()
    print(f"{len(welcomed)} handshakes by {len(set(welcomed))} pods, of {len(LOG.read_text().splitlines())} tries")
    assert (len(set(welcomed)), failed) == (4, [])

    new = stored("client", "client-tls")
    assert "welcome" in answer_to(new)
    assert "The SSL certificate error" in answer_to({**old, "ca.crt": new["ca.crt"]})
    assert answer_to({**new, "ca.crt": old["ca.crt"]}) is None

    # The same rotation without its first stage must be seen to fail.
    with_authority = State.with_authority
    monkeypatch.setattr(State, "with_authority", lambda *arguments: with_authority(*arguments).advanced())
    item = {
        **variables["certificates_items"][0],
        "rotation": 2,
        "rotate_until": "sign",
        "kubeconfig": str(node.kubeconfig),
    }
    assert run_operation(MODULE, item)["stage"] == "sign"
    wait_until(lambda: handshakes()[1], "a handshake to fail")


def test_the_node_pulls_from_a_registry_before_during_and_after_a_rotation(project, node):
    address = f"{REGISTRY_HOST}:5002"
    tls = {"certificate": "/tls/tls.crt", "key": "/tls/tls.key"}
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": "/images"}},
        "http": {"addr": ":5002", "tls": tls},
    }
    volumes = {
        "tls": secret("registry-tls"),
        "config": {"configMap": {"name": "registry"}},
        "images": {"hostPath": {"path": str(FOLDER / "registry")}},
    }
    probe = {"tcpSocket": {"port": 5002}, "periodSeconds": 1}
    registry = workload("registry", volumes, image="local.test/registry:1", readinessProbe=probe)
    registry["spec"]["strategy"] = {"type": "Recreate"}
    pod_spec(registry)["hostNetwork"] = True
    here = {"name": "registry", "namespace": "registry"}
    certificates = [{"name": "registry-tls", "dns_names": [REGISTRY_HOST]}]
    variables = {
        "certificates_items": [{**here, "create_namespace": True, "certificates": certificates}],
        "registry_trust_items": [
            {
                "namespace": "nodes",
                "image": node.busybox_image,
                "registries": {address: {"ca_from": "registry/registry"}},
            }
        ],
        "workloads_items": [
            {**here, "manifests": [registry, config_map("registry", {"config.yml": json.dumps(config)})]}
        ],
    }
    add_registry("local.test/registry:1", "/config/config.yml")
    site(project, variables)
    assert node.pull(address) is None

    with ThreadPoolExecutor() as pool:
        rotation, errors = pool.submit(site, project, variables, rotation=1, rotate_until="retire"), []
        while not rotation.done():
            errors.append(node.pull(address))
    report = rotation.result()
    # The one replica is away for a moment at each stage.
    assert [each for each in errors if each and not any(word in each for word in ("refused", "reset", "EOF"))] == []
    assert (None in errors, node.pull(address)) == (True, None)
    assert [entries[0]["changed"] for entries in report.values()] == [True, False, False]
    (file,) = (FOLDER / "etc/upper/containerd/certs.d" / address).iterdir()
    assert file.read_text() == report["certificates"][0]["bundle"]
