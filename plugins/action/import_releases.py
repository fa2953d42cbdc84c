"""Runs the module `import_releases`, and writes a file of variables for each release, with its values beside it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import count
from pathlib import Path

from ansible.parsing.vault import match_encrypt_secret

from ..module_utils._features.all_features import FEATURES
from ..module_utils._features.charts.options import merged_values
from ..module_utils._input.arguments import plain
from ..module_utils._input.documents import dump, load_all
from ..module_utils._input.failure import Failure
from ..module_utils._objects.resources import dig
from ..module_utils._run.execute import Result
from ..module_utils._status.releases import OPERATION, FoundRelease
from ..module_utils._write.context import Params
from ..module_utils._write.report import SECRETS
from ..plugin_utils._action import OperationAction
from ..plugin_utils._applications import applications_in, can_name_an_application, lists_of
from ..plugin_utils._reports import report_entry
from ..plugin_utils._role_variables import Connection
from ..plugin_utils._run_state import StepResult, state_of_the_run
from ..plugin_utils._summary import failure_lines, headline, indented

_NO_REPO = "# Helm does not record where a chart is from. Add repo, or an oci:// ref, before the first upgrade."


class ActionModule(OperationAction):
    operation = OPERATION

    _supports_async = False

    def perform(self, _arguments: Params) -> Result:
        with state_of_the_run(self.variables) as state:
            if state is None:
                raise Failure("this module is for the collection's own playbooks alone")
            connection = Connection.of(self)
            connection.check_is_chosen(connection.options)
            self.vaulted.update(connection.vaulted)
            arguments = {**self.with_anchored_paths(connection.options), "_namespaces": self._namespaces()}
            result = self.masked(super().perform(arguments))
            found = result.pop(SECRETS, [])
            self._shared_names = {name for name, n in Counter(each["name"] for each in found).items() if n > 1}
            self._taken = applications_in(self.variables)
            report = [self._import(release) for release in found]

            entry = report_entry([result])
            imported = "to import" if self.is_check_mode else "imported"
            counts = Counter("left out" if each["left_out"] else imported for each in report)
            lines = [*map(_line, report), *failure_lines([entry])]
            state.steps["import"] = StepResult(
                [f"releases: {headline(counts) if counts else 'none'}", *indented(lines)],
                clusters=list(filter(None, [entry.get("cluster")])),
                has_failed=entry["failed"] or any(each["failed"] for each in report),
            )
            outcome = {"changed": imported in counts, "warnings": result.get("warnings", [])}
            return {**outcome, **self.published({"import": report})}

    def _namespaces(self) -> list[str]:
        """Return those to import. On a command line, they have commas between them."""
        value = plain(self.variable("operatorless_import_namespaces")) or []
        namespaces = value if isinstance(value, list) else str(value).split(",")
        return list(dict.fromkeys(str(each).strip() for each in namespaces))

    @cached_property
    def _folder(self) -> Path:
        """The folder, as the files name it. Each of several hosts has one of its own."""
        folder = self.project_path(str(self.variable("operatorless_import_dir") or "imported"))
        if len(self.variables.get("groups", {}).get("operatorless", ())) > 1:
            folder /= self.variables["inventory_hostname"]
        return folder.relative_to(self.project_path("")) if folder.is_relative_to(self.project_path("")) else folder

    @cached_property
    def _declared(self) -> dict[tuple[str, str], str]:
        """The variable that declares each release, by its namespace and its name. Templates are not looked into."""
        lists = (
            name for feature in FEATURES if feature.applies_sets for name in lists_of(feature, self.variables).values()
        )
        return {
            (str(item.get("namespace")), str(dig(item, "chart", "release") or item.get("name"))): name
            for name in lists
            if isinstance(self.variables.get(name), list)
            for item in self.variables[name]
            if dig(item, "chart")
        }

    def _import(self, release: FoundRelease) -> Result:
        """Write the release's files, and return its entry in the report."""
        entry = {"namespace": release["namespace"], "name": release["name"], "files": [], "has_repo": False}
        if "left_out" in release:
            return {**entry, "left_out": release["left_out"], "failed": "has_failed" in release}
        if variable := self._declared.get((release["namespace"], release["name"])):
            return {**entry, "left_out": f"{variable} has it already", "failed": False}
        try:
            application, is_imported = self._application_of(release)
            if is_imported:
                return {**entry, "left_out": f"{self._folder / application}.yml has it already", "failed": False}
            files = self._files(application, release)
            self._write(files)
        except Failure as failure:
            return {**entry, "left_out": str(failure), "failed": True}
        except OSError as error:
            return {**entry, "left_out": f"{error.filename}: {error.strerror}", "failed": True}
        has_repo = "repo" in release["item"]["chart"]
        return {**entry, "files": list(map(str, files)), "has_repo": has_repo, "left_out": None, "failed": False}

    def _application_of(self, release: FoundRelease) -> tuple[str, bool]:
        """Return the first name whose files are free, or else are this release's, and whether they are."""
        for name in self._names_for(release):
            own, *values = (self.project_path(str(each)) for each in self._paths(name))
            if own.is_file() and _heading(release).encode() in own.read_bytes():
                return name, True
            is_free = name not in self._taken and not any(each.exists() for each in (own, *values))
            if is_free and not (name == _as_variable(release["name"]) and release["name"] in self._shared_names):
                self._taken.add(name)
                return name, False
        raise AssertionError

    def _names_for(self, release: FoundRelease) -> Iterator[str]:
        short = _as_variable(release["name"])
        long = _as_variable(f"{release['name']}-{release['namespace']}")
        yield from filter(can_name_an_application, (short, long))
        yield from (f"{long}_{number}" for number in count(2))

    def _paths(self, application: str) -> list[Path]:
        """Return the files for the variables, the values and the credentials."""
        # There, Ansible would take each file with a usual suffix for variables.
        is_in_inventory = not {"group_vars", "host_vars"}.isdisjoint(self.project_path(str(self._folder)).parts)
        values = self._folder / "values"
        suffix = "values" if is_in_inventory else "yml"
        return [
            self._folder / f"{application}.yml",
            values / f"{application}.{suffix}",
            values / f"{application}.secret.{suffix}",
        ]

    def _files(self, application: str, release: FoundRelease) -> dict[Path, bytes]:
        own, clear, secret = self._paths(application)
        texts = {
            path: dump(release[part]) for path, part in ((clear, "values"), (secret, "credentials")) if release[part]
        }
        as_read: object = reduce(merged_values, (each for text in texts.values() for each in load_all(text)), {})
        if as_read != merged_values(release["values"], release["credentials"]):
            raise Failure("its values do not stay the same in YAML, so adopting it would be an upgrade")
        files = {path: text.encode() for path, text in texts.items()}
        if secret in files:
            if not self.core.has_vault_password:
                raise Failure("its values hold a credential; give a password with --vault-password-file or -J")
            vault_id, password = match_encrypt_secret(self.core.vault.secrets)
            files[secret] = self.core.vault.encrypt(files[secret], password, vault_id)
        return {own: _variables(application, release, list(files)).encode(), **files}

    def _write(self, files: Mapping[Path, bytes]) -> None:
        """Write the variables last, so that no run finds them without their values."""
        if not self.is_check_mode:
            for path, content in reversed(list(files.items())):
                self.project_path(str(path)).parent.mkdir(parents=True, exist_ok=True)
                with self.project_path(str(path)).open("xb") as file:
                    file.write(content)


def _as_variable(name: str) -> str:
    word = re.sub(r"[^a-z0-9]+", "_", name.lower())
    return word if word[:1].isalpha() else f"app_{word.lstrip('_')}"


def _variables(application: str, release: FoundRelease, values_files: Sequence[Path]) -> str:
    """Return the application's file, laid out as a person would write it."""
    item, chart = release["item"], release["item"]["chart"]
    names = dump([{key: item[key] for key in ("name", "namespace")}]).splitlines()
    options = [] if "repo" in chart else [_NO_REPO]
    options += dump(chart).splitlines()
    if values_files:
        options += ["values_files:", *indented(dump(list(map(str, values_files))).splitlines())]
    lines = [*names, "  take_over_from: [helm]", "  chart:", *indented(indented(options))]
    return "\n".join([f"---\n{_heading(release)}{application}__workloads_items:", *indented(lines), ""])


def _heading(release: FoundRelease) -> str:
    return f"# The Helm release {release['namespace']}/{release['name']}.\n"


def _line(entry: Result) -> str:
    place = f"{entry['namespace']}/{entry['name']}"
    if entry["left_out"]:
        return f"{'failed: ' if entry['failed'] else ''}{place} was left out: {entry['left_out']}"
    return f"{place}: {entry['files'][0]}{'' if entry['has_repo'] else '; it needs repo before its first upgrade'}"
