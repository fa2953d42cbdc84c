"""Runs a kubeconfig's exec plugin as kubectl does, and shares the credentials among a playbook's workers."""

from __future__ import annotations

import json
import math
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from .._input.documents import load_all, load_mapping
from .._input.failure import Failure, about
from .._input.text import one_line, to_base64
from .._objects.mask import Mask
from .._objects.resources import dig
from . import shared_memory
from .kubeconfig import KubeContext, material
from .programs import runner

# Clocks differ, and a request takes time to arrive.
_MARGIN_SECONDS = 10

_CLUSTER_FIELDS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
_EXTENSION = "client.authentication.k8s.io/exec"
_PEM_FIELDS = {"client-certificate-data": "clientCertificateData", "client-key-data": "clientKeyData"}
_SECRET_NAME = re.compile(r"(?i)(secret|token|password|key)$")
_BY_HAND = "; run it by hand to see why"


class IssuedCredentials(NamedTuple):
    # As a kubeconfig's `user` has them.
    fields: dict[str, str]
    expires: float = math.inf
    # One that has replaced the kubeconfig's, and could not be saved there.
    unsaved_refresh_token: str = ""
    warning: str = ""

    def is_usable(self, rejected: IssuedCredentials | None) -> bool:
        return time.time() + _MARGIN_SECONDS < self.expires and not (rejected and rejected.fields == self.fields)


def cached_credentials(
    identity: object,
    authenticate: Callable[[IssuedCredentials | None], IssuedCredentials],
    rejected: IssuedCredentials | None,
) -> IssuedCredentials:
    """Return usable credentials. `identity` alone decides whose they are. `authenticate` gets the expired ones."""
    credentials_key = ["login", identity]
    failure_key = ["failure", identity]
    failures_before, _ = shared_memory.get(failure_key) or (0, "")
    with shared_memory.locked(credentials_key):
        previous: IssuedCredentials | None = shared_memory.get(credentials_key)
        if previous and previous.is_usable(rejected):
            return previous
        failures, message = shared_memory.get(failure_key) or (0, "")
        if failures > failures_before:
            # Those who have waited for a login that hung do not each wait for one of their own.
            raise Failure(message)
        try:
            issued = authenticate(previous)
        except Failure as failure:
            shared_memory.put(failure_key, (failures + 1, str(failure)))
            raise
        shared_memory.put(credentials_key, issued)
        return issued


class _Plugin(NamedTuple):
    api_version: str
    command: list[str]
    environment: dict[str, str]
    install_hint: str

    def failure(self, outcome: str) -> Failure:
        return Failure(f"the kubeconfig's exec plugin {self.command[0]} {outcome}")


def credentials_from_plugin(
    context: KubeContext, timeout: float, rejected: IssuedCredentials | None
) -> IssuedCredentials:
    plugin = _plugin(context.user["exec"], context.cluster)
    _check_kuberc_allows(plugin.command[0])
    return cached_credentials([context.cluster["server"], plugin], lambda _previous: _run(plugin, timeout), rejected)


def _plugin(config: Any, cluster: dict[str, Any]) -> _Plugin:
    try:
        version = str(config["apiVersion"])
        command = [str(config["command"]), *map(str, config.get("args") or ())]
        added = {str(each["name"]): str(each.get("value") or "") for each in config.get("env") or ()}
        spec = {
            "interactive": False,
            **({"cluster": _cluster_info(cluster)} if config.get("provideClusterInfo") else {}),
        }
    except (AttributeError, KeyError, TypeError):
        raise Failure("the kubeconfig's exec needs apiVersion and command, and a name for each of env") from None
    request = json.dumps({"apiVersion": version, "kind": "ExecCredential", "spec": spec})
    environment = {**os.environ, **added, "KUBERNETES_EXEC_INFO": request}
    return _Plugin(version, command, environment, str(config.get("installHint") or ""))


def _cluster_info(cluster: dict[str, Any]) -> dict[str, Any]:
    info = {field: cluster[field] for field in _CLUSTER_FIELDS if cluster.get(field)}
    if authority := material(cluster, "certificate-authority"):
        info["certificate-authority-data"] = to_base64(authority)
    extensions = {each.get("name"): each.get("extension") for each in cluster.get("extensions") or ()}
    return {**info, "config": extensions.get(_EXTENSION)}


def _run(plugin: _Plugin, timeout: float) -> IssuedCredentials:
    with runner() as programs:
        try:
            code, output, errors = programs.run(plugin.command, timeout, plugin.environment)
        except OSError as error:
            hint = one_line(plugin.install_hint) if isinstance(error, FileNotFoundError) else ""
            advice = f". {hint}" if hint else "; install it, or correct its path"
            raise plugin.failure(f"cannot be run: {error.strerror}{advice}") from None
    if code is None:
        outcome = f"did not finish within {timeout:g} s; log in by hand first, or raise request_timeout"
    elif code:
        outcome = f"exited with {code}"
    else:
        try:
            return _issued_in(output, plugin.api_version)
        except Failure as failure:
            outcome = str(failure)
    said = _without_secrets(errors.decode(errors="replace"), plugin, output.decode(errors="replace"))
    raise plugin.failure(outcome + (f". It said: {said}" if said else _BY_HAND))


def _issued_in(output: bytes, api_version: str) -> IssuedCredentials:
    try:
        answer = load_mapping(output)
    except Failure:
        raise Failure("gave no valid ExecCredential") from None
    try:
        if answer["apiVersion"] != api_version:
            raise Failure(f"did not answer in {api_version}, the apiVersion that the kubeconfig asks for")
        status = answer["status"]
        fields = {field: to_base64(status[key].encode()) for field, key in _PEM_FIELDS.items() if status.get(key)}
        if len(fields) == 1:
            raise Failure("gave only one of a client certificate and its key")
        if status.get("token"):
            fields["token"] = status["token"].strip()
        expires = _seconds(status["expirationTimestamp"]) if status.get("expirationTimestamp") else math.inf
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Failure("gave no valid ExecCredential") from None
    if not fields:
        raise Failure("gave neither a token nor a client certificate")
    return IssuedCredentials(fields, expires)


def _seconds(timestamp: str) -> float:
    # Before Python 3.11, fromisoformat takes neither a Z nor nanoseconds.
    return datetime.strptime(re.sub(r"\.\d+", "", timestamp), "%Y-%m-%dT%H:%M:%S%z").timestamp()


def _without_secrets(errors: str, plugin: _Plugin, output: str) -> str:
    """Return the plugin's errors without the secrets that it was given or has printed, which a trace would repeat."""
    mask = Mask()
    mask.add([*_given_secrets(plugin), *re.findall(r"""\btoken["']?\s*:\s*["']?([^\s"']+)""", output)])
    errors = mask.text(errors)
    return one_line(re.sub(r"(?s)-----BEGIN [A-Z ]*KEY-----.*?(KEY-----|\Z)|\beyJ[-\w]+\.[-\w.]+", "(hidden)", errors))


def _given_secrets(plugin: _Plugin) -> Iterator[str]:
    options = [(name, value) for name, value in zip(plugin.command, plugin.command[1:]) if name.startswith("-")]
    assignments = [argument.partition("=")[::2] for argument in plugin.command]
    return (value for name, value in (*plugin.environment.items(), *options, *assignments) if _SECRET_NAME.search(name))


def _check_kuberc_allows(command: str) -> None:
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
        policy = dig(preferences, "credentialPluginPolicy")
        allowlist = dig(preferences, "credentialPluginAllowlist")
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
