"""Imports point one way."""

import ast
from importlib.util import resolve_name

import pytest

from tests.support.ansible import REPOSITORY

# A file may import from its own layer and from those after it.
LAYERS = [
    ("modules", "action", "filter", "doc_fragments"),
    ("plugin_utils",),
    ("reconcile",),
    ("_backup",),
    ("_run",),
    ("_jobs",),
    ("_manifests",),
    ("_secrets", "_wait"),
    ("_write",),
    ("_task",),
    ("_client",),
    ("_objects",),
    ("_input",),
    ("_failure", "_libraries"),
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
