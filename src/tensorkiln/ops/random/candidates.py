"""The samplers that pick the negative classes of a sampled loss, such as `nce_loss` or `sampled_softmax_loss`.

Each gives the classes that it drew, and how often the true classes and those are expected to be among them.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32, F64, I64, U64
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import require_rank
from tensorkiln.ops.array.selection import distinct
from tensorkiln.ops.core.context import Context
from tensorkiln.ops.core.registry import Effect, tf_op
from tensorkiln.ops.random import distributions
from tensorkiln.ops.random.distributions import Stream
from tensorkiln.ops.random.generators import own_stream
from tensorkiln.primitives import Tensor, Tensors

_BLOCKS_FOR_EACH_CLASS = 512


def _check_classes(true_classes: Tensor, num_true: int, range_max: int) -> None:
    require_rank(true_classes, 2, "true_classes")
    p.with_shape(true_classes, (true_classes.shape[0], num_true), "true_classes")
    p.check_indices(true_classes, range_max, "true class")


def _first_distinct(draw: Callable[[Dim], Tensor], count: int) -> tuple[Tensor, Tensor]:
    """The first `count` different classes, and how many draws they took. Each round draws twice as far."""

    def search(state: Tensors) -> Tensors:
        length = sizes.maximum(p.size_of(state[0]), 0)
        classes, ranks = distinct(draw(length))
        tries = p.reduce_min(p.select(p.eq(ranks, count - 1), p.iota(length) + 1, state[0] + 1))
        return [state[0] * 2, p.pad(classes, [0], [count])[:count], p.select(tries > state[0], 0, tries)]

    start = [p.constant(2 * count, I64), p.zeros([count], I64), p.constant(0, I64)]
    _, classes, tries = p.while_loop(lambda state: p.eq(state[2], 0), search, start)
    return classes, tries


def _define(name: str, draw: Callable[[Stream, Dim, int], Tensor], chance: Callable[[Tensor, int], Tensor]) -> None:
    @tf_op(name, effect=Effect.DRAWS)
    def sample(
        true_classes: Tensor, *, num_true: int, num_sampled: int, unique: bool, range_max: int, context: Context
    ) -> tuple[Tensor, Tensor, Tensor]:
        p.require(min(num_sampled, range_max) >= 1, "num_sampled and range_max must be positive")
        p.require(not unique or num_sampled <= range_max, "unique is set, but num_sampled exceeds range_max")
        _check_classes(true_classes, num_true, range_max)
        stream = own_stream(num_sampled * _BLOCKS_FOR_EACH_CLASS, context)
        if unique:
            sampled, tries = _first_distinct(lambda count: draw(stream, count, range_max), num_sampled)
        else:
            sampled, tries = draw(stream, num_sampled, range_max), p.constant(num_sampled, I64)

        def expected(classes: Tensor) -> Tensor:
            each = p.convert(chance(classes, range_max), F32)
            at_least_once = -p.expm1(p.convert(tries, F32) * p.log1p(-each))
            return p.select(p.eq(tries, num_sampled), each * num_sampled, at_least_once)

        return sampled, expected(true_classes), expected(sampled)


def _draw_uniform(stream: Stream, count: Dim, range_max: int) -> Tensor:
    return p.convert(distributions.full_integers(stream, (count,), U64) % range_max, I64)


def _draw_log_uniform(stream: Stream, count: Dim, range_max: int) -> Tensor:
    return (p.convert(p.exp(distributions.uniform(stream, (count,), F64) * math.log1p(range_max)), I64) - 1) % range_max


def _log_uniform_chance(classes: Tensor, range_max: int) -> Tensor:
    return p.log1p(1 / (p.convert(classes, F64) + 1)) / math.log1p(range_max)


_define("UniformCandidateSampler", _draw_uniform, lambda classes, range_max: p.full(classes.shape, 1 / range_max, F64))
_define("LogUniformCandidateSampler", _draw_log_uniform, _log_uniform_chance)


@tf_op("AllCandidateSampler", effect=Effect.DRAWS)
def all_candidates(true_classes: Tensor, *, num_true: int, num_sampled: int) -> tuple[Tensor, Tensor, Tensor]:
    _check_classes(true_classes, num_true, num_sampled)
    return p.iota(num_sampled), p.full(true_classes.shape, 1, F32), p.full([num_sampled], 1, F32)
