"""The registry_trust role, on a real kubelet and containerd."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.ansible import Project
from tests.upgrade.releases import extract
from tools.cluster.node import Node
from tools.cluster.pki import Authority
from tools.cluster.waiting import wait_until

ROOTS = [Path("/etc/containerd/certs.d"), Path("/etc/docker/certs.d")]
OWN_FILE = "operatorless_trust_node-ca.crt"
OTHER_CA = Authority("another").cert_pem


@pytest.fixture
def node():
    yield Node.current()
    for folder in (folder for root in ROOTS for folder in root.glob("*")):
        shutil.rmtree(folder)


@pytest.fixture
def trust(project, node):
    def run(*, fails=False, by=project, **options):
        item = {"namespace": "trust", "image": node.busybox_image, "wait_timeout": 120, **options}
        connection = {"kubeconfig": str(node.kubeconfig)}
        for each in project, by:
            each.write("vars.yml", {"operatorless_connection": connection, "registry_trust_items": [item]})
        site = by.playbook("site", fails=fails)
        return {**site.report["localhost"]["registry_trust"][0], "output": site.words}

    yield run
    project.playbook("teardown")


def files():
    return {str(path): path.read_text() for root in ROOTS for path in root.rglob("*") if path.is_file()}


def own(registry, content):
    return {str(root / registry / OWN_FILE): content for root in ROOTS}


def test_trust_follows_the_task_and_other_peoples_files_survive(node, trust):
    for path in ROOTS[0] / node.registry / "theirs.crt", ROOTS[1] / "other.test/client.key":
        path.parent.mkdir(parents=True)
        path.write_text(OTHER_CA)
    theirs = files()
    assert "x509" in node.pull()

    assert trust(registries={node.registry: node.registry_ca})["rollout"] == {"desired": 1, "ready": 1, "updated": 1}
    assert files() == {**theirs, **own(node.registry, node.registry_ca)}
    assert node.pull() is None
    assert not trust(registries={node.registry: node.registry_ca})["changed"]

    trust(registries={node.registry: OTHER_CA})
    assert files() == {**theirs, **own(node.registry, OTHER_CA)}
    assert "x509" in node.pull()

    trust(registries={node.registry: OTHER_CA + node.registry_ca, "second.test": OTHER_CA})
    assert node.pull() is None
    trust(registries={"second.test": OTHER_CA})
    assert files() == {**theirs, **own("second.test", OTHER_CA)}
    assert "x509" in node.pull()

    trust(registries={node.registry: node.registry_ca})
    assert node.pull() is None
    trust(state="absent")
    assert files() == theirs
    assert not (ROOTS[0] / "second.test").exists()
    assert "x509" in node.pull()


def test_the_pod_is_confined_and_repairs_its_files(node, trust):
    trust(registries={node.registry: node.registry_ca})
    (pod,) = json.loads(node.kubectl("get", "pods", "-ntrust", "--selector=name=node-ca", "-ojson"))["items"]
    assert not any("projected" in volume for volume in pod["spec"]["volumes"])
    processes = [path.parent for path in Path("/proc").glob("[0-9]*/environ") if OWN_FILE in read(path)]
    statuses = [status for process in processes if (status := read(process / "status"))]
    assert statuses
    for status in statuses:
        assert all(line in status for line in ("CapEff:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"))
    assert not any(os.path.exists(process / "root/var/run/secrets") for process in processes)

    (ROOTS[0] / node.registry / OWN_FILE).write_text("altered")
    shutil.rmtree(ROOTS[1] / node.registry)
    wait_until(
        lambda: all(read(Path(path)) == text for path, text in own(node.registry, node.registry_ca).items()), "repair"
    )
    assert node.pull() is None


def test_a_pod_that_cannot_write_is_not_ready_and_the_task_says_why(node, trust):
    folder = ROOTS[0] / node.registry
    folder.mkdir(parents=True)
    os.chown(folder, 1234, 1234)
    report = trust(registries={node.registry: node.registry_ca}, wait_timeout=20, fails=True)
    assert report["rollout"]["ready"] == 0
    assert f"on node {node.name} is not ready" in report["errors"][0]
    assert f"cannot write {folder / OWN_FILE}: Permission denied" in report["errors"][0]

    os.chown(folder, 0, 0)
    assert not trust(registries={node.registry: node.registry_ca})["changed"]
    assert node.pull() is None


def test_openshifts_config_map_is_followed(node, trust):
    data = {node.registry.replace(":", ".."): node.registry_ca, "storage-ca-bundle.pem": OTHER_CA}
    objects = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "trust"}},
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "theirs", "namespace": "trust"}, "data": data},
    ]
    node.kubectl("apply", "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    trust(config_map="theirs")
    assert files() == own(node.registry, node.registry_ca)
    assert node.pull() is None

    node.kubectl("patch", "configmap/theirs", "-ntrust", "--patch", json.dumps({"data": {"junk.test": "junk"}}))
    assert "junk.test is not a PEM certificate" in trust(config_map="theirs", wait_timeout=20, fails=True)["errors"][0]
    assert files() == own(node.registry, node.registry_ca)


def test_trust_holds_through_the_upgrade_which_mends_what_the_first_release_hid(node, trust, tmp_path):
    release = Project(tmp_path / "release", linked=False)
    (collection := release.collections / "ansible_collections/operatorless/k8s").mkdir()
    extract("1.0.0", collection)
    # Nothing listens there, so only a mirror can serve it.
    behind_mirror = "registry.test:5999"
    registries = dict.fromkeys([node.registry, behind_mirror], node.registry_ca)
    mirror = f'[host."https://{node.mutual_tls_registry}"]\nca = "ca.pem"\nclient = [["client.cert", "client.key"]]\n'
    put_client_files(node, ROOTS[0] / "_default")
    (ROOTS[0] / "_default/ca.pem").write_text(node.registry_ca)
    (ROOTS[0] / "_default/hosts.toml").write_text(mirror)
    theirs = files()
    trust(registries=registries, by=release)
    assert "connection refused" in node.pull(behind_mirror)

    def identities():
        return [((stat := Path(path).stat()).st_ino, stat.st_mtime_ns) for path in own(node.registry, "")]

    before = identities()
    with ThreadPoolExecutor() as pool:
        upgrade = pool.submit(trust, registries=registries)
        while not upgrade.done():
            assert node.pull() is None
    assert (upgrade.result()["generation"], identities()) == (2, before)
    assert node.pull(behind_mirror) is None

    # Now the mirror is not trusted, so the registry itself must answer, under our CA.
    (ROOTS[0] / "_default/ca.pem").write_text(OTHER_CA)
    assert node.pull() is None
    (ROOTS[0] / "_default/ca.pem").write_text(node.registry_ca)
    trust(state="absent")
    assert files() == theirs


def test_a_client_certificate_is_not_hidden_and_a_hidden_ca_is_mended_or_named(node, trust):
    put_client_files(node, ROOTS[1] / node.mutual_tls_registry)
    (ROOTS[0] / "registry.test_5000_").mkdir()
    (ROOTS[0] / "other.test").mkdir()
    (ROOTS[0] / "other.test/hosts.toml").write_text('server = "https://other.test"\n')
    theirs = files()
    report = trust(registries=dict.fromkeys([node.registry, node.mutual_tls_registry, "other.test"], node.registry_ca))
    assert node.pull(node.mutual_tls_registry) is None
    assert node.pull() is None
    assert f"on node {node.name}: containerd ignores our CA in {ROOTS[0]}/other.test;" in report["output"]

    trust(state="absent")
    assert files() == theirs
    assert "x509" in node.pull()


def put_client_files(node, folder):
    folder.mkdir()
    for source, name in zip(node.client_files, ("client.cert", "client.key"), strict=True):
        shutil.copy(source, folder / name)


def read(path):
    """Processes and files come and go meanwhile."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
