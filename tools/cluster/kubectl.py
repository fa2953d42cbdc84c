"""kubectl, tied to one kubeconfig."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path


class KubectlError(RuntimeError):
    pass


@dataclass(frozen=True)
class Kubectl:
    bin: Path
    kubeconfig: Path

    def __call__(self, *args: str, stdin: str | None = None, check: bool = True) -> str:
        """Return standard output. With `check` off, a failure returns that too, instead of raising."""
        result = subprocess.run(
            [self.bin / "kubectl", f"--kubeconfig={self.kubeconfig}", *args],
            # A home of its own keeps the caller's preferences and discovery cache out.
            env={"HOME": str(self.kubeconfig.parent), "PATH": os.environ.get("PATH", os.defpath)},
            input=stdin or "",
            capture_output=True,
            encoding="utf-8",
            timeout=300,
            check=False,
        )
        if check and result.returncode:
            raise KubectlError(f"kubectl {' '.join(args)} exited with {result.returncode}: {result.stderr.strip()}")
        return result.stdout
