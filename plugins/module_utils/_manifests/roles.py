"""Kubernetes accepts a binding to a role that does not exist, and grants nothing."""

from __future__ import annotations

from collections.abc import Container

from .._objects.resources import BUILT_IN, Ref
from .._task.context import Task
from .._write.read import read_each
from .manifest import RBAC


def warn_if_role_is_missing(task: Task, name: str, option: str, declared: Container[Ref] = ()) -> None:
    """Whoever may not read the role gets no warning."""
    role = BUILT_IN[f"{RBAC}/v1", "ClusterRole"].named(name)
    if role not in declared and read_each(task.api, [role])[role] is None:
        task.report.warn(f"{role} does not exist, so the account may do nothing; create it, or correct {option}")
