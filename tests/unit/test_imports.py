"""A job's heavy imports are paid only by those who use it."""

import subprocess
import sys

import pytest

from tests.support.ansible import REPOSITORY


def output_of(script):
    return subprocess.run([sys.executable, "-c", script], cwd=REPOSITORY, stdout=subprocess.PIPE, check=True).stdout


def loaded_by(module):
    return output_of(f"import sys, plugins.{module}; print(*sys.modules)").decode().split()


def test_the_list_of_jobs_loads_no_heavy_library():
    heavy = ("cryptography.x509", "cryptography.hazmat", "kubernetes")
    assert [name for name in loaded_by("module_utils._features.all_features") if name.startswith(heavy)] == []


@pytest.mark.parametrize(
    ("action", "is_needed"), [("kubeconfig_secret", True), ("node_ca_daemonset", True), ("generated_secret", False)]
)
def test_an_action_plugin_loads_what_its_workers_need(action, is_needed):
    # With cryptography 42, Ansible's own Vault code has loaded it already.
    by_ansible = output_of("import sys, ansible.plugins.action; print(*sys.modules)").decode().split()
    assert ("cryptography.x509" in loaded_by(f"action.{action}")) == (is_needed or "cryptography.x509" in by_ansible)


@pytest.mark.parametrize("feature", ["kubeconfig_secret", "node_ca_daemonset", "node_key_secret"])
def test_a_machine_without_cryptography_gets_the_usual_message(feature):
    script = f"""
import sys
sys.modules["cryptography"] = None
from plugins.modules.{feature} import FEATURE
from plugins.module_utils._run.execute import Mode, execute
params = FEATURE.operation.validate({{"name": "a", "namespace": "a"}}, is_partial=True)
print(execute(FEATURE.operation, params, Mode(environ={{}}))["msg"])
"""
    assert b"Failed to import the required Python library (cryptography)" in output_of(script)


@pytest.mark.parametrize("feature", ["certificate_authority", "generated_secret"])
def test_the_code_that_converges_a_large_feature_is_loaded_only_by_its_action_plugin(feature):
    converge = f"plugins.module_utils._features.{feature}.converge"
    assert converge not in loaded_by("action.check_items")
    assert converge in loaded_by(f"action.{feature}")
