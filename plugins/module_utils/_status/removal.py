"""Removes orphans, each as `teardown` would have removed its item, under the same guards."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._client.api import selector
from .._features.all_features import BY_ROLE
from .._features.certificate_authority.spec import MODULE as AUTHORITIES
from .._features.kubeconfig_secret import account
from .._features.kubeconfig_secret.formats import MODULE as KUBECONFIGS
from .._features.node_ca_daemonset import SET_PREFIX as NODE_CA_SETS
from .._features.node_key_secret.feature import MODULE as NODE_KEYS
from .._input.failure import Failure, as_failure
from .._input.text import listed
from .._manifests.remove import ToRemove, remove_objects
from .._manifests.sets import ManifestSet, projects_of_set
from .._objects.marks import CA_LABEL, DECLARED, KEEPER, PART_OF, TOKEN_HOME, TOKEN_OF
from .._objects.resources import CONFIG_MAP, DAEMON_SET, SECRET, Object, Ref, annotations_of, dig, labels_of
from .._objects.stored import Stored, project_labels, without_labels
from .._secrets.followers import check_has_no_followers, read_followers_record
from .._secrets.keep import discarding, secret_removal
from .._write.change import Removal, Update, run_all, run_or_stop
from .._write.context import Context, Params, Removals
from .._write.guards import Act
from .._write.other_items import OtherItems
from .._write.read import read, read_all
from .._write.report import Outcome, Report
from .orphans import Orphan, OrphanSearch

# By role, the options that turn an item into its removal. A role that teardown leaves out has none.
RemovalOptions = Mapping[str, Params]


def check_none_is_needed(search: OrphanSearch, orphans: Sequence[Orphan], options: RemovalOptions) -> None:
    """Raise Failure if an item needs what would be deleted, or may declare it."""
    items = OtherItems(lambda: search.footprints)
    for orphan in orphans:
        if orphan.applied and search.uncertain_sets:
            raise Failure(
                f"{listed(search.uncertain_sets)} may take over an object of {orphan.name}; run site first. If that "
                "item uses a report, declare the manifests that are to go with state: withdrawn, and run site"
            )
        staying = [ref for ref, live in orphan.kept.items() if _stays(live, options)]
        for ref in (ref for ref in orphan.objects if ref not in staying):
            if item := items.item_that_needs(ref):
                raise Failure(f"{orphan.name} has {ref}, which {item} needs; declare it, or drop that reference")


def remove_orphans(context: Context, search: OrphanSearch, orphans: Sequence[Orphan], options: RemovalOptions) -> None:
    """Remove each, and take the project's label from what stays. An orphan that fails holds up no other."""
    context = replace(context, is_teardown=True, other_items=OtherItems(lambda: search.footprints))
    for orphan in orphans:
        own = replace(context, namespace=orphan.name.namespace, report=Report(), removals=Removals())
        objects = {**orphan.objects, **orphan.applyset}
        try:
            if _projects_of(orphan) <= {context.project_label}:
                _check_none_has_followers(own, orphan, options)
                _free_from_owners(own, search, orphan)
                _remove_applied(own, orphan, options)
                for ref, live in sorted(orphan.kept.items(), key=lambda each: CA_LABEL not in labels_of(each[1])):
                    _remove_kept(replace(own, namespace=ref.namespace or ""), ref, live, options)
            own.report.stop_if_failed()
            _take_the_label(own, [*objects, *filter(None, [orphan.chart])])
        except Exception as error:
            own.report.fail(as_failure(error))
        context.report.absorb(own.report, "")


def _projects_of(orphan: Orphan) -> set[str]:
    """Return the labels of all projects that have the same item."""
    applied = (
        projects_of_set(ManifestSet(name), live)
        for name, objects in orphan.applied.items()
        for live in objects.values()
    )
    return set[str]().union(*applied, *map(project_labels, [*orphan.kept.values(), *orphan.applyset.values()]))


def _stays(kept: Object, options: RemovalOptions) -> bool:
    """Say whether a teardown leaves this Secret or bundle."""
    keeper = annotations_of(kept).get(KEEPER)
    return keeper == NODE_KEYS or (keeper != KUBECONFIGS and "generated_secrets" not in options)


def _check_none_has_followers(context: Context, orphan: Orphan, options: RemovalOptions) -> None:
    for ref in (ref for ref, live in orphan.kept.items() if ref.resource == SECRET and not _stays(live, options)):
        check_has_no_followers(ref, read_followers_record(context, ref))


def _free_from_owners(context: Context, search: OrphanSearch, orphan: Orphan) -> None:
    """Keep Kubernetes from deleting any Secret or record of ours along with one of the orphan's objects."""
    going = {live["metadata"]["uid"] for applied in orphan.applied.values() for live in applied.values()}

    def staying_owners(live: Object) -> list[Object]:
        return [each for each in dig(live, "metadata", "ownerReferences") or () if each["uid"] not in going]

    def freed(live: Object | None) -> Object | None:
        return live and {**live, "metadata": {**live["metadata"], "ownerReferences": staying_owners(live)}}

    owned = [
        ref
        for ref, live in search.found.items()
        if DECLARED in annotations_of(live) and staying_owners(live) != live["metadata"].get("ownerReferences", [])
    ]
    as_owner = replace(context, take_over=True)
    context.report.record_or_stop(
        run_all([Update(as_owner, *each, freed) for each in read_all(context, owned).items()])
    )


def _remove_applied(context: Context, orphan: Orphan, options: RemovalOptions) -> None:
    namespace, item = orphan.name
    if orphan.applyset or orphan.chart:
        chart = {"chart": {"ref": item}} if orphan.chart else {}
        removal = {"name": item, "namespace": namespace, "prune": True, "run_jobs_once": True, "wait": True, **chart}
        _run(context, "workloads", {**removal, **options["workloads"]})
    for set_name, objects in orphan.applied.items():
        daemon_set = next((ref for ref in objects if ref.resource == DAEMON_SET), None)
        if set_name.startswith(NODE_CA_SETS) and daemon_set:
            config_map = next((ref.name for ref in objects if ref.resource == CONFIG_MAP), None)
            removal = {"name": daemon_set.name, "namespace": daemon_set.namespace, "config_map": config_map}
            _run(context, "registry_trust", {**removal, **options["registry_trust"]})
            continue
        # The rest has been removed with its ApplySet or its chart.
        is_done = set_name == item and bool(orphan.applyset or orphan.chart)
        rest = [ref for ref, live in objects.items() if not (is_done and (orphan.chart or PART_OF in labels_of(live)))]
        remove_objects(context, ManifestSet(set_name), dict.fromkeys(rest, ToRemove(Act.PRUNE)))
        context.report.stop_if_failed()
    if orphan.job_runs:
        run_or_stop(context, Removal(context, orphan.job_runs, read(context, orphan.job_runs)))


def _remove_kept(context: Context, ref: Ref, listed: Object, options: RemovalOptions) -> None:
    keeper = annotations_of(listed).get(KEEPER, "")
    place = {"name": ref.name, "namespace": ref.namespace}
    if keeper == KUBECONFIGS:
        _remove_kubeconfig(context, ref, listed, {**place, "secret_name": ref.name, **options["cluster_access"]})
    elif _stays(listed, options):
        context.report.record([Outcome(ref, "kept")])
    elif ref.resource == CONFIG_MAP:
        run_or_stop(context, Removal(context, ref, read(context, ref), discarding(context), only_if=_has_only_our_keys))
    elif keeper == AUTHORITIES and CA_LABEL not in labels_of(listed):
        _run(context, "certificates", {**place, **options["certificates"]})
    elif keeper:
        run_or_stop(context, secret_removal(context, ref, read(context, ref), keeper, lambda each: each.marked_keys))
    else:
        _run(context, "generated_secrets", {**place, **options["generated_secrets"]})


def _has_only_our_keys(bundle: Object) -> bool:
    return {*bundle.get("data", ()), *bundle.get("binaryData", ())} <= set(Stored(bundle).given_keys)


def _remove_kubeconfig(context: Context, ref: Ref, listed: Object, removal: Params) -> None:
    """Revoke its token and delete it. Only its item says how to reach another cluster, and revoke a token there."""
    if TOKEN_HOME in annotations_of(listed):
        removal = {**removal, "service_account": {"connection": {}, "namespaces": []}}
        params = BY_ROLE["cluster_access"].operation.validate(removal)
        item = account.with_cluster_id(account.account_of(params, ref), context, listed).item
        if not context.api.select(SECRET, None, selector({TOKEN_OF: item}), metadata_only=True):
            raise Failure(f"{ref} has a token of another cluster; to revoke that, declare its item with state: absent")
    _run(context, "cluster_access", removal)


def _run(context: Context, role: str, options: Params) -> None:
    feature = BY_ROLE[role]
    feature.spec(feature.operation.validate(options)).run(context)
    context.report.stop_if_failed()


def _take_the_label(context: Context, refs: Sequence[Ref]) -> None:
    """Take the project's label from the objects that are still there, and report them as kept."""
    reported = {outcome.ref for outcome in context.report.outcomes if outcome.action in ("kept", "deleted")}
    context.api.forget(refs)
    left = {ref: live for ref, live in read_all(context, refs).items() if live}
    context.report.record(Outcome(ref, "kept") for ref in left if ref not in reported)
    # The label is ours, whoever controls the object.
    as_owner = replace(context, take_over=True)
    updates = [
        Update(as_owner, ref, live, lambda each: each and without_labels(each, context.project_labels))
        for ref, live in left.items()
        if context.project_label in labels_of(live)
    ]
    context.report.record(run_all(updates))
