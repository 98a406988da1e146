"""Histograms."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import F64, I32, DType
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import checked_shape, count_of, flatten
from tensorkiln.ops.array.scatters import occurrences
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Tensor


def count_bins(
    values: Tensor, size: Tensor, weights: Tensor, binary: bool, rows: tuple[Tensor, Dim] | None = None
) -> Tensor:
    """The weight of the values in each bin. With `rows`, each value's row and their number, one histogram a row."""
    p.check(values >= 0, "the values to count must not be negative")
    shape, indices = [count_of(size, "size")], [values]
    if rows:
        shape, indices = [rows[1], *shape], [rows[0], values]
    amounts = p.as_tensor(1, weights.dtype)
    if p.decide(weights.size > 0):
        weights = p.with_shape(weights, values.shape, "weights")
        amounts = amounts if binary else weights
    return p.scatter(
        p.zeros(checked_shape(shape), weights.dtype), amounts, *indices, combine="set" if binary else "add"
    )


@tf_op("Bincount")
def bincount(arr: Tensor, size: Tensor, weights: Tensor) -> Tensor:
    return count_bins(arr, size, weights, binary=False)


@tf_op("DenseBincount")
def dense_bincount(input: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool) -> Tensor:
    p.require(input.rank <= 2, "the input must have at most 2 axes, not shape {}", input.shape)
    rows = (p.positions(input.shape, 0), input.shape[0]) if input.rank == 2 else None
    return count_bins(input, size, weights, binary_output, rows)


@tf_op("HistogramFixedWidth")
def histogram_fixed_width(values: Tensor, value_range: Tensor, nbins: Tensor, *, dtype: DType) -> Tensor:
    low, high = p.unstack(p.with_shape(value_range, [2], "value_range"))
    bins = count_of(nbins, "nbins")
    p.require(bins > 0, "nbins must be positive")
    p.check(low < high, "value_range must ascend")
    p.check(~p.is_nan(values), "the values must not be NaN")
    # Dividing each end first keeps the width finite for the widest ranges.
    width = p.convert(high, F64) / bins - p.convert(low, F64) / bins
    places = p.convert(p.maximum(flatten(values), low) - low, F64) / width
    return occurrences(p.convert(p.minimum(places, bins - 1), I32), bins, dtype)
