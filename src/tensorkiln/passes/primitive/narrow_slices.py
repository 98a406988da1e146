"""Takes a slice before the product or the concat that it is cut from, so that the rest is never computed.

A text generator computes logits for every position of its prompt and keeps the last. At each step it also joins its
cache with the new entry, only to cut the two apart again, perhaps after reordering its beams.

Assumes simplified primitives without dead code. No work moves into a loop or a branch, and no value changes, except
that a product of fewer rows may sum in another order.
"""

from __future__ import annotations

from collections.abc import Callable

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.graph import Function, has_op
from tensorkiln.ir.row_major import same_axis
from tensorkiln.ir.sizes import Dim
from tensorkiln.passes.primitive import simplify
from tensorkiln.passes.rules import Pattern as P
from tensorkiln.passes.rules import Rules, local_source
from tensorkiln.primitives.core import Application, Dims, Tensor, bind

RULES = Rules()
_LONGEST_CHAIN = 10  # ops between a product or a concat and a slice of it
_MOST_PARTS = 4
_SLICE = P("slice", "x", starts="starts", shape="shape", strides="strides")


def narrow_slices(function: Function) -> Function:
    views = simplify.RULES.only(simplify.drop_idle_view, simplify.merge_reshapes, simplify.drop_idle_slice)
    return Rules.joining(RULES, views).apply(function) if has_op(function, "slice") else function


@RULES.rule(_SLICE)
def multiply_only_rows_that_are_kept(x: Tensor, starts: Dims, shape: Dims, strides: tuple[int, ...]) -> Tensor | None:
    if x.rank < 2 or (starts[-1], shape[-1], strides[-1]) != (0, x.shape[-1], 1):
        return None
    if 2 * sizes.estimate(sizes.product(shape)) > sizes.estimate(x.size) or not _is_private_product(x):
        return None

    def take(rows: Tensor) -> Tensor:
        width = rows.shape[-1]
        return p.slice(p.reshape(rows, (*x.shape[:-1], width)), starts, (*shape[:-1], width), strides)

    return _with_rows(x, take)


def _is_private_product(x: Tensor, depth: int = _LONGEST_CHAIN) -> bool:
    """Whether `x` is a product of matrices, or its elementwise epilogue, and nothing else needs all of its rows."""
    source = local_source(x)
    if source is None or x.shared or not depth:
        return False
    if source.primitive.name == "dot":
        # Only products that widen their rows, so that a slice cannot recurse through a long chain of layers.
        return x.rank == 2 and sizes.estimate(x.shape[1]) > sizes.estimate(source.operands[0].shape[1])
    if source.primitive.name == "reshape":
        return source.operands[0].shape[-1:] == x.shape[-1:] and _is_private_product(source.operands[0], depth - 1)
    whole = (operand for operand in source.operands if operand.shape == x.shape)
    return source.primitive.elementwise and any(_is_private_product(operand, depth - 1) for operand in whole)


def _with_rows(x: Tensor, take: Callable[[Tensor], Tensor]) -> Tensor:
    """`take(x)`, with `take` applied to the left operand of each private product behind `x`."""
    if not _is_private_product(x):
        return take(x)
    assert x.source
    primitive, operands, params = x.source
    if primitive.name == "dot":
        return p.dot(take(operands[0]), operands[1])
    if primitive.name == "reshape":
        return _with_rows(operands[0], take)
    narrowed = (
        p.reshape(operand, operand.shape[-1:])  # a bias or a scalar, which all rows share
        if all(size == 1 for size in operand.shape[:-1])
        else _with_rows(p.broadcast(operand, x.shape), take)
        for operand in operands
    )
    return bind(primitive, *narrowed, **params)


@RULES.rule(_SLICE)
def cut_where_parts_were_joined(x: Tensor, starts: Dims, shape: Dims, strides: tuple[int, ...]) -> Tensor | None:
    """`stack([concat(a, b), concat(c, d)])`, cut where the inner concats meet, is `stack([a, c])`."""
    axes = [axis for axis in range(x.rank) if (starts[axis], shape[axis]) != (0, x.shape[axis])]
    if len(axes) != 1 or set(strides) != {1}:
        return None
    return _from_one_part(x, axes[0], starts[axes[0]], shape[axes[0]], _LONGEST_CHAIN)


def _from_one_part(x: Tensor, axis: int, start: Dim, size: Dim, depth: int) -> Tensor | None:
    """A stretch of an axis, if it lies in one part of a concat that has since only been moved along other axes."""
    source = local_source(x)
    if source is None or not depth:
        return None
    name, operands, params = source.primitive.name, source.operands, source.params
    shape = p.replaced(x.shape, axis, size)
    if name == "concat" and params["axis"] == axis:
        return simplify.slice_one_part_of_concat(x, p.replaced([0] * x.rank, axis, start), shape, (1,) * x.rank)
    earlier = _axis_before(source, x.shape, axis)
    if earlier is None:
        return None
    pieces = []
    for operand in operands if name == "concat" else operands[:1]:
        piece = _from_one_part(operand, earlier, start, size, depth - 1)
        if piece is None:
            return None
        pieces.append(piece)
    if name == "reshape":
        return p.reshape(pieces[0], shape)
    return bind(source.primitive, *pieces, *operands[len(pieces) :], **params)


def _axis_before(source: Application, shape: Dims, axis: int) -> int | None:
    """The axis of the first operand that an op keeps whole as `axis` of its result, if the op only moves elements."""
    first = source.operands[0]
    match source.primitive.name:
        case "concat" if len(source.operands) <= _MOST_PARTS:
            return axis
        case "transpose":
            return source.params["perm"][axis]
        case "reshape":
            return same_axis(shape, axis, first.shape)
        case "gather" if axis < source.params["axis"]:
            return axis
        case "gather" if axis >= source.params["axis"] + source.operands[1].rank:
            return axis - len(shape) + first.rank
    return None


@RULES.rule(P("concat", axis="axis"))
def rejoin_neighbouring_slices(source: Application, axis: int) -> Tensor | None:
    """Slices that are put back together in order are one slice, and no copy."""
    cuts = [cut for part in source.operands if (cut := part.made_by("slice"))]
    if len(cuts) != len(source.operands):
        return None
    whole, corner = cuts[0].operands[0], cuts[0].params["starts"]
    length: Dim = 0
    for cut in cuts:
        follows = cut.params["starts"] == p.replaced(corner, axis, corner[axis] + length)
        if cut.operands[0] is not whole or not follows or set(cut.params["strides"]) != {1}:
            return None
        length += cut.params["shape"][axis]
    return p.slice(whole, corner, p.replaced(cuts[0].params["shape"], axis, length))
