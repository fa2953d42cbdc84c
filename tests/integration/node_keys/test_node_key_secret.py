import base64
import json
from functools import partial

import pytest

from tests.support.kube import rule
from tests.support.objects import node_key

MODULE = "node_key_secret"
KEY = "node_key.json"


def ids(result):
    return [node["node_id"] for node in result.nodes]


@pytest.mark.quick_as_a_module
def test_makes_one_immutable_secret_for_each_replica_and_records_them(run, kube):
    result = run.converges(MODULE, name="juno", replicas=2, start=5)

    assert result.actions == dict.fromkeys(
        ["Secret juno-node-key-5", "Secret juno-node-key-6", "ConfigMap juno-node-ids"], "created"
    )
    assert kube.get("ConfigMap", "juno-node-ids")["data"] == {node["secret"]: node["node_id"] for node in result.nodes}
    assert kube.get("Secret", "juno-node-key-5")["immutable"] is True
    assert len(kube.secret("juno-node-key-5")[KEY]) == 148
    assert result.persistent_peers == ",".join(
        f"{node_id}@juno-p2p-{ordinal}.{kube.namespace}.svc.cluster.local:26656"
        for ordinal, node_id in zip((5, 6), ids(result), strict=True)
    )
    assert result.cluster == kube.plane.url


def test_check_mode_knows_only_the_ids_that_it_need_not_generate(run):
    key, node_id = node_key()
    result = run(MODULE, check_mode=True, name="juno", replicas=2, import_keys={0: key})
    assert (ids(result), result.persistent_peers) == ([node_id, None], None)


def test_imports_keys_as_text_or_mapping_and_agrees_with_openssl(run, kube):
    (first, first_id), (second, second_id) = node_key(), node_key()
    pretty = "\ufeff" + json.dumps(json.loads(first), indent=2).replace("\n", "\r\n")
    result = run.converges(MODULE, name="juno", replicas=2, import_keys={0: pretty, 1: json.loads(second)})
    assert ids(result) == [first_id, second_id]
    assert kube.secret("juno-node-key-0") == {KEY: first}


def test_scaling_down_and_up_keeps_the_keys(run, kube):
    before = run(MODULE, name="juno", replicas=3)
    assert ids(run.only_reads(MODULE, name="juno", replicas=1)) == ids(before)[:1]
    assert len(kube.secrets()) == 3
    assert ids(run(MODULE, name="juno", replicas=4))[:3] == ids(before)


def test_a_lost_key_fails_until_it_is_imported(run, kube):
    first = run(MODULE, name="juno", replicas=2, reveal=True, no_log=True)
    kube.delete("Secret", "juno-node-key-1")

    failure = run.fails(MODULE, "juno-node-key-1", ids(first)[1], "lost", name="juno", replicas=3)
    assert (failure.changed, list(kube.secrets())) == (False, ["juno-node-key-0"])
    run.fails(MODULE, "the record says", name="juno", replicas=2, import_keys={1: node_key()[0]})
    assert ids(run(MODULE, name="juno", replicas=2, import_keys=first.revealed)) == ids(first)


def test_on_lost_gives_up_a_recorded_id_but_never_a_pinned_one(run, kube):
    old = ids(run(MODULE, name="juno"))[0]
    kube.delete("Secret", "juno-node-key-0")
    run.fails(MODULE, "pinned", old, name="juno", on_lost="generate", node_ids={0: old})
    new = ids(run.converges(MODULE, name="juno", on_lost="generate"))[0]
    assert kube.get("ConfigMap", "juno-node-ids")["data"] == {"juno-node-key-0": new}
    assert new != old


@pytest.mark.exhaustive
def test_pinned_ids_outlive_the_namespace(operate, kube):
    pins = dict(enumerate(ids(operate(MODULE, name="juno", replicas=2))))
    kube.delete_namespace()
    operate.fails(MODULE, *pins.values(), name="juno", replicas=2, node_ids=pins, create_namespace=True)
    assert kube.get("Namespace", kube.namespace) is None


def with_wrong_public_half():
    first, second = (base64.b64decode(json.loads(node_key()[0])["priv_key"]["value"]) for _ in range(2))
    value = base64.b64encode(first[:32] + second[32:]).decode()
    return json.dumps({"priv_key": {"type": "tendermint/PrivKeyEd25519", "value": value}})


@pytest.mark.parametrize(
    ("make", "cause"), [(partial(str, "junk"), "not JSON"), (with_wrong_public_half, "public half")]
)
def test_a_corrupt_key_fails_before_anything_is_written(run, kube, make, cause):
    content = make()
    kube.put_secret("juno-node-key-1", {KEY: content})
    run.fails(MODULE, "juno-node-key-1", "corrupt", cause, name="juno", replicas=2, on_lost="generate")
    assert kube.secrets() == {"juno-node-key-1": {KEY: content}}


def test_one_key_in_two_replicas_fails_naming_both(run, kube):
    key, node_id = node_key()
    for ordinal in 0, 1:
        kube.put_secret(f"juno-node-key-{ordinal}", {KEY: key})
    assert not run.fails(MODULE, "juno-node-key-0 and juno-node-key-1", node_id, name="juno", replicas=3).changed


def test_a_live_key_is_replaced_by_neither_an_import_nor_a_pin(run, kube):
    live = ids(run(MODULE, name="juno"))[0]
    before, (key, other) = kube.secrets(), node_key()
    run.fails(MODULE, live, other, name="juno", import_keys={0: key})
    run.fails(MODULE, live, other, name="juno", node_ids={0: other})
    assert kube.secrets() == before


def test_an_empty_secret_is_filled_unless_it_is_immutable(run, kube):
    kube.put_secret("open-node-key-0", {"note": "stays"})
    kube.put_secret("shut-node-key-0", {}, immutable=True)
    run.converges(MODULE, name="open")
    assert kube.secret("open-node-key-0").keys() == {"note", KEY}
    run.fails(MODULE, "immutable", "delete it", name="shut", replicas=2)
    assert kube.secret("shut-node-key-1") is None


def test_a_key_that_is_being_deleted_is_not_adopted(run, kube):
    kube.put_secret("juno-node-key-0", {KEY: node_key()[0]}, metadata={"finalizers": ["test.example/hold"]})
    kube.delete("Secret", "juno-node-key-0")
    run.fails(MODULE, "being deleted", name="juno")
    assert kube.get("ConfigMap", "juno-node-ids") is None


def test_a_reader_without_permission_generates_nothing(run, kube):
    user = kube.user_with([rule("secrets", "create"), rule("configmaps", "get create")])
    run.fails(MODULE, "forbidden", 'cannot get resource "secrets"', name="juno", replicas=6, kubeconfig=user)
    assert kube.secrets() == {}


def test_labels_follow_the_task_and_other_peoples_stay(run, kube):
    run(MODULE, name="juno", labels={"old": "1"}, annotations={"old": "1"})
    kube.patch("Secret", "juno-node-key-0", {"metadata": {"labels": {"theirs": "1"}}})
    run.converges(MODULE, name="juno", labels={"new": "1"})
    metadata = kube.get("Secret", "juno-node-key-0")["metadata"]
    assert {"theirs", "new"} <= metadata["labels"].keys()
    assert "old" not in {**metadata["labels"], **metadata["annotations"]}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": "Juno!"}, "'Juno!' is not valid"),
        ({"name": "a/../../secrets"}, "is not valid"),
        ({"namespace": "a/b"}, "the namespace 'a/b'"),
        ({"replicas": -1}, "replicas must be a whole number"),
        ({"replicas": 10**9}, "5,000"),
        ({"replicas": "three"}, "replicas"),
        ({"node_ids": {0: "abc"}}, "40 hexadecimal"),
        ({"import_keys": {"first": "{}"}}, "ordinal"),
        ({"import_keys": {0: "{}"}}, "import_keys[0]"),
        ({"peer_address": "{name.__class__}:1"}, "peer_address"),
        ({"peer_address": "a:1,evil:2"}, "peer_address"),
        ({"labels": {"a": "b,c=d"}}, "label a"),
        ({"labels": {"a": 1}}, "quote it"),
        ({"delete_with_owner": True}, "needs owner"),
        ({"owner": True}, "owner takes mappings"),
        ({"reveal": True}, "no_log"),
        ({"replica": 2}, "replica"),
        ({"namespace": "nowhere"}, "set create_namespace"),
    ],
)
def test_bad_input_gets_one_clear_message(operate, kube, options, cause):
    result = operate.fails(MODULE, cause, **{"name": "juno", **options})
    assert ("\n" in result.msg, result.changed, kube.secrets()) == (False, False, {})
