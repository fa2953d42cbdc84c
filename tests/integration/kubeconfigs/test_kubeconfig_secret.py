import base64
import json
import ssl

import pytest
import urllib3
import yaml

from tests.support.kube import encoded
from tests.support.objects import certificate_data
from tools.cluster.kubectl import Kubectl
from tools.cluster.pki import Authority, Identity

MODULE = "kubeconfig_secret"
SOURCE, NAME = "w7utg-app-operator-api", "w7utg-kubeconfig"


@pytest.fixture
def task(kube):
    return {"name": "w7utg", "server": kube.plane.url, "cert_timeout": 0}


@pytest.fixture
def certificate(kube):
    data = certificate_data(kube.plane.authority, days=90)
    kube.put_secret(SOURCE, data)
    return data


@pytest.mark.usefixtures("certificate")
@pytest.mark.parametrize(
    ("name", "key", "context"),
    [
        ("giantswarm", "kubeConfig", "giantswarm-w7utg-context"),
        ("cluster_api", "value", "w7utg-admin@w7utg"),
        ("flux", "value", "w7utg-admin@w7utg"),
    ],
)
def test_kubectl_gets_in_with_the_kubeconfig(run, kube, task, tmp_path, name, key, context):
    result = run.converges(MODULE, **task, format=name)
    assert (result.pending, result.expiring, result.warning, list(kube.secret(NAME))) == (False, False, "", [key])
    (tmp_path / "kubeconfig").write_text(kube.secret(NAME)[key])
    kubectl = Kubectl(kube.plane.bin, tmp_path / "kubeconfig")
    assert (
        json.loads(kubectl("auth", "whoami", "-ojson", "--context", context))["status"]["userInfo"]["username"]
        == "operator"
    )


@pytest.mark.usefixtures("certificate")
def test_argo_cds_credentials_get_in(run, kube, task, tmp_path):
    run.converges(MODULE, **task, format="argocd")
    data = kube.secret(NAME)
    assert kube.get("Secret", NAME)["metadata"]["labels"]["argocd.argoproj.io/secret-type"] == "cluster"
    tls = json.loads(data["config"])["tlsClientConfig"]
    authority, *pair = (base64.b64decode(tls[field]).decode() for field in ("caData", "certData", "keyData"))
    context = ssl.create_default_context(cadata=authority)
    Identity(*pair).load_into(context)
    url = f"{data['server']}/apis/authentication.k8s.io/v1/selfsubjectreviews"
    answer = urllib3.PoolManager(ssl_context=context, server_hostname="localhost").request(
        "POST", url, body="{}", headers={"Content-Type": "application/json"}
    )
    assert (data["name"], json.loads(answer.data)["status"]["userInfo"]["username"]) == ("w7utg", "operator")


@pytest.mark.usefixtures("certificate")
def test_a_format_with_another_type_recreates_the_secret(run, kube, task):
    run(MODULE, **task)
    assert run.converges(MODULE, **task, format="cluster_api").actions == {f"Secret {NAME}": "recreated"}
    secret = kube.get("Secret", NAME)
    assert (secret["type"], list(secret["data"])) == ("cluster.x-k8s.io/secret", ["value"])
    assert "giantswarm.io/cluster" not in secret["metadata"]["labels"]
    run.converges(MODULE, name="w7utg", state="absent")
    assert kube.secret(NAME) is None


def test_the_namespace_defaults_to_the_name_and_the_source_may_be_elsewhere(operate, kube, certificate):
    name = f"{kube.namespace}-x"
    source = {"name": SOURCE, "namespace": kube.namespace}
    operate.converges(
        MODULE, name=name, namespace=None, create_namespace=True, server="api.example/", cert_secret=source
    )
    kubeconfig = yaml.safe_load(kube.secret(f"{name}-kubeconfig", name)["kubeConfig"])
    assert kubeconfig["clusters"][0]["cluster"]["server"] == "https://api.example"


@pytest.mark.parametrize("selector", [{"cluster": "w7utg"}, "cluster in (w7utg)"])
def test_a_selector_must_match_one_secret(operate, kube, task, selector):
    data = dict(zip(("ca.crt", "tls.crt", "tls.key"), certificate_data(kube.plane.authority).values(), strict=True))
    kube.put_secret("first", data, metadata={"labels": {"cluster": "w7utg"}})
    operate.converges(MODULE, **task, cert_secret={"selector": selector})
    kube.put_secret("second", data, metadata={"labels": {"cluster": "w7utg"}})
    operate.fails(MODULE, "first, second", **task, cert_secret={"selector": selector})


def test_it_waits_for_the_certificate(operate, kube, task, proxy):
    def issue_at_the_third_look(request):
        if request.index == 2:
            kube.put_secret(SOURCE, certificate_data(kube.plane.authority))

    proxy.before = issue_at_the_third_look
    assert operate(MODULE, **{**task, "cert_timeout": 60}, kubeconfig=proxy.kubeconfig).changed


@pytest.mark.usefixtures("certificate")
def test_the_working_kubeconfig_outlives_its_certificate(run, kube, task):
    run(MODULE, **task)
    kube.delete("Secret", SOURCE)
    before = kube.secrets()
    assert run.fails(MODULE, SOURCE, "stays as it is", **task).pending
    result = run.only_reads(MODULE, **task, on_missing_cert="pending")
    assert (result.pending, result.condition("Ready"), kube.secrets()) == (True, ("False", "Pending"), before)
    assert SOURCE in result.warning


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda authority: certificate_data(authority, days=-1), "crt expired"),
        (lambda authority: {"key": authority.key_pem}, "does not match"),
        (lambda _: {"crt": "junk"}, "no PEM certificate"),
        (lambda authority: {"ca": authority.cert_pem + authority.key_pem}, "private key"),
        (lambda _: {"key": ""}, "it has: ca, crt"),
    ],
)
def test_a_bad_certificate_leaves_the_working_kubeconfig(operate, kube, task, certificate, spoil, cause):
    operate(MODULE, **task)
    before = kube.secret(NAME)
    kube.patch("Secret", SOURCE, {"data": encoded(spoil(Authority("another")))})
    assert not operate.fails(MODULE, SOURCE, cause, **task).changed
    assert kube.secret(NAME) == before


@pytest.mark.usefixtures("certificate")
def test_a_renewed_certificate_is_taken_up_and_its_expiry_is_announced(run, kube, task):
    run(MODULE, **task)
    kube.patch("Secret", SOURCE, {"data": encoded(certificate_data(kube.plane.authority, days=10))})
    result = run.converges(MODULE, **task)
    assert result.expiring
    assert f"expires on {result.not_after[:10]}" in result.warning
    assert "kubeConfig: (hidden, after)" in result.diff[0]["after"]


@pytest.mark.usefixtures("certificate")
@pytest.mark.parametrize("options", [{}, {"format": "cluster_api"}, {"state": "absent"}])
def test_cluster_apis_own_kubeconfig_needs_take_over(operate, kube, task, options):
    kube.put_secret(NAME, {"value": "theirs"}, type="cluster.x-k8s.io/secret")
    operate.fails(MODULE, "take_over", **task, **options)
    assert kube.secret(NAME) == {"value": "theirs"}
    operate.converges(MODULE, **task, **options, take_over=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"server": None}, "server is required"),
        ({"server": "http://plain.example"}, "https://"),
        ({"server": "a\nusers: []"}, "server must"),
        ({"organization": "two words"}, "organization"),
        ({"cert_secret": {"selector": {}}}, "empty"),
        ({"cert_secret": {"selector": {"a": "b,c=d"}}}, "label a"),
        ({"cert_secret": {"selector": "a=b", "name": "c"}}, "either"),
    ],
)
def test_bad_input_gets_a_clear_message(operate, task, options, cause):
    operate.fails(MODULE, cause, **{**task, **options})


@pytest.mark.parametrize("way", ["-eoperatorless_direct=true", "-eoperatorless_direct=false"])
def test_a_certificate_whose_namespace_does_not_exist_is_pending_and_no_drift(project, kube, task, way):
    nowhere = f"{kube.namespace}-x"
    items = [
        {**task, "name": nowhere},
        {**task, "namespace": kube.namespace, "cert_secret": {"namespace": nowhere, "selector": "a=b"}},
    ]
    connection = {"kubeconfig": str(kube.plane.kubeconfig)}
    project.write("vars.yml", {"operatorless_connection": connection, "cluster_access_items": items})
    lines = project.playbook("drift", way).report["localhost"]["drift"]["lines"]
    assert lines[1:] == [f"  {name} is waiting for its certificate" for name in (nowhere, "w7utg")]


def test_check_mode_predicts_that_a_new_namespace_holds_no_certificate(operate, kube, task):
    place = {"namespace": f"{kube.namespace}-x", "create_namespace": True}
    assert operate.converges(MODULE, **task, **place, on_missing_cert="pending").pending
