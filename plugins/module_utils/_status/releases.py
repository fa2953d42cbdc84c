"""The module `import_releases`: the Helm releases that a cluster has, each as the options of an item that adopts it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .._client.errors import unless_forbidden
from .._client.progress import in_parallel
from .._features.charts.helm import Archive, helm_for
from .._features.charts.history import History, Revision
from .._features.charts.options import OPTIONS, Chart, chart_of
from .._features.charts.record import Record
from .._input import names
from .._input.arguments import validated
from .._input.failure import Failure
from .._objects.marks import RECORD_TYPE
from .._objects.mask import credentials_in
from .._objects.resources import CONFIG_MAP, NAMESPACE, SECRET, Object, dig, labels_of
from .._write.context import Context, Operation, Params
from .._write.report import SECRETS, Report
from .release_values import split_values

_HELMS = "owner=helm"
_HELM_SECONDS = 60
# Controllers that put a mark on each object, or on the chart.
_MARKS = {"helm.toolkit.fluxcd.io/name": "Flux", "fleet.cattle.io/bundle-id": "Fleet"}

FoundRelease = dict[str, Any]


def run(params: Params, context: Context) -> None:
    """Return each release's `namespace` and `name`, with why it is `left_out`, or else its item and its values."""
    records = _records(context, params["_namespaces"])
    releases = []
    managed = _of_helm_charts(context)
    for (namespace, name), record in records.items():
        owner = next(
            (f"the {each['kind']} {each['name']}" for each in dig(record, "metadata", "ownerReferences") or ()), None
        )
        releases.append({"namespace": namespace, "name": name, "manager": owner or managed.get((namespace, name))})
    context.report.values[SECRETS] = in_parallel(lambda each: _described(context, each), releases)


def _records(context: Context, namespaces: Sequence[str]) -> dict[tuple[str, str], Object]:
    """Return the metadata of one record of each release, by its namespace and its name."""
    found = None
    if not namespaces:
        with unless_forbidden():
            found = _records_in(context, None)
    if found is None:
        found = []
        for namespace in namespaces or sorted(
            NAMESPACE.ref_of(each).name for each in context.api.select(NAMESPACE, None)
        ):
            try:
                found += _records_in(context, names.NAMESPACE.check(namespace, "its name"))
            except Failure as failure:
                context.report.fail(f"the namespace {namespace} was left out: {failure}")
    return dict(sorted({_place_of(each): each for each in found}.items()))


def _records_in(context: Context, namespace: str | None) -> list[Object]:
    found = context.api.select(SECRET, namespace, _HELMS, metadata_only=True)
    if namespace and not found and context.api.lacks_namespace(namespace):
        raise Failure("it does not exist")
    with unless_forbidden():
        for place in sorted(set(map(_place_of, context.api.select(CONFIG_MAP, namespace, _HELMS, metadata_only=True)))):
            context.report.fail(
                f"{'/'.join(place)} was left out: Helm keeps it in ConfigMaps, and only Secrets are supported"
            )
    return [each for each in found if "name" in labels_of(each)]


def _place_of(record: Object) -> tuple[str, str]:
    return record["metadata"]["namespace"], labels_of(record).get("name", "")


def _of_helm_charts(context: Context) -> dict[tuple[str, str], str]:
    """Return the releases of k3s's and RKE2's controller. Only its HelmChart objects tell those."""
    found = []
    with unless_forbidden():
        resource = context.api.discovery.find("helm.cattle.io/v1", "HelmChart")
        found = context.api.select(resource, None) if resource else []
    return {
        (
            dig(each, "spec", "targetNamespace") or each["metadata"]["namespace"],
            each["metadata"]["name"],
        ): "a HelmChart of k3s"
        for each in found
    }


def _described(context: Context, release: FoundRelease) -> FoundRelease:
    context = replace(context, namespace=release["namespace"], report=Report())
    try:
        history = History(context, release["name"])
        if not (newest := history.newest) or newest.status == "uninstalled":
            return {**release, "left_out": "it has been uninstalled"}
        if manager := release["manager"] or _controller_of(newest):
            return {**release, "left_out": f"{manager} manages it"}
        if release["name"] in context.session.once(f"releases in {context.namespace}", lambda: _ours(context)):
            return {**release, "left_out": "an item has it already"}
        if newest.status != "deployed":
            raise Failure(f"its revision {newest.number} is {newest.status}; mend that with Helm, and import again")
        return {**release, **_item_for(context, release["name"], newest)}
    except Failure as failure:
        return {**release, "left_out": context.report.error or str(failure), "has_failed": True}


def _controller_of(revision: Revision) -> str | None:
    marks = {*(dig(revision.content, "chart", "metadata", "annotations") or ())}
    marks.update(key for obj in revision.objects for key in labels_of(obj.body))
    return next((controller for mark, controller in _MARKS.items() if mark in marks), None)


def _ours(context: Context) -> set[str]:
    """Return the names of the namespace's releases that an item has installed or adopted."""
    found = context.api.select(SECRET, context.namespace, fields=f"type={RECORD_TYPE}", metadata_only=True)
    attempts = (Record(context, SECRET.ref_of(each)).attempt for each in found)
    return {attempt.release for attempt in attempts if attempt}


def _item_for(context: Context, release: str, revision: Revision) -> FoundRelease:
    # A release's name may have dots, and an item's may not.
    name = release if names.SHORT_NAME.accepts(release) else re.sub(r"[^a-z0-9]+", "-", release)
    if {f"{name}-chart", f"{name}-applyset"} & {obj.body["metadata"]["name"] for obj in revision.objects}:
        # The item's records need those names.
        name += "-release"
    options = {
        "ref": revision.chart_name,
        "version": revision.chart_version,
        **({} if name == release else {"release": release}),
    }
    item = {"name": name, "namespace": context.namespace}

    def chart_with(more: Mapping[str, str]) -> Chart:
        return chart_of({**item, "chart": validated(OPTIONS, {**options, **more})})

    for repo in _repos(context, chart_with({})):
        # Another repository may have another chart of this name and version, and adopting that would be an upgrade.
        with suppress(Failure), helm_for(context, chart_with({"repo": repo}), _HELM_SECONDS) as helm:
            if Archive(helm.pull()).is_chart_of(revision.content):
                options["repo"] = repo
                break
    in_secrets = [value for obj in revision.objects if obj.is_secret for value in credentials_in(obj.body).values()]
    values, credentials = split_values(revision.values, in_secrets)
    return {"item": {**item, "chart": options}, "values": values, "credentials": credentials}


def _repos(context: Context, chart: Chart) -> list[str]:
    """Return the user's repositories that may have the chart. Without Helm there is none."""
    with suppress(Failure, ValueError), helm_for(context, chart, _HELM_SECONDS) as helm:
        return helm.repos_with_the_chart()
    return []


OPERATION = Operation(run, {"_namespaces": {"type": "list", "elements": "str", "default": []}}, common_options={})
