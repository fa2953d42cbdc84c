"""The role `cluster_access`: a Secret that gives a controller access to a cluster."""

from __future__ import annotations

from collections.abc import Iterator

from ..._failure import about
from ..._input import addresses, names, pem, times
from ..._objects.metadata import digest, is_being_deleted
from ..._objects.resources import SECRET, Ref
from ..._objects.stored import Stored
from ..._secrets.discard import discard
from ..._task.context import Task
from ..._task.operation import Operation, Params
from ..._write.read import read
from .. import options
from ..credential import Credential
from ..job import Footprint, Job, ReportEntry
from . import account, from_certificate
from .formats import DATA_KEYS, FORMATS, stored_login
from .from_account import FromAccount
from .storing import MODULE, is_adopted, leave_adopted
from .target import target_of

_CONTENT = ("name", "server", "server_ca", "server_proxy", "organization", "format", "cert_secret", "service_account")


def check(params: Params) -> Footprint:
    ref = secret_of(params)
    options.rotate_before(params)
    addresses.proxy_url(params["server_proxy"])
    names.LABEL_VALUE.check(params["organization"] or "", "the organization")
    if params["service_account"] is None:
        if params["state"] == "absent":
            return Footprint([ref])
        _, source = from_certificate.server_and_source(params, ref)
        return Footprint([ref], source.refs)
    wanted = account.account_of(params, ref)
    if params["server"]:
        addresses.https_url(params["server"])
    if params["server_ca"]:
        with about("server_ca"):
            pem.clean_certificates(params["server_ca"])
    rights = None if wanted.is_named or params["state"] == "absent" else wanted.rights
    if wanted.connection is None:
        return Footprint([ref], [wanted.ref], rights=rights)
    return Footprint([ref], shares=[digest([wanted.connection, wanted.ref.identity])], rights=rights)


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
    """Revoke any token, and delete the Secret last, so that it is never gone while its token still works."""
    live = read(task, ref)
    if wanted:
        with target_of(task, account.at_home(wanted, task, live)) as target:
            target.revoke_all()
        task.report.stop_if_failed()
    if is_adopted(live):
        leave_adopted(task, ref, live, "kept")
    else:
        discard(task, ref.name, MODULE, lambda stored: set(DATA_KEYS) - stored.write_once_keys)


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
        "server_proxy": {"type": "str"},
        "cert_timeout": {"type": "float", "default": 5},
        "on_missing_cert": {"type": "str", "choices": ["fail", "pending"], "default": "fail"},
        "expiry_warning_days": {"type": "int", "default": 30},
        "format": {"type": "str", "choices": list(FORMATS), "default": "giantswarm"},
        **options.ROTATE_BEFORE,
        **options.OPTIONAL_NAMESPACE,
        **options.REVEAL,
        **options.STATE,
    },
    namespace_fallback="name",
)


def _credentials(stored: Stored, _item: Params) -> list[Credential]:
    login = stored_login(stored.data)
    claims = account.claims_of(login.token)
    since, expires = pem.validity(login.certificate)[0] if login.certificate else (claims.issued, claims.expires)
    is_expiring = bool(since and expires and times.is_in_last_third(since, expires))
    recorded = account.login_since(stored.live)
    credential = Credential(login.key, None, recorded or since, expires, is_expiring=is_expiring)
    if not login.token:
        return [credential._replace(why_it_stays="its certificate is from cert_secret; have that issued again")]
    rotation = account.TokenGeneration.of(claims.anchor_name).rotation
    return [credential._replace(rotation=rotation, is_age_certain=bool(recorded))]


def _concerns(entry: ReportEntry) -> Iterator[str]:
    if entry.get("pending"):
        yield f"{entry['name']} is waiting for its certificate"
    if entry.get("expiring"):
        yield f"{entry['name']} has a {entry['credential']} that expires at {entry['not_after']}"


JOB = Job(
    role="cluster_access",
    module="kubeconfig_secret",
    operation=OPERATION,
    check=check,
    wants=lambda item, _ref: [options.metadata_in(item), *(item[name] for name in _CONTENT)],
    keeps=None,
    renews=lambda item: [secret_of(item)],
    credentials=_credentials,
    role_defaults=lambda _item: {"on_missing_cert": "pending"},
    published=("pending", "expiring", "not_after", "credential"),
    concerns=_concerns,
)
