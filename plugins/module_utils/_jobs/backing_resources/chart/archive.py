"""The files of a packed chart and of its subcharts."""

from __future__ import annotations

import codecs
import io
import re
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from functools import cached_property

from ...._failure import Failure, about
from ...._input import limits
from ...._input.documents import load_all
from ...._input.text import to_base64
from ...._objects.resources import Object

# Helm ignores a subchart whose name begins with a dot or an underscore.
_FOLDER = r"(?:charts/[^/._][^/]*/)*"
_PACKED_SUBCHART = re.compile(rf"{_FOLDER}charts/[^/._][^/]*\.tgz")
_CRD_FILE = re.compile(rf"({_FOLDER})crds/.*\.(?i:ya?ml|json)")
_DESCRIPTION = re.compile(rf"{_FOLDER}(Chart|values|requirements)\.yaml")
_MARKER = 'kind: ConfigMap\napiVersion: v1\nmetadata: {{name: "{}", annotations: {{helm.sh/hook: test}}}}\n'


class Archive:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self._size = 0

    @cached_property
    def files(self) -> dict[str, bytes]:
        """By their paths in the chart. A packed subchart counts as a folder."""
        try:
            return dict(self._unpacked(self.content, ""))
        except (tarfile.TarError, OSError, EOFError, zlib.error):
            raise Failure("the chart is not an archive that `helm package` has made") from None

    @cached_property
    def metadata(self) -> Object:
        with about("Chart.yaml"):
            found = load_all(self.files.get("Chart.yaml", b""), verbatim=True, as_helm_does=True)
        return found[0] if found and isinstance(found[0], dict) else {}

    @cached_property
    def crd_files(self) -> dict[str, list[str]]:
        """The files in `crds/`, by the folder of their chart. That of the chart itself is empty."""
        found: dict[str, list[str]] = {}
        for path in sorted(self.files):
            if match := _CRD_FILE.fullmatch(path):
                found.setdefault(match[1], []).append(path)
        return found

    def is_chart_of(self, release: Object) -> bool:
        """Say whether a revision has this chart's name, version and templates."""
        chart = release["chart"]
        templates = {each["name"]: each["data"] or "" for each in chart.get("templates") or ()}
        own = {path: to_base64(content) for path, content in self.files.items() if path.startswith("templates/")}
        return templates == own and all(
            chart["metadata"].get(key) == self.metadata.get(key) for key in ("name", "version")
        )

    def mentions(self, *words: bytes) -> bool:
        templates = (content for path, content in self.files.items() if "templates/" in path)
        return any(word in content for content in templates for word in words)

    def with_markers(self) -> bytes:
        """Return the chart with no templates, but a hook in each subchart that has CRDs, named by its position.

        Rendering that shows which subcharts the values enable.
        """
        files = {path: content for path, content in self.files.items() if _DESCRIPTION.fullmatch(path)}
        for position, folder in enumerate(self.crd_files):
            files[f"{folder}templates/marker.yaml"] = _MARKER.format(position).encode()
        return archive_of({path.replace(".tgz/", "-tgz/"): content for path, content in files.items()})

    def _unpacked(self, content: bytes, folder: str) -> Iterator[tuple[str, bytes]]:
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            for member in archive:
                self._size += member.size
                limits.check_text_size(self._size, "the chart")
                if member.isfile() and (file := archive.extractfile(member)):
                    path = folder + member.name.partition("/")[2]
                    if _PACKED_SUBCHART.fullmatch(path):
                        yield from self._unpacked(file.read(), f"{path}/")
                    else:
                        yield path, file.read().removeprefix(codecs.BOM_UTF8)


def archive_of(files: Mapping[str, bytes]) -> bytes:
    """Return a chart's archive with these files."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(f"chart/{path}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()
