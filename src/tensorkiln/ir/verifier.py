"""Checks the invariants that graph IR and primitives share."""

from __future__ import annotations

from collections.abc import Callable

from tensorkiln.errors import InternalError
from tensorkiln.ir.graph import Function, Op, Region, Value, symbols_in
from tensorkiln.ir.sizes import Symbol, as_symbol


def verify(function: Function, check_op: Callable[[Op], None] | None = None, blame: str = "") -> None:
    """Raise an `InternalError` unless everything is defined once, and before its use.

    `check_op` adds the rules of one level of IR, and may raise anything. `blame` names the pass that ran last.
    """
    for each in (function, *function.library.values()):
        try:
            _verify_region(each.body, set(), check_op)
        except InternalError as problem:
            culprit = f" after {blame}" if blame else ""
            raise InternalError(f"invalid IR in '{each.name}'{culprit}: {problem}") from problem


def _verify_region(region: Region, visible: set[Value | Op | Symbol], check_op: Callable[[Op], None] | None) -> None:
    local: list[Value | Op | Symbol] = []

    def define(item: Value | Op | Symbol) -> None:
        if item in visible:
            raise InternalError(f"{item} is defined twice")
        visible.add(item)
        local.append(item)

    def use(user: object, *items: Value | Op | Symbol) -> None:
        for item in items:
            if item not in visible:
                raise InternalError(f"{user} uses {item}, which is not defined before it")

    def define_values(values: list[Value], may_bind: bool) -> None:
        """With `may_bind`, a new symbol that is a whole size of a value is defined by that value."""
        for value in values:
            define(value)
            for unknown in map(as_symbol, value.type.shape or ()):
                if may_bind and unknown and unknown not in visible:
                    define(unknown)
            use(value, *symbols_in(value.type))

    define_values(region.arguments, may_bind=True)
    for op in region.ops:
        if op.name == "read_size":
            define(*symbols_in(op.attrs["symbol"]))
        use(op, *op.operands, *op.after, *symbols_in(list(op.attrs.values())))
        for inner in op.regions:
            _verify_region(inner, visible, check_op)
        if any(result.op is not op for result in op.results):
            raise InternalError(f"a result of {op} names another op")
        define(op)
        define_values(op.results, may_bind=bool(op.regions))
        if check_op:
            try:
                check_op(op)
            except Exception as problem:
                raise InternalError(f"{op}: {problem}") from problem
    use("a return", *region.results, *region.after)
    visible.difference_update(local)
