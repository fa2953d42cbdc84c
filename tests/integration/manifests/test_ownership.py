"""A set deletes what is its own, and only takes its additions out of what it has borrowed."""

import json

import pytest

from tests.support.kube import rule
from tests.support.objects import config_map, custom, deployment, manifest, pod_spec
from tools.cluster.fault_proxy import Fault
from tools.cluster.waiting import wait_until

MODULE = "backing_resources"
SET = {"name": "shop", "prune": True}
LABEL = manifest("Deployment", "web", "apps/v1", metadata={"labels": {"team": "shop"}})
KEEP = [{"operatorless.k8s/keep": "true"}, {"helm.sh/resource-policy": "keep"}]


def fragment(**spec):
    return manifest("Deployment", "web", "apps/v1", spec=spec)


def content(live):
    annotations = live["metadata"].get("annotations", {})
    theirs = {key: value for key, value in annotations.items() if key != "deployment.kubernetes.io/revision"}
    return live["metadata"]["uid"], live["metadata"].get("labels"), theirs, live.get("spec"), live.get("data")


def scale(kube, replicas):
    return kube.patch("Deployment", "web", {"spec": {"replicas": replicas}}, subresource="/scale")


@pytest.mark.parametrize("tool", ["helm", "kubectl"])
@pytest.mark.parametrize(
    "leaving", [{"manifests": []}, {"manifests": [LABEL], "state": "withdrawn"}, {"state": "absent"}]
)
def test_only_the_label_goes_from_another_tools_deployment(operate, kube, tool, leaving):
    theirs = {**deployment("web"), "metadata": {"name": "web", "labels": {"app": "web"}}}
    kube.kubectl_apply(theirs) if tool == "kubectl" else kube.add(theirs, manager=tool)
    before = content(kube.get("Deployment", "web"))
    operate.converges(MODULE, **SET, manifests=[LABEL])
    assert kube.get("Deployment", "web")["metadata"]["labels"].items() >= {"app": "web", "team": "shop"}.items()
    result = operate.converges(MODULE, **SET, **leaving)
    assert (result.actions["Deployment web"], result.warning) == ("updated", "")
    assert content(kube.get("Deployment", "web")) == before


def test_absent_still_deletes_what_it_names_and_withdrawn_spares_what_the_set_never_wrote(run, kube):
    kube.add(deployment("web"))
    assert run.only_reads(MODULE, manifests=[LABEL], state="withdrawn").actions == {"Deployment web": "kept"}
    run(MODULE, manifests=[LABEL])
    assert run.converges(MODULE, manifests=[LABEL], state="absent").actions == {"Deployment web": "deleted"}


def test_what_a_set_created_is_its_own_whatever_others_add(operate, kube):
    body = {**deployment("web"), "metadata": {"name": "web", "labels": {"app.kubernetes.io/managed-by": "Helm"}}}
    operate(MODULE, manifests=[body])
    kube.patch("Deployment", "web", {"spec": {"minReadySeconds": 3}})
    assert operate.converges(MODULE, manifests=[body], state="withdrawn").actions == {"Deployment web": "deleted"}


@pytest.mark.parametrize("leaving", ["the set", "the manifest"])
def test_an_overridden_field_keeps_its_value_and_an_added_one_goes(operate, kube, leaving):
    kube.add(
        {**deployment("web"), "spec": {**deployment("web")["spec"], "replicas": 4, "paused": True}}, manager="helm"
    )
    container = {"name": "main", "image": "app:2", "env": [{"name": "ADDED", "value": "1"}]}
    ours = fragment(
        replicas=6, revisionHistoryLimit=3, minReadySeconds=5, template={"spec": {"containers": [container]}}
    )
    operate.converges(MODULE, manifests=[ours])
    options = {"manifests": [ours], "state": "withdrawn"} if leaving == "the set" else {"manifests": [LABEL]}
    warning = operate.converges(MODULE, **options).warning
    assert all(field in warning for field in ("spec.replicas", "revisionHistoryLimit", "containers[main].image"))
    live = kube.get("Deployment", "web")
    assert (live["spec"]["replicas"], live["spec"]["revisionHistoryLimit"]) == (6, 3)
    assert pod_spec(live)["containers"][0]["image"] == "app:2"
    assert ("minReadySeconds" in live["spec"], "env" in pod_spec(live)["containers"][0]) == (False, False)


def test_a_value_that_was_shared_at_first_and_changed_later_is_kept_too(operate, kube):
    kube.add(config_map("one", {"a": "1"}))
    for value in "1", "2":
        operate.converges(MODULE, manifests=[config_map("one", {"a": value, "ours": value})])
    operate.converges(MODULE, manifests=[config_map("one")], state="withdrawn")
    assert kube.get("ConfigMap", "one")["data"] == {"a": "2"}


@pytest.mark.parametrize("kind", ["ConfigMap", "Widget"])
def test_a_new_key_adds_to_what_kubectl_made(operate, kube, kind):
    section, make = ("data", config_map) if kind == "ConfigMap" else ("spec", custom)
    kube.kubectl_apply(make("one", **{section: {"a": "1", "b": "2"}}))
    before = content(kube.get(kind, "one"))
    ours = make("one", **{section: {"new": "3"}})
    operate.converges(MODULE, manifests=[ours])
    assert kube.get(kind, "one")[section] == {"a": "1", "b": "2", "new": "3"}
    operate.converges(MODULE, manifests=[ours], state="withdrawn")
    assert content(kube.get(kind, "one")) == before


def test_a_fragment_does_not_succeed_kubectl(operate, kube):
    kube.kubectl_apply(deployment("web", env=[{"name": "THEIRS", "value": "1"}]))
    ours = fragment(template={"spec": {"containers": [{"name": "main", "image": "app:2"}]}})
    operate.converges(MODULE, manifests=[ours])
    operate.converges(MODULE, manifests=[ours], state="withdrawn")
    assert pod_spec(kube.get("Deployment", "web"))["containers"][0]["env"] == [{"name": "THEIRS", "value": "1"}]


def test_a_takeover_names_what_it_removes_and_makes_the_object_the_sets_own(operate, kube):
    kube.kubectl_apply(config_map("one", {"a": "1", "gone": "2"}))
    kube.kubectl_apply(manifest("ServiceAccount", "one"))
    manifests = [config_map("one", {"a": "2"}), manifest("ServiceAccount", "one")]
    predicted = operate(MODULE, manifests=manifests, check_mode=True)
    assert "data.gone" in operate.converges(MODULE, manifests=manifests).warning == predicted.warning
    assert set(operate.converges(MODULE, manifests=manifests, state="withdrawn").actions.values()) == {"deleted"}


def test_restating_what_kubectl_added_to_another_tools_object_does_not_make_it_ours(operate, kube):
    kube.add(config_map("one", {"theirs": "1"}), manager="helm")
    added = config_map("one", {"a": "1", "b": "2", "c": "3"})
    kube.kubectl_apply(added)
    operate.converges(MODULE, manifests=[added])
    operate.converges(MODULE, manifests=[added], state="withdrawn")
    assert kube.get("ConfigMap", "one")["data"]["theirs"] == "1"


@pytest.mark.parametrize("is_warned_first", [False, True])
def test_a_container_that_helm_made_is_renamed_with_take_over_from(operate, kube, is_warned_first):
    kube.add(deployment("web"), manager="helm")
    ours = deployment("web")
    pod_spec(ours)["containers"][0]["name"] = "renamed"
    if is_warned_first:
        warning = operate.converges(MODULE, manifests=[ours]).warning
        assert all(word in warning for word in ("containers[main]", "take_over_from: [helm]"))
    assert "containers[main]" in operate.converges(MODULE, manifests=[ours], take_over_from=["helm"]).warning
    assert [each["name"] for each in pod_spec(kube.get("Deployment", "web"))["containers"]] == ["renamed"]
    assert operate.converges(MODULE, manifests=[ours], state="withdrawn").actions == {"Deployment web": "deleted"}


def test_a_fragment_cannot_take_over(operate, kube):
    kube.add(deployment("web"), manager="helm")
    assert not operate.fails(MODULE, "helm", "patch", manifests=[fragment(replicas=0)], take_over_from=["helm"]).changed


def test_a_borrowed_object_is_not_recreated(operate, kube):
    kube.add(config_map("fixed", {"a": "1", "theirs": "1"}, immutable=True), manager="helm")
    ours = {"manifests": [config_map("fixed", {"a": "2"}, immutable=True)], "recreate": True}
    assert not operate.fails(MODULE, "did not create it", "take_over", **ours).changed
    assert operate.converges(MODULE, **ours, take_over_from=["helm"]).actions == {"ConfigMap fixed": "recreated"}


def test_a_patch_creates_takes_over_and_deletes_nothing(run, kube):
    patch = {"manifests": [config_map("one", {"a": "2", "new": "3"})], "patch": True}
    assert "does not exist" in run(MODULE, **patch, check_mode=True).warning
    assert not run.fails(MODULE, "does not exist", **patch).changed
    kube.kubectl_apply(config_map("one", {"a": "1", "b": "2"}))
    run.converges(MODULE, **patch)
    assert kube.get("ConfigMap", "one")["data"] == {"a": "2", "b": "2", "new": "3"}
    assert "data.a" in run.converges(MODULE, **patch, state="absent").warning
    assert kube.get("ConfigMap", "one")["data"] == {"a": "2", "b": "2"}


def test_a_set_that_turns_to_patching_strips_and_deletes_nothing(operate, kube):
    operate(MODULE, **SET, manifests=[deployment("web"), config_map("one")])
    operate.converges(MODULE, **SET, manifests=[LABEL], patch=True)
    assert pod_spec(kube.get("Deployment", "web"))["containers"]
    assert kube.get("ConfigMap", "one")["data"] == {"key": "value"}


@pytest.mark.parametrize("option", [{"recreate": True}, {"take_over_from": ["helm"]}, {"installer_role": "view"}])
def test_patch_refuses_the_options_that_contradict_it(operate, option):
    operate.fails(MODULE, "patch", *option, manifests=[LABEL], patch=True, **option)


@pytest.mark.parametrize("annotations", KEEP, ids=["ours", "helm"])
def test_a_keep_annotation_spares_from_prune_and_withdrawn_but_not_from_absent(operate, kube, annotations):
    kept = config_map("one", metadata={"annotations": annotations})
    operate(MODULE, **SET, manifests=[kept])
    pruned = operate.only_reads(MODULE, **SET, manifests=[])
    assert pruned.actions["ConfigMap one"] == "kept"
    assert not any("reason" in each for each in pruned.resources)
    assert operate(MODULE, **SET, manifests=[kept], state="withdrawn").actions["ConfigMap one"] == "kept"
    assert operate(MODULE, **SET, manifests=[kept], state="absent").actions["ConfigMap one"] == "deleted"


def test_the_last_of_two_sets_to_leave_deletes_what_the_first_created(operate, kube):
    operate(MODULE, name="first", manifests=[deployment("web")])
    operate(MODULE, name="second", manifests=[LABEL])
    assert operate.converges(MODULE, name="first", manifests=[deployment("web")], state="withdrawn").warning
    assert pod_spec(kube.get("Deployment", "web"))["containers"]
    result = operate.converges(MODULE, name="second", manifests=[LABEL], state="withdrawn")
    assert result.actions == {"Deployment web": "deleted"}


def test_a_withdrawal_takes_no_key_that_has_become_write_once(operate, kube):
    kube.put_secret("app", {"theirs": "1"})
    ours = [manifest("Secret", "app", stringData={"password": "first", "user": "a"})]
    operate(MODULE, manifests=ours)
    operate("generated_secret", name="app", fields={"password": {"generate": "password"}})
    operate.converges(MODULE, manifests=ours, state="withdrawn")
    assert kube.secret("app") == {"theirs": "1", "password": "first"}


def test_members_whose_managed_fields_were_wiped_are_still_pruned(operate, kube):
    kube.add(deployment("web"))
    before = content(kube.get("Deployment", "web"))
    operate(MODULE, **SET, manifests=[config_map("one"), LABEL])
    marks = {key: kube.get("ConfigMap", "one")["metadata"][key] for key in ("labels", "annotations")}
    kube.create("ConfigMap", "copy", metadata=marks)
    for kind, name in ("ConfigMap", "one"), ("Deployment", "web"):
        kube.patch(kind, name, {"metadata": {"managedFields": [{}]}})
    operate.converges(MODULE, **SET, manifests=[])
    assert (kube.get("ConfigMap", "one"), bool(kube.get("ConfigMap", "copy"))) == (None, True)
    assert content(kube.get("Deployment", "web")) == (before[0], {"team": "shop"}, *before[2:])


@pytest.mark.exhaustive
@pytest.mark.parametrize("items", [1, 2])
def test_an_aggregated_role_stays_deleted(operate, kube, items):
    rbac, names = "rbac.authorization.k8s.io/v1", [f"{kube.namespace}-{number}" for number in range(40)]
    selectors = {name: {"clusterRoleSelectors": [{"matchLabels": {"into": name}}]} for name in names}
    wholes = [manifest("ClusterRole", name, rbac, aggregationRule=selectors[name]) for name in names]
    parts = [
        manifest("ClusterRole", f"{name}-part", rbac, metadata={"labels": {"into": name}}, rules=[rule("pods", "get")])
        for name in names
    ]
    mixed = [each for pair in zip(parts, wholes, strict=True) for each in pair]
    operate(MODULE, manifests=mixed)
    wait_until(lambda: all(kube.get("ClusterRole", name)["rules"] for name in names), "the rules to be aggregated")
    for manifests in [mixed] if items == 1 else [[each] for each in mixed]:
        operate(MODULE, manifests=manifests, state="absent")
    # The controller works through its queue in order, so this shows that it is done with the others.
    kube.add(manifest("ClusterRole", kube.namespace, rbac, aggregationRule={"clusterRoleSelectors": [{}]}))
    wait_until(lambda: kube.get("ClusterRole", kube.namespace)["rules"], "the controller to catch up")
    kube.delete("ClusterRole", kube.namespace)
    assert [name for name in names if kube.get("ClusterRole", name)] == []


def test_two_pruned_sets_share_a_namespace(operate, kube):
    name = f"{kube.namespace}-shared"

    def declaring(team):
        namespace = manifest("Namespace", name, metadata={"labels": {team: "yes"}})
        return {"name": team, "prune": True, "namespace": name, "manifests": [namespace, config_map(team)]}

    for team in "first", "second":
        operate.converges(MODULE, **declaring(team))
    operate.only_reads(MODULE, **declaring("first"))
    operate.converges(MODULE, **{**declaring("second"), "manifests": []})
    assert {"first", "second"} & kube.get("Namespace", name)["metadata"]["labels"].keys() == {"first"}
    operate.only_reads(MODULE, **declaring("first"))


def test_a_renamed_set_is_told_how_to_move_its_objects(operate, kube):
    operate(MODULE, name="old", prune=True, manifests=[config_map("one", {"a": "1", "b": "2"}), config_map("rest")])
    uid = kube.get("ConfigMap", "one")["metadata"]["uid"]
    new = {"name": "new", "prune": True, "manifests": [config_map("one", {"a": "1"})]}
    operate.fails(MODULE, "take_over_from: [operatorless/old]", "state: withdrawn", **new)
    operate.converges(MODULE, **new, take_over_from=["operatorless/old"])
    operate.converges(MODULE, name="old", prune=True, state="withdrawn")
    live = kube.get("ConfigMap", "one")
    assert (live["metadata"]["uid"], live["data"], "/old" in str(live)) == (uid, {"a": "1"}, False)
    operate.converges(MODULE, **{**new, "manifests": []})
    assert kube.versions("ConfigMap").keys() - {"kube-root-ca.crt"} == {"new-applyset"}


def as_release_1_0_0(kube, body, **labels):
    """Apply with the marks that that release left, which say nothing of whose the object is."""
    marks = {
        "labels": {**body["metadata"].get("labels", {}), **labels, "set.operatorless.k8s/Unnamed": "true"},
        "annotations": {"hash.operatorless.k8s/Unnamed": "0"},
    }
    marked = json.dumps({**body, "metadata": {**body["metadata"], **marks}})
    flags = "--server-side", "--force-conflicts", "--validate=false", "--field-manager=operatorless/Unnamed"
    kube.kubectl("apply", *flags, "-f-", stdin=marked)


@pytest.mark.parametrize("is_applied_again", [False, True])
@pytest.mark.parametrize("history", ["created", "scaled", "restarted", "borrowed"])
def test_what_release_1_0_0_applied_is_judged_by_its_fields(operate, kube, history, is_applied_again):
    ours = deployment("web")
    if history == "borrowed":
        kube.add(deployment("web"), manager="helm")
        ours = {**LABEL, "spec": {"minReadySeconds": 5}}
    as_release_1_0_0(kube, ours, **({"app.kubernetes.io/managed-by": "operatorless"} if history == "created" else {}))
    if history == "created":
        kube.patch("Deployment", "web", {"spec": {"minReadySeconds": 5}})
    if history == "restarted":
        kube.kubectl("rollout", "restart", "deployment/web")
    if history == "scaled":
        scale(kube, 2)
    if is_applied_again:
        operate.converges(MODULE, manifests=[ours])
    operate.converges(MODULE, manifests=[ours], state="withdrawn")
    live = kube.get("Deployment", "web")
    expected = (None, 5) if history == "borrowed" else None
    assert (live and (live["metadata"].get("labels"), live["spec"]["minReadySeconds"])) == expected


def test_what_is_added_to_an_object_that_release_1_0_0_borrowed_can_be_dropped_again(operate, kube):
    kube.add(config_map("one", {"theirs": "1"}), manager="helm")
    as_release_1_0_0(kube, config_map("one", {"a": "1"}))
    for data in {"a": "1", "b": "2"}, {"a": "1"}:
        operate.converges(MODULE, manifests=[config_map("one", data)])
    assert kube.get("ConfigMap", "one")["data"] == {"theirs": "1", "a": "1"}


def test_an_account_that_release_1_0_0_labelled_is_not_deleted_if_another_tool_claims_it(operate, kube):
    kube.create("ServiceAccount", "one", metadata={"labels": {"app.kubernetes.io/managed-by": "Helm"}}, manager="helm")
    ours = manifest("ServiceAccount", "one", metadata={"labels": {"team": "shop"}})
    as_release_1_0_0(kube, ours)
    assert operate.converges(MODULE, manifests=[ours], state="withdrawn").actions == {"ServiceAccount one": "updated"}


@pytest.mark.parametrize("is_applied_again", [False, True])
def test_an_object_stays_borrowed_when_its_owner_resets_the_annotations(operate, kube, is_applied_again):
    kube.create("ServiceAccount", "one", manager="operator")
    ours = [manifest("ServiceAccount", "one", imagePullSecrets=[{"name": "registry"}])]
    operate(MODULE, manifests=ours)
    kube.patch("ServiceAccount", "one", [{"op": "remove", "path": "/metadata/annotations"}], manager="operator")
    if is_applied_again:
        operate.converges(MODULE, manifests=ours)
    assert operate.converges(MODULE, manifests=ours, state="withdrawn").actions == {"ServiceAccount one": "updated"}


def test_a_copy_of_our_marks_makes_no_object_ours(operate, kube):
    operate(MODULE, manifests=[config_map("one")])
    marks = {key: kube.get("ConfigMap", "one")["metadata"][key] for key in ("labels", "annotations")}
    kube.create("ConfigMap", "copy", metadata=marks, data={"theirs": "1"})
    ours = [config_map("copy", {"ours": "1"})]
    assert operate.only_reads(MODULE, manifests=ours, state="withdrawn").actions == {"ConfigMap copy": "kept"}
    operate.converges(MODULE, manifests=ours)
    operate.converges(MODULE, manifests=ours, state="withdrawn")
    assert kube.get("ConfigMap", "copy")["data"] == {"theirs": "1"}


@pytest.mark.parametrize("fields", [{"automountServiceAccountToken": False}, {"imagePullSecrets": [{"name": "ours"}]}])
def test_one_field_of_an_account_does_not_take_it_over(operate, kube, fields):
    theirs = {"automountServiceAccountToken": True, "imagePullSecrets": [{"name": "theirs"}]}
    kube.kubectl_apply(manifest("ServiceAccount", "one", metadata={"annotations": {"role": "theirs"}}, **theirs))
    ours = [manifest("ServiceAccount", "one", **fields)]
    assert ("replaces all of" in operate.converges(MODULE, manifests=ours).warning) == ("imagePullSecrets" in fields)
    assert operate.converges(MODULE, manifests=ours, state="withdrawn").actions == {"ServiceAccount one": "updated"}


def test_a_takeover_that_is_cut_short_is_finished_by_the_next_run(operate, kube, proxy):
    kube.kubectl_apply(deployment("web", env=[{"name": "OLD", "value": "1"}]))
    kube.patch("Deployment", "web", {"spec": {"minReadySeconds": 1}})
    proxy.inject(Fault.RESET_BEFORE, at=lambda request: request.is_write and "force" in request.query, times=None)
    assert operate.fails(MODULE, manifests=[deployment("web")], kubeconfig=proxy.kubeconfig, retry_timeout=0).changed
    operate.converges(MODULE, manifests=[deployment("web")])
    assert "env" not in pod_spec(kube.get("Deployment", "web"))["containers"][0]
    assert operate(MODULE, manifests=[deployment("web")], state="withdrawn").actions == {"Deployment web": "deleted"}


def test_a_takeover_leaves_helms_keep_annotation(operate, kube):
    kube.add(config_map("one", metadata={"annotations": {**KEEP[1], "note": "1"}}), manager="helm")
    ours = [config_map("one", metadata={"annotations": {"note": "1"}})]
    operate.converges(MODULE, manifests=ours, take_over_from=["helm"])
    assert operate(MODULE, manifests=ours, state="withdrawn").actions == {"ConfigMap one": "kept"}


def test_a_set_that_only_patches_does_not_keep_an_object_alive(operate):
    operate(MODULE, name="first", manifests=[deployment("web")])
    operate(MODULE, name="second", manifests=[LABEL], patch=True)
    result = operate.converges(MODULE, name="first", manifests=[deployment("web")], state="withdrawn")
    assert result.actions == {"Deployment web": "deleted"}


def test_a_move_between_sets_loses_neither_what_was_overridden_nor_a_secrets_keys(operate, kube):
    kube.add(config_map("one", {"theirs": "1"}), manager="helm")
    kube.add(deployment("web"), manager="helm")
    secret = manifest("Secret", "app", stringData={"password": "first", "salt": "second"})
    operate(MODULE, name="old", prune=True, manifests=[config_map("one", {"theirs": "2", "a": "1"}), secret, LABEL])
    manifests = [config_map("one", {"a": "1"}), manifest("Secret", "app", stringData={"password": ""}), LABEL]
    operate.converges(MODULE, name="new", prune=True, manifests=manifests, take_over_from=["operatorless/old"])
    assert (kube.get("ConfigMap", "one")["data"], kube.secret("app")) == (
        {"theirs": "2", "a": "1"},
        secret["stringData"],
    )


def test_a_secret_that_generated_secret_has_a_literal_in_outlives_its_set(operate, kube):
    ours = [manifest("Secret", "app", stringData={"password": "first"})]
    operate(MODULE, manifests=ours)
    operate("generated_secret", name="app", fields={"password": {"value": "first"}})
    assert operate(MODULE, manifests=ours, state="withdrawn").actions == {"Secret app": "kept"}
