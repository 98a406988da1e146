"""Padding with a constant, or with the tensor's own reflection."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import amounts_from, checked_shape, nonnegative, pad_axis, zero
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Tensor


@tf_op("Pad", "PadV2")
def pad(input: Tensor, paddings: Tensor, constant_values: Tensor | None = None) -> Tensor:
    fill = zero(input.dtype) if constant_values is None else p.with_shape(constant_values, (), "a padding value")
    low, high = amounts_from(paddings, input.rank)
    checked_shape([before + size + after for before, size, after in zip(low, input.shape, high, strict=True)])
    return p.pad(input, low, high, fill)


def _mirrored_starts(size: Dim, before: Dim, after: Dim, mode: str) -> tuple[Dim, Dim]:
    """Where the stretches begin that are mirrored before and after an axis."""
    p.require(mode in ("REFLECT", "SYMMETRIC"), "the mode must be REFLECT or SYMMETRIC, not {}", mode)
    edge = 1 if mode == "REFLECT" else 0  # REFLECT does not repeat the outermost element
    for amount in (before, after):
        p.require(amount <= size - edge, "cannot mirror {} elements of {} in mode {}", amount, size, mode)
    return edge, size - edge - after


@tf_op("MirrorPad")
def mirror_pad(input: Tensor, paddings: Tensor, *, mode: str) -> Tensor:
    for axis, (before, after) in enumerate(zip(*amounts_from(paddings, input.rank), strict=True)):
        if before == after == 0:
            continue
        first, last = _mirrored_starts(input.shape[axis], before, after, mode)
        head = p.reverse(p.slice_axis(input, axis, first, before), [axis])
        tail = p.reverse(p.slice_axis(input, axis, last, after), [axis])
        input = p.concat([head, input, tail], axis)
    return input


def _fold_back(margin: Tensor, axis: int, start: Dim, size: Dim) -> Tensor:
    """The gradient of a mirrored margin, moved to the elements that it was copied from, among `size` zeros."""
    return pad_axis(p.reverse(margin, [axis]), axis, start, size - start - margin.shape[axis])


@tf_op("MirrorPadGrad")
def mirror_pad_grad(input: Tensor, paddings: Tensor, *, mode: str) -> Tensor:
    for axis, (before, after) in enumerate(zip(*amounts_from(paddings, input.rank), strict=True)):
        if before == after == 0:
            continue
        size = nonnegative(input.shape[axis] - before - after, "the size without padding")
        first, last = _mirrored_starts(size, before, after, mode)
        head = _fold_back(p.slice_axis(input, axis, 0, before), axis, first, size)
        tail = _fold_back(p.slice_axis(input, axis, before + size, after), axis, last, size)
        input = p.slice_axis(input, axis, before, size) + head + tail
    return input
