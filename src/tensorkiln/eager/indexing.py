"""`tensor[key]`, with TensorFlow's meaning: integers, slices, `None`, `...`, scalar tensors, or one boolean mask."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from tensorkiln.eager.operations import apply
from tensorkiln.eager.tensors import Operand, Tensor, misuse
from tensorkiln.ir import dtypes

_Bound: TypeAlias = int | Operand
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def subscript(x: Operand, key: object) -> Tensor:
    if isinstance(key, Operand | np.ndarray) and key.dtype == dtypes.BOOL:
        return apply("GatherNd", x, apply("Where", key))
    masks = dict.fromkeys(_MASKS, 0)
    bounds: list[tuple[_Bound, _Bound, _Bound]] = []
    for position, item in enumerate(key if isinstance(key, tuple) else (key,)):
        bit = 1 << position
        if isinstance(item, slice):
            masks["begin_mask"] |= bit if item.start is None else 0
            masks["end_mask"] |= bit if item.stop is None else 0
            bounds.append((_index(item.start, 0), _index(item.stop, 0), _index(item.step, 1)))
        elif item is None or item is Ellipsis:
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= bit
            bounds.append((0, 0, 1))
        else:
            masks["shrink_axis_mask"] |= bit
            index = _index(item, 0)
            bounds.append((index, index + 1, 1))
    columns = [list(column) for column in zip(*bounds, strict=True)] or [[], [], []]
    if len({i.dtype for row in bounds for i in row if isinstance(i, Operand)}) > 1:
        columns = [[apply("Cast", i, DstT=dtypes.I64) if isinstance(i, Operand) else i for i in c] for c in columns]
    return apply("StridedSlice", x, *columns, **masks)


def _index(item: object, default: int) -> _Bound:
    if item is None:
        return default
    if isinstance(item, Operand) and item.dtype in (dtypes.I32, dtypes.I64) and not item.shape:
        return item
    if isinstance(item, np.ndarray) and not item.ndim:
        item = item[()]
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return int(item)
    raise misuse(f"an index is an integer, a slice, None, ... or a boolean mask, not {item!r:.60}; use tk.gather")
