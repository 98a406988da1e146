"""Primitives that change the dtype of a tensor, and the conversion of Python's scalars to tensors."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tensorkiln.ir.dtypes import F32, I64, STRING, DType, is_complex, is_half
from tensorkiln.ir.graph import TensorType
from tensorkiln.ir.sizes import Size
from tensorkiln.primitives.control import require
from tensorkiln.primitives.core import Operand, Primitive, Tensor, bind, compact, constant, expect, from_sizes


def elementwise_evaluator(function: Callable[..., object]) -> Callable[..., np.ndarray]:
    """Wrap a NumPy function so that it computes 16-bit floats in float32, and each broadcast element only once."""

    def evaluate(*arrays: np.ndarray, **params: object) -> np.ndarray:
        widened = [array.astype(F32) if is_half(array.dtype) else array for array in map(compact, arrays)]
        computed = function(*widened, **params)
        result = np.asarray(computed, STRING if isinstance(computed, bytes) else None)
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        return result if result.shape == shape else np.broadcast_to(result, shape)

    return evaluate


def _convert(x: np.ndarray, dtype: DType) -> np.ndarray:
    return (x.real if is_complex(x.dtype) and not is_complex(dtype) else x).astype(dtype)


def _bitcast_type(x: TensorType, dtype: DType) -> TensorType:
    expect(x.dtype.itemsize == dtype.itemsize and not {x.dtype.kind, dtype.kind} & set("bcO"), "bad bitcast")
    return TensorType(dtype, x.shape)


CONVERT = Primitive(
    "convert",
    lambda x, dtype: TensorType(dtype, x.shape),
    elementwise_evaluator(_convert),
    lambda x, dtype: x if dtype.kind == "i" and dtype.itemsize >= 4 else None,
    elementwise=True,
)
BITCAST = Primitive("bitcast", _bitcast_type, lambda x, dtype: x.view(dtype), elementwise=True)


def convert(x: Tensor, dtype: DType) -> Tensor:
    """Convert as C does. A complex number loses its imaginary part, and whatever is not zero is true."""
    if x.dtype == dtype:
        return x
    require(STRING not in (x.dtype, dtype), "strings cannot be cast")
    return bind(CONVERT, x, dtype=dtype)


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    """Read the same bits as another integer or real float type of the same width."""
    return x if x.dtype == dtype else bind(BITCAST, x, dtype=dtype)


def as_tensor(value: Operand, dtype: DType) -> Tensor:
    """A tensor as it is, or a Python scalar or a size as a scalar of `dtype`."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, Size):
        return convert(from_sizes(value, I64), dtype)
    with np.errstate(all="ignore"):
        return constant(value if dtype == STRING else np.asarray(value).astype(dtype))
