"""A copy in another cluster registers beside its source, and holds the stages of a login or a CA as a follower does."""

import pytest

from tests.support import certificates
from tests.support.backups import Backups
from tests.support.kube import rule
from tests.support.kubelet import running_pods
from tests.support.logins import AS_WORKLOADS, MODULE, login_fields, running, serving, stages, turn
from tests.support.objects import pod_spec

pytestmark = pytest.mark.exhaustive

WHOLE = {"rotation": 1, "rotate_until": "retire"}


def copy(connection, source="db", keys=("username", "password"), **more):
    return {
        "name": "far",
        "fields": {key: {"from": {"connection": connection, "name": source}} for key in keys},
        **more,
    }


@pytest.fixture
def server(hub):
    with serving(hub) as started:
        turn(hub.run, hub)
        yield started


def is_accepted(server, login):
    return server.accepts[login["username"]] == login["password"]


@pytest.mark.parametrize("source", ["db", "copy"])
def test_a_login_is_not_retired_until_its_copy_has_the_new_one(hub, spoke, server, source):
    spoke.run.converges(MODULE, **copy(hub.connection, source))
    assert stages(hub.run, hub, 1, 4) == ["accept", "switch", "switch", "switch"]
    assert spoke.plane.url in turn(hub.run, hub, 1).next_step
    assert is_accepted(server, spoke.secret("far"))

    assert spoke.run.converges(MODULE, **copy(hub.connection, source)).warning == ""
    assert stages(hub.run, hub, 1, 2) == ["retire", None]
    assert is_accepted(server, spoke.secret("far"))
    mark = hub.plane.audit_mark()
    spoke.run.only_reads(MODULE, **copy(hub.connection, source))
    assert hub.writes_since(mark) == []


def test_it_also_waits_for_the_pods_and_the_further_copies_in_that_cluster(hub, spoke, server):
    near = {"name": "near", "fields": {"password": {"from": {"name": "far"}}}}
    spoke.run(MODULE, **copy(hub.connection))
    spoke.run(MODULE, **near)
    with running_pods(spoke.plane, spoke.namespace) as started:
        spoke.run("backing_resources", manifests=[running("web", "near")], **AS_WORKLOADS)
        spoke.create("Pod", "theirs", spec=pod_spec(running("theirs", "far")))
        stages(hub.run, hub, 1, 2)

        assert "/near: it takes" in spoke.run(MODULE, **copy(hub.connection)).next_step
        spoke.run(MODULE, **near)
        assert "/theirs: not ours to renew" in spoke.run(MODULE, **copy(hub.connection)).next_step
        assert (len(started), turn(hub.run, hub, 1).stage) == (3, "switch")

        spoke.delete("Pod", "theirs")
        assert not spoke.run(MODULE, **copy(hub.connection)).get("pending")
    assert turn(hub.run, hub, 1).stage == "retire"


def test_one_site_brings_the_copy_to_its_pods_and_says_so(hub, spoke, server, project):
    items = {
        "generated_secrets": [copy(hub.connection)],
        "workloads": [{"name": "web", "manifests": [running("web", "far")]}],
    }
    project.set_items(spoke, **items)
    with running_pods(spoke.plane, spoke.namespace) as started:
        project.playbook("site")
        stages(hub.run, hub, 1, 2)
        assert "held" not in project.playbook("site").words
        assert len(started) == 2
    assert stages(hub.run, hub, 1, 2) == ["retire", None]
    project.playbook("drift")


@pytest.mark.parametrize(
    ("source", "key", "held_at"),
    [("web", "ca.crt", ["trust", "retire"]), ("client", "tls.crt", ["sign"]), ("ca", "tls.crt", ["sign"])],
)
def test_a_ca_is_held_at_each_stage_that_changes_what_was_copied(hub, spoke, source, key, held_at):
    hub.run(certificates.MODULE, **certificates.task())
    spoke.run.converges(MODULE, **copy(hub.connection, source, [key]))
    for stage in held_at:
        held = hub.run(certificates.MODULE, **certificates.task(**WHOLE))
        assert (held.stage, spoke.plane.url in held.next_step) == (stage, True)
        spoke.run.converges(MODULE, **copy(hub.connection, source, [key]))
    assert not hub.run(certificates.MODULE, **certificates.task(**WHOLE)).pending


def test_a_copy_that_may_not_register_fails_and_names_the_right(hub, spoke, server):
    for rules in [rule("secrets", "get", resourceNames=["db"])], [rule("secrets", "get")]:
        reader = {"kubeconfig": hub.user_with(rules)}
        spoke.run.fails(MODULE, f"get, create and patch on Secret {hub.namespace}/db-followers", **copy(reader))
    assert spoke.secrets() == {}


def test_a_copy_of_a_plain_secret_needs_no_right_to_register(hub, spoke):
    hub.run(MODULE, name="plain", fields={"key": {"generate": "hex"}})
    reader = {"kubeconfig": hub.user_with([rule("secrets", "get", resourceNames=["plain"])])}
    spoke.run.converges(MODULE, **copy(reader, "plain", ["key"]))
    spoke.run.converges(MODULE, **copy(reader, "plain", ["key"], state="absent"))


@pytest.mark.parametrize("is_deleted_first", [False, True])
def test_a_copy_that_is_removed_holds_nothing(hub, spoke, server, is_deleted_first):
    spoke.run(MODULE, **copy(hub.connection))
    assert not spoke.run.fails(MODULE, "give its fields", name="far", state="absent").changed
    if is_deleted_first:
        spoke.delete("Secret", "far")
    spoke.run.converges(MODULE, **copy(hub.connection, state="absent"))
    assert stages(hub.run, hub, 1, 4) == ["accept", "switch", "retire", None]


def test_a_restored_hub_still_knows_of_the_copy(hub, spoke, server):
    spoke.run(MODULE, **copy(hub.connection))
    backups = Backups(hub)
    backups.items = {"generated_secrets": [{"name": "db", "namespace": hub.namespace, "fields": login_fields()}]}
    backups.save()
    hub.delete("Secret", "db-followers")
    backups.restore()
    stages(hub.run, hub, 1, 2)
    assert spoke.plane.url in turn(hub.run, hub, 1).next_step
