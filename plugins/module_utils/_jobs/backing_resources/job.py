"""The roles `installer`, which runs first, and `workloads`, which runs when the credentials exist."""

from __future__ import annotations

from dataclasses import replace

from ansible.module_utils.parsing.convert_bool import boolean

from ..._task.operation import Params
from ..credential import supplied_credentials
from ..job import Job
from .operation import OPERATION, check
from .sources import with_parsed_sources

JOB = Job(
    role="installer",
    module="backing_resources",
    operation=OPERATION,
    check=check,
    parse=with_parsed_sources,
    keeps=None,
    credentials=supplied_credentials,
    role_defaults=lambda item: {"create_namespace": bool(item.get("namespace"))},
    teardown={"state": "withdrawn"},
    applies_sets=True,
    published=("management_state",),
)


def _workload_defaults(item: Params) -> Params:
    creates = not boolean(item.get("patch"), strict=False)
    return {**JOB.role_defaults(item), "restart_on_change": True, "run_jobs_once": creates, "wait": True}


WORKLOADS = replace(JOB, role="workloads", role_defaults=_workload_defaults, named_apart_from=JOB.role)
