"""Options are validated as Ansible validates them, at less cost and with advice on spelling."""

import copy

import pytest
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils._features.all_features import BY_ROLE, FEATURES
from plugins.module_utils._input.arguments import validated
from plugins.module_utils._input.failure import Failure

SECRETS = BY_ROLE["generated_secrets"]
ITEM = {"name": "db", "namespace": "apps", "fields": {"password": {"generate": "password"}}}
# Rules that no job has yet.
OTHER_RULES = {
    "usages": {"type": "list", "elements": "str", "choices": ["server", "client"], "default": ["server"]},
    "days": {"type": "list", "elements": "int", "aliases": ["ages", "lives"]},
    "untyped": {},
    "filled": {"type": "dict", "apply_defaults": True, "options": {"size": {"type": "int", "default": 1}}},
    "either": {"type": "dict", "mutually_exclusive": [("a", "b")], "options": {"a": {}, "b": {}}},
}
SPECS = [
    *(feature.operation.argument_spec for feature in FEATURES),
    *({name: rules} for name, rules in OTHER_RULES.items()),
]
TEXTS = st.sampled_from(["", "a", "3", "2.5", "yes", "False", "a,b", "a=b", '{"a": 1}', "~/file", "$HOME"])
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.sampled_from([0.0, 2.5]) | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=3,
)
BY_TYPE = {
    "bool": st.booleans() | st.just("no"),
    "int": st.integers(0, 3) | st.just("7"),
    "float": st.integers(0, 3) | st.just(0.5),
    "dict": st.dictionaries(TEXTS, ANYTHING, max_size=2),
    "raw": ANYTHING,
}


@st.composite
def values(draw, option):
    if draw(st.integers(0, 7)) == 7:
        return draw(ANYTHING)
    if option.get("type") == "list":
        return draw(st.lists(values({**option, "type": option.get("elements", "raw")}), max_size=2))
    if "options" in option:
        return draw(arguments(option["options"]))
    if "choices" in option:
        return draw(st.sampled_from([*option["choices"], "other"]))
    return draw(BY_TYPE.get(option.get("type"), TEXTS))


@st.composite
def arguments(draw, spec):
    known = {alias: option for name, option in spec.items() for alias in (name, *option.get("aliases", ()))}
    names = [name for name, option in spec.items() if option.get("required") and draw(st.integers(0, 15)) < 15]
    names += draw(st.lists(st.sampled_from(list(known)), max_size=4))
    names += ["unknown"] if draw(st.integers(0, 15)) == 15 else []
    return {name: draw(values(known.get(name, {}))) for name in names}


def typed(value):
    """Python holds that 1, 1.0 and True are equal."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    return [typed(item) for item in value] if isinstance(value, list) else (type(value), value)


def has_no_mapping_for_suboptions(spec, options):
    """Ansible crashes on some of these, and parses others, such as `a=b`, and quotes them when that fails."""
    nested = [value for name, value in options.items() if "options" in spec.get(name, {}) and value is not None]
    entries = [entry for value in nested for entry in (value if isinstance(value, list) else [value])]
    return not all(isinstance(entry, dict) for entry in entries)


@pytest.mark.exhaustive
@pytest.mark.parametrize("spec", SPECS, ids=[*(feature.module for feature in FEATURES), *OTHER_RULES])
@given(st.data())
def test_the_verdict_and_the_values_are_ansibles(spec, data):
    options = data.draw(arguments(spec))
    before = copy.deepcopy(options)
    expected = None if has_no_mapping_for_suboptions(spec, options) else ArgumentSpecValidator(spec).validate(options)
    if expected is None or expected.error_messages:
        with pytest.raises(Failure):
            validated(spec, options)
    else:
        assert typed(validated(spec, options)) == typed(expected.validated_parameters)
    assert typed(options) == typed(before)


@pytest.mark.parametrize("more", [{}, {"owner": {"api_version": "v1", "kind": "A", "name": "a", "namespace": None}}])
def test_entries_share_nothing_that_can_be_changed(more):
    spec = copy.deepcopy(BY_ROLE["registry_trust"].operation.argument_spec)
    options = {"namespace": "a", "registries": {"a": ["b"]}, **more}
    first = validated(spec, options)
    expected = copy.deepcopy(first)
    for changeable in (first["node_selector"], first["tolerations"][0], first["certs_dirs"], first["registries"]["a"]):
        changeable.clear()
    assert validated(spec, options) == expected


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        ({"namspace": "a"}, "namspace (did you mean namespace?)"),
        ({"createNamespace": True}, "createNamespace (did you mean create_namespace?)"),
        ({"restart": [{"kind": "Deployment", "nmae": "a"}]}, "restart[0].nmae (did you mean name?)"),
        ({"restart": [{"kind": "deployment", "name": "a"}]}, "(did you mean Deployment?)"),
        ({"restart": {"kind": "Deployment", "name": "a"}}, "restart takes mappings with kind, name, in a list"),
        ({"state": "absnt"}, "state must be one of: present, absent (did you mean absent?)"),
        ({"fields": {"a": {"generate": "pasword"}}}, "(did you mean password?)"),
        ({"fields": {"a": {"generate": "hex", "lenght": 3}}}, "(did you mean length?)"),
        ({"fields": {"a": {"genrate": "hex"}}}, "(did you mean generate?)"),
    ],
)
def test_a_misspelling_gets_the_right_spelling_and_no_value_is_quoted(mistake, advice):
    with pytest.raises(Failure) as refusal:
        SECRETS.spec(SECRETS.operation.validate({**ITEM, **mistake}))
    assert advice in str(refusal.value)
    assert not any(value in str(refusal.value) for value in ("absnt", "deployment", "pasword"))


@pytest.mark.parametrize("mistake", [{"zebra": 1}, {"on_lost": "zebra"}, {"on_lost": 3}, {"peers": "present"}])
def test_what_is_like_no_public_word_gets_no_guess(mistake):
    with pytest.raises(Failure) as refusal:
        BY_ROLE["cosmos_nodes"].operation.validate({"name": "a", "namespace": "a", **mistake})
    assert "did you mean" not in str(refusal.value)


@pytest.mark.parametrize("feature", FEATURES, ids=lambda feature: feature.role)
def test_validating_only_the_given_options_gives_what_the_whole_spec_gives(feature):
    given = {"name": "a", "namespace": "a", "verify_ssl": "no", "request_timeout": "5"}
    private = {name: "text" for name in ("_script",) if name in feature.operation.options}
    params = feature.operation.validate({**given, **private})
    public = {name: value for name, value in params.items() if not name.startswith("_")}
    assert public == validated(feature.operation.argument_spec, given)
    assert params["validate_certs"] is False
