import re

import pytest
import yaml

from tests.support.kube import encoded, rule

MODULE = "agent_token"
CONFIG, KEY, NAME = "scylla-manager-agent.yaml", "auth-token.yaml", "events-auth-token"


def token(kube):
    return yaml.safe_load(kube.secret(NAME)[KEY])["auth_token"]


def test_generates_a_token_once(run, kube):
    result = run.converges(MODULE, name="events")
    assert re.fullmatch(r"auth_token: [a-z0-9]{128}\n", kube.secret(NAME)[KEY])
    assert (result.source, result.rotated) == ("generated", False)
    assert result.condition("AgentTokenControllerProgressing") == ("True", "Progressing")

    again = run(MODULE, name="events", reveal=True, no_log=True)
    assert (again.source, again.checksum, again.revealed) == ("existing", result.checksum, {"auth_token": token(kube)})
    assert again.condition("AgentTokenControllerProgressing") == ("False", "AsExpected")
    assert again.condition("AgentTokenControllerDegraded") == ("False", "AsExpected")


def test_check_mode_has_no_checksum_for_a_token_that_it_would_generate(operate):
    assert operate(MODULE, name="events", check_mode=True).checksum is None


def test_the_configured_token_wins_and_stays_when_the_config_is_emptied(run, kube):
    run(MODULE, name="events")
    kube.put_secret("config", {CONFIG: "s3: {}\nauth_token: mine\n"})
    assert run.converges(MODULE, name="events", config_secret="config").source == "config"
    kube.patch("Secret", "config", {"data": encoded({CONFIG: "auth_token: ''"})})
    assert (run(MODULE, name="events", config_secret="config").source, token(kube)) == ("existing", "mine")


@pytest.mark.parametrize("text", ["007", "yes", "1e3", "0x1F", "y", "12:30", "1" * 40, "2001-01-01", "{{ 6 * 7 }}x"])
def test_a_token_stays_text(operate, kube, text):
    kube.put_secret("config", {CONFIG: f"auth_token: {repr(text) if '{' in text else text}\n"})
    operate(MODULE, name="events", config_secret="config")
    assert re.fullmatch(f"auth_token: ['\"]{re.escape(text)}['\"]\n", kube.secret(NAME)[KEY])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (None, ["does not exist"]),
        ({KEY: "auth_token: other"}, [f"no key {CONFIG}", f"its keys are: {KEY}"]),
        ({CONFIG: "auth_token: [a, b]"}, ["not text"]),
        ({CONFIG: "auth_token: a\nauth_token: b"}, ["twice"]),
        ({CONFIG: "auth_token: |\n  a\n"}, ["line break"]),
        ({CONFIG: "auth_token: 'a"}, ["not valid YAML"]),
    ],
)
def test_a_broken_config_fails_after_the_agent_is_secured(operate, kube, data, words):
    if data:
        kube.put_secret("config", data)
    first = operate.fails(MODULE, "config", *words, name="events", config_secret="config")
    generated = token(kube)
    second = operate.fails(MODULE, *words, name="events", config_secret="config", rotation=5)
    assert (first.changed, second.changed, token(kube)) == (True, False, generated)
    assert first.condition("AgentTokenControllerDegraded") == ("True", "Error")


def test_a_config_that_may_not_be_read_fails_after_the_agent_is_secured(run, kube):
    user = kube.user_with([rule("secrets", "create"), rule("secrets", "get", resourceNames=[NAME])])
    run.fails(MODULE, "forbidden", name="events", config_secret="config", kubeconfig=user)
    assert token(kube)


def test_a_token_seeded_by_hand_stays(run, kube):
    data = {KEY: "# ours\nauth_token: 007", "other": "x"}
    kube.put_secret(NAME, data)
    assert (run.converges(MODULE, name="events").source, kube.secret(NAME)) == ("existing", data)
    run.fails(MODULE, "also holds other", name="events", state="absent")


@pytest.mark.parametrize("data", [{"token": "abc"}, {KEY: "auth_token: [a"}, {KEY: "just text"}])
def test_an_unreadable_token_secret_is_never_replaced(operate, kube, data):
    kube.put_secret(NAME, data)
    operate.fails(MODULE, NAME, "left as it is", name="events", rotation=3)
    assert kube.secret(NAME) == data


@pytest.mark.parametrize("text", ["", "auth_token:", "auth_token: ~", 'auth_token: ""'])
def test_an_empty_token_is_filled(operate, kube, text):
    kube.put_secret(NAME, {KEY: text})
    assert (operate.converges(MODULE, name="events").source, len(token(kube))) == ("generated", 128)


def test_a_configured_token_is_not_rotated(operate, kube):
    kube.put_secret("config", {CONFIG: "auth_token: mine"})
    operate(MODULE, name="events", config_secret="config")
    assert not operate.only_reads(MODULE, name="events", config_secret="config", rotation=1).rotated


def test_absent_removes_the_secret(run, kube):
    run(MODULE, name="events", secret_name="other")
    assert run.converges(MODULE, name="events", secret_name="other", state="absent").actions == {
        "Secret other": "deleted"
    }
    assert kube.secrets() == {}
