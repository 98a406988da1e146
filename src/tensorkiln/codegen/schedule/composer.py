"""Builds one kernel's formula by composing the index functions of the values that are fused into it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorkiln.codegen.formula.buffers import Address, Buffer, Placement
from tensorkiln.codegen.formula.canonical import canonicalize
from tensorkiln.codegen.formula.kernel import Kernel, Node, axis, extent
from tensorkiln.codegen.schedule.fusion import Hop
from tensorkiln.codegen.schedule.steps import Launch
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import I64, DType
from tensorkiln.ir.graph import Location, Op, Value
from tensorkiln.ir.shapes import flatten, matching_runs, unflatten
from tensorkiln.ir.sizes import Dim, Symbol
from tensorkiln.primitives.core import compact

Index: TypeAlias = Sequence[Dim]
_LARGEST_LITERAL = 1 << 16  # elements that are compared to see whether a constant is one number


def uniform_bytes(array: np.ndarray) -> bytes | None:
    """The one number that a constant repeats, if it does."""
    array = compact(array)
    first = array.flat[:1].tobytes() or bytes(array.itemsize)
    same = array.size <= _LARGEST_LITERAL and array.tobytes() == first * array.size
    return first if same else None


def reshaped_index(index: Index, shape: Sequence[Dim], other: Sequence[Dim]) -> list[Dim]:
    """The same element in another shape. Runs of axes with equal products are mapped apart, to keep divisions few."""
    runs = matching_runs(shape, other)
    return [at for mine, theirs in runs for at in unflatten(flatten(index[mine], shape[mine]), other[theirs])]


def carried_index(index: Index, path: Sequence[Hop]) -> Index:
    """Where an element ends up after reshapes and transposes."""
    for hop in path:
        index = (
            [index[at] for at in hop.detail]
            if hop.kind == "transpose"
            else reshaped_index(index, hop.source, hop.result)
        )
    return index


class Composer:
    """`find` says where a value is stored, or None if it has to be computed."""

    def __init__(self, find: Callable[[Value], Placement | None]) -> None:
        self._find = find
        self._nodes: dict[Node, int] = {}
        self._elements: dict[tuple[Value, tuple[Dim, ...]], int] = {}
        self._pointers: dict[tuple[Buffer, DType, bool], tuple[int, Dim]] = {}
        self._counters: set[Symbol] = set()
        self._lookups: dict[Symbol, int] = {}
        self._origins: dict[Location, None] = {}
        self._combined: Value | None = None
        self.axes: list[Symbol] = []
        self.inner: list[Symbol] = []

    def counter(self, size: Dim, inner: bool = False) -> Symbol:
        """A new axis of the kernel."""
        group = self.inner if inner else self.axes
        group.append(axis(f".{'k' if inner else 'i'}{len(group)}", size))
        self._counters.add(group[-1])
        return group[-1]

    def loop_over(self, shape: Sequence[Dim], inner: bool = False) -> list[Dim]:
        """An index that runs through a shape."""
        return [0 if size == 1 else self.counter(size, inner).size for size in shape]

    def node(self, op: str, dtype: DType, operands: Sequence[int] = (), index: Dim = 0, data: Any = None) -> int:
        lookups = sorted(self._lookups[unknown] for unknown in sizes.symbols_of(index) if unknown in self._lookups)
        return self._nodes.setdefault(Node(op, dtype, (*lookups, *operands), index, data), len(self._nodes))

    def lookup(self, index: int, size: Dim) -> Dim:
        """A node's value as an index below `size`."""
        unknown = axis(f".g{len(self._lookups)}", size)
        self._lookups[unknown] = self.node("lookup", I64, [index], data=unknown)
        return unknown.size

    def note(self, op: Op) -> None:
        if op.location:
            self._origins[op.location] = None

    def anchor(self, op: Op) -> None:
        """Let the op's result be what the kernel's family combines."""
        self.note(op)
        self._combined = op.result

    def element(self, value: Value, index: Index) -> int:
        key = (value, tuple(index))
        if key not in self._elements:
            if value is self._combined:
                self._elements[key] = self.node("combined", value.type.dtype)
            elif placement := self._find(value):
                self._elements[key] = self.load(placement.buffer, placement.offset(index), value.type.dtype)
            else:
                assert value.op
                self._elements[key] = self._computed(value.op, index)
        return self._elements[key]

    def _computed(self, op: Op, index: Index) -> int:
        dtype, shape, attrs = op.result.type.dtype, op.result.type.dims, op.attrs
        match op.name:
            case "constant":
                return self.node("literal", dtype, data=uniform_bytes(attrs["value"]))
            case "iota":
                return self.node("size", I64, index=index[0])
            case "sizes":
                return self.node("convert", dtype, [self.node("size", I64, index=attrs["dims"][0])])
            case "broadcast":
                return self._stretched(op.operands[0], index)
            case "reshape":
                return self.element(op.operands[0], reshaped_index(index, shape, op.operands[0].type.dims))
            case "transpose":
                return self.element(op.operands[0], [index[attrs["perm"].index(at)] for at in range(len(index))])
            case "slice":
                spans = zip(attrs["starts"], index, attrs["strides"], strict=True)
                return self.element(op.operands[0], [start + at * step for start, at, step in spans])
        self.note(op)
        if op.name == "gather":
            table, *indices = op.operands
            first, last = attrs["axis"], attrs["axis"] + len(indices[0].type.dims)
            found = [
                self.lookup(self.element(each, index[first:last]), size)
                for each, size in zip(indices, table.type.dims[first:], strict=False)
            ]
            return self.element(table, [*index[:first], *found, *index[last:]])
        return self.node(op.name, dtype, [self._stretched(operand, index) for operand in op.operands])

    def _stretched(self, value: Value, index: Index) -> int:
        shape = value.type.dims
        trailing = index[len(index) - len(shape) :]
        return self.element(value, [0 if size == 1 else at for size, at in zip(shape, trailing, strict=True)])

    def load(self, buffer: Buffer, offset: Dim, dtype: DType) -> int:
        pointer, index = self._point_at(buffer, offset, dtype, writes=False)
        return self.node("load", dtype, index=index, data=pointer)

    def _point_at(self, buffer: Buffer, offset: Dim, dtype: DType, writes: bool) -> tuple[int, Dim]:
        """The part of an offset that is the same throughout goes into the pointer, so that more kernels are equal."""
        if (buffer, dtype, writes) not in self._pointers:
            own = self._counters | self._lookups.keys()
            terms = sizes.terms_of(offset)
            fixed = sizes.from_terms(term for term in terms if not any(atom.symbols & own for atom in term[0]))
            self._pointers[buffer, dtype, writes] = (len(self._pointers), fixed)
        pointer, fixed = self._pointers[buffer, dtype, writes]
        return pointer, offset - fixed

    def finish(
        self,
        family: str,
        destination: Buffer,
        offset: Dim,
        dtype: DType,
        value: int | None,
        inputs: Sequence[int] = (),
        options: Sequence[Any] = (),
        kind: str = "",
    ) -> Launch:
        """A launch of the kernel that stores `value`, or whatever its family makes of `inputs`."""
        pointer, index = self._point_at(destination, offset, dtype, writes=True)
        self.node("store", dtype, [] if value is None else [value], index, pointer)
        kernel = Kernel(family, tuple(self.axes), tuple(self.inner), tuple(self._nodes), tuple(inputs), tuple(options))
        pointers = tuple(Address(key[0], fixed * key[1].itemsize) for key, (_, fixed) in self._pointers.items())
        origins = tuple(self._origins) or tuple(filter(None, [destination.origin]))
        flops, moved = _count_flops(kernel), self._count_bytes(kernel)
        anchored = self._combined.type.dims if self._combined else ()
        kernel, values = canonicalize(kernel, [*anchored, *map(extent, self.axes + self.inner)])
        return Launch(kernel, pointers, values, kind or family, origins, flops, moved)

    def _count_bytes(self, kernel: Kernel) -> Dim:
        """Each pointer's elements once, as if the caches were perfect."""
        moved: dict[int, Dim] = {}
        buffers = [buffer for buffer, _, _ in self._pointers]
        for node, varying in zip(kernel.nodes, kernel.dependencies, strict=True):
            if node.op in ("load", "store"):
                reached = sizes.product(map(extent, varying)) * node.dtype.itemsize
                whole = buffers[node.data].bytes
                moved[node.data] = sizes.minimum(reached, whole) if buffers[node.data].kind != "block" else reached
        return sizes.total(moved.values())


def _count_flops(kernel: Kernel) -> Dim:
    points = sizes.product(map(extent, kernel.axes + kernel.inner))
    arithmetic = [
        sizes.product(map(extent, varying))
        for node, varying in zip(kernel.nodes, kernel.dependencies, strict=True)
        if node.dtype.kind == "f" and node.op not in ("load", "store", "literal", "combined")
    ]
    return sizes.total([*arithmetic, points * len(kernel.inputs)])
