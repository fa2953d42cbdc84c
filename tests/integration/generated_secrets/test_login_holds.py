"""What must hold a login's rotation, or stop a run, because a client would be locked out."""

import threading
import time

import pytest

from tests.support.logins import AS_WORKLOADS, MODULE, login_fields, running, serving, shop, stages, turn
from tests.support.objects import pod_spec
from tools.cluster.waiting import wait_until

pytestmark = pytest.mark.exhaustive

ONE_USER = {"username": {"value": "a"}, "password": {"generate": "password"}}
PREFERS_ITS_OWN = """{{- $old := lookup "v1" "Secret" .Release.Namespace "charted" }}
apiVersion: v1
kind: Secret
metadata: {name: charted}
data:
  username: {{ if $old }}{{ $old.data.username }}{{ else }}{{ .Values.username | b64enc }}{{ end }}
  password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ .Values.password | b64enc }}{{ end }}
"""


@pytest.fixture
def server(kube):
    with serving(kube) as started:
        yield started


def set_users(operate, kube):
    operate("backing_resources", **AS_WORKLOADS, **shop(kube.namespace)["workloads_items"][0])


def copy(operate, kube):
    operate(MODULE, **shop(kube.namespace)["generated_secrets_items"][1])


def rotate_with_chart(operate, charts, kube):
    values_from = [{"name": "db", "key": key, "path": f"/{key}"} for key in ("username", "password")]
    for rotation in 0, 1, 1, 1:
        result = turn(operate, kube, rotation)
        charts("backing_resources", chart={"values_from": values_from}, restart_on_change=True)
    return result


def test_a_copy_from_before_it_had_users(operate, kube, server):
    operate(MODULE, name="db", fields=ONE_USER)
    copy(operate, kube)
    operate(MODULE, name="db", fields=login_fields(1))
    set_users(operate, kube)

    assert "/copy: it takes the password" in operate(MODULE, name="db", fields=login_fields(1)).warning
    server.assert_nobody_is_refused()


def test_a_chart_that_prefers_what_it_looks_up(operate, charts, kube, server):
    charts.write(PREFERS_ITS_OWN, running("charted", "charted"))

    assert "/charted: it still has the former password" in rotate_with_chart(operate, charts, kube).warning
    server.assert_nobody_is_refused()


def test_a_pod_that_has_the_password_in_its_spec_and_does_not_roll(operate, charts, kube, server):
    body = {**running("inline", "unrelated"), "kind": "StatefulSet"}
    body["spec"].update(serviceName="inline", updateStrategy={"type": "OnDelete"})
    pod_spec(body)["containers"][0]["env"] = [{"name": "PASSWORD", "value": "{{ .Values.password }}"}]
    charts.write(body)
    kube.put_secret("unrelated", {"a": "b"})

    assert "/inline-0: it still has the former password" in rotate_with_chart(operate, charts, kube).warning
    assert kube.get("Pod", "inline-0")["spec"]["containers"][0]["env"][0]["value"] in server.accepts.values()


def test_a_workload_that_restarts_for_the_source_and_reads_the_copy(operate, kube, server):
    turn(operate, kube)
    kube.add(running("other", "copy"))

    for rotation in 0, 1, 1, 1, 1:
        restart = [{"kind": "Deployment", "name": "other"}]
        result = operate(MODULE, name="db", fields=login_fields(rotation), restart=restart)
        time.sleep(0.5)
        copy(operate, kube)
        set_users(operate, kube)

    assert result.stage is None
    server.assert_nobody_is_refused()


def test_a_workload_that_is_no_server(operate, kube):
    kube.add(running("s", "unrelated"))

    for rotation in 0, 1, 1:
        fields = login_fields(rotation, accepted_by=[{"kind": "Deployment", "name": "s"}])
        result = operate(MODULE, name="db", fields=fields)

    assert "/s does not read Secret" in result.warning


def test_a_stale_run_without_users(operate, kube, server):
    turn(operate, kube)
    stages(operate, kube, 1, 4)

    operate.fails(MODULE, "that of the user b", name="db", fields=ONE_USER)

    server.assert_nobody_is_refused()
    operate.converges(MODULE, name="db", fields={**ONE_USER, "username": {"value": "b"}})


def test_the_loss_of_the_former_password_in_the_switch(operate, kube, server):
    turn(operate, kube)
    turn(operate, kube, 1)
    assert operate(MODULE, name="db", fields=login_fields(1)).stage == "switch"
    for name in "db-users", "db-accepted":
        kube.delete("Secret", name)

    assert "run restore, or give that up with a rotation above 1" in turn(operate, kube, 1).msg

    server.assert_nobody_is_refused()
    assert stages(operate, kube, 2, 6)[-1] is None


def test_the_jobs_own_pod_holds_nothing_once_it_has_ended(operate, kube):
    def set_phase(phase):
        (pod,) = kube.list("Pod")
        kube.patch("Pod", pod["metadata"]["name"], {"status": {"phase": phase}}, subresource="/status")

    for rotation in 0, 1:
        operate(MODULE, name="db", fields=login_fields(rotation))
    operate("backing_resources", **shop(kube.namespace)["workloads_items"][0])
    wait_until(lambda: kube.list("Pod"), "the Job's pod")
    set_phase("Running")
    kube.patch("Secret", "db", {"metadata": {"labels": {"written": "later"}}})
    threading.Timer(1, set_phase, ["Succeeded"]).start()

    assert operate(MODULE, name="db", fields=login_fields(1)).stage == "switch"
