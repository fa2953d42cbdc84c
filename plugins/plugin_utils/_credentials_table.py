"""Puts the list of credentials into a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from ..module_utils._input import times
from ..module_utils._input.wording import listed

Row = Mapping[str, Any]

_HEADINGS = ("SECRET", "KEY", "AGE", "ROTATION", "EXPIRES", "BACKUP", "CONSUMERS", "NOTE")
_UNITS = (("d", 86400), ("h", 3600), ("m", 60))
_MOST_CONSUMERS = 3


def table(entries: Sequence[Row], now: datetime) -> list[str]:
    """Return the lines, without the columns that would be empty."""
    rows = [_row(entry, now) for entry in entries]
    columns = [column for column in zip(_HEADINGS, *rows, strict=True) if any(column[1:])]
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
        ", ".join(filter(None, (entry["note"], "expiring" * entry["expiring"], entry["older"] and "older"))),
    )


def _age(entry: Row, now: datetime) -> str:
    if not entry["exists"]:
        return ""
    seconds = max((now - times.from_text(entry["since"] or entry["secret_since"])).total_seconds(), 0)
    unit, length = next((each for each in _UNITS if seconds >= each[1]), _UNITS[-1])
    return f"{'' if entry['since'] else '~'}{seconds // length:.0f}{unit}"


def _consumers(names: Sequence[str] | None) -> str:
    return "unknown" if names is None else listed(names, _MOST_CONSUMERS)
