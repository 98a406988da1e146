"""Feature crosses: for each row, every combination of one value from each column, joined or hashed."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorkiln.errors import InvalidArgumentError, ResourceExhaustedError
from tensorkiln.ir.dtypes import I32, STRING, U64, DType
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.strings.arrays import (
    ON_STRINGS,
    Arrays,
    SparseParts,
    as_sparse,
    checked_splits,
    positions_in_rows,
    scalar,
    splits_of,
    string_vector,
    vector,
)
from tensorkiln.ops.strings.farmhash import farm_hashes
from tensorkiln.ops.strings.hashing import bytes_of_rows, combine_hashes, into_buckets, sip_hashes
from tensorkiln.primitives import require

_SEPARATOR = b"_X_"


class _Factor(NamedTuple):
    """One column of a cross. Row `i` has the next `counts[i]` of the values."""

    values: np.ndarray
    counts: np.ndarray


def _sparse_column(indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> _Factor:
    if values.ndim != 1 or indices.shape != (len(values), 2) or shape.shape != (2,) or shape[0] < 0:
        raise InvalidArgumentError("a sparse input must be a matrix, with two indices for each value")
    rows = indices[:, 0]
    if rows.size and (rows[0] < 0 or rows[-1] >= shape[0] or (rows[1:] < rows[:-1]).any()):
        raise InvalidArgumentError(f"the rows of a sparse input must be in order, and in [0, {shape[0]})")
    return _Factor(values, np.bincount(rows, minlength=shape[0]))


def _dense_column(matrix: np.ndarray) -> _Factor:
    require(matrix.ndim == 2, "a dense input must be a matrix, but has shape {}", matrix.shape)
    return _Factor(matrix.ravel(), np.full(len(matrix), matrix.shape[1]))


def _ragged_column(values: np.ndarray, splits: np.ndarray) -> _Factor:
    require(values.ndim == 1, "ragged values must be a vector, but have shape {}", values.shape)
    return _Factor(values, np.diff(checked_splits(splits, len(values), "row splits")))


def _columns(indices: Arrays, values: Arrays, shapes: Arrays, dense: Arrays) -> list[_Factor]:
    require(len(values) == len(indices), "there are {} lists of values for {} sparse inputs", len(values), len(indices))
    return [*map(_sparse_column, indices, values, shapes), *map(_dense_column, dense)]


def _combinations(columns: Sequence[_Factor]) -> tuple[Arrays, list[int]]:
    """For each column, which of its values each cross takes; and the number of crosses in each row."""
    if len({len(column.counts) for column in columns}) != 1:
        raise InvalidArgumentError(f"the inputs' batch sizes differ: {[len(column.counts) for column in columns]}")
    if np.prod([column.counts for column in columns], axis=0, dtype=float).sum() >= 2**48:
        raise ResourceExhaustedError("there are too many crosses to hold in memory")
    totals = np.prod([column.counts for column in columns], axis=0).tolist()
    rows, rest = positions_in_rows(totals).T
    picks = []
    for _, counts in reversed(columns):  # the last column varies fastest
        rest, within = np.divmod(rest, counts[rows])
        picks.append((counts.cumsum() - counts)[rows] + within)
    return picks[::-1], totals


def _joined(columns: Sequence[_Factor], separator: bytes) -> tuple[np.ndarray, list[int]]:
    picks, counts = _combinations(columns)
    texts = [
        values if values.dtype == STRING else string_vector(list(map(b"%d".__mod__, values.tolist())))
        for values, _ in columns
    ]
    parts = [text[pick].tolist() for text, pick in zip(texts, picks, strict=True)]
    return string_vector(list(map(separator.join, zip(*parts, strict=True)))), counts


def _hashed(columns: Sequence[_Factor], hashes: Arrays, seed: int | None, buckets: int) -> tuple[np.ndarray, list[int]]:
    picks, counts = _combinations(columns)
    parts = [each[pick] for each, pick in zip(hashes, picks, strict=True)]
    if seed is not None:
        parts.insert(0, np.array([seed % 2**64], U64))
    return into_buckets(functools.reduce(combine_hashes, parts), buckets if buckets > 0 else 2**63 - 1), counts


def _plain_hashes(values: np.ndarray) -> np.ndarray:
    return farm_hashes(values.tolist()) if values.dtype == STRING else values.astype(U64)


def _cross(columns: Sequence[_Factor], dtype: DType, seed: int, buckets: int) -> tuple[np.ndarray, list[int]]:
    if dtype == STRING:
        return _joined(columns, _SEPARATOR)
    return _hashed(columns, [_plain_hashes(column.values) for column in columns], seed, buckets)


@host_op("SparseCross", reason=ON_STRINGS)
def sparse_cross(
    indices: Arrays, values: Arrays, shapes: Arrays, dense: Arrays, *, num_buckets: int, hash_key: int, out_type: DType
) -> SparseParts:
    return as_sparse(*_cross(_columns(indices, values, shapes, dense), out_type, hash_key, num_buckets))


@host_op("SparseCrossV2", reason=ON_STRINGS)
def sparse_cross_v2(indices: Arrays, values: Arrays, shapes: Arrays, dense: Arrays, sep: np.ndarray) -> SparseParts:
    return as_sparse(*_joined(_columns(indices, values, shapes, dense), scalar(sep, "sep")))


@host_op("SparseCrossHashed", reason=ON_STRINGS)
def sparse_cross_hashed(
    indices: Arrays,
    values: Arrays,
    shapes: Arrays,
    dense: Arrays,
    num_buckets: np.ndarray,
    strong_hash: np.ndarray,
    salt: np.ndarray,
) -> SparseParts:
    columns, strong = _columns(indices, values, shapes, dense), scalar(strong_hash, "strong_hash")

    def hashes_of(column: np.ndarray, is_dense: bool) -> np.ndarray:
        if is_dense and not strong:
            return _plain_hashes(column)
        # TensorFlow hashes only the low four bytes of an integer.
        texts = column.tolist() if column.dtype == STRING else bytes_of_rows(column.astype(I32))
        return sip_hashes(texts, vector(salt, "salt")) if strong else farm_hashes(texts)

    hashes = [hashes_of(column.values, number >= len(values)) for number, column in enumerate(columns)]
    return as_sparse(*_hashed(columns, hashes, None, scalar(num_buckets, "num_buckets")))


@host_op("RaggedCross", reason=ON_STRINGS)
def ragged_cross(
    ragged_values: Arrays,
    ragged_splits: Arrays,
    indices: Arrays,
    values: Arrays,
    shapes: Arrays,
    dense: Arrays,
    *,
    input_order: str,
    num_buckets: int,
    hash_key: int,
    out_values_type: DType,
    out_row_splits_type: DType,
) -> tuple[np.ndarray, np.ndarray]:
    # `input_order` has a letter for each column: ragged, sparse or dense.
    kinds = "R" * len(ragged_values) + "S" * len(values) + "D" * len(dense)
    if sorted(input_order) != sorted(kinds) or len(ragged_splits) != len(ragged_values):
        raise InvalidArgumentError(f"input_order '{input_order}' does not describe the inputs")
    given = [*map(_ragged_column, ragged_values, ragged_splits), *_columns(indices, values, shapes, dense)]
    queues = {kind: iter(given[kinds.index(kind) :]) for kind in kinds}
    crosses, counts = _cross([next(queues[kind]) for kind in input_order], out_values_type, hash_key, num_buckets)
    return crosses, splits_of(counts, out_row_splits_type)
