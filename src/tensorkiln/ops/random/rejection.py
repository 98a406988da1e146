"""The gamma, Poisson and binomial distributions, which draw proposals until one is accepted.

TensorFlow gives each output a stretch of the stream to itself, and computes in float64. So all outputs can make their
first attempt at once, and each later round works only on those that are still without a sample.

The methods are Marsaglia and Tsang's for gamma; Knuth's product of uniforms and Hörmann's transformed rejection for
Poisson; and a sum of geometric gaps and Hörmann's again for binomial.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes, sizes
from tensorkiln.ir.dtypes import F64, I64, DType
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import flatten
from tensorkiln.ops.array.selection import true_positions
from tensorkiln.ops.random.distributions import BLOCKS_FOR_EACH_OUTPUT, Stream, box_muller, unit_floats
from tensorkiln.primitives import Dims, Tensor, Tensors

_LEAST_MEAN_FOR_REJECTION = 10  # below it, counting events one by one is quicker
_BLOCKS_FOR_GAPS = 42  # what TensorFlow sets aside for each binomial output that counts them
_NO_SPARE = -1


class _Attempt(NamedTuple):
    """Vectors with an element for each output that is still to be drawn."""

    is_accepted: Tensor
    sample: Tensor
    state: Tensors  # for the next attempt


Method: TypeAlias = Callable[..., _Attempt]  # takes the state


def _until_accepted(samples: Tensor, chosen: Tensor, method: Method, *state: Tensor) -> Tensor:
    """`samples`, with those that are `chosen` drawn by a method. Each part of the state is a vector like them."""

    def remaining(kept: Tensor, parts: Tensors) -> list[Tensor]:
        places = true_positions(kept)
        return [p.gather(part, places) for part in parts]

    def one_round(carried: Tensors) -> Tensors:
        drawn, outputs, *parts = carried
        attempt = method(*(p.with_shape(part, outputs.shape) for part in parts))
        drawn = p.scatter(drawn, attempt.sample, p.select(attempt.is_accepted, outputs, -1))
        return [drawn, *remaining(~attempt.is_accepted, [outputs, *attempt.state])]

    first = [samples, *remaining(chosen, [p.iota(samples.size), *state])]
    return p.while_loop(lambda carried: p.from_sizes(carried[1].size, I64) > 0, one_round, first)[0]


def samples_for_each(shape: Dims, batch: Dims) -> Dim:
    """How many samples a result of `shape` has for each element of parameters of shape `batch`."""
    message = "the shape {} must end with that of the parameters, {}"
    p.require(len(shape) >= len(batch), message, shape, batch)
    p.require(sizes.all_of(*map(sizes.equal, shape[len(shape) - len(batch) :], batch)), message, shape, batch)
    return sizes.product(shape[: len(shape) - len(batch)])


def _for_each_output(shape: Dims, *parameters: Tensor) -> list[Tensor]:
    """The number of each output's stretch of the stream, and its parameters. Those of one parameter are neighbours."""
    batch = p.broadcast_shapes(*(each.shape for each in parameters))
    repeats, count = samples_for_each(shape, batch), sizes.product(batch)
    numbers = p.iota(count) * repeats + p.iota(repeats)[:, None]
    spread = (p.broadcast(flatten(p.broadcast(each, batch)), numbers.shape) for each in parameters)
    return [flatten(each) for each in (numbers, *spread)]


def _uniform_pair(stream: Stream, positions: Tensor) -> tuple[Tensor, Tensor]:
    """The two samples of each block, in the order in which TensorFlow uses them: the last first."""
    pair = unit_floats(stream.blocks(positions), F64)
    return pair[:, 1], pair[:, 0]


def _shaped(samples: Tensor, shape: Dims, dtype: DType) -> Tensor:
    return p.reshape(p.convert(samples, dtype), shape)


def _buffered(
    stream: Stream, pairs: Callable[[Tensor, DType], Tensor], is_wanted: Tensor, position: Tensor, spare: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """A sample, and the `position` and `spare` after it. `spare` is a block whose first sample is not yet used."""
    is_new = p.eq(spare, _NO_SPARE)
    pair = pairs(stream.blocks(p.select(is_new, position, spare)), F64)
    left = p.select(is_wanted, p.select(is_new, position, _NO_SPARE), spare)
    return p.select(is_new, pair[:, 1], pair[:, 0]), position + p.convert(is_wanted & is_new, I64), left


def gamma(stream: Stream, shape: Dims, alpha: Tensor) -> Tensor:
    """An alpha below 1 is raised by 1, and its sample is then scaled down by a power of a uniform one."""

    def attempt(alpha: Tensor, position: Tensor, spare_normal: Tensor, spare_uniform: Tensor) -> _Attempt:
        is_small = alpha < 1
        d = p.select(is_small, alpha + 2 / 3, alpha - 1 / 3)
        x, position, spare_normal = _buffered(stream, box_muller, p.constant(True), position, spare_normal)
        root = 1 + 1 / 3 / p.sqrt(d) * x
        is_possible, v = ~(root <= 0), root * root * root  # a NaN is accepted in the end, and is the sample
        u, position, spare_uniform = _buffered(stream, unit_floats, is_possible, position, spare_uniform)
        is_under = (u < 1 - 0.0331 * (x * x) * (x * x)) | (p.log(u) < 0.5 * x * x + d * (1 - v + p.log(v)))
        shrink, _, _ = _buffered(stream, unit_floats, is_small, position, spare_uniform)
        sample = p.select(is_small, d * v * p.pow(shrink, 1 / alpha), d * v)
        return _Attempt(is_possible & is_under, sample, [alpha, position, spare_normal, spare_uniform])

    numbers, alphas = _for_each_output(shape, p.convert(alpha, F64))
    starts, none = numbers * BLOCKS_FOR_EACH_OUTPUT, p.full(numbers.shape, _NO_SPARE, I64)
    exponential = -p.log1p(-_uniform_pair(stream, starts)[0])
    samples = _until_accepted(exponential, p.ne(alphas, 1), attempt, alphas, starts, none, none)
    return _shaped(samples, shape, alpha.dtype)


def _proposal(stream: Stream, position: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For transformed rejection: an offset from the centre, how far its uniform lay from an end, and a height."""
    u, height = _uniform_pair(stream, position)
    margin = 0.5 - abs(u - 0.5)
    return (2 * a / margin + b) * (u - 0.5), margin, height


def poisson(stream: Stream, shape: Dims, rate: Tensor, dtype: DType) -> Tensor:
    """Where TensorFlow would draw for ever, a rate of NaN gives NaN, and one that `dtype` cannot hold is an error."""
    greatest = float(dtypes.float_info(dtype).max if dtypes.is_float(dtype) else dtypes.extremes(dtype)[1])

    def multiply(least: Tensor, position: Tensor, product: Tensor, events: Tensor) -> _Attempt:
        u, v = _uniform_pair(stream, position)
        first, second = product * u, product * u * v
        sample = p.select(first <= least, events, events + 1)
        return _Attempt(second <= least, sample, [least, position + 1, second, events + 2])

    def transform(rate: Tensor, position: Tensor) -> _Attempt:
        b = 0.931 + 2.53 * p.sqrt(rate)
        a = -0.059 + 0.02483 * b
        offset, margin, height = _proposal(stream, position, a, b)
        k = p.floor(offset + rate + 0.43)
        is_in_box = (margin >= 0.07) & (height <= 0.9277 - 3.6224 / (b - 2))
        is_possible = (k >= 0) & ((margin >= 0.013) | (height <= margin))
        scaled = p.log(height * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b))
        is_under = scaled <= -rate + k * p.log(rate) - p.lgamma(k + 1)
        return _Attempt((k <= greatest) & (is_in_box | (is_possible & is_under)), k, [rate, position + 1])

    numbers, rates = _for_each_output(shape, p.convert(rate, F64))
    is_low, is_finite = rates < _LEAST_MEAN_FOR_REJECTION, rates < math.inf
    fits = (rates <= greatest) | ~is_finite if dtypes.is_float(dtype) else rates <= greatest
    p.check(fits, "a rate is NaN, or too great for {}", dtype)
    starts, zeros = numbers * BLOCKS_FOR_EACH_OUTPUT, p.zeros(rates.shape, F64)
    samples = _until_accepted(rates, is_low, multiply, p.exp(-rates), starts, zeros + 1, zeros)
    return _shaped(_until_accepted(samples, is_finite & ~is_low, transform, rates, starts), shape, dtype)


def _stirling_tail(k: Tensor) -> Tensor:
    """What Stirling's formula lacks of log k!: from a table for the first ten, and then from its series."""
    exact = [math.lgamma(n) - (n - 0.5) * math.log(n) + n - 0.5 * math.log(2 * math.pi) for n in range(1, 11)]
    square = (k + 1) * (k + 1)
    series = (1 / 12 - (1 / 360 - 1 / 1260 / square) / square) / (k + 1)
    return p.select(k <= 9, p.gather(p.constant(np.array(exact)), p.convert(k, I64)), series)


def binomial(stream: Stream, shape: Dims, counts: Tensor, probs: Tensor, dtype: DType) -> Tensor:
    """It counts the rarer outcome. Where TensorFlow would draw for ever, as for a count of NaN, the sample is NaN."""

    def add_gaps(count: Tensor, prob: Tensor, position: Tensor, trials: Tensor, events: Tensor) -> _Attempt:
        gaps = [p.ceil(p.log(u) / p.log1p(-prob)) for u in _uniform_pair(stream, position)]
        first, second = trials + gaps[0], trials + gaps[0] + gaps[1]
        sample = p.select(first > count, events, events + 1)
        return _Attempt(second > count, sample, [count, prob, position + 1, second, events + 2])

    def transform(count: Tensor, prob: Tensor, position: Tensor) -> _Attempt:
        deviation, odds, mode = p.sqrt(count * prob * (1 - prob)), prob / (1 - prob), p.floor((count + 1) * prob)
        b = 1.15 + 2.53 * deviation
        a = -0.0873 + 0.0248 * b + 0.01 * prob
        offset, margin, height = _proposal(stream, position, a, b)
        k = p.floor(offset + (count * prob + 0.5))
        is_in_box = (margin >= 0.07) & (height <= 0.92 - 4.2 / b)
        scaled = p.log(height * ((2.83 + 5.1 / b) * deviation) / (a / (margin * margin) + b))
        bound = (mode + 0.5) * p.log((mode + 1) / (odds * (count - mode + 1)))
        bound += (count + 1) * p.log((count - mode + 1) / (count - k + 1))
        bound += (k + 0.5) * p.log(odds * (count - k + 1) / (k + 1))
        bound += _stirling_tail(mode) + _stirling_tail(count - mode) - _stirling_tail(k) - _stirling_tail(count - k)
        return _Attempt(is_in_box | ((k >= 0) & (k <= count) & (scaled <= bound)), k, [count, prob, position + 1])

    numbers, counts, probs = _for_each_output(shape, counts, probs)
    is_flipped = probs * 2 > 1
    rarer = p.select(is_flipped, 1 - probs, probs)
    is_high = counts * rarer >= _LEAST_MEAN_FOR_REJECTION  # in the operands' type, as TensorFlow decides it
    count, prob, zeros = p.convert(counts, F64), p.convert(rarer, F64), p.zeros(counts.shape, F64)
    is_drawn = (count > 0) & (count < math.inf) & (prob > 0)
    events = p.select(prob <= 0, zeros, math.nan)
    starts = numbers * p.select(is_high, p.constant(BLOCKS_FOR_EACH_OUTPUT, I64), _BLOCKS_FOR_GAPS)
    events = _until_accepted(events, is_drawn & ~is_high, add_gaps, count, prob, starts, zeros, zeros)
    events = _until_accepted(events, is_drawn & is_high, transform, count, prob, starts)
    return _shaped(p.select(count <= 0, 0, p.select(is_flipped, count - events, events)), shape, dtype)
