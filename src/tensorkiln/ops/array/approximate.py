"""`ApproxTopK`, which on a CPU is exact."""

from __future__ import annotations

import math

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import I32
from tensorkiln.ops.array.gathers import gather_in_rows
from tensorkiln.ops.array.searching import top_k
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Tensor

_VECTOR_TILE, _MATRIX_TILE = 1024, 128


def _candidate_count(size: int, whole_size: int, tile: int, k: int, recall_target: float) -> int:
    """How many candidates a TPU would keep of `size` elements, which are a shard of `whole_size`.

    A CPU keeps the best ones, but must give a result of the same shape.
    """
    if size <= tile:
        return size
    p.require(whole_size >= size, "reduction_input_size_override is less than the input's size, {}", size)
    if k == 1:
        return tile
    if recall_target == 1:
        return size
    needed = min(max(int((1 - k) / math.log(recall_target)), tile), size)
    tiles = -(-size // tile)
    halvings = min((whole_size // needed).bit_length() - 1, (size // tile - 1).bit_length())
    return -(-tiles >> halvings) * tile if halvings else size


@tf_op("ApproxTopK")
def approx_top_k(
    input: Tensor,
    *,
    k: int,
    reduction_dimension: int,
    recall_target: float,
    is_max_k: bool,
    reduction_input_size_override: int,
    aggregate_to_topk: bool,
) -> tuple[Tensor, Tensor]:
    p.require(0 < recall_target <= 1, "recall_target must be in (0, 1], not {}", recall_target)
    axis = p.normalize_axis(reduction_dimension, input.rank)
    rows = p.move_axis(input, axis, -1)
    p.require(k <= rows.shape[-1], "cannot pick {} of {} elements", k, rows.shape[-1])
    if not aggregate_to_topk:
        size = p.static(rows.shape[-1])
        tile = _VECTOR_TILE if input.rank == 1 else _MATRIX_TILE
        whole_size = size if reduction_input_size_override < 0 else reduction_input_size_override
        k = _candidate_count(size, whole_size, tile, k, recall_target)
    indices = top_k(rows, k=k)[1] if is_max_k else p.convert(p.argsort(rows, k), I32)
    return p.move_axis(gather_in_rows(rows, indices), -1, axis), p.move_axis(indices, -1, axis)
