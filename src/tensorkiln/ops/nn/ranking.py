"""Host kernels for ranking and for sampled losses."""

from __future__ import annotations

import numpy as np

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ir.dtypes import DType
from tensorkiln.ops.core.registry import host_op
from tensorkiln.primitives import require


def _pool_violators(row: list[float]) -> tuple[list[float], list[int]]:
    """The means and lengths of the runs that make up the nearest sequence that never rises."""
    totals: list[float] = []
    lengths: list[int] = []
    for total in row:
        length = 1
        while totals and totals[-1] / lengths[-1] < total / length:
            total, length = total + totals.pop(), length + lengths.pop()
        totals.append(total)
        lengths.append(length)
    return [total / length for total, length in zip(totals, lengths, strict=True)], lengths


@host_op("IsotonicRegression", reason="it merges runs one at a time, in an order that depends on the data")
def isotonic_regression(x: np.ndarray, *, output_dtype: DType) -> tuple[np.ndarray, np.ndarray]:
    require(x.ndim == 2, "the input must be a matrix, not of shape {}", x.shape)
    fitted, segments = np.empty(x.shape, output_dtype), np.empty(x.shape, np.int32)
    for index, row in enumerate(x.astype(np.float64).tolist()):
        means, lengths = _pool_violators(row)
        segments[index] = np.repeat(np.arange(len(means)), lengths)
        fitted[index] = np.take(means, segments[index])
    return fitted, segments


@host_op("ComputeAccidentalHits", reason="the number of hits depends on the data")
def compute_accidental_hits(true_classes: np.ndarray, sampled: np.ndarray, *, num_true: int) -> tuple[np.ndarray, ...]:
    if true_classes.ndim != 2 or true_classes.shape[1] != num_true or sampled.ndim != 1:
        raise InvalidArgumentError(
            f"expected true classes of shape [batch,{num_true}] and a vector of sampled ones, "
            f"not shapes {true_classes.shape} and {sampled.shape}"
        )
    rows, columns = np.nonzero(np.isin(true_classes, sampled))
    # A class that was sampled twice counts at its last position.
    order = np.argsort(sampled, kind="stable")
    positions = order[np.searchsorted(sampled[order], true_classes[rows, columns], side="right") - 1]
    return rows.astype(np.int32), positions.astype(np.int64), np.full(len(rows), np.finfo(np.float32).min)
