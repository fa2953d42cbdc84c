"""Hands the last task's result to the test, and fetches the next task from it."""

import json
import socket

from ansible.module_utils.common.json import get_encoder
from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rw") as stream:
            connection.connect("\0" + self._task.args["address"])
            print(json.dumps(self._task.args["result"], cls=get_encoder("tagless")), file=stream, flush=True)
            return json.loads(stream.readline())
