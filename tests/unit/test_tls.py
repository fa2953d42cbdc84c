"""The TLS context that a task's connections share."""

import ssl

import pytest

from plugins.module_utils._client.network import tls_context


def client_hello(tls):
    sent = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        tls.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="api.example").do_handshake()
    return sent.read()


def test_a_connection_cannot_replace_the_protocols_that_another_is_reading():
    tls = tls_context({}, {})
    tls.set_alpn_protocols(["replaced"])
    hello = client_hello(tls)
    assert (b"http/1.1" in hello, b"replaced" in hello) == (True, False)
