"""From serialized examples to columns of values.

Protobuf's C parser does the gathering (see protos/columns.proto), so Python makes a few calls for each record and a few
for each dtype, but none for each value. Large batches are read by `wire` if they can be, with no calls for each record.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ir.dtypes import F32, I64, NAMES, STRING, DType
from tensorkiln.ops.parsing import wire
from tensorkiln.ops.strings.arrays import quoted
from tensorkiln.primitives import require
from tensorkiln.protos import Message, message_class

Record = dict[bytes, bytes]  # each name's serialized Feature or FeatureList

_KINDS = {STRING: "bytes_list", F32: "float_list", I64: "int64_list"}  # the field of Feature that holds each dtype
_EMPTY_LIST_BYTES = 4  # a longer feature holds a value
_FEW_NUMBERS = 64  # for fewer, iterating costs less than asking protobuf for an array
_MANY_EXAMPLES = 256  # for fewer, NumPy's cost for each call is more than protobuf's for each feature


class FeatureColumn(NamedTuple):
    """The features of one name: feature `i` has the next `counts[i]` of the values.

    `present` is false for a feature that is missing or has no kind, and is None if there is no such feature.
    """

    key: bytes
    values: np.ndarray
    counts: list[int]
    present: np.ndarray | None

    def error(self, problem: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"the feature {quoted(self.key)} {problem}")


@functools.cache
def _parser(view: str) -> Callable[[bytes], Message]:
    return message_class(view, "tensorkiln").FromString


def parse_all(view: str, serialized: Sequence[bytes], what: str) -> list[Message]:
    """Each string as the message `view` of protos/columns.proto. An error calls the string a `what`."""
    messages: list[Message] = []
    try:
        messages.extend(map(_parser(view), serialized))
    except DecodeError:
        raise InvalidArgumentError(f"{quoted(serialized[len(messages)])} is not a serialized {what}") from None
    return messages


def record_of(features: Message) -> Record:
    entries = features.entries
    try:
        return dict(zip(entries.keys[:], entries.values[:], strict=True))
    except ValueError:
        raise InvalidArgumentError("an example has a feature that lacks its name or its value") from None


class ColumnReader:
    """Gives a column for each of the `wanted` keys and dtypes. Those of one dtype are read together."""

    def __init__(self, wanted: Sequence[tuple[bytes, DType]]) -> None:
        self.keys = [key for key, _ in wanted]
        self._groups: dict[DType, list[int]] = {}
        for at, (_, dtype) in enumerate(wanted):
            require(dtype in _KINDS, "a feature can be float32, int64 or string, but not {}", NAMES[dtype])
            self._groups.setdefault(dtype, []).append(at)

    def read_examples(self, serialized: list[bytes]) -> list[FeatureColumn]:
        if len(serialized) >= _MANY_EXAMPLES and self.keys:
            with contextlib.suppress(wire.Irregular):
                return self._read_regular(wire.Examples(serialized, self._wire_keys))
        records = [record_of(example.features) for example in parse_all("ExampleView", serialized, "Example")]
        return self.read(features_named(records, self.keys))

    def read(self, features: Sequence[list[bytes]]) -> list[FeatureColumn]:
        """From each column's serialized features, among which an empty string is one that is not present."""
        columns: dict[int, FeatureColumn] = {}
        for dtype, group in self._groups.items():
            read = _read_values([feature for at in group for feature in features[at]], dtype)
            if read is None:
                tags = (b"", bytes([wire.KIND_TAGS[dtype]]))
                wrong = next((at for at in group if any(each[:1] not in tags for each in features[at])), group[0])
                raise InvalidArgumentError(f"the feature {quoted(self.keys[wrong])} is not of type {NAMES[dtype]}")
            values, all_counts = read
            first_feature = start = 0
            for at in group:
                own = features[at]
                counts = all_counts[first_feature : first_feature + len(own)]
                end = start + sum(counts)
                present = None if all(own) else np.array(list(map(bool, own)))
                columns[at] = FeatureColumn(self.keys[at], values[start:end], counts, present)
                first_feature, start = first_feature + len(own), end
        return [columns[at] for at in range(len(self.keys))]

    @functools.cached_property
    def _wire_keys(self) -> wire.KeyTable:
        return wire.KeyTable(self.keys)

    def _read_regular(self, examples: wire.Examples) -> list[FeatureColumn]:
        columns: dict[int, FeatureColumn] = {}
        for dtype, group in self._groups.items():
            values, counts, present = examples.read([self.keys[at] for at in group], dtype)
            pieces = np.split(values, counts.sum(1).cumsum()[:-1])
            for at, piece, own_counts, is_there in zip(group, pieces, counts.tolist(), present, strict=True):
                columns[at] = FeatureColumn(self.keys[at], piece, own_counts, None if is_there.all() else is_there)
        return [columns[at] for at in range(len(self.keys))]


def features_named(records: Sequence[Record], keys: Sequence[bytes]) -> list[list[bytes]]:
    """For each key, what each record has under it."""
    if len(records) == 1:
        find = records[0].get
        return [[find(key, b"")] for key in keys]
    return [[record.get(key, b"") for record in records] for key in keys]


def _read_values(features: list[bytes], dtype: DType) -> tuple[np.ndarray, list[int]] | None:
    """All the values and how many each feature has, or None if some feature is of another kind."""
    kind, joined = _KINDS[dtype], [b"".join(features)]
    (merged,) = parse_all("MergedFeatures", joined, "feature")
    if len(merged.ListFields()) > merged.HasField(kind):
        return None
    items = getattr(merged, kind).value
    count = len(items)
    values = np.fromiter(items[:], dtype, count) if count < _FEW_NUMBERS or dtype == STRING else np.array(items, dtype)
    counts = [1 if len(feature) > _EMPTY_LIST_BYTES else 0 for feature in features]
    if sum(counts) == count:  # then no feature has more than one value
        return values, counts
    (separate,) = parse_all("SeparateFeatures", joined, "feature")
    counts = list(map(len, map(attrgetter("value"), getattr(separate, kind))))
    if len(counts) != len(features) - features.count(b""):
        return None
    present = iter(counts)
    return values, [next(present) if feature else 0 for feature in features]
