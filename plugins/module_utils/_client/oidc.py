"""The auth provider `oidc`. It refreshes an ID token that has expired, and saves the new one in the kubeconfig."""

from __future__ import annotations

import errno
import fcntl
import json
import math
import os
import re
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus, urlencode

from .._input.documents import dump, load_mapping
from .._input.failure import Failure, about, deferring_import_error
from .._input.text import jwt_claims, to_base64
from .._objects.resources import dig
from .exec_plugin import IssuedCredentials, cached_credentials
from .kubeconfig import UserLocation, user_in
from .network import network_fault, pool_manager, proxy_for, tls_context
from .programs import replace_file

with deferring_import_error("urllib3"):
    import urllib3

# kubectl holds its lock for an instant, so one that lasts this long was left behind.
_LOCK_ATTEMPTS, _LOCK_PAUSE_SECONDS = 20, 0.05
# The folder is closed to us, the file is someone else's, or it is mounted into a container by itself.
_CANNOT_REPLACE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)

_TOKENS = {"id-token": "id_token", "refresh-token": "refresh_token"}


class TokenStore:
    """Keeps an auth provider's new tokens in the kubeconfig that it came from, where kubectl will look for them."""

    def __init__(self, location: UserLocation | None) -> None:
        self._location = location

    def read(self) -> dict[str, Any] | None:
        """Return the auth provider's config as the file has it now."""
        with suppress(OSError, Failure):
            if self._location and self._location.path.is_file():
                return _provider_config(load_mapping(self._location.path.read_bytes()), self._location)
        return None

    def save(self, tokens: dict[str, str]) -> None:
        if not (self._location and self._location.path.is_file()):
            raise Failure("a kubeconfig that is not a file cannot keep the new one")
        path = self._location.path
        try:
            with _kubectls_lock(path):
                kubeconfig = load_mapping(path.read_bytes())
                _provider_config(kubeconfig, self._location).update(tokens)
                # Replacing a link would leave the file that it points to behind.
                _write(path.resolve(), dump(kubeconfig).encode())
        except (OSError, Failure) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise Failure(f"the new one cannot be saved in {path} ({cause})") from None


@contextmanager
def opened_store(location: UserLocation | None) -> Iterator[TokenStore]:
    """Yield the store, locked against our other processes: a refresh token that rotates can be spent only once."""
    with ExitStack() as stack:
        # Nothing will be saved in a file that cannot be opened for writing.
        with suppress(OSError):
            while location and location.path.is_file():
                file = stack.enter_context(location.path.open("r+b"))
                fcntl.flock(file, fcntl.LOCK_EX)
                # Whoever held the lock may have replaced the file.
                if os.path.samestat(os.fstat(file.fileno()), location.path.stat()):
                    break
                file.close()
        yield TokenStore(location)


def _provider_config(kubeconfig: dict[str, Any], location: UserLocation) -> dict[str, Any]:
    config = dig(user_in(kubeconfig, location.name), "auth-provider", "config")
    if not isinstance(config, dict):
        raise Failure(f"it no longer has the auth-provider of the user {location.name}")
    return config


@contextmanager
def _kubectls_lock(path: Path) -> Iterator[None]:
    """Hold kubectl's lock on the file. Go on without it if it cannot be had, since the token would else be lost."""
    lock = Path(f"{path}.lock")
    with ExitStack() as stack:
        for _ in range(_LOCK_ATTEMPTS):
            try:
                lock.touch(exist_ok=False)
            except FileExistsError:
                time.sleep(_LOCK_PAUSE_SECONDS)
                continue
            except OSError:
                break
            stack.callback(lock.unlink, missing_ok=True)
            break
        yield


def _write(path: Path, content: bytes) -> None:
    with path.open("r+b") as file:
        try:
            replace_file(path, content, like=path.stat())
        except OSError as error:
            if error.errno not in _CANNOT_REPLACE:
                raise
            file.write(content)
            file.truncate()


def credentials_from_oidc(
    config: dict[str, Any], location: UserLocation | None, timeout: float, rejected: IssuedCredentials | None
) -> IssuedCredentials:
    def authenticate(previous: IssuedCredentials | None) -> IssuedCredentials:
        with about("the kubeconfig's auth-provider oidc"), opened_store(location) as store:
            # Another process may have spent the refresh token since the kubeconfig was read.
            current = store.read() or config
            if (stored := _issued_in(current)).is_usable(rejected):
                return stored
            return _refresh(current, previous.unsaved_refresh_token if previous else "", store.save, timeout)

    return cached_credentials([str(location), config], authenticate, rejected)


def _refresh(
    config: dict[str, Any], unsaved: str, save: Callable[[dict[str, str]], None], timeout: float
) -> IssuedCredentials:
    refresh_token = unsaved or config.get("refresh-token")
    if not refresh_token:
        raise Failure("its id-token is no longer valid, and it has no refresh-token; log in again")
    tokens = {"refresh-token": str(refresh_token), **_refreshed_tokens(config, str(refresh_token), timeout)}
    issued = _issued_in(tokens)
    try:
        save(tokens)
    except Failure as failure:
        if tokens["refresh-token"] != config.get("refresh-token"):
            warning = f"the OIDC issuer replaced the refresh token, and {failure}; log in again after this run"
            issued = issued._replace(unsaved_refresh_token=tokens["refresh-token"], warning=warning)
    if "id-token" not in tokens:
        raise Failure("the issuer gave no id_token; log in again, with the scope openid")
    return issued


def _issued_in(config: dict[str, Any]) -> IssuedCredentials:
    token = str(config.get("id-token") or "")
    try:
        expires = float(jwt_claims(token).get("exp", math.inf))
    except (AttributeError, TypeError, ValueError):
        expires = 0
    return IssuedCredentials({"token": token}, expires)


def _refreshed_tokens(config: dict[str, Any], refresh_token: str, timeout: float) -> dict[str, str]:
    """Trade the refresh token for new tokens, named as in `config`. The issuer's certificate is always verified."""
    if not (config.get("idp-issuer-url") and config.get("client-id")):
        raise Failure("it needs idp-issuer-url and client-id")
    issuer = str(config["idp-issuer-url"]).rstrip("/")
    trust = {field: config.get(f"idp-{field}") for field in ("certificate-authority", "certificate-authority-data")}
    tls = tls_context(trust, {})
    status, metadata = _ask(f"{issuer}/.well-known/openid-configuration", tls, timeout)
    if not metadata.get("token_endpoint"):
        raise Failure(f"the issuer {issuer} answered {status}, and named no token_endpoint; check idp-issuer-url")

    for headers, fields in _client_authentications(str(config["client-id"]), str(config.get("client-secret") or "")):
        form = {"grant_type": "refresh_token", "refresh_token": refresh_token, **fields}
        status, answer = _ask(str(metadata["token_endpoint"]), tls, timeout, headers, form)
        if status == HTTPStatus.OK:
            return {name: str(answer[key]) for name, key in _TOKENS.items() if answer.get(key)}
        if answer.get("error") == "invalid_grant":
            break
    # Only the code, since a description may quote the token.
    code = f" {answer['error']}" if re.fullmatch(r"[a-z_]{1,30}", str(answer.get("error", ""))) else ""
    raise Failure(f"the issuer {issuer} answered {status}{code} to the refresh token; log in again")


def _client_authentications(client: str, secret: str) -> list[tuple[dict[str, str], dict[str, str]]]:
    """Return the headers and form fields of both ways to name the client, since issuers differ in which they take."""
    basic = {"Authorization": "Basic " + to_base64(f"{quote_plus(client)}:{quote_plus(secret)}".encode())}
    if secret:
        return [(basic, {}), ({}, {"client_id": client, "client_secret": secret})]
    return [({}, {"client_id": client}), (basic, {})]


def _ask(
    url: str,
    tls: ssl.SSLContext,
    timeout: float,
    headers: dict[str, str] | None = None,
    form: dict[str, str] | None = None,
) -> tuple[int, dict[str, Any]]:
    if not url.startswith("https://"):
        raise Failure("the issuer and its token_endpoint must have https:// addresses")
    server = {"server": url, "proxy-url": proxy_for({"server": url}, {}, os.environ)}
    content = {"Content-Type": "application/x-www-form-urlencoded"} if form else {}
    try:
        with pool_manager(server, tls, 1, timeout) as connections:
            response = connections.request(
                "POST" if form else "GET",
                url,
                body=urlencode(form) if form else None,
                headers={"Accept": "application/json", **content, **(headers or {})},
                redirect=False,
            )
    except urllib3.exceptions.HTTPError as error:
        reason = network_fault(error, timeout).reason
        raise Failure(f"cannot reach {url}: {reason}; check idp-issuer-url and idp-certificate-authority") from None
    try:
        answer = json.loads(response.data)
    except ValueError:
        answer = None
    return response.status, answer if isinstance(answer, dict) else {}
