"""Explains a port that is listed twice, which server-side apply refuses as an internal error."""

from __future__ import annotations

from collections.abc import Iterator

from ..._objects.metadata import dig

_TEMPLATE = ("spec", "template", "spec")
# Only in these kinds is it certain that number and protocol are the list's key. A custom resource may allow repeats.
_POD_SPECS: dict[tuple[str, str], tuple[str, ...]] = {
    ("v1", "Pod"): ("spec",),
    ("v1", "PodTemplate"): ("template", "spec"),
    ("v1", "ReplicationController"): _TEMPLATE,
    **{("apps/v1", kind): _TEMPLATE for kind in ("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet")},
    ("batch/v1", "Job"): _TEMPLATE,
    ("batch/v1", "CronJob"): ("spec", "jobTemplate", *_TEMPLATE),
}


def repeated_ports(body: object) -> Iterator[str]:
    """Return a message for each entry that repeats an earlier one's number and protocol."""
    kind = str(dig(body, "apiVersion")), str(dig(body, "kind"))
    if kind == ("v1", "Service"):
        yield from _repeats(dig(body, "spec", "ports"), "port", "it")
    elif kind in _POD_SPECS:
        for section in "initContainers", "containers":
            containers = dig(body, *_POD_SPECS[kind], section)
            for container in containers if isinstance(containers, list) else ():
                yield from _repeats(dig(container, "ports"), "containerPort", f"its container {dig(container, 'name')}")


def _repeats(ports: object, number_field: str, holder: str) -> Iterator[str]:
    entries: dict[str, str] = {}
    for index, port in enumerate(ports if isinstance(ports, list) else ()):
        if not isinstance(number := dig(port, number_field), int):
            continue
        key = f"{number}/{port.get('protocol') or 'TCP'}"
        entry = f"ports[{index}] ({port.get('name') or 'unnamed'})"
        if key in entries:
            yield (
                f"{holder} has the port {key} twice, as {entries[key]} and {entry}, and server-side apply allows one "
                "entry for each port; keep one, and use its name or number wherever the other is referred to"
            )
        entries.setdefault(key, entry)
