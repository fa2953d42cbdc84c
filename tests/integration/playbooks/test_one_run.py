"""What the items of a run know of each other, and what the run keeps between its tasks."""

import json
import re

import pytest

from tests.integration.backup.test_backup import OPEN, PASSWORD
from tests.support.certificates import CLIENT, WEB, assert_all_verify
from tests.support.leaks import assert_no_leak
from tests.support.objects import config_map, deployment, manifest
from tests.support.plans import as_done

WAYS = pytest.mark.parametrize("way", ["-eoperatorless_direct=true", "-eoperatorless_direct=false"])
GENERATE = {"generate": "password"}
NODE_ID = "cosmos_nodes_report[0].nodes[0].node_id"
# How often each nameless file names the item `both`. Without memfd_create, Python has them in TMPDIR.
IN_MEMORY = (
    "for f in /proc/$PPID/fd/*; do case $(readlink $f) in "
    "/memfd:operatorless* | $TMPDIR/*'(deleted)') grep -ao both $f | wc -l;; esac; done"
)


@pytest.fixture
def write(project, kube):
    def variables(more=(), **items):
        placed = {
            f"{role}_items": [{"namespace": kube.namespace, **item} for item in each] for role, each in items.items()
        }
        connection = {"kubeconfig": str(kube.plane.kubeconfig)}
        project.write("vars.yml", {**placed, "operatorless_connection": connection, **dict(more)})

    return variables


def counted(project, name, value="text"):
    """Return a lookup that notes each of its runs."""
    return f"lookup('pipe', 'echo {name} >>{project.folder}/lookups; echo {value}')"


def take_lookups(project):
    file = project.folder / "lookups"
    runs = sorted(file.read_text().split())
    file.unlink()
    return runs


def secret(name, **values):
    return {"name": name, "fields": {key: {"value": f"{{{{ {value} }}}}"} for key, value in values.items()}}


@pytest.mark.exhaustive
@WAYS
def test_each_lookup_runs_once_in_a_converged_run(project, kube, write, way):
    project.write("password", PASSWORD)
    project.write(
        "settings.yml.j2", json.dumps(config_map("settings", {"key": f"{{{{ {counted(project, 'file')} }}}}"}))
    )
    token = "{'name': 'events', 'namespace': " + counted(project, "list", kube.namespace) + "}"
    beside = {**secret("beside", id=NODE_ID), "labels": {"from": f"{{{{ {counted(project, 'beside')} }}}}"}}
    write(
        {
            "operatorless_auto_backup": True,
            "operatorless_connection": {"kubeconfig": f"{{{{ {counted(project, 'login', kube.plane.kubeconfig)} }}}}"},
            "scylla_agent_items": f"{{{{ [{token}] }}}}",
            "indirect": f"{{{{ {counted(project, 'variable')} }}}}",
        },
        installer=[{"src": ["settings.yml.j2"]}],
        cosmos_nodes=[{"name": "juno"}],
        generated_secrets=[secret("db", one=counted(project, "item"), two="indirect"), beside],
    )
    project.playbook("site", OPEN, way)
    take_lookups(project)
    for playbook in "site", "drift":
        assert project.playbook(playbook, OPEN, way).recap()["changed"] == 0
        assert take_lookups(project) == ["beside", "file", "item", "list", "login", "variable"]


def test_a_lookup_sees_what_an_earlier_role_has_made(project, kube, write):
    kubectl = f"{kube.plane.bin}/kubectl --kubeconfig {kube.plane.kubeconfig} -n {kube.namespace}"
    found = f"lookup('pipe', '{kubectl} get configmap settings --ignore-not-found -o name')"
    write(installer=[{"manifests": [config_map("settings")]}], generated_secrets=[secret("db", found=found)])
    project.playbook("site")
    assert kube.secret("db") == {"found": "configmap/settings"}


@pytest.mark.exhaustive
@WAYS
def test_an_item_gets_a_report_however_it_asks_for_it(project, kube, write, way):
    project.write("id.j2", f"{{{{ {NODE_ID} | default('none') }}}}")
    project.write("file.yml.j2", json.dumps(config_map("file", {"id": f"{{{{ {NODE_ID} | default('none') }}}}"})))
    project.write("strict.yml.j2", json.dumps(config_map("strict", {"id": f"{{{{ {NODE_ID} }}}}"})))
    ways = {
        "default": f"{NODE_ID} | default('none')",
        "variable": "indirect",
        "by-name": "by_name",
        "template": f"lookup('template', '{project.folder}/id.j2')",
    }
    item = f"{{'name': 'listed', 'namespace': '{kube.namespace}', 'labels': {{'id': {NODE_ID}}}}}"
    write(
        {
            "indirect": f"{{{{ {NODE_ID} | default('none') }}}}",
            "by_name": "{{ lookup('vars', 'cosmos_nodes' ~ '_report', default=[nobody])[0].nodes[0].node_id }}",
            "nobody": {"nodes": [{"node_id": "none"}]},
            "scylla_agent_items": f"{{{{ [{item}] if cosmos_nodes_report is defined else [] }}}}",
        },
        cosmos_nodes=[{"name": "juno"}],
        generated_secrets=[secret(name, id=value) for name, value in ways.items()],
        workloads=[{"name": name, "src": [f"{name}.yml.j2"]} for name in ("file", "strict")],
    )
    project.playbook("site", way)
    assert project.playbook("site", way).recap()["changed"] == 0
    node_id = kube.get("ConfigMap", "juno-node-ids")["data"]["juno-node-key-0"]
    found = {name: kube.secret(name)["id"] for name in ways}
    found.update((name, kube.get("ConfigMap", name)["data"]["id"]) for name in ("file", "strict"))
    found["listed"] = kube.get("Secret", "listed-auth-token")["metadata"]["labels"]["id"]
    assert found == dict.fromkeys(found, node_id)


@pytest.mark.exhaustive
def test_the_last_backup_logs_in_again_once_something_has_changed(project, kube, write):
    project.write("password", PASSWORD)
    # Each login ends the one before.
    logins = project.folder / "logins"
    login = f"rm -rf {logins}; mkdir {logins}; cp {kube.plane.kubeconfig} {logins}/$$; echo {logins}/$$"
    write(
        {
            "operatorless_auto_backup": True,
            "operatorless_connection": {"kubeconfig": f"{{{{ lookup('pipe', '{login}') }}}}"},
        },
        generated_secrets=[{"name": "db", "fields": {"a": GENERATE}}],
        workloads=[{"name": "app", "manifests": [config_map("app")]}],
    )
    assert project.playbook("site", OPEN).report["localhost"]["backup"]["saved"] == [f"Secret {kube.namespace}/db"]


@pytest.mark.exhaustive
def test_the_server_judges_an_object_that_an_earlier_role_would_change_too(project, kube, write):
    def items(number):
        app = deployment("app")
        app["spec"]["selector"]["matchLabels"] = app["spec"]["template"]["metadata"]["labels"] = {"app": f"v{number}"}
        database = {
            "fields": {"a": {**GENERATE, "rotation": number}},
            "restart": [{"kind": "Deployment", "name": "app"}],
        }
        return {"generated_secrets": [{"name": "db", **database}], "workloads": [{"name": "app", "manifests": [app]}]}

    write(**items(0))
    project.playbook("site")
    write(**items(1))
    assert "spec.selector cannot change" in project.playbook("site", "--check", fails=True).output


def test_a_refusal_shows_no_vaulted_value(project, write):
    project.write("password", PASSWORD)
    project.write("secret.yml", {"word": "a-vaulted-valid-name"})
    project.command("ansible-vault", "encrypt", OPEN, "secret.yml")
    write(
        generated_secrets=[{"name": "{{ word }}", "fields": {"a": {"value": each}}} for each in "12"],
        workloads=[{"name": "app", "manifests": [], "after": ["{{ word }}"]}],
    )
    output = project.playbook("site", OPEN, "-e@secret.yml", fails=True).output
    assert "declares it differently" in output
    assert "no other item" in output
    assert_no_leak(output, ["a-vaulted-valid-name"])


def test_a_later_roles_report_is_a_mistake(project, kube, write):
    write(cosmos_nodes=[{"name": "juno"}], generated_secrets=[secret("db", app="workloads_report[0].name")])
    assert "'workloads_report' is undefined" in project.playbook("site", fails=True).output
    assert kube.secrets() == {}


CONFLICTS = {
    "two CAs list one certificate": {"certificates": [{"name": name, "certificates": [WEB]} for name in "ab"]},
    "two values": {"generated_secrets": [{"name": "web", "fields": {"a": {"value": each}}} for each in "12"]},
    "a value, and an item that would drop it": {
        "generated_secrets": [{"name": "web", "fields": {"a": each}} for each in ({"value": "1"}, GENERATE)]
    },
    "two roles": {
        "certificates": [{"name": "ca", "certificates": [WEB]}],
        "generated_secrets": [{"name": "web", "fields": {"a": GENERATE}}],
    },
}


@pytest.mark.parametrize("items", CONFLICTS.values(), ids=CONFLICTS)
def test_items_that_cannot_both_have_their_way_are_refused_before_the_first_write(project, kube, write, items):
    write(installer=[{"manifests": [config_map("first")]}], **items)
    mark = kube.plane.audit_mark()
    summary = project.playbook("site", fails=True).summary
    assert sum(f"Secret {kube.namespace}/web" in line and "declares it differently" in line for line in summary) == 2
    assert kube.requests_since(mark) == []


def test_a_role_in_a_play_of_ones_own_refuses_them_too_and_runs_the_rest(project, kube, write):
    write(generated_secrets=[*CONFLICTS["two values"]["generated_secrets"], secret("fine", a="'text'")])
    role = {"ansible.builtin.include_role": {"name": "operatorless.k8s.generated_secrets"}}
    assert "declares it differently" in project.tasks([role], "-e@vars.yml", fails=True).output
    assert kube.secrets().keys() == {"fine"}


def test_items_that_only_add_generated_fields_share_a_secret(project, kube, write):
    write(generated_secrets=[{"name": "db", "fields": {key: GENERATE}} for key in "ab"])
    predicted, real = project.playbook("site", "--check").summary, project.playbook("site").summary
    assert as_done(predicted) == real
    assert kube.secret("db").keys() == {"a", "b"}


@pytest.mark.exhaustive
@pytest.mark.parametrize("step", [1, -1], ids=["the CA first", "the follower first"])
def test_a_stage_is_held_until_another_item_of_the_ca_has_followed(operate, project, kube, write, step):
    def items(**rotation):
        keeper = {"name": "ca", "certificates": [WEB], **rotation}
        return [keeper, {"name": "ca", "external": True, "certificates": [CLIENT]}][::step]

    write(certificates=items())
    project.playbook("site")
    write(certificates=items(rotation=1, rotate_until="retire"))
    for stage in "trust", "sign", "retire", None:
        keeper = project.playbook("site").report["localhost"]["certificates"][::step][0]
        assert keeper["stage"] == stage
        assert stage is None or "client: another item issues from this CA" in keeper["next_step"]
        assert_all_verify(kube)


def dependent_items(rotation):
    """Each role needs what another makes. A rotation leaves a real value beside a made-up one in the predictions."""
    database = {"kept": GENERATE, "rotated": {**GENERATE, "rotation": rotation}}
    config = {
        "token": {**GENERATE, "rotation": rotation},
        "scylla-manager-agent.yaml": {"format": "auth_token: x${token}"},
    }
    inputs = [{"secretRef": {"name": name}} for name in ("db", "events-auth-token", "edge-kubeconfig")]
    return {
        "installer": [{"manifests": [manifest("Secret", "given", stringData={"word": f"a-literal-word-{rotation}"})]}],
        "certificates": [{"name": "ca", "certificates": [{**CLIENT, "common_name": f"user-{rotation}"}]}],
        "scylla_agent": [{"name": "events", "config_secret": "config"}],
        "cluster_access": [{"name": "edge", "server": "api.example", "cert_secret": {"name": "client"}}],
        "generated_secrets": [{"name": "db", "fields": database}, {"name": "config", "fields": config}],
        "workloads": [{"name": "app", "manifests": [deployment("app", envFrom=inputs)]}],
    }


@pytest.mark.exhaustive
@WAYS
def test_check_mode_follows_a_change_through_the_roles_and_leaves_no_secret_anywhere(project, kube, write, way):
    write(**dependent_items(0))
    project.playbook("site")
    write(**dependent_items(1))
    cache = {"ANSIBLE_CACHE_PLUGIN": "jsonfile", "ANSIBLE_CACHE_PLUGIN_CONNECTION": str(project.root / "facts")}
    environment = {**cache, "ANSIBLE_LOG_PATH": str(project.root / "log")}
    project.write(
        "play.yml", [{"import_playbook": "operatorless.k8s.site"}, show("hostvars.localhost", "__operatorless_plan")]
    )
    checked = project.command(
        "ansible-playbook", "play.yml", "-e@vars.yml", "--check", "--diff", "-vvvvvv", way, env=environment
    )
    files = [path for path in project.root.rglob("*") if path.is_file() and project.folder not in path.parents]
    kept = [kube.secret("db")["kept"], kube.secret("ca")["tls.key"], kube.secret("client")["tls.key"]]
    assert project.root / "log" in files
    assert_no_leak("".join([checked.output, *(path.read_text(errors="replace") for path in files)]), kept)

    real = project.playbook("site", way)
    for role in dependent_items(1):
        predicted, done = ([entry["changes"] for entry in run.report["localhost"][role]] for run in (checked, real))
        assert predicted == done
        assert all(done)


def show(*expressions):
    tasks = [{"ansible.builtin.debug": {"msg": f"{{{{ {each} }}}}"}} for each in expressions]
    return {"hosts": "localhost", "gather_facts": False, "tasks": tasks}


def test_two_uses_of_site_share_nothing_and_each_frees_its_state(project, kube, write):
    def site(*names):
        items = [{"namespace": kube.namespace, "name": name, "fields": {"a": GENERATE}} for name in names]
        return {"import_playbook": "operatorless.k8s.site", "vars": {"generated_secrets_items": items}}

    write({"command": IN_MEMORY})
    left = show("'left: ' ~ query('pipe', command)[0].split() | unique | join(' ')")
    project.write("play.yml", [site("first", "both"), site("both"), left])
    run = project.command("ansible-playbook", "play.yml", "-e@vars.yml", "--check")
    created = [
        f"    would create {each.format(kube.namespace)}" for each in ("Secret {}/both", "ConfigMap {}/both-generated")
    ]
    assert run.summary[1:] == ["generated_secrets: 2 to create", "  both: 2 to create", *created]
    assert re.findall('left: [^"]*', run.output) == ["left: 0"]


@pytest.mark.exhaustive
@WAYS
def test_hosts_with_large_sets_neither_lose_nor_see_each_others_state(project, empty, way):
    """All have one cluster and one namespace, and together more than the cache of logins has room for."""
    hosts, sizes = [f"host-{number}" for number in range(6)], range(8)
    project.write(
        "inventory.yml", {"operatorless": {"hosts": dict.fromkeys(hosts), "vars": {"ansible_connection": "local"}}}
    )
    large = [config_map(f"{{{{ inventory_hostname }}}}-{each}", {"key": "{{ 'x' * 900000 }}"}) for each in sizes]
    mine = [{"configMapRef": {"name": f"{{{{ inventory_hostname }}}}-{each}"}} for each in sizes]
    theirs = [{"configMapRef": {"name": f"{host}-0"}} for host in hosts]
    place = {"namespace": empty.namespace}
    variables = {
        "ansible_python_interpreter": "{{ ansible_playbook_python }}",
        "operatorless_connection": {"kubeconfig": str(empty.plane.kubeconfig)},
        "installer_items": [{**place, "manifests": large}],
        "workloads_items": [
            {**place, "name": "app", "manifests": [deployment("{{ inventory_hostname }}", envFrom=mine + theirs)]}
        ],
    }
    project.write("vars.yml", variables)
    run = project.playbook("site", "-iinventory.yml", "--check", "--forks=6", way)
    for host in hosts:
        created = [change["object"].rpartition("/")[2] for change in run.report[host]["installer"][0]["changes"]]
        assert created == [f"Namespace {empty.namespace}", *(f"{host}-{each}" for each in sizes)]
        missing = ", ".join(f"ConfigMap {empty.namespace}/{other}-0" for other in hosts if other != host)
        assert run.warns(f"Deployment {empty.namespace}/{host}: its pods need what does not exist: {missing};")
