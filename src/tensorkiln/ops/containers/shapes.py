"""The partly known shapes that lists declare for their elements."""

from __future__ import annotations

from typing import TypeAlias, TypeGuard

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.sizes import Dim
from tensorkiln.primitives.shaping import simpler

PartialShape: TypeAlias = "tuple[Dim | None, ...] | None"


def partial_shape(tensor: p.Tensor) -> PartialShape:
    """TensorFlow's encoding: -1 is an unknown size in a vector, and an unknown rank as a scalar."""
    p.require(tensor.rank <= 1, "an element shape must be a scalar or a vector, not of shape {}", tensor.shape)
    dims = p.sizes_of(tensor)
    if not tensor.rank:
        p.require(sizes.equal(dims[0], -1), "the only valid scalar element shape is -1, not {}", dims[0])
        return None
    for dim in dims:
        p.require(dim >= -1, "the element shape {} has a negative size", dims)
    return tuple(dim if p.decide(dim >= 0) else None for dim in dims)


def is_full(shape: PartialShape) -> TypeGuard[p.Dims]:
    return shape is not None and None not in shape


def admits(declared: PartialShape, shape: p.Dims) -> bool:
    """Whether a shape is known to agree with a description."""
    if declared is None or declared == shape:
        return True
    return len(declared) == len(shape) and all(a is None or a == b for a, b in zip(declared, shape, strict=True))


def full(shape: PartialShape) -> p.Dims:
    if not is_full(shape):
        raise errors.InvalidArgumentError(f"no element is set, and the element shape {_shown(shape)} is not complete")
    return shape


def merged(a: PartialShape, b: PartialShape) -> PartialShape:
    """What two descriptions of one shape say together. Requires that they agree."""
    if a is None or b is None or a == b:
        return b if a is None else a
    known = [sizes.equal(x, y) for x, y in zip(a, b, strict=False) if x is not None and y is not None]
    for fact in [len(a) == len(b), *known]:
        p.require(fact, "the element shapes {} and {} are incompatible", _marked(a), _marked(b))
    return tuple(y if x is None else x if y is None else simpler(x, y) for x, y in zip(a, b, strict=True))


def common(a: PartialShape, b: PartialShape) -> PartialShape:
    """What is known of a shape that is one of two."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b, strict=True))


def _marked(shape: tuple[Dim | None, ...]) -> list[Dim | str]:
    return ["?" if dim is None else dim for dim in shape]


def _shown(shape: PartialShape) -> str:
    return "<unknown>" if shape is None else f"[{','.join(map(str, _marked(shape)))}]"
