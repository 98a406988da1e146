"""The ops that parse tf.SequenceExample: context features, and a list of features for each name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ir.dtypes import I64
from tensorkiln.ops.array.operands import zero
from tensorkiln.ops.core.registry import staged_host_op
from tensorkiln.ops.parsing.columns import ColumnReader, FeatureColumn, features_named, parse_all, record_of
from tensorkiln.ops.parsing.examples import PARSES_RECORDS, Parser, serialized_batch
from tensorkiln.ops.parsing.features import (
    Features,
    Keys,
    Parsed,
    Shapes,
    Types,
    key_bytes,
    known_sizes,
    pad_rows,
    require_counts,
    typed_keys,
)
from tensorkiln.ops.strings.arrays import Arrays, elements, positions_in_rows, quoted, splits_of


class ParsedLists(NamedTuple):
    """`features.ragged_splits` divides values into steps, and `outer_splits` divides steps into examples."""

    features: Parsed
    dense_lengths: Arrays
    outer_splits: Arrays


class _Sequences:
    """The context features and the feature lists that an op asks for."""

    def __init__(
        self,
        context: Features,
        sparse: tuple[Keys, Types],
        dense: tuple[Keys, Types, Shapes, Sequence[bool]],
        ragged: tuple[Keys, Types, Types] = ((), (), ()),
    ) -> None:
        """The lists are given as for `Features`, but dense ones have dtypes, shapes and whether they may be missing."""
        sparse_keys, dense_keys = typed_keys("sparse", *sparse), typed_keys("dense", *dense)
        lists = [*sparse_keys, *dense_keys, *typed_keys("ragged", *ragged)]
        self._context, self._context_keys = context, [key for key, _ in context.wanted]
        self._list_keys = [key for key, _ in lists]
        self._reader = ColumnReader([*context.wanted, *lists])
        self._dense = slice(len(sparse_keys), len(sparse_keys) + len(dense_keys))
        keys, shapes, may_be_missing = key_bytes(dense[0]), dense[2], dense[3]
        self._step_shapes = list(map(known_sizes, keys, shapes))
        self._required = {key for key, is_optional in zip(keys, may_be_missing, strict=True) if not is_optional}
        self._splits_dtypes = ragged[2]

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

    def _tensors(
        self, columns: Sequence[FeatureColumn], all_lengths: Sequence[list[int]], batched: bool
    ) -> ParsedLists:
        """Each column has the steps of all the examples, and its lengths say how many each example has."""
        parsed, dense_lengths, outer_splits = result = ParsedLists(Parsed([], [], [], [], [], []), [], [])
        lists = list(zip(columns, all_lengths, strict=True))
        for (_, values, counts, _), lengths in lists[: self._dense.start]:
            indices, shape = positions_in_rows(counts), [len(counts), max(counts, default=0)]
            if batched:  # each step's number becomes its example and its place there
                indices = np.column_stack([positions_in_rows(lengths)[indices[:, 0]], indices[:, 1]])
                shape[:1] = len(lengths), max(lengths, default=0)
            parsed.add_sparse(indices, values, np.array(shape, I64))
        for step_shape, (column, lengths) in zip(self._step_shapes, lists[self._dense], strict=True):
            require_counts(column, step_shape, len(column.counts))
            steps = column.values.reshape((len(column.counts), *step_shape))
            parsed.dense_values.append(pad_rows(steps, lengths, zero(steps.dtype)) if batched else steps)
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
        (context_sparse_keys, context_sparse_types),
        (context_dense_keys, context_dense_shapes, context_defaults),
        (context_ragged_keys, context_ragged_value_types, context_ragged_split_types),
    )
    dense = dense_keys, feature_list_dense_types, feature_list_dense_shapes, elements(may_be_missing)
    ragged = ragged_keys, feature_list_ragged_value_types, feature_list_ragged_split_types
    sequences = _Sequences(context, (sparse_keys, feature_list_sparse_types), dense, ragged)

    def parse(serialized: np.ndarray) -> tuple[Arrays, ...]:
        features, (lists, lengths, outer_splits) = sequences.parse(serialized, debug_name, ranks=(0, 1))
        return *features, *lists[:4], lengths, lists.ragged_values, outer_splits, lists.ragged_splits

    return parse


@staged_host_op("ParseSequenceExample", reason=PARSES_RECORDS)
def parse_sequence_example(
    debug_name: np.ndarray,
    context_defaults: Arrays,
    *,
    feature_list_dense_missing_assumed_empty: Sequence[str],
    context_sparse_keys: Keys,
    context_dense_keys: Keys,
    feature_list_sparse_keys: Keys,
    feature_list_dense_keys: Sequence[str],
    context_sparse_types: Types,
    context_dense_shapes: Shapes,
    feature_list_dense_types: Types,
    feature_list_sparse_types: Types,
    feature_list_dense_shapes: Shapes,
) -> Parser:
    context_dense = context_dense_keys, context_dense_shapes, context_defaults
    context = Features((context_sparse_keys, context_sparse_types), context_dense)
    optional = [key in feature_list_dense_missing_assumed_empty for key in feature_list_dense_keys]
    dense = feature_list_dense_keys, feature_list_dense_types, feature_list_dense_shapes, optional
    sequences = _Sequences(context, (feature_list_sparse_keys, feature_list_sparse_types), dense)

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
    context_dense = context_dense_keys, context_dense_shapes, context_defaults
    context = Features((context_sparse_keys, context_sparse_types), context_dense)
    optional_keys = set(elements(may_be_missing))
    optional = [key in optional_keys for key in key_bytes(dense_keys)]
    dense = dense_keys, feature_list_dense_types, feature_list_dense_shapes, optional
    sequences = _Sequences(context, (sparse_keys, feature_list_sparse_types), dense)

    def parse(serialized: np.ndarray) -> tuple[Arrays, ...]:
        features, lists = sequences.parse(serialized, debug_name, ranks=(0,))
        return *features[:4], *lists.features[:4]

    return parse
