"""`import`, and then `plan`, `site` and `drift` on what it has written."""

import json

import pytest
import yaml

from tests.support.charts import DRAWN, LOOKED_UP, SETTINGS, Charts, hook_pod, published, serving, write_chart
from tests.support.kube import Kube, rule
from tests.support.leaks import assert_no_leak
from tests.support.logins import running
from tests.support.objects import config_map, manifest, pod_spec
from tests.support.plans import effects_in, kubeconfig_of_planner

OPEN = "--vault-password-file=password"
PASSWORDS = {"key": "the-key-that-the-user-gave", "url": "a-password-in-a-url", "pin": 481516234210815}
VALUES = {
    "greeting": "{{ 6 * 7 }} {% raw",
    "key": PASSWORDS["key"],
    "mail": {"url": f"smtp://shop:{PASSWORDS['url']}@mail", "port": 25, "tls": None},
    "env": [{"name": "PIN_TOKEN", "value": PASSWORDS["pin"]}],
    "odd": ["no", "y", "1e5", "010", 1.5, "=", "", "two\nlines ", {}],
}


@pytest.fixture
def user(project, kube, charts):
    """Runs a playbook on all that was imported from the test's namespace."""
    project.environment.update(
        PATH=f"{charts.environ['PATH']}:{project.environment['PATH']}", HOME=charts.environ["HOME"]
    )
    project.write("password", "password")
    connection = {"kubeconfig": str(kube.plane.kubeconfig)}
    project.write(
        "vars.yml", {"operatorless_connection": connection, "operatorless_import_namespaces": [kube.namespace]}
    )

    def run(playbook, *arguments, **options):
        imported = (f"-e@{path}" for path in project.folder.glob("imported/*.yml"))
        return project.playbook(playbook, *imported, *arguments, **options)

    return run


def write_shop(charts, version="1.0.0"):
    web = running("web", "signing")
    pod_spec(web)["containers"][0]["envFrom"] += [{"secretRef": {"name": "db"}}, {"configMapRef": {"name": "app"}}]
    # Only its metadata tells that the chart has made this.
    account = manifest("ServiceAccount", "web")
    charts.write(
        SETTINGS, LOOKED_UP, DRAWN, account, web, hook_pod("migrate", "pre-install,pre-upgrade"), version=version
    )


def install_plain(charts, name, *arguments, **options):
    folder = write_chart(charts.folder.parent / "plain", SETTINGS)
    return charts.helm("install", name, folder, *arguments, **options)


def files_in(project):
    paths = (path for path in project.folder.glob("imported/**/*") if path.is_file())
    return {str(path.relative_to(project.folder)): path.read_text() for path in paths}


@pytest.mark.exhaustive
@pytest.mark.parametrize(("charts", "way"), [("helm3", "false"), ("helm4", "true")], indirect=["charts"])
def test_a_release_is_adopted_with_no_edit_and_nothing_changes(user, project, kube, charts, pods, way):
    write_shop(charts)
    charts.helm("install", "app", charts.folder, "--wait", "-f", project.write("given.json", json.dumps(VALUES)))
    before, mark = (kube.secret("db"), kube.secret("signing"), list(pods)), kube.plane.audit_mark()
    way = f"-eoperatorless_direct={way}"

    outputs = [user("import", OPEN, way, "-vvv").output]
    assert kube.writes_since(mark) == [each for each in kube.writes_since(mark) if "/status" in each]
    files = files_in(project)
    assert yaml.safe_load(files["imported/values/app.yml"]) == {
        "greeting": VALUES["greeting"],
        "mail": {"port": 25, "tls": None},
        "odd": VALUES["odd"],
    }
    plan = user("plan", OPEN, way, "--diff")
    assert (effects_in(plan), plan.warns("differ from the manifest"), "--- before" in plan.output) == (
        set(),
        False,
        False,
    )
    planner = {
        "operatorless_connection": {"kubeconfig": str(project.write("planner", kubeconfig_of_planner(kube.plane)))}
    }
    assert "has no repo to render its chart from" in user("plan", OPEN, "-e" + json.dumps(planner)).words
    outputs += [plan.output, user("site", OPEN, way, "--diff").output, user("drift", OPEN, way).output]
    assert (kube.secret("db"), kube.secret("signing"), pods) == before
    assert charts.history() == {1: "deployed"}
    assert "annotations" not in kube.get("Deployment", "web")["spec"]["template"]["metadata"]
    assert_no_leak("".join([*outputs, *files.values()]), [*map(str, PASSWORDS.values()), before[0]["password"]])
    assert f"  {kube.namespace}/app was left out: an item has it already" in user("import", OPEN).summary

    project.write("imported/values/app.yml", {"greeting": "new"})
    assert "does not say where it is from. Set repo" in user("site", OPEN, fails=True).words
    assert charts.history() == {1: "deployed"}


@pytest.mark.exhaustive
def test_the_repository_that_has_the_same_chart_is_filled_in_and_serves_the_upgrade(user, project, kube, charts, pods):
    charts.write(config_map("another"))
    namesake = published("shop", "1.0.0", charts.package())
    write_shop(charts)
    files = published("shop", "1.0.0", charts.package())
    with serving(namesake) as (first, _), serving(files) as (second, _):
        charts.helm("repo", "add", "first", f"http://{first}")
        charts.helm("repo", "add", "second", f"http://{second}")
        charts.helm("install", "app", "second/shop", "--wait", f"--set=key={PASSWORDS['key']}")
        password = kube.secret("db")
        user("import", OPEN)
        text = files_in(project)["imported/app.yml"]
        assert yaml.safe_load(text)["app__workloads_items"][0]["chart"]["repo"] == f"http://{second}"
        user("site", OPEN)
        assert charts.history() == {1: "deployed"}

        write_shop(charts, "1.1.0")
        files.update(published("shop", "1.1.0", charts.package()))
        project.write("imported/app.yml", text.replace("1.0.0", "1.1.0"))
        assert any("app: chart 1.0.0 -> 1.1.0" in line for line in user("site", OPEN).summary)
    assert (kube.secret("db"), kube.secret("signing")["key"]) == (password, PASSWORDS["key"])


def test_any_name_works_and_no_file_is_overwritten(user, project, kube, charts, tmp_path):
    other = Kube(kube.plane, f"{kube.namespace}-b")
    other.create("Namespace", other.namespace)
    for name in "3scale.v2", "workloads", "twin", "mine":
        install_plain(charts, name)
    install_plain(Charts(other, tmp_path, "helm4"), "twin")
    project.write("imported/mine.yml", "mine: true")
    both = f"-eoperatorless_import_namespaces={kube.namespace},{other.namespace}"

    assert "releases: 5 to import" in user("import", both, "--check").summary
    assert files_in(project).keys() == {"imported/mine.yml"}
    user("import", both)
    files = files_in(project)
    names = [
        "app_3scale_v2",
        "mine",
        *(f"{each}_{kube.namespace}" for each in ("workloads", "twin", "mine")),
        f"twin_{kube.namespace}_b",
    ]
    assert (files.keys(), files["imported/mine.yml"]) == ({f"imported/{name}.yml" for name in names}, "mine: true")
    assert "releases: 5 left out" in user("import", both).summary
    assert files_in(project) == files
    assert not any("chart_versions" in entry for entry in user("site").report["localhost"]["workloads"])
    user("drift")


def test_what_cannot_be_imported_is_named_and_the_rest_is(user, project, kube, charts):
    for name in "good", "failed", "pending", "damaged", "uninstalled":
        install_plain(charts, name)
    install_plain(charts, "locked", "--set=adminPassword=a-password-of-the-user")
    flux = config_map("flux", metadata={"labels": {"helm.toolkit.fluxcd.io/name": "flux"}})
    charts.helm("install", "flux", write_chart(charts.folder, flux))
    charts.helm("uninstall", "uninstalled", "--keep-history")
    waiting = write_chart(charts.folder, SETTINGS, hook_pod("waits", "pre-upgrade"))
    charts.helm("upgrade", "failed", waiting, "--timeout=1ms", fails=True)
    with charts.killed_helm("upgrade", "pending", waiting) as wait_for:
        wait_for("Secret", "sh.helm.release.v1.pending.v2")
    kube.patch("Secret", "sh.helm.release.v1.damaged.v1", {"data": {"release": "AAAA"}})
    reader = project.write("reader", kube.user_with([rule("secrets", "get list")]))
    limited = {
        "operatorless_connection": {"kubeconfig": str(reader)},
        "operatorless_import_namespaces": [kube.namespace, "default"],
    }

    lines = [
        line.replace(f"{kube.namespace}/", "")
        for line in user("import", "-e" + json.dumps(limited), fails=True).summary
    ]
    starts = [
        "releases: 6 left out, 1 imported",
        "  failed: damaged was left out: Secret sh.helm.release.v1.damaged.v1: it is damaged",
        "  failed: failed was left out: its revision 2 is failed",
        "  flux was left out: Flux manages it",
        "  good: imported/good.yml; it needs repo",
        "  failed: locked was left out: its values hold a credential",
        "  failed: pending was left out: its revision 2 is pending-upgrade",
        "  uninstalled was left out: it has been uninstalled",
        "  failed: the namespace default was left out: forbidden",
    ]
    assert [line[: len(start)] for line, start in zip(lines[1:], starts, strict=True)] == starts
    assert files_in(project).keys() == {"imported/good.yml"}


def test_the_inventorys_names_and_releases_are_taken_and_so_are_the_charts_own(user, project, kube, charts):
    install_plain(charts, "blog")
    install_plain(charts, "declared")
    charts.helm("install", "odd", write_chart(charts.folder, manifest("Secret", "odd-chart", stringData={"a": "b"})))
    place = {"namespace": kube.namespace, "take_over_from": ["helm"]}
    own = {"blog__workloads_items": [{**place, "name": "declared", "chart": {"ref": "plain", "version": "1.0.0"}}]}
    project.write("own.yml", own)
    assert (
        f"  {kube.namespace}/declared was left out: blog__workloads_items has it already"
        in user("import", "-e@own.yml").summary
    )
    assert files_in(project).keys() == {f"imported/blog_{kube.namespace}.yml", "imported/odd.yml"}
    assert len(user("site", "-e@own.yml").report["localhost"]["workloads"]) == 3


@pytest.mark.parametrize("charts", ["helm3"], indirect=True)
def test_the_only_value_of_an_object_stays_as_someone_has_changed_it(user, kube, charts):
    charts.helm("install", "app", charts.write(LOOKED_UP, config_map("settings", {"a": "the chart's"})))
    kube.patch("Secret", "db", {"stringData": {"password": "changed by hand"}})
    kube.patch("ConfigMap", "settings", {"data": {"a": "changed by hand"}})
    user("import")
    assert user("site").warns("these differ from the manifest of revision 1")
    assert [*kube.secret("db").values(), *kube.get("ConfigMap", "settings")["data"].values()] == ["changed by hand"] * 2


def test_it_can_write_into_the_inventory(user, project, kube, charts):
    install_plain(charts, "app", "--set=greeting=hi,operatorless_project=none!")
    project.write("inventory/hosts.yml", {"all": {"hosts": {"localhost": {"ansible_connection": "local"}}}})
    user("import", "-eoperatorless_import_dir=inventory/group_vars/all")
    project.playbook("site", "-iinventory/hosts.yml", "-eansible_python_interpreter={{ansible_playbook_python}}")
    assert (charts.history(), bool(kube.get("Secret", "app-chart"))) == ({1: "deployed"}, True)
