"""No secret is in the output at the highest verbosity, nor anywhere else, with no `no_log` set."""

import json
import secrets

import pytest

from tests.cluster.fault_proxy import Fault
from tests.cluster.waiting import wait_until
from tests.support.example import issue_certificate, set_up_example
from tests.support.kube import encoded
from tests.support.leaks import assert_no_leak, credentials_in, secret_values
from tests.support.objects import manifest, node_key, widget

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
    assert len(set(values)) == 9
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
