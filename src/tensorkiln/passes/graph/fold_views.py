"""Evaluates the values that only reshape or cast a constant, such as a parser's defaults.

A host op can then prepare for them once, and no cluster has to be compiled or called to make them.
"""

from __future__ import annotations

import numpy as np

from tensorkiln import errors
from tensorkiln.ir.dtypes import VARIANT
from tensorkiln.ir.graph import Value
from tensorkiln.ops.catalog import definitions
from tensorkiln.primitives import Tensor, constant
from tensorkiln.primitives.core import EAGER, interpreting

_VIEWS = frozenset({"Cast", "ExpandDims", "Identity", "Reshape", "Squeeze"})  # none gives more elements than it takes
_LONGEST_CHAIN = 4


def folded(value: Value) -> np.ndarray | None:
    """The value's array, if it is a view of a constant. An op that fails is left to fail if it is ever run."""
    try:
        with interpreting(EAGER):
            tensor = _evaluate(value, _LONGEST_CHAIN)
    except errors.Error:
        return None
    return None if tensor is None or tensor.array is None else tensor.array.copy()


def _evaluate(value: Value, depth: int) -> Tensor | None:
    op = value.op
    if op and op.name == "Const" and value.type.dtype != VARIANT:
        return constant(op.attrs["value"])
    if not (op and op.name in _VIEWS and depth):
        return None
    operands = [_evaluate(operand, depth - 1) for operand in op.operands]
    return None if None in operands else definitions()[op.name](operands, op.attrs)[0]
