"""What the playbooks check before they write, which roles they run, and what they say."""

import socket

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from tests.support.ansible import finish
from tests.support.objects import config_map, job
from tools.cluster.fault_proxy import Fault
from tools.cluster.waiting import wait_until

PASSWORD = {"fields": {"password": {"generate": "password"}}}


@pytest.fixture
def write(project, kube):
    def variables(**items):
        placed = {
            f"{role}_items": [{"namespace": kube.namespace, **item} for item in each] for role, each in items.items()
        }
        everything = {**placed, "operatorless_connection": {"kubeconfig": str(kube.plane.kubeconfig)}}
        project.write("vars.yml", everything)
        return everything

    project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "false"
    return variables


FOUR_ROLES = {
    "installer": [{"manifests": [config_map("one")]}],
    "cosmos_nodes": [{"name": "juno", "replicas": 3}],
    "scylla_agent": [{"name": "events"}],
    "generated_secrets": [{"name": "database", **PASSWORD}],
}


def test_a_converged_run_is_short_and_names_the_cluster_and_each_role(project, kube, write):
    write(**FOUR_ROLES)
    assert "cosmos_nodes: 5 created" in project.playbook("site").summary
    run = project.playbook("site")
    assert len([line for line in run.output.splitlines() if line.strip()]) <= 35
    assert run.summary == [f"cluster {kube.plane.url}", *(f"{role}: unchanged" for role in FOUR_ROLES)]


def test_every_mistake_is_told_once_and_nothing_is_written(project, kube, write):
    project.write("broken.yml.j2", "{{ nobody }}")
    write(
        installer=[{"manifests": [config_map("fine")]}, {"name": "files", "src": ["broken.yml.j2", "missing.yml"]}],
        cosmos_nodes=[{"name": "juno"}],
        scylla_agent=[{"name": "events", "rotaton": 1}, {"name": "{{ undefined_name }}"}],
        registry_trust=[{"registries": {"registry.example": "no certificate"}}],
        generated_secrets=[{"name": "database", "fields": {"a": {"generate": "nothing"}}}],
    )
    mark = kube.plane.audit_mark()
    output = project.playbook("site", fails=True).output
    told = (
        "installer_items[1] (files): broken.yml.j2",
        "installer_items[1] (files): missing.yml",
        "cosmos_nodes: not reached",
        "scylla_agent: 2 failed",
        "did you mean rotation",
        "'undefined_name' is undefined",
        "no PEM certificate",
        "(database): fields.a",
    )
    assert {text: output.count(text) for text in told} == dict.fromkeys(told, 1), output
    assert kube.requests_since(mark) == []


def test_a_failure_is_told_once_with_its_items_name_and_later_roles_are_not_reached(project, kube, write):
    write(**{**FOUR_ROLES, "cosmos_nodes": [{"name": "lost", "node_ids": {0: "a" * 40}}, {"name": "fine"}]})
    run = project.playbook("site", fails=True)
    assert (run.output.count("is lost"), run.output.count("failed: lost: Secret"), run.recap()["failed"]) == (1, 1, 1)
    for line in "installer: 1 created", "cosmos_nodes: 3 created, 1 failed", "generated_secrets: not reached":
        assert line in run.output
    assert kube.secrets().keys() == {"fine-node-key-0"}
    assert 'FAILED! => {"changed": false, "msg": "cosmos_nodes has failed; the summary says why"}' in run.output
    assert run.recap()["rescued"] == 1
    report = project.playbook("site", env={"ANSIBLE_SHOW_CUSTOM_STATS": "true"}, fails=True).report
    assert [entry["failed"] for entry in report["localhost"]["cosmos_nodes"]] == [True, False]


@pytest.mark.exhaustive
def test_an_item_that_uses_an_earlier_roles_report_is_checked_at_its_turn(project, kube, write):
    peers = {"name": "peers", "fields": {"list": {"value": "{{ cosmos_nodes_report[0].persistent_peers }}"}}}
    write(cosmos_nodes=[{"name": "juno"}], generated_secrets=[peers])
    project.playbook("site")
    assert kube.secret("peers")["list"].startswith(kube.get("ConfigMap", "juno-node-ids")["data"]["juno-node-key-0"])


def test_drift_reports_a_mistake_and_checks_the_rest(project, kube, write):
    write(generated_secrets=[{"name": "{{ nobody }}"}, {"name": "database", **PASSWORD}])
    output = project.playbook("drift", fails=True).output
    assert (output.count("'nobody' is undefined"), f"missing Secret {kube.namespace}/database" in output) == (1, True)


@pytest.mark.exhaustive
@pytest.mark.parametrize("playbook", ["site", "drift", "backup", "restore", "teardown"])
def test_a_misspelt_setting_is_refused(project, kube, write, playbook):
    variables = write(**FOUR_ROLES)
    variables["operatorless_conection"] = variables.pop("operatorless_connection")
    project.write("vars.yml", variables)
    mark = kube.plane.audit_mark()
    output = project.playbook(playbook, fails=True, env={"KUBECONFIG": str(kube.plane.kubeconfig)}).output
    assert ("did you mean operatorless_connection?" in output, kube.requests_since(mark)) == (True, [])


@pytest.mark.exhaustive
def test_a_misspelt_list_draws_a_warning_and_other_variables_do_not(project, write):
    variables = write(installer=FOUR_ROLES["installer"])
    others = {"generated_secret_items": [], "installer_item": "the right one is set", "operatorless_team": "shop"}
    project.write("vars.yml", {**variables, **others})
    output = project.playbook("site").words
    assert (output.count("WARNING"), "did you mean generated_secrets_items?" in output) == (1, True)


@pytest.mark.exhaustive
def test_each_roles_name_is_a_tag(project, kube, write):
    write(**FOUR_ROLES)
    assert "there is no tag instaler" in project.playbook("site", "--tags=instaler", fails=True).output
    project.playbook("site", "--tags=scylla_agent,installer")
    assert (kube.secrets().keys(), bool(kube.get("ConfigMap", "one"))) == ({"events-auth-token"}, True)
    project.playbook("drift", "--skip-tags=cosmos_nodes,generated_secrets")
    project.playbook("teardown", "--tags=scylla_agent", "-eoperatorless_teardown_secrets=true")
    assert (kube.secrets(), bool(kube.get("ConfigMap", "one"))) == ({}, True)


@pytest.mark.exhaustive
def test_another_plays_tag_runs_nothing_and_an_imports_tag_runs_all(project, kube, write):
    write(scylla_agent=FOUR_ROLES["scylla_agent"])
    project.write("all.yml", [{"import_playbook": "operatorless.k8s.site", "tags": ["cluster"]}])
    for tag, secrets in ("other", 0), ("cluster", 1):
        project.command("ansible-playbook", "all.yml", "-e@vars.yml", f"--tags={tag}")
        assert len(kube.secrets()) == secrets


@pytest.mark.exhaustive
def test_an_agents_config_can_be_a_generated_secret(project, kube, write):
    config = {"name": "config", "fields": {"scylla-manager-agent.yaml": {"value": "auth_token: mine"}}}
    write(scylla_agent=[{"name": "events", "config_secret": "config"}], generated_secrets=[config])
    assert "scylla_agent: 1 to create" in project.playbook("site", "--check").output
    project.playbook("site")
    assert kube.secret("events-auth-token") == {"auth-token.yaml": "auth_token: mine\n"}


@pytest.mark.exhaustive
def test_check_mode_counts_a_namespace_once_for_all_roles_and_items(project, kube, write):
    place = {"namespace": f"{kube.namespace}-new", "create_namespace": True}
    write(installer=[place], generated_secrets=[{**place, **PASSWORD, "name": name} for name in ("one", "two")])
    for flags, words in (["--check"], "to create"), ([], "created"):
        run = project.playbook("site", *flags)
        assert {f"installer: 1 {words}", f"generated_secrets: 4 {words}"} <= set(run.summary)
        assert "WARNING" not in run.output


@pytest.mark.exhaustive
def test_a_long_wait_and_a_long_retry_say_what_they_are_waiting_for(project, kube, proxy, write):
    variables = write(installer=[{"manifests": [job("slow")], "wait": True}])
    project.write("vars.yml", {**variables, "operatorless_connection": {"kubeconfig": proxy.kubeconfig}})
    proxy.inject(Fault.UNAVAILABLE, at=0, times=None)
    process = project.start("ansible-playbook", "operatorless.k8s.site", "-e@vars.yml")
    retry = next(line for line in process.stdout if line.startswith("[localhost]"))
    proxy.reset()
    waiting = next(line for line in process.stdout if "waiting for 1 of 1" in line)
    kube.patch(
        "Pod", kube.list("Pod")[0]["metadata"]["name"], {"status": {"phase": "Succeeded"}}, subresource="/status"
    )
    finish(process)
    assert all(words in retry for words in ("retrying", "503", "of 60 s"))
    assert all(words in waiting for words in (f"Job {kube.namespace}/slow", "not Complete", "of 300 s"))


@pytest.mark.exhaustive
def test_a_cluster_that_does_not_answer_holds_up_no_other(project, kube, write):
    variables = write(**FOUR_ROLES)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        dead = {"host": f"https://127.0.0.1:{silent.getsockname()[1]}", "request_timeout": 600, "retry_timeout": 0}
        hosts = {"dead": {"operatorless_connection": dead}, "live": {}}
        project.write(
            "fleet.yml", {"operatorless": {"hosts": hosts, "vars": {**variables, "ansible_connection": "local"}}}
        )
        process = project.start("ansible-playbook", "operatorless.k8s.site", "-ifleet.yml")
        wait_until(lambda: kube.secret("database"), "the last role on the cluster that answers")
        assert process.poll() is None
    run = finish(process, fails=True)
    assert (run.recap("live")["failed"], run.recap("dead")["failed"]) == (0, 1)


@pytest.mark.exhaustive
def test_a_roles_report_is_of_its_last_use_and_always_has_names(project, kube):
    def use(role, items):
        name = f"operatorless.k8s.{role}"
        return {"include_role": {"name": name, "public": True}, "vars": {f"{role}_items": items}}

    def names(role):
        return {"set_fact": {"seen": f"{{{{ seen | default([]) + [{role}_report | map(attribute='name')] }}}}"}}

    place = {"namespace": kube.namespace, "kubeconfig": str(kube.plane.kubeconfig)}
    tasks = [
        *(use("cosmos_nodes", [{**place, "name": "one"}, {**place, "name": "two"}]), names("cosmos_nodes")),
        *(use("cosmos_nodes", []), names("cosmos_nodes")),
        *(use("installer", [{**place, "manifests": []}]), names("installer")),
        {"assert": {"that": f"seen == {[['one', 'two'], [], [kube.namespace]]}"}},
    ]
    project.tasks(tasks)


@pytest.mark.exhaustive
@pytest.mark.parametrize("order", [1, -1])
def test_a_role_and_a_playbook_publish_into_one_report(project, write, order):
    write(installer=FOUR_ROLES["installer"])
    role = {"role": "operatorless.k8s.scylla_agent"}
    plays = [
        {"hosts": "localhost", "gather_facts": False, "roles": [role]},
        {"import_playbook": "operatorless.k8s.site"},
    ]
    project.write("all.yml", plays[::order])
    run = project.command("ansible-playbook", "all.yml", "-e@vars.yml", env={"ANSIBLE_SHOW_CUSTOM_STATS": "true"})
    assert run.report["localhost"].keys() == {"installer", "scylla_agent"}


@pytest.mark.parametrize("playbook", ["site", "drift"])
def test_a_vaulted_value_in_the_wrong_place_is_not_in_the_summary(project, kube, write, playbook):
    secret = "a-password-that-could-be-a-name"
    write(
        generated_secrets=[
            {"name": "{{ password }}", "fields": {"a": "wrong"}},
            {"name": "b", "namespace": "{{ other }}"},
        ]
    )
    project.write("password", "password")
    vaulted = f"password: {secret}\nother: Not A Namespace But A Password"
    project.write("vault.yml", VaultLib().encrypt(vaulted, VaultSecret(b"password")))
    output = project.playbook(playbook, "-e@vault.yml", "--vault-password-file=password", fails=True).output
    assert ("generated_secrets: 2 failed" in output, secret in output, "But A" in output) == (True, False, False)


def test_drift_goes_on_after_a_role_whose_module_cannot_be_run(project, write):
    write(installer=FOUR_ROLES["installer"], scylla_agent=FOUR_ROLES["scylla_agent"])
    output = project.playbook("drift", "-eansible_python_interpreter=/no/such/python", fails=True).output
    assert ("installer: 1 failed" in output, "scylla_agent: 1 failed" in output) == (True, True)


@pytest.mark.exhaustive
def test_another_plays_tag_keeps_an_imported_teardown_from_the_cluster(project, kube, write):
    write(scylla_agent=FOUR_ROLES["scylla_agent"])
    project.write("all.yml", [{"import_playbook": "operatorless.k8s.teardown"}])
    mark = kube.plane.audit_mark()
    project.command("ansible-playbook", "all.yml", "-e@vars.yml", "--tags=other")
    assert kube.requests_since(mark) == []
