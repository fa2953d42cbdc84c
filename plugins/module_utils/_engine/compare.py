"""Decides, without asking the server, whether an apply would change anything, and roughly what.

Whoever edits or removes a field takes it out of our field set. So a field that we still own is as we applied it,
whatever defaults, quantities and admission have made of its spelling.
"""

from __future__ import annotations

import json
from typing import Any

from .fieldsets import FieldSet, below, matches, step_for


def holds(desired: Any, live: Any, ours: FieldSet | None, others: list[FieldSet]) -> bool:
    """Say whether `live` still holds `desired`, given that `desired` is what we last applied."""
    if ours is None:
        if desired in ({}, []):
            # An empty collection asks for nothing, unless someone has replaced it whole.
            return not live or {} not in others
        return bool(desired == live)
    if isinstance(desired, dict):
        if not ours:
            # Either an atomic map, or a custom resource's map whose every field has been taken from us.
            return _contains(live or {}, desired)
        return all(
            holds(value, (live or {}).get(key), ours.get(f"f:{key}"), others and below(others, f"f:{key}"))
            for key, value in desired.items()
        )
    if isinstance(desired, list) and ours:
        return _holds_items(desired, live or [], ours, others)
    return True


def _holds_items(desired: list[Any], live: list[Any], ours: FieldSet, others: list[FieldSet]) -> bool:
    if any(step.startswith("v:") for step in ours):
        return all(item in live for item in desired)
    remaining = iter(live)  # Shared by all the searches, so that the order counts too.
    for item in desired:
        step = step_for(item, ours)
        found = next((each for each in remaining if matches(each, step)), None) if step else None
        if step is None or found is None or not holds(item, found, ours[step], below(others, step)):
            return False
    return True


def _contains(live: Any, desired: Any) -> bool:
    if isinstance(desired, dict) and isinstance(live, dict):
        return all(_contains(live.get(key), value) for key, value in desired.items())
    if isinstance(desired, list) and isinstance(live, list) and len(desired) == len(live):
        return all(map(_contains, live, desired))
    return bool(live == desired) or (live is None and desired in ({}, [], ""))


def overlay(desired: Any, live: Any, ours: FieldSet | None, others: list[FieldSet], *, is_reapplied: bool) -> Any:
    """Predict the fields that an apply of `desired` sets. `is_reapplied` means that it is what we last applied."""
    if is_reapplied and holds(desired, live, ours, others):
        return live
    is_foreign_atom = {} in others and ours is None
    if isinstance(desired, dict) and isinstance(live, dict) and not is_foreign_atom:
        merged = dict(live)
        for key, value in desired.items():
            step = f"f:{key}"
            merged[key] = overlay(
                value, live.get(key), (ours or {}).get(step), below(others, step), is_reapplied=is_reapplied
            )
        return {key: value for key, value in merged.items() if value is not None or key in live}
    if (
        isinstance(desired, list)
        and isinstance(live, list)
        and any(step_for(each, ours or {}, *others) for each in live)
    ):
        rest, items = list(live), []
        for item in desired:
            key = step_for(item, ours or {}, *others) or ""
            found = next((each for each in rest if key and matches(each, key)), None)
            rest = [each for each in rest if each is not found]
            items.append(overlay(item, found, (ours or {}).get(key), below(others, key), is_reapplied=is_reapplied))
        return items + rest
    return live if not isinstance(desired, dict) and _contains(live, desired) else desired


def release(live: Any, desired: Any, ours: FieldSet, others: list[FieldSet]) -> Any:
    """Predict the fields that an apply removes: those that only we own and that `desired` no longer has."""
    if desired is None and not others and (not ours or "." in ours):
        return None
    if isinstance(live, dict):
        kept = dict(live)
        for key in live:
            if (step := f"f:{key}") in ours:
                wanted = desired.get(key) if isinstance(desired, dict) else None
                kept[key] = release(live[key], wanted, ours[step], below(others, step))
                if wanted is None and kept[key] in (None, {}, []):
                    del kept[key]
        return kept
    if isinstance(live, list) and ours:
        items = [_release_item(item, desired or [], ours, others) for item in live]
        return [item for item in items if item is not None]
    return live


def _release_item(item: Any, desired: list[Any], ours: FieldSet, others: list[FieldSet]) -> Any:
    step = step_for(item, ours) or f"v:{json.dumps(item, ensure_ascii=False)}"
    if step not in ours:
        return item
    wanted = next((each for each in desired if (matches(each, step) if step[0] == "k" else each == item)), None)
    return release(item, wanted, ours[step], below(others, step))
