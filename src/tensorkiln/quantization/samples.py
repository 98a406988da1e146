"""Turn calibration data into calls of the model, or say what is wrong with it."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from tensorkiln import errors
from tensorkiln.formats.tensorflow.writing.contents import Method
from tensorkiln.formats.value_files import read_file
from tensorkiln.ir import dtypes
from tensorkiln.ir.shapes import fits, show_shape
from tensorkiln.model.inputs import Converter, TensorSpec

Sample: TypeAlias = dict[str, list[np.ndarray]]  # the tensors of each input
_MOST_KEPT_CALLS, _MOST_KEPT_BYTES = 256, 1 << 26


class Samples:
    """Calibration data as calls of the model, to be iterated once. `kept` then has a few, to measure errors on.

    `signatures` are the names of those for which the data has every input, and `unused` those of its other arrays.
    """

    def __init__(self, data: object, methods: Mapping[str, Method]) -> None:
        if isinstance(data, str | os.PathLike):
            data = read_file(data)
            data = data if isinstance(data, dict | np.ndarray) else {_only_input(methods): data}
        self._is_whole = isinstance(data, Mapping) or hasattr(data, "__array__")
        batches = [data] if self._is_whole else data
        if isinstance(batches, bytes) or not isinstance(batches, Iterable):
            raise errors.InvalidArgumentError(
                f"the calibration data is a {type(data).__name__}; give a .npz file, a dict of arrays, or batches"
            )
        batches = iter(batches)
        self._methods, self._specs = methods, dict[str, list[TensorSpec]]()
        first = self._named(next(batches, {}))
        self._batches = itertools.chain([first], map(self._named, batches))
        self.signatures = [name for name, method in methods.items() if self._admit(method, first)]
        if not self.signatures:
            self._refuse_names(first)
        self.unused = [name for name in first if name not in self._specs]
        self.kept: list[Sample] = []
        self.count = 0

    def __iter__(self) -> Iterator[Sample]:
        spacing, kept_bytes = 1, 0
        for call in self._calls():
            if self.count % spacing == 0:
                self.kept.append({key: [x.copy() for x in parts] for key, parts in call.items()})  # buffers get reused
                kept_bytes += _bytes_of(call)
            if len(self.kept) > _MOST_KEPT_CALLS or (kept_bytes > _MOST_KEPT_BYTES and len(self.kept) > 1):
                self.kept, spacing = self.kept[::2], 2 * spacing
                kept_bytes = sum(map(_bytes_of, self.kept))
            self.count += 1
            yield call

    def arguments(self, signature: str, call: Sample) -> list[np.ndarray]:
        method = self._methods[signature]
        inputs, defaults = method.signature.inputs, method.signature.defaults
        feeds = {inputs[key].tensors[0]: value for key, value in defaults.items()}
        for key in inputs.keys() & call.keys():
            feeds.update(zip(inputs[key].tensors, call[key], strict=True))
        return [feeds[tensor] for tensor in method.feeds]

    @contextlib.contextmanager
    def blaming(self, call: Sample) -> Iterator[None]:
        """Add the latest call to an error with which the model refuses it."""
        try:
            yield
        except (errors.InvalidArgumentError, errors.OutOfRangeError) as problem:
            shapes = ", ".join(f"'{key}' is {show_shape(parts[0].shape)}" for key, parts in call.items())
            raise type(problem)(
                f"the model fails on calibration call {self.count}, where {shapes}: {problem}"
            ) from None

    def _named(self, batch: object) -> dict[str, object]:
        """The values by input. One may also go by its tensor's name, and the only one by none."""
        if not isinstance(batch, Mapping):
            return {_only_input(self._methods): batch}
        ports = [port for method in self._methods.values() for port in method.signature.inputs.items()]
        keys = {name: key for key, info in ports for name in (info.tensors[0], info.tensors[0].removesuffix(":0"))}
        keys |= {key: key for key, _ in ports}
        named = {keys.get(str(name), str(name)): value for name, value in batch.items()}
        if len(named) < len(batch):
            raise errors.InvalidArgumentError(f"the calibration data has an input under two names: {_listed(batch)}")
        return named

    def _admit(self, method: Method, batch: Mapping[str, object]) -> bool:
        """Whether the batch has every input of a signature, in types that agree with those admitted before."""
        types = dict(zip(method.feeds, (value.type for value in method.function.body.arguments), strict=True))
        specs = {}
        for key, info in method.signature.inputs.items():
            if key in batch:
                parts: list[Any] = [types[tensor] for tensor in info.tensors]
                shapes = [info.shape if x.shape is None and info.kind == "dense" else x.shape for x in parts]
                specs[key] = [TensorSpec(s, dtypes.storage(x.dtype), key) for s, x in zip(shapes, parts, strict=True)]
        given = {
            tensor for key in (*specs, *method.signature.defaults) for tensor in method.signature.inputs[key].tensors
        }
        if not specs or not given >= set(method.feeds) or any(self._specs.get(k, x) != x for k, x in specs.items()):
            return False
        self._specs |= specs
        return True

    def _refuse_names(self, batch: Mapping[str, object]) -> NoReturn:
        signature = next(iter(self._methods.values())).signature
        inputs = self._specs or signature.inputs
        missing = [key for key in inputs if key not in batch and (self._specs or key not in signature.defaults)]
        unknown = [key for key in batch if key not in inputs]
        faults = [f"lacks the input {_listed(missing)}"] if missing else []
        if unknown:
            faults.append(f"has {_listed(unknown)}, which the model does not take")
        fault = " and ".join(faults) if batch else "is empty"
        raise errors.InvalidArgumentError(f"the calibration data {fault}; the inputs are {_listed(inputs)}")

    def _calls(self) -> Iterator[Sample]:
        for batch in self._batches:
            if not batch.keys() >= self._specs.keys():
                self._refuse_names(batch)
            try:
                call = {key: _converted(key, batch[key], specs) for key, specs in self._specs.items()}
                yield from self._split(call) if self._is_whole else [self._checked(call)]
            except errors.InvalidArgumentError as problem:
                place = "the calibration data" if self._is_whole else f"calibration batch {self.count + 1}"
                raise errors.InvalidArgumentError(f"in {place}, {problem}") from None

    def _checked(self, call: Sample) -> Sample:
        for key, specs in self._specs.items():
            for spec, array in zip(specs, call[key], strict=True):
                Converter(spec).check_shape(array.shape)
        return call

    def _split(self, whole: Sample) -> Iterator[Sample]:
        """A call for each sample, or for as many as a fixed batch size asks. A scalar is the same in every call."""
        pieces = {}
        for key, (spec, *others) in self._specs.items():
            if others:
                raise errors.InvalidArgumentError(
                    f"'{key}' has several tensors, so it must come in an iterable of batches"
                )
            pieces[key] = _pieces(whole[key][0], spec)
        counts = {key: len(each) for key, each in pieces.items() if whole[key][0].ndim}
        if len(set(counts.values())) > 1:
            listed = ", ".join(f"'{key}' has {len(whole[key][0])}" for key in counts)
            raise errors.InvalidArgumentError(f"the inputs differ in their numbers of samples: {listed}")
        for at in range(max(counts.values(), default=1)):
            yield {key: [each[at if key in counts else 0]] for key, each in pieces.items()}


def _pieces(array: np.ndarray, spec: TensorSpec) -> Sequence[np.ndarray]:
    """Each call's part of an array: some of its rows or, if it has an axis more than the input, one of its items."""
    declared = (None,) * array.ndim if spec.shape is None else spec.shape
    if not array.ndim and not declared:
        return [array]
    size = (declared[0] or 1) if declared else 1
    if declared and fits(array.shape, (None, *declared[1:])) and len(array) >= size:
        starts = (min(start, len(array) - size) for start in range(0, len(array), size))  # the last two may overlap
        return [array[start : start + size] for start in starts]
    if fits(array.shape, (None, *declared)):
        return [array[at, ...] for at in range(len(array))]
    raise errors.InvalidArgumentError(
        f"'{spec.name}' has the shape {show_shape(array.shape)}, but the model takes {show_shape(declared)}; "
        "give samples along the first axis"
    )


def _converted(key: str, value: object, specs: list[TensorSpec]) -> list[np.ndarray]:
    parts = [value] if len(specs) == 1 else value
    if not isinstance(parts, tuple | list) or len(parts) != len(specs):
        raise errors.InvalidArgumentError(f"'{key}' must be a tuple of its {len(specs)} tensors")
    arrays = [Converter(TensorSpec(None, spec.dtype, key))(part) for spec, part in zip(specs, parts, strict=True)]
    for array in arrays:
        if not array.size and len(arrays) == 1:
            raise errors.InvalidArgumentError(f"'{key}' is empty: its shape is {show_shape(array.shape)}")
        if not array.dtype.hasobject and not (finite := np.isfinite(array)).all():
            where = [int(index) for index in np.unravel_index(finite.argmin(), array.shape)]
            raise errors.InvalidArgumentError(f"'{key}' is not finite: it has {array[tuple(where)]} at {where}")
    return arrays


def _only_input(methods: Mapping[str, Method]) -> str:
    signature = next(iter(methods.values())).signature
    keys = [key for key in signature.inputs if key not in signature.defaults] or list(signature.inputs)
    if len(keys) != 1:
        raise errors.InvalidArgumentError(f"the calibration data must name its arrays; the inputs are {_listed(keys)}")
    return keys[0]


def _bytes_of(call: Sample) -> int:
    arrays = [array for parts in call.values() for array in parts]
    return sum(sum(map(len, array.flat)) if array.dtype.hasobject else array.nbytes for array in arrays)


def _listed(names: Iterable[object]) -> str:
    return ", ".join(f"'{name}'" for name in names) or "none"
