"""`append`: entries in a list that Kubernetes does not merge."""

import random

import pytest

from tests.support.killing import cut_off_at_each_write
from tests.support.objects import deployment, manifest, pod_spec
from tests.support.racing import race

MODULE = "backing_resources"


def pulls(*names):
    return [{"name": name} for name in names]


def appending(*names, name="ours", **more):
    fragment = manifest("ServiceAccount", "app", **({"imagePullSecrets": pulls(*names)} if names else {}))
    return {"name": name, "patch": True, "append": True, "manifests": [fragment], **more}


def stored(kube):
    return [each["name"] for each in kube.get("ServiceAccount", "app").get("imagePullSecrets", ())]


def edit(kube, *names):
    kube.patch("ServiceAccount", "app", {"imagePullSecrets": pulls(*names)})


def test_only_our_entries_come_and_go(run, kube):
    kube.create("ServiceAccount", "app", imagePullSecrets=pulls("theirs", "both"))

    assert run.converges(MODULE, **appending("both", "a", "b")).warning == ""
    assert stored(kube) == ["theirs", "both", "a", "b"]

    edit(kube, "later", *stored(kube))
    run.only_reads(MODULE, **appending("both", "a", "b"))
    run.converges(MODULE, **appending("b"))
    assert stored(kube) == ["later", "theirs", "both", "b"]

    assert run.converges(MODULE, **appending("b", state="absent")).warning == ""
    assert stored(kube) == ["later", "theirs", "both"]
    assert kube.get("ServiceAccount", "app")["metadata"].keys().isdisjoint(("labels", "annotations"))


@pytest.mark.parametrize("seed", range(4))
def test_two_sets_and_another_tool_in_any_order(operate, kube, seed):
    draw, theirs, declared = random.Random(seed), [], {"one": [], "two": []}
    kube.create("ServiceAccount", "app")
    for step in range(25):
        who = draw.choice([*declared, "tool"])
        if who == "tool":
            theirs.append(f"theirs-{step}")
            edit(kube, *stored(kube), theirs[-1])
            continue
        declared[who] = draw.sample("abc", draw.randrange(3))
        item = appending(
            *declared[who], name=who, state="present" if declared[who] else draw.choice(["present", "absent"])
        )
        assert operate(MODULE, **item, check_mode=True).resources == operate(MODULE, **item).resources
        assert sorted(stored(kube)) == sorted({*theirs, *declared["one"], *declared["two"]})
        operate.only_reads(MODULE, **item)


def test_a_list_that_is_set_anew_is_drift(operate, kube):
    kube.create("ServiceAccount", "app")
    operate.converges(MODULE, **appending("a"))
    edit(kube, "theirs")

    operate.converges(MODULE, **appending("a"))

    assert stored(kube) == ["theirs", "a"]


def test_sets_that_race_lose_no_entry(operate, kube):
    kube.create("ServiceAccount", "app")

    race(lambda number: operate(MODULE, **appending(f"s{number}", name=f"s{number}")), 6)

    assert sorted(stored(kube)) == [f"s{number}" for number in range(6)]


def test_runs_that_are_killed(operate, kube, proxy):
    kube.create("ServiceAccount", "app", imagePullSecrets=pulls("theirs"))

    for item, expected in (appending("a", prune=True), ["a"]), (appending(prune=True, manifests=[]), []):
        for _ in cut_off_at_each_write(
            proxy, lambda item=item, **connection: operate.attempt(MODULE, **item, **connection)
        ):
            assert stored(kube)[0] == "theirs"
        assert stored(kube) == ["theirs", *expected]


def test_lists_in_a_workload_of_which_some_merge_and_some_get_defaults(operate, kube):
    theirs = deployment("app", args=["--theirs"], env=[{"name": "THEIRS", "value": "1"}])
    pod_spec(theirs)["tolerations"] = [{"key": "a", "operator": "Exists", "effect": "NoSchedule"}]
    before = pod_spec(kube.add(theirs))
    container = {"name": before["containers"][0]["name"], "args": ["--ours"], "env": [{"name": "OURS", "value": "1"}]}
    spec = {
        "containers": [container],
        "tolerations": [{"key": "a", "operator": "Exists"}],
        "volumes": [{"name": "v", "secret": {"secretName": "s"}}],
    }
    item = appending(manifests=[manifest("Deployment", "app", "apps/v1", spec={"template": {"spec": spec}})])

    operate.converges(MODULE, **item)

    after = pod_spec(kube.get("Deployment", "app"))
    assert after["tolerations"] == before["tolerations"] + spec["tolerations"]
    assert (after["containers"][0]["args"], len(after["containers"][0]["env"])) == (["--theirs", "--ours"], 2)
    operate.converges(MODULE, **item, state="absent")
    assert pod_spec(kube.get("Deployment", "app")) == before


def test_an_entry_that_gets_a_default_is_added_once(operate, kube):
    def policy(port):
        return manifest("NetworkPolicy", "app", "networking.k8s.io/v1", spec={"ingress": [{"ports": [{"port": port}]}]})

    def ports():
        return kube.kubectl("get", "networkpolicy/app", "-ojsonpath={.spec.ingress[*].ports[*].port}")

    kube.kubectl_apply(policy(80))

    operate.converges(MODULE, **appending(manifests=[policy(443)]))
    assert ports() == "80 443"

    operate.converges(MODULE, **appending(manifests=[policy(443)], state="absent"))
    assert ports() == "80"


def test_it_needs_patch(operate):
    operate.fails(MODULE, "append needs patch", **appending("a", patch=False))
