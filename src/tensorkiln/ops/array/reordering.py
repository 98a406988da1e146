"""Ops that permute axes, or the elements along them."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import I32, I64
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import require_least_rank, require_rank, vector_sizes
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Tensor


@tf_op("Transpose")
def transpose(x: Tensor, perm: Tensor) -> Tensor:
    order = [p.normalize_axis(axis, x.rank) for axis in p.ints_of(p.with_shape(perm, [x.rank], "a permutation"))]
    p.require(len(set(order)) == x.rank, "{} is not a permutation", order)
    return p.transpose(x, order)


@tf_op("ConjugateTranspose")
def conjugate_transpose(x: Tensor, perm: Tensor) -> Tensor:
    return p.conj(transpose(x, perm))


@tf_op("InvertPermutation")
def invert_permutation(x: Tensor) -> Tensor:
    require_rank(x, 1, "a permutation")
    p.check_indices(x, x.shape[0])
    inverse = p.scatter(p.full(x.shape, -1, x.dtype), p.iota(x.shape[0], x.dtype), x)
    p.check(inverse >= 0, "an index occurs twice in the permutation")
    return inverse


@tf_op("ReverseV2")
def reverse_v2(tensor: Tensor, axis: Tensor) -> Tensor:
    if not tensor.rank or tensor.size == 0:
        return tensor
    axes = [p.normalize_axis(p.static(at), tensor.rank) for at in vector_sizes(axis, "axis")]
    p.require(len(set(axes)) == len(axes), "an axis occurs twice in {}", axes)
    return p.reverse(tensor, axes)


@tf_op("Reverse")
def reverse(tensor: Tensor, dims: Tensor) -> Tensor:
    if not tensor.rank:
        return tensor
    flags = p.ints_of(p.with_shape(dims, [tensor.rank], "dims"))
    return p.reverse(tensor, [axis for axis, flag in enumerate(flags) if flag])


@tf_op("ReverseSequence")
def reverse_sequence(input: Tensor, seq_lengths: Tensor, *, seq_dim: int, batch_dim: int) -> Tensor:
    distinct = seq_dim != batch_dim and 0 <= seq_dim < input.rank and 0 <= batch_dim < input.rank
    p.require(distinct, "seq_dim {} and batch_dim {} must be two axes of shape {}", seq_dim, batch_dim, input.shape)
    lengths = p.convert(p.with_shape(seq_lengths, [input.shape[batch_dim]], "seq_lengths"), I64)
    p.check_indices(lengths, input.shape[seq_dim] + 1, "the sequence length")
    # Axes after both of these move as whole rows.
    outer = input.shape[: max(seq_dim, batch_dim) + 1]
    grid = [p.positions(outer, axis) for axis in range(len(outer))]
    lengths, step = p.reshape(lengths, grid[batch_dim].shape), grid[seq_dim]
    return p.gather(input, *p.replaced(grid, seq_dim, p.select(step < lengths, lengths - 1 - step, step)))


@tf_op("Roll")
def roll(input: Tensor, shift: Tensor, axis: Tensor) -> Tensor:
    require_least_rank(input, 1, "the input")
    p.require(axis.rank <= 1, "axis must be a scalar or a vector, not of shape {}", axis.shape)
    shifts: dict[int, Dim] = {}
    amounts = p.convert(p.with_shape(shift, axis.shape, "shifts"), I32)  # TensorFlow drops the high bits too
    for at, amount in zip(p.ints_of(axis), p.sizes_of(amounts), strict=True):
        at = p.normalize_axis(at, input.rank)
        shifts[at] = shifts.get(at, 0) + amount
    for at, amount in shifts.items():
        size = input.shape[at]
        cut = sizes.floor_mod(-amount, sizes.maximum(size, 1))
        if isinstance(cut, int):
            input = p.concat([p.slice_axis(input, at, cut, size - cut), p.slice_axis(input, at, 0, cut)], at)
        else:  # one window into two copies, so that no size depends on the shift
            input = p.slice_axis(p.concat([input, input], at), at, cut, size)
    return input


def _format_order(wanted: str, given: str) -> list[int]:
    """For each axis of one data format, its place in another."""
    valid = len(given) in (4, 5) and sorted(given) == sorted(wanted) and len(set(given)) == len(given)
    p.require(valid, "'{}' and '{}' are not two orders of the same 4 or 5 axes", given, wanted)
    return [given.index(letter) for letter in wanted]


@tf_op("DataFormatDimMap")
def data_format_dim_map(x: Tensor, *, src_format: str, dst_format: str) -> Tensor:
    places = _format_order(src_format, dst_format)
    return p.gather(p.constant(places, x.dtype), x % len(places))


@tf_op("DataFormatVecPermute")
def data_format_vec_permute(x: Tensor, *, src_format: str, dst_format: str) -> Tensor:
    order = _format_order(dst_format, src_format)
    p.require(x.rank in (1, 2), "expected a vector or a matrix, not shape {}", x.shape)
    if p.decide(sizes.equal(x.shape[0], len(order) - 2)):  # only the spatial axes are given
        spatial = [letter for letter in src_format if letter in "DHW"[5 - len(order) :]]
        p.require(len(spatial) == len(order) - 2, "the format '{}' lacks a spatial axis", src_format)
        order = [spatial.index(letter) for letter in dst_format if letter in spatial]
    x = p.with_shape(x, (len(order), 2)[: x.rank])
    return p.stack([x[at] for at in order])
