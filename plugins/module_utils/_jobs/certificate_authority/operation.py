"""A CA, its bundles and its certificates. What needs `cryptography.x509` is imported only when it runs."""

from __future__ import annotations

from typing import Any

from ..._secrets.latest import STAGES
from ..._secrets.private_keys import ALGORITHMS
from ..._task.context import Task
from ..._task.operation import Operation, Options, Params
from .. import options
from ..job import Footprint
from .settings import settings_of


def check(params: Params) -> Footprint:
    settings = settings_of(params)
    if settings.is_external:
        return Footprint(settings.outputs, [settings.ref, *settings.restarted])
    return Footprint([settings.ref, *settings.outputs], list(settings.restarted))


def run(params: Params, task: Task) -> None:
    from .converge import Convergence
    from .removal import remove

    settings = settings_of(params)
    if params["state"] == "absent":
        remove(task, settings)
    else:
        Convergence(task, settings).run()


def _texts(**more: Any) -> dict[str, Any]:
    return {"type": "list", "elements": "str", "default": [], **more}


_NAMED: Options = {
    "name": {"type": "str", "required": True},
    "common_name": {"type": "str"},
    "algorithm": {"type": "str", "choices": list(ALGORITHMS), "default": ALGORITHMS[0]},
}
_CERTIFICATE = {
    **_NAMED,
    "namespace": {"type": "str"},
    **{option: _texts() for option in ("services", "dns_names", "ip_addresses", "uris", "organizations")},
    "usages": _texts(choices=["server", "client"], default=["server"]),
    "days": {"type": "int", "default": 365},
    **options.RESTART,
}

OPERATION = Operation(
    run,
    {
        **_NAMED,
        "days": {"type": "int", "default": 3650},
        "bundle_namespaces": _texts(),
        "certificates": {"type": "list", "elements": "dict", "default": [], "options": _CERTIFICATE},
        "rotation": {"type": "int", "default": 0},
        "rotate_until": {"type": "str", "choices": list(STAGES), "default": "trust"},
        "settle": {"type": "int", "default": 600},
        "wait_timeout": options.WAIT["wait_timeout"],
        "external": {"type": "bool", "default": False},
        "fingerprint": {"type": "str"},
        **options.STATE,
    },
)
