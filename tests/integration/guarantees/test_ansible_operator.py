"""The modules behind a proxy that behaves like ansible-operator's."""

import pytest

from tests.support.backups import PASSWORD, Backups
from tests.support.features import SAMPLES, prepare_jobs
from tests.support.kube import rule
from tests.support.objects import config_map, manifest, widget
from tools.cluster.operator_proxy import OperatorProxy
from tools.cluster.waiting import wait_until


@pytest.fixture
def owner(kube):
    return widget(kube)[0]


@pytest.fixture
def operator(plane, kube, operate, owner):
    """The proxy, through which `operate` now reconciles the owner."""
    with OperatorProxy(plane) as proxy:
        operate.defaults["kubeconfig"] = proxy.kubeconfig_for(kube.get("Widget", "owner"))
        yield proxy


@pytest.mark.parametrize("module", SAMPLES)
def test_each_job_converges(operate, kube, operator, module):
    prepare_jobs(kube)
    for task in SAMPLES[module]:
        assert operate.converges(module, **task).cluster == operator.url


@pytest.mark.usefixtures("operator")
def test_only_what_was_meant_to_go_is_deleted_with_the_resource(operate, kube, owner):
    kube.put_secret("adopted", {"password": "theirs"})
    operate("generated_secret", name="adopted", fields={"password": {"generate": "password", "rotation": 1}})
    operate("generated_secret", name="safe", fields=PASSWORD, owner=owner)
    operate("node_key_secret", name="safe", replicas=6, owner=owner)
    operate("node_key_secret", name="doomed", owner=owner, delete_with_owner=True)
    operate("backing_resources", name="set", prune=True, manifests=[config_map("member")])
    everything = [*kube.list("Secret"), *kube.list("ConfigMap")]
    owned = {each["metadata"]["name"]: each["metadata"].get("ownerReferences", []) for each in everything}
    assert {"adopted-replaced", "safe-node-ids", "doomed-node-ids", "set-applyset"} <= owned.keys()
    assert {name: len(owners) for name, owners in owned.items() if owners} == {"doomed-node-key-0": 1}

    before = kube.secrets()
    kube.delete("Widget", "owner")
    wait_until(lambda: not kube.secret("doomed-node-key-0"), "garbage collection")
    assert kube.secrets() == {name: data for name, data in before.items() if name != "doomed-node-key-0"}


def test_what_is_restored_gets_no_owner(operate, kube, operator):
    backups = Backups(kube)
    backups.tasks.defaults.update(operate.defaults)
    backups.converge()
    backups.save()
    before = kube.secrets()
    for name in before:
        kube.delete("Secret", name)
    kube.delete("ConfigMap", "juno-node-ids")
    backups.restore()
    restored = [*kube.list("Secret"), kube.get("ConfigMap", "juno-node-ids")]
    assert (kube.secrets(), [each for each in restored if "ownerReferences" in each["metadata"]]) == (before, [])


def test_a_cache_that_lags_hides_no_edit_and_no_deletion(operate, kube, operator):
    role = manifest("Role", "a,b=c\\d", "rbac.authorization.k8s.io/v1")
    task = {"manifests": [role, *(config_map(f"map-{number}") for number in range(6))]}
    for _ in range(2):
        operate("backing_resources", **task)
        operate("generated_secret", name="app", fields=PASSWORD)
    operator.lags = True
    kube.patch("ConfigMap", "map-0", {"data": {"key": "edited"}})
    kube.delete("Secret", "app")
    changes = {name for name, action in operate("backing_resources", **task).actions.items() if action != "unchanged"}
    assert changes == {"ConfigMap map-0"}
    operate.fails("generated_secret", "is lost", name="app", fields=PASSWORD)


def test_lists_from_the_cache_end_and_need_not_be_tables(operate, operator):
    operate.converges("node_key_secret", name="app", replicas=6, kubeconfig=None, host=operator.url)


def test_an_operator_that_may_not_list_reads_by_name(operate, kube, owner):
    kube.user_with([rule("secrets configmaps", "get create")])
    with OperatorProxy(kube.plane, user=f"{kube.namespace}-0", groups=()) as proxy:
        kubeconfig = proxy.kubeconfig_for(kube.get("Widget", "owner"))
        operate.converges("generated_secret", name="app", fields=PASSWORD, kubeconfig=kubeconfig)


def test_a_password_in_the_address_is_still_refused_and_not_shown(operate, operator):
    host = operator.url.replace("//", "//user:hunter2@")
    result = operate.fails("agent_token", "must have the form", name="app", kubeconfig=None, host=host)
    assert ("hunter2" in str(result), operator.requests) == (False, [])
