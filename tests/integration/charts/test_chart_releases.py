"""A chart's item is a Helm release: Helm works on it, what Helm does stays, and a failed upgrade has a way back."""

import json

import pytest
import yaml

from tests.integration.charts.test_chart_hooks import CLAIM
from tests.integration.charts.test_chart_passwords import EXISTING, keep_ours, passwords, upgrade
from tests.support.charts import DRAWN, LOOKED_UP, MODULE, SETTINGS, hook, hook_pod
from tests.support.killing import cut_off_at_each_write
from tests.support.kube import encoded
from tests.support.objects import config_map, deployment, job, manifest

pytestmark = pytest.mark.exhaustive

REVISION = "sh.helm.release.v1.app.v{}"
FROM_HELM = {"take_over_from": ["helm"]}


def greeting(kube):
    return kube.get("ConfigMap", "app")["data"]["greeting"]


def saying(text, **more):
    return {"values": {"greeting": text}, **more}


def failing(**more):
    return {"values": {"greeting": "broken", "check": "fails"}, "on_failure": "rollback", **more}


@pytest.mark.in_ci_with_helm_3
def test_helm_reads_tests_and_uninstalls_our_release(charts, kube, pods):
    notes = {"templates/NOTES.txt": "Revision {{ .Release.Revision }}"}
    charts.write(SETTINGS, LOOKED_UP, DRAWN, hook_pod("check", "test"), files=notes)
    charts.converges(MODULE)
    assert charts.converges(MODULE, chart=saying("second", on_random="keep")).revision == 2
    (listed,) = json.loads(charts.helm("list", "-ojson"))
    assert (listed["name"], listed["chart"], listed["status"]) == ("app", "shop-1.0.0", "deployed")
    assert charts.history() == {1: "superseded", 2: "deployed"}
    assert "Revision 2" in charts.helm("status", "app")
    assert json.loads(charts.helm("get", "values", "app", "-ojson")) == {"greeting": "second"}
    stored = {
        each["metadata"]["name"]: each for each in yaml.safe_load_all(charts.helm("get", "manifest", "app")) if each
    }
    assert stored["signing"]["data"] == kube.get("Secret", "signing")["data"]
    charts.helm("test", "app")
    assert pods == ["check"]
    charts.only_reads(MODULE, chart=saying("second"))

    before = passwords(kube)
    charts.helm("uninstall", "app")
    assert (kube.get("ConfigMap", "app"), kube.secret("db")) == (None, None)
    charts.converges(MODULE)
    assert (passwords(kube), charts.history()) == (before, {1: "deployed"})


@pytest.mark.in_ci_with_helm_3
def test_a_key_that_another_tool_has_added_to_a_revision_stays(charts, kube):
    charts.write(SETTINGS)
    charts(MODULE, chart=saying("first"))
    kube.patch("Secret", "sh.helm.release.v1.app.v1", {"stringData": {"signature": "theirs"}})
    charts(MODULE, chart=saying("second"))
    assert charts.history() == {1: "superseded", 2: "deployed"}
    assert kube.secret("sh.helm.release.v1.app.v1")["signature"] == "theirs"


@pytest.mark.parametrize("command", ["rollback", "upgrade"])
def test_what_helm_has_done_stays_until_the_variables_change_or_a_revision_matches_them(charts, kube, command):
    charts.write(SETTINGS)
    charts(MODULE, chart=saying("first"))
    charts(MODULE, chart=saying("second"))
    by_hand = (
        ["rollback", "app", 1] if command == "rollback" else ["upgrade", "app", charts.folder, "--set=greeting=first"]
    )
    charts.helm(*by_hand)
    for check_mode in True, False:
        charts.fails(MODULE, "Helm has made revision 3", chart=saying("second"), check_mode=check_mode)
    assert greeting(kube) == "first"

    charts.helm("rollback", "app", 2)
    assert charts(MODULE, chart=saying("second")).revision == 4
    charts.only_reads(MODULE, chart=saying("second"))
    charts.helm(*by_hand)
    assert charts.converges(MODULE, chart=saying("third")).revision == 6
    assert greeting(kube) == "third"


@pytest.mark.in_ci_with_helm_3
def test_helm_rolls_back_to_a_revision_whose_secret_and_claim_have_stayed(charts, kube):
    charts.write(SETTINGS, LOOKED_UP, CLAIM)
    charts(MODULE)
    password = kube.secret("db")
    charts.write(SETTINGS)
    actions = charts.converges(MODULE, chart=saying("second")).actions
    assert (actions["Secret db"], actions["PersistentVolumeClaim data"]) == ("kept", "kept")
    charts.helm("rollback", "app", 1)
    assert (greeting(kube), kube.secret("db")) == ("hello", password)

    charts(MODULE, chart=saying("third"))
    kube.delete("Secret", "db")
    charts.only_reads(MODULE, chart=saying("third"))


@pytest.mark.in_ci_with_helm_3
def test_helm_rolls_back_after_a_failure_has_left_a_dropped_object(charts, kube, pods):
    charts.write(SETTINGS, config_map("dropped"))
    charts(MODULE)
    charts.write(SETTINGS, hook_pod("check", "post-upgrade"))
    charts.fails(MODULE, "the hook", chart=failing(on_failure="stop"))
    assert kube.get("ConfigMap", "dropped")
    charts.helm("rollback", "app")
    assert greeting(kube) == "hello"
    charts(MODULE)
    assert (kube.get("ConfigMap", "dropped"), "dropped" in charts.helm("get", "manifest", "app")) == (None, False)


def test_a_rotation_does_not_undo_a_rollback(charts, kube):
    given = {"values_from": [{"name": "ours", "key": "password", "path": "/word"}]}
    charts.write(SETTINGS)
    keep_ours(charts, 0)
    for text in "first", "second":
        charts(MODULE, chart=saying(text, **given))
    charts.helm("rollback", "app", 1)
    keep_ours(charts, 1)
    charts.fails(MODULE, "Helm has made revision 3", chart=saying("second", **given))
    assert greeting(kube) == "first"


@pytest.mark.in_ci_with_helm_3
def test_helms_release_is_adopted_as_it_is_and_can_be_handed_back(charts, kube, pods):
    web = deployment("web", envFrom=[{"secretRef": {"name": "db"}}])
    charts.write(SETTINGS, LOOKED_UP, DRAWN, web, hook_pod("migrate", "pre-upgrade"))
    charts.helm("install", "app", charts.folder, "--set=greeting=hi")
    kube.patch("ConfigMap", "app", {"data": {"greeting": "edited"}})
    before, template = passwords(kube), kube.get("Deployment", "web")["spec"]["template"]
    charts.fails(MODULE, "take_over_from: [helm]", chart=saying("hi"))

    path, charts.environ["PATH"] = charts.environ["PATH"], "/no/such/folder"
    adopted = charts.converges(MODULE, chart=saying("hi"), restart_on_change=True, **FROM_HELM)
    charts.environ["PATH"] = path
    assert "ConfigMap app: data.greeting" in adopted.warning
    assert (greeting(kube), pods, charts.history()) == ("edited", [], {1: "deployed"})
    assert kube.get("Deployment", "web")["spec"]["template"] == template

    charts.helm("uninstall", "app")
    charts(MODULE, chart=saying("hi"))
    assert passwords(kube) == before
    charts.helm("upgrade", "app", charts.folder, "--set=greeting=back")
    assert greeting(kube) == "back"


def test_a_takeover_that_is_an_upgrade_keeps_what_is_in_use_and_deletes_what_the_chart_lacks(charts, kube, pods):
    charts.write(SETTINGS, LOOKED_UP, DRAWN, config_map("dropped"), hook_pod("migrate", "pre-upgrade"))
    charts.helm("install", "app", charts.folder)
    before = passwords(kube)
    charts.helm("upgrade", "app", charts.folder, "--set=migrate=fails", fails=True)
    charts.write(SETTINGS, LOOKED_UP, DRAWN)
    charts.fails(MODULE, "signing: key", **FROM_HELM)
    assert (
        charts.converges(MODULE, chart=upgrade(on_random="keep"), **FROM_HELM).actions["ConfigMap dropped"] == "deleted"
    )
    assert (passwords(kube), charts.history()) == (before, {1: "superseded", 2: "failed", 3: "deployed"})
    charts.helm("rollback", "app", 1)
    assert greeting(kube) == "hello"


@pytest.mark.parametrize("before", ["a takeover", "a failed hook", "a rollback by hand"])
def test_after_helm_uninstall_the_password_that_was_in_use_comes_back(charts, kube, pods, before):
    charts.write(SETTINGS, LOOKED_UP, DRAWN, hook_pod("check", "pre-upgrade"))
    charts.helm("install", "app", charts.folder) if before == "a takeover" else charts(MODULE)
    in_use, renewing = passwords(kube), upgrade(on_random="renew")
    if before == "a takeover":
        charts(MODULE, chart=upgrade(on_random="keep"), **FROM_HELM)
    elif before == "a failed hook":
        charts.fails(MODULE, "the hook", chart=failing(on_random="renew", on_failure="stop"))
    else:
        charts(MODULE, chart=renewing)
        charts.helm("rollback", "app", 1)
        charts.fails(MODULE, "Helm has made", chart=renewing)
    charts.helm("uninstall", "app")
    charts(MODULE)
    assert passwords(kube) == in_use


def test_an_adopted_release_follows_what_it_looks_up_and_keeps_an_edited_password(charts, kube):
    keep_ours(charts, 0)
    charts.write(DRAWN, f"kind: ConfigMap\napiVersion: v1\nmetadata: {{name: app}}\ndata:\n  word: x{EXISTING}")
    charts.helm("install", "app", charts.folder)
    kube.patch("Secret", "signing", {"data": encoded({"key": "changed by hand"})})
    charts(MODULE, chart={"on_random": "keep"}, **FROM_HELM)
    keep_ours(charts, 1)
    charts(MODULE, chart={"on_random": "keep"})
    assert kube.get("ConfigMap", "app")["data"]["word"] == f"x{kube.secret('ours')['password']}"
    assert kube.secret("signing")["key"] == "changed by hand"


def test_a_rollback_to_other_patches_is_neither_taken_for_ours_nor_undone_after_a_failed_teardown(charts, kube, pods):
    patch = [{"op": "replace", "path": "/data/greeting", "value": "patched"}]
    chart = {"values": {"clean": "fails"}}
    charts.write(SETTINGS, hook_pod("clean", "pre-delete"))
    charts(MODULE, chart={**chart, "patches": [{"target": {"kind": "ConfigMap"}, "patch": patch}]})
    charts(MODULE, chart=chart)
    charts.helm("rollback", "app", 1)
    charts.fails(MODULE, "the hook", state="withdrawn")
    charts.fails(MODULE, "Helm has made revision 3", chart=chart)
    assert greeting(kube) == "patched"


def test_what_is_deleted_after_a_post_hook_has_failed_comes_back(charts, kube, pods):
    charts.write(SETTINGS, hook_pod("check", "post-install"))
    for _ in range(2):
        charts.fails(MODULE, "the hook", chart=failing())
        assert greeting(kube) == "broken"
        kube.delete("ConfigMap", "app")


def test_a_failed_upgrade_is_rolled_back_with_its_hooks_and_tried_again(charts, kube, pods):
    added = "{{ if .Values.check }}" + json.dumps(config_map("added")) + "{{ end }}"
    charts.write(SETTINGS, LOOKED_UP, DRAWN, added, hook_pod("check", "post-upgrade"), hook_pod("undo", "pre-rollback"))
    charts(MODULE)
    before = passwords(kube)
    charts.fails(MODULE, "the hook", "rolled back to revision 1", chart=failing(on_random="renew"))
    assert (greeting(kube), passwords(kube), kube.get("ConfigMap", "added")) == ("hello", before, None)
    assert (pods, charts.history()) == (["check", "undo"], {1: "superseded", 2: "failed", 3: "deployed"})
    charts.fails(MODULE, "rolled back to revision 3", chart=failing(on_random="renew"))
    charts.converges(MODULE, chart=upgrade(on_random="keep"))
    assert passwords(kube) == before


def test_a_rollback_reports_the_workload_that_it_has_rolled(charts, kube, pods):
    web = deployment("web", env=[{"name": "GREETING", "value": "{{ .Values.greeting }}"}])
    web["spec"]["replicas"] = 1
    charts.write(SETTINGS, web, hook_pod("check", "post-upgrade"))
    charts(MODULE)
    result = charts.fails(MODULE, "rolled back to revision 1", chart=failing())
    rolls = [(each["object"], each["reason"]) for each in result.effects if each["effect"] == "roll"]
    assert rolls == [(f"Deployment {kube.namespace}/web", "the release is rolled back")]


def test_a_rollback_that_fails_says_how_to_go_on(charts, kube, pods):
    charts.write(SETTINGS, LOOKED_UP, DRAWN, hook_pod("check", "post-upgrade"), hook_pod("undo", "pre-rollback"))
    charts(MODULE, chart={"values": {"undo": "fails"}})
    before = passwords(kube)
    charts.fails(MODULE, "so has the rollback", "helm rollback", chart=failing(on_random="keep"))
    assert charts.history() == {1: "deployed", 2: "failed", 3: "failed"}
    charts(MODULE, chart=upgrade(on_random="keep"))
    assert passwords(kube) == before


def test_neither_a_first_install_nor_a_retired_password_is_rolled_back_to(charts, kube, pods):
    given = {"values_from": [{"name": "ours", "key": "password", "path": "/word"}]}
    charts.write(SETTINGS, hook_pod("check", "post-install,post-upgrade"))
    keep_ours(charts, 0)
    charts.fails(MODULE, "the hook", chart=failing(**given))
    charts(MODULE, chart=given)
    keep_ours(charts, 1)
    charts.fails(MODULE, "was not rolled back", "ours", chart=failing(**given))
    assert charts.history() == {1: "superseded", 2: "deployed", 3: "failed"}


def test_a_rollback_that_is_killed_at_each_write_is_finished(charts, kube, proxy, pods):
    charts.write(SETTINGS, LOOKED_UP, DRAWN, hook_pod("check", "post-upgrade"), hook_pod("undo", "post-rollback"))
    charts(MODULE)
    before, chart = passwords(kube), failing(on_random="renew")

    def is_rolling_back(request):
        return b"pending-rollback" in request.body or kube.get("Secret", REVISION.format(3))

    def attempt(**way):
        if charts.history().get(3) != "deployed":
            charts.attempt(MODULE, chart=chart, **way)

    assert len(list(cut_off_at_each_write(proxy, attempt, is_rolling_back))) > 3
    assert (greeting(kube), passwords(kube), pods.count("undo")) == ("hello", before, 1)


def test_ten_revisions_are_kept_and_the_last_deployed_one(charts, pods):
    charts.write(SETTINGS, hook_pod("check", "pre-upgrade"))
    charts(MODULE)
    for number in range(11):
        charts.fails(MODULE, "the hook", chart={"values": {"check": "fails", "number": number}})
    assert charts.history() == {1: "deployed", **dict.fromkeys(range(4, 13), "failed")}


def test_a_damaged_revision_and_one_that_helm_has_left_pending_say_how_to_go_on(charts, kube, pods):
    charts.write(SETTINGS, LOOKED_UP, DRAWN, hook_pod("slow", "pre-upgrade"))
    charts(MODULE)
    before, keep = passwords(kube), {"on_random": "keep"}
    with charts.killed_helm("upgrade", "app", charts.folder, "--set=slow=hangs") as wait_for:
        wait_for("Pod", "slow")
    charts.fails(MODULE, "pending-upgrade", "helm rollback", REVISION.format(2))
    kube.delete("Secret", REVISION.format(2))
    charts.only_reads(MODULE)

    kube.patch("Secret", REVISION.format(1), {"data": encoded({"release": "junk"})})
    charts.fails(MODULE, REVISION.format(1), "damaged; delete that Secret", chart=keep)
    kube.delete("Secret", REVISION.format(1))
    charts(MODULE)
    assert (passwords(kube), charts.history()) == (before, {1: "deployed"})


def test_a_release_in_config_maps_is_refused(charts, kube):
    charts.write(SETTINGS)
    charts.environ["HELM_DRIVER"] = "configmap"
    charts.helm("install", "app", charts.folder)
    charts.fails(MODULE, "HELM_DRIVER=configmap", **FROM_HELM)
    assert kube.secrets() == {}


def test_a_new_name_for_the_release_keeps_its_objects_and_passwords(charts, kube):
    charts.write(LOOKED_UP, DRAWN)
    charts(MODULE)
    before = passwords(kube)
    charts.converges(MODULE, chart={"release": "other"})
    assert ([each["name"] for each in json.loads(charts.helm("list", "-ojson"))], passwords(kube)) == (
        ["other"],
        before,
    )


def test_a_stranger_may_take_the_former_name(charts, kube):
    charts.write(config_map("{{ .Release.Name }}"))
    charts(MODULE)
    charts(MODULE, chart={"release": "other"})
    charts.helm("install", "app", charts.folder)
    charts(MODULE, state="withdrawn")
    assert (charts.history(), bool(kube.get("ConfigMap", "app"))) == ({1: "deployed"}, True)


def test_teardown_runs_the_delete_hooks_and_stops_at_one_that_fails(charts, kube, pods):
    charts.write(SETTINGS, LOOKED_UP, hook_pod("before", "pre-delete"), hook_pod("after", "post-delete"))
    failing_hook = {"values": {"before": "fails"}}
    charts(MODULE, chart=failing_hook)
    assert "Pod after, Pod before" in charts(MODULE, state="withdrawn", check_mode=True).warning
    charts.fails(MODULE, "the hook", state="withdrawn")
    assert (greeting(kube), charts.history()) == ("hello", {1: "deployed"})
    charts.only_reads(MODULE, chart=failing_hook)
    charts(MODULE, state="withdrawn", delete_hooks=False)
    assert (pods, kube.get("ConfigMap", "app")) == (["before"], None)

    charts(MODULE)
    charts.converges(MODULE, state="withdrawn")
    assert (pods, kube.list("Pod"), kube.secrets().keys()) == (["before", "before", "after"], [], {"db", "app-chart"})


def test_teardown_leaves_a_release_that_was_never_ours(charts, kube):
    charts.write(SETTINGS)
    charts.helm("install", "app", charts.folder)
    assert charts.only_reads(MODULE, state="withdrawn").actions[f"Secret {REVISION.format(1)}"] == "kept"


def test_without_hooks_none_runs(charts, pods):
    charts.write(SETTINGS, hook_pod("any", "pre-install,post-install,pre-delete"))
    charts.converges(MODULE, chart={"hooks": False})
    charts.only_reads(MODULE)
    charts(MODULE, state="withdrawn", chart={"hooks": False})
    assert pods == []


def test_a_slow_run_with_older_values_runs_no_hook_and_deletes_nothing(charts, kube, proxy, pods):
    added = "{{ if .Values.newer }}" + json.dumps(config_map("added")) + "{{ end }}"
    charts.write(SETTINGS, added, hook_pod("announce", "post-upgrade"))
    charts(MODULE)

    def overtake(request):
        if request.is_write and request.path.partition("?")[0].endswith("/configmaps/app"):
            proxy.before = None
            charts(MODULE, chart={"values": {"greeting": "newer", "newer": True}})

    proxy.before = overtake
    charts.fails(MODULE, "overtaken", chart=saying("older"), kubeconfig=proxy.kubeconfig)
    assert (greeting(kube), pods, bool(kube.get("ConfigMap", "added"))) == ("newer", ["announce"], True)
    assert charts.history() == {1: "superseded", 2: "failed", 3: "deployed"}


def test_a_job_that_is_named_by_the_revision_runs_at_each_upgrade(charts, kube, pods):
    charts.write(SETTINGS, job("run-{{ .Release.Revision }}"))
    for text in "first", "second":
        charts(MODULE, chart=saying(text), run_jobs_once=True, wait=True)
    assert (pods, list(kube.versions("Job"))) == (["run-1", "run-2"], ["run-2"])


def test_a_hook_is_told_by_its_list_and_not_by_the_items(charts, kube):
    def listing(item):
        return {"apiVersion": "v1", "kind": "List", "metadata": {"name": "all"}, "items": [item]}

    charts.write(listing(hook(config_map("member"), "pre-delete")), hook(listing(config_map("hook")), "pre-upgrade"))
    charts.converges(MODULE)
    assert {"member", "hook"} & kube.versions("ConfigMap").keys() == {"member"}
    charts.converges(MODULE, chart=upgrade())
    assert kube.get("ConfigMap", "hook")


@pytest.mark.parametrize("theirs", ["release", "chart", "generated", "manifest"])
def test_what_is_anothers_is_refused_before_any_write(charts, kube, operate, theirs):
    secret = manifest("Secret", "db", stringData={"password": "theirs"})
    charts.write(secret)
    {
        "release": lambda: charts.helm("install", "other", charts.folder),
        "chart": lambda: charts(MODULE, name="other"),
        "generated": lambda: operate("generated_secret", name="db", fields={"password": {"value": "theirs"}}),
        "manifest": lambda: operate(MODULE, name="other", manifests=[secret]),
    }[theirs]()
    charts.write(SETTINGS, manifest("Secret", "db", stringData={"password": "ours"}))
    mark = kube.plane.audit_mark()
    charts.fails(MODULE, "db: it belongs to")
    assert kube.writes_since(mark) == []
    charts(MODULE, state="withdrawn", delete_secrets=True)
    assert kube.secret("db") == {"password": "theirs"}
