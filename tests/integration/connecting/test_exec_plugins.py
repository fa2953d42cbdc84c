"""Logging in through exec plugins, with kubectl as the judge of what they are told and when they run."""

import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from plugins.module_utils._features.all_features import BY_ROLE
from plugins.module_utils._run.each import execute_each
from plugins.module_utils._run.execute import Mode
from tests.support.leaks import assert_no_leak
from tests.support.login_plugin import VERSION, Plugin, printing, with_user
from tests.support.runners import batch_of, run_operation
from tests.support.workers import in_workers
from tools.cluster.control_plane import MASTERS
from tools.cluster.kubectl import Kubectl

pytestmark = pytest.mark.in_ci_as_a_module

SECRET = "Zq8vN3xLw5Tb7Rk2Hy6Jd9Fs4Gm1Pc0"


@pytest.fixture
def token(kube):
    return kube.token_of_new_admin("robot")


def task(kube, plugin, name="app", **config):
    return {"name": name, "namespace": kube.namespace, "kubeconfig": with_user(kube, exec={**plugin.config, **config})}


def in_seconds(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%S.123456789Z")


def creators_since(kube, mark):
    events = [each for each in kube.requests_since(mark) if each["verb"] == "create"]
    return [each["user"]["username"].rpartition(":")[2] for each in events]


@pytest.mark.parametrize(("way", "runs"), [("-eoperatorless_direct=true", 1), ("-eoperatorless_direct=false", 3)])
def test_site_logs_in_once_or_once_for_each_module(project, kube, token, tmp_path_factory, way, runs):
    plugin = Plugin(tmp_path_factory.mktemp("plugin"), printing(token=token, expirationTimestamp=in_seconds(3600)))
    item = {"name": "app", "namespace": kube.namespace}
    variables = {
        "operatorless_connection": {"kubeconfig": str(project.write("config", with_user(kube, exec=plugin.config)))},
        "cosmos_nodes_items": [{**item, "replicas": 2}],
        "scylla_agent_items": [item, {**item, "name": "other", "request_timeout": 40}],
        "generated_secrets_items": [{**item, "fields": {"user": {"value": "app"}}}],
    }
    project.write("vars.yml", variables)
    policy = {"ANSIBLE_KEEP_REMOTE_FILES": "1", "ANSIBLE_CACHE_PLUGIN": "jsonfile"}
    output = project.playbook("site", way, "-vvv", env={**policy, "ANSIBLE_CACHE_PLUGIN_CONNECTION": "facts"}).output

    assert (len(plugin.runs), len(kube.secrets())) == (runs, 5)
    files = [Path(folder, name) for folder, _, names in os.walk(project.root) for name in names]
    assert_no_leak(output + "".join(file.read_text(errors="replace") for file in files), [token[-40:]])


def test_workers_share_a_login_but_never_another_users_or_clusters(kube, tmp_path):
    tokens = {name: kube.token_of_new_admin(name) for name in ("ann", "bob")}
    script = "\n".join(f"if os.environ['WHO'] == {name!r}: {printing(token=tokens[name])}" for name in tokens)
    plugin = Plugin(tmp_path, script)
    ann, bob = (task(kube, plugin, env=[{"name": "WHO", "value": name}]) for name in tokens)
    elsewhere = {**ann, "host": f"https://localhost:{kube.plane.port}"}
    at_once = [{**each, "name": f"app-{index}"} for index, each in enumerate([ann, ann, ann, bob, bob, elsewhere])]
    mark = kube.plane.audit_mark()

    assert in_workers(at_once, [bob]) == [""] * 7
    assert sorted(creators_since(kube, mark)) == ["ann"] * 4 + ["bob"] * 3
    assert len(plugin.runs) == 3


def test_one_login_does_not_wait_for_another(kube, token, tmp_path):
    def meeting(here, there):
        wait = f"while not os.path.exists({str(tmp_path / there)!r}): time.sleep(0.01)"
        return Plugin(tmp_path, f"import time\nos.mkdir({str(tmp_path / here)!r})\n{wait}\n{printing(token=token)}")

    assert in_workers([task(kube, meeting("a", "b"), "a"), task(kube, meeting("b", "a"), "b")]) == ["", ""]


def test_a_worker_that_is_killed_while_it_logs_in_holds_up_no_other(kube, token, tmp_path):
    plugin = Plugin(tmp_path, f"if run == 1: os.kill(os.getppid(), signal.SIGKILL)\nelse: {printing(token=token)}")
    messages = in_workers([task(kube, plugin, name) for name in "abc"])
    assert (messages.count(None), messages.count(""), len(plugin.runs)) == (1, 2, 2)


def test_a_login_that_has_expired_is_replaced(kube, token, tmp_path):
    old, new = (printing(token=token, expirationTimestamp=in_seconds(seconds)) for seconds in (-1, 3600))
    plugin = Plugin(tmp_path, f"{old} if run == 1 else {new}")
    assert in_workers(*[[task(kube, plugin)]] * 3) == [""] * 3
    assert len(plugin.runs) == 2


def test_a_login_that_is_rejected_is_replaced_once_for_all_workers(kube, token, tmp_path):
    plugin = Plugin(tmp_path, f"{printing(token='revoked')} if run == 1 else {printing(token=token)}")
    assert in_workers([task(kube, plugin, name) for name in "abc"], [task(kube, plugin)]) == [""] * 4
    assert len(plugin.runs) == 2


def test_a_failure_shows_the_plugins_advice_and_no_secret(run, kube, tmp_path):
    output, argument, variable = (f"{kind}-{SECRET}" for kind in ("output", "argument", "variable"))
    trace = f"print('+', *sys.argv[1:], os.environ['CLOUD_TOKEN'], {output!r}, file=sys.stderr)"
    advice = r"sys.exit('\x1b[31mThe session is over.\x1b[0m\nRun: cloud login')"
    plugin = Plugin(tmp_path, f"{printing(token=output)}; print('on stdout'); {trace}; {advice}")
    given = {
        "args": [*plugin.config["args"], "--client-secret", argument, f"--password={SECRET}"],
        "env": [{"name": "CLOUD_TOKEN", "value": variable}],
    }
    result = run.fails(
        "agent_token", "exited with 1", "The session is over. Run: cloud login", **task(kube, plugin, **given)
    )
    assert "on stdout" not in result.msg
    assert_no_leak(json.dumps(result), [SECRET])


def test_a_failure_is_not_repeated_for_each_entry_and_not_held_against_a_later_task(operate, kube, token, tmp_path):
    plugin = Plugin(tmp_path, f"sys.exit('log in') if run == 1 else {printing(token=token)}")
    batch = batch_of([task(kube, plugin, name) for name in "abc"])
    result = execute_each(BY_ROLE["scylla_agent"], batch, Mode(environ={}))
    assert ([each["failed"] for each in result["results"]], len(plugin.runs)) == ([True] * 3, 1)
    operate("agent_token", **task(kube, plugin))


def test_a_plugin_that_hangs_is_ended(operate, kube, tmp_path):
    plugin = Plugin(tmp_path, "signal.alarm(60); signal.pause()")
    limits = {"request_timeout": 0.2, "retry_timeout": 0.3}
    operate.fails("agent_token", "exec plugin", "did not finish within 0.3 s", **task(kube, plugin), **limits)


def test_a_program_that_the_plugin_leaves_running_is_not_waited_for(operate, kube, token, tmp_path):
    done = tmp_path / "done"
    agent = f"os.close(1); signal.alarm(60)\n    while not os.path.exists({str(done)!r}): time.sleep(0.01)"
    plugin = Plugin(tmp_path, f"import time\nif os.fork(): {printing(token=token)}\nelse:\n    {agent}")
    try:
        operate("agent_token", **task(kube, plugin), retry_timeout=0)
    finally:
        done.touch()


def test_a_plugin_that_is_not_installed_gets_its_hint(operate, kube):
    config = {"apiVersion": VERSION, "command": "no-such-login-plugin", "installHint": "Get it from\nthe wiki."}
    words = "no-such-login-plugin cannot be run", "Get it from the wiki."
    operate.fails("agent_token", *words, name="app", kubeconfig=with_user(kube, exec=config))


@pytest.mark.parametrize(
    ("script", "config", "cause"),
    [
        (printing(token=SECRET), {"apiVersion": f"{VERSION}beta1"}, f"did not answer in {VERSION}beta1"),
        (printing(clientKeyData=SECRET), {}, "only one of a client certificate and its key"),
        (printing(token=SECRET, expirationTimestamp="soon"), {}, "no valid ExecCredential"),
        (printing(token=SECRET), {"env": ["A=b"]}, "a name for each of env"),
    ],
    ids=["version", "half a pair", "expiry", "env"],
)
def test_a_bad_answer_or_entry_is_explained(operate, kube, tmp_path, script, config, cause):
    assert SECRET not in operate.fails("agent_token", cause, **task(kube, Plugin(tmp_path, script), **config)).msg


@pytest.mark.parametrize("provides", [True, False])
def test_the_plugin_is_told_what_kubectl_tells_it(operate, kube, token, project, provides):
    plugin = Plugin(project.folder, printing(token=token), provideClusterInfo=provides)
    kubeconfig = with_user(kube, exec=plugin.config)
    kubeconfig["clusters"][0]["cluster"] = {
        "server": kube.plane.url,
        "certificate-authority": project.write("ca.crt", kube.plane.authority.cert_pem).name,
        "tls-server-name": "localhost",
        "disable-compression": True,
        "extensions": [
            {"name": "another-tool", "extension": {"private": "yes"}},
            {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "shop"}},
        ],
    }
    path = project.write("config", kubeconfig)
    Kubectl(kube.plane.bin, path)("get", "--raw=/version")
    operate("agent_token", name="app", kubeconfig=str(path))
    by_kubectl, by_us = plugin.runs
    assert by_us == by_kubectl
    assert ("cluster" in by_us["spec"]) == provides


def test_a_client_certificate_wins_over_the_plugin_as_for_kubectl(operate, kube, token, project):
    plugin = Plugin(project.folder, printing(token=token))
    kubeconfig = kube.plane.kubeconfig_for("certified", MASTERS)
    kubeconfig["users"][0]["user"]["exec"] = plugin.config
    path, mark = project.write("config", kubeconfig), kube.plane.audit_mark()
    Kubectl(kube.plane.bin, path)("create", "configmap", "app", "--namespace", kube.namespace)
    operate("agent_token", name="app", kubeconfig=str(path))
    assert (creators_since(kube, mark), plugin.runs) == (["certified"] * 2, [])


def test_the_gcp_auth_provider_is_asked_once(operate, kube, token, tmp_path):
    answer = {"credential": {"access_token": token, "token_expiry": in_seconds(3600)[:19] + "Z"}}
    script = tmp_path / "helper"
    script.write_text(f"#!/bin/sh\necho run >> {tmp_path / 'runs'}\necho '{json.dumps(answer)}'\n")
    script.chmod(0o700)
    kubeconfig = with_user(kube, **{"auth-provider": {"name": "gcp", "config": {"cmd-path": str(script)}}})
    for name in "ab":
        assert not run_operation("agent_token", {**operate.defaults, "name": name, "kubeconfig": kubeconfig}).get("msg")
    assert (tmp_path / "runs").read_text() == "run\n"
