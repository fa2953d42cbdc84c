"""`state: absent` for the modules that keep a Secret."""

from __future__ import annotations

from collections.abc import Callable, Collection

from .._input import names
from .._objects.resources import SECRET, Object, Ref
from .._objects.stored import Stored
from .._task.context import Cluster
from .._write.change import Removal, run_or_stop
from .._write.guards import Act, Threat
from .._write.read import read

OwnKeys = Callable[[Stored], Collection[str]]


def discard(cluster: Cluster, name: str, keeper: str, own_keys: OwnKeys) -> None:
    """Delete a Secret that holds nothing but `own_keys`, or end the task."""
    ref = SECRET.named(names.NAME.check(name, "the Secret's name"), cluster.namespace)
    run_or_stop(cluster, _Discard(cluster, ref, keeper, own_keys))


class _Discard(Removal):
    def __init__(self, cluster: Cluster, ref: Ref, keeper: str, own_keys: OwnKeys) -> None:
        super().__init__(cluster, ref, read(cluster, ref))
        self._keeper = keeper
        self._own_keys = own_keys

    def threat(self, live: Object) -> Threat:
        own_keys = self._own_keys(Stored(live))
        return Threat(Act.DISCARD, self.cluster, self.ref, live, own_keys=own_keys, keeper=self._keeper)
