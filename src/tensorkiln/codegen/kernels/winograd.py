"""Convolutions of stride 1 by Winograd's method, which trades most multiplications for a few additions.

A square of the input and the window are evaluated as polynomials at a few points, multiplied there, and interpolated
back into a square of the output. Over channels, the multiplications are one matrix product for each pair of points.

In integers this is exact. In floats it smears rounding errors, a NaN or an infinity over the square, so each square is
tested (see `winograd_safety`), and the outputs of one that fails are plain sums over their windows.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tensorkiln.codegen.formula.buffers import TensorBuffer
from tensorkiln.codegen.formula.composer import Composer
from tensorkiln.codegen.formula.kernel import Kernel, extent
from tensorkiln.codegen.kernels import tiles
from tensorkiln.codegen.kernels.elements import Elements, lanes
from tensorkiln.codegen.kernels.family import Anchored, Family, Launch, Routine, Surroundings
from tensorkiln.codegen.kernels.loops import Loops
from tensorkiln.codegen.kernels.multipliers import WORD_BYTES, Multiplier, multiplier_of_pairs
from tensorkiln.codegen.kernels.packing import Groups, pack_panels, packed_offset, packed_shape
from tensorkiln.codegen.kernels.products import constant_of
from tensorkiln.codegen.kernels.tiles import PANEL_BYTES, prefetch_next_panels
from tensorkiln.codegen.kernels.winograd_safety import RangeTest, are_ordinary, channel_gains
from tensorkiln.codegen.kernels.winograd_schemes import Scheme, schemes_for
from tensorkiln.codegen.llvm.builder import Reg
from tensorkiln.codegen.targets import Target
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32, I8, I32, U8
from tensorkiln.ir.graph import Op, TensorType
from tensorkiln.ir.row_major import flatten, unflatten
from tensorkiln.ir.sizes import Dim, estimate

_MOST_SHARE_OF_DIRECT = 0.85  # the costs are rough, so the method must clearly beat a direct convolution


@dataclass(frozen=True)
class Winograd(Family):
    """The inner axes are the input's row and column, the pair of points (or a window's tap), and the channel.

    The inputs are the image and the transformed weights; for floats also the plain weights and the channels' gains.
    Integer weights are in words of two channels, and are indexed by the number of the word.
    """

    primitives = ("conv",)
    scheme: Scheme

    @classmethod
    def variants(cls, op: Op, has_amx: bool) -> Sequence[Family]:
        kernel = constant_of(op.operands[1])
        if kernel is None or kernel.ndim != 4 or kernel.shape[0] != kernel.shape[1]:
            return []
        is_plain = {*op.attrs["strides"], *op.attrs["dilations"], op.attrs["groups"]} == {1}
        has_weights = kernel.dtype == I8 or (kernel.dtype == F32 and "sums" not in op.attrs)
        # A matrix unit takes bytes faster than vectors take their 16-bit transforms.
        has_sums = op.result.type.dtype in ((F32,) if has_amx else (F32, I32))
        return list(map(cls, schemes_for(op))) if is_plain and has_weights and has_sums else []

    def cycles(self, op: Op) -> float:
        return self.scheme.cycles(op) / _MOST_SHARE_OF_DIRECT

    def is_accurate(self, op: Op) -> bool:
        return are_ordinary(_weights_of(op)) if self.scheme.dtype == F32 else self.scheme.is_exact_for(_weights_of(op))

    def shortfall(self, op: Op) -> Dim:
        """No side of the result may be shorter than a square's."""
        return sizes.maximum(self.scheme.side - sizes.minimum(*op.result.type.dims[1:3]), 0)

    def compose(self, op: Op, c: Composer, around: Surroundings) -> Anchored:
        x, kernel, sums, pairs = op.operands[0], _weights_of(op), self.scheme.sums, self.scheme.points**2
        channels, outputs = kernel.shape[2:]
        index = list(map(c.counter, op.result.type.dims))
        row, column, pair, channel = (c.counter(size, inner=True) for size in (*x.type.dims[1:3], pairs, channels))
        depth = channels if sums == F32 else channels // 2
        place, shape = [0, pair * depth + channel, index[-1]], (1, pairs * depth, outputs)
        inputs = [c.converted(c.element(x, [index[0], row, column, channel]), self.scheme.dtype)]
        inputs.append(c.load(self._transformed_weights(op, around, shape), packed_offset(place, shape, sums), sums))
        if sums == F32:
            matrix = kernel.reshape(1, -1, outputs)
            plain = around.weights.add(pack_panels(matrix, F32))
            inputs.append(c.converted(c.load(plain, packed_offset(place, matrix.shape, F32), kernel.dtype), F32))
            inputs.append(c.load(around.weights.add(channel_gains(kernel)), channel, F32))
        return Anchored(index, inputs, "winograd", 2 * sizes.product([*op.result.type.dims, *kernel.shape[:-1]]))

    def _transformed_weights(self, op: Op, around: Surroundings, shape: Sequence[Dim]) -> TensorBuffer:
        kernel, scheme = _weights_of(op), self.scheme
        if kernel.dtype == F32 or scheme.sums == I32:
            matrix = scheme.transform_weights(kernel).reshape(1, -1, kernel.shape[-1])
            words = matrix if scheme.sums == F32 else Groups.of(matrix.shape[1:2], 2).words(matrix)
            return around.weights.add(pack_panels(words, scheme.sums))
        # Weights that were quantised to save memory are floats only while their layer runs.
        buffer, c = around.temporary(TensorType(F32, packed_shape(shape, F32)), op), around.composer()
        c.note(op)
        padded = pack_panels(kernel.reshape(-1, *kernel.shape[2:]), F32)  # [taps, panels, channels, width]
        transformed = [padded.shape[1], scheme.points**2, *padded.shape[2:]]
        (panel, pair, *within), tap = c.loop_over(transformed), c.counter(scheme.window**2, inner=True)
        factor = c.load(around.weights.add(scheme.window_transform), pair * scheme.window**2 + tap, F32)
        weight = c.load(around.weights.add(padded), flatten([tap, panel, *within], padded.shape), I8)
        product = c.node("mul", F32, [factor, c.converted(weight, F32)])
        bound = c.finish(buffer, flatten([panel, pair, *within], transformed), c.node("combined", F32), [product])
        around.launch(Launch(Loops("add"), bound, "pack"))
        return buffer

    def routines(self, kernel: Kernel, target: Target) -> list[Routine]:
        return [_Convolution(kernel, self.scheme, target).routine()]


def _weights_of(conv: Op) -> np.ndarray:
    weights = constant_of(conv.operands[1])
    assert weights is not None
    return weights


class _Convolution:
    """A task is one block of squares against one tile's width of outputs. Successive ones reuse its transform."""

    def __init__(self, kernel: Kernel, scheme: Scheme, target: Target) -> None:
        self.kernel, self.scheme, self.target = kernel, scheme, target
        self.dtype, self.sums = scheme.dtype, scheme.sums
        self.multiplier = Multiplier(F32, target) if self.sums == F32 else multiplier_of_pairs(target)
        self.pairs = self.scheme.points**2
        batch, self.height, self.width, outputs = kernel.shape
        self.outputs, self.channels = estimate(outputs), estimate(extent(kernel.inner[-1]))
        self.grid = [batch, *(sizes.ceil_div(size, self.scheme.side) for size in (self.height, self.width))]
        self.squares = sizes.product(self.grid)
        self.streams = self.pairs * self.channels * self.outputs * self.dtype.itemsize > target.l2 // 2
        self.block = self._block_size()
        self.tile = tiles.choose_tile(self.block, self.outputs, self.multiplier)
        self.column_tiles = -(-self.outputs // self.tile.columns)
        # A line of padding keeps the planes of a power-of-two size out of each other's cache sets.
        self.input_plane, self.product_plane = (
            self.block * size + PANEL_BYTES // dtype.itemsize
            for size, dtype in ((self.channels, self.dtype), (self.tile.columns, self.sums))
        )
        self.input_bytes = -(-self.pairs * self.input_plane * self.dtype.itemsize // PANEL_BYTES) * PANEL_BYTES
        self.product_bytes = self.pairs * self.product_plane * WORD_BYTES

    def _block_size(self) -> int:
        """The squares in a block: a tile's rows if the weights stay in cache, and otherwise as many as stay there."""
        tile = tiles.choose_tile(tiles.MANY_ROWS, self.outputs, self.multiplier)
        most = tile.rows
        if self.streams:
            in_cache = self.target.l2 // 2 // (self.pairs * self.channels * self.dtype.itemsize)
            most = max(in_cache // most * most, 25)
        most = min(most, self.scheme.most_squares(self.channels, tile.columns))
        squares = estimate(self.grid[0], unknown=1) * estimate(self.grid[1] * self.grid[2], unknown=256)
        blocks = -(-squares // most)
        return -(-squares // blocks) if squares < 8 * most else most  # a few blocks are made equal

    def routine(self) -> Routine:
        blocks = sizes.ceil_div(self.squares, self.block)
        cycles = self.squares * (self.pairs * self.channels * self.outputs // (2 * self.tile.lanes))
        scratch = self.input_bytes + self.product_bytes + self.block
        return Routine(blocks * self.column_tiles, cycles, self._emit_task, most_chunks=blocks, scratch=scratch)

    def _emit_task(self, e: Elements, task: Dim) -> None:
        b = e.builder
        block, column_tile = e.opaque(task // self.column_tiles), e.opaque(task % self.column_tiles)
        self.inputs, self.products = e.scratch, b.offset(e.scratch, self.input_bytes, 1)
        self.verdicts = b.offset(self.products, self.product_bytes, 1)  # a byte for each square: whether it passed
        with b.when(e.holds(sizes.equal(column_tile, 0)) | e.value(task).eq(e.first_task)):
            self._transform_input(e, block)
        start = column_tile * self.tile.columns
        for count in e.parts(column_tile, self.outputs, self.tile.columns):
            widths = self.tile.widths(estimate(count))
            with e.loop(0, self.pairs) as pair:
                for rows in tiles.unrolled_steps(e, self.block, self.tile.rows):
                    self._multiply(e, pair, rows, start, widths)
            self._transform_output(e, block, start, estimate(count))

    def _squares(self, e: Elements, block: Dim) -> Iterator[tuple[Dim, list[Dim], list[Dim]]]:
        """Yields a square's place in its block, its corner, and how far it overlaps the square before it."""
        with e.loop(0, sizes.minimum(self.squares - block * self.block, self.block)) as square:
            image, *cell = (e.opaque(digit) for digit in unflatten(e.opaque(block * self.block + square), self.grid))
            side, corner, overlaps = self.scheme.side, [image], []
            for at, size in zip(cell, (self.height, self.width), strict=True):
                overlaps.append(0 if size % side == 0 else e.opaque(sizes.maximum((at + 1) * side - size, 0)))
                corner.append(e.opaque(at * side - overlaps[-1]))
            yield square, corner, overlaps

    def _pixel(self, e: Elements, corner: Sequence[Dim], row: Dim, column: Dim, channel: Dim, width: int) -> Reg:
        y, x, _, channel_axis = self.kernel.inner
        place = {self.kernel.axes[0]: corner[0], y: corner[1] + row, x: corner[2] + column}
        value = e.at(self.kernel.inputs[0], {**place, channel_axis: channel + lanes(width)})
        return e.builder.like(value, self.dtype, width)

    def _gains(self, e: Elements, channel: Dim, width: int) -> Reg:
        return e.at(self.kernel.inputs[3], {self.kernel.inner[-1]: channel + lanes(width)})

    def _transform_input(self, e: Elements, block: Dim) -> None:
        b, points, most_lanes = e.builder, range(self.scheme.points), self.target.lanes(self.dtype.itemsize)
        gains = functools.partial(self._gains, e)
        test = RangeTest(e, self.scheme, self.channels, most_lanes, gains) if self.sums == F32 else None
        for square, corner, (_, overlap) in self._squares(e, block):
            pixel = functools.partial(self._pixel, e, corner)
            for start, width in tiles.vector_runs(e, self.channels, most_lanes):
                rows = [self.scheme.evaluate([pixel(row, column, start, width) for column in points]) for row in points]
                for column in points:
                    for row, value in enumerate(self.scheme.evaluate([each[column] for each in rows])):
                        at = (row * len(points) + column) * self.input_plane + square * self.channels + start
                        b.store(e.address(self.inputs, at, self.dtype.itemsize), value)
            if test:
                is_neighbour = e.holds(square > 0) & e.holds(corner[2] > 0) & e.holds(sizes.equal(overlap, 0))
                b.store(e.address(self.verdicts, square, 1), test.passes(pixel, is_neighbour).resized(U8))

    def _multiply(self, e: Elements, pair: Dim, rows: Sequence[Dim], start: Dim, widths: Sequence[int]) -> None:
        """One tile of the matrix product for a `pair` of points. Its `rows` are squares of the block."""
        b, (_, _, pair_axis, channel_axis), output_axis = e.builder, self.kernel.inner, self.kernel.axes[-1]
        weights, sums = self.kernel.inputs[1], tiles.Accumulators(b, len(rows), widths, self.multiplier)
        columns = [start + at * self.tile.lanes + lanes(sums.lanes) for at in range(len(widths))]

        group = self.multiplier.group
        depth = self.channels // group

        def transformed(step: Dim, row: int) -> Reg:
            at = pair * self.input_plane + rows[row] * self.channels + step * group
            return b.load(e.address(self.inputs, at, self.dtype.itemsize), self.dtype, group)

        for steps in tiles.unrolled_steps(e, depth, self.tile.unrolling(depth, self.multiplier)):
            if self.streams:
                for column in range(0, sum(widths), tiles.panel_columns(self.sums)):
                    ahead = {pair_axis: pair + 1, channel_axis: 0, output_axis: start + column}
                    progress = rows[0] // self.tile.rows * depth + steps[0]
                    passes = -(-self.block // self.tile.rows)
                    prefetch_next_panels(e, e.address_of(weights, ahead), PANEL_BYTES, progress, len(steps), passes)
            for step in steps:
                point = {pair_axis: pair, channel_axis: step}
                vectors = [e.at(weights, {**point, output_axis: column}) for column in columns]
                sums.add_products(functools.partial(transformed, step), vectors)
        for row, totals in zip(rows, sums.vectors(), strict=True):
            for at, total in enumerate(totals):
                place = pair * self.product_plane + row * self.tile.columns + at * self.tile.lanes
                b.store(e.address(self.products, place, WORD_BYTES), total)

    def _transform_output(self, e: Elements, block: Dim, start: Dim, count: int) -> None:
        b, points, side = e.builder, range(self.scheme.points), self.scheme.side
        halfway = b.stack(side * len(points) * self.target.vector_bytes)

        def kept(row: Dim, column: int) -> Reg:
            return e.address(halfway, row * len(points) + column, self.target.vector_bytes)

        for square, (image, top, left), (skipped_rows, skipped_columns) in self._squares(e, block):
            for offset, width in tiles.vector_runs(e, count, self.tile.lanes):
                first = e.address(self.products, square * self.tile.columns + offset, WORD_BYTES)
                for column in points:
                    planes = [(row * len(points) + column) * self.product_plane for row in points]
                    products = [b.load(b.offset(first, plane, WORD_BYTES), self.sums, width) for plane in planes]
                    for at, value in enumerate(self.scheme.interpolate(products)):
                        b.store(kept(at, column), value)
                with e.loop(skipped_rows, side) as row:
                    values = self.scheme.interpolate([b.load(kept(row, column), self.sums, width) for column in points])
                    first_place = [image, top + row, left, start + offset]
                    if self.sums == F32:
                        values = self._checked(e, square, first_place, values)
                    places = [[image, top + row, left + at, start + offset + lanes(width)] for at in range(side)]
                    self._finish(e, places, list(map(self.scheme.unscaled, values)), skipped_columns)

    def _checked(self, e: Elements, square: Dim, place: Sequence[Dim], values: Sequence[Reg]) -> list[Reg]:
        """The row of a square's outputs that starts at `place`: `values`, or plain sums if the square failed."""
        b, (_, _, tap_axis, channel_axis), window = e.builder, self.kernel.inner, self.scheme.window
        sums, outputs = list(map(b.variable, values)), place[-1] + lanes(values[0].lanes)
        with b.when(b.load(e.address(self.verdicts, square, 1), U8).eq(0)):
            for total in sums:
                total.set(0)
            with e.loop(0, window) as row, e.loop(0, window) as column, e.loop(0, self.channels) as channel:
                point = {tap_axis: row * window + column, channel_axis: channel, self.kernel.axes[-1]: outputs}
                weights = e.at(self.kernel.inputs[2], point)
                for at, total in enumerate(sums):
                    total.set(b.multiply_add(self._pixel(e, place, row, column + at, channel, 1), weights, total.get()))
        return [total.get() for total in sums]

    def _finish(self, e: Elements, places: list[list[Dim]], values: Sequence[Reg], skipped: Dim) -> None:
        """A pixel that two squares cover is written by the first alone, so that its bits never depend on a race."""
        points = [dict(zip(self.kernel.axes, place, strict=True)) for place in places]
        for at, (point, result) in enumerate(zip(points, e.results(points, values), strict=True)):
            with e.when(at == len(points) - 1 or skipped <= at):
                e.write(point, result)
