"""The part of kubectl's preferences that says which exec plugins may run."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from ..._failure import Failure, about
from ..._input.documents import load_all
from ..._objects.metadata import dig


def check_is_allowed(command: str) -> None:
    """Raise Failure if the kuberc denies the plugin. One that cannot be read denies all, since it may mean to."""
    named = os.environ.get("KUBERC")
    path = Path(named or os.path.expanduser("~/.kube/kuberc"))  # noqa: PTH111 - Path fails for a uid without a home.
    if named == "off" or os.environ.get("KUBECTL_KUBERC", "").lower() == "false" or not (named or os.path.exists(path)):
        return
    with about(f"the kubeconfig's exec plugin {command} was not run, because of {path}"):
        try:
            documents = load_all(path.read_bytes())
        except OSError as error:
            raise Failure(error.strerror) from None
        preferences = next((each for each in documents if dig(each, "kind") == "Preference"), None)
        policy, allowlist = dig(preferences, "credentialPluginPolicy"), dig(preferences, "credentialPluginAllowlist")
        if policy == "Allowlist":
            _check_is_listed(command, allowlist if isinstance(allowlist, list) else [])
        elif policy == "DenyAll":
            raise Failure("its credentialPluginPolicy is DenyAll")
        elif allowlist or policy not in (None, "", "AllowAll"):
            raise Failure("its credentialPluginPolicy must be AllowAll, DenyAll, or with a list, Allowlist")


def _check_is_listed(command: str, allowlist: list[object]) -> None:
    # kubectl 1.35 calls it `name`.
    allowed = (str(dig(entry, "command") or dig(entry, "name") or "") for entry in allowlist)
    if not any(_spellings(command) & _spellings(each) for each in allowed if each):
        raise Failure("its credentialPluginAllowlist does not have that; add it there")


def _spellings(command: str) -> set[str]:
    return {os.path.normpath(each) for each in (command, shutil.which(command)) if each}
