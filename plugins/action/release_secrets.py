"""Runs release_secrets on the controller where it can."""

from __future__ import annotations

from ..module_utils._backup.release_secrets import OPERATION
from ..plugin_utils._action import Result
from ..plugin_utils._kept_items import KeptItemsAction


class ActionModule(KeptItemsAction):
    operation = OPERATION

    def without_items(self, _roles: list[str], /) -> Result:
        """Connect to no cluster, since the teardown's items may all be for clusters of their own."""
        return {"changed": False}
