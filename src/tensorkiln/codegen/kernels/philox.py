"""Philox 4x32-10, for a vector of counters at a time."""

from __future__ import annotations

from tensorkiln.codegen.formula.kernel import Kernel, extent
from tensorkiln.codegen.kernels.elements import Elements, Routine, lanes
from tensorkiln.codegen.targets import Target
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import U32, U64
from tensorkiln.ir.sizes import Dim
from tensorkiln.primitives.random import KEY_INCREMENTS, MULTIPLIERS, ROUNDS


def routines(kernel: Kernel, target: Target) -> list[Routine]:
    """The outer axis runs through the counters, and the inner one through the four words of each."""
    (number,), (word,) = kernel.axes, kernel.inner
    width, count = target.lanes(U64.itemsize), extent(number)

    def generate(e: Elements, position: Dim) -> None:
        key, low, high = (e.at(node, {number: position}) for node in kernel.inputs)
        keys = [key.resized(U32), (key >> 32).resized(U32)]
        a, b, c, d = low, low >> 32, high, high >> 32  # the upper half of each is ignored
        for _ in range(ROUNDS):
            first, second = (a & 0xFFFFFFFF) * MULTIPLIERS[0], (c & 0xFFFFFFFF) * MULTIPLIERS[1]
            a, b, c, d = (
                (second >> 32) ^ b ^ keys[0].resized(U64),
                second,
                (first >> 32) ^ d ^ keys[1].resized(U64),
                first,
            )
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
