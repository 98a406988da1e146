"""Requests to stores: several at once, for a bounded time, and remembered for a while."""

from __future__ import annotations

import collections
import queue
import threading
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any, TypeVar

from tensorkiln import extras

T = TypeVar("T")
R = TypeVar("R")
_MOST_AT_ONCE = 8
_MOST_REMEMBERED = 256


def gather(request: Callable[[T], R], items: Sequence[T], seconds: float) -> list[R]:
    """The answer for each item. Raises the first failure, or `TimeoutError` if no answer comes for `seconds`.

    The libraries' own time-outs add up with their retries, and a trickle of bytes resets them. Unlike an executor's,
    these threads can be left behind, also at exit.
    """
    waiting = collections.deque(enumerate(items))
    finished: queue.SimpleQueue[tuple[int, Any, Exception | None]] = queue.SimpleQueue()

    def work() -> None:
        while True:
            try:
                position, item = waiting.popleft()
            except IndexError:
                return
            try:
                finished.put((position, request(item), None))
            except Exception as problem:
                finished.put((position, None, problem))

    for _ in items[:_MOST_AT_ONCE]:
        threading.Thread(target=work, name="tensorkiln request", daemon=True).start()
    answers: dict[int, R] = {}
    try:
        for _ in items:
            position, answers[position], problem = finished.get(timeout=seconds)
            if problem:
                raise problem
    except queue.Empty:
        raise TimeoutError from None
    finally:
        waiting.clear()
    return [answers[position] for position in range(len(items))]


def metadata_cache(seconds: float) -> MutableMapping[Any, Any]:
    """Forgets what is older than `seconds`, and the least recently used when it is full. It needs a lock."""
    extras.require("cachetools", "remote")
    import cachetools

    return cachetools.TTLCache(_MOST_REMEMBERED, seconds)
