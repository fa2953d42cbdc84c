import json
import subprocess
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils._input.documents import dump, load_all
from plugins.module_utils._input.failure import Failure
from tests.support.ansible import REPOSITORY

TEXT = "# café\nkind: ConfigMap\ndata:\n  żółć: |\n    line\n  other: x\n"
EXPECTED = [{"kind": "ConfigMap", "data": {"żółć": "line\n", "other": "x"}}]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=10,
)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.encode("utf-16-be"),
        TEXT.rstrip(),
        TEXT.replace("x\n", "x  \t\n \t"),
        f"---\n# only a comment\n---\n{TEXT}...\n---\n",
        json.dumps(EXPECTED[0], indent="\t"),
    ],
)
def test_files_as_people_save_them(content):
    assert load_all(content) == EXPECTED


def test_scalars_mean_what_they_do_to_kubectl():
    scalars = {
        "2001-01-01": "2001-01-01",
        "12:30": "12:30",
        "=": "=",
        "0644": 420,
        "1e3": 1000.0,
        "yes": True,
        "~": None,
    }
    assert {text: load_all(f"a: {text}")[0]["a"] for text in scalars} == scalars


def test_anchors_and_merges():
    assert load_all("a: &a {x: 1, z: 1}\nb: {<<: *a, x: 2}") == [{"a": {"x": 1, "z": 1}, "b": {"x": 2, "z": 1}}]


@pytest.mark.parametrize("content", ["a: {b: [1], c: 2}\n'a': {c: 2, b: [1]}", '{"a": {"b": [1], "c": 2, "c": 2}}'])
def test_a_key_may_be_repeated_with_the_same_value(content):
    assert load_all(content) == [{"a": {"b": [1], "c": 2}}]


@pytest.mark.parametrize("text", ["," * 4_000_000, '\\",[{' * 2_000_000], ids=["commas", "escapes"])
def test_punctuation_in_a_json_string_counts_towards_no_limit(text):
    assert load_all(json.dumps({"a": "\\", "b": text})) == [{"a": "\\", "b": text}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a: [1]\na: [true]", "twice"),
        ('{"a": {"b": 0}, "a": {"b": false}}', "twice"),
        ("a: 1\n<<: {a: 2}\na: 2", "twice"),
        ("a: !!binary hunter2", "line 1: .* not base64"),
        ("a: !!binary hunter2/", "line 1: .* binaryData"),
        ("a: 1\na: hunter2", "line 2: the key 'a' appears twice"),
        ('{"a": 1, "a": "hunter2"}', "twice"),
        ("a: !hunter2 x", "quote it"),
        ("a: *hunter2", "quote"),
        ("a: {{ hunter2 }}", r"\.j2"),
        ("a: hunter2: b", "line 1 is not valid YAML"),
        ("a:\n\tb: hunter2", "line 2 .* a tab"),
        ("a: &a [*a]", "anchor"),
        (b"a: hunter2\xff", "UTF-8"),
    ],
)
def test_what_is_ambiguous_is_refused_without_quoting_a_value(content, cause):
    with pytest.raises(Failure, match=cause) as refusal:
        load_all(content)
    assert "hunter2" not in str(refusal.value)


@given(VALUES)
def test_what_is_dumped_reads_back_the_same(value):
    text = dump({"value": value})
    assert load_all(text) == [yaml.safe_load(text)] == [{"value": value}]


OVERSIZED = {
    "size": ("'#' * (64 * 2**20 + 1)", "64 MiB"),
    "yaml nesting": ("'a: ' + '[' * 10**6", "100 levels"),
    "json nesting": ("'[' * 10**6 + ']' * 10**6", "100 levels"),
    "aliases": (
        "'a0: &a0 x\\n' + ''.join(f'a{n + 1}: &a{n + 1} [' + f'*a{n},' * 9 + ']\\n' for n in range(30))",
        "32 MiB",
    ),
    "alias nesting": ("'a0: &a0 x\\n' + ''.join(f'a{n + 1}: &a{n + 1} [*a{n}]\\n' for n in range(900))", "100 levels"),
    "values": ("'[' + '[],' * 10**7 + '1]'", "3,000,000 values"),
    "nested values": ("'[' + ('[' * 90 + ']' * 90 + ',') * 300_000 + '1]'", "3,000,000 values"),
    "json documents": ("'{}' * 30_000_000", "3,000,000 values"),
    "json scalars": ("'{}' + '\"ab\"' * 15_000_000", "50,000 objects"),
    "json objects": ("'[' + '{\"a\":1},' * 1_400_000 + '1]'", "50,000 objects"),
    "objects": ("'kind: A\\n---\\n' * 50_001", "50,000 objects"),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize(("expression", "limit"), OVERSIZED.values(), ids=OVERSIZED)
def test_past_a_limit_comes_a_refusal_under_a_cap_on_memory_and_processor_time(expression, limit):
    script = f"""
import resource
from plugins.module_utils._write.report import Report
from plugins.module_utils._features.backing_resources.sources import load_manifests
resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
load_manifests({{"manifests": [{expression}], "src": None, "prune": False}}, report := Report())
exit(report.error)
"""
    outcome = subprocess.run(
        [sys.executable, "-c", script], cwd=REPOSITORY, capture_output=True, text=True, check=False
    )
    assert f"the limit of {limit}" in outcome.stderr
