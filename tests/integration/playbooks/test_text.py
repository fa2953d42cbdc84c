"""Text stays text on its way in and out. Before ansible-core 2.19, any string may be taken for a template or a list."""

import json

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from tests.support.leaks import assert_no_leak
from tests.support.objects import config_map

TEXTS = {
    "braces": "a{{ 6*7 }}b",
    "mapping": '{"a":  true}',
    "list": "[1,2]",
    "truth": "True",
    "number": "1e5",
    "quoted": "'a'",
}
EXPECTED = {**TEXTS, "built": "{{ 6*7 }}", "locked": "[{{ 6*7 }}]", "joined": '[1,2]{"a":  true}'}
WAYS = ["-eoperatorless_direct=true", "-eoperatorless_direct=false"]


@pytest.fixture
def options(project):
    """Defines a variable for each expected text, and returns the options that load them."""
    locked = VaultLib().encrypt(EXPECTED["locked"], VaultSecret(b"password")).decode()
    lines = [f"{name}: {'!unsafe' * ('{{' in text)} {json.dumps(text)}" for name, text in TEXTS.items()]
    lines += [
        "built: \"{{ '{{' }} 6*7 }}\"",
        f"locked: !vault {json.dumps(locked)}",
        'joined: "{{ list }}{{ mapping }}"',
    ]
    project.write("texts.yml", "\n".join(lines))
    project.write("password", "password")
    project.write(
        "map.yml.j2",
        "{{ {'apiVersion': 'v1', 'kind': 'ConfigMap', 'metadata': {'name': own}, 'data': data} | to_json }}",
    )
    return "-e@texts.yml", "--vault-password-file=password"


def references():
    return {name: f"{{{{ {name} }}}}" for name in EXPECTED}


def secret(name):
    return {"name": name, "fields": {key: {"value": value} for key, value in references().items()}}


def rendered(name):
    return {"name": name, "src": "map.yml.j2", "template_vars": {"own": name, "data": references()}}


def config_maps(kube, *names):
    return [kube.get("ConfigMap", name)["data"] for name in names]


@pytest.mark.parametrize("way", WAYS)
def test_in_a_roles_items(project, kube, options, way):
    variables = {
        "operatorless_connection": {"kubeconfig": str(kube.plane.kubeconfig), "namespace": kube.namespace},
        "listed": [secret("computed")],
        "generated_secrets_items": "{{ listed + [] }}",
        "installer_items": [rendered("rendered"), {"manifests": [config_map("inline", references())]}],
    }
    project.write("vars.yml", variables)
    project.playbook("site", way, *options)
    assert [kube.secret("computed"), *config_maps(kube, "rendered", "inline")] == [EXPECTED] * 3


@pytest.mark.parametrize("way", WAYS)
def test_in_a_tasks_arguments_and_back_out_of_its_result(project, kube, options, way):
    place = {"kubeconfig": str(kube.plane.kubeconfig), "namespace": kube.namespace}
    again = {key: {"value": f"{{{{ first.revealed.{key} }}}}"} for key in EXPECTED}
    tasks = [
        {
            "operatorless.k8s.generated_secret": {**place, **secret("first"), "reveal": True},
            "no_log": True,
            "register": "first",
        },
        {"operatorless.k8s.generated_secret": {**place, "each": [secret("each"), {"name": "again", "fields": again}]}},
        {"operatorless.k8s.backing_resources": {**place, **rendered("rendered")}},
    ]
    project.tasks(tasks, way, *options)
    assert [*map(kube.secret, ("first", "each", "again")), *config_maps(kube, "rendered")] == [EXPECTED] * 4


def test_an_item_may_omit_an_option(project, kube):
    item = {"name": "app", "type": "{{ omit }}", "fields": {"a": {"generate": "hex", "length": "{{ omit }}"}}}
    connection = {"kubeconfig": str(kube.plane.kubeconfig), "namespace": kube.namespace}
    project.write("vars.yml", {"generated_secrets_items": [item], "operatorless_connection": connection})
    project.playbook("site")
    assert kube.get("Secret", "app")["type"] == "Opaque"


def test_in_a_roles_report_and_in_the_stats(project, kube):
    kube.create("Widget", "owner", spec={"managementState": TEXTS["braces"]})
    owner = {"api_version": "test.example/v1", "kind": "Widget", "name": "owner"}
    item = {"kubeconfig": str(kube.plane.kubeconfig), "namespace": kube.namespace, "manifests": [], "owner": owner}
    tasks = [
        {"include_role": {"name": "operatorless.k8s.installer", "public": True}, "vars": {"installer_items": [item]}},
        {"debug": {"msg": "state {{ installer_report[0].management_state }}"}},
    ]
    run = project.tasks(tasks)
    assert run.report["localhost"]["installer"][0]["management_state"] == TEXTS["braces"]
    assert f"state {TEXTS['braces']}" in run.output


@pytest.mark.parametrize(("playbook", "where"), [("site", "entry"), ("site", "login"), ("backup", "login")])
def test_an_undefined_variable_is_named_and_shows_nothing_beside_it(project, kube, playbook, where):
    password = "a-password-beside-the-mistake"
    item = {"name": "app", "namespace": kube.namespace, "fields": {"a": {"value": password}}}
    variables = {"entry": item, "login": {"host": kube.plane.url, "api_key": password}}
    variables[where]["context"] = "{{ nobody }}"
    variables.update(generated_secrets_items="{{ [entry] }}", operatorless_connection="{{ login }}")
    project.write("vars.yml", variables)
    project.write("password", "password")
    mark = kube.plane.audit_mark()
    ambient = {"KUBECONFIG": str(kube.plane.kubeconfig)}
    output = project.playbook(playbook, "-vvvv", "--vault-password-file=password", env=ambient, fails=True).output
    assert ("'nobody' is undefined" in output, kube.requests_since(mark)) == (True, [])
    assert_no_leak(output, [password])
