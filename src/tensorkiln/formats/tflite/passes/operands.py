"""What the rules ask about their operands."""

from __future__ import annotations

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.formats.tflite.builtins import BUILTIN, stored_weights
from tensorkiln.ir import sizes
from tensorkiln.primitives import Tensor, Tensors
from tensorkiln.primitives.core import Application, Dims, bind, compact

HIGHEST_RANK = 5  # that most kernels take


def source_of(x: Tensor, *primitives: str, private: bool = False) -> Application | None:
    """How `x` was computed, if by one of these. With `private`, only if it has one user."""
    return x.source if x.source and x.source.primitive.name in primitives and not (private and x.shared) else None


def number(x: Tensor) -> float | None:
    """The value of a constant of one element."""
    return float(x.array.item()) if x.array is not None and x.array.size == 1 else None


def is_constant(x: Tensor) -> bool:
    return x.array is not None or stored_weights(x) is not None


def channel_values(constant: Tensor, x: Tensor) -> np.ndarray | None:
    """A finite constant's value for each index of the last axis of `x`, if it varies along no other."""
    if constant.array is None or constant.rank > x.rank or not x.rank or not isinstance(x.shape[-1], int):
        return None
    values = compact(constant.array)
    if values.shape[:-1] != (1,) * (values.ndim - 1) or not np.isfinite(values).all():
        return None
    return np.broadcast_to(values.ravel(), x.shape[-1]) if values.size in (1, x.shape[-1]) else None


def around(x: Tensor, axis: int) -> Tensor:
    """With three axes, of which this one is the second."""
    return p.reshape(x, (sizes.product(x.shape[:axis]), x.shape[axis], sizes.product(x.shape[axis + 1 :])))


def again(source: Application, operands: Tensors, shape: Dims | None = None, **params: object) -> Tensor:
    """The same op on other operands. A builtin has to be told a new `shape`."""
    if source.primitive is BUILTIN and shape is not None:
        params["types"] = (source.params["types"][0]._replace(shape=tuple(shape)),)
    return bind(source.primitive, *operands, **(source.params | params))
