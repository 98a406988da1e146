"""Ops that compute nothing."""

from __future__ import annotations

import numpy as np

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import BOOL, STRING, DType
from tensorkiln.ir.shapes import Shape
from tensorkiln.ops.core.registry import Effect, Trait, tf_op


@tf_op("Const", "HostConst")
def const(*, value: np.ndarray) -> p.Tensor:
    return p.constant(value)


@tf_op("Identity", "IdentityN", "RefIdentity", "Snapshot", "StopGradient", "PreventGradient", trait=Trait.OPAQUE)
@tf_op("GuaranteeConst", "DeepCopy", "PlaceholderWithDefault", effect=Effect.NONE, trait=Trait.OPAQUE)
def identity(input: object) -> object:
    return input


@tf_op("NoOp", "ControlTrigger")
def no_op() -> None:
    return None


@tf_op("Placeholder", "PlaceholderV2")
def placeholder() -> p.Tensor:
    raise errors.InvalidArgumentError("a value must be fed for this placeholder")


@tf_op("FakeParam")
def fake_param(*, dtype: DType, shape: Shape) -> p.Tensor:
    """What one branch gives in the place of a value that only the other computes."""
    return p.zeros([size or 0 for size in shape or ()], dtypes.storage(dtype))


@tf_op("ToBool")
def to_bool(input: p.Tensor) -> p.Tensor:
    """A scalar is true unless it is zero or an empty string. Any other tensor is true unless it is empty."""
    if input.rank:
        return p.as_tensor(input.size, dtypes.I64) > 0
    if input.dtype == BOOL:
        return input
    return p.ne(input, b"") if input.dtype == STRING else p.convert(input, BOOL)


@tf_op("DeviceIndex", effect=Effect.NONE)
def device_index(*, device_names: tuple[str, ...]) -> p.Tensor:
    return p.constant((*device_names, "CPU").index("CPU"), dtypes.I32)
