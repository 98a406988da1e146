"""What a plan is made of: steps that read and write numbered slots, and the blocks that control flow runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from tensorkiln import errors
from tensorkiln.ir.graph import Op
from tensorkiln.ops.control import flow
from tensorkiln.ops.core.values import OpValue
from tensorkiln.ops.lowering import locate
from tensorkiln.primitives import constant
from tensorkiln.primitives.core import EAGER
from tensorkiln.runtime.environment import Execution
from tensorkiln.system import cancellation

T = TypeVar("T")
Slots: TypeAlias = list[OpValue]
Getter: TypeAlias = Callable[[Slots], Sequence[OpValue]]
Kernel: TypeAlias = Callable[[Sequence[OpValue], Execution], Sequence[OpValue]]


class Step(NamedTuple):
    """`slots[results] = kernel(operands(slots), execution)`. Control flow takes `all_slots` as its operands."""

    kernel: Kernel
    operands: Getter
    results: slice
    dead: tuple[int, ...]  # the slots that no later step reads


class Block(NamedTuple):
    """A region as steps. The blocks of one plan share their slots, which is how an inner one sees outer values."""

    arguments: slice
    steps: list[Step]
    results: Getter

    def run(self, slots: Slots, arguments: Sequence[OpValue], execution: Execution) -> Sequence[OpValue]:
        slots[self.arguments] = arguments
        for kernel, operands, results, dead in self.steps:
            slots[results] = kernel(operands(slots), execution)
            for slot in dead:
                slots[slot] = None
        return self.results(slots)


def all_slots(slots: Slots) -> Slots:
    return slots


def control_flow(op: Op, operands: Getter, blocks: Sequence[Block]) -> Kernel:
    """The kernel of an `If`, a `Case` or a `While`, given a block for each of its regions."""
    return functools.partial(_run_loop if op.name == "While" else _run_branch, op, operands, blocks)


def _run_loop(
    op: Op, initial: Getter, blocks: Sequence[Block], slots: Slots, execution: Execution
) -> Sequence[OpValue]:
    (condition, body), state = blocks, initial(slots)
    while _ask(flow.truth, op, condition.run(slots, state, execution)).array:
        state = body.run(slots, state, execution)
        cancellation.check()
        if execution.rehearsal:  # on made-up values the loop may never end
            break
    return state


def _run_branch(
    op: Op, selector: Getter, blocks: Sequence[Block], slots: Slots, execution: Execution
) -> Sequence[OpValue]:
    branches = [functools.partial(block.run, slots, (), execution) for block in blocks]
    return EAGER.case(*_ask(flow.choice, op, selector(slots), branches))


def _ask(rule: Callable[..., T], op: Op, operands: Sequence[OpValue], *more: object) -> T:
    """What one of the rules of control flow makes of the first operand."""
    try:
        return rule(op, constant(operands[0]), *more)
    except errors.Error as problem:
        raise locate(problem, op) from None
