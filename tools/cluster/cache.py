"""The per-user folder that keeps downloaded programs between test runs."""

import fcntl
import os
import shutil
from collections.abc import Callable
from pathlib import Path


def cache_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "operatorless-k8s"


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """Return the cache folder `name`, which `fill` populates once, however many processes ask."""
    folder = cache_root() / name
    # A marker instead of an atomic rename, because conda packages embed the path they are installed at.
    complete = folder / ".complete"
    if complete.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            if folder.exists():
                shutil.rmtree(folder)
            folder.mkdir()
            fill(folder)
            complete.touch()
    return folder
