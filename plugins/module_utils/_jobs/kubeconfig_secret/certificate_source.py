"""Finds and checks the Secret that a kubeconfig's certificate comes from."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from ..._client.api import selector
from ..._client.view import View
from ..._failure import Failure, about
from ..._input import names, pem, times
from ..._objects.metadata import NOT_YET_KNOWN, secret_data
from ..._objects.resources import SECRET, Object, Ref
from ..._objects.stored import Stored

_KEY_SETS = (("ca", "crt", "key"), ("ca.crt", "tls.crt", "tls.key"))


class Certificate(NamedTuple):
    authority: str
    chain: str
    key: str
    not_before: datetime
    not_after: datetime
    # What it was read from.
    values: Collection[bytes]
    # When its key was made, if its Secret has that on record.
    made_at: datetime | None = None


class CertificateSource:
    def __init__(self, options: Mapping[str, Any], default_name: str, default_namespace: str) -> None:
        self.namespace = names.NAMESPACE.check(options.get("namespace") or default_namespace, "cert_secret.namespace")
        self._selector = None if options.get("selector") in (None, "") else _label_selector(options["selector"])
        if self._selector and options.get("name"):
            raise Failure("cert_secret takes either name or selector; leave one out")
        self._name = "" if self._selector else names.NAME.check(options.get("name") or default_name, "cert_secret.name")

    def __str__(self) -> str:
        place = f"with {self._selector} in {self.namespace}" if self._selector else f"{self.namespace}/{self._name}"
        return f"the certificate Secret {place}"

    @property
    def refs(self) -> list[Ref]:
        """The Secret, unless it is found by a selector."""
        return [] if self._selector else [SECRET.named(self._name, self.namespace)]

    def wait(self, api: View, timeout: float) -> Certificate | None:
        """Return the checked certificate, or None if it is not issued within `timeout`."""
        with about(self):
            for _ in api.progress.polls(f"waiting for {self}", timeout):
                if _is_issued(secret := self._find(api)):
                    return _certificate(secret_data(secret))._replace(made_at=Stored(secret).made_at("tls.key"))
                api.forget(self.refs)
        return None

    def _find(self, api: View) -> Object | None:
        if not self._selector:
            return api.get(SECRET.named(self._name, self.namespace))
        matches = api.select(SECRET, self.namespace, self._selector)
        if len(matches) > 1:
            found = ", ".join(match["metadata"]["name"] for match in matches[:10])
            raise Failure(f"several Secrets match ({found}); narrow the selector")
        return matches[0] if matches else None


def _label_selector(wanted: object) -> str:
    text = wanted.strip() if isinstance(wanted, str) else selector(names.check_labels(wanted))
    if not text:
        raise Failure("cert_secret.selector is empty, and would match every Secret; give at least one label")
    return text


def _is_issued(secret: Object | None) -> bool:
    values = secret_data(secret).values()
    return any(values) and NOT_YET_KNOWN.encode() not in values


def _certificate(data: Mapping[str, bytes]) -> Certificate:
    keys = next((keys for keys in _KEY_SETS if all(data.get(key) for key in keys)), None)
    if keys is None:
        needed = " or ".join("/".join(keys) for keys in _KEY_SETS)
        raise Failure(f"it needs the keys {needed}; it has: {', '.join(sorted(key for key in data if data[key]))}")
    with about(keys[0]):
        authority = pem.clean_certificates(data[keys[0]])
    with about(f"{keys[1]} and {keys[2]}"):
        chain, key = pem.clean_key_pair(data[keys[1]], data[keys[2]])

    # One valid CA is enough: a bundle keeps the old one through a rollover.
    ends = {keys[0]: max(end for _, end in pem.validity(authority)), keys[1]: pem.validity(chain)[0][1]}
    for name, end in ends.items():
        if end <= times.now():
            raise Failure(f"{name} expired on {end:%Y-%m-%d}; renew it")
    return Certificate(
        authority, chain, key, pem.validity(chain)[0][0], min(ends.values()), [data[key] for key in keys]
    )
