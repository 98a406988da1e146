"""Raise primitives to TensorFlow's ops. Sizes become int64 scalars, and requirements and guards become assertions."""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Iterable, Sequence

import numpy as np

from tensorkiln import errors
from tensorkiln.ir import dtypes, sizes
from tensorkiln.ir.dtypes import BOOL, I32, I64, STRING, DType
from tensorkiln.ir.graph import Op, Region, TensorType, Value
from tensorkiln.ir.sizes import Atom, Claim, Condition, Dim, Quotient, Ramp
from tensorkiln.ops.core.builder import GraphBuilder
from tensorkiln.primitives.core import PRIMITIVES, Dims, compact

# The other elementwise primitives have the names of their ops, but for the capitals.
_ELEMENTWISE = {
    "add": "AddV2",
    "max": "Maximum",
    "min": "Minimum",
    "rem": "TruncateMod",
    "round": "Rint",
    "logistic": "Sigmoid",
    "eq": "Equal",
    "ne": "NotEqual",
    "lt": "Less",
    "le": "LessEqual",
    "select": "SelectV2",
    "not": "Invert",
    "and": "BitwiseAnd",
    "or": "BitwiseOr",
    "xor": "BitwiseXor",
    "shift_left": "LeftShift",
    "shift_right": "RightShift",
}
_LOGICAL = {"not": "LogicalNot", "and": "LogicalAnd", "min": "LogicalAnd", "or": "LogicalOr", "max": "LogicalOr"}
_RELATIONS = {"==": "Equal", "!=": "NotEqual", ">=": "GreaterEqual"}
_REDUCTIONS = {"add": "Sum", "mul": "Prod", "max": "Max", "min": "Min"}
_SCATTERS = {"set": "Update", "add": "Add", "max": "Max", "min": "Min"}

_Steps = tuple[int, ...]


def raise_primitives(body: Region, arguments: Sequence[Value], into: Region) -> list[Value]:
    """Append the ops that compute a region of primitives on `arguments`, and give their results."""
    return _Raiser(into, {}, ChainMap()).raise_body(body, arguments)


class _Raiser(GraphBuilder):
    """Appends the ops for one region. The method `_NAME` raises the primitive of that name.

    `source` is the primitive being raised. `values` has the new value of each old one, and `atoms` that of each part of
    a symbolic size.
    """

    def __init__(self, into: Region, values: dict[Value, Value], atoms: ChainMap[Atom, Value]) -> None:
        super().__init__(into)
        self.values, self.atoms = values, atoms
        self.source = Op("")

    def raise_body(self, body: Region, arguments: Sequence[Value]) -> list[Value]:
        self.define(body.arguments, arguments)
        for op in body.ops:
            self.source, self.location = op, op.location and op.location._replace(op=op.name)
            operands = [self.values[value] for value in op.operands]
            if op.regions:
                self.define(op.results, self.control_flow(op, operands))
            elif not op.results:
                getattr(self, f"_{op.name}")(*operands, **op.attrs)
            elif op.name in PRIMITIVES and PRIMITIVES[op.name].elementwise:
                self.values[op.result] = self.elementwise(op.name, *operands)
            else:
                self.values[op.result] = getattr(self, f"_{op.name}", self.refuse)(*operands, **op.attrs)
        return [self.values[value] for value in body.results]

    def define(self, originals: Sequence[Value], values: Sequence[Value]) -> None:
        """Map old values to new ones, and read from their shapes the symbols that have no value yet."""
        for original, value in zip(originals, values, strict=True):
            self.values[original] = value
            for axis, unknown in enumerate(map(sizes.as_symbol, original.type.dims)):
                if unknown and unknown not in self.atoms:
                    shape = self.op("Shape", value, out_type=I64)
                    self.atoms[unknown] = self.op("GatherV2", shape, self.size(axis), self.size(0))

    def control_flow(self, op: Op, operands: list[Value]) -> list[Value]:
        regions = [Region([Value(TensorType(x.type.dtype)) for x in each.arguments]) for each in op.regions]
        for original, region in zip(op.regions, regions, strict=True):
            region.results = _Raiser(region, self.values, self.atoms.new_child()).raise_body(original, region.arguments)
        if op.name == "case":
            operands = [self.op("Cast", operands[0], DstT=I32)]
        types = [TensorType(value.type.dtype) for value in op.results]
        self.region.ops.append(new := Op(op.name.capitalize(), operands, types, {}, regions, self.location))
        if any(region.after for region in regions):
            self.region.after.append(new)
        return new.results

    def refuse(self, *_: Value, **attrs: object) -> Value:
        raise errors.UnimplementedError(f"{self.source.location} needs a '{self.source.name}' that TensorFlow lacks")

    # Building blocks

    def size(self, dim: Dim) -> Value:
        if isinstance(dim, int):
            return self.constant(dim, I64)
        terms = [
            functools.reduce(functools.partial(self.op, "Mul"), map(self.atom, atoms), self.size(coefficient))
            for atoms, coefficient in dim.terms
        ]
        return functools.reduce(functools.partial(self.op, "AddV2"), terms)

    def atom(self, atom: Atom) -> Value:
        if atom not in self.atoms and isinstance(atom, Quotient):
            divisor = self.size(atom.denominator)
            divisor = self.op("SelectV2", self.op("Equal", divisor, self.size(0)), self.size(1), divisor)
            self.atoms[atom] = self.op("FloorDiv", self.size(atom.numerator), divisor)
        elif atom not in self.atoms and isinstance(atom, Ramp):
            self.atoms[atom] = self.op("Maximum", self.size(atom.operand), self.size(0))
        return self.atoms[atom]

    def vector(self, dims: Iterable[Dim]) -> Value:
        dims = list(dims)
        if all(isinstance(dim, int) for dim in dims):
            return self.constant(np.array(dims, I64))
        return self.op("Pack", *map(self.size, dims))

    def shape(self, operand: int = 0) -> Dims:
        return self.source.operands[operand].type.dims

    def pad_edges(self, x: Value, fill: Value, low: Sequence[Dim], high: Sequence[Dim]) -> Value:
        edges = self.vector(size for pair in zip(low, high, strict=True) for size in pair)
        return self.op("PadV2", x, self._reshape(edges, (len(low), 2)), fill)

    def elementwise(self, name: str, *operands: Value) -> Value:
        dtype, result = operands[-1].type.dtype, self.source.result.type.dtype
        if name == "convert":
            return self.op("Cast", *operands, DstT=result)
        if name == "bitcast":
            return self.op("Bitcast", *operands, type=result)
        if name in ("real", "imag", "complex") or (name == "abs" and dtypes.is_complex(dtype)):
            return self.op("ComplexAbs" if name == "abs" else name.capitalize(), *operands, Tout=result)
        if name in ("shift_left", "shift_right"):
            operands = (operands[0], self.op("BitwiseAnd", operands[1], self.constant(8 * dtype.itemsize - 1, dtype)))
        if dtype == BOOL and name in (*_LOGICAL, "xor"):
            return self.op(_LOGICAL.get(name, "NotEqual"), *operands)
        return self.op(_ELEMENTWISE.get(name, name.title().replace("_", "")), *operands)

    def flat_index(self, indices: Sequence[Value], shape: Dims) -> tuple[Value, Value]:
        """The row-major position of the indices once they are clamped into range, and whether they were in it."""
        position, is_inside = self.size(0), self.constant(True, BOOL)
        for index, size in zip((self.op("Cast", each, DstT=I64) for each in indices), shape, strict=False):
            clamped = self.op("Maximum", self.op("Minimum", index, self.size(size - 1)), self.size(0))
            position = self.op("AddV2", self.op("Mul", position, self.size(size)), clamped)
            is_inside = self.op("LogicalAnd", is_inside, self.op("Equal", index, clamped))
        return position, is_inside

    # Primitives

    def _read_size(self, x: Value, symbol: sizes.Size) -> None:
        (unknown,) = symbol.symbols
        self.atoms[unknown] = self.op("Cast", x, DstT=I64)

    def _require(self, fact: Claim, message: str, values: Dims = (), error: str = "") -> None:
        if isinstance(fact, Condition):
            holds = self.op(_RELATIONS[fact.relation], self.size(fact.expression), self.size(0))
        else:
            holds = self.constant(fact, BOOL)
        data = [self.constant(message.encode(errors="surrogateescape"), STRING), *map(self.size, values)]
        self.effect("Assert", holds, *data)

    def _guard(self, fact: Claim) -> None:
        self._require(fact, f"this export serves only calls where {fact}")

    def _constant(self, value: np.ndarray) -> Value:
        stored = self.constant(distinct := compact(value), value.dtype)
        return stored if distinct.shape == value.shape else self._broadcast(stored, value.shape)

    def _sizes(self, dims: Dims, shape: Dims, dtype: DType) -> Value:
        return self.op("Cast", self._reshape(self.vector(dims), shape), DstT=dtype)

    def _iota(self, size: Dim) -> Value:
        return self.op("Range", self.size(0), self.size(size), self.size(1))

    def _broadcast(self, x: Value, shape: Dims) -> Value:
        return self.op("BroadcastTo", x, self.vector(shape))

    def _reshape(self, x: Value, shape: Sequence[Dim]) -> Value:
        return self.op("Reshape", x, self.vector(shape))

    def _transpose(self, x: Value, perm: tuple[int, ...]) -> Value:
        return self.op("Transpose", x, self.vector(perm))

    def _concat(self, *parts: Value, axis: int) -> Value:
        return self.op("ConcatV2", *parts, self.constant(axis, I32))

    def _slice(self, x: Value, starts: Sequence[Dim], shape: Sequence[Dim], strides: Sequence[int]) -> Value:
        spans = list(zip(starts, shape, strides, strict=True))
        lows = [sizes.maximum(start + (count - 1) * step, 0) if step < 0 else start for start, count, step in spans]
        highs = [low + count * abs(step) for low, (_, count, step) in zip(lows, spans, strict=True)]
        part = self.op("StridedSlice", x, self.vector(lows), self.vector(highs), self.vector(map(abs, strides)))
        backwards = [axis for axis, step in enumerate(strides) if step < 0]
        return self.op("ReverseV2", part, self.vector(backwards)) if backwards else part

    def _pad(self, x: Value, fill: Value, low: Dims, high: Dims, interior: tuple[int, ...]) -> Value:
        """TensorFlow has no interior padding, so the gaps are the padding of an added axis."""
        shape = list(self.shape())
        for axis, gap in enumerate(interior):
            if gap:
                before, size, after = sizes.product(shape[:axis]), shape[axis], sizes.product(shape[axis + 1 :])
                spread = self.pad_edges(self._reshape(x, (before * size, 1, after)), fill, (0, 0, 0), (0, gap, 0))
                shape[axis] = size + gap * sizes.maximum(size - 1, 0)
                rows = self._reshape(spread, (before, size * (gap + 1), after))
                x = self._reshape(self._slice(rows, (0, 0, 0), (before, shape[axis], after), (1, 1, 1)), shape)
        return self.pad_edges(x, fill, low, high)

    def _update_slice(self, x: Value, update: Value, starts: Dims) -> Value:
        ends = [start + size for start, size in zip(starts, self.shape(1), strict=True)]
        bounds = self.vector(starts), self.vector(ends), self.vector([1] * len(ends))
        return self.op("TensorStridedSliceUpdate", x, *bounds, update)

    def _reduce(self, x: Value, combine: str, axes: tuple[int, ...]) -> Value:
        name = ("Any" if combine == "max" else "All") if x.type.dtype == BOOL else _REDUCTIONS[combine]
        return self.op(name, x, self.vector(axes))

    def _scan(self, x: Value, combine: str, axis: int) -> Value:
        name = {"add": "Cumsum", "mul": "Cumprod"}.get(combine)
        return self.op(name, x, self.size(axis)) if name else self.refuse()

    def _reduce_window(self, x: Value, combine: str, window: Dims, strides: _Steps, dilations: _Steps) -> Value:
        """One axis after another, so that the ops grow with the sum of the window's sizes and not their product."""
        shape = list(self.shape())
        for axis, count in enumerate(self.source.result.type.dims):
            if not isinstance(size := window[axis], int):
                return self.refuse()
            shape[axis], along = count, np.eye(len(shape), dtype=int)[axis]
            steps = (1 + along * (strides[axis] - 1)).tolist()
            taps = [self._slice(x, (along * tap * dilations[axis]).tolist(), shape, steps) for tap in range(size)]
            x = functools.reduce(functools.partial(self.elementwise, combine), taps)
        return x

    def _dot(self, a: Value, b: Value) -> Value:
        return self.op("MatMul" if len(self.shape()) == 2 else "BatchMatMulV2", a, b)

    def _conv(self, x: Value, kernel: Value, strides: _Steps, dilations: _Steps, groups: Dim) -> Value:
        """TensorFlow infers the groups from the shapes."""
        if len(strides) == 1:
            x, kernel = self.op("ExpandDims", x, self.size(1)), self.op("ExpandDims", kernel, self.size(0))
            return self.op("Squeeze", self._conv(x, kernel, (1, *strides), (1, *dilations), groups), squeeze_dims=(1,))
        if len(strides) != 2 and not (len(strides) == 3 and groups == 1 and set(dilations) == {1}):
            return self.refuse()
        steps = {"strides": (1, *strides, 1), "dilations": (1, *dilations, 1), "padding": "VALID"}
        return self.op(f"Conv{len(strides)}D", x, kernel, **steps)

    def _argsort(self, keys: Value, count: Dim) -> Value:
        """An ascending sort is the top k of the keys' complements."""
        top = self.add("TopKV2", self.op("Invert", keys), self.op("Cast", self.size(count), DstT=I32))
        return self.op("Cast", top.results[1], DstT=I64)

    def _gather(self, x: Value, *indices: Value, axis: int) -> Value:
        shape, end = self.shape(), axis + len(indices)
        rows = self._reshape(x, (*shape[:axis], sizes.product(shape[axis:end]), *shape[end:]))
        return self.op("GatherV2", rows, self.flat_index(indices, shape[axis:])[0], self.size(axis))

    def _scatter(self, x: Value, updates: Value, *indices: Value, combine: str) -> Value:
        """TensorFlow refuses an index that is out of range, so such updates go to a spare row, which is dropped."""
        if combine not in _SCATTERS:
            return self.refuse()
        shape, total = self.shape(), sizes.product(self.shape(2))
        count, width = sizes.product(shape[: len(indices)]), sizes.product(shape[len(indices) :])
        position, is_inside = self.flat_index(indices, shape)
        places = self._reshape(self.op("SelectV2", is_inside, position, self.size(count)), (total, 1))
        rows = self.pad_edges(self._reshape(x, (count, width)), self.constant(0, x.type.dtype), (0, 0), (1, 0))
        rows = self.op(f"TensorScatter{_SCATTERS[combine]}", rows, places, self._reshape(updates, (total, width)))
        return self._reshape(self._slice(rows, (0, 0), (count, width), (1, 1)), shape)
