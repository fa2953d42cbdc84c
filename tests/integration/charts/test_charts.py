"""A chart is rendered at an install or an upgrade, from any kind of source, and bad input changes nothing."""

import base64
import json
import socket

import pytest

from tests.support.charts import DRAWN, LOOKED_UP, MODULE, SETTINGS, published, serving, write_chart
from tests.support.objects import config_map, crd, deployment, manifest
from tools.cluster.loopback_server import LOOPBACK


def settings(kube):
    return kube.get("ConfigMap", "app")["data"]


def test_it_installs_repairs_without_helm_upgrades_and_prunes(charts, kube):
    charts.write(SETTINGS, DRAWN, config_map("dropped"))
    charts.converges(MODULE, manifests=[config_map("beside")])
    first = kube.secret("signing"), kube.get("ConfigMap", "public")["data"]
    assert settings(kube) == {"greeting": "hello", "upgrade": "false"}

    path, charts.environ["PATH"] = charts.environ["PATH"], "/no/such/folder"
    kube.delete("Secret", "signing")
    kube.delete("ConfigMap", "public")
    kube.patch("ConfigMap", "app", {"data": {"greeting": "edited"}})
    charts.converges(MODULE, manifests=[config_map("beside")])
    assert (kube.secret("signing"), kube.get("ConfigMap", "public")["data"]) == first
    assert settings(kube)["greeting"] == "hello"

    charts.environ["PATH"] = path
    charts.write(SETTINGS)
    upgraded = charts.converges(MODULE, chart={"values": {"greeting": "y"}})
    assert settings(kube) == {"greeting": "y", "upgrade": "true"}
    assert upgraded.actions["ConfigMap dropped"] == "deleted"
    assert upgraded.actions["Secret signing"] == "kept"
    assert kube.secret("signing") == first[0]


def test_lookup_and_capabilities_are_the_clusters(charts, kube):
    facts = {
        "found": '{{ (lookup "v1" "ConfigMap" .Release.Namespace "there").data.key }}',
        "listed": '{{ len (lookup "v1" "Secret" .Release.Namespace "").items }}',
        "kind": '{{ .Capabilities.APIVersions.Has "test.example/v1/Widget" }}',
        "version": "{{ .Capabilities.KubeVersion.Version }}",
        "release": "{{ .Release.Name }} in {{ .Release.Namespace }}",
    }
    kube.add(config_map("there"))
    kube.put_secret("one", {"a": "b"})
    charts.write(config_map("app", facts))
    charts(MODULE, chart={"release": "other"})
    version = kube.request("GET", "/version")["gitVersion"]
    expected = {"found": "value", "listed": "1", "kind": "true", "release": f"other in {kube.namespace}"}
    assert settings(kube) == {**expected, "version": version}


def test_crds_come_first_and_are_upgraded_and_check_mode_predicts_their_objects(charts, kube):
    group = f"{kube.namespace}.example"
    definition = crd("Gadget", group)
    has_kind = config_map("app", {"has": f'{{{{ .Capabilities.APIVersions.Has "{group}/v1/Gadget" }}}}'})
    charts.write(manifest("Gadget", "one", f"{group}/v1"), has_kind, files={"crds/gadget.yaml": definition})
    assert charts.converges(MODULE).actions["Gadget one"] == "created"
    assert settings(kube) == {"has": "true"}
    definition["spec"]["names"]["shortNames"] = [kube.namespace]
    charts.write(has_kind, files={"crds/gadget.yaml": definition})
    assert charts.converges(MODULE).actions[f"CustomResourceDefinition gadgets.{group}"] == "updated"
    kube.kubectl("delete", "crd", f"gadgets.{group}")
    assert charts.converges(MODULE).actions[f"CustomResourceDefinition gadgets.{group}"] == "created"


def test_a_disabled_subcharts_crds_are_left_out(charts, kube):
    write_chart(charts.folder / "charts/extra", files={"crds/a.yaml": crd("Extra", f"{kube.namespace}.example")})
    dependency = {"name": "extra", "version": "1.0.0", "condition": "extra.enabled"}
    charts.write(SETTINGS, dependencies=[dependency], files={"values.yaml": {"extra": {"enabled": False}}})
    assert not any("CustomResourceDefinition" in name for name in charts(MODULE).actions)


def test_values_go_in_order_and_a_secrets_value_stays_text(charts, kube):
    text = '10000000 "é\u2028😀"\n{{ x }}: no'
    kube.put_secret("source", {"text": text, "number": "10000000"})
    charts.write(config_map("app", {"all": "{{ .Values | toJson | b64enc }}"}), files={"values.yaml": {"kept": 1}})
    files = [
        {"path": "a.yml", "text": "a: first\nb: first\nc: first"},
        {"path": "b.yml", "text": "b: second\nc: second"},
    ]
    paths = {"/deep/a~1b": "text", "/d": "number", "/env/1/value": "number"}
    chart = {
        "values_files": files,
        "values": {"c": "values", "d": "values", "env": [{"name": "A"}, {"name": "B"}]},
        "values_from": [{"name": "source", "key": key, "path": path} for path, key in paths.items()],
    }
    charts.converges(MODULE, chart=chart)
    assert json.loads(base64.b64decode(settings(kube)["all"])) == {
        "kept": 1,
        "a": "first",
        "b": "second",
        "c": "values",
        "d": "10000000",
        "deep": {"a/b": text},
        "env": [{"name": "A"}, {"name": "B", "value": "10000000"}],
    }


def test_what_helm_would_not_read_is_no_upgrade(charts):
    charts.write(SETTINGS, files={".helmignore": "*.bak\nnotes/\nextra/[^k]*\n"})
    charts(MODULE, chart={"values_files": [{"path": "a.yml", "text": "greeting: hi"}]})
    ignored = dict.fromkeys(("templates/old.bak", "templates/.0.yaml.swp", "notes/today", "extra/other"), "{{ broken")
    charts.write(SETTINGS, files=ignored)
    charts.only_reads(MODULE, chart={"values_files": [{"path": "a.yml", "text": "# Why\r\ngreeting: 'hi'\r\n"}]})


@pytest.mark.exhaustive
@pytest.mark.in_ci_with_helm_3
@pytest.mark.parametrize(
    "source", ["repository", "address", "registry", "plain registry", "tag", "digest", "short version"]
)
def test_a_published_chart_is_fetched_once(charts, kube, source):
    charts.write(SETTINGS)
    authority = kube.plane.authority
    identity = None if source == "plain registry" else authority.issue("charts", hosts=[LOOPBACK])
    charts.environ["SSL_CERT_FILE"] = str(kube.plane.ca_file)
    files = published("shop", "1.0.0", charts.package())
    (digest,) = (path.rpartition("/")[2] for path in files if "/manifests/sha256:" in path)
    with serving(files, identity=identity) as (address, _):
        chart = {
            "repository": {"ref": "shop", "repo": f"https://{address}", "version": "1.0.0"},
            "address": {"ref": f"https://{address}/shop-1.0.0.tgz"},
            "registry": {"ref": f"oci://{address}/shop", "version": "1.0.0"},
            "plain registry": {"ref": f"oci://{address}/shop", "version": "1.0.0", "plain_http": True},
            "tag": {"ref": f"oci://{address}/shop:1.0.0"},
            "digest": {"ref": f"oci://{address}/shop@{digest}"},
            "short version": {"ref": "shop", "repo": f"https://{address}", "version": "1.0"},
        }[source]
        charts(MODULE, chart=chart)
    assert settings(kube)["greeting"] == "hello"
    charts.only_reads(MODULE, chart=chart)


def test_helms_own_login_applies(charts, kube):
    charts.write(SETTINGS)
    login = "Basic " + base64.b64encode(b"me:a-password").decode()
    with serving(published("shop", "1.0.0", charts.package()), authorization=login) as (address, _):
        chart = {"ref": "shop", "repo": f"http://{address}/", "version": "1.0.0"}
        charts.fails(MODULE, "401", chart=chart)
        charts.helm("repo", "add", "ours", f"http://{address}", "--username=me", "--password-stdin", stdin="a-password")
        charts(MODULE, chart=chart)
    assert kube.get("ConfigMap", "app")


def fake_helm(charts, script):
    folder = charts.folder.parent / "bin"
    folder.mkdir()
    (folder / "helm").write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\nreal={charts.environ['PATH']}/helm\n{script}\n")
    (folder / "helm").chmod(0o755)
    charts.environ["PATH"] = str(folder)


def unreachable():
    with socket.create_server((LOOPBACK, 0)) as server:
        return f"http://{LOOPBACK}:{server.getsockname()[1]}"


SCHEMA = json.dumps({"type": "object", "properties": {"greeting": {"type": "integer"}}})
BAD_INPUT = {
    "a template's error": (lambda charts: charts.write("{{ fail (print `no ` .Values.greeting) }}"), {}, "no (hidden)"),
    "the schema": (lambda charts: charts.write(SETTINGS, files={"values.schema.json": SCHEMA}), {}, "greeting"),
    "a dependency": (
        lambda charts: charts.write(SETTINGS, dependencies=[{"name": "db", "version": "1.0.0"}]),
        {},
        "db",
    ),
    "an unknown kind": (lambda charts: charts.write(manifest("Nothing", "a", "no.example/v1")), {}, "Nothing"),
    "an object twice": (lambda charts: charts.write(config_map("a"), config_map("a")), {}, "declared again"),
    "the record's name": (lambda charts: charts.write(manifest("Secret", "app-chart")), {}, "needs that name"),
    "a large render": (
        lambda charts: charts.write(*(config_map(name, {"a": "{{ randBytes 600000 }}"}) for name in "ab")),
        {},
        "limit of 1 MiB",
    ),
    "a template that loops": (
        lambda charts: charts.write('{{ $a := "a" }}{{ range until 40 }}{{ $a = print $a $a }}{{ end }}'),
        {},
        "MiB of memory",
    ),
    "an unknown field": (lambda charts: charts.write(SETTINGS, deployment("web", nothing=1)), {}, "option patches"),
    "a patch for nothing": (None, {"patches": [{"target": {"kind": "Pod"}, "patch": []}]}, "the chart has no Pod"),
    "a patch that does not apply": (
        None,
        {"patches": [{"target": {"kind": "ConfigMap"}, "patch": [{"op": "remove", "path": "/data/none"}]}]},
        "patches[0].patch[0] does not apply to ConfigMap app",
    ),
    "no helm": (lambda charts: charts.environ.update(PATH="/no/such/folder"), {}, "install Helm 3.17 or newer"),
    "an old helm": (lambda charts: fake_helm(charts, "echo v3.16.4+gabc"), {}, "helm is v3.16; install Helm"),
    "a helm that hangs": (lambda charts: fake_helm(charts, "sleep 100"), {}, "within wait_timeout"),
    "endless output": (lambda charts: fake_helm(charts, "yes"), {}, "limit of 64 MiB"),
    "a range": (None, {"ref": "shop", "repo": "https://charts.example", "version": "^1.0.0"}, "must be exact"),
    "no version": (None, {"ref": "oci://charts.example/shop"}, "must be exact"),
    "a login": (None, {"ref": "https://me:word@charts.example/a.tgz"}, "helm repo add"),
    "a repository that is down": (None, {"ref": "shop", "repo": unreachable(), "version": "1.0.0"}, "refused"),
    "a missing value": (None, {"values_from": [{"name": "none", "key": "a", "path": "/a"}]}, "does not exist"),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize(("spoil", "chart", "words"), BAD_INPUT.values(), ids=BAD_INPUT)
def test_bad_input_leaves_the_application_and_its_render_as_they_were(charts, kube, spoil, chart, words):
    kube.put_secret("source", {"word": "a-word-from-a-secret"})
    charts.write(SETTINGS, LOOKED_UP)
    charts(MODULE)
    if spoil:
        spoil(charts)
    mark = kube.plane.audit_mark()
    chart = {"values_from": [{"name": "source", "key": "word", "path": "/greeting"}], **chart}
    result = charts.fails(MODULE, words, chart=chart, wait_timeout=1 if "wait_timeout" in words else 60)
    assert "a-word-from-a-secret" not in json.dumps(result)
    assert [each for each in kube.writes_since(mark) if "dryRun=All" not in each] == []


def test_a_version_that_the_repository_lacks_is_named(charts):
    charts.write(SETTINGS)
    with serving(published("shop", "1.0.0", charts.package())) as (address, _):
        charts.fails(
            MODULE, "helm cannot fetch", "2.0.0", chart={"ref": "shop", "repo": f"http://{address}", "version": "2.0.0"}
        )


def test_helm_gets_no_credential_and_no_value_on_its_command_line_and_reaches_no_other_cluster(charts, kube, tmp_path):
    kube.put_secret("source", {"word": "a-word-from-a-secret"})
    token = kube.token_of_new_admin("deployer")
    charts.write(SETTINGS, LOOKED_UP)
    fake_helm(charts, f'(echo "$@"; env; find . -type f -exec cat {{}} +) >>{tmp_path}/seen; exec $real "$@"')
    chart = {
        "values": {"other": "an-inline-value"},
        "values_from": [{"name": "source", "key": "word", "path": "/greeting"}],
    }
    with serving({}) as (decoy, asked):
        (tmp_path / ".kube").mkdir()
        (tmp_path / ".kube/config").write_text(json.dumps(kube.plane.kubeconfig_for("decoy", server=f"http://{decoy}")))
        ambient = {"HELM_KUBEAPISERVER": f"http://{decoy}", "HELM_KUBECONTEXT": "test", "HELM_NAMESPACE": "default"}
        charts.environ.update(ambient, KUBECONFIG=str(tmp_path / ".kube/config"), K8S_AUTH_API_KEY=token)
        mark = kube.plane.audit_mark()
        charts(
            MODULE, chart=chart, kubeconfig=None, host=kube.plane.url, api_key=token, ca_cert=str(kube.plane.ca_file)
        )
    assert asked == []
    assert {each["user"]["username"].rpartition(":")[2] for each in kube.requests_since(mark)} == {"deployer"}
    seen = (tmp_path / "seen").read_text(errors="replace")
    assert "install app" in seen
    assert [each for each in (token, "a-word-from-a-secret", "an-inline-value") if each in seen] == []


def test_someone_elses_secret_under_the_records_name_stays(charts, kube):
    kube.put_secret("app-chart", {"render": "theirs"})
    charts.write(SETTINGS)
    for state in "present", "absent":
        charts.fails(MODULE, "someone else's", state=state, delete_secrets=True)
    assert kube.secret("app-chart") == {"render": "theirs"}
