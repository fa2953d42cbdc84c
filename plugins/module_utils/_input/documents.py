"""YAML and JSON, read as kubectl reads them, within limits, and with errors that quote no values.

PyYAML's own constructor turns dates into objects and `12:30` into 750, rejects the `=` in Prometheus's CRDs, lets the
last duplicate key win, and recurses without bound. So only its parser is used, and the values are built here.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from . import limits
from .failure import Failure, deferring_import_error
from .text import decode, encode, from_base64

with deferring_import_error("PyYAML"):
    import yaml

_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(_NULLS),
    **{case(word): True for word in ("true", "yes", "on") for case in (str.lower, str.title, str.upper)},
    **{case(word): False for word in ("false", "no", "off") for case in (str.lower, str.title, str.upper)},
}
_INTEGER = re.compile(r"[-+]?(0x[0-9a-fA-F]{1,16}|0o?[0-7]{1,22}|0b[01]{1,64}|0|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_STANDARD_TAG = "tag:yaml.org,2002:"
_BINARY_TAG = _STANDARD_TAG + "binary"
_MERGE_TAG = _STANDARD_TAG + "merge"
_TEXT_TAGS = frozenset(("!", _BINARY_TAG, _STANDARD_TAG + "str", _STANDARD_TAG + "timestamp"))
_KNOWN_TAGS = _TEXT_TAGS | {None, *(_STANDARD_TAG + name for name in ("int", "float", "bool", "null", "map", "seq"))}
# What a value takes in memory besides its text, roughly.
_VALUE_BYTES = 32
_CHUNK_BYTES = 2**20


def load_all(content: bytes | str, *, verbatim: bool = False, as_helm_does: bool = False) -> list[Any]:
    """Return the documents that are not empty. With `verbatim`, every scalar but null keeps its text.

    A key that is given twice, with two values, is a mistake. `as_helm_does` is for a chart's text, which the user
    cannot mend: the last key wins, and `y` and `n` are booleans.
    """
    limits.check_text_size(len(content))
    text = decode(content)
    documents = _load_json(text, verbatim=verbatim) if text.lstrip().startswith(("{", "[")) else None
    if documents is None:
        resolve = _null_or_text if verbatim else _typed_as_by_helm if as_helm_does else _typed
        documents = _load_yaml(text, resolve, last_key_wins=as_helm_does)
    return [document for document in documents if document is not None]


def load_mapping(content: bytes | str, *, verbatim: bool = False) -> dict[str, Any]:
    """Return the one mapping in `content`; an empty one if there is no document."""
    document, *others = load_all(content, verbatim=verbatim) or [{}]
    if others or not isinstance(document, dict):
        raise Failure("it is not a single mapping of keys to values")
    return document


def dump(value: object, *, sort_keys: bool = False) -> str:
    """Return block-style YAML with unwrapped lines."""

    class Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
        def ignore_aliases(self, _data: object) -> bool:
            return True

        def represent_text(self, text: str) -> Any:
            return self.represent_scalar(_STANDARD_TAG + "str", text, style=_style(text))

    Dumper.add_representer(str, Dumper.represent_text)
    return str(yaml.dump(value, Dumper=Dumper, sort_keys=sort_keys, allow_unicode=True, width=2**30))


def _style(text: str) -> str | None:
    if "\n" in text:
        return "|"
    # Go's parser takes more spellings for numbers and booleans than PyYAML would quote.
    return '"' if text in ("y", "Y", "n", "N") or not isinstance(_typed(text), str) else None


def _null_or_text(text: str) -> str | None:
    return None if text in _NULLS else text


def _typed_as_by_helm(text: str) -> Any:
    return text in "yY" if text in ("y", "Y", "n", "N") else _typed(text)


def _typed(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-.":
        return text
    number = text.replace("_", "")
    if _INTEGER.fullmatch(number):
        return int(number, 8 if re.fullmatch(r"[-+]?0[0-7]+", number) else 0)
    return float(number) if _FLOAT.fullmatch(number) and math.isfinite(float(number)) else text


def _load_json(text: str, *, verbatim: bool) -> list[Any] | None:
    """Read one JSON value or several in a row. Return None for YAML that merely begins like JSON."""
    if _count_json_values(text) > limits.MAX_VALUES:
        raise _too_many_values()
    number = str if verbatim else None
    decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_int=number, parse_float=number, parse_constant=str)
    documents, position = [], 0
    while start := re.compile(r"\S").search(text, position):
        try:
            document, position = decoder.raw_decode(text, start.start())
        except ValueError:
            return None
        except RecursionError:
            raise _too_deep() from None
        documents.append(document)
        if len(documents) > limits.MAX_OBJECTS:
            raise Failure(f"it holds more than the limit of {limits.MAX_OBJECTS:,} objects")
    check_depth(documents)
    return documents


def _count_json_values(text: str) -> int:
    """Estimate the number of values from the punctuation, since the parser cannot be stopped once it has begun."""
    unescaped = encode(text).replace(b"\\\\", b"").replace(b'\\"', b"")
    count = quotes = 0
    for start in range(0, len(unescaped), _CHUNK_BYTES):
        pieces = unescaped[start : start + _CHUNK_BYTES].split(b'"')
        outside = b"".join(pieces[quotes % 2 :: 2])
        count += sum(map(outside.count, b",[{"))
        quotes += len(pieces) - 1
    return count


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping and not _is_same(mapping[key], value):
            raise Failure(_repeated(key))
        mapping[key] = value
    return mapping


def _is_same(first: object, second: object) -> bool:
    """Compare two values as JSON, since to Python true is 1."""
    check_depth([first, second])
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)


def _repeated(key: str) -> str:
    return f"the key {key!r} appears twice, with different values; keep one"


def check_depth(values: list[Any]) -> None:
    level = values
    for _ in range(limits.MAX_DEPTH + 1):
        level = [
            child
            for parent in level
            if isinstance(parent, (dict, list))
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return
    raise _too_deep()


def _too_deep() -> Failure:
    return Failure(f"it is nested deeper than the limit of {limits.MAX_DEPTH} levels")


def _too_many_values() -> Failure:
    return Failure(f"it holds more than the limit of {limits.MAX_VALUES:,} values")


def _load_yaml(text: str, resolve: Callable[[str], Any], *, last_key_wins: bool) -> list[Any]:
    try:
        # A line of blanks that holds a tab is a syntax error to the parser, and invisible to the author.
        return list(_Builder(text.rstrip(" \t"), resolve, last_key_wins=last_key_wins).documents())
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in (error.problem or ""):
            raise _too_deep() from None
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = re.sub(r"'.*'|\".*\"", "that character", error.problem or "")
        if "cannot start any token" in problem:
            problem = "it is indented with a tab, or a value begins with @, ` or % and needs quotes"
        raise Failure(f"line {line} is not valid YAML: {problem}") from None
    except yaml.YAMLError:
        raise Failure("it is not valid YAML: it holds control characters; remove them") from None


class _Builder:
    """Builds values from the parser's events, counting them against the limits."""

    def __init__(self, text: str, resolve: Callable[[str], Any], *, last_key_wins: bool) -> None:
        self._last_key_wins = last_key_wins
        self._next = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text).get_event
        self._resolve = resolve
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        self._size = 0
        self._aliased_size = 0

    def documents(self) -> Iterator[Any]:
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                document = self._value(self._next(), 0)
                if self._anchors:
                    check_depth([document])
                yield document

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if event.tag not in _KNOWN_TAGS:
            raise _at(event, "a value begins with '!'; quote it, since Kubernetes knows no YAML tags")
        if depth > limits.MAX_DEPTH:
            raise _too_deep()
        self._values += 1
        if self._values > limits.MAX_VALUES:
            raise _too_many_values()
        size_before = self._size
        self._size += _VALUE_BYTES
        if kind is yaml.ScalarEvent:
            self._size += len(event.value)
            is_text = event.tag in _TEXT_TAGS if event.tag else event.style
            value = _text(event) if is_text else self._resolve(event.value)
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = self._sequence(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _sequence(self, depth: int) -> list[Any]:
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        """Read a mapping. As in kubectl, and unlike in the YAML standard, a merge overrides earlier keys."""
        mapping: dict[str, Any] = {}
        written: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._key(event, depth)
            value = self._value(self._next(), depth)
            if key == "<<" and _is_merge(event):
                mapping.update(_merged(event, value))
            elif key in written and not (self._last_key_wins or _is_same(written[key], value)):
                raise _at(event, _repeated(key))
            else:
                mapping[key] = written[key] = value
        return mapping

    def _key(self, event: Any, depth: int) -> str:
        is_scalar = type(event) is yaml.ScalarEvent
        key = _text(event) if is_scalar and not event.anchor else self._value(event, depth)
        if not isinstance(key, str):
            raise _at(event, "a key is not text; if this is a template, end the file's name in .j2")
        self._size += len(key)
        return key

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _at(event, "an alias has no complete anchor before it; quote a value that begins with '*'")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased_size += size
        if self._aliased_size > limits.MAX_ALIAS_BYTES:
            raise _at(event, f"aliases expand to more than the limit of {limits.MAX_ALIAS_BYTES // 2**20} MiB")
        return value


def _is_merge(event: Any) -> bool:
    tag = getattr(event, "tag", None)
    return bool(tag == _MERGE_TAG if tag else not getattr(event, "style", None))


def _merged(event: Any, value: object) -> dict[str, Any]:
    """Return what the value of a `<<` adds to its mapping. In a list, the first to have a key wins."""
    merged: dict[str, Any] = {}
    for source in reversed(value) if isinstance(value, list) else [value]:
        if not isinstance(source, dict):
            raise _at(event, "'<<' can only merge mappings")
        merged.update(source)
    return merged


def _text(event: Any) -> Any:
    if event.tag != _BINARY_TAG:
        return event.value
    try:
        return from_base64(event.value).decode()
    except Failure:
        raise _at(event, "a !!binary value is not base64") from None
    except UnicodeDecodeError:
        # kubectl would replace each such byte, and so destroy a key in silence.
        advice = "drop the tag, and put the base64 in a Secret's data or a ConfigMap's binaryData"
        raise _at(event, f"a !!binary value is not UTF-8 text; {advice}") from None


def _at(event: Any, problem: str) -> Failure:
    return Failure(f"line {event.start_mark.line + 1}: {problem}")
