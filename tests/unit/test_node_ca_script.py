"""The pods' script, in temporary folders. tests/node proves that containerd reads the result."""

import os
import signal
import subprocess
import tomllib

import pytest

from tests.support.ansible import REPOSITORY
from tools.cluster.pki import Authority
from tools.cluster.waiting import wait_until

CA, OTHER_CA = Authority("registry").cert_pem, Authority("another").cert_pem
FIRST, LATER = "/etc/containerd/certs.d", "/etc/docker/certs.d"
REGISTRY, PORT_NAME = "registry.test:5000", "registry.test_5000_"
OURS = f"{FIRST}/{REGISTRY}"
OWN_FILE = "operatorless_trust_node-ca.crt"
MIRROR = '[host."https://mirror.test"]\ncapabilities = ["pull"]\n'
HIDDEN = [f"{FIRST}/_default", f"{LATER}/{REGISTRY}", f"{LATER}/{PORT_NAME}", f"{LATER}/_default"]


class Pod:
    def __init__(self, root):
        self._root = root
        for folder in "certificates", "state", "dev", f"host{FIRST}", f"host{LATER}":
            (root / folder).mkdir(parents=True)
        self.restarts = 0
        self.message = ""

    def path(self, path):
        return self._root / f"host{path}"

    def put(self, path, text):
        self.path(path).parent.mkdir(exist_ok=True)
        self.path(path).write_text(text)

    def tree(self):
        """Return each file's text, each link's target, and None for each folder."""
        return {
            f"{root}/{path.relative_to(self.path(root))}": (
                str(path.readlink()) if path.is_symlink() else None if path.is_dir() else path.read_text()
            )
            for root in (FIRST, LATER)
            for path in self.path(root).rglob("*")
        }

    def links(self):
        return {path.name: str(path.readlink()) for path in self.path(OURS).iterdir() if path.is_symlink()}

    def hosts(self):
        return tomllib.loads(self.path(f"{OURS}/hosts.toml").read_text())

    def trust(self, own_file=OWN_FILE, problems=""):
        (self._root / "certificates/registry.test..5000").write_text(CA)
        assert problems in (found := self._one_pass(own_file))
        assert bool(found) == bool(problems), found

    def withdraw(self, own_file=OWN_FILE):
        (self._root / "certificates/registry.test..5000").unlink(missing_ok=True)
        assert self._one_pass(own_file) == ""

    def _one_pass(self, own_file):
        """Do the kubelet's part: keep the message of a script that ends, and start it again."""
        problems = self._root / "state/problems"
        problems.unlink(missing_ok=True)
        command = ["sh", REPOSITORY / "plugins/plugin_utils/node_ca.sh", FIRST, LATER]
        environment = {"PATH": os.environ["PATH"], "POD_ROOT": str(self._root), "OWN_FILE": own_file}
        with subprocess.Popen(command, env=environment, start_new_session=True) as script:
            try:
                wait_until(lambda: problems.exists() or script.poll() is not None, "a pass", interval=0.005)
            finally:
                if script.returncode is None:
                    os.killpg(script.pid, signal.SIGKILL)
        if problems.exists():
            return problems.read_text()
        self.restarts += 1
        assert (script.returncode, self.restarts < 5) == (0, True)
        self.message = (self._root / "dev/termination-log").read_text()
        return self._one_pass(own_file)


@pytest.fixture
def pod(tmp_path):
    return Pod(tmp_path)


def test_a_plain_node_gets_the_ca_alone(pod):
    pod.trust()
    assert {path: text for path, text in pod.tree().items() if text} == {
        f"{root}/{REGISTRY}/{OWN_FILE}": CA for root in (FIRST, LATER)
    }
    pod.withdraw()
    assert (pod.tree(), pod.restarts) == ({}, 0)


@pytest.mark.parametrize("hidden", HIDDEN)
def test_a_client_certificate_stays_in_use(pod, hidden):
    files = {"client.cert": "a certificate", "client.key": "a key", "ca.crt": OTHER_CA}
    for name, text in {**files, "junk.crt": "junk", "notes.txt": "notes"}.items():
        pod.put(f"{hidden}/{name}", text)
    theirs = pod.tree()
    pod.trust()
    assert pod.links() == {f"operatorless_trust_node-ca_{name}": f"{hidden}/{name}" for name in files}

    pod.withdraw()
    assert (pod.tree(), pod.restarts) == (theirs, 0)


@pytest.mark.parametrize("hidden", HIDDEN)
def test_mirrors_stay_in_use(pod, hidden):
    pod.put(f"{hidden}/hosts.toml", MIRROR)
    theirs = pod.tree()
    pod.trust()
    assert pod.hosts() == {"ca": [OWN_FILE], **tomllib.loads(MIRROR)}
    assert pod.path(f"{OURS}/hosts.toml").stat().st_mode & 0o077 == 0

    pod.withdraw()
    assert pod.tree() == theirs


@pytest.mark.parametrize(
    ("theirs", "carried"),
    [
        ('ca = "a.crt" # not "b.crt"\r\n', 'ca = ["OWN", "BASE/a.crt"]'),
        ("  'ca'='/etc/a.crt'", 'ca = ["OWN", "/etc/a.crt"]'),
        ("ca = []", 'ca = ["OWN"]'),
        ("ca = [ # ]\n  \"a#].crt\",\n  '../b.crt',\n]", 'ca = ["OWN", "BASE/a#].crt", "BASE/../b.crt"]'),
        (
            'client = [\n  ["a.cert", "a.key"],\n  ["/b.pem", ""],\n]\nca = "c.crt"\nserver = "s.test"',
            'client = [["BASE/a.cert", "BASE/a.key"], ["/b.pem", ""]]\nca = ["OWN", "BASE/c.crt"]\nserver = "s.test"',
        ),
        (
            '[host."m.test"]\nca = "a.crt"\n[host."m.test".header]\nclient = "x\\ty"',
            'ca = ["OWN"]\n[host."m.test"]\nca = "BASE/a.crt"\n[host."m.test".header]\nclient = "x\\ty"',
        ),
    ],
)
def test_a_carried_hosts_toml_means_what_it_meant(pod, theirs, carried):
    pod.put(f"{FIRST}/_default/hosts.toml", theirs)
    pod.trust()
    assert pod.hosts() == tomllib.loads(carried.replace("OWN", OWN_FILE).replace("BASE", f"{FIRST}/_default"))


def test_the_folder_of_the_first_release_is_mended_and_follows_what_it_hides(pod):
    for root in FIRST, LATER:
        pod.put(f"{root}/{REGISTRY}/{OWN_FILE}", OTHER_CA)
    pod.put(f"{LATER}/{REGISTRY}/client.cert", "a certificate")
    pod.trust()
    assert pod.path(f"{OURS}/{OWN_FILE}").read_text() == CA
    assert list(pod.links().values()) == [f"{LATER}/{REGISTRY}/client.cert"]

    for mirror in MIRROR, MIRROR.replace("mirror", "second"):
        pod.put(f"{FIRST}/_default/hosts.toml", mirror)
        pod.trust()
        assert (pod.hosts()["host"], pod.links()) == (tomllib.loads(mirror)["host"], {})

    pod.path(f"{FIRST}/_default/hosts.toml").rename(pod.path(f"{FIRST}/_default/client.cert"))
    pod.trust()
    assert list(pod.links().values()) == [f"{FIRST}/_default/client.cert"]
    pod.path(f"{FIRST}/_default/client.cert").unlink()
    pod.trust()
    assert [path.name for path in pod.path(OURS).iterdir()] == [OWN_FILE]


def test_a_converged_pass_writes_nothing(pod, capfd):
    pod.put(f"{FIRST}/_default/hosts.toml", MIRROR)
    pod.put(f"{LATER}/_default/client.cert", "a certificate")
    pod.trust()
    assert "wrote" in capfd.readouterr().err
    pod.trust()
    assert capfd.readouterr().err == ""


def test_what_their_own_folder_hides_stays_hidden(pod):
    pod.put(f"{FIRST}/_default/hosts.toml", MIRROR)
    pod.trust()
    pod.put(f"{OURS}/client.cert", "a certificate")
    pod.trust()
    assert {path.name for path in pod.path(OURS).iterdir()} == {"client.cert", OWN_FILE}


def test_an_edited_or_copied_hosts_toml_is_no_longer_ours(pod):
    pod.put(f"{FIRST}/_default/hosts.toml", MIRROR)
    pod.trust()
    generated = pod.path(f"{OURS}/hosts.toml").read_text()
    pod.put(f"{FIRST}/other.test/hosts.toml", generated)
    pod.put(f"{OURS}/hosts.toml", f"{generated}skip_verify = true\n")
    theirs = {path: text for path, text in pod.tree().items() if path.endswith("hosts.toml")}
    pod.trust()
    pod.withdraw()
    assert {path: text for path, text in pod.tree().items() if text} == theirs


def test_two_daemon_sets_share_a_folder(pod):
    second = "operatorless_trust_second.crt"
    pod.put(f"{FIRST}/_default/hosts.toml", MIRROR)
    theirs = pod.tree()
    for own_file in OWN_FILE, second, OWN_FILE:
        pod.trust(own_file)
    assert pod.hosts()["ca"] == [OWN_FILE, second]
    pod.withdraw()
    pod.trust(second)
    assert pod.hosts()["ca"] == [second]
    pod.withdraw(second)
    assert (pod.tree(), pod.restarts) == (theirs, 0)


def test_the_folder_that_containerd_prefers_gets_the_ca_and_is_never_removed(pod):
    pod.path(f"{FIRST}/{PORT_NAME}").mkdir()
    for _ in range(2):
        pod.trust()
        assert pod.tree()[f"{FIRST}/{PORT_NAME}/{OWN_FILE}"] == pod.tree()[f"{OURS}/{OWN_FILE}"] == CA
    pod.withdraw()
    assert pod.tree() == {f"{FIRST}/{PORT_NAME}": None}


@pytest.mark.parametrize("folder", [OURS, f"{FIRST}/{PORT_NAME}"])
def test_a_hosts_toml_without_our_ca_draws_a_warning_until_it_has_it(pod, folder):
    pod.put(f"{folder}/hosts.toml", f'# ca = "{OWN_FILE}"\n{MIRROR}')
    theirs = pod.tree()
    pod.trust()
    pod.trust()
    assert pod.message.startswith(f"warning: containerd ignores our CA in {folder};")
    assert (theirs.items() <= pod.tree().items(), pod.restarts) == (True, 1)

    pod.put(f"{folder}/hosts.toml", f'ca = "{OWN_FILE}"\n{MIRROR}')
    pod.trust()
    assert (pod.message, pod.restarts) == ("", 2)


@pytest.mark.parametrize("link", ["_default", "_default/hosts.toml"])
def test_what_cannot_be_carried_over_is_not_hidden_but_trust_is_not_taken_away(pod, link):
    pod.path(f"{FIRST}/{link}").parent.mkdir(exist_ok=True)
    pod.path(f"{FIRST}/{link}").symlink_to("not-mounted")
    pod.trust(problems=f"{OURS} would hide {FIRST}/_default")
    assert OURS not in pod.tree()

    pod.put(f"{OURS}/{OWN_FILE}", CA)
    pod.trust()
    assert pod.message.startswith(f"warning: {OURS} hides {FIRST}/_default")
    assert pod.tree()[f"{OURS}/{OWN_FILE}"] == CA


def test_the_kubelet_passes_the_script_on_unchanged():
    assert "$$" not in (REPOSITORY / "plugins/plugin_utils/node_ca.sh").read_text()
