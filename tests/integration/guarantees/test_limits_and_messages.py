"""Input past a limit is refused quickly, and a message says what the user has to know."""

import json
import subprocess
import sys

import pytest

from tests.integration.backup.test_backup import OPEN, PASSWORD
from tests.support.ansible import REPOSITORY
from tests.support.leaks import assert_no_leak, secret_values
from tests.support.objects import config_map, crd, manifest

SETS = "backing_resources"
TOO_MANY = [f"n{number}" for number in range(50_001)]


def test_thousands_of_large_formats_are_refused_within_a_gibibyte(kube):
    script = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from tests.support.runners import run_operation
print(run_operation("generated_secret", json.load(sys.stdin))["msg"])
"""
    fields = {"a": {"value": "x" * 100_000}, **{f"f{number}": {"format": "${a}" * 10} for number in range(3000)}}
    task = {"kubeconfig": str(kube.plane.kubeconfig), "namespace": kube.namespace, "name": "a", "fields": fields}
    done = subprocess.run(
        [sys.executable, "-c", script],
        input=json.dumps(task),
        cwd=REPOSITORY,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "limit of 1 MiB" in done.stdout


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("module", "options"),
    [
        ("certificate_authority", {"certificates": [{"name": each, "usages": ["client"]} for each in TOO_MANY]}),
        ("certificate_authority", {"bundle_namespaces": TOO_MANY}),
        (
            "certificate_authority",
            {"bundle_namespaces": TOO_MANY[2:], "certificates": [{"name": "b", "uris": ["a:b"]}]},
        ),
        ("agent_token", {"restart": [{"kind": "Deployment", "name": each} for each in TOO_MANY]}),
        ("generated_secret", {"fields": {each: {"from": {"name": each}} for each in TOO_MANY}}),
        ("kubeconfig_secret", {"service_account": {"connection": {}, "cluster_role": "view", "namespaces": TOO_MANY}}),
    ],
    ids=["certificates", "bundles", "both", "restart", "copies", "bindings"],
)
def test_the_limit_on_objects_holds_for_every_module(operate, kube, module, options):
    nowhere = {"kubeconfig": str(kube.plane.kubeconfig), "context": "none of that name"}
    result = operate.attempt(module, name="a", **options, **({} if len(options) > 1 else nowhere), check_mode=True)
    assert "limit of 50,000" in result.msg


@pytest.mark.parametrize("first_to_go", [0, 1])
def test_two_pruned_sets_of_one_name_share_a_crd(operate, kube, first_to_go):
    definition, other = crd("Gadget", f"{kube.namespace}.example"), f"{kube.namespace}-other"
    kube.create("Namespace", other)
    sets = [
        {"name": "chart", "namespace": namespace, "prune": True, "manifests": [definition, config_map("settings")]}
        for namespace in (kube.namespace, other)
    ]
    for each in sets:
        operate.converges(SETS, **each)
    for each in sets:
        operate.only_reads(SETS, **each)

    going, staying = sets[first_to_go], sets[1 - first_to_go]
    operate(SETS, **going, state="withdrawn")
    operate.only_reads(SETS, **staying)
    operate.converges(SETS, **going)
    operate.only_reads(SETS, **staying)
    operate(SETS, **{**going, "manifests": []})
    operate.only_reads(SETS, **staying)
    assert kube.get(definition["kind"], definition["metadata"]["name"])["spec"]["names"]["kind"] == "Gadget"


def test_a_set_does_not_tear_down_the_object_of_its_namesake(operate, kube):
    role = manifest("ClusterRole", kube.namespace, "rbac.authorization.k8s.io/v1")
    operate(SETS, name="chart", prune=True, manifests=[role])
    operate(SETS, name="chart", namespace="default", prune=True, manifests=[role], state="withdrawn")
    operate.only_reads(SETS, name="chart", prune=True, manifests=[role])


def write_variables(project, kube, **variables):
    project.write("vars.yml", {**variables, "operatorless_connection": {"kubeconfig": str(kube.plane.kubeconfig)}})


def test_a_template_is_rendered_whatever_the_case_of_its_suffix(project, kube):
    project.write("files/settings.yml.J2", config_map("settings", {"a": "{{ 1 + 1 }}"}))
    project.write("files/nothing.YML.J2", "{% if false %}a: b{% endif %}")
    write_variables(
        project, kube, installer_items=[{"name": "a", "namespace": kube.namespace, "src": "files", "prune": True}]
    )
    project.playbook("site")
    assert kube.get("ConfigMap", "settings")["data"] == {"a": "2"}


def test_a_lookup_that_fails_is_named_with_its_item_and_its_message_is_not_shown(project, kube):
    lookups = {"file": "/no/such/Hidden", "pipe": "false Hidden", "first_found": "Hidden", "no.such.thing": "Hidden"}
    items = [
        {
            "name": "a",
            "namespace": kube.namespace,
            "fields": {"key": {"value": f"{{{{ lookup('{name}', '{term}') }}}}"}},
        }
        for name, term in lookups.items()
    ]
    write_variables(project, kube, generated_secrets_items=items)
    summary = project.playbook("site", fails=True).summary
    for index, name in enumerate(lookups):
        (line,) = (line for line in summary if f"generated_secrets_items[{index}]" in line)
        advice = ["is not installed"] if name == "no.such.thing" else ["ansible.builtin.debug", "may hold a secret"]
        assert all(words in line for words in (f"the lookup {name}", *advice))
        assert not any(words in line for words in ("Hidden", "ansible.builtin.template"))


@pytest.mark.parametrize(
    ("module", "options", "words"),
    [
        ("certificate_authority", {"certificates": [{"name": "a", "pkcs12": True}]}, "certificates[0].pkcs12"),
        ("certificate_authority", {"keyStores": True}, "keyStores"),
        ("certificate_authority", {"dns_names": ["a"]}, "dns_names (it belongs under certificates)"),
        ("kubeconfig_secret", {"rotation": 1}, "rotation (it belongs under service_account)"),
        ("generated_secret", {"rotation": 1}, "rotation (it belongs under one of fields)"),
        ("generated_secret", {"k7f3x9q2m8w1z5": 1}, ": (withheld)"),
    ],
    ids=str,
)
def test_an_unknown_option_is_shown_if_it_is_a_plain_word(operate, module, options, words):
    operate.fails(module, words, name="a", **options)


@pytest.mark.exhaustive
def test_an_ordinary_module_gets_only_the_values_that_it_has_to_restore(project, kube):
    items = [{"name": name, "namespace": kube.namespace, "fields": {"key": {"generate": "hex"}}} for name in ("a", "b")]
    project.write("password", PASSWORD)
    write_variables(project, kube, generated_secrets_items=items, operatorless_auto_backup=True)
    project.playbook("site", OPEN)
    before = kube.secrets()

    def files_of_a_run():
        project.playbook("site", OPEN, "-eoperatorless_direct=false", env={"ANSIBLE_KEEP_REMOTE_FILES": "true"})
        modules = list(project.temporary.rglob("AnsiballZ_restore_secrets.py"))
        assert modules
        return "".join(each.read_text() for each in modules)

    assert_no_leak(files_of_a_run(), secret_values(kube))
    kube.delete("Secret", "a")
    assert_no_leak(files_of_a_run(), [before["b"]["key"]])
    assert kube.secrets() == before


def test_no_action_says_that_it_was_skipped(project, kube):
    items = {
        "generated_secrets_items": [{"name": "a", "namespace": "no-such-namespace", "fields": {"a": {"value": "b"}}}]
    }
    write_variables(project, kube, **items, workloads_items=[{"name": "a", "namespace": kube.namespace}])
    run = project.playbook("site", fails=True)
    assert "workloads: not reached" in run.summary
    assert run.recap()["skipped"] == 0
    write_variables(project, kube, installer_items=[{"namespace": kube.namespace}])
    assert project.playbook("site").recap()["skipped"] == 0


def test_a_task_fails_if_ansible_no_longer_has_the_hook_that_masks_its_output(project, kube):
    renaming = """
from ansible.module_utils.basic import AnsibleModule
from ansible.plugins.callback import CallbackBase

del AnsibleModule._log_invocation

class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
"""
    project.write("callback_plugins/renaming.py", renaming)
    options = {"kubeconfig": str(kube.plane.kubeconfig), "namespace": kube.namespace, "name": "a"}
    run = project.tasks([{"operatorless.k8s.agent_token": options}], "-eoperatorless_direct=false", fails=True)
    assert "cannot be kept out of its output" in run.words
    assert kube.secrets() == {}
