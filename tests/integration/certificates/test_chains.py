"""Certificates verify, whatever CA they come from, or are refused. OpenSSL's own program is the judge."""

import pytest

from tests.support.certificates import (
    CLIENT,
    MODULE,
    WEB,
    assert_all_verify,
    bundle,
    foreign_pair,
    openssl,
    put_tls,
    task,
    verifies,
)
from tests.support.kube import encoded

CA = ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"]
INSIDE = {"name": "web", "dns_names": ["a.shop.example"]}
REQUESTS = {
    "inside": INSIDE,
    "outside": {"name": "web", "dns_names": ["a.shop.example", "ashop.example"]},
    "wildcard": {"name": "web", "dns_names": ["*.shop.example"]},
    "address": {"name": "web", "ip_addresses": ["192.0.2.1"]},
    "uri": {"name": "web", "uris": ["spiffe://bank.example/web"]},
    "client": {"name": "web", "usages": ["client"]},
    "client named as a host": {"name": "web", "usages": ["client"], "common_name": "a.bank.example"},
}
# The root's extensions, and then the issuer's.
CHAINS = {
    "names": (CA, [*CA, "nameConstraints=critical,permitted;DNS:shop.example"]),
    "names in the root": ([*CA, "nameConstraints=excluded;DNS:ashop.example,excluded;IP:0.0.0.0/0.0.0.0"], CA),
    "uris": (CA, [*CA, "nameConstraints=permitted;URI:shop.example"]),
    "pathlen above": (["basicConstraints=critical,CA:TRUE,pathlen:0", CA[1]], CA),
    "pathlen of its own": (CA, ["basicConstraints=critical,CA:TRUE,pathlen:0", CA[1]]),
    "servers only": (CA, [*CA, "extendedKeyUsage=serverAuth"]),
}


def self_signed(name, *options):
    """Return what `openssl req -x509` makes."""
    key = openssl("genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256")
    certificate = openssl(
        "req", "-x509", "-key", "key", "-subj", f"/CN={name}", "-days=400", *options, files={"key": key}
    )
    return {"tls.crt": certificate, "tls.key": key}


def accepts(chain, trusted, *options):
    """Verify as clients do, which is not strictly."""
    arguments = ("-no-CApath", "-no-CAstore", "-CAfile", "bundle", "-untrusted", "chain", *options, "chain")
    return openssl("verify", *arguments, files={"chain": chain, "bundle": trusted}, check=False) is not None


def issued_by_openssl(request, issuer):
    kinds = {"dns_names": "DNS", "ip_addresses": "IP", "uris": "URI"}
    names = ",".join(f"{kind}:{each}" for option, kind in kinds.items() for each in request.get(option, ()))
    extensions = [f"subjectAltName={names}"] if names else []
    return foreign_pair(request.get("common_name", "web"), issuer, extensions=extensions)["tls.crt"]


@pytest.mark.exhaustive
@pytest.mark.parametrize("chain", CHAINS)
def test_what_the_chain_forbids_is_refused_and_nothing_else(operate, kube, chain):
    root = foreign_pair("root", extensions=CHAINS[chain][0])
    issuer = foreign_pair("issuer", root, extensions=CHAINS[chain][1])
    put_tls(kube, "ca", {**issuer, "ca.crt": root["tls.crt"]})
    for name, request in REQUESTS.items():
        purpose = ("-purpose", "sslclient" if "usages" in request else "sslserver")
        is_valid = accepts(issued_by_openssl(request, issuer) + issuer["tls.crt"], root["tls.crt"], *purpose)
        options, before = task(certificates=[request], external=True), kube.secret("web")
        for check_mode in True, False:
            result = operate.attempt(MODULE, **options, check_mode=check_mode)
            assert ("chain forbids it" not in result.get("msg", "")) == is_valid, (name, result)
        if is_valid:
            assert verifies(kube.secret("web")["tls.crt"], bundle(kube), *purpose)
        else:
            assert kube.secret("web") == before


def test_a_refusal_gives_the_reason_and_holds_up_no_other_certificate(operate, kube):
    put_tls(kube, "ca", foreign_pair("root", extensions=CHAINS["names"][1]))
    options = task(certificates=[REQUESTS["outside"], {**INSIDE, "name": "inside"}])
    operate.fails(MODULE, f"Secret {kube.namespace}/web", "name constraints", "shop.example", **options)
    assert kube.secrets().keys() == {"ca", "inside"}


def test_a_stored_certificate_that_the_chain_forbids_stays_with_a_warning(operate, kube):
    first = foreign_pair("root")
    issuer = foreign_pair("issuer", first)
    put_tls(kube, "ca", {**issuer, "ca.crt": first["tls.crt"]})
    operate(MODULE, **task(external=True))
    # The same root, signed again with a limit.
    limits = ["-addext=basicConstraints=CA:TRUE,pathlen:0", f"-addext=subjectKeyIdentifier={b'root'.hex()}"]
    files = {"key": first["tls.key"], "empty": "[req]\ndistinguished_name=req"}
    limited = openssl("req", "-x509", "-config=empty", "-key=key", "-subj=/CN=root", "-days=400", *limits, files=files)
    kube.patch("Secret", "ca", {"data": encoded({"ca.crt": limited})})
    before = kube.secret("web")["tls.crt"]
    assert "does not verify" in operate(MODULE, **task(external=True)).warning
    assert kube.secret("web")["tls.crt"] == before


def test_each_new_ca_has_a_subject_of_its_own(operate, kube):
    no_ids = ("-addext=subjectKeyIdentifier=none", "-addext=authorityKeyIdentifier=none")
    put_tls(kube, "ca", self_signed("ca", *no_ids))
    subjects = set()
    for rotation, stage in (1, "sign"), (1, "retire"), (2, "sign"):
        operate(MODULE, **task(rotation=rotation, rotate_until=stage))
        assert accepts(kube.secret("web")["tls.crt"], bundle(kube))
        subjects.add(openssl("x509", "-in=tls.crt", "-noout", "-subject", files=kube.secret("ca")))
    assert len(subjects) == 2


@pytest.mark.parametrize("external", [False, True])
def test_a_ca_without_key_usage_works_with_a_warning(operate, kube, external):
    put_tls(kube, "ca", self_signed("theirs"))
    assert "no keyUsage" in operate.converges(MODULE, **task(external=external)).warning
    assert accepts(kube.secret("web")["tls.crt"], bundle(kube))


def test_the_root_is_found_in_any_order(operate, kube):
    root = foreign_pair("root")
    upper = foreign_pair("upper", root)
    issuer = foreign_pair("issuer", upper)
    put_tls(kube, "ca", {**issuer, "tls.crt": issuer["tls.crt"] + root["tls.crt"] + upper["tls.crt"]})
    assert not operate.converges(MODULE, **task(external=True)).warning
    assert bundle(kube) == root["tls.crt"]
    assert_all_verify(kube)


@pytest.mark.parametrize("signs_itself", [True, False])
def test_a_root_that_signed_itself_with_sha_1_is_a_root(operate, kube, signs_itself):
    root = self_signed("root", "-sha1", "-addext=keyUsage=critical,keyCertSign")
    issuer = root if signs_itself else foreign_pair("issuer", root)
    put_tls(kube, "ca", {**issuer, "ca.crt": root["tls.crt"]})
    assert not operate.converges(MODULE, **task(external=True)).warning
    assert root["tls.crt"] not in kube.secret("web")["tls.crt"]
    assert_all_verify(kube)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "uri",
    [
        *("spiffe://a.example/100%", "spiffe://a.example/%zz", "spiffe://a.example/#%", "spiffe://a.example:web/"),
        *("spiffe://a..example/", "spiffe://a.example./", "spiffe://[::1/", "spiffe://a%20b/", "spiffe://a{b}/"),
        *("spiffe://a^b@a.example/", "spiffe:/100%"),
        *("spiffe://a.example/%20", "spiffe://a.example/?100%", "urn:a:100%", "spiffe://[::1]:80/", "spiffe:///a"),
        *("spiffe://a:b@a.example:1/{a}", "spiffe://a_b.example:/"),
    ],
)
def test_a_uri_is_refused_if_go_cannot_parse_it(operate, kube, uri):
    key = openssl("genpkey", "-algorithm", "ed25519")
    names = f"-addext=subjectAltName=DER:30{len(uri) + 2:02x}86{len(uri):02x}{uri.encode().hex()}"
    request = openssl("req", "-new", "-key=key", "-subj=/CN=web", names, files={"key": key})
    spec = {"request": encoded({"": request})[""], "signerName": "test.example/a", "usages": ["client auth"]}
    path = "/apis/certificates.k8s.io/v1/certificatesigningrequests?dryRun=All"
    go_parses_it = kube.accepts("POST", path, {"metadata": {"name": "a"}, "spec": spec})
    result = operate.attempt(MODULE, **task(certificates=[{**WEB, "uris": [uri]}]), check_mode=True)
    assert ("uris" not in result.get("msg", "")) == go_parses_it


def test_other_forms_of_an_adopted_certificate_are_named(operate, kube):
    theirs = foreign_pair("theirs")
    others = {"keystore.p12": "binary", "tls-combined.pem": theirs["tls.key"] + theirs["tls.crt"], "note": "text"}
    put_tls(kube, "web", {**theirs, **others})
    warning = operate.converges(MODULE, **task(take_over=True)).warning
    assert "also holds keystore.p12, tls-combined.pem, which" in warning
    assert others.items() <= kube.secret("web").items()


@pytest.fixture
def terminating(kube):
    name = f"{kube.namespace}-going"
    kube.create("Namespace", name, metadata={"finalizers": ["test.example/stay"]})
    kube.delete("Namespace", name)
    yield name
    kube.patch("Namespace", name, {"metadata": {"finalizers": None}})


def test_a_terminating_namespace_holds_up_no_other(operate, kube, terminating):
    operate.fails(MODULE, terminating, "being deleted", **task(bundle_namespaces=[terminating], create_namespace=True))
    assert_all_verify(kube)


def test_a_terminating_namespace_holds_up_no_token(operate, kube, terminating):
    account = {"connection": {}, "cluster_role": "view", "namespaces": [terminating, kube.namespace]}
    operate.fails("kubeconfig_secret", terminating, name="edge", service_account=account, create_namespace=True)
    assert kube.secret("edge-kubeconfig")


def test_a_self_signed_server_pair_is_copied_unless_we_issue_from_it(operate, kube):
    pair = self_signed("web.example")
    put_tls(kube, "pair", pair)
    copy = {"fields": {"tls.key": {"from": {"name": "pair"}}}}
    operate.converges("generated_secret", name="copy", **copy)
    assert kube.secret("copy") == {"tls.key": pair["tls.key"]}
    for external in True, False:
        operate(MODULE, name="pair", certificates=[CLIENT], external=external)
        operate.fails("generated_secret", "never copied", name="other", **copy)

    put_tls(kube, "theirs", foreign_pair("plainly a CA"))
    operate.fails("generated_secret", "never copied", name="other", fields={"tls.key": {"from": {"name": "theirs"}}})
