"""Ops that join strings and split them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import chain, dropwhile, pairwise
from operator import not_

import numpy as np

from tensorkiln.errors import InvalidArgumentError, OutOfRangeError
from tensorkiln.ir.dtypes import STRING
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.strings.arrays import (
    ON_STRINGS,
    SparseParts,
    as_sparse,
    checked_splits,
    elements,
    lengths_of,
    raw,
    scalar,
    shaped_like,
    splits_of,
    string_vector,
    vector,
)
from tensorkiln.primitives import require

_BYTES = [bytes([value]) for value in range(256)]


@host_op("StringJoin", reason=ON_STRINGS)
def string_join(inputs: list[np.ndarray], *, separator: str) -> np.ndarray:
    if not inputs:
        return np.array(b"", STRING)
    widest = max(inputs, key=np.ndim)
    for part in inputs:
        if part.ndim and part.shape != widest.shape:
            raise InvalidArgumentError(f"the shapes {list(widest.shape)} and {list(part.shape)} differ")
    columns = [elements(part) if part.ndim else [part.item()] * widest.size for part in inputs]
    return shaped_like(widest, map(raw(separator).join, zip(*columns, strict=True)))


@host_op("ReduceJoin", reason=ON_STRINGS)
def reduce_join(strings: np.ndarray, indices: np.ndarray, *, keep_dims: bool, separator: str) -> np.ndarray:
    rank, given = strings.ndim, elements(indices)
    if not all(-rank <= axis < rank for axis in given):
        raise OutOfRangeError(f"the axes {given} are out of range for rank {rank}")
    # The first axis named is joined first, so it varies fastest.
    joined = [axis % rank for axis in reversed(given)]
    if len(set(joined)) < len(joined):
        raise InvalidArgumentError(f"an axis is repeated in {given}")
    kept = [axis for axis in range(rank) if axis not in joined]
    shape = [1 if axis in joined else strings.shape[axis] for axis in (range(rank) if keep_dims else kept)]
    rows = strings.transpose(kept + joined).reshape(math.prod(shape), math.prod(strings.shape[axis] for axis in joined))
    return np.fromiter(map(raw(separator).join, rows.tolist()), STRING, len(rows)).reshape(shape)


@host_op("UnsortedSegmentJoin", reason=ON_STRINGS)
def unsorted_segment_join(
    strings: np.ndarray, segment_ids: np.ndarray, num_segments: np.ndarray, *, separator: str
) -> np.ndarray:
    count = scalar(num_segments, "num_segments")
    require(count >= 0, "num_segments must not be negative, but is {}", count)
    if strings.shape[: segment_ids.ndim] != segment_ids.shape:
        raise InvalidArgumentError(f"the shape {list(strings.shape)} does not start with {list(segment_ids.shape)}")
    ids, inner = segment_ids.ravel(), strings.shape[segment_ids.ndim :]
    if ids.size and not 0 <= ids.min() <= ids.max() < count:
        raise InvalidArgumentError(f"segment ids must be in [0, {count})")
    result = np.full((count, math.prod(inner)), b"", STRING)
    order = ids.argsort(kind="stable")
    present, starts = np.unique(ids[order], return_index=True)
    segments, join = [slice(*span) for span in pairwise([*starts.tolist(), ids.size])], raw(separator).join
    for index, column in enumerate(strings.reshape(ids.size, result.shape[1])[order].T.tolist()):
        # TensorFlow writes no separator while the result is still empty.
        result[present, index] = string_vector([join(dropwhile(not_, column[segment])) for segment in segments])
    return result.reshape(count, *inner)


def _sparse_tokens(rows: list[list[bytes]]) -> SparseParts:
    counts = lengths_of(rows)
    return as_sparse(np.fromiter(chain.from_iterable(rows), STRING, sum(counts)), counts)


@host_op("StringSplit", reason=ON_STRINGS)
def string_split(strings: np.ndarray, delimiter: np.ndarray, *, skip_empty: bool) -> SparseParts:
    """Every byte of `delimiter` separates tokens. With none, every byte of the string is a token."""
    texts, delimiters = vector(strings, "input"), scalar(delimiter, "delimiter")
    if not delimiters:
        return _sparse_tokens([[_BYTES[value] for value in text] for text in texts])
    first = delimiters[:1]
    if len(delimiters) > 1:
        to_first = bytes.maketrans(delimiters, first * len(delimiters))
        texts = [text.translate(to_first) for text in texts]
    if skip_empty:
        rows = [text.split(first) for text in texts]
        return _sparse_tokens([row if all(row) else list(filter(None, row)) for row in rows])
    return _sparse_tokens([text.split(first) if text else [] for text in texts])


def _split_at_spaces(text: bytes, limit: int) -> list[bytes]:
    tokens = text.split(None, limit)
    # TensorFlow keeps what is left after the last split even if that is nothing.
    return [*tokens, b""] if len(tokens) == limit else tokens


@host_op("StringSplitV2", reason=ON_STRINGS)
def string_split_v2(strings: np.ndarray, sep: np.ndarray, *, maxsplit: int) -> SparseParts:
    texts, separator = vector(strings, "input"), scalar(sep, "sep")
    if maxsplit == 0:
        return _sparse_tokens([[text] for text in texts])
    if separator or maxsplit < 0:
        return _sparse_tokens([text.split(separator or None, maxsplit) for text in texts])
    return _sparse_tokens([_split_at_spaces(text, maxsplit) for text in texts])


def _windows(tokens: list[bytes], width: int) -> Iterable[tuple[bytes, ...]]:
    count = len(tokens) - width + 1
    return zip(*[tokens[start : start + count] for start in range(width)], strict=True) if count > 0 else ()


@host_op("StringNGrams", reason=ON_STRINGS)
def string_ngrams(
    data: np.ndarray,
    data_splits: np.ndarray,
    *,
    separator: str,
    ngram_widths: tuple[int, ...],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> tuple[np.ndarray, np.ndarray]:
    if min(ngram_widths, default=1) < 1:
        raise InvalidArgumentError(f"ngram_widths must be positive, but are {list(ngram_widths)}")
    tokens = elements(data)
    bounds = checked_splits(data_splits, len(tokens), "data_splits").tolist() if data_splits.size else []
    if not tokens or not bounds:
        return string_vector([]), np.zeros_like(data_splits)
    join, left, right = raw(separator).join, [raw(left_pad)], [raw(right_pad)]
    ngrams: list[bytes] = []
    counts = []
    for start, end in pairwise(bounds):
        row, before = tokens[start:end], len(ngrams)
        for width in ngram_widths:
            padding = width - 1 if pad_width < 0 else min(pad_width, width - 1)
            ngrams += row if width == 1 else map(join, _windows(left * padding + row + right * padding, width))
        if preserve_short_sequences and row and len(ngrams) == before:
            require(pad_width >= 0, "pad_width must not be negative when short sequences are preserved")
            ngrams.append(join(left * pad_width + row + right * pad_width))
        counts.append(len(ngrams) - before)
    return string_vector(ngrams), splits_of(counts, data_splits.dtype)
