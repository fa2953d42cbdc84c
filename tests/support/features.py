"""A first run and an update for each module, for the tests that put them all through the same trial."""

from typing import NamedTuple

from tests.support.objects import certificate_data, config_map, manifest
from tools.cluster.pki import Authority

_AUTHORITY = Authority("jobs")
_PASSWORD = {"generate": "password"}


class Job(NamedTuple):
    first: dict
    update: dict


SAMPLES = {
    "node_key_secret": Job({"name": "app"}, {"name": "app", "replicas": 2, "labels": {"new": "label"}}),
    "agent_token": Job({"name": "app"}, {"name": "app", "labels": {"new": "label"}}),
    "certificate_authority": Job(
        {"name": "app", "certificates": [{"name": "web", "services": ["web"]}]},
        {"name": "app", "certificates": [{"name": "web", "services": ["web", "www"]}], "labels": {"new": "label"}},
    ),
    "generated_secret": Job(
        {"name": "app", "fields": {"first": _PASSWORD}},
        {"name": "app", "fields": {"first": _PASSWORD, "second": _PASSWORD}},
    ),
    "kubeconfig_secret": Job(
        {"name": "app", "server": "api.example"}, {"name": "app", "server": "api.example", "format": "cluster_api"}
    ),
    "node_ca_daemonset": Job(
        {"registries": {"one.example": _AUTHORITY.cert_pem}}, {"registries": {"two.example": _AUTHORITY.cert_pem}}
    ),
    "backing_resources": Job(
        {
            "name": "app",
            "prune": True,
            "manifests": [config_map("fixed", {"a": "1"}, immutable=True), manifest("ServiceAccount", "old")],
        },
        {
            "name": "app",
            "prune": True,
            "manifests": [config_map("fixed", {"a": "2"}, immutable=True)],
            "recreate": True,
        },
    ),
}


def prepare_jobs(kube):
    kube.put_secret("app-app-operator-api", certificate_data(_AUTHORITY, days=90))


def derived_fields(rotation=0):
    """Return fields of generated_secret with each way to derive a value."""
    return {
        "url": {"format": "db://${password}"},
        "auth": {"htpasswd_of": "password", "user": "admin"},
        "old": {"previous_of": "password"},
        "password": {**_PASSWORD, "rotation": rotation},
        "pub": {"public_key_of": "key"},
        "key": {"generate": "private_key", "rotation": rotation},
    }
