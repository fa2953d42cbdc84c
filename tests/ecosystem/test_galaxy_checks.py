"""The checks that Galaxy and the Ansible package put a collection through, on the tarball."""

import json
import re
import sysconfig

import pytest

from tests.ecosystem.tools import ANSIBLE_CORE, virtual_environment

# ansible-test's other tests first download a pip of their own.
OFFLINE_SANITY_TESTS = [
    *("action-plugin-docs", "compile", "empty-init", "ignores", "line-endings", "no-assert", "no-get-exception"),
    *("no-illegal-filenames", "no-smart-quotes", "replace-urlopen", "shebang", "symlinks"),
    *("use-argspec-type-path", "use-compat-six"),
]
# The importer hands ansible-lint a collections path in which it finds no playbook by its collection name.
IMPORTER_PATH_QUIRK = re.compile(r"Failed to find operatorless\.k8s\.(site|drift|teardown) playbook")


@pytest.fixture
def installed(bare, tarball):
    bare.command("ansible-galaxy", "collection", "install", "--offline", tarball)
    return bare.collections / "ansible_collections/operatorless/k8s"


def test_galaxy_importer_takes_the_tarball(bare, tarball):
    programs = virtual_environment("galaxy-importer==0.4.44", "ansible-lint==26.10.1", ANSIBLE_CORE)
    path = {"PATH": f"{programs}:{bare.environment['PATH']}"}
    output = bare.command(programs / "python", "-m", "galaxy_importer.main", tarball, env=path).output
    assert "...ansible-lint run complete" in output
    complaints = [line for line in output.splitlines() if line.startswith(("WARNING", "ERROR"))]
    assert [line for line in complaints if not IMPORTER_PATH_QUIRK.search(line)] == []

    contents = json.loads((bare.folder / "importer_result.json").read_text())["docs_blob"]["contents"]
    documented = {each["content_name"] for each in contents if each["doc_strings"] or each["readme_html"]}
    assert documented >= {"node_key_secret", "summary", "cosmos_nodes"}


def test_antsibull_docs_finds_no_fault(bare, installed):
    checks = "--plugin-docs", "--validate-collection-refs=self"
    assert bare.command("antsibull-docs", "lint-collection-docs", *checks, installed).output == ""


def test_the_offline_sanity_tests_pass(bare, installed):
    bare.folder = installed
    tests = [f"--test={name}" for name in OFFLINE_SANITY_TESTS]
    output = bare.command(
        "ansible-test", "sanity", "--local", f"--python={sysconfig.get_python_version()}", *tests
    ).output
    assert [name for name in OFFLINE_SANITY_TESTS if f'Running sanity test "{name}"' not in output] == []
