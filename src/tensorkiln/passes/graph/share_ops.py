"""Common subexpressions in graph IR: equal ops on the same operands become one.

Assumes that effects are ordered: two reads of a variable are equal only if they follow the same write, in one region.
Random ops are never equal. Nor are those that make containers, each of which can then be updated in place.
"""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from tensorkiln.ir.dtypes import STRING, VARIANT
from tensorkiln.ir.graph import Function, Op, Region
from tensorkiln.ir.rewriter import Rewriter, rewrite
from tensorkiln.ops.effects import Effect, effect_of

_LARGEST_CONSTANT_COMPARED = 1024  # elements; weights are not worth hashing


def share_ops(function: Function) -> Function:
    known: dict[Region, dict[Hashable, Op]] = {}

    def visit(rewriter: Rewriter, op: Op) -> None:
        if op.regions or (effect := effect_of(op.name)) not in (Effect.NONE, Effect.READS):
            return
        if any(result.type.dtype == VARIANT for result in op.results):
            return
        attrs = frozenset([(name, _comparable(value)) for name, value in op.attrs.items()])
        key = (op.name, tuple(op.operands), attrs, frozenset(op.after))
        here = rewriter.regions[-1]
        for region in rewriter.regions if effect == Effect.NONE else (here,):
            if earlier := known.get(region, {}).get(key):
                rewriter.replace(op, earlier.results, [earlier] if region is here else [])
                return
        known.setdefault(here, {})[key] = op

    rewrite(function.body, visit)
    return function


def _comparable(value: object) -> Hashable:
    """An attribute's value as a key. Unlike `==`, it tells 0.0 from -0.0."""
    if isinstance(value, np.ndarray):
        if value.size > _LARGEST_CONSTANT_COMPARED:
            return id(value)
        return value.dtype, value.shape, tuple(value.flat) if value.dtype == STRING else value.tobytes()
    if isinstance(value, tuple):
        return tuple(map(_comparable, value))
    return value.hex() if isinstance(value, float) else value
