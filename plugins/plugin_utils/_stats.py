"""Publishes a report as `set_stats` would, without the cost of a task."""

from __future__ import annotations

from typing import Any

from ansible._internal._datatag._tags import Origin


def as_stats(report: dict[str, Any]) -> dict[str, Any]:
    # Ansible drops a stat whose type differs from the one that it has, and what set_stats publishes is tagged.
    tagged = Origin(description="operatorless.k8s").tag(report)
    return {"data": {"operatorless_report": tagged}, "per_host": False, "aggregate": True}
