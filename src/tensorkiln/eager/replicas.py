"""`tk.replicate`: split the inputs among devices, run once what all replicas share, and join the results."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from tensorkiln import errors
from tensorkiln.eager import scopes
from tensorkiln.eager.functions import TracedFunction
from tensorkiln.eager.located import Parallel
from tensorkiln.eager.parallel import ParallelDevice
from tensorkiln.eager.placement import Placement, located, run_on
from tensorkiln.eager.recording import convert, current_recorder
from tensorkiln.eager.structures import Nest, NestFunction, flatten, map_leaves
from tensorkiln.eager.tensors import Form, Operand, Tensor, misuse
from tensorkiln.model.model import Model, signature_of
from tensorkiln.model.signature import Signature
from tensorkiln.runtime.portable import Portable

Axis: TypeAlias = int | None
Axes: TypeAlias = "Axis | Sequence[Axes] | Mapping[str, Axes]"


def replicate(function: NestFunction, devices: Iterable[str], *, in_axes: Axes = 0, out_axes: Axes = 0) -> NestFunction:
    """A function that runs a function, a model or a signature on all the devices at once, each on a part of the inputs.

    Args:
        in_axes: The axis along which the inputs are split, or None to give them whole to every replica. A list has one
            for each parameter, and a dict has them by name, with 0 for those that it leaves out.
        out_axes: The axis along which the results are joined, or None to take the first replica's. A list or a dict
            has one for each item of the result.
    """
    return _Replicated(function, devices, in_axes, out_axes)


class _Replicated:
    def __init__(self, function: NestFunction, devices: Iterable[str], in_axes: Axes, out_axes: Axes) -> None:
        self._parallel, self._out_axes = ParallelDevice(devices), out_axes
        self._function: NestFunction = signature_of(function) if isinstance(function, Model) else function
        if not callable(function):
            raise misuse(f"tk.replicate takes a function, a model or a signature, not {type(function).__name__}")
        self._is_model = isinstance(self._function, Signature)
        if isinstance(self._function, Signature):
            self._names = list(self._function.inputs)
        else:
            self._function = traced = function if isinstance(function, TracedFunction) else TracedFunction(function)
            parameters = inspect.signature(traced.python_function).parameters.values()
            self._names = [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        self._in_axes = in_axes
        for axis in flatten((in_axes, out_axes))[0]:
            if not isinstance(axis, int | np.integer) or isinstance(axis, bool):
                raise misuse(f"an axis is a whole number or None, not {axis!r:.60}")

    def __call__(self, /, *args: Nest, **kwargs: Nest) -> Nest:
        if current_recorder():
            raise misuse("a replicated function cannot be traced; call it outside tk.function and tk.grad")
        labels = [*self._names[: len(args)], *(f"argument {at}" for at in range(len(self._names), len(args))), *kwargs]
        values = [*args, *kwargs.values()]
        inputs = list(zip(labels, self._axes_of(labels), values, strict=True))
        splitter = _Splitter(self._parallel, self._is_model)
        pieces = [splitter.split(*each) for each in inputs]
        with scopes.device(_Hoisting(self._parallel, splitter.count)):
            results = self._function(*pieces[: len(args)], **dict(zip(kwargs, pieces[len(args) :], strict=True)))
        gives_arrays = self._is_model and not any(isinstance(value, Operand) for value in values)
        return _join(results, self._out_axes, "the result", gives_arrays)

    def _axes_of(self, labels: Sequence[str]) -> list[Axes]:
        axes = self._in_axes
        if isinstance(axes, Mapping):
            if unknown := [name for name in axes if name not in (*self._names, *labels)]:
                raise misuse(f"in_axes names {unknown[0]!r}, but the inputs are {self._names}")
            return [axes.get(label, 0) for label in labels]
        if not isinstance(axes, list | tuple):
            return [axes] * len(labels)
        by_name = dict(zip(dict.fromkeys([*self._names, *labels]), axes, strict=False))
        if len(axes) > len(by_name) or not by_name.keys() >= set(labels):
            raise misuse(f"in_axes has {len(axes)} items, but the inputs are {labels}")
        return [by_name[label] for label in labels]


class _Splitter:
    """Parts differ by at most one row. With fewer rows than devices, some devices are left idle."""

    def __init__(self, parallel: ParallelDevice, is_model: bool) -> None:
        self._parallel, self._is_model = parallel, is_model
        self.count = len(parallel.components)
        self._first: tuple[str, int, int] | None = None  # the label, axis and size of the first input that was split

    def split(self, label: str, axis: Axes, value: Nest) -> Nest:
        if axis is None:
            return value
        if not isinstance(axis, int | np.integer):
            raise misuse(f"'{label}' takes one axis or None in in_axes, not {axis!r:.60}")
        if not self._is_model:  # as for tk.function, Python's other values are part of the trace
            if isinstance(value, list) and value and all(isinstance(x, int | float) for x in flatten(value)[0]):
                return self._leaf(label, axis, convert(value))
            is_tensor = Operand | np.ndarray | np.generic
            return map_leaves(lambda x: self._leaf(label, axis, convert(x)) if isinstance(x, is_tensor) else x, value)
        if isinstance(value, tuple) and any(isinstance(item, np.ndarray | list | Operand) for item in value):
            raise misuse(
                f"'{label}' cannot be split along axis {axis}: it is sparse or ragged, so give None as its axis"
            )
        return self._leaf(label, axis, _as_given(label, value))

    def _leaf(self, label: str, axis: int, tensor: Tensor) -> Parallel:
        array = tensor._array
        if not -array.ndim <= axis < array.ndim:
            raise misuse(
                f"'{label}' cannot be split along axis {axis}: its shape is {list(array.shape)}; "
                "with None in in_axes, every replica gets all of it"
            )
        size = array.shape[axis]
        other, its_axis, its_size = self._first = self._first or (label, axis, size)
        if size != its_size:
            raise misuse(
                f"'{label}' cannot be split along axis {axis}: its size there is {size}, "
                f"but that of '{other}' along axis {its_axis} is {its_size}"
            )
        self.count = max(1, min(self.count, size))
        (rows, extra), before = divmod(size, self.count), (slice(None),) * (axis % array.ndim)
        bounds = [at * rows + min(at, extra) for at in range(self.count + 1)]
        parts = [array[(*before, slice(*ends))] for ends in itertools.pairwise(bounds)]
        packed = [part if part.flags.c_contiguous and part.flags.aligned else part.copy() for part in parts]
        return Parallel([Tensor(part, tensor.dtype) for part in packed], self._parallel)


def _as_given(label: str, value: Nest) -> Tensor:
    """A model's input in whatever dtype it has. The model converts each part."""
    if isinstance(value, Operand):
        return convert(value)
    try:
        array = value if isinstance(value, np.ndarray) else np.array(value, object)
    except ValueError as problem:
        raise misuse(f"'{label}' cannot be made into an array: {problem}") from None
    return Tensor(array, array.dtype)


class _Hoisting(Placement):
    """Runs what the replicas share on the graph's own device, and then the rest on each of them."""

    def __init__(self, parallel: ParallelDevice, count: int) -> None:
        self._parallel, self._count = parallel, count

    def place(self, tensor: Tensor) -> Tensor:
        return tensor

    def launch(self, graph: Portable, operands: Sequence[Tensor], results: Sequence[Form]) -> list[Tensor]:
        varying = tuple(at for at, operand in enumerate(operands) if isinstance(operand, Parallel))
        prelude, replica = graph.hoisted(varying)
        if prelude:
            home = prelude.environment.jit.device
            shared = run_on(home, prelude, [x.components[0] if isinstance(x, Parallel) else x for x in operands])
            forms = [Form(value.type.dtype) for value in prelude.function.body.results]
            operands = [*operands, *located(shared, forms, home)]
        return self._parallel._launch(replica, operands, results, self._count)


def _join(results: Nest, axes: Axes, label: str, gives_arrays: bool) -> Nest:
    if isinstance(axes, Mapping):
        if not isinstance(results, Mapping) or not results.keys() >= axes.keys():
            raise misuse(f"out_axes names {list(axes)}, but {label} is {flatten(results)[1]}")
        return {key: _join(x, axes.get(key, 0), f"the result {key!r}", gives_arrays) for key, x in results.items()}
    if isinstance(axes, Sequence):
        if not isinstance(results, list | tuple) or len(results) != len(axes):
            raise misuse(f"out_axes has {len(axes)} items, but {label} is {flatten(results)[1]}")
        items = [_join(x, axes[at], f"the result {at}", gives_arrays) for at, x in enumerate(results)]
        return type(results)(*items) if hasattr(results, "_fields") else type(results)(items)
    leaves, structure = flatten(results)
    paths, depth_of_results = structure.paths(), 1 if isinstance(results, dict) else 0
    if gives_arrays and axes is not None and any(len(path) > depth_of_results for path in paths):
        raise misuse(f"{label} cannot be joined along axis {axes}: it is sparse or ragged", errors.UnimplementedError)
    tensors = [_joined(label, path, leaf, axes) for path, leaf in zip(paths, leaves, strict=True)]
    return structure.build([tensor._array for tensor in tensors] if gives_arrays else tensors)


def _joined(label: str, path: Sequence[object], tensor: Parallel, axis: Axis) -> Tensor:
    if axis is None:
        return tensor.components[0]
    arrays = [part._array for part in tensor.components]
    try:
        return Tensor(np.concatenate(arrays, axis), tensor.dtype)
    except ValueError:
        label += "".join(f"[{key!r}]" for key in path)
        shapes = ", ".join(str(list(array.shape)) for array in arrays)
        raise misuse(
            f"{label} cannot be joined along axis {axis}: its shapes are {shapes}; "
            "with None in out_axes, the first replica's is taken, which suits the result of tk.all_reduce"
        ) from None
