"""`site` takes all the stages of a login's rotation, and `operatorless_rotate_before` replaces all that it may."""

import time
from datetime import UTC, datetime

import pytest

from tests.support.charts import LOOKED_UP, write_chart
from tests.support.leaks import assert_no_leak
from tests.support.logins import running, serving, shop
from tools.cluster.binaries import helm_folder

WAYS = ["-eoperatorless_direct=true", "-eoperatorless_direct=false"]
TURN = "TASK [operatorless.k8s.generated_secrets"


@pytest.fixture
def server(kube):
    with serving(kube) as started:
        yield started


def write(project, kube, variables):
    project.write("vars.yml", {**variables, "operatorless_connection": {"kubeconfig": str(kube.plane.kubeconfig)}})


@pytest.mark.exhaustive
@pytest.mark.parametrize("way", WAYS)
def test_one_site_takes_all_three_stages(project, kube, server, way):
    write(project, kube, shop(kube.namespace))
    project.playbook("site")
    first = kube.secret("db-accepted")
    write(project, kube, shop(kube.namespace, 1))

    run = project.playbook("site", way, "--diff", "-vvv")

    server.assert_nobody_is_refused()
    assert set(first.values()).isdisjoint(server.accepts.values())
    login, copy = run.report["localhost"]["generated_secrets"]
    assert (login["user"], login["pending"], login["rotated"], copy["changed"]) == ("b", False, ["password"], True)
    assert [each["changed"] for each in run.report["localhost"]["workloads"]] == [True, True]
    assert "is held" not in run.words
    assert_no_leak(run.output, [*first.values(), *server.accepts.values()])
    mark = kube.plane.audit_mark()
    assert (project.playbook("site").output.count(TURN), kube.writes_since(mark)) == (1, [])


@pytest.mark.exhaustive
def test_drift_and_check_mode_say_what_holds_it(project, kube, server):
    write(project, kube, shop(kube.namespace))
    project.playbook("site")
    write(project, kube, shop(kube.namespace, 1, image="fails"))
    assert "goes on with switch and then retire" in project.playbook("site", "--check").words

    assert "is at the stage accept" in project.playbook("site", fails=True).words

    assert "is at the stage accept: Job " in project.playbook("drift", fails=True).words
    write(project, kube, shop(kube.namespace, 1))
    assert project.playbook("site").report["localhost"]["generated_secrets"][0]["stage"] is None
    server.assert_nobody_is_refused()


@pytest.mark.exhaustive
def test_one_variable_replaces_all_that_may_be_replaced_and_names_the_rest(project, kube, server):
    def differing(before):
        now = kube.secrets()
        return {
            f"{name} {key}"
            for name in before
            for key in before[name]
            if now.get(name, {}).get(key) != before[name][key]
        }

    def write_all(supplied):
        api = {
            "token": {"generate": "hex", "rotatable": True},
            "cipher": {"generate": "hex"},
            "theirs": {"value": supplied},
        }
        variables["generated_secrets_items"][2:] = [{**here, "name": "api", "fields": api}]
        write(project, kube, variables)

    here, variables = {"namespace": kube.namespace}, shop(kube.namespace)
    taken = {key: f"{{{{ .Values.{key} }}}}" for key in ("username", "password")}
    taking = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "charted"}, "stringData": taken}
    write_chart(
        project.folder / "chart",
        LOOKED_UP.replace('"db"', '"own"').replace("name: db", "name: own"),
        taking,
        running("charted", "charted"),
    )
    values_from = [{"name": "db", "key": key, "path": f"/{key}"} for key in ("username", "password")]
    variables["workloads_items"].append({**here, "name": "app", "chart": {"ref": "chart", "values_from": values_from}})
    certificates = [{"name": "client", "usages": ["client"]}]
    account = {"connection": {}, "namespaces": []}
    variables.update(
        certificates_items=[{**here, "name": "ca", "certificates": certificates, "rotate_until": "retire"}],
        cosmos_nodes_items=[{**here, "name": "node"}],
        scylla_agent_items=[{**here, "name": "agent"}],
        cluster_access_items=[
            {**here, "name": "robot", "service_account": account},
            {**here, "name": "human", "server": "api.example", "cert_secret": {"name": "client"}},
        ],
    )
    project.environment["PATH"] = f"{helm_folder()}:{project.environment['PATH']}"
    write_all("what the leaver knew")
    project.playbook("site")
    before = kube.secrets()
    time.sleep(1.1)
    moment = f"-eoperatorless_rotate_before={datetime.now(UTC):%FT%TZ}"
    assert "db-users password: site has yet to rotate it" in project.playbook("credentials", moment, fails=True).words
    project.playbook("drift", moment, fails=True)

    summary = project.playbook("site", moment).summary

    server.assert_nobody_is_refused()
    kept = {"api cipher", "api theirs", "node-node-key-0 node_key.json", "own password"}
    assert {f"{name} {key}" for name in before for key in before[name]} - differing(before) == {
        *kept,
        "app-chart left-alone",
        "app-chart progress",
    }
    left = summary[summary.index("older credentials: 4 left") + 1 :]
    assert {line.partition("/")[2].partition(":")[0] for line in left} == kept
    assert set(before) - set(kube.secrets()) == {name for name in before if name.startswith("robot-token-")}
    mark = kube.plane.audit_mark()
    project.playbook("site", moment)
    assert kube.writes_since(mark) == []

    write_all("what came later")
    assert "older credentials: 3 left" in project.playbook("site", moment).summary
    variables.update(
        cosmos_nodes_items=[], workloads_items=[], generated_secrets_items=variables["generated_secrets_items"][:2]
    )
    write(project, kube, variables)
    project.playbook("credentials", moment)


def test_a_time_in_the_future_is_refused_before_any_write(project, kube):
    write(
        project, kube, {**shop(kube.namespace), "operatorless_rotate_before": datetime(2999, 1, 1, tzinfo=UTC).date()}
    )

    assert "operatorless_rotate_before is in the future" in project.playbook("site", fails=True).words
    assert kube.secrets() == {}


@pytest.mark.exhaustive
def test_a_copy_and_a_charts_value_are_named_if_no_item_keeps_their_source(project, kube):
    here, data = {"namespace": kube.namespace}, {"password": "{{ .Values.password }}", "host": "db"}
    kube.put_secret("handmade", {"token": "the leaver knew it"})
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "charted"}, "stringData": data}
    write_chart(project.folder / "chart", secret)
    project.environment["PATH"] = f"{helm_folder()}:{project.environment['PATH']}"
    variables = {
        "generated_secrets_items": [{**here, "name": "copy", "fields": {"token": {"from": {"name": "handmade"}}}}],
        "workloads_items": [{**here, "name": "app", "chart": {"ref": "chart", "values": {"password": "known"}}}],
    }
    write(project, kube, variables)

    older = project.playbook("site", "-eoperatorless_rotate_before=2025-01-01").report["localhost"]["older"]

    assert {(each["secret"], each["key"]) for each in older} == {("copy", "token"), ("charted", "password")}
