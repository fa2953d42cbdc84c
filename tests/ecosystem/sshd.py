"""A real sshd on loopback, with its own keys and configuration, and the inventory variables that reach it."""

import getpass
import os
import shlex
import socket
import subprocess
from contextlib import contextmanager

from tools.cluster.binaries import conda_tool
from tools.cluster.daemon import Daemon
from tools.cluster.loopback_server import LOOPBACK

OPENSSH = "openssh=10.5p1"
_STAND_IN_USER, _STAND_IN_ID = "bastion", 1000


@contextmanager
def sshd(folder, **settings):
    """Yield the host variables of a bastion whose home is `folder`. `settings` are for its sshd_config."""
    programs, port = conda_tool(OPENSSH), _free_port()
    for key in "host", "user":
        subprocess.run([programs / "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "known_hosts").write_text(f"[{LOOPBACK}]:{port} {(folder / 'host.pub').read_text()}")
    _write_settings(
        folder / "sshd_config",
        ListenAddress=f"{LOOPBACK}:{port}",
        HostKey=folder / "host",
        AuthorizedKeysFile=folder / "user.pub",
        AuthenticationMethods="publickey",
        StrictModes="no",
        PermitUserRC="no",
        PidFile="none",
        SetEnv=f"HOME={folder}",
        Subsystem=("sftp", "internal-sftp"),
        **settings,
    )
    _write_settings(
        folder / "ssh_config",
        IdentityFile=folder / "user",
        IdentityAgent="none",
        UserKnownHostsFile=folder / "known_hosts",
        GlobalKnownHostsFile="none",
        StrictHostKeyChecking="yes",
    )
    user, launcher = _unprivileged(folder)
    server = Daemon(folder, [*launcher, programs / "sshd", "-D", "-e", "-f", folder / "sshd_config"])
    try:
        server.wait_until(lambda: "Server listening" in server.log())
        yield {
            "ansible_host": LOOPBACK,
            "ansible_port": port,
            "ansible_user": user,
            "ansible_connection": "ssh",
            # Without Ansible's ControlPersist, so that no ssh process outlives the test.
            "ansible_ssh_args": shlex.join(["-F", str(folder / "ssh_config")]),
            # In a user namespace, sshd cannot hand over a terminal.
            "ansible_ssh_use_tty": False,
            "ansible_remote_tmp": str(folder / "tmp"),
            **{f"ansible_{program}_executable": str(programs / program) for program in ("ssh", "scp", "sftp")},
        }
    finally:
        server.kill()


def _unprivileged(folder):
    """Return who logs in, and what to start sshd through.

    As root, sshd wants a system account and a system folder. So root gives it a user in namespaces of its own.
    """
    if os.getuid():
        return getpass.getuser(), []
    (folder / "passwd").write_text(f"{_STAND_IN_USER}:*:{_STAND_IN_ID}:{_STAND_IN_ID}::{folder}:/bin/sh\n")
    as_user = f"unshare --map-user={_STAND_IN_ID} --map-group={_STAND_IN_ID}"
    script = f'mount -n --bind passwd /etc/passwd && exec {as_user} "$@"'
    return _STAND_IN_USER, ["unshare", "--mount", "--propagation=private", "sh", "-c", script, "sh"]


def _write_settings(file, **settings):
    words = {name: value if isinstance(value, tuple) else (f'"{value}"',) for name, value in settings.items()}
    file.write_text("".join(f"{name} {' '.join(value)}\n" for name, value in words.items()))


def _free_port():
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]
