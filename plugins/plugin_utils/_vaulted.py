"""Keeps the values from Ansible Vault out of the output: finds them, and words a template's error without them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ansible.errors import AnsibleError, AnsibleLookupError, AnsibleUndefinedVariable
from jinja2 import TemplateNotFound, TemplateSyntaxError, UndefinedError

from ..module_utils._input.arguments import leaves_of
from ..module_utils._input.documents import load_all
from ..module_utils._input.failure import Failure
from ..module_utils._input.text import decode
from ..module_utils._objects.resources import without_keys
from ..module_utils._write.context import Operation
from ._internals import AnsibleCore, TemplateFault

# In an encrypted file, these say what something is, and messages need their words.
_STRUCTURE = ("apiVersion", "kind", "generate")
_ASSIGNMENT = re.compile(rb"""^[ \t]*(?:export )?[\w.-]+ ?= ?(["']?)([^=\s].*?)\1[ \t\r]*$""", re.MULTILINE)

_FOR_A_FILE = "try the file with ansible.builtin.template to see why"
_FOR_A_VALUE = "its own message may hold a secret; to see it, give the expression to ansible.builtin.debug"
# Each version of Ansible has its own words, and some name no lookup.
_LOOKUP_IN_MESSAGE = re.compile(r"[\w ]*?lookup plugin ['(]([\w.]+)[')]|The '([\w.]+)' lookup")
_LOOKUP_IN_SOURCE = re.compile(r"""\b(?:lookup|query|q)\(\s*['"]([\w.]+)['"]""")
# Before 2.19, the message does not say whether it is a filter or a test.
_NOT_INSTALLED = {
    "filter": re.compile(r"No filter named '(.*)'"),
    "test": re.compile(r"No test named '(.*)'"),
    "filter or test": re.compile(r'Could not load "(.*?)"'),
    "lookup": re.compile(r"(?:The )?lookup plugin ['(](.*)[')] (?:was )?not found"),
}
_WITHOUT_VALUES = re.compile(r"'\w+' is undefined|No \w+ item, sequence was empty\.")
# The name in these may have been computed, as in `table[password]`.
_MISSING_NAME = re.compile(
    r"""(?:(?:object of type '\w+'|'[\w.]+ object') has no attribute |No variable named |"?hostvars\[)"""
    r"""'?([^']+)'?(?: was found\.|\](?:" is undefined)?)?"""
)


def values_in_plaintext(plaintext: bytes) -> list[str | bytes]:
    """Return the text, unless it is of manifests, and each value that it has as YAML, JSON or KEY=VALUE."""
    try:
        documents = [each for each in load_all(decode(plaintext)) if isinstance(each, (dict, list))]
    except Failure:
        documents = []
    is_manifest = any(isinstance(each, dict) and "apiVersion" in each for each in documents)
    assigned = [value for _quote, value in _ASSIGNMENT.findall(plaintext)]
    return [*([] if is_manifest else [plaintext, *assigned]), *map(str, _leaves(documents))]


def vaulted_variables(core: AnsibleCore, variables: Mapping[str, Any]) -> Iterator[str]:
    """Yield the values of the inline Vault variables, used or not, and of the encrypted files that Ansible has read."""
    own = without_keys(variables, ("hostvars", "vars"))
    for leaf in _leaves([own, core.encrypted_files()]):
        # Another password's value cannot be opened, and so cannot be shown either.
        with suppress(AnsibleError):
            if core.is_vaulted(leaf):
                yield str.__str__(str(leaf))


def has_vaulted_variables(core: AnsibleCore, variables: Mapping[str, Any]) -> bool:
    own = [value for name, value in variables.items() if name not in ("hostvars", "vars")]
    return any(map(core.is_inline_vault_value, leaves_of(own)))


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, dict):
        for key, item in value.items():
            is_identity = key == "metadata" and "apiVersion" in value and isinstance(item, dict)
            inner = without_keys(item, ("name", "namespace")) if is_identity else item
            yield from () if key in _STRUCTURE else _leaves(inner)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def vaulted_arguments(
    core: AnsibleCore, operation: Operation, arguments: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    """Yield each text that came from Vault, and its option. The arguments must be as Ansible gave them."""

    def search(value: object, place: str, option: Mapping[str, Any], *, expects_secrets: bool) -> Iterator[Any]:
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield from search(item, f"{place}[{index}]", option, expects_secrets=expects_secrets)
        elif isinstance(value, Mapping):
            # No message quotes the secrets of such an option, and its other words are needed to say what is wrong.
            for key, item in _connections_in(value) if expects_secrets else value.items():
                inner = option.get("options", {})
                path = f"{place}.{key}" if key in inner else place
                yield from search(item, path, inner.get(key, {}), expects_secrets=False)
        elif core.is_vaulted(value) and value not in list(option.get("choices", ())):
            yield str.__str__(str(value)), str.__str__(place)

    for name in arguments.keys() & operation.argument_spec.keys():
        yield from search(
            arguments[name], name, operation.argument_spec[name], expects_secrets=name in operation.withheld
        )


def _connections_in(options: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in options.items():
        if isinstance(value, Mapping):
            yield from [(key, value)] if key == "connection" else _connections_in(value)


@dataclass
class SecretValues:
    # What items have put into Secrets, or are going to.
    credentials: set[str] = field(default_factory=set)
    # What Vault has decrypted. It is taken apart only when something has to be masked.
    plaintexts: set[bytes] = field(default_factory=set)
    # Decrypting every variable takes time, so only the first task that has something to mask does that.
    has_read_variables: bool = False


class _MissingPlugin(NamedTuple):
    kind: str
    name: str
    error: BaseException


def template_problem(
    core: AnsibleCore, fault: TemplateFault, file_text: str | None = None, *, is_secret: bool = True
) -> str:
    """Say why a template has failed, in words that the template holds, and never with a variable's value.

    `file_text` is the template, if that is a file. `is_secret` says that its own text may have been encrypted.
    """
    # Ansible renders a variable's value as a template too, so what failed may be a password with braces in it.
    source = fault.source
    cause = fault.cause
    advice = _FOR_A_VALUE if file_text is None else _FOR_A_FILE
    if missing := _missing_plugin(fault):
        return _not_installed(core, fault, missing, is_secret_file=is_secret and source == file_text)
    if core.is_vaulted(source):
        return f"the vaulted value at {core.place_of(source)} fails as a template; if it is plain text, mark it !unsafe"
    if isinstance(cause, TemplateSyntaxError):
        if file_text is not None and source != file_text:
            return f"the value at {core.place_of(source)} is not a valid template; if it is plain text, mark it !unsafe"
        return f"{_line_of(cause)}: Syntax error{'' if is_secret else f' in template: {cause.message}'}"
    if isinstance(fault.error, AnsibleUndefinedVariable):
        return _undefined(str(cause if isinstance(cause, UndefinedError) else fault.error.message), source, advice)
    if isinstance(cause, TemplateNotFound):
        name = str(cause.name)
        return f"{name if _is_written_in(source, name) else 'a file'}, which it includes, is missing"
    plugin = re.match(r"The \w+ plugin '[\w.]+' failed", str(fault.error))
    return f"{_failed_lookup(fault) or (plugin[0] if plugin else 'an expression failed')}; {advice}"


def _missing_plugin(fault: TemplateFault) -> _MissingPlugin | None:
    """Search the error and those behind it, but not an earlier failure of ours that was being handled."""
    error: BaseException | None = fault.error
    seen = set()
    while error and not isinstance(error, Failure) and id(error) not in seen:
        for kind, pattern in _NOT_INSTALLED.items():
            if found := pattern.match(str(error)):
                return _MissingPlugin(kind, found[1], error)
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return None


def _not_installed(core: AnsibleCore, fault: TemplateFault, missing: _MissingPlugin, *, is_secret_file: bool) -> str:
    """Name the plugin only if plain text spells it out, since it may be computed, as in `lookup(password)`."""
    source, (kind, name, error) = fault.source, missing
    subject, text = "it", source
    if isinstance(error, TemplateSyntaxError):
        subject = _line_of(error) if error.lineno else subject
        # It has the text of a file that was included, or that a lookup has read and perhaps decrypted.
        if error in (fault.error, fault.cause) or not core.has_vault_password:
            text += f"\n{error.source or ''}"
    if variable := core.variable_with(source):
        subject = f"the variable {variable} at {core.place_of(source)}"
    unnamed = f"{subject} uses a {kind} that is not installed, and whose name may be secret"
    if core.is_vaulted(source):
        return f"{unnamed}; if the vaulted value is plain text, mark it !unsafe"
    if is_secret_file or not _is_written_in(text, name):
        return f"{unnamed}; to see it, give the template to ansible.builtin.debug"
    return f"{subject} uses the {kind} {name}, which is not installed; correct the name, or install its collection"


def _line_of(error: TemplateSyntaxError) -> str:
    return f"line {error.lineno or '?'}{f' of {error.name}' if error.name else ''}"


def _failed_lookup(fault: TemplateFault) -> str | None:
    if found := _LOOKUP_IN_MESSAGE.match(str(fault.error)):
        return f"the lookup {found[1] or found[2]} failed"
    written = _LOOKUP_IN_SOURCE.findall(fault.source) if isinstance(fault.error, AnsibleLookupError) else []
    return f"the lookup {' or '.join(dict.fromkeys(written))} failed" if written else None


def _undefined(message: str, source: str, advice: str) -> str:
    missing = _MISSING_NAME.fullmatch(message)
    if _WITHOUT_VALUES.fullmatch(message) or _is_written_in(source, missing[1] if missing else message):
        return message
    return f"a key or variable that it looks up does not exist, and its name may be secret; {advice}"


def _is_written_in(source: str, text: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(text)}(?!\w)", source) is not None
