"""Takes a slice before the product or the concat that it is cut from, so that the rest is never computed.

A text generator computes logits for every position of its prompt and keeps the last. At each step it also joins its
cache with the new entry, only to cut the two apart again.

Assumes simplified primitives without dead code. No work moves into a loop or a branch, and no value changes, except
that a product of fewer rows may sum in another order.
"""

from __future__ import annotations

from collections.abc import Callable

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.graph import Function, walk
from tensorkiln.passes import simplify
from tensorkiln.passes.rules import Pattern as P
from tensorkiln.passes.rules import Rules, local_source
from tensorkiln.primitives.core import Shape, Source, Tensor, bind

RULES = Rules()
_LONGEST_EPILOGUE = 8  # ops between a product and a slice of it
_MOST_PARTS = 16
_SLICE = P("slice", "x", starts="starts", shape="shape", strides="strides")


def narrow_slices(function: Function) -> Function:
    has_slices = any(op.name == "slice" for op in walk(function.body))
    views = simplify.RULES.only(simplify.drop_idle_view, simplify.merge_reshapes)
    return Rules.joining(RULES, views).apply(function) if has_slices else function


@RULES.rule(_SLICE)
def multiply_only_rows_that_are_kept(x: Tensor, starts: Shape, shape: Shape, strides: tuple[int, ...]) -> Tensor | None:
    if x.rank < 2 or (starts[-1], shape[-1], strides[-1]) != (0, x.shape[-1], 1):
        return None
    if 2 * sizes.estimate(sizes.product(shape)) > sizes.estimate(x.size) or not _is_private_product(x):
        return None

    def take(rows: Tensor) -> Tensor:
        width = rows.shape[-1]
        return p.slice(p.reshape(rows, (*x.shape[:-1], width)), starts, (*shape[:-1], width), strides)

    return _with_rows(x, take)


def _is_private_product(x: Tensor, depth: int = _LONGEST_EPILOGUE) -> bool:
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
def slice_inside_stacked_concats(x: Tensor, starts: Shape, shape: Shape, strides: tuple[int, ...]) -> Tensor | None:
    """`stack([concat(a, b), concat(c, d)])`, cut where the inner concats were joined, is `stack([a, c])`."""
    source = local_source(x)
    if source is None or source.primitive.name != "concat" or len(source.operands) > _MOST_PARTS or set(strides) != {1}:
        return None
    axis = source.params["axis"]
    if (starts[axis], shape[axis]) != (0, x.shape[axis]):
        return None
    pieces = []
    for part in source.operands:
        piece = _inside_one_part(part, starts, p.replaced(shape, axis, part.shape[axis]))
        if piece is None:
            return None
        pieces.append(piece)
    return p.concat(pieces, axis)


def _inside_one_part(x: Tensor, starts: Shape, shape: Shape) -> Tensor | None:
    """A slice of a concat, which may have gained axes of size 1, as a slice of one of its parts."""
    if not x.source or x.source.primitive.name != "reshape":
        return simplify.slice_one_part_of_concat(x, starts, shape, (1,) * x.rank)
    (inner,) = x.source.operands
    outer_axes, inner_axes = ([axis for axis, size in enumerate(y.shape) if size != 1] for y in (x, inner))
    is_empty = any(size == 1 and taken != 1 for size, taken in zip(x.shape, shape, strict=True))
    if is_empty or [x.shape[axis] for axis in outer_axes] != [inner.shape[axis] for axis in inner_axes]:
        return None
    outer = dict(zip(inner_axes, outer_axes, strict=True))
    corner = tuple(starts[outer[axis]] if axis in outer else 0 for axis in range(inner.rank))
    window = tuple(shape[outer[axis]] if axis in outer else 1 for axis in range(inner.rank))
    piece = _inside_one_part(inner, corner, window)
    return None if piece is None else p.reshape(piece, shape)


@RULES.rule(P("concat", axis="axis"))
def rejoin_neighbouring_slices(source: Source, axis: int) -> Tensor | None:
    """Slices that are put back together in order are one slice, and no copy."""
    cuts = [part.source for part in source.operands if part.source and part.source.primitive.name == "slice"]
    if len(cuts) != len(source.operands):
        return None
    whole, corner = cuts[0].operands[0], cuts[0].params["starts"]
    length: sizes.Dim = 0
    for cut in cuts:
        follows = cut.params["starts"] == p.replaced(corner, axis, corner[axis] + length)
        if cut.operands[0] is not whole or not follows or set(cut.params["strides"]) != {1}:
            return None
        length += cut.params["shape"][axis]
    return p.slice(whole, corner, p.replaced(cuts[0].params["shape"], axis, length))
