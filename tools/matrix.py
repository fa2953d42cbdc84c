"""`make test-matrix`: the unit and integration tests on the oldest and the newest of everything that is supported."""

import os
import subprocess
import sys
from importlib.metadata import version

from tests.support.ansible import BIN, REPOSITORY
from tools.cluster.binaries import conda_tool

LIBRARIES = "bcrypt==5.1.0 jsonpatch==1.49 kubernetes==37.0.3 cryptography==51.0.1 PyYAML==6.0.5"
# name: (Python, API server, packages)
ROWS = {
    "oldest": (
        "3.11",
        "1.29.4",
        "ansible-core==2.16.14 bcrypt==3.2.0 jsonpatch==1.32 kubernetes==28.1.0 cryptography==42.0.0 PyYAML==6.0.1",
    ),
    "2.16": ("3.11", "1.34.3", f"ansible-core==2.16.20 {LIBRARIES}"),
    "2.18": ("3.12", "1.34.3", f"ansible-core==2.18.19 {LIBRARIES}"),
    "newest": ("3.13", "1.34.3", f"ansible-core==2.22.0 {LIBRARIES}"),
}
TOOLS = (
    "ansible-runner",
    "antsibull-docs-parser",
    "hypothesis",
    "jsonschema",
    "markdown-it-py",
    "py-rattler",
    "pytest",
)


def passes(name, pytest_arguments):
    python, server, packages = ROWS[name]
    print(f"\n== {name}: Python {python}, Kubernetes {server}, {packages}", flush=True)
    pins = [line for file in REPOSITORY.glob("requirements-*.txt") for line in file.read_text().splitlines()]
    venv = REPOSITORY / ".dev/matrix" / name
    subprocess.run(
        [BIN / "uv", "venv", "-q", "--clear", "--python", conda_tool(f"python={python}") / "python", venv], check=True
    )
    install = [BIN / "uv", "pip", "install", "-q", "--compile-bytecode", "--python", venv]
    # Some tests install what they need with the uv beside their Python.
    tools = [f"uv=={version('uv')}", *(pin for pin in pins if pin.startswith(TOOLS))]
    subprocess.run([*install, *packages.split(), *tools], check=True)
    tests = [venv / "bin/python", "-m", "pytest", "-q", "--numprocesses=auto", "--maxprocesses=4"]
    # There, a test checks that they are refused.
    without_stores = ["-m", "not java_stores"] if "cryptography==42" in packages else []
    tests += ["--dist=worksteal", *without_stores, *pytest_arguments]
    return subprocess.run(tests, env={**os.environ, "OPERATORLESS_KUBE_VERSION": server}, check=False).returncode == 0


def main(arguments):
    """Rows may be named. Other arguments go to pytest."""
    rows, rest = [each for each in arguments if each in ROWS], [each for each in arguments if each not in ROWS]
    failures = [name for name in rows or ROWS if not passes(name, rest)]
    sys.exit(f"Failed: {', '.join(failures)}" if failures else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
