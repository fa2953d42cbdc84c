"""Puts the random values that are in use into a new render, in the place of those that it has drawn."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from ...._input.text import from_base64, to_base64
from .drawn import Place, Values, data_key_at

# A shorter text may be inside another by chance.
_SHORTEST_REUSED = 6
_SETTING = re.compile(r"[^:=]*[:=]")


class Keeping:
    """`first` and `second` are what two renders have drawn.

    A text that is random only for having a password in it, such as a URL, is the new one with the old password.
    Of any other, the random lines or all of it stay `whole`, since nothing tells which part is random.
    """

    def __init__(self, first: Values, second: Values, in_use: Values) -> None:
        self.values: dict[Place, Any] = {}
        self.whole: list[Place] = []
        # For each of the two renders, a text that it has drawn -> the one that stays.
        self._swaps: tuple[dict[str, str], dict[str, str]] = ({}, {})
        for place in sorted(first, key=lambda each: len(json.dumps(_plain(each, first[each])))):
            one, other, old = (_plain(place, values.get(place)) for values in (first, second, in_use))
            kept = self._kept(place, one, other, old)
            self.values[place] = to_base64(kept.encode(errors="surrogateescape")) if data_key_at(place) else kept

    def _kept(self, place: Place, one: Any, other: Any, old: Any) -> Any:
        if one == other:
            return one
        if all(isinstance(each, list) and len(each) == len(one) for each in (one, other, old or one)):
            return [self._kept(place, *items) for items in zip(one, other, old or [None] * len(one))]
        if all(isinstance(each, dict) for each in (one, other, old or one)):
            return {key: self._kept(place, one[key], other.get(key), (old or {}).get(key)) for key in one}
        if not all(isinstance(each, str) for each in (one, other, old or one)):
            return one if old is None else self._whole(place, old)
        mended = _swapped(one, self._swaps[0])
        has_the_same_passwords = old and all(kept in old for drawn, kept in self._swaps[0].items() if drawn in one)
        if not old or (has_the_same_passwords and mended == _swapped(other, self._swaps[1])):
            return mended
        if lines := _with_old_lines(one, other, old):
            return self._whole(place, lines)
        for swaps, drawn in zip(self._swaps, (one, other)):
            swaps.update({drawn: old} if len(drawn) >= _SHORTEST_REUSED else {})
        return self._whole(place, old)

    def _whole(self, place: Place, old: Any) -> Any:
        self.whole.append(place)
        return old


def _plain(place: Place, value: Any) -> Any:
    return from_base64(value).decode(errors="surrogateescape") if value and data_key_at(place) else value


def _with_old_lines(one: str, other: str, old: str) -> str | None:
    """Return a file of settings with the old lines in the place of its random ones. None if they cannot be told."""
    lines, others, olds = (text.split("\n") for text in (one, other, old))
    if len(lines) != len(others) or len(lines) == 1 or "-----BEGIN" in one:
        return None
    kept = list(lines)
    for position, (line, other_line) in enumerate(zip(lines, others)):
        if line == other_line:
            continue
        if not ((setting := _SETTING.match(line)) and other_line.startswith(setting[0])):
            return None
        alike = [at for at, each in enumerate(lines) if each.startswith(setting[0])]
        earlier = [each for each in olds if each.startswith(setting[0])]
        if len(earlier) != len(alike):
            return None
        kept[position] = earlier[alike.index(position)]
    return "\n".join(kept)


def _swapped(text: str, swaps: Mapping[str, str]) -> str:
    for drawn in reversed(list(swaps)):
        text = text.replace(drawn, swaps[drawn])
    return text
