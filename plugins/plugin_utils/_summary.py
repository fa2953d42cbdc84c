"""Words a run's summary: first what a reviewer must see, then a line for each role and for each item that changes."""

from __future__ import annotations

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum
from typing import NamedTuple, get_args

from ..module_utils._features.feature import Feature, ReportEntry
from ..module_utils._input.text import counted, joined, listed
from ..module_utils._write.effects import Effect, is_minor

_MOST_NAMES = 5
_MOST_FIELDS = 20
_MOST_ITEMS = 50
_WIDTH = 116

_VERBS = {"created": "create", "updated": "update", "recreated": "recreate", "deleted": "delete", "kept": "keep"}
_PAST = {
    "delete": "deleted",
    "recreate": "recreated",
    "rotate": "rotated",
    "replace": "changed",
    "roll": "rolled",
    "run": "ran",
}
_AS_DRIFT = {"created": "missing", "updated": "drifted", "recreated": "drifted", "deleted": "surplus"}


class Wording(Enum):
    """Whether the changes were made, are predicted, or are drift that was found."""

    DONE, PREDICTED, DRIFT = range(3)

    @classmethod
    def of(cls, *, is_drift: bool, is_check_mode: bool) -> Wording:
        if is_drift:
            return cls.DRIFT
        return cls.PREDICTED if is_check_mode else cls.DONE

    def count(self, action: str) -> str:
        """Return the words that follow a number of objects."""
        return f"to {_VERBS[action]}" if self is Wording.PREDICTED else self.verb(action)

    def verb(self, action: str) -> str:
        if self is Wording.PREDICTED:
            return f"would {_VERBS[action]}"
        return _AS_DRIFT.get(action, action) if self is Wording.DRIFT else action


class Notice(NamedTuple):
    """A deletion, a recreation, a rotation, a restart or a Job. A summary has these first, and leaves none out."""

    effect: Effect
    verb: str
    subject: str
    reason: str

    def __str__(self) -> str:
        return f"{self.verb} {self.subject}: {self.reason}"


def notices_in(entries: Iterable[ReportEntry], wording: Wording) -> Iterator[Notice]:
    for entry in entries:
        for each in entry.get("effects", ()):
            effect = each["effect"]
            verb = _PAST[effect] if wording is Wording.DONE else f"would {'change' if effect == 'replace' else effect}"
            is_unfinished = effect == "roll" and entry["failed"] and wording is Wording.DONE
            yield Notice(effect, "began to roll" if is_unfinished else verb, each["object"], each["reason"])
        for each in filter(_is_notice, entry.get("unknown", ())):
            subject = each["object"] or f"the objects of {entry['name']}"
            yield Notice(each["effect"], f"may {each['effect']}", subject, each["reason"])


def in_order(notices: Iterable[Notice]) -> list[Notice]:
    """Return each once, with the deletions first."""
    return sorted(dict.fromkeys(notices), key=lambda each: get_args(Effect).index(each.effect))


def _is_notice(unknown: Mapping[str, str]) -> bool:
    """Say whether a particular object may go, or be rotated. What else is unknown is told with its item."""
    return unknown["effect"] in ("delete", "recreate", "rotate")


def counts_of(entries: Sequence[ReportEntry], wording: Wording) -> Counter[str]:
    """Count the objects by what becomes of them, however many items change one, and then the items."""
    changes = {
        (entry.get("cluster"), wording.count(change["action"]), change["object"]): None
        for entry in entries
        for change in entry["changes"]
    }
    counts = Counter(words for _, words, _ in changes)
    counts["failed"] = sum(entry["failed"] for entry in entries)
    counts["not reached"] = sum("not_reached" in entry for entry in entries)
    counts["unknown"] = sum(map(is_unknown, entries))
    counts["partly unknown"] = sum("unknown" in entry for entry in entries) - counts["unknown"]
    return +counts


def is_unknown(entry: ReportEntry) -> bool:
    """Say whether a plan cannot judge the item at all."""
    return any(each["object"] is None for each in entry.get("unknown", ()))


def headline(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {words}" for words, count in counts.items()) or "unchanged"


def role_lines(role: str, entries: Sequence[ReportEntry], features: Sequence[Feature], wording: Wording) -> list[str]:
    """Return a headline, and under it the items that change, what has failed, and what needs attention."""
    items = list(filter(None, (_item_lines(entry, features, wording) for entry in entries)))
    if wording is Wording.DONE and len(items) > _MOST_ITEMS:
        items[_MOST_ITEMS:] = [[f"and {counted(len(items) - _MOST_ITEMS, 'more item')}"]]
    concerns = [line for entry in entries for feature in features for line in feature.concerns(entry)]
    concerns += dict.fromkeys(line for entry in entries for line in _common_concerns(entry, wording))
    details = [*(line for lines in items for line in lines), *failure_lines(entries), *concerns]
    return [f"{role}: {headline(counts_of(entries, wording))}", *indented(details)]


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _item_lines(entry: ReportEntry, features: Sequence[Feature], wording: Wording) -> list[str]:
    """Return the item's own line, and its objects below that. Those of a task that is no item stand alone."""
    if not (entry["changes"] or entry.get("effects") or entry.get("unknown")):
        return []
    details = [*_object_lines(entry, wording), *_unknown_lines(entry)]
    if wording is not Wording.DRIFT:
        details += (line for feature in features for line in feature.facts(entry))
    if not entry["name"]:
        return details
    counts = Counter(wording.count(change["action"]) for change in entry["changes"])
    rolls = sum(each["effect"] == "roll" for each in entry.get("effects", ()))
    outline = joined(
        _chart_change(entry),
        headline(counts) if counts else "",
        f"{counted(rolls, 'workload')} {'rolls' if rolls == 1 else 'roll'}" if rolls else "",
        _how_much_is_unknown(entry),
    )
    return [f"{entry['name']}: {outline}", *indented(details)]


def _chart_change(entry: ReportEntry) -> str:
    if "chart_versions" not in entry:
        return ""
    old, new = entry["chart_versions"]
    change = f"{new} in a new revision" if old == new else joined(old, new, separator=" -> ")
    return f"chart {change} has failed" if entry["failed"] else f"chart {change}"


def _how_much_is_unknown(entry: ReportEntry) -> str:
    if reason := next((each["reason"] for each in entry.get("unknown", ()) if each["object"] is None), None):
        return f"unknown, because {reason}"
    return "partly unknown" if "unknown" in entry else ""


def _object_lines(entry: ReportEntry, wording: Wording) -> Iterator[str]:
    """Name the objects that are new, updated or kept. Those that go are among the notices."""
    # A changed label is drift like any other.
    minor = () if wording is Wording.DRIFT else entry.get("minor_changes", ())
    for names in by_kind(each["object"] for each in entry["changes"] if each["action"] == "created"):
        yield from _wrapped(f"{wording.verb('created')} {names}")
    for change in entry["changes"]:
        if change["action"] in ("updated", "kept") and change["object"] not in minor:
            fields = [path for path in change["fields"] if wording is Wording.DRIFT or not is_minor(path)]
            detail = change.get("reason") or listed(fields, _MOST_FIELDS)
            yield joined(f"{wording.verb(change['action'])} {change['object']}", detail, separator=": ")
    if minor:
        yield f"{wording.verb('updated')} only version labels, hashes or records in {counted(len(minor), 'object')}"


def _unknown_lines(entry: ReportEntry) -> Iterator[str]:
    subjects: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in entry.get("unknown", ()):
        if (each["object"] or not entry["name"]) and not _is_notice(each):
            subjects[each["effect"], each["reason"]].append(each["object"] or "anything")
    for (effect, reason), names in subjects.items():
        yield from _wrapped(f"may {effect} {'; '.join(by_kind(names))}: {reason}")


def by_kind(objects: Iterable[str]) -> list[str]:
    """Return such as `Secret shop/db, shop/cache` for each kind."""
    names: dict[str, list[str]] = defaultdict(list)
    for kind, _, name in (each.partition(" ") for each in objects):
        names[kind].append(name)
    return [f"{kind} {', '.join(each)}".strip() for kind, each in names.items()]


def _wrapped(line: str) -> list[str]:
    return textwrap.wrap(line, _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)


def failure_lines(entries: Iterable[ReportEntry]) -> Iterator[str]:
    """Tell each error once, with the names of the items that have it."""
    items_with: dict[str, list[str]] = defaultdict(list)
    for entry in entries:
        for error in entry["errors"]:
            items_with[error] += filter(None, [entry["name"]])
    for error, names in items_with.items():
        yield joined("failed", listed(names, _MOST_NAMES), error, separator=": ")


def _common_concerns(entry: ReportEntry, wording: Wording) -> Iterator[str]:
    if "not_reached" in entry:
        yield f"not reached: {entry['name']}, because {entry['not_reached']}"
    if entry.get("pending") and entry.get("stage"):
        is_predicted = wording is not Wording.DONE and entry["changed"]
        stage, when = ("would be at", "; after the real run") if is_predicted else ("is at", "")
        yield f"the rotation of {entry['name']} {stage} the stage {entry['stage']}{when}: {entry['next_step']}"
    yield from (each["message"] for each in entry.get("held_back", ()))
    for each in entry.get("tls_secrets", ()):
        if each["expiring"]:
            yield f"{each['secret']} has a certificate that expires at {each['not_after']}"
