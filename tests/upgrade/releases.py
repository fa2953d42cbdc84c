"""The releases that users upgrade from. To guard one more, add its commit here."""

import subprocess

import pytest

from tests.support.ansible import REPOSITORY

RELEASES = {
    "1.0.0": "edd62ce132e8b89e4fa8be07df91570e1ad26a10",
    "1.1.0": "557b9faddbc71ef4d5bf5c7a8276520f1789ed02",
    "1.2.0": "732133755fd095b2a9fc5b44216b04086138b665",
}

# Release 2.0.0 changed these, and its changelog has the step for each.
CHANGED_DEFAULTS = {
    "module operatorless.k8s.backing_resources > append defaults to False",
    "module operatorless.k8s.certificate_authority > certificates > algorithm defaults to 'ecdsa-p256'",
    "module operatorless.k8s.certificate_authority > settle defaults to 600",
    "module operatorless.k8s.generated_secret > on_lost defaults to 'generate'",
    "module operatorless.k8s.generated_secret > settle defaults to 600",
    "module operatorless.k8s.generated_secret > type defaults to 'Opaque'",
}


def since(version):
    """Return the mark for tests of what the releases before `version` could not store."""
    versions = list(RELEASES)
    return pytest.mark.parametrize("release", versions[versions.index(version) :], indirect=True)


def in_full(default):
    """Release 1.0.0 gave the same default image by its short name."""
    return "docker.io/library/busybox:1.37.0" if default == "busybox:1.37.0" else default


def extract(version, folder):
    """Put a release's files into `folder`, from the repository's own history."""
    commit = RELEASES[version]
    archive = subprocess.run(["git", "archive", commit], cwd=REPOSITORY, capture_output=True, check=False)
    if archive.returncode:
        pytest.fail(
            f"Release {version} is commit {commit}, which Git cannot read here. These tests need the whole history: "
            f"in a shallow clone, run `git fetch --unshallow`. Git says: {archive.stderr.decode().strip()}",
            pytrace=False,
        )
    subprocess.run(["tar", "--extract", "--directory", folder], input=archive.stdout, check=True)
    return folder
