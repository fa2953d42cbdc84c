"""Decides what a chart's item has to do, and stores the revision for it: an install, an upgrade or an adoption."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from http import HTTPStatus

from ..._client.errors import Refusal
from ..._client.progress import in_parallel
from ..._input.failure import Failure
from ..._input.text import listed
from ..._manifests.manifest import Manifest
from ..._manifests.sets import ManifestSet
from ..._manifests.targets import Target
from ..._objects.marks import SET_MANAGER_PREFIX
from ..._objects.resources import CRD, SECRET, Ref
from ..._write.context import Context
from ..._write.edit import ensure_namespace
from .crds import Crds, missing_crds, without_unknown_fields
from .deployment import WaitAndPrune, deploy
from .estimate import estimate
from .history import Revision
from .inputs import Inputs
from .left_alone import HELM, changed_by_others
from .migration import add_legacy_revision, migrate, needs_legacy_revision
from .objects import USE_PATCHES, ChartObject, Patches, check_are_ours, members_of, secrets_of, with_objects
from .options import Chart
from .record import Overtaken, content_for
from .release import Release, manifest_digest
from .rendering import Renderer, crds_in, open_dry_runs

_NO_UID = "00000000-0000-0000-0000-000000000000"

Check = Callable[[Sequence[Target]], object]


def converge(
    context: Context,
    manifest_set: ManifestSet,
    record_ref: Ref,
    chart: Chart,
    others: Sequence[Manifest],
    check: Check,
    wait_and_prune: WaitAndPrune,
) -> None:
    """Install or upgrade the chart if that is due, and apply its newest revision.

    `others` are the set's manifests besides the chart. `check` may refuse the targets before the first write.
    """
    reason = None
    try:
        installation = Installation(Release(context, manifest_set, record_ref, chart.release), chart, others, check)
        was_overtaken = not installation.bring_up_to_date()
    except Failure as failure:
        if not (reason := context.report.why_unknown(failure)):
            raise
    if reason:
        # Outside the handler, or each of its errors would have that failure behind it, and count as unknown.
        estimate(context, manifest_set, chart, others, reason)
        return
    if was_overtaken:
        # Another run has been quicker. If its inputs are the same, this one goes on with its revision.
        installation = Installation(Release(context, manifest_set, record_ref, chart.release), chart, others, check)
        if not installation.is_up_to_date():
            raise Overtaken
    deploy(installation.release, installation.inputs, others, wait_and_prune)


class Installation:
    """Decides whether an install, an upgrade or an adoption is due, and stores its revision."""

    def __init__(self, release: Release, chart: Chart, others: Sequence[Manifest], check: Check) -> None:
        self._context = release.context
        self.release = release
        self.inputs = Inputs(release.context, chart, release.set.timeout)
        self._chart = chart
        self._others = others
        self._check = check

    def is_up_to_date(self) -> bool:
        """Say whether the newest revision is the one to go on with."""
        release, attempt, newest = self.release, self.release.attempt, self.release.newest
        if not (attempt and release.is_ours) or (newest and newest.status == "uninstalling"):
            return False
        # A rollback is finished if it was cut short. After it, the upgrade is tried again.
        return self.inputs.match_attempt(attempt) and (
            attempt.event != "rollback" or bool(newest and newest.is_pending)
        )

    def bring_up_to_date(self) -> bool:
        """Store the revision that is due, if one is. Return False if another run has been quicker."""
        release, newest = self.release, self.release.newest
        if self.is_up_to_date():
            if (legacy := release.record.legacy_render) and release.attempt:
                return self._context.is_drift or migrate(release, self.inputs, legacy, release.attempt)
            self._restore_crds()
            return True
        if newest and not release.is_ours and self._may_adopt(newest):
            self._adopt(newest)
            return True
        if not release.history.last_number:
            release.history.check_is_in_secrets()
        return self._install_or_upgrade()

    def _may_adopt(self, newest: Revision) -> bool:
        """Say whether a revision that is not ours is right as it is. Raise Failure if it must not be replaced."""
        release, attempt = self.release, self.release.attempt
        if not release.was_ever_ours:
            item = release.history.item
            maker, tool = (f"The item {item}", f"{SET_MANAGER_PREFIX}{item}") if item else ("Helm", HELM)
            if tool not in release.set.take_over_from:
                raise Failure(
                    f"{maker} has a release {release.name} here; to take it over, set take_over_from: [{tool}]"
                )
        if newest.is_pending:
            raise Failure(
                f"revision {newest.number} of the release {release.name} is {newest.status}, so Helm is at work or "
                f"was killed. If killed, run `helm rollback`, or delete {release.history.ref_of(newest.number)}"
            )
        if not (attempt and release.was_ever_ours):
            return newest.status == "deployed" and self.inputs.match_revision(newest)
        if newest.number < attempt.revision or newest.status == "uninstalling":
            return False
        if attempt.variables != self._chart.variables:
            # The files of a local chart can change while its version stays.
            return newest.status == "deployed" and not self._chart.archive and self.inputs.match_revision(newest)
        is_same = attempt.manifest_digest == manifest_digest(newest.objects)
        is_from_elsewhere = newest.is_rollback and release.history.source_of(newest) not in (
            None,
            self._chart.source_digest,
        )
        if newest.chart_digest != attempt.chart_digest or is_from_elsewhere or (self._chart.patches and not is_same):
            self._refuse_to_undo(newest)
        return newest.status == "deployed" and (is_same or not attempt.followed) and self.inputs.match_attempt(attempt)

    def _refuse_to_undo(self, newest: Revision) -> None:
        release = self.release
        chart = newest.content["chart"]["metadata"]
        release.note_helms_values(newest.objects)
        # The cluster may have an earlier password again.
        release.record.note_logins(dict.fromkeys(self.inputs.logins, -1))
        raise Failure(
            f"Helm has made revision {newest.number} of the release {release.name} "
            f"({newest.content['info'].get('description')}; {chart.get('name')} {chart.get('version')}), which differs "
            "from the variables. The release is left as it is. To keep that revision, put its version and values into "
            "the variables. To replace it, change the variables, or use `helm rollback`"
        )

    def _adopt(self, newest: Revision) -> None:
        """Go on with Helm's revision, and leave the cluster as it is."""
        context, release = self._context, self.release
        objects = without_unknown_fields(context, newest.objects)
        targets = release.targets(members_of(objects))
        self._check(release.targets((), self._others) + targets)
        check_are_ours(context, release.set, release.names, targets)
        left_alone = changed_by_others(context, release.set, [each for each in targets if each.is_served])
        if left_alone:
            context.report.warn(
                f"these differ from the manifest of revision {newest.number}, and stay as they are until the next "
                f"upgrade: {listed(left_alone, 20)}"
            )
        release.history.use_client_side_apply()
        if objects != newest.objects:
            release.history.rewrite(newest.number, lambda content: with_objects(content, objects))
        if not (release.attempt and self.inputs.match_attempt(release.attempt)):
            self.inputs.guess_lookups(newest)
        attempt = self.inputs.added_to(release.next_attempt(newest, objects, "upgrade"))
        random_values = release.random_values_of_helms(objects)
        secrets = [*release.record.secrets, *secrets_of(objects)]
        release.record.begin(content_for(attempt, random_values, secrets, self.inputs.logins, left_alone=left_alone))

    def _install_or_upgrade(self) -> bool:
        context, release, inputs = self._context, self.release, self.inputs
        last = release.attempt
        is_upgrade = self._is_upgrade()
        adds_legacy_revision = needs_legacy_revision(release)
        previous_number = release.history.last_number + (1 if adds_legacy_revision else 0)
        # To Helm, revision 1 is always an install.
        after = max(previous_number, 1) if is_upgrade else 0
        with open_dry_runs(context, inputs, release.set.timeout) as dry_runs:
            render = Renderer(release, inputs, dry_runs).render(after=after)
        release.mask_secrets(render.objects, render.secret_texts)
        event = "upgrade" if is_upgrade else "install"
        number = max(previous_number, after) + 1
        revision = release.new_revision(render.content, render.objects, number, f"pending-{event}")
        attempt = inputs.added_to(release.next_attempt(revision, render.objects, event))._replace(
            hidden=render.secret_texts,
            crds=render.crds.names,
            former=self._former(render.objects),
            credentials_before=(last.credentials if release.is_finished else last.credentials_before) if last else (),
        )
        secrets = [*release.record.secrets, *secrets_of(render.objects)]
        revision.for_record = content_for(
            attempt, render.random_values, secrets, inputs.logins, left_alone=render.left_alone
        )
        release.history.check_size(revision)
        self._check_before_any_write(render.objects, render.crds)

        earlier_revision = release.newest and (release.history.deployed or release.newest)
        context.report.values["chart_versions"] = [
            earlier_revision and earlier_revision.chart_version,
            revision.chart_version,
        ]
        ensure_namespace(context)
        render.crds.apply()
        if release.newest and not release.is_ours:
            release.history.use_client_side_apply()
        if adds_legacy_revision and not add_legacy_revision(release, revision, previous_number):
            return False
        return release.store(revision, self._chart.source_digest)

    def _is_upgrade(self) -> bool:
        """Say whether the next revision is an upgrade.

        An install whose hooks have not all run is followed by another install, so that they do.
        """
        release, newest = self.release, self.release.newest
        if release.is_ours and release.attempt and release.attempt.event == "install":
            is_unfinished = not release.is_finished and release.has_hooks_to_run and self._chart.hooks
            return not (is_unfinished or (newest and newest.status == "uninstalling"))
        return bool(newest.status != "uninstalling" if newest else release.is_ours)

    def _former(self, objects: Sequence[ChartObject]) -> list[ChartObject]:
        """Return the hooks that the chart has dropped, which no prune finds."""
        last = self.release.record.attempt
        earlier = [obj for obj in (*(last.former if last else ()), *self.release.objects) if obj.hook]
        present = {obj.key for obj in objects}
        dropped = {obj.key: obj for obj in earlier if obj.key not in present and not obj.is_secret}
        return [obj.without_content() for obj in dropped.values()]

    def _check_before_any_write(self, objects: Sequence[ChartObject], crds: Crds) -> None:
        context, release = self._context, self.release
        definitions = [target.manifest for target in crds.due]
        members = {obj.key for obj in members_of(objects)}
        # A chart may have a Secret of one name for each event.
        in_hooks = {obj.key: obj for obj in objects if obj.hook and secrets_of([obj]) and obj.key not in members}
        written = [*members_of(objects), *in_hooks.values()]
        targets = release.targets(written, [*definitions, *self._others])
        self._check(targets)
        own = targets[len(definitions) + len(self._others) :]
        check_are_ours(context, release.set, release.names, own)
        applied = [obj.manifest.body for obj in release.applied_objects]
        defined = {each.ref.name for each in targets if each.ref.resource == CRD}
        new = [
            each
            for each in own
            if each.is_served
            and each.ref.resource != SECRET
            and each.manifest.body not in applied
            and f"{each.ref.resource.plural}.{each.ref.resource.group}" not in defined
        ]
        for target, fault in zip(new, in_parallel(lambda each: _schema_error(context, each), new)):
            if fault:
                context.report.fail_object(
                    target.ref, f"{fault}. Nothing was changed. {USE_PATCHES}", target.manifest.origin
                )
        context.report.stop_if_failed()

    def _restore_crds(self) -> None:
        context, attempt = self._context, self.release.attempt
        if missing := missing_crds(context, attempt.crds if attempt else ()):
            objects = crds_in(
                self.inputs, context.namespace, self.inputs.archive.crd_files, Patches(self._chart.patches)
            )
            Crds(
                context, self.release.set, [obj for obj in objects if obj.body["metadata"]["name"] in missing], "auto"
            ).apply()


def _schema_error(context: Context, target: Target) -> Refusal | None:
    """Return the server's objection to an unknown field, a wrong type or a repeated key.

    It checks those first, and then refuses the uid of an object that does not exist, so no admission webhook is asked.
    """
    ref = target.ref._replace(name=f"{target.ref.name}.trial")
    body = target.manifest.body
    try:
        trial = {**body, "metadata": {**body["metadata"], **ref.blank()["metadata"], "uid": _NO_UID}}
        context.api.apply(ref, trial, f"{SET_MANAGER_PREFIX}Trial", dry_run=True)
    except Refusal as refusal:
        if refusal.code in (HTTPStatus.BAD_REQUEST, HTTPStatus.INTERNAL_SERVER_ERROR):
            return refusal
    return None
