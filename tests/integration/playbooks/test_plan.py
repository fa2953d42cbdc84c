"""`plan`, `validate` and the summary that all playbooks share. test_random_sites.py holds plans to real runs."""

import json

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret
from markdown_it import MarkdownIt

from tests.support.charts import DRAWN, LOOKED_UP, hook_pod, write_chart
from tests.support.leaks import assert_no_leak
from tests.support.logins import running, serving, shop
from tests.support.objects import config_map, deployment, job, manifest, service
from tests.support.plans import effects_in, entries_in, kubeconfig_of_planner, unforeseen
from tests.support.sites import REFUSED, item, secret
from tools.cluster.binaries import helm_folder
from tools.cluster.waiting import wait_until

MARKDOWN = "-eoperatorless_plan_dir=plans"
WAYS = ["-eoperatorless_direct=true", pytest.param("-eoperatorless_direct=false", marks=pytest.mark.exhaustive)]
PASSWORD = "a-password-of-the-user"
LABELS = {"helm.sh/chart": "shop-{{ .Chart.Version }}"}


@pytest.fixture
def planner(project, kube):
    """The argument that gives a run the least rights of a plan."""
    kubeconfig = project.write("planner", kubeconfig_of_planner(kube.plane))
    return "-e" + json.dumps({"operatorless_connection": {"kubeconfig": str(kubeconfig)}})


def markdown_of(project):
    return (project.folder / "plans/localhost.md").read_text()


def general(run, kube):
    return [line.replace(f"{kube.namespace}/", "") for line in run.summary[1:]]


def write_shop(project, version, *more):
    project.environment["PATH"] = f"{helm_folder()}:{project.environment['PATH']}"
    web = deployment("web", image="shop:{{ .Chart.Version }}", args=["{{ .Values.password }}"])
    web["spec"]["replicas"] = 1
    settings = config_map("settings", {"a": "b"}, metadata={"labels": LABELS})
    templates = LOOKED_UP, DRAWN, web, settings, hook_pod("migrate", "pre-upgrade"), *more
    write_chart(project.folder / "shop", *templates, version=version)


def declare_shop(site):
    source = {"name": "given", "key": "password", "path": "/password"}
    chart = {"ref": "shop", "on_random": "keep", "values_from": [source]}
    site.declare(generated_secrets=[secret("given")], workloads=[{"name": "shop", "chart": chart, "wait": False}])


def test_what_a_reviewer_must_see_comes_first_and_check_mode_has_its_own_words(site, kube):
    def declare(number, *more):
        fields = {"password": {"generate": "password", "rotation": number, "rotatable": True}}
        fixed = config_map("fixed", {"number": str(number)}, immutable=True)
        web = item("web", running("web", "db"), fixed, *more, prune=True, recreate=True, wait=False)
        site.declare(generated_secrets=[secret("db", fields), secret("other")], workloads=[web])

    declare(0, *(service(f"old-{at}") for at in range(25)))
    site("site")
    declare(1)
    mark = kube.plane.audit_mark()
    plan = general(site("plan"), kube)
    assert [write for write in kube.writes_since(mark) if "dryRun=All" not in write] == []
    assert sorted(plan[:25]) == sorted(f"would delete Service old-{at}: its item no longer has it" for at in range(25))
    assert plan[25:] == [
        "would recreate ConfigMap fixed: data cannot change",
        "would rotate Secret db: it loses the present value of password",
        "would roll Deployment web: a change to Secret db",
        "generated_secrets: 2 to update",
        "  db: 2 to update",
        "    would update Secret db: data.password",
        "    would update only version labels, hashes or records in 1 object",
        "workloads: 2 to update, 1 to recreate, 25 to delete",
        "  web: 2 to update, 1 to recreate, 25 to delete, 1 workload rolls",
        "    would update only version labels, hashes or records in 2 objects",
        "Plan: 4 to update, 1 to recreate, 25 to delete.",
    ]
    assert general(site("site"), kube)[25:28] == [
        "recreated ConfigMap fixed: data cannot change",
        "rotated Secret db: it loses the present value of password",
        "rolled Deployment web: a change to Secret db",
    ]
    assert general(site("plan"), kube) == ["generated_secrets: unchanged", "workloads: unchanged", "Plan: no changes."]


@pytest.mark.exhaustive
@pytest.mark.parametrize("way", WAYS)
def test_a_charts_upgrade_with_and_without_the_right_to_read_secrets(site, project, kube, pods, planner, way):
    write_shop(project, "1.0.0", service("dropped"))
    declare_shop(site)
    site("site")
    converged = site("plan", planner, way)
    assert [entry["changes"] for entry in entries_in(converged).values()] == [[], []]
    assert effects_in(converged) == set()

    write_shop(project, "1.1.0")
    full = site("plan", MARKDOWN, way)
    assert "-        image: shop:1.0.0\n+        image: shop:1.1.0\n" in markdown_of(project)
    assert "shop:1.1.0" not in full.output
    assert_no_leak(markdown_of(project), [kube.secret("given")["password"]])
    limited = site("plan", planner, MARKDOWN, "--diff", "-vvv", way)
    for plan, verb in (full, "would"), (limited, "may"):
        lines = general(plan, kube)
        assert lines[0].startswith(f"{verb} delete Service dropped: ")
        assert lines[1:3] == [
            "would roll Deployment web: a change to its image",
            "would run Pod migrate: it is a pre-upgrade hook",
        ]
        assert any(line.startswith("  shop: chart 1.0.0 -> 1.1.0, ") for line in lines)
        assert "    would update Deployment web: spec.template.spec.containers[main].image" in lines
        assert not any("ConfigMap settings" in line for line in lines)
    shown = limited.output + markdown_of(project)
    assert "shop:1.0.0" not in shown
    assert_no_leak(shown, [kube.secret(name)[key] for name, key in (("given", "password"), ("signing", "key"))])

    real = site("site")
    assert (effects_in(full), unforeseen(limited, real)) == (effects_in(real), [])


@pytest.mark.exhaustive
def test_without_secrets_a_new_namespace_is_judged_in_full_and_a_bad_chart_fails(project, empty):
    kubeconfig = project.write("planner", kubeconfig_of_planner(empty.plane))
    write_shop(project, "1.0.0")
    here = {"namespace": empty.namespace, "create_namespace": True}
    variables = {
        "operatorless_connection": {"kubeconfig": str(kubeconfig)},
        "generated_secrets_items": [{**secret("given"), **here}],
        "workloads_items": [{"name": "shop", "chart": {"ref": "shop"}, **here}],
    }
    project.write("vars.yml", variables)
    run = project.playbook("plan")
    assert not any("unknown" in entry for entry in entries_in(run).values())
    assert f"    would create Secret {empty.namespace}/given" in run.summary

    empty.create("Namespace", empty.namespace)
    write_chart(project.folder / "shop", '{{ fail "a value is wrong" }}')
    assert "a value is wrong" in "".join(project.playbook("plan", MARKDOWN, fails=True).summary)
    assert "**The plan has failed" in markdown_of(project)


@pytest.mark.exhaustive
def test_the_later_stages_of_a_login_are_listed_as_unknown(project, empty):
    def declare(rotation):
        connection = {"operatorless_connection": {"kubeconfig": str(empty.plane.kubeconfig)}}
        project.write("vars.yml", {**shop(empty.namespace, rotation), **connection})

    with serving(empty):
        declare(0)
        project.playbook("site")
        declare(1)
        plan, real = project.playbook("plan"), project.playbook("site")
    assert ("roll", f"Deployment {empty.namespace}/web") in effects_in(real)
    assert "may roll Deployment web: it reads Secret copy" in map(str.strip, general(plan, empty))
    assert any("would be at the stage" in line for line in plan.summary)
    assert unforeseen(plan, real) == []


def test_without_the_right_to_write_a_job_is_still_seen_to_run_again(site, kube, pods, planner):
    site.declare(workloads=[item("migrate", job("migrate", "one"))])
    site("site")
    site.declare(workloads=[item("migrate", job("migrate", "two"))])
    assert general(site("plan", planner), kube)[0] == "would recreate Job migrate: spec.template cannot change"


@pytest.mark.parametrize("way", WAYS)
def test_what_needs_the_vault_password_is_unknown_and_so_is_what_follows_from_it(site, project, kube, way):
    def locked(text):
        return VaultLib().encrypt(text, VaultSecret(b"password")).decode()

    project.write("password", "password")
    project.write("locked.yml", f"word: !vault {json.dumps(locked(PASSWORD))}")
    project.write("settings.yml", locked(json.dumps(config_map("settings"))))
    reader = deployment("reader", envFrom=[{"configMapRef": {"name": "settings"}}])
    site.settings["operatorless_auto_backup"] = True
    site.declare(
        installer=[{"name": "files", "src": "settings.yml"}],
        generated_secrets=[secret("db", {"word": {"value": "{{ word }}"}}), secret("open")],
        workloads=[item("web", running("web", "db"), reader, wait=False)],
    )
    site("site", "-e@locked.yml", "--vault-password-file=password")
    assert general(site("plan", "-e@locked.yml", way), kube) == [
        "restore: unknown, because it needs the Vault password",
        "installer: 1 unknown",
        "  files: unknown, because it needs the Vault password",
        "generated_secrets: 1 unknown",
        "  db: unknown, because it needs the Vault password",
        "workloads: 1 partly unknown",
        "  web: partly unknown",
        "    may roll Deployment web: it reads Secret db",
        "    may roll Deployment reader: it reads ConfigMap settings",
        "backup: unknown, because it needs the Vault password",
        "Plan: 4 unknown, 1 partly unknown.",
    ]
    assert site("validate", "-e@locked.yml", way).summary == [
        "installer: 1 unknown",
        "  installer_items[0] (files): unknown, because it needs the Vault password",
        "generated_secrets: 1 unknown, 1 valid",
        "  generated_secrets_items[0] (db): unknown, because it needs the Vault password",
        "workloads: 1 valid",
    ]


def test_without_the_vault_password_no_live_value_is_shown_and_mistakes_are_still_found(site, project, kube):
    locked = VaultLib().encrypt(PASSWORD, VaultSecret(b"password")).decode()
    project.write("locked.yml", f"word: !vault {json.dumps(locked)}")
    opened = f"--vault-password-file={project.write('password', 'password')}"
    site.declare(installer=[item("settings", config_map("settings", {"word": "{{ word }}"}), running("web", "db"))])
    site("site", "-e@locked.yml", opened)
    moved = secret("db", {"word": {"value": "{{ word }}"}}, restart=[{"kind": "Deployment", "name": "web"}])
    site.declare(installer=[item("settings", config_map("settings", {"a": "b"}))], generated_secrets=[moved])
    run = site("plan", "-e@locked.yml", MARKDOWN, "--diff", "-v")
    assert_no_leak(run.output + markdown_of(project), [PASSWORD])
    assert "    may roll Deployment web: it needs the Vault password" in general(run, kube)
    site.declare(generated_secrets=[{**moved, "restrat": []}])
    assert "restrat" in "".join(site("validate", "-e@locked.yml", fails=True).summary)


def test_only_real_hashes_are_counted_and_a_resumed_deployment_rolls(site, kube, pods):
    def declare(value, **spec):
        notes = {"vault.hashicorp.com/role": value, "checksum/config": value, "example.org/upstream-hash-by": value}
        web = deployment("web", image=f"app:{spec.pop('tag', 1)}")
        web["spec"].update(replicas=1, **spec)
        site.declare(workloads=[item("web", config_map("notes", metadata={"annotations": notes}), web, wait=not spec)])

    declare("reader")
    site("site")
    declare("admin", tag=2, paused=True)
    lines = general(site("site"), kube)
    fields = "metadata.annotations.example.org/upstream-hash-by, metadata.annotations.vault.hashicorp.com/role"
    assert (lines[0], lines[2]) == ("workloads: 2 updated", f"    updated ConfigMap notes: {fields}")
    wait_until(lambda: not kube.get("Deployment", "web")["status"].get("updatedReplicas"), "the controller")
    declare("admin", tag=2)
    assert general(site("plan"), kube)[0] == "would roll Deployment web: it is no longer paused"


@pytest.mark.exhaustive
def test_a_chart_that_cannot_be_rendered_with_stand_ins_is_unknown_and_its_message_masked(site, project, planner):
    locked = VaultLib().encrypt(PASSWORD, VaultSecret(b"password")).decode()
    project.write("locked.yml", f"word: !vault {json.dumps(locked)}")
    write_shop(project, "1.0.0", '{{ fail (print "bad " .Values.word) }}')
    source = {"name": "given", "key": "password", "path": "/password"}
    site.declare(
        workloads=[
            {"name": "shop", "chart": {"ref": "shop", "values": {"word": "{{ word }}"}, "values_from": [source]}}
        ]
    )
    run = site("plan", planner, "-e@locked.yml", f"--vault-password-file={project.write('password', 'password')}", "-v")
    assert (run.warns("site may fail on the chart shop"), "workloads: 1 unknown" in run.summary) == (True, True)
    assert_no_leak(run.output, [PASSWORD])


@pytest.mark.exhaustive
def test_in_a_fleet_a_copy_from_another_cluster_is_unknown(project, hub, spoke):
    def host(kube, fields):
        connection = {"kubeconfig": str(kube.plane.kubeconfig), "namespace": kube.namespace}
        return {
            "ansible_connection": "local",
            "operatorless_connection": connection,
            "generated_secrets_items": [secret("s", fields)],
        }

    source = {"name": "s", "namespace": hub.namespace, "connection": {"kubeconfig": str(hub.plane.kubeconfig)}}
    hosts = {"hub": host(hub, None), "spoke": host(spoke, {"password": {"from": source}})}
    project.write("hosts.yml", {"operatorless": {"hosts": hosts}})
    project.write("vars.yml", {"ansible_python_interpreter": "{{ ansible_playbook_python }}"})
    (entry,) = entries_in(project.playbook("plan", "-ihosts.yml"), "spoke").values()
    assert entry["unknown"][0]["reason"].startswith("another host may change")


def test_a_wrong_vault_password_is_an_error(site, project):
    locked = VaultLib().encrypt(PASSWORD, VaultSecret(b"password")).decode()
    project.write("locked.yml", f"word: !vault {json.dumps(locked)}")
    site.declare(generated_secrets=[secret("db", {"word": {"value": "{{ word }}"}})])
    wrong = f"--vault-password-file={project.write('password', 'another')}"
    assert "generated_secrets: 1 failed" in site("validate", "-e@locked.yml", wrong, fails=True).summary


def test_an_item_that_uses_the_report_of_an_unknown_one_is_unknown(site, kube, planner):
    peers = config_map("peers", {"all": "{{ cosmos_nodes_report[0].persistent_peers | default('none') }}"})
    site.declare(cosmos_nodes=[{"name": "juno", "replicas": 1}], workloads=[item("peers", peers)])
    lines = general(site("plan", planner), kube)
    assert "  peers: unknown, because it uses cosmos_nodes_report, which is partly unknown" in lines


def test_validate_tells_every_mistake_and_needs_no_cluster(site, project):
    site.settings = {}
    later = config_map("later", {"a": "{{ generated_secrets_report[0].checksum }}"})
    lists = {"generated_secrets": [secret("db")], "web__workloads": [item("web"), item("later", later)]}
    nowhere = {"KUBECONFIG": str(project.folder / "no kubeconfig")}
    site.declare(**lists)
    assert site("validate", env=nowhere).summary == [
        "generated_secrets: 1 valid",
        "workloads: 1 valid, 1 unknown",
        "  web__workloads_items[1] (later): unknown, because it uses the report of an earlier role",
    ]
    site.declare(**lists, certificates=[{"name": "ca", "dais": 3}], workloads=[item("first", after=["nobody"])])
    failures = [line for line in site("validate", env=nowhere, fails=True).summary if "failed: " in line]
    assert [line.split()[1] for line in failures] == ["certificates_items[0]", "workloads_items[0]"]


def test_a_plan_fails_on_errors_lists_orphans_and_leaves_no_earlier_markdown(site, project, kube):
    site.settings["operatorless_project"] = kube.namespace
    site.declare(workloads=[item("stays"), item("dropped")])
    site("site")
    site.declare(workloads=[item("stays"), item("bad", REFUSED)])
    lines = general(site("plan", MARKDOWN, fails=True), kube)
    assert {"workloads: 1 failed", "orphans: 1", "  dropped: ConfigMap dropped"} <= set(lines)
    assert "failed: bad: " in markdown_of(project)
    site("plan", MARKDOWN, "-eoperatorless_teardown_hoks=1", fails=True)
    assert list((project.folder / "plans").iterdir()) == []


def test_text_from_the_cluster_stays_text(site, project, kube):
    name, text = f"{kube.namespace}\u202e```", "```\n</details><img src=x>\x1b[31m\n````"

    def declare(value):
        role = manifest("ClusterRole", name, "rbac.authorization.k8s.io/v1", metadata={"annotations": {"note": value}})
        widget = manifest("Widget", "odd", "test.example/v1", spec={"\x1b[2J\n```": value})
        site.declare(installer=[item("odd", role, widget)])

    declare("plain")
    site("site")
    declare(text)
    run = site("plan", MARKDOWN, "--diff", env={"ANSIBLE_SHOW_CUSTOM_STATS": "false"})
    markdown = markdown_of(project)
    assert (run.output + markdown).replace("\n", "").replace("\t", "").isprintable()
    assert f"    would update ClusterRole {kube.namespace}\\u202e```: metadata.annotations.note" in run.summary
    assert f"    would update Widget {kube.namespace}/odd: spec.\\x1b[2J\\n```" in run.summary
    assert "<img" in markdown
    assert "<img" not in outside_code(markdown)


def outside_code(markdown):

    return "".join(token.content for token in MarkdownIt().parse(markdown) if token.type != "fence")


@pytest.mark.parametrize("playbook", ["plan", "site", "status", "credentials"])
def test_another_callback_gets_the_summary_in_the_result_and_nothing_else_is_printed(site, project, playbook):
    project.write("plugins/only_json.py", ONLY_JSON)
    site.declare(generated_secrets=[secret("db")])
    callback = {"ANSIBLE_STDOUT_CALLBACK": "only_json", "ANSIBLE_CALLBACK_PLUGINS": str(project.folder / "plugins")}
    results = list(map(json.loads, site(playbook, env=callback).output.splitlines()))
    assert any("db" in line for line in results[-1]["summary"])


ONLY_JSON = """
import json
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "stdout", "only_json"

    def v2_runner_on_ok(self, result):
        self._display.display(json.dumps({"summary": result._result.get("summary")}))
"""


def test_a_namespace_in_the_connection_is_every_items_default_in_every_playbook(project, kube):
    connection = {"kubeconfig": str(kube.plane.kubeconfig), "namespace": kube.namespace}
    project.write("vars.yml", {"operatorless_connection": connection, "generated_secrets_items": [secret("db")]})
    project.playbook("site")
    saved = project.playbook("backup", f"--vault-password-file={project.write('password', 'password')}").summary
    assert saved[1:3] == ["backup: 1 saved", f"  Secret {kube.namespace}/db"]
    assert f"{kube.namespace}/db" in project.playbook("status").summary[2]
