"""The normal distribution between any bounds, by the rejection method that suits them (Robert's, for a tail).

TensorFlow draws one batch after another from a single stream, and so does this. With several threads it gives each a
stream of its own, so a large tensor has TensorFlow's values only where that runs on one thread.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import I64
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import flatten
from tensorkiln.ops.random.distributions import Stream, box_muller, samples_in_block, unit_floats
from tensorkiln.primitives import Tensor, Tensors

MOST_ATTEMPTS = 1000
_WIDE_ENOUGH = 1.3  # with so many deviations inside the bounds, plain normal samples are the best proposals


class _Method(NamedTuple):
    """`propose` takes words `[rounds, blocks, 4]` and the bounds. It gives each round's proposals and verdicts."""

    blocks: int
    propose: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


def _from_normal(words: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    z = p.convert(box_muller(words[:, 0], low.dtype), low.dtype)
    return z, (z >= low) & (z <= high)


def _from_uniform(words: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    units = unit_floats(words, low.dtype)
    z, nearest = units[:, 0] * (high - low) + low, p.maximum(low, 0)
    return z, units[:, 1] <= p.exp((nearest * nearest - z * z) / 2)


def _from_exponential(words: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    units, rate = unit_floats(words[:, 0], low.dtype), (low + p.sqrt(low * low + 4)) / 2
    z = -p.log(units[:, 0::2]) / rate + low
    distance = p.select(low < rate, rate - z, low - rate)
    return z, (units[:, 1::2] <= p.exp(-distance * distance / 2)) & (z < high)


_METHODS = (_Method(1, _from_normal), _Method(2, _from_uniform), _Method(1, _from_exponential))


def _choose_method(low: Tensor, high: Tensor) -> Tensor:
    root = p.sqrt(low * low + 4)
    is_narrow = high - low < 2 * p.exp(0.5 + low * (low - root) / 4) / (low + root)
    is_wide = ((low < -_WIDE_ENOUGH) & (high >= 0)) | ((high > _WIDE_ENOUGH) & (low <= 0))
    return p.select(is_wide, 0, 2 - p.convert(is_narrow, I64))


def _first_accepted(method: _Method, stream: Stream, start: Tensor, count: Dim, low: Tensor, high: Tensor) -> Tensors:
    """`count` samples, and the position after the round that gave the last of them."""
    rounds = sizes.ceil_div(count, samples_in_block(low.dtype)) + 1

    def draw(state: Tensors) -> Tensors:
        samples, position, filled, failures = state
        p.check(failures < MOST_ATTEMPTS, "no sample falls between the bounds: they lie too far from the mean")
        words = stream.blocks(position + p.reshape(p.iota(rounds * method.blocks), (rounds, method.blocks)))
        z, is_accepted = method.propose(words, low, high)
        totals = filled + p.scan(p.convert(flatten(is_accepted), I64), "add", 0)
        samples = p.scatter(samples, flatten(z), p.select(flatten(is_accepted), totals - 1, -1))
        rounds_short = p.reduce_sum(p.convert(p.reshape(totals, z.shape)[:, -1] < count, I64))
        position += p.minimum(rounds_short + 1, p.from_sizes(rounds, I64)) * method.blocks
        return [samples, position, totals[-1], p.select(totals[-1] > filled, 0, failures + 1)]

    zero = p.constant(0, I64)
    return p.while_loop(lambda state: state[2] < count, draw, [p.zeros([count], low.dtype), start, zero, zero])[:2]


def bounded_normal(
    stream: Stream, count: Dim, means: Tensor, deviations: Tensor, lows: Tensor, highs: Tensor
) -> Tensor:
    """A row of `count` samples for each element of the parameters, which are vectors of one length."""
    p.check(deviations > 0, "a standard deviation is not positive")
    p.check(lows < highs, "a lower bound is not less than its upper bound")
    p.check((lows > -math.inf) | (highs < math.inf), "one of the two bounds must be finite")
    # Mirrored where that makes the bound that matters the lower one.
    is_mirrored = p.eq(lows, -math.inf) | (highs < means)
    scales = p.select(is_mirrored, -deviations, deviations)
    bounds = [(p.select(is_mirrored, *pair) - means) / scales for pair in ((highs, lows), (lows, highs))]
    choices = _choose_method(*bounds)

    def one_row(row: Dim, state: Tensors) -> Tensors:
        (rows, position), at = state, p.from_sizes(row, I64)
        choice, low, high = (p.gather(each, at) for each in (choices, *bounds))
        branches = [functools.partial(_first_accepted, each, stream, position, count, low, high) for each in _METHODS]
        samples, position = p.case(choice, branches)
        return [p.scatter(rows, p.with_shape(samples, [count]), at), position]

    rows, _ = p.for_loop(means.size, one_row, [p.zeros((means.size, count), means.dtype), p.constant(0, I64)])
    return rows * scales[:, None] + means[:, None]
