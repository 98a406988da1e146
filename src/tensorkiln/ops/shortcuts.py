"""The everyday cases of the native ops that the executor runs most, straight on arrays.

The evaluators spend tens of microseconds on an op, which a loop on the host pays for each record. A shortcut takes the
context and the operands, and gives what the op's definition would. For anything unusual or wrong it gives None, and the
definition decides.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tensorkiln.ir.dtypes import STRING
from tensorkiln.ops.containers import shapes
from tensorkiln.ops.containers.loose import LooseList
from tensorkiln.ops.core.context import Context, VariableHandle
from tensorkiln.primitives import constant

Results: TypeAlias = list[object] | None


def _compare_strings(comparison: np.ufunc, context: Context, x: np.ndarray, y: np.ndarray) -> Results:
    if x.dtype != STRING or y.dtype != STRING or (x.ndim and y.ndim and x.shape != y.shape):
        return None
    return [np.asarray(comparison(x, y))]


def _gather_variable(context: Context, handle: object, indices: np.ndarray) -> Results:
    if not isinstance(handle, VariableHandle) or context.op.attrs.get("batch_dims") or not indices.size:
        return None
    rows = context.state[handle].array
    if rows.dtype != context.op.attrs["dtype"] or not rows.ndim or not 0 <= indices.min() <= indices.max() < len(rows):
        return None
    return [rows.take(indices.ravel(), 0).reshape(indices.shape + rows.shape[1:])]


def _is_place(context: Context, items: LooseList, index: np.ndarray) -> bool:
    """Whether `index` is that of an element, in a list of plain tensors of the op's type."""
    is_plain = items.dtype == context.op.attrs["element_dtype"] and items.holds_arrays
    return is_plain and not index.ndim and 0 <= index.item() < items.length


def _get_item(context: Context, items: object, index: np.ndarray, element_shape: np.ndarray) -> Results:
    item = items.item(index.item()) if isinstance(items, LooseList) and _is_place(context, items, index) else None
    return None if item is None else [item.array]


def _set_item(context: Context, items: object, index: np.ndarray, item: np.ndarray) -> Results:
    if not (isinstance(items, LooseList) and _is_place(context, items, index)):
        return None
    return [items.with_item(index.item(), constant(item))] if shapes.admits(items.element_shape, item.shape) else None


SHORTCUTS: dict[str, Callable[..., Results]] = {
    "Equal": functools.partial(_compare_strings, np.equal),
    "NotEqual": functools.partial(_compare_strings, np.not_equal),
    "ResourceGather": _gather_variable,
    "TensorListGetItem": _get_item,
    "TensorListSetItem": _set_item,
}
