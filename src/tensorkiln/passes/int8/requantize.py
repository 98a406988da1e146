"""Rounds a tensor to 8-bit codes, with the scales, biases and clamps that led to it folded into a few instructions.

The tensor is multiplied out as a sum of terms. The catch is that large terms which cancel, such as two times of day,
lose their difference if each is scaled first. A sum that may hold such terms is rounded as it stands.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import F32, F64, DType, is_integer
from tensorkiln.passes.int8.codes import only_number
from tensorkiln.primitives.core import Tensor, compact

_DEEPEST = 12
_MOST_OFFSET = 1 << 16  # in levels. float32 holds such a number to a 128th of a level


class _Sum(NamedTuple):
    """Tensors times constants, plus a constant.

    `offsets` is the sum of the magnitudes that went into `shift`. `loose` counts the terms that are neither codes nor
    the sums of a product, and so may be exact however large they are.
    """

    terms: list[tuple[Tensor, np.ndarray]]
    shift: np.ndarray
    offsets: np.ndarray
    loose: int

    @staticmethod
    def of(x: Tensor) -> _Sum:
        if x.array is not None:
            return _Sum([], compact(x.array).astype(F64), np.abs(compact(x.array), dtype=F64), 0)
        converted = source.operands[0] if (source := x.made_by("convert")) else x
        is_loose = not (_is_dequantized(x) or converted.made_by("conv", "dot"))
        return _Sum([(x, np.ones(()))], np.zeros(()), np.zeros(()), 1 if is_loose else 0)

    def times(self, factor: np.ndarray | float) -> _Sum:
        terms = [(x, weight * factor) for x, weight in self.terms]
        return _Sum(terms, self.shift * factor, self.offsets * np.abs(factor), self.loose)

    def plus(self, other: _Sum) -> _Sum:
        return _Sum(
            self.terms + other.terms, self.shift + other.shift, self.offsets + other.offsets, self.loose + other.loose
        )


def requantize(x: Tensor, per_unit: float, zero: int, first: int, last: int, storage: DType) -> Tensor:
    """`x * per_unit + zero`, rounded to the nearest integer from `first` to `last`."""
    low, high = first + 0.5, last + 0.5
    while (clamp := x.made_by("max", "min")) and not x.shared:
        inner, bound = clamp.operands[0], only_number(clamp.operands[1])
        if bound is None or np.isnan(bound) or inner.shape != x.shape:
            break
        edge = min(max(bound * per_unit + zero + 0.5, low), high)
        x, low, high = (inner, edge, high) if clamp.primitive.name == "max" else (inner, low, edge)
    levels = _expanded(x, _DEEPEST).times(per_unit)
    if levels.loose > 1 or not np.all(levels.offsets < _MOST_OFFSET):
        levels = _Sum.of(x).times(per_unit)
    total = p.constant(levels.shift + zero + 0.5, F32)
    for term, weight in levels.terms:
        total = p.multiply_add(term, p.constant(weight, F32), total)
    total = p.clip(p.broadcast(total, x.shape), low, high)
    return p.convert(p.floor(total) if first < 0 else total, storage)  # converting truncates


def _expanded(x: Tensor, depth: int) -> _Sum:
    if not depth or not x.source or (x.shared and not _is_dequantized(x)):
        return _Sum.of(x)
    name, operands = x.source.primitive.name, x.source.operands
    if name in ("add", "sub"):
        left, right = (_expanded(operand, depth - 1) for operand in operands)
        return left.plus(right.times(1 if name == "add" else -1))
    if name in ("mul", "multiply_add") and (factor := operands[1].array) is not None:
        product = _expanded(operands[0], depth - 1).times(compact(factor))
        return product if name == "mul" else product.plus(_expanded(operands[2], depth - 1))
    if name == "reshape" and operands[0].shape[-1:] == x.shape[-1:]:
        terms, shift, offsets, loose = _expanded(operands[0], depth - 1)
        constants = [shift, *(weight for _, weight in terms)]
        if all(term.shape == operands[0].shape for term, _ in terms) and all(map(_is_row, constants)):
            terms = [(p.reshape(term, x.shape), _as_row(weight)) for term, weight in terms]
            return _Sum(terms, _as_row(shift), _as_row(offsets), loose)
    return _Sum.of(x)


def _is_row(array: np.ndarray) -> bool:
    return set(array.shape[:-1]) <= {1}


def _as_row(array: np.ndarray) -> np.ndarray:
    return array.reshape(array.shape[-1:])


def _is_dequantized(x: Tensor) -> bool:
    """Whether `x` is narrow integers, scaled and shifted. Each of its users may then as well start from those."""
    while (step := x.made_by("mul", "sub")) and step.operands[1].array is not None:
        x = step.operands[0]
    codes = source.operands[0] if (source := x.made_by("convert")) else x
    return is_integer(codes.dtype) and codes.dtype.itemsize <= 2
