"""The roles `installer`, which runs first, and `workloads`, which runs when the credentials exist."""

from __future__ import annotations

import re
from dataclasses import replace

from ansible.module_utils.parsing.convert_bool import boolean

from ..._objects.marks import RECORD_TYPE
from ..._objects.metadata import dig
from ..._objects.stored import Stored
from ..._task.operation import Params
from ..backup_policy import BackupPolicy
from ..credential import Credential, supplied_credentials
from ..job import Job
from .chart_options import KeptChart, record_of
from .operation import OPERATION, check
from .sources import with_parsed_sources

_CREDENTIALS_KEY = re.compile(r"pass|secret|token|credential|key$|dockerconfig", re.IGNORECASE)


def _credentials(stored: Stored, item: Params) -> list[Credential]:
    """Return the key of a TLS Secret, and else the values of a chart's Secret or of a manifest."""
    if dig(stored.live, "type") == RECORD_TYPE:
        return []
    if supplied := supplied_credentials(stored):
        return supplied
    if not item.get("chart"):
        reason = "it is in a manifest, which records no age; move it to a value field of generated_secrets"
        return [Credential(key, why_it_stays=reason, is_literal=True) for key in stored.data]
    reason = "its chart drew it, or has it from its values; give another through values_from"
    # One that was taken over has no marks until its first write, and any of its values may have been drawn.
    drawn = stored.generated_at if stored.given_keys else stored.data
    return [
        Credential(
            key,
            since=stored.made_at(key),
            note="from its chart",
            why_it_stays=reason,
            is_ageless=key not in drawn and not _CREDENTIALS_KEY.search(key),
            may_follow=key not in drawn,
        )
        for key in stored.given_keys or stored.data
    ]


def _keeps(item: Params) -> list[BackupPolicy]:
    # Only a render tells whether an upgrade is due, so with `renew` any run may replace a password.
    may_renew = item["chart"]["on_random"] == "renew"
    return [KeptChart([record_of(item)], records=[record_of(item)], is_due=lambda _stored, _before: may_renew)]


JOB = Job(
    role="installer",
    module="backing_resources",
    operation=OPERATION,
    check=check,
    parse=with_parsed_sources,
    keeps=_keeps,
    keeps_only_with="chart",
    credentials=_credentials,
    role_defaults=lambda item: {"create_namespace": bool(item.get("namespace"))},
    teardown={"state": "withdrawn"},
    teardown_with_secrets={"delete_secrets": True},
    teardown_without_hooks={"delete_hooks": False},
    applies_sets=True,
    published=("management_state",),
)


def _workload_defaults(item: Params) -> Params:
    creates = not boolean(item.get("patch"), strict=False)
    return {**JOB.role_defaults(item), "restart_on_change": True, "run_jobs_once": creates, "wait": True}


WORKLOADS = replace(JOB, role="workloads", role_defaults=_workload_defaults, named_apart_from=JOB.role)
