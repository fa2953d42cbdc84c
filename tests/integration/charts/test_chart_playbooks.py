"""Charts through the playbooks, in both ways to run."""

import os

import pytest

from tests.integration.backup.test_backup import OPEN, PASSWORD
from tests.integration.charts.test_chart_passwords import EXISTING, passwords
from tests.integration.playbooks.test_one_run import GENERATE, WAYS
from tests.integration.playbooks.test_random_sites import changes_in
from tests.support.charts import DRAWN, LOOKED_UP, SETTINGS, Charts, hook_pod, write_chart
from tests.support.leaks import assert_no_leak
from tests.support.objects import config_map, deployment, manifest
from tools.cluster.binaries import HELMS, helm_folder


@pytest.fixture
def write(project, kube):
    def variables(more=(), helm="helm4", **items):
        place = {"namespace": kube.namespace}
        placed = {f"{role}_items": [{**place, **item} for item in each] for role, each in items.items()}
        connection = {"kubeconfig": str(kube.plane.kubeconfig)}
        project.write("vars.yml", {**placed, "operatorless_connection": connection, **dict(more)})
        project.environment["PATH"] = os.pathsep.join([str(helm_folder(helm)), project.environment["PATH"]])

    project.write("password", PASSWORD)
    return variables


@pytest.mark.exhaustive
@pytest.mark.in_ci_with_helm_3
@WAYS
@pytest.mark.parametrize("helm", HELMS)
def test_a_charts_whole_life(project, kube, write, pods, way, helm):
    def variables(rotation):
        chart = {
            "ref": "charts/shop",
            "values_files": ["values.yml.j2", "vaulted.yml"],
            "values_from": [{"name": "ours", "key": "password", "path": "/password"}],
            "on_random": "keep",
        }
        ours = {"name": "ours", "create_namespace": True, "fields": {"password": {**GENERATE, "rotation": rotation}}}
        more = {"operatorless_auto_backup": True, "who": "world"}
        write(more, helm, generated_secrets=[ours], workloads=[{"name": "app", "chart": chart}])

    def converge():
        check, real = (project.playbook("site", OPEN, way, "--diff", "-vvv", *flags) for flags in (["--check"], []))
        assert changes_in(check) == changes_in(real) != {}
        values = [*passwords(kube), kube.secret("ours")["password"], "a-word-from-the-vault"]
        assert_no_leak(check.output + real.output, values)
        return values

    url = manifest("Secret", "url", stringData={"url": f"db://{EXISTING}"})
    shown = config_map("shown", {"a": "{{ .Values.password }}", "b": "{{ .Values.vaulted }}"})
    web = deployment("web", envFrom=[{"secretRef": {"name": "url"}}])
    write_chart(
        project.folder / "charts/shop", SETTINGS, LOOKED_UP, DRAWN, url, shown, web, hook_pod("migrate", "pre-upgrade")
    )
    project.write("values.yml.j2", "greeting: hello {{ who }}")
    project.write("vaulted.yml", {"vaulted": "a-word-from-the-vault"})
    project.command("ansible-vault", "encrypt", OPEN, "vaulted.yml")
    variables(0)
    first = converge()
    assert kube.get("ConfigMap", "app")["data"]["greeting"] == "hello world"

    variables(1)
    rotated = converge()
    assert rotated[:2] == first[:2]
    assert kube.secret("url")["url"] == f"db://{rotated[2]}" != f"db://{first[2]}"
    assert kube.get("Deployment", "web")["metadata"]["generation"] > 1
    assert pods == ["migrate"]

    kube.delete("Pod", "migrate")
    kube.delete("Deployment", "web")
    kube.delete_namespace(at_once=True)
    assert converge() == rotated


@pytest.mark.exhaustive
def test_an_archive_is_backed_up_listed_and_torn_down_without_helm_or_the_chart(project, kube, write, tmp_path):
    charts = Charts(kube, tmp_path, "helm4")
    charts.write(SETTINGS, LOOKED_UP, DRAWN)
    project.write("shop.tgz", charts.package())
    path = project.environment["PATH"]
    other = {"name": "other", "manifests": [config_map("other")]}
    write(installer=[other, {"name": "app", "chart": {"ref": "shop.tgz"}}])
    project.playbook("site")
    project.environment["PATH"], kept = path, kube.secrets()
    project.playbook("drift")

    (project.folder / "shop.tgz").unlink()
    assert "shop.tgz: it is not beside the role or the playbook" in project.playbook("site", fails=True).output
    assert f"{kube.namespace}/signing" in project.playbook("backup", OPEN).output
    listed = project.playbook("credentials", OPEN).report["localhost"]["credentials"]
    assert {(each["secret"], each["key"]) for each in listed} >= {("db", "password"), ("signing", "key")}

    assert f"    kept Secret {kube.namespace}/db" in project.playbook("teardown").summary
    assert kube.secret("db") == kept["db"]
    assert kube.get("ConfigMap", "app") is None
    project.playbook("teardown", "-eoperatorless_teardown_secrets=true")
    assert kube.secrets() == {}


def test_a_value_from_a_later_role_is_refused_before_the_first_write(project, kube, write):
    write_chart(project.folder / "shop", SETTINGS)
    chart = {"ref": "shop", "values_from": [{"name": "ours", "key": "a", "path": "/a"}]}
    write(installer=[{"name": "app", "chart": chart}], generated_secrets=[{"name": "ours", "fields": {"a": GENERATE}}])
    mark = kube.plane.audit_mark()
    assert "move this item to workloads" in project.playbook("site", fails=True).output
    assert kube.requests_since(mark) == []


@pytest.mark.exhaustive
@pytest.mark.parametrize("order", [1, -1], ids=["manifests first", "chart first"])
def test_an_object_moves_between_a_pruned_item_and_a_chart_and_is_never_deleted(project, kube, write, order):
    uids = []
    for is_in_chart in False, True, False:
        moving = [config_map("moving")]
        write_chart(project.folder / "shop", SETTINGS, *(moving if is_in_chart else ()))
        plain = {"name": "plain", "prune": True, "manifests": [config_map("stays"), *(() if is_in_chart else moving)]}
        write(installer=[plain, {"name": "app", "chart": {"ref": "shop"}}][::order])
        project.playbook("site")
        uids.append(kube.get("ConfigMap", "moving")["metadata"]["uid"])
    assert len(set(uids)) == 1
    project.playbook("drift")


@pytest.mark.exhaustive
def test_teardown_can_skip_the_delete_hooks(project, kube, write, pods):
    write_chart(project.folder / "shop", SETTINGS, hook_pod("clean", "pre-delete"))
    write(installer=[{"name": "app", "chart": {"ref": "shop"}}])
    for flags in ["-eoperatorless_teardown_hooks=false"], []:
        project.playbook("site")
        project.playbook("teardown", *flags)
    assert pods == ["clean"]
