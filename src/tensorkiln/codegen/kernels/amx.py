"""Products of bytes or of bfloat16s on Intel's matrix unit: the routines of a `contraction` on CPUs that have one.

A matrix register holds 16 rows of up to 16 words, so 16 steps of a packed panel are one already.

The catch is that the unit loads only evenly spaced rows, and a convolution's left-hand rows are not. So they are first
gathered in scratch space, a block at a time, and that pays only for products with enough rows and depth.
"""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Sequence

from tensorkiln.codegen.formula.axes import is_contiguous
from tensorkiln.codegen.formula.kernel import Kernel, count_points, extent
from tensorkiln.codegen.kernels.elements import Elements, Point, lanes
from tensorkiln.codegen.kernels.family import Routine
from tensorkiln.codegen.kernels.multipliers import WORD_BYTES
from tensorkiln.codegen.kernels.products import divides_rows, streams_weights
from tensorkiln.codegen.kernels.tiles import PANEL_BYTES, vector_runs
from tensorkiln.codegen.llvm.builder import Builder, Reg
from tensorkiln.codegen.targets import Target
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32, I8, I32, U8, is_bfloat16
from tensorkiln.ir.row_major import flatten, unflatten
from tensorkiln.ir.sizes import Dim, estimate

_SIDE = 16  # the rows of a matrix register, and the most words in each
_TILE_ROWS, _TILE_COLUMNS = 2 * _SIDE, 4 * _SIDE
_TOTALS_BYTES = _TILE_ROWS * _TILE_COLUMNS * WORD_BYTES
_SUMS, _LEFT, _RIGHT = ((0, 1), (2, 3)), (4, 5), (6, 7)  # the registers, for two by two instructions
_INSTRUCTION_CYCLES = 16  # however few steps it takes
_FEWEST_ROWS, _FEWEST_STEPS_AT_ONCE = 4, 6
_MOST_GATHERED_BYTES = 512 << 10


def routines(kernel: Kernel, target: Target) -> list[Routine]:
    """The routine for the matrix unit, or none if vectors suit the product better."""
    left = kernel.nodes[kernel.inputs[0]].dtype
    if not target.has_amx or not (left == U8 or is_bfloat16(left)) or len(kernel.inner) < 2:
        return []
    product = _MatrixProduct(kernel, target)
    return [product.routine()] if product.is_worthwhile() else []


def _configure(b: Builder, steps: int) -> None:
    """Give the registers their shapes. The record is the palette, each one's bytes in a row, and each one's rows."""
    shapes = [(_SIDE, PANEL_BYTES)] * 4 + [(_SIDE, steps * WORD_BYTES)] * 2 + [(steps, PANEL_BYTES)] * 2
    rows, widths = zip(*shapes, strict=True)
    record = b.stack(PANEL_BYTES)
    for at, word in enumerate(struct.unpack("<8q", struct.pack("<B15x8H16x8B8x", 1, *widths, *rows))):
        b.store(b.offset(record, at), word)
    b.call("llvm.x86.ldtilecfg", None, record)


def _issue(b: Builder, instruction: str, registers: Sequence[int], *memory: Reg | int) -> None:
    b.call(f"llvm.x86.{instruction}", None, *(b.constant(number, I8) for number in registers), *memory)


class _MatrixProduct:
    """A task is one block of rows against a tile's width of columns. Successive ones reuse the gathered rows."""

    def __init__(self, kernel: Kernel, target: Target) -> None:
        self.kernel, self.left, self.right = kernel, *kernel.inputs
        *self.batch, self.row, self.column = kernel.axes
        *self.steps, self.within = kernel.inner
        self.rows, self.columns = extent(self.row), estimate(extent(self.column))
        self.sums, self.instruction = (I32, "tdpbusd") if kernel.nodes[self.left].dtype == U8 else (F32, "tdpbf16ps")
        self.depth = estimate(count_points(self.steps))
        self.steps_at_once = max(count for count in range(1, _SIDE + 1) if self.depth % count == 0)
        self.row_bytes = (-(-self.depth // _SIDE) | 1) * PANEL_BYTES  # an odd number of lines fills all cache sets
        streams = streams_weights(kernel, target)  # then reading them takes the time, so threads share them out
        room = min(target.l2 // 4, _MOST_GATHERED_BYTES) if streams else target.l1 // 2
        self.most_rows = min(max(room // self.row_bytes // _TILE_ROWS, 1), 8) * _TILE_ROWS
        self.blocks = sizes.ceil_div(self.rows, self.most_rows)
        if divides_rows(kernel) and not streams and estimate(self.rows, unknown=1) > _SIDE:
            self.blocks = 2 * sizes.ceil_div(self.blocks, 2)
        self.column_tiles = -(-self.columns // _TILE_COLUMNS)

    def is_worthwhile(self) -> bool:
        indices = (self.kernel.nodes[at].index for at in self.kernel.reached(self.left))
        return (
            estimate(self.rows) >= _FEWEST_ROWS
            and self.steps_at_once >= _FEWEST_STEPS_AT_ONCE
            and self.most_rows * self.row_bytes <= _MOST_GATHERED_BYTES
            and all(is_contiguous(index, self.steps[-1], self.within) for index in indices)
        )

    def routine(self) -> Routine:
        matrices = count_points(self.batch)
        instructions = -(-self.columns // _SIDE) * (self.depth // self.steps_at_once + 4)  # 4 stand for the epilogue
        cycles = matrices * sizes.ceil_div(self.rows, _SIDE) * instructions * _INSTRUCTION_CYCLES
        blocks = matrices * self.blocks
        scratch = _TOTALS_BYTES + self.most_rows * self.row_bytes
        return Routine(blocks * self.column_tiles, cycles, self._emit_task, most_chunks=blocks, scratch=scratch)

    def _emit_task(self, e: Elements, task: Dim) -> None:
        b, counts = e.builder, [*map(extent, self.batch), self.blocks, self.column_tiles]
        *batch, block, column_tile = (e.opaque(digit) for digit in unflatten(task, counts))
        point = dict(zip(self.batch, batch, strict=True))
        first, last = (e.opaque(self._start_of(edge)) for edge in (block, block + 1))
        self.totals, self.gathered = e.scratch, b.offset(e.scratch, _TOTALS_BYTES, 1)
        is_first = e.value(task).eq(e.first_task)
        with b.when(is_first):
            _configure(b, self.steps_at_once)
        with b.when(is_first | e.holds(sizes.equal(column_tile, 0))), e.loop(0, last - first) as row:
            self._gather(e, {**point, self.row: e.opaque(first + row)}, row)
        start = column_tile * _TILE_COLUMNS
        for count in map(estimate, e.parts(column_tile, self.columns, _TILE_COLUMNS)):
            with e.loop(0, sizes.ceil_div(e.opaque(last - first), _TILE_ROWS)) as tile:
                height = e.opaque(sizes.minimum(last - first - tile * _TILE_ROWS, _TILE_ROWS))
                for halves, applies in ((2, height > _SIDE), (1, height <= _SIDE)):
                    with b.when(e.holds(applies)):
                        self._multiply(e, point, tile, halves, start, count)
                with e.loop(0, height) as row:
                    self._finish(e, {**point, self.row: e.opaque(first + tile * _TILE_ROWS + row)}, row, start, count)
        with b.when(e.value(task + 1).eq(e.last_task)):
            b.call("llvm.x86.tilerelease", None)  # or the system saves 8 kB at every switch

    def _start_of(self, block: Dim) -> Dim:
        """The first row of a block. Blocks differ by at most one register's rows."""
        return sizes.minimum(block * sizes.ceil_div(self.rows, _SIDE) // self.blocks * _SIDE, self.rows)

    def _gather(self, e: Elements, point: Point, row: Dim) -> None:
        """Copy the whole depth of the left-hand row at `point` to `row` of the scratch space."""
        counts, group = [estimate(extent(step)) for step in self.steps], estimate(extent(self.within))
        with contextlib.ExitStack() as loops:
            outer = [loops.enter_context(e.loop(0, count)) for count in counts[:-1]]
            for at, words in vector_runs(e, counts[-1], _SIDE):
                steps = dict(zip(self.steps, [*outer, at], strict=True))
                elements = e.bits_at(self.left, {**point, **steps, self.within: lanes(words * group)})
                offset = row * self.row_bytes + flatten([*outer, at], counts) * WORD_BYTES
                line = e.builder.like(elements, elements.dtype, words * group)
                e.builder.store(e.address(self.gathered, offset, 1), line)

    def _multiply(self, e: Elements, batch: Point, tile: Dim, halves: int, start: Dim, count: int) -> None:
        """Fill `totals` for a tile's rows, or for the first half of them."""
        b, panels = e.builder, -(-count // _SIDE)
        for first in range(0, panels, 2):
            pair = range(min(panels - first, 2))
            cells = [(half, at) for half in range(halves) for at in pair]
            for half, at in cells:
                _issue(b, "tilezero", [_SUMS[half][at]])
            with e.loop(0, self.depth // self.steps_at_once) as number:
                step = number * self.steps_at_once
                for half, at in cells:
                    if at == 0:
                        offset = (tile * _TILE_ROWS + half * _SIDE) * self.row_bytes + step * WORD_BYTES
                        _issue(b, "tileloadd64", [_LEFT[half]], e.address(self.gathered, offset, 1), self.row_bytes)
                    if half == 0:
                        weights = e.address(self._panel(e, batch, start + (first + at) * _SIDE), step, PANEL_BYTES)
                        _issue(b, "tileloadd64", [_RIGHT[at]], weights, PANEL_BYTES)
                    _issue(b, self.instruction, [_SUMS[half][at], _LEFT[half], _RIGHT[at]])
            for half, at in cells:
                corner = self._total(e, half * _SIDE, (first + at) * _SIDE)
                _issue(b, "tilestored64", [_SUMS[half][at]], corner, _TILE_COLUMNS * WORD_BYTES)

    def _finish(self, e: Elements, point: Point, row: Dim, start: Dim, count: int) -> None:
        vectors = [(at, min(_SIDE, count - at)) for at in range(0, count, _SIDE)]
        points = [{**point, self.column: start + at + lanes(width)} for at, width in vectors]
        e.finish(points, [e.builder.load(self._total(e, row, at), self.sums, width) for at, width in vectors])

    def _panel(self, e: Elements, batch: Point, column: Dim) -> Reg:
        return e.address_of(self.right, {**batch, **dict.fromkeys(self.steps, 0), self.column: column})

    def _total(self, e: Elements, row: Dim, column: Dim) -> Reg:
        return e.address(self.totals, row * _TILE_COLUMNS + column, WORD_BYTES)
