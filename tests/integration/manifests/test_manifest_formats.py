"""Manifests as other tools write and read them."""

import json

import pytest
import yaml

from tests.support.objects import config_map, deployment, manifest, workload_spec

MODULE = "backing_resources"
SET = {"name": "shop", "prune": True}


def job(name, **metadata):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "app:1"}]}
    return manifest("Job", name, "batch/v1", metadata=metadata, spec={"suspend": True, "template": {"spec": pod}})


def unnamed(body, prefix):
    return {**body, "metadata": {"generateName": prefix}}


@pytest.mark.parametrize(
    "nothing",
    [
        "# kind: A\n---\n# kind: B\n",
        "---\n",
        "null",
        "{}",
        "[]",
        "kind: List\nitems: []",
        {"kind": "List", "items": []},
    ],
)
def test_prune_refuses_a_source_without_objects(operate, kube, nothing):
    operate(MODULE, **SET, manifests=[config_map("old")])
    operate.fails(MODULE, "manifests[1]: it is empty", **SET, manifests=[config_map("new"), nothing])
    assert kube.get("ConfigMap", "old")
    operate(MODULE, manifests=[nothing])


def test_helms_hooks_for_delete_rollback_and_test_are_skipped(operate, kube):
    skipped = {"a": "pre-delete", "b": "post-delete, Pre-Rollback", "c": "test", "d": "test-success,post-rollback"}
    applied = {"e": "pre-install", "f": "pre-delete, post-upgrade", "g": "crd-install"}
    jobs = [job(name, annotations={"helm.sh/hook": hooks}) for name, hooks in {**skipped, **applied}.items()]
    result = operate(MODULE, **SET, manifests=[yaml.safe_dump_all(jobs)])
    assert kube.versions("Job").keys() == applied.keys()
    assert all(f"Job {name} was skipped" in result.warning for name in skipped)
    assert "pre-delete" in result.warning


@pytest.mark.parametrize(
    "spec",
    [
        "{a: !!binary aGVsbG8=, !!binary aGk=: !!binary '', b: !!binary MTIz}",
        "\n  a: !!binary |\n    xbzDs8WC\n    xIc=",
        "{a: &a {p: 1, q: 1}, before: {p: 2, <<: *a}, after: {<<: *a, p: 2}}",
        "{list: {<<: [{p: 1}, {p: 2, q: 2}]}, twice: {<<: {p: 1}, <<: {p: 2}}, none: {<<: []}}",
        "{quoted: {'<<': {p: 1}}, text: {!!str <<: {p: 1}}, tagged: {!!merge <<: {p: 1}}}",
        "{a: 1, b: {c: [2]}, a: 1, b: {c: [2]}}",
    ],
)
def test_yaml_means_what_it_does_to_kubectl(operate, kube, spec):
    text = f"apiVersion: test.example/v1\nkind: Widget\nmetadata: {{name: one}}\nspec: {spec}\n"
    theirs = json.loads(
        kube.plane.kubectl("create", "--dry-run=client", "--validate=false", "-ojson", "-f-", stdin=text)
    )
    operate(MODULE, manifests=[text])
    assert kube.get("Widget", "one")["spec"] == theirs["spec"]


def test_generate_name_gives_a_name_that_changes_only_with_the_manifest(run, kube):
    first = unnamed(job(""), "migrate-")
    run.converges(MODULE, **SET, manifests=[first, unnamed(job(""), "x" * 70)])
    before, long = kube.versions("Job")
    assert (before.startswith("migrate-"), len(long)) == (True, 63)
    assert f"Job {before}" in run(MODULE, **SET, manifests=[yaml.safe_dump(first)], check_mode=True).actions

    first["spec"]["backoffLimit"] = 1
    actions = run(MODULE, **SET, manifests=[first]).actions
    assert (actions[f"Job {before}"], list(actions.values()).count("created")) == ("deleted", 1)


def test_a_secrets_generated_name_says_nothing_of_its_values(operate, kube):
    for password in "one", "two":
        operate.converges(MODULE, manifests=[unnamed(manifest("Secret", "", stringData={"a": password}), "app-")])
    assert list(kube.secrets().values()) == [{"a": "two"}]


PORTS = [{"name": "http", "containerPort": 80}, {"name": "metrics", "containerPort": 80, "protocol": "TCP"}]
POD = {"containers": [{"name": "main", "image": "app:1"}], "initContainers": [{"name": "side", "ports": PORTS}]}


@pytest.mark.parametrize(
    "body",
    [
        deployment("web", ports=PORTS),
        manifest("CronJob", "web", "batch/v1", spec={"jobTemplate": {"spec": {"template": {"spec": POD}}}}),
        manifest("Service", "web", spec={"ports": [{"name": "http", "port": 80}, {"name": "metrics", "port": 80}]}),
    ],
    ids=lambda body: body["kind"],
)
def test_one_port_under_two_names_is_explained(operate, kube, body):
    words = (f"{body['kind']} web", "80/TCP", "ports[0] (http)", "ports[1] (metrics)", "keep one")
    operate.fails(MODULE, *words, manifests=[body, config_map("other")])
    assert kube.get("ConfigMap", "other")
    operate(MODULE, manifests=[body], state="absent")


def test_a_port_may_repeat_in_another_protocol_container_or_kind(operate):
    body = deployment("web", ports=[PORTS[0], {**PORTS[1], "protocol": "UDP"}])
    body["spec"]["template"]["spec"]["containers"].append({"name": "side", "image": "app:1", "ports": PORTS[1:]})
    custom = manifest("Widget", "web", "test.example/v1", spec=workload_spec("web", ports=PORTS))
    operate(MODULE, manifests=[body, custom])
