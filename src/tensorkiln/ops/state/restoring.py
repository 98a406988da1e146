"""Restore ops that a graph runs itself. Loading a model does not run them: `formats.tensorflow` reads them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import NAMES, DType, storage
from tensorkiln.ops.core.context import Context
from tensorkiln.ops.core.registry import host_op


@host_op("RestoreV2", reason="it reads a checkpoint")
def restore(
    prefix: np.ndarray,
    tensor_names: np.ndarray,
    shape_and_slices: np.ndarray,
    *,
    dtypes: Sequence[DType],
    context: Context,
) -> list[np.ndarray]:
    p.require(prefix.size == 1, "the prefix must be one string, not of shape {}", prefix.shape)
    fits = tensor_names.shape == shape_and_slices.shape == (len(dtypes),)
    p.require(fits, "there must be a name and a slice for each of the {} tensors", len(dtypes))
    names, slices = ([text.decode(errors="surrogateescape") for text in x] for x in (tensor_names, shape_and_slices))
    values = context.host.read_checkpoint(prefix.item(), names, slices)
    for name, value, dtype in zip(names, values, dtypes, strict=True):
        p.require(value.dtype == storage(dtype), "'{}' was saved as {}, not {}", name, NAMES[value.dtype], NAMES[dtype])
    return values
