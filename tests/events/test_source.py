"""What the event source reports, against the real API server.

That something causes no event is shown by a later change on the same watch, which arrives alone.
"""

import json
import re
import threading

import pytest

from tests.events.source import MANAGED, MODULE
from tests.support.kube import encoded, rule
from tests.support.leaks import assert_no_leak
from tests.support.objects import crd, widget
from tools.cluster.fault_proxy import Fault
from tools.cluster.waiting import wait_until

WIDGETS = {"api_version": "test.example/v1", "kind": "Widget"}
PASSWORD = "Zq8vN3xLw5Tb7Rk2Hy6Jd9Fs4Gm1Pc0"


@pytest.fixture
def via_proxy(proxy, project):
    return str(project.write("kubeconfig", proxy.kubeconfig))


def is_watch(request):
    return "watch" in request.query


def test_it_starts_with_an_event_and_names_each_change(watch, kube):
    kube.create("ConfigMap", "old", metadata=MANAGED)
    source = watch()
    assert source.first_event == {"reason": "start", "count": 0, "changes": []}

    kube.patch("ConfigMap", "old", {"data": {"large": "x" * 900_000}})
    change = {"api_version": "v1", "kind": "ConfigMap", "namespace": kube.namespace, "name": "old"}
    assert source.event() == {"reason": "change", "count": 1, "changes": [{**change, "action": "modified"}]}
    kube.delete("ConfigMap", "old")
    assert source.changes_until("old") == {"old removed"}
    kube.create("ConfigMap", "new", metadata=MANAGED)
    assert source.changes_until("new") == {"new added"}


def test_only_objects_with_our_labels_in_the_namespaces_count(watch, kube):
    source = watch()
    kube.create("ConfigMap", "unlabelled")
    kube.create("ConfigMap", "helms", metadata={"labels": {"app.kubernetes.io/managed-by": "Helm"}})
    kube.create("ConfigMap", kube.namespace, metadata=MANAGED, namespace="default")
    kube.create("ConfigMap", "taken-over", metadata={"labels": {"set.operatorless.k8s/platform": "true"}})
    assert source.changes_until("taken-over") == {"taken-over added"}


def test_the_source_of_a_copy_counts_whoever_made_it(watch, kube, operate):
    for name in "source", "bystander":
        kube.put_secret(name, {"password": PASSWORD})
    source = watch(kinds=[{"kind": "Secret"}])
    operate("generated_secret", name="copy", fields={"password": {"from": {"name": "source"}}})
    assert source.changes_until("copy") == {"copy added"}
    for name in "bystander", "source":
        kube.patch("Secret", name, {"data": encoded({"password": "another"})})
    assert source.changes_until("source") == {"source modified"}


def test_losing_the_label_is_a_change_and_the_object_stays_watched(watch, kube):
    kube.create("ConfigMap", "ours", metadata=MANAGED)
    source = watch()
    kube.patch("ConfigMap", "ours", {"metadata": {"labels": None}})
    assert source.changes_until("ours") == {"ours modified"}
    kube.delete("ConfigMap", "ours")
    assert source.changes_until("ours") == {"ours removed"}


def test_the_default_kinds_are_watched_in_every_namespace_with_list_and_watch_alone(start_source, kube, project):
    rules = [
        rule("namespaces serviceaccounts configmaps secrets", "list watch"),
        rule("daemonsets", "list watch", "apps"),
        rule("clusterrolebindings", "list watch", "rbac.authorization.k8s.io"),
    ]
    mark = kube.plane.audit_mark()
    source = start_source(kubeconfig=str(project.write("kubeconfig", kube.user_with([], rules))), quiet_period=0.2)

    def watched():
        requests = kube.requests_since(mark)
        return {each["objectRef"]["resource"] for each in requests if each["verb"] == "watch"}

    wait_until(lambda: watched() == {name for each in rules for name in each["resources"]}, "every watch")
    kube.create("ClusterRoleBinding", kube.namespace, metadata=MANAGED, roleRef={"kind": "ClusterRole", "name": "view"})
    assert source.changes_until(kube.namespace) == {f"{kube.namespace} added"}
    kube.create("ServiceAccount", "account", metadata=MANAGED)
    assert source.changes_until("account") == {"account added"}


def test_status_and_bookkeeping_are_no_change(watch, kube):
    kube.create("Widget", "ours", metadata=MANAGED, spec={"size": 1})
    source = watch(kinds=[WIDGETS])
    versions = {
        kube.patch("Widget", "ours", {"status": {"ready": True}}, subresource="/status")["metadata"]["resourceVersion"]
    }
    versions.add(kube.patch("Widget", "ours", {"metadata": {"managedFields": [{}]}})["metadata"]["resourceVersion"])
    assert len(versions) == 2
    kube.create("Widget", "later", metadata=MANAGED)
    assert source.changes_until("later") == {"later added"}


@pytest.mark.parametrize("kind", ["Widget", "ClusterWidget"])
def test_the_owner_is_watched_but_not_its_status(watch, kube, kind):
    owner, _ = widget(kube, kube.namespace, kind)
    source = watch(kinds=[], objects=[owner], resync=1)
    kube.create(kind, f"{kube.namespace}-other")
    kube.patch(kind, owner["name"], {"status": {"ready": True}}, subresource="/status")
    assert [source.event()["reason"] for _ in range(2)] == ["resync", "resync"]
    kube.patch(kind, owner["name"], {"spec": {"managementState": "Managed"}})
    assert source.changes_until(owner["name"]) == {f"{owner['name']} modified"}


@pytest.mark.parametrize("choice", [{"name": "source"}, {"selector": "role in (source)"}], ids=["name", "selector"])
def test_a_source_secret_is_watched_from_before_it_exists(watch, kube, choice):
    source = watch(
        namespaces=["default"], kinds=[], objects=[{"kind": "Secret", "namespace": kube.namespace, **choice}]
    )
    kube.put_secret("other", {"token": "one"})
    kube.put_secret("source", {"token": "one"}, metadata={"labels": {"role": "source"}})
    assert source.changes_until("source") == {"source added"}
    kube.patch("Secret", "source", {"data": encoded({"token": "two"})})
    assert source.changes_until("source") == {"source modified"}


def test_events_hold_no_data_and_secret_data_is_not_downloaded(watch, kube, proxy, via_proxy, caplog):
    caplog.set_level("DEBUG")
    kube.put_secret("secret", {"password": PASSWORD}, metadata=MANAGED)
    source = watch(kubeconfig=via_proxy, kinds=[{"kind": "Secret"}, {"kind": "ConfigMap"}])
    wait_until(lambda: sum(map(is_watch, proxy.requests)) == 2, "both watches")
    kube.patch("Secret", "secret", {"data": encoded({"more": PASSWORD}), "metadata": {"annotations": {"a": PASSWORD}}})
    events = [source.event()]
    kube.create("ConfigMap", "map", metadata=MANAGED, data={"password": PASSWORD})
    while not any(each["name"] == "map" for each in events[-1]["changes"]):
        events.append(source.event())

    assert "secret" in {each["name"] for event in events for each in event["changes"]}
    listing, watching = (each for each in proxy.requests if "/secrets" in each.path)
    assert b'"name":"secret"' in listing.response
    assert watching.headers["Accept"] == "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
    assert_no_leak(json.dumps(events) + caplog.text + listing.response.decode(), [PASSWORD])


def test_a_burst_is_one_event_of_bounded_size(watch, kube):
    source = watch(quiet_period=2)
    for index in range(50):
        kube.create("ConfigMap", f"map-{index}", metadata=MANAGED)
    event = source.event()
    assert (event["count"], len(event["changes"])) == (50, 20)


def test_an_endless_burst_is_reported(watch, kube):
    kube.create("ConfigMap", "busy", metadata=MANAGED)
    source = watch(quiet_period=3600, max_delay=0.3)
    done = threading.Event()

    def edit():
        count = 0
        while not done.wait(0.02):
            kube.patch("ConfigMap", "busy", {"data": {"count": str(count := count + 1)}})

    editor = threading.Thread(target=edit)
    editor.start()
    try:
        assert [source.changes_until("busy") for _ in range(2)] == [{"busy modified"}] * 2
    finally:
        done.set()
        editor.join()


def test_it_resyncs_when_nothing_changes(watch):
    source = watch(resync=0.3)
    events = [source.event() for _ in range(4)]
    assert events.count({"reason": "resync", "count": 0, "changes": []}) >= 3


def test_objects_past_the_first_page_are_watched(watch, kube, proxy, via_proxy):
    for name in "abc":
        kube.create("ConfigMap", name, metadata=MANAGED)
    proxy.before = lambda request: setattr(request, "path", request.path.replace("limit=500", "limit=1"))
    source = watch(kubeconfig=via_proxy)
    kube.patch("ConfigMap", "c", {"data": {"edited": "yes"}})
    assert source.changes_until("c") == {"c modified"}
    assert any("continue" in each.query for each in proxy.requests)


@pytest.mark.parametrize(
    ("breakage", "warning"),
    [
        ("expired", "410 Expired"),
        ("ended", "ended the watch early"),
        (Fault.RESET_AFTER, "Cannot watch"),
        (Fault.UNAVAILABLE, "503"),
    ],
)
def test_changes_made_while_the_watch_is_down_are_reported(watch, kube, proxy, via_proxy, caplog, breakage, warning):
    # The server's cache of Widgets begins later than the cluster, so for them version 1 has truly expired.
    for name in "edited", "deleted", "untouched":
        kube.create("Widget", name, metadata=MANAGED)

    def lists():
        return sum("limit" in each.query for each in proxy.requests)

    def is_first_watch(request):
        return is_watch(request) and lists() == 1

    def break_the_watch_and_use_the_gap(request):
        if is_first_watch(request) and breakage == "expired":
            request.path = re.sub(r"resourceVersion=\d+", "resourceVersion=1", request.path)
        elif is_first_watch(request) and breakage == "ended":
            request.path = re.sub(r"timeoutSeconds=\d+", "timeoutSeconds=1", request.path)
        elif not is_watch(request) and lists() == 2:
            kube.patch("Widget", "edited", {"spec": {"edited": True}})
            kube.delete("Widget", "deleted")
            kube.create("Widget", "created", metadata=MANAGED)

    proxy.before = break_the_watch_and_use_the_gap
    if isinstance(breakage, Fault):
        proxy.inject(breakage, at=is_first_watch, times=None)
    source = watch(kubeconfig=via_proxy, kinds=[WIDGETS], quiet_period=0.01)
    assert source.changes_until("created") == {"edited modified", "deleted removed", "created added"}
    assert warning in caplog.text
    kube.create("Widget", "later", metadata=MANAGED)
    assert source.changes_until("later") == {"later added"}


def test_a_watch_that_ran_its_time_resumes_without_a_list(watch, kube, proxy, via_proxy, monkeypatch):
    monkeypatch.setitem(MODULE["main"].__globals__, "WATCH_SECONDS", 1)
    monkeypatch.setitem(MODULE["main"].__globals__, "LONGEST_BACKOFF_SECONDS", 0.5)

    def use_the_gap(request):
        if is_watch(request) and sum(map(is_watch, proxy.requests)) == 2:
            kube.create("ConfigMap", "between", metadata=MANAGED)

    proxy.before = use_the_gap
    assert watch(kubeconfig=via_proxy, quiet_period=0.01).changes_until("between") == {"between added"}
    assert sum("limit" in each.query for each in proxy.requests) == 1


def test_retries_back_off_up_to_a_limit_and_warn_once(watch, proxy, via_proxy, monkeypatch, caplog):
    pauses = []
    monkeypatch.setattr("random.uniform", lambda _, longest: pauses.append(longest) or 0)
    proxy.inject(Fault.UNAVAILABLE, at=0, times=7)
    assert watch(kubeconfig=via_proxy).first_event["reason"] == "start"
    assert pauses == [0.5, 1, 2, 4, 8, 15, 15]
    assert caplog.text.count("503 Service Unavailable") == 1


def test_a_kind_that_is_installed_later_is_picked_up(watch, kube, caplog):
    group = f"{kube.namespace}.example"
    source = watch(kinds=[{"kind": "ConfigMap"}, {"api_version": f"{group}/v1", "kind": "Gadget"}])
    wait_until(lambda: f"Cannot watch Gadget of {group}/v1" in caplog.text, "a warning")
    definition = crd("Gadget", group)
    kube.create(definition["kind"], definition["metadata"]["name"], spec=definition["spec"])
    assert source.event()["reason"] == "start"


def test_a_forbidden_kind_is_named_and_does_not_stop_the_others(watch, kube, project, caplog):
    kubeconfig = project.write("kubeconfig", kube.user_with([rule("secrets", "list watch", resourceNames=["one"])]))
    source = watch(kubeconfig=str(kubeconfig), objects=[{"kind": "Secret", "name": "one"}])
    wait_until(lambda: re.search("configmaps.*403 Forbidden; allow list and watch", caplog.text), "a warning")
    kube.put_secret("one", {"token": "one"})
    assert source.changes_until("one") == {"one added"}
