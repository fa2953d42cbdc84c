"""A chart with a hook Job, whose pods really run."""

from tests.support.charts import hook, write_chart
from tests.support.leaks import assert_no_leak
from tests.support.objects import deployment, job, manifest, pod_spec
from tools.cluster.binaries import helm_folder
from tools.cluster.node import Node
from tools.cluster.node.stand_ins import add_nginx

NAMESPACE = "charted"
IMAGE = "docker.io/library/nginx:1.28"
ENVIRONMENT = {"envFrom": [{"secretRef": {"name": "settings"}}]}


def write_the_chart(folder):
    settings = manifest("Secret", "settings", stringData={"PASSWORD": "{{ .Values.password }}"})
    greeting = [{"name": "GREETING", "value": "{{ .Values.greeting }}"}]
    web = deployment("web", image="{{ .Values.image }}", command=["sleep", "3600"], env=greeting, **ENVIRONMENT)
    web["spec"]["replicas"] = 1
    pod_spec(web)["terminationGracePeriodSeconds"] = 0
    migrate = job("migrate", IMAGE)
    script = 'test -n "$PASSWORD" && echo {{ .Values.greeting }} {{ .Release.IsUpgrade }}'
    pod_spec(migrate)["containers"][0].update(command=["sh", "-c", script], **ENVIRONMENT)
    write_chart(folder, settings, web, hook(migrate, "post-install,pre-upgrade"))


def test_it_installs_upgrades_rolls_for_our_password_rolls_back_and_is_torn_down(project):
    node, outputs = Node.current(), []
    add_nginx(IMAGE)
    write_the_chart(project.folder / "shop")
    project.environment.update(KUBECONFIG=str(node.kubeconfig), PATH=f"{helm_folder()}:{project.environment['PATH']}")

    def kubectl(*arguments):
        return node.kubectl(f"--namespace={NAMESPACE}", *arguments).strip()

    def site(greeting, rotation, image=IMAGE, *, fails=False):
        """Return what the hook has printed, and the greeting and the password that the pod has."""
        place = {"namespace": NAMESPACE, "create_namespace": True}
        ours = {**place, "name": "ours", "fields": {"password": {"generate": "password", "rotation": rotation}}}
        password = {"name": "ours", "key": "password", "path": "/password"}
        chart = {"ref": "shop", "values": {"greeting": greeting, "image": image}, "values_from": [password]}
        item = {
            **place,
            "name": "shop",
            "chart": {**chart, "on_failure": "rollback"},
            "wait_timeout": 20 if fails else 300,
        }
        variables = {"generated_secrets_items": [ours], "workloads_items": [item]}
        project.write("vars.yml", variables)
        outputs.append(project.playbook("site", "--diff", "-v", fails=fails).output)
        if fails:
            return None
        pod = kubectl("get", "pods", "-lapp=web", "-oname", "--sort-by=.metadata.creationTimestamp").split()[-1]
        return kubectl("logs", "job/migrate"), *kubectl(
            "exec", pod, "--", "sh", "-c", "echo $GREETING $PASSWORD"
        ).split()

    def our_password():
        return kubectl("get", "secret/ours", "-ogo-template={{ .data.password | base64decode }}")

    assert site("hello", 0) == ("hello false", "hello", our_password())
    first = our_password()
    assert site("again", 0) == ("again true", "again", first)
    assert site("again", 1) == ("again true", "again", our_password())
    assert our_password() != first
    assert project.playbook("site").recap()["changed"] == 0

    serving = kubectl("get", "pods", "-lapp=web", "-oname", "--sort-by=.metadata.creationTimestamp").split()[-1]
    site("broken", 1, "local.test/missing:1", fails=True)
    assert "rolled back to revision 3" in outputs[-1]
    assert kubectl("get", "deployment/web", "-ojsonpath={..image} {.status.availableReplicas}") == f"{IMAGE} 1"
    assert kubectl("get", serving, "-ojsonpath={.metadata.deletionTimestamp}{..restartCount}") == "0"
    assert kubectl("exec", serving, "--", "sh", "-c", "echo $GREETING") == "again"
    assert_no_leak("".join(outputs), [first, our_password()])

    project.playbook("teardown")
    assert kubectl("get", "deployments,jobs", "-oname") == ""
    assert kubectl("get", "secrets", "-oname").split() == [
        "secret/ours",
        "secret/ours-replaced",
        "secret/settings",
        "secret/shop-chart",
    ]
    node.kubectl("delete", "namespace", NAMESPACE, "--wait=false")
