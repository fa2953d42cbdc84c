"""The event source's arguments, and how it finds its cluster."""

import json
import os
import tempfile

import pytest
import yaml

from tests.events.source import MODULE
from tests.support.kube import rule
from tests.support.login_plugin import Plugin, printing
from tests.support.objects import crd
from tools.cluster.control_plane import MASTERS
from tools.cluster.http_proxy import ConnectProxy
from tools.cluster.waiting import wait_until

ConfigurationError = MODULE["ConfigurationError"]
TOKEN = "Zq8vN3xLw5Tb7Rk2Hy6Jd9Fs4Gm1Pc0"


@pytest.fixture
def user_of(watch, kube):
    """Starts the source, and returns whom the API server took it for."""

    def start(**args):
        mark = kube.plane.audit_mark()
        assert watch(**{"kubeconfig": None, **args}).first_event["reason"] == "start"
        listing = next(each for each in kube.requests_since(mark) if each["verb"] == "list")
        return listing.get("impersonatedUser", listing["user"])["username"]

    return start


@pytest.fixture
def account_token(kube):
    kube.create("ServiceAccount", "watcher")
    kube.create("Role", "watcher", rules=[rule("configmaps", "list watch")])
    subjects = [{"kind": "ServiceAccount", "name": "watcher"}]
    kube.create("RoleBinding", "watcher", roleRef={"kind": "Role", "name": "watcher"}, subjects=subjects)
    path = f"/api/v1/namespaces/{kube.namespace}/serviceaccounts/watcher/token"
    return kube.request("POST", path, {"spec": {}})["status"]["token"]


def logging_in_with(plane, user):
    return plane.kubeconfig_for("nobody") | {"users": [{"name": "nobody", "user": user}]}


def test_the_documentation_has_every_option_and_its_default():
    documented = yaml.safe_load(MODULE["DOCUMENTATION"])["options"]
    assert documented.keys() == {*MODULE["DEFAULTS"], "options"}
    numbers = {name: value for name, value in MODULE["DEFAULTS"].items() if isinstance(value, int)}
    assert {name: each["default"] for name, each in documented.items() if "default" in each} == numbers
    (example,) = yaml.safe_load(MODULE["EXAMPLES"])
    assert MODULE["read_targets"](MODULE["read_options"](example["operatorless.k8s.changes"]))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"namespace": "demo"}, "namespace is not an option; the options are namespaces, "),
        ({"options": {"resink": 1}}, "resink is not an option"),
        ({"options": ["demo"]}, "options must be a mapping"),
        ({"namespaces": "demo"}, "namespaces must be a list"),
        ({"namespaces": ["a/b"]}, "'a/b' is not a namespace name"),
        ({"resync": 0}, "resync must be a number of seconds above 0"),
        ({"quiet_period": "2s"}, "quiet_period must be a number"),
        ({"max_delay": True}, "max_delay must be a number"),
        ({"kubeconfig": {"token": TOKEN}}, "kubeconfig must be text$"),
        ({"kinds": ["Secret"]}, r"kinds\[0\] must be a mapping with kind"),
        ({"kinds": [{"kind": "Job", "apiVersion": "batch/v1"}]}, "has apiVersion, but may have only api_version"),
        ({"kinds": [{"kind": "Job", "api_version": "batch"}]}, "api_version must be like v1 or apps/v1"),
        ({"kinds": []}, "nothing to watch"),
        ({"objects": [{"kind": "Secret"}]}, r"objects\[0\] needs name or selector"),
        ({"objects": [{"kind": "Secret", "name": "a", "selector": "b"}]}, "needs name or selector"),
        ({"objects": [{"kind": "Secret", "name": ""}]}, "name must be text, and not empty"),
    ],
)
def test_a_bad_argument_is_explained(start_source, args, message):
    with pytest.raises(ConfigurationError, match=message):
        start_source(**args).event()


def test_a_bad_selector_ends_the_source(watch):
    with pytest.raises(ConfigurationError, match="rejects the selector 'a in b'"):
        watch(kinds=[], objects=[{"kind": "Secret", "selector": "a in b"}])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda _: "", "the kubeconfig is empty"),
        (lambda _: f"users: [{TOKEN}", "is not valid YAML"),
        (lambda _: [TOKEN], "not a single mapping"),
        (lambda good: good | {"current-context": "gone"}, "has no context 'gone'"),
        (lambda good: good | {"current-context": ""}, "has no current-context"),
        (lambda good: good | {"clusters": [{"name": "test", "cluster": {"a": "b"}}]}, "address must have the form"),
        (lambda good: good | {"users": [{"name": "admin", "user": TOKEN}]}, "entries with a name and a user"),
        (
            lambda good: (
                good | {"users": [{"name": "admin", "user": {"exec": {"command": "false", "apiVersion": "v1"}}}]}
            ),
            "exec plugin false exited with 1",
        ),
    ],
)
def test_an_unusable_kubeconfig_is_an_error_that_does_not_quote_it(plane, project, edit, message):
    kubeconfig = project.write("kubeconfig", edit(plane.kubeconfig_for("admin")))
    with pytest.raises(ConfigurationError, match=message) as caught:
        MODULE["load_connection"](str(kubeconfig), "")
    assert TOKEN not in str(caught.value)


@pytest.mark.parametrize("variables", [{}, {"KUBECONFIG": ""}, {"K8S_AUTH_API_KEY": TOKEN, "K8S_AUTH_HOST": ""}])
def test_there_is_no_default_address(monkeypatch, tmp_path, variables):
    for name, value in {"HOME": str(tmp_path), **variables}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ConfigurationError, match="no cluster is configured"):
        MODULE["load_connection"]("", "")


def test_awx_variables_are_enough(user_of, plane, account_token, monkeypatch):
    variables = {"HOST": plane.url, "API_KEY": account_token, "VERIFY_SSL": "True", "SSL_CA_CERT": str(plane.ca_file)}
    for name, value in variables.items():
        monkeypatch.setenv(f"K8S_AUTH_{name}", value)
    assert user_of().endswith(":watcher")
    assert user_of(kubeconfig=str(plane.kubeconfig)) == "admin"


def test_the_server_is_verified_unless_that_is_turned_off(
    start_source, user_of, plane, account_token, monkeypatch, caplog
):
    monkeypatch.setenv("K8S_AUTH_HOST", plane.url)
    monkeypatch.setenv("K8S_AUTH_API_KEY", account_token)
    source = start_source()
    wait_until(lambda: "certificate verify failed" in caplog.text, "a warning")
    source.stop()
    assert account_token not in caplog.text
    monkeypatch.setenv("K8S_AUTH_VERIFY_SSL", "False")
    assert user_of().endswith(":watcher")


def test_a_pod_uses_its_service_account(user_of, plane, account_token, project, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    project.write("token", account_token)
    project.write("ca.crt", plane.authority.cert_pem)
    monkeypatch.setattr(MODULE["connection"], "SERVICE_ACCOUNT_FOLDER", project.folder)
    assert user_of().endswith(":watcher")


def test_the_first_file_chooses_the_context_as_for_kubectl(user_of, plane, project, monkeypatch):
    files = [project.write("empty", "")]
    for user in "first", "second":
        context = {"name": user, "context": {"cluster": "test", "user": user}}
        files.append(
            project.write(user, plane.kubeconfig_for(user, MASTERS) | {"current-context": user, "contexts": [context]})
        )
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert user_of() == "first"
    assert user_of(context="second") == "second"


def test_impersonation_is_honoured(user_of, plane, project):
    kubeconfig = plane.kubeconfig_for("admin", MASTERS)
    kubeconfig["users"][0]["user"] |= {"as": "deputy", "as-groups": list(MASTERS)}
    assert user_of(kubeconfig=str(project.write("kubeconfig", kubeconfig))) == "deputy"


def test_the_modules_variables_for_impersonation_are_honoured(user_of, plane, monkeypatch):
    variables = {"KUBECONFIG": str(plane.kubeconfig), "IMPERSONATE_USER": "żaneta", "IMPERSONATE_GROUPS": MASTERS[0]}
    for name, value in variables.items():
        monkeypatch.setenv(f"K8S_AUTH_{name}", value)
    assert user_of() == "żaneta"


def test_an_exec_plugin_runs_once_while_its_token_is_good(user_of, plane, account_token, project, monkeypatch):
    monkeypatch.setitem(MODULE["main"].__globals__, "CREDENTIAL_SECONDS", 0)
    plugin = Plugin(project.folder, printing(token=account_token))
    kubeconfig = project.write("kubeconfig", logging_in_with(plane, {"exec": plugin.config}))
    assert user_of(kubeconfig=str(kubeconfig)).endswith(":watcher")
    assert len(plugin.runs) == 1


def test_the_servers_warning_is_logged_once(watch, kube, caplog):
    group = f"{kube.namespace}.example"
    definition = crd("Gadget", group)
    definition["spec"]["versions"][0] |= {"deprecated": True, "deprecationWarning": "gadgets are out"}
    kube.create(definition["kind"], definition["metadata"]["name"], spec=definition["spec"])
    mark = kube.plane.audit_mark()
    source = watch(kinds=[{"api_version": f"{group}/v1", "kind": "Gadget"}])
    wait_until(lambda: any(each["verb"] == "watch" for each in kube.requests_since(mark)), "the watch")
    source.stop()
    assert caplog.text.count("warns: gadgets are out") == 1


def test_the_kubeconfigs_proxy_is_used(user_of, plane, project):
    kubeconfig = plane.kubeconfig_for("admin", MASTERS)
    with ConnectProxy(("127.0.0.1", plane.port)) as tunnel:
        kubeconfig["clusters"][0]["cluster"]["proxy-url"] = tunnel.url
        assert user_of(kubeconfig=str(project.write("kubeconfig", kubeconfig))) == "admin"
        assert tunnel.tunnels


def test_an_exec_plugin_is_asked_again_when_its_token_is_old(
    start_source, kube, account_token, project, monkeypatch, caplog
):
    version = "client.authentication.k8s.io/v1"

    def issue(token):
        answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}})
        return project.write("next", answer).replace(project.folder / "answer")

    monkeypatch.setitem(MODULE["main"].__globals__, "CREDENTIAL_SECONDS", 0)
    user = {"exec": {"apiVersion": version, "command": "cat", "args": [str(issue("expired"))]}}
    kubeconfig = project.write("kubeconfig", logging_in_with(kube.plane, user))
    source = start_source(
        kubeconfig=str(kubeconfig), namespaces=[kube.namespace], kinds=[{"kind": "ConfigMap"}], quiet_period=0.1
    )
    wait_until(lambda: "401 Unauthorized" in caplog.text, "the token to be refused")
    kubeconfig.rename(project.folder / "away")
    wait_until(lambda: "Keeping the credentials in use" in caplog.text, "the missing file to be survived")
    issue(account_token)
    (project.folder / "away").rename(kubeconfig)
    assert source.event()["reason"] == "start"


def test_no_key_is_left_in_a_temporary_file(user_of, plane, project, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(project.temporary))
    assert user_of(kubeconfig=str(plane.kubeconfig)) == "admin"
    assert not list(project.temporary.iterdir())
