"""Rounds a tensor to 8-bit codes, with the scales, biases and clamps that led to it folded into a few instructions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import F32, F64, DType, is_integer
from tensorkiln.passes.int8.codes import only_number
from tensorkiln.primitives.core import Tensor, compact

_DEEPEST = 10


class _Sum(NamedTuple):
    """Tensors times constants, plus a constant."""

    terms: list[tuple[Tensor, np.ndarray]]
    shift: np.ndarray

    def times(self, factor: np.ndarray | float) -> _Sum:
        return _Sum([(x, weight * factor) for x, weight in self.terms], self.shift * factor)

    def plus(self, other: _Sum) -> _Sum:
        return _Sum(self.terms + other.terms, self.shift + other.shift)


def requantize(x: Tensor, per_unit: float, zero: int, first: int, last: int, storage: DType) -> Tensor:
    """`x * per_unit + zero`, rounded to the nearest integer from `first` to `last`."""
    low, high = first + 0.5, last + 0.5
    while x.source and x.source.primitive.name in ("max", "min") and not x.shared:
        inner, bound = x.source.operands[0], only_number(x.source.operands[1])
        if bound is None or np.isnan(bound) or inner.shape != x.shape:
            break
        edge = min(max(bound * per_unit + zero + 0.5, low), high)
        x, low, high = (inner, edge, high) if x.source.primitive.name == "max" else (inner, low, edge)
    terms, shift = _expanded(x, _DEEPEST).times(per_unit)
    total = p.constant(shift + zero + 0.5, F32)
    for term, weight in terms:
        total = p.multiply_add(term, p.constant(weight, F32), total)
    total = p.clip(p.broadcast(total, x.shape), low, high)
    return p.convert(p.floor(total) if first < 0 else total, storage)  # converting truncates


def _expanded(x: Tensor, depth: int) -> _Sum:
    if x.array is not None:
        return _Sum([], compact(x.array).astype(F64))
    whole = _Sum([(x, np.ones((), F64))], np.zeros((), F64))
    if not depth or not x.source or (x.shared and not _is_dequantized(x)):
        return whole
    name, operands = x.source.primitive.name, x.source.operands
    if name in ("add", "sub"):
        left, right = (_expanded(operand, depth - 1) for operand in operands)
        return left.plus(right.times(1 if name == "add" else -1))
    if name in ("mul", "multiply_add") and (factor := operands[1].array) is not None:
        product = _expanded(operands[0], depth - 1).times(compact(factor))
        return product if name == "mul" else product.plus(_expanded(operands[2], depth - 1))
    if name == "reshape" and operands[0].shape[-1:] == x.shape[-1:]:
        terms, shift = _expanded(operands[0], depth - 1)
        constants = [shift, *(weight for _, weight in terms)]
        if all(term.shape == operands[0].shape for term, _ in terms) and all(map(_is_row, constants)):
            return _Sum([(p.reshape(term, x.shape), _as_row(weight)) for term, weight in terms], _as_row(shift))
    return whole


def _is_row(array: np.ndarray) -> bool:
    return set(array.shape[:-1]) <= {1}


def _as_row(array: np.ndarray) -> np.ndarray:
    return array.reshape(array.shape[-1:])


def _is_dequantized(x: Tensor) -> bool:
    """Then each of its users may as well start from the codes."""
    while x.source and x.source.primitive.name in ("mul", "sub") and x.source.operands[1].array is not None:
        x = x.source.operands[0]
    codes = x.source.operands[0] if x.source and x.source.primitive.name == "convert" else x
    return is_integer(codes.dtype) and codes.dtype.itemsize <= 2
