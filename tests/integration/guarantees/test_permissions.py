"""Each module runs under the table in docs/reference/permissions.md, and needs all of it."""

import re
import uuid

import pytest

from tests.support.ansible import REPOSITORY
from tests.support.backups import Backups
from tests.support.features import SAMPLES, prepare_jobs
from tests.support.kube import Kube, rule
from tests.support.objects import widget, workload_spec
from tests.support.runners import MODULES, Tasks, run_operation

ROWS = re.findall(
    r"^\| `(\w+)` \| (\w+) \| (.+) \| (.+) \|$",
    (REPOSITORY / "docs/reference/permissions.md").read_text(),
    re.MULTILINE,
)


def documented(module):
    return {
        (group.replace("core", ""), resource, verb)
        for name, group, resources, verbs in ROWS
        for resource in resources.split(", ")
        for verb in verbs.split(", ")
        if name == module
    }


def first_error(plane, module, grants):
    kube = Kube(plane, f"p{uuid.uuid4().hex[:10]}")
    kube.create("Namespace", kube.namespace)
    prepare_jobs(kube)
    user = kube.user_with([rule(resource, verb, group) for group, resource, verb in grants])
    first, update = SAMPLES[module]
    steps = [first, update, {**update, "labels": {"another": "label"}}]
    steps += [] if module == "node_key_secret" else [{**update, "state": "absent"}]
    results = (Tasks(run_operation, kube).attempt(module, **step, kubeconfig=user) for step in steps)
    return next((result.msg for result in results if result.get("failed")), "")


@pytest.mark.exhaustive
@pytest.mark.parametrize("module", MODULES)
def test_the_documented_permissions_are_enough_and_each_is_needed(plane, module):
    grants, trial = documented(module), first_error if module in SAMPLES else first_error_of_keeping
    assert trial(plane, module, grants) == ""
    for grant in grants:
        assert "forbidden" in trial(plane, module, grants - {grant}), grant


def first_error_of_keeping(plane, module, grants):
    kube = Kube(plane, f"p{uuid.uuid4().hex[:10]}")
    kube.create("Namespace", kube.namespace)
    backups = Backups(kube)
    backups.converge()
    backups.save()
    user = kube.user_with([rule(resource, verb, group) for group, resource, verb in grants])

    def attempt():
        return backups.attempt(module, None, kubeconfig=user, **({"path": None} if module == "release_secrets" else {}))

    owner = {**widget(kube)[1], "controller": False}
    kube.patch("Secret", "database", {"data": {"salt": None}, "metadata": {"ownerReferences": [owner]}})
    kube.patch("ConfigMap", "juno-node-ids", {"data": {"juno-node-key-1": None}})
    first = attempt()
    kube.delete("Secret", "events-auth-token")
    kube.delete("ConfigMap", "juno-node-ids")
    return first.get("msg") or attempt().get("msg", "")


def test_the_options_that_need_more(operate, kube):
    owner, _ = widget(kube)
    kube.create("Deployment", "web", spec={"replicas": 0, **workload_spec("web")})
    rules = [
        rule("secrets serviceaccounts", "get create patch"),
        rule("deployments", "get patch", "apps"),
        rule("widgets", "get", "test.example"),
        rule("widgets/status", "patch", "test.example"),
        rule("events", "create"),
    ]
    cluster_rules = [
        rule("namespaces", "get create"),
        rule("clusterrolebindings", "get create patch delete", "rbac.authorization.k8s.io"),
        rule("clusterroles", "bind", "rbac.authorization.k8s.io", resourceNames=["view", "edit"]),
    ]
    common = {"kubeconfig": kube.user_with(rules, cluster_rules), "owner": owner, "create_namespace": True}
    assert not operate("agent_token", name="app", restart=[{"kind": "Deployment", "name": "web"}], **common).warning
    for role in "view", "edit":
        assert operate("backing_resources", installer_role=role, **common).changed
