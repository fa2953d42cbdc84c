"""What is true of templates and Vault files under every ansible-core."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from ansible.parsing.vault import is_encrypted_file


class TemplateFault(Exception):
    """A template has failed. Its parts may hold secrets, so only `template_problem` puts it into words."""

    def __init__(self, source: str, error: Exception, cause: BaseException | None) -> None:
        super().__init__("a template has failed")
        # The template that failed, which may be the value of a variable that another one uses.
        self.source = source
        self.error = error
        self.cause = cause


def may_have_template(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(may_have_template, value.values()))
    if isinstance(value, list):
        return any(map(may_have_template, value))
    if isinstance(value, str):
        return "{" in value or value.startswith("#jinja2:")
    return not (value is None or isinstance(value, (int, float)))


@cache
def is_encrypted_path(path: str) -> bool:
    try:
        # Variables may have come through a pipe, which must not be opened again.
        if not Path(path).is_file():
            return False
        with Path(path).open("rb") as file:
            return bool(is_encrypted_file(file))
    except OSError:
        return False
