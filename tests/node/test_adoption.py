"""Workloads that Helm and kubectl have started are adopted, and their real pods stay until what they read changes."""

import json
import time

from tests.support.charts import write_chart
from tests.support.logins import running
from tests.support.objects import manifest, pod_spec
from tools.cluster.binaries import helm_folder
from tools.cluster.node import Node
from tools.cluster.node.stand_ins import add_nginx

NAMESPACE = "adopted"
IMAGE = "docker.io/library/nginx:1.28"
NAMES = ("charted", "plain", "restarted", "stale")


def sleeper(name):
    """Return a Deployment that reads the Secret of its own name."""
    body = running(name, name)
    pod_spec(body)["containers"][0].update(image=IMAGE, command=["sleep", "3600"])
    pod_spec(body)["terminationGracePeriodSeconds"] = 0
    return body


def test_pods_stay_unless_their_secret_is_newer_and_roll_once_when_it_changes(project):
    node = Node.current()
    add_nginx(IMAGE)
    project.environment.update(KUBECONFIG=str(node.kubeconfig), PATH=f"{helm_folder()}:{project.environment['PATH']}")

    def kubectl(*arguments):
        return node.kubectl(f"--namespace={NAMESPACE}", *arguments).strip()

    def revisions():
        """Return how often each has been rolled out, and the password that its pod has."""
        found = {}
        for name in NAMES:
            kubectl("rollout", "status", f"deployment/{name}")
            pod = kubectl("get", "pods", f"-lapp={name}", "-oname", "--sort-by=.metadata.creationTimestamp").split()[-1]
            count = len(kubectl("get", "replicasets", f"-lapp={name}", "-oname").split())
            found[name] = count, kubectl("exec", pod, "--", "sh", "-c", "echo $PASSWORD")
        return found

    def change_password(name, text):
        kubectl("patch", "secret", name, "-p", json.dumps({"stringData": {"PASSWORD": text}}))

    def run(playbook):
        return project.playbook(playbook, "-e@imported/charted.yml").summary

    node.kubectl("create", "namespace", NAMESPACE)
    for name in NAMES:
        kubectl("create", "secret", "generic", name, "--from-literal=PASSWORD=first")
    kubectl("apply", "-f", str(project.write("all.yml", manifest("List", "", items=list(map(sleeper, NAMES[1:]))))))
    chart = write_chart(project.folder / "chart", sleeper("charted"))
    project.command(helm_folder() / "helm", "install", "charted", chart, "--namespace", NAMESPACE)
    assert set(revisions().values()) == {(1, "first")}
    # The server's times are whole seconds.
    time.sleep(1)
    change_password("stale", "second")

    restart = [{"kind": "Deployment", "name": "restarted"}]
    variables = {
        "operatorless_connection": {"namespace": NAMESPACE},
        "operatorless_import_namespaces": [NAMESPACE],
        "generated_secrets_items": [
            {"name": "restarted", "fields": {"PASSWORD": {"generate": "password"}}, "restart": restart}
        ],
        "workloads_items": [{"name": name, "manifests": [sleeper(name)]} for name in ("plain", "stale")],
    }
    project.write("vars.yml", variables)
    project.playbook("import")
    reason = "it gets its first checksum of Secret stale, which may have changed since its pods started"
    assert [line for line in run("plan") if "would roll" in line] == [
        f"would roll Deployment {NAMESPACE}/stale: {reason}"
    ]
    run("site")
    assert revisions() == {**dict.fromkeys(NAMES, (1, "first")), "stale": (2, "second")}

    for name in NAMES[:3]:
        change_password(name, "second")
    run("site")
    run("drift")
    assert revisions() == dict.fromkeys(NAMES, (2, "second"))
