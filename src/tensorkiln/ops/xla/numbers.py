"""Rounding to a narrower format, and unpacking eight-bit codes."""

from __future__ import annotations

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ops.array.operands import require_least_rank
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Tensor


@tf_op("XlaReducePrecision")
def reduce_precision(operand: Tensor, *, exponent_bits: int, mantissa_bits: int) -> Tensor:
    """Rounds to even. What the narrower exponent cannot hold becomes infinite or zero, with no subnormal numbers."""
    p.require(exponent_bits >= 1 and mantissa_bits >= 0, "a format needs an exponent bit, and no negative count")
    info = dtypes.float_info(operand.dtype)
    bits = p.bitcast(operand, np.dtype(f"u{operand.dtype.itemsize}"))
    sign, infinity = 1 << (info.bits - 1), ((1 << info.nexp) - 1) << info.nmant
    if (dropped := info.nmant - mantissa_bits) > 0:
        bits = ((bits + ((1 << (dropped - 1)) - 1) + ((bits >> dropped) & 1)) >> dropped) << dropped
    if exponent_bits < info.nexp:
        bias, narrow_bias = (1 << (info.nexp - 1)) - 1, (1 << (exponent_bits - 1)) - 1
        exponent, zero = (bits & infinity) >> info.nmant, bits & sign
        bits = p.select(exponent > bias + narrow_bias, zero | infinity, bits)
        bits = p.select(exponent <= bias - narrow_bias, zero, bits)
    return p.select(p.is_nan(operand), operand, p.bitcast(bits, operand.dtype))


@tf_op("XlaDequantize")
def dequantize(input: Tensor, *, min_range: float, max_range: float, mode: str, transpose_output: bool) -> Tensor:
    """Each word holds four codes along the last axis, the first in its highest byte. Every step rounds to bfloat16."""
    p.require(mode == "MIN_COMBINED", "the mode must be MIN_COMBINED, not {}", mode)
    p.require(min_range < max_range, "the range from {} to {} is empty", min_range, max_range)
    require_least_rank(input, 1, "the input")
    codes = (input[..., None] >> p.constant([24, 16, 8, 0], dtypes.U32)) & 0xFF
    codes = p.convert(p.reshape(codes, (*input.shape[:-1], 4 * input.shape[-1])), dtypes.BF16)
    low, high = (p.as_tensor(bound, dtypes.BF16) for bound in (min_range, max_range))
    values = codes * ((high - low) / 255) + low
    return p.transpose(values, reversed(range(values.rank))) if transpose_output else values
