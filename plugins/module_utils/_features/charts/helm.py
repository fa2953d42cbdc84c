"""A chart's archive, and the program `helm`. It gets values in files without a name, and the cluster by a gateway."""

from __future__ import annotations

import codecs
import io
import json
import os
import re
import shutil
import tarfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..._client.programs import Runner, nameless_file, runner_with_folder
from ..._input import limits
from ..._input.documents import load_all
from ..._input.failure import Failure, about
from ..._input.text import decode, to_base64
from ..._objects.resources import Object
from ..._write.context import Context
from .options import Chart

# Helm ignores a subchart whose name begins with a dot or an underscore.
_FOLDER = r"(?:charts/[^/._][^/]*/)*"
_PACKED_SUBCHART = re.compile(rf"{_FOLDER}charts/[^/._][^/]*\.tgz")
_CRD_FILE = re.compile(rf"({_FOLDER})crds/.*\.(?i:ya?ml|json)")
_DESCRIPTION = re.compile(rf"{_FOLDER}(Chart|values|requirements)\.yaml")
_MARKER = 'kind: ConfigMap\napiVersion: v1\nmetadata: {{name: "{}", annotations: {{helm.sh/hook: test}}}}\n'

_OLDEST = (3, 17)
_INSTALL = "install Helm 3.17 or newer, or Helm 4, where the module runs"
# Each could lead it to another cluster, or make it print values.
_UNSAFE_VARIABLES = ("HELM_KUBE", "HELM_NAMESPACE", "HELM_DEBUG", "HELM_DRIVER", "KUBE", "K8S_AUTH_")
# Helm runs in a folder of its own, so these are made absolute.
_PATH_VARIABLES = re.compile(r"(HELM|XDG|DOCKER)_\w*(HOME|CONFIG|CACHE|PLUGINS)|SSL_CERT_FILE")
_LONGEST_MESSAGE = 4000
# The largest published charts take a third of it. A template that loops takes all that it can get.
_MOST_MEMORY_MIB = 1024
# Go collects garbage less often, which saves a fifth of a render, until the memory in use nears this limit.
_GO_SETTINGS = {"GOGC": "400", "GOMEMLIMIT": "400MiB"}
_WITH_LIMIT = ("/bin/sh", "-c", f'ulimit -d {_MOST_MEMORY_MIB * 1024} 2>/dev/null; exec "$@"', "sh")


class Archive:
    """The files of a packed chart and of its subcharts."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self._size = 0

    @cached_property
    def files(self) -> dict[str, bytes]:
        """The files, by their paths in the chart. A packed subchart counts as a folder."""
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


class File(NamedTuple):
    """An argument that stands for a file with this content. The name is for messages."""

    name: str
    content: bytes


@contextmanager
def helm_for(context: Context, chart: Chart, timeout: float) -> Iterator[Helm]:
    """Yield a runner for `helm`, with a temporary folder. Raise Failure if Helm is missing or too old."""
    with runner_with_folder() as (runner, folder):
        yield Helm(context, chart, timeout, runner, folder)


class Helm:
    """Runs `helm` for one chart."""

    def __init__(self, context: Context, chart: Chart, timeout: float, runner: Runner, folder: Path) -> None:
        self._context = context
        self._chart = chart
        self._timeout = timeout
        self._runner = runner
        self._folder = folder
        environ = context.session.environ
        self._environ = {name: environ[name] for name in environ if not name.startswith(_UNSAFE_VARIABLES)}
        paths = filter(_PATH_VARIABLES.fullmatch, list(self._environ))
        self._environ.update({name: str(Path(environ[name]).absolute()) for name in paths if environ[name]})
        self._environ.update(KUBECONFIG=os.devnull, KUBECACHEDIR=str(folder / "cache"), TMPDIR=str(folder))
        self._program = shutil.which("helm", path=environ.get("PATH", os.defpath))
        context.session.once("helm", self._checked_version)

    def dry_run(self, archive: bytes, values: Sequence[File], server: str, *, is_upgrade: bool) -> Object:
        """Return Helm's record of the revision that it would make. `values` are as for `-f`, in order."""
        cluster = {"name": "item", "cluster": {"server": server}}
        context = {"name": "item", "context": {"cluster": "item"}}
        kubeconfig = {"current-context": "item", "clusters": [cluster], "contexts": [context]}
        # Helm opens these two more than once, and on macOS each /dev/fd/N can be read only once.
        (self._folder / "chart.tgz").write_bytes(archive)
        (self._folder / "kubeconfig").write_text(json.dumps(kubeconfig))
        arguments: list[str | File] = [
            *("upgrade" if is_upgrade else "install", self._chart.release, "./chart.tgz", "--skip-crds"),
            *("--namespace", self._context.namespace, "--kubeconfig=kubeconfig", "--qps=1000", "--burst-limit=1000"),
            *("--dry-run=server", "--output=json", "--take-ownership", "--disable-openapi-validation"),
            *(obj for file in values for obj in ("--values", file)),
        ]
        # Should it ever find the kubeconfig empty, it must not go to its default address.
        output = self._run("render the chart", arguments, {"HELM_KUBEAPISERVER": server})
        return dict(json.loads(output[output.index('{"name":') :]))

    def forget_discovery(self) -> None:
        shutil.rmtree(self._folder / "cache", ignore_errors=True)

    def _checked_version(self) -> int:
        if self._program is None:
            raise Failure(f"the chart has to be rendered, and helm is not on the PATH; {_INSTALL}")
        found = re.search(r"v(\d+)\.(\d+)", self._run("tell its version", ["version", "--short"]))
        if not found or (int(found[1]), int(found[2])) < _OLDEST:
            raise Failure(f"the chart has to be rendered, and helm is {found[0] if found else 'too old'}; {_INSTALL}")
        return int(found[1])

    def pull(self) -> bytes:
        chart, destination = self._chart, self._folder / "pulled"
        destination.mkdir()
        source = [chart.ref, *(["--repo", chart.repo] if chart.repo else [])]
        if known := self._name_of_repo():
            # Only under its own name does a repository get the login that Helm has for it.
            self._run("read the repository", ["repo", "update", known])
            source = [f"{known}/{chart.ref}"]
        options = ["--version", chart.version] if chart.version else []
        if chart.plain_http:
            options.append("--plain-http")
        self._run("fetch the chart", ["pull", *source, *options, "--destination", str(destination)])
        return next(destination.iterdir()).read_bytes()

    def repos_with_the_chart(self) -> list[str]:
        """Return the addresses of the user's repositories whose cached index has the chart's name and version."""
        chart, repos = self._chart, self._repos()
        search = ["search", "repo", chart.ref, "--version", chart.version or "", "--output=json"]
        found = {each["name"] for each in json.loads(self._run("search its repositories", search))} if repos else set()
        return [url for name, url in repos.items() if f"{name}/{chart.ref}" in found]

    def _name_of_repo(self) -> str | None:
        repos = self._repos() if self._chart.repo else {}
        return next((name for name, url in repos.items() if url.rstrip("/") == str(self._chart.repo).rstrip("/")), None)

    def _repos(self) -> dict[str, str]:
        # Helm 3 fails where it has none.
        with suppress(Failure, ValueError):
            listed = json.loads(self._run("list its repositories", ["repo", "list", "--output=json"]))
            return {each["name"]: each["url"] for each in listed}
        return {}

    def _run(self, purpose: str, arguments: Sequence[str | File], environ: Mapping[str, str] | None = None) -> str:
        """Return its output."""
        with ExitStack() as stack:
            command, files = [*_WITH_LIMIT, self._program or "helm"], {}
            for argument in arguments:
                if isinstance(argument, File):
                    file = stack.enter_context(nameless_file())
                    file.write(argument.content)
                    file.seek(0)
                    files[file.fileno()] = argument.name
                command.append(f"/dev/fd/{file.fileno()}" if isinstance(argument, File) else argument)
            stack.enter_context(self._context.api.progress.waiting(f"waiting for helm to {purpose}", self._timeout))
            try:
                code, output, errors = self._runner.run(
                    command,
                    self._timeout,
                    {**_GO_SETTINGS, **self._environ, **(environ or {})},
                    cwd=self._folder,
                    pass_fds=list(files),
                    most_bytes=limits.MAX_TEXT_BYTES,
                )
            except OSError as error:
                raise Failure(f"helm cannot be run: {error.strerror}; {_INSTALL}") from None
        limits.check_text_size(len(output), "the render")
        if code is None:
            raise Failure(f"helm did not {purpose} within wait_timeout, {self._timeout:g} s, and was ended")
        if code and re.search(rb"out of memory|cannot allocate memory", errors):
            limit = f"more than the limit of {_MOST_MEMORY_MIB} MiB of memory"
            raise Failure(f"helm cannot {purpose}: it takes {limit}; look for a template that loops")
        if code:
            words = re.sub(r"/dev/fd/(\d+)", lambda path: files.get(int(path[1]), path[0]), self._words_in(errors))
            raise Failure(f"helm cannot {purpose}: {words}")
        return decode(output)

    def _words_in(self, errors: bytes) -> str:
        """Return its message on one line. It is masked first, since a value that is cut or folded could not be."""
        text = self._context.report.mask.text(errors.decode(errors="replace"))
        text = text[max(text.rfind("Error: "), 0) :] if text.count("Error: ") == 1 else text
        words = " ".join(text.replace("Use --debug flag to render out invalid YAML", "").split())
        return re.sub(r"^Error: (\w+ FAILED: )?", "", words)[:_LONGEST_MESSAGE] or "it says nothing"
