"""The everyday cases of the native ops that the executor runs most, straight on arrays.

The evaluators spend tens of microseconds on an op, which a loop on the host pays for each record. A shortcut takes the
context and the operands, and gives what the op's definition would. For anything unusual or wrong it gives None, and the
definition decides.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tensorkiln.ir.dtypes import STRING
from tensorkiln.ops.containers import shapes
from tensorkiln.ops.containers.loose import LooseList
from tensorkiln.ops.core.context import Context, VariableHandle
from tensorkiln.primitives import constant

Results: TypeAlias = list[Any] | None


def _compare_strings(comparison: np.ufunc, context: Context, x: np.ndarray, y: np.ndarray) -> Results:
    if x.dtype != STRING or y.dtype != STRING or (x.ndim and y.ndim and x.shape != y.shape):
        return None
    return [np.asarray(comparison(x, y))]


def _gather_variable(context: Context, handle: Any, indices: np.ndarray) -> Results:
    if not isinstance(handle, VariableHandle) or context.op.attrs.get("batch_dims") or not indices.size:
        return None
    rows = context.state[handle].array
    if rows.dtype != context.op.attrs["dtype"] or not rows.ndim or not 0 <= indices.min() <= indices.max() < len(rows):
        return None
    return [rows.take(indices.ravel(), 0).reshape(indices.shape + rows.shape[1:])]


def _place(context: Context, items: Any, index: np.ndarray) -> int | None:
    """The index, if it is that of an element in a list of the op's type."""
    if not isinstance(items, LooseList) or items.dtype != context.op.attrs["element_dtype"] or index.ndim:
        return None
    at = index.item()
    return at if 0 <= at < items.length else None


def _get_item(context: Context, items: Any, index: np.ndarray, element_shape: np.ndarray) -> Results:
    at = _place(context, items, index)
    item = None if at is None else items.item(at)
    return [item.array] if item is not None and items.holds_arrays else None


def _set_item(context: Context, items: Any, index: np.ndarray, item: Any) -> Results:
    at = _place(context, items, index)
    if at is None or not items.holds_arrays or not shapes.admits(items.element_shape, item.shape):
        return None
    return [items.with_item(at, constant(item))]


SHORTCUTS: dict[str, Callable[..., Results]] = {
    "Equal": functools.partial(_compare_strings, np.equal),
    "NotEqual": functools.partial(_compare_strings, np.not_equal),
    "ResourceGather": _gather_variable,
    "TensorListGetItem": _get_item,
    "TensorListSetItem": _set_item,
}
