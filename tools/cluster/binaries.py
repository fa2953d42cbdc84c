"""Pinned programs from conda-forge, installed without any conda tool."""

import asyncio
import os
import re
import shutil
from pathlib import Path

from tools.cluster.cache import cached

DEFAULT_KUBERNETES_VERSION = "1.34.3"
ETCD_VERSION = "3.4.16"
HELMS = {"helm3": "3.19.0", "helm4": "4.2.0"}


def kubernetes_bin(version: str | None = None) -> Path:
    """Return a folder with etcd, kubectl, kubelet and the control plane's programs."""
    version = version or os.environ.get("OPERATORLESS_KUBE_VERSION") or DEFAULT_KUBERNETES_VERSION
    specs = [f"kubernetes-{part}={version}" for part in ("server", "client", "node")]
    return _environment(f"kubernetes={version} etcd={ETCD_VERSION}", [*specs, f"etcd={ETCD_VERSION}"])


def helm_folder(which: str = "helm4") -> Path:
    return conda_tool(f"kubernetes-helm={HELMS[which]}")


def conda_tool(spec: str) -> Path:
    """Return the bin folder of one package, given as in `actionlint=1.7.12`."""
    return _environment(spec, [spec])


def _environment(label: str, specs: list[str]) -> Path:
    name = re.sub(r"[^\w.]+", "-", label)
    return cached(name, lambda prefix: asyncio.run(_install(specs, prefix))) / "bin"


async def _install(specs: list[str], prefix: Path) -> None:
    import rattler  # Slow to import, and a filled cache does not need it.

    downloads = prefix / ".downloads"
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
    shutil.rmtree(downloads)
