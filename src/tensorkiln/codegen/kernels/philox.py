"""Philox 4x32-10, the generator behind TensorFlow's random ops.

It turns each 128-bit counter into four random words, with no state, so a task can take any vector of counters.

Each round needs both halves of a 32-bit product, so the words are kept in 64-bit lanes, whose upper halves hold junk.
"""

from __future__ import annotations

from dataclasses import dataclass

from tensorkiln.codegen.formula.composer import Composer
from tensorkiln.codegen.formula.kernel import Kernel, extent
from tensorkiln.codegen.kernels.elements import Elements, lanes
from tensorkiln.codegen.kernels.family import Anchored, Family, Routine, Surroundings
from tensorkiln.codegen.targets import Target
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import U32, U64
from tensorkiln.ir.graph import Op
from tensorkiln.ir.row_major import unflatten
from tensorkiln.ir.sizes import Dim
from tensorkiln.primitives.random import KEY_INCREMENTS, MULTIPLIERS, ROUNDS


@dataclass(frozen=True)
class Philox(Family):
    """The outer axis runs through the counters, and the inner one through the four words of each."""

    primitives = ("philox",)

    def compose(self, op: Op, c: Composer, around: Surroundings) -> Anchored:
        key, low, high = op.operands
        index = unflatten(c.counter(sizes.product(low.type.dims)), low.type.dims)
        inputs = [c.element(key, []), c.element(low, index), c.element(high, index)]
        return Anchored([*index, c.counter(4, inner=True)], inputs)

    def routines(self, kernel: Kernel, target: Target) -> list[Routine]:
        (number,), (word,) = kernel.axes, kernel.inner
        width, count = target.lanes(U64.itemsize), extent(number)

        def generate(e: Elements, position: Dim) -> None:
            key, low, high = (e.at(node, {number: position}) for node in kernel.inputs)
            keys = [key.resized(U32), (key >> 32).resized(U32)]
            a, b, c, d = low, low >> 32, high, high >> 32
            for _ in range(ROUNDS):
                first, second = (a & 0xFFFFFFFF) * MULTIPLIERS[0], (c & 0xFFFFFFFF) * MULTIPLIERS[1]
                a, c = (second >> 32) ^ b ^ keys[0].resized(U64), (first >> 32) ^ d ^ keys[1].resized(U64)
                b, d = second, first
                keys = [part + step for part, step in zip(keys, KEY_INCREMENTS, strict=True)]
            for at, value in enumerate((a, b, c, d)):
                e.write({number: position, word: at}, value.resized(U32))

        def emit(e: Elements, task: Dim) -> None:
            whole = e.holds((task + 1) * width <= count)
            with e.builder.when(whole):
                generate(e, task * width + lanes(width))
            if count % width != 0:
                with e.builder.when(~whole), e.loop(task * width, count) as position:
                    generate(e, position)

        return [Routine(sizes.ceil_div(count, width), 16 * count, emit)]
