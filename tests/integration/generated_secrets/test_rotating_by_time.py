"""`rotate_before` and `max_days`, in each module that has them."""

import json
from datetime import UTC, datetime

import pytest

from tests.support import certificates
from tests.support.backups import Backups
from tests.support.logins import login_fields
from tests.support.racing import race, writes
from tools.cluster.waiting import wait_until

MODULE = "generated_secret"
ROTATABLE = {"generate": "hex", "rotatable": True}


def a_later_moment():
    def now():
        return f"{datetime.now(UTC):%FT%TZ}"

    start = now()
    wait_until(lambda: now() != start, "the next second")
    return now()


def backdate(kube, name, *keys):
    ages = json.dumps(dict.fromkeys(keys, "2020-01-01T00:00:00Z"))
    kube.patch("Secret", name, {"metadata": {"annotations": {"operatorless.k8s/generated-at": ages}}})


def test_a_rotatable_field_is_replaced_once_and_a_higher_number_still_counts(run, kube):
    fields = {"token": ROTATABLE, "old": {"previous_of": "token"}, "cipher": {"generate": "hex"}}
    run(MODULE, name="app", fields=fields)
    first, moment = kube.secret("app"), a_later_moment()

    assert run.converges(MODULE, name="app", fields=fields, rotate_before=moment).rotated == ["token"]

    second = kube.secret("app")
    assert (second["old"], second["cipher"]) == (first["token"], first["cipher"])
    raised = {**fields, "token": {**ROTATABLE, "rotation": 1}}
    assert run.converges(MODULE, name="app", fields=raised, rotate_before=moment).rotated == ["token"]
    assert kube.secret("app")["old"] == second["token"]


def test_max_days(operate, kube):
    fields = {"token": {"generate": "hex", "max_days": 30}}
    operate.converges(MODULE, name="app", fields=fields)
    backdate(kube, "app", "token")

    results = race(lambda _: operate(MODULE, name="app", fields=fields), 8)

    assert [result.rotated for result in results if result.rotated] == [["token"]]
    assert set(writes(results).values()) == {1}


def test_max_days_starts_the_stages_of_a_login(operate, kube):
    operate(MODULE, name="db", fields=login_fields(max_days=30))
    backdate(kube, "db-users", "password", "idle-password")

    result = operate(MODULE, name="db", fields=login_fields(max_days=30))

    assert (result.stage, result.rotation) == ("accept", 0)


def test_a_value_of_unknown_age_is_older_and_is_saved(operate, kube):
    kube.put_secret("app", {"token": "theirs"})

    operate.converges(MODULE, name="app", fields={"token": ROTATABLE}, rotate_before="2020-01-01")

    assert kube.secret("app-replaced") == {"token": "theirs"}


def test_a_secret_whose_writers_are_not_recorded_rotates_once(operate, kube):
    operate(MODULE, name="app", fields={"token": ROTATABLE})
    kube.patch("Secret", "app", {"metadata": {"managedFields": [{}]}})

    operate.converges(MODULE, name="app", fields={"token": ROTATABLE}, rotate_before=a_later_moment())


def test_backups_and_records_go_by_generations(operate, kube):
    item = {"name": "app", "fields": {"token": ROTATABLE}, "namespace": kube.namespace}
    backups = Backups(kube)
    backups.items = {"generated_secrets": [item]}
    backups.converge()
    backups.save()
    earlier, moment = backups.history, a_later_moment()
    operate(MODULE, **item, rotate_before=moment)
    rotated = kube.secret("app")
    assert backups.save().warnings == []
    latest, backups.history = backups.history, earlier
    kube.delete("Secret", "app")

    assert "the backup is older than the latest value of rotation 0" in backups.restore(fails=True).msg

    backups.history = latest
    backups.restore()
    operate.only_reads(MODULE, **item, rotate_before=moment)
    assert kube.secret("app") == rotated


def test_an_agents_token_unless_it_is_configured(operate, kube):
    kube.put_secret("config", {"scylla-manager-agent.yaml": "auth_token: configured"})
    operate("agent_token", name="a")
    operate("agent_token", name="b", config_secret="config")
    moment = a_later_moment()

    assert operate.converges("agent_token", name="a", rotate_before=moment).rotated
    operate.only_reads("agent_token", name="b", config_secret="config", rotate_before=moment)


def test_a_ca_stops_at_rotate_until_and_its_certificates_are_issued_again(operate, kube):
    def run(**more):
        return operate(certificates.MODULE, **certificates.task(**more))

    first = run()
    saved, moment = kube.get("Secret", "ca"), a_later_moment()

    trusted = operate.converges(certificates.MODULE, **certificates.task(rotate_before=moment))

    assert (trusted.stage, trusted.rotation, trusted.fingerprint) == ("trust", 0, first.fingerprint)
    assert [each["reason"] for each in trusted.certificates] == ["rotate_before"] * 2
    retired = run(rotate_before=moment, rotate_until="retire")
    assert (retired.stage, retired.fingerprint) == (None, trusted.next_fingerprint)
    assert run(rotate_before=moment, rotate_until="retire", rotation=1).fingerprint != retired.fingerprint
    kube.delete("Secret", "ca")
    kube.put_back("Secret", saved)
    operate.fails(certificates.MODULE, "older than the latest value", **certificates.task())


@pytest.mark.parametrize("expires", [True, False])
def test_an_accounts_tokens_are_revoked(operate, kube, expires):
    def options(rotation=0, **more):
        account = {"connection": {}, "namespaces": [], "expires": expires, "rotation": rotation}
        return {"name": "robot", "service_account": account, **more}

    def anchors():
        return [name.rpartition("-")[2] for name in kube.secrets() if "-token-" in name]

    operate("kubeconfig_secret", **options())
    first, moment = kube.secret("robot-kubeconfig"), a_later_moment()

    operate.converges("kubeconfig_secret", **options(rotate_before=moment))

    assert (anchors(), kube.secret("robot-kubeconfig") != first) == (["0.1"], True)
    operate.only_reads("kubeconfig_secret", **options())
    operate.converges("kubeconfig_secret", **options(1, rotate_before=moment))
    assert anchors() == ["1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rotate_before": "2999-01-01"}, "in the future"),
        ({"rotate_before": "01/02/2025"}, "must be a date or a time"),
        ({"fields": {"token": {"generate": "hex", "max_days": 0}}}, "max_days"),
        ({"fields": {"token": {"generate": "hex", "max_days": 1, "rotatable": False}}}, "leave out rotatable"),
        ({"fields": {"token": {"generate": "hex", "rotatable": "perhaps"}}}, "true or false"),
    ],
)
def test_bad_input(operate, kube, options, message):
    operate.fails(MODULE, message, **{"name": "app", "fields": {"token": ROTATABLE}, **options})
    assert kube.secrets() == {}
