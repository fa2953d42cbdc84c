"""Every use of Ansible's and Jinja's internals, with all that differs between versions of ansible-core.

Versions before 2.19 are made to act like the newer ones. There, any string is a template unless it is marked unsafe, a
result that looks like a list or a mapping becomes one, and a value forgets that it came from Vault.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property, wraps
from pathlib import Path
from typing import Any

import jinja2
from ansible import constants, errors, template
from ansible.parsing.vault import VaultLib, is_encrypted_file
from ansible.template import Templar
from jinja2.runtime import Context

from ..module_utils._input.arguments import leaves_of
from ._shared_variables import SharedVariables

_HAS_TAGS = hasattr(template, "trust_as_template")

if _HAS_TAGS:
    with suppress(ImportError):
        from ansible._internal._datatag._tags import Origin
    from ansible.parsing.vault import VaultHelper
else:
    from ansible.executor.task_executor import remove_omit
    from ansible.utils.unsafe_proxy import wrap_var

_REPORTS = [f"{role.name}_report" for role in (Path(__file__).resolve().parents[2] / "roles").iterdir()]
_LOOKUPS = frozenset(("lookup", "query", "q"))
# No variable can have this name.
_CLOSED_VAULT = "closed vault"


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


@dataclass(frozen=True)
class Uses:
    # The variables, such as `installer_report`.
    report: frozenset[str] = frozenset()
    lookup: bool = False
    # Whether Vault has failed to decrypt something that it uses.
    closed_vault: bool = False

    def __bool__(self) -> bool:
        return bool(self.report or self.lookup or self.closed_vault)

    def is_due(self, *, has_anything_changed: bool) -> bool:
        """Say whether it has to be templated again. A lookup may read what an earlier role has made."""
        return bool(self.report or (self.lookup and has_anything_changed))

    def __or__(self, other: Uses) -> Uses:
        return Uses(self.report | other.report, self.lookup or other.lookup, self.closed_vault or other.closed_vault)


NO_USES = Uses()


class NamesUsed(set[str]):
    @property
    def uses(self) -> Uses:
        """The reports and lookups among the names. Through the variable `vars`, a template may use any report."""
        if not self:
            return NO_USES
        reports = frozenset(name for name in _REPORTS if name in self or "vars" in self)
        return Uses(reports, not self.isdisjoint(_LOOKUPS), _CLOSED_VAULT in self)


# What each `noting_uses` that is under way has collected.
_NOTING: list[NamesUsed] = []


@contextmanager
def noting_uses() -> Iterator[NamesUsed]:
    """Collect the name of each variable and function that a template refers to, whether or not it is defined.

    Jinja looks them all up through one method. So this also sees into other variables, includes and the lookup
    `template`, which no reading of the text could.
    """
    names, look_up = NamesUsed(), Context.resolve_or_missing

    def noting(context: Context, key: str) -> Any:
        names.add(key)
        found = look_up(context, key)
        return noting_terms(found) if key in _LOOKUPS and callable(found) else found

    def noting_terms(lookup: Callable[..., Any]) -> Callable[..., Any]:
        """Note what a lookup is given too, since `vars` takes the names of variables."""

        @wraps(lookup)
        def call(*arguments: Any, **options: Any) -> Any:
            names.update(str(term) for term in arguments[1:] if isinstance(term, str) and term in _REPORTS)
            return lookup(*arguments, **options)

        return call

    Context.resolve_or_missing = noting  # type: ignore[method-assign,assignment]
    _NOTING.append(names)
    try:
        yield names
    finally:
        _NOTING.pop()
        Context.resolve_or_missing = look_up  # type: ignore[method-assign]


class AnsibleCore:
    """Templates for one task. What a template has given is never a template again."""

    def __init__(self, action: Any, variables: Mapping[str, Any]) -> None:
        self._action = action
        self._variables = variables
        self._shared = SharedVariables(variables, self._template, TemplateFault, self.is_inline_vault_value)
        # By the number of shared values that it has.
        self._templars: dict[int, Any] = {}

    def arguments(self) -> Mapping[str, Any]:
        """Return the task's arguments. All but `each` are templated."""
        return self._action._task.args  # type: ignore[no-any-return]

    def template(self, value: object) -> Any:
        # Asking Ansible costs more than all else that is done for a converged item, and most items have no template.
        if not may_have_template(value):
            return value
        self._shared.note(value)
        return self._template(value)

    def render(self, text: str, folders: Sequence[str], variables: Mapping[str, Any], texts: Mapping[str, Any]) -> Any:
        """Render a file's text. No string in `texts`, which are variables too, is a template."""
        available = {**self._with_shared(text, variables, texts), **texts}
        templar = self._action._templar.copy_with_new_env(searchpath=folders, available_variables=available)
        return self._run(templar, template.trust_as_template(text), escape_backslashes=False)

    def is_vaulted(self, value: object) -> bool:
        """Say whether it was encrypted, alone or with its file. Text that a template has built is not known to be."""
        origin = Origin.get_tag(value)
        return self.is_inline_vault_value(value) or bool(origin and origin.path and is_encrypted_path(origin.path))

    def is_inline_vault_value(self, value: object) -> bool:
        """Say so without decrypting it."""
        return VaultHelper.get_ciphertext(value, with_tags=False) is not None

    def encrypted_files(self) -> list[object]:
        """Return the content of each encrypted file of variables that Ansible has read."""
        return [content for path, content in self._action._loader._FILE_CACHE.items() if is_encrypted_path(path)]

    def place_of(self, value: object) -> str:
        return str(Origin.get_tag(value) or "an unknown place")

    def variable_with(self, text: str) -> str | None:
        """Return the name of the variable in which this very text is written, at any depth."""
        if text:
            for name, value in self._variables.items():
                same = (each for each in leaves_of(value) if isinstance(each, str) and each == text)
                if name != "vars" and self.place_of(text) in map(self.place_of, same):
                    return name
        return None

    @property
    def vault(self) -> Any:
        return self._action._loader._vault

    @property
    def has_vault_password(self) -> bool:
        return bool(self.vault.secrets)

    def turn_pipelining_on(self) -> None:
        """Keep a module's arguments out of a temporary file, unless the user has turned pipelining off."""
        connection, variables = self._action._connection, self._variables
        plugin = {"plugin_type": "connection", "plugin_name": connection._load_name}
        # The task's own variables would not do, since Ansible adds its default to them.
        inventory = variables["hostvars"].get(self._action._task.delegate_to or variables["inventory_hostname"]) or {}
        # A connection that cannot pipeline has no such option.
        with suppress(errors.AnsibleError):
            _, origin = constants.config.get_config_value_and_origin("pipelining", variables=inventory, **plugin)
            if origin == "default":
                connection.set_option("pipelining", True)  # noqa: FBT003

    def remove_temporary_folder(self) -> None:
        self._action._remove_tmp_path(self._action._connection._shell.tmpdir)

    def as_stat(self, value: dict[str, Any]) -> Any:
        # Ansible drops a stat whose type differs from the one that it has, and what set_stats publishes is tagged.
        return Origin(description="operatorless.k8s").tag(value)

    @property
    def _templar(self) -> Any:
        shared = self._shared.values
        if len(shared) not in self._templars:
            self._templars = {len(shared): self._new_templar({**self._variables, **shared})}
        return self._templars[len(shared)]

    def _new_templar(self, variables: Mapping[str, Any]) -> Any:
        return self._action._templar.copy_with_new_env(available_variables=variables)

    def _with_shared(self, text: str, variables: Mapping[str, Any], texts: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return a file's variables, with the shared values that do not depend on what only this file has."""
        self._shared.note(text)
        return {**variables, **self._shared.independent_of({*texts, *(variables.keys() - self._variables.keys())})}

    def _template(self, value: object) -> Any:
        try:
            return self._run(self._templar, value)
        except errors.AnsibleValueOmittedError:
            return None

    def _run(self, templar: Any, value: object, **options: bool) -> Any:
        try:
            return templar.template(value, **options)
        except errors.AnsibleValueOmittedError:
            raise
        except errors.AnsibleError as error:
            # Where a plugin has failed inside a list or a mapping, only Ansible's marker knows in which template.
            marked = getattr(getattr(error.__context__, "source", None), "_marker_template_source", None)
            source = next((each for each in (marked, error.obj) if isinstance(each, str)), "")
            raise TemplateFault(source, error, error.__cause__) from None


class _OldAnsibleCore(AnsibleCore):
    def arguments(self) -> Mapping[str, Any]:
        """Template again what Ansible has not left as text, for it may have made a mapping of a password."""
        arguments = wrap_var(self._action._task.args)
        written = self._action._task.untemplated_args
        for name in arguments.keys() & written.keys():
            if name == "each":
                arguments[name] = written[name]
            elif not isinstance(arguments[name], str):
                arguments[name] = self.template(written[name])
        return arguments  # type: ignore[no-any-return]

    def render(self, text: str, folders: Sequence[str], variables: Mapping[str, Any], texts: Mapping[str, Any]) -> Any:
        templar = _OldTemplar(
            self._action._loader, {**self._with_shared(text, variables, texts), **wrap_var(texts)}, folders
        )
        return self._run(templar, text, escape_backslashes=False)

    def is_vaulted(self, value: object) -> bool:
        return str(value) in self._vaulted_texts

    def is_inline_vault_value(self, value: object) -> bool:
        return hasattr(value, "__ENCRYPTED__")

    def place_of(self, value: object) -> str:
        place = getattr(value, "ansible_pos", None)
        return ":".join(map(str, place)) if place else "an unknown place"

    def as_stat(self, value: dict[str, Any]) -> Any:
        return value

    def _template(self, value: object) -> Any:
        return wrap_var(remove_omit({"it": self._run(self._templar, value)}, self._variables.get("omit")).get("it"))

    def _run(self, templar: Any, value: object, **options: bool) -> Any:
        templar.faults.clear()
        # At -vvv, Ansible prints the traceback of a lookup that fails, with its arguments.
        display = self._action._display
        verbosity, display.verbosity = display.verbosity, 0
        try:
            return templar.template(value, **options)
        except Exception as error:
            # A variable's fault is quoted in that of each template that uses it. `default` may have hidden others.
            quoted = (each for each in templar.faults if str(getattr(each[1], "message", each[1])) in str(error))
            source, first = next(quoted, ("", error))
            raise TemplateFault(source, first, first.__context__ or first) from None
        finally:
            display.verbosity = verbosity

    def _new_templar(self, variables: Mapping[str, Any]) -> Any:
        return _OldTemplar(self._action._loader, variables, [self._action._loader.get_basedir()])

    @cached_property
    def _vaulted_texts(self) -> set[str]:
        if not self.has_vault_password:
            return set()
        variables = [dict(self._variables, vars=None), self._action._task.untemplated_args]
        return {*_vaulted_in(self.encrypted_files(), is_encrypted=True), *_vaulted_in(variables, is_encrypted=False)}


def _vaulted_in(value: object, *, is_encrypted: bool) -> Iterator[str]:
    path = getattr(value, "_data_source", None)
    is_encrypted = is_encrypted or bool(path and is_encrypted_path(path))
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _vaulted_in(item, is_encrypted=is_encrypted)
    elif is_encrypted or hasattr(value, "__ENCRYPTED__"):
        # Another password's value cannot be opened, and so cannot be shown either.
        with suppress(errors.AnsibleError):
            yield str(value)


class _OldTemplar(Templar):  # type: ignore[misc]
    """One expression gives its value as it is, and anything else gives text. Notes each template that fails."""

    def __init__(self, loader: Any, variables: Mapping[str, Any], folders: Sequence[str]) -> None:
        super().__init__(loader, _OpenedVariables(variables))
        self.faults: list[tuple[str, Exception]] = []
        self.jinja2_native = self._fail_on_undefined_errors = True
        environment = vars(self).get("_environment") or self.environment
        environment.__class__ = type("Exact", (template.AnsibleNativeEnvironment,), {"concat": staticmethod(_joined)})
        environment.loader = jinja2.FileSystemLoader(folders)
        # Taking the context keeps Jinja from turning a constant into text as it compiles.
        environment.finalize = jinja2.pass_context(lambda _context, value: _finalized(value))

    def template(self, variable: object, *args: Any, **kwargs: Any) -> Any:
        return super().template(_opened(variable), *args, **kwargs)

    def do_template(self, data: str, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().do_template(data, *args, **kwargs)
        except Exception as error:
            self.faults.append((data, error))
            raise


class _OpenedVariables(dict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        return _opened(super().__getitem__(name))


def _opened(value: object) -> Any:
    """Return an inline Vault value as text, which not every filter and lookup would take it for."""
    return wrap_var(str(value)) if hasattr(value, "__ENCRYPTED__") else value


def _finalized(value: object) -> Any:
    return template._fail_on_undefined(list(value) if template._is_rolled(value) else value)  # type: ignore[call-overload]


def _joined(pieces: Iterable[object]) -> Any:
    values = list(pieces)
    if len(values) == 1:
        return wrap_var(values[0])
    return wrap_var("".join(str(each) for each in values if each is not None))


def core_for(action: Any, variables: Mapping[str, Any]) -> AnsibleCore:
    return (AnsibleCore if _HAS_TAGS else _OldAnsibleCore)(action, variables)


# What Ansible has decrypted in this process, or before it was forked: inline values, files, and those of lookups.
DECRYPTED: list[bytes] = []


_decrypt = VaultLib.decrypt


def _decrypt_and_note(vault: VaultLib, *arguments: Any, **options: Any) -> Any:
    """Decrypt as VaultLib does, and note the plaintext, or that it has failed.

    A text that a template builds does not say what it was built from.
    """
    try:
        plaintext = _decrypt(vault, *arguments, **options)
    except errors.AnsibleError:
        for names in _NOTING:
            names.add(_CLOSED_VAULT)
        raise
    DECRYPTED.append(plaintext)
    return plaintext


VaultLib.decrypt = _decrypt_and_note


def missing_internals(action: Any) -> list[str]:
    """Return the internals that this file uses, and that the installed Ansible or Jinja does not have."""
    used = {
        "DataLoader._vault": action._loader,
        "DataLoader._FILE_CACHE": action._loader,
        "ConnectionBase._load_name": action._connection,
        "ConnectionBase._shell": action._connection,
        "Context.resolve_or_missing": Context,
        **({"Origin.get_tag": globals().get("Origin")} if _HAS_TAGS else {"Task.untemplated_args": action._task}),
    }
    return [name for name, holder in used.items() if not hasattr(holder, name.partition(".")[2])]
