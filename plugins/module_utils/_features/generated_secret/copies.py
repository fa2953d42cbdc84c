"""Reads the values that `from` fields follow."""

from __future__ import annotations

from collections.abc import Collection, Container, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

from ..._input.failure import Failure, about
from ..._objects.fieldsets import entries_of
from ..._objects.marks import CA_LABEL, COPIED_REPLACEMENTS, COPIED_ROTATIONS, KEEPER, LOGINS, ON_LOST
from ..._objects.resources import NOT_YET_KNOWN, Object, Ref, annotations_of, labels_of
from ..._objects.stored import Stored, json_annotation
from ..._secrets.certificates import authority_beside, bundle_of, may_be_a_servers
from ..._secrets.versions import (
    Generation,
    Logins,
    describe_latest,
    later_than,
    login_versions,
    logins_in,
    versions_in_copy,
)
from ..._write.context import Context, Params, other_cluster
from ..._write.read import is_future_input
from ..._write.wait import IF_ANOTHER_HOST_MAKES_IT, await_secret
from ..token_file import TOKEN_KEY

_NODE_KEYS, _AUTHORITIES = "node_key_secret", "certificate_authority"
# A Secret that an operator made is taken over without a write, and so without marks. Its key says whose it is.
KEEPERS_KEYS = {TOKEN_KEY: "agent_token", "node_key.json": _NODE_KEYS}


class Source(NamedTuple):
    secret: Ref
    key: str
    # None for the copy's own cluster.
    connection: Params | None = None


class Copied(NamedTuple):
    # By the copy's keys.
    values: dict[str, bytes]
    # Each under the name by which the copy records it.
    sources: dict[Ref, Stored]
    # The next two are for the rotations in the copy's own cluster.
    logins: Logins
    # The keys whose sources a CA keeps.
    of_a_ca: Collection[str]
    # The sources in other clusters that a rotation replaces in stages, each under a key that is copied from it.
    rotating: Mapping[str, Object]

    @property
    def rotations(self) -> dict[str, str]:
        """The annotations by which a copy shows how far its sources had come, even when they are lost."""
        values = {
            f"{ref.place}/{key}": (generation, source.replacements.get(key, 0))
            for ref, source in self.sources.items()
            for key, generation in source.write_once_generations.items()
        }
        generations = {name: generation for name, (generation, _) in values.items()}
        replacements = {name: count for name, (_, count) in values.items() if count}
        marks = {COPIED_ROTATIONS: generations, COPIED_REPLACEMENTS: replacements} if values else {}
        return {name: json_annotation(mark) if mark else "" for name, mark in marks.items()}


@dataclass(frozen=True)
class SourceReader:
    """Reads the sources of one copy, and refuses any that is older than what the copy has."""

    context: Context
    ref: Ref
    copy: Stored
    # That the copy lacks one of these keys is no sign that its source has changed.
    hidden_keys: Container[str]
    wait_timeout: float

    def copied(self, fields: Mapping[str, Source]) -> Copied:
        """Return the value for each of the copy's keys. Those of one source are from one read, so they fit together."""
        values: dict[str, bytes] = {}
        sources: dict[Ref, Stored] = {}
        local: dict[str, Object | None] = {}
        rotating: dict[str, Object] = {}
        for key, source in fields.items():
            if key in values:
                continue
            group = {here: each for here, each in fields.items() if each._replace(key=source.key) == source}
            with self._cluster_of(key, source) as there:
                with about(f"fields.{key}: its source {source.secret}"):
                    read = self._read_remote if source.connection else self._read_local
                    stored = read(there, source.secret, group)
                for here, each in group.items():
                    with about(f"fields.{here}: its source {source.secret}"):
                        values[here] = _value(there, each, stored, self.copy.data.get(here))
            sources[_remote_ref(source.secret, group) if source.connection else source.secret] = stored
            if not source.connection:
                local.update(dict.fromkeys(group, stored.live))
            if source.connection and stored.live and _rotates_in_stages(stored):
                rotating[key] = stored.live
        of_a_ca = [key for key, live in local.items() if CA_LABEL in labels_of(live)]
        return Copied(values, sources, logins_in(local.values()), of_a_ca, rotating)

    def _cluster_of(self, key: str, source: Source) -> AbstractContextManager[Context]:
        if source.connection:
            return other_cluster(self.context, source.connection, f"fields.{key}.from")
        return nullcontext(self.context)

    def _read_local(self, context: Context, ref: Ref, fields: Mapping[str, Source]) -> Stored:
        def has_changes(source: Stored) -> bool:
            has_other_logins = not logins_in([source.live]).items() <= logins_in([self.copy.live]).items()
            return has_other_logins or self._differs(source, fields)

        source = Stored(context.api.get(ref))
        if has_changes(source) and not context.check_mode:
            # Read after the copy was, so that a slow run cannot put an older value in the place of a newer one.
            source = Stored(context.api.fresh(ref))
        if has_changes(source) and self._has_all(source, fields):
            _check_is_latest(ref, source, self.copy, logins_in([source.live]))
        return source

    def _read_remote(self, context: Context, ref: Ref, fields: Mapping[str, Source]) -> Stored:
        if (context.api.url, ref) == (self.context.api.url, self.ref):
            raise Failure("it is this very Secret; leave this item out for that cluster")
        context.api.cache([ref])
        source = Stored(context.api.get(ref))
        if self._differs(source, fields) or not all(each.key in source.data for each in fields.values()):
            source = Stored(await_secret(context, ref, [each.key for each in fields.values()], self.wait_timeout))
        if self._differs(source, fields) and self._has_all(source, fields):
            _check_is_latest(_remote_ref(ref, fields), source, self.copy, {})
            self._check_not_made_anew(_remote_ref(ref, fields), source, fields)
        return source

    def _check_not_made_anew(self, ref: Ref, source: Stored, fields: Mapping[str, Source]) -> None:
        """Raise Failure if the source was lost with its record. Its own cluster does not see this copy."""
        copied = {seen.key: seen.generation.number for seen in versions_in_copy(ref, self.copy, ref)}
        if ON_LOST in annotations_of(source.live):
            for here, each in fields.items():
                is_same_generation = source.was_generated(each.key) and source.generations[each.key] <= copied.get(
                    each.key, -1
                )
                has_another_value = self.copy.is_ours(here) and self.copy.data[here] != source.data[each.key]
                if is_same_generation and (
                    has_another_value or source.generated_at.get(each.key, "") > _written_at(self.copy)
                ):
                    raise Failure(
                        f"its {each.key} was lost and generated anew, so this copy may have the only one; restore it "
                        "there. To take the new one, raise its rotation there, or delete the copy"
                    )

    def _differs(self, source: Stored, fields: Mapping[str, Source]) -> bool:
        noticed = (here for here in fields if here not in self.hidden_keys)
        return any(source.data.get(fields[here].key) != self.copy.data.get(here) for here in noticed)

    def _has_all(self, source: Stored, fields: Mapping[str, Source]) -> bool:
        return all(each.key in source.data for here, each in fields.items() if here not in self.hidden_keys)


def _rotates_in_stages(source: Stored) -> bool:
    """Say whether it holds a login or what a CA has made. A copy of a certificate has no label that says so."""
    is_labelled = not labels_of(source.live).keys().isdisjoint((LOGINS, CA_LABEL))
    is_from_us = bool(source.sources) or annotations_of(source.live).get(KEEPER) == _AUTHORITIES
    has_certificate = bool(source.copied_digests) or any(b"BEGIN CERTIFICATE" in each for each in source.data.values())
    return is_labelled or (is_from_us and has_certificate)


def _written_at(copy: Stored) -> str:
    return str(max((entry.get("time", "") for entry in entries_of(copy.live)), default=""))


def _remote_ref(ref: Ref, fields: Collection[str]) -> Ref:
    """Return a name for another cluster's Secret. It has a field that copies it, since an address may change."""
    return ref._replace(namespace=f"{min(fields)}:{ref.namespace}")


def _value(context: Context, source: Source, stored: Stored, present: bytes | None) -> bytes:
    _check_may_copy(context, source, stored)
    if source.key in stored.data:
        return stored.data[source.key]
    problem = f"has no key {source.key}" if stored.live else "does not exist"
    if not context.check_mode:
        advice = f". {IF_ANOTHER_HOST_MAKES_IT}" if source.connection else ""
        raise Failure(f"it {problem}, so nothing was changed; create it, or correct from{advice}")
    if not is_future_input(context, source.secret, source.secret.namespace):
        context.report.warn(f"{source.secret} {problem}; check mode assumes that it will be there to copy")
    return NOT_YET_KNOWN.encode() if present is None else present


def _check_is_latest(ref: Ref, source: Stored, copy: Stored, logins: Logins) -> None:
    """Raise Failure if the source has gone back behind what the copy has of it. One that was generated anew has not."""
    current = {key: Generation(each) for key, each in source.write_once_generations.items()}
    later = later_than(current, versions_in_copy(ref, copy, ref))
    later = [seen for seen in later if source.generated_at.get(seen.key, "") <= _written_at(copy)]
    for name, generation in logins.items():
        later += later_than({name: Generation(generation)}, login_versions(name, {ref: copy.live}))
    if later:
        raise Failure(
            f"it is older than {describe_latest(later)}, which this copy has; "
            "restore a newer one. To go back, delete the copy"
        )


def _check_may_copy(context: Context, source: Source, stored: Stored) -> None:
    keeper = annotations_of(stored.live).get(KEEPER)
    # Two nodes with one key would lock each other out.
    if _NODE_KEYS in (keeper, KEEPERS_KEYS.get(source.key)):
        raise Failure("it holds a node key, which is never copied")
    certificate = authority_beside(stored.data, source.key)
    if certificate and (keeper or not may_be_a_servers(certificate) or _has_bundle(context, source.secret)):
        raise Failure("it holds a CA's key, which is never copied")


def _has_bundle(context: Context, secret: Ref) -> bool:
    """Say whether there is a bundle beside it. A CA that we only read, or have saved, has no other mark of ours."""
    bundle = bundle_of(secret._replace(name=secret.name.removesuffix("-replaced")), secret.namespace)
    with about(f"{bundle} cannot tell whether it is a CA"):
        return CA_LABEL in labels_of(context.api.get(bundle))
