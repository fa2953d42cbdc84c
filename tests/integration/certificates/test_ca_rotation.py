"""The three stages of a CA's rotation, and what each waits for. No pod runs here: tests/node has real ones."""

import base64
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.certificates import CLIENT, MODULE, WEB, assert_all_verify, bundle, count, task, verifies
from tests.support.killing import cut_off_at_each_write
from tests.support.kube import rule
from tests.support.objects import crd, deployment, manifest, pod_spec
from tests.support.racing import race
from tests.support.runners import Tasks, run_operation
from tests.support.webhook import admission_webhook
from tools.cluster.fault_proxy import Fault
from tools.cluster.waiting import wait_until

WHOLE = {"rotation": 1, "rotate_until": "retire"}
CA_FROM = "operatorless.k8s/ca-from"


def mounting(name, secret="web"):
    workload = deployment(name)
    volumes = [{"name": "a", "secret": {"secretName": secret}}, {"name": "b", "configMap": {"name": "ca-bundle"}}]
    pod_spec(workload)["volumes"] = volumes
    return workload


def run_a_pod(kube, name, secret="web", **metadata):
    wait_until(lambda: kube.get("ServiceAccount", "default"), "the default account")
    kube.create("Pod", name, metadata=metadata, spec=pod_spec(mounting(name, secret)))
    kube.patch("Pod", name, {"status": {"phase": "Running"}}, subresource="/status")


def test_each_stage_waits_to_be_asked_for(operate, kube):
    old = operate(MODULE, **task())
    first = kube.secret("web")["tls.crt"]

    trust = operate.converges(MODULE, **task(rotation=1))
    assert (trust.stage, trust.pending, trust.fingerprint, count(bundle(kube))) == ("trust", True, old.fingerprint, 2)
    assert (kube.secret("web")["tls.crt"], trust.condition("Ready")) == (first, ("False", "Pending"))
    assert "rotate_until: sign" in trust.next_step
    assert "rotation: 1" in operate.only_reads(MODULE, **task(rotate_until="retire")).next_step

    sign = operate.converges(MODULE, **task(rotation=1, rotate_until="sign"))
    assert (sign.stage, sign.fingerprint, bundle(kube)) == ("sign", trust.next_fingerprint, trust.bundle)
    assert not verifies(kube.secret("web")["tls.crt"], old.bundle)
    assert operate.only_reads(MODULE, **task(rotation=1)).stage == "sign"
    assert "set fingerprint" in operate.only_reads(MODULE, **task(**WHOLE, fingerprint=old.fingerprint)).next_step

    done = operate.converges(MODULE, **task(**WHOLE, fingerprint=sign.fingerprint))
    assert (done.stage, done.pending, done.rotation, kube.secret("ca").keys()) == (
        None,
        False,
        1,
        {"tls.crt", "tls.key"},
    )
    assert not verifies(first, bundle(kube))
    assert_all_verify(kube)
    operate.only_reads(MODULE, **task())


def test_a_higher_number_finishes_the_rotation_under_way_first(operate, kube):
    operate(MODULE, **task())
    operate(MODULE, **task(rotation=1))
    assert operate.converges(MODULE, **task(rotation=2, rotate_until="retire")).rotation == 2
    assert count(bundle(kube)) == 1


@pytest.fixture
def followers(operate, kube):
    """A set with each kind of object that follows the CA, and trust on nodes."""
    name, metadata = kube.namespace, {"annotations": {CA_FROM: f"{kube.namespace}/ca"}}
    service = {"service": {"namespace": name, "name": "web"}}
    hook = {"clientConfig": service, "sideEffects": "None", "admissionReviewVersions": ["v1"]}
    hooks = [{"name": f"{each}.test.example", **hook} for each in "ab"]
    definition = crd("Gadget", f"{name}.example")
    definition["metadata"].update(metadata)
    conversion = {"clientConfig": service, "conversionReviewVersions": ["v1"]}
    definition["spec"]["conversion"] = {"strategy": "Webhook", "webhook": conversion}
    kind = "ValidatingWebhookConfiguration"
    manifests = [manifest(kind, name, "admissionregistration.k8s.io/v1", metadata=metadata, webhooks=hooks), definition]
    tasks = {
        "backing_resources": {"name": "app", "restart_on_change": True, "manifests": [*manifests, mounting("server")]},
        "node_ca_daemonset": {
            "registries": {"a.example:5000": {"ca_from": f"{name}/ca"}, "b.example": kube.plane.authority.cert_pem}
        },
    }

    def bundles():
        configs = [each["clientConfig"] for each in kube.get(kind, name)["webhooks"]]
        configs.append(
            kube.get(definition["kind"], f"gadgets.{name}.example")["spec"]["conversion"]["webhook"]["clientConfig"]
        )
        on_nodes = kube.get("ConfigMap", "image-registry-certificates")["data"]["a.example..5000"]
        return {on_nodes, *(base64.b64decode(each["caBundle"]).decode() for each in configs)}

    for module, options in tasks.items():
        assert "move it to workloads" in operate(module, **options, check_mode=True).warning
        operate.fails(module, "move it to workloads", **options)
    operate(MODULE, **task())
    for module, options in tasks.items():
        operate.converges(module, **options)
    yield tasks, bundles
    kube.delete(kind, name)
    kube.delete(definition["kind"], definition["metadata"]["name"])


@pytest.mark.exhaustive
def test_it_updates_the_objects_of_our_sets_so_that_their_next_run_is_unchanged(operate, kube, followers):
    tasks, bundles = followers
    for stage in "trust", "sign", "retire":
        result = operate.converges(MODULE, **task(rotation=1, rotate_until=stage))
        assert result.actions["Deployment server"] == "updated"
        assert result.actions["DaemonSet node-ca"] == ("unchanged" if stage == "sign" else "updated")
        assert bundles() == {bundle(kube)}
        for module, options in tasks.items():
            operate.only_reads(module, **options)

    kube.patch(
        "ValidatingWebhookConfiguration",
        kube.namespace,
        [{"op": "remove", "path": "/webhooks/1/clientConfig/caBundle"}],
    )
    operate.converges("backing_resources", **tasks["backing_resources"])
    operate.converges(MODULE, **task(rotation=2, rotate_until="retire"))
    assert bundles() == {bundle(kube)}


@pytest.mark.exhaustive
def test_a_rotation_that_is_cut_off_at_each_write_never_breaks_trust_and_is_finished(operate, kube, proxy, followers):
    tasks, bundles = followers
    cuts = 0
    for _ in cut_off_at_each_write(proxy, lambda **way: operate.attempt(MODULE, **task(**WHOLE), **way)):
        cuts += 1
        assert_all_verify(kube)
        assert all(verifies(kube.secret("web")["tls.crt"], each) for each in bundles())
    assert (cuts >= 20, bundles(), count(bundle(kube))) == (True, {bundle(kube)}, 1)
    for module, options in {**tasks, MODULE: task(**WHOLE)}.items():
        operate.only_reads(module, **options)


def test_rotations_at_once_never_break_trust(kube, proxy):
    here, one_at_a_time = Tasks(run_operation, kube), threading.Lock()
    here(MODULE, **task())
    states = []

    def look(request):
        if request.is_write:
            with one_at_a_time:
                states.append({name: data for name, data in kube.secrets().items() if name != "ca"})

    proxy.before = look
    results = race(lambda _: here(MODULE, **task(**WHOLE), kubeconfig=proxy.kubeconfig), racers=4)
    pairs = {
        (one["tls.crt"], other["ca.crt"]) for state in states for one in state.values() for other in state.values()
    }
    assert all(verifies(*pair) for pair in pairs)
    assert {(each.fingerprint, each.pending) for each in results} == {
        (here.only_reads(MODULE, **task()).fingerprint, False)
    }


@pytest.mark.parametrize("missing", [("ConfigMap", "ca-bundle"), ("Secret", "web")], ids=lambda each: each[1])
def test_a_slow_run_does_not_put_back_what_a_rotation_has_replaced(operate, kube, proxy, missing):
    other = Tasks(run_operation, kube)
    other(MODULE, **task())
    kube.delete(*missing)
    proxy.before = lambda request: request.is_write and other(MODULE, **task(**WHOLE))
    operate(MODULE, **task(), kubeconfig=proxy.kubeconfig)
    other.only_reads(MODULE, **task())


def test_a_slow_set_does_not_put_back_an_older_bundle(operate, kube, proxy, followers):
    (tasks, bundles), other = followers, Tasks(run_operation, kube)
    proxy.before = lambda request: request.is_write and other(MODULE, **task(**WHOLE))
    operate("backing_resources", **tasks["backing_resources"], labels={"a": "b"}, kubeconfig=proxy.kubeconfig)
    assert bundles() == {bundle(kube)}


def reached(kube, hours_ago):
    moment = f"{datetime.now(UTC) - timedelta(hours=hours_ago):%FT%TZ}"
    kube.patch("Secret", "ca", {"metadata": {"annotations": {"operatorless.k8s/stage-reached": moment}}})


def test_a_pod_that_is_not_ours_to_roll_holds_each_stage_until_it_is_restarted(operate, kube):
    operate(MODULE, **task())
    run_a_pod(kube, "theirs")
    for stage in "trust", "sign", "retire":
        held = operate.converges(MODULE, **task(**WHOLE))
        assert (held.stage, f"Pod {kube.namespace}/theirs" in held.next_step) == (stage, True)
        reached(kube, hours_ago=2)
        assert operate.only_reads(MODULE, **task(**WHOLE)).stage == stage
        kube.delete("Pod", "theirs")
        time.sleep(1)
        run_a_pod(kube, "theirs")
    assert not operate.converges(MODULE, **task(**WHOLE)).pending


def test_a_pod_that_only_trusts_the_bundle_does_not_hold_the_stage_sign(operate, kube):
    operate(MODULE, **task())
    operate(MODULE, **task(rotation=1))
    time.sleep(1)
    run_a_pod(kube, "client", "unrelated")
    assert operate(MODULE, **task(**WHOLE)).stage == "retire"


def test_settle_lets_a_stage_pass_under_a_pod_that_reloads_its_files(operate, kube):
    operate(MODULE, **task())
    run_a_pod(kube, "theirs")
    assert operate.converges(MODULE, **task(**WHOLE, settle=600)).stage == "trust"
    reached(kube, hours_ago=1)
    assert operate.converges(MODULE, **task(**WHOLE, settle=600)).stage == "sign"
    assert not operate.converges(MODULE, **task(**WHOLE, settle=0)).pending


def test_a_stage_that_a_pod_has_held_for_a_day_fails_drift(operate, project, kube):
    operate(MODULE, **task())
    run_a_pod(kube, "theirs")
    operate(MODULE, **task(**WHOLE))
    project.set_items(kube, certificates=[task(**WHOLE)])
    reached(kube, hours_ago=23)
    project.playbook("drift")
    reached(kube, hours_ago=25)
    assert "for more than a day" in "".join(project.playbook("drift", fails=True).summary)
    project.playbook("site")


def test_a_copy_of_a_copy_holds_the_stage_too(operate, kube):
    copies = [{"name": name, "fields": {"ca.crt": {"from": {"name": of}}}} for name, of in [("a", "web"), ("b", "a")]]
    operate(MODULE, **task())
    for copy in copies:
        operate("generated_secret", **copy)
    operate(MODULE, **task(**WHOLE))
    operate("generated_secret", **copies[0])
    assert operate(MODULE, **task(**WHOLE)).next_step.startswith(f"Secret {kube.namespace}/b: a copy")


def test_a_copy_holds_each_stage_until_it_is_renewed_and_its_consumers_roll(operate, kube):
    copy = {"name": "copy", "fields": {key: {"from": {"name": "client"}} for key in ("ca.crt", "tls.crt")}}
    operate(MODULE, **task())
    operate("generated_secret", **copy)
    consumer = deployment("reader", envFrom=[{"secretRef": {"name": "copy"}}])
    operate("backing_resources", manifests=[consumer], restart_on_change=True)
    for stage in "trust", "sign":
        held = operate.converges(MODULE, **task(**WHOLE, settle=0))
        assert (held.stage, held.next_step.startswith(f"Secret {kube.namespace}/copy: a copy")) == (stage, True)
        operate("generated_secret", **copy)
    done = operate.converges(MODULE, **task(**WHOLE))
    assert (done.pending, done.actions["Deployment reader"]) == (False, "updated")


def test_a_patch_fills_the_webhooks_that_it_names_and_someone_elses_annotation_holds_the_stage(operate, kube):
    kind, metadata = "ValidatingWebhookConfiguration", {"annotations": {CA_FROM: f"{kube.namespace}/ca"}}
    hook = {"clientConfig": {"url": "https://a.example"}, "sideEffects": "None", "admissionReviewVersions": ["v1"]}
    kube.create(kind, kube.namespace, metadata=metadata, webhooks=[{"name": f"{x}.test.example", **hook} for x in "ab"])
    operate(MODULE, **task())
    assert "from no set of ours" in operate.converges(MODULE, **task(**WHOLE, settle=0)).next_step

    fragment = manifest(kind, kube.namespace, "admissionregistration.k8s.io/v1", metadata=metadata)
    operate.fails("backing_resources", "name the webhooks", patch=True, manifests=[fragment])
    patch = {"patch": True, "manifests": [{**fragment, "webhooks": [{"name": "a.test.example"}]}]}
    operate.converges("backing_resources", **patch)
    for stage in "sign", "retire":
        operate.converges(MODULE, **task(rotation=1, rotate_until=stage))
    operate.only_reads("backing_resources", **patch)
    filled = [each["clientConfig"].get("caBundle") for each in kube.get(kind, kube.namespace)["webhooks"]]
    assert filled == [base64.b64encode(bundle(kube).encode()).decode(), None]
    kube.delete(kind, kube.namespace)


def test_a_dropped_certificate_is_named_and_its_pods_hold_the_stage(operate, kube):
    operate(MODULE, **task(certificates=[WEB, CLIENT, {**CLIENT, "name": "dropped"}]))
    kube.create("Pod", "finished", spec=pod_spec(mounting("finished")))
    assert f"Secret {kube.namespace}/dropped: no longer listed" in operate(MODULE, **task(rotation=1)).warning
    run_a_pod(kube, "forgotten", "dropped")
    assert operate.only_reads(MODULE, **task(**WHOLE)).next_step.startswith(f"Pod {kube.namespace}/forgotten: ")


def test_a_consumer_that_does_not_roll_holds_the_stage_and_so_does_its_old_pod(operate, kube):
    options = task(certificates=[{**WEB, "restart": [{"kind": "Deployment", "name": "server"}]}], wait_timeout=0.3)
    kube.add(mounting("server"))
    operate(MODULE, **options)
    kube.patch("Deployment", "server", {"spec": {"replicas": 1}})
    held = operate(MODULE, **options, **WHOLE)
    assert (held.stage, f"Deployment {kube.namespace}/server: gave up" in held.warning) == ("trust", True)

    predicted = operate(MODULE, **options, **WHOLE, check_mode=True)
    assert (predicted.changed, predicted.stage, "is held" in predicted.warning) == (False, "trust", True)

    kube.patch("Deployment", "server", {"spec": {"replicas": 0}})
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "server-1", "uid": "1", "controller": True}
    run_a_pod(kube, "old", labels={"pod-template-hash": "1"}, ownerReferences=[owner], finalizers=["test.example/stay"])
    wait_until(lambda: "/old: gave up" in operate(MODULE, **options, **WHOLE).warning, "the old pod to be named")
    kube.patch("Pod", "old", {"metadata": {"finalizers": None}})
    assert not operate(MODULE, **{**options, "wait_timeout": 60}, **WHOLE).pending


def test_a_list_that_is_refused_holds_the_stage_and_the_documented_rights_are_enough(operate, kube):
    rules = [rule("secrets configmaps", "get create patch"), rule("pods", "list")]
    rules.append(rule("deployments statefulsets daemonsets", "get list patch", "apps"))
    everywhere = [
        rule("secrets configmaps", "list"),
        rule("daemonsets", "list", "apps"),
        rule("mutatingwebhookconfigurations validatingwebhookconfigurations", "list", "admissionregistration.k8s.io"),
        rule("apiservices", "list", "apiregistration.k8s.io"),
        rule("customresourcedefinitions", "list", "apiextensions.k8s.io"),
    ]
    operate(MODULE, **task())
    held = operate(MODULE, **task(**WHOLE), kubeconfig=kube.user_with(rules, everywhere[:-1]))
    assert (held.stage, "customresourcedefinitions cannot be listed" in held.next_step) == ("trust", True)
    assert not operate(MODULE, **task(**WHOLE), kubeconfig=kube.user_with(rules, everywhere)).pending


def test_the_api_server_calls_a_webhook_that_serves_our_certificate(operate, kube):
    options = task(certificates=[{"name": "web", "ip_addresses": ["127.0.0.1"]}])
    operate(MODULE, **options)

    def register(configuration):
        configuration["metadata"]["annotations"] = {CA_FROM: f"{kube.namespace}/ca"}
        operate("backing_resources", manifests=[configuration])

    label = [{"op": "add", "path": "/metadata/labels", "value": {"seen": "yes"}}]
    with admission_webhook(kube, lambda _: label, served=kube.secret("web"), register=register):
        assert kube.create("ConfigMap", "one")["metadata"]["labels"] == {"seen": "yes"}


def test_ca_from_fills_an_api_service_and_is_refused_elsewhere(operate, kube):
    metadata, group = {"annotations": {CA_FROM: f"{kube.namespace}/ca"}}, f"{kube.namespace}.example"
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec["service"] = {"namespace": kube.namespace, "name": "web"}
    operate(MODULE, **task())
    # A real one that does not answer would keep every namespace from being deleted.
    service = manifest("APIService", f"v1.{group}", "apiregistration.k8s.io/v1", metadata=metadata, spec=spec)
    shown = operate("backing_resources", manifests=[service], check_mode=True).diff[0]["after"]
    assert base64.b64encode(bundle(kube).encode()).decode() in shown
    operate.fails("backing_resources", "is for a webhook", manifests=[manifest("ConfigMap", "a", metadata=metadata)])
    service["metadata"]["annotations"] = {CA_FROM: "ca"}
    operate.fails("backing_resources", "NAMESPACE/NAME", manifests=[service])


def test_a_failure_during_a_stage_is_in_the_condition_and_the_stage_in_the_result(operate, proxy):
    operate(MODULE, **task())
    operate("generated_secret", name="copy", fields={"tls.crt": {"from": {"name": "web"}}})
    proxy.inject(Fault.SERVER_ERROR, at=lambda request: request.path.endswith("/secrets/copy"), times=None)
    result = operate.fails(MODULE, "500", **task(**WHOLE), kubeconfig=proxy.kubeconfig, retry_timeout=0)
    assert (result.stage, result.pending, result.condition("Ready")) == ("trust", True, ("False", "Error"))
