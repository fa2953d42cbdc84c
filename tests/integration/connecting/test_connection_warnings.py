"""What the API server warns of, and a connection without TLS."""

import http.client
import json
import ssl
from contextlib import closing

import pytest

from tests.support.leaks import assert_no_leak, secret_values
from tests.support.webhook import admission_webhook
from tools.cluster.faults import Request
from tools.cluster.loopback_server import LOOPBACK, LoopbackServer
from tools.cluster.relay import Relay
from tools.cluster.waiting import wait_until


@pytest.fixture
def plain_http(plane):
    """An HTTP server on loopback that hands every request to the API server, whichever host it names."""
    tls = ssl.create_default_context(cadata=plane.authority.cert_pem)

    def serve(client):
        with closing(http.client.HTTPSConnection(LOOPBACK, plane.port, context=tls)) as upstream:
            relay = Relay(client, upstream)
            for parts in relay.incoming():
                relay.send(relay.forward(Request(0, *parts), stream_watch=False))

    with closing(LoopbackServer(serve)) as server:
        yield f"http://{LOOPBACK}:{server.port}"


def deployment(name):
    spec = {"containers": [{"name": "app", "image": "example.invalid/app"}], "hostNetwork": True}
    labels = {"app": name}
    template = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {"replicas": 0, **template},
    }


def test_a_token_that_leaves_the_machine_in_clear_needs_plain_http(operate, kube, plain_http):
    task = {"name": "app", "kubeconfig": None, "api_key": kube.token_of_new_admin("robot")}
    remote = {"host": "http://cluster.invalid", "proxy": plain_http, **task}
    mark = kube.plane.audit_mark()
    operate.fails("agent_token", "http://cluster.invalid", "in clear", "plain_http: true", **remote)
    assert [each for each in kube.requests_since(mark) if "robot" in each["user"]["username"]] == []
    assert operate("agent_token", **remote, plain_http=True).warning == ""
    for host in plain_http, plain_http.replace(LOOPBACK, "localhost"):
        assert operate("agent_token", host=host, **task).warning == ""


def test_pod_securitys_warning_is_shown_once(operate, kube):
    kube.patch("Namespace", kube.namespace, {"metadata": {"labels": {"pod-security.kubernetes.io/warn": "baseline"}}})
    wait_until(
        lambda: operate("backing_resources", manifests=[deployment("a")], check_mode=True).warning, "the label to count"
    )
    result = operate("backing_resources", manifests=[deployment("a"), deployment("b")])
    text = 'would violate PodSecurity "baseline:latest": host namespaces (hostNetwork=true)'
    assert result.warnings == [f"the API server {kube.plane.url} warns: {text}"]


def test_each_of_several_warnings_is_shown_once_for_all_entries(run, kube):
    texts = ['zażółć, "quoted", back\\slash', "the second"]
    entries = [{"name": name, "manifests": [deployment(name)]} for name in "ab"]
    with admission_webhook(kube, lambda _: tuple(texts)):
        result = run("backing_resources", each=entries)
    assert [result.warning.count(f"warns: {text}") for text in texts] == [1, 1]


def test_a_warning_about_a_secret_is_withheld(operate, kube):
    with admission_webhook(kube, lambda written: tuple(written["data"].values())):
        result = operate("agent_token", name="app")
    (warning,) = result.warnings
    assert "warns about a Secret" in warning
    assert_no_leak(json.dumps(result), secret_values(kube))
