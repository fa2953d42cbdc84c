"""Programs that cannot share the test environment, each pinned and in a cached folder of its own."""

import hashlib
import importlib.metadata
import subprocess
import sys

from tests.support.ansible import BIN
from tools.cluster.cache import cached

ANSIBLE_CORE = f"ansible-core=={importlib.metadata.version('ansible-core')}"


def virtual_environment(*requirements, python=sys.executable):
    """Return the bin folder of an environment that has `requirements` and nothing else."""

    def fill(folder):
        subprocess.run([BIN / "uv", "venv", "--quiet", "--no-project", "--python", python, folder], check=True)
        if requirements:
            install = [BIN / "uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", folder]
            subprocess.run([*install, *requirements], check=True)

    digest = hashlib.sha256(" ".join(map(str, (python, *requirements))).encode()).hexdigest()
    return cached(f"venv-{digest[:16]}", fill) / "bin"
