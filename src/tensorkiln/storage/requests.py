"""Requests to stores: several at once, for a bounded time, and remembered for a while."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import queue
import threading
import time
from collections.abc import Callable, MutableMapping, Sequence
from typing import TypeVar

from tensorkiln.system import extras

T = TypeVar("T")
R = TypeVar("R")
_MOST_AT_ONCE = 8
_MOST_REMEMBERED = 256

# When the pauses of the running `gather`'s requests end. The libraries' event loop inherits it with each request.
_pauses: contextvars.ContextVar[list[float]] = contextvars.ContextVar("pauses")


def allow_for_pause(seconds: float) -> None:
    """Tell `gather` that the store has answered, and that the request will be made again after this pause."""
    _pauses.get([]).append(time.monotonic() + seconds)


def gather(request: Callable[[T], R], items: Sequence[T], seconds: float, waits_for_retries: bool = True) -> list[R]:
    """The answer for each item. Raises the first failure, or `TimeoutError` if no answer comes for `seconds`.

    The libraries' own time-outs add up with their retries, and a trickle of bytes resets them. Unlike an executor's,
    these threads can be left behind, also at exit. With `waits_for_retries`, the time of retries comes on top.
    """
    waiting = collections.deque(enumerate(items))
    answers: dict[int, R] = {}
    finished: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()  # None for each answer
    pauses: list[float] = []

    def next_outcome() -> Exception | None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            with contextlib.suppress(queue.Empty):
                return finished.get(timeout=left)
            deadline = max(pauses) + seconds if pauses and waits_for_retries else deadline
        return TimeoutError()

    def work() -> None:
        _pauses.set(pauses)
        while True:
            try:
                position, item = waiting.popleft()
            except IndexError:
                return
            try:
                answers[position] = request(item)
                finished.put(None)
            except Exception as problem:
                finished.put(problem)

    for _ in items[:_MOST_AT_ONCE]:
        threading.Thread(target=work, name="tensorkiln request", daemon=True).start()
    try:
        for _ in items:
            if (failure := next_outcome()) is not None:
                raise failure
    finally:
        waiting.clear()
    return [answers[position] for position in range(len(items))]


def metadata_cache(seconds: float) -> MutableMapping[str, R]:
    """A mapping that forgets what is older than `seconds`, and the least recently used when full. It needs a lock."""
    extras.require("cachetools", "remote")
    import cachetools

    return cachetools.TTLCache(_MOST_REMEMBERED, seconds)
