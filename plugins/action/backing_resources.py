"""Reads and renders the files of backing_resources on the controller."""

from __future__ import annotations

from ..module_utils._features.backing_resources.feature import FEATURE
from ..module_utils._features.charts.options import is_local
from ..module_utils._input.failure import Failure, about
from ..module_utils._write.context import Params
from ..plugin_utils._action import OperationAction
from ..plugin_utils._feature_action import FeatureAction
from ..plugin_utils._source_files import SourceFiles


class ActionModule(FeatureAction):
    feature = FEATURE

    @staticmethod
    def complete_arguments(action: OperationAction, arguments: Params) -> Params:
        if arguments.get("src") is None and arguments.get("chart") is None:
            return arguments
        params = FEATURE.operation.validate(arguments)
        namespace = {"target_namespace": params["namespace"]} if params["namespace"] else {}
        files = SourceFiles(action, {**namespace, **(params["template_vars"] or {})})
        sources = {} if params["src"] is None else {"src": files.read(params["src"])}
        chart = _chart(files, params) if params["chart"] else {}
        prune = {"prune": True} if params["chart"] and arguments.get("prune") is None else {}
        return {**arguments, **sources, **chart, **prune, "template_vars": None}


def _chart(files: SourceFiles, params: Params) -> Params:
    """Return the options with the chart's files. Its removal goes by the stored revision, and needs none."""
    from ..plugin_utils._chart_archive import packed_chart

    chart = {name: value for name, value in params["chart"].items() if value is not None}
    if params["state"] != "present":
        return {"chart": {name: chart[name] for name in ("ref", "release", "hooks") if name in chart}}
    found: Params = {"chart": {**chart, "values_files": files.read_values(chart.get("values_files") or [])}}
    if is_local(params["chart"]):
        with about(f"chart: {chart['ref']}"):
            try:
                found["_archive"] = packed_chart(files.find(chart["ref"]))
            except OSError as error:
                raise Failure(error.strerror) from None
    return found
