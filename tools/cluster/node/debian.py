"""The node's programs from Debian, unpacked but never installed, so that no service starts."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.cluster.cache import cached

# The Debian release that has each containerd, oldest first.
_RELEASES = {"1.6": "bookworm", "1.7": "trixie", "2.1": "forky"}
# From the machine's own release, because a later runc needs a later C library.
_TOOLS = ["busybox-static", "containernetworking-plugins", "docker-registry", "nginx", "runc"]
_MARIADB = ["mariadb-client-core", "mariadb-server-core"]
_LIBRARIES = [
    f"lib{name}" for name in ("aio1", "daxctl1", "edit2", "kmod2", "ncurses6", "ndctl6", "numa1", "pmem1", "uring2")
]
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_APT_GET = ["apt-get", "-qq", "-oAcquire::Retries=3"]


def debian_root() -> Path:
    return cached("-".join(["debian", *_TOOLS]), lambda root: _unpack_packages(root, _TOOLS))


def mariadb_root() -> Path:
    """It has the libraries that a machine may lack, too."""
    return cached("debian-mariadb", lambda root: _unpack_packages(root, [*_MARIADB, *_LIBRARIES]))


def containerd_bin() -> Path:
    """Return the folder of the containerd that CONTAINERD names, or else of the newest."""
    wanted = os.environ.get("CONTAINERD")
    if wanted and wanted not in _RELEASES:
        sys.exit(f"CONTAINERD is {wanted}; use one of {', '.join(_RELEASES)}.")
    release = _RELEASES[wanted] if wanted else list(_RELEASES.values())[-1]
    folder = cached(f"containerd-{release}", lambda root: _unpack_containerd(root, release)) / "usr/bin"
    # A release that is still in testing moves on.
    if wanted and not (found := containerd_version(folder)).startswith(f"{wanted}."):
        sys.exit(f"Debian {release} has containerd {found}, and no longer {wanted}.")
    return folder


def containerd_version(folder: Path) -> str:
    return subprocess.check_output([folder / "containerd", "--version"], text=True).split()[2].removeprefix("v")


def _unpack_packages(root: Path, packages: list[str]) -> None:
    download = [*_APT_GET, "download", *packages]
    if subprocess.run(download, cwd=root, capture_output=True, check=False).returncode:
        _apt_get("update")
        subprocess.run(download, cwd=root, stdout=sys.stderr, check=True)
    _unpack(root)


def _unpack_containerd(root: Path, release: str) -> None:
    """Use a sources list and indexes of our own, so that the machine's apt never learns of that release."""
    with tempfile.TemporaryDirectory() as temporary:
        state = Path(temporary)
        (state / "lists/partial").mkdir(parents=True)
        (state / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {_debian_mirror()} {release} main\n")
        private = [
            f"-oDir::Etc::SourceList={state}/sources.list",
            "-oDir::Etc::SourceParts=-",
            f"-oDir::State::Lists={state}/lists",
            f"-oDir::Cache={state}",
            "-oAPT::Sandbox::User=root",  # apt's own user may not enter these folders.
        ]
        _apt_get(*private, "--error-on=any", "update")
        _apt_get(*private, "download", f"containerd/{release}", cwd=root)
    _unpack(root)


def _debian_mirror() -> str:
    query = ["apt-get", "indextargets", "--format=$(REPO_URI)", "Origin: Debian", "Label: Debian"]
    if not subprocess.check_output(query):
        _apt_get("update")
    mirrors = subprocess.check_output(query, text=True).split()
    return mirrors[0] if mirrors else sys.exit("Cannot run a test node: apt has no source for Debian's archive.")


def _apt_get(*arguments: str, cwd: Path | None = None) -> None:
    subprocess.run([*_APT_GET, *arguments], cwd=cwd, stdout=sys.stderr, check=True)


def _unpack(root: Path) -> None:
    for package in list(root.glob("*.deb")):
        subprocess.run(["dpkg", "-x", package, root], check=True)
        package.unlink()
