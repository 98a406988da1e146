"""XLA's sorts. All are stable here, which is one of the orders that an unstable sort may give."""

from __future__ import annotations

from collections.abc import Callable

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import BOOL, I64
from tensorkiln.ir.graph import FunctionRef
from tensorkiln.ops.array.gathers import gather_in_rows
from tensorkiln.ops.array.operands import require_least_rank
from tensorkiln.ops.core.context import Context
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.core.values import stop_gradient
from tensorkiln.ops.math.floats import bits_of
from tensorkiln.ops.xla.computations import Computation
from tensorkiln.primitives import Dims, Tensor, Tensors


def _total_order(keys: Tensor) -> Tensor:
    """The indices that sort the last axis. Among floats, -0.0 comes before 0.0, and a NaN at the end of its sign."""
    require_least_rank(keys, 1, "the keys")
    p.require(not dtypes.is_complex(keys.dtype), "complex numbers have no order")
    if dtypes.is_float(keys.dtype):
        bits = bits_of(stop_gradient(keys))
        keys = p.select(bits < 0, bits ^ dtypes.extremes(bits.dtype)[1], bits)
    return p.argsort(keys)


@tf_op("XlaSort")
def sort(input: Tensor) -> Tensor:
    return gather_in_rows(input, _total_order(input))


@tf_op("XlaKeyValueSort")
def key_value_sort(keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    order = _total_order(keys)
    return gather_in_rows(keys, order), gather_in_rows(p.with_shape(values, keys.shape, "values"), order)


@tf_op("XlaVariadicSort")
def variadic_sort(inputs: Tensors, dimension: Tensor, *, comparator: FunctionRef, context: Context) -> list[Tensor]:
    """The comparator takes two elements of the first input, then two of the second, and so on."""
    p.require(bool(inputs), "there is nothing to sort")
    axis = p.normalize_axis(p.int_of(dimension), inputs[0].rank)
    rows = [p.move_axis(p.with_shape(x, inputs[0].shape), axis, -1) for x in inputs]
    is_less = Computation(comparator, [x.dtype for x in rows for _ in range(2)], [BOOL], context)

    def precedes(first: Tensor, second: Tensor) -> Tensor:
        return is_less(*(gather_in_rows(stop_gradient(x), at) for x in rows for at in (first, second)))[0]

    order = _bitonic_order(rows[0].shape, precedes)
    return [p.move_axis(gather_in_rows(x, order), -1, axis) for x in rows]


def _bitonic_order(shape: Dims, precedes: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """The indices that sort the last axis, given a comparison of the elements at two tensors of indices.

    A bitonic network compares all elements at once in each of its log² n rounds. In this form every comparison puts the
    lesser element first, so a partner past the end can be left out, and the length need not be a power of two.
    """
    length, here = shape[-1], p.broadcast(p.positions(shape, -1), shape)

    def exchange(state: Tensors) -> Tensors:
        order, run, distance = state  # sorted runs of length `run` are being merged in pairs
        partner = here ^ p.select(p.eq(distance, run), 2 * run - 1, distance)
        partner = p.select(partner < length, partner, here)
        first, second = gather_in_rows(order, p.minimum(here, partner)), gather_in_rows(order, p.maximum(here, partner))
        forward, backward = precedes(first, second), precedes(second, first)
        swaps = p.select(p.eq(forward, backward), second < first, backward)
        is_merged = p.eq(distance, 1)
        run = p.select(is_merged, 2 * run, run)
        return [p.select(swaps, gather_in_rows(order, partner), order), run, p.select(is_merged, run, distance // 2)]

    one = p.constant(1, I64)
    return p.while_loop(lambda state: state[1] < length, exchange, [here, one, one])[0]
