"""What the API server's refusals and warnings mean, in words that are safe to show."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

from .._input.failure import Failure, Unknown
from .._input.text import one_line

# The server answers these with 500, though asking again cannot help.
_PERMANENT = re.compile(
    r"failed to create typed (patch|live) object|failed to convert new object|too large|ResourceExhausted"
    r"|field not declared in schema|larger than max|invalid group/version"
)
_ADMISSION = re.compile(r'^admission webhook "[^"]*" denied|ValidatingAdmissionPolicy \'[^\']*\' with binding')
_IMMUTABLE = re.compile(
    r"immutable|cannot change roleRef|may not change|may not be changed|updates to .* are forbidden|are forbidden\Z"
)
_FIELD = re.compile(r"[A-Za-z][\w.]*(\[[-\w./]{1,253}\])*[\w.]*")
# A message about a Secret can quote all of its data. Only what these patterns capture is passed on.
_SECRET_CAUSES = (
    (r"^admission webhook \"([-a-z0-9.]+)\" denied", "the admission webhook {} denied it"),
    (r"failed calling webhook \"([-a-z0-9.]+)\"", "the admission webhook {} could not be reached"),
    (r"ValidatingAdmissionPolicy '([-a-z0-9.]+)' with binding", "the ValidatingAdmissionPolicy {} denied it"),
    (r"exceeded quota: ([-a-z0-9.]+)", "it exceeds the ResourceQuota {}"),
    (r"\.(\w+(?:\.\w+)?): field not declared in schema", "it has the unknown field {}"),
    (r"field is immutable when `immutable` is set()", "the Secret is immutable{}"),
    (r"too large|Too long|larger than max()", "it is too large"),
)
_LONGEST_MESSAGE = 600
_WARNING = re.compile(r'(\d{3}) \S+ "((?:[^"\\]|\\.)*)"')
# The other codes are those of HTTP caches.
_KUBERNETES_CODE = "299"


class RequestFailure(Failure):
    """A request that did not succeed. If `may_have_written`, some attempt at it may be stored all the same."""

    def __init__(self, message: str, *, may_have_written: bool = False) -> None:
        super().__init__(message)
        self.may_have_written = may_have_written


class Unavailable(RequestFailure):
    """The cluster cannot be used at all, so the cause is not with any one object."""


class Refusal(RequestFailure):
    """An answer from the server other than success."""

    def __init__(self, code: int, body: bytes, *, about_secret: bool, is_write: bool = False) -> None:
        status = _parse_status(body)
        if about_secret:
            status = _without_admissions_words(status)
        details = status.get("details") or {}
        self.code = code
        self.reason: str = status.get("reason") or ""
        self._message: str = status.get("message") or ""
        self._causes: list[dict[str, str]] = details.get("causes") or []
        is_namespace = code == HTTPStatus.NOT_FOUND and details.get("kind") == "namespaces"
        self.missing_namespace: str | None = details.get("name") if is_namespace else None
        is_server_fault = self.is_transient and code >= HTTPStatus.INTERNAL_SERVER_ERROR
        super().__init__(self._explain(about_secret=about_secret), may_have_written=is_write and is_server_fault)

    @property
    def is_transient(self) -> bool:
        return self.code in (408, 429, 500, 502, 503, 504) and not _PERMANENT.search(self._message)

    @property
    def lacks_permission(self) -> bool:
        """Whether the authorizer said no, rather than admission."""
        return self.code == HTTPStatus.FORBIDDEN and self._denied_access() is not None

    @property
    def denied_resource(self) -> str | None:
        """What the authorizer has refused, such as `secrets`."""
        denied = self._denied_access()
        return denied["resource"] if denied else None

    @property
    def lacks_prerequisite(self) -> bool:
        """Whether something else must exist first: a namespace, a CRD, a role, a service account."""
        is_missing = self.code == HTTPStatus.FORBIDDEN and re.search(r"not found|was found", self._message)
        return self.code == HTTPStatus.NOT_FOUND or bool(is_missing)

    @property
    def is_namespace_going(self) -> bool:
        return any(cause.get("reason") == "NamespaceTerminating" for cause in self._causes)

    @property
    def immutable_fields(self) -> list[str]:
        """The fields that cannot change, if that is all that is wrong."""
        fields = [cause.get("field", "") for cause in self._causes if _IMMUTABLE.search(cause.get("message", ""))]
        is_only_fault = self.code == HTTPStatus.UNPROCESSABLE_ENTITY and "metadata.uid" not in fields
        return sorted(set(fields)) if is_only_fault else []

    @property
    def invalid_fields(self) -> list[str]:
        """The path of each fault that validation found. `<nil>` stands for a custom resource's root."""
        is_invalid = self.code == HTTPStatus.UNPROCESSABLE_ENTITY
        return [cause["field"] for cause in self._causes if is_invalid and cause.get("field")]

    @property
    def lacks_required_fields(self) -> bool:
        return bool(self.invalid_fields) and any(cause.get("reason") == "FieldValueRequired" for cause in self._causes)

    @property
    def names_removed_version(self) -> bool:
        """Whether the object's `managedFields` name a version that its CRD no longer has."""
        return "request to convert CR to an invalid group/version" in self._message

    def _denied_access(self) -> re.Match[str] | None:
        return re.search(r'User "[^"]*" cannot \w+ (resource|path) "(?P<resource>[^"]*)"( in [^:]*)?', self._message)

    def _explain(self, *, about_secret: bool) -> str:
        if self.missing_namespace:
            return f"the namespace {self.missing_namespace} does not exist; create it, or set create_namespace"
        if self.is_namespace_going:
            return "its namespace is being deleted; run again when it is gone"
        if self.code == HTTPStatus.FORBIDDEN and (denied := self._denied_access()):
            return f"forbidden: {denied[0]}; grant that permission"
        headline = f"the API server answered {self.code} {self.reason}".strip()
        if not self._message:
            return f"{headline} without a Kubernetes status; check the address and any proxy"
        detail = self._secret_cause() if about_secret else self._message
        if len(detail) > _LONGEST_MESSAGE:
            detail = f"{detail[: _LONGEST_MESSAGE // 2]} ... {detail[-_LONGEST_MESSAGE // 2 :]}"
        return f"{headline}: {' '.join(detail.split())}"

    def _secret_cause(self) -> str:
        for pattern, explanation in _SECRET_CAUSES:
            if match := re.search(pattern, self._message):
                return explanation.format(*match.groups())
        faults = [
            f"{cause['field']} ({cause.get('reason', 'invalid').replace('FieldValue', '').lower()})"
            for cause in self._causes
            if _FIELD.fullmatch(cause.get("field", ""))
        ]
        return ", ".join(faults) or "its message is withheld, since it may quote the Secret"


def _without_admissions_words(status: dict[str, Any]) -> dict[str, Any]:
    """Keep only who refused. A webhook or a policy can put the Secret's data into any part of its answer."""
    message = status.get("message") or ""
    refuser = _ADMISSION.search(message)
    return {"message": message[: refuser.end()]} if refuser else status


def _parse_status(body: bytes) -> dict[str, Any]:
    try:
        status = json.loads(body)
    except ValueError:
        return {}
    return status if isinstance(status, dict) and status.get("kind") == "Status" else {}


def server_warnings(url: str, header: str, *, about_secret: bool) -> list[str]:
    """Return a message for each warning in a `Warning` header, which has them all with commas between them."""
    texts = [re.sub(r"\\(.)", r"\1", text) for code, text in _WARNING.findall(header) if code == _KUBERNETES_CODE]
    if texts and about_secret:
        # A webhook or a policy can put the Secret's data into any part of a warning.
        return [f"the API server {url} warns about a Secret; its words are withheld, since they may quote the data"]
    return [f"the API server {url} warns: {one_line(text)}" for text in texts]


@contextmanager
def unless_forbidden() -> Iterator[None]:
    """Skip the rest of the block if these credentials lack the permission for one of its requests."""
    try:
        yield
    except Refusal as refusal:
        if not refusal.lacks_permission:
            raise


def why_unknown(error: object) -> str | None:
    """Return the reason, if the error or one behind it says only that this run may not look at something."""
    while isinstance(error, Failure):
        if isinstance(error, Unknown):
            return error.reason
        if isinstance(error, Refusal) and error.lacks_permission:
            return f"these credentials may not read {error.denied_resource}"
        error = error.__context__
    return None
