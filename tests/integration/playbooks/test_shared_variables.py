"""A variable that many templates refer to is worked out once, and each of them still gets what Ansible would give."""

import json

from ansible.parsing.vault import VaultLib, VaultSecret

from tests.support.leaks import assert_no_leak
from tests.support.objects import config_map
from tests.support.sites import item, secret

KEYS = "abcde"


def referring(name, expression):
    return item(name, config_map(name, dict.fromkeys(KEYS, f"{{{{ {expression} }}}}")))


def values_in(kube, name):
    return set(kube.get("ConfigMap", name)["data"].values())


def test_text_stays_text_and_what_is_not_constant_is_not_shared(site, project, kube):
    project.write(
        "more.yml",
        """
        braces: !unsafe "{{ 6 * 7 }}"
        images: "{{ {'web': braces} | combine({'db': 'db:' ~ 17}) }}"
        partly: {sound: "{{ 1 + 1 }}x", broken: "{{ nobody | default('') }}"}
        drawn: "x{{ 10000000 | random }}"
        through_another: "{{ drawn }}"
        touching: "{{ lookup('pipe', 'touch touched') }}"
        checksum: "x{{ generated_secrets_report[0].checksum | default('too early') }}"
        """,
    )
    expressions = {
        "web": "images.web",
        "partly": "partly.sound",
        "drawn": "through_another",
        "word": "'touching'",
        "late": "checksum",
    }
    site.declare(generated_secrets=[secret("db")], workloads=[referring(*each) for each in expressions.items()])
    (entry,) = site("site", "-e@more.yml").report["localhost"]["generated_secrets"]
    assert [values_in(kube, name) for name in ("web", "partly", "late")] == [
        {"{{ 6 * 7 }}"},
        {"2x"},
        {f"x{entry['checksum']}"},
    ]
    assert len(values_in(kube, "drawn")) > 1
    assert list(project.root.rglob("touched")) == []


def test_one_that_depends_on_a_files_own_variables_is_worked_out_for_each_file(site, project, kube):
    site.settings.update(colour="plain", label="{{ colour }}-{{ target_namespace | default('nowhere') }}")
    project.write(
        "map.yml.j2", "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ colour }} }, data: {a: {{ label }} } }"
    )
    files = [{"name": each, "src": "map.yml.j2", "template_vars": {"colour": each}} for each in ("red", "green")]
    site.declare(workloads=[referring("inline", "label"), *files])
    site("site")
    expected = ["plain-nowhere", f"red-{kube.namespace}", f"green-{kube.namespace}"]
    assert [values_in(kube, name) for name in ("inline", "red", "green")] == [{each} for each in expected]


def test_a_vaulted_value_in_it_stays_masked(site, project, kube):
    password = "a-password-of-the-user"
    locked = VaultLib().encrypt(password, VaultSecret(b"password")).decode()
    project.write("more.yml", f"word: !vault {json.dumps(locked)}\nurl: 'db://{{{{ word }}}}'")
    site.declare(workloads=[referring("web", "url")])
    run = site("site", "-e@more.yml", f"--vault-password-file={project.write('password', 'password')}", "--diff")
    assert values_in(kube, "web") == {f"db://{password}"}
    assert_no_leak(run.output, [password])
