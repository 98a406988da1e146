"""Emits a kernel's formula at a point of its loops, for one element or for a vector of them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorkiln.codegen.formula.axes import stride
from tensorkiln.codegen.formula.kernel import Kernel, Node
from tensorkiln.codegen.llvm import arithmetic, transcendental
from tensorkiln.codegen.llvm.builder import POINTER, Builder, Reg
from tensorkiln.codegen.llvm.indices import Indices
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32, I64, DType, widened
from tensorkiln.ir.sizes import Dim, Symbol

Point: TypeAlias = Mapping[Symbol, Dim]
INTERLEAVED = 4  # vectors whose epilogues are computed together


class Routine(NamedTuple):
    """Code for a kernel, as independent tasks. `emit` writes the code of one task, given its number.

    A caller's stack may be small, so anything larger than a register tile goes in `Elements.scratch`.
    """

    tasks: Dim
    cycles: Dim  # an estimate for all tasks together, which decides whether threads are worth waking
    emit: Callable[[Elements, Dim], None]
    most_chunks: Dim | None = None  # where a run of tasks shares work, so that cutting it finer would repeat that
    scratch: int = 0  # bytes for each thread, which keep their content through a run of tasks


@functools.cache
def lanes(count: int) -> Dim:
    """Added to an axis's position in a point, this makes the point a vector of `count` elements along that axis."""
    return Symbol(".lane", 0, count - 1).size if count > 1 else 0


def _lane_of(dim: Dim) -> Symbol | None:
    return next((unknown for unknown in sizes.symbols_of(dim) if unknown.text == ".lane"), None)


def _width(dims: list[Dim]) -> int:
    return max((lane.high + 1 for lane in map(_lane_of, dims) if lane and isinstance(lane.high, int)), default=1)


class Elements(Indices):
    """A kernel's frame is its pointers, then its sizes, in 64-bit words.

    If it declares scratch space, two more follow: the first thread's, and the distance to the next one's.
    """

    def __init__(self, builder: Builder, kernel: Kernel, has_scratch: bool) -> None:
        super().__init__(builder)
        frame, self.first_task, self.last_task, thread = builder.parameters
        self.kernel = kernel
        self.pointers = [builder.load(builder.offset(frame, at), POINTER) for at in range(kernel.pointer_count)]
        for at, unknown in enumerate(kernel.sizes, kernel.pointer_count):
            self.registers[unknown] = builder.load(builder.offset(frame, at))
        if has_scratch:
            words = builder.offset(frame, kernel.pointer_count + len(kernel.sizes))
            first, distance = builder.load(words, POINTER), builder.load(builder.offset(words, 1))
            self.scratch = builder.offset(first, thread * distance, 1)
        self._varying = [sorted(axes, key=lambda counter: counter.key) for axes in kernel.dependencies]

    @functools.cached_property
    def long_chains(self) -> list[int]:
        nodes = self.kernel.nodes
        epilogue = self.kernel.reached(nodes[-1].operands[-1])
        return [at for at in epilogue if nodes[at].op in transcendental.FUNCTIONS and nodes[at].dtype == F32]

    def _key(self, node: int, point: Point) -> tuple[Dim, ...]:
        return (node, *(point[counter] for counter in self._varying[node]))

    def at(self, node: int, point: Point, combined: Reg | None = None) -> Reg:
        """A node that does not vary along the vector's axis is a scalar."""
        return self.builder.once(
            self._key(node, point), lambda: self._compute(self.kernel.nodes[node], point, combined)
        )

    def bits_at(self, node: int, point: Point) -> Reg:
        """A node as memory holds it."""
        found = self.kernel.nodes[node]
        return (
            self._load(found, point) if found.op == "load" else arithmetic.to_memory(self.at(node, point), found.dtype)
        )

    def results(self, points: Sequence[Point], combined: Sequence[Reg | None]) -> list[Reg]:
        """The values to store at several points."""
        result = self.kernel.nodes[-1].operands[-1]
        for node in self.long_chains:
            self._interleave(node, points, combined)
        return [self.at(result, point, total) for point, total in zip(points, combined, strict=True)]

    def finish(self, points: Sequence[Point], combined: Sequence[Reg | None]) -> None:
        """Compute the kernel's results at some points, a few at a time, and store them."""
        for start in range(0, len(points), INTERLEAVED):
            group = slice(start, start + INTERLEAVED)
            for point, value in zip(points[group], self.results(points[group], combined[group]), strict=True):
                self.write(point, value)

    def _interleave(self, node: int, points: Sequence[Point], combined: Sequence[Reg | None]) -> None:
        """Evaluate a long chain of dependent instructions on several vectors as one, so that they overlap."""
        chain, b = self.kernel.nodes[node], self.builder
        operands = {
            self._key(node, p): self.at(chain.operands[0], p, total) for p, total in zip(points, combined, strict=True)
        }
        width = max(operand.lanes for operand in operands.values())
        alike = [key for key, operand in operands.items() if operand.lanes == width]
        if width > 1 and len(alike) in (2, 4):
            joined = arithmetic.apply(
                chain.op, chain.dtype, [b.concatenate([operands[key] for key in alike])], chain.dtype
            )
            for at, key in enumerate(alike):
                b.once(key, functools.partial(b.shuffle, joined, range(at * width, (at + 1) * width)))

    def load_transposed(self, node: int, points: Sequence[Point]) -> None:
        """Load four strided vectors, whose elements are neighbours in memory, as 4 x 4 blocks, and shuffle them."""
        load, b = self.kernel.nodes[node], self.builder
        width = self.width_of(points[0])
        offsets = [self._offsets(load, point)[0] for point in points]
        if width % 4 or any(each != [offset + at for offset in offsets[0]] for at, each in enumerate(offsets)):
            return
        rows = [
            b.concatenate([self._read(load.data, at, load.dtype, 4) for at in offsets[0][row::4]]) for row in range(4)
        ]

        def mixed(first: Reg, second: Reg, pattern: Sequence[int]) -> Reg:
            picks = [block + at % 4 + at // 4 * width for block in range(0, width, 4) for at in pattern]
            return b.shuffle(first, picks, second)

        halves = [mixed(rows[at], rows[at + 1], pattern) for pattern in ((0, 4, 1, 5), (2, 6, 3, 7)) for at in (0, 2)]
        columns = [
            mixed(halves[at], halves[at + 1], pattern) for at in (0, 2) for pattern in ((0, 1, 4, 5), (2, 3, 6, 7))
        ]
        for point, column in zip(points, columns, strict=True):
            b.once(self._key(node, point), functools.partial(arithmetic.from_memory, column, load.dtype))

    def write(self, point: Point, value: Reg) -> None:
        store, b = self.kernel.nodes[-1], self.builder
        width = self.width_of(point)
        value = b.like(arithmetic.to_memory(value, store.dtype), arithmetic.memory_dtype(store.dtype), width)
        offsets, _ = self._offsets(store, point)
        for lane, offset in enumerate(offsets):
            part = value if len(offsets) == 1 else value.lane(lane)
            b.store(self.address(self.pointers[store.data], offset, store.dtype.itemsize), part)

    def read_back(self, point: Point) -> Reg:
        """What `write` would replace, where the lanes are adjacent."""
        store, width = self.kernel.nodes[-1], self.width_of(point)
        (offset,), _ = self._offsets(store, point)
        address = self.address(self.pointers[store.data], offset, store.dtype.itemsize)
        return arithmetic.from_memory(
            self.builder.load(address, arithmetic.memory_dtype(store.dtype), width), store.dtype
        )

    def width_of(self, point: Point) -> int:
        return _width(list(point.values()))

    def address_of(self, node: int, point: Point) -> Reg:
        access = self.kernel.nodes[node]
        return self.address(self.pointers[access.data], sizes.substitute(access.index, point), access.dtype.itemsize)

    def _compute(self, node: Node, point: Point, combined: Reg | None) -> Reg:
        b = self.builder
        match node.op:
            case "combined":
                assert combined is not None
                return combined
            case "literal":
                return b.constant(np.frombuffer(node.data, node.dtype)[0].item(), widened(node.dtype))
            case "load":
                return arithmetic.from_memory(self._load(node, point), node.dtype)
            case "size":
                offsets, width = self._offsets(node, point)
                if len(offsets) < width:
                    return self.value(offsets[0]) + b.vector([b.constant(lane) for lane in range(width)])
                return b.vector([self.value(offset) for offset in offsets])
            case "lookup":
                index = self.at(node.operands[0], point).resized(I64)
                return b.intrinsic("smax", b.intrinsic("smin", index, self.value(node.data.high)), 0)
        operands = [self.at(operand, point, combined) for operand in node.operands]
        return arithmetic.apply(node.op, node.dtype, operands, self.kernel.nodes[node.operands[-1]].dtype)

    def _lookups(self, node: Node, point: Point) -> dict[Symbol, Reg]:
        nodes = self.kernel.nodes
        return {nodes[at].data: self.at(at, point) for at in node.operands if nodes[at].op == "lookup"}

    def _offsets(self, node: Node, point: Point) -> tuple[list[Dim], int]:
        """Where each lane is (only the first, if the others follow it), and how many lanes there are."""
        lookups, index = self._lookups(node, point), sizes.substitute(node.index, point)
        lane = _lane_of(index)
        if not lane and not lookups:
            return [index], 1
        width = max([_width([index]), *(found.lanes for found in lookups.values())])

        def offset(at: int) -> Dim:
            values = {unknown: self._named(found.lane(at)) for unknown, found in lookups.items()}
            return sizes.substitute(index, {**values, lane: at} if lane else values)

        contiguous = lane and stride(index, lane) == 1 and all(found.lanes == 1 for found in lookups.values())
        return [offset(at) for at in range(1 if contiguous else width)], width

    def _named(self, register: Reg) -> Dim:
        return self.builder.once(("named", register.name), lambda: self.name(register))

    def _load(self, node: Node, point: Point) -> Reg:
        offsets, width = self._offsets(node, point)
        each = width // len(offsets)
        return self.builder.vector([self._read(node.data, offset, node.dtype, each) for offset in offsets])

    def _read(self, pointer: int, offset: Dim, dtype: DType, width: int) -> Reg:
        # No kernel writes what its formula reads, so a load need not be repeated.
        def load() -> Reg:
            address = self.address(self.pointers[pointer], offset, dtype.itemsize)
            return self.builder.load(address, arithmetic.memory_dtype(dtype), width)

        return self.builder.once(("load", pointer, offset, width), load)
