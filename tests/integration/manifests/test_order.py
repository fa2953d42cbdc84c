"""What is written and removed before what."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.objects import config_map, custom, deployment, manifest, pod_spec, service, workload_spec
from tools.cluster.waiting import wait_until

MODULE = "backing_resources"
SET = {"name": "shop", "prune": True}
OPERATOR = [deployment("operator"), manifest("ServiceAccount", "operator")]
RESOURCE = custom("held", metadata={"finalizers": ["test.example/clean-up"]})


def finalize_while_the_operator_exists(kube, removal):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(removal)
        wait_until(lambda: "deletionTimestamp" in kube.get("Widget", "held")["metadata"] or running.done(), "deletion")
        with pytest.raises(TimeoutError):
            running.result(timeout=1)
        assert all(kube.get(each["kind"], "operator") for each in OPERATOR)
        kube.patch("Widget", "held", {"metadata": {"finalizers": None}})
        running.result()
    assert not any(kube.get(each["kind"], "operator") for each in OPERATOR)


@pytest.mark.parametrize("leaving", [{"manifests": []}, {"state": "absent"}])
def test_a_resource_is_gone_before_its_operator_goes(operate, kube, leaving):
    operate(MODULE, **SET, manifests=[*OPERATOR, RESOURCE])
    finalize_while_the_operator_exists(kube, lambda: operate(MODULE, **SET, **leaving))


def test_after_a_timeout_the_later_stages_stay_until_the_next_run(operate, kube):
    operate(MODULE, **SET, manifests=[*OPERATOR, RESOURCE])
    for action in "deleted", "unchanged":
        result = operate.fails(MODULE, "held by test.example/clean-up", **SET, manifests=[], wait_timeout=0.2)
        assert (result.actions["Widget held"], result.actions["Deployment operator"]) == (action, "kept")
    kube.patch("Widget", "held", {"metadata": {"finalizers": None}})
    assert operate.converges(MODULE, **SET, manifests=[]).actions["Deployment operator"] == "deleted"


def test_the_last_stage_with_something_to_delete_is_not_awaited(operate, kube):
    operate(MODULE, manifests=[RESOURCE])
    operate(MODULE, manifests=[*OPERATOR, RESOURCE], state="absent", wait_timeout=0)
    assert kube.get("Widget", "held")["metadata"]["deletionTimestamp"]


@pytest.mark.exhaustive
def test_teardown_goes_backwards_through_the_items(project, kube):
    place = {"namespace": kube.namespace, "kubeconfig": str(kube.plane.kubeconfig)}
    kube.add(deployment("theirs"))
    label = manifest("Deployment", "theirs", "apps/v1", metadata={"labels": {"team": "shop"}})
    sets = {"operator": OPERATOR, "label": [label], "resource": [RESOURCE]}
    items = [{**place, "name": name, "manifests": manifests} for name, manifests in sets.items()]
    project.write("vars.yml", {"installer_items": items})
    project.playbook("site")

    impatient = project.write("impatient.yml", {"installer_items": [{**item, "wait_timeout": 0} for item in items]})
    run = project.playbook("teardown", f"-e@{impatient}", fails=True)
    report = run.report["localhost"]["installer"]
    assert [(entry["name"], entry["changed"]) for entry in report] == [(name, name != "operator") for name in sets]
    assert "held by test.example/clean-up" in run.output
    assert "labels" not in kube.get("Deployment", "theirs")["metadata"]

    mark = kube.plane.audit_mark()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(project.playbook, "teardown")
        wait_until(lambda: sum("/held" in each["requestURI"] for each in kube.requests_since(mark)) > 3, "polling")
        assert kube.get("Deployment", "operator")
        kube.patch("Widget", "held", {"metadata": {"finalizers": None}})
        running.result()
    assert kube.versions("Deployment").keys() == {"theirs"}


def test_token_secrets_come_after_their_accounts(operate, kube):
    names = [f"robot-{number}" for number in range(24)]
    tokens = [
        manifest(
            "Secret",
            name,
            metadata={"annotations": {"kubernetes.io/service-account.name": name}},
            type="kubernetes.io/service-account-token",
        )
        for name in names
    ]
    manifests = [*tokens, *(manifest("ServiceAccount", name) for name in names)]
    operate(MODULE, manifests=manifests)
    wait_until(lambda: all("token" in data for data in kube.secrets().values()), "the tokens")
    assert kube.secrets().keys() == set(names)
    operate.only_reads(MODULE, manifests=manifests)


def served_webhook(kube, **pod):
    server = manifest("Deployment", "hook", "apps/v1", spec=workload_spec("hook"))
    pod_spec(server).update(pod)
    webhook = {
        "name": "pods.test.example",
        "clientConfig": {"service": {"name": "hook", "namespace": kube.namespace, "port": 80}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    kind, version = "ValidatingWebhookConfiguration", "admissionregistration.k8s.io/v1"
    return [manifest(kind, kube.namespace, version, webhooks=[webhook]), service("hook"), server]


@pytest.mark.exhaustive
def test_a_webhook_is_applied_only_once_its_pod_exists(operate, kube):
    manifests = served_webhook(kube, serviceAccountName="late")
    operate.fails(MODULE, 'serviceaccount "late" not found', "block", manifests=manifests, wait_timeout=2)
    assert kube.get("ValidatingWebhookConfiguration", kube.namespace) is None
    operate.converges(MODULE, manifests=[*manifests, manifest("ServiceAccount", "late")])
    assert len(kube.list("Pod")) == 1
    kube.delete("ValidatingWebhookConfiguration", kube.namespace)


def test_a_recreated_stateful_set_keeps_its_claims(operate, kube):
    def stateful_set(size):
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
        spec = {
            **workload_spec("db"),
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        }
        return [manifest("StatefulSet", "db", "apps/v1", spec=spec)]

    def claim_of_the_live_set():
        claim, owner = kube.get("PersistentVolumeClaim", "data-db-0"), kube.get("StatefulSet", "db")["metadata"]["uid"]
        return claim and owner in str(claim["metadata"].get("ownerReferences")) and claim["metadata"]["uid"]

    operate(MODULE, manifests=stateful_set("1Gi"))
    wait_until(claim_of_the_live_set, "the claim")
    before = claim_of_the_live_set()
    result = operate.converges(MODULE, manifests=stateful_set("2Gi"), recreate=True)
    wait_until(claim_of_the_live_set, "the claim to be adopted")
    assert (result.actions, claim_of_the_live_set()) == ({"StatefulSet db": "recreated"}, before)


def test_an_item_with_only_a_namespace_creates_it(operate, kube):
    name = f"{kube.namespace}-new"
    assert operate.converges(MODULE, namespace=name, create_namespace=True).actions == {f"Namespace {name}": "created"}
    operate.only_reads(MODULE, namespace=name, create_namespace=True, state="withdrawn")
    operate(MODULE, **SET, manifests=[config_map("one")])
    operate.fails(MODULE, "nothing to do", **SET, create_namespace=True)


def test_a_resource_that_an_earlier_run_pruned_is_still_awaited(operate, kube):
    operate(MODULE, **SET, manifests=[*OPERATOR, RESOURCE])
    operate.converges(MODULE, **SET, manifests=OPERATOR)
    operate.fails(MODULE, "held by", **SET, manifests=OPERATOR, state="withdrawn", wait_timeout=0.2)
    assert kube.get("Deployment", "operator")
