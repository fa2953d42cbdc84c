"""A CA in site, drift, backup, restore, credentials and teardown."""

import pytest

from tests.integration.backup.test_backup import OPEN, PASSWORD
from tests.support.backups import Backups
from tests.support.certificates import MODULE, bundle, count, task
from tests.support.kube import encoded
from tests.support.leaks import assert_no_leak


@pytest.fixture
def backups(kube):
    made = Backups(kube)
    made.items = {"items": {"certificates": [task(namespace=kube.namespace)]}}
    return made


@pytest.mark.exhaustive
def test_a_deleted_ca_stops_site_and_restore_brings_it_back_in_its_stage(project, kube, operate):
    operate(MODULE, **task())
    project.write("password", PASSWORD)
    project.write("vars.yml", {"certificates_items": [task(namespace=kube.namespace, rotation=1)]})
    project.environment["KUBECONFIG"] = str(kube.plane.kubeconfig)

    def run(name, **options):
        runs.append(project.playbook(name, OPEN, "-vvv", "--diff", **options))
        return runs[-1]

    runs = []
    entry = run("site").report["localhost"]["certificates"][0]
    run("backup")
    before = kube.secrets()
    kube.delete("Secret", "ca")
    assert "the CA is lost; run restore" in run("site", fails=True).output
    run("restore")
    drift = run("drift")
    assert kube.secrets() == before

    assert f"the CA ca is {entry['fingerprint']}, until {entry['not_after'][:10]}" in runs[0].output
    assert entry["fingerprint"] not in "".join(drift.summary)
    for shown in runs[0], drift:
        assert "the rotation of ca is at the stage trust" in shown.output
    listed = {(each["secret"], each["key"]): each for each in run("credentials").report["localhost"]["credentials"]}
    assert {name: (each["backup"], each["note"]) for name, each in listed.items()} == {
        ("ca", "tls.key"): ("yes", f"{entry['fingerprint']}, stage trust"),
        ("ca", "next.key"): ("yes", f"{entry['next_fingerprint']}, stage trust"),
        **{(each["name"], "tls.key"): ("not needed", each["fingerprint"]) for each in entry["certificates"]},
    }
    assert listed["web", "tls.key"]["expires"] == entry["certificates"][0]["not_after"]

    assert ("certificates: kept" in run("teardown").output, kube.secrets()) == (True, before)
    keys = [value for data in before.values() for key, value in data.items() if key.endswith(".key")]
    on_disk = [path.read_text(errors="replace") for path in project.root.rglob("*") if path.is_file()]
    assert_no_leak("".join([*(each.output for each in runs), *on_disk]), keys)
    project.playbook("teardown", "-eoperatorless_teardown_secrets=true")
    assert kube.secrets() == {}


@pytest.mark.parametrize("automatic", [False, True])
def test_no_restore_brings_back_a_retired_ca(operate, kube, backups, automatic):
    options = {"_step": "restore"} if automatic else {}
    for stage in "trust", "trust", "sign":
        operate(MODULE, **task(rotation=len(backups.history), rotate_until=stage))
        assert not backups.save().warnings
    operate(MODULE, **task(rotation=1, rotate_until="retire"))
    retired = kube.secret("ca")
    assert not backups.restore(**options).changed

    backups.save()
    kube.delete("Secret", "ca")
    assert not backups.restore(**options).warning
    operate.only_reads(MODULE, **task(rotation=1))
    assert (kube.secret("ca"), count(bundle(kube))) == (retired, 1)


def test_a_key_is_restored_only_beside_its_own_certificate(operate, kube, backups):
    operate(MODULE, **task())
    backups.save()
    operate(MODULE, **task(rotation=1, rotate_until="retire"))
    key = kube.secret("ca")["tls.key"]
    kube.patch("Secret", "ca", {"data": encoded({"tls.key": ""})})
    assert "was not saved" in backups.save().warning
    assert "was left out" in backups.restore(fails=True).msg
    operate.fails(MODULE, "It stays as it is; run restore", **task())

    kube.patch("Secret", "ca", {"data": encoded({"tls.key": key})})
    backups.save()
    kube.patch("Secret", "ca", {"data": encoded({"tls.key": ""})})
    assert (backups.restore().changed, kube.secret("ca")["tls.key"]) == (True, key)


def test_a_ca_from_before_the_last_rotation_stops_the_run_and_a_pin_chooses_the_version(operate, kube, backups):
    first = operate(MODULE, **task()).fingerprint
    backups.save()
    second = operate(MODULE, **task(rotation=1, rotate_until="retire")).fingerprint
    backups.save()
    (item,) = backups.items["items"]["certificates"]
    for pin in first, second:
        kube.delete("Secret", "ca")
        item["fingerprint"] = pin
        backups.restore()
        result = operate.attempt(MODULE, **task(rotation=1, fingerprint=pin))
        assert (result.changed, "from an old backup" in result.get("msg", "")) == (False, pin == first)
    item["fingerprint"] = "0" * 64
    assert "no such CA" in backups.restore(fails=True).msg
