"""A rotation never destroys the only copy of a value that someone else made."""

import pytest
import yaml

from tests.support.kube import encoded
from tests.support.objects import manifest
from tools.cluster.fault_proxy import Fault

MODULE = "generated_secret"
CONFIG, KEY, TOKEN = "scylla-manager-agent.yaml", "auth-token.yaml", "events-auth-token"


def password(rotation, **others):
    return {"name": "app", "fields": {"password": {"generate": "password", "rotation": rotation}, **others}}


def token(kube):
    return yaml.safe_load(kube.secret(TOKEN)[KEY])["auth_token"]


def test_a_hand_made_value_is_saved_before_it_is_rotated(run, kube):
    kube.put_secret("app", {"password": "made by hand", "other": "x"})
    result = run.converges(MODULE, **password(1))
    assert result.actions == {
        "Secret app-replaced": "created",
        "Secret app": "updated",
        "ConfigMap app-generated": "created",
    }
    assert ("app-replaced" in result.warning, "made by hand" in str(result)) == (True, False)
    assert kube.secret("app")["password"] != "made by hand"
    generated = kube.secret("app")["password"]
    assert not run.converges(MODULE, **password(2)).warning
    assert set(kube.secret("app-replaced").values()) == {"made by hand", generated}


def test_what_is_saved_is_never_overwritten(operate, kube):
    kube.put_secret("app", {"password": "first"})
    operate.converges(MODULE, **password(0, user={"value": "marks the Secret as ours"}))
    operate.converges(MODULE, name="app", fields={"password": {"value": "literal", "rotation": 1}})
    operate.converges(MODULE, **password(1))
    operate.converges(MODULE, **password(2))
    kube.patch("Secret", "app", {"data": encoded({"password": "hotfix"})})
    operate.converges(MODULE, **password(3))
    assert kube.secret("app-replaced") == {"password": "first", "password.2": "literal", "password.3": "hotfix"}
    overwriting = manifest("Secret", "app-replaced", stringData={"password": "x"})
    operate.fails("backing_resources", "write-once", manifests=[overwriting])


def test_nothing_is_rotated_if_the_value_cannot_be_saved(operate, kube, proxy):
    kube.put_secret("app", {"password": "made by hand"})
    proxy.inject(Fault.RESET_BEFORE, at=lambda request: request.method == "POST", times=None)
    operate.fails(MODULE, **password(1), kubeconfig=proxy.kubeconfig, retry_timeout=0)
    assert kube.secrets() == {"app": {"password": "made by hand"}}


def test_a_hand_made_token_is_saved_too(operate, kube):
    kube.put_secret(TOKEN, {KEY: "auth_token: theirs"})
    assert operate.converges("agent_token", name="events", rotation=1).rotated
    assert kube.secret(f"{TOKEN}-replaced") == {KEY: "auth_token: theirs"}


@pytest.mark.parametrize("rotations", [[1], [0, 1], [1, 2]], ids=str)
def test_dropping_the_config_keeps_the_token_until_the_number_rises(operate, kube, rotations):
    kube.put_secret("config", {CONFIG: "auth_token: mine"})
    for rotation in rotations:
        operate("agent_token", name="events", config_secret="config", rotation=rotation)
    assert (operate.converges("agent_token", name="events", rotation=rotation).rotated, token(kube)) == (False, "mine")
    assert operate.converges("agent_token", name="events", rotation=rotation + 1).rotated


def test_dropping_the_config_as_the_number_rises_rotates(operate, kube):
    kube.put_secret("config", {CONFIG: "auth_token: mine"})
    operate("agent_token", name="events", config_secret="config", rotation=1)
    assert operate.converges("agent_token", name="events", rotation=2).rotated


@pytest.mark.parametrize("maker", ["agent_token", "the operator"])
@pytest.mark.parametrize("fields", [None, {"password": {"generate": "password"}}])
def test_generated_secret_does_not_delete_an_agents_token(operate, kube, maker, fields):
    operate(maker, name="events") if maker == "agent_token" else kube.put_secret(TOKEN, {KEY: "auth_token: theirs"})
    operate.fails(MODULE, "agent_token", name=TOKEN, fields=fields, state="absent")
    assert token(kube)


def test_a_manifest_neither_overwrites_nor_deletes_a_configured_token(operate, kube):
    kube.put_secret("config", {CONFIG: "auth_token: mine"})
    operate("agent_token", name="events", config_secret="config")
    manifests = [manifest("Secret", TOKEN, stringData={KEY: "auth_token: other"})]
    operate.fails("backing_resources", "agent_token", manifests=manifests)
    assert operate("backing_resources", manifests=manifests, state="absent").actions == {f"Secret {TOKEN}": "kept"}
    assert token(kube) == "mine"


def test_each_rotation_saves_the_value_that_it_replaces(operate, kube):
    values = []
    for rotation in range(3):
        assert operate.converges(MODULE, **password(rotation, old={"previous_of": "password"})).warning == ""
        values.append(kube.secret("app")["password"])
    assert kube.secret("app-replaced") == {"password": values[0], "password.2": values[1]}


def test_a_generated_value_is_saved_when_a_given_one_takes_its_place(operate, kube):
    operate(MODULE, **password(0))
    generated = kube.secret("app")
    operate.converges(MODULE, name="app", fields={"password": {"value": "chosen", "rotation": 1}})
    assert kube.secret("app-replaced") == generated


def test_a_rotatable_value_is_not_saved(operate, kube):
    for rotation in range(3):
        fields = {"key": {"generate": "hex", "rotatable": True, "rotation": rotation}, "old": {"previous_of": "key"}}
        operate(MODULE, name="app", fields=fields)
    assert kube.secrets().keys() == {"app"}
