"""In a fleet, each host needs a cluster of its own choosing, and hosts that others read from go first."""

import pytest

from tests.support.backups import VAULT_PASSWORD

pytestmark = pytest.mark.exhaustive

KEY = {"name": "key", "fields": {"key": {"generate": "hex", "rotation": "{{ rotation }}"}}}


def copy(kube, host, name="key"):
    source = {
        "connection": {"kubeconfig": str(kube.plane.kubeconfig)},
        "namespace": f"{kube.namespace}-{host}",
        "name": "key",
    }
    return {"name": name, "wait_timeout": 2, "fields": {"key": {"from": source}}}


@pytest.fixture
def fleet(project, kube):
    """Each host has a namespace of its own, which stands for its cluster."""

    def run(hosts, *arguments, playbook="site", connection=None, **options):
        inventory = {
            host: {
                "generated_secrets_items": [
                    {"namespace": f"{kube.namespace}-{host}", "create_namespace": True, **x} for x in items
                ],
                "operatorless_connection": (connection or {}).get(host, {"kubeconfig": str(kube.plane.kubeconfig)}),
            }
            for host, items in hosts.items()
        }
        project.write("inventory.yml", {"operatorless": {"hosts": inventory, "vars": {"ansible_connection": "local"}}})
        project.write("vars.yml", {"rotation": 0})
        return project.playbook(playbook, "-iinventory.yml", *arguments, **options)

    return run


def keys(kube, hosts, name="key"):
    return {(kube.secret(name, f"{kube.namespace}-{host}") or {}).get("key") for host in hosts}


def test_one_run_brings_every_copy_up_to_date_with_the_hub_last_and_few_forks(fleet, kube):
    hosts = {"leaf": [copy(kube, "m0")], **{f"m{n}": [copy(kube, "hub")] for n in range(3)}, "hub": [KEY]}
    seen = set()
    for rotation in 0, 1:
        run = fleet(hosts, "--forks=2", f"-erotation={rotation}")
        (key,) = keys(kube, hosts)
        seen.add(key)
        assert run.report.keys() == hosts.keys()
        assert run.output.count("generated_secrets: ") == len(hosts)
    assert len(seen - {None}) == 2


def test_hosts_that_copy_from_each_other_are_both_up_to_date(fleet, kube):
    hosts = {"a": [KEY, copy(kube, "b", "theirs")], "b": [KEY, copy(kube, "a", "theirs")]}
    fleet(hosts)
    fleet(hosts, "-erotation=1", "--forks=1")
    assert (keys(kube, "a", "theirs"), keys(kube, "b", "theirs")) == (keys(kube, "b"), keys(kube, "a"))


def test_a_hub_that_also_reads_its_members_gets_a_fork(fleet, kube):
    members = {f"m{n}": [KEY, {**copy(kube, "hub", "theirs"), "wait_timeout": 20}] for n in range(4)}
    hub = [KEY, *({**copy(kube, host, host), "wait_timeout": 20} for host in members)]
    fleet({**members, "hub": hub}, "--forks=3")
    assert keys(kube, members, "theirs") == keys(kube, ["hub"])


def test_a_second_host_of_a_cluster_follows_the_first(fleet, kube):
    near = {"name": "key", "fields": {"key": {"from": {"namespace": f"{kube.namespace}-middle", "name": "key"}}}}
    hosts = {"near": [near], "middle": [copy(kube, "hub")], "hub": [KEY]}
    for rotation in 0, 1:
        fleet(hosts, f"-erotation={rotation}")
        assert len(keys(kube, hosts)) == 1


def test_a_chain_that_is_too_long_for_one_run_says_so(fleet, kube):
    hosts = {"h0": [KEY], **{f"h{n + 1}": [{**copy(kube, f"h{n}"), "wait_timeout": 20}] for n in range(6)}}
    run = fleet(hosts, fails=True)
    assert [host for host in hosts if run.recap(host)["failed"]] == ["h5"]
    assert "run again" in run.words
    fleet(hosts)
    assert len(keys(kube, hosts)) == 1


def test_a_host_that_fails_stops_no_later_one(fleet, kube):
    broken = {"name": "broken", "type": "kubernetes.io/tls", "fields": {"a": {"value": "b"}}}
    hosts = {"leaf": [copy(kube, "middle")], "middle": [copy(kube, "hub"), broken], "hub": [KEY, broken]}
    run = fleet(hosts, fails=True)
    assert [run.recap(host)["failed"] for host in hosts] == [0, 1, 1]
    assert len(keys(kube, hosts) - {None}) == len(keys(kube, hosts)) == 1


@pytest.mark.parametrize("playbook", ["site", "backup", "teardown"])
def test_a_host_without_a_connection_does_not_get_the_current_cluster(fleet, project, kube, playbook):
    hosts = {"named": [KEY], "forgotten": [KEY]}
    options = {"playbook": playbook, "env": {"KUBECONFIG": str(kube.plane.kubeconfig)}}
    arguments = f"--vault-password-file={project.write('password', VAULT_PASSWORD)}", "--limit=forgotten"
    mark = kube.plane.audit_mark()
    run = fleet(
        hosts, *arguments, "-eoperatorless_teardown_secrets=1", connection={"forgotten": None}, **options, fails=True
    )
    assert "operatorless_connection: {}" in run.words
    assert [each for each in kube.requests_since(mark) if kube.namespace in each["requestURI"]] == []

    fleet(hosts, *arguments, connection={"forgotten": {}}, env=options["env"])
    assert keys(kube, ["forgotten"]) != {None}
