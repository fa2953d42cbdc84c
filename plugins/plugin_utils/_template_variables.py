"""The variables that `ansible.builtin.template` gives a file."""

import os
import pwd
from datetime import datetime
from pathlib import Path
from typing import Any

from ansible import constants


def template_variables(name: Path, path: Path) -> dict[str, Any]:
    status, host = path.stat(), os.uname().nodename
    # Ansible's are in local time, and have no zone.
    changed, now = datetime.fromtimestamp(status.st_mtime), datetime.now()  # noqa: DTZ005, DTZ006
    owner = _user_name(status.st_uid)
    # ansible-core is to drop this setting.
    managed = getattr(constants, "DEFAULT_MANAGED_STR", None) or "Ansible managed"
    return {
        "ansible_managed": changed.strftime(managed).format(host=host, uid=owner, file=name),
        "template_destpath": None,
        "template_fullpath": str(path),
        "template_host": host,
        "template_mtime": changed,
        "template_path": str(name),
        "template_run_date": now,
        "template_uid": owner,
    }


def _user_name(uid: int) -> str | int:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return uid
