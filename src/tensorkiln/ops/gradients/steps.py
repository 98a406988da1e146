"""What a tape records, and how a record is read backwards."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from tensorkiln import primitives as p
from tensorkiln.ir.graph import Location, symbols_in, with_sizes
from tensorkiln.ir.sizes import Dim, Symbol
from tensorkiln.ops.core.values import Active
from tensorkiln.primitives import Dims, Tensor, Tensors
from tensorkiln.primitives.core import current_interpreter


class Patch(NamedTuple):
    """A gradient that is zero outside a box. Added in place, it costs a loop the size of the box and no more."""

    update: Tensor
    starts: Dims


class Scattered(NamedTuple):
    """A gradient that is zero but for the `updates` at some indices."""

    updates: Tensor
    indices: Tensors


Term: TypeAlias = Tensor | Patch | Scattered
Cotangents: TypeAlias = Sequence[Tensor | None]


@dataclass
class View:
    """What the tensors and sizes of the forward pass are called in the region where the backward pass stands."""

    tensors: dict[Tensor, Tensor] = field(default_factory=dict)
    sizes: dict[Symbol, Dim] = field(default_factory=dict)

    def __call__(self, item: Any) -> Any:
        """A tensor, a size, or a tuple of such. Anything else stays as it is."""
        if isinstance(item, Tensor):
            return self.tensors.get(item, item)
        if type(item) is tuple:
            return tuple(map(self, item))
        return with_sizes(item, self.sizes) if self.sizes else item

    def zeros_like(self, tensor: Tensor) -> Tensor:
        return p.zeros(self(tensor.shape), tensor.dtype)

    def or_zeros(self, gradients: Cotangents, tensors: Tensors) -> list[Tensor]:
        """The gradients of `tensors`, with zeros in the place of None."""
        return [self.zeros_like(x) if g is None else g for x, g in zip(tensors, gradients, strict=True)]


@dataclass(eq=False)
class TapeStep:
    """`pull(view, cotangents of the outputs)` gives a term, or None, for each input.

    Of the forward pass it may use only the `saved` tensors, the sizes in `mentioned`, and its tensors' shapes.
    """

    inputs: Sequence[Active]
    outputs: Sequence[object]
    pull: Callable[[View, Cotangents], Sequence[Term | None]]
    saved: Tensors = ()
    mentioned: object = ()
    location: Location | None = None

    def symbols(self) -> set[Symbol]:
        tensors = [*self.inputs, *self.outputs, *self.saved]
        return symbols_in([self.mentioned, *(x.shape for x in tensors if isinstance(x, Tensor))])


def respelled(x: Tensor, shape: Dims) -> Tensor:
    """`x` with its sizes written as in `shape`, which is known to equal its own."""
    return p.slice(x, [0] * x.rank, shape)


def reached(steps: Sequence[TapeStep], seeds: Iterable[object]) -> set[Active]:
    """The tensors that a cotangent of the seeds can get to."""
    found = {seed for seed in seeds if isinstance(seed, Active)}
    for step in reversed(steps):
        if any(output in found for output in step.outputs if isinstance(output, Active)):
            found.update(step.inputs)
    return found


def pull_back(
    steps: Sequence[TapeStep], seeds: Iterable[tuple[object, Tensor | None]], wanted: Tensors, view: View
) -> list[Tensor | None]:
    """The gradients of `wanted`, given the cotangents of some tensors. None stands for zeros."""
    interpreter, terms = current_interpreter(), dict[Active, list[Term]]()

    def add(pairs: Iterable[tuple[object, Term | None]]) -> None:
        for tensor, term in pairs:
            if isinstance(tensor, Active) and term is not None:
                terms.setdefault(tensor, []).append(term)

    def take(tensor: object) -> Tensor | None:
        return _total(terms.pop(tensor), view(tensor.shape)) if isinstance(tensor, Active) and tensor in terms else None

    add(seeds)
    for step in reversed(steps):
        if interpreter.is_tracing:
            interpreter.location = step.location
        cotangents = list(map(take, step.outputs))
        if any(cotangent is not None for cotangent in cotangents):
            add(zip(step.inputs, step.pull(view, cotangents), strict=True))
    return list(map(take, wanted))


def _total(terms: list[Term], shape: Dims) -> Tensor:
    """The sum of the terms of one gradient. Patches and scattered updates are added in place."""
    dense = [respelled(term, shape) for term in terms if isinstance(term, Tensor)]
    patches = [term for term in terms if isinstance(term, Patch)]
    if (joined := _tiling(patches, shape)) is not None:
        dense, patches = [*dense, joined], []
    elif patches and not dense:
        update, starts = patches.pop()
        after = [size - start - count for size, start, count in zip(shape, starts, update.shape, strict=True)]
        dense = [respelled(p.pad(update, starts, after), shape)]
    scattered = [term for term in terms if isinstance(term, Scattered)]
    total = functools.reduce(p.add, dense) if dense else p.zeros(shape, scattered[0].updates.dtype)
    for update, starts in patches:
        total = p.update_slice(total, p.slice(total, starts, update.shape) + update, starts)
    for updates, indices in scattered:
        fitting = respelled(updates, (*indices[0].shape, *shape[len(indices) :]))
        total = p.scatter(total, fitting, *indices, combine="add")
    return total


def _tiling(patches: list[Patch], shape: Dims) -> Tensor | None:
    """The patches side by side, if they cover the shape along one axis, as the parts of a split do."""
    axes = {axis for patch in patches for axis, size in enumerate(patch.update.shape) if size != shape[axis]}
    if len(axes) != 1:
        return None
    (axis,) = axes
    at: Mapping[Dim, Tensor] = {patch.starts[axis]: patch.update for patch in patches}
    parts: list[Tensor] = []
    edge: Dim = 0
    for _ in patches:
        if edge not in at or at[edge].shape[axis] == 0:
            return None
        parts.append(at[edge])
        edge = edge + parts[-1].shape[axis]
    return p.concat(parts, axis) if edge == shape[axis] else None
