"""What it means when a request got no answer."""

from __future__ import annotations

import socket
import ssl
from collections.abc import Iterator
from typing import NamedTuple

from .._libraries import required

with required("urllib3"):
    import urllib3


class NetworkFault(NamedTuple):
    reason: str
    is_transient: bool
    may_have_arrived: bool


def network_fault(error: Exception, timeout: float) -> NetworkFault:
    """Explain one of urllib3's errors. `timeout` is how long the request waited."""
    causes = list(_causes(error))
    reason, is_transient = _diagnose(causes, timeout)
    before_sending = (urllib3.exceptions.ConnectTimeoutError, urllib3.exceptions.ProxyError)
    was_sent = not any(isinstance(cause, before_sending) for cause in causes)
    return NetworkFault(reason, is_transient, may_have_arrived=was_sent and is_transient)


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    inner = next((each for each in error.args if isinstance(each, BaseException)), error.__cause__ or error.__context__)
    if inner is not None:
        yield from _causes(inner)


def _diagnose(causes: list[BaseException], timeout: float) -> tuple[str, bool]:
    """Return the reason in plain words, and whether it may pass."""
    for cause in reversed(causes):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted ({cause.verify_message}); check ca_cert and the address", False
        if type(cause).__name__ == "CertificateError":
            return "its certificate is not trusted (it is for another name); check the address", False
        if isinstance(cause, ssl.SSLError) and cause.reason and "EOF" not in cause.reason:
            return f"TLS failed ({cause.reason}); check the address and the client certificate", False
        if isinstance(cause, socket.timeout):
            return f"no answer within {timeout:g} s; check the address, or raise request_timeout", True
        if isinstance(cause, socket.gaierror):
            return "its name cannot be resolved; check the address", cause.errno == socket.EAI_AGAIN
        if isinstance(cause, OSError) and str(cause).startswith("Tunnel connection failed"):
            return str(cause).lower(), " 40" not in str(cause)
        if isinstance(cause, OSError) and cause.strerror and not isinstance(cause, ssl.SSLError):
            return f"{cause.strerror.lower()}; check the address and that the server is running", True
    return "the connection broke; check the network and any proxy, and run again", True
