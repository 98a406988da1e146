"""Every use of a private name of NumPy or of Python's library. None has a public equal, and each has a test."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Mapping

from numpy._core import _multiarray_umath  # type: ignore[attr-defined]


def numpy_c_api() -> object:
    """The capsule that holds NumPy's table of C functions. Every C extension reads it here, through `import_array`."""
    return _multiarray_umath._ARRAY_API


def numpy_cpu_features() -> Mapping[str, bool]:
    """What the processor has told NumPy. The public `show_config` gives only the groups that NumPy has code for."""
    return _multiarray_umath.__cpu_features__


def before_executors_stop(callback: Callable[[], None]) -> None:
    """Like `atexit.register`, but early enough to use the network: asyncio needs an executor to look up a host."""
    # Executors stop in a hook of this kind, and the one that is registered last runs first.
    import concurrent.futures.thread  # noqa: F401

    with contextlib.suppress(RuntimeError):  # Python is exiting already
        threading._register_atexit(callback)  # type: ignore[attr-defined]
