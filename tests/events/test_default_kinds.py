"""The event source's list of kinds is kept by hand, and held to the jobs here."""

import pytest
import yaml

from plugins.module_utils._features.all_features import FEATURES
from tests.events.source import MODULE
from tests.support.ansible import REPOSITORY

EXAMPLE = yaml.safe_load((REPOSITORY / "examples/vars.yml").read_text())
# The user's own manifests, whose kinds the user lists.
LEFT_OUT = ("src", "manifests", "template_vars")
# What the example leaves to the controller, and what stands in for the manifests.
FILLED_IN = {"server": "api.example.org", "_script": "true", "manifests": []}


@pytest.mark.parametrize("feature", FEATURES, ids=lambda feature: feature.role)
def test_the_default_kinds_have_all_that_a_job_declares(feature):
    declared = set()
    for item in EXAMPLE[feature.items_variable]:
        arguments = {
            name: value for name, value in {**feature.role_defaults(item), **item}.items() if name not in LEFT_OUT
        }
        arguments.update((name, value) for name, value in FILLED_IN.items() if name in feature.operation.options)
        declared.update(
            ref.resource[:2] for ref in feature.spec(feature.operation.validate(arguments)).footprint().declares
        )
        declared.update([("v1", "Namespace")] if arguments.get("create_namespace") else [])
    assert declared
    assert declared <= {(each.get("api_version", "v1"), each["kind"]) for each in MODULE["DEFAULTS"]["kinds"]}
