"""examples/application, as it stands, with a real PostgreSQL and nginx."""

import base64
import json
import shutil
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
import yaml

from tests.support.ansible import REPOSITORY
from tests.support.kube import decoded
from tests.support.leaks import assert_no_leak
from tests.support.node_clients import answers, client, replacing_clients
from tests.upgrade.releases import extract
from tools.cluster.node import Node
from tools.cluster.node.handle import FOLDER
from tools.cluster.node.stand_ins import add_nginx, add_postgres

NAMESPACES = ("shop", "shop-db")
ROTATED = ("-esigning_key_rotation=1", "-edatabase_password_rotation=1", "-esuperuser_password_rotation=1")


class Shop:
    def __init__(self, project, node):
        self.project, self.node, self.outputs = project, node, []

    def site(self, *arguments):
        run = self.project.playbook("site", "--vault-password-file=password", "--diff", "-v", *arguments)
        self.outputs.append(run.output)
        return run

    def all(self, kind):
        found = json.loads(self.node.kubectl("get", kind, "--all-namespaces", "-ojson"))["items"]
        named = {(each["metadata"]["namespace"], each["metadata"]["name"]): each for each in found}
        return {"/".join(place): each for place, each in named.items() if place[0] in NAMESPACES}

    def secrets(self):
        return {name: decoded(secret) for name, secret in self.all("secrets").items()}

    def revisions(self):
        owners = [
            each["metadata"]["ownerReferences"][0]["name"] for each in self.all("rs,controllerrevisions").values()
        ]
        return {name: owners.count(name) for name in owners}

    def get(self, path, password=None):
        address = self.all("endpoints")["shop/web"]["subsets"][0]["addresses"][0]["ip"]
        login = {"Authorization": b"Basic " + base64.b64encode(f"admin:{password}".encode())} if password else {}
        try:
            with urlopen(Request(f"http://{address}:8080{path}", headers=login), timeout=10) as answer:
                return answer.read().decode()
        except HTTPError as error:
            return error.code

    def query(self, url, statement):
        command = ["psql", "--tuples-only", f"--command={statement}", url]
        return self.node.kubectl("exec", "-nshop", "deployment/worker", "--", *command, check=False).strip()

    def offer_the_disk(self):
        """Its data outlives the namespace, as that of a volume with the policy Retain does."""
        spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}
        spec["hostPath"] = {"path": str(FOLDER / "disk"), "type": "DirectoryOrCreate"}
        volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"generateName": "disk-"}, "spec": spec}
        self.node.kubectl("create", "-f-", stdin=json.dumps(volume))


@pytest.fixture
def shop(project):
    node = Node.current()
    add_postgres("docker.io/library/postgres:17")
    add_nginx("docker.io/library/nginx:1.28")
    shutil.copytree(REPOSITORY / "examples/application", project.folder, dirs_exist_ok=True)
    project.write("password", "a Vault password")
    project.environment["KUBECONFIG"] = str(node.kubeconfig)
    yield Shop(project, node)
    node.kubectl("delete", "namespaces", *NAMESPACES)
    shutil.rmtree(FOLDER / "disk")


def test_it_installs_rotates_and_comes_back(shop):
    shop.offer_the_disk()
    shop.site("--check")
    assert shop.all("secrets") == {}
    shop.site()
    first = shop.secrets()
    assert shop.revisions() == {"database": 1, "web": 1, "worker": 1}
    assert {
        status["restartCount"] for pod in shop.all("pods").values() for status in pod["status"]["containerStatuses"]
    } == {0}
    assert [
        each["message"] for each in shop.all("events").values() if each["reason"] in ("Failed", "FailedMount")
    ] == []
    assert shop.get("/signing.pub") == first["shop/signing"]["signing.pub"]
    assert shop.get("/admin", first["shop/admin"]["password"]) == "You are the admin.\n"
    assert shop.get("/admin", "a guess") == 401
    assert shop.query(first["shop/database"]["url"], "CREATE TABLE orders AS SELECT 42") == "SELECT 1"

    shop.site(ROTATED[0])
    assert shop.revisions() == {"database": 1, "web": 2, "worker": 1}
    assert (
        shop.get("/signing.pub")
        == shop.secrets()["shop/signing"]["signing.pub"]
        != first["shop/signing"]["signing.pub"]
    )

    shop.project.write("web/web.yml", (shop.project.folder / "web/web.yml").read_text().replace("Welcome", "Back"))
    shop.site(ROTATED[0])
    assert (shop.revisions(), shop.get("/")) == ({"database": 1, "web": 3, "worker": 1}, "Back to the shop.\n")

    shop.site(*ROTATED[:2])
    assert shop.revisions() == {"database": 1, "web": 3, "worker": 2}
    shop.site(*ROTATED)
    rotated = shop.secrets()
    assert shop.revisions() == {"database": 2, "web": 3, "worker": 2}
    assert [shop.query(each["shop/database"]["url"], "TABLE orders") for each in (first, rotated)] == ["", "42"]
    assert shop.site(*ROTATED).recap()["changed"] == 0

    shop.node.kubectl("delete", "namespaces", *NAMESPACES)
    shop.offer_the_disk()
    shop.site(*ROTATED)
    assert shop.secrets() == rotated
    assert shop.query(rotated["shop/database"]["url"], "TABLE orders") == "42"

    values = [each[name][key] for each in (first, rotated) for name, key in SECRET_VALUES]
    assert_no_leak("".join(shop.outputs), [*values, first["shop/admin"]["htpasswd"].rpartition("$")[2]])


SECRET_VALUES = (("shop/database", "password"), ("shop/admin", "password"), ("shop/signing", "signing.key"))


def test_no_login_fails_from_the_recipe_with_one_user_through_two_rotations(shop, tmp_path):
    def url():
        return shop.secrets()["shop/database"]["url"]

    def site(*arguments):
        shop.project.write("vars.yml", variables)
        shop.site(*arguments)

    folder = shop.project.folder
    variables = yaml.safe_load((folder / "vars.yml").read_text())
    (tmp_path / "release").mkdir()
    extract("1.1.0", tmp_path / "release")
    shutil.copy(tmp_path / "release/examples/application/vars.yml", folder)
    login = 'psql --tuples-only --no-align --command="SELECT SESSION_USER FROM orders" "$url"'
    shop.project.write("web/client.yml", client("database", "docker.io/library/postgres:17", login))
    shop.offer_the_disk()
    shop.site()
    assert shop.query(url(), "CREATE TABLE orders AS SELECT 42") == "SELECT 1"

    with replacing_clients(shop.node, "shop"):
        # The two steps that the page gives.
        superuser, _, copy, *_ = (item["fields"] for item in variables["generated_secrets_items"])
        superuser["username"]["value"] = "shop"
        copy["username"]["from"]["name"] = copy["password"]["from"]["name"] = "database"
        site()
        copy["username"]["from"]["name"] = copy["password"]["from"]["name"] = "login"
        site()

        for rotation in 1, 2:
            former = url()
            assert shop.query(former, f"CREATE TABLE made_{rotation} (a int)") == "CREATE TABLE"
            site(f"-edatabase_password_rotation={rotation}")
            assert shop.query(url(), f"ALTER TABLE made_{rotation} ADD b int") == "ALTER TABLE"
            assert shop.query(former, "TABLE orders") == ""
        assert answers() == {"shop", "shop_a", "shop_b"}

        # With one user, the same must be seen to fail.
        copy["username"]["from"]["name"] = copy["password"]["from"]["name"] = "database"
        site()
        site("-esuperuser_password_rotation=1")
        assert any("password authentication failed" in answer for answer in answers())
