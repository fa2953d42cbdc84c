"""Finds variables that nearly spell one of ours, and the roles that `--tags` and `--skip-tags` select."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from ansible import context

from ..module_utils._failure import Failure
from ..module_utils._jobs.all_jobs import BY_ROLE, JOBS

PREFIX = "operatorless_"
# A test holds this list to the manual.
SETTINGS = (
    *("auto_backup", "backup_branch", "backup_dir", "backup_repository", "backup_vault_id", "connection", "direct"),
    *("drift_on_expiry", "project_dir", "report", "restore_as_of", "restore_from_cluster", "rotate_before"),
    *("teardown_hooks", "teardown_secrets", "watch"),
)
_VARIABLES = (*(PREFIX + name for name in SETTINGS), *(job.items_variable for job in JOBS))
_ALIKE = 0.87
# All settings share their prefix, so only what follows it is compared.
_ALIKE_AFTER_PREFIX = 0.75


def near_misses(variables: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield each variable that nearly spells one of ours which is not set, with the right spelling."""
    for name in sorted(variables):
        if name not in _VARIABLES and not name.startswith(("_", "ansible_")):
            meant = _meant_by(name.lower().replace("-", "_"))
            if meant and meant not in variables:
                yield name, meant


def selected_roles(variables: Mapping[str, Any], playbook_tags: Iterable[str]) -> list[str]:
    wanted, skipped = (set(variables.get(f"ansible_{kind}_tags", ())) for kind in ("run", "skip"))
    # A playbook of the user's own that imports ours may have other tags, and may have given ours some.
    is_imported = not all(name.startswith("operatorless.k8s.") for name in context.CLIARGS.get("args", ()))
    for tag in sorted((wanted | skipped) - {*BY_ROLE, "all", "always", "never", "tagged", "untagged"}):
        if not is_imported:
            raise Failure(f"there is no tag {tag}; the tags are {', '.join(BY_ROLE)}")
    wants_all = wanted & ({"all", "tagged", *playbook_tags} - {"always"})
    return [role for role in BY_ROLE if (wants_all or role in wanted) and role not in skipped]


def _meant_by(name: str) -> str | None:
    if not name.startswith(PREFIX):
        return next(iter(difflib.get_close_matches(name, _VARIABLES, 1, _ALIKE)), None)
    suffixes = {variable.removeprefix(PREFIX): variable for variable in _VARIABLES}
    alike = difflib.get_close_matches(name.removeprefix(PREFIX), suffixes, 1, _ALIKE_AFTER_PREFIX)
    return suffixes[alike[0]] if alike else None
