"""The items of a task share lists, and still see all that they would have seen by themselves."""

import threading
import time

import pytest

from plugins.module_utils._write.context import Session
from tests.support.charts import LOOKED_UP, SETTINGS, write_chart
from tests.support.kube import Kube, rule
from tests.support.logins import login_fields
from tests.support.objects import config_map, deployment, manifest, service
from tests.support.sites import item, secret
from tools.cluster.binaries import helm_folder


def pruned_sets(**changes):
    sets = {f"set-{n}": [config_map(f"map-{n}", {"a": "b"}), manifest("ServiceAccount", f"of-{n}")] for n in range(6)}
    return [{"name": name, "prune": True, "manifests": manifests} for name, manifests in {**sets, **changes}.items()]


def changes(site, *arguments):
    report = site("site", *arguments).report["localhost"]["workloads"]
    return {each["name"] for each in report if each["changed"]}


def reads_of(site, playbook="site"):
    mark = site.kube.plane.audit_mark()
    site(playbook)
    return [each["requestURI"] for each in site.kube.requests_since(mark)]


@pytest.mark.exhaustive
def test_ten_converged_charts_in_ten_namespaces_take_a_list_for_each_kind(site, kube):
    environment = site.project.environment
    environment["PATH"] = f"{helm_folder('helm4')}:{environment['PATH']}"
    objects = SETTINGS, LOOKED_UP, deployment("app"), service("app"), manifest("ServiceAccount", "app")
    chart = {"ref": str(write_chart(site.project.folder / "app", *objects))}
    namespaces = [f"{kube.namespace}-{n}" for n in range(10)]
    site.declare(workloads=[{"name": "app", "namespace": each, "after": [], "chart": chart} for each in namespaces])
    site("site")
    # Five kinds, the records, Helm's revisions and the ApplySets. Then each chart's namespace, revision and Secret.
    assert len(reads_of(site)) == 5 + 3 + 10 * 3

    Kube(kube.plane, namespaces[7]).delete("Service", "app")
    report = site("site").report["localhost"]["workloads"]
    assert [each["namespace"] for each in report if each["changed"]] == [namespaces[7]]


def test_what_is_dropped_or_edited_is_found_in_the_shared_lists(site, kube):
    site.declare(workloads=pruned_sets())
    site("site")
    # The namespace, the ApplySets, and two kinds.
    assert len(reads_of(site)) == 4

    site.declare(workloads=pruned_sets(**{"set-5": [config_map("map-5", {"a": "b"})]}))
    assert changes(site) == {"set-5"}
    assert kube.get("ServiceAccount", "of-5") is None
    kube.delete("ConfigMap", "map-4")
    assert changes(site, "--check") == changes(site) == {"set-4"}


@pytest.mark.exhaustive
def test_an_item_sees_what_has_changed_while_an_earlier_one_waited(site, kube):
    sets = pruned_sets()
    site.declare(workloads=sets)
    site("site")
    sets[0]["wait_for"] = [{"kind": "ConfigMap", "path": "/data/ready"}]
    site.declare(workloads=sets)
    mark = kube.plane.audit_mark()

    def end_the_wait():
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and not any("/map-0" in e["requestURI"] for e in kube.requests_since(mark)):
            time.sleep(0.05)
        kube.delete("ConfigMap", "map-5")
        kube.patch("ConfigMap", "map-0", {"data": {"ready": "yes"}})

    thread = threading.Thread(target=end_the_wait)
    thread.start()
    try:
        assert changes(site) == {"set-5"}
    finally:
        thread.join()


@pytest.mark.exhaustive
def test_a_user_who_may_list_only_in_the_namespace_reads_set_by_set(site, kube):
    site.declare(workloads=[{**each, "create_namespace": False} for each in pruned_sets()])
    site("site")
    kubeconfig = kube.user_with([rule("configmaps", "*"), rule("serviceaccounts", "*")])
    site.settings["operatorless_connection"] = {"kubeconfig": str(kubeconfig)}
    dropped = pruned_sets(**{"set-5": [config_map("map-5", {"a": "b"})]})
    site.declare(workloads=[{**each, "create_namespace": False} for each in dropped])
    assert changes(site) == {"set-5"}
    assert kube.get("ServiceAccount", "of-5") is None


@pytest.mark.exhaustive
def test_logins_that_rotate_side_by_side_share_their_lists(site, kube):
    def declare(rotation):
        fields = login_fields(rotation, accepted_by=[{"kind": "Deployment", "name": "server"}])
        reads = [{"secretRef": {"name": f"db-{n}-accepted"}} for n in range(16)]
        logins = [secret(f"db-{n}", fields) for n in range(16)]
        site.declare(generated_secrets=logins, workloads=[item("server", deployment("server", envFrom=reads))])

    declare(0)
    site("site")
    declare(1)
    lists = [each for each in reads_of(site) if "/daemonsets?" in each]
    # By itself, each would list them at each of three stages.
    assert 3 <= len(lists) < 16 * 3


def test_an_answer_is_shared_only_if_it_was_asked_for_after_the_time_that_is_given():
    session, answers = Session(None, {}, {}, None), iter(range(9))
    before = time.monotonic() - 1
    assert [session.once("pods", answers.__next__, since=before) for _ in range(2)] == [0, 0]
    assert session.once("pods", answers.__next__, since=time.monotonic()) == 1
    assert session.once("pods", answers.__next__) == 1
