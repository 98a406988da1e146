"""Lets one thread ask another to give up its work. Loops look for the request, both native ones and the executor's."""

from __future__ import annotations

import contextvars
import threading

from tensorkiln import errors

REQUEST: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("cancellation", default=None)


def check() -> None:
    """Raise `CancelledError` if the work of the current context has been asked to stop."""
    request = REQUEST.get()
    if request and request.is_set():
        raise errors.CancelledError("the work was cancelled")
