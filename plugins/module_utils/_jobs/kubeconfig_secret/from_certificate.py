"""A kubeconfig with a client certificate that someone else has issued."""

from __future__ import annotations

from ..._failure import Failure
from ..._input import addresses, times
from ..._objects.marks import CREDENTIAL_SINCE
from ..._objects.resources import Ref
from ..._objects.stored import Stored
from ..._task.context import Task
from ..._task.operation import Params
from ..._task.report import Outcome
from ..._write.namespace import ensure_namespace
from ..._write.read import is_future_input, read
from .. import options
from .certificate_source import Certificate, CertificateSource
from .formats import FORMATS, LOGIN_KEYS, Access, Layout, stored_login
from .storing import is_adopted, leave_adopted, may_replace_adopted, store


def provide(params: Params, task: Task, ref: Ref) -> None:
    """Store the Secret, or report that its certificate is not there yet."""
    server, source = server_and_source(params, ref)
    ensure_namespace(task)
    certificate = source.wait(task.api, 0 if task.check_mode else params["cert_timeout"])
    may_be_pending = params["on_missing_cert"] == "pending"
    if not (certificate or _is_assumed(task, source, may_be_pending=may_be_pending)):
        _report_pending(task, ref, source, must_fail=not may_be_pending)
        return

    is_made_up = certificate is None or any(map(task.is_made_up, certificate.values))

    def layout_for(stored: Stored) -> Layout:
        nonlocal certificate
        # Read again after the Secret was, so that a slow run cannot put an older one in the place of a newer.
        if certificate and stored.live and stored_login(stored.data).certificate != certificate.chain:
            task.api.forget(source.refs)
            certificate = source.wait(task.api, 0) or certificate
        material = (certificate.authority, certificate.chain, certificate.key) if certificate else ("", "", "")
        access = Access(params["name"], params["organization"], server, *material)
        layout = FORMATS[params["format"]](access._replace(proxy=addresses.proxy_url(params["server_proxy"])))
        for key in layout.data.keys() & LOGIN_KEYS if is_made_up else ():
            task.made_up(layout.data[key].encode())
        return layout

    live = read(task, ref)
    not_after = certificate.not_after if certificate and not is_made_up else None
    marks = {CREDENTIAL_SINCE: times.to_text(certificate.made_at) if certificate and certificate.made_at else ""}
    if is_adopted(live) and not may_replace_adopted(task, live, not_after):
        leave_adopted(task, ref, live, "unchanged")
    elif kept := store(task, ref, live, layout_for, marks):
        options.reveal(params, task, layout_for(Stored(None)).data, {} if is_made_up else kept.data)
    if certificate and not is_made_up:
        _report_validity(task, source, certificate, params["expiry_warning_days"])


def server_and_source(params: Params, ref: Ref) -> tuple[str, CertificateSource]:
    if not params["server"]:
        raise Failure("server is required, unless state is absent or there is a service_account")
    if params["server_ca"]:
        raise Failure("server_ca goes with service_account; a certificate's Secret has its own CA")
    server = addresses.https_url(params["server"])
    default_name = f"{params['name']}-app-operator-api"
    return server, CertificateSource(params["cert_secret"] or {}, default_name, ref.namespace or "")


def _is_assumed(task: Task, source: CertificateSource, *, may_be_pending: bool) -> bool:
    """Say whether check mode assumes that the real run will find the certificate, which is missing now."""
    is_predicted = any(task.api.is_predicted(ref) and task.api.get(ref) for ref in source.refs)
    return is_predicted or (not may_be_pending and is_future_input(task, source, source.namespace))


def _report_validity(task: Task, source: CertificateSource, certificate: Certificate, warning_days: int) -> None:
    now, report = times.now(), task.report
    is_expiring = (certificate.not_after - now).days < warning_days
    report.values.update(expiring=is_expiring, not_after=times.to_text(certificate.not_after))
    if is_expiring:
        report.warn(f"{source} expires on {certificate.not_after:%Y-%m-%d}; renew it")
    if certificate.not_before > now:
        report.warn(f"{source} is not valid before {times.to_text(certificate.not_before)}")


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
