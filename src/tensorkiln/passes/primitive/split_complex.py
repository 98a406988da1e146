"""Rewrites complex primitives over real and imaginary parts, so that code generation knows only real types.

Assumes a function of primitives. Guarantees that no value is complex: an argument or a result `c64[s]` becomes
`f32[s,2]`, which has the same bytes. The symbols of the arguments keep their names.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import DType, complex_of, is_complex, real_part
from tensorkiln.ir.graph import Attrs, Function, TensorType, walk
from tensorkiln.ops.math.floats import copy_sign, hypot, is_inf, times_unless_zero
from tensorkiln.primitives.core import Primitive, Tensor, Tensors, bind, expect, interpreting
from tensorkiln.primitives.replay import Replay
from tensorkiln.primitives.tracing import Tracer


class _Pair(Tensor):
    """A complex tensor that is recorded only as its two parts."""

    __slots__ = ("parts",)

    def __init__(self, real: Tensor, imaginary: Tensor) -> None:
        shape = p.broadcast_shapes(real.shape, imaginary.shape)
        super().__init__(TensorType(complex_of(real.dtype), shape))
        self.parts = (p.broadcast(real, shape), p.broadcast(imaginary, shape))


def _parts(z: Tensor) -> tuple[Tensor, Tensor]:
    if isinstance(z, _Pair):
        return z.parts
    assert z.array is not None
    return p.constant(z.array.real), p.constant(z.array.imag)


def _divide(numerator: Tensor, denominator: Tensor) -> Tensor:
    """Smith's method: scaling by the denominator's larger part keeps its square from overflowing."""
    (a, b), (c, d) = _parts(numerator), _parts(denominator)
    flat = abs(c) >= abs(d)
    large, small = p.select(flat, c, d), p.select(flat, d, c)
    ratio = p.select(p.eq(small, 0), 0, small / large)
    scale = large + small * ratio
    real = p.select(flat, a + b * ratio, a * ratio + b)
    imaginary = p.select(flat, b - a * ratio, b * ratio - a)
    return _Pair(real / scale, imaginary / scale)


def _sqrt(z: Tensor) -> Tensor:
    x, y = _parts(z)
    large = p.select(is_inf(y), math.inf, p.sqrt(abs(x) / 2 + hypot(x, y) / 2))
    small = p.select(p.eq(large, 0), 0, abs(y) / (2 * large))
    small = p.select(is_inf(y), math.inf, small)
    return _Pair(p.select(x < 0, small, large), copy_sign(p.select(x < 0, large, small), y))


def _exp(z: Tensor) -> Tensor:
    x, y = _parts(z)
    length, angle = p.exp(x), p.select(p.eq(x, -math.inf), 0, y)
    return _Pair(length * p.cos(angle), times_unless_zero(p.sin(angle), length))


def _log(z: Tensor) -> Tensor:
    x, y = _parts(z)
    return _Pair(p.log(hypot(x, y)), p.atan2(y, x))


def _equal(a: Tensor, b: Tensor) -> Tensor:
    real, imaginary = map(p.eq, _parts(a), _parts(b))
    return real & imaginary


def _convert(x: Tensor, dtype: DType) -> Tensor:
    if not is_complex(x.dtype):
        return _Pair(p.convert(x, real_part(dtype)), p.constant(0, real_part(dtype)))
    if is_complex(dtype):
        return _Pair(*(p.convert(part, real_part(dtype)) for part in _parts(x)))
    return p.convert(p.real(x), dtype)


def _product(z: Tensor, axes: tuple[int, ...]) -> Tensor:
    kept = [axis for axis in range(z.rank) if axis not in axes]
    count, shape = sizes.product(z.shape[axis] for axis in axes), [z.shape[axis] for axis in kept]
    factors = p.reshape(p.transpose(z, [*axes, *kept]), [count, *shape])
    return p.for_loop(count, lambda i, state: [state[0] * factors[i]], [p.full(shape, 1, z.dtype)])[0]


def _running_product(z: Tensor, axis: int) -> Tensor:
    def step(i: sizes.Dim, state: Tensors) -> Tensors:
        product = p.slice_axis(state[0], axis, i, 1) * p.slice_axis(z, axis, i + 1, 1)
        return [p.update_slice(state[0], product, p.replaced([0] * z.rank, axis, i + 1))]

    return p.for_loop(z.shape[axis] - 1, step, [z])[0]


def _scatter_product(z: Tensor, updates: Tensor, *indices: Tensor) -> Tensor:
    count = indices[0].size
    factors = p.reshape(updates, [count, *z.shape[len(indices) :]])

    def step(i: sizes.Dim, state: Tensors) -> Tensors:
        at = [p.reshape(index, [count])[i] for index in indices]
        return [p.scatter(state[0], p.gather(state[0], *at) * factors[i], *at)]

    return p.for_loop(count, step, [z])[0]


_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "complex": _Pair,
    "real": lambda z: _parts(z)[0],
    "imag": lambda z: _parts(z)[1],
    "abs": lambda z: hypot(*_parts(z)),
    "convert": _convert,
    "div": _divide,
    "sqrt": _sqrt,
    "exp": _exp,
    "log": _log,
    "eq": _equal,
    "ne": lambda a, b: ~_equal(a, b),
}
_PRODUCTS: dict[str, Callable[..., Tensor]] = {
    "reduce": _product,
    "scan": _running_product,
    "scatter": _scatter_product,
}
_BILINEAR = frozenset({"mul", "dot", "conv"})


def _split(primitive: Primitive, operands: Tensors, params: Attrs) -> Tensor:
    if primitive.name in _FORMULAS:
        return _FORMULAS[primitive.name](*operands, **params)
    if params.get("combine") == "mul":
        expect(primitive.name in _PRODUCTS, f"{primitive} cannot multiply complex numbers")
        return _PRODUCTS[primitive.name](*operands, **{name: params[name] for name in params.keys() - {"combine"}})
    if primitive.name in _BILINEAR:
        ac, ad, bc, bd = (bind(primitive, x, y, **params) for x in _parts(operands[0]) for y in _parts(operands[1]))
        return _Pair(ac - bd, ad + bc)
    # All the others move or add numbers, which treats the two parts alike.
    sides = zip(*(_parts(x) if is_complex(x.dtype) else (x, x) for x in operands), strict=True)
    return _Pair(*(bind(primitive, *side, **params) for side in sides))


def _flattened(tensors: Tensors) -> list[Tensor]:
    return [part for x in tensors for part in (_parts(x) if is_complex(x.dtype) else [x])]


def _regrouped(flat: Tensors, like: Tensors) -> list[Tensor]:
    """Undo `_flattened`: pair up the parts wherever `like` has a complex tensor."""
    remaining = iter(flat)

    def pair() -> Tensor:
        real, imaginary = next(remaining), next(remaining)
        # Sizes that change in a loop, or differ between branches, have a symbol of their own in each part.
        return _Pair(real, p.slice(imaginary, [0] * real.rank, real.shape))

    return [pair() if is_complex(x.dtype) else next(remaining) for x in like]


class _Splitter(Tracer):
    """Records real primitives as they are, and complex ones as their formulas."""

    def apply(self, primitive: Primitive, operands: Tensors, params: Attrs, type: TensorType) -> Tensor:
        if is_complex(type.dtype) or any(is_complex(x.dtype) for x in operands):
            return _split(primitive, operands, params)
        return super().apply(primitive, operands, params, type)

    def while_loop(
        self, condition: Callable[[Tensors], Tensor], body: Callable[[Tensors], Tensors], state: Tensors
    ) -> list[Tensor]:
        final = super().while_loop(
            lambda flat: condition(_regrouped(flat, state)),
            lambda flat: _flattened(body(_regrouped(flat, state))),
            _flattened(state),
        )
        return _regrouped(final, state)

    def case(self, index: Tensor, branches: Sequence[Callable[[], Tensors]]) -> list[Tensor]:
        traced: list[Tensors] = []

        def flat_results(branch: Callable[[], Tensors]) -> Tensors:
            traced.append(branch())
            return _flattened(traced[-1])

        flat = super().case(index, [functools.partial(flat_results, branch) for branch in branches])
        return _regrouped(flat, traced[0])


def _interleaved(type: TensorType) -> TensorType:
    return TensorType(real_part(type.dtype), (*type.dims, 2)) if is_complex(type.dtype) else type


def split_complex(function: Function) -> Function:
    body = function.body
    values = [*body.arguments, *(result for op in walk(body) for result in op.results)]
    if not any(is_complex(value.type.dtype) for value in values):
        return function
    splitter = _Splitter([_interleaved(argument.type) for argument in body.arguments])
    with interpreting(splitter):
        arguments = [
            _Pair(x[..., 0], x[..., 1]) if is_complex(argument.type.dtype) else x
            for x, argument in zip(splitter.arguments, body.arguments, strict=True)
        ]
        results = Replay().region(body, arguments)
        return splitter.finish(function.name, [p.stack(_parts(x), -1) if is_complex(x.dtype) else x for x in results])
