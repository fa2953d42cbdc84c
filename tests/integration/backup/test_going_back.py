"""Where the cluster shows a later value than the one at hand, nothing puts the older one into use or makes a third."""

import time

import pytest

from tests.integration.backup.test_auto_backup import AUTOMATIC
from tests.integration.backup.test_backup import OPEN, PASSWORD
from tests.support.backups import Backups, secrets_in
from tests.support.certificates import CLIENT, WEB, bundle, count, foreign_pair, put_tls
from tests.support.certificates import MODULE as CA
from tests.support.kube import decoded, encoded
from tests.support.objects import certificate_data
from tests.support.runners import Tasks, run_operation
from tools.cluster.waiting import wait_until

GENERATED = "generated_secret"
# In order. The first is a CA that has never been rotated.
STAGES = ({}, *({"rotation": 1, "rotate_until": stage} for stage in ("trust", "sign", "retire")))
LATER = [(saved, reached) for saved in range(len(STAGES)) for reached in range(saved + 1, len(STAGES))]
SIGNING_GENERATION = "operatorless.k8s/signing-rotation"


@pytest.fixture
def elsewhere(kube):
    kube.create("Namespace", f"{kube.namespace}-other")
    return f"{kube.namespace}-other"


@pytest.fixture
def authority(kube, elsewhere):
    """A CA that has a certificate in another namespace, and no bundle there."""
    return {"name": "ca", "namespace": kube.namespace, "certificates": [WEB, {**CLIENT, "namespace": elsewhere}]}


def backups_of(kube, role, *items):
    backups = Backups(kube)
    backups.items = {"items": {role: list(items)}}
    return backups


def lose_all_beside_the_ca(kube):
    for kind, name in ("Secret", "ca"), ("Secret", "web"), ("ConfigMap", "ca-bundle"):
        kube.delete(kind, name)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("saved", "reached"), LATER)
@pytest.mark.parametrize("survivor", ["bundle", "certificate", "certificate without marks"])
def test_a_ca_from_an_earlier_stage_is_neither_restored_nor_used(
    operate, kube, authority, elsewhere, saved, reached, survivor
):
    backups = backups_of(kube, "certificates", authority)
    if survivor == "certificate without marks":
        # Only its age tells an unrelated CA of release 1.1.0 from a later one.
        put_tls(kube, "ca", foreign_pair("by hand"))
    for stage in STAGES[: saved + 1]:
        operate(CA, **authority, **stage)
    backups.save()
    stale = kube.get("Secret", "ca")
    if survivor == "certificate without marks":
        wait_for_the_next_second()
    operate(CA, **authority, **STAGES[reached])

    kube.delete("Secret", "ca") if survivor == "bundle" else lose_all_beside_the_ca(kube)
    if survivor == "certificate without marks":
        kube.patch("Secret", "client", {"metadata": {"annotations": {SIGNING_GENERATION: None}}}, namespace=elsewhere)
    before = kube.secrets(), kube.secret("client", elsewhere)

    assert "the backup is older than" in backups.restore(fails=True).msg
    assert "the backup is older than" in backups.restore(**AUTOMATIC).warning
    operate.fails(CA, "the CA is lost", **authority, rotation=1, rotate_until="sign")
    assert (kube.secrets(), kube.secret("client", elsewhere)) == before

    kube.put_back("Secret", stale)
    for stage in STAGES[saved], STAGES[reached]:
        assert not operate.fails(CA, "from an old backup", "restore a newer", **authority, **stage).changed


def wait_for_the_next_second():
    start = int(time.time())
    wait_until(lambda: int(time.time()) > start, "the next second", interval=0.05)


@pytest.mark.parametrize("stage", range(len(STAGES)))
def test_outputs_that_lag_behind_do_not_stop_a_restore(operate, kube, authority, stage):
    backups = backups_of(kube, "certificates", authority)
    operate(CA, **authority)
    operate(CA, name="ca", **STAGES[stage])
    backups.save()
    kube.delete("Secret", "ca")
    assert not backups.restore().warning
    operate(CA, **authority, **STAGES[stage])


def test_a_certificate_in_another_namespace_shows_that_a_ca_is_lost_until_it_is_given_up(
    operate, kube, authority, elsewhere
):
    operate(CA, **authority)
    lose_all_beside_the_ca(kube)
    operate.fails(CA, "the CA is lost", f"Secret {elsewhere}/client", **authority)
    kube.delete("Secret", "client", elsewhere)
    operate.converges(CA, **authority)


def test_a_time_goes_back_with_a_warning(operate, kube, authority, elsewhere):
    backups = backups_of(kube, "certificates", authority)
    operate(CA, **authority)
    backups.save()
    first = kube.secret("ca")
    operate(CA, **authority, **STAGES[-1])
    backups.save()
    kube.delete("Secret", "ca")
    assert "goes back" in backups.restore(as_of="2030-01-01").warning
    for kind, name, namespace in (
        ("ConfigMap", "ca-bundle", None),
        ("Secret", "web", None),
        ("Secret", "client", elsewhere),
    ):
        assert name in operate.fails(CA, "from an old backup", **authority).msg
        kube.delete(kind, name, namespace)
    operate.converges(CA, **authority)
    assert bundle(kube) == first["tls.crt"]


def test_a_stale_ca_that_was_saved_last_does_not_hide_the_later_one(operate, kube, authority):
    backups = backups_of(kube, "certificates", authority)
    operate(CA, **authority)
    stale = kube.get("Secret", "ca")
    operate(CA, **authority, **STAGES[-1])
    backups.save()
    latest = kube.secret("ca")
    kube.delete("Secret", "ca")
    kube.put_back("Secret", stale)
    backups.save()
    kube.delete("Secret", "ca")
    backups.restore()
    assert kube.secret("ca") == latest
    assert count(operate.only_reads(CA, **authority).bundle) == 1


def database(kube, rotation=0, on_lost="fail"):
    fields = {
        "password": {"generate": "password", "rotation": rotation},
        "salt": {"generate": "hex"},
        "url": {"format": "db://${password}"},
    }
    return {"name": "db", "namespace": kube.namespace, "on_lost": on_lost, "fields": fields}


def copy_in(namespace, kube):
    return {
        "name": "db",
        "namespace": namespace,
        "fields": {"url": {"from": {"name": "db", "namespace": kube.namespace}}},
    }


@pytest.fixture
def rotated(operate, kube, elsewhere):
    """A backup from before the rotation, and the values that it has."""
    backups = backups_of(kube, "generated_secrets", database(kube))
    operate(GENERATED, **database(kube))
    backups.save()
    first = kube.secret("db")
    operate(GENERATED, **database(kube, 1))
    operate(GENERATED, **copy_in(elsewhere, kube))
    return backups, first


@pytest.mark.exhaustive
@pytest.mark.parametrize("survivor", ["record", "annotation", "copy"])
@pytest.mark.parametrize("options", [{}, AUTOMATIC], ids=["restore", "automatic"])
def test_a_stale_backup_gives_neither_the_first_password_nor_a_third(
    operate, kube, elsewhere, rotated, survivor, options
):
    backups, first = rotated
    if survivor == "annotation":
        kube.patch("Secret", "db", {"data": {"password": None, "url": None}})
    else:
        kube.delete("Secret", "db")
    if survivor != "record":
        kube.delete("ConfigMap", "db-generated")
    if survivor != "copy":
        kube.delete("Secret", "db", elsewhere)

    result = backups.restore(fails=not options, **options)
    assert "the backup is older than" in result.get("msg", result.warning)
    for rotation in 0, 1:
        operate.fails(GENERATED, "password is lost", "rotation above 1", **database(kube, rotation))
    assert kube.secret("db") == {"salt": first["salt"]}

    operate.converges(GENERATED, **database(kube, 2))
    assert kube.secret("db")["salt"] == first["salt"]


@pytest.mark.parametrize("options", [{}, AUTOMATIC], ids=["restore", "automatic"])
def test_a_copy_in_the_backup_shows_that_its_source_there_is_stale(operate, kube, elsewhere, rotated, options):
    backups, _ = rotated
    backups.items["items"]["generated_secrets"].append(copy_in(elsewhere, kube))
    kube.delete("Secret", "db")
    kube.delete("ConfigMap", "db-generated")
    backups.save()
    kube.delete("Secret", "db", elsewhere)
    backups.restore(fails=not options, **options)
    operate.fails(GENERATED, "password is lost", **database(kube, 1))


def test_a_copy_keeps_a_stale_namespace_from_being_rotated_again(operate, kube, elsewhere):
    operate(GENERATED, **database(kube))
    stale = {kind: kube.get(kind, name) for kind, name in (("Secret", "db"), ("ConfigMap", "db-generated"))}
    operate(GENERATED, **database(kube, 1))
    operate(GENERATED, **copy_in(elsewhere, kube))
    for kind, saved in stale.items():
        kube.delete(kind, saved["metadata"]["name"])
        kube.put_back(kind, saved)
    operate.fails(GENERATED, "password is older than", f"Secret {elsewhere}/db", **database(kube, 1))


def test_a_stale_secret_that_another_tool_has_put_back_stops_the_run(operate, kube):
    operate(GENERATED, **database(kube))
    stale = kube.get("Secret", "db")
    operate(GENERATED, **database(kube, 1))
    kube.delete("Secret", "db")
    kube.put_back("Secret", stale)
    for rotation in 0, 1:
        assert not operate.fails(
            GENERATED, "password is older than", "db-generated", **database(kube, rotation)
        ).changed
    operate.converges(GENERATED, **database(kube, 2))


def test_a_time_goes_back_to_an_earlier_password_and_site_accepts_it(operate, kube, rotated):
    backups, first = rotated
    backups.save()
    kube.delete("Secret", "db")
    assert "goes back" in backups.restore(as_of="2030-01-01").warning
    operate.only_reads(GENERATED, **database(kube))
    assert kube.secret("db") == first


def test_a_copy_shows_that_a_value_is_lost_with_its_namespace(operate, kube, rotated):
    kube.delete("Secret", "db")
    kube.delete("ConfigMap", "db-generated")
    operate.fails(GENERATED, "password, salt is lost", **database(kube, 1))


def test_on_lost_generate_generates_and_warns(operate, kube, rotated):
    kube.delete("Secret", "db")
    assert "password, salt was lost" in operate.converges(GENERATED, **database(kube, 1, "generate")).warning

    operate("node_key_secret", name="juno")
    kube.delete("Secret", "juno-node-key-0")
    assert "was lost" in operate.converges("node_key_secret", name="juno", on_lost="generate").warning


def test_an_earlier_token_is_not_put_into_a_secret_that_had_a_later_one(operate, kube):
    item = {"name": "events", "namespace": kube.namespace}
    backups = backups_of(kube, "scylla_agent", item)
    operate("agent_token", **item)
    backups.save()
    operate("agent_token", **item, rotation=1)
    kube.patch("Secret", "events-auth-token", {"data": {"auth-token.yaml": ""}})
    assert "the backup is older than" in backups.restore(fails=True).msg
    assert "was lost" in operate("agent_token", **item, rotation=1).warning


def before_reading(proxy, name, action):
    """Do something once, just before the run through the proxy reads the Secret `name`."""
    pending = [action]
    proxy.before = lambda request: request.path.endswith(f"/secrets/{name}") and pending and pending.pop()()


def test_a_slow_run_does_not_put_back_an_older_client_certificate(operate, kube, proxy):
    item, other = {"name": "edge", "server": "api.example"}, Tasks(run_operation, kube)
    kube.put_secret("edge-app-operator-api", certificate_data(kube.plane.authority, days=90))

    def renew():
        kube.patch(
            "Secret", "edge-app-operator-api", {"data": encoded(certificate_data(kube.plane.authority, days=90))}
        )
        other("kubeconfig_secret", **item)

    before_reading(proxy, "edge-kubeconfig", renew)
    assert not operate("kubeconfig_secret", **item, kubeconfig=proxy.kubeconfig).changed


def test_a_slow_run_does_not_put_back_an_older_configured_token(operate, kube, proxy):
    item, other = {"name": "events", "config_secret": "config"}, Tasks(run_operation, kube)
    kube.put_secret("config", {"scylla-manager-agent.yaml": "auth_token: old"})

    def reconfigure():
        kube.patch("Secret", "config", {"data": encoded({"scylla-manager-agent.yaml": "auth_token: new"})})
        other("agent_token", **item)

    before_reading(proxy, "events-auth-token", reconfigure)
    assert not operate("agent_token", **item, kubeconfig=proxy.kubeconfig).changed


def write_variables(project, item, kubeconfig, name="vars.yml", **more):
    project.write("password", PASSWORD)
    connection = {"kubeconfig": kubeconfig}
    project.write(name, {"generated_secrets_items": [item], "operatorless_connection": connection, **more})


@pytest.mark.exhaustive
def test_site_stops_on_a_backup_file_that_a_checkout_has_put_back(project, kube):
    file = project.folder / "backups/localhost.vault"

    def site(rotation, **options):
        write_variables(project, database(kube, rotation), str(kube.plane.kubeconfig), operatorless_auto_backup=True)
        return project.playbook("site", OPEN, **options)

    site(0)
    earlier = file.read_bytes()
    site(1)
    latest, values = file.read_bytes(), kube.secret("db")
    file.write_bytes(earlier)
    kube.delete("Secret", "db")
    assert site(1, fails=True).warns("the backup is older than")
    assert "password" not in kube.secret("db")
    file.write_bytes(latest)
    site(1)
    assert kube.secret("db") == values


@pytest.mark.exhaustive
@pytest.mark.parametrize("was_saved", [True, False])
def test_a_slow_backup_does_not_become_the_newest(operate, project, kube, proxy, was_saved):
    item = database(kube)
    operate(GENERATED, **item)
    values = [kube.secret("db")]
    write_variables(project, item, str(kube.plane.kubeconfig))
    write_variables(project, item, proxy.kubeconfig, "slow.yml")
    if was_saved:
        project.playbook("backup", OPEN)

    def overtake(request):
        has_read = any(each.path.endswith("/secrets/db") for each in proxy.requests[: request.index])
        if has_read and len(values) == 1:
            Tasks(run_operation, kube)(GENERATED, **database(kube, 1))
            values.append(kube.secret("db"))
            project.playbook("backup", OPEN)

    # Its read of this one comes after that of the Secret.
    kube.put_secret("db-replaced", {"password": "made by hand"})
    proxy.before = overtake
    project.playbook("backup", OPEN, "-e@slow.yml")
    saved = secrets_in((project.folder / "backups/localhost.vault").read_bytes())
    assert [decoded(each) for each in saved[f"{kube.namespace}/db"]] == values
    assert len(values) == 2


def test_a_copy_does_not_follow_its_source_back(operate, kube, elsewhere):
    operate(GENERATED, **database(kube))
    stale = kube.get("Secret", "db")
    operate(GENERATED, **database(kube, 1))
    operate(GENERATED, **copy_in(elsewhere, kube))
    latest = kube.secret("db", elsewhere)
    kube.delete("Secret", "db")
    kube.put_back("Secret", stale)
    operate.fails(GENERATED, "is older than rotation 1", **copy_in(elsewhere, kube))
    assert kube.secret("db", elsewhere) == latest


def test_a_copy_follows_a_source_that_was_generated_anew(operate, kube, elsewhere):
    operate(GENERATED, **database(kube, 1))
    operate(GENERATED, **copy_in(elsewhere, kube))
    operate(GENERATED, **database(kube), state="absent")
    wait_for_the_next_second()
    operate(GENERATED, **{**database(kube), "on_lost": "generate"})
    operate.converges(GENERATED, **copy_in(elsewhere, kube))


def copy_of(kube, name, keys, namespace):
    fields = {key: {"from": {"name": name, "namespace": kube.namespace}} for key in keys}
    return {"name": "copy", "namespace": namespace, "fields": fields}


def test_a_copy_shows_that_a_token_in_the_backup_is_stale(operate, kube, elsewhere):
    item = {"name": "events", "namespace": kube.namespace}
    backups = backups_of(kube, "scylla_agent", item)
    operate("agent_token", **item)
    backups.save()
    operate("agent_token", **item, rotation=1)
    operate(GENERATED, **copy_of(kube, "events-auth-token", ["auth-token.yaml"], elsewhere))
    kube.delete("Secret", "events-auth-token")
    assert "the backup is older than" in backups.restore(fails=True).msg
    assert kube.secret("events-auth-token") is None


def test_a_copy_of_a_certificate_shows_that_a_ca_is_stale_and_then_lost(operate, kube, elsewhere):
    item = {"name": "ca", "namespace": kube.namespace, "certificates": [WEB]}
    backups = backups_of(kube, "certificates", item)
    operate(CA, **item)
    backups.save()
    wait_for_the_next_second()
    operate(CA, **item, **STAGES[-1])
    operate(GENERATED, **copy_of(kube, "web", ["tls.crt", "tls.key", "ca.crt"], elsewhere))
    lose_all_beside_the_ca(kube)
    assert "the backup is older than" in backups.restore(fails=True).msg
    operate.fails(CA, "the CA is lost", f"Secret {elsewhere}/copy", **item)


@pytest.mark.parametrize(("saved", "reached"), [(0, 1), (2, 3)])
def test_a_bundle_that_a_restore_tool_has_made_again_still_shows_a_later_ca(operate, kube, saved, reached):
    item = {"name": "ca", "namespace": kube.namespace}
    backups = backups_of(kube, "certificates", item)
    for stage in STAGES[: saved + 1]:
        operate(CA, **item, **stage)
    backups.save()
    operate(CA, **item, **STAGES[reached])
    remade = kube.get("ConfigMap", "ca-bundle")
    kube.delete("ConfigMap", "ca-bundle")
    kube.put_back("ConfigMap", remade, with_managers=False)
    kube.delete("Secret", "ca")
    assert "the backup is older than" in backups.restore(fails=True).msg
