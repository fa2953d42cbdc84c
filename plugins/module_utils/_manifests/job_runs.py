"""`run_jobs_once`: remembers each Job's last run in the ConfigMap `<set>-job-runs`, which outlasts the Job's TTL."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from .._input.failure import Failure, about
from .._objects.marks import DONE_PREFIX, JOB_RUNS
from .._objects.resources import CONFIG_MAP, JOB, Object, Ref, annotations_of, dig, digest, is_being_deleted, labels_of
from .._objects.stored import json_annotation
from .._objects.workloads import checksum_subject, pod_annotations
from .._write.change import Change, Removal, run_all
from .._write.context import Context
from .._write.edit import Edit, set_entries
from .._write.read import read_all
from .._write.readiness import job_result
from .sets import ManifestSet
from .targets import Target

# `manifest` is a hash, `uid` and `version` are the Job's when it was first seen, and `result` is how it ended.
# One that makes a server accept a login also has `accepted`, the checksums that it ran with.
Run = dict[str, Any]


class JobRuns:
    """The records of a set's Jobs. There is one in each namespace that has Jobs, so it is lost only along with them."""

    def __init__(
        self, context: Context, manifest_set: ManifestSet, targets: Iterable[Target], *, is_leaving: bool = False
    ) -> None:
        self._context = context
        self._set = manifest_set
        jobs = [target for target in targets if target.ref.resource == JOB and manifest_set.run_jobs_once]
        self._manifests = {target.ref: digest(target.manifest.body) for target in jobs}
        records = {self._record_of(ref) for ref in self._manifests}
        if is_leaving and manifest_set.run_jobs_once and manifest_set.applyset_id:
            # Its Jobs may have been pruned long ago.
            records.add(self._record_of(JOB.named("", context.namespace)))
        self._records = read_all(context, sorted(records))
        for ref, live in self._records.items():
            if live is not None and JOB_RUNS not in labels_of(live):
                raise Failure(f"{ref} exists, and is not a record of Jobs; give the set another name")
        # The last state of each Job that went before its end was recorded, or None if the server has forgotten it.
        self._vanished: dict[Ref, Object | None] = {}
        if not is_leaving:
            for ref in filter(manifest_set.awaits, self._manifests):
                with about(ref):
                    self._check_end_is_known(ref)

    def has_run(self, ref: Ref, live: Object | None, checksums: Mapping[str, str]) -> bool:
        """Say whether the Job is gone after running with the manifest, and the checksums, that it has now."""
        if ref not in self._manifests or not (live is None or is_being_deleted(live)):
            return False
        run = self._last_run(ref)
        if run.get("manifest") != self._manifests[ref]:
            return False
        if checksums:
            return _is_completed_with(run, checksums)
        if run.get("result"):
            return bool(run["result"] == "Complete")
        if self._is_marked_as_done(ref):
            return True
        last = live or self._last_state(ref)
        if last is None:
            self._context.report.warn(
                f"{ref} was started and is gone, so it counts as done; set wait to find out how Jobs end"
            )
        return last is None or job_result(ref, last) == "Complete"

    def record(self, seen: Mapping[Ref, Object | None]) -> None:
        """Record each Job as it was `seen`. That one which is not awaited has completed is no reason for a write."""
        runs: dict[Ref, dict[str, str]] = {record: {} for record in self._records}
        for ref in self._manifests:
            if job := seen.get(ref) or (ref in seen and self._vanished.get(ref)):
                runs[self._record_of(ref)][ref.name] = json_annotation(self._run(ref, job))
        outcomes = run_all([self._edit(ref, entries) for ref, entries in runs.items() if entries or self._records[ref]])
        self._records.update((outcome.ref, outcome.after) for outcome in outcomes if not outcome.error)
        self._context.report.record(outcomes)

    def forget(self) -> None:
        """Forget the runs of these Jobs, or with `prune` of all. A record that is then empty goes."""
        changes: list[Change] = []
        for record, live in self._records.items():
            names = {ref.name for ref in self._manifests if self._record_of(ref) == record}
            if self._set.applyset_id or names.issuperset(dig(live, "data") or ()):
                changes.append(Removal(self._context, record, live))
            else:
                changes.append(self._edit(record, dict.fromkeys(names)))
        self._context.report.record(outcome for outcome in run_all(changes) if outcome.before or outcome.error)

    def _check_end_is_known(self, ref: Ref) -> None:
        """Raise Failure if the Job is gone and nothing says how it ended. One that sets a login simply runs again."""
        run, record = self._last_run(ref), self._record_of(ref)
        is_open = run.get("manifest") == self._manifests[ref] and not (run.get("result") or run.get("accepted"))
        if is_open and not (self._is_marked_as_done(ref) or self._context.api.get(ref) or self._last_state(ref)):
            place = f"configmap {record.name} -n {record.namespace}"
            patch = json.dumps({"data": {ref.name: None}})
            raise Failure(
                "it was started and is gone, and nothing says how it ended. "
                f"To run it again, run `kubectl patch {place} -p '{patch}'`. "
                f"To accept it as done, run `kubectl annotate {place} {DONE_PREFIX}/{run['uid']}=true`"
            )

    def _is_marked_as_done(self, ref: Ref) -> bool:
        return f"{DONE_PREFIX}/{self._last_run(ref)['uid']}" in annotations_of(self._records[self._record_of(ref)])

    def _last_state(self, ref: Ref) -> Object | None:
        if ref not in self._vanished:
            run = self._last_run(ref)
            with about("cannot find out how its last run ended"):
                self._vanished[ref] = self._context.api.last_state(ref, run["uid"], run["version"])
        return self._vanished[ref]

    def _run(self, ref: Ref, job: Object) -> Run:
        last = self._last_run(ref)
        uid = dig(job, "metadata", "uid")
        result = job_result(ref, job)
        accepted = {key: value for key, value in pod_annotations(job).items() if checksum_subject(key)}
        if (last.get("manifest"), last.get("uid")) != (self._manifests[ref], uid):
            version = dig(job, "metadata", "resourceVersion")
            run = {"manifest": self._manifests[ref], "uid": uid, "version": version, "result": result}
            return {**run, "accepted": accepted} if accepted else run
        is_changed = result == "Failed" or (result and (self._set.awaits(ref) or accepted))
        return {**last, "result": result} if is_changed else last

    def _last_run(self, ref: Ref) -> Run:
        record = self._record_of(ref)
        try:
            return dict(json.loads(dig(self._records[record], "data", ref.name) or "{}"))
        except (ValueError, TypeError):
            raise Failure(f"the entry {ref.name} of {record} is damaged; remove it to run that Job again") from None

    def _record_of(self, job: Ref) -> Ref:
        return job_record_of(self._set.name, job.namespace)

    def _edit(self, record: Ref, entries: Mapping[str, str | None]) -> Edit:
        return Edit(
            self._context,
            record,
            self._records[record],
            lambda draft, _: set_entries(draft, entries),
            {JOB_RUNS: "true"},
        )


def job_record_of(set_name: str, namespace: str | None) -> Ref:
    return CONFIG_MAP.named(f"{set_name.lower()}-job-runs", namespace)


def has_completed_with(context: Context, job: Ref, checksums: Mapping[str, str]) -> bool:
    """Say whether the record of any set has the Job as completed with these checksums."""
    for record in context.api.select(CONFIG_MAP, job.namespace, JOB_RUNS):
        with suppress(ValueError, TypeError):
            if _is_completed_with(dict(json.loads(dig(record, "data", job.name) or "{}")), checksums):
                return True
    return False


def _is_completed_with(run: Run, checksums: Mapping[str, str]) -> bool:
    return run.get("result") == "Complete" and checksums.items() <= dict(run.get("accepted", ())).items()
