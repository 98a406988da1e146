"""Reading the bytes of a tensor as another type. Memory is little-endian."""

from __future__ import annotations

import functools
import operator

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import DType
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Tensor


def _unsigned(dtype: DType) -> DType:
    """The unsigned type as wide as a number, or as each part of a complex one."""
    return np.dtype(f"u{dtypes.real_part(dtype).itemsize}")


def _regroup(words: Tensor, dtype: DType) -> Tensor:
    """Split or merge the unsigned words along the last axis."""
    have, want = words.dtype.itemsize, dtype.itemsize
    if have > want:
        pieces = p.expand_dims(words, -1) >> p.iota(have // want, words.dtype) * (8 * want)
        return p.reshape(p.convert(pieces, dtype), (*words.shape[:-1], words.shape[-1] * (have // want)))
    step = want // have
    return functools.reduce(
        operator.or_, (p.convert(words[..., at::step], dtype) << 8 * have * at for at in range(step))
    )


@tf_op("Bitcast")
def bitcast(input: Tensor, *, type: DType) -> Tensor:
    source, target = input.dtype, dtypes.storage(type)
    p.require({dtypes.BOOL, dtypes.STRING}.isdisjoint([source, target]), "cannot bitcast {} to {}", source, target)
    if source.itemsize == target.itemsize and "c" not in (source.kind, target.kind):
        return p.bitcast(input, target)
    outer = input.shape
    if source.itemsize < target.itemsize:
        outer = outer[:-1]
        input = p.with_shape(input, (*outer, target.itemsize // source.itemsize))
    parts = p.stack([p.real(input), p.imag(input)], -1) if dtypes.is_complex(source) else input
    words = p.bitcast(parts, _unsigned(source))
    words = p.reshape(words, (*outer, max(source.itemsize, target.itemsize) // words.dtype.itemsize))
    result = p.bitcast(_regroup(words, _unsigned(target)), dtypes.real_part(target))
    if dtypes.is_complex(target):
        result = p.complex(result[..., 0::2], result[..., 1::2])
    return result if source.itemsize > target.itemsize else p.reshape(result, outer)
