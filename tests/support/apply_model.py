"""A model of server-side apply, as sets of paths, that shares no code with the collection. It ignores order."""

import json

from hypothesis import strategies as st

LIST_KEYS = {"containers": ("name",), "env": ("name",), "ports": ("port", "protocol")}
ITEM = "."

NAMES, VALUES = st.sampled_from("abc"), st.sampled_from("xy")
MAPS = st.dictionaries(NAMES, VALUES, min_size=1)


def _step(item, keys):
    return "k:" + json.dumps({key: {"protocol": "TCP", **item}[key] for key in keys}, separators=(",", ":"))


def _keyed_list(field, required, **optional):
    items = st.fixed_dictionaries(required, optional=optional)
    return st.lists(items, min_size=1, max_size=3, unique_by=lambda item: _step(item, LIST_KEYS[field]))


# `tags` is a set, `args` and `selector` are owned whole, and a port's protocol is a key with a default.
SPECS = st.fixed_dictionaries(
    {
        "containers": _keyed_list(
            "containers",
            {"name": NAMES},
            image=VALUES,
            args=st.lists(VALUES, min_size=1, max_size=2),
            env=_keyed_list("env", {"name": NAMES}, value=VALUES),
            ports=_keyed_list("ports", {"port": st.sampled_from([53, 80])}, protocol=st.just("UDP"), label=VALUES),
        )
    },
    optional={"labels": MAPS, "selector": MAPS, "tags": st.lists(NAMES, min_size=1, unique=True)},
)


def flatten(tree, path=()):
    """Return each leaf's value by its path, in the steps of `managedFields`."""
    leaves = {}
    for field, value in tree.items():
        here = (*path, f"f:{field}")
        if value and field in LIST_KEYS:
            for item in value:
                step = _step(item, LIST_KEYS[field])
                leaves |= {(*here, step, ITEM): None, **flatten(item, (*here, step))}
        elif value and field == "tags":
            leaves |= {(*here, f"v:{json.dumps(tag)}"): tag for tag in value}
        elif value and field in ("spec", "labels"):
            leaves |= flatten(value, here)
        else:
            leaves[here] = value
    return leaves


def is_key(path):
    return len(path) > 1 and path[-2].startswith("k:") and path[-1][2:] in json.loads(path[-2][2:])


def content(spec):
    """Return what is to be compared: no order, and no key apart from its item's step."""
    return {path: value for path, value in flatten({"spec": spec}).items() if not is_key(path)}


def _nest(leaves):
    tree = {}
    for path, value in leaves.items():
        node = tree
        for step in path[:-1]:
            node = node.setdefault(step, {})
        node[path[-1]] = value
    return tree


def _build(node):
    if not isinstance(node, dict) or not all(step == ITEM or ":" in step for step in node):
        return node
    if any(step.startswith("v:") for step in node):
        return list(node.values())
    if any(step.startswith("k:") for step in node):
        return [{**json.loads(step[2:]), **_build(item)} for step, item in node.items()]
    return {step[2:]: _build(value) for step, value in node.items() if step != ITEM}


class Model:
    def __init__(self):
        self.leaves, self.owned = {}, {}

    @property
    def spec(self):
        return _build(_nest(self.leaves)).get("spec", {})

    @property
    def object(self):
        entries = [
            {"manager": manager, "operation": "Apply", "fieldsV1": _nest({path: {} for path in sorted(paths)})}
            for manager, paths in self.owned.items()
            if paths
        ]
        return {"metadata": {"managedFields": entries}, "spec": self.spec}

    def apply(self, manager, spec):
        """Apply with force."""
        declared = flatten({"spec": spec})
        previous = self.owned.pop(manager, set())
        for path in previous.difference(declared, *self.owned.values()):
            self.remove(path)
        for path, value in declared.items():
            self.edit(manager, path, value)
        self.owned[manager] = set(declared)

    def add_beyond(self, manager, spec):
        """Add what `spec` has beyond the object, as a patch does: without owning anything that was there."""
        for path, value in flatten({"spec": spec}).items():
            if path not in self.leaves:
                self.edit(manager, path, value)

    def edit(self, manager, path, value):
        if path not in self.leaves or self.leaves[path] != value:
            self.owned = {name: paths - {path} for name, paths in self.owned.items()}
            self.owned.setdefault(manager, set()).add(path)
            self.leaves[path] = value

    def remove(self, path):
        """Remove a leaf, or an item with all that is in it, whoever owns that."""
        start = path[:-1] if path[-1] == ITEM else path
        self.leaves = {each: value for each, value in self.leaves.items() if each[: len(start)] != start}
        self.owned = {name: paths & self.leaves.keys() for name, paths in self.owned.items()}
