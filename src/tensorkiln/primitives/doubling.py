"""A scan written as a loop, for the targets that have no scan of their own."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import DType
from tensorkiln.primitives.core import PRIMITIVES, Tensor, Tensors, bind


def scan_by_doubling(x: Tensor, combine: str, axis: int, index_dtype: DType) -> Tensor:
    """Each step doubles the number of elements that a result has combined, so `n` elements take log2(n) steps."""
    length = x.shape[axis]
    places, positions = p.iota(length, index_dtype), p.positions(x.shape, axis, index_dtype)

    def double(state: Tensors) -> Tensors:
        reach, partial = state
        earlier = bind(PRIMITIVES["gather"], partial, places - reach, axis=axis)
        combined = bind(PRIMITIVES[combine], earlier, partial)
        return [reach * 2, p.select(positions >= reach, combined, partial)]

    return p.while_loop(lambda state: state[0] < length, double, [p.constant(1, index_dtype), x])[1]
