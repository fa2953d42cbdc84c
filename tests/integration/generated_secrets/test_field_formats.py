"""Encodings, bare hashes, pull secrets and hidden fields."""

import base64
import json
import re

import bcrypt
import pytest

from tests.support.backups import Backups
from tests.support.certificates import openssl
from tests.support.leaks import assert_no_leak
from tests.support.racing import race

MODULE = "generated_secret"
PASSWORD = {"generate": "password"}
HIDDEN = {"value": 'a "hidden" pass:word, é', "hidden": True}
PULL = {"docker_config_of": "password", "user": "robot", "registries": ["one.example:5000", "two.example/team"]}


@pytest.mark.parametrize(("algorithm", "label"), [("rsa-2048", "RSA"), ("ecdsa-p256", "EC")])
def test_a_traditional_key(operate, kube, algorithm, label):
    def fields(**more):
        return {"key": {"generate": "private_key", "algorithm": algorithm, **more}, "pub": {"public_key_of": "key"}}

    operate(MODULE, name="app", fields=fields())
    operate.only_reads(MODULE, name="app", fields=fields(encoding="traditional"))

    operate.converges(MODULE, name="app", fields=fields(encoding="traditional", rotation=1))

    data = kube.secret("app")
    assert data["key"].startswith(f"-----BEGIN {label} PRIVATE KEY-----")
    assert openssl("pkey", "-pubout", stdin=data["key"]) == data["pub"]


def test_a_new_password_has_each_class_that_fits(operate, kube):
    characters = "abcdefghijklmnopqrstuvwxyzA1!"
    fields = {
        f"{length}-{at}": {**PASSWORD, "length": length, "characters": characters}
        for length in (2, 4, 9)
        for at in range(30)
    }

    operate(MODULE, name="app", fields=fields)

    values = kube.secret("app").values()
    classes = {(len(each), sum(bool(re.search(kind, each)) for kind in ("[a-z]", "A", "1", "!"))) for each in values}
    assert classes == {(2, 2), (4, 4), (9, 4)}
    assert len({each.index("!") for each in values if len(each) == 4}) > 1


def test_a_bare_hash_and_a_pull_secret_of_a_hidden_password(run, kube):
    fields = {"password": HIDDEN, "hash": {"bcrypt_of": "password"}, ".dockerconfigjson": PULL}

    result = run.converges(MODULE, name="app", fields=fields)

    data, password = kube.secret("app"), HIDDEN["value"]
    login = {"username": "robot", "password": password, "auth": base64.b64encode(f"robot:{password}".encode()).decode()}
    assert (data.keys(), kube.get("Secret", "app")["type"]) == (
        {"hash", ".dockerconfigjson"},
        "kubernetes.io/dockerconfigjson",
    )
    assert json.loads(data[".dockerconfigjson"]) == {"auths": dict.fromkeys(PULL["registries"], login)}
    assert bcrypt.checkpw(password.encode(), data["hash"].encode())
    assert_no_leak(str(result), [password, login["auth"], data["hash"]])


def test_a_hidden_copy_is_followed_and_runs_agree_on_a_hidden_hash(operate, kube):
    fields = {
        "password": {"from": {"name": "source"}, "hidden": True},
        "hash": {"bcrypt_of": "password", "hidden": True},
        "config": {"format": '{"hash": "${hash:json}"}'},
    }
    operate(MODULE, name="source", fields={"password": PASSWORD})
    assert sum(each.changed for each in race(lambda _: operate(MODULE, name="app", fields=fields), 4)) == 1
    operate(MODULE, name="source", fields={"password": {**PASSWORD, "rotation": 1}})

    operate.converges(MODULE, name="app", fields=fields)

    (config,) = kube.secret("app").values()
    assert bcrypt.checkpw(kube.secret("source")["password"].encode(), json.loads(config)["hash"].encode())
    assert operate(MODULE, name="app", fields=fields, reveal=True, no_log=True).revealed == {"config": config}


def test_hiding_removes_only_what_followed_the_task(operate, kube):
    operate(MODULE, name="app", fields={"made": PASSWORD, "given": {"value": "a"}})
    made = kube.secret("app")["made"]

    operate.fails(MODULE, "keeps a generated value", name="app", fields={"made": HIDDEN, "other": {"value": "b"}})
    operate.converges(MODULE, name="app", fields={"given": HIDDEN, "other": {"value": "b"}})

    assert kube.secret("app") == {"made": made, "other": "b"}


@pytest.mark.parametrize(
    "more",
    [
        {"auth": {"bcrypt_of": "password"}},
        {"line": {"htpasswd_of": "password", "user": "u", "hidden": True}, "config": {"format": "${line} ${hash}"}},
        {"hash": {"htpasswd_of": "password", "user": 'CORP\\"bob"', "hidden": True}},
    ],
    ids=["beside another", "behind another", "escaped"],
)
def test_a_hidden_hash_is_found_again(operate, more):
    hidden = {"hash": {"bcrypt_of": "password", "hidden": True}, "config": {"format": '"${hash:json}"'}}
    fields = {"password": PASSWORD, **hidden, **more}
    operate(MODULE, name="app", fields=fields)
    operate.only_reads(MODULE, name="app", fields=fields)


def test_only_a_stored_pull_secret_sets_the_type(operate, kube):
    hidden = {".dockerconfigjson": {**PULL, "hidden": True}, "config": {"format": "${.dockerconfigjson:base64}"}}
    operate.converges(MODULE, name="app", fields={"password": PASSWORD, **hidden})
    assert kube.get("Secret", "app")["type"] == "Opaque"

    fields = {"password": PASSWORD, ".dockerconfigjson": PULL}
    assert not operate.fails(MODULE, "no image would be pulled", name="app", fields=fields).changed
    assert not operate.fails(MODULE, "no image would be pulled", name="new", type="a.example/b", fields=fields).changed


def test_a_copy_of_a_pull_secret_is_one_unless_it_names_another_type(operate, kube):
    operate(MODULE, name="pull", fields={"password": PASSWORD, ".dockerconfigjson": PULL})
    fields = {".dockerconfigjson": {"from": {"name": "pull"}}}
    operate.converges(MODULE, name="copy", fields=fields)
    assert kube.get("Secret", "copy")["type"] == "kubernetes.io/dockerconfigjson"

    operate.converges(MODULE, name="mounted", type="Opaque", fields=fields)
    operate.fails(MODULE, "no image would be pulled", "type: Opaque", name="mounted", fields=fields)


def test_they_survive_a_backup(operate, kube):
    key = {"generate": "private_key", "encoding": "traditional"}
    pull = {**PULL, "user": None, "user_key": "user"}
    fields = {
        "password": PASSWORD,
        "user": {"value": "me", "hidden": True},
        "key": key,
        "hash": {"bcrypt_of": "password"},
        ".dockerconfigjson": pull,
    }
    backups = Backups(kube)
    backups.items = {"generated_secrets": [{"name": "app", "namespace": kube.namespace, "fields": fields}]}
    backups.converge()
    before = kube.secrets()
    assert backups.save().warnings == []
    kube.delete("Secret", "app")

    backups.restore()

    operate(MODULE, name="app", fields=fields)
    assert kube.secrets() == before


def test_what_is_made_of_a_hidden_value_is_named_as_older(operate, kube):
    item = {"name": "app", "namespace": kube.namespace, "fields": {"password": HIDDEN, "config.json": PULL}}
    operate(MODULE, **item)

    listed = operate("list_secrets", namespace=None, generated_secrets=[item], rotate_before="2025-01-01").credentials

    assert [(each["key"], "made of password, and you supply it" in each["older"]) for each in listed] == [
        ("config.json", True)
    ]


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ({"generate": "private_key", "encoding": "pkcs1"}, "pkcs8 or traditional"),
        ({"generate": "private_key", "algorithm": "ed25519", "encoding": "traditional"}, "no traditional encoding"),
        ({"generate": "ssh_key", "encoding": "traditional"}, "goes only with"),
        ({**PASSWORD, "hidden": True}, "goes only with"),
        ({"value": "a", "hidden": True}, "all of fields are hidden"),
        ({"previous_of": "password"}, "cannot name a hidden field"),
        ({"format": "${hash:base64}"}, "do not hide it"),
        ({**PULL, "user_key": "password"}, "either user, or user_key"),
        ({**PULL, "user": None}, "either user, or user_key"),
        ({**PULL, "user": None, "user_key": "password"}, "without a colon"),
        ({**PULL, "registries": "one.example"}, "needs registries"),
        ({**PULL, "registries": ["one.example, two.example"]}, "needs registries"),
    ],
)
def test_bad_input(operate, kube, field, message):
    fields = {"password": HIDDEN, "hash": {"bcrypt_of": "password", "hidden": True}, "it": field}

    operate.fails(MODULE, message, name="app", fields=fields)

    assert kube.secrets() == {}
