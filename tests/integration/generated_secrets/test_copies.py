"""`from`: a copy that follows another Secret."""

import pytest

from tests.support.features import derived_fields
from tests.support.killing import cut_off_at_each_write
from tests.support.kube import encoded
from tests.support.objects import deployment
from tests.support.runners import Tasks, run_operation

MODULE = "generated_secret"


def source(rotation=0, name="source"):
    return {"name": name, "fields": {"password": {"generate": "password", "rotation": rotation}}}


def copy(name="copy", of="source", **place):
    fields = {"password": {"from": {"name": of, **place}}, "url": {"format": "db://${password}"}}
    return {"name": name, "fields": fields}


def actions(result):
    return [[each["action"] for each in entry["resources"] if each["kind"] == "Secret"] for entry in result.results]


def test_a_source_runs_before_its_copies_whatever_their_order(run, empty):
    elsewhere = {"namespace": f"{empty.namespace}-other", "create_namespace": True}
    for rotation, action in (0, "created"), (1, "updated"):
        each = [
            {**copy("last", "copy"), **elsewhere},
            {**copy(namespace=empty.namespace), "namespace": elsewhere["namespace"]},
        ]
        each.append(source(rotation))
        predicted, real = run(MODULE, each=each, check_mode=True), run(MODULE, each=each)
        # The source also has its record, and then the Secret that saves what the rotation replaces.
        expected = [[action], [action], sorted({"created", action})]
        assert ([sorted(set(each)) for each in actions(real)], predicted.warning) == (expected, "")
        assert actions(predicted) == actions(real)
        password = empty.secret("source")["password"]
        assert empty.secret("last", elsewhere["namespace"]) == {"password": password, "url": f"db://{password}"}
    assert not run(MODULE, each=each).changed


@pytest.mark.parametrize("run", ["direct"], indirect=True)
def test_many_converged_copies_take_a_few_requests(run, kube, proxy):
    kube.put_secret("theirs", {"password": "theirs"})
    each = [*(copy(f"copy-{number}", "theirs" if number % 2 else "source") for number in range(30)), source()]
    run(MODULE, each=each)
    assert not run(MODULE, each=each, kubeconfig=proxy.kubeconfig).changed
    assert len(proxy.requests) == 3


@pytest.mark.parametrize("run", ["direct"], indirect=True)
def test_items_for_one_secret_keep_their_order_when_they_move_ahead_of_a_copy(run, kube):
    first = {"name": "shared", "fields": {"password": {"from": {"name": "source"}}}}
    second = {"name": "shared", "fields": {"salt": {"generate": "hex"}}}
    result = run.attempt(MODULE, each=[copy(of="shared"), first, second, source()])
    assert actions(result)[1] == ["created"]


@pytest.mark.parametrize("run", ["direct"], indirect=True)
def test_a_cycle_is_refused_and_the_rest_runs(run, kube):
    result = run.attempt(MODULE, each=[copy("a", "b"), copy("b", "a"), source()])
    assert ([entry["failed"] for entry in result.results], "in a cycle" in result.msg) == ([True, True, False], True)


def test_a_copy_follows_its_source_and_outlives_it(operate, kube):
    kube.put_secret("source", {"token": "first"})
    task = copy(key="token")
    operate.converges(MODULE, **task)
    kube.patch("Secret", "source", {"data": encoded({"token": "second"})})
    operate.converges(MODULE, **task)

    kube.patch("Secret", "source", {"data": {"token": None}})
    operate.fails(MODULE, "has no key token", **task)
    kube.delete("Secret", "source")
    assert not operate.fails(MODULE, f"Secret {kube.namespace}/source: it does not exist", **task).changed
    checked = operate(MODULE, **task, check_mode=True)
    assert (checked.changed, "does not exist" in checked.warning) == (False, True)
    assert kube.secret("copy") == {"password": "second", "url": "db://second"}


def test_check_mode_goes_on_without_a_source(operate):
    fields = {"key": {"from": {"name": "source"}}, "pub": {"public_key_of": "key"}}
    result = operate(MODULE, name="copy", fields=fields, check_mode=True, reveal=True, no_log=True)
    assert (result.changed, set(result.revealed.values()), result.checksum) == (True, {"(known after the run)"}, None)


def test_check_mode_parses_nothing_that_is_made_of_a_missing_source(operate):
    fields = {"key": {"from": {"name": "source"}}, "pem": {"format": "${key}\n"}, "pub": {"public_key_of": "pem"}}
    result = operate(MODULE, name="copy", fields=fields, check_mode=True)
    assert (result.changed, result.public_keys) == (True, {"pub": "(known after the run)"})


def test_a_slow_run_does_not_put_back_an_older_value(operate, kube, proxy):
    other = Tasks(run_operation, kube)
    for task in source(), copy(), source(1):
        other(MODULE, **task)

    def overtake(request):
        if request.is_write:
            for task in source(2), copy():
                other(MODULE, **task)

    proxy.before = overtake
    assert not operate(MODULE, **copy(), kubeconfig=proxy.kubeconfig).changed
    assert kube.secret("copy")["password"] == kube.secret("source")["password"]


def test_a_node_key_is_never_copied(operate, kube):
    operate("node_key_secret", name="juno")
    operate.fails(MODULE, "never copied", **copy(of="juno-node-key-0", key="node_key.json"), take_over=True)
    assert kube.secrets().keys() == {"juno-node-key-0"}


def test_a_rotation_that_is_cut_off_at_each_write_leaves_no_consumer_on_an_old_value(operate, kube, proxy):
    kube.add(deployment("listed"))
    manifests = [deployment("web", envFrom=[{"secretRef": {"name": "copy"}}])]

    def steps(rotation):
        restart = [{"kind": "Deployment", "name": "listed"}]
        return [
            (MODULE, {"name": "source", "fields": derived_fields(rotation), "restart": restart}),
            (MODULE, copy()),
            ("backing_resources", {"manifests": manifests, "restart_on_change": True}),
        ]

    def site(**connection):
        return any(operate.attempt(module, **task, **connection).get("failed") for module, task in steps(1))

    for module, task in steps(0):
        operate(module, **task)
    first = kube.secret("source")
    seen = [kube.secret("source") for _ in cut_off_at_each_write(proxy, site)]
    assert seen == [first, *[seen[1]] * 5]
    assert seen[1]["old"] == first["password"] != seen[1]["password"] == kube.secret("copy")["password"]
    for module, task in steps(1):
        operate.only_reads(module, **task)


def test_check_mode_goes_on_without_the_source_of_a_pull_secret(operate):
    fields = {".dockerconfigjson": {"from": {"name": "source"}}}
    assert operate(MODULE, name="pull", type="kubernetes.io/dockerconfigjson", fields=fields, check_mode=True).changed


def test_site_predicts_a_copy_whose_source_an_earlier_role_changes(operate, project, kube):
    operate("certificate_authority", name="ca", certificates=[{"name": "source", "services": ["a"]}])
    fields = {"tls.crt": {"from": {"name": "source"}}}
    operate(MODULE, name="copy", fields=fields)
    authority = {"name": "ca", "namespace": kube.namespace, "certificates": [{"name": "source", "services": ["b"]}]}
    items = [{"name": "copy", "namespace": kube.namespace, "fields": fields}]
    project.write("vars.yml", {"certificates_items": [authority], "generated_secrets_items": items})
    run = project.playbook("site", "--check", env={"KUBECONFIG": str(kube.plane.kubeconfig)})
    assert run.report["localhost"]["generated_secrets"][0]["changes"][0]["fields"] == ["data.tls.crt"]
