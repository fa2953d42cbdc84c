"""The API server's `Warning` headers, in words that are safe to show."""

from __future__ import annotations

import re

from .._input.text import one_line

_WARNING = re.compile(r'(\d{3}) \S+ "((?:[^"\\]|\\.)*)"')
# The other codes are those of HTTP caches.
_KUBERNETES_CODE = "299"


def server_warnings(url: str, header: str, *, about_secret: bool) -> list[str]:
    """`header` has all of a response's warnings, with commas between them."""
    texts = [re.sub(r"\\(.)", r"\1", text) for code, text in _WARNING.findall(header) if code == _KUBERNETES_CODE]
    if texts and about_secret:
        # A webhook or a policy can put the Secret's data into any part of a warning.
        return [f"the API server {url} warns about a Secret; its words are withheld, since they may quote the data"]
    return [f"the API server {url} warns: {one_line(text)}" for text in texts]
