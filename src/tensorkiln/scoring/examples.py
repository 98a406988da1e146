"""For a model that parses tf.Example: the features that it asks for, and examples made of a table's columns."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorkiln import protos
from tensorkiln.ir.dtypes import F32, I64, STRING, DType
from tensorkiln.ir.graph import Function, Op, Value, walk
from tensorkiln.scoring.arrays import is_text, to_numpy
from tensorkiln.scoring.bad_rows import BadRows, renumbering
from tensorkiln.scoring.cells import read_cells

_OTHER_PARSERS = ("ParseSequenceExample", "ParseSequenceExampleV2", "ParseSingleSequenceExample", "DecodeProtoV2")
_EXAMPLE_PARSERS = ("ParseExample", "ParseExampleV2", "ParseSingleExample")
_RESHAPES = ("EnsureShape", "ExpandDims", "Identity", "Pack", "Reshape", "Squeeze")
_KINDS = {STRING: "bytes_list", F32: "float_list", I64: "int64_list"}


class Feature(NamedTuple):
    """A feature of a tf.Example that the model parses. A job's recorded progress holds a key of this class's `repr`."""

    name: str
    dtype: DType
    is_required: bool = False
    is_list: bool = True


def parsed_arguments(function: Function) -> dict[int, list[Feature]]:
    """The arguments that are parsed, by position. Each has no features if they are not those of a tf.Example."""
    found: dict[int, list[Feature]] = {}
    makers = {value: op for op in walk(function.body) for value in op.results}
    for op in walk(function.body):
        if op.name in (*_EXAMPLE_PARSERS, *_OTHER_PARSERS):
            source = op.operands[0]
            while source in makers and makers[source].name in _RESHAPES:
                source = makers[source].operands[0]
            if source in function.body.arguments:
                features = _features(op, makers) if op.name in _EXAMPLE_PARSERS else ()
                found.setdefault(function.body.arguments.index(source), []).extend(features)
    return found


def _features(op: Op, makers: dict[Value, Op]) -> Iterator[Feature]:
    def constant(value: Value) -> np.ndarray | None:
        return makers[value].attrs["value"] if value in makers and makers[value].name == "Const" else None

    shapes = op.attrs["dense_shapes"]
    split = len(op.operands) - len(shapes)
    if op.name == "ParseSingleExample":
        names = [*op.attrs["sparse_keys"], *op.attrs["dense_keys"]]
    else:
        keys = [constant(value) for value in op.operands[2:split]]
        if any(each is None for each in keys):
            return
        names = [key.decode(errors="replace") for each in keys if each is not None for key in each.flat]
    remaining = iter(names)  # sparse, dense, ragged
    yield from (Feature(next(remaining), dtype) for dtype in op.attrs["sparse_types"])
    for shape, value in zip(shapes, op.operands[split:], strict=True):
        default, is_fixed = constant(value), shape is not None and None not in shape
        is_required = is_fixed and default is not None and not default.size
        yield Feature(next(remaining), value.type.dtype, is_required, not is_fixed or math.prod(shape) != 1)
    yield from (Feature(next(remaining), dtype) for dtype in op.attrs.get("ragged_value_types", ()))


def serialize(rows: pa.RecordBatch, features: Sequence[tuple[Feature, Sequence[str]]], decimal_comma: bool) -> pa.Array:
    """A tf.Example for each row. A null, or an empty cell for a number, leaves its feature to the model's default."""
    examples = [protos.message_class("Example")() for _ in range(len(rows))]
    for feature, names in dict(features).items():
        for name in names:
            is_given = pc.is_valid(rows[name])
            if is_text(rows[name].type) and feature.dtype != STRING:
                is_given = pc.not_equal(pc.utf8_trim_whitespace(rows[name]), "").fill_null(False)
            if feature.is_required and len(names) == 1 and is_given.false_count:
                problem = f"the feature '{feature.name}' is required, and '{name}' has no value"
                raise BadRows(dict.fromkeys(pc.indices_nonzero(pc.invert(is_given)).to_pylist(), problem))
            given = np.flatnonzero(to_numpy(is_given))
            with renumbering(given.take):
                cells = read_cells(name, rows[name].filter(is_given), feature.dtype, feature.is_list, decimal_comma)
            values, bounds = cells.values.tolist(), cells.bounds.tolist()
            for at, row in enumerate(given.tolist()):
                items = getattr(examples[row].features.feature[feature.name], _KINDS[feature.dtype])
                items.value.extend(values[bounds[at] : bounds[at + 1]])
    return pa.array([example.SerializeToString(deterministic=True) for example in examples], pa.binary())
