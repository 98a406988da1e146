"""A rule for each primitive whose result can be a float. At ties and kinks they choose as TensorFlow's ops do."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes, sizes
from tensorkiln.ops.gradients import windows
from tensorkiln.ops.gradients.calling import call
from tensorkiln.ops.gradients.rules import PRIMITIVE_RULES, Partial, Rule, summed_to
from tensorkiln.ops.gradients.steps import Patch, Scattered, Term, respelled
from tensorkiln.ops.math.floats import truncate
from tensorkiln.primitives import Dims, Tensor, Tensors, conj

Shapes = tuple[Dims, ...]
_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _rule(name: str, *partials: Partial) -> None:
    PRIMITIVE_RULES[name] = Rule(partials)


def _elementwise(name: str, *partials: Partial) -> None:
    PRIMITIVE_RULES[name] = Rule(partials, elementwise=True)


def _abs(g: Tensor, x: Tensor) -> Tensor:
    return p.convert(g, x.dtype) * call("Sign", x)


def power_base(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return g * conj(y * call("Pow", x, y - 1))


def power_exponent(g: Tensor, x: Tensor, out: Tensor) -> Tensor:
    """Zero where the base has no logarithm."""
    has_logarithm = p.ne(x, 0) if dtypes.is_complex(x.dtype) else x > 0
    return g * conj(out * p.log(p.select(has_logarithm, x, 1)))


for _name in ("floor", "ceil", "round", "bitcast", "levels"):
    _elementwise(_name, None)
_elementwise("multiply_add", lambda g, y: g * y, lambda g, x: g * x, lambda g: g)
_elementwise("neg", lambda g: -g)
_elementwise("abs", _abs)
_elementwise("sqrt", lambda g, out: call("SqrtGrad", out, g))
_elementwise("exp", lambda g, out: g * conj(out))
_elementwise("log", lambda g, x: g / conj(x))
_elementwise("expm1", lambda g, x: g * p.exp(x))
_elementwise("log1p", lambda g, x: g / (1 + x))
_elementwise("logistic", lambda g, out: g * out * (1 - out))
_elementwise("tanh", lambda g, out: g * (1 - out * out))
_elementwise("erf", lambda g, x: g * _ERF_SLOPE * p.exp(-x * x))
_elementwise("erfc", lambda g, x: g * -_ERF_SLOPE * p.exp(-x * x))
_elementwise("lgamma", lambda g, x: g * call("Digamma", x))
_elementwise("sin", lambda g, x: g * p.cos(x))
_elementwise("cos", lambda g, x: -g * p.sin(x))
_elementwise("tan", lambda g, out: g * (1 + out * out))
_elementwise("asin", lambda g, x: g / p.sqrt(1 - x * x))
_elementwise("acos", lambda g, x: -g / p.sqrt(1 - x * x))
_elementwise("atan", lambda g, x: g / (1 + x * x))
_elementwise("sinh", lambda g, x: g * p.cosh(x))
_elementwise("cosh", lambda g, x: g * p.sinh(x))
_elementwise("asinh", lambda g, out: g / p.cosh(out))
_elementwise("acosh", lambda g, out: g / p.sinh(out))
_elementwise("atanh", lambda g, x: g / (1 - x * x))
_elementwise("real", lambda g: p.complex(g, 0))
_elementwise("imag", lambda g: p.complex(0, g))
_elementwise("complex", lambda g: p.real(g), lambda g: p.imag(g))
_elementwise("convert", lambda g, dtypes: p.convert(g, dtypes[0]))
_elementwise("add", lambda g: g)
_elementwise("sub", lambda g: g, lambda g: -g)
_elementwise("mul", lambda g, y: g * conj(y), lambda g, x: g * conj(x))
_elementwise("div", lambda g, y: g / conj(y), lambda g, y, out: -g * conj(out / y))
_elementwise("rem", lambda g: g, lambda g, x, y: -g * truncate(x / y))
_elementwise("pow", power_base, power_exponent)
_elementwise("atan2", lambda g, x, y: g / (x * x + y * y) * y, lambda g, x, y: g / (x * x + y * y) * -x)
_elementwise("max", lambda g, x, y: p.select(x >= y, g, 0), lambda g, x, y: p.select(x >= y, 0, g))
_elementwise("min", lambda g, x, y: p.select(x <= y, g, 0), lambda g, x, y: p.select(x <= y, 0, g))
_elementwise("select", None, lambda g, x: p.select(x, g, 0), lambda g, x: p.select(x, 0, g))


# Moving elements


def _slice(g: Tensor, shapes: Shapes, starts: Dims, strides: tuple[int, ...]) -> Term:
    backwards = [axis for axis, stride in enumerate(strides) if stride < 0]
    corner = tuple(
        start + stride * (count - 1) if stride < 0 else start
        for start, count, stride in zip(starts, g.shape, strides, strict=True)
    )
    none = [0] * g.rank
    update = p.pad(p.reverse(g, backwards), none, none, 0, [abs(stride) - 1 for stride in strides])
    # An empty slice may start anywhere.
    corner = tuple(
        start if sizes.least(count) >= 1 else sizes.clamp(start, 0, size - count)
        for start, count, size in zip(corner, update.shape, shapes[0], strict=True)
    )
    return update if all(start == 0 for start in corner) and update.shape == shapes[0] else Patch(update, corner)


def _fill(g: Tensor, shapes: Shapes, low: Dims, high: Dims, interior: tuple[int, ...]) -> Tensor:
    is_fill = p.pad(p.zeros(shapes[0], dtypes.BOOL), low, high, True, interior)
    return p.reduce_sum(p.select(respelled(is_fill, g.shape), g, 0))


def _part(g: Tensor, shapes: Shapes, axis: int, at: int) -> Tensor:
    return p.slice_axis(g, axis, sizes.total(shape[axis] for shape in shapes[:at]), shapes[at][axis])


_rule("broadcast", lambda g, shapes: summed_to(g, shapes[0]))
_rule("reshape", lambda g, shapes: p.reshape(g, shapes[0]))
_rule("transpose", lambda g, perm: p.transpose(g, np.argsort(perm)))
_rule("slice", _slice)
_rule("pad", lambda g, shapes, low, interior: p.slice(g, low, shapes[0], [gap + 1 for gap in interior]), _fill)
_rule("concat", _part)
_rule(
    "update_slice",
    lambda g, shapes, starts: p.update_slice(g, p.zeros(shapes[1], g.dtype), starts),
    lambda g, shapes, starts: p.slice(g, starts, shapes[1]),
)


# Indexing


def _gather(g: Tensor, indices: Tensors, shapes: Shapes, axis: int) -> Term:
    shape, count, rank = shapes[0], len(indices), indices[0].rank
    clamped = [p.clip(index, 0, size - 1) for index, size in zip(indices, shape[axis:], strict=False)]
    if not axis:
        return Scattered(g, clamped)
    updates = p.transpose(g, (*range(axis, axis + rank), *range(axis), *range(axis + rank, g.rank)))
    order = (*range(axis, axis + count), *range(axis), *range(axis + count, len(shape)))
    total = p.scatter(p.zeros([shape[at] for at in order], g.dtype), updates, *clamped, combine="add")
    return p.transpose(total, np.argsort(order))


def _at_updates(x: Tensor, indices: Tensors) -> Tensor:
    """The element that each update went to, or zero for one that was skipped."""
    inside = p.constant(True)
    for index, size in zip(indices, x.shape, strict=False):
        inside = inside & (index >= 0) & (index < size)
    return p.select(p.reshape(inside, (*inside.shape, *[1] * (x.rank - len(indices)))), p.gather(x, *indices), 0)


def _scattered_extreme(g: Tensor, x: Tensor, y: Tensor, indices: Tensors, out: Tensor) -> tuple[Tensor, Tensor]:
    """All that equal the extreme share its gradient."""
    kept, chosen = p.convert(p.eq(x, out), g.dtype), p.convert(p.eq(y, p.gather(out, *indices)), g.dtype)
    share = g / p.maximum(p.scatter(kept, chosen, *indices, combine="add"), 1)
    return share * kept, _at_updates(share, indices) * chosen


def _scattered_product(g: Tensor, x: Tensor, y: Tensor, indices: Tensors, out: Tensor) -> tuple[Tensor, Tensor]:
    """An update's gradient is the product of the other factors, which no division by a zero could give."""
    is_zero = p.eq(y, 0)
    nonzero = p.select(is_zero, 1, y)
    zeros = p.scatter(p.zeros(x.shape, dtypes.I32), p.convert(is_zero, dtypes.I32), *indices, combine="add")
    others = _at_updates(g * conj(p.scatter(x, nonzero, *indices, combine="mul")), indices) / conj(nonzero)
    others_are_nonzero = p.eq(p.gather(zeros, *indices), p.convert(is_zero, dtypes.I32))
    return p.scatter(g, conj(y), *indices, combine="mul"), p.select(others_are_nonzero, others, 0)


def _scatter_rule(both: Callable[..., tuple[Tensor, Tensor]]) -> Rule:
    return Rule((lambda g, x, y, indices, out, at: both(g, x, y, indices, out)[at],))


_rule("gather", _gather, None)
_rule(
    "scatter set",
    lambda g, indices: p.scatter(g, p.zeros((), g.dtype), *indices),
    lambda g, indices: _at_updates(g, indices),
)
_rule("scatter add", lambda g: g, lambda g, indices: _at_updates(g, indices))
PRIMITIVE_RULES["scatter mul"] = _scatter_rule(_scattered_product)
PRIMITIVE_RULES["scatter max"] = PRIMITIVE_RULES["scatter min"] = _scatter_rule(_scattered_extreme)


# Combining elements


def _kept(g: Tensor, shape: Dims, axes: tuple[int, ...]) -> Tensor:
    """The result of a reduction, with size 1 on the axes that it removed."""
    return p.reshape(g, [1 if axis in axes else size for axis, size in enumerate(shape)])


def _extreme(g: Tensor, x: Tensor, out: Tensor, axes: tuple[int, ...]) -> Tensor:
    chosen = p.convert(p.eq(x, _kept(out, x.shape, axes)), g.dtype)
    return chosen * (_kept(g, x.shape, axes) / p.reduce_sum(chosen, axes, keepdims=True))


def _product(g: Tensor, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """The products of all factors before and after each, since a factor may be zero."""
    order = (*axes, *(axis for axis in range(x.rank) if axis not in axes))
    moved = p.transpose(x, order)
    factors = p.reshape(moved, (sizes.product(moved.shape[: len(axes)]), *g.shape))
    before, after = (call("Cumprod", factors, p.constant(0), exclusive=True, reverse=way) for way in (False, True))
    return p.transpose(p.reshape(g * conj(before * after), moved.shape), np.argsort(order))


def _later_sums(g: Tensor, axis: int) -> Tensor:
    return p.reverse(p.scan(p.reverse(g, [axis]), "add", axis), [axis])


def _running_product(g: Tensor, x: Tensor, out: Tensor, axis: int) -> Tensor:
    """A factor that is zero gets its gradient from the products in which it is the only one."""
    is_zero = p.eq(x, 0)
    nonzero = p.select(is_zero, 1, x)
    has_one_zero = p.eq(p.scan(p.convert(is_zero, dtypes.I32), "add", axis), 1)
    at_zeros = _later_sums(p.select(has_one_zero, g * conj(p.scan(nonzero, "mul", axis)), 0), axis)
    return p.select(is_zero, at_zeros, _later_sums(g * conj(out), axis) / conj(nonzero))


def _running_extreme(g: Tensor, x: Tensor, out: Tensor, axis: int) -> Tensor:
    places = [p.positions(x.shape, each) for each in range(x.rank)]
    places[axis] = p.scan(p.select(p.eq(x, out), places[axis], 0), "max", axis)
    return p.scatter(p.zeros(x.shape, g.dtype), g, *places, combine="add")


def adjoint(x: Tensor) -> Tensor:
    return conj(p.move_axis(x, -1, -2))


_rule("reduce add", lambda g, shapes, axes: p.broadcast(_kept(g, shapes[0], axes), shapes[0]))
_rule("reduce mul", _product)
_rule("scan add", _later_sums)
_rule("scan mul", _running_product)
_rule("reduce_window add", windows.window_sum)
_rule("reduce_window mul", windows.window_product)
for _name in ("max", "min"):
    _rule(f"reduce {_name}", _extreme)
    _rule(f"scan {_name}", _running_extreme)
    _rule(f"reduce_window {_name}", windows.window_extreme)
_rule("dot", lambda g, y: p.dot(g, adjoint(y)), lambda g, x: p.dot(adjoint(x), g))
_rule("conv", windows.conv_input, windows.conv_kernel)
