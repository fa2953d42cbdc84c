"""Says why a template failed, in words that the template holds and never with a variable's value."""

from __future__ import annotations

import re
from typing import NamedTuple

from ansible.errors import AnsibleLookupError, AnsibleUndefinedVariable
from jinja2 import TemplateNotFound, TemplateSyntaxError, UndefinedError

from ..module_utils._failure import Failure
from ._core_versions import Core
from ._templates import TemplateFault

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


class _MissingPlugin(NamedTuple):
    kind: str
    name: str
    error: BaseException


def template_problem(core: Core, fault: TemplateFault, file_text: str | None = None, *, is_secret: bool = True) -> str:
    """`file_text` is the template, if that is a file. `is_secret` says that its own text may have been encrypted."""
    # Ansible renders a variable's value as a template too, so what failed may be a password with braces in it.
    source, cause, advice = fault.source, fault.cause, _FOR_A_VALUE if file_text is None else _FOR_A_FILE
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


def _not_installed(core: Core, fault: TemplateFault, missing: _MissingPlugin, *, is_secret_file: bool) -> str:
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
