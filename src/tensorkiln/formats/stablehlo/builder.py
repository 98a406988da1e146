"""The StableHLO ops from which the rest is built. Each takes its dynamic form where a size is open."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from tensorkiln.formats.stablehlo.text import MlirText, Ssa, dense, integer, integers, is_fixed
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import BOOL, I32, I64, DType
from tensorkiln.ir.graph import TensorType
from tensorkiln.ir.sizes import Atom, Claim, Condition, Dim, Quotient, Ramp, Size

_DIRECTIONS = {">=": "GE", "==": "EQ", "!=": "NE"}


class StablehloBuilder(MlirText):
    """Emits basic ops, and computes symbolic sizes as int64 scalars, each once.

    `tf32` lets a GPU round the operands of float32 products.
    """

    def __init__(self, tf32: bool) -> None:
        super().__init__()
        self.tf32 = tf32

    def constant(self, array: np.ndarray) -> Ssa:
        return self.op("constant", [], TensorType(array.dtype, array.shape), value=dense(array))

    def scalar(self, value: complex, dtype: DType = I64) -> Ssa:
        array = np.array(value).astype(dtype)
        key = (dtype, array.tobytes())
        return self.recall(key) or self.remember(key, self.constant(array))

    def zeros(self, type: TensorType) -> Ssa:
        return self.broadcast(self.scalar(0, type.dtype), type.dims)

    def binary(self, name: str, a: Ssa, b: Ssa) -> Ssa:
        return self.op(name, [a, b], a.type)

    def compare(self, direction: str, a: Ssa, b: Ssa) -> Ssa:
        attribute = f"#stablehlo<comparison_direction {direction}>"
        return self.op("compare", [a, b], TensorType(BOOL, a.shape), comparison_direction=attribute)

    def select(self, predicate: Ssa, a: Ssa, b: Ssa) -> Ssa:
        return self.op("select", [predicate, a, b], a.type)

    def convert(self, x: Ssa, dtype: DType) -> Ssa:
        return x if x.dtype == dtype else self.op("convert", [x], TensorType(dtype, x.shape))

    # Shapes

    def broadcast(self, x: Ssa, shape: Sequence[Dim]) -> Ssa:
        type = TensorType(x.dtype, tuple(shape))
        if x.type == type:
            return x
        axes = integers(range(len(shape) - len(x.shape), len(shape)))
        if is_fixed(*shape):
            return self.op("broadcast_in_dim", [x], type, broadcast_dimensions=axes)
        return self.op("dynamic_broadcast_in_dim", [x, self.vector(shape)], type, broadcast_dimensions=axes)

    def reshape(self, x: Ssa, shape: Sequence[Dim]) -> Ssa:
        type = TensorType(x.dtype, tuple(shape))
        if x.type == type:
            return x
        if is_fixed(*shape, *x.shape):
            return self.op("reshape", [x], type)
        return self.op("dynamic_reshape", [x, self.vector(shape)], type)

    def concat(self, parts: Sequence[Ssa], axis: int) -> Ssa:
        shape = list(parts[0].shape)
        shape[axis] = sizes.total(part.shape[axis] for part in parts)
        type = TensorType(parts[0].dtype, tuple(shape))
        return parts[0] if len(parts) == 1 else self.op("concatenate", parts, type, dimension=integer(axis))

    def iota(self, shape: Sequence[Dim], axis: int) -> Ssa:
        type = TensorType(I64, tuple(shape))
        if is_fixed(*shape):
            return self.op("iota", [], type, iota_dimension=integer(axis))
        return self.op("dynamic_iota", [self.vector(shape)], type, iota_dimension=integer(axis))

    def slice(self, x: Ssa, starts: Sequence[Dim], shape: Sequence[Dim], strides: Sequence[int]) -> Ssa:
        """`shape` elements of `x` from `starts` on. The strides must be positive."""
        type = TensorType(x.dtype, tuple(shape))
        spans = [sizes.maximum((count - 1) * stride + 1, 0) for count, stride in zip(shape, strides, strict=True)]
        limits = [start + span for start, span in zip(starts, spans, strict=True)]
        if any((span > size) is True for span, size in zip(spans, x.shape, strict=True)):
            return self.zeros(type)  # in a loop or a branch that never runs
        if not is_fixed(*starts):
            x, starts, limits = self._window(x, starts, spans), [0] * len(spans), spans
        if x.type == type:
            return x
        if not is_fixed(*spans, *x.shape):
            return self.op("real_dynamic_slice", [x, *map(self.vector, (starts, limits, strides))], type)
        if any(start < 0 or limit > size for start, limit, size in zip(starts, limits, x.shape, strict=True)):
            return self.zeros(type)  # after a requirement that fails
        bounds = {"start_indices": integers(starts), "limit_indices": integers(limits), "strides": integers(strides)}
        return self.op("slice", [x], type, (), **bounds)

    def _window(self, x: Ssa, starts: Sequence[Dim], shape: Sequence[Dim]) -> Ssa:
        """A slice whose `starts` are known only at run time.

        With an open shape it is a gather, because StableHLO's shape refinement cannot resolve such a dynamic slice.
        """
        type, axes = TensorType(x.dtype, tuple(shape)), list(range(len(shape)))
        if is_fixed(*shape):
            return self.op("dynamic_slice", [x, *map(self.size, starts)], type, slice_sizes=integers(shape))
        numbers = f"#stablehlo.gather<offset_dims = {axes}, start_index_map = {axes}, index_vector_dim = 0>"
        return self.op("dynamic_gather", [x, self.vector(starts), self.vector(shape)], type, dimension_numbers=numbers)

    # Sizes

    def bind_sizes(self, value: Ssa) -> None:
        """Define the symbols that first appear in the type of an argument, or of a result of control flow."""
        for axis, dim in enumerate(value.shape):
            if (unknown := sizes.as_symbol(dim)) and not self.recall(unknown):
                size = self.op("get_dimension_size", [value], TensorType(I32, ()), dimension=integer(axis))
                self.remember(unknown, self.convert(size, I64))

    def size(self, dim: Dim) -> Ssa:
        if not isinstance(dim, Size):
            return self.scalar(dim % (1 << 64))
        if known := self.recall(dim):
            return known
        terms = []
        for monomial, coefficient in dim.terms:
            factors = list(map(self._atom, monomial))
            if coefficient != 1 or not factors:
                factors.append(self.size(coefficient))
            terms.append(functools.reduce(functools.partial(self.binary, "multiply"), factors))
        return self.remember(dim, functools.reduce(functools.partial(self.binary, "add"), terms))

    def vector(self, dims: Sequence[Dim]) -> Ssa:
        key = ("vector", *dims)
        if known := self.recall(key):
            return known
        if is_fixed(*dims):
            return self.remember(key, self.constant(np.array(dims, I64)))
        return self.remember(key, self.concat([self.reshape(self.size(dim), [1]) for dim in dims], 0))

    def holds(self, fact: Claim) -> Ssa:
        """A boolean scalar that says whether a fact about sizes is true."""
        if not isinstance(fact, Condition):
            return self.scalar(fact, BOOL)
        return self.compare(_DIRECTIONS[fact.relation], self.size(fact.expression), self.size(0))

    def _atom(self, atom: Atom) -> Ssa:
        if known := self.recall(atom):
            return known
        if isinstance(atom, Ramp):
            return self.remember(atom, self.binary("maximum", self.size(atom.operand), self.size(0)))
        assert isinstance(atom, Quotient), atom
        return self.remember(atom, self._floor_div(atom.numerator, atom.denominator))

    def _floor_div(self, numerator: Dim, denominator: Dim) -> Ssa:
        """StableHLO's division truncates. As in `ir.sizes`, an open divisor of zero counts as one."""
        a, b, zero = self.size(numerator), self.size(denominator), self.size(0)
        if isinstance(denominator, Size):
            b = self.select(self.compare("EQ", b, zero), self.size(1), b)
        quotient = self.binary("divide", a, b)
        if sizes.least(numerator) >= 0 and sizes.least(denominator) >= 0:
            return quotient
        is_inexact = self.compare("NE", self.binary("multiply", quotient, b), a)
        is_negative = self.compare("NE", self.compare("LT", a, zero), self.compare("LT", b, zero))
        return self.binary("subtract", quotient, self.convert(self.binary("and", is_inexact, is_negative), I64))
