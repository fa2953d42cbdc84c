"""The items of a task share lists, and still see all that they would have seen by themselves."""

import os
import threading
import time
from types import SimpleNamespace

import pytest

from plugins.module_utils._objects.resources import SECRET
from plugins.module_utils._secrets.rotation import Listing
from plugins.module_utils._write.context import Session
from tests.support.actions import run_action
from tests.support.charts import LOOKED_UP, SETTINGS, write_chart
from tests.support.kube import Kube, rule
from tests.support.logins import login_fields
from tests.support.objects import config_map, crd, deployment, manifest, service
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
    # How many pages a list across namespaces has depends on what other tests have left.
    return [each["requestURI"] for each in site.kube.requests_since(mark) if "&continue=" not in each["requestURI"]]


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


def run_each(kube, kubeconfig, items):
    each = [{"namespace": kube.namespace, "prune": True, **entry} for entry in items]
    return run_action("backing_resources", {"kubeconfig": str(kubeconfig), "each": each})


def run_before_the_list_of_services(kube, proxy, items):
    """Let another run come between two of the shared lists. Return a list that gets its result."""
    results = []

    def before(request):
        if request.path.startswith("/api/v1/services") and not results:
            results.append(run_each(kube, kube.plane.kubeconfig, items))

    proxy.before = before
    return results


def test_nothing_is_pruned_by_lists_of_different_ages(kube, proxy):
    others = [{"name": f"set-{n}", "manifests": [config_map(f"map-{n}")]} for n in range(3)]
    others.append({"name": "service", "manifests": [service("web")]})

    def app(*accounts):
        manifests = [config_map("app", {"uses": accounts[-1]}), *(manifest("ServiceAccount", a) for a in accounts)]
        return {"name": "app", "manifests": manifests}

    run_each(kube, kube.plane.kubeconfig, [*others, app("a")])
    between = run_before_the_list_of_services(kube, proxy, [app("a", "b")])
    run_each(kube, proxy.kubeconfig, [*others, app("a")])
    assert between[0]["changed"]
    assert (kube.get("ConfigMap", "app")["data"], kube.get("ServiceAccount", "b")) == ({"uses": "a"}, None)


@pytest.mark.exhaustive
def test_a_chart_writes_nothing_by_a_history_that_was_listed_earlier(kube, proxy, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{helm_folder('helm4')}:{os.environ['PATH']}")
    first = {"name": "first", "chart": {"ref": str(write_chart(tmp_path / "first", service("first")))}}
    others = [{"name": f"set-{n}", "manifests": [service(f"of-{n}")]} for n in range(3)]
    app = {"name": "app", "chart": {"ref": str(write_chart(tmp_path / "app", SETTINGS))}}
    run_each(kube, kube.plane.kubeconfig, [first, *others, app])
    never_ready = {"wait_for": [{"kind": "ConfigMap", "path": "/data/never"}], "wait_timeout": 1}
    upgrade = {"name": "app", "chart": {**app["chart"], "values": {"greeting": "new"}}, **never_ready}
    between = run_before_the_list_of_services(kube, proxy, [upgrade])
    result = run_each(kube, proxy.kubeconfig, [first, *others, app])
    assert between[0]["failed"]
    assert (result.get("msg"), result["results"][-1]["revision"]) == (None, 3)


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


@pytest.mark.exhaustive
def test_many_logins_take_turns_to_roll_a_server_that_is_not_ours(site, kube):
    def declare(rotation):
        fields = login_fields(rotation, accepted_by=[{"kind": "Deployment", "name": "server"}])
        site.declare(generated_secrets=[secret(f"db-{n}", fields) for n in range(48)])

    reads = [{"secretRef": {"name": f"db-{n}-accepted"}} for n in range(48)]
    kube.create("Deployment", "server", spec=deployment("server", envFrom=reads)["spec"])
    declare(0)
    site("site")
    declare(1)
    mark = kube.plane.audit_mark()
    report = site("site").report["localhost"]["generated_secrets"]
    assert {(each["rotation"], each["stage"]) for each in report} == {(1, None)}
    patches = [
        each for each in kube.requests_since(mark) if each["verb"] == "patch" and "/deployments/" in each["requestURI"]
    ]
    # Each of two stages rolls it for each login. A write that loses goes again, and only its controller still races.
    assert 2 * 48 <= len(patches) < 8 * 2 * 48


@pytest.mark.exhaustive
def test_a_converged_chart_lists_crds_only_from_the_servers_cache(site, kube):
    environment = site.project.environment
    environment["PATH"] = f"{helm_folder('helm4')}:{environment['PATH']}"
    group = f"{kube.namespace}.example"
    folder = write_chart(site.project.folder / "app", crd("Gadget", group), files={"crds/a.yaml": crd("Gizmo", group)})
    site.declare(workloads=[{"name": "app", "chart": {"ref": str(folder)}}])
    site("site")
    lists = [each for each in reads_of(site) if "/customresourcedefinitions?" in each]
    # One finds those of `crds/`, and one what there is to prune.
    assert ["resourceVersion=0" in each for each in lists] == [True, True]


def test_a_rotation_takes_no_list_that_is_older_than_its_previous_one():
    versions = iter(range(9))
    api = SimpleNamespace(select=lambda *_, **__: [{"metadata": {"name": "a", "namespace": "a"}, "at": next(versions)}])
    context = SimpleNamespace(session=Session(api, {}, {}, None))

    def version(found):
        return next(iter(found.values()))["at"]

    slow, quick = Listing(context), Listing(context)
    assert [version(quick.everywhere([SECRET])), version(quick.within([SECRET], ["a"]))] == [0, 1]
    assert version(Listing(context).everywhere([SECRET])) == 2
    assert [version(slow.everywhere([SECRET])), version(slow.within([SECRET], ["a"]))] == [2, 3]
