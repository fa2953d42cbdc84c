"""`on_lost: fail` of generated_secret, and what a restore brings back."""

from tests.cluster.fault_proxy import Fault
from tests.support.jobs import derived_fields
from tests.support.racing import race
from tests.support.runners import Tasks, run_operation

MODULE = "generated_secret"


def task(rotation=0):
    fields = {"a": {"generate": "hex", "rotation": rotation}, "user": {"value": "shop"}}
    return {"name": "app", "on_lost": "fail", "fields": fields}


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


def test_restore_brings_back_each_byte_and_the_record(operate, project, kube):
    item = {"name": "app", "namespace": kube.namespace, "on_lost": "fail", "fields": derived_fields(1)}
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
