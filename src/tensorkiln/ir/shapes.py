"""Shapes as a model declares them, and row-major indices into shapes whose sizes may be symbolic."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from tensorkiln.ir.sizes import Dim, floor_div, floor_mod, product

# A declared shape. An open size is None, and so is the whole shape if its rank is open.
Shape: TypeAlias = tuple[int | None, ...] | None
# The shape of an array.
FixedShape: TypeAlias = tuple[int, ...]


def fits(shape: Shape, declared: Shape) -> bool:
    """Whether the two could be the shape of one tensor."""
    if shape is None or declared is None:
        return True
    return len(shape) == len(declared) and all(a == b or None in (a, b) for a, b in zip(shape, declared, strict=True))


def common_shape(a: Shape, b: Shape) -> Shape:
    """What is known of a tensor that may have either shape."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b, strict=True))


def known_sizes(shape: Iterable[object] | None) -> Shape:
    """The shape of a value of the IR, with None for each size that is not a number."""
    return None if shape is None else tuple(size if isinstance(size, int) else None for size in shape)


def show_shape(shape: Shape) -> str:
    """A shape as messages show it, such as `[?,3]`."""
    return "any" if shape is None else f"[{','.join('?' if size is None else str(size) for size in shape)}]"


def unflatten(index: Dim, shape: Sequence[Dim]) -> list[Dim]:
    """The index of the element at a row-major position."""
    digits = []
    for size in reversed(shape[1:]):
        digits.append(floor_mod(index, size))
        index = floor_div(index, size)
    return [index, *reversed(digits)] if shape else []


def flatten(index: Sequence[Dim], shape: Sequence[Dim]) -> Dim:
    """The row-major position of the element at an index."""
    position: Dim = 0
    for digit, size in zip(index, shape, strict=True):
        position = position * size + digit
    return position


def matching_runs(shape: Sequence[Dim], other: Sequence[Dim]) -> Iterator[tuple[slice, slice]]:
    """Cut two shapes with equally many elements into the shortest runs of axes whose products are equal.

    A reshape from one to the other moves elements only within each pair of runs.
    """
    i = j = 0
    while i < len(shape) or j < len(other):
        ends = sorted(itertools.product(range(i + 1, len(shape) + 1), range(j + 1, len(other) + 1)), key=sum)
        equal_runs = ((m, n) for m, n in ends if product(shape[i:m]) == product(other[j:n]) != 0)
        m, n = next(equal_runs, (len(shape), len(other)))
        yield slice(i, m), slice(j, n)
        i, j = m, n


def same_axis(shape: Sequence[Dim], axis: int, other: Sequence[Dim]) -> int | None:
    """Where a reshape to `other` puts an axis, if it neither splits it nor merges it with another."""
    before = product(shape[:axis])
    return next((at for at, size in enumerate(other) if size == shape[axis] and product(other[:at]) == before), None)
