"""Where a check demands that an argument's size equals something simpler, puts that in its place everywhere.

Two arguments that must share a batch size then share its symbol, and the views that only respelled it vanish.
"""

from __future__ import annotations

from tensorkiln.ir import sizes
from tensorkiln.ir.graph import Function, Op, symbols_in, types_of, walk, with_sizes
from tensorkiln.ir.sizes import Condition, Dim, Symbol


def unify_sizes(function: Function) -> Function:
    body = function.body
    entry = symbols_in(types_of(body.arguments))
    solved: dict[Symbol, Dim] = {}
    for op in body.ops:
        # Only guards: if the arguments' types said what a requirement does, its message would be lost.
        if op.name == "guard" and (solution := _solve(with_sizes(op.attrs["fact"], solved), entry)):
            solved = {known: sizes.substitute(size, solution) for known, size in solved.items()} | solution
    if solved:
        for value in body.arguments:
            value.type = with_sizes(value.type, solved)
        for op in walk(body):
            _substitute(op, solved)
    return function


def _solve(fact: object, entry: set[Symbol]) -> dict[Symbol, Dim] | None:
    """The replacement for one of the symbols in `entry`, if the fact is like `n == 3` or `n == m`."""
    if not isinstance(fact, Condition) or fact.relation != "==" or not fact.expression.symbols <= entry:
        return None
    unknown = max(fact.expression.symbols, key=lambda symbol: symbol.key)
    scale, rest = sizes.factor_out(fact.expression, unknown)
    value = -rest * scale  # the solution, if the scale is 1 or -1
    is_simple = (isinstance(value, int) and value > 1) or sizes.as_symbol(value)
    return {unknown: value} if scale in (1, -1) and is_simple else None


def _substitute(op: Op, solved: dict[Symbol, Dim]) -> None:
    op.attrs = {name: with_sizes(value, solved) for name, value in op.attrs.items()}
    for value in (*op.results, *(argument for region in op.regions for argument in region.arguments)):
        value.type = with_sizes(value.type, solved)
