"""A file in Git under the user's own configuration of git. It runs in the test's process, and needs no cluster."""

import os
import secrets
import subprocess
import time
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
from ansible import constants

from plugins.module_utils._client.progress import Progress
from plugins.module_utils._input.failure import Failure
from plugins.plugin_utils._git import GitFile
from tests.ecosystem.sshd import OPENSSH, sshd
from tests.support.git import Repository
from tests.support.leaks import assert_no_leak
from tools.cluster.binaries import conda_tool
from tools.cluster.cache import cache_root

OURS = "operatorless <operatorless@localhost>"


@pytest.fixture(scope="module")
def openssh():
    """Install it while the caller's settings for downloads are still in place."""
    conda_tool(OPENSSH)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Leave git nothing of the caller's but the PATH and the cache of programs."""
    folder = tmp_path / "home"
    folder.mkdir()
    cache = cache_root().parent
    for name in os.environ.keys() - {"PATH", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setattr(constants, "DEFAULT_LOCAL_TMP", str(folder))
    return folder


def save(url, content=b"content", branch="main"):
    """Return what the file held before."""
    folder = Path(os.environ["HOME"])
    file = GitFile("file", str(url), branch, folder=folder, since=time.monotonic(), progress=Progress())
    before = file.read()
    assert file.write(content)
    return before


def refusal_of(url):
    with pytest.raises(Failure) as refusal:
        save(url)
    return str(refusal.value)


OTHER_LOGINS = {
    "netrc": (".netrc", "machine {host} login reader password read-only"),
    "netrc with the same user": (".netrc", "machine {host} login {user} password read-only"),
    "netrc's default": (".netrc", "default login reader password read-only"),
    "insteadOf": (".gitconfig", '[url "http://reader:read-only@{server}/"]\ninsteadOf = http://{server}/'),
    "pushInsteadOf": (".gitconfig", '[url "http://reader:read-only@{server}/"]\npushInsteadOf = http://{server}/'),
    "insteadOf a path": (".gitconfig", '[url "/no/such/folder/"]\ninsteadOf = http://{server}/'),
    "another user's name": (".gitconfig", '[credential "http://{server}"]\nusername = reader'),
}


def write_other_login(home, repository, url, which):
    name, text = OTHER_LOGINS[which]
    host, port = urlsplit(url).hostname, urlsplit(url).port
    (home / name).write_text(text.format(host=host, server=f"{host}:{port}", user=repository.user) + "\n")


@pytest.mark.parametrize("which", OTHER_LOGINS)
def test_the_urls_login_is_the_only_one_that_is_sent(home, repository, which):
    with repository.served() as url:
        write_other_login(home, repository, url, which)
        assert [save(url, b"first"), save(url, b"second")] == [None, b"first"]
    assert set(repository.logins) - {""} == {f"{repository.user}:{repository.password}"}
    files = [each.read_text(errors="replace") for each in home.rglob("*") if each.is_file()]
    assert_no_leak("".join([*repository.commands, *files]), [repository.password])


def test_the_urls_login_follows_a_redirect_on_its_server(repository):
    with repository.served() as url:
        save(url.replace("/backups.git", "/moved/backups.git"))
    assert repository("show", "main:file") == "content"


@pytest.mark.parametrize("which", ["netrc", "insteadOf"])
def test_a_token_in_place_of_the_user_is_a_login_too(home, repository, which):
    repository.user, repository.password = secrets.token_hex(), ""
    with repository.served() as url:
        write_other_login(home, repository, url, which)
        save(url.replace(":@", "@"))
    assert repository("show", "main:file") == "content"
    assert_no_leak("".join(repository.commands), [repository.user])


@pytest.mark.parametrize("source", ["helper", "netrc"])
def test_a_user_without_a_password_gets_that_users_own(home, repository, source):
    repository.password = secrets.token_hex()
    with repository.served() as url:
        entries = [("reader", "read-only"), *[(repository.user, repository.password)] * (source == "netrc")]
        lines = [f"machine {urlsplit(url).hostname}\n  login {user}\n  password {word}\n" for user, word in entries]
        (home / ".netrc").write_text("".join([*lines, "default login reader password read-only\n"]))
        if source == "helper":
            (home / ".git-credentials").write_text(url.rpartition("/")[0] + "\n")
            (home / ".gitconfig").write_text("[credential]\nhelper = store\n")
        save(url.replace(f":{quote(repository.password)}@", "@"))
    assert repository("show", "main:file") == "content"


@pytest.mark.parametrize("which", ["netrc", "insteadOf"])
def test_without_a_login_in_the_url_the_users_own_applies(home, repository, which):
    repository.add("file", b"theirs")
    with repository.served() as url:
        write_other_login(home, repository, url, which)
        message = refusal_of("http://" + url.rpartition("@")[2])
    assert ("it was not saved" in message, "403" in message, "read-only" in message) == (True, True, False)


@pytest.mark.parametrize(
    ("settings", "variables", "author", "committer"),
    [
        ("", {}, OURS, OURS),
        ("[user]\nname = Zoë Li\nemail = zoe@example.org", {}, *["Zoë Li <zoe@example.org>"] * 2),
        ("[user]\nname = Ann\nuseConfigOnly = true", {}, *["Ann <operatorless@localhost>"] * 2),
        ("[user]\nname =", {"EMAIL": "ann@example.org"}, *["operatorless <ann@example.org>"] * 2),
        ("[author]\nname = Ann\nemail = ann@example.org", {}, "Ann <ann@example.org>", OURS),
        ("", {"GIT_COMMITTER_NAME": "Ann", "GIT_COMMITTER_EMAIL": "ann@example.org"}, OURS, "Ann <ann@example.org>"),
        ('[includeIf "hasconfig:remote.*.url:/**/backups.git"]\npath = work', {}, *["Bob <bob@example.org>"] * 2),
    ],
    ids=["nothing", "both", "a name", "EMAIL", "an author", "a committer", "for this remote"],
)
def test_a_commit_is_the_users_and_else_ours(home, repository, monkeypatch, settings, variables, author, committer):
    (home / ".gitconfig").write_text(f"{settings}\n")
    (home / "work").write_text("[user]\nname = Bob\nemail = bob@example.org\n")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    save(repository.path)
    assert repository("log", "--format=%an <%ae>%n%cn <%ce>", "main").splitlines() == [author, committer]


@pytest.mark.parametrize(("setting", "verdict"), [("gpgSign = yes", "G"), ("gpgsign", "G"), ("gpgSign = off", "N")])
def test_a_commit_is_signed_if_the_user_signs(home, repository, setting, verdict):
    key = home / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (home / ".gitconfig").write_text(f"[commit]\n{setting}\n[gpg]\nformat = ssh\n[user]\nsigningKey = {key}\n")
    (home / "signers").write_text(f"* {(home / 'key.pub').read_text()}")
    save(repository.path)
    assert repository("-c", f"gpg.ssh.allowedSignersFile={home}/signers", "log", "--format=%G?").strip() == verdict


def test_a_commit_that_cannot_be_signed_is_not_pushed(home, repository):
    (home / ".gitconfig").write_text(f"[commit]\ngpgSign\n[gpg]\nformat = ssh\n[user]\nsigningKey = {home}/lost\n")
    message = refusal_of(repository.path)
    assert ("it was not saved" in message, "commit.gpgSign" in message, repository.commits) == (True, True, [])


@pytest.mark.parametrize("is_served", [False, True], ids=["path", "http"])
@pytest.mark.parametrize("is_empty", [False, True], ids=["used", "empty"])
@pytest.mark.parametrize(("theirs", "default"), [("sha256", "sha1"), ("sha1", "sha256")])
def test_the_repository_decides_the_hash(tmp_path, monkeypatch, theirs, default, is_empty, is_served):
    repository = Repository(tmp_path / "backups.git", theirs)
    if not is_empty:
        repository.add("file", b"theirs")
    monkeypatch.setenv("GIT_DEFAULT_HASH", default)
    with repository.served() as served:
        url = served if is_served else repository.path
        assert [save(url, b"first"), save(url, b"second")] == [None if is_empty else b"theirs", b"first"]
        assert save(url, b"apart", "other") is None
    assert [repository("show", f"{branch}:file") for branch in ("main", "other")] == ["second", "apart"]


@pytest.mark.parametrize("theirs", ["sha1", "sha256"])
def test_an_empty_repositorys_refusal_is_shown(tmp_path, theirs):
    repository = Repository(tmp_path / "backups.git", theirs)
    repository.hook("echo The branch is protected.; exit 1")
    assert "The branch is protected." in refusal_of(repository.path)


@pytest.mark.exhaustive
@pytest.mark.usefixtures("openssh")
@pytest.mark.parametrize(("lines", "words"), [(9, 5), (200, 5), (9, 100)])
def test_an_ssh_banner_does_not_hide_the_cause(home, repository, monkeypatch, lines, words):
    (home / "banner").write_text(f"{'Notice ' * words}\n" * lines)
    with sshd(home, Banner=home / "banner") as host:
        monkeypatch.setenv("GIT_SSH_COMMAND", f"{host['ansible_ssh_executable']} {host['ansible_ssh_args']}")
        url = f"ssh://{host['ansible_user']}@{host['ansible_host']}:{host['ansible_port']}{repository.path}"
        save(url, b"first")
        repository.hook("echo The branch is protected.; seq 1000; exit 1")
        messages = [refusal_of(url), refusal_of(f"{url}-missing")]
        # The server no longer knows the key.
        (home / "user.pub").write_text("")
        messages.append(refusal_of(url))
    causes = ["The branch is protected.", "does not appear to be a git repository", "Permission denied (publickey)"]
    for cause, message in zip(causes, messages, strict=True):
        assert cause in message
        assert len(message) < 1500
