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


def appending_to_pods(**spec):
    return appending(manifests=[manifest("Deployment", "app", "apps/v1", spec={"template": {"spec": spec}})])


def policy(port):
    return manifest("NetworkPolicy", "app", "networking.k8s.io/v1", spec={"ingress": [{"ports": [{"port": port}]}]})


def ports(kube):
    return kube.kubectl("get", "networkpolicy/app", "-ojsonpath={.spec.ingress[*].ports[*].port}")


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


@pytest.mark.exhaustive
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
    item = appending_to_pods(**spec)

    operate.converges(MODULE, **item)

    after = pod_spec(kube.get("Deployment", "app"))
    assert after["tolerations"] == before["tolerations"] + spec["tolerations"]
    assert (after["containers"][0]["args"], len(after["containers"][0]["env"])) == (["--theirs", "--ours"], 2)
    operate.converges(MODULE, **item, state="absent")
    assert pod_spec(kube.get("Deployment", "app")) == before


def test_an_entry_that_gets_a_default_is_added_once(operate, kube):
    kube.kubectl_apply(policy(80))

    operate.converges(MODULE, **appending(manifests=[policy(443)]))
    assert ports(kube) == "80 443"

    operate.converges(MODULE, **appending(manifests=[policy(443)], state="absent"))
    assert ports(kube) == "80"


def test_their_entry_with_a_default_is_not_added_again(operate, kube):
    kube.kubectl_apply(policy(80))

    for state in "present", "absent":
        operate.converges(MODULE, **appending(manifests=[policy(80)], state=state))
        assert ports(kube) == "80"


@pytest.mark.parametrize("state", ["absent", "present"])
def test_their_entry_that_has_all_of_ours_is_not_taken_for_it(operate, kube, state):
    ours = [{"key": "a", "operator": "Exists"}]
    theirs = [{**ours[0], "effect": "NoSchedule"}]
    kube.add(deployment("app"))
    operate(MODULE, **appending_to_pods(tolerations=ours))
    kube.patch("Deployment", "app", {"spec": {"template": {"spec": {"tolerations": theirs}}}})

    operate.converges(MODULE, **appending_to_pods(tolerations=ours), state=state)

    assert pod_spec(kube.get("Deployment", "app"))["tolerations"] == theirs + (ours if state == "present" else [])


def test_an_entry_that_began_the_list_stays_for_a_second_set(operate, kube):
    kube.create("ServiceAccount", "app")
    for name in "one", "two":
        operate(MODULE, **appending("a", name=name))

    for name, left in ("one", ["a"]), ("two", []):
        operate.converges(MODULE, **appending("a", name=name, state="absent"))
        assert stored(kube) == left


def test_dropping_append_does_not_drop_their_entries(operate, kube):
    kube.create("ServiceAccount", "app", imagePullSecrets=pulls("theirs"))
    operate(MODULE, **appending("a"))

    operate.fails(MODULE, "Set append: true", **appending("a", append=None))

    assert stored(kube) == ["theirs", "a"]


def test_a_list_in_a_map_that_is_replaced_whole_is_refused(operate, kube):
    def affinity(key):
        terms = [{"matchExpressions": [{"key": key, "operator": "Exists"}]}]
        return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}

    theirs = deployment("app")
    pod_spec(theirs)["affinity"] = affinity("theirs")
    kube.add(theirs)

    operate.fails(MODULE, "nothing can be appended inside it", **appending_to_pods(affinity=affinity("ours")))

    assert pod_spec(kube.get("Deployment", "app"))["affinity"] == affinity("theirs")


def test_no_option_is_parted_from_its_value(operate, kube):
    def with_args(*args):
        return appending_to_pods(containers=[{"name": name, "args": list(args)}])

    name = pod_spec(kube.add(deployment("app", args=["--tls", "true"])))["containers"][0]["name"]

    operate.fails(MODULE, "--NAME=VALUE", **with_args("--metrics", "true"))
    operate.converges(MODULE, **with_args("--port", "80"))

    assert pod_spec(kube.get("Deployment", "app"))["containers"][0]["args"] == ["--tls", "true", "--port", "80"]


@pytest.mark.parametrize("text", ['{"x":[]}', '{"[]":[]}', '{"[null]":["a"]}'])
def test_a_damaged_annotation_is_named(operate, kube, text):
    kube.create("ServiceAccount", "app", metadata={"annotations": {"appended.operatorless.k8s/ours": text}})
    operate.fails(MODULE, "is damaged", **appending("a"))


def test_it_needs_patch(operate):
    operate.fails(MODULE, "append needs patch", **appending("a", patch=False))


def patching(*names, **more):
    return {**appending(*names), "append": None, **more}


@pytest.mark.parametrize("by_another_set", [False, True])
def test_a_patch_that_would_drop_others_entries_needs_append_to_say_which_way(operate, kube, by_another_set):
    kube.create("ServiceAccount", "app")
    operate(MODULE, **patching("theirs", name="other")) if by_another_set else edit(kube, "theirs")
    for check_mode in True, False:
        words = "imagePullSecrets", "append: true", "append: false"
        assert not operate.fails(MODULE, *words, **patching("ours"), check_mode=check_mode).changed
    assert stored(kube) == ["theirs"]

    assert operate.converges(MODULE, **patching("ours", append=False)).warning == ""
    assert stored(kube) == ["ours"]


def test_a_patch_needs_no_append_where_nobody_else_loses_an_entry(operate, kube):
    kube.create("ServiceAccount", "app")
    for names in ["a", "b"], ["c"]:
        operate.converges(MODULE, **patching(*names))
    edit(kube, "c", "theirs")
    operate.converges(MODULE, **patching("theirs", "c", "d"))


@pytest.mark.parametrize("append", [None, True])
def test_a_patch_does_not_drop_the_keys_of_a_map_that_is_replaced_whole(operate, kube, append):
    theirs = deployment("app")
    pod_spec(theirs)["nodeSelector"] = {"disk": "ssd"}
    kube.add(theirs)
    task = appending_to_pods(nodeSelector={"zone": "a"})
    operate.fails(MODULE, "nodeSelector", "append: false", **{**task, "append": append})
    operate.converges(MODULE, **{**task, "append": False})
    assert pod_spec(kube.get("Deployment", "app"))["nodeSelector"] == {"zone": "a"}


@pytest.mark.parametrize("check_mode", [False, True])
def test_a_patch_may_leave_only_the_servers_defaults_out_of_an_entry(operate, kube, check_mode):
    def with_rules(*rules):
        return manifest("NetworkPolicy", "app", "networking.k8s.io/v1", spec={"ingress": list(rules)})

    theirs = {"from": [{"podSelector": {"matchLabels": {"a": "b"}}}], "ports": [{"port": 80}]}
    kube.kubectl_apply(with_rules(theirs))
    task = {"name": "ours", "patch": True, "check_mode": check_mode}
    part = with_rules({"ports": theirs["ports"]})
    assert not operate.fails(MODULE, "spec.ingress", "append: false", manifests=[part], **task).changed
    assert operate(MODULE, manifests=[with_rules(theirs, {"ports": [{"port": 81}]})], **task).changed
