"""Holds the documentation, the argument specs and the roles together."""

import importlib
import re

import pytest
import yaml

from plugins.module_utils._features.all_features import FEATURES
from plugins.module_utils._write.guards import GUARDS
from plugins.plugin_utils._conflicts import SETTINGS
from tests.support.ansible import REPOSITORY
from tests.support.features import SAMPLES
from tests.support.runners import MODULES, PLAYBOOK_STEPS, operation_of

ROLES = sorted(path.name for path in (REPOSITORY / "roles").iterdir())


def load(path):
    return yaml.safe_load((REPOSITORY / path).read_text())


def documented_options(module):
    documentation = yaml.safe_load(importlib.import_module(f"plugins.modules.{module}").DOCUMENTATION)
    options = {}
    for fragment in documentation["extends_documentation_fragment"]:
        name, _, section = fragment.removeprefix("operatorless.k8s.").partition(".")
        source = importlib.import_module(f"plugins.doc_fragments.{name}").ModuleDocFragment
        options.update(yaml.safe_load(getattr(source, section.upper() or "DOCUMENTATION"))["options"])
    return {**options, **documentation.get("options", {})}


def comparable(options, nested):
    return {
        name: {
            **{field: spec.get(field) for field in ("type", "default", "required", "elements", "aliases")},
            "choices": list(spec.get("choices", ())),
            "options": comparable(spec.get(nested, {}), nested),
        }
        for name, spec in options.items()
        if not name.startswith("_")
    }


@pytest.mark.parametrize("module", MODULES)
def test_the_documentation_matches_the_argument_spec(module):
    source = next((feature for feature in FEATURES if feature.module == module), None) or operation_of(module)
    assert comparable(documented_options(module), "suboptions") == comparable(source.argument_spec, "options")


def test_every_module_has_an_action_plugin_and_is_in_the_action_group():
    assert {path.stem for path in (REPOSITORY / "plugins/action").glob("[a-z]*.py")} == {*MODULES, *PLAYBOOK_STEPS}
    assert load("meta/runtime.yml")["action_groups"]["all"] == MODULES


@pytest.mark.parametrize("role", ROLES)
def test_a_roles_defaults_match_its_argument_spec(role):
    for entry_point in load(f"roles/{role}/meta/argument_specs.yml")["argument_specs"].values():
        defaults = {name: spec["default"] for name, spec in entry_point["options"].items() if "default" in spec}
        assert defaults == load(f"roles/{role}/defaults/main.yml") == {f"{role}_items": []}


def test_every_job_is_in_the_list_of_jobs():
    sources = (REPOSITORY / "plugins/module_utils/_features").rglob("*.py")
    files = [path for path in sources if re.search(r"^FEATURE = ", path.read_text(), re.MULTILINE)]
    folders = sorted(path.parent.name if path.stem == "feature" else path.stem for path in files)
    assert sorted({feature.module for feature in FEATURES}) == folders
    assert sorted(feature.role for feature in FEATURES) == ROLES
    assert set(folders) <= set(MODULES)
    assert sorted(SAMPLES) == folders


@pytest.mark.parametrize("feature", FEATURES, ids=lambda feature: feature.role)
def test_a_jobs_role_calls_its_module_and_the_manual_has_both(feature):
    files = {
        "main": ["converge"],
        "teardown": ["teardown"],
        "_converge": ["converge", "report"],
        "_teardown": ["teardown", "report"],
    }
    for name, steps in files.items():
        (block,) = load(f"roles/{feature.role}/tasks/{name}.yml")
        tasks = [*block["block"], *block.get("rescue", ())]
        assert [task[f"operatorless.k8s.{feature.module}"] for task in tasks] == [
            {"_role": feature.role, "_step": step} for step in steps
        ]
        assert {task["register"] for task in tasks} == {f"__{feature.role}_result"}
    assert f"| `{feature.role}` | `{feature.module}` |" in (REPOSITORY / "README.md").read_text()
    assert f"| `{feature.module}` |" in (REPOSITORY / "docs/reference/permissions.md").read_text()


def test_the_check_of_spelling_knows_every_variable_in_the_manual():
    text = "".join(page.read_text() for page in (REPOSITORY / "docs").rglob("*.md"))
    assert set(re.findall(r"(?<!\w)operatorless_([a-z_]+)\b(?!\.crt)", text)) == set(SETTINGS)


def first_column(page):
    return re.findall(r"^\| `([^`]+)` \|", (REPOSITORY / "docs/reference" / page).read_text(), re.MULTILINE)


def test_one_table_has_every_variable():
    assert sorted(first_column("variables.md")) == sorted(f"operatorless_{name}" for name in SETTINGS)


def test_the_troubleshooting_page_quotes_real_messages():
    source = "".join(path.read_text() for path in (REPOSITORY / "plugins").rglob("*.py"))
    quoted = first_column("troubleshooting.md")
    assert quoted
    assert [words for words in quoted if words not in source] == []


def test_the_manual_lists_the_guards_in_their_order():
    section = (
        (REPOSITORY / "docs/reference/guarantees.md").read_text().partition("## The guards")[2].partition("\n## ")[0]
    )
    assert re.findall(r"^\| `([-\w]+)`", section, re.MULTILINE) == list(dict.fromkeys(each.name for each in GUARDS))
