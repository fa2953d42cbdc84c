import threading

import pytest

from tests.support.ansible import finish
from tests.support.certificates import WEB
from tests.support.example import issue_certificate, set_up_example
from tests.support.fleet import Member
from tests.support.logins import login_fields
from tests.support.objects import node_key, workload_spec
from tests.support.racing import race
from tests.support.runners import Tasks, run_operation
from tools.cluster.waiting import wait_until

ROUNDS = 20
PASSWORD = {"generate": "password"}


@pytest.fixture
def operate(kube):
    return Tasks(run_operation, kube)


@pytest.mark.exhaustive
def test_first_runs_and_scale_ups_agree_on_each_key(operate, kube):
    for name in (f"round-{number}" for number in range(ROUNDS)):
        if name[-1] in "02468":
            operate("node_key_secret", name=name, replicas=1)
        results = race(lambda racer, name=name: operate("node_key_secret", name=name, replicas=1 + racer % 6))
        truth = operate("node_key_secret", name=name, replicas=6)
        assert not truth.changed
        assert all(result.nodes == truth.nodes[: len(result.nodes)] for result in results)
        creations = [key for result in results for key, action in result.actions.items() if action == "created"]
        assert len(creations) == len(set(creations))


@pytest.mark.exhaustive
@pytest.mark.parametrize("module", ["agent_token", "generated_secret"])
def test_first_runs_and_new_fields_agree_on_each_value(operate, module):
    def task(name, racer):
        fields = {"fields": {f"key-{number}": PASSWORD for number in range(1 + racer % 4)}}
        return operate(module, name=name, reveal=True, no_log=True, **(fields if module == "generated_secret" else {}))

    for name in (f"round-{number}" for number in range(ROUNDS)):
        results = race(lambda racer, name=name: task(name, racer))
        truth = task(name, 3)
        assert not truth.changed
        assert all(result.revealed.items() <= truth.revealed.items() for result in results)
        creations = [key for result in results for key, action in result.actions.items() if action == "created"]
        assert len(creations) == len(set(creations)) == len(truth.actions)


@pytest.mark.parametrize("module", ["agent_token", "generated_secret"])
def test_a_higher_rotation_rotates_and_rolls_once(operate, kube, module):
    kube.create("Deployment", "web", spec={"replicas": 0, **workload_spec("web")})

    def task(rotation):
        options = (
            {"rotation": rotation} if module == "agent_token" else {"fields": {"a": {**PASSWORD, "rotation": rotation}}}
        )
        return operate(module, name="app", restart=[{"kind": "Deployment", "name": "web"}], **options)

    task(0)
    for rotation in range(1, 6):
        results = race(lambda _, rotation=rotation: task(rotation), 8)
        assert sum(bool(result.rotated) for result in results) == 1
        assert len({result.checksum for result in results}) == 1
        assert kube.get("Deployment", "web")["metadata"]["generation"] == 2 + rotation


def test_a_key_written_between_two_reads_is_not_taken_for_lost(operate, kube, proxy):
    secret_was_read = threading.Event()

    def let_another_run_in(request):
        if "configmaps" in request.path and not secret_was_read.is_set():
            wait_until(lambda: any(each.status == 404 for each in proxy.requests), "the Secret to be read")
            secret_was_read.set()
            operate("node_key_secret", name="app")

    proxy.before = let_another_run_in
    assert not operate("node_key_secret", name="app", kubeconfig=proxy.kubeconfig).changed
    assert secret_was_read.is_set()


def test_an_import_that_loses_the_race_fails_and_the_winner_stays(operate, kube, proxy):
    (winner, winner_id), (imported, _) = node_key(), node_key()
    proxy.before = lambda request: request.is_write and kube.put_secret("app-node-key-0", {"node_key.json": winner})
    result = operate.fails(
        "node_key_secret", winner_id, name="app", import_keys={0: imported}, kubeconfig=proxy.kubeconfig
    )
    assert (result.changed, kube.secret("app-node-key-0")) == (False, {"node_key.json": winner})


def test_a_key_that_is_deleted_in_mid_run_is_not_generated_again(operate, kube, proxy):
    operate("node_key_secret", name="app")
    proxy.before = lambda request: (
        request.is_write and "secrets" in request.path and kube.delete("Secret", "app-node-key-0")
    )
    operate.fails("node_key_secret", "lost", name="app", labels={"new": "label"}, kubeconfig=proxy.kubeconfig)
    assert kube.secrets() == {}


@pytest.mark.exhaustive
def test_eight_playbooks_at_once_all_succeed_and_agree(project, empty):
    set_up_example(project, empty)
    issue_certificate(empty)
    processes = [project.start("ansible-playbook", "operatorless.k8s.site", "-e@vars.yml") for _ in range(8)]
    reports = [finish(process).report["localhost"] for process in processes]
    for role, value in (
        ("cosmos_nodes", "persistent_peers"),
        ("scylla_agent", "checksum"),
        ("generated_secrets", "checksum"),
    ):
        assert len({report[role][0][value] for report in reports}) == 1
    assert project.playbook("site").recap()["changed"] == 0


def copy_of(name, key):
    return "generated_secret", {"name": "copy", "fields": {key: {"from": {"name": name}}}}


AUTHORITY = "certificate_authority", {"name": "ca", "certificates": [WEB]}
SOURCES_AND_THEIR_USERS = {
    "follower of a CA": (AUTHORITY, ("certificate_authority", {"name": "follower", "issuer": {"name": "ca"}})),
    "copy of a certificate": (AUTHORITY, copy_of("web", "tls.crt")),
    "copy of a password": (("generated_secret", {"name": "db", "fields": {"key": PASSWORD}}), copy_of("db", "key")),
    "copy of a login": (("generated_secret", {"name": "db", "fields": login_fields()}), copy_of("db", "password")),
}


@pytest.mark.parametrize("case", SOURCES_AND_THEIR_USERS)
def test_a_first_run_does_not_take_the_work_of_a_faster_one_for_a_loss(operate, kube, proxy, case):
    (module, item), _ = items = SOURCES_AND_THEIR_USERS[case]
    operate(module, **item, kubeconfig=proxy.kubeconfig)
    for at in range(len(proxy.requests)):
        there, stored = Member(kube.plane, f"{kube.namespace}-{at}"), []

        def overtake(request, at=at, there=there, stored=stored):
            if request.index == at:
                for each_module, each_item in items:
                    there.run(each_module, **each_item)
                stored.append(there.secrets())

        proxy.reset()
        proxy.before = overtake
        there.run(module, **item, kubeconfig=proxy.kubeconfig)
        assert stored == [there.secrets()]
