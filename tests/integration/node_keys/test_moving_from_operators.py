"""docs/guides/moving.md, on objects laid out as cosmos-operator v0.25 and scylla-operator 1.15 leave them."""

import json

import pytest

from tests.support.kube import rule
from tests.support.objects import node_key, widget

MODULE, KEY = "node_key_secret", "node_key.json"
OPERATORS = {"labels": {"app.kubernetes.io/created-by": "cosmos-operator", "app.kubernetes.io/name": "juno"}}


def run_node_with(kube, ordinal, key):
    kube.create("ConfigMap", f"juno-{ordinal}", metadata=OPERATORS, data={KEY: key, "app-overlay.toml": ""})


def leave_secret(kube, ordinal, key):
    kube.put_secret(f"juno-node-key-{ordinal}", {KEY: key}, immutable=True, metadata=OPERATORS)


@pytest.mark.parametrize("verbs", ["get list create patch", "get create patch"])
def test_a_stale_secret_stops_the_run_until_the_live_key_is_imported(operate, kube, verbs):
    (stale, _), (live, live_id), (same, _) = node_key(), node_key(), node_key()
    for ordinal, (in_secret, in_config_map) in enumerate([(stale, live), (same, same)]):
        leave_secret(kube, ordinal, in_secret)
        run_node_with(kube, ordinal, in_config_map)
    task = {"name": "juno", "replicas": 2, "kubeconfig": kube.user_with([rule("secrets configmaps", verbs)])}

    for check_mode in True, False:
        words = f"ConfigMap {kube.namespace}/juno-0 holds the key of {live_id}"
        result = operate.fails(MODULE, words, **task, check_mode=check_mode)
        assert not result.changed
        assert json.loads(live)["priv_key"]["value"] not in json.dumps(result)

    operate.fails(MODULE, "never replaced", **task, import_keys={0: live})
    kube.delete("Secret", "juno-node-key-0")
    result = operate.converges(MODULE, **task, import_keys={0: live})
    assert (result.nodes[0]["node_id"], result.warning) == (live_id, "")


def test_no_key_is_generated_for_a_node_that_has_one(operate, kube):
    live, live_id = node_key()
    run_node_with(kube, 0, live)
    run_node_with(kube, 1, "not a key")
    for check_mode in True, False:
        assert not operate.fails(MODULE, live_id, "import_keys", name="juno", replicas=2, check_mode=check_mode).changed


def test_config_maps_that_may_not_be_read_are_passed_over(operate, kube):
    leave_secret(kube, 0, node_key()[0])
    operate(MODULE, name="juno")
    run_node_with(kube, 0, node_key()[0])
    user = kube.user_with([rule("secrets", "get"), rule("configmaps", "get", resourceNames=["juno-node-ids"])])
    assert not operate.only_reads(MODULE, name="juno", kubeconfig=user).warning


def test_the_operators_secrets_cost_one_more_request(operate, kube, proxy):
    for ordinal in range(6):
        leave_secret(kube, ordinal, node_key()[0])
    operate(MODULE, name="juno", replicas=6)
    operate.only_reads(MODULE, name="juno", replicas=6, kubeconfig=proxy.kubeconfig)
    assert len(proxy.requests) == 2 + 1


def test_a_token_is_freed_from_its_datacenter_and_not_from_the_cluster_above(operate, kube):
    cluster, above = widget(kube, kube.namespace, "ClusterWidget")
    datacenter, reference = widget(kube, "events", metadata={"ownerReferences": [above]})
    kube.put_secret(
        "events-auth-token", {"auth-token.yaml": "auth_token: a"}, metadata={"ownerReferences": [reference]}
    )
    item = {"name": "events", "namespace": kube.namespace}
    task = {"namespace": None}
    operate.fails("release_secrets", "controlled by Widget events", agent_tokens=[{**item, "owner": cluster}], **task)
    operate("release_secrets", agent_tokens=[{**item, "owner": datacenter}], **task)
    assert "ownerReferences" not in kube.get("Secret", "events-auth-token")["metadata"]
