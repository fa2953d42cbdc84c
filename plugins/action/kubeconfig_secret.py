"""Runs kubeconfig_secret on the controller where it can."""

from __future__ import annotations

from ..module_utils._features.kubeconfig_secret.feature import FEATURE
from ..module_utils._input.failure import deferring_import_error
from ..module_utils._write.context import Params
from ..plugin_utils._action import OperationAction
from ..plugin_utils._feature_action import FeatureAction

# Ansible loads this file before it forks, so its workers need not each import this.
with deferring_import_error("cryptography"):
    import cryptography.x509  # noqa: F401


class ActionModule(FeatureAction):
    feature = FEATURE

    @staticmethod
    def complete_arguments(action: OperationAction, arguments: Params) -> Params:
        return action.with_anchored_connection(arguments, "service_account")
