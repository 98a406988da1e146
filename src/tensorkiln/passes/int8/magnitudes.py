"""Finds the float tensors that cannot hold a NaN, by bounding the magnitude of each from constants and integers."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorkiln.ir import dtypes, sizes
from tensorkiln.ir.graph import Op, Region, Value, walk
from tensorkiln.ir.sizes import Dim
from tensorkiln.primitives.core import compact

_MOST_TERMS = 2.0**48  # of a sum over an open size, since no memory holds more
_MARGIN = 4  # for roundings, and for sums taken in another order
_CHOOSING = ("broadcast", "concat", "gather", "max", "min", "pad", "reshape", "select", "slice", "transpose")


def values_without_nan(body: Region) -> set[Value]:
    """The float values that surely hold no NaN, provided that each `levels` gives only its levels."""
    bounds: dict[Value, float] = {}  # one that is infinite still rules out NaN
    for op in walk(body):
        if op.regions or not op.results or not dtypes.is_float(op.result.type.dtype):
            continue
        bound = _bound(op, [bounds.get(value, _bound_of_type(value)) for value in op.operands])
        if not math.isnan(bound):
            bounds[op.result] = bound
    return set(bounds)


def _bound_of_type(value: Value) -> float:
    dtype = value.type.dtype
    return 2.0 ** (8 * dtype.itemsize) if dtype.kind in "biu" else math.nan


def _bound(op: Op, operands: Sequence[float]) -> float:
    """The greatest magnitude of the op's result, or NaN if that may be one."""
    if op.name == "constant":
        return float(np.abs(compact(op.attrs["value"])).max(initial=0))
    if op.name == "levels":
        return max(abs(op.attrs["first"]), abs(op.attrs["last"]))
    if not operands or any(map(math.isnan, operands)):
        return math.nan
    if op.name in _CHOOSING or op.attrs.get("combine") in ("max", "min"):
        return operands[0] if op.name == "gather" else max(operands)
    bound = _arithmetic_bound(op, operands)  # past an overflow, infinities could cancel
    return bound if bound * _MARGIN < float(dtypes.float_info(op.result.type.dtype).max) else math.nan


def _arithmetic_bound(op: Op, operands: Sequence[float]) -> float:
    match op.name:
        case "add" | "sub":
            return sum(operands)
        case "mul":
            return math.prod(operands)
        case "multiply_add":
            return operands[0] * operands[1] + operands[2]
        case "div" if (divisor := op.operands[1].op) and divisor.name == "constant":
            least = float(np.abs(compact(divisor.attrs["value"])).min(initial=math.inf))
            return operands[0] / least if least else math.inf
        case "erf" | "erfc" | "logistic" | "tanh":
            return 2
        case "dot":
            return math.prod(operands) * _count(op.operands[0].type.dims[-1:])
        case "conv":
            return math.prod(operands) * _count(op.operands[1].type.dims[:-1])
        case "reduce" if op.attrs["combine"] == "add":
            return operands[0] * _count([op.operands[0].type.dims[axis] for axis in op.attrs["axes"]])
        case "reduce_window" if op.attrs["combine"] == "add":
            return operands[0] * _count(op.attrs["window"])
        case "abs" | "convert" | "neg":
            return operands[0]
    return math.nan


def _count(lengths: Sequence[Dim]) -> float:
    return min(sizes.greatest(sizes.product(lengths)), _MOST_TERMS)
