"""Room for the compiler's recursion, on a caller's thread whose stack may be as small as 128 KiB.

LLVM alone takes half of that, and nested control flow or sizes take more with each level.
"""

from __future__ import annotations

import contextlib
import contextvars
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

from tensorkiln.system import forks

T = TypeVar("T")
_STACK_BYTES = 8 << 20  # what a main thread usually has
_EXTRA_FRAMES = 2000  # control flow may be nested 100 deep, and tracing takes over a dozen frames for each level
_changing = forks.Lock()


def with_ample_stack(work: Callable[[], T]) -> T:
    """Call `work` on a large stack. That may be another thread's, so `work` must take no lock that the caller holds."""
    with _deeper_recursion():
        return _on_large_stack(work)


@contextlib.contextmanager
def _deeper_recursion() -> Iterator[None]:
    """Python has one limit for all threads, so each compilation adds its share, and takes it back."""
    with _changing:
        sys.setrecursionlimit(sys.getrecursionlimit() + _EXTRA_FRAMES)
    try:
        yield
    finally:
        with _changing:
            sys.setrecursionlimit(sys.getrecursionlimit() - _EXTRA_FRAMES)


def _on_large_stack(work: Callable[[], T]) -> T:
    if threading.current_thread() is threading.main_thread():  # it has room, and must stay open to Ctrl-C
        return work()
    from concurrent.futures import Future

    outcome, context = Future[T](), contextvars.copy_context()

    def run() -> None:
        try:
            outcome.set_result(context.run(work))
        except BaseException as problem:
            outcome.set_exception(problem)

    thread = threading.Thread(target=run, name="tensorkiln deep stack")
    if not _start_with_ample_stack(thread):
        return work()
    thread.join()
    return outcome.result()


def _start_with_ample_stack(thread: threading.Thread) -> bool:
    """False if no thread can be had, as while the interpreter shuts down."""
    with _changing:
        usual = threading.stack_size(_STACK_BYTES)  # Python has only this one setting for all new threads
        try:
            thread.start()
        except RuntimeError:
            return False
        finally:
            threading.stack_size(usual)
    return True
