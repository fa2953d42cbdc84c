"""Runs certificate_authority on the controller where it can."""

from __future__ import annotations

# Ansible loads this file before it forks, so its workers need not each import the slow part.
from ..module_utils._features.certificate_authority import converge  # noqa: F401
from ..module_utils._features.certificate_authority.feature import FEATURE
from ..module_utils._write.context import Params
from ..plugin_utils._action import OperationAction
from ..plugin_utils._feature_action import FeatureAction


class ActionModule(FeatureAction):
    feature = FEATURE

    @staticmethod
    def complete_arguments(action: OperationAction, arguments: Params) -> Params:
        return action.with_anchored_connection(arguments, "issuer")
