"""Finds the write-once Secrets that the roles' items name, for backup, restore and release."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from .._client.api import selector
from .._client.connection import CONNECTION_OPTIONS
from .._failure import Failure, about
from .._input import names
from .._jobs.agent_token import operation as agent_token
from .._jobs.generated_secret import operation as generated_secret
from .._jobs.node_key_secret import operation as node_key_secret
from .._jobs.node_key_secret.identities import NodeSet
from .._objects.metadata import MANAGED_BY, MANAGER
from .._objects.resources import SECRET, Object, Ref
from .._secrets.replaced import replaced_name
from .._task.context import Task
from .._task.operation import Operation, Options, Params
from .._write.read import read_all

ITEM_OPTIONS: Options = {
    option: {"type": "list", "elements": "dict", "default": [], "no_log": False}
    for option in ("node_keys", "agent_tokens", "generated_secrets")
}
OUR_SECRETS = selector({MANAGED_BY: MANAGER})


class Named(NamedTuple):
    ref: Ref
    role: Literal["node_key", "agent_token", "generated_secret", "replaced"]
    item: Params

    @property
    def replaced(self) -> Named:
        """The Secret where a rotation saves this one's values, if they were not generated. Few have one."""
        return Named(SECRET.named(replaced_name(self.ref.name), self.ref.namespace), "replaced", self.item)


def node_sets(params: Params) -> list[tuple[NodeSet, Params]]:
    return [(NodeSet.of(item), item) for item in _items(params, "node_keys", node_key_secret.OPERATION)]


def other_secrets(params: Params) -> Iterator[Named]:
    for item in _items(params, "agent_tokens", agent_token.OPERATION):
        yield Named(SECRET.named(agent_token.secret_name(item), item["namespace"]), "agent_token", item)
    for item in _items(params, "generated_secrets", generated_secret.OPERATION):
        yield Named(
            SECRET.named(names.NAME.check(item["name"], "the name"), item["namespace"]), "generated_secret", item
        )


def read_named(params: Params, task: Task) -> list[tuple[Named, Object | None]]:
    """Read them all, with the keys of replicas that were scaled down, or end the task."""
    sets, named = node_sets(params), list(other_secrets(params))
    found = read_all(task, [*(nodes.record for nodes, _ in sets), *(each.ref for each in named)])
    for nodes, item in sets:
        ordinals = sorted({*nodes.ordinals, *nodes.recorded(found[nodes.record]), *nodes.pinned})
        refs = [SECRET.named(nodes.secret_name(ordinal), nodes.namespace) for ordinal in ordinals]
        found.update(read_all(task, refs, selector(nodes.shared_labels)))
        named += (Named(ref, "node_key", item) for ref in refs)
    return [(each, found[each.ref]) for each in named]


def _items(params: Mapping[str, Any], option: str, operation: Operation) -> Iterator[Params]:
    for index, given in enumerate(params[option] or ()):
        with about(f"{option}[{index}]"):
            item = operation.validate(given)
            names.NAMESPACE.check(item["namespace"], "the namespace")
            if any(item.get(name) is not None for name in CONNECTION_OPTIONS):
                raise Failure("it has connection options of its own; give each cluster an inventory host instead")
        if item.get("state") != "absent":
            yield item
