"""What makes the modules fast, counted instead of timed."""

import json

import pytest

from tests.support.features import SAMPLES, prepare_jobs
from tests.support.kube import rule
from tests.support.objects import config_map, crd, manifest


def requests(operate, proxy, module, **task):
    proxy.reset()
    operate(module, **task, kubeconfig=proxy.kubeconfig)
    return proxy.requests


@pytest.mark.parametrize(("module", "count"), list(zip(SAMPLES, (2, 1, 3, 2, 2, 3, 5), strict=True)))
def test_a_converged_job_reads_each_object_once(operate, kube, proxy, module, count):
    prepare_jobs(kube)
    operate(module, **SAMPLES[module].first)
    assert [request.method for request in requests(operate, proxy, module, **SAMPLES[module].first)] == ["GET"] * count


@pytest.mark.exhaustive
def test_a_thousand_objects_take_a_write_each_and_then_a_list_for_each_kind(operate, proxy):
    manifests = [config_map(f"map-{n}") if n % 2 else manifest("ServiceAccount", f"account-{n}") for n in range(1000)]
    assert len(requests(operate, proxy, "backing_resources", manifests=manifests)) == 1000 + 4
    assert len(requests(operate, proxy, "backing_resources", manifests=manifests)) == 2


@pytest.mark.parametrize(("replicas", "count"), [(3, 4), (50, 2)])
def test_unrelated_secrets_are_never_downloaded(operate, kube, proxy, replicas, count):
    bait = "dW5yZWxhdGVkIHNlY3JldA=="
    for number in range(10):
        kube.create("Secret", f"other-{number}", data={"a": bait}, metadata={"annotations": {"copy": bait}})
    first = requests(operate, proxy, "node_key_secret", name="app", replicas=replicas)
    second = requests(operate, proxy, "node_key_secret", name="app", replicas=replicas)
    assert len(second) == count
    assert not any(bait.encode() in request.response for request in first + second)


def test_a_user_who_may_not_list_reads_object_by_object(operate, kube):
    manifests = [config_map(f"map-{number}") for number in range(10)]
    operate("backing_resources", manifests=manifests)
    operate.only_reads("backing_resources", manifests=manifests, kubeconfig=kube.user_with([rule("configmaps", "get")]))


@pytest.mark.exhaustive
def test_a_crd_of_one_and_a_half_megabytes_is_applied(operate, kube):
    large = crd("Large", f"{kube.namespace}.example")
    fields = {f"field{number}": {"type": "string", "description": "x" * 1000} for number in range(1430)}
    large["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = fields
    assert len(json.dumps(large)) > 1_500_000
    operate.converges("backing_resources", manifests=[large])
