"""Says why a template failed, in words that the template holds and never with a variable's value."""

from __future__ import annotations

import re

from ansible.errors import AnsibleError, AnsibleTemplateSyntaxError, AnsibleUndefinedVariable
from jinja2 import TemplateNotFound

from ._vaulted import is_vaulted, place_of

_ADVICE = "try the file with ansible.builtin.template to see why"
_WITHOUT_VALUES = re.compile(r"'\w+' is undefined|No \w+ item, sequence was empty\.")
# The name in these may have been computed, as in `table[password]`.
_MISSING_NAME = re.compile(
    r"(?:object of type '\w+' has no attribute |No variable named |hostvars\[)'?([^']+)'?(?: was found\.|\])?"
)


def template_problem(error: AnsibleError, template: str, *, is_secret: bool) -> str:
    """`is_secret` says that the template's own text was encrypted."""
    # Ansible renders a variable's value as a template too, so what failed may be a password with braces in it.
    source = error.obj if isinstance(error.obj, str) else ""
    is_own = source == template
    if is_vaulted(source):
        return f"the vaulted value at {place_of(source)} fails as a template; if it is plain text, mark it !unsafe"
    if isinstance(error, AnsibleTemplateSyntaxError):
        if not is_own:
            return f"the value at {place_of(source)} is not a valid template; if it is plain text, mark it !unsafe"
        line = f"line {getattr(error.__cause__, 'lineno', '?')}"
        included = getattr(error.__cause__, "name", None)
        return f"{line}{f' of {included}' if included else ''}: {'Syntax error' if is_secret else error.message}"
    if isinstance(error, AnsibleUndefinedVariable):
        return _undefined(str(error.message), source)
    if isinstance(error.__cause__, TemplateNotFound):
        name = str(error.__cause__.name)
        return f"{name if _is_written_in(source, name) else 'a file'}, which it includes, is missing"
    plugin = re.match(r"The \w+ plugin '[\w.]+' failed", str(error))
    return f"{plugin[0] if plugin else 'an expression failed'}; {_ADVICE}"


def _undefined(message: str, source: str) -> str:
    missing = _MISSING_NAME.fullmatch(message)
    if _WITHOUT_VALUES.fullmatch(message) or _is_written_in(source, missing[1] if missing else message):
        return message
    return f"a key or variable that it looks up does not exist, and its name may be secret; {_ADVICE}"


def _is_written_in(source: str, text: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(text)}(?!\w)", source) is not None
