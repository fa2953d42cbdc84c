"""The example project's ways to get the collection. No image is built: that needs a container engine."""

import shutil

import yaml

from tests.ecosystem.awx import EXAMPLE
from tests.ecosystem.source import git_repository
from tests.support.ansible import REPOSITORY


def test_ansible_builder_accepts_the_definition(bare):
    shutil.copytree(EXAMPLE, bare.folder, dirs_exist_ok=True)
    bare.command("ansible-builder", "create", "--output-filename=Containerfile")
    context = bare.folder / "context"
    assert "ansible-galaxy collection install" in (context / "Containerfile").read_text()
    assert (context / "_build/requirements.yml").read_text() == (EXAMPLE / "collections/requirements.yml").read_text()


def test_the_requirements_install_the_collection_and_ansible_builder_finds_its_libraries(bare, tmp_path):
    requirements = yaml.safe_load((EXAMPLE / "collections/requirements.yml").read_text())
    requirements["collections"][0]["name"] = git_repository(tmp_path / "repository")
    bare.command("ansible-galaxy", "collection", "install", "--offline", "-r", bare.write("wanted.yml", requirements))

    bare.command("ansible-builder", "introspect", bare.collections, "--write-pip=found.txt")
    found = [line.partition("#")[0].strip() for line in (bare.folder / "found.txt").read_text().splitlines()]
    # ansible-builder leaves out PyYAML, which comes with ansible-core.
    assert found == [line for line in (REPOSITORY / "requirements.txt").read_text().split() if "PyYAML" not in line]
