"""From a Philox stream to samples, word for word as TensorFlow's CPU kernels consume it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes, sizes
from tensorkiln.ir.dtypes import F32, F64, I64, U16, U32, U64, DType, float_info, is_float
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import require_rank
from tensorkiln.ops.array.searching import bisect
from tensorkiln.primitives import Dims, Tensor, Tensors

BLOCKS_FOR_EACH_OUTPUT = 256  # what an op sets aside, whatever it uses
WORDS_IN_BLOCK = 4
_LEAST_RADIUS_SAMPLE = 1e-7
_TRUNCATION = 2


class Stream(NamedTuple):
    """A key and the halves of a 128-bit counter, as uint64 scalars."""

    key: Tensor
    low: Tensor
    high: Tensor

    def skipping(self, blocks: Tensor) -> Stream:
        low = self.low + p.convert(blocks, U64)
        return Stream(self.key, low, self.high + p.convert(low < self.low, U64))

    def blocks(self, positions: Tensor) -> Tensor:
        """The four words at each position."""
        return p.philox(*self.skipping(positions))

    def words(self, count: Dim) -> Tensor:
        blocks = self.blocks(p.iota(sizes.ceil_div(count, WORDS_IN_BLOCK)))
        return leading(blocks, [count])

    def each_word(self, blocks_at_once: int) -> Iterator[int]:
        """The endless sequence of words, for host ops that cannot tell how many they will need."""
        for first in itertools.count(0, blocks_at_once):
            yield from p.ints_of(self.blocks(p.iota(blocks_at_once) + first))


def join_words(low: Tensor, high: Tensor) -> Tensor:
    return p.convert(low, U64) | (p.convert(high, U64) << 32)


def leading(samples: Tensor, shape: Sequence[Dim]) -> Tensor:
    """As many of the first samples as fill a shape."""
    return p.reshape(p.slice(p.reshape(samples, [samples.size]), [0], [sizes.product(shape)]), shape)


def _pairs(x: Tensor) -> tuple[Tensor, Tensor]:
    paired = p.reshape(x, (*x.shape[:-1], x.shape[-1] // 2, 2))
    return paired[..., 0], paired[..., 1]


def unit_floats(words: Tensor, dtype: DType) -> Tensor:
    """In [0, 1): random bits become the mantissa of a number in [1, 2). A float64 takes two words, the high first."""
    p.require(is_float(dtype), "{} is not a floating-point type", dtype)
    bits = join_words(*_pairs(words)[::-1]) if dtype == F64 else p.convert(words, U32 if dtype == F32 else U16)
    one = int(np.ones((), dtype).view(bits.dtype))
    return p.bitcast(bits & ((1 << float_info(dtype).nmant) - 1) | one, dtype) - 1


def box_muller(words: Tensor, dtype: DType) -> Tensor:
    """Pairs of uniform samples as pairs of normal ones."""
    units = unit_floats(words, dtypes.widened(dtype))
    first, second = _pairs(units)
    radius = p.sqrt(-2 * p.log(p.maximum(first, _LEAST_RADIUS_SAMPLE)))
    angle = p.convert(2 * math.pi * p.convert(second, F64), units.dtype)
    return p.reshape(p.stack([p.sin(angle) * radius, p.cos(angle) * radius], -1), units.shape)


def _blocks_for(stream: Stream, shape: Dims, dtype: DType) -> Tensor:
    return stream.blocks(p.iota(sizes.ceil_div(sizes.product(shape), samples_in_block(dtype))))


def samples_in_block(dtype: DType) -> int:
    return WORDS_IN_BLOCK // 2 if dtype.itemsize == 8 else WORDS_IN_BLOCK


def uniform(stream: Stream, shape: Dims, dtype: DType) -> Tensor:
    return leading(unit_floats(_blocks_for(stream, shape, dtype), dtype), shape)


def normal(stream: Stream, shape: Dims, dtype: DType) -> Tensor:
    return p.convert(leading(box_muller(_blocks_for(stream, shape, dtype), dtype), shape), dtype)


def truncated_normal(stream: Stream, shape: Dims, dtype: DType) -> Tensor:
    """Each block's worth of outputs has a stretch of the stream to itself, and keeps its first samples in range."""
    width = samples_in_block(dtype)
    groups = sizes.ceil_div(sizes.product(shape), width)
    starts = p.iota(groups) * (width * BLOCKS_FOR_EACH_OUTPUT // WORDS_IN_BLOCK)

    def draw(state: Tensors) -> Tensors:
        attempt, filled, kept = state
        samples = box_muller(stream.blocks(starts + attempt), dtype)
        for column in range(width):
            sample = samples[:, column : column + 1]
            is_good = abs(sample) < _TRUNCATION
            kept = p.select(is_good & p.eq(filled, p.iota(width)), sample, kept)
            filled = filled + p.convert(is_good, I64)
        return attempt + 1, filled, kept

    empty = p.constant(0, I64), p.zeros([groups, 1], I64), p.zeros([groups, width], dtypes.widened(dtype))
    kept = p.while_loop(lambda state: p.reduce_min(state[1]) < width, draw, empty)[2]
    return p.convert(leading(kept, shape), dtype)


def full_integers(stream: Stream, shape: Dims, dtype: DType) -> Tensor:
    p.require(dtypes.is_integer(dtype) and dtype.itemsize >= 4, "{} is not a 32-bit or 64-bit integer type", dtype)
    words = _blocks_for(stream, shape, dtype)
    return p.bitcast(leading(join_words(*_pairs(words)) if dtype.itemsize == 8 else words, shape), dtype)


def integers(stream: Stream, shape: Dims, minval: Tensor, maxval: Tensor) -> Tensor:
    require_rank(minval, 0, "minval")
    require_rank(maxval, 0, "maxval")
    p.check((minval < maxval) | p.eq(p.from_sizes(sizes.product(shape), I64), 0), "minval must be less than maxval")
    unsigned = np.dtype(f"u{minval.dtype.itemsize}")
    offsets = full_integers(stream, shape, unsigned) % p.maximum(p.bitcast(maxval - minval, unsigned), 1)
    return minval + p.bitcast(offsets, minval.dtype)


def shuffled(stream: Stream, value: Tensor) -> Tensor:
    """The rows in the order of a Fisher-Yates shuffle."""
    if not value.rank:
        return value
    count = value.shape[0]
    steps = p.iota(sizes.maximum(count - 1, 0))
    partners = steps + p.convert(stream.words(steps.size), I64) % (count - steps)

    def swap(step: Dim, state: Tensors) -> Tensors:
        (order,), partner = state, p.size_of(partners[step])
        here, there = p.slice(order, [step], [1]), p.slice(order, [partner], [1])
        return [p.update_slice(p.update_slice(order, there, [step]), here, [partner])]

    return p.gather(value, p.for_loop(steps.size, swap, [p.iota(count)])[0]) if steps.size != 0 else value


def categorical(stream: Stream, logits: Tensor, count: Dim, dtype: DType) -> Tensor:
    """`count` classes for each row. A class whose logit is not finite is never drawn."""
    require_rank(logits, 2, "logits")
    p.require(logits.shape[1] >= 1, "there must be at least one class")
    logits = p.convert(logits, F64)
    logits = p.select(abs(logits) < math.inf, logits, -math.inf)
    weights = p.select(logits > -math.inf, p.exp(logits - p.reduce_max(logits, 1, keepdims=True)), 0)
    totals = p.scan(weights, "add", 1)
    targets = uniform(stream, (logits.shape[0], count), F64) * totals[:, -1:]
    return p.convert(bisect(totals, targets, right=True), dtype)


def gumbel_categorical(stream: Stream, logits: Tensor, count: Dim, dtype: DType) -> Tensor:
    """As XLA samples: the greatest logit once each has Gumbel noise, made from the highest bits of its words."""
    require_rank(logits, 2, "logits")
    rows, classes = logits.shape
    p.require(classes >= 1, "there must be at least one class")
    real = dtypes.widened(logits.dtype)
    info, shape = float_info(real), (rows, count, classes)
    words = stream.words(sizes.product(shape) * (2 if real == F64 else 1))
    bits = join_words(*_pairs(words)) if real == F64 else words
    units = p.convert(p.reshape(bits, shape) >> (info.bits - info.nmant), real) * 2.0**-info.nmant + info.tiny
    scores = logits[:, None] - p.convert(p.log(-p.log(units)), logits.dtype)
    is_greatest = p.eq(scores, p.reduce_max(scores, 2, keepdims=True)) | p.is_nan(scores)
    return p.convert(p.reduce_min(p.select(is_greatest, p.positions(shape, 2), classes), 2), dtype)
