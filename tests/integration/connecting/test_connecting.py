"""Which cluster a task means, and as whom, as the audit log saw it."""

import os
import socket
import ssl
import sys

import pytest
import yaml

from plugins.module_utils._client import connection
from tests.support.ansible import BIN
from tests.support.login_plugin import Plugin, printing, with_user
from tests.support.runners import Result, Tasks, run_operation
from tools.cluster.control_plane import MASTERS
from tools.cluster.http_proxy import ConnectProxy
from tools.cluster.pki import Authority


@pytest.fixture
def who(kube):
    """Call with a task, and learn the one identity that its requests had."""

    def identity(task):
        mark = kube.plane.audit_mark()
        task()
        events = [each for each in kube.requests_since(mark) if kube.namespace in each["requestURI"]]
        (name,) = {each.get("impersonatedUser", each["user"])["username"] for each in events}
        return name

    return identity


@pytest.fixture
def attempt(kube):
    def with_environment(environ=None, **options):
        arguments = {"name": "app", "namespace": kube.namespace, "retry_timeout": 0, **options}
        return Result(run_operation("agent_token", arguments, environ={"KUBECONFIG": os.devnull, **(environ or {})}))

    return with_environment


@pytest.fixture
def token(kube):
    return kube.token_of_new_admin("robot")


@pytest.fixture
def silent():
    """The address of a server of ours that accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"https://127.0.0.1:{server.getsockname()[1]}"


def robot(kube):
    return f"system:serviceaccount:{kube.namespace}:robot"


def saved(path, kubeconfig):
    path.write_text(yaml.safe_dump(kubeconfig))
    return str(path)


def plugin(script):
    return {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", script]}


def test_each_kind_of_credential(run, kube, who, token, tmp_path):
    plane, identity = kube.plane, kube.plane.authority.issue("certified", groups=MASTERS)
    certificate, key = map(str, identity.write(tmp_path, "user"))
    bare = {"kubeconfig": None, "host": plane.url, "ca_cert": str(plane.ca_file)}
    by_plugin = printing(clientCertificateData=identity.cert_pem, clientKeyData=identity.key_pem)
    acting = plane.kubeconfig_for("admin", MASTERS)
    acting["users"][0]["user"].update({"as": "by-kubeconfig", "as-groups": list(MASTERS)})
    for expected, options in [
        (robot(kube), {**bare, "api_key": token}),
        (robot(kube), {"api_key": token}),
        (robot(kube), {**bare, "ca_cert": None, "verify_ssl": "false", "api_key": token}),
        ("certified", {**bare, "cert_file": certificate, "key_file": key}),
        ("inline", {"kubeconfig": plane.kubeconfig_for("inline", MASTERS)}),
        (robot(kube), {"kubeconfig": with_user(kube, exec=plugin(printing(token=token)))}),
        ("certified", {"kubeconfig": with_user(kube, exec=plugin(by_plugin))}),
        ("żaneta", {"impersonate_user": "żaneta", "impersonate_groups": ["other", *MASTERS]}),
        ("by-kubeconfig", {"kubeconfig": acting}),
    ]:
        assert who(lambda options=options: run("agent_token", name="app", **options)) == expected


def test_an_http_proxy(run, kube, who):
    with ConnectProxy(("127.0.0.1", kube.plane.port), ("user", "pa ss")) as proxy:
        url = proxy.url.replace("://", "://user:pa%20ss@")
        run("agent_token", name="app", proxy=url, no_proxy="127.0.0.0/8")
        assert not proxy.tunnels
        assert who(lambda: run("agent_token", name="app", proxy=url)) == "admin"
        assert proxy.tunnels == 1
        run.fails("agent_token", "through the proxy", "407", name="app", proxy=proxy.url)


def test_an_https_proxy_may_have_a_certificate_from_the_clusters_ca(operate, kube, tmp_path):
    for issuer, is_trusted in (kube.plane.authority, True), (Authority("another"), False):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        issuer.issue("proxy", hosts=["127.0.0.1"]).load_into(tls)
        with ConnectProxy(("127.0.0.1", kube.plane.port), tls=tls) as proxy:
            result = operate.attempt("agent_token", name="app", proxy=proxy.url, retry_timeout=0)
            assert (not result.get("failed")) == is_trusted, result
            assert bool(proxy.tunnels) == is_trusted


def test_a_token_stands_in_for_a_token_file_that_is_missing(operate, kube, who, token, tmp_path):
    missing = {"tokenFile": str(tmp_path / "missing")}
    assert who(lambda: operate("agent_token", name="app", kubeconfig=with_user(kube, token=token, **missing))) == robot(
        kube
    )
    operate.fails("agent_token", "cannot read the tokenFile", name="app", kubeconfig=with_user(kube, **missing))


def test_an_exec_plugin_may_print_yaml(operate, kube, who, token):
    status = f"status:\n  token: {token}\n  expirationTimestamp: 2999-01-01T00:00:00Z"
    answer = f"apiVersion: client.authentication.k8s.io/v1\nkind: ExecCredential\n{status}"
    kubeconfig = with_user(kube, exec=plugin(f"print({answer!r})"))
    assert who(lambda: operate("agent_token", name="app", kubeconfig=kubeconfig)) == robot(kube)


@pytest.mark.parametrize(
    ("policy", "allowlist", "is_allowed"),
    [
        ("DenyAll", None, False),
        ("Allowlist", [{"name": "no-such-login-plugin"}], False),
        ("Misspelt", None, False),
        ("Allowlist", [{"name": str(BIN / "python")}], True),
        ("Allowlist", [{"command": "python"}], True),
        ("AllowAll", None, True),
        (None, None, True),
    ],
)
def test_kuberc_decides_whether_an_exec_plugin_runs(kube, token, tmp_path, monkeypatch, policy, allowlist, is_allowed):
    login, here = Plugin(tmp_path, printing(token=token), command=str(BIN / "python")), Tasks(run_operation, kube)
    preference = {"apiVersion": "kubectl.config.k8s.io/v1beta1", "kind": "Preference"}
    (tmp_path / ".kube").mkdir()
    path = saved(
        tmp_path / ".kube/kuberc",
        {**preference, "credentialPluginPolicy": policy, "credentialPluginAllowlist": allowlist},
    )
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(BIN))
    monkeypatch.delenv("KUBERC")
    options = {"name": "app", "kubeconfig": with_user(kube, exec=login.config)}
    if not is_allowed:
        here.fails("agent_token", path, **options)
        assert login.runs == []
        monkeypatch.setenv("KUBERC", "off")
    here("agent_token", **options)


def test_in_a_pod_the_service_account_comes_last(kube, who, attempt, token, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(token)
    (tmp_path / "ca.crt").write_text(kube.plane.authority.cert_pem)
    monkeypatch.setattr(connection, "SERVICE_ACCOUNT_FOLDER", tmp_path)
    pod = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(kube.plane.port)}
    assert who(lambda: attempt(pod)) == robot(kube)
    assert who(lambda: attempt({**pod, "KUBECONFIG": str(kube.plane.kubeconfig)})) == "admin"


def test_a_task_with_its_own_cluster_takes_nothing_from_the_environment(kube, who, attempt, token, silent):
    ambient = {"K8S_AUTH_HOST": silent, "K8S_AUTH_API_KEY": token, "K8S_AUTH_IMPERSONATE_USER": "other"}
    assert who(lambda: attempt(ambient, kubeconfig=str(kube.plane.kubeconfig))) == "admin"
    assert who(lambda: attempt(ambient, host=kube.plane.url, ca_cert=str(kube.plane.ca_file))) == "system:anonymous"


def test_kubeconfig_files_merge_as_in_kubectl(kube, who, attempt, tmp_path):
    first, second = (kube.plane.kubeconfig_for(user, MASTERS) for user in ("first", "second"))
    second["contexts"][0]["name"] = second["current-context"] = "other"
    first["clusters"] = None
    (tmp_path / "empty").touch()
    files = [
        str(tmp_path / "missing"),
        str(tmp_path / "empty"),
        saved(tmp_path / "a", first),
        saved(tmp_path / "b", second),
    ]
    assert who(lambda: attempt({"KUBECONFIG": ":".join(files)})) == "first"
    assert who(lambda: attempt(kubeconfig=files, context="other")) == "second"


@pytest.mark.exhaustive
def test_a_tasks_environment_holds_for_that_task_alone(project, kube):
    for user in "shell", "task", "relative":
        project.write(f"{user}.kubeconfig", kube.plane.kubeconfig_for(user, MASTERS))

    def task(name, **more):
        return {"operatorless.k8s.agent_token": {"name": name, "namespace": kube.namespace, **more}}

    tasks = [
        {**task("one"), "environment": {"KUBECONFIG": str(project.folder / "task.kubeconfig")}},
        task("two"),
        {**task("three", kubeconfig="relative.kubeconfig"), "async": 120, "poll": 1},
    ]
    mark = kube.plane.audit_mark()
    project.tasks(tasks, env={"KUBECONFIG": str(project.folder / "shell.kubeconfig")})
    assert [each["user"]["username"] for each in kube.requests_since(mark) if each["verb"] == "create"] == [
        "task",
        "shell",
        "relative",
    ]


def test_the_action_group_covers_every_module(project, kube):
    defaults = {"group/operatorless.k8s.all": {"kubeconfig": str(kube.plane.kubeconfig)}}
    task = {"operatorless.k8s.agent_token": {"name": "app", "namespace": kube.namespace}}
    assert project.tasks([task], play={"module_defaults": defaults}).recap()["changed"] == 1


@pytest.mark.parametrize("script", ["raise SystemExit(1)", "print('not json')", printing()])
def test_a_failing_exec_plugin_is_named_and_no_request_is_sent(run, kube, script):
    mark = kube.plane.audit_mark()
    run.fails(
        "agent_token", f"exec plugin {sys.executable}", name="app", kubeconfig=with_user(kube, exec=plugin(script))
    )
    assert kube.requests_since(mark) == []


def test_an_exec_plugin_is_asked_again_when_its_token_is_rejected(kube, attempt, token, tmp_path):
    marker = str(tmp_path / "asked")
    first_time = f"os.mkdir({marker!r}); {printing(token='old')}"
    script = f"import os\nif os.path.exists({marker!r}): {printing(token=token)}\nelse: {first_time}"
    assert attempt(kubeconfig=with_user(kube, exec=plugin(script))).cluster == kube.plane.url
    assert kube.get("Secret", "app-auth-token")


def test_a_server_that_cannot_be_used_gets_one_message(run, kube, silent):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for cause, options in [
            ("no answer within 0.3 s", {"host": silent, "request_timeout": 0.3}),
            ("connection refused", {"host": f"127.0.0.1:{closed.getsockname()[1]}"}),
            ("not trusted", {"host": kube.plane.url, "retry_timeout": 600}),
        ]:
            task = {
                "name": "app",
                "replicas": 3,
                "kubeconfig": None,
                "api_key": "token",
                "retry_timeout": 0.5,
                **options,
            }
            result = run.fails("node_key_secret", "cannot reach the API server https://127.0.0.1", cause, **task)
            assert (result.changed, "\n" in result.msg) == (False, False)


def test_the_servers_name_is_checked(run, kube):
    kubeconfig = kube.plane.kubeconfig_for("admin", MASTERS)
    kubeconfig["clusters"][0]["cluster"]["tls-server-name"] = "localhost"
    run("agent_token", name="app", kubeconfig=kubeconfig)
    for name in "another.example", "192.0.2.1":
        kubeconfig["clusters"][0]["cluster"]["tls-server-name"] = name
        run.fails("agent_token", "not trusted", name="app", kubeconfig=kubeconfig)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "no cluster is configured"),
        ({"kubeconfig": "/no/such/file"}, "/no/such/file does not exist"),
        ({"kubeconfig": ""}, "kubeconfig is empty"),
        ({"kubeconfig": {"clusters": []}}, "no current-context"),
        ({"kubeconfig": {"current-context": "a"}}, "no context 'a'"),
    ],
)
def test_nothing_found_is_an_error_and_never_a_default_address(attempt, options, cause):
    result = attempt(**options)
    assert (cause in result.msg, result.cluster) == (True, None)
