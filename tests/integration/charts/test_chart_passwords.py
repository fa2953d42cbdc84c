"""No upgrade, race, kill or teardown changes a chart's password unasked, and no result shows one."""

import hashlib
import json

import pytest

from tests.integration.backup.test_auto_backup import AUTOMATIC
from tests.support.backups import Backups
from tests.support.charts import DRAWN, LOOKED_UP, MODULE, SETTINGS, hook, hook_pod
from tests.support.killing import cut_off_at_each_write
from tests.support.kube import encoded
from tests.support.leaks import assert_no_leak
from tests.support.objects import config_map, deployment, manifest
from tests.support.racing import race

EXISTING = '{{ (lookup "v1" "Secret" .Release.Namespace "ours").data | default dict | dig "password" "" | b64dec }}'


def passwords(kube):
    """Return them, once the public part is seen to go with its key."""
    key = kube.secret("signing")["key"]
    assert kube.get("ConfigMap", "public")["data"]["proof"] == hashlib.sha256(key.encode()).hexdigest()
    return key, kube.secret("db")["password"]


def upgrade(number=1, **more):
    return {"values": {"greeting": f"number {number}", "user": f"user-{number}"}, **more}


def keep_ours(charts, rotation):
    charts("generated_secret", name="ours", fields={"password": {"generate": "password", "rotation": rotation}})


@pytest.fixture
def installed(charts, kube):
    charts.write(SETTINGS, LOOKED_UP, DRAWN)
    charts(MODULE)
    return passwords(kube)


def test_an_upgrade_that_would_change_a_password_stops_and_names_the_ways_out(charts, kube, installed):
    mark = kube.plane.audit_mark()
    result = charts.fails(MODULE, "signing: key", "values_from", "on_random: keep", "renew", chart=upgrade())
    assert "db" not in result.msg.replace(kube.namespace, "")
    assert kube.writes_since(mark) == []

    given = [{"name": "signing", "key": "key", "path": "/key"}]
    charts.converges(MODULE, chart=upgrade(values_from=given))
    assert passwords(kube) == installed


def test_keep_keeps_all_that_is_random_together_and_upgrades_the_rest(charts, kube, installed):
    charts.converges(MODULE, chart=upgrade(on_random="keep"))
    assert passwords(kube) == installed
    assert kube.secret("signing")["user"] == "user-1"


def test_renew_takes_the_new(charts, kube, installed):
    charts.converges(MODULE, chart=upgrade(on_random="renew"))
    key, password = passwords(kube)
    assert key != installed[0]
    assert password == installed[1]
    assert kube.secret("signing-replaced") == {"key": installed[0]}


def test_secrets_that_are_lost_as_an_upgrade_comes_keep_their_passwords(charts, kube, installed):
    for name in "db", "signing":
        kube.delete("Secret", name)
    charts.fails(MODULE, "signing: key", chart=upgrade())
    charts.converges(MODULE, chart=upgrade(on_random="keep"))
    assert passwords(kube) == installed


def test_an_edit_is_saved_a_dropped_key_stays_and_a_placeholder_is_left_to_its_controller(charts, kube):
    charts.write(manifest("Secret", "db", stringData={"password": "the-charts", "old": "dropped", "token": ""}))
    charts(MODULE)
    kube.patch("Secret", "db", {"data": encoded({"password": "edited", "token": "filled", "more": "added"})})
    charts.write(manifest("Secret", "db", stringData={"password": "the-charts", "token": ""}))
    charts.converges(MODULE)
    assert kube.secret("db") == {"password": "the-charts", "old": "dropped", "token": "filled", "more": "added"}
    assert kube.secret("db-replaced") == {"password": "edited"}
    kube.patch("Secret", "db", {"data": encoded({"password": "theirs now"})})
    charts.only_reads(MODULE, ignore=[{"kind": "Secret", "fields": ["/data/password"]}])


def test_teardown_leaves_the_secrets_and_an_install_keeps_them_whatever_on_random_says(charts, kube, installed):
    path, charts.environ["PATH"] = charts.environ["PATH"], "/no/such/folder"
    removed = charts.converges(MODULE, state="withdrawn").actions
    assert removed["ConfigMap public"] == "deleted"
    kept = {name for name, action in removed.items() if action == "kept"}
    assert kept == {f"Secret {name}" for name in kube.secrets()} == {"Secret db", "Secret signing", "Secret app-chart"}
    charts.environ["PATH"] = path
    charts.converges(MODULE, chart={"on_random": "renew"})
    assert passwords(kube) == installed
    assert kube.get("ConfigMap", "app")["data"]["upgrade"] == "false"

    charts.converges(MODULE, state="withdrawn", delete_secrets=True)
    assert kube.secrets() == {}


@pytest.mark.exhaustive
@pytest.mark.parametrize("how", [{}, AUTOMATIC], ids=["restore", "auto backup"])
def test_a_lost_namespace_gets_all_that_was_random_back(charts, kube, installed, how):
    backups = Backups(kube)
    backups.items = {"items": {"workloads": [{"name": "app", "namespace": kube.namespace, "chart": {"ref": "shop"}}]}}
    assert backups.save().saved == {"app-chart", "db", "signing"}
    assert backups.history[f"{kube.namespace}/app-chart"][0]["data"].keys() == {"drawn"}
    kube.delete_namespace(at_once=True)
    backups.restore(**how)
    charts.converges(MODULE)
    assert passwords(kube) == installed


def test_a_secret_of_ours_is_an_upgrade_only_if_the_chart_has_looked_it_up(charts, kube):
    web = deployment("web", envFrom=[{"secretRef": {"name": "ours"}}])
    keep_ours(charts, 0)
    charts.write(web)
    charts(MODULE, restart_on_change=True)
    keep_ours(charts, 1)
    changed = {
        name
        for name, action in charts.converges(MODULE, restart_on_change=True).actions.items()
        if action != "unchanged"
    }
    assert changed == {"Deployment web"}

    charts.write(manifest("Secret", "url", stringData={"url": f"redis://:{EXISTING}@cache"}))
    charts(MODULE)
    keep_ours(charts, 2)
    charts.converges(MODULE)
    assert kube.secret("url")["url"] == f"redis://:{kube.secret('ours')['password']}@cache"


def test_a_password_is_hidden_in_a_config_maps_diff_before_and_after(charts, kube):
    lines = "a: {{ .Values.word }}\nb: {{ .Values.word | b64enc }}\nc: {{ $drawn }}\nd: " + EXISTING
    both = [manifest("Secret", "drawn", stringData={"a": "{{ $drawn }}"}), config_map("app", {"file": lines})]
    charts.write(
        "{{ $drawn := randAlphaNum 24 }}\n" + "\n---\n".join(json.dumps(each).replace('\\"', "`") for each in both)
    )
    chart = {"values_from": [{"name": "source", "key": "password", "path": "/word"}], "on_random": "renew"}
    results, values = [], []
    for rotation in 0, 1:
        keep_ours(charts, rotation)
        charts("generated_secret", name="source", fields={"password": {"generate": "password", "rotation": rotation}})
        results += [charts(MODULE, chart=chart, check_mode=check_mode) for check_mode in (True, False)]
        values += [kube.secret("drawn")["a"], kube.secret("source")["password"], kube.secret("ours")["password"]]
    assert "a: (hidden, after)" in json.dumps(results[-1].diff)
    assert_no_leak(json.dumps(results), values)


@pytest.mark.exhaustive
def test_runs_that_race_agree_on_one_render_and_run_each_hook_once(charts, kube, pods):
    charts.write(SETTINGS, LOOKED_UP, DRAWN, hook_pod("migrate", "pre-install,pre-upgrade"))
    for number, chart in enumerate([{}, upgrade(on_random="renew")], 1):
        race(lambda _, chart=chart: charts(MODULE, chart=chart), 4)
        assert passwords(kube)
        assert pods == ["migrate"] * number
        charts.only_reads(MODULE, chart=chart)
    assert charts.history() == {1: "superseded", 2: "deployed"}


@pytest.mark.exhaustive
def test_a_run_that_is_killed_at_each_write_ends_with_one_set_of_passwords(charts, kube, proxy, pods):
    in_hook = hook(manifest("Secret", "in-hook", stringData={"a": "{{ randAlphaNum 24 }}"}), "pre-install,pre-upgrade")
    events = {"before": "pre-install,pre-upgrade", "after": "post-install,post-upgrade"}
    hooks = [hook_pod(name, each, policy="hook-succeeded") for name, each in events.items()]
    charts.write(SETTINGS, LOOKED_UP, DRAWN, in_hook, *hooks)
    seen = set()
    for chart in {}, upgrade(on_random="keep"):
        for _ in cut_off_at_each_write(proxy, lambda chart=chart, **way: charts.attempt(MODULE, chart=chart, **way)):
            found = kube.secrets()
            seen.update(
                (name, found[name][key])
                for name, key in (("db", "password"), ("signing", "key"), ("in-hook", "a"))
                if name in found
            )
        charts.only_reads(MODULE, chart=chart)
    assert sorted(name for name, _ in seen) == ["db", "in-hook", "signing"]
    assert passwords(kube)
    assert pods == ["before", "after"] * 2
    assert kube.list("Pod") == []
    assert charts.history() == {1: "superseded", 2: "deployed"}


def test_a_slow_run_does_not_put_back_an_earlier_render(charts, kube, proxy, installed):
    kube.delete("Secret", "signing")
    kube.delete("ConfigMap", "public")

    def overtake(request):
        if request.path.partition("?")[0].endswith("/configmaps/public"):
            proxy.before = None
            charts(MODULE, chart=upgrade(on_random="renew"))

    proxy.before = overtake
    charts.fails(MODULE, "overtaken", kubeconfig=proxy.kubeconfig)
    assert passwords(kube)[0] != installed[0]
    charts.only_reads(MODULE, chart=upgrade(on_random="renew"))
