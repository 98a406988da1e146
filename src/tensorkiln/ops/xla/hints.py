"""Ops that only guide XLA's compiler, or arrange operands for another op."""

from __future__ import annotations

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ops.array.operands import scalar_size
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.xla.dimensions import other_axes
from tensorkiln.primitives import Tensor, Tensors


@tf_op("XlaSharding", "XlaOptimizationBarrier")
def unchanged(input: Tensor | Tensors) -> Tensor | Tensors:
    return input


@tf_op("XlaSetBound")
def set_bound(input: Tensor, bound: Tensor) -> Tensor:
    scalar_size(bound, "the bound")
    return input


@tf_op("XlaSpmdFullToShardShape", "XlaSpmdShardToFullShape")
def only_shard(input: Tensor, *, manual_sharding: str) -> Tensor:
    p.require(not manual_sharding, "a tensor cannot be split among devices", error=errors.UnimplementedError)
    return input


@tf_op("XlaBroadcastHelper")
def broadcast_helper(lhs: Tensor, rhs: Tensor, broadcast_dims: Tensor) -> tuple[Tensor, Tensor]:
    """The operand of lower rank gets axes of size 1, so that its own are at `broadcast_dims`."""
    axes = p.ints_of(broadcast_dims)
    lower, higher = (lhs, rhs) if lhs.rank < rhs.rank else (rhs, lhs)
    if not axes and lower.rank in (0, higher.rank):
        return lhs, rhs
    other_axes(higher.rank, axes)
    is_valid = len(axes) == lower.rank and axes == sorted(axes)
    p.require(is_valid, "broadcast_dims {} must place the axes of shape {} in order", axes, lower.shape)
    raised = p.reshape(lower, [lower.shape[axes.index(axis)] if axis in axes else 1 for axis in range(higher.rank)])
    return (raised, rhs) if lhs.rank < rhs.rank else (lhs, raised)
