"""Looks for secret values in text, however they are encoded or wrapped."""

import base64
import hashlib
import json
import re

import yaml

_PIECE = 24


def assert_no_leak(text, values):
    assert values
    text = re.sub(r"\\+n|\s", "", text)
    for value in values:
        found = next((form for form in _forms(value) if form in text), None)
        assert found is None, f"leaked: ...{text[max(0, text.index(found) - 300) : text.index(found) + 60]}"


def secret_values(kube):
    """Return the parts of the namespace's Secrets that are secret, and not their boilerplate."""
    values = []
    for key, text in (entry for data in kube.secrets().values() for entry in data.items()):
        if key == "node_key.json" and "priv_key" in text:
            values.append(re.search(r'"value": ?"([^"]+)', text)[1])
        elif key.endswith(".yaml") and (token := re.search(r"auth_token: \W?(\w+)", text)):
            values.append(token[1])
        elif key in ("kubeConfig", "value") and "client-key-data" in text:
            values += credentials_in(yaml.safe_load(text))
        elif key == "config":
            values.append(base64.b64decode(json.loads(text)["tlsClientConfig"]["keyData"]).decode())
        elif key not in ("ca", "crt", "name", "server", "username") and not key.endswith(".crt"):
            values.append(text)
    return values


def credentials_in(kubeconfig):
    user = kubeconfig["users"][0]["user"]
    return [user.get("token") or base64.b64decode(user["client-key-data"]).decode()]


def _forms(given):
    value = re.sub(r"-----.*?-----", "", given).strip()
    # The start of a PEM key is the same for every key, and its end is the public half.
    start = 48 if "BEGIN PRIVATE KEY" in given else 12 if "\n" in value else 0
    piece = value[start:][:_PIECE].encode()
    assert len(piece) >= _PIECE // 2, "too short to be told from ordinary text"
    once = _base64_at_any_offset(piece)
    twice = [form for each in once for form in _base64_at_any_offset(each)]
    digests = [hashlib.new(name, value.encode()).hexdigest()[:_PIECE] for name in ("md5", "sha1", "sha256")]
    return [*(re.sub(r"\s", "", form.decode()) for form in (piece, *once, *twice)), *digests]


def _base64_at_any_offset(piece):
    return [base64.b64encode(rest[: len(rest) // 3 * 3]) for rest in (piece, piece[1:], piece[2:])]
