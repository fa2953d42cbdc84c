"""The habits of published charts: nothing is lost by them, and they give what they give with Helm."""

import base64
import json

import pytest

from plugins.module_utils._input.failure import Failure
from plugins.plugin_utils._chart_archive import packed_chart
from tests.integration.backup.test_auto_backup import AUTOMATIC
from tests.integration.charts.test_chart_passwords import upgrade
from tests.support.backups import Backups
from tests.support.charts import MODULE, SETTINGS, hook_pod, published, serving, write_chart
from tests.support.kube import encoded
from tests.support.kubelet import running_pods
from tests.support.objects import config_map, crd, deployment, manifest, pod_spec

pytestmark = pytest.mark.exhaustive

PASSWORD = json.dumps(manifest("Secret", "db", stringData={"password": "{{ randAlphaNum 24 }}"}))
ONCE = ['not (lookup "v1" "Secret" .Release.Namespace "db")', ".Release.IsInstall"]


def only_if(condition, text):
    return f"{{{{ if {condition} }}}}\n{text}\n{{{{ end }}}}"


def gadgets(kube, *fields, kind="Gadget"):
    definition = crd(kind, f"{kube.namespace}.example")
    spec = {"type": "object", "properties": {"list": {"type": "array", "items": {"type": "string"}}}}
    spec["properties"].update({name: {"type": "string"} for name in fields})
    definition["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return definition


def fields_of_gadgets(kube):
    live = kube.get("CustomResourceDefinition", f"gadgets.{kube.namespace}.example")
    return live["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"].keys() - {
        "list"
    }


def backups_of(kube):
    backups = Backups(kube)
    backups.items = {"items": {"workloads": [{"name": "app", "namespace": kube.namespace, "chart": {"ref": "shop"}}]}}
    return backups


@pytest.mark.parametrize("folder", ["crds", "templates"])
def test_a_crd_loses_no_field_unless_the_user_says_so(charts, kube, folder):
    def run(*fields, **chart):
        charts.write(SETTINGS, files={f"{folder}/gadgets.yaml": gadgets(kube, *fields)})
        return charts.converges(MODULE, chart=chart).warning

    kube.add(gadgets(kube, "a", "b"))
    assert "v1.spec.b" in run("a", "c")
    assert fields_of_gadgets(kube) == ({"a", "b"} if folder == "crds" else {"a", "b", "c"})
    run("a", "b", "c", "d")
    assert fields_of_gadgets(kube) == {"a", "b", "c", "d"}
    run("a", crds="replace")
    assert fields_of_gadgets(kube) == {"a"}


def test_a_rollback_keeps_a_crds_new_field(charts, kube, pods):
    charts.write(gadgets(kube, "a"))
    charts(MODULE)
    charts.write(gadgets(kube, "a", "b"), hook_pod("check", "post-upgrade"))
    charts.fails(MODULE, "rolled back", chart={"values": {"check": "fails"}, "on_failure": "rollback"})
    assert fields_of_gadgets(kube) == {"a", "b"}


def test_a_crd_among_the_templates_keeps_a_version_that_the_chart_drops(charts, kube):
    definition = gadgets(kube, "a")
    for version in "v1", "v2":
        definition["spec"]["versions"][0]["name"] = version
        charts.write(definition)
        charts.converges(MODULE)
    versions = kube.get("CustomResourceDefinition", definition["metadata"]["name"])["spec"]["versions"]
    assert [(each["name"], each["storage"]) for each in versions] == [("v2", True), ("v1", False)]


def test_crds_are_files_of_any_form_that_lookup_knows_and_that_can_be_skipped(charts, kube):
    group = f"{kube.namespace}.example"
    marked = gadgets(kube, kind="Gizmo")
    marked["metadata"]["annotations"] = {"helm.sh/hook": "crd-install"}
    files = {"crds/a.yaml": gadgets(kube), "crds/b.yaml": f"# Source: other/templates/b.yaml\n{json.dumps(marked)}"}
    for name in "enabled", "disabled":
        write_chart(charts.folder / "charts" / name, files={"crds/a.yaml": gadgets(kube, kind=name.title())})
    facts = {
        "found": f'{{{{ len (lookup "{group}/v1" "Gadget" .Release.Namespace "").items }}}}',
        "disabled": f'{{{{ .Capabilities.APIVersions.Has "{group}/v1/Disabled" }}}}',
    }
    dependencies = [
        {"name": name, "version": "1.0.0", "condition": f"{name}.wanted"} for name in ("enabled", "disabled")
    ]
    values = {"values": {"disabled": {"wanted": False}}}
    charts.write(SETTINGS, dependencies=dependencies, files=files)
    assert not any("Definition" in name for name in charts(MODULE, chart={**values, "crds": "skip"}).actions)
    charts.write(config_map("app", facts), dependencies=dependencies, files=files)
    made = {
        name.split()[1].partition(".")[0]
        for name in charts.converges(MODULE, chart=values).actions
        if "Definition" in name
    }
    assert (made, kube.get("ConfigMap", "app")["data"]) == (
        {"gadgets", "gizmos", "enableds"},
        {"found": "0", "disabled": "false"},
    )
    assert "meta.helm.sh/release-name" not in json.dumps(kube.get("CustomResourceDefinition", f"gadgets.{group}"))


@pytest.mark.parametrize("condition", ONCE)
def test_a_secret_that_is_rendered_once_outlives_an_upgrade_its_deletion_and_its_namespace(charts, kube, condition):
    charts.write(SETTINGS, only_if(condition, PASSWORD))
    charts.converges(MODULE)
    password = kube.secret("db")
    charts.converges(MODULE, chart=upgrade())
    for number in 1, 2:
        kube.delete("Secret", "db")
        charts.converges(MODULE, chart=upgrade(number))
        assert kube.secret("db") == password
    backups = backups_of(kube)
    backups.save()
    kube.delete_namespace(at_once=True)
    backups.restore(**AUTOMATIC)
    charts.converges(MODULE, chart=upgrade(2))
    assert kube.secret("db") == password


@pytest.mark.parametrize("condition", ONCE)
def test_it_is_created_after_a_first_install_has_failed(charts, kube, pods, condition):
    charts.write(only_if(condition, PASSWORD), hook_pod("prepare", "pre-install"))
    charts.fails(MODULE, "the hook", chart={"values": {"prepare": "fails"}})
    charts.converges(MODULE)
    assert kube.secret("db")["password"]


def test_a_renamed_key_keeps_its_password_for_the_way_back(charts, kube, pods):
    charts.write(PASSWORD)
    charts(MODULE)
    password = kube.secret("db")["password"]
    charts.write(PASSWORD.replace('"password"', '"renamed"'), hook_pod("check", "post-upgrade"))
    charts.fails(MODULE, "the hook", chart={"values": {"check": "fails"}})
    charts.write(PASSWORD)
    charts(MODULE, chart={"on_random": "keep"})
    assert kube.secret("db")["password"] == password


def test_random_values_outside_secrets_stay_except_names_and_the_pods_annotations(charts, kube):
    web = deployment("web", envFrom=[{"configMapRef": {"name": "{{ $name }}"}}])
    web["spec"]["template"]["metadata"]["annotations"] = {"restart": "{{ randAlpha 8 }}"}
    file = config_map("file", {"id": "{{ uuidv4 }}", "file": "user: {{ .Values.user }}\nseed: {{ randAlpha 12 }}\n"})
    documents = "\n---\n".join(map(json.dumps, [file, config_map("{{ $name }}"), web]))
    charts.write("{{ $name := randAlpha 12 | lower }}\n" + documents)

    def run(number):
        charts(MODULE, chart=upgrade(number))
        template = kube.get("Deployment", "web")["spec"]["template"]
        name = template["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"]
        assert kube.get("ConfigMap", name)
        return kube.get("ConfigMap", "file")["data"], name, template["metadata"]["annotations"]

    first, second = run(1), run(2)
    assert second[0] == {**first[0], "file": first[0]["file"].replace("user-1", "user-2")}
    assert (first[1] != second[1], first[2] != second[2]) == (True, True)
    backups = backups_of(kube)
    backups.save()
    kube.delete_namespace(at_once=True)
    backups.restore()
    assert run(2)[0] == second[0]


def test_a_password_that_a_takeover_has_replaced_is_backed_up(charts, kube):
    kube.put_secret("db", {"password": "made by hand"})
    charts.write(manifest("Secret", "db", stringData={"password": "the chart's"}))
    charts(MODULE)
    assert backups_of(kube).save().saved == {"app-chart", "db", "db-replaced"}


def test_a_backup_in_git_is_pushed_before_renew_may_replace_a_password(charts, kube):
    charts.write(PASSWORD)
    charts(MODULE)
    backups = backups_of(kube)
    assert not backups.foresees_a_rotation()
    backups.items["items"]["workloads"][0]["chart"]["on_random"] = "renew"
    assert backups.foresees_a_rotation()


def test_what_a_hook_changes_is_no_drift(charts, kube):
    def do_the_hooks_work(_pod):
        kube.patch("ConfigMap", "app", {"data": {"filled": "by the hook"}})
        kube.patch("Secret", "token", {"data": encoded({"token": "by the hook"})})
        container = {**pod_spec(kube.get("Deployment", "web"))["containers"][0], "image": "by-the-hook"}
        kube.patch("Deployment", "web", {"spec": {"template": {"spec": {"containers": [container]}}}})

    token = manifest("Secret", "token", stringData={"token": "placeholder"})
    settings = config_map("app", {"filled": "placeholder", "other": "ours"})
    charts.write(settings, token, deployment("web"), hook_pod("fill", "post-install"))
    with running_pods(kube.plane, kube.namespace, do_the_hooks_work):
        charts(MODULE)
    charts.only_reads(MODULE)
    kube.patch("ConfigMap", "app", {"data": {"other": "edited"}})
    charts.converges(MODULE)
    assert kube.get("ConfigMap", "app")["data"] == {"filled": "by the hook", "other": "ours"}
    assert (kube.secret("token")["token"], pod_spec(kube.get("Deployment", "web"))["containers"][0]["image"]) == (
        "by the hook",
        "by-the-hook",
    )


def test_what_is_rendered_only_for_an_install_is_no_drift(charts, kube):
    charts.write(SETTINGS + only_if(".Release.IsInstall", "  leader: nobody"))
    charts.converges(MODULE)
    assert kube.get("ConfigMap", "app")["data"]["leader"] == "nobody"
    kube.patch("ConfigMap", "app", {"data": {"leader": "elected"}})
    charts.only_reads(MODULE)


def test_what_helm_accepts_is_applied_as_helm_would(charts, kube):
    env = [{"name": "A", "value": "first"}, {"name": "A", "value": "last"}]
    web = json.dumps(deployment("web", env=env, stdin="SHORT")).replace('"SHORT"', "Y")
    labelled = {**config_map("app"), "metadata": {"name": "app", "labels": {"empty": None}}}
    gadget = manifest("Gadget", "one", f"{kube.namespace}.example/v1", spec={"a": "a", "list": None, "unknown": 1})
    charts.write(f"# YAML\n{web}", labelled, gadget, files={"crds/a.yaml": gadgets(kube, "a")})
    assert "no place for spec.unknown" in charts.converges(MODULE).warning
    container = pod_spec(kube.get("Deployment", "web"))["containers"][0]
    assert (container["env"], container["stdin"]) == (env[1:], True)
    assert kube.get("ConfigMap", "app")["metadata"]["labels"]["empty"] == ""


def test_patches_change_the_objects_and_what_helm_stores(charts, kube):
    patch = [{"op": "replace", "path": "/data/greeting", "value": "patched"}]
    charts.write(SETTINGS)
    charts(MODULE)
    charts.converges(MODULE, chart={"patches": [{"target": {"kind": "ConfigMap", "name": "app"}, "patch": patch}]})
    assert kube.get("ConfigMap", "app")["data"]["greeting"] == "patched"
    assert "greeting: patched" in charts.helm("get", "manifest", "app")


def test_a_relative_folder_for_helms_settings_is_found(charts, kube, monkeypatch):
    monkeypatch.chdir(charts.folder.parent)
    charts.write(SETTINGS)
    charts.environ["HELM_CONFIG_HOME"] = "settings"
    login = "Basic " + base64.b64encode(b"me:word").decode()
    with serving(published("shop", "1.0.0", charts.package()), authorization=login) as (address, _):
        charts.helm("repo", "add", "ours", f"http://{address}", "--username=me", "--password-stdin", stdin="word")
        charts(MODULE, chart={"ref": "shop", "repo": f"http://{address}", "version": "1.0.0"})
    assert kube.get("ConfigMap", "app")


def test_links_that_lead_back_are_refused_at_once(tmp_path):
    folder = write_chart(tmp_path / "shop", SETTINGS)
    for name in "ab":
        (folder / "templates" / name).symlink_to("..")
    with pytest.raises(Failure, match="is a link to a folder that holds it"):
        packed_chart(folder)
