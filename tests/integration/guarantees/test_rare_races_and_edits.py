"""Checks that matter only in a race or after an odd edit. Each test fails if its check is taken out."""

from datetime import timedelta

import pytest

from plugins.module_utils._features.certificate_authority.feature import FEATURE
from plugins.module_utils._input import times
from plugins.module_utils._run.each import execute_each
from plugins.module_utils._run.execute import Mode
from tests.support.certificates import MODULE as CA
from tests.support.certificates import assert_all_verify, foreign_pair, put_tls, task
from tests.support.kube import encoded
from tests.support.objects import deployment
from tests.support.runners import Tasks, batch_of, run_operation
from tools.cluster.waiting import wait_until


@pytest.fixture
def other(kube):
    return Tasks(run_operation, kube)


def once(action):
    pending = [action]
    return lambda: pending and pending.pop()()


def test_a_secret_that_gains_a_key_just_before_its_deletion_stays(operate, kube, proxy):
    operate("agent_token", name="app")
    add_key = once(lambda: kube.patch("Secret", "app-auth-token", {"data": encoded({"theirs": "their only copy"})}))
    proxy.before = lambda request: request.method == "DELETE" and add_key()
    operate.fails("agent_token", "also holds theirs", name="app", state="absent", kubeconfig=proxy.kubeconfig)
    assert kube.secret("app-auth-token")["theirs"] == "their only copy"


def test_a_batch_reads_the_ca_again_after_its_certificates(kube, proxy, other):
    other(CA, **task())
    other(CA, name="second")
    rotate = once(lambda: other(CA, **task(rotation=1, rotate_until="retire")))

    def rotate_between_the_reads(request):
        if request.path.endswith("/secrets/web"):
            wait_until(
                lambda: any(each.path.endswith("/secrets/ca") and each.status for each in proxy.requests), "the CA"
            )
            rotate()

    proxy.before = rotate_between_the_reads
    shared = {"kubeconfig": proxy.kubeconfig, "namespace": kube.namespace}
    entries = [{**shared, **task(certificates=task()["certificates"][:1])}, {**shared, "name": "second"}]
    result = execute_each(FEATURE, batch_of(entries), Mode(environ={}))
    assert not result.get("failed"), result["msg"]
    assert result["results"][0]["rotation"] == 1
    assert_all_verify(kube)


def test_a_slow_restart_does_not_put_back_an_older_checksum(operate, kube, proxy, other):
    def item(rotation):
        fields = {"key": {"generate": "hex", "rotation": rotation}}
        return {"name": "key", "fields": fields, "restart": [{"kind": "Deployment", "name": "web"}]}

    kube.add(deployment("web"))
    rotate = once(lambda: other("generated_secret", **item(1)))
    proxy.before = lambda request: request.method == "PATCH" and rotate()
    operate("generated_secret", **item(0), kubeconfig=proxy.kubeconfig)
    other.only_reads("generated_secret", **item(1))


def test_a_certificate_that_has_lost_its_chain_is_issued_again(operate, kube):
    root = foreign_pair("root")
    issuer = foreign_pair("issuer", root)
    put_tls(kube, "ca", {**issuer, "ca.crt": root["tls.crt"]})
    operate(CA, **task(external=True))
    alone = kube.secret("web")["tls.crt"].removesuffix(issuer["tls.crt"])
    kube.patch("Secret", "web", {"data": encoded({"tls.crt": alone})})
    operate.converges(CA, **task(external=True))
    assert_all_verify(kube)


def test_a_certificate_from_a_clock_that_was_ahead_is_issued_again(kube, other, monkeypatch):
    other(CA, name="ca")
    tomorrow = times.now() + timedelta(days=1)
    with monkeypatch.context() as patch:
        patch.setattr(times, "now", lambda: tomorrow)
        other(CA, **task())
    other.converges(CA, **task())
    assert_all_verify(kube)
