"""Which of an imported release's values are encrypted."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils._features.charts.options import merged_values
from plugins.module_utils._status.release_values import split_values

IN_SECRETS = [b"from-a-secret", b"global:\n  hook: https://chat.example/T0123\n", b"1234"]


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
        {"user": "global"},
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
