"""A template uses a filter, a test or a lookup that is not installed."""

import re
import secrets

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret

from tests.support.ansible import IS_BEFORE_2_19
from tests.support.leaks import assert_no_leak

FILTER, TEST = ["filter or test"] * 2 if IS_BEFORE_2_19 else ["filter", "test"]
TEMPLATES = {
    "{{ 1 | NAME }}": FILTER,
    "{{ 1 | no.such.NAME }}": FILTER,
    "{% if true %}{{ 1 | NAME }}{% endif %}": FILTER,
    "{{ [1] | map('NAME') | list }}": FILTER,
    "{{ 1 is NAME }}": TEST,
    "{{ 'a' if 1 is not no.such.NAME else 'b' }}": TEST,
    "{{ [1] | select('NAME') | list }}": TEST,
    "{{ lookup('NAME') }}": "lookup",
    "{{ query('no.such.NAME') }}": "lookup",
}


def problems(project, values, files, *arguments, **variables):
    """Run `site` with an item for each value and each file. Return each item's errors, and the output."""
    place = {"namespace": "shop"}
    items = {
        "generated_secrets_items": [
            {"name": f"value-{at}", **place, "fields": {"key": {"value": each}}} for at, each in enumerate(values)
        ],
        "workloads_items": [{"name": f"file-{at}", **place, "src": each.name} for at, each in enumerate(files)],
    }
    connection = {"kubeconfig": str(project.folder / "no-such-kubeconfig")}
    project.write("vars.yml", {"operatorless_connection": connection, **items, **variables})
    run = project.playbook("site", "-vvv", *arguments, fails=True)
    entries = [entry for role in ("generated_secrets", "workloads") for entry in run.report["localhost"][role]]
    return {entry["name"]: " ".join(entry["errors"]) for entry in entries}, run.output


def encrypted(text):
    return VaultLib().encrypt(text, VaultSecret(b"password")).decode()


@pytest.mark.parametrize("is_in_a_variable", [False, True])
def test_it_is_named_with_the_variable_or_the_file(project, is_in_a_variable):
    templates = [text.replace("NAME", f"absent{at}") for at, text in enumerate(TEMPLATES)]
    variables = {f"inner{at}": {"deep": [text]} for at, text in enumerate(templates)} if is_in_a_variable else {}
    values = [f"{{{{ {name}.deep[0] }}}}" for name in variables] or templates
    files = [project.write(f"{at}.j2", f"a: b\nc: {text}") for at, text in enumerate(values)]
    errors, _ = problems(project, values, files, **variables)

    for at, kind in enumerate(TEMPLATES.values()):
        name = re.search(r"[\w.]*absent\d", templates[at])[0]
        value, file = errors[f"value-{at}"], errors[f"file-{at}"]
        assert f"uses the {kind} {name}, which is not installed" in value
        assert f"uses the {kind} {name}, which is not installed" in file
        assert f"the variable {f'inner{at}' if variables else 'generated_secrets_items'} at " in value
        assert f"{at}.j2" in file
        assert (f"the variable inner{at} at " in file) == is_in_a_variable


def test_it_is_named_in_a_file_that_another_template_reads(project):
    parts = [project.write(f"{at}.txt", f"{{{{ 1 | absent{at} }}}}") for at in range(2)]
    file = project.write("outer.j2", f"a: {{% include '{parts[1].name}' %}}")
    errors, _ = problems(project, [f"{{{{ lookup('template', '{parts[0]}') }}}}"], [file])
    assert f"uses the {FILTER} absent0, which is not installed" in errors["value-0"]
    assert f"uses the {FILTER} absent1, which is not installed" in errors["file-0"]


def test_a_name_that_may_be_secret_is_not_shown(project):
    word = f"x{secrets.token_hex(16)}"
    computed = ["{{ [1] | map(word) | list }}", "{{ [1] | select(word) | list }}", "{{ lookup(word) }}"]
    # From 2.19, Ansible's own warning has the name of a plugin whose collection is missing.
    written = [text.replace("no.such.", "").replace("NAME", word) for text in TEMPLATES]
    vaulted = {f"locked{at}": text for at, text in enumerate(written)}
    project.write("vault.yml", encrypted(yaml.safe_dump({"word": word, **vaulted})))
    project.write("password", "password")
    locked = [project.write(f"locked{at}.j2", encrypted(f"a: {text}")) for at, text in enumerate(written)]
    values = [*computed, *(f"{{{{ {name} }}}}" for name in vaulted)]
    values += [f"{{{{ lookup('template', '{each}') }}}}" for each in locked]
    files = [*(project.write(f"{at}.j2", f"a: {text}") for at, text in enumerate(values)), *locked]
    errors, output = problems(project, values, files, "-e@vault.yml", "--vault-password-file=password")

    assert_no_leak(output, [word])
    assert len(errors) == len(values) + len(files)
    assert [each for each in errors.values() if "that is not installed" not in each] == []
