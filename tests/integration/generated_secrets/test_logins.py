"""A field with `users`: the module's own part of a rotation."""

import time
from datetime import timedelta

import bcrypt
import pytest

from plugins.module_utils._features.generated_secret.feature import FEATURE
from plugins.module_utils._input import times
from plugins.module_utils._run.each import execute_each
from plugins.module_utils._run.execute import Mode
from tests.support.backups import Backups
from tests.support.charts import hook, hook_job
from tests.support.killing import cut_off_at_each_write
from tests.support.kube import encoded
from tests.support.kubelet import running_pods
from tests.support.logins import (
    AS_WORKLOADS,
    MODULE,
    SET_USERS,
    login_fields,
    reading,
    running,
    serving,
    shop,
    stages,
    turn,
)
from tests.support.objects import config_map, deployment, job, pod_spec
from tests.support.racing import race
from tests.support.runners import batch_of

pytestmark = pytest.mark.in_ci_as_a_module


@pytest.fixture
def server(kube):
    with serving(kube) as started:
        yield started


def test_a_first_install_has_no_stages(run, kube):
    result = run.converges(MODULE, name="db", fields=login_fields(3, htpasswd=True))

    client, accepted = kube.secret("db"), kube.secret("db-accepted")
    assert (result.user, result.stage, result.pending, result.generated) == ("a", None, False, ["password"])
    assert client == {"username": "a", "password": accepted["a"]}
    assert accepted["a"] != accepted["b"]
    lines = [line.split(":") for line in accepted["htpasswd"].splitlines()]
    assert [(user, bcrypt.checkpw(accepted[user].encode(), hashed.encode())) for user, hashed in lines] == [
        ("a", True),
        ("b", True),
    ]


def test_each_turn_takes_one_stage_and_a_higher_number_waits(operate, kube, server):
    turn(operate, kube)
    first = kube.secret("db-accepted")

    assert stages(operate, kube, 1, 1) == ["accept"]
    assert stages(operate, kube, 2, 6) == ["switch", "retire", "accept", "switch", "retire", None]

    server.assert_nobody_is_refused()
    assert kube.secret("copy")["username"] == "a"
    assert set(first.values()).isdisjoint(server.accepts.values())
    operate.only_reads(MODULE, name="db", fields=login_fields(2))


def test_check_mode_predicts_the_first_stage_and_names_the_rest(operate, kube):
    operate(MODULE, name="db", fields=login_fields())
    before = kube.versions("Secret")

    predicted = operate(MODULE, name="db", fields=login_fields(1), check_mode=True)

    assert kube.versions("Secret") == before
    assert (predicted.stage, "switch and then retire" in predicted.next_step) == ("accept", True)
    assert predicted.resources == operate(MODULE, name="db", fields=login_fields(1)).resources
    held = operate(MODULE, name="db", fields=login_fields(1), check_mode=True)
    assert (held.changed, held.held, "set-users has yet to complete" in held.next_step) == (False, True, True)


@pytest.mark.exhaustive
def test_a_failed_job_holds_the_stage_until_it_has_succeeded(operate, kube, server):
    turn(operate, kube)
    assert "it has failed" in turn(operate, kube, 1, image="fails").msg

    held = operate(MODULE, name="db", fields=login_fields(1))

    assert (held.stage, held.user, "set-users: it has failed" in held.warning) == ("accept", "a", True)
    assert stages(operate, kube, 1, 4) == ["accept", "switch", "retire", None]
    server.assert_nobody_is_refused()


@pytest.mark.exhaustive
def test_a_job_that_its_ttl_has_deleted_counts_by_its_record(operate, kube, server):
    def set_users():
        item = shop(kube.namespace)["workloads_items"][0]
        item["manifests"][0]["spec"]["ttlSecondsAfterFinished"] = 0
        return operate("backing_resources", **item, **AS_WORKLOADS).changed

    operate(MODULE, name="db", fields=login_fields())
    assert (set_users(), set_users()) == (True, False)
    operate(MODULE, name="db", fields=login_fields(1))
    assert operate(MODULE, name="db", fields=login_fields(1)).held

    assert set_users()

    assert operate(MODULE, name="db", fields=login_fields(1)).stage == "switch"
    assert not set_users()
    server.assert_nobody_is_refused()


def test_a_job_that_is_still_running_is_not_replaced(operate, kube):
    item = {**shop(kube.namespace)["workloads_items"][0], "recreate": True}
    operate(MODULE, name="db", fields=login_fields())
    operate("backing_resources", **item)
    operate(MODULE, name="db", fields=login_fields(1))

    operate.fails("backing_resources", "still running", **item)


def test_a_workload_that_is_the_server_is_rolled_and_one_that_is_missing_holds(operate, kube, server):
    def rotate():
        return operate(MODULE, name="db", fields=login_fields(1, accepted_by=[{"kind": "Deployment", "name": "s"}]))

    operate(MODULE, name="db", fields=login_fields())
    rotate()
    assert "Deployment " + kube.namespace + "/s does not exist" in rotate().warning
    kube.add(running("s", "db-accepted"))

    assert [rotate().stage for _ in range(3)] == ["switch", "retire", None]
    assert server.accepts == kube.secret("db-accepted")


def test_a_copy_that_has_not_followed_holds_the_switch(operate, kube, server):
    turn(operate, kube)
    turn(operate, kube, 1)
    assert operate(MODULE, name="db", fields=login_fields(1)).stage == "switch"

    held = operate(MODULE, name="db", fields=login_fields(1))

    assert (held.stage, "/copy: it takes the password, and has yet to follow" in held.warning) == ("switch", True)
    server.assert_nobody_is_refused()


@pytest.mark.exhaustive
def test_a_pod_that_is_not_ours_holds_until_it_is_gone_unless_it_started_later(
    operate, project, kube, server, monkeypatch
):
    def add_pod(name):
        kube.create("Pod", name, spec=pod_spec(running(name, "copy")))

    turn(operate, kube)
    add_pod("early")
    assert stages(operate, kube, 1, 3) == ["accept", "switch", "switch"]
    assert "/early: not ours to renew" in turn(operate, kube, 1).warning
    project.set_items(kube, generated_secrets=shop(kube.namespace, 1)["generated_secrets_items"])
    project.playbook("drift")
    with monkeypatch.context() as patch:
        tomorrow = times.now() + timedelta(hours=25)
        patch.setattr(times, "now", lambda: tomorrow)
        entry = {**operate.defaults, "name": "db", "fields": login_fields(1)}
        assert execute_each(FEATURE, batch_of([entry]), Mode(environ={}))["results"][0]["stage"] == "switch"
        in_drift = execute_each(FEATURE, batch_of([entry], is_drift=True), Mode(check_mode=True, environ={}))
        assert "for more than a day" in in_drift["msg"]
    settled = operate(MODULE, name="db", fields=login_fields(1), settle=0, check_mode=True)
    assert (settled.stage, "/early: not ours to renew, and left with" in settled.warning) == ("retire", True)

    kube.delete("Pod", "early")
    time.sleep(1.1)
    add_pod("late")
    assert stages(operate, kube, 1, 2) == ["retire", None]
    server.assert_nobody_is_refused()


def test_rotate_until_and_a_stale_run_stop_where_they_are(operate, kube, server):
    turn(operate, kube)
    turn(operate, kube, 1)
    assert "set rotation: 1" in turn(operate, kube, 0).next_step

    assert stages(operate, kube, 1, 2, rotate_until="switch") == ["switch", "switch"]

    assert "rotate_until: retire" in turn(operate, kube, 1, rotate_until="switch").next_step
    server.assert_nobody_is_refused()


@pytest.mark.exhaustive
def test_a_chart_that_takes_the_password_holds_the_switch_until_it_has_it(operate, charts, kube, server):
    def chart(**more):
        values_from = [{"name": "db", "key": key, "path": f"/{key}"} for key in ("username", "password")]
        return charts("backing_resources", chart={"values_from": values_from}, **{**AS_WORKLOADS, **more})

    def secret(name):
        return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values}

    values = {key: f"{{{{ .Values.{key} }}}}" for key in ("username", "password")}
    charts.write(secret("charted"), running("charted", "charted"))
    turn(operate, kube)
    chart()
    turn(operate, kube, 1)
    chart()
    assert stages(operate, kube, 1, 2) == ["switch", "switch"]
    assert "/app-chart: it takes the password" in turn(operate, kube, 1).warning

    chart(wait=False)

    assert turn(operate, kube, 1).stage == "retire"
    assert kube.secret("charted")["username"] == "b"
    server.assert_nobody_is_refused()


@pytest.mark.exhaustive
def test_a_charts_pods_in_another_namespace_hold_the_switch(operate, charts, kube, server):
    def chart(image):
        values_from = [{"name": "db", "key": "password", "path": "/password"}]
        charts(
            "backing_resources", chart={"values_from": values_from, "values": {"image": image}}, restart_on_change=True
        )

    away = kube.create("Namespace", f"{kube.namespace}-away")["metadata"]["name"]
    web = deployment("web", image="{{ .Values.image }}", env=[{"name": "WORD", "value": "{{ .Values.password }}"}])
    web["metadata"]["namespace"], web["spec"]["replicas"] = away, 1
    charts.write(web)
    with running_pods(kube.plane, away):
        turn(operate, kube)
        chart("works")
        turn(operate, kube, 1)
        chart("works")
        assert turn(operate, kube, 1).stage == "switch"
        chart("hangs")
        held = operate(MODULE, name="db", fields=login_fields(1), wait_timeout=1)
    assert (held.stage, f"{away}/web" in held.next_step) == ("switch", True)


@pytest.mark.exhaustive
def test_a_charts_hook_may_be_the_job_that_sets_the_users(operate, charts, kube, server):
    def both(rotation):
        stage = operate(MODULE, name="db", fields=login_fields(rotation)).stage
        charts("backing_resources", **AS_WORKLOADS)
        return stage

    sets_users = reading(job("set-users"), "db-accepted")
    charts.write(hook(sets_users, "pre-install,pre-upgrade", policy="hook-succeeded"), running("web", "db"))
    both(0)
    assert [both(1) for _ in range(4)] == ["accept", "switch", "retire", None]
    server.assert_nobody_is_refused()


@pytest.mark.exhaustive
def test_a_chart_is_rolled_back_to_a_password_that_is_still_accepted(operate, charts, kube, server):
    chart = {"values_from": [{"name": "db", "key": "password", "path": "/word"}], "on_failure": "rollback"}
    charts.write(config_map("app", {"word": "{{ .Values.word }}"}), reading(hook_job("check", "post-upgrade"), "db"))
    turn(operate, kube)
    charts("backing_resources", chart=chart)
    turn(operate, kube, 1)
    charts("backing_resources", chart=chart)
    assert turn(operate, kube, 1).stage == "switch"
    charts.fails("backing_resources", "rolled back to", chart={**chart, "values": {"check": "fails"}})
    assert stages(operate, kube, 1, 2) == ["switch", "switch"]


@pytest.mark.exhaustive
def test_a_run_that_is_killed_at_each_write(operate, kube, server, proxy):
    def attempt(**connection):
        for _ in range(4):
            if turn(operate, kube, 1, connection).get("failed"):
                break

    def is_accepted(request):
        """The server refuses an update of the Job, which is then made anew."""
        return not (request.method == "PATCH" and "/jobs/" in request.path and b'"uid"' in request.body)

    turn(operate, kube)
    first = kube.secret("db-accepted")
    kills = 0
    for _ in cut_off_at_each_write(proxy, attempt, is_accepted):
        server.assert_nobody_is_refused()
        kills += 1
        assert kills < 100

    assert kills > 15
    assert (kube.secret("copy")["username"], server.accepts) == ("b", kube.secret("db-accepted"))
    assert set(first.values()).isdisjoint(server.accepts.values())


@pytest.mark.exhaustive
def test_runs_that_race_rotate_once(operate, kube, server):
    race(lambda _: operate(MODULE, name="db", fields=login_fields()), 8)
    turn(operate, kube)
    server.assert_nobody_is_refused()

    for _ in range(12):
        race(lambda number: turn(operate, kube, min(number, 1)), 4)
        server.assert_nobody_is_refused()
        if (last := turn(operate, kube, 1)).get("pending") is False:
            break

    assert (last.user, last.stage, len(set(server.logins.values()))) == ("b", None, 2)


@pytest.mark.exhaustive
@pytest.mark.parametrize("saved_after", range(5))
@pytest.mark.parametrize("lost", [["db-users"], ["db", "copy"], ["db-users", "db", "copy"]], ids="+".join)
def test_a_restore_from_each_stage_goes_back_nowhere(operate, kube, server, saved_after, lost):
    backups = Backups(kube)
    backups.items = {"generated_secrets": shop(kube.namespace)["generated_secrets_items"]}
    for number in range(5):
        turn(operate, kube, min(number, 1))
        if number == saved_after:
            backups.save()
    before = kube.secrets()
    for name in lost:
        kube.delete("Secret", name)

    backups.restore(fails=saved_after < 3)
    server.assert_nobody_is_refused()

    assert [turn(operate, kube, 1).stage for _ in range(2)][-1] is None
    assert kube.secrets() == before
    server.assert_nobody_is_refused()


@pytest.mark.exhaustive
@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rotation_goes_on_from_a_restore(operate, kube, server, turns):
    backups = Backups(kube)
    backups.items = {"generated_secrets": shop(kube.namespace)["generated_secrets_items"]}
    turn(operate, kube)
    stages(operate, kube, 1, turns)
    backups.save()
    before = kube.secrets()
    for name in before:
        kube.delete("Secret", name)

    backups.restore()
    server.assert_nobody_is_refused()

    assert kube.secret("db-users") == before["db-users"]
    assert stages(operate, kube, 1, 5)[-1] is None
    assert kube.secret("copy")["username"] == "b"
    server.assert_nobody_is_refused()


@pytest.mark.exhaustive
def test_users_that_another_tool_has_put_back_are_refused(operate, kube, server):
    turn(operate, kube)
    saved = kube.get("Secret", "db-users")
    stages(operate, kube, 1, 4)
    kube.delete("Secret", "db-users")
    kube.put_back("Secret", saved)

    assert "it is older than the latest value of rotation 1" in turn(operate, kube, 1).msg
    server.assert_nobody_is_refused()


def test_a_loss_of_both_passwords_stops_on_lost_fail(operate, kube):
    operate(MODULE, name="db", fields=login_fields(), on_lost="fail")
    for name in kube.secrets():
        kube.delete("Secret", name)

    operate.fails(MODULE, "it is lost", "rotation above 0", name="db", fields=login_fields(), on_lost="fail")

    assert "both users get new passwords" in operate(MODULE, name="db", fields=login_fields(1), on_lost="fail").warning


@pytest.mark.parametrize(("stored", "user"), [({"username": {"value": "b"}}, "b"), ({}, "a")])
def test_a_password_that_is_there_stays_with_its_user(operate, kube, stored, user):
    operate(MODULE, name="db", fields={**stored, "password": {"generate": "password", "rotation": 2}})
    password = kube.secret("db")["password"]

    result = operate.converges(MODULE, name="db", fields=login_fields(2))

    assert (result.stage, kube.secret("db")) == (None, {"username": user, "password": password})
    assert kube.secret("db-accepted")[user] == password
    operate(MODULE, name="db", fields={"password": {"generate": "password", "rotation": 2}})
    assert kube.secret("db") == {"password": password}


def test_the_present_user_stays_and_the_idle_one_can_be_replaced(operate, kube):
    kube.put_secret("other", {"username": "c", "password": "theirs"})
    operate.fails(MODULE, "not one of users", name="other", fields=login_fields())
    operate(MODULE, name="db", fields=login_fields())

    operate.fails(MODULE, "present user a cannot be dropped", name="db", fields=login_fields(users=["b", "c"]))

    operate.converges(MODULE, name="db", fields=login_fields(users=["c", "a"]))
    assert (set(kube.secret("db-accepted")), kube.secret("db")["username"]) == ({"a", "c"}, "a")


@pytest.mark.parametrize("name", ["db-users", "db-accepted"])
def test_someone_elses_secret_of_that_name_stays(operate, kube, name):
    kube.create("Secret", name, data=encoded({"a": "theirs"}))

    operate.fails(MODULE, "someone else's", name="db", fields=login_fields())
    operate(MODULE, name="db", fields=login_fields(), state="absent")

    assert kube.secrets() == {name: {"a": "theirs"}}


def test_absent_deletes_all_three(operate, kube):
    operate(MODULE, name="db", fields=login_fields(htpasswd=True))

    operate.converges(MODULE, name="db", fields=login_fields(htpasswd=True), state="absent")

    assert kube.secrets() == {}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (login_fields(users=["a"]), "two different names"),
        (login_fields(users=["a", "a"]), "two different names"),
        (login_fields(users="a, b"), "two different names"),
        (login_fields(accepted_by=None), "users needs accepted_by"),
        (login_fields(accepted_by=[{**SET_USERS, "kind": "Pod"}]), "accepted_by[0]"),
        (login_fields(rotate_until="accept"), "switch or retire"),
        (login_fields(generate="hex"), "only with generate: password"),
        ({**login_fields(), "username": {"value": "a"}}, "must be {user_of: password}"),
        ({**login_fields(), "second": login_fields()["password"]}, "only one of fields"),
        ({**login_fields(), "old": {"previous_of": "password"}}, "cannot name a field with users"),
        ({"password": {"generate": "password"}, "user": {"user_of": "password"}}, "must name a field with users"),
    ],
)
def test_bad_input(operate, kube, fields, message):
    operate.fails(MODULE, message, name="db", fields=fields)
    assert kube.secrets() == {}


def test_a_job_that_does_not_read_the_secret_is_named(operate, kube):
    kube.add(job("set-users"))
    for rotation in 0, 1:
        operate(MODULE, name="db", fields=login_fields(rotation))

    assert "does not read Secret" in operate(MODULE, name="db", fields=login_fields(1)).warning
