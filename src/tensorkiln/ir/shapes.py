"""Shapes as a model declares them. A warm start imports this module, so it needs no other."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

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
