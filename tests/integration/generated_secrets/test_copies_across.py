"""`from` with `connection`: the source is on one real cluster, and the copy on another."""

import json
import socket
import threading

import pytest

from plugins.module_utils._client import shared_memory
from plugins.module_utils._features.generated_secret.feature import FEATURE
from plugins.module_utils._run.each import execute_each
from plugins.module_utils._run.execute import Mode
from tests.support.certificates import task as authority
from tests.support.leaks import assert_no_leak, credentials_in
from tests.support.racing import race
from tests.support.runners import batch_of, run_operation

pytestmark = pytest.mark.exhaustive

MODULE = "generated_secret"


@pytest.fixture(autouse=True)
def nobody_has_waited(hub):
    shared_memory.put(("no wait until", hub.plane.url), 0)


def source(rotation=0, name="signing"):
    return {"name": name, "fields": {"key": {"generate": "hex", "rotation": rotation}}}


def copy(connection, name="signing", **more):
    return {"name": name, "fields": {"key": {"from": {"connection": connection, "name": name, **more}}}}


def test_a_copy_of_the_same_name_follows_its_source_and_stores_no_login(hub, spoke):
    hub.run(MODULE, **source())
    result = spoke.run.converges(MODULE, **copy(hub.connection))
    assert spoke.secret("signing") == hub.secret("signing")

    hub.run(MODULE, **source(1))
    mark = hub.plane.audit_mark()
    spoke.run.converges(MODULE, **copy(hub.connection))
    assert (spoke.secret("signing"), hub.writes_since(mark)) == (hub.secret("signing"), [])
    assert_no_leak(json.dumps([result, spoke.list("Secret")]), credentials_in(hub.connection["kubeconfig"]))


def test_a_copy_is_no_trace_of_its_namesake_in_its_own_cluster(hub, spoke):
    hub.run(MODULE, **source(3))
    spoke.run(MODULE, **{**copy(hub.connection), "name": "copy"})
    assert spoke.run(MODULE, **source()).generated == ["key"]


def test_a_source_that_has_gone_back_is_refused(hub, spoke):
    hub.run(MODULE, **source())
    old = hub.get("Secret", "signing")
    hub.run(MODULE, **source(1))
    spoke.run(MODULE, **copy(hub.connection))
    new = spoke.secret("signing")
    hub.delete("Secret", "signing")
    hub.put_back("Secret", old)
    spoke.run.fails(MODULE, hub.plane.url, "older than rotation 1", **copy(hub.connection))
    by_another_address = {**hub.connection, "host": f"localhost:{hub.plane.port}"}
    spoke.run.fails(MODULE, "older than rotation 1", **copy(by_another_address))
    assert spoke.secret("signing") == new


def test_the_copy_stays_while_its_sources_cluster_is_down(hub, spoke):
    hub.run(MODULE, **source())
    spoke.run(MODULE, **copy(hub.connection))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = copy({**hub.connection, "host": f"127.0.0.1:{closed.getsockname()[1]}", "retry_timeout": 0})
        for check_mode in True, False:
            spoke.run.fails(MODULE, "cannot reach", **down, check_mode=check_mode)
    assert spoke.secret("signing") == hub.secret("signing")


def test_a_missing_source_is_awaited(hub, spoke):
    assert "check mode assumes" in spoke.run(MODULE, **copy(hub.connection), check_mode=True).warning
    maker = threading.Timer(0.5, lambda: hub.run(MODULE, **source()))
    maker.start()
    spoke.run(MODULE, **copy(hub.connection))
    maker.join()
    assert spoke.secret("signing") == hub.secret("signing")


def test_after_one_wait_in_vain_the_next_item_only_looks(hub, spoke):
    spoke.run.fails(MODULE, "does not exist", "another host", **copy(hub.connection), wait_timeout=2)
    mark = hub.plane.audit_mark()
    spoke.run.fails(MODULE, "does not exist", **copy(hub.connection, "other"))
    assert len([each for each in hub.requests_since(mark) if each["requestURI"].endswith("/other")]) == 2
    assert spoke.secrets() == {}


def test_two_clusters_that_copy_from_each_other_make_their_own_values_first(hub, spoke):
    def site(number):
        here, there = (hub, spoke) if number else (spoke, hub)
        items = [copy(there.connection, f"of-{1 - number}-{each}") for each in range(10)]
        items += [source(name=f"of-{number}-{each}") for each in range(10)]
        entries = [{**here.run.defaults, "create_namespace": True, "wait_timeout": 20, **item} for item in items]
        return execute_each(FEATURE, batch_of(entries), Mode(environ={})).get("msg")

    assert race(site, 2) == [None, None]
    assert (hub.secrets(), len(hub.secrets())) == (spoke.secrets(), 20)


def test_the_connection_takes_no_login_of_the_tasks_own(hub, spoke):
    hub.run(MODULE, **source())
    own = {"K8S_AUTH_HOST": hub.plane.url, "K8S_AUTH_API_KEY": hub.token_of_new_admin("admin")}
    bare = {"host": hub.plane.url, "ca_cert": str(hub.plane.ca_file)}
    result = run_operation(MODULE, {**spoke.run.defaults, **copy(bare)}, environ=own)
    assert "system:anonymous" in result["msg"]


def test_a_cas_key_is_never_copied(hub, spoke):
    hub.run("certificate_authority", **authority())
    spoke.run.fails(MODULE, "a CA's key", **copy(hub.connection, "ca", key="tls.key"))


def test_a_copy_does_not_follow_a_source_that_was_lost_and_generated_anew(hub, spoke):
    hub.run(MODULE, **source())
    spoke.run(MODULE, **copy(hub.connection))
    only_copy = spoke.secret("signing")
    hub.delete("Secret", "signing")
    hub.delete("ConfigMap", "signing-generated")
    hub.run(MODULE, **source())
    spoke.run.fails(MODULE, "generated anew", "restore", **copy(hub.connection))
    assert spoke.secret("signing") == only_copy
    hub.run(MODULE, **source(1))
    spoke.run.converges(MODULE, **copy(hub.connection))


def test_a_secret_is_not_copied_onto_itself(hub):
    hub.run(MODULE, **source())
    hub.run.fails(MODULE, "this very Secret", **copy(hub.connection))


@pytest.mark.parametrize(
    ("connection", "words"),
    [
        ("s3cret-kubeconfig", "must be a mapping"),
        ({"api_key": "s3cret-token"}, "names no cluster"),
        ({"kubeconfg": "s3cret"}, "did you mean kubeconfig"),
    ],
)
def test_a_mistake_in_the_connection(hub, connection, words):
    assert "s3cret" not in hub.run.fails(MODULE, "fields.key: from: connection", words, **copy(connection)).msg
