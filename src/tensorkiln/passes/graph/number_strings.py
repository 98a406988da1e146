"""Let a cluster move strings that it never looks into, by giving it a number in the place of each.

Reshaping, slicing or gathering strings then costs what it does for integers, and does not cut a cluster in two.
"""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from tensorkiln.ir.dtypes import I64, STRING
from tensorkiln.ir.graph import Function, Op, TensorType, Value
from tensorkiln.ir.rewriter import clone

# Each string that these give is one of the strings that they take. Ops that fill with "" are not among them.
_MOVERS = re.compile(
    r"Identity|Rank|Size|ShapeN?|EnsureShape|Reshape|Squeeze|ExpandDims|Transpose|ReverseV2|Tile|Fill|BroadcastTo|PadV2"
    r"|(Strided)?Slice|Pack|Unpack|Concat(V2)?|SplitV?|Gather(V2|Nd)?|Select(V2)?|DynamicPartition|SparseToDense"
    r"|TensorScatterUpdate|MirrorPad|Reverse(Sequence)?|Roll|(Sparse|Ragged)FillEmptyRows"
)


class NumberedCluster(NamedTuple):
    """The string `constants` follow the function's own arguments. The other two list where strings were."""

    function: Function
    constants: list[np.ndarray]
    arguments: list[int]
    results: list[int]


def moves_strings(op: Op) -> bool:
    if op.name == "GatherNd" and op.attrs.get("bad_indices_policy") == "IGNORE":  # which fills with ""
        return False
    return any(value.type.dtype == STRING for value in op.operands) and bool(_MOVERS.fullmatch(op.name))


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
