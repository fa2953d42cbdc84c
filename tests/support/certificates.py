"""Judges certificates with openssl, and makes CAs with it that are not ours."""

import subprocess
import tempfile
from pathlib import Path

MODULE = "certificate_authority"
WEB = {"name": "web", "services": ["web"]}
CLIENT = {"name": "client", "usages": ["client"]}
_AS_A_CA = ("basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign")


def task(**more):
    return {"name": "ca", "certificates": [WEB, CLIENT], **more}


def openssl(*arguments, files=None, stdin="", check=True):
    """Run it in a folder that has `files`. Return what it prints, or None if it fails."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (files or {}).items():
            Path(folder, name).write_text(text)
        done = subprocess.run(
            ["openssl", *arguments], cwd=folder, input=stdin, capture_output=True, text=True, check=False
        )
    assert not (check and done.returncode), done.stderr
    return None if done.returncode else done.stdout


def verifies(chain, bundle, *options):
    arguments = ("-x509_strict", "-no-CApath", "-no-CAstore", "-CAfile", "bundle", "-untrusted", "chain", *options)
    return openssl("verify", *arguments, "chain", files={"chain": chain, "bundle": bundle}, check=False) is not None


def fingerprint(certificate):
    return openssl("x509", "-in", "it", "-noout", "-fingerprint", "-sha256", files={"it": certificate})


def bundle(kube, namespace=None):
    return kube.get("ConfigMap", "ca-bundle", namespace)["data"]["ca.crt"]


def count(pem):
    return pem.count("BEGIN CERTIFICATE")


def foreign_pair(name, issuer=None, *, days=400, extensions=_AS_A_CA):
    """Return a Secret's data. Its key ID is not the usual hash."""
    key = openssl("genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256")
    request = openssl("req", "-new", "-key", "key", "-subj", f"/CN={name}", files={"key": key})
    lines = [*extensions, f"subjectKeyIdentifier={name.encode().hex()}", "authorityKeyIdentifier=keyid"]
    files = {"key": key, "request": request, "extensions": "\n".join(lines), **(issuer or {})}
    signer = ("-CA", "tls.crt", "-CAkey", "tls.key") if issuer else ("-signkey", "key")
    certificate = openssl(
        "x509", "-req", "-in", "request", "-extfile", "extensions", f"-days={days}", *signer, files=files
    )
    return {"tls.crt": certificate, "tls.key": key}


def put_tls(kube, name, data):
    return kube.put_secret(name, data, type="kubernetes.io/tls")


def assert_all_verify(kube, names=("web", "client"), namespaces=(None,)):
    """Every certificate verifies against every bundle, and against the ca.crt of each."""
    secrets = [kube.secret(name) for name in names]
    bundles = {*(bundle(kube, each) for each in namespaces), *(each["ca.crt"] for each in secrets)}
    assert all(verifies(secret["tls.crt"], each) for secret in secrets for each in bundles)
