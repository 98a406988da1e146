"""Let a cluster move strings that it never looks into, by giving it a number in the place of each.

Reshaping, slicing or gathering strings then costs what it does for integers, and does not cut a cluster in two.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorkiln.ir.dtypes import I64, STRING
from tensorkiln.ir.graph import Function, Op, TensorType, Value
from tensorkiln.ir.rewriter import clone

# Each string that these give is one of the strings that they take. Ops that fill with "" are not among them.
_MOVERS = frozenset(
    """BroadcastTo Concat ConcatV2 DynamicPartition EnsureShape ExpandDims Fill Gather GatherNd GatherV2 Identity
    MirrorPad Pack PadV2 RaggedFillEmptyRows Rank Reshape Reverse ReverseSequence ReverseV2 Roll Select SelectV2 Shape
    ShapeN Size Slice SparseFillEmptyRows SparseToDense Split SplitV Squeeze StridedSlice TensorScatterUpdate Tile
    Transpose Unpack""".split()  # noqa: SIM905
)


class NumberedCluster(NamedTuple):
    """A cluster with numbers for its strings.

    It takes the string `constants` after its own arguments. `arguments` and `results` say where strings were.
    """

    function: Function
    constants: list[np.ndarray]
    arguments: list[int]
    results: list[int]


def moves_strings(op: Op) -> bool:
    if op.name == "GatherNd" and op.attrs.get("bad_indices_policy") == "IGNORE":  # which fills with ""
        return False
    return op.name in _MOVERS and any(value.type.dtype == STRING for value in op.operands)


def number_strings(function: Function) -> NumberedCluster | None:
    """A copy of a cluster with int64 for its strings, or None if it moves none. Messages of `Assert` stay text."""
    if not any(map(moves_strings, function.body.ops)):
        return None
    body = clone(function.body, {})
    movers = list(filter(moves_strings, body.ops))
    lifted: dict[Value, Value] = {}
    for op in movers:
        for at, value in enumerate(op.operands):
            if value.type.dtype == STRING and value.op and value.op.name == "Const":
                op.operands[at] = lifted.setdefault(value, Value(TensorType(STRING, value.op.attrs["value"].shape)))
        op.attrs = {name: I64 if isinstance(x, np.dtype) and x == STRING else x for name, x in op.attrs.items()}
    body.arguments += lifted.values()
    arguments, results = _strings_among(body.arguments), _strings_among(body.results)
    for value in (*body.arguments, *(result for op in movers for result in op.results)):
        if value.type.dtype == STRING:
            value.type = value.type._replace(dtype=I64)
    constants = [value.op.attrs["value"] for value in lifted if value.op]
    return NumberedCluster(Function(function.name, body, function.library), constants, arguments, results)


def _strings_among(values: list[Value]) -> list[int]:
    return [at for at, value in enumerate(values) if value.type.dtype == STRING]
