"""A certificate's other forms and names, as Java and OpenSSL see them."""

import base64
import itertools
import subprocess
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.serialization import pkcs12

from plugins.module_utils._input import times
from tests.support.ansible import REPOSITORY
from tests.support.backups import Backups
from tests.support.certificates import CLIENT, MODULE, WEB, bundle, foreign_pair, openssl, put_tls, task, verifies
from tests.support.kube import encoded
from tests.support.leaks import assert_no_leak
from tools.cluster.binaries import conda_tool

PLAIN = {"tls.crt", "tls.key", "ca.crt"}
STORES = {"keystore.p12", "truststore.p12", "keystore.password"}
ALL = {"formats": ["pkcs12", "combined"], "key_encoding": "traditional"}


def web(**more):
    return task(certificates=[{**WEB, **more}])


def public_key(key):
    return openssl("pkey", "-pubout", stdin=key)


@pytest.mark.exhaustive
@pytest.mark.parametrize("is_intermediate", [pytest.param(False, marks=pytest.mark.rerun), True])
@pytest.mark.java_stores
def test_java_connects_within_and_across_the_stages_of_a_rotation(operate, kube, tmp_path, is_intermediate):
    def saved(name, stage):
        files = {
            **kube.get("Secret", name)["data"],
            "bundle.p12": kube.get("ConfigMap", "ca-bundle")["binaryData"]["truststore.p12"],
        }
        (folder := tmp_path / f"{name}-{stage}").mkdir()
        for key, value in files.items():
            (folder / key).write_bytes(base64.b64decode(value))
        return folder

    if is_intermediate:
        root = foreign_pair("root")
        put_tls(kube, "ca", {**foreign_pair("middle", root), "ca.crt": root["tls.crt"]})
    certificates = [
        {**WEB, "formats": ["pkcs12"], "algorithm": "rsa-2048"},
        {**CLIENT, **ALL, "keystore_password": "my own"},
    ]
    servers, clients = [], []
    for number, stage in enumerate(("trust", "trust", "sign", "retire")):
        operate.converges(
            MODULE, **task(certificates=certificates, truststore=True, rotation=min(number, 1), rotate_until=stage)
        )
        servers.append(saved("web", number))
        clients.append(saved("client", number))
    pairs = [(one, other) for one, other in itertools.product(range(4), repeat=2) if abs(one - other) != 2]

    java = [conda_tool("openjdk=25.0.2") / "java", REPOSITORY / "tests/support/Handshake.java"]
    answers = subprocess.check_output(
        [*java, *(f"{servers[one]},{clients[other]}" for one, other in pairs)], text=True, timeout=120
    )

    assert answers.split() == [str(abs(one - other) < 2).lower() for one, other in pairs]
    assert len({(each / "keystore.password").read_text() for each in servers}) == 1


@pytest.mark.java_stores
def test_adding_formats_keeps_the_key_and_dropping_them_removes_only_what_they_added(run, kube):
    run(MODULE, **web())
    kube.patch("Secret", "web", {"data": encoded({"theirs": "stays"})})
    before, ages = (
        kube.secret("web"),
        kube.get("Secret", "web")["metadata"]["annotations"]["operatorless.k8s/generated-at"],
    )

    result = run.converges(MODULE, **web(**ALL), truststore=True)

    data = kube.secret("web")
    assert (data.keys() - before.keys(), result.certificates[0]["issued"], result.warning) == (
        {*STORES, "tls-combined.pem"},
        False,
        "",
    )
    assert data["tls.key"].startswith("-----BEGIN EC PRIVATE KEY-----")
    assert public_key(data["tls.key"]) == public_key(data["tls-combined.pem"]) == public_key(before["tls.key"])
    assert data["tls-combined.pem"] == data["tls.key"] + before["tls.crt"]
    assert ages.strip("{}") in kube.get("Secret", "web")["metadata"]["annotations"]["operatorless.k8s/generated-at"]
    assert_no_leak(
        str(result),
        [data["tls.key"], data["keystore.password"], kube.get("Secret", "web")["data"]["keystore.p12"][200:]],
    )

    assert run.converges(MODULE, **web()).warning == ""

    assert (kube.secret("web"), "binaryData" in kube.get("ConfigMap", "ca-bundle")) == (before, False)


@pytest.mark.java_stores
def test_a_stored_password_stays(operate, kube):
    operate(MODULE, **web())
    kube.patch("Secret", "web", {"data": encoded({"keystore.password": "theirs"})})
    operate.converges(MODULE, **web(formats=["pkcs12"]))
    pkcs12.load_pkcs12(base64.b64decode(kube.get("Secret", "web")["data"]["keystore.p12"]), b"theirs")
    operate.fails(MODULE, "first delete that key", **web(formats=["pkcs12"], keystore_password="mine"))
    operate.converges(MODULE, **web())
    assert kube.secret("web").keys() == {*PLAIN, "keystore.password"}

    kube.patch("Secret", "web", {"data": {"keystore.password": None}})
    for password in "mine", "mine too":
        operate.converges(MODULE, **web(formats=["pkcs12"], keystore_password=password))
    operate.only_reads(MODULE, **web(formats=["pkcs12"]))

    kube.delete("Secret", "web")
    operate(MODULE, **web(formats=["pkcs12"]))
    operate.fails(MODULE, "first delete that key", **web(formats=["pkcs12"], keystore_password="mine"))


@pytest.mark.java_stores
def test_a_damaged_store_is_made_again_and_absent_deletes_all(operate, kube):
    item = {**web(**ALL), "truststore": True}
    operate(MODULE, **item)
    kube.patch("Secret", "web", {"data": {"keystore.p12": ""}})
    kube.patch("ConfigMap", "ca-bundle", {"binaryData": encoded({"truststore.p12": "junk"})})

    assert not operate.converges(MODULE, **item).certificates[0]["issued"]

    operate.converges(MODULE, **item, state="absent")
    assert (kube.secrets(), kube.get("ConfigMap", "ca-bundle")) == ({}, None)


@pytest.mark.java_stores
def test_a_copy_of_a_store_holds_the_stage(operate, kube):
    def copy():
        operate("generated_secret", name="copy", fields={"trust": {"from": {"name": "web", "key": "truststore.p12"}}})

    operate(MODULE, **web(formats=["pkcs12"]))
    copy()
    rotated = {**web(formats=["pkcs12"]), "rotation": 1, "rotate_until": "sign"}

    assert operate(MODULE, **rotated).stage == "trust"
    copy()
    assert operate(MODULE, **rotated).stage == "sign"


@pytest.mark.java_stores
def test_the_stores_come_back_with_a_restored_ca(operate, kube):
    item = {**web(**ALL), "truststore": True, "namespace": kube.namespace}
    backups = Backups(kube)
    backups.items = {"items": {"certificates": [item]}}
    operate(MODULE, **item)
    backups.save()
    before = bundle(kube)
    for name in kube.secrets():
        kube.delete("Secret", name)

    backups.restore()
    operate.converges(MODULE, **item)

    data = {key: base64.b64decode(value) for key, value in kube.get("Secret", "web")["data"].items()}
    store = pkcs12.load_pkcs12(data["keystore.p12"], data["keystore.password"])
    assert (store.cert.friendly_name, verifies(data["tls.crt"].decode(), before)) == (b"certificate", True)


def test_an_old_cryptography_fails_only_the_stores(operate, kube, monkeypatch):
    monkeypatch.delattr(pkcs12, "serialize_java_truststore", raising=False)
    certificates = [{**WEB, "formats": ["pkcs12"]}, {**CLIENT, "formats": ["combined"]}]

    operate.fails(MODULE, "/web: a PKCS#12 truststore needs version 45", **task(certificates=certificates))

    assert kube.secrets().keys() == {"ca", "client"}


def test_names_and_subject(operate, kube):
    subject = {
        "countries": ["DE"],
        "provinces": ["Bayern"],
        "localities": ["München"],
        "organizational_units": ["b", "a"],
    }
    more = {"headless_services": ["etcd"], "organizations": ["Shop"], "subject": subject}

    operate.converges(MODULE, **web(**more), cluster_domain="corp.example")

    certificate, service = kube.secret("web")["tls.crt"], f"etcd.{kube.namespace}.svc"
    hosts = [service, f"etcd-7.{service}", f"etcd-0.{service}.corp.example", f"etcd-0.{service}.cluster.local"]
    assert [verifies(certificate, bundle(kube), "-verify_hostname", each) for each in hosts] == [True] * 3 + [False]
    shown = openssl("x509", "-noout", "-subject", "-nameopt", "utf8,sep_comma_plus", stdin=certificate)
    assert shown == "subject=C=DE,ST=Bayern,L=München,O=Shop,OU=a,OU=b,CN=web\n"


def test_renew_before(operate, monkeypatch):
    operate(MODULE, **web(days=90))
    start = times.now()
    monkeypatch.setattr(times, "now", lambda: start + timedelta(days=70))
    operate.only_reads(MODULE, **web(days=90, renew_before=15))

    assert operate.converges(MODULE, **web(days=90, renew_before=25)).certificates[0]["reason"] == "due"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (web(key_encoding="traditional", algorithm="ed25519"), "no traditional encoding"),
        (web(formats=["jks"]), "pkcs12, combined"),
        (web(keystore_password="a password"), "needs formats"),
        (web(formats=["pkcs12"], keystore_password="pässword"), "ASCII"),
        (web(renew_before=365), "less than days"),
        (web(subject={"countries": [False]}), "countries"),
        (web(headless_services=["a.b"]), "the Service's name"),
        (task(cluster_domain="a b"), "cluster_domain"),
    ],
)
def test_bad_input(operate, kube, options, message):
    operate.fails(MODULE, message, **options)
    assert kube.secrets() == {}


@pytest.mark.java_stores
def test_their_truststore_in_a_bundle_stays(operate, kube):
    theirs = encoded({"truststore.p12": "theirs"})
    operate(MODULE, **web())
    kube.patch("ConfigMap", "ca-bundle", {"binaryData": theirs})

    operate.fails(MODULE, "someone else's", **web(), truststore=True)

    assert kube.get("ConfigMap", "ca-bundle")["binaryData"] == theirs


def test_their_key_is_saved_before_it_gets_another_encoding(operate, kube):
    operate(MODULE, **web())
    theirs = openssl("pkey", "-traditional", stdin=kube.secret("web")["tls.key"])
    kube.patch("Secret", "web", {"data": encoded({"tls.key": theirs})})

    operate.converges(MODULE, **web(key_encoding="pkcs8"))

    assert kube.secret("web-replaced") == {"tls.key": theirs}


def test_a_found_password_that_java_would_refuse(operate, kube):
    operate(MODULE, **web())
    kube.patch("Secret", "web", {"data": {"keystore.password": base64.b64encode(b"\xff\x01").decode()}})
    operate.fails(MODULE, "its keystore.password must be", **web(formats=["pkcs12"]))


@pytest.mark.in_ci_as_a_module
@pytest.mark.java_stores
def test_a_stores_password_is_neither_shown_nor_given_away_by_masking(run):
    certificates = [
        {**WEB, "formats": ["pkcs12"], "keystore_password": "web"},
        {**CLIENT, "formats": ["pkcs12"], "keystore_password": "the client's own password"},
    ]

    result = run(MODULE, **task(certificates=certificates))

    assert "web" in [each["name"] for each in result.certificates]
    assert_no_leak(str(result), ["the client's own password"])


@pytest.mark.java_stores
@pytest.mark.parametrize(
    "fields",
    [
        {"ca.crt": {"from": {"name": "web"}, "hidden": True}, "config": {"format": "ca: ${ca.crt:base64}"}},
        {"truststore.p12": {"from": {"name": "web"}}, "theirs.p12": {"from": {"name": "vendor"}}},
    ],
    ids=["hidden", "beside another store"],
)
def test_a_stage_waits_for_a_copy_that_cannot_be_looked_into(operate, kube, fields):
    def stage():
        return operate(MODULE, **web(formats=["pkcs12"]), rotation=1, rotate_until="sign").stage

    operate(MODULE, **web(formats=["pkcs12"]))
    kube.create("Secret", "vendor", data={"theirs.p12": kube.get("Secret", "web")["data"]["keystore.p12"]})
    operate("generated_secret", name="copy", fields=fields)

    assert stage() == "trust"
    operate("generated_secret", name="copy", fields=fields)
    assert stage() == "sign"


def test_an_encoding_without_a_value_is_named(operate):
    operate.fails(MODULE, "certificates[0].key_encoding has no value", **web(key_encoding=None))
