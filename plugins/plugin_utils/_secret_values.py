"""The secret values that a host's tasks have come across so far. They stay in the controller's memory."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..module_utils._client import shared_memory
from ._run_state import Slot


@dataclass
class SecretValues:
    # What items have put into Secrets, or are going to.
    credentials: set[str] = field(default_factory=set)
    # What Vault has decrypted. It is taken apart only when something has to be masked.
    plaintexts: set[bytes] = field(default_factory=set)
    # Decrypting every variable takes time, so only the first task that has something to mask does that.
    has_read_variables: bool = False


def recall(host: str) -> SecretValues:
    start = shared_memory.get(("secret values", host))
    return SecretValues() if start is None else Slot(start).get()


def remember(host: str, values: SecretValues) -> None:
    if (start := shared_memory.get(("secret values", host))) is None:
        shared_memory.put(("secret values", host), Slot.holding(values).start)
    else:
        slot: Slot[SecretValues] = Slot(start)
        slot.put(values)
