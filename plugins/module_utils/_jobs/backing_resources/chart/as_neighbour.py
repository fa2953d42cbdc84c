"""What a set of manifests can know of a chart's objects, so that one can move between the two and is not deleted."""

from __future__ import annotations

from dataclasses import replace

from ...._failure import Failure
from ...._manifests.remove.prune import applyset_id, parent_of
from ...._objects.resources import SECRET
from ...._task.context import Task
from ...._task.neighbours import Neighbour
from ...._task.report import Report
from .record import Record


def with_its_objects(task: Task, item: Neighbour) -> Neighbour:
    """Return the chart's item with the objects of its revision. If it is yet to be rendered, it may have any object."""
    if not item.chart:
        return item
    namespace, name, record_name, variables = item.chart
    try:
        record = Record(replace(task, report=Report()), SECRET.named(record_name, namespace))
    except Failure:
        return item._replace(unnamed_kinds=None)
    if record.stored_render:
        return item
    item = item._replace(applyset=(name, applyset_id(parent_of(name, namespace))))
    if record.attempt and record.attempt.variables == variables:
        return item._replace(objects=[*item.objects, *record.attempt.objects])
    return item._replace(unnamed_kinds=None)
