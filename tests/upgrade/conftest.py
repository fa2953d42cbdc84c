import json
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.ecosystem.source import build
from tests.support.ansible import REPOSITORY, Project
from tests.upgrade.releases import RELEASES, extract


@dataclass(frozen=True)
class Version:
    source: Path
    tarball: Path

    def install(self, project):
        """Install it over whichever version the project has."""
        project.command("ansible-galaxy", "collection", "install", "--offline", "--force", self.tarball)
        installed = project.collections / "ansible_collections/operatorless/k8s/FILES.json"
        with tarfile.open(self.tarball) as archive:
            assert json.loads(installed.read_text()) == json.load(archive.extractfile("FILES.json"))
        return project


def built(source, tmp_path_factory):
    return Version(source, build(Project(tmp_path_factory.mktemp("build"), linked=False), source))


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    return built(extract(request.param, tmp_path_factory.mktemp("release")), tmp_path_factory)


@pytest.fixture(scope="session")
def working_tree(tmp_path_factory):
    return built(REPOSITORY, tmp_path_factory)
