"""Seeded Hypothesis tests of masking, token text and names."""

import base64
import re
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import yaml
from hypothesis import assume, given
from hypothesis import strategies as st

from plugins.filter.peers import peers
from plugins.module_utils._features.token_file import read_token, token_file
from plugins.module_utils._input import names
from plugins.module_utils._input import names as addresses
from plugins.module_utils._input.failure import Failure
from plugins.module_utils._objects import mask as diff
from plugins.module_utils._objects.resources import LAST_APPLIED, SECRET

KEYS = st.sampled_from("abcd")
AWKWARD = st.text("ab0.-_/:,=%?#@ \n\\$()[]İK", max_size=8)


@given(*[st.dictionaries(KEYS, st.sampled_from([b"first secret", b"second secret"]) | st.binary(min_size=9))] * 2)
def test_a_secrets_diff_depends_on_which_keys_change_and_on_nothing_else(before, after):
    def rendered(disguise):
        def secret(data):
            values = {key: base64.b64encode(disguise + value).decode() for key, value in data.items()}
            metadata = {
                "annotations": {LAST_APPLIED: str(values), "hash": str(values)},
                "labels": {"hash": str(values)},
            }
            return {"metadata": metadata, "data": values, "stringdata": values}

        return diff.render(SECRET.named("a", "b"), secret(before), secret(after), ())

    shown = rendered(b"")
    assert shown == rendered(b"other values")
    old, new = (yaml.safe_load(side)["data"] for side in shown)
    assert {key for key in "abcd" if old.get(key) != new.get(key)} == {
        key for key in "abcd" if before.get(key) != after.get(key)
    }


@given(st.text(min_size=1) | st.from_regex(r"[-+]?[0-9xo._:e]{1,6}|[yYnN~]|null|on", fullmatch=True))
def test_a_token_reads_back_as_the_same_text_to_us_and_to_a_typed_parser(token):
    assume(token.isprintable() and token == token.strip())
    assert yaml.safe_load(token_file(token)) == {"auth_token": token}
    assert read_token(token_file(token)) == token


@given(AWKWARD)
def test_an_accepted_name_is_one_segment_of_the_path(name):
    if names.ANY_NAME.accepts(name):
        url = urlsplit(SECRET.named(name, "space").path)
        assert [unquote(part) for part in url.path.split("/")] == [
            "",
            "api",
            "v1",
            "namespaces",
            "space",
            "secrets",
            name,
        ]
        assert name not in (".", "..")


@given(AWKWARD)
def test_an_accepted_label_has_nothing_that_a_selector_gives_meaning_to(text):
    if names.LABEL_VALUE.accepts(text) or names.LABEL_KEY.accepts(text):
        assert re.fullmatch(r"[-./\w]*", text, re.ASCII)


@given(AWKWARD)
def test_an_accepted_registry_is_one_folder_and_survives_the_config_maps_spelling(text):
    with suppress(Failure):
        registry = addresses.registry_address(text)
        key = registry.replace(":", "..")
        assert names.DATA_KEY.accepts(key)
        assert ":".join(key.rsplit("..", 1)) == registry


@given(*[st.from_regex(r"[a-z]{55}[-a-z.]{0,20}[a-z]", fullmatch=True)] * 2)
def test_shortened_names_are_valid_and_stay_apart(first, second):
    assert names.LABEL_VALUE.accepts(names.shorten(first))
    assert (names.shorten(first) == names.shorten(second)) == (first == second)


@given(st.sampled_from([0, 1, 2, 50, 90, 200, 5000]))
def test_peers_leave_out_the_replica_itself_and_fit_a_config_map(count):
    nodes = [{"ordinal": n, "peer": f"{n:040}@juno-p2p-{n}.chain.svc.cluster.local:26656"} for n in range(count)]
    data = peers(nodes, "juno")
    assert sum(len(key) + len(value) for key, value in data.items()) < 2**20
    for node in nodes:
        listed = set(filter(None, data[f"juno-{node['ordinal']}"].split(",")))
        assert node["peer"] not in listed
        assert len(listed) == count - 1 if count <= 90 else listed
