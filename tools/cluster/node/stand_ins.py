"""Images with the real programs of public ones, which the node has no network to pull."""

import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from tools.cluster.binaries import conda_tool, kubernetes_bin
from tools.cluster.node.debian import debian_root, mariadb_root
from tools.cluster.node.images import Content
from tools.cluster.node.services import import_image

POSTGRESQL = "postgresql=17.10"

_USERS = {
    "etc/passwd": "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n",
    "etc/group": "nogroup:x:65534:\npostgres:x:999:nobody\n",
}
_START_POSTGRES = """
export PGUSER=${POSTGRES_USER:-postgres} PGDATA=${PGDATA:-/tmp/data} OPTIONS="$*"
if [ ! -d "$PGDATA" ]; then
  mkdir -m 700 "$PGDATA"
  chown nobody "$PGDATA"
  echo "$POSTGRES_PASSWORD" >/tmp/password
  su nobody -pc 'initdb --no-sync --username="$PGUSER" --pwfile=/tmp/password --auth=scram-sha-256'
  echo 'host all all all scram-sha-256' >>"$PGDATA/pg_hba.conf"
  echo "${POSTGRES_DB:+CREATE DATABASE $POSTGRES_DB}" | su nobody -pc 'postgres --single postgres'
fi
su nobody -pc 'exec postgres -h 0.0.0.0 $OPTIONS' &
trap 'kill -INT $!; wait' TERM
wait
"""
_START_MARIADB = """
options="--no-defaults --user=nobody --datadir=/tmp/data --socket=/tmp/socket --lc-messages-dir=$0"
mkdir /tmp/data
chown nobody /tmp/data
printf '%s;\\n' 'CREATE DATABASE shop' 'CREATE DATABASE mysql' 'USE mysql' >/tmp/tables
cat $0/mysql_system_tables.sql >>/tmp/tables
mariadbd $options --bootstrap </tmp/tables
echo "GRANT ALL ON *.* TO root IDENTIFIED BY '$MARIADB_ROOT_PASSWORD' WITH GRANT OPTION;" >/tmp/root
exec mariadbd $options --skip-name-resolve --init-file=/tmp/root
"""


def add_postgres(name: str) -> None:
    folder = conda_tool(POSTGRESQL).resolve()
    programs = [folder / each for each in ("initdb", "pg_isready", "postgres", "psql")]
    modules = [folder.parent / "lib" / each for each in ("dict_snowball.so", "plpgsql.so")]
    share = folder.parent / "share"
    data = [
        *(each for each in share.iterdir() if each.is_file()),
        *_files(share, "extension", "timezonesets", "tsearch_data"),
    ]
    import_image(
        "k8s.io", name, ["sh", "-ec", _START_POSTGRES, "postgres"], Content([*programs, *modules], data, _USERS)
    )


def add_mariadb(name: str) -> None:
    root = mariadb_root().resolve()
    share = root / "usr/share/mysql"
    content = Content(
        [root / "usr/sbin/mariadbd", root / "usr/bin/mariadb"],
        [share / "mysql_system_tables.sql", share / "english/errmsg.sys"],
        _USERS,
        library_path=":".join(map(str, root.glob("**/lib/*-linux-gnu"))),
    )
    import_image("k8s.io", name, ["sh", "-ec", _START_MARIADB, str(share)], content)


def add_etcd(name: str) -> None:
    import_image(
        "k8s.io", name, ["etcd"], Content([(kubernetes_bin() / each).resolve() for each in ("etcd", "etcdctl")])
    )


def add_nginx(name: str) -> None:
    """It has openssl too."""
    programs = [debian_root() / "usr/sbin/nginx", Path(shutil.which("openssl") or "openssl")]
    folders = dict.fromkeys(("var/lib/nginx/.keep", "var/log/nginx/.keep", "run/.keep"), "")
    import_image("k8s.io", name, ["nginx"], Content(programs, [], {**_USERS, **folders}))


def add_registry(name: str, config: str) -> None:
    content = Content([debian_root() / "usr/bin/docker-registry"])
    import_image("k8s.io", name, ["docker-registry", "serve", config], content)


def add_ansible(name: str, repository: Path) -> None:
    """It has what examples/cronjob/Containerfile installs: Python, git, ansible-core and the collection."""
    python, library = Path(sys.executable).resolve(), Path(sysconfig.get_path("stdlib"))
    unused = {"site-packages", "test"}
    wanted = ["ansible-core", *(repository / "requirements.txt").read_text().split()]
    packages = "opt/packages"
    collection = "usr/share/ansible/collections/ansible_collections/operatorless/k8s"
    # The checkout and its environment may be under /tmp, which the pod's volume hides.
    moved = {
        f"{packages}/{file}": Path(str(file.locate()))
        for each in _distributions(wanted, set())
        for file in each.files or ()
        if {"..", "ansible_test"}.isdisjoint(file.parts) and Path(str(file.locate())).is_file()
    }
    for each in _files(repository, "meta", "playbooks", "plugins", "roles"):
        if each.suffix != ".pyc":
            moved[f"{collection}/{each.relative_to(repository)}"] = each
    files = [
        *(each for each in _files(library, "") if unused.isdisjoint(each.relative_to(library).parts)),
        *_files(Path("/usr/lib/locale"), "C.utf8"),
    ]
    helpers = Path(subprocess.check_output(["git", "--exec-path"], text=True).strip())
    extensions = [each for each in (*files, *moved.values()) if each.suffix == ".so"]
    programs = [python, helpers / "git", helpers / "git-remote-http", *extensions]
    start = f'#!/bin/sh\nLANG=C.UTF-8 PYTHONPATH=/{packages} exec {python} -m ansible playbook "$@"'
    scripts = {"bin/ansible-playbook": start, "bin/git-remote-https": f'#!/bin/sh\nexec {helpers}/git-remote-http "$@"'}
    import_image("k8s.io", name, ["sh"], Content(programs, files, scripts, moved=moved))


def _distributions(requirements: Iterable[str], seen: set[str]) -> Iterator[metadata.Distribution]:
    for each in map(Requirement, requirements):
        if each.name not in seen and (each.marker is None or each.marker.evaluate({"extra": ""})):
            seen.add(each.name)
            yield (distribution := metadata.distribution(each.name))
            yield from _distributions(distribution.requires or (), seen)


def _files(root: Path, *folders: str) -> list[Path]:
    return [path for folder in folders for path in (root / folder).rglob("*") if path.is_file()]
