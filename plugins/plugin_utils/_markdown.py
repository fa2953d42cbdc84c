"""Writes a plan as Markdown that fits into the comment of a pull request.

All text from users, charts and the cluster is inside code blocks, where it can be no link, mention or HTML.
"""

from __future__ import annotations

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from ..module_utils._input.text import counted, printable
from ._summary import Notice, by_kind

# GitHub takes 65,536.
_MOST_CHARACTERS = 65_000
_ROOM_FOR_REMARKS = 500
# How far the lines of an item's objects, and an item's own line, are indented.
_OBJECTS, _ITEMS = "    ", "  "


class Plan(NamedTuple):
    host: str
    # One sentence of our own words and numbers.
    verdict: str
    notices: Sequence[Notice]
    lines: Sequence[str]
    warnings: Sequence[str]
    diffs: Sequence[str]


def unified(diff: Mapping[str, str]) -> str:
    """Return one of Ansible's diffs as text, under the name of its object."""
    lines = difflib.unified_diff(diff["before"].splitlines(), diff["after"].splitlines(), lineterm="")
    return "\n".join([f"# {printable(diff['after_header'])}", *list(lines)[2:]])


def markdown(plan: Plan) -> str:
    """Return the fullest form that fits. The last has every notice, and so may be longer."""
    text = ""
    for text in _forms(plan):
        if len(text) <= _MOST_CHARACTERS:
            break
    return text


def _forms(plan: Plan) -> Iterator[str]:
    """Yield the plan, and then ever shorter forms of it that say what they leave out."""
    notices = [f"{_sign(each)} {each}" for each in plan.notices]
    yield _document(plan, notices, "")
    # The largest go first.
    room = _MOST_CHARACTERS - len(_document(plan._replace(diffs=()), notices, ""))
    by_size = sorted(plan.diffs, key=len)
    totals = accumulate((len(diff) + 2 for diff in by_size), initial=_ROOM_FOR_REMARKS)
    fitting = {diff for diff, total in zip(by_size, islice(totals, 1, None), strict=True) if total < room}
    some = [each for each in plan.diffs if each in fitting]
    yield _document(plan._replace(diffs=some), notices, counted(len(plan.diffs) - len(some), "diff"))
    plan = plan._replace(diffs=())
    yield _document(plan, notices, "the diffs")
    plan = plan._replace(lines=[line for line in plan.lines if not line.startswith(_OBJECTS)])
    yield _document(plan, notices, "the diffs, and the objects under each item")
    plan = plan._replace(lines=[line for line in plan.lines if not line.startswith(_ITEMS)], warnings=())
    yield _document(plan, notices, "the diffs, the items, the errors and the warnings")
    yield _document(
        plan, _without_reasons(plan.notices), "the diffs, the items, the errors, the warnings and the reasons"
    )


def _without_reasons(notices: Iterable[Notice]) -> list[str]:
    subjects: dict[str, list[str]] = defaultdict(list)
    for each in notices:
        subjects[f"{_sign(each)} {each.verb}"].append(each.subject)
    return [f"{start} {names}" for start, each in subjects.items() for names in by_kind(each)]


def _sign(notice: Notice) -> str:
    """Return what gives the line its colour in a block of the language `diff`."""
    return "-" if notice.effect == "delete" else "!"


def _document(plan: Plan, notices: Sequence[str], left_out: str) -> str:
    diffs = [line for diff in plan.diffs for line in (*diff.split("\n"), "")][:-1]
    diffs_title = counted(len(plan.diffs), "diff")
    parts = [
        f"## Plan for {_code(plan.host)}",
        f"**{plan.verdict}**",
        left_out and f"To fit into a comment, this leaves out {left_out}. `plan --diff` prints everything.",
        notices and f"### Read these first\n\n{_block('diff', notices)}",
        f"### By role and item\n\n{_block('text', plan.lines)}",
        plan.warnings and f"### Warnings\n\n{_block('text', plan.warnings)}",
        diffs and f"<details>\n<summary>{diffs_title}</summary>\n\n{_block('diff', diffs)}\n\n</details>",
    ]
    return "\n\n".join(str(part) for part in parts if part) + "\n"


def _block(language: str, lines: Iterable[str]) -> str:
    text = "\n".join(map(printable, lines))
    fence = _fence(text, shortest=3)
    return f"{fence}{language}\n{text}\n{fence}"


def _code(text: str) -> str:
    fence = _fence(text, shortest=1)
    return f"{fence} {printable(text)} {fence}" if "`" in text else f"`{printable(text)}`"


def _fence(text: str, shortest: int) -> str:
    """Return more backticks than the text has in a row, so that it cannot end its block."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
