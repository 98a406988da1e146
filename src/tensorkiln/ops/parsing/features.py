"""The dense, sparse and ragged tensors that columns of features become."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence, Sized
from typing import NamedTuple

import numpy as np

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ir.dtypes import I64, DType
from tensorkiln.ir.shapes import Shape
from tensorkiln.ops.parsing.columns import FeatureColumn
from tensorkiln.ops.strings.arrays import Arrays, as_sparse, elements, quoted, raw, scalar, splits_of

Keys = np.ndarray | Sequence[np.ndarray] | Sequence[str]  # the ops take them as a vector, as scalars or as an attribute
Types = Sequence[DType]
Shapes = Sequence[Shape]


def known_sizes(key: bytes, shape: Shape) -> tuple[int, ...]:
    if shape is None or None in shape:
        raise InvalidArgumentError(f"the feature {quoted(key)} has a shape that is not known")
    return tuple(size for size in shape if size is not None)


def pad_rows(values: np.ndarray, counts: list[int], filler: object) -> np.ndarray:
    """Rows of `counts[i]` items each, filled up to the longest. An item is a slice along the first axis."""
    shape = (len(counts), max(counts, default=0), *values.shape[1:])
    if shape[0] * shape[1] == len(values):
        return values.reshape(shape)
    padded = np.empty(shape, values.dtype)
    padded[...] = filler
    padded[np.arange(shape[1]) < np.array(counts)[:, None]] = values
    return padded


def require_counts(column: FeatureColumn, shape: tuple[int, ...], rows: int) -> None:
    """Require that `rows` features of the column have values, and that each of those fills the shape."""
    size = math.prod(shape)
    if len(column.values) != rows * size or column.counts.count(size) < rows:
        present = [True] * rows if rows == len(column.counts) else column.present
        wrong = next(count for count in np.array(column.counts)[present] if count != size)
        raise column.error(f"has {wrong} values, but its shape is {list(shape)}")


def _dense_maker(key: bytes, shape: Shape, default: np.ndarray) -> Callable[[FeatureColumn], np.ndarray]:
    """The function from a dense feature's column to its tensor. With an empty `default`, the feature is required."""
    if shape and shape[0] is None:
        if default.size != 1:
            problem = f"has a variable length, so its default must be one padding value, not {default.size}"
            raise InvalidArgumentError(f"the feature {quoted(key)} {problem}")
        return functools.partial(_variable_dense, known_sizes(key, shape[1:]), default.reshape(()))
    sizes = known_sizes(key, shape)
    if default.size and default.shape != sizes:
        problem = f"has shape {list(sizes)}, but its default has shape {list(default.shape)}"
        raise InvalidArgumentError(f"the feature {quoted(key)} {problem}")
    return functools.partial(_fixed_dense, sizes, default)


def _variable_dense(item_shape: tuple[int, ...], padding: np.ndarray, column: FeatureColumn) -> np.ndarray:
    stride, counts = math.prod(item_shape), column.counts
    if stride != 1:
        if stride == 0 or any(count % stride for count in counts):
            raise column.error(f"has a number of values that is no multiple of its shape, {list(item_shape)}")
        counts = [count // stride for count in counts]
    return pad_rows(column.values.reshape(-1, *item_shape), counts, padding)


def _fixed_dense(shape: tuple[int, ...], default: np.ndarray, column: FeatureColumn) -> np.ndarray:
    _, values, counts, present = column
    if present is None:
        require_counts(column, shape, len(counts))
        return values.reshape((len(counts), *shape))
    if not default.size:
        raise column.error(f"is required, but example {present.argmin()} lacks it")
    rows = default[None].repeat(len(counts), 0)
    if given := int(np.count_nonzero(present)):
        require_counts(column, shape, given)
        rows[present] = values.reshape(given, *shape)
    return rows


class Parsed(NamedTuple):
    """The outputs of ParseExampleV2, which the other parsing ops give parts of."""

    sparse_indices: list[np.ndarray]
    sparse_values: list[np.ndarray]
    sparse_shapes: list[np.ndarray]
    dense_values: list[np.ndarray]
    ragged_values: list[np.ndarray]
    ragged_splits: list[np.ndarray]

    def add_sparse(self, indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> None:
        self.sparse_indices.append(indices)
        self.sparse_values.append(values)
        self.sparse_shapes.append(shape)


def key_bytes(keys: Keys) -> list[bytes]:
    if isinstance(keys, np.ndarray):
        return elements(keys)
    return [raw(key) if isinstance(key, str) else scalar(key, "a key") for key in keys]


def typed_keys(kind: str, keys: Keys, dtypes: Types, *properties: Sized) -> list[tuple[bytes, DType]]:
    """Each key with its dtype. Requires that each list of other properties has an item for each key too."""
    names = key_bytes(keys)
    if any(len(items) != len(names) for items in (dtypes, *properties)):
        raise InvalidArgumentError(f"the types, shapes or defaults do not match the {len(names)} {kind} keys")
    return list(zip(names, dtypes, strict=True))


class Features:
    """The features that an op asks for: sparse ones, then dense ones, then ragged ones."""

    def __init__(
        self,
        sparse: tuple[Keys, Types],
        dense: tuple[Keys, Shapes, Arrays],
        ragged: tuple[Keys, Types, Types] = ((), (), ()),
    ) -> None:
        """After their keys, dense features have shapes and defaults, and ragged ones dtypes of values and of splits."""
        keys, shapes, defaults = dense
        sparse_keys = typed_keys("sparse", *sparse)
        dense_keys = typed_keys("dense", keys, [default.dtype for default in defaults], shapes)
        self.wanted = [*sparse_keys, *dense_keys, *typed_keys("ragged", *ragged)]
        self.dense = slice(len(sparse_keys), len(sparse_keys) + len(dense_keys))
        self._dense_makers = list(map(_dense_maker, key_bytes(keys), shapes, defaults))
        self._splits_dtypes = ragged[2]

    def tensors(self, columns: Sequence[FeatureColumn], batched: bool) -> Parsed:
        """From the columns that are `wanted`."""
        parsed = Parsed([], [], [], [], [], [])
        for _, values, counts, _ in columns[: self.dense.start]:
            if batched:
                parsed.add_sparse(*as_sparse(values, counts))
            else:
                parsed.add_sparse(np.arange(len(values))[:, None], values, np.array(counts, I64))
        for make, column in zip(self._dense_makers, columns[self.dense], strict=True):
            parsed.dense_values.append(make(column) if batched else make(column)[0, ...])
        for dtype, (_, values, counts, _) in zip(self._splits_dtypes, columns[self.dense.stop :], strict=True):
            parsed.ragged_values.append(values)
            parsed.ragged_splits.append(splits_of(counts, dtype) if batched else np.empty(0, dtype))
        return parsed
