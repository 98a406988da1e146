"""What the verifier checks of primitives, beyond the invariants of all IR."""

from __future__ import annotations

from tensorkiln.ir.dtypes import BOOL
from tensorkiln.ir.graph import Op, TensorType, Value, types_of
from tensorkiln.primitives.core import PRIMITIVES, expect


def check_primitive(op: Op) -> None:
    if op.name in PRIMITIVES:
        inferred = PRIMITIVES[op.name].infer(*types_of(op.operands), **op.attrs)
        expect(inferred == op.result.type, f"its type is {op.result.type} but should be {inferred}")
    elif op.name == "constant":
        value = op.attrs["value"]
        expect(op.result.type == TensorType(value.dtype, value.shape), "its type is not its value's")
    elif op.name == "while":
        condition, body = op.regions
        expect(types_of(condition.results) == [TensorType(BOOL, ())], "its condition is not a boolean scalar")
        _expect_alike(op, op.operands, condition.arguments, body.arguments, body.results)
    elif op.name == "case":
        _expect_alike(op, *(branch.results for branch in op.regions))
    else:
        expect(op.name in ("read_size", "require", "guard"), "there is no such primitive")


def _expect_alike(op: Op, *groups: list[Value]) -> None:
    kinds = [[(value.type.dtype, len(value.type.dims)) for value in group] for group in (op.results, *groups)]
    expect(all(kind == kinds[0] for kind in kinds), "its regions and results disagree in dtype or rank")
