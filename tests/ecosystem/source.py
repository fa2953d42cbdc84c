"""The checkout in the forms in which people install it."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.support.ansible import REPOSITORY


def copy_checkout(destination):
    """Copy the working tree, uncommitted changes included, and none of what Git ignores."""
    listing = _git(REPOSITORY, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in filter(lambda name: (REPOSITORY / name).is_file(), listing.split("\0")):
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, destination / name)
    return destination


def git_repository(destination):
    """Return the URL of a repository that holds the working tree, on the branch main."""
    copy_checkout(destination)
    _git(destination, "init", "--initial-branch=main")
    _git(destination, "add", ".")
    _git(destination, "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "--message=Release")
    return f"git+{destination.as_uri()}"


def build(project, source):
    """Return the tarball of the collection in `source`."""
    output = project.command("ansible-galaxy", "collection", "build", source).output
    return Path(output.rpartition(" at ")[2].strip())


def _git(folder, *arguments):
    command = ["git", *arguments]
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "true"}
    return subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
