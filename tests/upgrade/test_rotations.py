"""The working tree takes over the rotations that releases have stored since 1.2.0, in a hub and a second cluster.

The hub has logins and CAs. The spoke has the CAs' followers, and copies. The fixtures run the playbooks on these two
and record what they see, so the tests pass in any order.
"""

import base64
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import pkcs12

from tests.support.ansible import Project
from tests.support.certificates import WEB, bundle, verifies
from tests.support.kube import Kube, decoded, encoded
from tests.support.kubelet import running_pods
from tests.support.logins import Server, running, shop
from tests.support.objects import pod_spec
from tests.upgrade.git_backup import FROM_THE_RELEASE, RELEASED, set_up_backup
from tests.upgrade.releases import since
from tests.upgrade.scenario import webhook
from tests.upgrade.state import states_of
from tests.upgrade.user import User
from tools.cluster.control_plane import ControlPlane

pytestmark = since("1.2.0")

# Namespaces of both clusters, each with the stage at which the release leaves its rotation.
LOGINS = {"login-accept": "accept", "login-switch": "switch", "login-retire": "retire", "login-done": None}
CAS = {"ca-trust": "trust", "ca-sign": "sign", "ca-retire": "retire", "ca-done": None}
STAGES = LOGINS | CAS
NAMESPACES = (*STAGES, "keys")

# The last stage that the hub's variables allow in each namespace. One that is left out is not rotated.
TO_THE_END = dict.fromkeys(STAGES, "retire")
AS_RELEASED = {**TO_THE_END, "login-accept": "switch", "login-switch": "switch", "ca-trust": "trust", "ca-sign": "sign"}
MOST_ROUNDS = 8

AUTHORITY = {"name": "ca", "truststore": True, "certificates": [{**WEB, "formats": ["pkcs12"]}]}
TRUST = {"name": "trust", "configMap": {"name": "ca-bundle"}}


def at(namespace, **options):
    return {"namespace": namespace, "create_namespace": True, **options}


def hub_items(until, *, wait=True):
    authorities, workloads = [], []
    secrets = [at("keys", name="sessions", fields={"key": {"generate": "hex", "rotation": int(bool(until))}})]
    for namespace in CAS:
        rotation = {"rotation": 1, "rotate_until": until[namespace]} if namespace in until else {}
        authorities.append(at(namespace, **AUTHORITY, **rotation))
    for namespace in LOGINS:
        limit = {"rotate_until": "switch"} if until.get(namespace) == "switch" else {}
        items = shop(namespace, int(namespace in until), **limit)
        secrets += [{**each, "wait_timeout": 60 if wait else 0} for each in items["generated_secrets_items"]]
        server, web = items["workloads_items"]
        server.update(name=f"{namespace}-server", after=[], wait=wait, wait_timeout=60)
        web.update(after=[server["name"]], wait=wait, wait_timeout=60)
        workloads += [server, web]
    return {"certificates_items": authorities, "generated_secrets_items": secrets, "workloads_items": workloads}


def spoke_items(to_the_hub):
    def copy(namespace, source, *keys):
        fields = {key: {"from": {"connection": dict(to_the_hub), "name": source}} for key in keys}
        return at(namespace, name="copy", fields=fields)

    def client(namespace):
        web = running("web", "copy")
        if namespace in CAS:
            pod_spec(web)["volumes"] = [TRUST, {"name": "tls", "secret": {"secretName": "web"}}]
        return at(namespace, name="web", manifests=[web], after=[], wait_timeout=60)

    return {
        "certificates_items": [at(each, **AUTHORITY, issuer={"connection": to_the_hub}) for each in CAS],
        "generated_secrets_items": [
            copy("keys", "sessions", "key"),
            *(copy(each, "db", "username", "password") for each in LOGINS),
            *(copy(each, "ca", "tls.crt") for each in CAS),
        ],
        "workloads_items": [client(each) for each in NAMESPACES],
    }


def connection_to(plane):
    return {"kubeconfig": str(plane.kubeconfig)}


def stages_in(run):
    report = run.report["localhost"]
    items = [*report["certificates"], *report["generated_secrets"]]
    return {each["namespace"]: each["stage"] for each in items if each["name"] in ("ca", "db")}


class Fleet:
    def __init__(self, project, hub, spoke):
        self.project, self.hub, self.spoke = project, hub, spoke
        self.repository, self.backup = set_up_backup(project)
        self.servers = {namespace: Server(Kube(hub, namespace)) for namespace in LOGINS}

    @contextmanager
    def hubs_pods(self):
        """Outside this block, a Job on the hub stays pending, which holds a login at `accept` or `retire`."""
        with running_pods(self.hub, on_start=lambda pod: self.servers[pod["metadata"]["namespace"]].start(pod)):
            yield

    def playbook(self, name, plane, variables, *arguments):
        variables = {**variables, "operatorless_connection": connection_to(plane)}
        return User(self.project, Kube(plane), variables).playbook(name, *arguments)

    def run_hub(self, until, **options):
        return stages_in(self.playbook("site", self.hub, {**hub_items(until, **options), **self.backup}))

    def run_spoke(self):
        return stages_in(self.playbook("site", self.spoke, spoke_items(connection_to(self.hub))))

    def states(self):
        return {"hub": states_of(self.hub, NAMESPACES), "spoke": states_of(self.spoke, NAMESPACES)}

    def outages(self):
        """Return the namespaces where the server refuses the spoke's login, or a bundle refuses a certificate."""
        found = []
        for namespace, server in self.servers.items():
            login = Kube(self.spoke, namespace).secret("copy")
            if server.accepts.get(login["username"]) != login["password"]:
                found.append(namespace)
        for namespace in CAS:
            both = Kube(self.hub, namespace), Kube(self.spoke, namespace)
            if not all(verifies(one.secret("web")["tls.crt"], bundle(other)) for one in both for other in both):
                found.append(namespace)
        return found


@dataclass(frozen=True)
class Observed:
    """The stages that the last runs have reported, and both clusters after them."""

    stages: dict
    followers: dict
    states: dict

    def secret(self, cluster, namespace, name):
        return decoded({"data": self.states[cluster][namespace]["Secret", name]})


@pytest.fixture(scope="module")
def fleet(release, tmp_path_factory):
    project = release.install(Project(tmp_path_factory.mktemp("user"), linked=False))
    with (
        ControlPlane(tmp_path_factory.mktemp("hub")) as hub,
        ControlPlane(tmp_path_factory.mktemp("spoke")) as spoke,
        running_pods(spoke),
    ):
        yield Fleet(project, hub, spoke)


@pytest.fixture(scope="module")
def released(fleet):
    """A CA takes one stage in each round, since it waits for its follower."""
    first = {**AS_RELEASED, "login-retire": "switch", "login-done": "switch"}
    del first["login-accept"]
    with fleet.hubs_pods():
        for until in {}, first, {**first, "login-done": "retire"}:
            fleet.run_hub(until)
            fleet.run_spoke()

    # Someone else's webhook that still has the old CA keeps the follower, and so the CA, in the last stage.
    held = Kube(fleet.spoke, "ca-retire")
    held.add(webhook(held.namespace, **encoded({"caBundle": bundle(held)})))
    fleet.run_hub(AS_RELEASED, wait=False)
    followers = fleet.run_spoke()
    stages = fleet.run_hub(AS_RELEASED, wait=False)
    assert (stages, followers) == (STAGES, {**CAS, "ca-done": "retire"})
    fleet.repository("branch", RELEASED, "main")
    return Observed(stages, followers, fleet.states())


@pytest.fixture(scope="module")
def upgraded(fleet, released, working_tree):
    """The same variables with the working tree. The hub runs again, to act on what the spoke has told it."""
    working_tree.install(fleet.project)
    fleet.run_hub(AS_RELEASED, wait=False)
    followers = fleet.run_spoke()
    return Observed(fleet.run_hub(AS_RELEASED, wait=False), followers, fleet.states())


@pytest.fixture(scope="module")
def ended(fleet, upgraded):
    """Nothing holds the rotations any more, and the clusters run in turn until all have ended."""
    Kube(fleet.spoke).delete("ValidatingWebhookConfiguration", "ca-retire")
    # As the guide says, a login stops at `switch` until the other cluster has run.
    until = {**TO_THE_END, "login-accept": "switch"}
    with fleet.hubs_pods():
        for _ in range(MOST_ROUNDS):
            stages = fleet.run_hub(until)
            assert fleet.outages() == []
            followers = fleet.run_spoke()
            assert fleet.outages() == []
            if not any(stages.values()):
                break
            if stages["login-accept"] == "switch":
                until = TO_THE_END
    return Observed(stages, followers, fleet.states())


@pytest.mark.parametrize("cluster", ["hub", "spoke"])
@pytest.mark.parametrize("namespace", NAMESPACES)
def test_site_changes_no_value_no_pod_template_and_no_job(released, upgraded, namespace, cluster):
    assert released.states[cluster][namespace]
    assert upgraded.states[cluster][namespace] == released.states[cluster][namespace]


def test_each_rotation_stays_at_its_stage_while_it_is_held(upgraded):
    assert (upgraded.stages, upgraded.followers) == (STAGES, CAS)


def test_each_rotation_goes_on_to_its_end(ended):
    assert (ended.stages, ended.followers) == (dict.fromkeys(STAGES), dict.fromkeys(CAS))


@pytest.mark.parametrize("namespace", LOGINS)
def test_a_login_ends_with_the_password_that_the_release_made_and_nobody_is_refused(fleet, released, ended, namespace):
    before, after = (each.secret("hub", namespace, "db-accepted") for each in (released, ended))
    login = {"username": "b", "password": before["b"]}
    for cluster, name in ("hub", "db"), ("hub", "copy"), ("spoke", "copy"):
        assert ended.secret(cluster, namespace, name) == login
    # From `retire` on, the former user has its new password already.
    assert (after["a"] != before["a"]) == (LOGINS[namespace] in ("accept", "switch"))
    assert fleet.servers[namespace].accepts == after
    fleet.servers[namespace].assert_nobody_is_refused()


@pytest.mark.parametrize("namespace", CAS)
def test_both_clusters_end_with_only_the_ca_that_the_release_made(released, ended, namespace):
    before = released.secret("hub", namespace, "ca")
    newest = before["next.crt" if CAS[namespace] == "trust" else "tls.crt"]
    assert ended.secret("hub", namespace, "ca")["tls.crt"] == newest
    assert ended.secret("spoke", namespace, "copy") == {"tls.crt": newest}
    for cluster in "hub", "spoke":
        assert ended.states[cluster][namespace]["ConfigMap", "ca-bundle"]["ca.crt"] == newest
        assert verifies(ended.secret(cluster, namespace, "web")["tls.crt"], newest)


def test_only_the_spokes_pods_whose_values_have_changed_roll(released, ended):
    def rolled(namespace):
        before, after = (each.states["spoke"][namespace]["Deployment", "web"] for each in (released, ended))
        return before != after

    assert set(filter(rolled, NAMESPACES)) == {"login-accept", "ca-trust", "ca-sign"}


@pytest.mark.parametrize("cluster", ["hub", "spoke"])
def test_the_java_stores_follow_the_rotation_and_keep_their_password(released, ended, cluster):
    def opened(data, key, password):
        return pkcs12.load_pkcs12(base64.b64decode(data[key]), password.encode())

    for namespace in CAS:
        state, web = ended.states[cluster][namespace], ended.secret(cluster, namespace, "web")
        password = released.secret(cluster, namespace, "web")["keystore.password"]
        assert web["keystore.password"] == password
        keystore = opened(state["Secret", "web"], "keystore.p12", password)
        assert keystore.cert.certificate == x509.load_pem_x509_certificate(web["tls.crt"].encode())
        trusted = x509.load_pem_x509_certificates(ended.secret("hub", namespace, "ca")["tls.crt"].encode())
        for holder, its_password in (("Secret", "web"), password), (("ConfigMap", "ca-bundle"), "changeit"):
            truststore = opened(state[holder], "truststore.p12", its_password)
            assert [each.certificate for each in truststore.additional_certs] == trusted


def test_the_backup_in_git_keeps_the_releases_versions_and_gains_the_new_one(fleet, ended):
    earlier, versions = (fleet.repository.saved("ca-trust/ca", branch=each) for each in (RELEASED, "main"))
    assert versions[: len(earlier)] == earlier
    assert versions[-1] == ended.secret("hub", "ca-trust", "ca") != earlier[-1]
    assert fleet.repository("rev-list", f"main..{RELEASED}") == ""


@pytest.mark.usefixtures("upgraded")
def test_the_backup_in_git_restores_a_rebuilt_hub_at_each_stage(fleet, released, tmp_path):
    def kept(states):
        names = "ca", "db", "db-accepted", "copy", "sessions"
        return {(each, name): states[each].get(("Secret", name)) for each in NAMESPACES for name in names}

    items = hub_items(AS_RELEASED, wait=False)
    with ControlPlane(tmp_path) as plane:
        fleet.playbook("restore", plane, {**items, **fleet.backup}, FROM_THE_RELEASE)
        stages = stages_in(fleet.playbook("site", plane, items))
        assert kept(states_of(plane, NAMESPACES)) == kept(released.states["hub"])
    assert stages == STAGES
