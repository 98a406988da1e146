"""How rules are written and found.

A rule is one function for each operand, or None for an operand that gets no gradient. The function's parameters say
what it needs, and a loop keeps nothing else for it:

| Name | Meaning |
| --- | --- |
| `g`, `gs` | the cotangent of the first result, and those of all results (None for zeros) |
| `x`, `y`, `z`, `operands`, `indices` | the first three operands, all of them, and the integer ones |
| `out`, `outs` | the first result, and all of them |
| `shapes`, `dtypes`, `at` | the operands' shapes and dtypes, and this operand's position |
| `attrs`, or an attribute's name | the op's attributes or the primitive's parameters |

As in TensorFlow, the gradient of a complex number is that of its real part plus i times that of its imaginary part.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ir.graph import Attrs
from tensorkiln.ops.core.values import Active, Values
from tensorkiln.ops.gradients.steps import Cotangents, TapeStep, Term, View
from tensorkiln.primitives import Dims, Tensor, Tensors

Partial: TypeAlias = Callable[..., Term] | None


class Rule(NamedTuple):
    """The last of the `partials` serves all further operands. Those of an `elementwise` rule ignore broadcasting."""

    partials: tuple[Partial, ...]
    elementwise: bool = False

    def partial(self, at: int) -> Partial:
        return self.partials[min(at, len(self.partials) - 1)]


PRIMITIVE_RULES: dict[str, Rule] = {}  # by name, followed by the parameter `combine` where there is one
OP_RULES: dict[str, Rule] = {}
# For ops that are differentiated by their definitions: the operands that TensorFlow treats as constants.
HELD_OPERANDS: dict[str, tuple[int, ...]] = {}
# Host ops that put tensors in containers or take them out. Under a tape each is `carry(run, operands, attrs)`, where
# `run(operands, attrs)` is the op out of the tapes' sight.
CARRIERS: dict[str, Callable[..., Values]] = {}
REFUSED: set[str] = set()  # ops over primitives whose formulas' derivatives mean nothing


def op_rule(names: str, *partials: Partial, elementwise: bool = False) -> None:
    OP_RULES.update(dict.fromkeys(names.split(), Rule(partials, elementwise)))


def is_differentiable(value: object) -> bool:
    return isinstance(value, Tensor) and (dtypes.is_float(value.dtype) or dtypes.is_complex(value.dtype))


def summed_to(g: Tensor, shape: Dims) -> Tensor:
    """The gradient of broadcasting from `shape`."""
    extra = g.rank - len(shape)
    axes = [axis for axis, size in enumerate(g.shape) if axis < extra or (shape[axis - extra] == 1 and size != 1)]
    return p.reshape(p.reduce_sum(g, axes), shape) if axes else g


def step_by_rule(
    rule: Rule,
    inputs: Mapping[int, Active],
    operands: Tensors,
    results: Tensors,
    outputs: Sequence[object],
    attrs: Attrs,
) -> TapeStep:
    """The step that applies a rule. `inputs` and `outputs` are the `operands` and `results` as the tape shows them."""
    known = {
        **attrs,
        **dict(zip("xyz", operands, strict=False)),
        "operands": tuple(operands),
        "indices": tuple(operand for operand in operands if dtypes.is_integer(operand.dtype)),
        "out": results[0],
        "outs": tuple(results),
        "shapes": tuple(operand.shape for operand in operands),
        "dtypes": tuple(operand.dtype for operand in operands),
        "attrs": attrs,
    }
    wanted = {name for at in inputs for name in _parameters(rule.partial(at))}
    kept = {name: value for name, value in known.items() if name in wanted}
    items = [item for value in kept.values() for item in (value if type(value) is tuple else (value,))]

    def pull(view: View, cotangents: Cotangents) -> list[Term]:
        g = view.zeros_like(results[0]) if cotangents[0] is None else cotangents[0]
        seen = {name: view(value) for name, value in kept.items()} | {"g": g, "gs": cotangents}
        terms = []
        for at, operand in inputs.items():
            partial, seen["at"] = rule.partial(at), at
            assert partial is not None
            term = partial(*(seen[name] for name in _parameters(partial)))
            if rule.elementwise:
                assert isinstance(term, Tensor)
                term = summed_to(term, view(operand.shape))
            terms.append(term)
        return terms

    return TapeStep(list(inputs.values()), outputs, pull, [item for item in items if isinstance(item, Tensor)], items)


def _parameters(partial: Partial) -> tuple[str, ...]:
    return partial.__code__.co_varnames[: partial.__code__.co_argcount] if partial else ()
