"""A Secret that gives a controller access to a cluster, built from a client certificate."""

from __future__ import annotations

from datetime import datetime, timezone
from typing import NamedTuple

from ..._failure import Failure
from ..._input import addresses, names
from ..._objects.metadata import is_being_deleted
from ..._objects.resources import NAMESPACE, SECRET, Ref
from ..._objects.stored import Stored
from ..._secrets.discard import discard
from ..._secrets.keep import KeptSecret, keep_each
from ..._secrets.values import Fields, Given
from ..._task.context import Task
from ..._task.operation import Operation, Params
from ..._task.report import Outcome
from ..._write.namespace import ensure_namespace
from ..._write.read import is_future_input, read
from .. import options
from ..job import Footprint
from . import control_plane
from .certificate_source import Certificate, CertificateSource
from .formats import DATA_KEYS, FORMATS, Access, Layout, have_same_meaning

_KEEPER = "kubeconfig_secret"


class _Settings(NamedTuple):
    server: str
    organization: str
    source: CertificateSource


def check(params: Params) -> Footprint:
    ref = secret_of(params)
    return Footprint([ref], _settings(params, ref).source.refs if params["state"] == "present" else ())


def run(params: Params, task: Task) -> None:
    ref = secret_of(params)
    task.report.values.update(pending=False, expiring=False, not_after=None)
    if params["state"] == "absent" or (task.owner and is_being_deleted(task.owner.live)):
        _remove(task, ref)
    else:
        _provide(params, task, ref)


def _remove(task: Task, ref: Ref) -> None:
    live = read(task, ref)
    if control_plane.is_adopted(live):
        control_plane.leave(task, ref, live, "kept")
    else:
        discard(task, ref.name, _KEEPER, lambda stored: set(DATA_KEYS) - stored.write_once_keys)


def _provide(params: Params, task: Task, ref: Ref) -> None:
    """Store the Secret, or report that its certificate is not there yet."""
    server, organization, source = _settings(params, ref)
    ensure_namespace(task)
    certificate = source.wait(task.api, 0 if task.check_mode else params["cert_timeout"])
    may_be_pending = params["on_missing_cert"] == "pending"
    if certificate:
        _report_validity(task, source, certificate, params["expiry_warning_days"])
        material = certificate.authority, certificate.chain, certificate.key
    elif _is_assumed(task, source, may_be_pending=may_be_pending):
        material = "", "", ""
    else:
        _report_pending(task, ref, source, must_fail=not may_be_pending)
        return
    layout = FORMATS[params["format"]](Access(params["name"], organization, server, *material))
    _store(task, ref, layout, certificate.not_after if certificate else None)


def _store(task: Task, ref: Ref, layout: Layout, not_after: datetime | None) -> None:
    live = read(task, ref)
    if control_plane.is_adopted(live) and not control_plane.may_replace(task, live, not_after):
        control_plane.leave(task, ref, live, "unchanged")
        return
    secret = KeptSecret(
        ref.name,
        lambda stored: _fields(stored, layout),
        layout.type,
        labels=names.fitting_labels(layout.labels),
        may_change_type=True,
        keeper=_KEEPER,
    )
    keep_each(task, [(secret, live)])


def secret_of(params: Params) -> Ref:
    name = names.NAME.check(params["name"], "the name")
    secret_name = names.NAME.check(params["secret_name"] or f"{name}-kubeconfig", "secret_name")
    return SECRET.named(secret_name, params["namespace"] or name)


def _settings(params: Params, ref: Ref) -> _Settings:
    if not params["server"]:
        raise Failure("server is required, unless state is absent")
    return _Settings(
        addresses.https_url(params["server"]),
        names.LABEL_VALUE.check(params["organization"] or "", "the organization"),
        CertificateSource(params["cert_secret"] or {}, f"{params['name']}-app-operator-api", ref.namespace or ""),
    )


def _is_assumed(task: Task, source: CertificateSource, *, may_be_pending: bool) -> bool:
    """Say whether check mode assumes that the real run will find the certificate, which is missing now."""
    if may_be_pending and not _is_implied_by_earlier_role(task, source):
        return False
    return is_future_input(task, source, source.namespace) or any(map(task.is_planned, source.refs))


def _is_implied_by_earlier_role(task: Task, source: CertificateSource) -> bool:
    """Say whether the certificate or its namespace is planned. A namespace that we make ourselves starts empty."""
    is_planned = any(map(task.is_planned, [NAMESPACE.named(source.namespace), *source.refs]))
    return is_planned and source.namespace not in task.session.ensured


def _fields(stored: Stored, layout: Layout) -> Fields:
    """Return the layout's data. A stored value that means the same stays, and another format's kubeconfig goes."""
    wanted = {key: text.encode() for key, text in layout.data.items()}
    # Giant Swarm's later releases keep a second copy there, which must not go stale.
    if "kubeConfig" in wanted and "value" in stored.data:
        wanted["value"] = wanted["kubeConfig"]
    right = {key: stored.data[key] for key in wanted if have_same_meaning(stored.data.get(key, b""), wanted[key])}
    return {"kubeConfig": None, "value": None, **{key: Given(value) for key, value in {**wanted, **right}.items()}}


def _report_validity(task: Task, source: CertificateSource, certificate: Certificate, warning_days: int) -> None:
    now, report = datetime.now(timezone.utc), task.report
    is_expiring = (certificate.not_after - now).days < warning_days
    report.values.update(expiring=is_expiring, not_after=f"{certificate.not_after:%Y-%m-%dT%H:%M:%SZ}")
    if is_expiring:
        report.warn(f"{source} expires on {certificate.not_after:%Y-%m-%d}; renew it")
    if certificate.not_before > now:
        report.warn(f"{source} is not valid before {certificate.not_before:%Y-%m-%dT%H:%M:%SZ}")


def _report_pending(task: Task, ref: Ref, source: CertificateSource, *, must_fail: bool) -> None:
    report = task.report
    exists = read(task, ref) is not None
    report.record([Outcome(ref, "unchanged")] if exists else [])
    message = f"{source} is missing or empty, so {ref} {'stays as it is' if exists else 'was not created'}"
    report.values["pending"] = True
    report.set_condition("Ready", "Pending", message, status=False)
    if must_fail:
        raise Failure(f"{message}; issue the certificate, raise cert_timeout, or set on_missing_cert: pending")
    report.warn(message)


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
        "cert_timeout": {"type": "float", "default": 5},
        "on_missing_cert": {"type": "str", "choices": ["fail", "pending"], "default": "fail"},
        "expiry_warning_days": {"type": "int", "default": 30},
        "format": {"type": "str", "choices": list(FORMATS), "default": "giantswarm"},
        **options.OPTIONAL_NAMESPACE,
        **options.STATE,
    },
    namespace_fallback="name",
)
