"""`each`: many entries in one task."""

import pytest

from tests.support.ansible import IS_BEFORE_2_19
from tests.support.features import SAMPLES, prepare_jobs
from tests.support.kube import rule
from tests.support.objects import config_map, deployment

MODULE = "generated_secret"
PASSWORD = {"fields": {"password": {"generate": "password"}}}


def actions(result):
    return [{each["name"]: each["action"] for each in entry["resources"]} for entry in result.results]


@pytest.mark.parametrize("module", SAMPLES)
def test_an_entry_gives_what_a_task_gives(run, kube, module):
    prepare_jobs(kube)
    alone = run(module, **SAMPLES[module].first, check_mode=True)
    (entry,) = run(module, each=[SAMPLES[module].first]).results
    assert (entry["changed"], entry["failed"], entry["resources"]) == (True, False, alone.resources)
    mark = kube.plane.audit_mark()
    assert (run(module, each=[SAMPLES[module].first]).changed, kube.writes_since(mark)) == (False, [])


def test_a_failed_entry_stops_no_other_and_is_named(run, kube):
    kube.put_secret("fixed", {"a": "1"}, immutable=True)
    each = [{"name": "first"}, {"name": "wrong", "feilds": {}}, "text", {"name": "fixed"}, {"name": "last"}]
    result = run.attempt(MODULE, **PASSWORD, each=each)
    assert (result.failed, result.changed) == (True, True)
    assert [entry["failed"] for entry in result.results] == [False, True, True, True, False]
    assert [line.partition(":")[0] for line in result.msg.splitlines()] == [
        "each[1] (wrong)",
        "each[2]",
        "each[3] (fixed)",
    ]
    assert kube.secrets().keys() == {"first", "fixed", "last"}


def test_an_entry_replaces_whole_options(run, kube):
    each = [{"name": "one"}, {"name": "two", "labels": {"b": "2"}, "fields": {"user": {"value": "x"}}}]
    result = run(MODULE, **PASSWORD, labels={"a": "1"}, each=each)
    assert {name: list(data) for name, data in kube.secrets().items()} == {"one": ["password"], "two": ["user"]}
    assert {"a", "b"} & kube.get("Secret", "two")["metadata"]["labels"].keys() == {"b"}
    assert [diff["after_header"].split("/")[1] for diff in result.diff] == ["one", "one-generated", "two"]
    assert run(MODULE, each=[]).results == []


def test_an_entry_for_another_host_inherits_no_credential(run, kube, proxy):
    task = {"kubeconfig": None, "host": proxy.url, "ca_cert": str(kube.plane.ca_file), "api_key": "the-tasks-token"}
    run(MODULE, **task, **PASSWORD, each=[{"name": "inherits"}, {"name": "elsewhere", "host": proxy.url}])
    tokens = {
        name: {each.headers.get("Authorization") for each in proxy.requests if name in f"{each.path}{each.body}"}
        for name in ("inherits", "elsewhere")
    }
    assert tokens == {"inherits": {"Bearer the-tasks-token"}, "elsewhere": {None}}


def test_entries_that_touch_one_object_run_in_order(run, kube):
    kube.add(deployment("web"))
    restart = [{"kind": "Deployment", "name": "web"}]
    each = [
        {"name": "app", "fields": {"a": {"generate": "hex", "rotation": number}}, "restart": restart}
        for number in range(12)
    ]
    result = run(MODULE, each=[*each, {"name": "app", "state": "absent"}])
    assert [entry["app"] for entry in actions(result)] == ["created", *["updated"] * 11, "deleted"]
    assert kube.get("Deployment", "web")["metadata"]["generation"] == 13


def test_an_entry_with_a_connection_of_its_own_sees_what_an_earlier_one_wrote(run, kube):
    first, second = ({"name": "app", "fields": {"a": {"value": value}}} for value in "12")
    run(MODULE, **first)
    result = run(MODULE, each=[second, {**first, "request_timeout": 61}])
    assert (actions(result), kube.secret("app")) == ([{"app": "updated"}] * 2, {"a": "1"})


def test_the_first_entry_creates_the_namespace_for_the_rest(run, kube):
    each = [{"name": "first", "create_namespace": True}, *({"name": f"app-{number}"} for number in range(20))]
    task = {**PASSWORD, "namespace": f"{kube.namespace}-new", "each": [*each, {**each[0], "name": "last"}]}
    predicted, result = run(MODULE, **task, check_mode=True), run(MODULE, **task)
    assert (actions(predicted), predicted.warning) == (actions(result), "")
    assert [entry[task["namespace"]] for entry in (actions(result)[0], actions(result)[-1])] == ["created", "unchanged"]


def test_sets_run_in_order(run, kube):
    run("backing_resources", each=[{"manifests": [config_map("one", {"a": str(number)})]} for number in range(5)])
    assert kube.get("ConfigMap", "one")["data"] == {"a": "4"}


def test_reveal_in_any_entry_needs_no_log(run, kube):
    each = [{"name": "one"}, {"name": "two", "reveal": True}]
    refused = run.attempt(MODULE, **PASSWORD, each=each)
    assert refused.msg.startswith("each[1] (two): reveal")
    assert run(MODULE, **PASSWORD, each=each, no_log=True).results[1]["revealed"] == kube.secret("two")


@pytest.mark.parametrize("way", ["-eoperatorless_direct=true", "-eoperatorless_direct=false"])
def test_entries_are_templated_one_by_one_and_withheld_from_logs(project, kube, way):
    items = [
        {"name": "one", "fields": {"a": {"value": "{{ literal }}"}}, "type": "{{ omit }}"},
        {"name": "two", "fields": {"a": {"value": "{{ nobody }}"}}},
    ]
    project.write("vars.yml", {"items": items, "literal": "a-literal-that-is-secret"})
    options = {"kubeconfig": str(kube.plane.kubeconfig), "namespace": kube.namespace, "each": "{{ items }}"}
    output = project.tasks([{f"operatorless.k8s.{MODULE}": options}], way, "-e@vars.yml", "-vvvv", fails=True).output
    assert "that-is-secret" not in output
    if IS_BEFORE_2_19:
        # Ansible itself refuses the whole task.
        assert ("'nobody' is undefined" in output, kube.secrets()) == (True, {})
    else:
        assert "each[1] (two): it cannot be templated: 'nobody' is undefined" in output
        assert kube.secrets() == {"one": {"a": "a-literal-that-is-secret"}}


@pytest.mark.parametrize("namespaces", [1, 30])
def test_converged_entries_take_one_list_of_secrets_and_one_of_records(run, kube, proxy, namespaces):
    each = [{"name": f"app-{n}", "namespace": f"{kube.namespace}-{n % namespaces}"} for n in range(60)]
    run(MODULE, **PASSWORD, each=each, create_namespace=True)
    assert not run(MODULE, **PASSWORD, each=each, kubeconfig=proxy.kubeconfig).changed
    # How many pages a list across namespaces has depends on what other tests have left.
    assert len([each for each in proxy.requests if "&continue=" not in each.path]) == 2


@pytest.mark.exhaustive
def test_a_pruned_set_across_many_namespaces_takes_a_few_requests(operate, kube, proxy):
    names = [f"{kube.namespace}-{number}" for number in range(12)]
    manifests = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in names]
    manifests += [config_map(each, metadata={"namespace": name}) for name in names for each in ("one", "two")]
    task = {"name": "wide", "prune": True}
    operate("backing_resources", **task, manifests=manifests)
    operate.only_reads("backing_resources", **task, manifests=manifests, kubeconfig=proxy.kubeconfig)
    assert len(proxy.requests) == 5

    # Someone who may list only inside the namespaces gets there too.
    user = kube.user_with([rule("configmaps", "*")], [rule("namespaces", "get list")])
    for name in names:
        subjects = [{"kind": "User", "name": user["users"][0]["name"]}]
        kube.create(
            "RoleBinding",
            "admin",
            namespace=name,
            roleRef={"kind": "ClusterRole", "name": "cluster-admin"},
            subjects=subjects,
        )
    operate.converges("backing_resources", **task, manifests=manifests[:-1], kubeconfig=user)
    assert kube.get("ConfigMap", "two", names[-1]) is None
