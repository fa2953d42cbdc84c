import pytest

from tests.ecosystem.source import build
from tests.support.ansible import REPOSITORY, Project


@pytest.fixture(scope="session")
def tarball(tmp_path_factory):
    return build(Project(tmp_path_factory.mktemp("build"), linked=False), REPOSITORY)


@pytest.fixture
def bare(tmp_path):
    """A project that has not installed the collection."""
    return Project(tmp_path / "bare", linked=False)
