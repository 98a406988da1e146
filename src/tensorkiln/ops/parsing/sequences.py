"""The ops that parse tf.SequenceExample: context features, and a list of features for each name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ir.dtypes import I64, STRING
from tensorkiln.ir.shapes import Shape
from tensorkiln.ops.core.registry import staged_host_op
from tensorkiln.ops.parsing.columns import Column, ColumnReader, features_named, parse_all, record_of
from tensorkiln.ops.parsing.examples import PARSES_RECORDS, Arrays, Parser, Types, scalar_keys, serialized_batch
from tensorkiln.ops.parsing.features import (
    Described,
    Features,
    Parsed,
    described,
    described_dense,
    known_sizes,
    pad_rows,
    require_counts,
)
from tensorkiln.ops.strings.arrays import elements, positions_in_rows, quoted, raw, splits_of

Shapes = tuple[Shape, ...]
Keys = tuple[str, ...]


class ParsedLists(NamedTuple):
    """`features.ragged_splits` divides values into steps, and `outer_splits` divides steps into examples."""

    features: Parsed
    dense_lengths: Arrays
    outer_splits: Arrays


class _Sequences:
    """The lists are described as features are, but a dense one is (key, dtype, shape, whether it may be missing)."""

    def __init__(self, context: Features, sparse: Described, dense: Described, ragged: Described = ()) -> None:
        self._context, self._context_keys = context, [key for key, _ in context.wanted]
        self._list_keys = [each[0] for each in (*sparse, *dense, *ragged)]
        self._reader = ColumnReader([*context.wanted, *(each[:2] for each in (*sparse, *dense, *ragged))])
        self._dense = slice(len(sparse), len(sparse) + len(dense))
        self._steps = [(known_sizes(key, shape), b"" if dtype == STRING else 0) for key, dtype, shape, _ in dense]
        self._required = {key for key, _, _, is_optional in dense if not is_optional}
        self._splits_dtypes = [dtype for _, _, dtype in ragged]

    def parse(self, serialized: np.ndarray, names: np.ndarray, ranks: tuple[int, ...]) -> tuple[Parsed, ParsedLists]:
        examples = parse_all("SequenceExampleView", serialized_batch(serialized, names, ranks), "SequenceExample")
        contexts = [record_of(each.features) for each in examples]
        feature_lists = [record_of(each.feature_lists) for each in examples]
        for context, lists in zip(contexts, feature_lists, strict=True):
            if not lists.keys() >= self._required:
                lacking = quoted(min(self._required - lists.keys()))
                raise InvalidArgumentError(f"the feature list {lacking} is required, but an example lacks it")
            for key in () if all(context.values()) else self._context_keys[self._context.dense]:
                if context.get(key) == b"":  # in an Example, this would be a missing feature
                    raise InvalidArgumentError(f"the feature {quoted(key)} has no kind")
        features, lengths = features_named(contexts, self._context_keys), []
        for serialized_lists in features_named(feature_lists, self._list_keys):
            steps, counts = _steps(serialized_lists)
            features.append(steps)
            lengths.append(counts)
        columns, count, batched = self._reader.read(features), len(self._context_keys), serialized.ndim == 1
        return self._context.tensors(columns[:count], batched), self._tensors(columns[count:], lengths, batched)

    def _tensors(self, columns: Sequence[Column], all_lengths: Sequence[list[int]], batched: bool) -> ParsedLists:
        """Each column has the steps of all the examples, and its lengths say how many each example has."""
        parsed, dense_lengths, outer_splits = result = ParsedLists(Parsed([], [], [], [], [], []), [], [])
        lists = list(zip(columns, all_lengths, strict=True))
        for (_, values, counts, _), lengths in lists[: self._dense.start]:
            indices, shape = positions_in_rows(counts), [len(counts), max(counts, default=0)]
            if batched:  # each step's number becomes its example and its place there
                indices = np.column_stack([positions_in_rows(lengths)[indices[:, 0]], indices[:, 1]])
                shape[:1] = len(lengths), max(lengths, default=0)
            parsed.add_sparse(indices, values, np.array(shape, I64))
        for (step_shape, filler), (column, lengths) in zip(self._steps, lists[self._dense], strict=True):
            require_counts(column, step_shape, len(column.counts))
            steps = column.values.reshape((len(column.counts), *step_shape))
            parsed.dense_values.append(pad_rows(steps, lengths, filler) if batched else steps)
            dense_lengths.append(np.array(lengths if batched else lengths[0], I64))
        for dtype, (column, lengths) in zip(self._splits_dtypes, lists[self._dense.stop :], strict=True):
            parsed.ragged_values.append(column.values)
            parsed.ragged_splits.append(splits_of(column.counts, dtype))
            outer_splits.append(splits_of(lengths, dtype))
        return result


def _steps(feature_lists: list[bytes]) -> tuple[list[bytes], list[int]]:
    """The features of all the lists, and how many each has."""
    steps: list[bytes] = []
    lengths = []
    for feature_list in parse_all("FeatureListView", feature_lists, "feature list"):
        features = feature_list.features[:]
        steps += features
        lengths.append(len(features))
    return steps, lengths


@staged_host_op("ParseSequenceExampleV2", reason=PARSES_RECORDS)
def parse_sequence_example_v2(
    debug_name: np.ndarray,
    context_sparse_keys: np.ndarray,
    context_dense_keys: np.ndarray,
    context_ragged_keys: np.ndarray,
    sparse_keys: np.ndarray,
    dense_keys: np.ndarray,
    ragged_keys: np.ndarray,
    may_be_missing: np.ndarray,
    context_defaults: Arrays,
    *,
    context_sparse_types: Types,
    context_ragged_value_types: Types,
    context_ragged_split_types: Types,
    context_dense_shapes: Shapes,
    feature_list_dense_types: Types,
    feature_list_sparse_types: Types,
    feature_list_ragged_value_types: Types,
    feature_list_ragged_split_types: Types,
    feature_list_dense_shapes: Shapes,
) -> Parser:
    context = Features(
        described("sparse", elements(context_sparse_keys), context_sparse_types),
        described_dense(elements(context_dense_keys), context_dense_shapes, context_defaults),
        described("ragged", elements(context_ragged_keys), context_ragged_value_types, context_ragged_split_types),
    )
    optional = elements(may_be_missing)
    sequences = _Sequences(
        context,
        described("sparse", elements(sparse_keys), feature_list_sparse_types),
        described("dense", elements(dense_keys), feature_list_dense_types, feature_list_dense_shapes, optional),
        described("ragged", elements(ragged_keys), feature_list_ragged_value_types, feature_list_ragged_split_types),
    )

    def parse(serialized: np.ndarray) -> tuple[Arrays, ...]:
        features, (lists, lengths, outer_splits) = sequences.parse(serialized, debug_name, ranks=(0, 1))
        return *features, *lists[:4], lengths, lists.ragged_values, outer_splits, lists.ragged_splits

    return parse


@staged_host_op("ParseSequenceExample", reason=PARSES_RECORDS)
def parse_sequence_example(
    debug_name: np.ndarray,
    context_defaults: Arrays,
    *,
    feature_list_dense_missing_assumed_empty: Keys,
    context_sparse_keys: Keys,
    context_dense_keys: Keys,
    feature_list_sparse_keys: Keys,
    feature_list_dense_keys: Keys,
    context_sparse_types: Types,
    context_dense_shapes: Shapes,
    feature_list_dense_types: Types,
    feature_list_sparse_types: Types,
    feature_list_dense_shapes: Shapes,
) -> Parser:
    sparse = described("sparse", list(map(raw, context_sparse_keys)), context_sparse_types)
    dense = described_dense(list(map(raw, context_dense_keys)), context_dense_shapes, context_defaults)
    context = Features(sparse, dense)
    keys = list(map(raw, feature_list_dense_keys))
    optional = [key in feature_list_dense_missing_assumed_empty for key in feature_list_dense_keys]
    sparse = described("sparse", list(map(raw, feature_list_sparse_keys)), feature_list_sparse_types)
    dense = described("dense", keys, feature_list_dense_types, feature_list_dense_shapes, optional)
    sequences = _Sequences(context, sparse, dense)

    def parse(serialized: np.ndarray) -> tuple[Arrays, ...]:
        features, (lists, lengths, _) = sequences.parse(serialized, debug_name, ranks=(1,))
        return *features[:4], *lists[:4], lengths

    return parse


@staged_host_op("ParseSingleSequenceExample", reason=PARSES_RECORDS)
def parse_single_sequence_example(
    may_be_missing: np.ndarray,
    context_sparse_keys: Arrays,
    context_dense_keys: Arrays,
    sparse_keys: Arrays,
    dense_keys: Arrays,
    context_defaults: Arrays,
    debug_name: np.ndarray,
    *,
    context_sparse_types: Types,
    context_dense_shapes: Shapes,
    feature_list_dense_types: Types,
    feature_list_sparse_types: Types,
    feature_list_dense_shapes: Shapes,
) -> Parser:
    sparse = described("sparse", scalar_keys(context_sparse_keys), context_sparse_types)
    dense = described_dense(scalar_keys(context_dense_keys), context_dense_shapes, context_defaults)
    context = Features(sparse, dense)
    keys, optional_keys = scalar_keys(dense_keys), set(elements(may_be_missing))
    optional = [key in optional_keys for key in keys]
    sparse = described("sparse", scalar_keys(sparse_keys), feature_list_sparse_types)
    dense = described("dense", keys, feature_list_dense_types, feature_list_dense_shapes, optional)
    sequences = _Sequences(context, sparse, dense)

    def parse(serialized: np.ndarray) -> tuple[Arrays, ...]:
        features, lists = sequences.parse(serialized, debug_name, ranks=(0,))
        return *features[:4], *lists.features[:4]

    return parse
