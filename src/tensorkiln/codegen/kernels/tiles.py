"""The register tile that every matrix product is made of, and the choice of its shape.

A tile keeps a few rows of a few vectors of sums in registers. Each step along the depth loads one element for each row
and one vector for each column, and multiplies them all, so a larger tile needs fewer loads for each product.

The catch is the number of registers, and the rows and columns left over. A small cost model weighs both.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from tensorkiln.codegen.kernels.multipliers import Multiplier
from tensorkiln.codegen.llvm.builder import Builder, LocalVariable, Reg
from tensorkiln.codegen.llvm.indices import Indices
from tensorkiln.ir.dtypes import DType
from tensorkiln.ir.sizes import Dim, estimate

PANEL_BYTES = 64  # packed weights are columns of this width, on every target
MOST_ROWS = 14
MANY_ROWS = 840  # stands for an open number: a multiple of every likely tile's
_FMA_LATENCY, _ISSUE_WIDTH = 4, 2
_BROADCAST_CYCLES = 0.8


class Tile(NamedTuple):
    """Successive steps along the depth take turns among `chains` sets of sums, which are added up at the end."""

    rows: int
    vectors: int
    lanes: int
    chains: int = 1

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes

    def unrolling(self, depth: Dim, multiplier: Multiplier) -> int:
        """Steps in one iteration: enough that the loop's own instructions do not count, but no more code than that.

        In a long block of anything but fused float products, LLVM moves too much, and spills.
        """
        if self.chains > 1:
            return self.chains
        if multiplier.spare_registers > 1 and self.rows > 1:
            return 1
        if isinstance(depth, int) and 0 < depth < 10:
            return depth if multiplier.group == 1 else 1
        return 4 if self.rows * self.vectors <= (12 if estimate(depth) >= 128 else 4) else 2

    def widths(self, columns: int) -> list[int]:
        """The lanes in use of each vector, where only so many columns are left."""
        return [min(self.lanes, columns - at) for at in range(0, columns, self.lanes)]


def panel_columns(sums: DType) -> int:
    return PANEL_BYTES // sums.itemsize


def _step_cycles(rows: int, vectors: int, multiplier: Multiplier) -> float:
    """The time of one step along the depth. Ties go to fewer streams of rows, and to fewer vectors from L2."""
    if not rows or not vectors:
        return 0.0
    registers = vectors * multiplier.parts
    loads = rows * _BROADCAST_CYCLES + registers / _ISSUE_WIDTH
    bound = max(rows * registers / _ISSUE_WIDTH, loads, _FMA_LATENCY + 0.5)
    return bound + 0.02 * rows + 0.2 * max(rows - 8, 0) + 0.005 * vectors * multiplier.target.vector_bytes


def tile_cycles(tile: Tile, rows: int, columns: int, multiplier: Multiplier) -> float:
    """Cycles for each step along the depth of a whole product, remainders included."""
    vectors = -(-columns // tile.lanes)
    row_parts = ((rows // tile.rows, tile.rows), (1, rows % tile.rows))
    vector_parts = ((vectors // tile.vectors, tile.vectors), (1, vectors % tile.vectors))
    return sum(m * n * _step_cycles(r, v, multiplier) for m, r in row_parts for n, v in vector_parts)


def choose_tile(rows: int, columns: int, multiplier: Multiplier, most_rows: int = MOST_ROWS) -> Tile:
    room = (multiplier.target.registers - multiplier.spare_registers) // multiplier.parts
    candidates = [
        Tile(r, v, multiplier.lanes)
        for r in range(1, min(max(rows, 1), most_rows) + 1)
        for v in range(1, min(max(-(-columns // multiplier.lanes), 1), 8) + 1)
        if r * v + (v if r > 1 else 0) <= room
    ]
    return min(candidates, key=lambda tile: (tile_cycles(tile, rows, columns, multiplier), -tile.rows * tile.vectors))


def narrow_tile(rows: int, multiplier: Multiplier) -> Tile:
    """A tile one panel wide, for so few rows that loading weights takes all the time. L2 delivers one stream best."""
    return Tile(rows, 1, multiplier.lanes, max(_FMA_LATENCY * _ISSUE_WIDTH // (rows * multiplier.parts), 1))


def unrolled_steps(
    indices: Indices, size: Dim, count: int, loop: Callable[[Dim, int], AbstractContextManager[Dim]] | None = None
) -> Iterator[list[Dim]]:
    """Yields, inside a loop, `count` positions at a time; then those that are left over.

    `loop` opens that loop, given its iterations and the positions in each, where a plain one will not do.
    """
    count = count if isinstance(size, int) else 1
    if size // count != 0:
        with loop(size // count, count) if loop else indices.loop(0, size // count) as block:
            yield [block * count + at for at in range(count)]
    if isinstance(size, int) and size % count:
        yield list(range(size - size % count, size))


def vector_runs(indices: Indices, count: int, width: int) -> Iterator[tuple[Dim, int]]:
    """Yields, inside a loop, the start and the length of each whole vector of `count` elements; then of the rest."""
    if count >= width:
        with indices.loop(0, count // width) as vector:
            yield vector * width, width
    if count % width:
        yield count - count % width, count % width


def prefetch_next_panels(indices: Indices, start: Reg, step_bytes: int, progress: Dim, steps: int, passes: int) -> None:
    """Fetch the weights that come next, evenly over the `passes` that tiles make over the present ones.

    `progress` counts the steps along the depth of all those passes, and `steps` are about to be taken.
    """
    pace = -(-step_bytes // passes)
    for line in range(0, steps * pace, PANEL_BYTES):
        indices.builder.prefetch(indices.address(start, progress * pace + line, 1), level=2)


class Accumulators:
    """A tile of sums, with a vector of each of `widths` in every row.

    Packed columns are padded, so the sums are taken in vectors of one width, `lanes`, and cut to size at the end.
    """

    def __init__(
        self, builder: Builder, rows: int, widths: Sequence[int], multiplier: Multiplier, chains: int = 1
    ) -> None:
        self.builder, self.widths, self.multiplier = builder, widths, multiplier
        self.lanes = multiplier.width(widths[0])
        zero, count = builder.constant(0, multiplier.sums, self.lanes), len(widths) * multiplier.parts
        self._chains = [[[builder.variable(zero) for _ in range(count)] for _ in range(rows)] for _ in range(chains)]
        self._turns = itertools.cycle(self._chains)

    @property
    def variables(self) -> list[LocalVariable]:
        return [variable for chain in self._chains for row in chain for variable in row]

    def vectors(self) -> list[list[Reg]]:
        """The sums with their padding."""
        count = self.multiplier.parts
        rows = [
            [functools.reduce(operator.add, (each.get() for each in partial)) for partial in zip(*row, strict=True)]
            for row in zip(*self._chains, strict=True)
        ]
        return [[self.multiplier.joined(row[at : at + count]) for at in range(0, len(row), count)] for row in rows]

    def totals(self) -> list[list[Reg]]:
        """The sums without their padding."""

        def cut(total: Reg, width: int) -> Reg:
            return total if width == self.lanes else self.builder.shuffle(total, range(width))

        return [list(map(cut, row, self.widths)) for row in self.vectors()]

    def add_products(self, left: Callable[[int], Reg], right: Sequence[Reg]) -> None:
        """One step along the depth. `left` loads the element of a row."""
        weights = [part for vector in right for part in self.multiplier.split(vector)]
        for row, sums in enumerate(next(self._turns)):
            elements = self.multiplier.spread(left(row))
            for total, part in zip(sums, weights, strict=True):
                total.set(self.multiplier.add_products(total.get(), elements, part))
