"""The editors' schema is up to date, accepts what the code does, and rejects mistakes at every depth."""

import ast
import json
import re
from functools import reduce
from operator import getitem

import pytest
import yaml
from jsonschema import Draft7Validator

from plugins.module_utils._features.all_features import BY_ROLE, FEATURES
from plugins.module_utils._features.generated_secret import fields
from plugins.module_utils._features.generated_secret.kinds import RECIPES
from plugins.module_utils._input.arguments import plain, validated
from plugins.module_utils._input.failure import Failure
from plugins.module_utils._objects.resources import SECRET
from plugins.module_utils._write.context import CLIENT_OPTIONS, COMMON_OPTIONS
from plugins.plugin_utils._conflicts import SETTINGS, near_misses
from tests.support.ansible import REPOSITORY
from tests.support.recipes import yaml_blocks
from tools import schema

SCHEMA = json.loads(schema.SCHEMA_FILE.read_text())
VALIDATOR = Draft7Validator(SCHEMA)
TEMPLATES = ("{{ anything }}", "{% if a %}b{% endif %}", "$ANSIBLE_VAULT;1.1;AES256\n6162\n")


def errors(variables):
    return [f"{error.json_path}: {error.message}" for error in VALIDATOR.iter_errors(variables)]


def places(value, path=()):
    """Yield the path to each value inside `value`, with that value."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, key), inner
        yield from places(inner, (*path, key))


def changed(variables, path, change):
    """Return a copy in which `change` has got the container and the key of what is at `path`."""
    copy = json.loads(json.dumps({path[0]: variables[path[0]]}))
    change(reduce(getitem, path[:-1], copy), path[-1])
    return copy


def with_value(variables, path, value):
    return changed(variables, path, lambda container, key: container.__setitem__(key, value))


def test_the_committed_schema_is_what_the_generator_gives():
    assert schema.SCHEMA_FILE.read_text() == schema.schema_text(), "run make schema"
    Draft7Validator.check_schema(SCHEMA)


def test_a_new_setting_needs_only_its_name_and_its_row(monkeypatch, tmp_path):
    page = tmp_path / "variables.md"
    rows = "| `operatorless_path` | | A [folder](a.md) |\n| `operatorless_switch` | `false` | `site` does it |\n"
    page.write_text(rows)
    monkeypatch.setattr(schema, "SETTINGS_PAGE", page)
    monkeypatch.setattr(schema, "SETTINGS", ("path", "switch"))
    made = schema.variables_schema()
    assert made["properties"]["operatorless_path"]["description"] == "A folder"
    assert made["properties"]["operatorless_switch"]["description"] == "site does it\n\nDefault: false"
    assert Draft7Validator(made).is_valid({"operatorless_path": "plans", "operatorless_switch": True})
    assert not Draft7Validator(made).is_valid({"operatorless_switch": "plans"})


def test_each_option_has_a_description_without_markup():
    def resolved(each):
        return each if "description" in each else SCHEMA["definitions"][each["$ref"].rpartition("/")[2]]

    holders = [SCHEMA, SCHEMA["definitions"]["field"], SCHEMA["definitions"]["connection"]]
    holders += (SCHEMA["definitions"][feature.items_variable]["items"] for feature in FEATURES)
    assert all(resolved(each)["description"] for holder in holders for each in holder["properties"].values())
    texts = [text for path, text in places(SCHEMA) if path[-1] == "description"]
    assert [text for text in texts if re.search(r"\b([BCEILMOPRUV]|RV)\(|\]\(|`", text)] == []


class EditorsLoader(yaml.SafeLoader):
    """Takes the values of !vault and !unsafe for text."""


EditorsLoader.add_multi_constructor("!", lambda loader, _tag, node: loader.construct_scalar(node))


def written_variables():
    """Yield each mapping with variables of ours in the examples and the manual, also in plays and inventories."""
    files = [path for folder in ("examples", "molecule") for path in sorted((REPOSITORY / folder).rglob("*.y*ml"))]
    pages = [path for each in ("README.md", "docs/**/*.md", "roles/*/README.md") for path in REPOSITORY.glob(each)]
    texts = [(path, path.read_text()) for path in files]
    texts += ((page, block) for page in sorted(pages) for block in yaml_blocks(page))
    name = r"\w+_items|operatorless_\w+"
    for path, text in texts:
        documents = plain(list(yaml.load_all(text, EditorsLoader))) if re.search(f"({name}):", text) else []
        for place, value in places(documents):
            if isinstance(value, dict) and any(re.fullmatch(name, key) for key in value):
                yield str(path.relative_to(REPOSITORY)), place, value


WRITTEN = list(written_variables())


def test_the_search_finds_the_files_the_pages_and_the_plays():
    assert len({source for source, _, _ in WRITTEN if source.startswith("examples/")}) >= 19
    assert len([source for source, _, _ in WRITTEN if source.startswith("docs/")]) >= 35
    assert {"README.md", "molecule/shared/inventory/hosts.yml"} <= {source for source, _, _ in WRITTEN}
    assert any(place[-1] == "vars" and source.startswith("docs/") for source, place, _ in WRITTEN)


@pytest.mark.parametrize("variables", [pytest.param(variables, id=source) for source, _, variables in WRITTEN])
def test_the_examples_are_accepted(variables):
    assert errors(variables) == []


def sample(options):
    """Return a mapping that has every option, under each of its names."""
    return {
        spelling: sample_value(name, option)
        for name, option in options.items()
        for spelling in (name, *option.get("aliases", ()))
    }


def sample_value(name, option):
    kind = option.get("elements", option["type"])
    if "options" in option:
        value = sample(option["options"])
    elif kind in ("raw", "dict"):
        return INNER[name]
    else:
        value = option["choices"][0] if "choices" in option else {"bool": True, "int": 1, "float": 1.5}.get(kind, "a")
    return [value] if option["type"] == "list" else value


# The options whose content is the user's own, and those of which only the keys are.
FREE_FORM = (
    *("annotations", "kubeconfig", "labels", "manifests", "node_selector", "selector", "template_vars", "tolerations"),
    *("value", "values", "import_keys"),
)
OWN_KEYS = ("fields", "node_ids", "registries")
INNER = {name: {"any": "thing"} for name in FREE_FORM}
INNER["connection"] = sample(CLIENT_OPTIONS)
FIELDS = {
    "text": {"value": "a", "public": True, "hidden": False, "rotation": 1},
    "first": {"default": "a"},
    "password": {"generate": "password", "length": 9, "characters": "ab", "rotatable": True, "max_days": 9},
    "login": {
        "generate": "password",
        "users": ["a", "b"],
        "accepted_by": [{"kind": "Job", "name": "a", "namespace": "a"}],
        "htpasswd": True,
        "rotate_until": "switch",
        "settle": 9,
    },
    "key": {"generate": "private_key", "algorithm": "rsa-2048", "encoding": "traditional"},
    **{recipe: {"generate": recipe} for recipe in ("hex", "base64", "base64url", "uuid", "ssh_key")},
    "url": {"format": "${password}"},
    "public": {"public_key_of": "key"},
    "line": {"htpasswd_of": "password", "user": "a"},
    "hash": {"bcrypt_of": "password"},
    "old": {"previous_of": "password"},
    "name": {"user_of": "login"},
    "pull": {"docker_config_of": "password", "user_key": "text", "registries": ["a.example"]},
    "copy": {"from": {"name": "b", "namespace": "b", "key": "b", "connection": {"context": "b"}}},
}
INNER |= {
    "fields": FIELDS,
    "import_keys": {"0": {"priv_key": {}}, "1": "{}"},
    "node_ids": {"0": "a" * 40},
    "patch": [{"op": "add", "path": "/a", "value": {"any": "thing"}}, {"op": "move", "from": "/a", "path": "/b"}],
    "registries": {"a.example": {"ca_from": "a/a"}},
    "src": ["a.yml"],
    "tolerations": [{"operator": "Exists"}],
    "values_files": ["a.yml"],
}
EVERYTHING = {
    **{feature.items_variable: [sample(feature.operation.argument_spec)] for feature in FEATURES},
    "shop__workloads_items": [{"name": "a", "wait": True, "chart": {"ref": "a"}}],
    "operatorless_connection": sample({**CLIENT_OPTIONS, **COMMON_OPTIONS}),
    "operatorless_direct": True,
    "operatorless_import_namespaces": ["a"],
    "operatorless_orphans": ["a/a"],
    "operatorless_project": "a",
    "operatorless_watch": {
        "namespaces": ["a"],
        "quiet_period": 1,
        "max_delay": 1,
        "resync": 1,
        "kubeconfig": "a",
        "context": "a",
        "kinds": [{"api_version": "v1", "kind": "A"}],
        "objects": [{"api_version": "v1", "kind": "A", "namespace": "a", "name": "a"}, {"kind": "A", "selector": "a"}],
    },
}
EACH_VARIABLE = pytest.mark.parametrize("name", EVERYTHING)


def checked_places(variables):
    """Return the places that are not inside something free-form."""
    return [(path, value) for path, value in places(variables) if set(path[:-1]).isdisjoint(FREE_FORM)]


def option_paths(variables):
    paths = (path for path, _ in checked_places(variables))
    return [path for path in paths if len(path) > 1 and isinstance(path[-1], str) and path[-2] not in OWN_KEYS]


def unnoticed_misspellings(variables):
    """Return the options whose misspelling is not refused by name. It is added, so that nothing else goes missing."""
    unnoticed = []
    for path in option_paths(variables):
        wrong = f"{path[-1]}x"
        found = errors(with_value(variables, (*path[:-1], wrong), reduce(getitem, path, variables)))
        unnoticed += [] if any(f"'{wrong}' was unexpected" in error for error in found) else [path]
    return unnoticed


def test_every_option_is_accepted():
    assert errors(EVERYTHING) == []
    assert len(option_paths(EVERYTHING)) > 500


@EACH_VARIABLE
def test_a_misspelling_of_each_option_is_rejected(name):
    assert unnoticed_misspellings({name: EVERYTHING[name]}) == []


def test_a_misspelling_of_each_option_in_the_examples_is_rejected():
    ours = [
        {name: value}
        for source, _, variables in WRITTEN
        for name, value in variables.items()
        if source.startswith("examples/") and re.fullmatch(r"\w+_items|operatorless_(connection|watch)", name)
    ]
    assert sum(len(option_paths(each)) for each in ours) > 250
    assert [path for each in ours for path in unnoticed_misspellings(each)] == []


@EACH_VARIABLE
def test_a_template_stands_for_anything_and_null_for_any_option(name):
    for at, (path, _) in enumerate(places({name: EVERYTHING[name]})):
        assert errors(with_value(EVERYTHING, path, TEMPLATES[at % len(TEMPLATES)])) == []
    for path in [(name,), *option_paths({name: EVERYTHING[name]})]:
        assert errors(with_value(EVERYTHING, path, None)) == []


@EACH_VARIABLE
def test_a_wrong_type_is_rejected(name):
    for path, value in checked_places({name: EVERYTHING[name]}):
        if path[-1] in ("kubeconfig", "manifests", "value"):
            continue
        wrong = [[[]]] if isinstance(value, dict) or path[-1] == "selector" else [{"a": "b"}]
        wrong += ["some words"] if isinstance(value, (bool, int, float)) else []
        assert all(errors(with_value(EVERYTHING, path, each)) for each in wrong), path


def choices_in(options, path):
    for name, option in options.items():
        place = (*path, name, 0) if option["type"] == "list" else (*path, name)
        yield from [(place, option["choices"])] if "choices" in option else choices_in(option.get("options", {}), place)


def test_each_choice_is_accepted_and_no_other():
    field = ("generated_secrets_items", 0, "fields")
    found = [
        *(each for one in FEATURES for each in choices_in(one.operation.argument_spec, (one.items_variable, 0))),
        ((*field, "uuid", "generate"), list(RECIPES)),
        ((*field, "key", "algorithm"), ["ed25519", "rsa-4096"]),
        ((*field, "key", "encoding"), ["pkcs8"]),
        ((*field, "login", "rotate_until"), ["switch", "retire"]),
        ((*field, "login", "accepted_by", 0, "kind"), ["Job", "StatefulSet"]),
        (("installer_items", 0, "chart", "patches", 0, "patch", 0, "op"), ["replace", "test"]),
    ]
    assert len(found) > 30
    for path, choices in found:
        assert [each for each in choices if errors(with_value(EVERYTHING, path, each))] == []
        assert errors(with_value(EVERYTHING, path, f"{choices[0]}x")), path


@pytest.mark.parametrize(
    ("option", "values"),
    [
        ("truststore", ["yes", "No", "ON", "off", "y", "True", "1", 1, 0]),
        ("days", ["30", "1_000"]),
        ("wait_timeout", ["30", "0.5", ".5", "1e3", 30]),
        ("common_name", [5, 1.5, True]),
        ("bundle_namespaces", ["a", "a,b", 5, [5]]),
        ("labels", ["a=b", '{"a": "b"}']),
        ("kubeconfig", ["a", ["a", "b"], {"clusters": []}]),
        ("certificates", [[{"name": "a", "usages": "client"}], [{"name": "a", "usages": "server,client"}]]),
    ],
)
def test_what_ansible_converts_is_accepted(option, values):
    for item in ({"name": "a", "namespace": "a", option: value} for value in values):
        assert validated(BY_ROLE["certificates"].operation.argument_spec, item)[option] is not None
        assert errors({"certificates_items": [item]}) == []


def test_only_what_nothing_else_gives_is_required():
    assert errors({"installer_items": [{}], "registry_trust_items": [{}], "certificates_items": [{"name": "a"}]}) == []
    for variables, missing in [
        ({"workloads_items": [{}]}, "name"),
        ({"certificates_items": [{}]}, "name"),
        ({"installer_items": [{"chart": {}}]}, "ref"),
    ]:
        (error,) = errors(variables)
        assert f"'{missing}' is a required property" in error


def field_errors(settings):
    return errors({"generated_secrets_items": [{"name": "a", "fields": {"a": settings}}]})


def refusal(key, settings):
    """Return why the code refuses FIELDS with those settings for that key, if it does."""
    try:
        fields.parse_fields({**FIELDS, key: settings}, SECRET.named("a", "a"))
    except Failure as failure:
        return str(failure)
    return ""


def test_the_sample_fields_are_valid_and_have_every_setting_and_recipe():
    assert refusal("text", FIELDS["text"]) == ""
    assert {name for settings in FIELDS.values() for name in settings} == fields.SETTINGS
    assert {settings["generate"] for settings in FIELDS.values() if "generate" in settings} == set(RECIPES)


@pytest.mark.parametrize("key", FIELDS)
def test_a_field_takes_the_settings_that_the_code_lets_its_kind_have(key):
    values = {name: value for settings in FIELDS.values() for name, value in settings.items()}
    # These make a password a login, which the schema does not tell apart.
    of_logins = ("htpasswd", "rotate_until", "settle") if key == "password" else ()
    for name in values.keys() - {*FIELDS[key], *of_logins}:
        settings = {**FIELDS[key], name: values[name]}
        is_refused = re.search("goes (only )?with|it has both|users needs|users must", refusal(key, settings))
        is_half_a_login = key == "password" and name in ("users", "accepted_by")
        assert bool(field_errors(settings)) == bool(is_refused and not is_half_a_login), name
        assert field_errors({**settings, name: None}) == []


@pytest.mark.parametrize(
    "settings", [{}, {"length": 9}, "text", {"value": 5}, {**FIELDS["login"], "rotate_until": "accept"}]
)
def test_a_field_that_the_code_refuses_is_rejected(settings):
    assert refusal("login", settings).startswith("fields.login: ")
    assert field_errors(settings)


def test_the_tables_that_the_generator_cannot_import_are_the_codes():
    """These are inside functions."""
    parts = refusal("copy", {"from": {}}).partition("a mapping with")[2]
    assert set(re.findall(r"\w+", parts)) - {"and", "perhaps"} == set(schema.FIELD_SETTINGS["from"]["options"])

    source = (REPOSITORY / "extensions/eda/plugins/event_source/changes.py").read_text()
    ((lists, common),) = re.findall(r"for option, more_keys in (.*):\n +keys = \((.*), \*more_keys\)", source)
    for option, more in ast.literal_eval(lists):
        entry = SCHEMA["properties"]["operatorless_watch"]["properties"][option]["items"]
        assert set(entry["properties"]) == {*ast.literal_eval(common), *more}


def test_an_open_option_stops_the_generator_until_it_is_told_what_is_inside():
    with pytest.raises(KeyError, match="novelty"):
        schema.mapping({"novelty": {"type": "dict"}})


def test_every_setting_and_list_is_known_and_other_variables_are_the_users_own():
    assert errors({f"operatorless_{name}": "{{ a }}" for name in SETTINGS}) == []
    assert errors({"mine": [5], "menu_items": [5], "shop__menu_items": [5], "_a__workloads_items": [5]}) == []
    for feature in FEATURES:
        for application in ("shop", "my_shop", "operatorless", "operatorless_shop"):
            assert errors({f"{application}__{feature.items_variable}": [{"name": "a"}]}) == []
            assert errors({f"{application}__{feature.items_variable}": [{"name": "a", "nmae": "a"}]})


@pytest.mark.parametrize("name", ["operatorless_conection", "workload_items", "generated_secret_item"])
def test_a_misspelt_variable_is_rejected_as_the_code_does(name):
    assert list(near_misses([name]))
    assert errors({name: []})


def test_a_misspelt_list_of_an_application_is_rejected():
    assert errors({"shop__workload_items": []})
