"""No secret is in the output at the highest verbosity, nor anywhere else, with no `no_log` set."""

import json
import secrets

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from tests.support.ansible import IS_BEFORE_2_19
from tests.support.example import issue_certificate, set_up_example
from tests.support.kube import encoded
from tests.support.leaks import assert_no_leak, credentials_in, secret_values
from tests.support.objects import manifest, node_key, widget
from tools.cluster.fault_proxy import Fault
from tools.cluster.waiting import wait_until

pytestmark = pytest.mark.parametrize("way", ["-eoperatorless_direct=true", "-eoperatorless_direct=false"])


def everything_else(project, kube):
    files = [path for folder in (project.home, project.temporary) for path in folder.rglob("*") if path.is_file()]
    metadata = [each["metadata"] for kind in ("Secret", "ConfigMap") for each in kube.list(kind)]
    on_cluster = json.dumps([metadata, kube.list("Event"), kube.list("Widget"), kube.list("ConfigMap")])
    return on_cluster + "".join(path.read_text(errors="replace") for path in files)


def test_the_search_finds_a_leak(project, kube, way):
    kube.put_secret("app", {"node_key.json": node_key()[0], "key": kube.plane.authority.key_pem})
    output = project.tasks([{"debug": {"msg": kube.get("Secret", "app")["data"]}}], way).output
    for value in secret_values(kube):
        with pytest.raises(AssertionError, match="leaked"):
            assert_no_leak(output, [value])


@pytest.mark.exhaustive
def test_the_playbooks_show_no_secret(project, kube, way):
    variables, literal = set_up_example(project, kube), secrets.token_hex(16)
    kubeconfig = kube.plane.kubeconfig_for("admin", ["system:masters"])
    issue_certificate(kube)
    variables["operatorless_connection"] = {"kubeconfig": kubeconfig}
    variables["cosmos_nodes_items"][0]["import_keys"] = {0: node_key()[0]}
    variables["generated_secrets_items"][0]["fields"]["literal"] = {"value": literal}
    variables["installer_items"][0].update(src=["secret.yml.j2"], template_vars={"text": secrets.token_hex(16)})
    project.write("secret.yml.j2", manifest("Secret", "rendered", stringData={"text": "{{ text }}"}))
    project.write("vars.yml", variables)

    outputs = [project.playbook("site", way, "-vvvv", "--diff").output]
    values = secret_values(kube)
    kube.delete("Secret", "juno-node-key-1")
    kube.patch("Secret", "database", {"data": encoded({"literal": secrets.token_hex(16)})})
    outputs += [project.playbook(name, way, "-vvvv", "--diff", fails=True).output for name in ("drift", "site")]
    values += secret_values(kube)
    outputs.append(project.playbook("teardown", way, "-vvvv", "--diff", "-eoperatorless_teardown_secrets=1").output)
    assert len(set(values)) == 11
    assert_no_leak("".join(outputs) + everything_else(project, kube), [*values, *credentials_in(kubeconfig)])


@pytest.fixture
def echoing_policy(kube):
    """An admission policy that refuses Secrets with a certain label, and quotes their data as it does."""
    group = "/apis/admissionregistration.k8s.io"
    versions = [each["version"] for each in kube.request("GET", group)["versions"]]
    rules = [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["secrets"]}]
    constraints = {"resourceRules": rules, "objectSelector": {"matchLabels": {"refuse": kube.namespace}}}
    check = {"expression": "false", "messageExpression": "'no: ' + object.data['password']"}
    specs = {
        "validatingadmissionpolicies": {"matchConstraints": constraints, "validations": [check]},
        "validatingadmissionpolicybindings": {"policyName": kube.namespace, "validationActions": ["Deny"]},
    }
    for plural, spec in specs.items():
        kube.request("POST", f"{group}/{versions[-1]}/{plural}", {"metadata": {"name": kube.namespace}, "spec": spec})

    def quotes_the_data():
        probe = {"metadata": {"name": "probe", "labels": {"refuse": kube.namespace}}, "data": {"password": "cHJvYmU="}}
        try:
            kube.request("POST", f"/api/v1/namespaces/{kube.namespace}/secrets?dryRun=All", probe)
        except AssertionError as refusal:
            return "cHJvYmU=" in str(refusal)
        return False

    wait_until(quotes_the_data, "the policy to take effect")
    return {"refuse": kube.namespace}


@pytest.mark.exhaustive
def test_no_kind_of_failure_shows_a_secret(project, kube, proxy, echoing_policy, way):
    secret, key = secrets.token_hex(16), node_key()[0]
    private = kube.plane.authority.key_pem
    kube.put_secret("app", {"password": secrets.token_hex(16)})
    kube.put_secret("config", {"scylla-manager-agent.yaml": f"auth_token: {secret}: [{secret}"})
    kube.put_secret("bad-node-key-0", {"node_key.json": key[:-5]})
    kube.put_secret("bad-app-operator-api", {"ca": private, "crt": private, "key": private})
    project.write("filter.yml.j2", "{{ text | to_datetime }}")
    project.write("broken.yml", f"kind: Secret\nstringData:\n  a: {secret}: {secret}")
    proxy.inject(Fault.RESET_AFTER, at=lambda request: request.is_write, times=None)
    fields = {"password": {"generate": "password"}}
    failures = [
        ("generated_secret", {"fields": fields, "labels": echoing_policy}, "ValidatingAdmissionPolicy"),
        ("generated_secret", {"name": "new", "fields": fields, "kubeconfig": proxy.kubeconfig}, "cannot reach"),
        ("generated_secret", {"fields": {"a": secret}}, "fields.a"),
        ("generated_secret", {"fields": [secret]}, "fields"),
        ("generated_secret", {"fields": {"a": {"value": secret}}, "misspelt": secret}, "misspelt"),
        (
            "generated_secret",
            {"name": "tls", "type": "kubernetes.io/tls", "fields": {"a": {"value": secret}}},
            "tls.crt",
        ),
        ("agent_token", {"config_secret": "config"}, "not valid YAML"),
        ("agent_token", {"api_key": secret}, "rejected the credentials"),
        ("agent_token", {"kubeconfig": f"users:\n- token: {secret}: ["}, "inline kubeconfig"),
        ("agent_token", {"client_key": private, "client_cert": private}, "not its content"),
        ("agent_token", {"proxy": f"ftp://user:{secret}@127.0.0.1:{kube.plane.port}"}, "proxy"),
        ("node_key_secret", {"name": "bad"}, "corrupt"),
        ("node_key_secret", {"import_keys": {0: key[:-5]}}, "import_keys[0]"),
        ("node_key_secret", {"import_keys": {key: 0}}, "ordinal"),
        ("node_key_secret", {"import_keys": key[:-5]}, "import_keys"),
        ("kubeconfig_secret", {"name": "bad", "server": "api.example"}, "private key"),
        ("node_ca_daemonset", {"registries": {"a.example": private}}, "private key"),
        ("backing_resources", {"manifests": [manifest("Secret", "app", stringdata={"a": secret})]}, "stringdata"),
        ("backing_resources", {"manifests": [manifest("Secret", "app", data={"a": f"{secret}!"})]}, "base64"),
        ("backing_resources", {"manifests": [manifest("Secret", "app", immutable=secret)]}, "Secret"),
        (
            "backing_resources",
            {"src": ["filter.yml.j2", "broken.yml"], "template_vars": {"text": secret}},
            "broken.yml",
        ),
    ]
    common = {"name": "app", "namespace": kube.namespace, "owner": widget(kube)[0], "retry_timeout": 0}
    common["kubeconfig"] = str(kube.plane.kubeconfig)
    # In a variables file, as the docs advise: Ansible prints the source lines of a task that fails.
    project.write("vars.yml", {"options": [{**common, **options} for _, options, _ in failures]})
    tasks = [
        {
            f"operatorless.k8s.{module}": None,
            "module_defaults": {f"operatorless.k8s.{module}": f"{{{{ options[{index}] }}}}"},
            "register": "result",
            "ignore_errors": True,
        }
        for index, (module, _, _) in enumerate(failures)
    ]
    checks = [{"assert": {"that": ["result is failed", f"{cause!r} in result.msg"]}} for _, _, cause in failures]
    run = project.tasks(
        [task for pair in zip(tasks, checks, strict=True) for task in pair], way, "-vvvv", "--diff", "-e@vars.yml"
    )

    values = [secret, private, json.loads(key)["priv_key"]["value"], *credentials_in(proxy.kubeconfig)]
    values += [kube.secret("app")["password"], kube.secret("new")["password"]]
    assert "Traceback" not in run.output
    assert_no_leak(run.output + everything_else(project, kube), values)


def fail_with_vault(project, kube, way, failures, vaulted):
    """Run tasks that must fail with certain words. `inline` is encrypted alone, and the other values as a file."""

    def encrypt(text):
        return VaultLib().encrypt(text, VaultSecret(b"password")).decode()

    common = {"name": "app", "namespace": kube.namespace, "kubeconfig": str(kube.plane.kubeconfig)}
    project.write("password", "password")
    project.write("inline.yml", f"inline: !vault {json.dumps(encrypt(vaulted['inline']))}")
    project.write("vault.yml", encrypt("\n".join(f"{k}: {json.dumps(v)}" for k, v in vaulted.items() if k != "inline")))
    hook = f"import syslog\nsyslog.syslog = lambda _, line: open({str(project.home / 'syslog')!r}, 'a').write(line)"
    project.write("hook/sitecustomize.py", hook)
    tasks = [
        {f"operatorless.k8s.{module}": {**common, **options}, "register": f"result{index}", "ignore_errors": True}
        for index, (module, options, _) in enumerate(failures)
    ]
    results = ", ".join(task["register"] for task in tasks)
    tasks.append({"copy": {"content": f"{{{{ [{results}] | to_json }}}}", "dest": str(project.home / "results")}})
    arguments = (way, "-vvvv", "-e@inline.yml", "-e@vault.yml", "--vault-password-file=password")
    play = {"vars": {"table": {"a": "b"}, "indirect": "{{ somebody }}"}}
    output = project.tasks(tasks, *arguments, play=play, env={"PYTHONPATH": str(project.folder / "hook")}).output
    assert_no_leak(output + everything_else(project, kube), vaulted.values())
    for (_, _, words), result in zip(failures, json.loads((project.home / "results").read_text()), strict=True):
        assert words in "\n".join([result.get("msg", ""), *result.get("warnings", ())])


def test_a_vaulted_value_under_the_wrong_option_is_not_shown(project, kube, way):
    # The first two would pass for names. The last has lost its mark, as a filter's result has.
    vaulted = {"inline": secrets.token_hex(16), "filed": secrets.token_hex(16), "odd": f"{secrets.token_hex(16)}/+A="}
    inline, filed, odd, derived = "{{ inline }}", "{{ filed }}", "{{ odd }}", "{{ odd | trim }}"
    owner = {"api_version": "test.example/v1", "kind": "Widget"}
    failures = [
        ("node_key_secret", {"node_ids": {0: derived}}, "node_ids[0]"),
        ("node_key_secret", {"node_ids": [derived]}, "node_ids"),
        ("node_key_secret", {"node_ids": derived}, "node_ids"),
        ("node_key_secret", {"replicas": derived}, "replicas"),
        ("node_key_secret", {"on_lost": derived}, "on_lost must be one of"),
        ("node_key_secret", {"take_over": derived}, "take_over"),
        ("node_key_secret", {"name": derived}, "the name"),
        ("node_key_secret", {"labels": {"a": derived}}, "label a"),
        ("node_key_secret", {"labels": odd}, "label key"),
        ("node_key_secret", {"namespace": filed}, "(vaulted namespace)"),
        ("node_key_secret", {"owner": {**owner, "name": inline}}, "owner.name"),
        ("node_key_secret", {"context": odd}, "context"),
        ("agent_token", {"restart": derived}, "restart takes mappings"),
        ("agent_token", {"restart": [{"kind": derived, "name": "web"}]}, "restart[0].kind must be one of"),
        ("agent_token", {"restart": [{"kind": "Deployment", "name": derived}]}, "the name to restart"),
        ("agent_token", {"restart": [{"kind": "Deployment", "name": inline}]}, "restart[0].name"),
        ("agent_token", {"restart": "{{ [{'kind': 'Deployment', 'name': 'web', odd: 1}] }}"}, "restart[0]"),
        ("node_ca_daemonset", {"registries": "{{ {odd: 'a'} }}"}, "HOST:PORT"),
        ("backing_resources", {"src": [inline]}, "src[0]"),
    ]
    fail_with_vault(project, kube, way, failures, vaulted)


@pytest.mark.exhaustive
def test_a_template_that_fails_on_a_vaulted_value_does_not_show_it(project, kube, way):
    word = f"x{secrets.token_hex(16)}"
    vaulted = {
        "inline": secrets.token_hex(16),
        "braces": f"{{{{ {word} }}}}",
        "broken": f"{{{{ a {word} }}}}",
        "w": word,
    }
    templates = {
        "{{ table[inline] }}": "does not exist",
        "{{ lookup('vars', inline) }}": "does not exist",
        "{{ hostvars[inline].a }}": "does not exist",
        "{{ undef(hint=inline) }}": "does not exist",
        "{{ [inline] | map('extract', table) | list }}": "does not exist",
        "{% include inline %}": "include",
        "{{ braces }}": "vault.yml:1",
        "{{ broken }}": "vault.yml:2",
        "{{ nobody }}": "'nobody' is undefined",
        "{{ indirect }}": "'somebody' is undefined",
        "{{ table.typo }}": "no attribute 'typo'",
        "{{ undef(hint='set the size') }}": "set the size",
        "{% include 'nowhere.txt' %}": "nowhere.txt",
        "\n{{ 1 + }}": "line 2: Syntax error in template: unexpected",
        "\n{{ 1 | nothing }}": (
            "uses the filter or test nothing, which is not installed"
            if IS_BEFORE_2_19
            else "line 2 uses the filter nothing, which is not installed"
        ),
    }
    failures = [
        ("backing_resources", {"src": project.write(f"{index}.j2", f"a: {template}").name}, words)
        for index, (template, words) in enumerate(templates.items())
    ]
    project.write("locked.j2", VaultLib().encrypt(f"a: b\nc: {{{{ a {word} }}}}", VaultSecret(b"password")))
    fail_with_vault(project, kube, way, [*failures, ("backing_resources", {"src": "locked.j2"}, "line 2")], vaulted)
