"""One CA on three real clusters: a hub and two followers."""

import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
import urllib3
from cryptography import x509
from cryptography.exceptions import InvalidSignature

from tests.support.ansible import BIN, REPOSITORY
from tests.support.certificates import MODULE, WEB, bundle, verifies
from tests.support.fleet import Member
from tests.support.leaks import assert_no_leak, credentials_in
from tests.support.racing import race
from tests.support.recipes import yaml_blocks
from tools.cluster.control_plane import ControlPlane

pytestmark = pytest.mark.exhaustive

ITEM = {"name": "ca", "create_namespace": True, "certificates": [WEB]}


@pytest.fixture(scope="module")
def third_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("third")) as running:
        yield running


@pytest.fixture
def fleet(hub, spoke, third_plane):
    return {"hub": hub, "europe": spoke, "asia": Member(third_plane, hub.namespace)}


def is_trusted(certificate, authorities):
    for authority in x509.load_pem_x509_certificates(authorities.encode()):
        with suppress(ValueError, InvalidSignature):
            x509.load_pem_x509_certificate(certificate.encode()).verify_directly_issued_by(authority)
            return True
    return False


@contextmanager
def watching_trust(members):
    """Give the pairs of a certificate and a bundle that were stored at one moment, and check them at the end."""
    pairs, last, ended = set(), {}, threading.Event()

    def read(member):
        # A cluster that is down still has what it had.
        with suppress(urllib3.exceptions.HTTPError, AssertionError):
            last[member] = member.secret("web"), bundle(member)
        return last[member]

    def watch():
        while not ended.wait(0.01):
            before, between, after = ([read(each) for each in members] for _ in range(3))
            steady = [one["tls.crt"] for (one, _), (other, _) in zip(before, after, strict=True) if one == other]
            pairs.update(
                (each, trusted) for each in steady for web, kept in between for trusted in (web["ca.crt"], kept)
            )

    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(watch)
        try:
            yield pairs
        finally:
            ended.set()
        watcher.result()
    assert all(is_trusted(*pair) for pair in pairs)


def test_it_rotates_in_any_order_at_once_and_past_an_outage(fleet):
    hub, asia, chance = fleet["hub"], fleet["asia"], random.Random(0)

    def run(host, rotation):
        own = {"rotation": rotation, "rotate_until": "retire"}
        role = own if host == "hub" else {"issuer": {"connection": hub.connection}}
        return fleet[host].run.attempt(MODULE, **ITEM, **role, retry_timeout=0)

    def rotate(rotation, turn):
        for _ in range(40):
            results = turn(rotation)
            assert [each.get("msg") for each in results] == [None] * len(results)
            if any(each.cluster == hub.plane.url and not each.pending for each in results):
                return
        pytest.fail("the rotation does not end")

    def one_at_a_time(rotation):
        return [run(host, rotation) for host in chance.choices(list(fleet), k=3)]

    def each_twice_at_once(rotation):
        return race(lambda number: run(list(fleet)[number % 3], rotation), 6)

    rotate(0, each_twice_at_once)
    with watching_trust(list(fleet.values())) as pairs:
        rotate(1, one_at_a_time)
        rotate(2, each_twice_at_once)
        for host in "hub", "europe", "asia", "hub":
            run(host, 3)
        asia.plane.stop_api_server()
        for _ in range(2):
            results = {host: run(host, 3) for host in ("asia", "europe", "hub")}
            assert "cannot reach" in results["asia"].msg
            named = [host for host, each in fleet.items() if each.plane.url in results["hub"].next_step]
            assert (results["hub"].stage, named) == ("sign", ["asia"])
        asia.plane.start_api_server()
        rotate(3, each_twice_at_once)
    assert len({certificate for certificate, _ in pairs}) >= 9
    assert {bundle(each) for each in fleet.values()} == {hub.secret("ca")["tls.crt"]}


@pytest.fixture
def site(project, fleet):
    def run(order, *arguments, wait_timeout=60, **options):
        here, hub = {"namespace": f"{fleet['hub'].namespace}-new"}, {"connection": {"kubeconfig": "hub"}}
        waiting = {**here, "wait_timeout": wait_timeout}
        hosts = {}
        for host in order:
            project.write(host, fleet[host].connection["kubeconfig"])
            field = {"generate": "hex"} if host == "hub" else {"from": {**hub, "name": "key"}}
            hosts[host] = {
                "operatorless_connection": {"kubeconfig": host},
                "certificates_items": [{**ITEM, **waiting, **({} if host == "hub" else {"issuer": hub})}],
                "generated_secrets_items": [{"name": "key", "fields": {"key": field}, **waiting}],
            }
        local = {"ansible_connection": "local", "ansible_python_interpreter": str(BIN / "python")}
        project.write("inventory.yml", {"operatorless": {"hosts": hosts, "vars": local}})
        return project.command("ansible-playbook", "operatorless.k8s.site", "-iinventory.yml", *arguments, **options)

    return run


def assert_shared(fleet):
    members = [Member(each.plane, f"{each.namespace}-new") for each in fleet.values()]
    assert all(verifies(one.secret("web")["tls.crt"], bundle(other)) for one in members for other in members)
    assert len({each.secret("key")["key"] for each in members}) == 1


@pytest.mark.parametrize(
    ("order", "way"),
    [
        ("hub europe asia", "-eoperatorless_direct=true"),
        ("europe asia hub", "-eoperatorless_direct=true"),
        ("europe hub asia", "-eoperatorless_direct=false"),
    ],
)
def test_the_first_site_over_an_empty_fleet_takes_one_run(fleet, site, order, way):
    check = site(order.split(), way, "--check")
    first = site(order.split(), way, "--diff", "-vvvv")
    assert_shared(fleet)
    assert "changed: [" not in site(order.split(), way).output
    assert_no_leak(check.output + first.output, credentials_in(fleet["hub"].connection["kubeconfig"]))


def test_one_fork_is_enough_whatever_the_order(fleet, site):
    site(["europe", "asia", "hub"], "--forks=1", wait_timeout=2)
    assert_shared(fleet)


def test_the_guides_inventory(project, fleet):
    (inventory,) = yaml_blocks(REPOSITORY / "docs/guides/fleet.md")
    project.write("inventory.yml", re.sub(r"\bnamespace: \w+", f"namespace: {fleet['hub'].namespace}", inventory))
    for host, member in zip(("hub", "staging", "production"), fleet.values(), strict=True):
        project.write(f"kubeconfigs/{host}", member.connection["kubeconfig"])
    project.command("ansible-playbook", "operatorless.k8s.site", "-iinventory.yml")
    assert len({each.secret("sessions")["key"] for each in fleet.values()}) == 1
    assert verifies(fleet["asia"].secret("web-tls")["tls.crt"], fleet["europe"].secret("web-tls")["ca.crt"])
