"""Decides, without asking the server, whether an apply would change anything, and roughly what.

Whoever edits or removes a field takes it out of our field set. So a field that we still own is as we applied it,
whatever defaults, quantities and admission have made of its spelling.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from .fieldsets import FieldSet, below, is_atomic, matches, owned_by, owned_by_others, step_for
from .resources import Object, content_of


def holds(desired: Any, live: Any, ours: FieldSet | None, others: list[FieldSet]) -> bool:
    """Say whether `live` still holds `desired`, given that `desired` is what we last applied."""
    if ours is None:
        if desired == {} and live is None:
            return False
        if desired in ({}, []):
            # An empty collection asks for nothing, unless someone has replaced it whole.
            return not live or {} not in others
        return bool(desired == live)
    if isinstance(desired, dict):
        if not ours:
            return _holds_leaf(desired, live or {}, others)
        return all(
            holds(value, (live or {}).get(key), ours.get(f"f:{key}"), others and below(others, f"f:{key}"))
            for key, value in desired.items()
        )
    if isinstance(desired, list) and ours:
        return _holds_items(desired, live or [], ours, others)
    return True


def _holds_leaf(desired: dict[str, Any], live: dict[str, Any], others: list[FieldSet]) -> bool:
    """Judge a map that we own whole, or else a custom resource's map whose every field has been taken from us."""
    is_owned_whole = not any(others) and not live.keys().isdisjoint(desired)
    return is_owned_whole or contains(live, desired)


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


def contains(live: Any, desired: Any) -> bool:
    if isinstance(desired, dict) and isinstance(live, dict):
        return all(contains(live.get(key), value) for key, value in desired.items())
    if isinstance(desired, list) and isinstance(live, list) and len(desired) == len(live):
        return all(map(contains, live, desired))
    return bool(live == desired) or (live is None and desired in ({}, [], ""))


def merge(
    desired: Object, live: Object, manager: str, *, is_reapplied: bool = False, keeps_defaults: bool = False
) -> Object:
    """Predict an apply. With `keeps_defaults` the result is for showing; without, for the server to default again."""
    ours = owned_by(live, manager)
    others = owned_by_others(live, manager)
    merged = _overlay(desired, live, ours, others, is_reapplied=is_reapplied, keeps_defaults=keeps_defaults)
    return content_of(_release(merged, desired, ours, others) if ours else merged)


def _overlay(
    desired: Any, live: Any, ours: FieldSet | None, others: list[FieldSet], *, is_reapplied: bool, keeps_defaults: bool
) -> Any:
    """Predict the fields that an apply of `desired` sets. `is_reapplied` means that it is what we last applied."""
    if is_reapplied and holds(desired, live, ours, others):
        return live
    owners = others if ours is None else [ours, *others]

    def child(value: Any, present: Any, step: str) -> Any:
        node, rest = (ours or {}).get(step), below(others, step)
        return _overlay(value, present, node, rest, is_reapplied=is_reapplied, keeps_defaults=keeps_defaults)

    if isinstance(desired, dict) and isinstance(live, dict) and not is_atomic(owners):
        merged = {**live, **{key: child(value, live.get(key), f"f:{key}") for key, value in desired.items()}}
        return {key: value for key, value in merged.items() if value is not None or key in live}
    if isinstance(desired, list) and isinstance(live, list) and any(owners):
        return _overlay_items(desired, live, owners, child)
    return live if keeps_defaults and not isinstance(desired, dict) and contains(live, desired) else desired


def _overlay_items(
    desired: list[Any], live: list[Any], owners: list[FieldSet], child: Callable[[Any, Any, str], Any]
) -> list[Any]:
    """Put the declared items in their order. As on the server, other items stay behind the one that they followed."""
    steps = [step_for(item, *owners) for item in desired]

    def is_declared(item: Any) -> bool:
        return item in desired or any(matches(item, step) for step in steps if step)

    rest, items = list(live), []
    for item, step in zip(desired, steps):
        while rest and not is_declared(rest[0]):
            items.append(rest.pop(0))
        found = next((each for each in rest if (matches(each, step) if step else each == item)), None)
        rest = [each for each in rest if each is not found]
        items.append(child(item, found, step or ""))
    return items + rest


def _release(live: Any, desired: Any, ours: FieldSet, others: list[FieldSet]) -> Any:
    """Predict the fields that an apply removes: those that only we own and that `desired` no longer has."""
    if desired is None and not others:
        return None
    if isinstance(live, dict):
        kept = dict(live)
        for key in live:
            if (step := f"f:{key}") in ours:
                wanted = desired.get(key) if isinstance(desired, dict) else None
                kept[key] = _release(live[key], wanted, ours[step], below(others, step))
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
    wanted = next((each for each in desired if matches(each, step)), None)
    # Owning a field of an item is not enough to keep the item.
    is_held = any(not node or "." in node for node in below(others, step))
    if wanted is None and "." in ours[step] and not is_held:
        return None
    return _release(item, wanted, ours[step], below(others, step))


def with_defaults(draft: Any, live: Any, defaulted: Any) -> Any:
    """Return `draft` with the fields of `live` that it lacks, and that `defaulted` has. No list gains an item."""
    if isinstance(draft, dict) and isinstance(live, dict) and isinstance(defaulted, dict):
        defaults = {key: defaulted[key] for key in live if key in defaulted and key not in draft}
        return {
            **defaults,
            **{key: with_defaults(each, live.get(key), defaulted.get(key)) for key, each in draft.items()},
        }
    if all(isinstance(each, list) and len(each) == len(draft) for each in (draft, live, defaulted)):
        return list(map(with_defaults, draft, live, defaulted))
    return draft
