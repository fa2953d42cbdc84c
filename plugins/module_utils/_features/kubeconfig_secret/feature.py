"""The role `cluster_access`: a Secret that gives a controller access to a cluster, by a certificate or a token."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from ..._client.api import selector
from ..._client.view import View
from ..._input import names, pem, times
from ..._input.failure import Failure, about
from ..._input.names import https_url, proxy_url
from ..._objects.marks import CREDENTIAL_SINCE
from ..._objects.resources import NOT_YET_KNOWN, SECRET, Object, Ref, digest, is_being_deleted, secret_data
from ..._objects.stored import Stored
from ..._secrets.keep import discard
from ..._write.context import Context, Operation, Params
from ..._write.edit import ensure_namespace
from ..._write.read import is_future_input, read
from ..._write.report import Outcome
from .. import options
from ..feature import Credential, Feature, Footprint, ReportEntry, Spec
from . import account
from .formats import (
    CREDENTIAL_KEYS,
    DATA_KEYS,
    FORMATS,
    MODULE,
    Access,
    Layout,
    is_adopted,
    leave_adopted,
    may_replace_adopted,
    store,
    stored_credential,
)
from .from_account import FromAccount, target_of

_KEY_SETS = (("ca", "crt", "key"), ("ca.crt", "tls.crt", "tls.key"))

_CONTENT = ("name", "server", "server_ca", "server_proxy", "organization", "format", "cert_secret", "service_account")


class Certificate(NamedTuple):
    authority: str
    chain: str
    key: str
    not_before: datetime
    not_after: datetime
    # What it was read from.
    values: Collection[bytes]
    # When its key was made, if its Secret has that on record.
    made_at: datetime | None = None


class CertificateSource:
    """The Secret that a kubeconfig's certificate comes from."""

    def __init__(self, options: Mapping[str, Any], default_name: str, default_namespace: str) -> None:
        self.namespace = names.NAMESPACE.check(options.get("namespace") or default_namespace, "cert_secret.namespace")
        self._selector = None if options.get("selector") in (None, "") else _label_selector(options["selector"])
        if self._selector and options.get("name"):
            raise Failure("cert_secret takes either name or selector; leave one out")
        self._name = "" if self._selector else names.NAME.check(options.get("name") or default_name, "cert_secret.name")

    def __str__(self) -> str:
        place = f"with {self._selector} in {self.namespace}" if self._selector else f"{self.namespace}/{self._name}"
        return f"the certificate Secret {place}"

    @property
    def refs(self) -> list[Ref]:
        """The Secret, unless it is found by a selector."""
        return [] if self._selector else [SECRET.named(self._name, self.namespace)]

    def wait(self, api: View, timeout: float) -> Certificate | None:
        """Return the checked certificate, or None if it is not issued within `timeout`."""
        with about(self):
            for _ in api.progress.polls(f"waiting for {self}", timeout):
                if _is_issued(secret := self._find(api)):
                    return _certificate(secret_data(secret))._replace(made_at=Stored(secret).made_at("tls.key"))
                api.forget(self.refs)
        return None

    def _find(self, api: View) -> Object | None:
        if not self._selector:
            return api.get(SECRET.named(self._name, self.namespace))
        matches = api.select(SECRET, self.namespace, self._selector)
        if len(matches) > 1:
            found = ", ".join(match["metadata"]["name"] for match in matches[:10])
            raise Failure(f"several Secrets match ({found}); narrow the selector")
        return matches[0] if matches else None


def _label_selector(wanted: object) -> str:
    text = wanted.strip() if isinstance(wanted, str) else selector(names.check_labels(wanted))
    if not text:
        raise Failure("cert_secret.selector is empty, and would match every Secret; give at least one label")
    return text


def _is_issued(secret: Object | None) -> bool:
    values = secret_data(secret).values()
    return any(values) and NOT_YET_KNOWN.encode() not in values


def _certificate(data: Mapping[str, bytes]) -> Certificate:
    keys = next((keys for keys in _KEY_SETS if all(data.get(key) for key in keys)), None)
    if keys is None:
        needed = " or ".join("/".join(keys) for keys in _KEY_SETS)
        raise Failure(f"it needs the keys {needed}; it has: {', '.join(sorted(key for key in data if data[key]))}")
    with about(keys[0]):
        authority = pem.clean_certificates(data[keys[0]])
    with about(f"{keys[1]} and {keys[2]}"):
        chain, key = pem.clean_key_pair(data[keys[1]], data[keys[2]])

    # One valid CA is enough: a bundle keeps the old one through a rollover.
    ends = {keys[0]: max(end for _, end in pem.validity(authority)), keys[1]: pem.validity(chain)[0][1]}
    for name, end in ends.items():
        if end <= times.now():
            raise Failure(f"{name} expired on {end:%Y-%m-%d}; renew it")
    return Certificate(
        authority, chain, key, pem.validity(chain)[0][0], min(ends.values()), [data[key] for key in keys]
    )


def _is_assumed(context: Context, source: CertificateSource, *, may_be_pending: bool) -> bool:
    """Say whether check mode assumes that the real run will find the certificate, which is missing now."""
    is_predicted = any(context.api.is_predicted(ref) and context.api.get(ref) for ref in source.refs)
    return is_predicted or (not may_be_pending and is_future_input(context, source, source.namespace))


def _report_validity(context: Context, source: CertificateSource, certificate: Certificate, warning_days: int) -> None:
    now, report = times.now(), context.report
    is_expiring = (certificate.not_after - now).days < warning_days
    report.values.update(expiring=is_expiring, not_after=times.to_text(certificate.not_after))
    if is_expiring:
        report.warn(f"{source} expires on {certificate.not_after:%Y-%m-%d}; renew it")
    if certificate.not_before > now:
        report.warn(f"{source} is not valid before {times.to_text(certificate.not_before)}")


def _report_pending(context: Context, ref: Ref, source: CertificateSource, *, must_fail: bool) -> None:
    report = context.report
    exists = read(context, ref) is not None
    if exists:
        report.record([Outcome(ref, "unchanged")])
    message = f"{source} is missing or empty, so {ref} {'stays as it is' if exists else 'was not created'}"
    report.values["pending"] = True
    report.set_condition("Ready", "Pending", message, status=False)
    if must_fail:
        raise Failure(f"{message}; issue the certificate, raise cert_timeout, or set on_missing_cert: pending")
    report.warn(message)


class KubeconfigSpec(Spec):
    """One kubeconfig, with either the certificate's Secret or the service account that it logs in with."""

    def __init__(self, params: Params) -> None:
        super().__init__(params)
        self._ref = ref = secret_of(params)
        options.rotate_before(params)
        proxy = proxy_url(params["server_proxy"])
        names.LABEL_VALUE.check(params["organization"] or "", "the organization")
        self._account = None if params["service_account"] is None else account.account_of(params, ref)
        needs_certificate = self._account is None and params["state"] == "present"
        if needs_certificate and not params["server"]:
            raise Failure("server is required, unless state is absent or there is a service_account")
        if needs_certificate and params["server_ca"]:
            raise Failure("server_ca goes with service_account; a certificate's Secret has its own CA")
        server = https_url(params["server"]) if params["server"] and params["state"] == "present" else ""
        with about("server_ca"):
            authority = pem.clean_certificates(params["server_ca"]) if params["server_ca"] and self._account else ""
        # What the options say of it. The certificate's Secret or the account's cluster gives the rest.
        self._access = Access(params["name"], params["organization"], server, authority, proxy=proxy)
        source = params["cert_secret"] or {}
        default_name = f"{params['name']}-app-operator-api"
        self._source = CertificateSource(source, default_name, ref.namespace or "") if needs_certificate else None

    def footprint(self) -> Footprint:
        ref, wanted = self._ref, self._account
        if wanted is None:
            return Footprint([ref], self._source.refs if self._source else ())
        rights = None if wanted.is_named or self.params["state"] == "absent" else wanted.rights
        if wanted.connection is None:
            return Footprint([ref], [wanted.ref], rights=rights)
        return Footprint([ref], lock_keys=[digest([wanted.connection, wanted.ref.identity])], rights=rights)

    def conflict_key(self, _ref: Ref, /) -> object:
        return [options.metadata_in(self.params), *(self.params[name] for name in _CONTENT)]

    def run(self, context: Context) -> None:
        credential = "token" if self._account else "certificate"
        context.report.values.update(pending=False, expiring=False, not_after=None, credential=credential)
        if self.params["state"] == "absent" or (context.owner and is_being_deleted(context.owner.live)):
            _remove(context, self._ref, self._account)
            return
        options.reveal(self.params, context, (), {})
        if self._account:
            FromAccount(self.params, context, self._access, self._account).provide()
        elif self._source:
            self._from_certificate(context, self._source)

    def _from_certificate(self, context: Context, source: CertificateSource) -> None:
        """Store the Secret, or report that its certificate is not there yet."""
        params, ref = self.params, self._ref
        ensure_namespace(context)
        certificate = source.wait(context.api, 0 if context.check_mode else params["cert_timeout"])
        may_be_pending = params["on_missing_cert"] == "pending"
        if not (certificate or _is_assumed(context, source, may_be_pending=may_be_pending)):
            _report_pending(context, ref, source, must_fail=not may_be_pending)
            return

        is_placeholder = certificate is None or any(map(context.is_placeholder, certificate.values))

        def layout_for(stored: Stored) -> Layout:
            nonlocal certificate
            # Read again after the Secret was, so that a slow run cannot put an older one in the place of a newer.
            if certificate and stored.live and stored_credential(stored.data).certificate != certificate.chain:
                context.api.forget(source.refs)
                certificate = source.wait(context.api, 0) or certificate
            material = (certificate.authority, certificate.chain, certificate.key) if certificate else ("", "", "")
            authority, chain, key = material
            layout = FORMATS[params["format"]](self._access._replace(authority=authority, certificate=chain, key=key))
            if is_placeholder:
                for key in layout.data.keys() & CREDENTIAL_KEYS:
                    context.mark_as_placeholder(layout.data[key].encode())
            return layout

        live = read(context, ref)
        not_after = certificate.not_after if certificate and not is_placeholder else None
        marks = {CREDENTIAL_SINCE: times.to_text(certificate.made_at) if certificate and certificate.made_at else ""}
        if is_adopted(live) and not may_replace_adopted(context, live, not_after):
            leave_adopted(context, ref, live, "unchanged")
        elif kept := store(context, ref, live, layout_for, marks):
            options.reveal(params, context, layout_for(Stored(None)).data, {} if is_placeholder else kept.data)
        if certificate and not is_placeholder:
            _report_validity(context, source, certificate, params["expiry_warning_days"])


def _remove(context: Context, ref: Ref, wanted: account.Account | None) -> None:
    """Revoke any token, and delete the Secret last, so that it is never gone while its token still works."""
    live = read(context, ref)
    if wanted:
        with target_of(context, account.with_cluster_id(wanted, context, live)) as target:
            target.revoke_all()
        context.report.stop_if_failed()
    if is_adopted(live):
        leave_adopted(context, ref, live, "kept")
    else:
        discard(context, ref.name, MODULE, lambda stored: set(DATA_KEYS) - stored.write_once_keys)


def secret_of(params: Params) -> Ref:
    name = names.NAME.check(params["name"], "the name")
    secret_name = names.NAME.check(params["secret_name"] or f"{name}-kubeconfig", "secret_name")
    return SECRET.named(secret_name, params["namespace"] or name)


OPERATION = Operation(
    KubeconfigSpec.parse_and_run,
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
        **options.AFTER,
    },
    namespace_fallback="name",
)


def _credentials(stored: Stored, _item: Params) -> list[Credential]:
    present = stored_credential(stored.data)
    claims = account.claims_of(present.token)
    since, expires = pem.validity(present.certificate)[0] if present.certificate else (claims.issued, claims.expires)
    is_expiring = bool(since and expires and times.is_in_last_third(since, expires))
    recorded = account.credential_since(stored.live)
    credential = Credential(present.key, None, recorded or since, expires, is_expiring=is_expiring)
    if not present.token:
        return [credential._replace(why_not_rotated="its certificate is from cert_secret; have that issued again")]
    rotation = account.TokenGeneration.of(claims.token_secret_name).rotation
    return [credential._replace(rotation=rotation, is_age_certain=bool(recorded))]


def _concerns(entry: ReportEntry) -> Iterator[str]:
    if entry.get("pending"):
        yield f"{entry['name']} is waiting for its certificate"
    if entry.get("expiring"):
        yield f"{entry['name']} has a {entry['credential']} that expires at {entry['not_after']}"


FEATURE = Feature(
    role="cluster_access",
    module="kubeconfig_secret",
    operation=OPERATION,
    spec=KubeconfigSpec,
    backup_policies=None,
    renews=lambda item: [secret_of(item)],
    credentials=_credentials,
    role_defaults=lambda _item: {"on_missing_cert": "pending"},
    published=("pending", "expiring", "not_after", "credential"),
    concerns=_concerns,
)
