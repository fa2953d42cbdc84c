"""A chart's hooks run as Helm runs them, once for each install or upgrade."""

import pytest

from tests.support.charts import MODULE, SETTINGS, hook, hook_job, hook_pod
from tests.support.objects import config_map, crd, deployment, manifest

CLAIM = manifest(
    "PersistentVolumeClaim",
    "data",
    spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
)


def created_since(kube, mark):
    writes = (
        each
        for each in kube.requests_since(mark)
        if each["verb"] in ("create", "patch") and "dryRun" not in each["requestURI"]
    )
    names = (each["objectRef"].get("name") for each in writes if each["user"]["username"] == "admin")
    return [name for name in names if name and not name.startswith(("app-", "sh.helm."))]


def test_they_run_by_event_weight_and_name_around_the_objects_and_never_drift(charts, kube, pods):
    group = f"{kube.namespace}.example"
    charts.write(
        SETTINGS,
        hook_pod("b", "pre-install", weight=2),
        hook_job("a", "pre-install", weight=2),
        hook_pod("c", "pre-install,pre-upgrade", weight=-10),
        hook_pod("after", "post-install,post-upgrade"),
        hook_pod("upgrade", "pre-upgrade"),
        hook_pod("never", "test,post-rollback"),
        files={"crds/a.yaml": crd("Gadget", group)},
    )
    mark = kube.plane.audit_mark()
    charts.converges(MODULE)
    assert created_since(kube, mark) == [f"gadgets.{group}", "c", "a", "b", "app", "after"]
    kube.delete("Pod", "b")
    charts.only_reads(MODULE)

    assert charts.converges(MODULE, chart={"values": {"greeting": "hi"}}).actions["Pod c"] == "recreated"
    assert pods == ["c", "a", "b", "after", "c", "upgrade", "after"]
    charts.converges(MODULE, state="withdrawn")
    assert kube.versions("Job") == {}
    assert not kube.versions("Pod").keys() & {"c", "upgrade", "after", "never"}


@pytest.mark.exhaustive
def test_a_failed_hook_stops_the_item_and_only_it_is_tried_again(charts, kube, pods):
    account = hook(manifest("ServiceAccount", "hooks"), "pre-install", weight=-1, policy="hook-succeeded")
    charts.write(SETTINGS, account, hook_pod("first", "pre-install"), hook_job("second", "pre-install", weight=1))
    chart = {"values": {"second": "fails"}}
    for attempt in 1, 2:
        charts.fails(MODULE, "the hook Job", "second", "tries it again", chart=chart)
        assert pods == ["first", *["second"] * attempt]
    assert kube.get("ConfigMap", "app") is None
    assert kube.get("ServiceAccount", "hooks") is None
    assert kube.get("Job", "second")

    charts.converges(MODULE)
    assert kube.get("ConfigMap", "app")["data"]["upgrade"] == "false"


@pytest.mark.exhaustive
def test_a_hook_that_is_still_running_is_awaited_and_not_deleted(charts, kube, pods):
    charts.write(SETTINGS, hook_pod("slow", "pre-install", policy="hook-failed"))
    chart = {"values": {"slow": "hangs"}}
    charts.fails(MODULE, "gave up after", chart=chart, wait_timeout=3)
    uid = kube.get("Pod", "slow")["metadata"]["uid"]
    charts.fails(MODULE, "gave up after", chart=chart, wait_timeout=0.1)
    kube.patch("Pod", "slow", {"status": {"phase": "Succeeded"}}, subresource="/status")
    charts(MODULE, chart=chart)
    assert kube.get("Pod", "slow")["metadata"]["uid"] == uid


def test_policies_delete_no_secret_no_claim_and_nothing_of_anyone_elses(charts, kube, pods):
    everything = {"events": "pre-install,pre-upgrade", "policy": "before-hook-creation,hook-succeeded,hook-failed"}
    secret = manifest("Secret", "token", stringData={"a": "b"})
    charts.write(
        *(hook(each, **everything) for each in (secret, CLAIM, config_map("script"))), hook_pod("run", **everything)
    )
    charts.converges(MODULE)
    kept = kube.versions("Secret")["token"], kube.get("PersistentVolumeClaim", "data")["metadata"]["uid"]
    assert kube.get("ConfigMap", "script") is None

    charts.fails(MODULE, "the pod has failed", chart={"values": {"run": "fails"}})
    assert kube.list("Pod") == []
    assert (kube.versions("Secret")["token"], kube.get("PersistentVolumeClaim", "data")["metadata"]["uid"]) == kept

    kube.add(config_map("script", {"whose": "theirs"}))
    charts.fails(MODULE, "is no hook of this chart", chart={"values": {"run": "works"}})
    assert kube.get("ConfigMap", "script")["data"] == {"whose": "theirs"}


@pytest.mark.exhaustive
def test_post_hooks_run_before_the_wait_and_may_make_what_the_pods_need(charts, kube, pods):
    web = deployment("web", image="hangs", envFrom=[{"configMapRef": {"name": "late"}}])
    web["spec"]["replicas"] = 1
    charts.write(web, hook(config_map("late"), "post-install"), hook_pod("after", "post-install"))
    charts.fails(MODULE, "Deployment", "gave up after", restart_on_change=True, wait=True, wait_timeout=3)
    assert pods == ["after"]
    assert charts.history() == {1: "failed"}
    changed = {
        name
        for name, action in charts.converges(MODULE, restart_on_change=True).actions.items()
        if action != "unchanged"
    }
    assert (changed, pods, charts.history()) == ({"Secret sh.helm.release.v1.app.v1"}, ["after"], {1: "deployed"})
