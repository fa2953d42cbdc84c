"""The spellings in which a diff may have a secret value."""

import json

import pytest

from plugins.module_utils._input.documents import dump
from plugins.module_utils._input.text import to_base64
from plugins.module_utils._objects.mask import Mask, credentials_in
from tests.support.objects import manifest

QUOTES = "a'b\"c\\d4711"


def masked(values, *sides):
    mask = Mask()
    mask.add(values)
    diffs = [{"before": before, "after": after} for before, after in sides]
    return json.dumps(mask.with_masked_diffs({"diff": diffs}))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("USER=shop\nPASS=4711\n", "USER=shop\nPASS=4711\n"),
        ("db:\n  pw: x4711\n", "first\ndb:\n  pw: x4711\nlast\n"),
        (QUOTES, json.dumps({"password": QUOTES})),
        ("4711", '{\n  "pin": "4711",\n  "a": 1\n}\n'),
        ("4711", '{"pin": 4711, "again": "4711"}'),
        ("postgres://shop:long4711@database", "--password=long4711"),
    ],
)
def test_a_value_is_masked_however_it_is_indented_or_quoted(value, text):
    output = masked([value], ("", dump({"data": {"key": text, "other": "shown"}})))
    assert "4711" not in output
    assert "other: shown" in output


def test_a_deleted_object_is_hidden_only_beside_a_new_secret():
    deleted = ("kind: CronJob\nvalue: old-password\n", "")
    assert "old-password" not in masked(["new-password"], deleted, ("", "key: new-password\n"))
    assert "old-password" in masked(["new-password"], deleted, ("", "key: plain\n"))


def test_a_url_with_a_password_is_a_credential_under_any_key():
    data = {"DATABASE": "postgres://shop:password@database", "server": "https://database:5432/a@b"}
    encoded = {key: to_base64(value.encode()) for key, value in data.items()}
    assert list(credentials_in(manifest("Secret", "app", data=encoded))) == ["DATABASE"]
