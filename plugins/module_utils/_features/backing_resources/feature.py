"""The roles `installer`, which runs first, and `workloads`, which runs last. Each applies manifests or a chart."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

from ansible.module_utils.parsing.convert_bool import boolean

from ..._input import names
from ..._input.failure import Failure, about
from ..._input.text import listed
from ..._manifests.manifest import RBAC, Manifest
from ..._manifests.sets import Ignore, ManifestSet
from ..._manifests.sync import SetSync, applyset_id, named_set, parent_of, remove_manifests, warn_if_role_is_missing
from ..._manifests.targets import Target, find_targets, normalized, scale_targets
from ..._objects.marks import FROM_CHART, RECORD_TYPE
from ..._objects.mask import credentials_in
from ..._objects.resources import BUILT_IN, SECRET, SERVICE_ACCOUNT, Object, Ref, Resource, annotations_of, dig
from ..._objects.stored import Stored
from ..._objects.workloads import needs_of
from ..._secrets.certificates import TLS_TYPE, report_supplied_certificates
from ..._secrets.rollout import report_held_back
from ..._write.context import Context, Operation, Params
from ..._write.guards import Act
from ..._write.other_items import ChartOfItem, OtherItem
from ..._write.readiness import WaitFor
from ..._write.report import Outcome, Report
from ..._write.wait import wait_until_gone, wait_until_ready
from .. import options
from ..backup_policy import BackupPolicy
from ..charts.options import OPTIONS as CHART_OPTIONS
from ..charts.options import Chart, ChartBackupPolicy, chart_of, chart_record_of
from ..feature import Credential, Feature, Footprint, Spec, supplied_credentials
from .sources import load_manifests

# The capital keeps it apart from every set that a user can name.
UNNAMED_SET = "Unnamed"
_ACCOUNT = "installer-sa"

Parsed = TypeVar("Parsed")

_CREDENTIALS_KEY = re.compile(r"pass|secret|token|credential|key$|dockerconfig", re.IGNORECASE)


class _Content(NamedTuple):
    manifests: list[Manifest]
    # The errors and warnings about the documents that are left out.
    problems: Report
    ignore: list[Ignore]
    wait_for: list[WaitFor]


class SetSpec(Spec):
    """A set of manifests, perhaps with a chart. A bad document is no reason not to apply the others."""

    def __init__(self, params: Params) -> None:
        super().__init__(params)
        _check_options(params)

    @cached_property
    def _content(self) -> _Content:
        """The rest of the options. They are parsed at their first use, so a set that is not managed ignores them."""
        params, problems = self.params, Report()
        ignore = _parse_each(params, "ignore", Ignore.of)
        wait_for = _parse_each(params, "wait_for", WaitFor.of)
        installer = _installer(params["namespace"], params["installer_role"]) if params["installer_role"] else []
        return _Content(
            normalized([*installer, *load_manifests(params, problems)], problems), problems, ignore, wait_for
        )

    @cached_property
    def _chart(self) -> Chart:
        """The option `chart`. A removal does not ask for it, since it goes by the stored revision."""
        return chart_of(self.params)

    def footprint(self) -> Footprint:
        """Return its objects, or raise Failure for all that is wrong with its manifests."""
        params = self.params
        report = Report()
        namespace = self.params["namespace"] or ""
        report.absorb(self._content.problems, "")
        bodies = [manifest.body for manifest in self._content.manifests]
        refs = [_presumed_ref(body, namespace) for body in bodies]
        for ref in (ref for ref, count in Counter(refs).items() if count > 1):
            report.fail(f"{ref}: it is declared twice; keep one")
        for ref in (ref for ref in refs if ref.resource.namespaced and not ref.namespace and ref.resource.plural):
            report.fail(f"{ref}: it has no namespace; set the option namespace")
        if report.error:
            raise Failure(report.error)
        if params["state"] != "present":
            return Footprint(uses=refs)
        files = [*(params["src"] or ()), *(dig(params, "chart", "values_files") or ())]
        if any(file.get("awaits_a_report") for file in files):
            return Footprint(is_complete=False)
        # Only its render tells a chart's objects.
        _check_wait_for([] if params["chart"] else self._content.wait_for, refs)
        applyset = (params["name"], applyset_id(parent_of(params["name"], namespace))) if params["prune"] else None
        needs = [needed for ref, body in zip(refs, bodies) for needed in needs_of(body, ref.namespace)]
        secrets = {ref: body for ref, body in zip(refs, bodies) if ref.resource == SECRET}
        footprint = Footprint(
            refs,
            needs=needs,
            autoscaled=list(scale_targets(bodies, namespace)),
            applyset=applyset,
            secrets=[ref for ref, body in secrets.items() if body.get("data")],
            tls_secrets=[ref for ref, body in secrets.items() if body.get("type") == TLS_TYPE],
            credentials=[value for body in secrets.values() for value in credentials_in(body).values()],
        )
        if not params["chart"]:
            return footprint
        chart, record = self._chart, chart_record_of(params)
        sources = [each.secret for each in chart.values_from]
        of_item = ChartOfItem(namespace, params["name"], record.name, chart.variables)
        # Without its ApplySet, no other item takes the chart's objects for ones that the set has dropped.
        return replace(footprint, declares=[*refs, record], value_sources=sources, applyset=None, chart=of_item)

    def run(self, context: Context) -> None:
        params, report = self.params, context.report
        owners_state = dig(context.owner and context.owner.live, "spec", "managementState")
        report.values["management_state"] = params["management_state"] or owners_state or "Managed"
        if report.values["management_state"] in ("Unmanaged", "Removed"):
            report.is_managed = False
            return

        report.absorb(self._content.problems, "")
        manifest_set = self._set(context)
        if not params["chart"]:
            context = replace(
                context, other_items=context.other_items.completed_by(partial(_with_objects_of_chart, context))
            )
        try:
            (self._apply if params["state"] == "present" else self._remove)(context, manifest_set)
        finally:
            if not params["chart"] and any(_is_from_its_chart(each, manifest_set) for each in report.outcomes):
                from ..charts.release import Release
                from ..charts.removal import warn_of_leftovers

                # Its record also says which passwords to hide in the diff.
                warn_of_leftovers(Release(context, manifest_set, chart_record_of(params)))

    def _set(self, context: Context) -> ManifestSet:
        params = self.params
        return replace(
            named_set(context, params["name"] or UNNAMED_SET, prune=params["prune"]),
            recreate=params["recreate"],
            patch=params["patch"],
            append=params["append"],
            run_jobs_once=params["run_jobs_once"],
            may_prune_secrets=not params["chart"] or bool(params["manifests"] or params["src"]),
            restart_on_change=params["restart_on_change"],
            take_over_from=params["take_over_from"],
            ignore=self._content.ignore,
            wait=params["wait"],
            wait_for=self._content.wait_for,
            timeout=params["wait_timeout"],
        )

    def _apply(self, context: Context, manifest_set: ManifestSet) -> None:
        params, manifests = self.params, self._content.manifests

        def check_wait_for(targets: Sequence[Target]) -> None:
            if not context.report.error:
                _check_wait_for(manifest_set.wait_for, [target.ref for target in targets])

        def wait_and_prune(
            context: Context, manifest_set: ManifestSet, sync: SetSync, before_pruning: Callable[[], None]
        ) -> None:
            check_wait_for(sync.targets)
            if manifest_set.restart_on_change:
                report_held_back(context, sync.outcomes)
            report_supplied_certificates(context, sync.outcomes)
            if role := params["installer_role"]:
                warn_if_role_is_missing(context, role, "installer_role", {each.ref for each in sync.targets})
            _prune_when_ready(context, manifest_set, sync, before_pruning)

        if params["chart"]:
            from ..charts.installation import converge

            converge(
                context, manifest_set, chart_record_of(params), self._chart, manifests, check_wait_for, wait_and_prune
            )
            return
        targets = find_targets(context, manifests, must_be_served=True)
        check_wait_for(targets)
        sync = SetSync(context, manifest_set, targets)
        sync.apply()
        wait_and_prune(context, manifest_set, sync, lambda: None)

    def _remove(self, context: Context, manifest_set: ManifestSet) -> None:
        params, manifests = self.params, self._content.manifests

        def remove(targets: list[Target]) -> None:
            deletes_what_it_names = params["state"] == "absent" and not (manifest_set.patch or params["chart"])
            remove_manifests(context, manifest_set, targets, Act.DELETE if deletes_what_it_names else Act.PRUNE)

        if params["chart"]:
            from ..charts.release import Release
            from ..charts.removal import remove_release

            release = Release(context, manifest_set, chart_record_of(params))
            chart = params["chart"]
            if not release.attempt and chart["release"]:
                release = Release(context, manifest_set, chart_record_of(params), chart["release"])
            runs_hooks = params["delete_hooks"] and chart["hooks"]
            remove_release(release, manifests, remove, with_secrets=params["delete_secrets"], runs_hooks=runs_hooks)
        else:
            remove(find_targets(context, manifests, must_be_served=False))
        if params["wait"] and not context.report.error:
            context.removals.is_held = not wait_until_gone(context, context.removals.terminating, manifest_set.timeout)


def _with_objects_of_chart(context: Context, item: OtherItem) -> OtherItem:
    if not item.chart:
        return item
    # Only those who have a chart pay for these imports.
    from ..charts.release import with_its_objects

    return with_its_objects(context, item)


def _is_from_its_chart(outcome: Outcome, manifest_set: ManifestSet) -> bool:
    annotations = annotations_of(outcome.before) if outcome.changed else {}
    return FROM_CHART in annotations and manifest_set.hash_annotation in annotations


def _presumed_ref(body: Object, namespace: str) -> Ref:
    """Return the object's reference. Without a cluster to ask, a kind that is not built in counts as namespaced."""
    api_version = body["apiVersion"]
    kind = body["kind"]
    metadata = body["metadata"]
    resource = BUILT_IN.get((api_version, kind)) or Resource(api_version, kind, "", namespaced=True)
    return resource.named(metadata["name"], metadata.get("namespace") or namespace)


def _check_wait_for(rules: Sequence[WaitFor], refs: Sequence[Ref]) -> None:
    for index, rule in enumerate(rules):
        if not any(map(rule.covers, refs)):
            raise Failure(f"wait_for[{index}] names none of the manifests' objects; check its kind and name")


def _prune_when_ready(
    context: Context, manifest_set: ManifestSet, sync: SetSync, before_pruning: Callable[[], None]
) -> None:
    """Prune only once the new pods are ready, since the old ones may need what was dropped."""

    def wait(outcomes: Sequence[Outcome]) -> dict[Ref, Object | None]:
        awaited = [each for each in outcomes if manifest_set.awaits(each.ref)]
        return wait_until_ready(context, awaited, manifest_set.timeout, manifest_set.label, manifest_set.wait_for)

    sync.runs.record({each.ref: each.after for each in sync.outcomes})
    if context.report.error:
        return
    if (seen := wait(sync.outcomes)) and not context.check_mode:
        sync.runs.record(seen)
        if not context.report.error:
            sync.check_not_overtaken()
        elif left := sync.awaiting_pruning():
            without_rules = " and no wait_for" if manifest_set.wait_for else ""
            context.report.fail(
                f"{listed(left)}: not pruned until the wait has succeeded. If a new object needs the port or the claim "
                f"of an old one, one run with wait: false{without_rules} prunes it"
            )
    if sync.has_something_to_prune:
        before_pruning()
    if rolling := sync.prune():
        wait(rolling)


def _parse_each(params: Params, option: str, parse: Callable[[Mapping[str, Any]], Parsed]) -> list[Parsed]:
    parsed = []
    for index, entry in enumerate(params[option]):
        with about(f"{option}[{index}]"):
            parsed.append(parse(entry))
    return parsed


def _check_options(params: Params) -> None:
    if params["name"]:
        names.SHORT_NAME.check(params["name"], "the name")
    for option in ("chart", "prune"):
        if params[option] and not params["name"]:
            raise Failure(f"{option} needs name")
    for option in ("chart", "prune", "installer_role", "create_namespace"):
        if params[option] and not params["namespace"]:
            raise Failure(f"{option} needs namespace")
    for option in ("chart", "installer_role", "recreate", "take_over_from", "run_jobs_once"):
        if params[option] and params["patch"]:
            raise Failure(f"patch creates, takes over and deletes nothing, so it cannot go with {option}")
    if params["append"] and not params["patch"]:
        raise Failure("append needs patch")
    if not _has_work(params):
        raise Failure("there is nothing to do: set installer_role, manifests, src or chart")


def _has_work(params: Params) -> bool:
    if params["installer_role"] or params["chart"] or params["manifests"] is not None or params["src"] is not None:
        return True
    # A pruned set whose manifests were forgotten must not be taken for an empty one.
    return bool(params["state"] != "present" if params["prune"] else params["create_namespace"])


def _installer(namespace: str, role: str) -> list[Manifest]:
    binding = {
        **BUILT_IN[f"{RBAC}/v1", "ClusterRoleBinding"]
        .named(f"system:openshift:operator:{namespace}-installer")
        .blank(),
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": names.ANY_NAME.check(role, "installer_role")},
        "subjects": [{"kind": "ServiceAccount", "name": _ACCOUNT, "namespace": namespace}],
    }
    account = SERVICE_ACCOUNT.named(_ACCOUNT, namespace).blank()
    return [Manifest(body, "installer_role", is_always_own=True) for body in (account, binding)]


def _rules(**more: Mapping[str, Any]) -> dict[str, Any]:
    about_objects = {"kind": {"type": "str", "required": True}, "name": {"type": "str"}}
    return {"type": "list", "elements": "dict", "default": [], "options": {**about_objects, **more}}


OPERATION = Operation(
    SetSpec.parse_and_run,
    {
        "name": {"type": "str"},
        "installer_role": {"type": "str"},
        "manifests": {"type": "raw"},
        "src": {"type": "raw"},
        "template_vars": {"type": "dict"},
        "chart": {"type": "dict", "options": CHART_OPTIONS},
        "delete_secrets": {"type": "bool", "default": False},
        "delete_hooks": {"type": "bool", "default": True},
        "_archive": {"type": "raw"},
        "prune": {"type": "bool", "default": False},
        "recreate": {"type": "bool", "default": False},
        "patch": {"type": "bool", "default": False},
        "append": {"type": "bool"},
        "take_over_from": {"type": "list", "elements": "str", "default": []},
        "ignore": _rules(fields={"type": "list", "elements": "str", "required": True}),
        "wait_for": _rules(condition={"type": "str"}, path={"type": "str"}, value={"type": "raw"}),
        "run_jobs_once": {"type": "bool", "default": False},
        "restart_on_change": {"type": "bool", "default": False},
        "management_state": {"type": "str"},
        "state": {"type": "str", "choices": ["present", "absent", "withdrawn"], "default": "present"},
        **options.AFTER,
        **options.OPTIONAL_NAMESPACE,
        **options.WAIT,
    },
    withheld=("manifests", "src", "template_vars", "wait_for"),
    degraded_condition="BackingResourceControllerDegraded",
)


def _credentials(stored: Stored, item: Params) -> list[Credential]:
    """Return the key of a TLS Secret, and else the values of a chart's Secret or of a manifest."""
    if dig(stored.live, "type") == RECORD_TYPE:
        return []
    if supplied := supplied_credentials(stored):
        return supplied
    if not item.get("chart"):
        reason = "it is in a manifest, which records no age; move it to a value field of generated_secrets"
        return [Credential(key, why_not_rotated=reason, is_literal=True) for key in stored.data]
    reason = "its chart drew it, or has it from its values; give another through values_from"
    # One that was taken over has no marks until its first write, and any of its values may have been drawn.
    drawn = stored.generated_at if stored.given_keys else stored.data
    return [
        Credential(
            key,
            since=stored.made_at(key),
            note="from its chart",
            why_not_rotated=reason,
            is_ageless=key not in drawn and not _CREDENTIALS_KEY.search(key),
            may_be_copy=key not in drawn,
        )
        for key in stored.given_keys or stored.data
    ]


def _backup_policies(item: Params) -> list[BackupPolicy]:
    # Only a render tells whether an upgrade is due, so with `renew` any run may replace a password.
    may_renew = item["chart"]["on_random"] == "renew"
    return [
        ChartBackupPolicy(
            [chart_record_of(item)], records=[chart_record_of(item)], is_due=lambda _stored, _before: may_renew
        )
    ]


FEATURE = Feature(
    role="installer",
    module="backing_resources",
    operation=OPERATION,
    spec=SetSpec,
    backup_policies=_backup_policies,
    backed_up_only_with="chart",
    credentials=_credentials,
    role_defaults=lambda item: {"create_namespace": bool(item.get("namespace"))},
    teardown={"state": "withdrawn"},
    teardown_with_secrets={"delete_secrets": True},
    teardown_without_hooks={"delete_hooks": False},
    applies_sets=True,
    published=("management_state", "chart_versions"),
)


def _workload_defaults(item: Params) -> Params:
    creates = not boolean(item.get("patch"), strict=False)
    return {**FEATURE.role_defaults(item), "restart_on_change": True, "run_jobs_once": creates, "wait": True}


WORKLOADS = replace(FEATURE, role="workloads", role_defaults=_workload_defaults, named_apart_from=FEATURE.role)
