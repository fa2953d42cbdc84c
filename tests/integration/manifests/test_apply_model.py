"""The model that the unit tests of the comparison trust does what the API server does."""

import uuid

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.support.apply_model import ITEM, LIST_KEYS, SPECS, Model, content
from tests.support.objects import crd
from tools.cluster.waiting import wait_until

pytestmark = pytest.mark.exhaustive

TEXT = {"type": "string"}
MAP = {"type": "object", "additionalProperties": TEXT}


def keyed_list(field, **properties):
    keys = LIST_KEYS[field]
    items = {"type": "object", "required": keys[:1], "properties": properties}
    # The server leaves a null where it has emptied a list in which someone else owned a field.
    array = {"type": "array", "nullable": True, "items": items}
    return {**array, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": keys}


FIELDS = {
    "containers": keyed_list(
        "containers",
        name=TEXT,
        image=TEXT,
        args={"type": "array", "items": TEXT},
        env=keyed_list("env", name=TEXT, value=TEXT),
        ports=keyed_list("ports", port={"type": "integer"}, protocol={**TEXT, "default": "TCP"}, label=TEXT),
    ),
    "labels": MAP,
    "selector": {**MAP, "x-kubernetes-map-type": "atomic"},
    "tags": {"type": "array", "x-kubernetes-list-type": "set", "items": TEXT},
}


def without_nulls(leaves):
    return {path: value for path, value in leaves.items() if value is not None or path[-1] == ITEM}


def test_the_model_agrees_with_the_server(kube):
    group = f"{kube.namespace}.example"
    definition = crd("Model", group)
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": FIELDS}}}
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema
    kube.add(definition)
    collection = f"/apis/{group}/v1/namespaces/{kube.namespace}/models"
    wait_until(lambda: kube.request("GET", collection, absent_is_fine=True), "the kind to be served")

    @settings(max_examples=200, phases=[Phase.generate])
    @given(SPECS, SPECS, SPECS, st.booleans())
    def agrees(old, theirs, new, is_patched):
        model, name = Model(), uuid.uuid4().hex
        path = f"{collection}/{name}"

        def apply(manager, spec):
            model.apply(manager, spec)
            body = {"apiVersion": f"{group}/v1", "kind": "Model", "metadata": {"name": name}, "spec": spec}
            url = f"{path}?fieldManager={manager}&force=true"
            live = kube.request("PATCH", url, body, "application/apply-patch+yaml")
            assert without_nulls(content(live["spec"])) == content(model.spec)

        apply("us", old)
        if is_patched:
            model.add_beyond("them", theirs)
            kube.request("PATCH", f"{path}?fieldManager=them", {"spec": model.spec}, "application/merge-patch+json")
        else:
            apply("them", theirs)
        apply("us", new)

    agrees()
