"""A module imports this first, to halve the time in which it loads the rest of the collection.

Ansible sends a module's source in a zip file, and Python compiles each file in that twice: once only to learn its name.
"""

from __future__ import annotations

import sys
from pathlib import Path
from zipimport import zipimporter

_FOLDER = str(Path(__file__).parent)


class _SourceImporter(zipimporter):
    def get_filename(self, fullname: str) -> str:
        path = Path(self.archive, self.prefix, fullname.rpartition(".")[2])
        return str(path / "__init__.py" if self.is_package(fullname) else path.with_suffix(".py"))


def _importer_for(folder: str) -> zipimporter:
    if not folder.startswith(_FOLDER):
        raise ImportError(folder)
    return _SourceImporter(folder)


if isinstance(sys.path_importer_cache.get(_FOLDER), zipimporter):
    sys.path_hooks.insert(0, _importer_for)
    del sys.path_importer_cache[_FOLDER]
