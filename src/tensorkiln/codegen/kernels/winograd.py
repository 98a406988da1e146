"""Convolutions of stride 1 by Winograd's method, which trades most multiplications for a few additions.

A square of the input and the window are evaluated as polynomials at a few points, multiplied there, and interpolated
back into a square of the output. Over channels, the multiplications are one matrix product for each pair of points.

This smears a NaN or an infinity over its square, so the kernel raises a flag when it meets one, for a direct
convolution to do the work again.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tensorkiln.codegen.builder import Reg
from tensorkiln.codegen.formula import Kernel, extent
from tensorkiln.codegen.kernels.elements import Elements, Routine, lanes
from tensorkiln.codegen.kernels.multipliers import Multiplier
from tensorkiln.codegen.kernels.tiles import (
    PANEL_BYTES,
    Accumulators,
    choose_tile,
    prefetch_next_panels,
    unrolled_steps,
)
from tensorkiln.codegen.targets import Target
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32
from tensorkiln.ir.shapes import unflatten
from tensorkiln.ir.sizes import Dim, estimate

# The points are zero, infinity, and each of these with both signs. These pairs lose the fewest digits.
_MAGNITUDES = ((1.0,), (0.625, 1.5))
_MOST_STACK_BYTES = 720 << 10
_MEMORY_BYTES_PER_CYCLE = 4.5  # for each core, when weights do not fit in a cache
_FEWEST_CHANNELS = _TYPICAL_LANES = 8
_WIDEST_LIKELY_TILE = 64


class Scheme(NamedTuple):
    magnitudes: tuple[float, ...]
    window: int

    @property
    def points(self) -> int:
        """The side of an input square."""
        return 2 * len(self.magnitudes) + 2

    @property
    def side(self) -> int:
        """The side of an output square."""
        return self.points - self.window + 1


def choose_scheme(pixels: Sequence[Dim], window: int, channels: int, outputs: int) -> Scheme | None:
    """The fastest scheme for `[batch, height, width]` outputs, if it clearly beats a direct convolution.

    The choice is the same for every target, so that one copy of the transformed weights serves them all.
    """
    batch, height, width = estimate(pixels[0], unknown=1), estimate(pixels[1]), estimate(pixels[2])

    def cycles(products: int, positions: int, overhead: float) -> float:
        compute = positions * products * (channels * outputs / 2 + overhead) / _TYPICAL_LANES
        return max(compute, products * channels * outputs * F32.itemsize / _MEMORY_BYTES_PER_CYCLE)

    def scheme_cycles(scheme: Scheme) -> float:
        squares = batch * -(-height // scheme.side) * -(-width // scheme.side)
        return cycles(scheme.points**2, squares, 3.5 * (channels + outputs))

    schemes = [Scheme(magnitudes, window) for magnitudes in _MAGNITUDES]
    schemes = [each for each in schemes if 1 < each.side <= min(height, width) and _most_squares(each, channels) >= 6]
    best = min(schemes, key=scheme_cycles, default=None)
    worthwhile = best and scheme_cycles(best) < 0.85 * cycles(window**2, batch * height * width, 0)
    return best if worthwhile and min(channels, outputs) >= _FEWEST_CHANNELS else None


def _most_squares(scheme: Scheme, channels: int, columns: int = _WIDEST_LIKELY_TILE) -> int:
    """Each needs room for its channels, and for its row of a tile."""
    return _MOST_STACK_BYTES // (scheme.points**2 * (channels + columns) * F32.itemsize)


def transform_weights(kernel: np.ndarray, scheme: Scheme) -> np.ndarray:
    """`[window, window, channels, outputs]` as `[points * points * channels, outputs]`."""
    finite = [0.0, *(sign * magnitude for magnitude in scheme.magnitudes for sign in (1, -1))]
    rows = [x ** np.arange(scheme.window) / np.prod([x - other for other in finite if other != x]) for x in finite]
    evaluate = np.array([*rows, np.eye(scheme.window)[-1]])
    both_axes = np.kron(evaluate, evaluate).astype(F32)
    return (both_axes @ kernel.reshape(scheme.window**2, -1)).reshape(-1, kernel.shape[-1])


def _weighted(values: Sequence[Reg], weights: Sequence[float]) -> Reg:
    terms = sorted(zip(weights, values, strict=True), key=lambda term: term[0] != 1)
    total = terms[0][1] if terms[0][0] == 1 else terms[0][1] * terms[0][0]
    for weight, value in terms[1:]:
        total = total + value if weight == 1 else total.builder.multiply_add(value, weight, total)
    return total


def _even_polynomial(roots: Sequence[float]) -> list[float]:
    """The coefficients of the product of `x * x - root * root`, in rising powers of `x * x`."""
    return list(np.atleast_1d(np.poly(np.square(roots)))[::-1])


def _evaluate(scheme: Scheme, row: Sequence[Reg]) -> list[Reg]:
    """One axis of the input's transform. Two points of one magnitude share their even and odd parts."""
    everywhere = _even_polynomial(scheme.magnitudes)
    results = [_weighted(row[::2], everywhere)]
    for magnitude in scheme.magnitudes:
        others = _even_polynomial([other for other in scheme.magnitudes if other != magnitude])
        even, odd = _weighted(row[2::2], others), _weighted(row[1:-1:2], others)
        results += [_weighted([even, odd], [1, sign * magnitude]) for sign in (1, -1)]
    return [*results, _weighted(row[1::2], everywhere)]


def _interpolate(scheme: Scheme, row: Sequence[Reg]) -> list[Reg]:
    """One axis of the output's transform."""
    pairs = list(zip(row[1:-1:2], row[2:-1:2], strict=True))
    parts = [[a + b for a, b in pairs], [a - b for a, b in pairs]]
    results = []
    for power in range(scheme.side):
        ends = [row[0]] * (power == 0) + [row[-1]] * (power == scheme.side - 1)
        weights = [magnitude**power for magnitude in scheme.magnitudes] + [1] * len(ends)
        results.append(_weighted([*parts[power % 2], *ends], weights))
    return results


def routines(kernel: Kernel, target: Target) -> list[Routine]:
    """The inner axes are the input's row and column, the pair of points, and the channel.

    The inputs are the image, the transformed weights, and the flag.
    """
    return [_Convolution(kernel, target).routine()]


class _Convolution:
    """A task is one block of squares against one tile's width of outputs. Successive ones reuse its transform."""

    def __init__(self, kernel: Kernel, target: Target) -> None:
        self.kernel, self.target, self.multiplier = kernel, target, Multiplier(F32, target)
        self.scheme: Scheme = kernel.options[0]
        self.pairs = self.scheme.points**2
        batch, self.height, self.width, outputs = map(extent, kernel.axes)
        self.outputs, self.channels = estimate(outputs), estimate(extent(kernel.inner[-1]))
        self.grid = [batch, *(sizes.ceil_div(size, self.scheme.side) for size in (self.height, self.width))]
        self.squares = sizes.product(self.grid)
        self.streams = self.pairs * self.channels * self.outputs * F32.itemsize > target.l2 // 2
        self.block = self._block_size()
        self.tile = choose_tile(self.block, self.outputs, self.multiplier)
        self.column_tiles = -(-self.outputs // self.tile.columns)
        # A line of padding keeps the planes of a power-of-two size out of each other's cache sets.
        self.input_plane, self.product_plane = (self.block * size + 16 for size in (self.channels, self.tile.columns))

    def _block_size(self) -> int:
        """Just a tile's rows if the weights stay in cache, and otherwise as many squares as do."""
        tile = choose_tile(840, self.outputs, self.multiplier)
        most = tile.rows
        if self.streams:
            in_cache = self.target.l2 // 2 // (self.pairs * self.channels * F32.itemsize)
            most = max(in_cache // most * most, 25)
        most = min(most, _most_squares(self.scheme, self.channels, tile.columns))
        squares = estimate(self.grid[0], unknown=1) * estimate(self.grid[1] * self.grid[2], unknown=256)
        return -(-squares // -(-squares // most)) if squares < 8 * most else most

    def routine(self) -> Routine:
        blocks = sizes.ceil_div(self.squares, self.block)
        large_enough = sizes.clamp(sizes.minimum(self.height, self.width) - self.scheme.side + 1, 0, 1)
        cycles = self.squares * (self.pairs * self.channels * self.outputs // (2 * self.tile.lanes))
        return Routine(blocks * self.column_tiles * large_enough, cycles, self._emit_task, most_chunks=blocks)

    def _emit_task(self, e: Elements, task: Dim) -> None:
        b = e.builder
        block, column_tile = e.opaque(task // self.column_tiles), e.opaque(task % self.column_tiles)
        self.inputs = b.stack(self.pairs * self.input_plane * F32.itemsize)
        self.products = b.stack(self.pairs * self.product_plane * F32.itemsize)
        with b.when(e.holds(sizes.equal(column_tile, 0)) | e.value(task).eq(e.first_task)):
            for square, corner, _ in self._squares(e, block):
                self._transform_input(e, square, corner)
        start = column_tile * self.tile.columns
        for count in e.parts(column_tile, self.outputs, self.tile.columns):
            widths = self.tile.widths(estimate(count))
            with e.loop(0, self.pairs) as pair:
                for rows in unrolled_steps(e, self.block, self.tile.rows):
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

    def _vectors(self, e: Elements, count: int) -> Iterator[tuple[Dim, int]]:
        width = self.tile.lanes
        if count >= width:
            with e.loop(0, count // width) as vector:
                yield vector * width, width
        if count % width:
            yield count - count % width, count % width

    def _transform_input(self, e: Elements, square: Dim, corner: Sequence[Dim]) -> None:
        (y, x, _, channel), points = self.kernel.inner, range(self.scheme.points)
        for start, width in self._vectors(e, self.channels):
            origin = {self.kernel.axes[0]: corner[0], channel: start + lanes(width)}

            def pixel(row: int, column: int, origin: dict = origin) -> Reg:
                return e.at(self.kernel.inputs[0], {**origin, y: corner[1] + row, x: corner[2] + column})

            rows = [_evaluate(self.scheme, [pixel(row, column) for column in points]) for row in points]
            for column in points:
                for row, value in enumerate(_evaluate(self.scheme, [each[column] for each in rows])):
                    at = (row * len(points) + column) * self.input_plane + square * self.channels + start
                    e.builder.store(e.address(self.inputs, at, F32.itemsize), e.builder.like(value, F32, width))

    def _multiply(self, e: Elements, pair: Dim, rows: Sequence[Dim], start: Dim, widths: Sequence[int]) -> None:
        b, (_, _, pair_axis, channel_axis), output_axis = e.builder, self.kernel.inner, self.kernel.axes[-1]
        weights, sums = self.kernel.inputs[1], Accumulators(b, len(rows), widths, self.multiplier)
        columns = [start + at * self.tile.lanes + lanes(sums.lanes) for at in range(len(widths))]

        def transformed(channel: Dim, row: int) -> Reg:
            at = pair * self.input_plane + rows[row] * self.channels + channel
            return b.load(e.address(self.inputs, at, F32.itemsize), F32)

        for channels in unrolled_steps(e, self.channels, self.tile.unrolling(self.channels)):
            if self.streams:
                for column in range(0, sum(widths), PANEL_BYTES // F32.itemsize):
                    ahead = {pair_axis: pair + 1, channel_axis: 0, output_axis: start + column}
                    progress = rows[0] // self.tile.rows * self.channels + channels[0]
                    passes = -(-self.block // self.tile.rows)
                    prefetch_next_panels(e, e.address_of(weights, ahead), PANEL_BYTES, progress, len(channels), passes)
            for channel in channels:
                point = {pair_axis: pair, channel_axis: channel}
                vectors = [e.at(weights, {**point, output_axis: column}) for column in columns]
                sums.add_products(functools.partial(transformed, channel), vectors)
        for row, totals in zip(rows, sums.vectors(), strict=True):
            for at, total in enumerate(totals):
                place = pair * self.product_plane + row * self.tile.columns + at * self.tile.lanes
                b.store(e.address(self.products, place, F32.itemsize), total)

    def _transform_output(self, e: Elements, block: Dim, start: Dim, count: int) -> None:
        b, points, side = e.builder, range(self.scheme.points), self.scheme.side
        halfway = b.stack(side * len(points) * self.target.vector_bytes)
        probes = {width: b.variable(b.constant(0, F32, width)) for width in self.tile.widths(count)}

        def kept(row: Dim, column: int) -> Reg:
            return e.address(halfway, row * len(points) + column, self.target.vector_bytes)

        for square, (image, top, left), (skipped_rows, skipped_columns) in self._squares(e, block):
            for offset, width in self._vectors(e, count):
                first = e.address(self.products, square * self.tile.columns + offset, F32.itemsize)
                for column in points:
                    planes = [(row * len(points) + column) * self.product_plane for row in points]
                    products = [b.load(b.offset(first, plane, F32.itemsize), F32, width) for plane in planes]
                    for at, value in enumerate(_interpolate(self.scheme, products)):
                        b.store(kept(at, column), value)
                with e.loop(skipped_rows, side) as row:
                    values = _interpolate(self.scheme, [b.load(kept(row, column), F32, width) for column in points])
                    probes[width].set(b.multiply_add(values[0] + values[-1], 0.0, probes[width].get()))
                    places = [[image, top + row, left + at, start + offset + lanes(width)] for at in range(side)]
                    self._finish(e, places, values, skipped_columns)
        for probe in probes.values():
            spoilt = probe.get().ne(0.0)
            with b.when(functools.reduce(operator.or_, map(spoilt.lane, range(spoilt.lanes)))):
                b.line(f"store atomic i64 1, {e.address_of(self.kernel.inputs[2], {})} monotonic, align 8")

    def _finish(self, e: Elements, places: list[list[Dim]], values: Sequence[Reg], skipped: Dim) -> None:
        """A pixel that two squares cover is written by the first alone, so that its bits never depend on a race."""
        points = [dict(zip(self.kernel.axes, place, strict=True)) for place in places]
        for at, (point, result) in enumerate(zip(points, e.results(points, values), strict=True)):
            always = skipped == 0 or at == len(points) - 1
            with contextlib.nullcontext() if always else e.builder.when(e.holds(skipped <= at)):
                e.write(point, result)
