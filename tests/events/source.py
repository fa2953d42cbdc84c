"""Runs the event source in the test's process, loaded as ansible-rulebook loads it."""

import asyncio
import runpy
import threading
from concurrent.futures import Future
from queue import SimpleQueue

from tests.support.ansible import REPOSITORY

MODULE = runpy.run_path(str(REPOSITORY / "extensions/eda/plugins/event_source/changes.py"))
MANAGED = {"labels": {"app.kubernetes.io/managed-by": "operatorless"}}
_PATIENCE = 60


class Source:
    def __init__(self, args):
        self._arrived = SimpleQueue()
        started = Future()

        async def run():
            started.set_result((asyncio.get_running_loop(), asyncio.current_task()))
            try:
                await MODULE["main"](self, args)
            except BaseException as error:
                self._arrived.put(error)

        self._thread = threading.Thread(target=asyncio.run, args=[run()], daemon=True)
        self._thread.start()
        self._loop, self._task = started.result()

    async def put(self, event):
        self._arrived.put(event)

    def event(self):
        """Return the next event, or raise what ended the source."""
        arrived = self._arrived.get(timeout=_PATIENCE)
        if isinstance(arrived, BaseException):
            raise arrived
        return arrived

    def changes_until(self, name):
        """Return each change as `name action`, up to the event that has `name`."""
        changes = []
        while not any(each["name"] == name for each in changes):
            changes += self.event()["changes"]
        return {f"{each['name']} {each['action']}" for each in changes}

    def stop(self):
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join(_PATIENCE)
        assert not self._thread.is_alive()
