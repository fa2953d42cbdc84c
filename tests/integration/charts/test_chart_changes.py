"""What a chart's next version, a failed upgrade or a change of the item does to passwords and to others' objects."""

import base64
import json
import re

import pytest

from tests.integration.charts.test_chart_passwords import passwords, upgrade
from tests.support.charts import DRAWN, LOOKED_UP, MODULE, SETTINGS, hook, hook_pod
from tests.support.leaks import assert_no_leak
from tests.support.objects import config_map, deployment, manifest, pod_spec
from tests.support.runners import Tasks, run_operation

pytestmark = pytest.mark.exhaustive

FAILING = {"values": {"migrate": "fails"}, "on_random": "renew"}
IN_BOTH = [
    manifest("Secret", "db", stringData={"password": "{{ .Values.word }}"}),
    config_map("app", {"file": "password={{ .Values.word }}"}),
]


@pytest.mark.parametrize("teardown", [False, True])
def test_an_upgrade_that_was_never_applied_has_changed_no_password(charts, kube, pods, teardown):
    charts.write(LOOKED_UP, DRAWN, hook_pod("migrate", "pre-upgrade"))
    charts(MODULE)
    installed = passwords(kube)
    for more in "once", "twice":
        charts.fails(MODULE, "the hook", chart={**FAILING, "values": {**FAILING["values"], "more": more}})
    if teardown:
        charts(MODULE, state="withdrawn")
    charts(MODULE, chart={"on_random": "keep"})
    assert passwords(kube) == installed


def test_a_drawn_password_is_saved_when_a_fixed_one_replaces_it(charts, kube):
    charts.write(LOOKED_UP, DRAWN)
    charts(MODULE)
    key, password = passwords(kube)
    charts.converges(MODULE, chart={"values": {"key": "given"}})
    charts.write(manifest("Secret", "db", stringData={"password": "changeme"}))
    charts.converges(MODULE)
    assert (kube.secret("signing-replaced"), kube.secret("db-replaced")) == ({"key": key}, {"password": password})


def test_keep_puts_the_old_password_into_new_texts_and_names_what_stays_whole(charts, kube):
    def write(**more):
        texts = {"password": "{{ $word }}", "file": "host={{ .Values.host }} password={{ $word }}", **more}
        web = deployment("web", args=["--id={{ randAlphaNum 8 }}", "--host={{ .Values.host }}"])
        charts.write("{{ $word := randAlphaNum 24 }}\n" + json.dumps(manifest("Secret", "db", stringData=texts)), web)

    def arguments():
        return pod_spec(kube.get("Deployment", "web"))["containers"][0]["args"]

    write()
    charts(MODULE, chart={"values": {"host": "old"}})
    word, identity = kube.secret("db")["password"], arguments()[0]
    write(url="db://{{ $word }}@{{ .Values.host }}")
    result = charts.converges(MODULE, chart={"values": {"host": "new"}, "on_random": "keep"})
    assert kube.secret("db") == {"password": word, "file": f"host=new password={word}", "url": f"db://{word}@new"}
    assert arguments() == [identity, "--host=new"]
    assert "db: password" in result.warning
    assert "db: file" not in result.warning


def test_keep_does_not_join_two_passwords_that_the_chart_now_draws_as_one(charts, kube):
    charts.write(manifest("Secret", "db", stringData=dict.fromkeys("ab", "{{ randAlphaNum 24 }}")))
    charts(MODULE)
    before = kube.secret("db")
    joined = manifest("Secret", "db", stringData=dict.fromkeys("ab", "{{ $word }}"))
    charts.write("{{ $word := randAlphaNum 24 }}\n" + json.dumps(joined))
    charts(MODULE, chart={"on_random": "keep"})
    assert kube.secret("db") == before


def test_a_secret_that_only_an_install_writes_does_not_stop_an_upgrade(charts, kube):
    charts.write(SETTINGS, hook(manifest("Secret", "once", stringData={"a": "{{ randAlphaNum 24 }}"}), "pre-install"))
    charts(MODULE)
    before = kube.secret("once")
    charts.converges(MODULE, chart=upgrade())
    assert kube.secret("once") == before


def test_what_goes_with_a_password_outlives_the_record(charts, kube):
    charts.write(LOOKED_UP, DRAWN)
    charts(MODULE)
    installed = passwords(kube)
    kube.delete("Secret", "app-chart")
    charts(MODULE)
    charts.converges(MODULE, chart=upgrade(on_random="keep"))
    assert passwords(kube) == installed


def test_the_password_in_use_stays_hidden_after_failed_upgrades(charts, pods):
    charts.write(*IN_BOTH, hook_pod("migrate", "pre-upgrade"))
    charts(MODULE, chart={"values": {"word": "the-first-word"}})
    for word in "the-second-word", "the-third-word":
        chart = {"values": {"word": word, "migrate": "fails"}}
        charts.fails(MODULE, "the hook", chart=chart)
    diff = json.dumps(charts(MODULE, chart=chart, check_mode=True).diff)
    assert "password=(hidden, before)" in diff
    assert_no_leak(diff, ["the-first-word", "the-third-word"])


def test_it_is_hidden_as_helm_spells_it_and_so_are_hashes_of_it(charts, kube):
    word = "Tr0ub4dor&3<and>more"
    kube.put_secret("ours", {"word": word})
    logins = {user: f"{{{{ printf `{user}:%s` .Values.word | b64enc }}}}" for user in ("a", "ab", "abc")}
    web = deployment("web", envFrom=[{"configMapRef": {"name": "app"}}])
    charts.write(config_map("app", {"json": "{{ toJson .Values.word }}", **logins}), web)
    chart = {"values_from": [{"name": "ours", "key": "word", "path": "/word"}]}
    diff = "".join(each["after"] for each in charts(MODULE, chart=chart, restart_on_change=True).diff)
    assert "Tr0ub4dor" not in diff
    assert all(base64.b64encode(f"{user}:{word}".encode()).decode()[8:20] not in diff for user in logins)
    assert set(re.findall(r"(?:hash|config)\.operatorless\.k8s/app: (.*)", diff)) == {"(hidden)"}


def test_an_item_that_drops_its_chart_hides_its_passwords_and_names_its_secrets(charts, kube):
    charts.write(*IN_BOTH)
    charts(MODULE, chart={"values": {"word": "the-first-word"}})
    result = Tasks(run_operation, kube)(MODULE, name="app", prune=True, manifests=[])
    assert "password=(hidden)" in json.dumps(result.diff)
    assert f"Secret {kube.namespace}/db" in result.warning
    assert kube.secret("db") == {"password": "the-first-word"}


def test_absent_deletes_nothing_that_only_shares_a_name_with_the_charts(charts, kube, pods):
    kube.add(config_map("app", {"whose": "theirs"}))
    charts.write(SETTINGS, hook_pod("migrate", "pre-install"))
    charts.fails(MODULE, "the hook", chart=FAILING)
    charts(MODULE, state="absent")
    assert kube.get("ConfigMap", "app")["data"] == {"whose": "theirs"}


def test_a_secret_that_the_chart_has_dropped_is_remembered_through_teardowns(charts, kube):
    charts.write(LOOKED_UP, DRAWN)
    charts(MODULE)
    charts.write(DRAWN)
    for _ in range(2):
        charts(MODULE, chart={"on_random": "keep"})
        assert charts(MODULE, state="withdrawn").actions["Secret db"] == "kept"
    charts(MODULE, state="withdrawn", delete_secrets=True)
    assert kube.secrets() == {}


def test_a_member_may_become_a_hook_and_a_member_again(charts, kube):
    member = config_map("both")
    for template in member, hook(member, "pre-upgrade"), member:
        charts.write(SETTINGS, template)
        charts(MODULE)
        charts.only_reads(MODULE)
        assert ("helm.sh/hook" in kube.get("ConfigMap", "both")["metadata"]["annotations"]) == (template != member)
    charts.write(SETTINGS)
    assert charts(MODULE).actions["ConfigMap both"] == "deleted"


def test_a_new_release_name_is_refused_if_helm_has_it(charts):
    charts.write(SETTINGS)
    charts.helm("install", "other", charts.folder)
    charts(MODULE)
    charts.fails(MODULE, "take_over_from: [helm]", chart={"release": "other"})


def test_an_immutable_secret_and_a_file_that_helm_refuses_are_named(charts):
    charts.write(manifest("Secret", "fixed", immutable=True, stringData={"a": "{{ .Values.a }}"}))
    charts(MODULE, chart={"values": {"a": "one"}})
    charts.fails(MODULE, "fixed", "save what it holds", chart={"values": {"a": "two"}})
    charts.fails(MODULE, "helm cannot", "my.yml", chart={"values_files": [{"path": "my.yml", "text": "a: .inf"}]})
