"""The role `certificates`: a CA, its bundles and its certificates."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..._objects.resources import SECRET, Ref
from ..._objects.stored import Stored
from ..._secrets.certificates import ALGORITHMS, ENCODINGS
from ..._secrets.versions import STAGES
from ..._write.context import Operation, Options, Params
from .. import options
from ..backup_policy import BackupPolicy, FollowersBackupPolicy
from ..feature import Credential, Feature, ReportEntry, changed_objects
from .spec import SUBJECT_PARTS, AuthoritySpec, secret_of

# By the `reason` in the result.
_WHY_ISSUED_AGAIN = {
    "damaged": "it was damaged, or did not match its key",
    "issuer": "it was not from the CA that signs now",
    "chain": "it had another chain",
    "subject": "it had another subject",
    "algorithm": "its key had another algorithm",
    "names_or_usages": "it had other names or usages",
    "days": "it had another lifetime",
    "not_yet_valid": "it was not valid yet",
    "due": "it was due for renewal",
    "rotate_before": "its key was older than rotate_before",
}


def _texts(**more: Any) -> dict[str, Any]:
    return {"type": "list", "elements": "str", "default": [], **more}


_NAMED: Options = {
    "name": {"type": "str", "required": True},
    "common_name": {"type": "str"},
    "algorithm": {"type": "str", "choices": list(ALGORITHMS), "default": ALGORITHMS[0]},
}
_LISTS = ("services", "headless_services", "dns_names", "ip_addresses", "uris", "organizations")
_CERTIFICATE = {
    **_NAMED,
    "algorithm": {"type": "str", "choices": list(ALGORITHMS)},
    "namespace": {"type": "str"},
    **{option: _texts() for option in _LISTS},
    "subject": {"type": "dict", "options": {part: _texts() for part in SUBJECT_PARTS if part not in _LISTS}},
    "usages": _texts(choices=["server", "client"], default=["server"]),
    "days": {"type": "int", "default": 365},
    "renew_before": {"type": "int"},
    "key_encoding": {"type": "str", "choices": list(ENCODINGS), "no_log": False},
    "formats": _texts(choices=["pkcs12", "combined"]),
    # All of `certificates` is withheld from logs. Masking a password such as `kafka` in the results would reveal it.
    "keystore_password": {"type": "str", "no_log": False},
    **options.RESTART,
}

OPERATION = Operation(
    AuthoritySpec.parse_and_run,
    {
        **_NAMED,
        "days": {"type": "int", "default": 3650},
        "bundle_namespaces": _texts(),
        "truststore": {"type": "bool", "default": False},
        "cluster_domain": {"type": "str", "default": "cluster.local"},
        "certificates": {"type": "list", "elements": "dict", "default": [], "options": _CERTIFICATE},
        "rotation": {"type": "int", "default": 0},
        **options.ROTATE_BEFORE,
        "rotate_until": {"type": "str", "choices": list(STAGES), "default": "trust"},
        **options.SETTLE,
        "wait_timeout": options.WAIT["wait_timeout"],
        "external": {"type": "bool", "default": False},
        "issuer": {
            "type": "dict",
            "options": {"connection": {"type": "dict"}, "name": {"type": "str"}, "namespace": {"type": "str"}},
        },
        "fingerprint": {"type": "str"},
        **options.STATE,
        **options.AFTER,
    },
)


def _backup_policies(item: Params) -> list[BackupPolicy]:
    from .state import AuthorityBackupPolicy

    if item["external"] or item["issuer"]:
        return []
    certificates = (SECRET.named(each["name"], each["namespace"] or item["namespace"]) for each in item["certificates"])
    return [AuthorityBackupPolicy(item), *map(FollowersBackupPolicy, (secret_of(item), *certificates))]


def _renews(item: Params) -> list[Ref]:
    spec = AuthoritySpec(item)
    external = [spec.ref] if spec.is_external else []
    return [*external, *(request.ref for request in spec.certificates)]


def _credentials(stored: Stored, item: Params) -> list[Credential]:
    from .state import credentials

    found = credentials(stored)
    if item["external"] and stored.live and SECRET.ref_of(stored.live) == secret_of(item):
        reason = "an external CA is only read; have it replaced"
        return [each._replace(why_not_rotated=reason, is_age_certain=True) for each in found]
    return found


def _facts(entry: ReportEntry) -> Iterator[str]:
    """Tell the fingerprints of the CA and of the certificates that the run has changed."""
    changed = changed_objects(entry)
    if entry.get("not_after") and f"Secret {entry['namespace']}/{entry['name']}" in changed:
        yield _validity(f"the CA {entry['name']}", entry)
    for each in entry.get("certificates", ()):
        name = f"{each['namespace']}/{each['name']}"
        if each["reason"] in _WHY_ISSUED_AGAIN:
            yield f"{name} is issued again, because {_WHY_ISSUED_AGAIN[each['reason']]}"
        if each["not_after"] and f"Secret {name}" in changed:
            yield _validity(name, each)


def _validity(name: str, certificate: ReportEntry) -> str:
    return f"{name} is {certificate['fingerprint'] or 'new'}, until {certificate['not_after'][:10]}"


def _concerns(entry: ReportEntry) -> Iterator[str]:
    if entry.get("expiring") and "certificates" in entry:
        yield f"the CA {entry['name']} expires on {entry['not_after'][:10]}"


FEATURE = Feature(
    role="certificates",
    module="certificate_authority",
    operation=OPERATION,
    spec=AuthoritySpec,
    backup_policies=_backup_policies,
    renews=_renews,
    credentials=_credentials,
    outlasts_teardown=True,
    published=(
        *("fingerprint", "next_fingerprint", "not_after", "expiring", "bundle", "certificates"),
        *("rotation", "stage", "pending", "next_step"),
    ),
    facts=_facts,
    concerns=_concerns,
)
