"""Ops that round floats to the levels of a quantised type and leave them floats, with their gradients."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import F32, I8, I64
from tensorkiln.ops.array.operands import along
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.floats import round_half_up, rounded_product
from tensorkiln.primitives import Tensor, Tensors
from tensorkiln.primitives.core import current_interpreter

_MOST_BYTE_STEPS = 255


class LevelGrid(NamedTuple):
    """Levels `step` apart from `low` to `high`: a range, nudged so that zero is one of its levels."""

    low: Tensor
    high: Tensor
    step: Tensor
    inverse_step: Tensor
    unset: Tensor  # the range is [0, 0], as before training has begun
    steps: int


def nudged_grid(low: Tensor, high: Tensor, num_bits: int, narrow_range: bool) -> LevelGrid:
    p.require(2 <= num_bits <= 16, "num_bits must be between 2 and 16, not {}", num_bits)
    first, last = (1 if narrow_range else 0), 2**num_bits - 1
    step = (high - low) / (last - first)
    zero = round_half_up(p.clip(first - low / step, first, last))
    ends = rounded_product(first - zero, step), rounded_product(last - zero, step)
    return LevelGrid(*ends, step, (last - first) / (high - low), p.eq(low, 0) & p.eq(high, 0), last - first)


def _snap(x: Tensor, grid: LevelGrid, by_division: bool = False) -> Tensor:
    """`x` rounded to the grid. Some of TensorFlow's kernels count steps by division, which shows at ties."""
    height = p.clip(x, grid.low, grid.high) - grid.low
    steps = height / grid.step if by_division else rounded_product(height, grid.inverse_step)
    zero = p.floor(-grid.low * grid.inverse_step + 0.5)
    levels = p.select(grid.unset, 0, p.floor(steps - zero + 0.5))
    return _as_codes(levels, x, grid.inverse_step, -zero, grid.steps) * p.select(grid.unset, 0, grid.step)


def _as_codes(levels: Tensor, x: Tensor, per_unit: Tensor, first: Tensor, steps: int) -> Tensor:
    """The same `levels`, in a form that shows the compiler that they fit in bytes, so that it can use integer kernels.

    Levels from data are marked with their range. Constant ones pass through int8.
    """
    if steps > _MOST_BYTE_STEPS or x.dtype != F32 or not current_interpreter().is_tracing:
        return levels
    if first.array is None or not np.isfinite(first.array).all():
        return levels
    if levels.array is None:
        factor = per_unit.array.item() if per_unit.array is not None and per_unit.array.size == 1 else None
        least = int(first.array.item()) if first.array.size == 1 else None
        return levels if least is None else p.mark_levels(levels, x, least, least + steps, factor)
    if not np.isfinite(levels.array).all():
        return levels
    shift = p.select((first >= -128) & (first + steps <= 127), 0, first + 128)
    return p.convert(p.convert(levels - shift, I8), F32) + shift


def _gradients(gradients: Tensor, x: Tensor, grid: LevelGrid) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of the input and of the two ends of the range. Masks multiply here, as in TensorFlow."""
    gradients, others = p.with_shape(gradients, x.shape, "gradients"), range(x.rank - grid.low.rank)
    inside = grid.unset | ((x >= grid.low) & (x <= grid.high))
    below, above = (p.reduce_sum(gradients * p.convert(side, F32), others) for side in (x < grid.low, x > grid.high))
    return gradients * p.convert(inside, F32), below, above


def _fixed_grid(low: float, high: float, num_bits: int, narrow_range: bool) -> LevelGrid:
    p.require(low < high, "min {} must be less than max {}", low, high)
    return nudged_grid(p.constant(low, F32), p.constant(high, F32), num_bits, narrow_range)


@tf_op("FakeQuantWithMinMaxArgs")
def fake_quant_args(x: Tensor, *, min: float, max: float, num_bits: int, narrow_range: bool) -> Tensor:
    return _snap(x, _fixed_grid(min, max, num_bits, narrow_range))


@tf_op("FakeQuantWithMinMaxArgsGradient")
def fake_quant_args_gradient(
    gradients: Tensor, x: Tensor, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> Tensor:
    return _gradients(gradients, x, _fixed_grid(min, max, num_bits, narrow_range))[0]


def _define_with_variable_range(name: str, is_per_channel: bool) -> None:
    def grid_for(x: Tensor, low: Tensor, high: Tensor, num_bits: int, narrow_range: bool) -> LevelGrid:
        p.require(x.rank >= 1 or not is_per_channel, "a scalar has no channels")
        shape = x.shape[-1:] if is_per_channel else ()
        return nudged_grid(p.with_shape(low, shape, "min"), p.with_shape(high, shape, "max"), num_bits, narrow_range)

    @tf_op(name)
    def fake_quant(x: Tensor, low: Tensor, high: Tensor, *, num_bits: int, narrow_range: bool) -> Tensor:
        return _snap(x, grid_for(x, low, high, num_bits, narrow_range), by_division=not is_per_channel)

    @tf_op(f"{name}Gradient")
    def gradient(dy: Tensor, x: Tensor, low: Tensor, high: Tensor, *, num_bits: int, narrow_range: bool) -> Tensors:
        return _gradients(dy, x, grid_for(x, low, high, num_bits, narrow_range))


_define_with_variable_range("FakeQuantWithMinMaxVars", is_per_channel=False)
_define_with_variable_range("FakeQuantWithMinMaxVarsPerChannel", is_per_channel=True)


def range_ends(x: Tensor, low: Tensor, high: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The ends of one range, where `axis` is -1, or of one for each index of that axis, shaped to broadcast."""
    p.require(-1 <= axis < x.rank, "axis {} is out of range for rank {}", axis, x.rank)
    if axis >= 0:
        return along(low, x, axis, "minima"), along(high, x, axis, "maxima")
    low, high = (p.with_shape(end, [1] * end.rank, "an end of the range") for end in (low, high))
    return p.reshape(low, ()), p.reshape(high, ())


def levels_per_unit(level: Tensor, end: Tensor) -> Tensor:
    """The scale that takes one end of a range to the outermost level, or the greatest one if that side has none."""
    return p.select(level * end > 0, level / end, dtypes.float_info(end.dtype).max)


@tf_op("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4")
def quantize_and_dequantize(
    x: Tensor,
    low: Tensor,
    high: Tensor,
    bits: Tensor | None = None,
    *,
    signed_input: bool,
    range_given: bool,
    num_bits: int = 8,
    round_mode: str = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: int = -1,
) -> Tensor:
    """The third version takes the number of bits as an input."""
    num_bits = num_bits if bits is None else p.int_of(p.with_shape(bits, (), "num_bits"))
    most = 61 if signed_input else 62
    p.require(0 < num_bits <= most, "num_bits must be between 1 and {}, not {}", most, num_bits)
    p.require(round_mode in ("HALF_TO_EVEN", "HALF_UP"), "unknown round mode {}", round_mode)
    if range_given:
        low, high = range_ends(x, low, high, axis)
        p.check(low <= high, "input_min must not be greater than input_max")
    else:
        p.require(-1 <= axis < x.rank, "axis {} is out of range for rank {}", axis, x.rank)
        others = set(range(x.rank)) - {axis}
        low, high = p.reduce_min(x, others, keepdims=True), p.reduce_max(x, others, keepdims=True)
    count = 2 ** (num_bits - 1 if signed_input else num_bits)  # of the levels that are not negative
    least = 0
    if signed_input:
        least = 1 - count if narrow_range else -count
    first, last = (p.convert(p.constant(n, I64), x.dtype) for n in (least, count - 1))
    from_low, from_high = levels_per_unit(first, low), levels_per_unit(last, high)
    low_decides = from_low < from_high
    step = p.select(low_decides, low / first, high / last)
    inside = x
    if range_given:
        inside = p.clip(x, p.select(low_decides, low, first * step), p.select(low_decides, last * step, high))
    per_unit = p.select(low_decides, from_low, from_high)
    levels = (p.round if round_mode == "HALF_TO_EVEN" else round_half_up)(inside * per_unit)
    if not range_given and not signed_input:  # negative inputs then lie beyond the levels
        return levels * step
    return _as_codes(levels, x, per_unit, first, count - 1 - least) * step


@tf_op("QuantizeAndDequantize")
def quantize_and_dequantize_v1(
    x: Tensor, *, signed_input: bool, num_bits: int, range_given: bool, input_min: float, input_max: float
) -> Tensor:
    low, high = p.as_tensor(input_min, x.dtype), p.as_tensor(input_max, x.dtype)
    return quantize_and_dequantize(x, low, high, signed_input=signed_input, range_given=range_given, num_bits=num_bits)


@tf_op("QuantizeAndDequantizeV4Grad")
def quantize_and_dequantize_grad(
    gradients: Tensor, x: Tensor, low: Tensor, high: Tensor, *, axis: int
) -> tuple[Tensor, ...]:
    least, greatest = range_ends(x, low, high, axis)
    inside = p.convert((x >= least) & (x <= greatest), x.dtype)
    unmoved = p.zeros(low.shape, x.dtype)
    return p.with_shape(gradients, x.shape, "gradients") * inside, unmoved, unmoved
