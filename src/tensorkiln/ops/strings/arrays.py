"""Between arrays and the Python lists that C-level loops such as `map` and `bytes.join` work on."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence, Sized
from itertools import accumulate
from typing import Any

import numpy as np

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ir.dtypes import I64, STRING, DType
from tensorkiln.primitives import require

Arrays = list[np.ndarray]  # a list input or output
SparseParts = tuple[np.ndarray, np.ndarray, np.ndarray]  # indices, values and dense shape

ON_STRINGS = "it works on strings"
_SMALL_BATCH = 256  # rows and values together


def raw(attribute: str) -> bytes:
    """The bytes of a string attribute."""
    return attribute.encode("utf-8", "surrogateescape")


def quoted(text: bytes) -> str:
    """The start of a user's string, for a message."""
    return repr(text[:60])[1:] + ("..." if len(text) > 60 else "")


def elements(array: np.ndarray) -> list[Any]:
    return array.ravel().tolist()


def scalar(array: np.ndarray, name: str) -> Any:
    if array.ndim:
        raise InvalidArgumentError(f"{name} must be a scalar, but has shape {list(array.shape)}")
    return array.item()


def vector(array: np.ndarray, name: str) -> list[Any]:
    require(array.ndim == 1, "{} must be a vector, but has shape {}", name, array.shape)
    return array.tolist()


def shaped_like(array: np.ndarray, items: Iterable[object], dtype: DType = STRING) -> np.ndarray:
    return np.fromiter(items, dtype, array.size).reshape(array.shape)


def map_elements(function: Callable[[bytes], object], array: np.ndarray, dtype: DType = STRING) -> np.ndarray:
    return shaped_like(array, map(function, elements(array)), dtype)


def string_vector(items: Sequence[bytes]) -> np.ndarray:
    return np.fromiter(items, STRING, len(items))


def lengths_of(rows: Iterable[Sized]) -> list[int]:
    return list(map(len, rows))


def splits_of(counts: Sequence[int], dtype: DType = I64) -> np.ndarray:
    """Where each row starts, and where the last one ends."""
    return np.fromiter(accumulate(counts, initial=0), dtype, len(counts) + 1)


def checked_splits(splits: np.ndarray, total: int, name: str) -> np.ndarray:
    require(splits.ndim == 1, "{} must be a vector, but has shape {}", name, splits.shape)
    if not splits.size or splits[0] != 0 or splits[-1] != total or np.count_nonzero(splits[1:] < splits[:-1]):
        raise InvalidArgumentError(f"{name} must rise from 0 to the number of values, {total}")
    return splits


def positions_in_rows(counts: list[int]) -> np.ndarray:
    """The (row, column) of each value, when row `i` has `counts[i]` values. The result may be shared and read-only."""
    is_small = len(counts) <= _SMALL_BATCH and len(counts) + sum(counts) <= _SMALL_BATCH
    return _remembered_positions(tuple(counts)) if is_small else _positions(counts)


@functools.lru_cache(maxsize=512)
def _remembered_positions(counts: tuple[int, ...]) -> np.ndarray:
    """Cached, since small batches repeat a few patterns, and NumPy's overhead would be most of their parsing."""
    positions = _positions(counts)
    positions.flags.writeable = False
    return positions


def _positions(counts: Sequence[int]) -> np.ndarray:
    repeats = np.asarray(counts, I64)
    rows = np.arange(len(repeats)).repeat(repeats)
    positions = np.empty((len(rows), 2), I64)
    positions[:, 0] = rows
    positions[:, 1] = np.arange(len(rows)) - (repeats.cumsum() - repeats).repeat(repeats)
    return positions


def as_sparse(values: np.ndarray, counts: list[int]) -> SparseParts:
    """Indices, values and dense shape of a matrix whose rows are filled from the left."""
    return positions_in_rows(counts), values, np.array([len(counts), max(counts, default=0)], I64)
