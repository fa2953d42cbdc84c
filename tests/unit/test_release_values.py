"""Which of an imported release's values are encrypted."""

import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils._features.charts.options import merged_values
from plugins.module_utils._status.release_values import split_values

IN_SECRETS = [
    b"from-a-secret",
    b"global:\n  hook: https://chat.example/T0123\n",
    b"1234",
    b"word=k9Zq;",
    rb'{"a":"a\u0026b\u003c\"c\\d"}',
]


@pytest.mark.parametrize(
    "values",
    [
        {"auth": {"adminPassword": "x"}},
        {"api_token": 5},
        {"s3": {"secretKey": "x"}},
        {"credentials": {"anything": "x"}},
        {"env": [{"name": "DB_PASSWORD", "value": "x"}]},
        {"args": ["--requirepass", "x"]},
        {"args": ["--token=x"]},
        {"config": "[db]\npassword = x\n"},
        {"url": "postgres://shop:x@db/shop"},
        {"pem": "-----BEGIN EC PRIVATE KEY-----\nx"},
        {"word": "from-a-secret"},
        {"word": "ZnJvbS1hLXNlY3JldA=="},
        {"line": "say from-a-secret twice"},
        {"hook": "https://chat.example/T0123"},
        {"pin": 1234},
        {"word": 'a&b<"c\\d'},
        {"word": "k9Zq"},
        {"url": "postgres://app:pa/ss@db"},
        {"address": "app:x@tcp(db)/app"},
        {"url": "https://hooks.slack.com/services/x"},
        {"headers": {"Authorization": "Bearer x"}},
        {"extraEnv": "- name: DB_PASSWORD\n  value: x"},
        {"env": [{"key": "DB_PASSWORD", "value": "x"}]},
        {"jwt": {"key": "x"}},
        {"pem": base64.b64encode(b"-----BEGIN RSA PRIVATE KEY-----\nx").decode()},
        {"users": "admin:$apr1$x"},
        *({key: "x"} for key in ("existingPassword", "tokenKey", "accountKey", "OPENAI_KEY", "DB_PW", "DB_PASS_PROD")),
        *(
            {"text": text}
            for text in ("password = $abc", "run --password x", "requirepass x", "smtp_pass: x", "<password>x")
        ),
        {"basicAuthUsers": {"job": "x"}},
        {"slack_api_url": "https://chat.example/x"},
    ],
    ids=str,
)
def test_a_credential(values):
    assert split_values({**values, "replicas": 2}, IN_SECRETS) == ({"replicas": 2}, values)


@pytest.mark.parametrize(
    "values",
    [
        {"auth": {"existingSecret": "db", "secretName": "db", "passwordKey": "password", "password": ""}},
        {"imagePullSecrets": [{"name": "registry"}], "automountServiceAccountToken": True},
        {"user": "global", "args": ["--enable-ssl-passthrough"], "config": "token: {{ .Values.token }}"},
        {"tolerations": [{"key": "dedicated"}], "topologyKey": "zone"},
        {"env": [{"name": "LEVEL", "value": "debug"}], "url": "https://example.org/a@b"},
    ],
    ids=str,
)
def test_no_credential(values):
    assert split_values(values, IN_SECRETS) == (values, {})


KEYS = st.sampled_from(["a", "b", "password", "value", "secrets"])
VALUES = st.recursive(
    st.sampled_from([None, "", "x", 0, True, "from-a-secret"]),
    lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner),
)


@given(st.dictionaries(KEYS, VALUES))
def test_the_two_parts_merge_into_the_values_and_the_clear_one_has_no_value_of_a_secret(values):
    clear, secret = split_values(values, IN_SECRETS)
    assert merged_values(clear, secret) == values
    assert "from-a-secret" not in str(clear)
