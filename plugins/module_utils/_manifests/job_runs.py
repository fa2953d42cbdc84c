"""`run_jobs_once`: remembers each Job's last run in the ConfigMap `<set>-job-runs`, which outlasts the Job's TTL."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from .._failure import Failure, about
from .._objects.metadata import DOMAIN, dig, is_being_deleted, labels_of
from .._objects.resources import CONFIG_MAP, JOB, Object, Ref
from .._objects.stored import json_annotation
from .._task.context import Task
from .._wait.readiness import job_result
from .._write.change import Removal, run_all
from .._write.edit import Edit
from .._write.read import read_all
from .apply.declaration import digest
from .manifest_set import ManifestSet
from .targets import Target

_LABEL = f"{DOMAIN}/job-runs"

# `manifest` is a hash, `uid` and `version` are the Job's when it was first seen, and `result` is how it ended.
Run = dict[str, Any]


class JobRuns:
    """There is one record in each namespace that has Jobs, so it is lost only together with them."""

    def __init__(self, task: Task, manifest_set: ManifestSet, targets: Iterable[Target]) -> None:
        self._task = task
        self._set = manifest_set
        jobs = [target for target in targets if target.ref.resource == JOB and manifest_set.run_jobs_once]
        self._manifests = {target.ref: digest(target.manifest.body) for target in jobs}
        self._records = read_all(task, sorted({self._record_of(ref) for ref in self._manifests}))
        for ref, live in self._records.items():
            if live is not None and _LABEL not in labels_of(live):
                raise Failure(f"{ref} exists, and is not a record of Jobs; give the set another name")

    def has_run(self, ref: Ref, live: Object | None) -> bool:
        """Say whether the Job is gone after running with the manifest that it has now."""
        if ref not in self._manifests or not (live is None or is_being_deleted(live)):
            return False
        run = self._last_run(ref)
        if run.get("manifest") != self._manifests[ref]:
            return False
        if run.get("result"):
            return bool(run["result"] == "Complete")
        with about("cannot find out how its last run ended"):
            last = live or self._task.api.last_state(ref, run["uid"], run["version"])
        if last is None:
            self._task.report.warn(
                f"{ref} was started and is gone, so it counts as done; set wait to find out how Jobs end"
            )
        return last is None or job_result(ref, last) == "Complete"

    def record(self, seen: Mapping[Ref, Object | None], *, with_completions: bool) -> None:
        """Without `with_completions`, a Job that has completed since the last run is no reason for a write."""
        runs: dict[Ref, dict[str, str]] = {record: {} for record in self._records}
        for ref in self._manifests:
            if job := seen.get(ref):
                runs[self._record_of(ref)][ref.name] = json_annotation(self._run(ref, job, with_completions))
        edits = [_Recording(self._task, ref, self._records[ref], entries) for ref, entries in runs.items()]
        outcomes = run_all([edit for edit in edits if edit.entries or edit.before])
        self._records.update((outcome.ref, outcome.after) for outcome in outcomes if not outcome.error)
        self._task.report.record(outcomes)

    def forget(self) -> None:
        self._task.report.record(run_all([Removal(self._task, *each) for each in self._records.items()]))

    def _run(self, ref: Ref, job: Object, with_completions: bool) -> Run:  # noqa: FBT001
        last, uid, result = self._last_run(ref), dig(job, "metadata", "uid"), job_result(ref, job)
        if (last.get("manifest"), last.get("uid")) != (self._manifests[ref], uid):
            version = dig(job, "metadata", "resourceVersion")
            return {"manifest": self._manifests[ref], "uid": uid, "version": version, "result": result}
        return {**last, "result": result} if result == "Failed" or (result and with_completions) else last

    def _last_run(self, ref: Ref) -> Run:
        record = self._record_of(ref)
        try:
            return dict(json.loads(dig(self._records[record], "data", ref.name) or "{}"))
        except (ValueError, TypeError):
            raise Failure(f"the entry {ref.name} of {record} is damaged; remove it to run that Job again") from None

    def _record_of(self, job: Ref) -> Ref:
        return CONFIG_MAP.named(f"{self._set.name.lower()}-job-runs", job.namespace)


class _Recording(Edit):
    def __init__(self, task: Task, ref: Ref, live: Object | None, entries: dict[str, str]) -> None:
        super().__init__(task, ref, live, {_LABEL: "true"}, owned=None)
        self.entries = entries

    def revise(self, draft: Object, _live: Object | None) -> list[str]:
        if self.entries:
            draft["data"] = {**draft.get("data", {}), **self.entries}
        return []
