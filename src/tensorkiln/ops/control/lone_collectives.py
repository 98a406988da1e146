"""The `Collective*` ops, which a model keeps when it is exported from a distribution strategy with one worker.

In a group of one, each of them gives back its input. A larger group would need other processes.
"""

from __future__ import annotations

from dataclasses import dataclass

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import I32
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import require_least_rank, require_rank
from tensorkiln.ops.core.registry import Effect, Trait, tf_op
from tensorkiln.ops.core.values import narrowed
from tensorkiln.primitives import Tensor


@dataclass(frozen=True)
class Communicator:
    """The handle of a group, which is known to have one member."""


def _require_alone(group_size: Dim) -> None:
    p.require(group_size >= 1, "the group size must be positive, not {}", group_size)
    message = "its group has {} members, and collectives run only in a group of one"
    p.require(sizes.equal(group_size, 1), message, group_size, error=errors.UnimplementedError)


@tf_op("CollectiveReduce", "CollectiveBcastSend", effect=Effect.NONE)
def share(input: Tensor, *, group_size: int) -> Tensor:
    _require_alone(group_size)
    return input


@tf_op("CollectiveGather", effect=Effect.NONE)
def gather(input: Tensor, *, group_size: int) -> Tensor:
    require_least_rank(input, 1, "the input")
    return share(input, group_size=group_size)


@tf_op("CollectiveReduceV2", "CollectiveBcastSendV2", effect=Effect.NONE)
def share_v2(input: Tensor, group_size: Tensor, *keys_and_tokens: object) -> Tensor:
    _require_alone(p.size_of(group_size))
    return input


@tf_op("CollectiveGatherV2", "CollectiveAllToAllV2", "CollectiveReduceScatterV2", effect=Effect.NONE)
def exchange_rows(input: Tensor, group_size: Tensor, *keys_and_tokens: object) -> Tensor:
    require_least_rank(input, 1, "the input")
    return share_v2(input, group_size)


@tf_op("CollectiveInitializeCommunicator", effect=Effect.NONE, trait=Trait.MAKES_CONTAINER)
def communicator(group_key: Tensor, rank: Tensor, group_size: Tensor) -> Communicator:
    _require_alone(p.size_of(group_size))
    p.check(p.eq(rank, 0), "the rank must be less than the group size")
    return Communicator()


@tf_op("CollectiveReduceV3", "CollectiveAllToAllV3", effect=Effect.NONE)
def share_v3(input: Tensor, group: object, group_assignment: Tensor) -> Tensor:
    narrowed(group, Communicator, "a communicator")
    return input


@tf_op("CollectiveAssignGroupV2", effect=Effect.NONE)
def assign_group(group_assignment: Tensor, device_index: Tensor, base_key: Tensor) -> tuple[Tensor, Tensor]:
    """The size and the key of the first group, or row, that holds the device."""
    require_rank(group_assignment, 2, "group_assignment")
    for scalar in (device_index, base_key):
        require_rank(scalar, 0, "device_index or base_key")
    groups, members = group_assignment.shape
    first = p.reduce_min(p.select(p.eq(group_assignment, device_index), p.iota(groups, I32)[:, None], groups))
    p.check(first < groups, "device_index is in no group")
    return p.from_sizes(members, I32), base_key + first
