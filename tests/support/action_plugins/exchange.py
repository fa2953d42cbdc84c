"""Hands the last task's result to the test, and fetches the next task from it."""

import json
import socket

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rw") as stream:
            connection.connect("\0" + self._task.args["address"])
            print(json.dumps(self._task.args["result"]), file=stream, flush=True)
            return json.loads(stream.readline())
