"""kubeconfig_secret with `service_account`: the Secret is on one real cluster, and the account on another."""

import base64
import json
import socket
from datetime import timedelta

import pytest
import yaml

from plugins.module_utils._input import times
from tests.support.killing import cut_off_at_each_write
from tests.support.kube import Kube, encoded
from tests.support.leaks import assert_no_leak, credentials_in
from tests.support.racing import race
from tests.support.runners import Tasks, run_operation
from tools.cluster.control_plane import MASTERS, ControlPlane
from tools.cluster.fault_proxy import Fault, FaultProxy
from tools.cluster.kubectl import Kubectl, KubectlError
from tools.cluster.waiting import wait_until

MODULE = "kubeconfig_secret"
CAP_DAYS = 120


@pytest.fixture(scope="module")
def second(tmp_path_factory):
    flags = [f"--service-account-max-token-expiration={CAP_DAYS * 24}h"]
    with ControlPlane(tmp_path_factory.mktemp("target"), extra_flags=flags) as plane:
        yield plane


class Target(Kube):
    """The second cluster, with a namespace of the same name as the first one's."""

    def __init__(self, plane, home, folder):
        super().__init__(plane, home.namespace)
        self.home, self.folder, self.other = home, folder, f"{home.namespace}-other"
        self.admin = plane.kubeconfig_for("admin", MASTERS)
        for name in self.namespace, self.other:
            self.create("Namespace", name)

    def item(self, item=None, **account):
        defaults = {"connection": {"kubeconfig": self.admin}, "cluster_role": "view", "namespaces": [self.namespace]}
        return {"name": "edge", "format": "flux", "service_account": {**defaults, **account}, **(item or {})}

    def stored(self, name="edge-kubeconfig"):
        return self.home.secret(name)["value"]

    def answer(self, kubeconfig=None, namespace=None):
        """Return what real kubectl makes of it: ok, Forbidden or Unauthorized."""
        (self.folder / "stored").write_text(kubeconfig or self.stored())
        path = f"/api/v1/namespaces/{namespace or self.namespace}/configmaps"
        try:
            Kubectl(self.plane.bin, self.folder / "stored")("get", "--raw", path)
        except KubectlError as error:
            return "Forbidden" if "Forbidden" in str(error) else "Unauthorized" if "logged in" in str(error) else error
        return "ok"

    def soon(self, expected, *arguments):
        """The server caches a token's check for ten seconds, and bindings for a moment."""
        wait_until(lambda: self.answer(*arguments) == expected, f"kubectl to say {expected}", interval=0.2)

    def objects(self):
        kinds = ("ServiceAccount", "RoleBinding", "Secret")
        return [kind for kind in kinds for each in self.list(kind) if each["metadata"]["name"] != "default"]

    def only_reads(self, operate, **options):
        mark = self.plane.audit_mark()
        result = operate.only_reads(MODULE, **options)
        assert self.writes_since(mark) == []
        return result


@pytest.fixture
def target(second, kube, tmp_path):
    return Target(second, kube, tmp_path)


def token_in(kubeconfig):
    return yaml.safe_load(kubeconfig)["users"][0]["user"]["token"]


@pytest.mark.exhaustive
def test_kubectl_works_in_the_listed_namespaces_alone_and_a_rerun_only_reads(run, target):
    result = run.converges(MODULE, **target.item())
    target.only_reads(run, **target.item())
    target.soon("ok")
    assert target.answer(None, target.other) == "Forbidden"
    assert {each.get("cluster") for each in result.resources} == {None, target.plane.url}
    assert (result.expiring, result.not_after[:10]) == (False, times.to_text(times.now() + timedelta(days=90))[:10])
    assert_no_leak(str(result), [token_in(target.stored())[-60:], *credentials_in(target.admin)])
    assert_no_leak(target.stored(), credentials_in(target.admin))
    assert run(MODULE, **target.item(), reveal=True, no_log=True).revealed == {"value": target.stored()}


@pytest.mark.exhaustive
@pytest.mark.parametrize("expires", [True, False])
def test_what_is_deleted_or_edited_is_drift_and_is_repaired(operate, target, expires):
    item = target.item(expires=expires)
    assert operate(MODULE, **item, check_mode=True, reveal=True, no_log=True).revealed == {
        "value": "(known after the run)"
    }
    assert (operate.converges(MODULE, **item).not_after is not None) == expires
    first = target.stored()
    binding = target.list("RoleBinding")[0]["metadata"]["name"]
    target.delete("RoleBinding", binding)
    operate.converges(MODULE, **item)
    target.patch("RoleBinding", binding, {"subjects": [{"kind": "Group", "name": "system:authenticated"}]})
    operate.converges(MODULE, **item)
    assert target.stored() == first

    target.delete("ServiceAccount", "edge")
    wait_until(lambda: expires or not target.list("Secret"), "the lasting token to go with its account")
    operate.converges(MODULE, **item)
    target.delete("Secret", target.list("Secret")[0]["metadata"]["name"])
    operate.converges(MODULE, **item)
    damaged = target.stored().replace(token_in(target.stored()), token_in(target.stored())[:-9])
    target.home.patch("Secret", "edge-kubeconfig", {"data": encoded({"value": damaged})})
    operate.converges(MODULE, **item)
    target.soon("ok")


def test_a_token_is_renewed_in_its_last_third_and_the_old_one_goes_on(kube, target, monkeypatch):
    here, now = Tasks(run_operation, kube), times.now()
    here(MODULE, **target.item())
    old = target.stored()
    monkeypatch.setattr(times, "now", lambda: now + timedelta(days=59))
    assert not target.only_reads(here, **target.item()).expiring
    monkeypatch.setattr(times, "now", lambda: now + timedelta(days=61))
    assert here(MODULE, **target.item(), check_mode=True).expiring
    wait_until(lambda: here(MODULE, **target.item()).changed, "a token of a later second")
    assert (target.stored() != old, target.answer(old), target.answer()) == (True, "ok", "ok")


def test_a_lifetime_that_the_server_caps_draws_a_warning_and_no_write(operate, target):
    operate(MODULE, **target.item(days=365))
    warning = target.only_reads(operate, **target.item(days=365)).warning
    assert f"only {CAP_DAYS} days, so site must run at least every {CAP_DAYS // 3} days" in warning
    assert not operate.converges(MODULE, **target.item(days=7)).warning


@pytest.mark.exhaustive
@pytest.mark.parametrize("change", [{"rotation": 1}, {"expires": False}, {"name": "renamed"}], ids=str)
def test_a_rotation_revokes_the_old_token_and_no_other_items(operate, target, change):
    sibling = target.item({"secret_name": "sibling"}, name="edge")
    operate(MODULE, **target.item())
    assert operate(MODULE, **sibling).warning == ""
    old = target.stored()
    operate.converges(MODULE, **target.item(**change))
    target.soon("ok")
    assert (target.answer(old), target.answer(target.stored("sibling"))) == ("Unauthorized", "ok")
    target.only_reads(operate, **sibling)
    if "rotation" in change:
        target.only_reads(operate, **target.item())


def test_a_run_that_is_cut_off_on_either_cluster_leaves_a_kubeconfig_that_works(operate, target, proxy):
    operate(MODULE, **target.item())

    def assert_works():
        # The server would go on accepting a revoked token for ten seconds.
        bound = json.loads(base64.urlsafe_b64decode(token_in(target.stored()).split(".")[1] + "=="))["kubernetes.io"]
        assert target.get("Secret", bound["secret"]["name"])["metadata"]["uid"] == bound["secret"]["uid"]
        target.soon("ok")

    def at_home(**way):
        operate.attempt(MODULE, **target.item(rotation=1, name="second"), **way)

    assert len([assert_works() for _ in cut_off_at_each_write(proxy, at_home)]) == 1
    with FaultProxy(target.plane) as there:

        def in_the_target(**way):
            item = target.item({"server": target.plane.url}, rotation=2, name="third", connection=way)
            operate.attempt(MODULE, **item)

        cuts = cut_off_at_each_write(there, in_the_target, is_write=lambda each: not each.path.endswith("/token"))
        assert len([assert_works() for _ in cuts]) == 6
    target.only_reads(operate, **target.item(rotation=2, name="third"))
    assert target.objects() == ["ServiceAccount", "RoleBinding", "Secret"]


def test_runs_at_once_with_different_rotations_leave_a_kubeconfig_that_works(kube, target):
    here = Tasks(run_operation, kube)
    race(lambda number: here(MODULE, **target.item(rotation=number % 4)))
    target.soon("ok")
    here(MODULE, **target.item())
    assert [each["metadata"]["name"][-2:] for each in target.list("Secret")] == ["-3"]


def test_a_slow_run_does_not_store_a_token_that_was_revoked_meanwhile(operate, kube, target, proxy):
    other = Tasks(run_operation, kube)
    other(MODULE, **target.item(days=7))
    proxy.before = lambda request: request.is_write and other(MODULE, **target.item(rotation=1))
    operate(MODULE, **target.item(), kubeconfig=proxy.kubeconfig)
    target.soon("ok")
    target.only_reads(other, **target.item(rotation=1))


def test_two_clusters_with_the_same_item_leave_each_others_access_alone(operate, target):
    operate(MODULE, **target.item())
    there = Tasks(run_operation, target)
    for more in {}, {"rotation": 1}, {"name": "another"}:
        there(MODULE, **target.item(**more))
    there(MODULE, **target.item({"state": "absent"}, name="another"))
    target.only_reads(operate, **target.item())
    target.soon("ok")


@pytest.mark.exhaustive
@pytest.mark.parametrize("change", [{"name": "renamed", "rotation": 1}, {"cluster_role": "edit"}], ids=str)
@pytest.mark.parametrize("during", ["rolebindings?", "secrets?", "clusterroles/"])
def test_a_run_with_older_options_that_overlaps_a_change_leaves_a_kubeconfig_that_works(kube, target, change, during):
    here, overtaken = Tasks(run_operation, kube), []
    here(MODULE, **target.item())
    with FaultProxy(target.plane) as there:

        def overtake(request):
            if f"/{during}" in request.path and not overtaken:
                overtaken.append(here(MODULE, **target.item(**change)))

        there.before = overtake
        here(MODULE, **target.item({"server": target.plane.url}, connection={"kubeconfig": there.kubeconfig}))
    assert overtaken
    target.soon("ok")


def test_a_missing_namespace_holds_up_no_rotation_and_a_foreign_key_stays(operate, kube, target):
    kube.put_secret("edge-kubeconfig", {"config": "a: b"})
    operate(MODULE, **target.item(namespaces=[target.namespace, target.other]))
    old = target.stored()
    operate.fails(
        MODULE, "namespace gone does not exist", **target.item(namespaces=[target.namespace, "gone"], rotation=1)
    )
    target.soon("Forbidden", None, target.other)
    assert (target.answer(old), target.answer(), kube.secret("edge-kubeconfig")["config"]) == (
        "Unauthorized",
        "ok",
        "a: b",
    )


def test_bindings_follow_the_item_and_absent_revokes_the_access(operate, target):
    operate(MODULE, **target.item(namespaces=[target.namespace, target.other]))
    target.soon("ok", None, target.other)
    operate.converges(MODULE, **target.item())
    target.soon("Forbidden", None, target.other)
    operate.converges(MODULE, **target.item(namespaces=None, cluster_wide=True))
    target.soon("ok", None, "default")
    operate.converges(MODULE, **target.item(namespaces=[]))
    target.soon("Forbidden")
    assert (
        "does not exist, so the account may do nothing" in operate(MODULE, **target.item(cluster_role="veiw")).warning
    )
    operate.converges(MODULE, **target.item({"state": "absent"}))
    assert (target.objects(), target.home.secrets()) == ([], {})


def test_someone_elses_account_needs_take_over_and_is_never_deleted(operate, target):
    target.kubectl_apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "edge"}})
    assert not operate.fails(MODULE, target.plane.url, "did not create it", **target.item()).changed
    operate.converges(MODULE, **target.item({"take_over": True}))
    operate.converges(MODULE, **target.item({"take_over": True, "state": "absent"}))
    assert target.objects() == ["ServiceAccount"]


@pytest.mark.parametrize("run", ["direct"], indirect=True)
def test_with_the_target_down_the_kubeconfig_stays_and_the_others_go_on(run, target):
    run(MODULE, **target.item())
    stored = target.stored()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{closed.getsockname()[1]}"
        down = {"kubeconfig": target.plane.kubeconfig_for("admin", MASTERS, url), "retry_timeout": 0}
        each = [target.item(connection=down, rotation=1), target.item({"name": "up"})]
        result = run.attempt(MODULE, each=each)
        assert result.msg.startswith(f"each[0] (edge): in the cluster {url}")
        run.fails(MODULE, url, **target.item({"state": "absent"}, connection=down))
    assert ([entry["changed"] for entry in result.results], target.stored()) == ([False, True], stored)


def test_the_target_gets_no_credential_of_the_first_cluster(kube, target):
    with FaultProxy(target.plane) as there:
        there.inject(Fault.SERVER_ERROR, at=0, times=None)
        connection = {"host": there.url, "ca_cert": str(target.plane.ca_file), "retry_timeout": 0}
        environ = {"K8S_AUTH_API_KEY": "the first cluster's", "KUBECONFIG": str(kube.plane.kubeconfig)}
        arguments = {"namespace": kube.namespace, "kubeconfig": str(kube.plane.kubeconfig)}
        assert run_operation(MODULE, {**target.item(connection=connection), **arguments}, environ=environ)["failed"]
        assert {name.lower() for each in there.requests for name in each.headers} >= {"accept"}
        assert "authorization" not in {name.lower() for each in there.requests for name in each.headers}


def test_argo_cds_format_for_the_tasks_own_cluster(operate, kube):
    other = f"{kube.namespace}-other"
    account = {"connection": {}, "cluster_role": "edit", "namespaces": [other, kube.namespace]}
    operate.converges(MODULE, name="edge", format="argocd", create_namespace=True, service_account=account)
    stored = kube.secret("edge-kubeconfig")
    config = json.loads(stored.pop("config"))
    assert stored == {"name": "edge", "server": kube.plane.url, "namespaces": f"{kube.namespace},{other}"}
    assert config["tlsClientConfig"] == {"insecure": False, **encoded({"caData": kube.plane.authority.cert_pem})}
    review = kube.request(
        "POST", "/apis/authentication.k8s.io/v1/tokenreviews", {"spec": {"token": config["bearerToken"]}}
    )
    assert review["status"]["user"]["username"] == f"system:serviceaccount:{kube.namespace}:edge"


@pytest.mark.parametrize(
    ("account", "cause"),
    [
        ({"connection": None}, "connection"),
        ({"connection": {"api_key": "a token"}}, "names no cluster"),
        ({"connection": {"kubconfig": "file"}}, "did you mean kubeconfig"),
        ({"connection": {"host": "a.example", "request_timeout": 0}}, "must be positive"),
        ({"namespaces": None}, "give namespaces"),
        ({"cluster_wide": True}, "either namespaces or cluster_wide"),
        ({"cluster_role": None}, "cluster_role is required"),
        ({"days": 0}, "ten minutes"),
        ({"namespaces": ["Shop"]}, "not valid"),
    ],
    ids=str,
)
def test_a_bad_account_is_refused_before_any_request(operate, kube, account, cause):
    mark, good = kube.plane.audit_mark(), {"connection": {}, "cluster_role": "view", "namespaces": ["shop"]}
    operate.fails(MODULE, cause, name="edge", service_account={**good, **account})
    assert kube.requests_since(mark) == []


@pytest.mark.exhaustive
def test_drift_fails_on_what_is_pending_only_if_asked_to(project, kube):
    item = {"name": "edge", "namespace": kube.namespace, "server": "api.example"}
    project.write("vars.yml", {"cluster_access_items": [item]})
    project.environment["KUBECONFIG"] = str(kube.plane.kubeconfig)
    assert project.playbook("drift").report["localhost"]["drift"]["expiring"]
    assert (
        "pending or about to expire"
        in project.playbook("drift", "-eoperatorless_drift_on_expiry=yes", fails=True).words
    )
