"""What passes between a task and its ordinary module, besides the options and the result that users see."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._client.view import Overlay
from .._failure import Failure
from .._libraries import needed
from .._objects.mask import Mask
from .._task.report import SECRETS
from .execute import Mode, Result

# The argument that holds a `Part`, as JSON.
PART = "_part"
_SEALED = "_sealed"


class Part(NamedTuple):
    """A module's own part of the run.

    At -vvv Ansible prints a module's raw output, so the whole result comes back sealed with `key`, for the controller
    to mask. The result of an `async` task never passes through its action plugin, so that has no key.
    """

    key: str | None = None
    # As `Batch.as_json` and `Overlay.as_json` give them. There is an overlay only where a later task needs it.
    batch: dict[str, Any] | None = None
    overlay: list[Any] | None = None
    # Without a key: the secret values that its arguments have, which it masks itself.
    hidden: Sequence[str] = ()

    def mode(self, *, check_mode: bool, diff: bool, no_log: bool) -> Mode:
        mode = Mode(check_mode, diff, no_log, is_masked_later=self.key is not None)
        mode.overlay.add_json(self.overlay or [[], []])
        mode.mask.add(self.hidden)
        return mode

    def sealed(self, perform: Callable[[], Result], mode: Mode) -> Result:
        """Return the result of `perform`, sealed with the credentials that it has seen and what it has predicted."""
        if self.key is None:
            return {name: value for name, value in perform().items() if name != SECRETS}
        try:
            fernet = self._fernet()
        except Failure as failure:
            return {"changed": False, "failed": True, "msg": str(failure)}
        result = perform()
        predicted = mode.overlay.as_json() if self.overlay is not None and result["changed"] else [[], []]
        content = json.dumps([result, list(mode.mask.values), predicted])
        return {"changed": result["changed"], _SEALED: fernet.encrypt(content.encode()).decode()}

    def unsealed(self, output: Result, overlay: Overlay, mask: Mask) -> Result:
        """Return the result as the operation gave it, and take the rest into the controller's `overlay` and `mask`."""
        if _SEALED not in output:
            return output
        result, credentials, predicted = json.loads(self._fernet().decrypt(str(output.pop(_SEALED))))
        overlay.add_json(predicted)
        mask.add(credentials)
        return {**output, **result}

    def _fernet(self) -> Any:
        with needed("cryptography", "to keep secrets out of the module's output"):
            from cryptography.fernet import Fernet
        return Fernet(self.key or "")
