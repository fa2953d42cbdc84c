"""Brings a chart into a set: renders it if need be, and then applies the stored render between its hooks."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence

from ...._failure import Failure
from ...._input.wording import listed
from ...._manifests.application import Application
from ...._manifests.job_runs import JobRuns
from ...._manifests.manifest import Manifest
from ...._manifests.manifest_set import ManifestSet
from ...._manifests.sync import SetSync
from ...._manifests.targets import Target, find_targets
from ...._objects.resources import Ref
from ...._task.context import Task
from ...._task.report import Outcome
from ...._write.namespace import ensure_namespace
from ...._write.read import read_all
from ..chart_options import Chart
from .chart_secrets import discard_all, list_as_kept, manifest_of
from .helm_release import find_release
from .hooks import Hooks, remove_hooks
from .passwords import texts_of
from .record import Record, Superseded
from .render import Part, Render
from .rendering import Rendering

_MOST_ATTEMPTS = 5
# But for an image's digest.
_HASH = re.compile(r"(?<!sha256:)\b(?:[0-9a-f]{64}|[0-9a-f]{40})\b")


class Installation:
    """`others` are the set's manifests besides the chart."""

    def __init__(self, task: Task, manifest_set: ManifestSet, record: Ref, others: Sequence[Manifest]) -> None:
        self._task = task
        self._set = manifest_set
        self._others = others
        self._record = Record(task, record)
        task.report.record([Outcome(record, "unchanged")] if self._record.live else [])
        self._hide(self._record.render)

    def converge(self, chart: Chart, check: Callable[[list[Target]], object]) -> SetSync:
        """Return the set, applied and yet to be pruned. `check` may refuse the targets before the first write."""
        rendering = Rendering(self._task, chart, self._record, self._set)
        if rendering.is_due():
            self._render(chart, rendering, check)
        own = self._record.render
        # A run that another has overtaken goes on with that one's render.
        for _ in range(_MOST_ATTEMPTS):
            if self._record.render is None:
                raise Failure("another run has removed the chart meanwhile")
            try:
                applied = self._apply(self._record.render)
                if self._record.render is own and not self._task.report.error:
                    self._record.note_logins(rendering.logins)
                return applied
            except Superseded:
                self._hide(self._record.render)
        raise Failure(f"something else keeps changing {self._record.ref}; find that writer, or run again")

    def remove(self, remove_set: Callable[[list[Target]], None], *, with_secrets: bool) -> None:
        """Remove all but the Secrets, and what was drawn at random along with them."""
        task, record, render = self._task, self._record, self._record.render
        members = [part.manifest for part in render.members if not part.is_secret] if render else []
        remove_set(find_targets(task, [*self._others, *members], must_be_served=False))
        task.report.stop_if_failed()
        former = render.former if render else ()
        remove_hooks(task, self._set, [*render.parts, *former] if render else ())
        secrets = self._all_secrets()
        (discard_all if with_secrets else list_as_kept)(task, secrets)
        task.report.stop_if_failed()
        if any(outcome.action == "kept" for outcome in task.report.outcomes if outcome.ref in secrets):
            record.drop_render([*record.secrets, *(ref for ref, live in read_all(task, secrets).items() if live)])
        else:
            discard_all(task, [record.ref])

    def warn_of_leftovers(self) -> None:
        """For a set that has had a chart."""
        if self._record.live:
            self._task.report.warn(
                f"the set no longer has a chart, so {listed([self._record.ref, *self._all_secrets()])} and what its "
                "hooks made are left as they are; they may hold the only copy of a password"
            )

    def _all_secrets(self) -> list[Ref]:
        former = self._record.render.former if self._record.render else ()
        return [*self._record.secrets, *(part.secret for part in former if part.is_secret)]

    def _render(self, chart: Chart, rendering: Rendering, check: Callable[[list[Target]], object]) -> None:
        task, stored = self._task, self._record.render
        release = None if stored and stored.release == chart.release else find_release(task, chart.release)
        if release and "helm" not in self._set.take_over_from:
            raise Failure(f"Helm has a release {release.name} here; to take it over, set take_over_from: [helm]")
        is_upgrade = bool(release or (stored and (stored.is_upgrade or not self._has_hooks_to_run(stored))))
        render, draws = rendering.render(release.parts if release else (), is_upgrade=is_upgrade)
        self._hide(render)
        task.report.mask.add(texts_of(part.body for part in (release.parts if release else ()) if part.is_secret))
        targets = self._targets(render.members)
        task.report.stop_if_failed()
        check(targets)
        ensure_namespace(task)
        self._record.store(render, draws, rendering.logins)
        if self._record.render and self._record.render.inputs != render.inputs:
            raise Failure("another run has just stored a render of another chart or other values; run again")
        self._hide(self._record.render)
        if release:
            task.report.warn(release.warning(render.parts))

    def _apply(self, render: Render) -> SetSync:
        task, manifest_set = self._task, self._set
        targets = self._targets(render.members)
        runs = JobRuns(task, manifest_set, targets)
        before, after = (Hooks(task, manifest_set, self._record, render, when) for when in ("pre", "post"))
        if before.are_due:
            crds = {part.origin for part in render.members if part.is_in_crds}
            Application(task, manifest_set, runs).apply([each for each in targets if each.manifest.origin in crds])
            task.report.stop_if_failed()
            before.run()
        members = {part.object_key for part in render.members}
        remove_hooks(task, manifest_set, (part for part in render.former if part.object_key in members))
        sync = SetSync(task, manifest_set, targets, runs)
        # A hook may make what the pods need.
        sync.apply(expects_inputs=after.are_due)
        if after.are_due and not task.report.error:
            self._check_is_latest(render)
            after.run()
            sync.apply()
        if any(outcome.changed for outcome in task.report.outcomes) or self._record.render is not render:
            self._check_is_latest(render)
        list_as_kept(task, [part.secret for part in render.former if part.is_secret])
        return sync

    def _check_is_latest(self, render: Render) -> None:
        self._record.refresh()
        if self._record.render is not render:
            raise Superseded

    def _has_hooks_to_run(self, render: Render) -> bool:
        return any(Hooks(self._task, self._set, self._record, render, when).are_due for when in ("pre", "post"))

    def _targets(self, members: Sequence[Part]) -> list[Target]:
        manifests = [manifest_of(part, self._record, self._set) for part in members]
        return find_targets(self._task, [*self._others, *manifests], must_be_served=True)

    def _hide(self, render: Render | None) -> None:
        if render:
            values = [text for texts in render.hidden for text in texts]
            # Charts put plain hashes of their passwords into pod templates, by which a guess could be tested.
            hashes = (
                _HASH.findall(json.dumps([part.body for part in render.parts if not part.is_in_crds])) if values else []
            )
            self._task.report.mask.add([*values, *hashes])
