"""`with tk.device(...)`."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator

from tensorkiln import errors
from tensorkiln.eager.placement import PLACEMENT, Immediate, Placement, Queued
from tensorkiln.eager.recording import current_recorder
from tensorkiln.eager.tensors import misuse
from tensorkiln.ir.attributes import VIRTUAL_DEVICE
from tensorkiln.runtime.devices import find_device
from tensorkiln.runtime.queues import ErrorCallback

PARALLEL_DEVICES: weakref.WeakValueDictionary[str, Placement] = weakref.WeakValueDictionary()  # by name


@contextlib.contextmanager
def device(
    name: str | Placement | None, *, asynchronous: bool = False, on_error: ErrorCallback | None = None
) -> Iterator[None]:
    """Run the ops, functions and models of a `with` block on a device. In a trace, its ops are recorded for that one.

    Args:
        name: Such as `CPU:1` or `GPU:0`, or a `ParallelDevice`. None cancels the blocks around this one.
        asynchronous: Queue the work on the device's thread. Reading a result waits for it, and so does `sync()`.
        on_error: Called on that thread with the error, when queued work fails.
    """
    if on_error is not None and not (asynchronous and callable(on_error)):
        raise errors.InvalidArgumentError("on_error takes a function, and needs asynchronous=True")
    place = PARALLEL_DEVICES.get(name, name) if isinstance(name, str) else name
    if recorder := current_recorder():
        if asynchronous or isinstance(place, Placement):
            raise misuse("a trace cannot hold an asynchronous or parallel block; put it around the function's call")
        outer, recorder.device = recorder.device, place if place in (None, VIRTUAL_DEVICE) else find_device(place).name
        try:
            yield
        finally:
            recorder.device = outer
        return
    token = PLACEMENT.set(_placement(place, asynchronous, on_error))
    try:
        yield
    finally:
        PLACEMENT.reset(token)


def _placement(place: str | Placement | None, asynchronous: bool, on_error: ErrorCallback | None) -> Placement | None:
    if isinstance(place, Placement):
        if asynchronous:
            raise errors.UnimplementedError("a parallel device cannot be asynchronous")
        return place
    if asynchronous:
        return Queued(find_device(place), on_error)
    if place == VIRTUAL_DEVICE:
        return PLACEMENT.get()
    return None if place is None else Immediate(find_device(place))
