"""A certificate's other forms. A PKCS#12 store has a random salt, so it is compared by what it holds."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..._failure import Failure
from ..._input import pem
from ..._libraries import required
from ..._objects.stored import Stored
from ..._secrets.private_keys import encoding_of, serialized
from ..._secrets.values import Given
from ..._task.context import Task
from .issuing import Pair
from .settings import Request, check_store_password

with required("cryptography"):
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, load_pem_private_key, pkcs12

KEYSTORE, TRUSTSTORE, PASSWORD, COMBINED = "keystore.p12", "truststore.p12", "keystore.password", "tls-combined.pem"
BUNDLES_PASSWORD = b"changeit"


def in_its_encoding(pair: Pair, request: Request, stored: Stored) -> Pair:
    """Return the same key. Someone else's stays as they wrote it, unless the request names an encoding."""
    is_theirs = pair.key == stored.data.get("tls.key") and not stored.is_ours("tls.key")
    encoding = request.key_encoding or (None if is_theirs else "pkcs8")
    if encoding is None or encoding == encoding_of(pair.key):
        return pair
    return pair._replace(key=serialized(_private_key(pair), encoding))


def other_forms(task: Task, request: Request, stored: Stored, pair: Pair, bundle: str) -> dict[str, Given]:
    forms = {}
    if "combined" in request.formats:
        forms[COMBINED] = Given(task.derived(pair.key.rstrip() + b"\n" + pair.certificate, pair))
    if "pkcs12" in request.formats:
        password = _password(task, request, stored)
        # One that someone else has put there is used, and does not go with the format.
        if PASSWORD in stored.given_keys or not stored.data.get(PASSWORD):
            forms[PASSWORD] = Given(password, is_new=request.keystore_password is None)
        stores = {
            KEYSTORE: _keystore(pair, password, stored.data.get(KEYSTORE, b"")),
            TRUSTSTORE: truststore(bundle, password, stored.data.get(TRUSTSTORE, b"")),
        }
        for key, store in stores.items():
            forms[key] = Given(store if store == stored.data.get(key) else task.made_up(store))
    return forms


def truststore(bundle: str, password: bytes, present: bytes) -> bytes:
    """Return `present` if it holds the bundle's CAs, and else a new store."""
    authorities = pem.certificates(bundle)
    if _holds(present, password, None, authorities):
        return present
    # Java trusts only certificates that have an attribute of its own.
    if not hasattr(pkcs12, "serialize_java_truststore"):
        raise Failure("a PKCS#12 truststore needs version 45 or newer of the Python library cryptography; upgrade it")
    named = [pkcs12.PKCS12Certificate(each, f"ca-{index}".encode()) for index, each in enumerate(authorities)]
    return pkcs12.serialize_java_truststore(named, BestAvailableEncryption(password))


def _keystore(pair: Pair, password: bytes, present: bytes) -> bytes:
    certificate, *chain = pem.certificates(pair.certificate)
    if _holds(present, password, certificate, chain):
        return present
    encryption = BestAvailableEncryption(password)
    return pkcs12.serialize_key_and_certificates(b"certificate", _private_key(pair), certificate, chain, encryption)


def _holds(
    store: bytes, password: bytes, with_key: x509.Certificate | None, others: Sequence[x509.Certificate]
) -> bool:
    with suppress(ValueError):
        _, certificate, rest = pkcs12.load_key_and_certificates(store, password)
        return certificate == with_key and set(rest) == set(others)
    return False


def _password(task: Task, request: Request, stored: Stored) -> bytes:
    present = stored.data.get(PASSWORD)
    if request.keystore_password is None:
        if present:
            check_store_password(present.decode(errors="replace"), f"its {PASSWORD}")
        return present or task.made_up(secrets.token_hex(16).encode())
    given = request.keystore_password.encode()
    if present and present != given and (PASSWORD in stored.generated_at or not stored.is_ours(PASSWORD)):
        raise Failure(f"it has another {PASSWORD}, which stays; to use keystore_password, first delete that key")
    return given


def _private_key(pair: Pair) -> Any:
    return load_pem_private_key(pem.clean_key_pair(*pair)[1].encode(), None)
