"""Says why a template failed, in words that the template holds and never with a variable's value."""

from __future__ import annotations

import re

from ansible.errors import AnsibleLookupError, AnsibleUndefinedVariable
from jinja2 import TemplateNotFound, TemplateSyntaxError, UndefinedError

from ._core_versions import Core
from ._templates import TemplateFault

_FOR_A_FILE = "try the file with ansible.builtin.template to see why"
_FOR_A_VALUE = "its own message may hold a secret; to see it, give the expression to ansible.builtin.debug"
# Each version of Ansible has its own words, and some name no lookup.
_LOOKUP_IN_MESSAGE = re.compile(r"[\w ]*?lookup plugin ['(]([\w.]+)[')]|The '([\w.]+)' lookup")
_LOOKUP_IN_SOURCE = re.compile(r"""\b(?:lookup|query|q)\(\s*['"]([\w.]+)['"]""")
_WITHOUT_VALUES = re.compile(r"'\w+' is undefined|No \w+ item, sequence was empty\.")
# The name in these may have been computed, as in `table[password]`.
_MISSING_NAME = re.compile(
    r"""(?:(?:object of type '\w+'|'[\w.]+ object') has no attribute |No variable named |"?hostvars\[)"""
    r"""'?([^']+)'?(?: was found\.|\](?:" is undefined)?)?"""
)


def template_problem(core: Core, fault: TemplateFault, file_text: str | None = None, *, is_secret: bool = True) -> str:
    """`file_text` is the template, if that is a file. `is_secret` says that its own text may have been encrypted."""
    # Ansible renders a variable's value as a template too, so what failed may be a password with braces in it.
    source, cause, advice = fault.source, fault.cause, _FOR_A_VALUE if file_text is None else _FOR_A_FILE
    if core.is_vaulted(source):
        return f"the vaulted value at {core.place_of(source)} fails as a template; if it is plain text, mark it !unsafe"
    if isinstance(cause, TemplateSyntaxError):
        if file_text is not None and source != file_text:
            return f"the value at {core.place_of(source)} is not a valid template; if it is plain text, mark it !unsafe"
        place = f"line {cause.lineno or '?'}{f' of {cause.name}' if cause.name else ''}"
        return f"{place}: Syntax error{'' if is_secret else f' in template: {cause.message}'}"
    if isinstance(fault.error, AnsibleUndefinedVariable):
        return _undefined(str(cause if isinstance(cause, UndefinedError) else fault.error.message), source, advice)
    if isinstance(cause, TemplateNotFound):
        name = str(cause.name)
        return f"{name if _is_written_in(source, name) else 'a file'}, which it includes, is missing"
    plugin = re.match(r"The \w+ plugin '[\w.]+' failed", str(fault.error))
    return f"{_failed_lookup(fault) or (plugin[0] if plugin else 'an expression failed')}; {advice}"


def _failed_lookup(fault: TemplateFault) -> str | None:
    message = str(fault.error)
    if found := _LOOKUP_IN_MESSAGE.match(message):
        is_missing = re.match(r" (was )?not found", message[found.end() :])
        return f"the lookup {found[1] or found[2]} {'is not installed' if is_missing else 'failed'}"
    written = _LOOKUP_IN_SOURCE.findall(fault.source) if isinstance(fault.error, AnsibleLookupError) else []
    return f"the lookup {' or '.join(dict.fromkeys(written))} failed" if written else None


def _undefined(message: str, source: str, advice: str) -> str:
    missing = _MISSING_NAME.fullmatch(message)
    if _WITHOUT_VALUES.fullmatch(message) or _is_written_in(source, missing[1] if missing else message):
        return message
    return f"a key or variable that it looks up does not exist, and its name may be secret; {advice}"


def _is_written_in(source: str, text: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(text)}(?!\w)", source) is not None
