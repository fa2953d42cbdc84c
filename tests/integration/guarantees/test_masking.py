"""Values from Vault, and the credentials of any item, are masked wherever a diff or a message would show them."""

import base64
import json
import secrets

import pytest

from tests.support.backups import VAULT, VAULT_PASSWORD
from tests.support.leaks import assert_no_leak
from tests.support.objects import config_map, deployment, manifest, service

pytestmark = pytest.mark.parametrize("way", ["-eoperatorless_direct=true", "-eoperatorless_direct=false"])


def encrypted(text):
    return VAULT.encrypt(text).decode()


@pytest.fixture
def site(project, way):
    def run(*arguments, playbook="site", **options):
        password = f"--vault-password-file={project.write('password', VAULT_PASSWORD)}"
        return project.playbook(playbook, way, "--diff", "-vvv", password, *arguments, **options).output

    return run


def write_vault(project):
    """Return new values, each from Vault in another way."""
    values = {name: secrets.token_hex(16) for name in ("inline", "filed", "looked_up", "in_manifest")}
    project.write("inline.yml", f"inline: !vault {json.dumps(encrypted(values['inline']))}")
    project.write("vault.yml", encrypted(f"nested: {{filed: '{values['filed']}'}}"))
    project.write("token", encrypted(values["looked_up"]))
    project.write("locked.yml", encrypted(json.dumps(config_map("locked", {"token": values["in_manifest"]}))))
    return list(values.values())


def test_a_vaulted_value_and_the_one_that_it_replaces_are_in_no_diff(project, kube, site):
    data = {
        "url": "postgres://shop:{{ inline }}@database/shop",
        "file": "level = info\npassword = {{ nested.filed }}\nport = 1\n",
        "auth": "Basic {{ ('shop:' ~ inline) | b64encode }}",
        "token": f"{{{{ lookup('unvault', '{project.folder}/token') }}}}",
    }
    web = deployment("web", env=[{"name": "PASSWORD", "value": "{{ inline }}"}], args=["--key={{ nested.filed }}"])
    project.write("rendered.yml.j2", config_map("rendered-{{ release }}", {"token": "{{ inline }}"}))
    item = {
        "name": "web",
        "prune": True,
        "manifests": [config_map("web", data), web],
        "src": ["rendered.yml.j2", "locked.yml"],
    }
    project.set_items(kube, workloads=[item])

    values, outputs = [], []
    for release, playbook in enumerate(["site", "drift", "site"]):
        values += write_vault(project)
        files = "-e@inline.yml", "-e@vault.yml", f"-erelease={release}"
        outputs.append(site(*files, playbook=playbook, fails=playbook == "drift"))
    outputs.append(site(*files, playbook="teardown"))

    assert kube.get("ConfigMap", "web") is None
    assert_no_leak("".join(outputs), values)
    for line in "url: postgres://shop:(hidden, after)@database/shop", "auth: Basic (hidden, after)", "level = info":
        assert line in outputs[2]


def test_what_any_item_puts_into_a_secret_is_masked_in_the_other_items(project, kube, site):
    given, in_manifest = secrets.token_hex(16), secrets.token_hex(16)
    fields = {"password": {"value": given}, "pin": {"value": "4711"}, "motto": {"value": "in the open", "public": True}}
    data = {"a": given, "b": in_manifest, "pin": "4711", "port": "14711", "motto": "in the open"}
    data["wrapped"] = base64.encodebytes(f"{'x' * 40}{given}".encode()).decode()
    project.set_items(
        kube,
        installer=[{"name": "early", "manifests": [config_map("early", data)]}],
        generated_secrets=[{"name": "app", "fields": fields}],
        workloads=[
            {"name": "late", "manifests": [manifest("Secret", "late", stringData={"token": in_manifest})]},
            {"name": "refused", "manifests": [service("web", type=given)]},
        ],
    )
    output = site(fails=True)
    assert_no_leak(output, [given, in_manifest])
    assert all(line in output for line in ('pin: "(hidden', 'port: "14711"', "motto: in the open", "Unsupported value"))
    assert data["wrapped"][:20] not in output


def test_what_is_made_of_a_credential_is_masked_under_a_key_that_looks_public(project, kube, site):
    fields = {"password": {"generate": "password", "rotation": 1}, "user": {"htpasswd_of": "password", "user": "shop"}}
    fields |= {"token": {"generate": "hex"}, "old-db": {"previous_of": "token"}, "name": {"value": "in the open"}}
    fields["host"] = {"format": "${name}.example.org"}
    project.set_items(kube, generated_secrets=[{"name": "app", "fields": fields}])
    site()
    fields["token"]["rotation"] = 1
    project.set_items(kube, generated_secrets=[{"name": "app", "fields": fields}])
    site()
    stored = kube.secret("app")
    settings = config_map("web", {key: stored[key] for key in ("user", "old-db", "host")})
    project.set_items(
        kube,
        generated_secrets=[{"name": "app", "fields": fields}],
        workloads=[{"name": "web", "manifests": [settings]}],
    )
    output = site()
    assert_no_leak(output, [stored["user"].partition(":")[2], stored["old-db"]])
    assert "host: in the open.example.org" in output


def test_a_copied_credential_is_masked_under_a_key_that_looks_public(project, kube, site):
    in_url, password = secrets.token_hex(16), secrets.token_hex(16)
    theirs = {"database": f"postgres://shop:{in_url}@database", "password": password, "host": "in the open"}
    kube.create("Secret", "theirs", stringData=theirs)
    fields = {key: {"from": {"name": "theirs"}} for key in ("database", "host")}
    fields["server"] = {"from": {"name": "theirs", "key": "password"}}
    workloads = [{"name": "web", "manifests": [config_map("web", theirs)]}]
    project.set_items(kube, generated_secrets=[{"name": "app", "fields": fields}], workloads=workloads)
    output = site()
    assert_no_leak(output, [in_url, password])
    assert "host: in the open" in output


def test_a_line_of_a_vaulted_file_and_the_literal_fields_of_a_later_item_are_masked(project, kube, site):
    data = {name: secrets.token_hex(16) for name in ("assigned", "default", "format", "in_url")}
    project.write("app.env", encrypted(f"USER=shop\nexport TOKEN='{data['assigned']}'\n"))
    fields = {kind: {kind: data[kind]} for kind in ("default", "format")}
    fields["database"] = {"value": f"postgres://shop:{data['in_url']}@database"}
    looked_up = f"{{{{ lookup('file', '{project.folder}/app.env') }}}}"
    project.set_items(
        kube,
        installer=[{"name": "early", "manifests": [config_map("early", {**data, "app.env": looked_up})]}],
        generated_secrets=[{"name": "app", "fields": fields}],
    )
    output = site()
    assert_no_leak(output, data.values())
    assert "USER=shop" not in output


def test_a_generated_value_is_masked_in_a_later_task(project, kube, way):
    here = {"namespace": kube.namespace, "kubeconfig": str(kube.plane.kubeconfig)}
    generating = {"name": "app", "fields": {"password": {"generate": "password"}}, "reveal": True, **here}
    applying = {"manifests": [config_map("app", {"password": "{{ app.revealed.password }}"})], **here}
    tasks = [
        {"operatorless.k8s.generated_secret": generating, "no_log": True, "register": "app"},
        {"operatorless.k8s.backing_resources": applying},
    ]
    output = project.tasks(tasks, way, "--diff", "-vvv").output
    assert "password: (hidden" in output
    assert_no_leak(output, kube.secret("app").values())


def test_a_task_that_runs_in_the_background_masks_its_own_vaulted_values(project, kube, way):
    value = write_vault(project)[0]
    options = {"namespace": kube.namespace, "kubeconfig": str(kube.plane.kubeconfig)}
    applying = {"manifests": [config_map("app", {"url": "https://shop:{{ inline }}@database"})], **options}
    password = f"--vault-password-file={project.write('password', VAULT_PASSWORD)}"
    task = {"operatorless.k8s.backing_resources": applying, "async": 60, "poll": 1}
    output = project.tasks([task], way, "--diff", "-vvv", "-e@inline.yml", password).output
    assert "https://shop:(hidden" in output
    assert_no_leak(output, [value])
