"""What a version offers its users, read from ansible-doc and from its public files."""

import ast
import json
import re
from dataclasses import dataclass, field

import yaml

from tests.upgrade.releases import CHANGED_DEFAULTS, in_full


@dataclass
class Interface:
    """`offers` may only grow. `demands` pairs an offer with something that a user of it must give."""

    offers: set[str] = field(default_factory=set)
    demands: set[tuple[str, str]] = field(default_factory=set)

    def broken_by(self, later):
        lost = [f"no longer true: {offer}" for offer in self.offers - later.offers - CHANGED_DEFAULTS]
        added = [f"newly required: {of} > {name}" for of, name in later.demands - self.demands if of in self.offers]
        return sorted(lost + added)

    def add_options(self, owner, options):
        self.offers.add(owner)
        for name, spec in options.items():
            option = f"{owner} > {name}"
            self._add_shape(option, spec)
            self.offers.add(f"{option} defaults to {in_full(spec.get('default'))!r}")
            self.offers.update(f"{option} has the alias {alias}" for alias in spec.get("aliases", ()))
            if spec.get("required"):
                self.demands.add((owner, name))
            nested = spec.get("suboptions") or spec.get("options") or {}
            if not nested and "choices" not in spec:
                self.offers.add(f"{option} takes any value of its type")
            self.add_options(option, nested)

    def add_return_values(self, owner, values):
        for name, spec in values.items():
            self._add_shape(f"{owner} > {name}", spec)
            self.add_return_values(f"{owner} > {name}", spec.get("contains", {}))

    def _add_shape(self, subject, spec):
        self.offers.add(f"{subject} has the type {spec.get('type', 'str')}")
        if "elements" in spec:
            self.offers.add(f"{subject} has elements of type {spec['elements']}")
        self.offers.update(f"{subject} can be {choice!r}" for choice in spec.get("choices", ()))


def read_interface(source, project):
    """`project` has the version in `source` installed."""
    dump = project.command("ansible-doc", "--metadata-dump", "operatorless.k8s").output
    documentation = json.JSONDecoder().raw_decode(dump[dump.index("{\n") :])[0]["all"]
    interface = Interface()
    _add_plugins(interface, documentation)
    _add_roles(interface, documentation["role"], source)
    _add_fragments(interface, source)
    _add_event_sources(interface, source)
    interface.offers.update(_entry_files(source), _variables(source), _action_groups(source), _make_targets(source))
    return interface


def _add_plugins(interface, documentation):
    for kind in documentation.keys() - {"keyword", "role"}:
        for name, plugin in documentation[kind].items():
            if "alone, and may change in any release" in str(plugin["doc"].get("description")):
                # A step of the playbooks, whose page promises nothing.
                continue
            interface.add_options(f"{kind} {name}", plugin["doc"].get("options", {}))
            interface.add_return_values(f"the result of {kind} {name}", plugin["return"] or {})
            for place, argument in enumerate(re.findall(r"\w+", str(plugin["doc"].get("positional", ""))), start=1):
                interface.offers.add(f"{kind} {name} takes {argument} as argument {place}")


def _add_roles(interface, roles, source):
    for name, role in roles.items():
        folder = source / "roles" / name.rpartition(".")[2]
        for entry_point, spec in role["entry_points"].items():
            if (folder / f"tasks/{entry_point}.yml").exists():
                interface.add_options(f"role {name}, entry point {entry_point}", spec.get("options", {}))
        for file in (*folder.glob("defaults/*.yml"), *folder.glob("vars/*.yml")):
            public = [variable for variable in yaml.safe_load(file.read_text()) if not variable.startswith("_")]
            interface.offers.update(f"role {name} defines {variable}" for variable in public)


def _add_fragments(interface, source):
    for file in source.glob("plugins/doc_fragments/[!_]*.py"):
        for section, text in _texts(file).items():
            interface.add_options(f"doc fragment {file.stem}.{section}", yaml.safe_load(text).get("options", {}))


def _add_event_sources(interface, source):
    for file in source.glob("extensions/eda/plugins/event_source/[!_]*.py"):
        interface.add_options(f"event source {file.stem}", yaml.safe_load(_texts(file)["DOCUMENTATION"])["options"])


def _texts(file):
    """Return the strings that a Python file assigns to names."""
    return {
        ast.unparse(node.targets[0]): node.value.value
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
    }


def _entry_files(source):
    for kind, folder in ("playbook", "playbooks"), ("rulebook", "extensions/eda/rulebooks"):
        yield from (f"{kind} {file.stem}" for file in (source / folder).glob("*.yml"))


def _variables(source):
    """Documentation is left out, since it may outlive the code that read a variable."""
    documentation = {"doc_fragments", "meta", "modules"}
    for pattern in "playbooks/**/*.yml", "roles/**/*.yml", "extensions/**/*.yml", "plugins/**/*.py":
        for file in source.glob(pattern):
            if documentation.isdisjoint(file.relative_to(source).parts):
                yield from (f"variable {name}" for name in re.findall(r"\boperatorless_[a-z_]+", file.read_text()))


def _action_groups(source):
    for group, modules in yaml.safe_load((source / "meta/runtime.yml").read_text())["action_groups"].items():
        yield from (f"action group {group} has {module}" for module in modules)


def _make_targets(source):
    for target in re.findall(r"^([a-z][\w-]*):", (source / "Makefile").read_text(), re.MULTILINE):
        yield f"make target {target}"
