"""What the tarball holds, and that the collection works when installed away from the checkout."""

import tarfile

import pytest

from tests.ecosystem.source import build, copy_checkout, git_repository
from tests.support.example import issue_certificate, set_up_example

SHIPPED = {
    *("LICENSE", "README.md", "requirements.txt"),
    *("changelogs", "docs", "examples", "extensions", "meta", "playbooks", "plugins", "roles"),
}
MANIFESTS = {"FILES.json", "MANIFEST.json"}
LITTER = [
    ".dev/venv/pyvenv.cfg",
    ".env",
    ".mypy_cache/CACHEDIR.TAG",
    ".venv/pyvenv.cfg",
    "ansible.cfg",
    "backups/production.vault",
    "collections/ansible_collections/other/one/galaxy.yml",
    "context/Containerfile",
    "dist/operatorless-k8s-0.9.0.tar.gz",
    "docs/.DS_Store",
    "env/pyvenv.cfg",
    "examples/.ansible/tmp/file",
    "examples/awx/context/Containerfile",
    "examples/backups/production.vault",
    "examples/client.key",
    "examples/registry-ca.crt",
    "kubeconfig",
    "plugins/.ruff_cache/CACHEDIR.TAG",
    "plugins/modules/.agent_token.py.swp",
    "plugins/modules/__pycache__/agent_token.cpython-311.pyc",
    "plugins/modules/agent_token.py~",
    "venv/pyvenv.cfg",
]


def test_the_tarball_holds_the_product_and_nothing_that_lies_around_it(bare, tmp_path):
    checkout = copy_checkout(tmp_path / "checkout")
    files = {path.relative_to(checkout) for path in checkout.rglob("*") if path.is_file()}
    for name in LITTER:
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).touch()

    with tarfile.open(build(bare, checkout)) as archive:
        members = archive.getmembers()
    assert {member.name.partition("/")[0] for member in members} <= SHIPPED | MANIFESTS
    packed = {member.name for member in members if not member.isdir()}
    # Like every hidden file, the example's workflow is only in the repository.
    shipped = {str(path) for path in files if path.parts[0] in SHIPPED} - {
        "examples/platform/.github/workflows/deploy.yml"
    }
    assert packed == shipped | MANIFESTS
    assert [name for name in packed if "/." in name] == []


@pytest.mark.parametrize("origin", ["tarball", "git"])
def test_an_installed_copy_runs_the_example(bare, empty, tarball, tmp_path, origin):
    source = tarball if origin == "tarball" else git_repository(tmp_path / "repository")
    bare.command("ansible-galaxy", "collection", "install", "--offline", source)
    set_up_example(bare, empty)
    issue_certificate(empty)

    run = bare.playbook("site", "-vv")
    assert f"task path: {bare.collections}/ansible_collections/operatorless/k8s/roles/" in run.output
    assert empty.get("ConfigMap", "settings")["data"] == {"greeting": "hello", "home": empty.namespace}
    assert {"juno-node-key-2", "events-auth-token", "workload-kubeconfig", "database"} < empty.secrets().keys()
    assert empty.get("DaemonSet", "node-ca", f"{empty.namespace}-ca")


def test_installing_from_inside_a_clone_reaches_the_users_other_folders(bare):
    del bare.environment["ANSIBLE_CONFIG"], bare.environment["ANSIBLE_COLLECTIONS_PATH"]
    copy_checkout(bare.folder)
    bare.command("ansible-galaxy", "collection", "install", ".")

    bare.folder = bare.home
    assert "operatorless.k8s.agent_token" in bare.command("ansible-doc", "--list", "operatorless.k8s").output
