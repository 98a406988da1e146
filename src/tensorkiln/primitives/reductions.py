"""Primitives that combine many elements: reductions, scans, windows, matrix products, convolutions and sorting.

Sums may be taken in any order. The functions here compute 16-bit floats in float32, so the primitives never see them.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from tensorkiln.ir import dtypes, sizes
from tensorkiln.ir.dtypes import I64, DType
from tensorkiln.ir.graph import TensorType
from tensorkiln.ir.sizes import Dim
from tensorkiln.primitives.control import require, static
from tensorkiln.primitives.conversion import bitcast, convert
from tensorkiln.primitives.core import Dims, Primitive, Tensor, bind, expect
from tensorkiln.primitives.elementwise import is_nan, select
from tensorkiln.primitives.shaping import as_dims, broadcast, broadcast_shapes, reshape, simpler, with_shape

_Ints = Sequence[int]
_Axes = int | Iterable[int] | None
_LONGEST_NARROW_SUM = 1024
COMBINERS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
_SIZE_COMBINERS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "add": lambda a, b: a + b,
    "mul": lambda a, b: a * b,
    "max": sizes.maximum,
    "min": sizes.minimum,
}


def identity(combine: str, dtype: DType) -> float:
    """The result of combining no elements."""
    low, high = dtypes.extremes(dtype)
    return {"add": 0, "mul": 1, "max": low, "min": high}[combine]


def _reduce_type(x: TensorType, combine: str, axes: tuple[int, ...]) -> TensorType:
    expect(combine in COMBINERS and list(axes) == sorted(set(axes)), "bad reduction")
    return TensorType(x.dtype, tuple(size for axis, size in enumerate(x.dims) if axis not in axes))


def _reduce(x: np.ndarray, combine: str, axes: tuple[int, ...]) -> np.ndarray:
    # NumPy adds pairwise only along contiguous memory. Elsewhere a long float32 sum would lose digits.
    is_long_sum = (
        combine == "add" and x.dtype.kind in "fc" and math.prod(x.shape[axis] for axis in axes) > _LONGEST_NARROW_SUM
    )
    wide = np.promote_types(x.dtype, dtypes.F64) if is_long_sum else x.dtype
    return np.asarray(COMBINERS[combine].reduce(x, axes, wide, initial=identity(combine, x.dtype)), x.dtype)


def _reduce_sizes(x: np.ndarray, combine: str, axes: tuple[int, ...]) -> Dim | None:
    most = 8 if combine in ("add", "mul") else 2  # nested maxima double in length
    return functools.reduce(_SIZE_COMBINERS[combine], x.flat) if 0 < x.size <= most and len(axes) == x.ndim else None


def window_counts(shape: Sequence[Dim], window: Sequence[Dim], strides: _Ints, dilations: _Ints) -> Dims:
    """How many whole windows fit along each axis. The caller has made sure that no count is negative."""
    return tuple(
        sizes.floor_div(size - (taps - 1) * dilation - 1, stride) + 1
        for size, taps, stride, dilation in zip(shape, window, strides, dilations, strict=True)
    )


def _taps(x: np.ndarray, window: _Ints, strides: _Ints, dilations: _Ints) -> Iterator[tuple[_Ints, np.ndarray]]:
    """For each position in the window, the elements that it meets."""
    counts = list(map(static, window_counts(x.shape, window, strides, dilations)))
    for tap in np.ndindex(*window):
        spans = zip(tap, dilations, counts, strides, strict=True)
        yield tap, x[tuple(slice(at * gap, at * gap + count * step, step) for at, gap, count, step in spans)]


def _reduce_window_type(x: TensorType, combine: str, window: Dims, strides: _Ints, dilations: _Ints) -> TensorType:
    return TensorType(x.dtype, window_counts(x.dims, window, strides, dilations))


def _reduce_window(x: np.ndarray, combine: str, window: _Ints, strides: _Ints, dilations: _Ints) -> np.ndarray:
    return functools.reduce(COMBINERS[combine], (part for _, part in _taps(x, window, strides, dilations)))


def _dot_type(a: TensorType, b: TensorType, sums: DType | None = None) -> TensorType:
    expect(a.dims[:-2] == b.dims[:-2] and a.dims[-1] == b.dims[-2], f"dot of {a} and {b}")
    return TensorType(_dtype_of_sums(a, b, sums), (*a.dims[:-1], b.dims[-1]))


def _conv_type(
    x: TensorType, kernel: TensorType, strides: _Ints, dilations: _Ints, groups: int, sums: DType | None = None
) -> TensorType:
    expect(x.dims[-1] == kernel.dims[-2] * groups, f"conv of {x} and {kernel}")
    counts = window_counts(x.dims[1:-1], kernel.dims[:-2], strides, dilations)
    return TensorType(_dtype_of_sums(x, kernel, sums), (x.dims[0], *counts, kernel.dims[-1]))


def _dtype_of_sums(a: TensorType, b: TensorType, sums: DType | None) -> DType:
    """The dtype of a product. The last passes set `sums` where its operands are narrower, as int8 or bfloat16 are."""
    expect(sums is not None or a.dtype == b.dtype, f"product of {a} and {b}")
    return a.dtype if sums is None else sums


def _widening(product: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    def evaluate(*operands: np.ndarray, sums: DType | None = None, **params: object) -> np.ndarray:
        return product(*(np.asarray(x, sums) for x in operands), **params)

    return evaluate


def _conv(x: np.ndarray, kernel: np.ndarray, strides: _Ints, dilations: _Ints, groups: int) -> np.ndarray:
    *window, inputs, outputs = kernel.shape
    shape = (len(x), *map(static, window_counts(x.shape[1:-1], window, strides, dilations)))
    total = np.zeros((*shape, groups, outputs // groups), x.dtype)
    for tap, part in _taps(x, (1, *window, 1), (1, *strides, 1), (1, *dilations, 1)):
        weights = kernel[tap[1:-1]]
        if groups == 1:
            total[..., 0, :] += part @ weights
        else:
            grouped = weights.reshape(inputs, groups, outputs // groups)
            total += np.einsum("...gi,igo->...go", part.reshape(*shape, groups, inputs), grouped)
    return total.reshape(*shape, outputs)


REDUCE = Primitive("reduce", _reduce_type, _reduce, _reduce_sizes)
SCAN = Primitive(
    "scan", lambda x, combine, axis: x, lambda x, combine, axis: COMBINERS[combine].accumulate(x, axis, x.dtype)
)
REDUCE_WINDOW = Primitive("reduce_window", _reduce_window_type, _reduce_window)
DOT = Primitive("dot", _dot_type, _widening(np.matmul))
CONV = Primitive("conv", _conv_type, _widening(_conv))
ARGSORT = Primitive(
    "argsort",
    lambda keys, count: TensorType(I64, (*keys.dims[:-1], count)),
    lambda keys, count: np.argsort(keys, kind="stable")[..., :count],
)


def _bind_widened(primitive: Primitive, *operands: Tensor, **params: object) -> Tensor:
    """Bind a primitive, with 16-bit floats converted to float32 and its result converted back."""
    dtype = operands[0].dtype
    require(operands[-1].dtype == dtype, "operands have different dtypes: {} and {}", dtype, operands[-1].dtype)
    require(dtype != dtypes.STRING, "{} is not defined for strings", primitive.name)
    return convert(bind(primitive, *(convert(x, dtypes.widened(dtype)) for x in operands), **params), dtype)


def reduce(x: Tensor, combine: str, axes: _Axes = None, keepdims: bool = False) -> Tensor:
    """Combine the elements along axes by add, mul, max or min. On booleans, max is "any" and min is "all"."""
    axes = [axes] if isinstance(axes, int) else axes
    chosen = tuple(range(x.rank) if axes is None else sorted({axis % x.rank for axis in axes}))
    result = _bind_widened(REDUCE, x, combine=combine, axes=chosen) if chosen else x
    return reshape(result, [1 if axis in chosen else size for axis, size in enumerate(x.shape)]) if keepdims else result


def reduce_sum(x: Tensor, axes: _Axes = None, keepdims: bool = False) -> Tensor:
    return reduce(x, "add", axes, keepdims)


def reduce_max(x: Tensor, axes: _Axes = None, keepdims: bool = False) -> Tensor:
    return reduce(x, "max", axes, keepdims)


def reduce_min(x: Tensor, axes: _Axes = None, keepdims: bool = False) -> Tensor:
    return reduce(x, "min", axes, keepdims)


def scan(x: Tensor, combine: str, axis: int) -> Tensor:
    """Running totals along an axis: element `i` combines those up to and including `i`."""
    return _bind_widened(SCAN, x, combine=combine, axis=axis % x.rank)


def reduce_window(
    x: Tensor, combine: str, window: Sequence[Dim], strides: _Ints, dilations: _Ints | None = None
) -> Tensor:
    """Combine each whole window, which has a size for every axis. Pad with the `identity` first: that is free."""
    gaps = tuple(dilations or [1] * x.rank)
    return _bind_widened(
        REDUCE_WINDOW, x, combine=combine, window=as_dims(window), strides=tuple(strides), dilations=gaps
    )


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Multiply `[..., m, k]` by `[..., k, n]`. Requires that the inner sizes agree and the batch axes broadcast."""
    require(min(a.rank, b.rank) >= 2, "a matrix product needs matrices, not shapes {} and {}", a.shape, b.shape)
    require(sizes.equal(a.shape[-1], b.shape[-2]), "inner sizes differ: shapes {} and {}", a.shape, b.shape)
    depth = simpler(a.shape[-1], b.shape[-2])
    a, b = with_shape(a, (*a.shape[:-1], depth)), with_shape(b, (*b.shape[:-2], depth, b.shape[-1]))
    if a.rank > 2 and b.rank == 2:
        rows = a.shape[:-1]
        return reshape(dot(reshape(a, (sizes.product(rows), depth)), b), (*rows, b.shape[-1]))
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return _bind_widened(DOT, broadcast(a, (*batch, *a.shape[-2:])), broadcast(b, (*batch, *b.shape[-2:])))


def conv(x: Tensor, kernel: Tensor, strides: _Ints, dilations: _Ints | None = None, groups: int = 1) -> Tensor:
    """Correlate `[batch, *space, channels]` with `[*window, channels / groups, outputs]`, over whole windows.

    Pad first: that costs nothing. A depthwise convolution has as many groups as channels.
    """
    x = with_shape(x, (*x.shape[:-1], kernel.shape[-2] * groups), "an input")
    gaps = tuple(dilations or [1] * (x.rank - 2))
    return _bind_widened(CONV, x, kernel, strides=tuple(strides), dilations=gaps, groups=groups)


def argsort(x: Tensor, count: Dim | None = None, descending: bool = False) -> Tensor:
    """The first `count` indices of a stable sort along the last axis. NaN comes last, in either direction."""
    keys = convert(x, dtypes.U8 if x.dtype == dtypes.BOOL else dtypes.widened(x.dtype))
    if dtypes.is_float(keys.dtype):
        # Read as a sign and a magnitude, the bits of floats are integers in the same order, with both zeros equal.
        integer = np.dtype(f"i{keys.dtype.itemsize}")
        largest = dtypes.extremes(integer)[1]
        bits = bitcast(keys, integer)
        ordered = select(bits < 0, -(bits & largest), bits)
        keys = select(is_nan(keys), -largest if descending else largest, ordered)
    return bind(ARGSORT, ~keys if descending else keys, count=x.shape[-1] if count is None else count)
