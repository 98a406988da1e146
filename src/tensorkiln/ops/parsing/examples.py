"""The ops that parse tf.Example."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ops.core.registry import host_op, staged_host_op
from tensorkiln.ops.parsing.columns import ColumnReader
from tensorkiln.ops.parsing.features import Features, Keys, Shapes, Types
from tensorkiln.ops.strings.arrays import Arrays, elements, map_elements, quoted
from tensorkiln.protos import message_class

Parser = Callable[[np.ndarray], tuple[Arrays, ...]]

PARSES_RECORDS = "it parses protocol buffers"


def serialized_batch(serialized: np.ndarray, names: np.ndarray | None, ranks: tuple[int, ...]) -> list[bytes]:
    if serialized.ndim not in ranks:
        wanted = " or ".join(("a scalar", "a vector")[rank] for rank in ranks)
        raise InvalidArgumentError(f"serialized must be {wanted}, but has shape {list(serialized.shape)}")
    if names is not None and names.size and names.shape != serialized.shape:
        raise InvalidArgumentError(f"there are {names.size} names for {serialized.size} examples")
    return elements(serialized)


def _parser(features: Features, names: np.ndarray | None, ranks: tuple[int, ...], outputs: int | None = None) -> Parser:
    """The kernel for some features. It takes records of one of the `ranks`, and gives the first `outputs` outputs."""
    reader = ColumnReader(features.wanted)

    def parse(serialized: np.ndarray) -> tuple[Arrays, ...]:
        columns = reader.read_examples(serialized_batch(serialized, names, ranks))
        return features.tensors(columns, serialized.ndim == 1)[:outputs]

    return parse


@staged_host_op("ParseExampleV2", reason=PARSES_RECORDS)
def parse_example_v2(
    names: np.ndarray,
    sparse_keys: np.ndarray,
    dense_keys: np.ndarray,
    ragged_keys: np.ndarray,
    dense_defaults: Arrays,
    *,
    sparse_types: Types,
    ragged_value_types: Types,
    ragged_split_types: Types,
    dense_shapes: Shapes,
) -> Parser:
    ragged = ragged_keys, ragged_value_types, ragged_split_types
    features = Features((sparse_keys, sparse_types), (dense_keys, dense_shapes, dense_defaults), ragged)
    return _parser(features, names, ranks=(0, 1))


@staged_host_op("ParseExample", reason=PARSES_RECORDS)
def parse_example(
    names: np.ndarray,
    sparse_keys: Arrays,
    dense_keys: Arrays,
    dense_defaults: Arrays,
    *,
    sparse_types: Types,
    dense_shapes: Shapes,
) -> Parser:
    features = Features((sparse_keys, sparse_types), (dense_keys, dense_shapes, dense_defaults))
    return _parser(features, names, ranks=(1,), outputs=4)


@staged_host_op("ParseSingleExample", reason=PARSES_RECORDS)
def parse_single_example(
    dense_defaults: Arrays,
    *,
    sparse_keys: Keys,
    dense_keys: Keys,
    sparse_types: Types,
    dense_shapes: Shapes,
) -> Parser:
    features = Features((sparse_keys, sparse_types), (dense_keys, dense_shapes, dense_defaults))
    return _parser(features, None, ranks=(0,), outputs=4)


@host_op("DecodeJSONExample", reason=PARSES_RECORDS)
def decode_json_example(examples: np.ndarray) -> np.ndarray:
    from google.protobuf import json_format

    def to_binary(text: bytes) -> bytes:
        try:
            return json_format.Parse(text, message_class("Example")()).SerializeToString(deterministic=True)
        except (json_format.ParseError, ValueError):
            raise InvalidArgumentError(f"{quoted(text)} is not an Example in JSON") from None

    return map_elements(to_binary, examples)
