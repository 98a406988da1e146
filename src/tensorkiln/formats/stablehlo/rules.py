"""Writes each primitive that `expand_for_stablehlo` leaves.

A rule takes the builder and the result's type, then the primitive's operands and attributes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tensorkiln import errors
from tensorkiln.formats.stablehlo.builder import StablehloBuilder
from tensorkiln.formats.stablehlo.text import MlirBlock, Ssa, dense, integer, integers, is_fixed
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import I32, I64, DType
from tensorkiln.ir.graph import TensorType
from tensorkiln.primitives.core import Dims
from tensorkiln.primitives.reductions import identity

_RENAMED = {
    "neg": "negate",
    "round": "round_nearest_even",
    "exp": "exponential",
    "expm1": "exponential_minus_one",
    "log1p": "log_plus_one",
    "sin": "sine",
    "cos": "cosine",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "rem": "remainder",
    "pow": "power",
    "max": "maximum",
    "min": "minimum",
    "bitcast": "bitcast_convert",
}
# These are in CHLO, the dialect that comes with StableHLO and that its tools decompose.
_CHLO = frozenset({"erf", "erfc", "lgamma", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"})
_COMPARISONS = frozenset({"eq", "ne", "lt", "le"})


def elementwise(b: StablehloBuilder, name: str, type: TensorType, operands: Sequence[Ssa]) -> Ssa:
    operands = [b.broadcast(x, type.dims) for x in operands]
    if name == "div" and dtypes.is_float(type.dtype):
        # XLA would multiply by the reciprocal of a constant or repeated divisor, and floor(41 / 41) would be 0.
        operands = [operands[0], b.op("optimization_barrier", [operands[1]], type)]
    if name in _COMPARISONS:
        return b.compare(name.upper(), *operands)
    if name == "abs" and type.dtype.kind == "u":
        return operands[0]
    if name == "shift_right":
        name += "_arithmetic" if dtypes.is_signed(type.dtype) else "_logical"
    return b.op(f"chlo.{name}" if name in _CHLO else _RENAMED.get(name, name), operands, type)


def _sizes(b: StablehloBuilder, type: TensorType, dims: Dims, shape: Dims, dtype: DType) -> Ssa:
    return b.convert(b.reshape(b.vector(dims), shape) if shape else b.size(dims[0]), dtype)


def _slice(b: StablehloBuilder, type: TensorType, x: Ssa, starts: Dims, shape: Dims, strides: tuple[int, ...]) -> Ssa:
    """After `expand_for_stablehlo`, a slice with a negative stride only reverses whole axes."""
    if reversed_axes := [axis for axis, stride in enumerate(strides) if stride < 0]:
        return b.op("reverse", [x], type, dimensions=integers(reversed_axes))
    return b.slice(x, starts, shape, strides)


def _pad(b: StablehloBuilder, type: TensorType, x: Ssa, fill: Ssa, low: Dims, high: Dims, interior: Dims) -> Ssa:
    if not is_fixed(*low, *high):
        return b.op("dynamic_pad", [x, fill, *map(b.vector, (low, high, interior))], type)
    edges = {"edge_padding_low": integers(low), "edge_padding_high": integers(high)}
    return b.op("pad", [x, fill], type, (), **edges, interior_padding=integers(interior))


def _update_slice(b: StablehloBuilder, type: TensorType, x: Ssa, update: Ssa, starts: Dims) -> Ssa:
    if any((part > whole) is True for part, whole in zip(update.shape, x.shape, strict=True)):
        return x  # in a loop or a branch that never runs
    return b.op("dynamic_update_slice", [x, update, *map(b.size, starts)], type)


def _combiner(b: StablehloBuilder, combine: str, dtype: DType) -> MlirBlock:
    """The region with which a reduction or a scatter combines two scalars."""
    scalar = TensorType(dtype, ())
    with b.block([scalar, scalar]) as block:
        result = block.arguments[1] if combine == "set" else elementwise(b, combine, scalar, block.arguments)
        b.ops("return", [result], [])
    return block


def _combining(b: StablehloBuilder, name: str, type: TensorType, x: Ssa, combine: str, **attributes: str) -> Ssa:
    start = b.scalar(identity(combine, x.dtype), x.dtype)
    return b.op(name, [x, start], type, [_combiner(b, combine, x.dtype)], **attributes)


def _reduce(b: StablehloBuilder, type: TensorType, x: Ssa, combine: str, axes: tuple[int, ...]) -> Ssa:
    return _combining(b, "reduce", type, x, combine, dimensions=integers(axes))


def _reduce_window(
    b: StablehloBuilder, type: TensorType, x: Ssa, combine: str, window: Dims, strides: Dims, dilations: Dims
) -> Ssa:
    if not is_fixed(*window):
        raise errors.UnimplementedError(f"{b.location or 'an op'} has a window of an open size, which StableHLO lacks")
    steps = {"window_strides": integers(strides), "window_dilations": integers(dilations)}
    return _combining(b, "reduce_window", type, x, combine, window_dimensions=integers(window), **steps)


def _scan(b: StablehloBuilder, type: TensorType, x: Ssa, combine: str, axis: int) -> Ssa:
    """A window that reaches back to the start of the axis. XLA knows it for a scan, and takes linear time."""
    window = [size if at == axis else 1 for at, size in enumerate(x.shape)]
    padding = dense(np.array([(size - 1, 0) for size in window], I64))
    return _combining(b, "reduce_window", type, x, combine, window_dimensions=integers(window), padding=padding)


def _precision(b: StablehloBuilder) -> str:
    level = f"#stablehlo<precision {'DEFAULT' if b.tf32 else 'HIGHEST'}>"
    return f"[{level}, {level}]"


def _dot(b: StablehloBuilder, type: TensorType, left: Ssa, right: Ssa) -> Ssa:
    batch = list(range(len(left.shape) - 2))
    numbers = (
        f"#stablehlo.dot<lhs_batching_dimensions = {batch}, rhs_batching_dimensions = {batch}, "
        f"lhs_contracting_dimensions = [{len(batch) + 1}], rhs_contracting_dimensions = [{len(batch)}]>"
    )
    return b.op("dot_general", [left, right], type, dot_dimension_numbers=numbers, precision_config=_precision(b))


def _conv(
    b: StablehloBuilder, type: TensorType, x: Ssa, kernel: Ssa, strides: Dims, dilations: Dims, groups: int
) -> Ssa:
    if 0 in kernel.shape:
        return b.zeros(type)
    if not is_fixed(groups):
        raise errors.UnimplementedError(f"{b.location or 'an op'} has an open number of groups, which StableHLO lacks")
    space = "".join(f"{axis}, " for axis in range(len(strides)))
    return b.op(
        "convolution",
        [x, kernel],
        type,
        dimension_numbers=f"#stablehlo.conv<[b, {space}f]x[{space}i, o]->[b, {space}f]>",
        window_strides=integers(strides),
        rhs_dilation=integers(dilations),
        feature_group_count=integer(groups),
        batch_group_count=integer(1),
        precision_config=_precision(b),
    )


def _argsort(b: StablehloBuilder, type: TensorType, keys: Ssa, count: int) -> Ssa:
    rank = len(keys.shape)
    operands = [keys, b.iota(keys.shape, rank - 1)]
    with b.block([TensorType(x.dtype, ()) for x in operands for _ in range(2)]) as before:
        b.ops("return", [b.compare("LT", *before.arguments[:2])], [])
    types = [x.type for x in operands]
    _, order = b.ops("sort", operands, types, [before], dimension=integer(rank - 1), is_stable="true")
    return b.slice(order, [0] * rank, type.dims, [1] * rank)


def _index_vectors(b: StablehloBuilder, indices: Sequence[Ssa]) -> Ssa:
    dtype = I32 if all(index.dtype == I32 for index in indices) else I64
    return b.concat([b.reshape(b.convert(x, dtype), (*x.shape, 1)) for x in indices], len(indices[0].shape))


def _gather(b: StablehloBuilder, type: TensorType, x: Ssa, *indices: Ssa, axis: int) -> Ssa:
    if 0 in x.shape:
        return b.zeros(type)
    indexed, rank = list(range(axis, axis + len(indices))), len(indices[0].shape)
    offsets = [*range(axis), *range(axis + rank, len(type.dims))]
    numbers = (
        f"#stablehlo.gather<offset_dims = {offsets}, collapsed_slice_dims = {indexed}, "
        f"start_index_map = {indexed}, index_vector_dim = {rank}>"
    )
    operands = [x, _index_vectors(b, indices)]
    part = [1 if at in indexed else size for at, size in enumerate(x.shape)]
    if is_fixed(*part):
        return b.op("gather", operands, type, dimension_numbers=numbers, slice_sizes=integers(part))
    return b.op("dynamic_gather", [*operands, b.vector(part)], type, dimension_numbers=numbers)


def _scatter(b: StablehloBuilder, type: TensorType, x: Ssa, updates: Ssa, *indices: Ssa, combine: str) -> Ssa:
    indexed, rank = list(range(len(indices))), len(indices[0].shape)
    numbers = (
        f"#stablehlo.scatter<update_window_dims = {list(range(rank, len(updates.shape)))}, "
        f"inserted_window_dims = {indexed}, scatter_dims_to_operand_dims = {indexed}, index_vector_dim = {rank}>"
    )
    operands = [x, _index_vectors(b, indices), updates]
    return b.op("scatter", operands, type, [_combiner(b, combine, x.dtype)], scatter_dimension_numbers=numbers)


RULES: dict[str, Callable[..., Ssa]] = {
    "iota": lambda b, type, size: b.iota([size], 0),
    "sizes": _sizes,
    "broadcast": lambda b, type, x, shape: b.broadcast(x, shape),
    "reshape": lambda b, type, x, shape: b.reshape(x, shape),
    "transpose": lambda b, type, x, perm: b.op("transpose", [x], type, permutation=integers(perm)),
    "slice": _slice,
    "pad": _pad,
    "concat": lambda b, type, *parts, axis: b.concat(parts, axis),
    "update_slice": _update_slice,
    "reduce": _reduce,
    "reduce_window": _reduce_window,
    "scan": _scan,
    "dot": _dot,
    "conv": _conv,
    "argsort": _argsort,
    "gather": _gather,
    "scatter": _scatter,
}
