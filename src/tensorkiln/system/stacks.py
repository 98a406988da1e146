"""Room for the compiler's recursion, on a caller's thread whose stack may be as small as 128 KiB.

LLVM alone takes half of that, and nested control flow or sizes take more with each level.
"""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from typing import TypeVar

from tensorkiln.system import forks

T = TypeVar("T")
_STACK_BYTES = 8 << 20  # what a main thread usually has
_starting = forks.Lock()


def with_ample_stack(work: Callable[[], T]) -> T:
    """Call `work` on a large stack. That may be another thread's, so `work` must take no lock that the caller holds."""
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
    with _starting:
        usual = threading.stack_size(_STACK_BYTES)  # Python has only this one setting for all new threads
        try:
            thread.start()
        except RuntimeError:
            return False
        finally:
            threading.stack_size(usual)
    return True
