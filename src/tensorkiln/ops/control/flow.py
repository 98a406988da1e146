"""Branches and loops over values of any kind, which may also change variables and TensorArrays.

Native control flow is functional: what a region writes is found by tracing it, and becomes one more result.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from tensorkiln import primitives as p
from tensorkiln.ir.attributes import SWITCHED
from tensorkiln.ir.graph import Op, Region, captures
from tensorkiln.ops.containers.forms import ValueForm, form_of
from tensorkiln.ops.control.basics import to_bool
from tensorkiln.ops.core.context import Context, Slot, State, VariableHandle
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.core.values import Values
from tensorkiln.primitives.control import Deferred
from tensorkiln.primitives.core import current_interpreter
from tensorkiln.primitives.following import holds_sizes

T = TypeVar("T")
_IFS = ("If", "StatelessIf", "XlaIf")
_SHAPE_LENGTHS = range(9)  # an integer vector of such a length may be a shape


def branch(state: State, index: p.Tensor, branches: Sequence[Callable[[], Values]]) -> Values:
    """Run the branch that an integer or boolean scalar selects, or the last one if it is out of range."""
    tracer = current_interpreter()
    if index.array is not None or not tracer.is_tracing:
        return p.case(index, branches)
    is_visible = tracer.visibility()
    outcomes: list[tuple[Values, dict[Slot, object]]] = []

    @functools.cache
    def layout() -> tuple[ValueForm, list[Slot], list[list[Values]]]:
        """Once all branches are traced: their joined form, the slots that any writes, and what each gives."""
        slots = list(dict.fromkeys(slot for _, writes in outcomes for slot in writes))
        carried = [
            [values, [writes[slot] if slot in writes else _initial(state, slot) for slot in slots]]
            for values, writes in outcomes
        ]
        return functools.reduce(ValueForm.join, (form_of(each, is_visible) for each in carried)), slots, carried

    def traced(run: Callable[[], Values]) -> p.Tensors:
        with state.tentatively() as writes:
            outcomes.append((run(), writes))
        position = len(outcomes) - 1
        return Deferred(lambda: layout()[0].split(layout()[2][position]))

    tensors = p.case(index, [functools.partial(traced, run) for run in branches])
    form, slots, _ = layout()
    return _commit(state, slots, *form.build(iter(tensors)))


class _CarriesMore(Exception):
    """The loop must be traced again, with these slots and this form."""


class _ConditionWrites(Exception):
    """The loop's condition has side effects."""


def loop(
    state: State, condition: Callable[[Values], p.Tensor], body: Callable[[Values], Values], values: Values
) -> Values:
    """Apply `body` for as long as `condition` holds.

    What a traced loop must carry is learned from its body, which is traced again until that stops growing. A native
    condition cannot write, so one that does is moved to the end of the body.
    """
    tracer = current_interpreter()
    if not tracer.is_tracing:
        while p.size_of(condition(values)):
            values = body(values)
        return values
    is_visible = tracer.visibility()
    slots: list[Slot] = []
    form = form_of([values, []], is_visible)

    def traced_condition(tensors: p.Tensors) -> p.Tensor:
        current, contents = form.build(iter(tensors))
        with state.tentatively(zip(slots, contents, strict=True)), state.tentatively() as writes:
            verdict = condition(current)
        if writes:
            raise _ConditionWrites
        return verdict

    def traced_body(tensors: p.Tensors) -> p.Tensors:
        current, contents = form.build(iter(tensors))
        with state.tentatively(zip(slots, contents, strict=True)) as writes:
            carried = [body(current), list(writes.values())]
        known = form if len(writes) == len(slots) else form_of(initial(writes), is_visible)
        needed = known.join(form_of(carried, is_visible))
        if needed != form:
            raise _CarriesMore(list(writes), needed)
        return form.split(carried)

    def initial(written: Iterable[Slot]) -> list[Values]:
        return [values, [_initial(state, slot) for slot in written]]

    def body_then_condition(flagged: Values) -> Values:
        following = body(flagged[1:])
        return [condition(following), *following]

    while True:
        try:
            tensors = p.while_loop(traced_condition, traced_body, form.split(initial(slots)))
            return _commit(state, slots, *form.build(iter(tensors)))
        except _CarriesMore as more:
            slots, form = more.args
        except _ConditionWrites:
            return loop(state, lambda flagged: flagged[0], body_then_condition, [condition(values), *values])[1:]


def _initial(state: State, slot: Slot) -> object:
    """What a slot holds on a path that does not write it."""
    if isinstance(slot, VariableHandle) and not state.is_initialized(slot):
        raise p.NotCompilable(f"it may or may not initialise the variable '{slot.name}'")
    return state[slot]


def _commit(state: State, slots: Sequence[Slot], values: Values, contents: Values) -> Values:
    for slot, content in zip(slots, contents, strict=True):
        state[slot] = content
    return values


def _regions(context: Context) -> list[Callable[..., Values]]:
    return [functools.partial(context.run, region) for region in context.op.regions]


def _read_captured_sizes(context: Context) -> None:
    """Shapes that the body takes from outside are read before the loop, so that they are known not to change in it."""
    for value in context.run(Region(results=captures(context.op.regions[1]))):
        if isinstance(value, p.Tensor) and value.rank <= 1 and holds_sizes(value) and value.size in _SHAPE_LENGTHS:
            p.sizes_of(value)


def truth(op: Op, condition: p.Tensor) -> p.Tensor:
    """The condition of an `If` or a `While` as a boolean scalar."""
    if op.attrs.get(SWITCHED):
        p.require(condition.rank == 0, "the condition must be a scalar, not of shape {}", condition.shape)
    return to_bool(condition)


def choice(op: Op, selector: p.Tensor, branches: Sequence[T]) -> tuple[p.Tensor, Sequence[T]]:
    """An `If` or a `Case` as the index and the branches of the primitive `case`."""
    if op.name in _IFS:
        return truth(op, selector), branches[::-1]
    p.require(selector.rank == 0, "the branch index must be a scalar, not of shape {}", selector.shape)
    return selector, branches


@tf_op(*_IFS, "Case", "StatelessCase")
def if_or_case(selector: p.Tensor, *, context: Context) -> Values:
    return branch(context.state, *choice(context.op, selector, _regions(context)))


@tf_op("While", "StatelessWhile", "XlaWhile")
def while_(*values: object, context: Context) -> Values:
    condition, body = _regions(context)
    if current_interpreter().is_tracing:
        _read_captured_sizes(context)
    return loop(context.state, lambda current: truth(context.op, condition(current)[0]), body, list(values))
