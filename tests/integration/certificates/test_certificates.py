"""certificate_authority: issuing, renewal and repair, external CAs, and a CA that is lost."""

from datetime import timedelta

import pytest

from plugins.module_utils._features.certificate_authority import issuing
from plugins.module_utils._input import times
from plugins.module_utils._secrets.certificates import ALGORITHMS
from tests.support.certificates import (
    CLIENT,
    MODULE,
    WEB,
    assert_all_verify,
    bundle,
    fingerprint,
    foreign_pair,
    openssl,
    put_tls,
    task,
    verifies,
)
from tests.support.kube import encoded, rule
from tests.support.leaks import assert_no_leak
from tests.support.objects import deployment, manifest
from tests.support.racing import race
from tests.support.runners import Tasks, run_operation

pytestmark = pytest.mark.in_ci_as_a_module


@pytest.fixture
def here(kube):
    """Runs in this process, whose clock and libraries a test can change."""
    return Tasks(run_operation, kube)


@pytest.fixture
def days_ago(monkeypatch, here):
    def run(ago, **options):
        then = times.now() - timedelta(days=ago)
        with monkeypatch.context() as patch:
            patch.setattr(times, "now", lambda: then)
            return here(MODULE, **options)

    return run


def issued(result):
    return [each["name"] for each in result.certificates if each["issued"]]


def test_it_issues_into_new_namespaces_and_shows_no_key(run, kube):
    other = f"{kube.namespace}-other"
    options = task(certificates=[{**WEB, "namespace": other}], bundle_namespaces=[other], create_namespace=True)
    predicted = run(MODULE, **options, check_mode=True)
    result = run.converges(MODULE, **options)
    authority, web = kube.secret("ca"), kube.secret("web", other)
    assert bundle(kube) == bundle(kube, other) == web["ca.crt"] == authority["tls.crt"] == result.bundle
    assert verifies(web["tls.crt"], result.bundle, "-verify_hostname", f"web.{other}.svc.cluster.local")
    for shown, data in (result, authority), (result.certificates[0], web):
        assert shown["fingerprint"].upper() in fingerprint(data["tls.crt"]).replace(":", "")
    assert (predicted.fingerprint, issued(predicted), issued(result), result.pending) == (None, ["web"], ["web"], False)
    assert_no_leak(str(result), [authority["tls.key"], web["tls.key"]])


@pytest.mark.parametrize("algorithm", [each for each in ALGORITHMS if each not in ("rsa-3072", "rsa-4096")])
def test_openssl_accepts_each_certificate_for_its_purpose_and_no_other(operate, kube, algorithm):
    names = {"dns_names": ["*.Example.org."], "ip_addresses": ["192.0.2.1", "2001:db8::1"], "uris": ["spiffe://a/b"]}
    both = {"name": "both", "services": ["s" * 63], "usages": ["client", "server"], "organizations": ["Müller & Co"]}
    certificates = [{**each, "algorithm": algorithm} for each in ({**WEB, **names}, CLIENT, both)]
    operate(MODULE, **task(certificates=certificates, algorithm=algorithm))
    operate.only_reads(MODULE, **task(certificates=certificates[::-1]))

    def accepts(name, *options):
        return verifies(kube.secret(name)["tls.crt"], bundle(kube), *options)

    for name, purposes in {"web": ["sslserver"], "client": ["sslclient"], "both": ["sslserver", "sslclient"]}.items():
        assert [
            each for each in ("sslserver", "sslclient", "smimesign", "crlsign") if accepts(name, "-purpose", each)
        ] == purposes
    hosts = ("web", f"web.{kube.namespace}.svc", "a.example.org", "example.org")
    assert [accepts("web", "-verify_hostname", host) for host in hosts] == [True, True, True, False]
    assert [accepts("web", "-verify_ip", each) for each in ("2001:db8::1", "192.0.2.2")] == [True, False]
    assert "URI:spiffe://a/b" in openssl("x509", "-in", "tls.crt", "-text", files=kube.secret("web"))


@pytest.mark.parametrize(
    "change",
    [
        {"services": ["www"]},
        {"usages": ["server", "client"]},
        {"days": 30},
        {"algorithm": "ed25519"},
        {"common_name": "x"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_changed_request_gets_a_new_key_and_rolls_its_consumer(operate, kube, change):
    kube.add(deployment("server"))
    web = {**WEB, "restart": [{"kind": "Deployment", "name": "server"}]}
    operate(MODULE, **task(certificates=[web, CLIENT]))
    before = kube.secret("web")
    result = operate.converges(MODULE, **task(certificates=[{**web, **change}, CLIENT]))
    assert (issued(result), result.actions["Deployment server"]) == (["web"], "updated")
    assert kube.secret("web")["tls.key"] != before["tls.key"]


def test_edits_are_repaired_and_a_foreign_key_is_saved(operate, kube):
    operate(MODULE, **task())
    stranger = foreign_pair("stranger")
    kube.patch("ConfigMap", "ca-bundle", {"data": {"ca.crt": stranger["tls.crt"], "theirs": "stays"}})
    kube.patch("Secret", "client", {"data": encoded({"ca.crt": stranger["tls.crt"]})})
    assert issued(operate.converges(MODULE, **task())) == []
    assert kube.get("ConfigMap", "ca-bundle")["data"] == {"ca.crt": kube.secret("ca")["tls.crt"], "theirs": "stays"}

    swapped = {"tls.key": kube.secret("client")["tls.key"]}
    for damage, is_saved in ({"tls.crt": "junk"}, False), ({"tls.key": ""}, False), (swapped, True), (stranger, True):
        kube.patch("Secret", "web", {"data": encoded(damage)})
        assert issued(operate.converges(MODULE, **task())) == ["web"]
        saved = kube.secret("web-replaced") or {}
        assert (bool(saved), set(damage.values()) <= set(saved.values())) == (is_saved, is_saved)
    kube.delete("Secret", "web")
    assert issued(operate.converges(MODULE, **task())) == ["web"]
    assert_all_verify(kube)


def test_it_renews_in_the_last_third_but_not_past_the_cas_end(days_ago, here):
    certificates = [{**WEB, "days": 90}, {**CLIENT, "days": 100}, {**CLIENT, "name": "capped", "days": 1000}]
    days_ago(61, **task(certificates=certificates, days=400))
    result = here.converges(MODULE, **task(certificates=certificates))
    assert (issued(result), result.expiring, result.certificates[2]["not_after"]) == (["web"], False, result.not_after)


def test_an_old_ca_draws_a_warning_and_an_expired_one_is_replaced_at_once(days_ago, here, kube):
    days_ago(70, **task(days=100))
    result = here.only_reads(MODULE, **task())
    assert (result.expiring, "rotate it, with rotation: 1" in result.warning) == (True, True)

    days_ago(101, name="expired", days=100)
    assert not here.fails(MODULE, "expired on", "set rotation to 1", name="expired").changed
    result = here.converges(MODULE, name="expired", rotation=1, certificates=[{**WEB, "name": "new"}])
    assert (result.stage, verifies(kube.secret("new")["tls.crt"], result.bundle)) == ("sign", True)


def test_a_rotation_that_was_left_at_trust_hides_no_expiry_and_can_be_overtaken(days_ago, here):
    days_ago(70, **task(days=100))
    assert "until the rotation has reached the stage sign" in here(MODULE, **task(rotation=1)).warning
    for rotation in 0, 1:
        days_ago(101, name="expired", days=100, rotation=rotation)
    here.fails(MODULE, "set rotation to 2", name="expired", rotation=1)
    assert not here.converges(MODULE, name="expired", rotation=2, rotate_until="retire").pending


def test_no_ca_is_put_into_a_secret_that_has_another_use(operate, kube):
    kube.put_secret("theirs", {"password": "theirs"})
    operate("generated_secret", name="kept", fields={key: {"value": text} for key, text in foreign_pair("x").items()})
    before = kube.versions("Secret")
    operate.fails(MODULE, "is no CA", name="theirs", take_over=True)
    operate.fails(MODULE, "another module keeps it", name="kept")
    operate.fails(
        MODULE, "self-signed", name="kept", external=True, certificates=[{**WEB, "common_name": "x"}], check_mode=True
    )
    assert kube.versions("Secret") == before


def test_racers_end_with_one_ca(here, kube):
    results = race(lambda _: here(MODULE, **task()))
    assert len({(each.fingerprint, *(one["fingerprint"] for one in each.certificates)) for each in results}) == 1
    assert_all_verify(kube)


def test_check_mode_makes_no_rsa_key_and_signs_nothing_with_the_ca(here, kube, proxy, monkeypatch):
    here(MODULE, name="ca")
    algorithms, new_key = [], issuing.new_key
    monkeypatch.setattr(issuing, "new_key", lambda algorithm: algorithms.append(algorithm) or new_key(algorithm))
    monkeypatch.setattr("plugins.module_utils._features.certificate_authority.outputs.issue", None)
    options = task(certificates=[{**WEB, "algorithm": "rsa-4096"}], algorithm="rsa-4096", rotation=1)
    before = kube.versions("Secret")
    assert here(MODULE, **options, rotate_until="retire", check_mode=True, kubeconfig=proxy.kubeconfig).changed
    assert (set(algorithms), kube.versions("Secret")) == ({"ecdsa-p256"}, before)


def test_what_is_someone_elses_needs_take_over_and_a_cas_key_is_never_lost(operate, kube):
    theirs = foreign_pair("theirs")
    put_tls(kube, "web", theirs)
    kube.create("ConfigMap", "ca-bundle", data={"ca.crt": theirs["tls.crt"]})
    operate.fails(MODULE, "another issuer's certificate", "ca.crt is someone else's", **task())
    operate.fails(MODULE, "also holds", **task(state="absent"))
    assert (kube.secret("web"), bundle(kube)) == (theirs, theirs["tls.crt"])
    operate.converges(MODULE, **task(take_over=True))
    assert kube.secret("web-replaced") == theirs

    authority = kube.secret("ca")
    operate.fails(MODULE, "write-once", name="second", certificates=[{**WEB, "name": "ca"}], take_over=True)
    overwrite = manifest("Secret", "ca", type="kubernetes.io/tls", stringData=theirs)
    operate.fails("backing_resources", "write-once", manifests=[overwrite], take_over=True)
    operate.fails("generated_secret", "never copied", name="copy", fields={"tls.key": {"from": {"name": "ca"}}})
    operate("generated_secret", name="copy", fields={"tls.key": {"from": {"name": "web"}}})
    assert kube.secret("ca") == authority


def test_a_hand_made_ca_is_adopted_unwritten_and_saved_by_its_rotation(operate, kube):
    theirs = foreign_pair("theirs")
    put_tls(kube, "ca", theirs)
    assert operate.converges(MODULE, **task()).actions["Secret ca"] == "unchanged"
    assert_all_verify(kube)
    operate.fails(MODULE, "also holds", name="ca", state="absent")
    operate.converges(MODULE, **task(rotation=1, rotate_until="retire"))
    assert kube.secret("ca-replaced") == theirs


def test_a_ca_stays_and_is_not_made_anew_if_its_followers_cannot_be_read(operate, kube):
    operate(MODULE, name="ca")
    rules = [rule("configmaps", "get create delete"), rule("secrets", "create delete")]
    user = kube.user_with([*rules, rule("secrets", "get", resourceNames=["ca"])])
    assert not operate.fails(MODULE, "ca-followers", "get", name="ca", state="absent", kubeconfig=user).changed
    kube.delete("Secret", "ca")
    kube.delete("ConfigMap", "ca-bundle")
    assert not operate.fails(MODULE, "ca-followers", name="ca", kubeconfig=user).changed


HAND_MADE = {"name": "web", "dns_names": ["a.example", "b.example"], "organizations": ["Shop"]}


def made_by_hand(kube, *extensions, subject="/O=Shop/CN=web", key=("ec", "-pkeyopt", "ec_paramgen_curve:P-256")):
    """Return a pair from the CA `ca`, as openssl makes one."""
    both = openssl("req", "-new", "-newkey", *key, "-nodes", "-keyout", "-", "-subj", subject)
    files = {**kube.secret("ca"), "request": both, "extensions": "\n".join(extensions)}
    signing = ("-CA", "tls.crt", "-CAkey", "tls.key", "-days=365", "-extfile", "extensions")
    certificate = openssl("x509", "-req", "-in", "request", *signing, files=files)
    return {"tls.crt": certificate, "tls.key": both[: both.index("-----BEGIN CERTIFICATE")]}


NAMES = "subjectAltName=DNS:b.example,DNS:A.example"


@pytest.mark.parametrize(
    ("extensions", "more", "has_root"),
    [
        (["keyUsage=critical,digitalSignature", "extendedKeyUsage=serverAuth"], {"subject": "/CN=web/O=Shop"}, False),
        (["extendedKeyUsage=serverAuth", "basicConstraints=CA:FALSE"], {}, False),
        (["keyUsage=digitalSignature,keyEncipherment", "nsComment=by hand"], {"key": ["rsa:2048"]}, True),
    ],
)
def test_a_hand_made_certificate_that_does_the_job_stays(operate, kube, extensions, more, has_root):
    operate(MODULE, name="ca")
    theirs = made_by_hand(kube, NAMES, *extensions, **more)
    theirs["tls.crt"] += bundle(kube) * has_root
    put_tls(kube, "web", theirs)
    assert issued(operate.converges(MODULE, **task(certificates=[HAND_MADE]))) == []
    assert theirs.items() <= kube.secret("web").items()


@pytest.mark.parametrize(
    ("extensions", "more", "words"),
    [
        (["subjectAltName=DNS:a.example"], {}, "other names or usages"),
        ([NAMES, "extendedKeyUsage=clientAuth"], {}, "other names or usages"),
        ([NAMES, "keyUsage=keyAgreement"], {}, "other names or usages"),
        ([NAMES], {"algorithm": "ed25519"}, "another algorithm"),
    ],
)
def test_the_summary_says_why_a_certificate_is_issued_again(operate, project, kube, extensions, more, words):
    operate(MODULE, name="ca")
    put_tls(kube, "web", made_by_hand(kube, *extensions))
    project.set_items(kube, certificates=[task(certificates=[{**HAND_MADE, **more}])])
    assert any("/web is issued again" in line and words in line for line in project.playbook("site").summary)


def test_a_key_that_someone_has_put_beside_our_certificate_is_saved(operate, kube):
    operate(MODULE, **task())
    key = foreign_pair("theirs")["tls.key"]
    kube.patch("Secret", "web", {"data": encoded({"tls.key": key})})
    operate.converges(MODULE, **task())
    assert kube.secret("web-replaced")["tls.key"] == key


@pytest.mark.parametrize("root_in", ["ca.crt", "tls.crt"])
def test_an_external_intermediate_is_only_read_and_its_chain_is_served(operate, kube, root_in):
    root = foreign_pair("root")
    upper = foreign_pair("upper", root, days=200)
    lower = foreign_pair("lower", upper)
    data = {"tls.crt": lower["tls.crt"] + upper["tls.crt"], "tls.key": lower["tls.key"], "ca.crt": ""}
    put_tls(
        kube,
        "ca",
        {key: (text + root["tls.crt"] * (key == root_in)).replace("\n", "\r\n") for key, text in data.items()},
    )
    version = kube.versions("Secret")["ca"]
    result = operate.converges(MODULE, **task(external=True, fingerprint=fingerprint(root["tls.crt"])))
    assert bundle(kube) == root["tls.crt"]
    assert kube.secret("web")["tls.crt"].endswith(lower["tls.crt"] + upper["tls.crt"])
    assert result.certificates[0]["not_after"] == result.not_after
    assert_all_verify(kube)
    operate.fails("generated_secret", "never copied", name="copy", fields={"tls.key": {"from": {"name": "ca"}}})
    operate.converges(MODULE, **task(external=True, state="absent"))
    assert (kube.versions("Secret"), kube.get("ConfigMap", "ca-bundle")) == ({"ca": version}, None)


def test_a_bad_ca_is_refused_before_any_write(operate, kube):
    good, other = foreign_pair("good"), foreign_pair("other")
    cases = {
        "does not match": {**good, "tls.key": other["tls.key"]},
        "not a CA's certificate": foreign_pair("leaf", good, extensions=[]),
        "does not allow": foreign_pair("x", extensions=["basicConstraints=CA:TRUE", "keyUsage=digitalSignature"]),
        "does not lead to a root": {**foreign_pair("lower", good), "ca.crt": other["tls.crt"]},
        "no PEM certificate": {**good, "tls.crt": ""},
        "expired on": foreign_pair("expired", days=0),
    }
    mark = kube.plane.audit_mark()
    for number, (cause, data) in enumerate(cases.items()):
        put_tls(kube, f"ca-{number}", data)
        for external in False, True:
            operate.fails(MODULE, cause, **task(name=f"ca-{number}", external=external, create_namespace=True))
    operate.fails(MODULE, "does not exist", **task(external=True))
    assert kube.writes_since(mark) == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dns_names": ["web:443"]}, "with no port"),
        ({"dns_names": ["a.*.org"]}, "the DNS name"),
        ({"dns_names": ["bücher.example"]}, "xn--"),
        ({"dns_names": ["10.0.0.1"]}, "belongs in ip_addresses"),
        ({"ip_addresses": ["10.0.0.0/8"]}, "not an IP address"),
        ({"uris": ["example.org/web"]}, "needs a scheme"),
        ({"services": ["web.shop"]}, "the Service's name"),
        ({"services": []}, "needs services"),
        ({"common_name": "é" * 33}, "64 bytes"),
        ({"common_name": "ca"}, "self-signed"),
        ({"days": 0}, "from 1 to 36,500"),
        ({"days": 10**9}, "from 1 to 36,500"),
        ({"dns_names": None}, "dns_names has no value"),
        ({"usages": []}, "usages is empty"),
        ({"name": "ca"}, "the CA's own"),
        ({"name": "client"}, "twice"),
    ],
    ids=str,
)
def test_a_bad_request_is_refused_before_any_request(operate, kube, options, cause):
    mark = kube.plane.audit_mark()
    operate.fails(MODULE, cause, **task(certificates=[CLIENT, {**WEB, **options}]))
    assert kube.requests_since(mark) == []


def test_a_ca_is_lost_while_a_bundle_a_certificate_or_its_pin_remains(operate, kube):
    pin = operate(MODULE, **task()).fingerprint
    operate.only_reads(MODULE, **task(fingerprint=fingerprint(kube.secret("ca")["tls.crt"])))
    for state in "present", "absent":
        assert not operate.fails(MODULE, f"its fingerprint is {pin}", **task(fingerprint="0" * 64, state=state)).changed
    kube.delete("Secret", "ca")
    assert not operate.fails(MODULE, "is lost; run restore", "ca-bundle", **task()).changed
    blind = kube.user_with([rule("secrets", "get create patch")])
    operate.fails(MODULE, "cannot tell whether it is lost", **task(), kubeconfig=blind)
    kube.delete("ConfigMap", "ca-bundle")
    assert not operate.fails(MODULE, "is lost", "/client", "/web", **task()).changed
    for name in "web", "client":
        kube.delete("Secret", name)
    assert not operate.fails(MODULE, "is lost", **task(fingerprint=pin)).changed
    given_up = operate.converges(MODULE, **task())
    assert issued(given_up) == ["web", "client"]
    assert (operate.converges(MODULE, **task(state="absent")).changed, kube.secrets()) == (True, {})


def test_many_converged_certificates_take_a_few_requests(operate, proxy):
    options = task(certificates=[{**WEB, "name": f"web-{number}"} for number in range(30)])
    operate(MODULE, **options)
    operate.only_reads(MODULE, **options, kubeconfig=proxy.kubeconfig)
    assert len(proxy.requests) == 3


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"dns_names": ["other.example"]}, "names_or_usages"),
        ({"common_name": "other"}, "subject"),
        ({"algorithm": "ed25519"}, "algorithm"),
        ({"days": 30}, "days"),
        ({}, None),
    ],
)
def test_the_result_names_the_reason_for_issuing(operate, change, reason):
    assert operate(MODULE, name="ca", certificates=[WEB]).certificates[0]["reason"] == "missing"
    for check_mode in True, False:
        result = operate(MODULE, name="ca", certificates=[{**WEB, **change}], check_mode=check_mode)
        assert result.certificates[0]["reason"] == reason
