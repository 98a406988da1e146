"""Carries gradients through the containers that only the host has: maps, and ragged tensors packed in variants.

Such a container keeps the tape's own tensors, as a list does, so what is taken out is tied to what was put in.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import F64, I64
from tensorkiln.ir.graph import Attrs
from tensorkiln.ops.containers import maps
from tensorkiln.ops.containers.boxing import boxed
from tensorkiln.ops.core.values import Active, OpValue, Values, stop_gradient
from tensorkiln.ops.gradients.rules import CARRIERS
from tensorkiln.ops.sparse.variants import PackedRagged
from tensorkiln.primitives import Tensor


def _insert(run: Callable[..., Values], operands: Sequence[OpValue], attrs: Attrs) -> Values:
    entries, key, value = operands
    return [maps.insert(entries, stop_gradient(key).array, value)]


def _lookup(run: Callable[..., Values], operands: Sequence[OpValue], attrs: Attrs) -> Values:
    entries, key = operands
    found = maps.lookup(entries, stop_gradient(key).array, value_dtype=attrs["value_dtype"])
    return [p.constant(found) if isinstance(found, np.ndarray) else found]


@dataclass(frozen=True, eq=False)
class _FollowedRagged(PackedRagged):
    """`flat` has the values as the tape sees them."""

    flat: Tensor

    def add(self, other: PackedRagged) -> PackedRagged:
        return _FollowedRagged(self.nested_splits, super().add(other).values, self.flat + _flat(other))


def _flat(part: PackedRagged) -> Tensor:
    return part.flat if isinstance(part, _FollowedRagged) else p.constant(part.values.ravel())


def _pack(run: Callable[..., Values], operands: Sequence[OpValue], attrs: Attrs) -> Values:
    """The parts hold consecutive runs of the values."""
    (packed,), values = run(operands, attrs), operands[-1]
    if not isinstance(values, Active):
        return [packed]
    parts, flat, start = np.array(boxed(packed).array), p.reshape(values, [values.size]), 0
    for index, part in np.ndenumerate(parts):
        parts[index] = _FollowedRagged(part.nested_splits, part.values, flat[start : start + part.values.size])
        start += part.values.size
    return [p.constant(parts)]


def _unpack(run: Callable[..., Values], operands: Sequence[OpValue], attrs: Attrs) -> Values:
    """Given the values' numbers in their place, the op shows where each one goes. Number 0 is a zero that it adds."""
    results, parts = run(operands, attrs), np.array(boxed(operands[0]).array)
    if not any(isinstance(part, _FollowedRagged) for part in parts.flat):
        return results
    pieces, count = [p.zeros([1], results[-1].dtype)], 1
    for index, part in np.ndenumerate(parts):
        if isinstance(part, PackedRagged):
            numbers = np.arange(count, count + part.values.size, dtype=F64)
            parts[index] = PackedRagged(part.nested_splits, numbers.reshape(part.values.shape))
            pieces.append(_flat(part))
            count += numbers.size
    origins = run([p.constant(parts), *operands[1:]], {**attrs, "Tvalues": F64})[-1]
    return [*results[:-1], p.gather(p.concat(pieces), p.convert(origins, I64))]


CARRIERS.update(TensorMapInsert=_insert, TensorMapLookup=_lookup, RaggedTensorToVariant=_pack)
CARRIERS.update(RaggedTensorFromVariant=_unpack, RaggedTensorToVariantGradient=_unpack)
