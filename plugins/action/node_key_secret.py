"""Runs node_key_secret on the controller where it can."""

from __future__ import annotations

from ..module_utils._features.node_key_secret.feature import FEATURE
from ..module_utils._input.failure import deferring_import_error
from ..plugin_utils._feature_action import FeatureAction

# Ansible loads this file before it forks, so its workers need not each import this.
with deferring_import_error("cryptography"):
    import cryptography.hazmat.primitives.asymmetric.ed25519  # noqa: F401


class ActionModule(FeatureAction):
    feature = FEATURE
