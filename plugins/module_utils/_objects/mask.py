"""Shows what changes in an object, and hides secret values in those diffs and in messages."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, cast
from urllib.parse import quote, quote_plus

from .._input.documents import dump
from .._input.text import to_base64
from .marks import DOMAIN, MANAGED_BY, SET_LABEL_START
from .resources import (
    COUNTERS,
    CRD,
    LAST_APPLIED,
    NOT_YET_KNOWN,
    SECRET,
    Object,
    Ref,
    annotations_of,
    content_of,
    dig,
    labels_of,
    secret_data,
    with_metadata,
)
from .workloads import pod_annotations, with_pod_annotations

HIDDEN = "(hidden)"
_SCHEMA = "].schema.openAPIV3Schema"
_SECRET_FIELDS = ("apiVersion", "kind", "metadata", "type", "immutable", "data")

# Shorter values, and shorter lines of a file, are part of ordinary words. They are hidden only as a whole field.
_SHORTEST, _SHORTEST_LINE = 6, 16
_NO_SECRETS = frozenset(("", "true", "false", "none", "null", NOT_YET_KNOWN))
# Messages cut long values off, but never this early.
_START = 40
_MESSAGES = ("msg", "exception", "warnings", "conditions", "invocation", "unknown")
_KEY_OF_NO_SECRET = re.compile(
    r"(^|[-_.])(user|username|host|hostname|port|database|db|dbname|namespaces?|name|server|type|region|crt|pub)$",
    re.IGNORECASE,
)
_AS_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "&<>"}
# A guess could be tested against the hash of a manifest, or of a ConfigMap, that has the value.
_OUR_HASH = re.compile(rf"""((?:hash|config)\.{re.escape(DOMAIN)}/\S+: ['"]?|"manifest":")([0-9a-f]{{16,}})""")
# It may be wrapped, in a block of YAML or between quotes.
_BASE64 = re.compile(r"(?:[\w+/-]{40,}(?:\n *|\\n)(?=[\w+/-]+=*(?:$|\\n|\")))*[\w+/-]{4,}=*", re.ASCII | re.MULTILINE)
_SHORT_FIELD = re.compile(r"""((?:^ *|: |- |= ?)(["']?))([^\n]{1,5}?)(?=\2$)""", re.MULTILINE)
_SHORT_IN_QUOTES = re.compile(r"""((["']))([^\n"']{1,5})(?=\2)""")
_SHORT_BEFORE_COMMA = re.compile(r"""(([:=] ?))([^\s,"']{1,5})(?=[,}])""")
_SHORT_IN_DIFFS = (_SHORT_FIELD, _SHORT_IN_QUOTES, _SHORT_BEFORE_COMMA)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
_LINE_BREAK = re.compile(r"\n\s*")
# What comes before a line's value: its indentation, and any key.
_LINE_START = re.compile(r"( *(?:- )?)(?:[-\w./\"]+ ?(?::( |$)|= ?))?")

Diff = Mapping[str, str]


def render(ref: Ref, before: Object | None, after: Object | None, declared: Container[str]) -> list[str]:
    """Return the two sides of a diff. `declared` holds the label and annotation keys that the task set."""
    return [
        dump(_masked(ref, obj, other, side, declared), sort_keys=True) if obj else ""
        for side, obj, other in (("before", before, after), ("after", after, before))
    ]


def differing_fields(before: Object, after: Object) -> list[str]:
    """Return the paths that a write changed, leaving out our marks and kubectl's unless there is nothing else."""
    paths = sorted(
        path for path in _differences(content_of(before), content_of(after), "") if not path.endswith(COUNTERS)
    )
    notable = [
        path for path in paths if not (path.startswith("metadata.") and (DOMAIN in path or LAST_APPLIED in path))
    ]
    return notable or paths or ["metadata.managedFields"]


def _differences(before: Any, after: Any, path: str) -> list[str]:
    if before == after:
        return []
    if path.endswith(_SCHEMA):
        return [path]
    if _is_named_list(before) and _is_named_list(after):
        return _item_differences(before, after, path) or [path]
    if _is_compared_by_key(before, after, path):
        keys = {**(before or {}), **(after or {})}
        places = ((key, f"{path}.{key}".lstrip(".")) for key in keys)
        return [each for key, place in places for each in _differences(dig(before, key), dig(after, key), place)]
    return [path]


def _item_differences(before: list[Object], after: list[Object], path: str) -> list[str]:
    old, new = ({item["name"]: item for item in items} for items in (before, after))
    return [each for name in {**old, **new} for each in _differences(old.get(name), new.get(name), f"{path}[{name}]")]


def _is_compared_by_key(before: Any, after: Any, path: str) -> bool:
    """Say whether these are mappings with keys to name. A list's item that comes or goes is named as a whole."""
    are_mappings = isinstance(before or {}, dict) and isinstance(after or {}, dict)
    is_whole_item = path.endswith("]") and None in (before, after)
    return are_mappings and bool(before or after) and not is_whole_item


def _is_named_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(dig(item, "name"), str) for item in value)


def _masked(ref: Ref, obj: Object, other: Object | None, side: str, declared: Container[str]) -> Object:
    """Return `obj` with what may be secret hidden. A value that differs in `other` is marked with its `side`."""
    # By kind alone, in case the apiVersion is mistyped.
    is_secret = ref.resource.kind == SECRET.kind

    def mask(key: str, values: dict[str, str], others: dict[str, str]) -> str:
        return f"(hidden, {side})" if others.get(key, values[key]) != values[key] else HIDDEN

    def is_safe(key: str) -> bool:
        # Other tools put a Secret's data, or a plain hash of it, into labels and annotations.
        return key != LAST_APPLIED and (
            not is_secret or key in declared or key == MANAGED_BY or key.startswith((f"{DOMAIN}/", SET_LABEL_START))
        )

    labels, annotations = (
        {key: value if is_safe(key) else mask(key, read(obj), read(other)) for key, value in read(obj).items()}
        for read in (labels_of, annotations_of)
    )
    unknown = {key: NOT_YET_KNOWN for key, each in pod_annotations(obj).items() if str(each).startswith(NOT_YET_KNOWN)}
    view = with_pod_annotations(with_metadata(content_of(obj), labels, annotations), unknown)
    if ref.resource == CRD and isinstance(dig(view, "spec", "versions"), list):
        view["spec"] = {**view["spec"], "versions": _without_schemas(view["spec"]["versions"], other, side)}
    if is_secret and view.get("data"):
        view["data"] = {key: mask(key, obj["data"], dig(other, "data") or {}) for key in obj["data"]}
    if is_secret:
        view = {key: value if key in _SECRET_FIELDS else HIDDEN for key, value in view.items()}
    return view


def _without_schemas(versions: Sequence[Any], other: Object | None, side: str) -> list[Any]:
    """Return a CRD's versions with a remark for each schema, which may have thousands of lines."""
    others = {dig(each, "name"): dig(each, "schema") for each in dig(other, "spec", "versions") or ()}

    def remark(version: Object) -> str:
        is_same = others.get(version.get("name"), version["schema"]) == version["schema"]
        return "(not shown)" if is_same else f"(not shown, {side})"

    return [{**each, "schema": remark(each)} if dig(each, "schema") else each for each in versions]


class Mask:
    """Hides secret values wherever else they show: in messages, and in the diffs of objects that are not Secrets."""

    def __init__(self) -> None:
        # Each value, with what a message has in its place.
        self.values: dict[str, str] = {}
        self._index: _Index | None = None

    def add(self, values: Iterable[str | bytes], placeholder: str = HIDDEN) -> None:
        for value in (each for text in map(_as_text, values) for each in (text, *_URL_PASSWORD.findall(text))):
            if value.strip().lower() not in _NO_SECRETS and self.values.get(value, HIDDEN) == HIDDEN:
                self.values[value], self._index = placeholder, None

    def result(self, result: dict[str, Any]) -> dict[str, Any]:
        """Return a task's result with its messages masked, and those of each entry."""
        if not (self.values and has_messages(result)):
            return result
        messages = (*_MESSAGES, "cluster") if result.get("failed") else _MESSAGES
        masked = {key: self._all_texts(value) if key in messages else value for key, value in result.items()}
        if "resources" in result:
            masked["resources"] = [self._all_texts(each) if "error" in each else each for each in result["resources"]]
        if "results" in result:
            masked["results"] = list(map(self.result, result["results"]))
        return masked

    def with_masked_diffs(self, result: dict[str, Any]) -> dict[str, Any]:
        if not (self.values and "diff" in result):
            return result
        entries = {"results": list(map(self.with_masked_diffs, result["results"]))} if "results" in result else {}
        return {**result, **entries, "diff": self._diffs(result["diff"])}

    def text(self, message: str) -> str:
        if not (message and self.values):
            return message
        return self._indexed.masked(message, [_SHORT_IN_QUOTES], lambda _found, value: self.values[value])

    def found_in(self, text: str) -> list[str]:
        return [value for value in self.values if any(form in text for form in (value, *forms_of(value)))]

    @property
    def _indexed(self) -> _Index:
        self._index = self._index or _Index(self.values)
        return self._index

    def _all_texts(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._all_texts(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._all_texts, value))
        return self.text(value) if isinstance(value, str) else value

    def _diffs(self, diffs: Sequence[Diff]) -> list[Diff]:
        """Mask the diffs, and also what a secret value replaces, which is no longer known to be secret.

        That may be in a deleted object, as where a ConfigMap's name has a hash of its data.
        """
        masked = [self._diff(each) for each in diffs]
        has_new_secret = any(adds_one for _, adds_one in masked)
        return [
            {**diff, "before": "(hidden, before)\n"} if has_new_secret and not diff["after"] else diff
            for diff, _ in masked
        ]

    def _diff(self, diff: Diff) -> tuple[Diff, bool]:
        """Return it masked, and whether it adds a line that has a secret value."""
        before = self._side(diff["before"], diff["after"], "before").splitlines()
        after = self._side(diff["after"], diff["before"], "after").splitlines()
        added = list(Counter(after) - Counter(before))
        unmasked = set(diff["after"].splitlines())
        secret = [line for line in added if line not in unmasked]
        if any(line.strip() == "secretKeyRef:" for line in added):
            secret += [line.replace("valueFrom:", "value: ") for line in added if line.endswith("valueFrom:")]
        if secret:
            before = _without_old_values(before, after, secret, added)
        sides = {
            "before": _without_hashes(before, diff["after"], "before"),
            "after": _without_hashes(after, diff["before"], "after"),
        }
        return {**diff, **sides}, bool(secret)

    def _side(self, text: str, other: str, side: str) -> str:
        return self._indexed.masked(text, _SHORT_IN_DIFFS, lambda found, _value: _marker(found, other, side))


class _Index:
    """Finds the values in a text, in a time that does not grow with their number."""

    def __init__(self, values: Iterable[str]) -> None:
        self._short: dict[str, str] = {}
        # By its first characters, each form with its value.
        self._plain: dict[str, dict[str, str]] = defaultdict(dict)
        self._encoded: dict[str, dict[str, str]] = defaultdict(dict)
        for value in list(values):
            if len(value.strip()) < _SHORTEST:
                self._short.update(dict.fromkeys((value.strip(), to_base64(value.encode(errors="replace"))), value))
            for index, forms in (self._plain, _plain_forms(value)), (self._encoded, _encoded_forms(value)):
                for form in map(_unindented, forms):
                    index[form[:_SHORTEST]][form] = value

    def masked(self, text: str, short_fields: Iterable[re.Pattern[str]], placeholder: Callable[[str, str], str]) -> str:
        """Replace each value by what `placeholder` gives for the text found, and for that value."""

        def whole_if_encoded(found: re.Match[str]) -> str:
            joined = re.sub(r"\s|\\n", "", found[0]).replace("-", "+").replace("_", "/")
            value = self._short.get(joined) or next(iter(_search(self._encoded, joined).values()), None)
            return found[0] if value is None or joined == value else placeholder(found[0], value)

        def if_short(found: re.Match[str]) -> str:
            return found[1] + placeholder(found[0], self._short[found[3]]) if found[3] in self._short else found[0]

        def whole(found: re.Match[str]) -> str:
            return placeholder(found[0], forms.get(_unindented(found[0])) or forms[found[0][:_START]])

        if forms := _search(self._plain, _unindented(text)):
            longest_first = sorted(forms, key=len, reverse=True)
            pattern = "|".join(
                _LINE_BREAK.pattern.join(map(re.escape, form.split("\n")))
                + (r"\S*" if form == forms[form][:_START] != forms[form] else "")
                for form in longest_first
            )
            text = re.sub(pattern, whole, text)
        text = _BASE64.sub(whole_if_encoded, text)
        if self._short:
            for short_field in short_fields:
                text = short_field.sub(if_short, text)
        return text


def has_messages(result: Mapping[str, Any]) -> bool:
    return bool(result.get("failed") or result.get("warnings") or result.get("invocation") or _has_unknowns(result))


def _has_unknowns(result: Mapping[str, Any]) -> bool:
    return any(each.get("unknown") for each in (result, *result.get("results", ())))


def is_credential(key: str, value: str | bytes) -> bool:
    """Say whether a Secret's value may be a credential. Under some well-known keys, only a URL with a password is."""
    return not _KEY_OF_NO_SECRET.search(key) or bool(_URL_PASSWORD.search(_as_text(value)))


def credentials_in(secret: Object | None) -> dict[str, bytes]:
    """Return the values of a Secret that may be credentials. A record of ours has none that is not elsewhere too."""
    data = {} if str(dig(secret, "type")).startswith(DOMAIN) else secret_data(secret)
    return {key: value for key, value in data.items() if is_credential(key, value)}


def forms_of(value: str) -> set[str]:
    """Return the value as YAML, JSON, a URL and base64 spell it."""
    return {*_plain_forms(value), *_encoded_forms(value)}


def _plain_forms(value: str) -> set[str]:
    """Return the ways in which a text may spell the value.

    A value may be quoted twice, as in JSON that is in YAML. A file's long lines may also show alone.
    """
    if len(value.strip()) < _SHORTEST:
        return set()
    raw = value.encode(errors="replace")
    escaped = {_in_quotes(value), json.dumps(value)[1:-1], _in_quotes(value).translate(_AS_GO_ESCAPES)}
    # Ansible reads text that ends in base64's padding as KEY=VALUE where it expects a mapping.
    stripped = {value.strip(), value.strip().rstrip("="), repr(value.strip())[1:-1]}
    lines = [line for line in map(str.strip, value.splitlines()) if not line.startswith("-----")]
    forms = {*stripped, *escaped, *map(_in_quotes, escaped), quote(raw), quote(raw, safe=""), quote_plus(raw)}
    forms.update(form.replace("'", "''") for form in (value.strip(), *escaped))
    forms.update(line for line in lines if len(line) >= _SHORTEST_LINE)
    if len(lines) == 1:
        forms.add(value[:_START])
    return {form for form in forms if len(form) >= _SHORTEST}


def _encoded_forms(value: str) -> set[str]:
    """Return it in base64, and twice so, as a registry's login is in a pull secret."""
    once = set(_in_base64(value.strip().encode(errors="replace"))) if len(value.strip()) >= _SHORTEST else set()
    return {*once, *(twice for each in once for twice in _in_base64(each.encode()))}


def _in_base64(raw: bytes) -> Iterator[str]:
    """Yield the characters that stand for these bytes alone, wherever in a longer text they may start."""
    for offset in range(3):
        yield to_base64(bytes(offset) + raw)[(offset * 4 + 2) // 3 : (offset + len(raw)) * 4 // 3]


def _search(index: Mapping[str, Mapping[str, str]], text: str) -> dict[str, str]:
    starts = {text[at : at + _SHORTEST] for at in range(len(text) - _SHORTEST + 1)}
    return {form: value for start in starts if start in index for form, value in index[start].items() if form in text}


def _without_old_values(before: list[str], after: list[str], secret: list[str], added: list[str]) -> list[str]:
    """Hide the lines that a diff removes, except those whose key only gets a new value that is no secret."""

    def start_of(line: str) -> re.Match[str]:
        return cast("re.Match[str]", _LINE_START.match(line))

    staying = set(after)
    secret_starts = {start_of(line)[0] for line in secret}
    known_starts = {start_of(line)[0] for line in after} | secret_starts
    plain_starts = {start_of(line)[0] for line in added if start_of(line)[0] != start_of(line)[1]} - secret_starts

    def hidden(line: str) -> str:
        start = start_of(line)
        is_shown_after = line.replace("(hidden, before)", "(hidden, after)") in staying
        if is_shown_after or start[0] in plain_starts or line.endswith(":"):
            return line
        return f"{start[0] if start[0] in known_starts else start[1]}(hidden, before)"

    return list(map(hidden, before))


def _without_hashes(lines: list[str], other: str, side: str) -> str:
    text = "".join(f"{line}\n" for line in lines)
    return _OUR_HASH.sub(lambda found: found[1] + _marker(found[2], other, side), text)


def _marker(found: str, other: str, side: str) -> str:
    """Return what replaces a value in one `side` of a diff.

    If the `other` side lacks the value, it names the side, so that the change still shows.
    """
    return f"(hidden, {side})" if other and found not in other else HIDDEN


def _as_text(value: str | bytes) -> str:
    """Return the value as text. Bytes that are no text can show only as base64."""
    try:
        return value if isinstance(value, str) else value.decode()
    except UnicodeDecodeError:
        return to_base64(cast("bytes", value))


def _unindented(text: str) -> str:
    return _LINE_BREAK.sub("\n", text)


def _in_quotes(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
