"""Turns `manifests` and the files of `src` into single objects, going on past errors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .._engine.manifest import Manifest
from .._engine.operation import Params
from .._engine.report import Report
from .._failure import Failure
from .._input import limits
from .._input.documents import check_depth, load_all


def load_manifests(params: Params, report: Report) -> list[Manifest]:
    manifests: list[Manifest] = []
    for origin, content in _sources(params, report):
        try:
            if isinstance(content, str):
                if params["prune"] and not content.strip() and not origin.endswith(".j2"):
                    raise Failure("it is empty, as a failed download is; to prune what it held, remove it")
                documents = load_all(content)
            else:
                check_depth(documents := [content])
        except Failure as failure:
            report.fail(f"{origin}: {failure}")
            continue
        manifests += (Manifest(body, origin) for body in _objects(documents))
        if len(manifests) > limits.MAX_OBJECTS:
            raise Failure(f"{origin}: the task has more than the limit of {limits.MAX_OBJECTS:,} objects")
    return manifests


def _sources(params: Params, report: Report) -> Iterator[tuple[str, Any]]:
    inline = params["manifests"]
    for index, content in enumerate(inline if isinstance(inline, list) else [] if inline is None else [inline]):
        yield f"manifests[{index}]", content or ""
    # The action plugin has read and rendered these on the controller.
    for file in params["src"] or ():
        if "error" in file:
            report.fail(f"{file['path']}: {file['error']}")
        else:
            yield file["path"], file["text"]


def _objects(documents: list[Any]) -> Iterator[Any]:
    for document in documents:
        if isinstance(document, list):
            yield from _objects(document)
        elif _is_list_kind(document):
            # The items of a typed list, such as a SecretList, do not say what they are.
            implied = {"apiVersion": document.get("apiVersion"), "kind": document["kind"][: -len("List")] or None}
            items = document["items"] or ()
            yield from _objects([{**implied, **item} if isinstance(item, dict) else item for item in items])
        elif document not in (None, {}):
            yield document


def _is_list_kind(document: object) -> bool:
    if not (isinstance(document, dict) and isinstance(document.get("items", ""), (list, type(None)))):
        return False
    return isinstance(document.get("kind"), str) and document["kind"].endswith("List")
