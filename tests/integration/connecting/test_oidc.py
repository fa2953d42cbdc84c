"""The auth provider `oidc`, against an API server that trusts the tests' issuer."""

import base64
import errno
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from tests.support.issuer import CLIENT, Issuer
from tests.support.leaks import assert_no_leak
from tests.support.login_plugin import with_user
from tests.support.runners import run_operation
from tests.support.workers import in_workers
from tools.cluster.control_plane import ControlPlane
from tools.cluster.kubectl import Kubectl
from tools.cluster.waiting import wait_until

pytestmark = pytest.mark.exhaustive


@pytest.fixture(scope="module")
def running_issuer():
    with closing(Issuer()) as issuer:
        yield issuer


@pytest.fixture(scope="module")
def plane(tmp_path_factory, running_issuer):
    folder = tmp_path_factory.mktemp("oidc")
    with ControlPlane(folder, extra_flags=running_issuer.api_server_flags(folder)) as running:
        (folder / "empty").touch()
        bare = f"--server={running.url}", f"--certificate-authority={running.ca_file}"
        probe = *bare, f"--token={running_issuer.id_token()}", "get", "--raw=/api"
        wait_until(lambda: Kubectl(running.bin, folder / "empty")(*probe, check=False), "the issuer to be trusted")
        yield running


@pytest.fixture
def issuer(running_issuer):
    running_issuer.reset()
    return running_issuer


@pytest.fixture
def expired(kube, issuer):
    """Makes a kubeconfig whose ID token has expired."""

    def make(**changes):
        config = {
            "idp-issuer-url": issuer.url,
            "idp-certificate-authority-data": base64.b64encode(issuer.authority.cert_pem.encode()).decode(),
            "client-id": CLIENT,
            "client-secret": issuer.secret,
            "id-token": issuer.id_token(-60),
            "refresh-token": issuer.refresh_token,
            **changes,
        }
        provider = {"name": "oidc", "config": {name: value for name, value in config.items() if value}}
        return with_user(kube, **{"auth-provider": provider})

    return make


def tokens_in(kubeconfig):
    return kubeconfig["users"][0]["user"]["auth-provider"]["config"]


def saved_refresh_token(path):
    return tokens_in(yaml.safe_load(path.read_text()))["refresh-token"]


def test_kubectl_can_still_refresh_afterwards(run, kube, issuer, expired, project):
    issuer.secret = "se:cr et"
    before = expired() | {"extensions": [{"name": "other-tool", "extension": {"since": "2020-01-01", "on": "no"}}]}
    real = project.write("private/config", before)
    real.chmod(0o640)
    (link := project.folder / "link").symlink_to(real)
    first = project.write("first", {"current-context": "test"})

    result = run("agent_token", name="app", kubeconfig=[str(first), str(link)])
    after = yaml.safe_load(real.read_text())
    assert_no_leak(json.dumps(result), [issuer.refresh_token, tokens_in(after)["id-token"][-40:]])
    tokens_in(before).update({"refresh-token": issuer.refresh_token, "id-token": tokens_in(after)["id-token"]})
    assert (after, result.warning, real.stat().st_mode & 0o777) == (before, "", 0o640)
    assert sorted(path.name for path in project.folder.rglob("*")) == ["config", "first", "link", "private"]
    assert (link.is_symlink(), first.read_text()) == (True, "current-context: test\n")

    run.only_reads("agent_token", name="app", kubeconfig=str(link))
    kubectl = Kubectl(kube.plane.bin, link)
    kubectl("get", "--raw=/api")
    assert issuer.refreshes == 1
    kubectl("config", "set-credentials", "user", f"--auth-provider-arg=id-token={issuer.id_token(-60)}")
    kubectl("get", "--raw=/api")
    assert issuer.refreshes == 2


@pytest.mark.parametrize(
    ("settings", "changes"),
    [({}, {}), ({"secret": "secret", "takes_basic": False}, {}), ({"rotates": False}, {}), ({}, {"id-token": None})],
    ids=["no secret", "secret in the form", "no rotation", "no id-token yet"],
)
def test_each_kind_of_client(operate, issuer, expired, project, settings, changes):
    vars(issuer).update(settings)
    path = project.write("config", expired(**changes))
    operate("agent_token", name="app", kubeconfig=str(path))
    assert (issuer.refreshes, saved_refresh_token(path)) == (1, issuer.refresh_token)


def test_a_token_that_the_server_rejects_is_refreshed(operate, issuer, expired, project):
    path = project.write("config", expired(**{"id-token": issuer.id_token(audience="another")}))
    operate("agent_token", name="app", kubeconfig=str(path))
    assert (issuer.refreshes, saved_refresh_token(path)) == (1, issuer.refresh_token)


def test_playbooks_at_the_same_moment_spend_the_token_once(kube, issuer, expired, project):
    path = project.write("config", expired())
    tasks = [{"name": name, "namespace": kube.namespace, "kubeconfig": str(path)} for name in "abcdef"]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(in_workers, [tasks[:2], tasks[2:4], tasks[4:]])) == [["", ""]] * 3
    assert (issuer.refreshes, saved_refresh_token(path)) == (1, issuer.refresh_token)


def test_a_lock_that_kubectl_left_behind_loses_no_token(operate, issuer, expired, project):
    path, lock = project.write("config", expired()), project.write("config.lock", "")
    operate("agent_token", name="app", kubeconfig=str(path))
    assert (saved_refresh_token(path), lock.exists()) == (issuer.refresh_token, True)


def test_a_file_that_is_mounted_by_itself_is_written_in_place(kube, issuer, expired, project, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))

    path = project.write("config", f"# {'padding ' * 1000}\n{yaml.safe_dump(expired())}")
    monkeypatch.setattr(Path, "replace", refuse)
    assert not run_operation("agent_token", {"name": "a", "namespace": kube.namespace, "kubeconfig": str(path)}).get(
        "msg"
    )
    assert (saved_refresh_token(path), list(project.folder.iterdir())) == (issuer.refresh_token, [path])


@pytest.mark.parametrize("rotates", [True, False])
def test_an_inline_kubeconfig_lasts_the_run_and_warns_of_a_spent_token(operate, issuer, expired, rotates):
    issuer.rotates = rotates
    kubeconfig = expired()
    warnings = [operate("agent_token", name=name, kubeconfig=kubeconfig).warning for name in "ab"]
    assert ("replaced the refresh token" in warnings[0], issuer.refreshes) == (rotates, 1)


def test_the_new_refresh_token_is_saved_even_without_an_id_token(operate, issuer, expired, project):
    issuer.gives_id_token = False
    path = project.write("config", expired())
    operate.fails("agent_token", "gave no id_token", name="app", kubeconfig=str(path))
    assert (issuer.refreshes, saved_refresh_token(path)) == (1, issuer.refresh_token)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"refresh-token": "Zq8vN3xLw5Tb7Rk2Hy6Jd9Fs4Gm1Pc0"}, "400 invalid_grant"),
        ({"refresh-token": None}, "no refresh-token; log in again"),
        ({"client-secret": "Zq8vN3xLw5Tb7Rk2Hy6Jd9Fs4Gm1Pc0"}, "401 invalid_client"),
    ],
    ids=["spent", "missing", "wrong secret"],
)
def test_a_refusal_is_explained_and_leaves_the_file(operate, expired, project, changes, cause):
    path = project.write("config", expired(**changes))
    before = path.read_bytes()
    assert "Zq8v" not in operate.fails("agent_token", cause, name="app", kubeconfig=str(path)).msg
    assert path.read_bytes() == before


def test_an_issuer_that_is_not_trusted_gets_no_request(operate, issuer, expired):
    issuer.secret = "secret"
    untrusted = expired(**{"idp-certificate-authority-data": None})
    result = operate.attempt("agent_token", name="app", kubeconfig=untrusted, validate_certs=False)
    assert issuer.clients == []
    assert "certificate is not trusted" in result.msg
    plain = expired(**{"idp-issuer-url": issuer.url.replace("https", "http")})
    operate.fails("agent_token", "must have https://", name="app", kubeconfig=plain)
