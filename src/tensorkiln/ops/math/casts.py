"""Conversions between dtypes."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.errors import UnimplementedError
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import DType
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.floats import bits_of, widen
from tensorkiln.primitives import Tensor


def _drop_low_bits(x: Tensor, target: DType) -> Tensor:
    """Clear the mantissa bits that `target` lacks, so that converting to it rounds towards zero."""
    if dtypes.is_complex(x.dtype):
        return p.complex(_drop_low_bits(p.real(x), target), _drop_low_bits(p.imag(x), target))
    if not dtypes.is_float(x.dtype) or not dtypes.is_float(target):
        return x
    surplus = dtypes.float_info(x.dtype).nmant - dtypes.float_info(target).nmant
    return p.select(p.is_nan(x), x, p.bitcast(bits_of(x) & -(1 << surplus), x.dtype)) if surplus > 0 else x


def _saturated(x: Tensor, target: DType) -> Tensor:
    """Floats as 8- or 16-bit integers, as TensorFlow's vector code on x86 gives them: the nearest that fits.

    That code goes through int32, so NaN and all that int32 cannot hold, positive too, become the least value. The
    scalar code, which takes the last few elements of a tensor, wraps around instead; we do not follow that.
    """
    x, (low, high) = widen(x), dtypes.extremes(target)
    return p.convert(p.clip(p.select(x < 2.0**31, x, low), low, high), target)


@tf_op("Cast")
def cast(x: Tensor, *, DstT: DType, Truncate: bool) -> Tensor:
    if x.dtype == DstT:
        return x
    if dtypes.STRING in (x.dtype, dtypes.storage(DstT)):
        source = dtypes.NAMES.get(x.dtype, x.dtype)
        raise UnimplementedError(f"a cast from {source} to {dtypes.NAMES[DstT]} is not supported")
    if Truncate and (not dtypes.is_bfloat16(DstT) or x.dtype == dtypes.F32):  # TensorFlow rounds the others to bfloat16
        x = _drop_low_bits(x, dtypes.real_part(DstT))
    if dtypes.is_float(x.dtype) and dtypes.is_integer(DstT) and DstT.itemsize <= 2:
        return _saturated(x, DstT)
    if dtypes.is_complex(x.dtype) and not dtypes.is_complex(DstT):
        x = p.real(x)
    return p.convert(x, dtypes.storage(DstT))
