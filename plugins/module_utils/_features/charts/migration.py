"""Makes a Helm release of a chart that the collection 1.2.0 has installed, which stored its render and no revision."""

from __future__ import annotations

from ..._input.failure import Failure
from ..._write.report import AlreadyReported
from ..backing_resources.sources import APPLIED_HOOKS
from .crds import Crds
from .history import Revision
from .inputs import Inputs
from .objects import objects_of, secrets_of
from .record import APPLIED, Attempt, LegacyRender, content_for
from .release import Release
from .rendering import Renderer, open_dry_runs

_DESCRIPTION = "Installed by operatorless.k8s 1.2"


def migrate(release: Release, inputs: Inputs, legacy: LegacyRender, last: Attempt) -> bool:
    """Store the legacy render as a revision. Return False if another run has been quicker.

    Without Helm or the chart, or if it is too large, no revision is made, and the render is applied as it is.
    """
    context, record = release.context, release.record
    try:
        with open_dry_runs(context, inputs, release.set.timeout) as dry_runs:
            content = Renderer(release, inputs, dry_runs).describe(after=1 if last.event == "upgrade" else 0)
            other_hooks = [obj for obj in objects_of(content) if obj.hook and not obj.events & APPLIED_HOOKS]
    except AlreadyReported:
        raise
    except Failure:
        return True

    objects = [*legacy.objects, *other_hooks]
    is_finished = release.is_finished
    status = "deployed" if is_finished else f"pending-{last.event}"
    revision = release.new_revision(content, objects, release.history.last_number + 1, status)
    crds = Crds(context, release.set, legacy.crds, inputs.chart.crds)
    attempt = inputs.added_to(release.next_attempt(revision, objects, last.event))._replace(id=last.id, crds=crds.names)
    secrets = [*record.secrets, *secrets_of(objects)]
    progress = [*record.progress, APPLIED] if is_finished else record.progress
    revision.for_record = content_for(attempt, record.random_values, secrets, inputs.logins, progress=progress)
    try:
        release.history.check_size(revision)
    except Failure:
        return True

    crds.apply()
    if not release.store(revision, inputs.chart.source_digest):
        return False
    if is_finished:
        release.history.rewrite(
            revision.number, lambda each: {**each, "info": {**each["info"], "description": _DESCRIPTION}}
        )
    return True


def needs_legacy_revision(release: Release) -> bool:
    """Say whether an upgrade must first store the legacy render, so that there is a revision to roll back to."""
    has_one = release.newest and release.newest.content["info"].get("description") == _DESCRIPTION
    return bool(release.record.legacy_render and release.attempt and release.is_finished and not has_one)


def add_legacy_revision(release: Release, upgrade: Revision, number: int) -> bool:
    """Store the legacy render as the revision before `upgrade`. Return False if another run has been quicker."""
    chart = {"metadata": {"apiVersion": "v2", "name": upgrade.chart_name, "version": "0.0.0"}}
    content = {**upgrade.content, "chart": chart, "config": {}, "info": {}}
    revision = release.new_revision(content, release.objects, number, "deployed")
    revision.content["info"].update(description=_DESCRIPTION, first_deployed=upgrade.installed_at)
    return release.history.add(revision, release.set.name, None)
