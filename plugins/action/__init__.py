"""Lets Python cache the bytecode of this collection's own utilities. Ansible imports this before any of our actions.

Ansible's loader for collections compiles their source anew on every run, which takes longer than five converged tasks.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path

_PLUGINS = __name__.rpartition(".")[0]


class _StandardLoading:
    def find_spec(self, name: str, folders: Sequence[str] | None, _target: object = None) -> ModuleSpec | None:
        if not (folders and name.startswith((f"{_PLUGINS}.module_utils.", f"{_PLUGINS}.plugin_utils."))):
            return None
        file = Path(next(iter(folders)), f"{name.rpartition('.')[2]}.py")
        return spec_from_file_location(name, file) if file.is_file() else None


sys.meta_path.insert(0, _StandardLoading())
