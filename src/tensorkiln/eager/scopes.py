"""`with tk.device(...)`, and what it means to run something inside it."""

from __future__ import annotations

import abc
import contextlib
import functools
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tensorkiln import errors
from tensorkiln.eager.located import Located, Parallel, Pending, content_on
from tensorkiln.eager.recording import current_recorder
from tensorkiln.eager.tensors import Form, Tensor, misuse
from tensorkiln.frontend.context import OPEN_PLACEMENTS, PLACEMENT
from tensorkiln.frontend.inputs import Converter
from tensorkiln.jit.cpu import CPU
from tensorkiln.jit.device import Buffer, keeping_results
from tensorkiln.ops.placement import VIRTUAL_DEVICE
from tensorkiln.runtime.devices import Device, find_device
from tensorkiln.runtime.portable import Portable
from tensorkiln.runtime.queues import ErrorCallback, enqueue

if TYPE_CHECKING:
    from tensorkiln.eager.parallel import ParallelDevice

PARALLEL_DEVICES: weakref.WeakValueDictionary[str, ParallelDevice] = weakref.WeakValueDictionary()  # by name


@contextlib.contextmanager
def device(
    name: str | ParallelDevice | None, *, asynchronous: bool = False, on_error: ErrorCallback | None = None
) -> Iterator[None]:
    """Run the ops, functions and models of a `with` block on a device. In a trace, its ops are recorded for that one.

    Args:
        name: Such as `CPU:1` or `GPU:0`, or a `ParallelDevice`. None cancels the blocks around this one.
        asynchronous: Queue the work on the device's thread. Reading a result waits for it, and so does `sync()`.
        on_error: Called on that thread with the error, when queued work fails.
    """
    if on_error is not None and not (asynchronous and callable(on_error)):
        raise errors.InvalidArgumentError("on_error takes a function, and needs asynchronous=True")
    name = PARALLEL_DEVICES.get(name, name) if isinstance(name, str) else name
    is_parallel, recorder = isinstance(name, Placement), current_recorder()
    target: Any = name
    if recorder and (asynchronous or is_parallel):
        raise misuse("a trace cannot hold an asynchronous or parallel block; put it around the call of the function")
    if recorder:
        outer, recorder.device = recorder.device, target if name in (None, VIRTUAL_DEVICE) else find_device(target).name
        try:
            yield
        finally:
            recorder.device = outer
        return
    if asynchronous and is_parallel:
        raise errors.UnimplementedError("a parallel device cannot be asynchronous")
    placement = target
    if asynchronous:
        placement = _Queued(find_device(target), on_error)
    elif name == VIRTUAL_DEVICE:
        placement = PLACEMENT.get()
    elif name is not None and not is_parallel:
        placement = _Immediate(find_device(target))
    token = PLACEMENT.set(placement)
    OPEN_PLACEMENTS.append(None)
    try:
        yield
    finally:
        OPEN_PLACEMENTS.pop()
        PLACEMENT.reset(token)


class Placement(abc.ABC):
    """A way to run graphs."""

    device: Device | None = None  # if there is just one
    is_asynchronous = False

    @property
    def gives_arrays(self) -> bool:
        """Whether a model that is given arrays returns arrays: its results must be ready, and in one place."""
        return self.device is not None and not self.is_asynchronous

    @abc.abstractmethod
    def launch(self, graph: Portable, operands: Sequence[Tensor], results: Sequence[Form]) -> list[Tensor]:
        """`results` says what is known of them beforehand."""

    @abc.abstractmethod
    def place(self, tensor: Tensor) -> Tensor:
        """A new constant, as it lives here."""

    def run(
        self, graph: Portable, operands: Sequence[Any], results: Sequence[Form] | None = None, variables: Any = None
    ) -> list[Tensor]:
        """An operand may also be an array. Once this returns, the caller may change it, and drop the `variables`."""
        arguments, forms = graph.function.body.arguments, (Form(x.type.dtype) for x in graph.function.body.results)
        tensors = [
            x if isinstance(x, Tensor) else Tensor(x.copy() if self.is_asynchronous else x, argument.type.dtype)
            for x, argument in zip(operands, arguments, strict=True)
        ]
        launched = self.launch(graph, tensors, list(forms) if results is None else results)
        if variables and self.is_asynchronous and self.device:
            enqueue(self.device, lambda: variables)  # which keeps them alive until the work has run
        return launched

    def call_model(self, graph: Portable, converters: Sequence[Converter], values: Sequence[Any]) -> Sequence[Any]:
        return self.run(graph, list(map(fitted, converters, values)))


def placement_for(home: Device) -> Placement | None:
    """For a call with tensors of a model that was loaded on `home`: that of the block, or else its own device."""
    return PLACEMENT.get() or (None if home is CPU else _Immediate(home))


def fitted(converter: Converter, value: Any) -> Any:
    """The value as an input that the converter accepts. A tensor that is one already stays where it is."""
    if isinstance(value, Parallel):
        parts = [fitted(converter, component) for component in value.components]
        return Parallel([x if isinstance(x, Tensor) else Tensor(x, x.dtype) for x in parts], value.owner)
    if not isinstance(value, Tensor):
        return converter(value)
    if value.dtype != converter.dtype or value.dtype.hasobject or value.shape is None:
        return converter(value._array)
    converter.check_shape(value.shape)
    return value


def run_on(device: Device, graph: Portable, operands: Sequence[Tensor]) -> Sequence[Any]:
    """The contents of the results. They stay where they are computed, unless the host has a part in the graph."""
    plan, destinations = graph.plan(device), graph.destinations(device)
    if destinations is None:
        return plan.run([operand._array for operand in operands])
    contents: list[Any] = [where and content_on(where, x) for where, x in zip(destinations, operands, strict=True)]
    with keeping_results(True):
        return plan.run(contents)


def located(contents: Sequence[Any], forms: Sequence[Form], device: Device) -> list[Tensor]:
    pairs = zip(contents, forms, strict=True)
    return [Located(x, form.dtype, x.device if isinstance(x, Buffer) else device) for x, form in pairs]


class _Immediate(Placement):
    device: Device

    def __init__(self, device: Device) -> None:
        self.device = device

    def launch(self, graph: Portable, operands: Sequence[Tensor], results: Sequence[Form]) -> list[Tensor]:
        return located(run_on(self.device, graph, operands), results, self.device)

    def place(self, tensor: Tensor) -> Tensor:
        return Located(tensor._array, tensor.dtype, self.device)


class _Queued(_Immediate):
    is_asynchronous = True

    def __init__(self, device: Device, on_error: ErrorCallback | None) -> None:
        super().__init__(device)
        self._on_error = on_error

    def launch(self, graph: Portable, operands: Sequence[Tensor], results: Sequence[Form]) -> list[Tensor]:
        work = functools.partial(run_on, self.device, graph, operands)
        inputs = [operand.job for operand in operands if isinstance(operand, Pending)]
        job = enqueue(self.device, work, inputs, graph.plan(self.device).writes_state, self._on_error)
        if graph.revokes_frozen_code():  # such code looks at no queue before it runs
            job.wait()
        return [Pending(job, at, form, self.device) for at, form in enumerate(results)]
