"""`make schema`: writes meta/variables.schema.json, by which editors complete and check a variables file.

It is made of the modules' own specs and documentation, so that it cannot fall behind them. A mapping or a list
admits a template by a list of types with a `pattern`, because under `anyOf` an editor may not name the mistake inside
it. No option has a `default`, because an editor would insert all of those with each new item. `errorMessage` and
`patternErrorMessage` are yaml-language-server's, and other validators ignore them.
"""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml
from ansible.module_utils.parsing.convert_bool import BOOLEANS
from antsibull_docs_parser import dom
from antsibull_docs_parser.parser import Context, parse

from plugins.module_utils._features.all_features import FEATURES
from plugins.module_utils._features.charts.options import PATCH_OPERATIONS
from plugins.module_utils._features.feature import Feature
from plugins.module_utils._features.generated_secret import fields
from plugins.module_utils._features.generated_secret.kinds import RECIPES, Generate
from plugins.module_utils._features.generated_secret.login import SERVER_OPTIONS, STAGES, LoginField
from plugins.module_utils._secrets.certificates import ALGORITHMS, ENCODINGS
from plugins.module_utils._write.context import CLIENT_OPTIONS, COMMON_OPTIONS, Options, none_required
from plugins.plugin_utils._conflicts import PREFIX, SETTINGS

REPOSITORY = Path(__file__).resolve().parents[1]
SCHEMA_FILE = REPOSITORY / "meta/variables.schema.json"
SETTINGS_PAGE = REPOSITORY / "docs/reference/variables.md"

Schema = dict[str, Any]
Option = Mapping[str, Any]

# Text that may become any value: Jinja, or what follows the tag !vault.
TEMPLATE = r"\{[{%]|^\s*\$ANSIBLE_VAULT;"
SCALARS = ["string", "number", "boolean", "null"]
TEXT: Option = {"type": "str"}
REQUIRED_TEXT: Option = {"type": "str", "required": True}


def ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def typed(types: Iterable[str], expected: str, text: str = "") -> Schema:
    """Return a schema for those types, for null, for templates, and for other text that matches the pattern `text`."""
    return {
        "type": [*types, "string", "null"],
        "pattern": f"{TEMPLATE}|{text}" if text else TEMPLATE,
        "patternErrorMessage": f"Expected {expected}, or a Jinja template.",
    }


def one_of_words(words: Iterable[str]) -> str:
    return f"^({'|'.join(words)})$"


def value_types() -> dict[str, Schema]:
    """Return the schemas of the plain types, most under Ansible's names, each with what its validator converts."""
    # JSON Schema's patterns have no flag for ignoring case.
    words = sorted(each for each in BOOLEANS if isinstance(each, str))
    in_any_case = (re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", word) for word in words)
    switch = typed(["boolean", "integer"], "true or false", one_of_words(in_any_case))
    return {
        "str": {"type": SCALARS},
        "bool": {**switch, "minimum": 0, "maximum": 1},
        "int": typed(["integer"], "a whole number", r"^[-+]?[0-9_]+$"),
        "float": typed(["number"], "a number", r"^[-+]?\.?[0-9][0-9_.]*([eE][-+]?[0-9]+)?$"),
        # Ansible parses JSON and KEY=VALUE.
        "dict": typed(["object"], "a mapping", r"^\{|="),
        "list_of_str": {"type": ["array", *SCALARS], "items": ref("str")},
        "raw": {},
        # Our own checks convert nothing to text.
        "text": {"type": ["string", "null"]},
        "texts": {"type": ["array", "string", "null"], "items": {"type": "string"}},
        "text_or_mapping": {"type": ["object", "string", "null"]},
        "template": {"type": ["string", "null"], "pattern": TEMPLATE},
    }


def choice(choices: Collection[str]) -> Schema:
    """Return a schema for one of the choices. They come first, so that an editor's error lists them."""
    return {"anyOf": [{"enum": list(choices)}, ref("template")]}


def list_of(entry: Schema) -> Schema:
    return {**typed(["array"], "a list"), "items": entry}


def mapping_of(value: Schema) -> Schema:
    """Return a schema for a mapping whose keys are the user's own."""
    return {**typed(["object"], "a mapping"), "additionalProperties": value}


def by_ordinal(value: Schema) -> Schema:
    ordinal = {"pattern": "^[0-9]+$", "patternErrorMessage": "Expected a replica's ordinal."}
    return {**mapping_of(value), "propertyNames": ordinal}


def described(schema: Schema, paragraphs: Iterable[str]) -> Schema:
    text = "\n\n".join(filter(None, paragraphs))
    return {"description": text, **schema} if text else schema


def plain_text(markup: str) -> str:
    """Return a paragraph of Ansible's documentation without its markup, and without what only a task's `each` needs."""

    def text_of(part: Any) -> str:
        if isinstance(part, (dom.OptionNamePart, dom.ReturnValuePart)):
            return part.name if part.value is None else f"{part.name}={part.value}"
        if isinstance(part, dom.PluginPart):
            return part.plugin.fqcn
        return str(
            next(getattr(part, name) for name in ("text", "value", "name", "fqcn", "url") if hasattr(part, name))
        )

    markup = markup.replace(", here or in the entries of O(each)", "")
    return "".join(text_of(part) for parts in parse(markup, Context(), errors="exception") for part in parts)


def paragraphs_of(documented: Option) -> list[str]:
    description = documented.get("description", [])
    return [description] if isinstance(description, str) else list(description)


def mentioning(name: str, paragraphs: Iterable[str]) -> list[str]:
    """Return the paragraphs that have `C(name)`, first those that begin with it."""
    mention = re.compile(rf"C\({name}[)=]")
    return sorted(filter(mention.search, paragraphs), key=lambda each: not mention.match(each))


def hover_text(option: Option, documented: Option) -> Iterator[str]:
    """Yield an option's description, what its choices mean, and its default if the description has none."""
    paragraphs = paragraphs_of(documented)
    if isinstance(choices := documented.get("choices"), dict):
        paragraphs += (f"{name}: {' '.join(paragraphs_of({'description': text}))}" for name, text in choices.items())
    yield from map(plain_text, paragraphs)
    if (default := option.get("default")) not in (None, []) and not documented.get("has_role_default"):
        yield f"Default: {default if isinstance(default, str) else json.dumps(default)}"


def mapping(options: Options, documented: Options | None = None, path: str = "") -> Schema:
    """Return the schema of a mapping that has those options and no other. `path` is its place, as in INNER."""
    properties = {}
    for name, option in options.items():
        own = (documented or {}).get(name, {})
        value = value_of(option, own, f"{path}.{name}")
        properties[name] = described(value, hover_text(option, own))
        properties |= {alias: described(value, [f"An alias of {name}."]) for alias in option.get("aliases", ())}
    required = [name for name, option in options.items() if option.get("required")]
    closed = {**typed(["object"], "a mapping"), "properties": properties, "additionalProperties": False}
    return {**closed, "required": required} if required else closed


def value_of(option: Option, documented: Option, path: str) -> Schema:
    """Return the schema of an option's value. An open one has to be in INNER, so that none is left open unawares."""
    kind = option.get("type", "str")
    if "schema" in option:
        return dict(option["schema"])
    if "options" in option:
        entry = mapping(option["options"], documented.get("suboptions"), path)
        return list_of(entry) if kind == "list" else entry
    if option.get("elements", kind) in ("raw", "dict"):
        return INNER[next((place for place in INNER if path.endswith(f".{place}")), path)]
    if kind == "list" and "choices" in option:
        word = f"({'|'.join(option['choices'])})"
        expected = f"a list of {', '.join(option['choices'])}"
        return {**typed(["array"], expected, f"^{word}(,{word})*$"), "items": choice(option["choices"])}
    if "choices" in option:
        return choice(option["choices"])
    return ref(f"list_of_{option['elements']}" if kind == "list" else "str" if kind == "path" else kind)


# What is inside each option that its spec calls raw or dict, by the end of its path.
INNER: dict[str, Schema] = {
    **dict.fromkeys(("labels", "annotations", "template_vars", "chart.values", "node_selector"), ref("dict")),
    **dict.fromkeys(("manifests", "wait_for.value"), ref("raw")),
    **dict.fromkeys(("src", "chart.values_files"), ref("texts")),
    "cert_secret.selector": ref("text_or_mapping"),
    "connection": ref("connection"),
    "fields": mapping_of(ref("field")),
    "import_keys": by_ordinal(ref("text_or_mapping")),
    "kubeconfig": {"type": ["string", "array", "object", "null"], "items": {"type": "string"}},
    "node_ids": by_ordinal(ref("text")),
    "patches.patch": list_of(ref("patch_operation")),
    "registries": mapping_of(ref("registry_ca")),
    "tolerations": list_of(ref("dict")),
}

# The types of a field's settings, which the code checks one by one. Each other kind of field takes text.
FIELD_SETTINGS: dict[str, Option] = {
    **{name: {"type": "int"} for name in ("length", "max_days", "rotation", "settle")},
    **{name: {"type": "bool"} for name in ("hidden", "htpasswd", "public", "rotatable")},
    **{name: {"type": "text"} for name in ("characters", "user", "user_key")},
    **{name: {"schema": list_of({"type": "string"})} for name in ("registries", "users")},
    "accepted_by": {"type": "list", "options": SERVER_OPTIONS},
    "algorithm": {"choices": ALGORITHMS},
    "encoding": {"choices": ENCODINGS},
    "from": {"options": {"name": REQUIRED_TEXT, "namespace": TEXT, "key": TEXT, "connection": {"type": "dict"}}},
    "generate": {"choices": RECIPES},
    "rotate_until": {"choices": STAGES[1:]},
}


def field() -> Schema:
    """Return the schema of one of `fields`. It has the settings of all kinds, so that an editor offers them at once."""
    options = {name: FIELD_SETTINGS.get(name, {"type": "text"}) for name in fields.KINDS}
    options |= {name: FIELD_SETTINGS[name] for name in sorted(fields.SETTINGS - fields.KINDS.keys())}
    paragraphs = paragraphs_of(documented_options("generated_secret")["fields"])
    documented = {name: {"description": mentioning(name, paragraphs)[0]} for name in options}

    def only_with(kind: str, value: Schema, subject: str, allowed: Iterable[str]) -> Schema:
        refused = {"type": "null", "errorMessage": f"This does not go with {subject}."}
        return {
            "if": {"type": "object", "required": [kind], "properties": {kind: value}},
            "then": {"patternProperties": {one_of_words(sorted(options.keys() - {kind, *allowed})): refused}},
        }

    rules = [
        only_with(name, {"type": ["string", "object"]}, name, kind.other_settings)
        for name, kind in fields.KINDS.items()
        if kind is not Generate
    ]
    for recipe in RECIPES:
        subject, allowed = (LoginField if recipe == "password" else Generate).allowed({"generate": recipe})
        rules.append(only_with("generate", {"const": recipe}, subject, allowed))
    needs_kind = {
        "if": {"propertyNames": {"not": {"enum": list(fields.KINDS)}}},
        "then": {"type": ["string", "null"], "errorMessage": f"A field needs one of {', '.join(fields.KINDS)}."},
    }
    return {**mapping(options, documented), "allOf": [needs_kind, *rules]}


def patch_operation() -> Schema:
    """Return the schema of one operation of a JSON Patch."""
    options: dict[str, Option] = {"op": {"choices": PATCH_OPERATIONS, "required": True}, "path": REQUIRED_TEXT}
    return mapping({**options, "from": TEXT, "value": {"schema": ref("raw")}})


def registry_ca() -> Schema:
    """Return the schema of one of `registries`: PEM text, or a mapping."""
    (paragraph,) = mentioning(".ca_from: .*", paragraphs_of(documented_options("node_ca_daemonset")["registries"]))
    followed = mapping({"ca_from": REQUIRED_TEXT}, {"ca_from": {"description": paragraph}})
    return {**followed, **typed(["object"], "PEM text or {ca_from: NAMESPACE/NAME}", "-----BEGIN ")}


def watch() -> Schema:
    """Return the schema of the event source's options. Its file is only parsed, since importing it needs aiohttp."""
    source = ast.parse((REPOSITORY / "extensions/eda/plugins/event_source/changes.py").read_text())
    constants = {ast.unparse(each.targets[0]): each.value for each in source.body if isinstance(each, ast.Assign)}
    documented = yaml.safe_load(ast.literal_eval(constants["DOCUMENTATION"]))["options"]
    # The rulebook passes the variable as this option.
    del documented["options"]
    kinds = {"api_version": TEXT, "kind": REQUIRED_TEXT}
    entries = {"kinds": kinds, "objects": {**kinds, "namespace": TEXT, "name": TEXT, "selector": TEXT}}
    return mapping(documented | {name: {"type": "list", "options": each} for name, each in entries.items()}, documented)


def documented_options(module: str) -> dict[str, Any]:
    """Return the options in a module's DOCUMENTATION and in its fragments."""
    documentation = yaml.safe_load(import_module(f"plugins.modules.{module}").DOCUMENTATION)
    options: dict[str, Any] = {}
    for fragment in documentation["extends_documentation_fragment"]:
        name, _, section = fragment.removeprefix("operatorless.k8s.").partition(".")
        source = import_module(f"plugins.doc_fragments.{name}").ModuleDocFragment
        options |= yaml.safe_load(getattr(source, section.upper() or "DOCUMENTATION"))["options"]
    return {**options, **documentation["options"]}


def items(feature: Feature) -> Schema:
    """Return the schema of a role's list."""
    role = yaml.safe_load((REPOSITORY / "roles" / feature.role / "meta/argument_specs.yml").read_text())
    about = role["argument_specs"]["main"]
    paragraphs = paragraphs_of(about["options"][feature.items_variable])
    options, documented = dict(feature.operation.argument_spec), documented_options(feature.module)
    # The role's own words say on what its defaults depend.
    for name in feature.role_defaults({}).keys() & options.keys():
        description = [*paragraphs_of(documented[name]), mentioning(name, paragraphs)[0]]
        documented[name] = {**documented[name], "description": description, "has_role_default": True}
    # operatorless_connection may give these, from another file.
    options |= none_required({name: options[name] for name in COMMON_OPTIONS if name in options})
    if feature.named_apart_from:
        options["name"] = {**options["name"], "required": True}
    summary = [f"{about['short_description']}.", *map(plain_text, paragraphs)]
    return described(list_of(mapping(options, documented, feature.module)), summary)


def connection(options: Options) -> Schema:
    return mapping(none_required(options), documented_options("backing_resources"))


def settings() -> dict[str, Schema]:
    """Return the schema of each `operatorless_` variable. Most are a switch or text, as the manual's table tells."""
    # Its options are merged into each item, so it may have all that every item can.
    special = {"connection": connection({**CLIENT_OPTIONS, **COMMON_OPTIONS}), "watch": watch()}
    special |= {"import_namespaces": ref("texts"), "orphans": ref("texts"), "report": ref("raw")}
    text = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", SETTINGS_PAGE.read_text()).replace("`", "")
    rows = {name: rest for name, *rest in re.findall(rf"^\| {PREFIX}(\w+) \| ?(.*?) ?\| (.*) \|$", text, re.MULTILINE)}
    found = {}
    for name in sorted(SETTINGS):
        default, meaning = rows[name]
        value = special.get(name) or ref("bool" if default in ("true", "false") else "str")
        found[PREFIX + name] = described(value, [meaning, default and f"Default: {default}"])
    return found


def share_options(lists: Mapping[str, Schema]) -> dict[str, Schema]:
    """Replace each option that several roles have alike with a reference. Return the definitions for those."""
    places = [(each["items"]["properties"], name) for each in lists.values() for name in each["items"]["properties"]]
    counts = Counter((name, json.dumps(properties[name])) for properties, name in places)
    names: dict[tuple[str, str], str] = {}
    for key in (key for key, count in counts.items() if count > 1):
        earlier = sum(name == key[0] for name, _ in names)
        names[key] = f"option.{key[0]}" + (f".{earlier + 1}" if earlier else "")
    for properties, name in places:
        if shared := names.get((name, json.dumps(properties[name]))):
            properties[name] = ref(shared)
    return {shared: json.loads(content) for (_, content), shared in names.items()}


def misspelt(lists: Collection[str]) -> dict[str, bool]:
    """Return patterns that refuse an unknown name with our prefix, and a list's name that lacks a plural's s."""
    in_singular = "|".join(re.sub(r"s(?=_|$)", "s?", name) for name in lists)
    return {
        f"^{PREFIX}(?!.*__|_|({'|'.join(sorted(SETTINGS))})$)": False,
        f"^([^_].*__)?(?!({'|'.join(lists)})$)({in_singular})$": False,
    }


def variables_schema() -> Schema:
    lists = {feature.items_variable: items(feature) for feature in FEATURES}
    shared = share_options(lists)
    inner = {"field": field(), "patch_operation": patch_operation(), "registry_ca": registry_ca()}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "The variables of operatorless.k8s. Generated by `make schema`; do not edit.",
        "type": ["object", "null"],
        "properties": {**{name: ref(name) for name in lists}, **settings()},
        "patternProperties": {**{f"^[^_].*__{name}$": ref(name) for name in lists}, **misspelt(lists)},
        # Some editors are set to take the lack of this for false.
        "additionalProperties": True,
        "definitions": {**lists, **shared, **inner, "connection": connection(CLIENT_OPTIONS), **value_types()},
    }


def schema_text() -> str:
    return json.dumps(variables_schema(), indent=1) + "\n"


if __name__ == "__main__":
    SCHEMA_FILE.write_text(schema_text())
