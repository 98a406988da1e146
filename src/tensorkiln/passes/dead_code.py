"""Removes primitives that no result and no check needs, and loop values that only their own updates read."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

from tensorkiln.ir.graph import Function, Op, Region, Value, symbols_in, types_of, walk
from tensorkiln.ir.sizes import Symbol, as_symbol

_Live = set[Value | Symbol | Op]


def remove_dead_code(function: Function) -> Function:
    live: _Live = set(function.body.results)
    _mark(function.body, live)
    _sweep(function.body, live)
    return function


def _is_live(value: Value, live: _Live, given: Sequence[Value]) -> bool:
    """Whether a value is needed, for itself or for a size that it defines. It defines none that `given` have."""
    defined = {as_symbol(size) for size in value.type.dims} - symbols_in(types_of(given))
    return value in live or not live.isdisjoint(defined)


def _mark(region: Region, live: _Live) -> None:
    live.update(symbols_in([value.type for value in region.results if value in live]))
    for op in reversed(region.ops):
        if op.regions:
            _mark_control_flow(op, live)
        elif op in live:
            continue  # a loop's body is marked again until nothing changes
        elif op.name in ("require", "guard") or not live.isdisjoint(op.results or symbols_in(op.attrs["symbol"])):
            live.update([op, *op.operands], symbols_in([*op.attrs.values(), *types_of(op.results)]))


def _mark_control_flow(op: Op, live: _Live) -> None:
    """Mark what a loop or a branch needs. The operand, arguments and results at one position live or die together."""
    is_loop = op.name == "while"
    sources = [op.operands, op.regions[1].results] if is_loop else [region.results for region in op.regions]
    receivers = [op.results, *(region.arguments for region in op.regions if is_loop)]

    def needed(at: int) -> bool:
        given = [op.operands[at]] if is_loop else []
        return any(_is_live(group[at], live, given) for group in receivers)

    checks = any(inner.name == "require" for region in op.regions for inner in walk(region))
    if not checks and not any(map(needed, range(len(op.results)))):
        return
    live.update([op, op.regions[0].results[0] if is_loop else op.operands[0]])
    while True:
        count = len(live)
        for at in filter(needed, range(len(op.results))):
            values = [group[at] for group in (*sources, *receivers)]
            live.update(values, symbols_in(types_of(values)))
        for region in op.regions:
            _mark(region, live)
        if len(live) == count:
            return


def _sweep(region: Region, live: _Live) -> None:
    region.ops = [op for op in region.ops if op in live]
    for op in region.ops:
        if not op.regions:
            continue
        kept = [result in live for result in op.results]
        lists = [op.results, *(inner.results for inner in op.regions)]
        if op.name == "while":
            lists = [op.results, op.operands, op.regions[1].results, *(inner.arguments for inner in op.regions)]
        for values in lists:
            values[:] = compress(values, kept)
        for inner in op.regions:
            _sweep(inner, live)
