"""What the fault proxy records, and what it can do to a request."""

from dataclasses import dataclass, field
from enum import Enum, auto
from urllib.parse import parse_qs, urlsplit


class Fault(Enum):
    RESET_BEFORE = auto()
    RESET_AFTER = auto()
    TOO_MANY_REQUESTS = auto()
    SERVER_ERROR = auto()
    SERVER_ERROR_AFTER = auto()
    UNAVAILABLE = auto()
    STALL = auto()
    STALL_AFTER = auto()
    CUT_OFF = auto()
    EXPIRED_PAGE = auto()

    @property
    def reaches_server(self) -> bool:
        return self in {Fault.RESET_AFTER, Fault.SERVER_ERROR_AFTER, Fault.STALL_AFTER, Fault.CUT_OFF}


@dataclass
class Request:
    """`status` and `response` are the API server's if it was asked, else the injected ones, else 0 and empty."""

    index: int
    method: str
    path: str
    headers: dict[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    fault: Fault | None = None
    status: int = 0
    response: bytes = field(default=b"", repr=False)

    @property
    def query(self) -> dict[str, list[str]]:
        return parse_qs(urlsplit(self.path).query)

    @property
    def is_write(self) -> bool:
        # A deletion can carry its options in the body.
        is_dry_run = "dryRun" in self.query or (self.method == "DELETE" and b'"dryRun"' in self.body)
        return self.method not in {"GET", "HEAD"} and not is_dry_run
