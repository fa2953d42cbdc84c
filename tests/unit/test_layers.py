"""Imports point one way."""

import ast
import re
import subprocess
import sys
from importlib.util import resolve_name

import pytest

from plugins.module_utils._features.all_features import FEATURES
from tests.support.ansible import REPOSITORY

# A file may import from its own layer and from those after it.
LAYERS = [
    ("modules", "action", "filter", "doc_fragments"),
    ("plugin_utils",),
    ("reconcile",),
    ("_backup", "_status"),
    ("_run",),
    ("_features",),
    ("_manifests",),
    ("_secrets",),
    ("_write",),
    ("_client",),
    ("_objects",),
    ("_input",),
]
ONLY_IN = {"kubernetes": {"_client"}, "urllib3": {"_client"}, "AnsibleModule": {"_run"}}
SOURCES = sorted(path.relative_to(REPOSITORY) for path in (REPOSITORY / "plugins").rglob("*.py"))


def part_of(module):
    return module.removeprefix("plugins.").removeprefix("module_utils.").partition(".")[0]


def layer_of(module):
    return next(index for index, parts in enumerate(LAYERS) if part_of(module) in parts)


def imports_of(path):
    for node in ast.walk(ast.parse((REPOSITORY / path).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), ".".join(path.parent.parts))
            yield from (f"{base}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("path", SOURCES, ids=str)
def test_a_file_imports_only_from_its_own_layer_and_below(path):
    module = ".".join(path.with_suffix("").parts)
    for name in imports_of(path):
        assert not name.startswith("plugins.") or layer_of(name) >= layer_of(module), name
        assert all(part_of(module) in ONLY_IN[word] for word in name.split(".") if word in ONLY_IN), name


def feature_of(module):
    folder = module.partition("._features.")[2].partition(".")[0]
    return folder if folder in {feature.module for feature in FEATURES} else None


@pytest.mark.parametrize("path", [path for path in SOURCES if feature_of(".".join(path.parts))], ids=str)
def test_a_job_imports_no_other_job(path):
    assert {feature_of(name) for name in imports_of(path)} <= {None, feature_of(".".join(path.parts))}
    assert not [name for name in imports_of(path) if "all_features" in name]


def test_nothing_below_the_jobs_names_one():
    below = [path for path in SOURCES if layer_of(".".join(path.with_suffix("").parts)) > layer_of("_features")]
    assert below
    named = [
        (str(path), feature.module)
        for path in below
        for feature in FEATURES
        if feature.module in (REPOSITORY / path).read_text()
    ]
    assert named == []


def test_the_backup_code_names_no_job_but_for_the_released_options():
    files = [*(path for path in SOURCES if "_backup" in path.parts), "plugins/plugin_utils/_backup_action.py"]
    text = "".join((REPOSITORY / path).read_text() for path in files)
    rest = re.sub(r"RELEASED_OPTIONS = \{.*?\}", "", text, flags=re.DOTALL)
    assert [word for feature in FEATURES for word in (feature.role, feature.module) if word in rest] == []
    assert "node_id" not in rest


def test_a_jobs_own_task_does_not_import_the_backup_code():
    imports = ", ".join(f"plugins.{kind}.{feature.module}" for feature in FEATURES for kind in ("action", "modules"))
    command = [sys.executable, "-c", f"import sys, {imports}; print(*sys.modules)"]
    loaded = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in loaded if re.match(r"plugins\..*\._backup(_action)?$", name)] == []
