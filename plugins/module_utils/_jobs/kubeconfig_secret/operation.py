"""A Secret that gives a controller access to a cluster."""

from __future__ import annotations

from ..._failure import about
from ..._input import addresses, names, pem
from ..._objects.metadata import digest, is_being_deleted
from ..._objects.resources import SECRET, Ref
from ..._secrets.discard import discard
from ..._task.context import Task
from ..._task.operation import Operation, Params
from ..._write.read import read
from .. import options
from ..job import Footprint
from . import account, control_plane, from_certificate
from .formats import DATA_KEYS, FORMATS
from .from_account import FromAccount
from .storing import KEEPER
from .target import target_of


def check(params: Params) -> Footprint:
    ref = secret_of(params)
    names.LABEL_VALUE.check(params["organization"] or "", "the organization")
    if params["service_account"] is None:
        return Footprint(
            [ref], from_certificate.settings_of(params, ref).source.refs if params["state"] == "present" else ()
        )
    wanted = account.account_of(params, ref)
    if params["server"]:
        addresses.https_url(params["server"])
    if params["server_ca"]:
        with about("server_ca"):
            pem.clean_certificates(params["server_ca"])
    return Footprint([ref], shares=[digest([wanted.connection, wanted.ref.identity])])


def run(params: Params, task: Task) -> None:
    credential = "certificate" if params["service_account"] is None else "token"
    task.report.values.update(pending=False, expiring=False, not_after=None, credential=credential)
    ref = secret_of(params)
    wanted = None if params["service_account"] is None else account.account_of(params, ref)
    if params["state"] == "absent" or (task.owner and is_being_deleted(task.owner.live)):
        _remove(task, ref, wanted)
        return
    check(params)
    options.reveal(params, task, (), {})
    if wanted:
        FromAccount(params, task, ref, wanted).provide()
    else:
        from_certificate.provide(params, task, ref)


def _remove(task: Task, ref: Ref, wanted: account.Account | None) -> None:
    """The Secret goes last, so that it is never gone while its token still works."""
    live = read(task, ref)
    if wanted:
        with target_of(task, account.at_home(wanted, task, live)) as target:
            target.revoke_all()
        task.report.stop_if_failed()
    if control_plane.is_adopted(live):
        control_plane.leave(task, ref, live, "kept")
    else:
        discard(task, ref.name, KEEPER, lambda stored: set(DATA_KEYS) - stored.write_once_keys)


def secret_of(params: Params) -> Ref:
    name = names.NAME.check(params["name"], "the name")
    secret_name = names.NAME.check(params["secret_name"] or f"{name}-kubeconfig", "secret_name")
    return SECRET.named(secret_name, params["namespace"] or name)


OPERATION = Operation(
    run,
    {
        "name": {"type": "str", "required": True},
        "server": {"type": "str"},
        "organization": {"type": "str"},
        "secret_name": {"type": "str", "no_log": False},
        "cert_secret": {
            "type": "dict",
            "no_log": False,
            "options": {"name": {"type": "str"}, "selector": {"type": "raw"}, "namespace": {"type": "str"}},
        },
        "service_account": {"type": "dict", "options": account.OPTIONS},
        "server_ca": {"type": "str"},
        "cert_timeout": {"type": "float", "default": 5},
        "on_missing_cert": {"type": "str", "choices": ["fail", "pending"], "default": "fail"},
        "expiry_warning_days": {"type": "int", "default": 30},
        "format": {"type": "str", "choices": list(FORMATS), "default": "giantswarm"},
        **options.OPTIONAL_NAMESPACE,
        **options.REVEAL,
        **options.STATE,
    },
    namespace_fallback="name",
)
