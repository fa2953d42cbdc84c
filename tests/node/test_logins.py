"""A login's rotation with a real MariaDB, and with a real registry. test_application.py has PostgreSQL."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.ansible import REPOSITORY
from tests.support.kube import decoded
from tests.support.logins import login_fields
from tests.support.node_clients import answers, client, replacing_clients
from tests.support.node_workloads import forwarding, secret, workload
from tests.support.objects import config_map, service
from tools.cluster.node.handle import FOLDER, REGISTRY_HOST
from tools.cluster.node.stand_ins import add_mariadb, add_registry

MARIADB = "docker.io/library/mariadb:10.11"


def stored(node, namespace, name):
    return decoded(json.loads(node.kubectl("get", "secret", name, f"-n{namespace}", "-ojson")))


def test_the_job_for_mariadb(project, node):
    def query(login, statement):
        command = [
            "mariadb",
            "-Nhdatabase",
            f"-u{login['username']}",
            f"-p{login['password']}",
            f"-e{statement}",
            "shop",
        ]
        return node.kubectl("exec", "-nmaria", "deployment/database", "--", *command, check=False).strip()

    def site(rotation):
        login = {**here, "name": "login", "fields": login_fields(rotation, characters="ab'\\`$\" ")}
        project.write("vars.yml", {"generated_secrets_items": [root, login], "workloads_items": workloads})
        project.playbook("site")
        return stored(node, "maria", "login")

    add_mariadb(MARIADB)
    here = {"namespace": "maria", "create_namespace": True}
    root = {**here, "name": "database", "fields": {"password": {"generate": "password"}}}
    password = {"name": "MARIADB_ROOT_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "database", "key": "password"}}}
    probe = {"tcpSocket": {"port": 3306}, "periodSeconds": 1}
    server = workload("database", {}, image=MARIADB, env=[password], readinessProbe=probe)
    command = 'MYSQL_PWD="$password" mariadb -Nhdatabase -u$username -e"SELECT CURRENT_USER FROM orders" shop'
    workloads = [
        {**here, "name": "database", "manifests": [server, service("database", ports=[{"port": 3306}])]},
        {**here, "name": "users", "src": [str(REPOSITORY / "examples/application/set-users-mariadb.yml")]},
        {**here, "name": "client", "manifests": [client("login", MARIADB, command)]},
    ]
    first = site(0)
    assert query(first, "CREATE TABLE orders AS SELECT 42 AS a; SELECT a FROM orders") == "42"

    with replacing_clients(node, "maria"):
        second = site(1)

    assert answers() == {"a@%", "b@%"}
    assert [query(each, "ALTER TABLE orders ADD b int; SELECT a FROM orders") for each in (first, second)] == ["", "42"]


def test_no_pull_fails_while_a_registrys_login_rotates(project, node):
    def site(rotation):
        fields = login_fields(rotation, htpasswd=True, accepted_by=[{"kind": "Deployment", "name": "registry"}])
        items = [{**here, "name": "login", "fields": fields}, pull_secret]
        project.write("vars.yml", {"generated_secrets_items": items, **others})
        project.playbook("site")

    address, here = f"{REGISTRY_HOST}:5003", {"namespace": "private", "create_namespace": True}
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": "/images"}},
        "http": {"addr": ":5000", "tls": {"certificate": "/node/registry.crt", "key": "/node/registry.key"}},
        "auth": {"htpasswd": {"realm": "test", "path": "/accepted/htpasswd"}},
    }
    volumes = {
        "accepted": secret("login-accepted"),
        "config": {"configMap": {"name": "registry"}},
        "images": {"hostPath": {"path": str(FOLDER / "registry")}},
        "node": {"hostPath": {"path": str(FOLDER)}},
    }
    registry = workload(
        "registry",
        volumes,
        image="local.test/registry:1",
        readinessProbe={"tcpSocket": {"port": 5000}, "periodSeconds": 1},
        lifecycle={"preStop": {"sleep": {"seconds": 3}}},
    )
    served = [
        registry,
        service("registry", ports=[{"port": 5000}]),
        config_map("registry", {"config.yml": json.dumps(config)}),
    ]
    others = {
        "registry_trust_items": [{**here, "image": node.busybox_image, "registries": {address: node.registry_ca}}],
        "workloads_items": [{**here, "name": "registry", "manifests": served}],
    }
    copied = {
        key: {"from": {"name": "login", "namespace": "private"}, "hidden": True} for key in ("username", "password")
    }
    fields = {
        **copied,
        ".dockerconfigjson": {"docker_config_of": "password", "user_key": "username", "registries": [address]},
    }
    pull_secret = {"name": "pull", "namespace": "default", "fields": fields}
    add_registry("local.test/registry:1", "/config/config.yml")
    site(0)
    old = {**json.loads(node.kubectl("get", "secret", "pull", "-ojson")), "metadata": {"name": "old-pull"}}

    with forwarding(node, 5003, "private", "registry"), ThreadPoolExecutor() as pool:
        assert node.pull(address, "pull") is None
        rotations, errors = pool.submit(lambda: [site(1), site(2)]), []
        while not rotations.done():
            errors.append(node.pull(address, "pull"))
        rotations.result()

        print(f"{len(errors)} pulls")
        assert (set(errors), node.pull(address, "pull")) == ({None}, None)
        # Any earlier, it would have held the rotation.
        node.kubectl("create", "-f-", stdin=json.dumps(old))
        assert "401" in node.pull(address, "old-pull")
