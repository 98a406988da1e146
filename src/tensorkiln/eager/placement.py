"""Where graphs run inside a `tk.device` block. `PLACEMENT` holds the choice of the innermost one."""

from __future__ import annotations

import abc
import contextvars
import functools
from collections.abc import Sequence

import numpy as np

from tensorkiln.eager.located import Content, Located, Parallel, Pending, content_on
from tensorkiln.eager.tensors import Form, Tensor
from tensorkiln.jit.cpu import CPU
from tensorkiln.jit.device import Buffer, keeping_results
from tensorkiln.model.inputs import Converter
from tensorkiln.runtime.devices import Device
from tensorkiln.runtime.portable import Portable
from tensorkiln.runtime.queues import ErrorCallback, enqueue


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
        """Run a graph, or start to. `results` has what is known of its results beforehand."""

    @abc.abstractmethod
    def place(self, tensor: Tensor) -> Tensor:
        """A tensor that was just made in the block, as it lives on this placement."""

    def run(
        self,
        graph: Portable,
        operands: Sequence[Tensor | np.ndarray],
        results: Sequence[Form] | None = None,
        variables: Sequence[object] = (),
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

    def call_model(self, graph: Portable, converters: Sequence[Converter], values: Sequence[object]) -> list[Tensor]:
        return self.run(graph, list(map(fitted, converters, values)))


PLACEMENT: contextvars.ContextVar[Placement | None] = contextvars.ContextVar("placement", default=None)


def placement_for(home: Device) -> Placement | None:
    """For a call with tensors of a model that was loaded on `home`: that of the block, or else its own device."""
    return PLACEMENT.get() or (None if home is CPU else Immediate(home))


def fitted(converter: Converter, value: object) -> Tensor | np.ndarray:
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


def run_on(device: Device, graph: Portable, operands: Sequence[Tensor]) -> Sequence[Content]:
    """The contents of the results. They stay where they are computed, unless the host has a part in the graph."""
    plan, destinations = graph.plan(device), graph.destinations(device)
    if destinations is None:
        return plan.run([operand._array for operand in operands])
    contents = [where and content_on(where, x) for where, x in zip(destinations, operands, strict=True)]
    with keeping_results(True):
        return plan.run(contents)


def located(contents: Sequence[Content], forms: Sequence[Form], device: Device) -> list[Tensor]:
    pairs = zip(contents, forms, strict=True)
    return [Located(x, form.dtype, x.device if isinstance(x, Buffer) else device) for x, form in pairs]


class Immediate(Placement):
    """Runs graphs on one device, and waits for them."""

    device: Device

    def __init__(self, device: Device) -> None:
        self.device = device

    def launch(self, graph: Portable, operands: Sequence[Tensor], results: Sequence[Form]) -> list[Tensor]:
        return located(run_on(self.device, graph, operands), results, self.device)

    def place(self, tensor: Tensor) -> Tensor:
        return Located(tensor._array, tensor.dtype, self.device)


class Queued(Immediate):
    """Hands graphs to a device's thread, and gives tensors that are still to be computed."""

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
