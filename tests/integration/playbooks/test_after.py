"""`after`: an item starts when those that it names have succeeded, and waits for no other."""

import pytest

from plugins.module_utils._features.backing_resources.feature import FEATURE
from plugins.module_utils._run.each import execute_each
from plugins.module_utils._run.execute import Mode
from tests.support.objects import config_map, custom
from tests.support.runners import batch_of
from tests.support.sites import REFUSED, item

MODULE = "backing_resources"


def waiting_for_ever(name, **more):
    return item(name, custom(name), wait_for=[{"kind": "Widget", "condition": "Ready"}], wait_timeout=2, **more)


def run_each(operate, *entries):
    result = execute_each(FEATURE, batch_of([{**operate.defaults, **each} for each in entries]), Mode(environ={}))
    return result["results"]


def order_of_requests(kube, mark):
    return [each["objectRef"].get("name") for each in kube.requests_since(mark) if "objectRef" in each]


@pytest.mark.exhaustive
def test_what_comes_after_a_failure_is_not_reached_and_the_rest_is(run, kube):
    entries = [
        item("migrate", REFUSED),
        item("web", after=["migrate"]),
        item("smoke", after=[f"{kube.namespace}/web"]),
        item("free", after=[]),
        item("last"),
    ]
    for check_mode in True, False:
        result = run.attempt(MODULE, each=entries, check_mode=check_mode)
        reasons = [each.get("not_reached") for each in result.results]
        assert reasons == [None, "migrate has failed", "web was not reached", None, "migrate has failed"]
        assert [each["changed"] for each in result.results] == [False, False, False, True, False]
        assert result.failed
    assert kube.versions("ConfigMap").keys() - {"kube-root-ca.crt"} == {"free"}


def test_an_item_waits_for_the_wait_of_those_that_it_names_and_of_no_other(operate, kube):
    mark = kube.plane.audit_mark()
    results = run_each(operate, waiting_for_ever("slow"), item("free", after=[]), item("next", after=["slow"]))
    names = order_of_requests(kube, mark)
    end_of_slow = len(names) - names[::-1].index("slow")
    assert "free" not in names[end_of_slow:]
    assert results[2]["not_reached"] == "slow has failed"


@pytest.mark.parametrize(
    "first",
    [item("first", REFUSED), item("first", misspelt=True), waiting_for_ever("first", after=[])],
    ids=["refused", "invalid", "not ready"],
)
def test_an_item_without_after_is_not_reached_once_any_earlier_one_has_failed(operate, kube, first):
    results = run_each(operate, item("before"), first, item("free", after=[]), item("web"), item("last"))
    assert [each.get("not_reached") for each in results] == [None, None, None, "first has failed", "first has failed"]
    assert kube.versions("ConfigMap").keys() - {"kube-root-ca.crt"} == {"before", "free"}


def test_drift_checks_the_items_that_follow_a_failure(project, kube):
    project.set_items(kube, workloads=[item("migrate", REFUSED), item("web", after=["migrate"]), item("last")])
    assert "workloads: 2 missing, 1 failed" in project.playbook("drift", fails=True).summary


def test_items_that_change_one_object_take_turns(operate, kube):
    slow = {**waiting_for_ever("slow"), "manifests": [custom("slow"), config_map("shared", {"a": "1"})]}
    mark = kube.plane.audit_mark()
    results = run_each(operate, slow, item("patch", config_map("shared", {"b": "2"}), config_map("own"), after=[]))
    names = order_of_requests(kube, mark)
    assert "slow" not in names[names.index("own") :]
    assert not results[1]["failed"]
    assert kube.get("ConfigMap", "shared")["data"] == {"a": "1", "b": "2"}


def test_items_that_start_at_once_create_their_namespace_once(operate, empty):
    place = {"namespace": f"{empty.namespace}-new", "create_namespace": True, "after": []}
    results = run_each(operate, *(item(f"app-{number}", **place) for number in range(10)))
    actions = [each["action"] for result in results for each in result["resources"] if each["kind"] == "Namespace"]
    assert sorted(actions) == ["created", *["unchanged"] * 9]


def test_an_object_moves_between_items_that_run_at_once(operate, kube):
    run_each(operate, item("old", config_map("stays"), config_map("moves"), prune=True))
    uid = kube.get("ConfigMap", "moves")["metadata"]["uid"]
    options = {"prune": True, "after": []}
    results = run_each(
        operate, item("old", config_map("stays"), **options), item("new", config_map("moves"), **options)
    )
    assert not any(each["failed"] for each in results)
    assert kube.get("ConfigMap", "moves")["metadata"]["uid"] == uid


@pytest.mark.parametrize(
    ("after", "words"),
    [
        (["databse"], "no other item of this role (did you mean database?)"),
        (["later"], "each[3], each[4] wait for each other in a cycle"),
        (["web"], "no other item"),
        (["twice"], "ambiguous; give one of"),
        (["Not a name"], "must be the name of another item"),
    ],
)
def test_a_name_that_leads_nowhere_fails_its_item(operate, kube, after, words):
    earlier = [item("database"), item("twice"), item("twice", namespace=f"{kube.namespace}-b", create_namespace=True)]
    results = run_each(operate, *earlier, item("web", after=after), item("later"))
    assert words in results[3]["msg"]
    assert kube.get("ConfigMap", "web") is None


def test_a_task_without_each_has_nothing_to_come_after(operate):
    operate.fails(MODULE, "belongs in one of those", **item("web", after=["database"]))


@pytest.mark.exhaustive
def test_site_refuses_a_wrong_name_says_what_is_not_reached_and_tears_down_backwards(project, kube):
    def write(*items):
        placed = [{"namespace": kube.namespace, **each} for each in items]
        connection = {"kubeconfig": str(kube.plane.kubeconfig)}
        project.write("vars.yml", {"workloads_items": placed, "operatorless_connection": connection})

    write(item("migrate"), item("web", after=["migrat"]))
    assert "did you mean migrate?" in "".join(project.playbook("site", fails=True).summary)
    assert kube.get("ConfigMap", "migrate") is None

    write(item("migrate", REFUSED), item("web", after=["migrate"]))
    summary = project.playbook("site", fails=True).summary
    assert "workloads: 1 failed, 1 not reached" in summary
    assert "  not reached: web, because migrate has failed" in summary

    write(item("migrate", after=[]), item("web", after=[]))
    project.playbook("site")
    mark = kube.plane.audit_mark()
    project.playbook("teardown")
    assert [write.rpartition("/")[2] for write in kube.writes_since(mark)] == ["web", "migrate"]
