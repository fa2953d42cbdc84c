"""`state: absent`."""

from __future__ import annotations

from collections.abc import Mapping

from ..._failure import Failure
from ..._objects.marks import DECLARED, LOGIN_STATE
from ..._objects.metadata import annotations_of
from ..._objects.resources import Ref
from ..._objects.stored import Stored
from ..._secrets.discard import discard, secret_removal
from ..._secrets.logins import logins_in
from ..._task.context import Task
from ..._task.report import Outcome
from ..._write.change import run_or_stop
from ..._write.read import read, read_all
from .copies import KEEPERS_KEYS
from .declared import login_in, stored_fields
from .following import registration_of
from .kinds import Field
from .login.fields import TwoUsers
from .login.store import MODULE
from .record import delete_record


def remove(task: Task, ref: Ref, fields: Mapping[str, Field]) -> None:
    declared = stored_fields(fields)

    def own_keys(stored: Stored) -> list[str]:
        """Return the keys that may be deleted. Without fields that is all, except what is plainly another module's."""
        is_marked = DECLARED in annotations_of(stored.live)
        theirs = [] if is_marked else [key for key in stored.data if key in KEEPERS_KEYS and key not in declared]
        if theirs and not (task.take_over or task.is_teardown):
            raise Failure(f"it belongs to the module {KEEPERS_KEYS[theirs[0]]}; use another Secret, or set take_over")
        if declared:
            return [*declared, *stored.rotations, *stored.given_keys]
        return [key for key in stored.data if key not in theirs]

    task.api.remember([ref])
    # First, since only the copy says that it has registered.
    _leave_sources(task, ref, fields)
    outcome, login = discard(task, ref.name, "", own_keys), login_in(declared)
    if login:
        _remove_login(task, login, is_kept=outcome.action == "kept")
    elif LOGIN_STATE in annotations_of(outcome.before):
        task.report.warn(f"the Secrets of the users of {ref} stay; to delete them too, give its fields")
    if outcome.action != "kept":
        delete_record(task, ref)


def _leave_sources(task: Task, ref: Ref, fields: Mapping[str, Field]) -> None:
    """Take the copy out of the records in other clusters. One that someone has deleted may still be in them."""
    live = read(task, ref)
    # The users' own Secret has such a mark too, but it has a keeper.
    is_known = ref.place in logins_in([live]) and MODULE not in annotations_of(live).values()
    if is_known and not fields:
        raise Failure(f"{ref} would go on holding the rotations of its source in another cluster; give its fields")
    for key, field in fields.items() if is_known or not live else ():
        if field.source and field.source.connection:
            try:
                registration_of(task, ref, key, field.source).leave(is_known=is_known)
            except Failure as failure:
                if is_known:
                    raise
                task.report.warn(f"{ref} is gone, but may still hold the rotations of its source: {failure}")


def _remove_login(task: Task, login: TwoUsers, *, is_kept: bool) -> None:
    """Delete the users' own Secret last. All stay where the clients' does, and one of that name that is not ours."""
    for ref, live in read_all(task, [*login.accepted, login.home]).items():
        if live and (is_kept or login.home.place not in logins_in([live])):
            task.report.record([Outcome(ref, "kept")])
        else:
            run_or_stop(task, secret_removal(task, ref, live, MODULE, lambda stored: stored.marked_keys))
