"""Pooling over regions of two sizes, in a random order, which shrinks an image by a ratio that need not be whole.

The regions depend only on the seeds and the image's size. With no seeds TensorFlow would draw others at each call.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import I64, U64
from tensorkiln.ops.array.operands import require_rank
from tensorkiln.ops.registry import tf_op
from tensorkiln.primitives import Tensor
from tensorkiln.primitives.core import EAGER, interpreting

_WORDS_PER_BLOCK = 4


class _Words:
    """Philox's 32-bit words. Each draw starts a new block."""

    def __init__(self, seed: int, seed2: int) -> None:
        self._key, self._high = np.array([seed, seed2], I64).view(U64)
        self._block = 0

    def draw(self, count: int) -> list[int]:
        low = np.arange(self._block, self._block + math.ceil(count / _WORDS_PER_BLOCK), dtype=U64)
        self._block += len(low)
        with interpreting(EAGER):
            return p.ints_of(p.philox(*map(p.constant, (self._key, low, np.full_like(low, self._high)))))


def _edges(size: int, count: int, pseudo_random: bool, words: _Words) -> np.ndarray:
    """Where each of `count` regions starts, and where the last one ends."""
    least, longer = divmod(size, count)
    if pseudo_random:
        ratio, (high, low, *_) = size / count, words.draw(2)
        reach = min((least + 2) / ratio - 1, (size + 1 - least) / ratio - (count - 1))
        shift = reach * ((high & 0xFFFFF) << 32 | low) / 2**52
        return np.array([0, *(math.ceil(ratio * (at + shift)) - 1 for at in range(1, count)), size], I64)
    lengths = [least + (at < longer) for at in range(count)]
    for at, word in enumerate(words.draw(count)[: count - 1]):
        other = at + word % (count - at)
        lengths[at], lengths[other] = lengths[other], lengths[at]
    return np.cumsum([0, *lengths], dtype=I64)


def _pooled(x: Tensor, all_edges: Sequence[np.ndarray], overlapping: bool, is_average: bool) -> Tensor:
    total, areas = p.convert(x, dtypes.widened(x.dtype)), np.ones((), I64)
    for axis, edges in enumerate(all_edges, 1):
        starts, ends = edges[:-1, None], np.minimum(edges[1:, None] + overlapping, edges[-1])
        places = starts + np.arange((ends - starts).max())
        # A short region repeats its last element, which does not change a maximum.
        regions = p.gather(total, p.constant(np.minimum(places, ends - 1)), axis=axis)
        is_inside = p.constant((places < ends).reshape(*places.shape, *[1] * (3 - axis)))
        total = (
            p.reduce_sum(p.select(is_inside, regions, 0), axis + 1) if is_average else p.reduce_max(regions, axis + 1)
        )
        areas = np.multiply.outer(areas, (ends - starts).ravel())
    return p.convert(total / p.constant(areas[..., None], total.dtype) if is_average else total, x.dtype)


def _define(name: str, is_average: bool) -> None:
    @tf_op(name)
    def pool(
        value: Tensor,
        *,
        pooling_ratio: tuple[float, ...],
        pseudo_random: bool,
        overlapping: bool,
        deterministic: bool,
        seed: int,
        seed2: int,
    ) -> tuple[Tensor, ...]:
        require_rank(value, 4, "the input")
        is_valid = len(pooling_ratio) == 4 and all(ratio >= 1 for ratio in pooling_ratio)
        p.require(is_valid, "pooling_ratio must be four numbers of at least 1, not {}", pooling_ratio)
        is_spatial = pooling_ratio[0] == pooling_ratio[3] == 1
        p.require(is_spatial, "only rows and columns can be pooled", error=errors.UnimplementedError)
        p.require(deterministic or not (seed or seed2), "seeds can be given only if deterministic is set")
        words, all_edges = _Words(seed, seed2), []
        for size, ratio in zip(map(p.static, value.shape[1:3]), pooling_ratio[1:3], strict=True):
            count = int(np.float32(size) / np.float32(ratio))
            if not count:
                raise errors.InvalidArgumentError(f"the size {size} is less than its pooling ratio, {ratio:g}")
            all_edges.append(_edges(size, count, pseudo_random, words))
        return _pooled(value, all_edges, overlapping, is_average), *map(p.constant, all_edges)


_define("FractionalMaxPool", is_average=False)
_define("FractionalAvgPool", is_average=True)
