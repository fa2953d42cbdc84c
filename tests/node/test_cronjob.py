"""examples/cronjob, whose pods run Ansible on the node."""

import json
import shutil
import textwrap
from datetime import timedelta
from urllib.parse import urlsplit

import yaml

from plugins.module_utils._input import times
from tests.support.ansible import REPOSITORY
from tests.support.backups import VAULT, VAULT_PASSWORD
from tests.support.kube import decoded
from tests.support.leaks import assert_no_leak
from tests.support.node_workloads import relaying
from tests.support.runners import run_operation
from tools.cluster.node.handle import ADDRESS
from tools.cluster.node.services import import_image
from tools.cluster.node.stand_ins import add_ansible
from tools.cluster.waiting import wait_until

API_PORT = 6443
ANY_CERTIFICATE = {"GIT_SSL_NO_VERIFY": "true"}


def test_the_schedules_alert_renew_and_roll(project, node, repository, monkeypatch):
    def get(*what):
        return json.loads(node.kubectl("get", *what, "-ojson"))

    def run(playbook, name):
        """Start the CronJob now. The node has no kube-proxy, so the pod gets another address for the API server."""
        arguments = "create", "job", name, f"--from=cronjob/{playbook}", "-noperatorless", "--dry-run=client", "-ojson"
        job = json.loads(node.kubectl(*arguments))
        added = {"KUBERNETES_SERVICE_HOST": ADDRESS, "KUBERNETES_SERVICE_PORT": str(API_PORT), **ANY_CERTIFICATE}
        job["spec"]["template"]["spec"]["containers"][0]["env"] += [
            {"name": variable, "value": value} for variable, value in added.items()
        ]
        node.kubectl("create", "-f-", stdin=json.dumps(job))
        wait_until(lambda: get("job", name, "-noperatorless")["status"].get("conditions"), "the Job's end", timeout=240)
        status, log = (
            get("job", name, "-noperatorless")["status"],
            node.kubectl("logs", f"job/{name}", "-noperatorless"),
        )
        assert_no_leak(log, [repository.password, VAULT_PASSWORD])
        return bool(status.get("succeeded")), log

    def mounted():
        return node.kubectl("exec", "-nportal", "deployment/web", "--", "cat", "/tls/tls.crt", check=False)

    shutil.copytree(REPOSITORY / "examples/cronjob", project.folder, dirs_exist_ok=True)
    project.environment["ANSIBLE_VAULT_PASSWORD_FILE"] = str(project.write("password", VAULT_PASSWORD))
    text = (project.folder / "vars.yml").read_text().replace("nginx:1.27", "local.test/web:1")
    example, server = (
        yaml.safe_load(text),
        urlsplit(yaml.safe_load(node.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]),
    )
    add_ansible(example["schedule_image"], REPOSITORY)
    import_image("k8s.io", "local.test/web:1", ["sh", "-c", "trap exit TERM; sleep 9999 & wait"])
    with monkeypatch.context() as patch:
        earlier = times.now() - timedelta(days=300)
        patch.setattr(times, "now", lambda: earlier)
        item = {**example["certificates_items"][0], "kubeconfig": str(node.kubeconfig), "create_namespace": True}
        assert run_operation("certificate_authority", item)["changed"]

    with repository.served(ADDRESS) as url, relaying((ADDRESS, API_PORT), lambda: (server.hostname, server.port)):
        vaulted = "!vault |\n" + textwrap.indent(VAULT.encrypt(url).decode(), "  ")
        project.write("vars.yml", text.replace(example["operatorless_backup_repository"], vaulted))
        project.playbook("site", "--skip-tags=certificates", env=ANY_CERTIFICATE)
        old, (pod,) = mounted(), get("pods", "-nportal")["items"]

        has_passed, log = run("drift", "alert")
        assert (has_passed, "Secret portal/web-tls" in log) == (False, True), log
        has_passed, log = run("site", "renewal")
        assert (has_passed, "WARNING" in log.partition("PLAY")[2]) == (True, False), log
        has_passed, log = run("drift", "quiet")
        assert has_passed, log

    new = decoded(get("secret", "web-tls", "-nportal"))["tls.crt"]
    wait_until(lambda: mounted() == new != old, "the new certificate in a pod")
    assert get("pods", "-nportal")["items"][0]["metadata"]["name"] != pod["metadata"]["name"]
    assert repository.saved("portal/internal") == [decoded(get("secret", "internal", "-nportal"))]
    assert_no_leak(json.dumps(get("configmaps,cronjobs", "-noperatorless")), [repository.password, VAULT_PASSWORD])
