"""The example under the real ansible-rulebook. `pytest -rP` shows the measured times."""

import re
import time

import pytest

from tests.events.rulebook import VARIABLES, amend, copy_example, running_rulebook
from tests.support.ansible import Project
from tests.support.certificates import bundle, task
from tests.support.kube import Kube
from tests.support.leaks import assert_no_leak, secret_values
from tools.cluster.control_plane import ControlPlane

PASSWORD = "Zq8vN3xLw5Tb7Rk2Hy6Jd9Fs4Gm1Pc0"
SECRET_ITEM = {"name": "database", "namespace": "demo", "fields": {"password": {"value": PASSWORD}}}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("restartable")) as plane:
        yield Kube(plane, "demo")


@pytest.fixture(scope="class")
def started(demo, tmp_path_factory):
    """Follows the example's comments: one attended run, its IDs pinned, and then the rulebook."""
    project = Project(tmp_path_factory.mktemp("repair"))
    copy_example(project)
    first_run = project.command(
        "ansible-playbook",
        *("operatorless.k8s.site", "--inventory", "inventory", "-e", '{"juno_node_ids": {}}'),
        env={"KUBECONFIG": str(demo.plane.kubeconfig)},
    )
    recorded = demo.get("ConfigMap", "juno-node-ids")["data"]
    pins = {ordinal: recorded[f"juno-node-key-{ordinal}"] for ordinal in (0, 1)}
    assert all(node_id in first_run.output for node_id in pins.values())
    amend(project, VARIABLES, lambda content: content.update(juno_node_ids=pins))
    amend(project, VARIABLES, lambda content: content.update(certificates_items=[task(namespace="demo")]))
    amend(project, "watch.yml", lambda content: content.update(unrelated=PASSWORD))
    project.environment["ANSIBLE_VAULT_PASSWORD_FILE"] = str(project.write("vault-password", "open sesame"))
    secrets = project.write("inventory/group_vars/all.yml", {"generated_secrets_items": [SECRET_ITEM]})
    project.command("ansible-vault", "encrypt", secrets)
    demo.delete("ConfigMap", "settings")
    with running_rulebook(project, demo.plane) as rulebook:
        yield rulebook


@pytest.fixture
def idle(started):
    started.wait_until_idle()
    return started


def delete_and_await_the_account(demo, rulebook):
    began = time.monotonic()
    demo.delete("ServiceAccount", "installer-sa")
    rulebook.wait_until(lambda: demo.get("ServiceAccount", "installer-sa"), "the account to be back")
    print(f"The account was back after {time.monotonic() - began:.1f} s.")


class TestRepair:
    def test_the_first_run_finds_a_template_at_a_relative_path(self, demo, idle):
        assert idle.steps[:3] == ["start", "run", "changed"]
        assert demo.get("ConfigMap", "settings")["data"] == {"greeting": "hello", "home": "demo"}

    def test_a_deleted_account_comes_back_and_the_runs_stop(self, demo, idle):
        before = len(idle.steps)
        delete_and_await_the_account(demo, idle)
        idle.wait_until_idle()
        assert idle.steps[before:] == ["change", "run", "changed", "change", "run", "converged"]
        assert "Run requested by change, ServiceAccount demo/installer-sa removed" in idle.output

    def test_fifty_quick_edits_cause_at_most_three_runs(self, demo, idle):
        before = len(idle.steps)
        for count in range(50):
            demo.patch("ConfigMap", "settings", {"data": {"greeting": f"edit {count}"}})
        idle.wait_until(lambda: demo.get("ConfigMap", "settings")["data"]["greeting"] == "hello", "the repair")
        idle.wait_until_idle()
        runs = idle.steps[before:].count("run")
        print(f"The edits caused {runs} runs.")
        assert 1 <= runs <= 3

    def test_a_deleted_certificate_and_an_edited_bundle_are_repaired(self, demo, idle):
        trusted = bundle(demo)
        demo.delete("Secret", "web")
        idle.wait_until(lambda: demo.secret("web"), "the certificate to be back")
        idle.wait_until_idle()
        demo.patch("ConfigMap", "ca-bundle", {"data": {"ca.crt": "edited"}})
        idle.wait_until(lambda: bundle(demo) == trusted, "the bundle to be repaired")

    def test_no_secret_is_printed(self, demo, idle):
        assert demo.secret("database") == {"password": PASSWORD}
        assert_no_leak(idle.output, secret_values(demo))

    def test_repair_goes_on_after_the_api_server_restarts(self, demo, idle):
        demo.plane.restart_api_server()
        delete_and_await_the_account(demo, idle)
        assert "Cannot watch" in idle.output


def test_a_run_without_the_pinned_keys_makes_none_and_is_retried_without_a_backlog(project, empty):
    def aim(content):
        content["installer_items"][0]["namespace"] = content["cosmos_nodes_items"][0]["namespace"] = empty.namespace
        content["generated_secrets_items"] = [SECRET_ITEM]

    copy_example(project)
    amend(project, VARIABLES, aim)
    project.write(
        "watch.yml", {"operatorless_watch": {"namespaces": [empty.namespace], "resync": 0.8, "quiet_period": 0.2}}
    )
    queued = re.compile(r"failed( resync| change){3,}(?P<runs>( run failed)+) (resync|change)")
    with running_rulebook(project, empty.plane) as rulebook:
        rulebook.wait_until(lambda: queued.search(" ".join(rulebook.steps)), "queued requests to be served")

    # A request that comes just as the rule fires gets a run of its own.
    assert queued.search(" ".join(rulebook.steps))["runs"].count("run") <= 2
    assert "resync" in rulebook.steps
    assert "a" * 40 in rulebook.output
    assert empty.secrets() == {}
    assert_no_leak(rulebook.output, [PASSWORD])


def test_a_bad_option_ends_the_rulebook_with_its_explanation(project, plane):
    copy_example(project)
    project.write("watch.yml", {"operatorless_watch": {"namespace": "demo"}})
    with running_rulebook(project, plane) as rulebook:
        assert rulebook.process.wait(120) != 0
    assert "namespace is not an option" in rulebook.output
    assert rulebook.steps == []
