"""The fields of generated_secret that are keys, or are worked out from others. Other people's tools judge them."""

import base64
import json
import subprocess
import sys
from urllib.parse import unquote, urlsplit

import pytest
from cryptography.fernet import Fernet

from plugins.module_utils._secrets.certificates import ALGORITHMS
from tests.support.features import derived_fields
from tests.support.kube import encoded
from tests.support.leaks import assert_no_leak
from tests.support.racing import race, writes
from tests.support.runners import Tasks, run_operation
from tools.cluster.fault_proxy import Fault

MODULE = "generated_secret"
PASSWORD = {"generate": "password"}
AWKWARD = "p@ss/$1 \"q\" 'r' ${user} $$ \\ żó"
UNKNOWN = "(known after the run)"


def tool(*command, given=None):
    return subprocess.run(list(map(str, command)), input=given, capture_output=True, text=True, check=True).stdout


def bcrypt_accepts(line, password):
    """Through the C library's crypt, as nginx checks it."""
    digest = line.partition(":")[2]
    return tool("perl", "-e", "print crypt($ARGV[0], $ARGV[1])", password, digest) == digest


def assert_consistent(data):
    assert (data["url"], bcrypt_accepts(data["auth"], data["password"])) == (f"db://{data['password']}", True)
    assert data["pub"] == tool("openssl", "pkey", "-pubout", given=data["key"])


def test_derived_values_are_stored_with_their_inputs_and_not_shown(run, kube):
    result = run.converges(MODULE, name="app", fields=derived_fields())
    data = kube.secret("app")
    assert_consistent(data)
    assert (result.generated, result.public_keys, data["old"]) == (
        ["key", "password"],
        {"pub": data["pub"]},
        data["password"],
    )
    shown = json.dumps([result, kube.get("Secret", "app")["metadata"]])
    assert_no_leak(shown, [data["key"], data["password"], data["auth"][-31:]])


def test_openssl_and_ssh_keygen_accept_each_key(operate, kube, tmp_path):
    fields = {"default": {"generate": "private_key"}, "default-ssh": {"generate": "ssh_key"}}
    fields |= {name: {"generate": "private_key", "algorithm": name} for name in ALGORITHMS}
    fields |= {f"{name}-ssh": {"generate": "ssh_key", "algorithm": name} for name in ("ecdsa-p384", "rsa-2048")}
    operate(MODULE, name="app", fields=fields | {f"{key}.pub": {"public_key_of": key} for key in fields})
    data, described = kube.secret("app"), {}
    for key in fields:
        (file := tmp_path / key).write_text(data[key])
        file.chmod(0o600)
        if key.endswith("-ssh"):
            assert tool("ssh-keygen", "-yf", file).strip() == data[f"{key}.pub"]
            described[key] = data[f"{key}.pub"].split()[0]
        else:
            assert data[key].startswith("-----BEGIN PRIVATE KEY-----")
            assert tool("openssl", "pkey", "-in", file, "-pubout") == data[f"{key}.pub"]
            described[key] = tool("openssl", "pkey", "-in", file, "-noout", "-text")
    words = {"default": "P-256", "ecdsa-p256": "P-256", "ecdsa-p384": "P-384", "ed25519": "ED25519"}
    words |= {f"rsa-{bits}": f"{bits} bit" for bits in (2048, 3072, 4096)}
    words |= {"default-ssh": "ssh-ed25519", "ecdsa-p384-ssh": "nistp384", "rsa-2048-ssh": "ssh-rsa"}
    assert [key for key in fields if words[key] not in described[key]] == []


def test_base64url_is_a_fernet_key(operate, kube):
    operate(
        MODULE, name="app", fields={"key": {"generate": "base64url"}, "long": {"generate": "base64url", "length": 999}}
    )
    data = kube.secret("app")
    assert Fernet(data["key"]).decrypt(Fernet(data["key"]).encrypt(b"text")) == b"text"
    assert not {"+", "/"} & set(data["long"])


def test_an_awkward_password_stays_that_text_everywhere(operate, kube):
    fields = {
        "user": {"value": "shop"},
        "password": {"value": AWKWARD},
        "plain": {"format": "$$${password}"},
        "again": {"format": "${plain}"},
        "url": {"format": "postgres://${user}:${password:url}@db/shop"},
        "json": {"format": '{"password": "${password:json}"}'},
        "base64": {"format": "${password:base64}"},
        "auth": {"htpasswd_of": "password", "user": "admin"},
    }
    operate.converges(MODULE, name="app", fields=fields)
    data = kube.secret("app")
    assert data["plain"] == data["again"] == f"${AWKWARD}"
    assert unquote(urlsplit(data["url"]).password) == json.loads(data["json"])["password"] == AWKWARD
    assert (base64.b64decode(data["base64"]).decode(), bcrypt_accepts(data["auth"], AWKWARD)) == (AWKWARD, True)


def test_a_rotation_renews_what_is_derived_and_keeps_the_previous_value(operate, kube):
    operate(MODULE, name="app", fields=derived_fields())
    for rotation in 1, 3:
        before = kube.secret("app")
        result = operate.converges(MODULE, name="app", fields=derived_fields(rotation))
        after = kube.secret("app")
        assert_consistent(after)
        assert (result.rotated, after["old"]) == (["key", "password"], before["password"])
        assert [key for key in after if after[key] == before[key]] in ([], ["old"])
        assert before["key"] in kube.secret("app-replaced").values()


def test_an_edit_of_a_derived_value_is_repaired_and_one_of_its_input_is_followed(operate, kube):
    operate(MODULE, name="app", fields=derived_fields())
    before = kube.secret("app")
    kube.patch("Secret", "app", {"data": encoded({"url": "edited", "pub": "edited"})})
    operate.converges(MODULE, name="app", fields=derived_fields())
    assert kube.secret("app") == before
    kube.patch("Secret", "app", {"data": encoded({"password": "by hand"})})
    operate.converges(MODULE, name="app", fields=derived_fields())
    assert_consistent(kube.secret("app"))
    assert (kube.secret("app")["password"], kube.secret("app")["old"]) == ("by hand", before["password"])


def test_a_derived_field_replaces_no_write_once_value_unasked(operate, kube):
    operate(MODULE, name="app", fields={"a": PASSWORD, "b": PASSWORD})
    before = kube.secret("app")
    operate.fails(MODULE, "higher rotation", name="app", fields={"a": PASSWORD, "b": {"format": "${a}"}})
    assert kube.secret("app") == before
    operate.converges(MODULE, name="app", fields={"a": PASSWORD, "b": {"format": "${a}", "rotation": 1}})
    assert kube.secret("app") == {"a": before["a"], "b": before["a"]}


def test_a_default_is_left_to_whoever_edits_it(operate, kube):
    fields = {"host": {"default": "first"}, "url": {"format": "db://${host}"}}
    assert operate.converges(MODULE, name="app", fields=fields).generated == []
    operate.only_reads(MODULE, name="app", fields={**fields, "host": {"default": "second"}})
    kube.patch("Secret", "app", {"data": {"host": ""}})
    operate.converges(MODULE, name="app", fields=fields)
    assert kube.secret("app") == {"host": "", "url": "db://"}


@pytest.mark.exhaustive
def test_racers_agree_on_every_value(kube):
    operate, previous = Tasks(run_operation, kube), None
    for rotation in 0, 1:
        task = {"name": "app", "fields": derived_fields(rotation), "reveal": True, "no_log": True}
        results = race(lambda _, task=task: operate(MODULE, **task))
        data = kube.secret("app")
        assert_consistent(data)
        assert [result.revealed for result in results] == [data] * 16
        assert (set(writes(results).values()), data["old"]) == ({1}, previous or data["password"])
        previous = data["password"]


def test_the_previous_value_is_the_one_that_a_rotation_really_replaces(operate, kube, proxy):
    operate(MODULE, name="app", fields=derived_fields())
    between = {}

    def rotate_first(request):
        if request.is_write and not between:
            Tasks(run_operation, kube)(MODULE, name="app", fields=derived_fields(1))
            between.update(kube.secret("app"))

    proxy.before = rotate_first
    operate(MODULE, name="app", fields=derived_fields(2), kubeconfig=proxy.kubeconfig)
    assert kube.secret("app")["old"] == between["password"] != kube.secret("app")["password"]


def test_a_rotation_whose_reply_is_lost_happens_once(operate, kube, proxy):
    operate(MODULE, name="app", fields=derived_fields())
    before = kube.secret("app")
    proxy.inject(Fault.RESET_AFTER, at=lambda request: request.is_write)
    assert operate(MODULE, name="app", fields=derived_fields(1), kubeconfig=proxy.kubeconfig).changed
    assert kube.secret("app")["old"] == before["password"]


def test_check_mode_reveals_placeholders_for_what_it_cannot_know(operate, kube):
    checking = {"name": "app", "reveal": True, "no_log": True, "check_mode": True}
    fields = {**derived_fields(), "user": {"default": "shop"}, "greeting": {"format": "hello ${user}"}}
    expected = {**dict.fromkeys(derived_fields(), UNKNOWN), "user": "shop", "greeting": "hello shop"}
    assert operate(MODULE, **checking, fields=fields).revealed == expected
    operate(MODULE, name="app", fields=derived_fields())
    revealed = operate(MODULE, **checking, fields=derived_fields(1)).revealed
    assert revealed == {**dict.fromkeys(derived_fields(), UNKNOWN), "old": kube.secret("app")["password"]}
    assert operate("agent_token", **checking).revealed == {"auth_token": UNKNOWN}
    assert operate("node_key_secret", **checking).revealed == {"0": UNKNOWN}


def test_without_bcrypt_only_htpasswd_is_lost(kube, monkeypatch):
    monkeypatch.setitem(sys.modules, "bcrypt", None)
    operate, fields = Tasks(run_operation, kube), derived_fields()
    operate.fails(MODULE, "fields.auth", "library (bcrypt)", name="app", fields=fields)
    del fields["auth"]
    assert operate(MODULE, name="app", fields=fields).changed


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"a": {"format": "${b}"}, "b": {"format": "hunter2${a}"}}, "in a cycle"),
        ({"a": {"format": "${a}"}}, "in a cycle"),
        ({"a": {"format": "${hunter2}"}}, "not in fields"),
        ({"a": {"format": "${pasword}"}, "password": PASSWORD}, "did you mean password?"),
        ({"a": {"format": "$hunter2"}}, "$$ for a dollar"),
        ({"a": {"format": "${hunter2"}}, "$$ for a dollar"),
        ({"a": {"format": "${b:hunter2}"}, "b": PASSWORD}, "url, json, base64"),
        ({"a": {"format": "${b}" * 2000}, "b": {"value": "hunter2" * 1000}}, "1 MiB"),
        ({"a": {"htpasswd_of": "b", "user": "u"}, "b": {"value": "hunter2" * 11}}, "at most 72 bytes"),
        ({"a": {"htpasswd_of": "b", "user": "u:hunter2"}, "b": PASSWORD}, "without a colon"),
        ({"a": {"htpasswd_of": "b"}, "b": PASSWORD}, "needs user"),
        ({"a": {"public_key_of": "b"}, "b": PASSWORD}, "must name a key"),
        ({"a": {"public_key_of": "b"}, "b": {"value": "hunter2"}}, "unencrypted private key"),
        ({"a": {"previous_of": "b"}, "b": {"format": "hunter2"}}, "previous_of must name"),
        ({"a": {"previous_of": "b", "rotation": 1}, "b": PASSWORD}, "no other setting"),
        ({"a": {"generate": "private_key", "algorithm": "rsa2048"}}, "did you mean rsa-2048?"),
        ({"a": {"formt": "hunter2"}}, "did you mean format?"),
        ({"a": {"from": "hunter2"}}, "from must be a mapping"),
        ({"a": {"from": {"name": "app"}}}, "this very Secret"),
    ],
)
def test_a_bad_field_is_refused_without_its_text(operate, kube, fields, cause):
    assert "hunter2" not in str(operate.fails(MODULE, cause, name="app", fields=fields))
    assert kube.secrets() == {}
