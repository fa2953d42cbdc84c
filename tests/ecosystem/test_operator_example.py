"""examples/operator, run by ansible-runner with what ansible-operator would give it."""

import json
import shutil
import sys
from itertools import count

import yaml

from tests.support.ansible import REPOSITORY
from tools.cluster.operator_proxy import OperatorProxy
from tools.cluster.waiting import wait_until

EXAMPLE = REPOSITORY / "examples/operator"


def example(name):
    return yaml.safe_load((EXAMPLE / name).read_text())


class Reconciler:
    """A Project's root is laid out as ansible-runner's private data folder."""

    def __init__(self, project, proxy):
        self._project, self._proxy, self._numbers = project, proxy, count(1)
        (self.watch,) = example("watches.yaml")
        shutil.copytree(EXAMPLE, project.folder, dirs_exist_ok=True)
        host = f"localhost ansible_connection=local ansible_python_interpreter={sys.executable}"
        project.write("../inventory/hosts", host)

    def run(self, playbook, resource):
        project = self._project
        kubeconfig = str(project.write("../kubeconfig", self._proxy.kubeconfig_for(resource)))
        meta = {key: resource["metadata"][key] for key in ("name", "namespace")}
        variables = {**resource["spec"], "ansible_operator_meta": meta, **self.watch["vars"]}
        project.write("../env/extravars", json.dumps(variables))
        project.write("../env/envvars", json.dumps({"K8S_AUTH_KUBECONFIG": kubeconfig, "KUBECONFIG": kubeconfig}))
        job = "-p", project.folder / playbook, "-i", next(self._numbers), "-vv"
        return project.command("ansible-runner", "run", project.root, *job).output


def test_the_operator_keeps_keys_that_outlive_its_resource(project, kube):
    kube.add(example("crd.yml"))
    kube.user_with([], example("role.yml")["rules"])
    path = f"/apis/chain.example.org/v1/namespaces/{kube.namespace}/fullnodes"
    wait_until(lambda: kube.request("GET", path, absent_is_fine=True), "FullNode to be served")
    wanted = {"apiVersion": "chain.example.org/v1", "kind": "FullNode", "metadata": {"name": "juno"}}
    resource = kube.request("POST", path, {**wanted, "spec": {"replicas": 2}})

    with OperatorProxy(kube.plane, user=f"{kube.namespace}-0", groups=()) as proxy:
        reconciler = Reconciler(project, proxy)
        log = reconciler.run(reconciler.watch["playbook"], resource)
        secrets = kube.secrets()
        assert secrets.keys() == {"juno-node-key-0", "juno-node-key-1", "juno-rpc"}
        assert secrets["juno-rpc"]["password"] not in log
        assert kube.get("ConfigMap", "juno-peers")["data"].keys() == {"juno-0", "juno-1"}
        assert "SecretCreated" in {event["reason"] for event in kube.list("Event")}

        mark = kube.plane.audit_mark()
        reconciler.run(reconciler.watch["playbook"], resource)
        assert kube.writes_since(mark) == []

        reconciler.run(reconciler.watch["finalizer"]["playbook"], resource)

    left = [*kube.list("Secret"), *kube.list("ConfigMap")]
    assert [each["metadata"]["name"] for each in left if "ownerReferences" in each["metadata"]] == []
    assert (kube.secrets(), kube.get("ConfigMap", "juno-peers")) == (secrets, None)
    assert kube.get("ConfigMap", "juno-node-ids")
