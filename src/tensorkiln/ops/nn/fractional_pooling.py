"""Pooling over regions of two sizes, in a random order, which shrinks an image by a ratio that need not be whole.

With seeds, the regions depend only on those and the image's size. Without, they are drawn at each call, or once for
the model if the op is `deterministic`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F64, I64, U64
from tensorkiln.ops.array.operands import require_rank, with_rank
from tensorkiln.ops.core.context import Context
from tensorkiln.ops.core.registry import Effect, Trait, tf_op
from tensorkiln.ops.math.floats import at_least, lowest, widen
from tensorkiln.ops.random import distributions
from tensorkiln.ops.random.distributions import WORDS_IN_BLOCK, Stream
from tensorkiln.ops.random.generators import own_stream
from tensorkiln.primitives import Tensor
from tensorkiln.primitives.core import EAGER, interpreting


def _count_regions(size: int, ratio: float) -> int:
    count = int(np.float32(size) / np.float32(ratio))
    if not count:
        raise errors.InvalidArgumentError(f"the size {size} is less than its pooling ratio, {ratio:g}")
    return count


def _edges(stream: Stream, size: int, count: int, pseudo_random: bool) -> Tensor:
    """Where each of `count` regions starts, and where the last one ends."""
    least, longer = divmod(size, count)
    if not pseudo_random:
        lengths = distributions.shuffled(stream, p.constant(np.where(np.arange(count) < longer, least + 1, least), I64))
        return p.pad(p.scan(lengths, "add", 0), [1], [0])
    ratio = size / count
    reach = min((least + 2) / ratio - 1, (size + 1 - least) / ratio - (count - 1))
    shift = reach * distributions.uniform(stream, (), F64)
    inner = p.convert(p.ceil(ratio * (p.constant(np.arange(1, count), F64) + shift)), I64) - 1
    return p.concat([p.constant([0], I64), inner, p.constant([size], I64)])


def region_places(edges: Tensor, size: int, overlapping: bool) -> tuple[Tensor, Tensor]:
    """A row of indices for each region, and a column of their lengths.

    A short region repeats its last index, which does not change a maximum.
    """
    overlap = 1 if overlapping else 0
    starts, ends = edges[:-1, None], p.minimum(edges[1:, None] + overlap, size)
    longest = size // starts.shape[0] + 1 + overlap
    return p.minimum(starts + p.iota(longest), ends - 1), ends - starts


def _maximum(x: Tensor, all_edges: Sequence[Tensor], overlapping: bool) -> Tensor:
    x = at_least(x, lowest(x.dtype))
    for axis, edges in enumerate(all_edges, 1):
        places, _ = region_places(edges, p.static(x.shape[axis]), overlapping)
        x = p.reduce_max(p.gather(x, places, axis=axis), axis + 1)
    return x


def _average(x: Tensor, all_edges: Sequence[Tensor], overlapping: bool) -> Tensor:
    total, areas = widen(x), p.constant(1, I64)
    for axis, edges in enumerate(all_edges, 1):
        places, lengths = region_places(edges, p.static(x.shape[axis]), overlapping)
        is_inside = with_rank(p.iota(places.shape[1]) < lengths, 5 - axis)
        total = p.reduce_sum(p.select(is_inside, p.gather(total, places, axis=axis), 0), axis + 1)
        areas = areas * with_rank(lengths, 4 - axis)
    return p.convert(total / p.convert(areas, total.dtype), x.dtype)


def _define(name: str, reduce: Callable[[Tensor, Sequence[Tensor], bool], Tensor]) -> None:
    @tf_op(name, effect=Effect.DRAWS, trait=Trait.FIXED_BY_SEEDS)
    def pool(
        value: Tensor,
        *,
        pooling_ratio: tuple[float, ...],
        pseudo_random: bool,
        overlapping: bool,
        deterministic: bool,
        seed: int,
        seed2: int,
        context: Context,
    ) -> tuple[Tensor, ...]:
        require_rank(value, 4, "the input")
        is_valid = len(pooling_ratio) == 4 and all(ratio >= 1 for ratio in pooling_ratio)
        p.require(is_valid, "pooling_ratio must be four numbers of at least 1, not {}", pooling_ratio)
        is_spatial = pooling_ratio[0] == pooling_ratio[3] == 1
        p.require(is_spatial, "only rows and columns can be pooled", error=errors.UnimplementedError)
        p.require(deterministic or not (seed or seed2), "seeds can be given only if deterministic is set")
        lengths = list(map(p.static, value.shape[1:3]))
        counts = list(map(_count_regions, lengths, pooling_ratio[1:3]))
        blocks = [1 if pseudo_random else sizes.ceil_div(count, WORDS_IN_BLOCK) for count in counts]
        if seed or seed2:
            stream = Stream(*(p.constant(word % 2**64, U64) for word in (seed, 0, seed2)))
        else:
            stream = own_stream(0 if deterministic else sum(blocks), context)
        with interpreting(EAGER) if seed or seed2 else contextlib.nullcontext():  # then the edges are constants
            rows = _edges(stream, lengths[0], counts[0], pseudo_random)
            columns = _edges(stream.skipping(p.from_sizes(blocks[0], I64)), lengths[1], counts[1], pseudo_random)
        return reduce(value, [rows, columns], overlapping), rows, columns


_define("FractionalMaxPool", _maximum)
_define("FractionalAvgPool", _average)
