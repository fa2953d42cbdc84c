"""Reduces results to reports that are safe to publish, and puts those into tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from ..module_utils._features.feature import ReportEntry
from ..module_utils._input import times
from ..module_utils._input.text import joined, listed
from ..module_utils._write.report import object_names

Registered = Mapping[str, Any]

_ALWAYS_PUBLISHED = (
    "cluster",
    "conditions",
    "held_back",
    "tls_secrets",
    "expiring",
    "not_reached",
    "effects",
    "minor_changes",
    "unknown",
)
_MOST_NAMES = 5

Row = Mapping[str, Any]

_HEADINGS = ("SECRET", "KEY", "AGE", "ROTATION", "EXPIRES", "BACKUP", "CONSUMERS", "NOTE")
_UNITS = (("d", 86400), ("h", 3600), ("m", 60))
_MOST_CONSUMERS = 3


def report_entry(
    results: Sequence[Registered], name: object = None, namespace: object = None, published: Iterable[str] = ()
) -> dict[str, Any]:
    """Fold the results of one item's tasks into its entry."""
    errors = [line for each in results if each.get("failed") for line in str(each.get("msg", "failed")).splitlines()]
    changes: list[dict[str, Any]] = []
    for result in results:
        # In check mode, each task predicts the namespace that only the first would create.
        earlier = list(changes)
        changes += (change for change in _changes(result) if change not in earlier)
    return {
        "name": name,
        "namespace": namespace,
        "changed": any(each.get("changed") for each in results),
        "failed": bool(errors),
        "errors": errors,
        "changes": changes,
        **{key: results[0][key] for key in (*_ALWAYS_PUBLISHED, *published) if key in results[0]},
    }


def with_earlier_turn(entries: list[dict[str, Any]], earlier: Sequence[ReportEntry]) -> list[dict[str, Any]]:
    """Return the entries with what their items have done earlier in the run."""
    # A lookup may have given another list meanwhile.
    for entry, before in zip(entries, earlier, strict=False):
        if "not_reached" in entry and "application" in entry:
            # Its application has stopped. What it has reported stays, such as its error or its rotation's stage.
            del entry["not_reached"]
            entry.update(before)
            continue
        changes = {change["object"]: change for change in before["changes"]}
        for change in entry["changes"]:
            first = changes.get(change["object"], change)
            fields = [] if first["action"] == "created" else sorted({*first["fields"], *change["fields"]})
            changes[change["object"]] = {**first, "fields": fields}
        effects = {
            (each["effect"], each["object"]): each for turn in (entry, before) for each in turn.get("effects", ())
        }
        major = {
            change["object"]
            for turn in (entry, before)
            for change in turn["changes"]
            if change["object"] not in turn.get("minor_changes", ())
        }
        merged = {"effects": list(effects.values()), "minor_changes": [name for name in changes if name not in major]}
        entry.update(changed=entry["changed"] or before["changed"], changes=list(changes.values()))
        entry.update({key: value for key, value in merged.items() if value or key in entry})
        if "chart_versions" in before:
            entry["chart_versions"] = before["chart_versions"]
        for key in entry.keys() & before.keys() & {"generated", "rotated"}:
            now, then = entry[key], before[key]
            entry[key] = sorted({*now, *then}) if isinstance(now, list) else now or then
    return entries


def _changes(result: Registered) -> list[dict[str, Any]]:
    resources = result.get("resources", ())
    return [
        {"object": name, "action": resource["action"], "fields": result["differences"].get(name, [])}
        | ({"reason": resource["reason"]} if "reason" in resource else {})
        for name, resource in zip(object_names(resources), resources, strict=True)
        if resource["action"] not in ("unchanged", "failed")
    ]


def table(entries: Sequence[Row], now: datetime) -> list[str]:
    return _table(_HEADINGS, [_row(entry, now) for entry in entries])


def status_table(entries: Sequence[Row]) -> list[str]:
    rows = [
        (
            each["application"] or "",
            each["role"],
            "/".join(filter(None, (each["namespace"], each["name"]))),
            f"{each['chart']} {each['chart_version']}" if each["chart"] else "",
            str(each["revision"] or ""),
            f"{each['ready']}/{each['workloads']}" if each["workloads"] else "",
            each["rotation"] or "",
            each["note"],
        )
        for each in sorted(entries, key=lambda each: each["application"] or "")
    ]
    return _table(("APPLICATION", "ROLE", "ITEM", "CHART", "REVISION", "READY", "ROTATION", "NOTE"), rows)


def orphan_lines(orphans: Sequence[Row], doubts: Sequence[str]) -> list[str]:
    return [
        f"orphans: {len(orphans) or 'none'}{', but the list is incomplete' if doubts else ''}",
        *(f"  {each['name']}: {listed(each['objects'], _MOST_NAMES)}" for each in orphans),
        *(f"  incomplete: {doubt}" for doubt in doubts),
    ]


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the lines, without the columns that would be empty."""
    columns = [column for column in zip(headings, *rows, strict=True) if any(column[1:])]
    padded = [[(cell or "-").ljust(max(map(len, column))) for cell in column] for column in columns]
    return ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]


def older_line(entry: Row) -> str:
    return f"{entry['namespace']}/{entry['secret']} {entry['key']}: {entry['older']}"


def _row(entry: Row, now: datetime) -> tuple[str, ...]:
    return (
        f"{entry['namespace']}/{entry['secret']}",
        entry["key"],
        _age(entry, now),
        "" if entry["rotation"] is None else str(entry["rotation"]),
        (entry["expires"] or "").partition("T")[0],
        entry["backup"],
        _consumers(entry["consumers"]),
        joined(entry["note"], "expiring" if entry["expiring"] else "", "older" if entry["older"] else ""),
    )


def _age(entry: Row, now: datetime) -> str:
    if not entry["exists"]:
        return ""
    seconds = max((now - times.from_text(entry["since"] or entry["secret_since"])).total_seconds(), 0)
    unit, length = next((each for each in _UNITS if seconds >= each[1]), _UNITS[-1])
    return f"{'' if entry['since'] else '~'}{seconds // length:.0f}{unit}"


def _consumers(names: Sequence[str] | None) -> str:
    return "unknown" if names is None else listed(names, _MOST_CONSUMERS)
