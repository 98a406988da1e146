"""Reductions with a function of the model's own, of one tensor or of several in step."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.graph import FunctionRef
from tensorkiln.ops.array.operands import require_rank
from tensorkiln.ops.core.context import Context
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.xla.computations import Computation
from tensorkiln.ops.xla.dimensions import other_axes
from tensorkiln.primitives import Tensor, Tensors


@tf_op("XlaVariadicReduce", "XlaVariadicReduceV2")
def variadic_reduce(
    inputs: Tensors,
    init_values: Tensors,
    *,
    dimensions_to_reduce: tuple[int, ...],
    reducer: FunctionRef,
    context: Context,
) -> list[Tensor]:
    """A function that the primitives do not know is applied from the first element to the last."""
    p.require(bool(inputs), "there is nothing to reduce")
    for start in init_values:
        require_rank(start, 0, "an initial value")
    shape, dtypes = inputs[0].shape, [x.dtype for x in inputs]
    kept, reduced = other_axes(len(shape), dimensions_to_reduce), sorted(dimensions_to_reduce)
    combine = Computation(reducer, dtypes * 2, dtypes, context)
    if name := combine.combiner:
        return combine(init_values[0], p.reduce(inputs[0], name, reduced))
    count, rest = sizes.product(shape[axis] for axis in reduced), [shape[axis] for axis in kept]
    rows = [p.reshape(p.transpose(p.with_shape(x, shape), [*reduced, *kept]), [count, *rest]) for x in inputs]
    starts = [p.broadcast(start, rest) for start in init_values]
    return p.for_loop(count, lambda at, totals: combine(*totals, *(x[at] for x in rows)), starts)


@tf_op("XlaReduce")
def reduce(
    input: Tensor, init_value: Tensor, *, dimensions_to_reduce: tuple[int, ...], reducer: FunctionRef, context: Context
) -> Tensor:
    return variadic_reduce(
        [input], [init_value], dimensions_to_reduce=dimensions_to_reduce, reducer=reducer, context=context
    )[0]
