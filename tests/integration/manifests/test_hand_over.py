"""In `site`, an object that moves from one item to another is handed over in place."""

import pytest

from tests.support.objects import config_map, deployment, manifest

pytestmark = pytest.mark.exhaustive


@pytest.fixture
def site(project, kube):
    """Checks that check mode predicts the run, and that the next one only reads."""

    def run(**items):
        variables = {name: [{"namespace": kube.namespace, **item} for item in each] for name, each in items.items()}
        project.write("vars.yml", {**variables, "operatorless_connection": {"kubeconfig": str(kube.plane.kubeconfig)}})
        predicted, real = (changes(project.playbook("site", *flags)) for flags in (["--check"], []))
        assert predicted == real
        mark = kube.plane.audit_mark()
        assert (project.playbook("site").recap()["changed"], kube.writes_since(mark)) == (0, [])

    return run


def changes(run):
    entries = (entry for role in run.report["localhost"].values() for entry in role)
    return [(change["object"], change["action"]) for entry in entries for change in entry["changes"]]


def pruned(name, *manifests):
    return {"name": name, "prune": True, "manifests": list(manifests)}


def uids(kube, kind):
    return {each["metadata"]["name"]: each["metadata"]["uid"] for each in kube.list(kind)}


def test_a_secret_keeps_its_value_as_it_moves_to_generated_secrets(operate, kube, site):
    secret = manifest("Secret", "database", stringData={"password": "the first one"})
    operate("backing_resources", **pruned("shop", secret, config_map("stays"), config_map("goes")))
    site(
        installer_items=[pruned("shop", config_map("stays"))],
        generated_secrets_items=[{"name": "database", "fields": {"password": {"generate": "password"}}}],
    )
    assert (kube.secret("database"), kube.get("ConfigMap", "goes")) == ({"password": "the first one"}, None)


def test_objects_move_between_sets_in_both_directions(operate, kube, project, site):
    operate("backing_resources", **pruned("first", deployment("down"), config_map("loose", {"a": "1", "b": "2"})))
    operate("backing_resources", **pruned("second", deployment("up")))
    before = uids(kube, "Deployment")
    project.write("down.yml", deployment("down"))
    site(
        installer_items=[
            pruned("first", deployment("up")),
            {**pruned("second"), "src": ["down.yml"]},
            {"manifests": [config_map("loose", {"a": "1"})]},
        ]
    )
    assert (uids(kube, "Deployment"), kube.get("ConfigMap", "loose")["data"]) == (before, {"a": "1"})
    assert operate("backing_resources", **pruned("first")).actions["Deployment up"] == "deleted"
    assert uids(kube, "Deployment").keys() == {"down"}


def test_an_object_moves_to_an_item_that_has_another_address_for_the_cluster(operate, kube, proxy, site):
    operate("backing_resources", **pruned("first", config_map("moving")))
    before = uids(kube, "ConfigMap")["moving"]
    site(installer_items=[pruned("first"), {**pruned("second", config_map("moving")), "kubeconfig": proxy.kubeconfig}])
    assert uids(kube, "ConfigMap")["moving"] == before


def test_nothing_is_pruned_while_another_items_files_cannot_be_read(operate, kube, project):
    operate("backing_resources", **pruned("first", config_map("moving")))
    place = {"namespace": kube.namespace, "kubeconfig": str(kube.plane.kubeconfig)}
    items = [{**place, **pruned("first")}, {**place, "name": "second", "src": ["misspelt.yml"]}]
    project.write("vars.yml", {"installer_items": items})
    assert "misspelt.yml" in project.playbook("site", fails=True).output
    assert "was not pruned" in project.playbook("drift", fails=True).output
    assert kube.get("ConfigMap", "moving")


def test_replicas_stay_for_an_autoscaler_in_a_later_item(operate, kube, site):
    web = deployment("web")
    web["spec"].update(replicas=5, paused=True)
    operate("backing_resources", name="web", manifests=[web])
    del web["spec"]["replicas"]
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 9}
    scaler = manifest("HorizontalPodAutoscaler", "web", "autoscaling/v2", spec=spec)
    site(installer_items=[{"name": "web", "manifests": [web]}, {"name": "scaling", "manifests": [scaler]}])
    assert kube.get("Deployment", "web")["spec"]["replicas"] == 5


def test_a_patch_moves_between_sets(operate, kube, site):
    kube.add(deployment("web"), manager="helm")
    label = manifest("Deployment", "web", "apps/v1", metadata={"labels": {"team": "shop"}})
    operate("backing_resources", **pruned("first", label), patch=True)
    site(installer_items=[{**pruned("first"), "patch": True}, {**pruned("second", label), "patch": True}])
    assert "/first" not in str(kube.get("Deployment", "web"))


def test_an_item_that_awaits_a_report_holds_back_only_the_kinds_that_it_may_declare(operate, kube, project):
    operate(
        "backing_resources", **pruned("shop", config_map("goes"), manifest("Secret", "moves", stringData={"a": "1"}))
    )
    awaiting = {
        "name": "moves",
        "namespace": "{{ installer_report[0].namespace }}",
        "fields": {"a": {"generate": "hex"}},
    }
    variables = {
        "operatorless_connection": {"kubeconfig": str(kube.plane.kubeconfig)},
        "installer_items": [{**pruned("shop"), "namespace": kube.namespace}],
        "generated_secrets_items": [awaiting],
    }
    project.write("vars.yml", variables)
    assert "moves was not pruned" in project.playbook("site").output
    assert (kube.get("ConfigMap", "goes"), kube.secret("moves")) == (None, {"a": "1"})
