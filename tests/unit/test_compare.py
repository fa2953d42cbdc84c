"""Seeded Hypothesis tests of the comparison, against a model that tests/integration holds to the API server."""

from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.module_utils._objects.compare import holds, merge
from plugins.module_utils._objects.fieldsets import owned_by, owned_by_others
from plugins.module_utils._objects.mask import differing_fields
from tests.support.apply_model import ITEM, MAPS, SPECS, Model, content, flatten, is_key

US = "us"
ORDERS = st.lists(st.sampled_from("abcdef"), min_size=1, unique=True)


def applied(spec):
    model = Model()
    model.apply(US, spec)
    return model


def is_converged(spec, live):
    return holds({"spec": spec}, live, owned_by(live, US) or None, owned_by_others(live, US))


def predicted(spec, live, **options):
    return merge({"metadata": {}, "spec": spec}, live, US, **options)["spec"]


def edit_a_declared_field(model, spec, data):
    path = data.draw(st.sampled_from([path for path in flatten({"spec": spec}) if not is_key(path)]))
    value = model.leaves[path]
    if path[-1] == ITEM or path[-1].startswith("v:") or data.draw(st.booleans()):
        model.remove(path)
    else:
        model.edit("editor", path, {list: ["edited"], dict: {"a": "edited"}, str: "edited"}[type(value)])


def containers(names):
    return {"containers": [{"name": name} for name in names]}


def in_order(model, names):
    return {**model.object, "spec": containers(names)}


@given(SPECS, SPECS)
def test_what_others_add_is_no_drift_and_stays_in_its_place(spec, theirs):
    model = applied(spec)
    model.add_beyond("patcher", theirs)
    assert is_converged(spec, model.object)
    assert predicted(spec, model.object) == model.spec


@settings(max_examples=200)
@given(SPECS, SPECS, st.data())
def test_an_edit_or_removal_of_anything_declared_is_drift_and_its_repair_is_predicted(spec, theirs, data):
    model = applied(spec)
    model.add_beyond("patcher", theirs)
    edit_a_declared_field(model, spec, data)
    live = model.object
    assert not is_converged(spec, live)
    model.apply(US, spec)
    assert content(predicted(spec, live, is_reapplied=True)) == content(model.spec)


@settings(max_examples=200)
@given(SPECS, SPECS, SPECS, st.booleans())
def test_a_new_manifest_is_predicted_whatever_others_share_or_have_added(old, theirs, new, is_patched):
    model = applied(old)
    if is_patched:
        model.add_beyond("patcher", theirs)
    else:
        model.apply("applier", theirs)
    live = model.object
    model.apply(US, new)
    assert content(predicted(new, live)) == content(model.spec)


@given(SPECS)
def test_a_value_that_the_server_has_respelt_is_no_drift_and_is_not_predicted_to_change(spec):
    spec["containers"][0]["image"] = "short"
    model = applied(spec)
    model.leaves = {path: "spelt out" if value == "short" else value for path, value in model.leaves.items()}
    assert is_converged(spec, model.object)
    model.edit("editor", ("f:spec", "f:replicas"), 2)
    spec["replicas"] = 1
    assert predicted(spec, model.object, is_reapplied=True) == {**model.spec, "replicas": 1}


@given(MAPS, MAPS)
def test_a_map_whose_every_field_was_taken_is_judged_by_its_values(declared, theirs):
    model = Model()
    model.add_beyond("patcher", {"labels": theirs})
    # In a custom resource the server leaves us the map, which then looks as if we owned it whole.
    model.owned[US] = {("f:spec", "f:labels")}
    assert is_converged({"labels": declared}, model.object) == (declared.items() <= theirs.items())


@given(ORDERS, ORDERS, st.data())
def test_the_order_of_declared_items_counts_and_is_restored_around_other_items(ours, theirs, data):
    spec = containers(ours)
    model = applied(spec)
    model.add_beyond("patcher", containers(theirs))
    before = data.draw(st.permutations([each["name"] for each in model.spec["containers"]]))
    was_in_order = [name for name in before if name in ours] == ours
    assert is_converged(spec, in_order(model, before)) == was_in_order

    after = [each["name"] for each in predicted(spec, in_order(model, before))["containers"]]
    assert [name for name in after if name in ours] == ours
    assert [name for name in after if name not in ours] == [name for name in before if name not in ours]
    assert (after == before) == was_in_order


@given(SPECS, st.data())
def test_a_difference_names_the_item_and_its_field_and_nothing_else(spec, data):
    before = applied(spec).object
    container = data.draw(st.sampled_from(spec["containers"]))
    container["image"] = "new"
    expected = [f"spec.containers[{container['name']}].image"]
    assert differing_fields(before, {**before, "spec": predicted(spec, before)}) == expected


def test_a_revision_that_the_controller_adds_during_a_write_is_no_difference():
    annotations = {"hash.operatorless.k8s/web": "1", "deployment.kubernetes.io/revision": "1"}
    differences = differing_fields({"metadata": {}}, {"metadata": {"annotations": annotations}})
    assert differences == ["metadata.annotations.hash.operatorless.k8s/web"]
