"""Runs agent_token on the controller where it can."""

from __future__ import annotations

from ..module_utils._features.agent_token import FEATURE
from ..plugin_utils._feature_action import FeatureAction


class ActionModule(FeatureAction):
    feature = FEATURE
