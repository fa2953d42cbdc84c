"""One inventory host for each cluster, on the example inventory."""

import json
import re
import shutil
import socket

import pytest
import yaml

from tests.support.ansible import REPOSITORY
from tests.support.backups import VAULT_PASSWORD, secrets_in
from tests.support.certificates import verifies
from tests.support.kube import Kube, decoded
from tests.support.leaks import assert_no_leak, credentials_in
from tests.support.logins import serving, shop
from tests.support.objects import config_map
from tools.cluster.control_plane import MASTERS, ControlPlane
from tools.cluster.kubectl import Kubectl, KubectlError


def kinds_it_cannot_list(plane, token, project):
    """Argo CD's cache lists every kind in the namespace, and stops at the first that is refused."""
    kubeconfig = plane.kubeconfig_for("argocd")
    kubeconfig["users"][0]["user"] = {"token": token}
    kubectl = Kubectl(plane.bin, project.write("argocd", kubeconfig))
    kinds = kubectl("api-resources", "--namespaced", "--verbs=list,watch", "--output=name").split()
    try:
        kubectl("get", ",".join(kinds), "--namespace=chain")
    except KubectlError as error:
        return re.findall(r'cannot list resource "(\w+)"', str(error)) or [error]
    return []


@pytest.mark.exhaustive
def test_each_host_converges_its_own_cluster_and_an_unreachable_one_fails_alone(project, plane, tmp_path):
    shutil.copytree(REPOSITORY / "examples/fleet", project.folder, dirs_exist_ok=True)
    with ControlPlane(tmp_path / "second") as second, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        planes = {"europe": plane, "america": second}
        kubeconfigs = {host: each.kubeconfig_for(host, MASTERS) for host, each in planes.items()}
        kubeconfigs["asia"] = plane.kubeconfig_for("asia", MASTERS, f"https://127.0.0.1:{closed.getsockname()[1]}")
        kubeconfigs["hub"] = second.kubeconfig_for("hub", MASTERS)
        for host, kubeconfig in kubeconfigs.items():
            project.write(f"kubeconfigs/{host}", kubeconfig)
        project.write(
            "host_vars/asia.yml", {"operatorless_connection": {"kubeconfig": "kubeconfigs/asia", "retry_timeout": 1}}
        )
        marks = {host: each.audit_mark() for host, each in planes.items()}

        run = project.command("ansible-playbook", "operatorless.k8s.site", "-iinventory.yml", "-vvv", fails=True)

        assert [run.recap(host)["failed"] for host in (*kubeconfigs, "pki")] == [0, 0, 1, 1, 0], run.output
        assert [each["name"] for each in run.report["hub"]["cluster_access"] if each["failed"]] == ["asia"] * 2
        assert "Using module file" not in run.output
        assert "cannot reach" in next(iter(run.report["asia"].values()))[0]["errors"][0]
        for host, each in planes.items():
            kube, (report,) = Kube(each, "chain"), run.report[host]["cosmos_nodes"]
            assert {event["user"]["username"] for event in kube.requests_since(marks[host])} - {"hub"} == {host}
            assert report["cluster"] == each.url
            assert kube.get("ConfigMap", "juno-node-ids")["data"] == {
                n["secret"]: n["node_id"] for n in report["nodes"]
            }
        assert [len(run.report[host]["cosmos_nodes"][0]["nodes"]) for host in planes] == [5, 2]
        hub = Kube(second)
        for host, each in planes.items():
            assert Kube(each, "chain").secret("sessions") == hub.secret("sessions", "pki")
            assert verifies(Kube(each, "chain").secret("gateway-tls")["tls.crt"], hub.secret("fleet", "pki")["tls.crt"])
            argo, flux = (hub.secret(f"{host}-kubeconfig", namespace) for namespace in ("argocd", "flux-system"))
            assert (argo["name"], argo["server"], argo["namespaces"]) == (host, each.url, "chain")
            assert "juno-node-ids" in Kubectl(each.bin, project.write("flux", flux["value"]))("get", "cm", "-nchain")
            assert kinds_it_cannot_list(each, json.loads(argo["config"])["bearerToken"], project) == []
            tokens = [json.loads(argo["config"])["bearerToken"], *credentials_in(yaml.safe_load(flux["value"]))]
            assert_no_leak(run.output, [*(token[-60:] for token in tokens), *credentials_in(kubeconfigs[host])])
        assert_no_leak(run.output, [*credentials_in(kubeconfigs["hub"]), hub.secret("fleet", "pki")["tls.key"]])


def roles_run_on(host, run):
    tasks = re.findall(r"^TASK \[operatorless\.k8s\.(\w+) :(.*?)(?=^TASK )", run.output, re.DOTALL | re.MULTILINE)
    return list(dict.fromkeys(role for role, results in tasks if f"[{host}]" in results))


def write_hosts_that_end_tasks_together(project, plane, hosts):
    shared = {"ansible_connection": "local", "operatorless_connection": {"kubeconfig": str(plane.kubeconfig)}}
    project.write("inventory.yml", {"operatorless": {"hosts": hosts, "vars": shared}})
    # Ansible then finds the includes of both hosts at one look, as it does by chance on a busy machine.
    (project.root / "ansible.cfg").write_text("[defaults]\ninternal_poll_interval = 0.2\n")


@pytest.mark.exhaustive
def test_hosts_with_different_roles_each_keep_the_order(project, plane, kube):
    roles = {"europe": ["installer", "cosmos_nodes", "workloads"], "asia": ["installer", "scylla_agent", "workloads"]}
    options = {"cosmos_nodes": {"replicas": 1}, "scylla_agent": {}}

    def item(host, role):
        name = f"{host}-{role}".replace("_", "-")
        return {"name": name, "namespace": kube.namespace, **options.get(role, {"manifests": [config_map(name)]})}

    hosts = {host: {f"{role}_items": [item(host, role)] for role in listed} for host, listed in roles.items()}
    write_hosts_that_end_tasks_together(project, plane, hosts)
    project.write("vars.yml", {"operatorless_teardown_secrets": True})

    runs = {name: project.playbook(name, "-iinventory.yml") for name in ("site", "drift", "teardown")}

    assert {name: {host: roles_run_on(host, run) for host in roles} for name, run in runs.items()} == {
        "site": roles,
        "drift": roles,
        "teardown": {host: listed[::-1] for host, listed in roles.items()},
    }


def saved_by(host, project):
    return secrets_in((project.folder / f"backups/{host}.vault").read_bytes())


@pytest.mark.exhaustive
def test_hosts_with_different_roles_each_back_up_what_the_run_has_made(project, plane, kube):
    here = {"namespace": kube.namespace}
    hosts = {
        "europe": {"cosmos_nodes_items": [{**here, "name": "europe", "replicas": 1}]},
        "asia": {"scylla_agent_items": [{**here, "name": "asia"}]},
    }
    write_hosts_that_end_tasks_together(project, plane, hosts)
    project.write("vars.yml", {"operatorless_auto_backup": True})
    project.write("password", VAULT_PASSWORD)

    project.playbook("site", "-iinventory.yml", "--vault-password-file=password")

    assert {host: list(saved_by(host, project)) for host in hosts} == {
        "europe": [f"{kube.namespace}/europe-node-key-0"],
        "asia": [f"{kube.namespace}/asia-auth-token"],
    }


@pytest.mark.exhaustive
def test_hosts_with_different_roles_rotate_their_logins_at_once_and_then_back_them_up(project, plane, kube):
    kubes = {"europe": kube, "asia": Kube(plane, f"{kube.namespace}-asia")}
    hours = {"name": "hours", "namespace": kube.namespace, "manifests": [config_map("hours")]}
    project.write("vars.yml", {"operatorless_auto_backup": True})
    project.write("password", VAULT_PASSWORD)

    def site(rotation):
        hosts = {host: shop(each.namespace, rotation) for host, each in kubes.items()}
        hosts["asia"]["installer_items"] = [hours]
        write_hosts_that_end_tasks_together(project, plane, hosts)
        project.playbook("site", "-iinventory.yml", "--vault-password-file=password")

    with serving(kubes["europe"]) as europe, serving(kubes["asia"]) as asia:
        site(rotation=0)
        former = {*europe.accepts.values(), *asia.accepts.values()}
        site(rotation=1)

    for (host, each), server in zip(kubes.items(), (europe, asia), strict=True):
        server.assert_nobody_is_refused()
        assert former.isdisjoint(server.accepts.values())
        assert decoded(saved_by(host, project)[f"{each.namespace}/db-users"][-1]) == each.secret("db-users")


def test_a_slice_without_clusters_does_not_fall_back_on_localhost(project):
    project.write("inventory.yml", {"operatorless": {"hosts": {}}, "other": {"hosts": {"web": None}}})
    project.write("vars.yml", {"scylla_agent_items": [{"name": "app", "namespace": "app"}]})
    assert "no hosts matched" in project.playbook("site", "-iinventory.yml").output
