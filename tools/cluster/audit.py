"""The API server's audit log: its own record of what a client asked for."""

import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_LONGEST_REQUEST_SECONDS = 2


class AuditLog:
    def __init__(self, folder: Path, ignored_users: Iterable[str]) -> None:
        self._log_file = folder / "audit.log"
        self._log_file.write_bytes(b"")
        self._settled = 0
        policy_file = folder / "audit-policy.json"
        rules = [{"level": "None", "users": list(ignored_users)}, {"level": "Metadata"}]
        policy_file.write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}))
        self.flags = [
            f"--audit-policy-file={policy_file}",
            f"--audit-log-path={self._log_file}",
            "--audit-log-mode=blocking",
            "--audit-log-maxsize=1000000",  # Megabytes. In some versions 0 means 100, not "never rotate".
        ]

    def mark(self) -> int:
        """Return an offset that lies after the event of every request answered so far."""
        # The outcome can be logged after the client has its answer, but the arrival is always logged before.
        deadline = time.monotonic() + _LONGEST_REQUEST_SECONDS
        while True:
            events, end = self._read(self._settled)
            arrived = {event["auditID"] for event in events if event["stage"] == "RequestReceived"}
            answered = {event["auditID"] for event in events if event["stage"] != "RequestReceived"}
            if arrived <= answered or time.monotonic() > deadline:
                self._settled = end
                return end
            time.sleep(0.005)

    def events(self, since: int = 0) -> list[dict[str, Any]]:
        """Return one event for each request answered after the mark `since`."""
        self.mark()
        outcomes: dict[str, dict[str, Any]] = {}
        for event in self._read(since)[0]:
            ends_a_watch = event["verb"] == "watch" and event["stage"] == "ResponseComplete"
            if event["stage"] != "RequestReceived" and not ends_a_watch:
                outcomes.setdefault(event["auditID"], event)
        return list(outcomes.values())

    def _read(self, start: int) -> tuple[list[dict[str, Any]], int]:
        with self._log_file.open("rb") as log:
            log.seek(start)
            data = log.read()
        whole_lines = data[: data.rfind(b"\n") + 1]
        return [json.loads(line) for line in whole_lines.splitlines()], start + len(whole_lines)
