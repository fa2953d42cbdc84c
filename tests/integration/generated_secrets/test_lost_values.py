"""`on_lost` of generated_secret, and what a restore brings back."""

import re

import pytest

from tests.support.features import derived_fields
from tests.support.logins import login_fields, serving, stages, turn
from tests.support.racing import race
from tests.support.runners import Tasks, run_operation
from tools.cluster.fault_proxy import Fault

MODULE = "generated_secret"


def task(rotation=0):
    fields = {"a": {"generate": "hex", "rotation": rotation}, "user": {"value": "shop"}}
    return {"name": "app", "fields": fields}


def record(kube):
    found = kube.get("ConfigMap", "app-generated")
    return found and found["data"]


def test_a_lost_value_stops_the_run_until_it_is_given_up(operate, kube):
    operate.converges(MODULE, **task(1))
    assert record(kube) == {"a": "1"}
    kube.delete("Secret", "app")
    for check_mode in True, False:
        assert not operate.fails(MODULE, "a is lost", "above 1", **task(1), check_mode=check_mode).changed
    operate.converges(MODULE, **task(2))
    assert record(kube) == {"a": "2"}

    kube.patch("Secret", "app", {"data": {"a": None}})
    kube.delete("ConfigMap", "app-generated")
    operate.fails(MODULE, "a is lost", **task(2))


def test_a_secret_with_nothing_to_lose_has_no_record(operate, kube):
    operate.converges(MODULE, name="app", fields={"user": {"value": "shop"}})
    assert record(kube) is None


def test_values_from_before_there_were_records_are_recorded_by_site_and_are_no_drift(project, kube):
    kube.put_secret("app", {"a": "from earlier", "user": "shop"})
    before = kube.versions("Secret")
    project.set_items(kube, generated_secrets=[task()])
    project.playbook("drift")
    project.playbook("site")
    assert (record(kube), kube.versions("Secret")) == ({"a": "0"}, before)


def test_a_record_that_is_deleted_is_drift(operate, project, kube):
    operate(MODULE, **task())
    kube.delete("ConfigMap", "app-generated")
    project.set_items(kube, generated_secrets=[task()])
    assert f"    missing ConfigMap {kube.namespace}/app-generated" in project.playbook("drift", fails=True).summary


@pytest.mark.parametrize("survivor", ["record", "copy", "annotation"])
def test_messages_count_rotations_as_the_user_does_after_a_replacement_by_age(operate, kube, survivor):
    def item(rotation, **more):
        return {"name": "app", "fields": {"a": {"generate": "hex", "rotatable": True, "rotation": rotation}}, **more}

    copy = {"name": "copy", "fields": {"a": {"from": {"name": "app"}}}}
    for _ in range(2):
        operate(MODULE, **item(0))
        kube.patch("Secret", "app", {"metadata": {"annotations": {"operatorless.k8s/generated-at": "{}"}}})
        assert operate(MODULE, **item(0, rotate_before="2021-01-01")).rotated == ["a"]
    if survivor == "copy":
        operate(MODULE, **copy)
    if survivor != "record":
        kube.delete("ConfigMap", "app-generated")
    kube.patch("Secret", "app", {"data": {"a": None}}) if survivor == "annotation" else kube.delete("Secret", "app")

    message = operate.fails(MODULE, "is lost", "of rotation 0", "rotation above 0", **item(0)).msg
    assert not re.search("(rotation|above) [1-9]", message)
    operate.converges(MODULE, **item(1))
    operate(MODULE, **copy)
    assert kube.secret("copy") == kube.secret("app")
    kube.delete("Secret", "app")
    operate.fails(MODULE, "of rotation 1", "rotation above 1", **item(1))


def test_messages_count_a_logins_rotations_and_not_its_steps(operate, kube):
    with serving(kube):
        turn(operate, kube)
        assert stages(operate, kube, 1, 4)[-1] is None
    for name in "db", "db-users", "db-accepted":
        kube.delete("Secret", name)
    operate.fails(MODULE, "is lost", "of rotation 1", "rotation above 1", name="db", fields=login_fields(1))
    operate.converges(MODULE, name="db", fields=login_fields(2))


def test_a_run_that_got_no_further_than_the_secret_is_finished_by_the_next(operate, kube, proxy):
    proxy.inject(Fault.RESET_BEFORE, at=lambda request: request.is_write and "configmaps" in request.path, times=None)
    operate.fails(MODULE, **task(), kubeconfig=proxy.kubeconfig, retry_timeout=0)
    before = kube.secret("app")
    operate.converges(MODULE, **task())
    assert (kube.secret("app"), record(kube)) == (before, {"a": "0"})


def test_no_racer_takes_anothers_value_for_lost(kube):
    results = race(lambda _: Tasks(run_operation, kube)(MODULE, **task()))
    assert len({result.checksum for result in results}) == 1


def test_absent_deletes_the_record_but_no_one_elses_config_map(operate, kube):
    operate(MODULE, **task())
    assert list(operate.converges(MODULE, name="app", state="absent").actions) == [
        "Secret app",
        "ConfigMap app-generated",
    ]
    kube.create("ConfigMap", "app-generated", data={"theirs": "1"})
    operate.fails(MODULE, "someone else's", **task())
    operate.only_reads(MODULE, **task(), state="absent")
    assert record(kube) == {"theirs": "1"}


@pytest.mark.exhaustive
def test_restore_brings_back_each_byte_and_the_record(operate, project, kube):
    item = {"name": "app", "namespace": kube.namespace, "fields": derived_fields(1)}
    operate(MODULE, **{**item, "fields": derived_fields()})
    operate(MODULE, **item)
    before = kube.secret("app"), record(kube)
    connection = {"kubeconfig": str(kube.plane.kubeconfig)}
    project.write("vars.yml", {"generated_secrets_items": [item], "operatorless_connection": connection})
    vault = f"--vault-password-file={project.write('password', 'password')}"
    project.playbook("backup", vault)

    kube.delete("Secret", "app")
    kube.delete("ConfigMap", "app-generated")
    project.playbook("restore", vault)
    assert (kube.secret("app"), record(kube)) == before
    operate.only_reads(MODULE, **item)

    kube.patch("Secret", "app", {"data": {"old": None, "password": "bmV3"}})
    assert "belongs with other values" in project.playbook("restore", vault, fails=True).words
