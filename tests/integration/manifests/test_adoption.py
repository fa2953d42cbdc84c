"""A running workload gets its first checksums without a restart, unless its pods are older than what they read."""

import json
import time

import pytest

from tests.support.kube import encoded
from tests.support.logins import running
from tests.support.objects import config_map, manifest, pod_spec
from tests.support.plans import effects_in, kubeconfig_of_planner
from tests.support.sites import item, secret
from tools.cluster.waiting import wait_until

RESTART = {"restart": [{"kind": "Deployment", "name": "web"}]}
WAYS = ["in its set", "in an earlier set", "with restart", "with both"]


def web():
    body = running("web", "db")
    pod_spec(body)["containers"][0]["envFrom"].append({"configMapRef": {"name": "settings"}})
    return body


@pytest.fixture
def running_web(kube, pods):
    """An application that was applied with kubectl more than a second ago, which is what the server's times tell."""
    kube.put_secret("db", {"password": "a-password-made-by-hand"})
    kube.kubectl_apply(config_map("settings", {"a": "b"}))
    kube.kubectl_apply(web())
    wait_until(lambda: pods, "the pod")
    time.sleep(1.1)


def declare(site, way, rotation=0, setting="b"):
    fields = {"password": {"generate": "password", "rotation": rotation}}
    settings = config_map("settings", {"a": setting})
    sets = {
        "in an earlier set": [item("settings", settings), item("web", web())],
        "with restart": [],
    }.get(way, [item("web", settings, web())])
    site.declare(
        generated_secrets=[secret("db", fields, **(RESTART if way.startswith("with") else {}))], workloads=sets
    )


def generation_of_pods(kube):
    return len(kube.request("GET", f"/apis/apps/v1/namespaces/{kube.namespace}/replicasets")["items"])


@pytest.mark.parametrize("way", [WAYS[0], *(pytest.param(way, marks=pytest.mark.exhaustive) for way in WAYS[1:])])
def test_it_keeps_its_pods_and_rolls_once_at_the_first_change(site, kube, running_web, way):
    declare(site, way)
    assert (effects_in(site("plan")), effects_in(site("site")), generation_of_pods(kube)) == (set(), set(), 1)
    mark = kube.plane.audit_mark()
    site("site")
    assert [write for write in kube.writes_since(mark) if "/status" not in write] == []

    declare(site, way, rotation=1)
    assert f"rolled Deployment {kube.namespace}/web: a change to Secret db" in site("site").summary
    site("drift")
    assert generation_of_pods(kube) == 2
    if way != "with restart":
        declare(site, way, rotation=1, setting="c")
        site("site")
        assert generation_of_pods(kube) == 3


@pytest.mark.exhaustive
@pytest.mark.parametrize("way", WAYS[::2])
def test_one_whose_secret_is_newer_than_its_pods_rolls_and_the_plan_says_why(site, kube, running_web, way):
    kube.patch("Secret", "db", {"data": encoded({"password": "another-password-by-hand"})})
    declare(site, way)
    reason = "it gets its first checksum of Secret db, which may have changed since its pods started"
    assert f"would roll Deployment {kube.namespace}/web: {reason}" in site("plan").summary
    site("site")
    site("drift")
    assert generation_of_pods(kube) == 2


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("way", "change"),
    [(WAYS[0], {"setting": "c"}), (WAYS[1], {"setting": "c"}), *((way, {"rotation": 1}) for way in WAYS[2:])],
)
def test_it_rolls_if_the_run_that_adopts_it_changes_what_it_reads(site, kube, running_web, way, change):
    declare(site, way, **change)
    roll = "roll", f"Deployment {kube.namespace}/web"
    assert (roll in effects_in(site("plan")), roll in effects_in(site("site"))) == (True, True)
    assert generation_of_pods(kube) == 2


def test_a_plan_that_may_not_write_does_not_take_the_servers_defaults_for_a_roll(site, project, kube, running_web):
    site.settings["operatorless_connection"] = {
        "kubeconfig": str(project.write("planner", kubeconfig_of_planner(kube.plane)))
    }
    declare(site, WAYS[0])
    assert effects_in(site("plan")) == set()


@pytest.mark.exhaustive
def test_a_secret_that_was_applied_as_string_data_counts_as_changed_by_a_later_write(site, kube, pods):
    given = manifest("Secret", "db", stringData={"password": "a-password-made-by-hand"})
    kube.kubectl("apply", "--server-side", "-f-", stdin=json.dumps(given))
    kube.kubectl_apply(web())
    wait_until(lambda: pods, "the pod")
    time.sleep(1.1)
    declare(site, WAYS[0], rotation=1)
    site("site")
    assert (
        "checksum.operatorless.k8s/db" in kube.get("Deployment", "web")["spec"]["template"]["metadata"]["annotations"]
    )


@pytest.mark.exhaustive
def test_it_rolls_once_when_an_optional_input_goes(site, kube, running_web):
    body = web()
    pod_spec(body)["containers"][0]["envFrom"][1]["configMapRef"]["optional"] = True
    kube.kubectl_apply(body)
    kube.kubectl("rollout", "status", "deployment/web")
    site.declare(workloads=[item("web", body)])
    assert effects_in(site("site")) == set()
    kube.delete("ConfigMap", "settings")
    assert effects_in(site("site")) == {("roll", f"Deployment {kube.namespace}/web")}
    site("drift")


def test_a_new_label_on_its_secret_is_no_change_of_the_data(site, kube, running_web):
    kube.patch("Secret", "db", {"metadata": {"labels": {"team": "a"}}}, manager="someone-else")
    declare(site, WAYS[0])
    assert effects_in(site("site")) == set()
