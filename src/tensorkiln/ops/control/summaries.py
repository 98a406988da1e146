"""Summaries for TensorBoard. TensorFlow 1's are values. TensorFlow 2's go to a file, so here they are dropped."""

from __future__ import annotations

import functools
import itertools
import logging
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ir.dtypes import F64, STRING
from tensorkiln.ops.core.context import Context
from tensorkiln.ops.core.omissions import NO_EVENT_FILE, SUMMARY_WRITES
from tensorkiln.ops.core.registry import Effect, host_op
from tensorkiln.ops.strings.arrays import elements, quoted, scalar

_SUMMARISES, _DROPPED = "it writes a protocol buffer", "it stands for a summary writer, and writes nothing"
_LEAST_LIMIT, _GREATEST_LIMIT, _LIMIT_RATIO = 1e-12, 1e20, 1.1


def _parsed(kind: str, text: bytes) -> Any:
    from google.protobuf.message import DecodeError

    from tensorkiln import protos

    try:
        return protos.message_class(kind).FromString(text)
    except DecodeError:
        raise InvalidArgumentError(f"{quoted(text)} is not a serialized {kind}") from None


def _serialized(values: Sequence[object]) -> np.ndarray:
    from tensorkiln import protos

    return np.array(protos.message_class("Summary")(value=values).SerializeToString(), STRING)


def _tag(tag: bytes) -> str:
    return tag.decode(errors="replace")


@host_op("ScalarSummary", reason=_SUMMARISES)
def scalar_summary(tags: np.ndarray, values: np.ndarray) -> np.ndarray:
    if tags.shape != values.shape:
        raise InvalidArgumentError(f"the tags have shape {list(tags.shape)}, but the values {list(values.shape)}")
    pairs = zip(elements(tags), elements(values.astype(F64)), strict=True)
    return _serialized([{"tag": _tag(tag), "simple_value": value} for tag, value in pairs])


@functools.cache
def _bucket_limits() -> np.ndarray:
    positive = [_LEAST_LIMIT]
    while (limit := positive[-1] * _LIMIT_RATIO) < _GREATEST_LIMIT:
        positive.append(limit)
    positive.append(sys.float_info.max)
    return np.array([*(-limit for limit in reversed(positive)), 0, *positive])


@host_op("HistogramSummary", reason=_SUMMARISES)
def histogram_summary(tag: np.ndarray, values: np.ndarray) -> np.ndarray:
    name, numbers, limits = scalar(tag, "tag"), values.astype(F64).ravel(), _bucket_limits()
    if not np.isfinite(numbers).all():
        raise InvalidArgumentError(f"the histogram {quoted(name)} has a NaN or an infinity")
    counts = np.bincount(limits[:-1].searchsorted(numbers, "right"), minlength=len(limits))
    is_kept = (counts > 0) | np.append(counts[1:] > 0, True)  # a run of empty buckets becomes one
    histogram = {
        "min": numbers.min(initial=limits[-1]),
        "max": numbers.max(initial=limits[0]),
        "num": len(numbers),
        "sum": numbers.sum(),
        "sum_squares": numbers @ numbers,
        "bucket_limit": limits[is_kept].tolist(),
        "bucket": counts[is_kept].tolist(),
    }
    return _serialized([{"tag": _tag(name), "histo": histogram}])


@host_op("TensorSummaryV2", reason=_SUMMARISES)
def tensor_summary(tag: np.ndarray, tensor: np.ndarray, metadata: np.ndarray) -> np.ndarray:
    from tensorkiln.protos.tensors import encode_tensor

    name, described = _tag(scalar(tag, "tag")), _parsed("SummaryMetadata", scalar(metadata, "the metadata"))
    return _serialized([{"tag": name, "tensor": encode_tensor(tensor), "metadata": described}])


@host_op("MergeSummary", reason=_SUMMARISES)
def merge_summary(inputs: Sequence[np.ndarray]) -> np.ndarray:
    values = [value for array in inputs for text in elements(array) for value in _parsed("Summary", text).value]
    for tag, count in Counter(value.tag for value in values if value.tag).most_common(1):
        if count > 1:
            raise InvalidArgumentError(f"{count} summaries have the tag '{tag}'")
    return _serialized(values)


@host_op("SummaryWriter", reason=_DROPPED)
def summary_writer() -> np.ndarray:
    return np.array(None, object)


@host_op("CreateSummaryFileWriter", "FlushSummaryWriter", "CloseSummaryWriter", reason=_DROPPED, effect=Effect.WRITES)
def use_writer(*operands: object) -> None:
    return None


@host_op(*SUMMARY_WRITES, reason=_DROPPED, effect=Effect.WRITES)
def write_summary(*operands: object, context: Context) -> None:
    """Drops the summary, and warns once for each model."""
    if next(context.host.resource("dropped summaries", itertools.count)) == 0:
        logging.getLogger("tensorkiln").warning("%s: %s", context.op.location or context.op.name, NO_EVENT_FILE)
