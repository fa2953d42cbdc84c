"""How items are grouped: in applications, by the variables `APP__ROLE_items`; by tags; and in a project."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ansible import context

from ..module_utils._features.all_features import BY_ROLE, FEATURES
from ..module_utils._features.feature import Feature
from ..module_utils._input import names
from ..module_utils._input.arguments import plain
from ..module_utils._input.failure import Failure
from ..module_utils._objects.marks import PROJECT_LABEL_START
from ..module_utils._objects.resources import digest
from ._action import OperationAction

# How alike a name has to be to one of ours in order to count as a misspelling of it.
ALIKE = 0.87

_SPECIAL_TAGS = frozenset(("all", "always", "never", "tagged", "untagged"))
_SUFFIXES = [feature.items_variable for feature in FEATURES]


def lists_of(feature: Feature, variables: Iterable[str]) -> dict[str | None, str]:
    """Return the name of each variable with items of the role, by its application. The plain list is first."""
    found = sorted((app, name) for name, app, suffix in _in_two_parts(variables) if suffix == feature.items_variable)
    return {None: feature.items_variable, **dict(found)}


def applications_in(variables: Iterable[str]) -> set[str]:
    """Return the applications' names. Raise Failure for one that cannot be a tag, and for a misspelt variable."""
    applications = set()
    mistakes: list[str] = []
    for name, application, suffix in sorted(_in_two_parts(variables)):
        if suffix not in _SUFFIXES:
            alike = difflib.get_close_matches(suffix.lower().replace("-", "_"), _SUFFIXES, 1, ALIKE)
            mistakes += (f"{name} names no role; did you mean {application}__{meant}?" for meant in alike)
        elif not can_name_an_application(application):
            meaning = "a role" if application in BY_ROLE else "one of Ansible's special tags"
            mistakes.append(f"{name}: an application's name is a tag, and {application} is {meaning}; rename it")
        else:
            applications.add(application)
    if mistakes:
        raise Failure("\n".join(mistakes))
    return applications


def can_name_an_application(name: str) -> bool:
    return name not in BY_ROLE and name not in _SPECIAL_TAGS


def lists_without_suffix(variables: Mapping[str, Any]) -> list[str]:
    """Return a warning for each list named `APP__ROLE`. That is no error, since it may be another collection's."""
    return [
        f"{name} is not a variable of this collection; did you mean {name}_items?"
        for name, _, suffix in _in_two_parts(variables)
        if suffix in BY_ROLE and isinstance(variables[name], list) and f"{name}_items" not in variables
    ]


def _in_two_parts(variables: Iterable[str]) -> list[tuple[str, str, str]]:
    """Return each name of the form `APP__SUFFIX`, with those two parts."""
    parted = ((name, name.rpartition("__")) for name in variables if "__" in name and not name.startswith("_"))
    return [(name, application, suffix) for name, (application, _, suffix) in parted]


@dataclass(frozen=True)
class Selection:
    """What `--tags` and `--skip-tags` select. An item has two tags: its role, and its application."""

    # None stands for all.
    wanted: frozenset[str] | None = None
    skipped: frozenset[str] = frozenset()

    def has(self, role: str, application: str | None = None) -> bool:
        tags = {role, application}
        return tags.isdisjoint(self.skipped) and (self.wanted is None or not tags.isdisjoint(self.wanted))

    @property
    def is_everything(self) -> bool:
        return self.wanted is None and not self.skipped

    @property
    def is_for_another_play(self) -> bool:
        return not any(map(self.has, (*BY_ROLE, *(self.wanted or ()))))

    @classmethod
    def in_our_playbook(cls, variables: Mapping[str, Any], playbook_tags: Collection[str]) -> Selection:
        known = [*BY_ROLE, *sorted(applications_in(variables))]
        wanted, skipped = _tags(variables)
        # A playbook of the user's own that imports ours may have other tags, and may have given ours some.
        is_imported = not all(name.startswith("operatorless.k8s.") for name in context.CLIARGS.get("args", ()))
        if (unknown := sorted((wanted | skipped) - {*known, *_SPECIAL_TAGS})) and not is_imported:
            raise Failure(f"there is no tag {unknown[0]}; the tags are {', '.join(known)}")
        wants_all = wanted & ({"all", "tagged", *playbook_tags} - {"always"})
        return cls(None if wants_all else wanted.intersection(known), skipped.intersection(known))

    @classmethod
    def in_another_play(cls, variables: Mapping[str, Any], task_tags: Collection[str]) -> Selection:
        """Return the selection for a role that Ansible has chosen to run. Only applications' tags narrow that."""
        applications = applications_in(variables)
        wanted, skipped = _tags(variables)
        wants_all = wanted & ({"all", "tagged", *task_tags} - {"always", *applications})
        return cls(None if wants_all else (wanted & applications) or None, skipped & applications)


def _tags(variables: Mapping[str, Any]) -> list[frozenset[str]]:
    return [frozenset(map(str, variables.get(f"ansible_{kind}_tags", ()))) for kind in ("run", "skip")]


def project_label(action: OperationAction) -> str | None:
    """Return the key of the label for `operatorless_project`. It names the host too, since two may share a cluster."""
    project = plain(action.variable("operatorless_project"))
    host = str(action.variables["inventory_hostname"])
    if project in (None, ""):
        return None
    name = f"{names.NAMESPACE.check(project, 'operatorless_project')}.{host}"
    if not names.LABEL_VALUE.accepts(name):
        name = re.sub(r"[^-_.A-Za-z0-9]", "-", name)[:54] + f"-{digest(name)[:8]}"
    return PROJECT_LABEL_START + name
