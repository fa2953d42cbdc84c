"""`issuer`: a CA on one real cluster, and its follower on another."""

import json

import pytest

from plugins.module_utils._features.certificate_authority.feature import FEATURE
from plugins.module_utils._run.each import execute_each
from plugins.module_utils._run.execute import Mode
from tests.support.backups import Backups
from tests.support.certificates import MODULE, WEB, bundle, count, foreign_pair, put_tls, task, verifies
from tests.support.kube import decoded, encoded, rule
from tests.support.kubelet import running_pods
from tests.support.leaks import assert_no_leak, credentials_in
from tests.support.objects import deployment
from tests.support.runners import batch_of

pytestmark = pytest.mark.exhaustive

TO_THE_END = {"rotation": 1, "rotate_until": "retire"}
RECORD = "ca-followers"


@pytest.fixture
def follower(hub):
    hub.run(MODULE, **task())
    return task(issuer={"connection": hub.connection})


@pytest.fixture
def following(follower, spoke):
    spoke.run(MODULE, **follower)
    return follower


def assert_trusted(*members):
    assert all(verifies(one.secret("web")["tls.crt"], bundle(other)) for one in members for other in members)


def test_it_issues_from_the_ca_and_stores_neither_its_key_nor_the_login(hub, spoke, follower):
    authority = hub.get("Secret", "ca")
    result = spoke.run.converges(MODULE, **follower, labels={"team": "a"})
    assert_trusted(hub, spoke)
    assert [each.get("cluster") for each in result.resources if each["name"] == RECORD] == [hub.plane.url]
    assert hub.get("Secret", "ca") == authority
    assert "team" not in hub.get("Secret", RECORD)["metadata"]["labels"]
    stored = json.dumps([result, spoke.list("Secret"), spoke.list("ConfigMap"), hub.get("Secret", RECORD)])
    assert_no_leak(stored, [hub.secret("ca")["tls.key"], *credentials_in(hub.connection["kubeconfig"])])


def test_each_stage_is_held_until_the_follower_has_run(hub, spoke, following):
    for stage in "trust", "sign", "retire":
        for _ in range(2):
            held = hub.run(MODULE, **task(**TO_THE_END))
            assert (held.stage, spoke.plane.url in held.next_step) == (stage, True)
            assert_trusted(hub, spoke)
        followed = spoke.run.converges(MODULE, **following)
        assert (followed.stage, followed.pending, followed.warning) == (stage, True, "")
        assert_trusted(hub, spoke)
    assert not hub.run(MODULE, **task(**TO_THE_END)).pending
    assert not spoke.run.only_reads(MODULE, **following).pending
    assert count(bundle(spoke)) == 1


def test_a_stage_has_to_reach_the_followers_pods(hub, spoke, following):
    restarting = {**following, "certificates": [{**WEB, "restart": [{"kind": "Deployment", "name": "web"}]}]}
    restarting["certificates"] += following["certificates"][1:]
    spoke.add(deployment("web"))
    hub.run(MODULE, **task(**TO_THE_END))
    assert "is held" in spoke.run(MODULE, **restarting, wait_timeout=0).warning
    assert hub.run(MODULE, **task(**TO_THE_END)).stage == "trust"
    with running_pods(spoke.plane, spoke.namespace):
        assert spoke.run(MODULE, **restarting).warning == ""
    assert hub.run(MODULE, **task(**TO_THE_END)).stage == "sign"


def test_a_pod_that_is_not_ours_holds_the_stage_until_it_has_settled(hub, spoke, following):
    volumes = [{"name": "trust", "configMap": {"name": "ca-bundle"}}]
    spoke.create("ServiceAccount", "theirs")
    spec = {"nodeName": "any", "serviceAccountName": "theirs", "containers": [{"name": "app", "image": "app"}]}
    spoke.create("Pod", "theirs", spec={**spec, "volumes": volumes})
    hub.run(MODULE, **task(**TO_THE_END))
    assert "theirs: not ours to renew" in spoke.run(MODULE, **following).next_step
    assert "the stage lasts until" in spoke.run(MODULE, **following, settle=600).next_step
    spoke.run.only_reads(MODULE, **following)
    assert hub.run(MODULE, **task(**TO_THE_END)).stage == "trust"
    spoke.run(MODULE, **following, settle=0)
    assert hub.run(MODULE, **task(**TO_THE_END)).stage == "sign"


def test_a_pin_holds_the_old_ca_until_it_is_the_new_ones(hub, spoke, following):
    pinned = {**following, "fingerprint": spoke.run(MODULE, **following).fingerprint}
    for _ in range(3):
        result = hub.run(MODULE, **task(**TO_THE_END))
        followed = spoke.run(MODULE, **pinned)
    assert (result.stage, "set fingerprint" in followed.next_step) == ("sign", True)


def test_a_webhook_gets_the_bundle_through_each_stage_and_never_an_edit(hub, spoke, following):
    name = spoke.namespace
    hook = {"name": "a.example.org", "sideEffects": "None", "admissionReviewVersions": ["v1"]}
    manifest = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name, "annotations": {"operatorless.k8s/ca-from": f"{name}/ca"}},
        "webhooks": [{**hook, "clientConfig": {"service": {"namespace": name, "name": "web"}}}],
    }

    def trusted():
        return decoded({"data": {"it": spoke.get(manifest["kind"], name)["webhooks"][0]["clientConfig"]["caBundle"]}})

    spoke.patch("ConfigMap", "ca-bundle", {"data": {"ca.crt": spoke.plane.authority.cert_pem}})
    spoke.run("backing_resources", name="hook", manifests=[manifest])
    assert trusted()["it"] == bundle(hub)
    hub.run(MODULE, **task(**TO_THE_END))
    spoke.run(MODULE, **following)
    assert (trusted()["it"], count(bundle(hub))) == (bundle(hub), 2)


def test_a_follower_in_the_same_cluster(hub):
    hub.run(MODULE, **task())
    team = {"name": "team", "issuer": {"name": "ca"}, "certificates": [{**WEB, "name": "theirs"}]}
    hub.run.converges(MODULE, **team)
    for stage in "trust", "sign", "retire", None:
        assert hub.run(MODULE, **task(**TO_THE_END)).stage == stage
        assert verifies(hub.secret("theirs")["tls.crt"], bundle(hub))
        hub.run(MODULE, **team)


def test_absent_takes_the_follower_away_and_only_then_can_the_ca_go(hub, spoke, following):
    before = hub.secrets()
    hub.run.fails(MODULE, "stays", spoke.plane.url, **task(state="absent"))
    assert hub.secrets() == before
    spoke.run.converges(MODULE, **following, state="absent")
    assert (spoke.secrets(), spoke.get("ConfigMap", "ca-bundle")) == ({}, None)
    assert not hub.run(MODULE, **task(**TO_THE_END)).pending
    hub.run.converges(MODULE, **task(state="absent"))
    assert hub.secrets() == {}


def test_a_cluster_that_was_dropped_and_comes_back_is_told(hub, spoke, following):
    (key,) = hub.secret(RECORD)
    assert key in hub.run(MODULE, **task(**TO_THE_END)).next_step
    hub.kubectl("patch", "secret", RECORD, "--patch", json.dumps({"stringData": {key: "gone"}}))
    assert not hub.run(MODULE, **task(**TO_THE_END)).pending
    before = spoke.secrets()
    spoke.run.fails(MODULE, "take_over", **following)
    assert (spoke.secrets(), hub.secret(RECORD)) == (before, {key: "gone"})
    spoke.run(MODULE, **following, take_over=True)
    assert_trusted(hub, spoke)


@pytest.mark.parametrize("damage", ["nonsense", "[]", '{"since": 1}', '{"done": true}'])
def test_a_damaged_entry_holds_the_ca_until_its_follower_has_run(hub, spoke, following, damage):
    hub.patch("Secret", RECORD, {"data": encoded(dict.fromkeys(hub.secret(RECORD), damage))})
    assert hub.run(MODULE, **task(**TO_THE_END)).stage == "trust"
    spoke.run(MODULE, **following)
    assert hub.run(MODULE, **task(**TO_THE_END)).stage == "sign"


def test_a_ca_that_is_lost_or_replaced_changes_nothing_in_the_follower(hub, spoke, following):
    before = spoke.secrets()
    hub.delete("Secret", "ca")
    hub.delete("ConfigMap", "ca-bundle")
    hub.run.fails(MODULE, "is lost", RECORD, **task())
    for check_mode in True, False:
        spoke.run.fails(MODULE, "does not exist", **following, wait_timeout=0.1, check_mode=check_mode)
    for name in RECORD, "web", "client":
        hub.delete("Secret", name)
    hub.run(MODULE, **task())
    spoke.run.fails(MODULE, "restore it", **following)
    assert spoke.secrets() == before


def test_a_strangers_ca_in_the_issuers_place_is_refused(hub, spoke, following):
    hub.delete("Secret", "ca")
    put_tls(hub, "ca", foreign_pair("stranger"))
    assert not spoke.run.fails(MODULE, "it is not the CA in", **following).changed


def test_an_item_that_has_to_be_renamed_does_not_register(hub, spoke, follower):
    spoke.create("ConfigMap", "ca-bundle", data={"ca.crt": "theirs"})
    assert not spoke.run.fails(MODULE, "another name", **follower).changed


def test_one_task_removes_a_ca_and_its_follower(hub):
    items = [{**hub.run.defaults, **each} for each in (task(), {"name": "team", "issuer": {"name": "ca"}})]
    for state, check_mode in ("present", False), ("absent", True), ("absent", False):
        batch = batch_of([{**each, "state": state} for each in items])
        assert execute_each(FEATURE, batch, Mode(check_mode, environ={})).get("msg") is None
    assert hub.secrets() == {}


def test_absent_fails_if_it_may_not_look_for_followers(hub, following):
    rules = [rule("secrets configmaps", "get delete", resourceNames=["ca", "ca-bundle", "web", "client"])]
    before = hub.secrets()
    hub.run.fails(MODULE, "whether it has followers", **task(state="absent"), kubeconfig=hub.user_with(rules))
    assert hub.secrets() == before


def test_a_ca_from_an_earlier_stage_is_refused(hub, spoke, following):
    old = hub.get("Secret", "ca")
    hub.run(MODULE, **task(**TO_THE_END))
    spoke.run(MODULE, **following)
    hub.delete("Secret", "ca")
    hub.put_back("Secret", old)
    spoke.run.fails(MODULE, "older than", **following)
    assert count(bundle(spoke)) == 2


def test_check_mode_assumes_a_ca_that_is_yet_to_be_made(hub, spoke):
    result = spoke.run(MODULE, **task(issuer={"connection": hub.connection}), check_mode=True)
    assert (result.actions["Secret web"], result.fingerprint) == ("created", None)
    assert "check mode assumes" in result.warning


def test_the_record_is_backed_up_and_one_that_has_left_does_not_come_back(hub, spoke, following):
    backups, item = Backups(hub), task(namespace=hub.namespace, **TO_THE_END)
    backups.items = {"items": {"certificates": [item]}}
    assert backups.save().saved == {"ca", RECORD}
    hub.run(MODULE, **item)
    spoke.run(MODULE, **following)
    saved = backups.save()
    assert (saved.saved, saved.warning, backups.restore().changed) == ({"ca"}, "", False)

    hub.delete_namespace(at_once=True)
    backups.restore(_step="restore")
    assert spoke.plane.url in hub.run(MODULE, **item).next_step

    spoke.run(MODULE, **following, state="absent")
    backups.restore(_step="restore")
    assert not hub.run(MODULE, **item).pending
    assert backups.save().warning == ""


def test_a_restore_adds_the_followers_that_a_new_record_lacks(hub, spoke, following):
    backups = Backups(hub)
    backups.items = {"items": {"certificates": [task(namespace=hub.namespace)]}}
    backups.save()
    hub.delete("Secret", RECORD)
    hub.run(MODULE, name="team", issuer={"name": "ca"})
    backups.restore(_step="restore")
    assert len(hub.secret(RECORD)) == 2


def test_the_documented_rights_are_enough_for_a_follower(hub, spoke, follower):
    hub.create("Secret", RECORD)
    rules = [rule("secrets", "get", resourceNames=["ca"]), rule("secrets", "get patch", resourceNames=[RECORD])]
    limited = {**follower, "issuer": {"connection": {"kubeconfig": hub.user_with(rules)}}}
    for stage in "trust", "sign":
        spoke.run(MODULE, **limited)
        assert hub.run(MODULE, **task(**TO_THE_END)).stage == stage


def test_what_is_someone_elses_stays(hub, spoke, follower):
    for kube, name, words in (
        (hub, RECORD, "someone else's"),
        (spoke, "ca-bundle", "someone else's"),
        (spoke, "ca", "name"),
    ):
        kube.put_secret(name, {"tls.crt": "theirs"})
        spoke.run.fails(MODULE, name, words, **follower)
        assert kube.secret(name) == {"tls.crt": "theirs"}
        kube.delete("Secret", name)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"issuer": {"name": "other"}, "rotation": 1}, "leave out external and rotation"),
        ({"issuer": {"name": "other"}, "external": True}, "leave out external and rotation"),
        ({"issuer": {}}, "give connection, or another name"),
        ({"issuer": {"name": "web"}}, "give connection, or another name"),
        ({"issuer": {"name": "other"}}, "does not exist"),
        ({"issuer": {"connection": {"api_key": "token"}}}, "names no cluster"),
    ],
)
def test_a_mistake(hub, more, words):
    hub.run.fails(MODULE, words, **task(**more))
    assert hub.secrets() == {}
