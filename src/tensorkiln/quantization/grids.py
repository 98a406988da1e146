"""The levels to which weights, biases and activations are rounded."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorkiln.ir.dtypes import F32, F64

WEIGHT_LIMIT = 127
STEPS = 255  # between an activation's least and greatest level
_BIAS_LIMIT = 2**30  # leaves half of an int32 for the sum of products
# Their product is a normal float32, as the step of a bias must be.
_LEAST_WEIGHT_STEP, _LEAST_ACTIVATION_STEP = 1e-20, 1e-15
_OFF_GRID = 0.02  # of a step: more than rounding to float32 explains


class ActivationRange(NamedTuple):
    """The least and the greatest value that an int8 activation can hold. Zero lies between them."""

    low: float
    high: float

    def union(self, other: ActivationRange) -> ActivationRange:
        return ActivationRange(min(self.low, other.low), max(self.high, other.high))

    def nudged(self) -> ActivationRange:
        """Shifted so that zero is a level, as FakeQuant would shift it. A range of zero alone becomes [0, 1]."""
        step = max((self.high - self.low or 1) / STEPS, _LEAST_ACTIVATION_STEP)
        zero = round(-self.low / step)
        return ActivationRange(float(np.float32(-zero * step)), float(np.float32((STEPS - zero) * step)))

    @property
    def step(self) -> np.float32:
        return (np.float32(self.high) - np.float32(self.low)) / np.float32(STEPS)


class Quantized(NamedTuple):
    """Integers, and the float32 steps that broadcast against them."""

    levels: np.ndarray
    steps: np.ndarray

    def values(self) -> np.ndarray:
        return self.levels.astype(F32) * self.steps


def weight_steps(weights: np.ndarray, shared: tuple[int, ...], may_be_rounded: bool) -> np.ndarray:
    """The step of each channel: one that takes its largest weight to 127, unless training has rounded it already."""
    steps = np.abs(weights).max(shared, keepdims=True) / np.float32(WEIGHT_LIMIT)
    if may_be_rounded:
        steps = _trained_steps(weights, shared, steps)
    # Any step suits a channel of zeros, but its bias needs one that is as fine as the others'.
    steps = np.where(steps > 0, steps, steps.max() or 1 / WEIGHT_LIMIT)
    return np.maximum(steps, _LEAST_WEIGHT_STEP).astype(F32)


def _trained_steps(weights: np.ndarray, shared: tuple[int, ...], steps: np.ndarray) -> np.ndarray:
    """The steps, replaced for each channel whose weights already lie on a grid by the finest such grid."""
    rows = np.abs(np.moveaxis(weights, shared, range(-len(shared), 0))).reshape(steps.size, -1)
    found, largest = steps.ravel().copy(), rows.max(1)
    undecided = np.flatnonzero(largest > 0)
    for count in range(WEIGHT_LIMIT, 0, -1):  # the level of the largest weight
        levels = rows[undecided] * (count / largest[undecided, None])
        on_grid = np.abs(levels - np.rint(levels)).max(1) < _OFF_GRID
        found[undecided[on_grid]] = largest[undecided[on_grid]] / count
        undecided = undecided[~on_grid]
    return found.reshape(steps.shape)


def steps_for_bias(steps: np.ndarray, bias: np.ndarray, input_step: np.float32) -> np.ndarray:
    """The weights' steps, widened where the bias would not fit int32. `bias` has their shape."""
    return np.maximum(steps, np.abs(bias.astype(F64)) / (float(input_step) * _BIAS_LIMIT)).astype(F32)


def round_weights(weights: np.ndarray, steps: np.ndarray) -> Quantized:
    levels = np.rint(weights / steps).clip(-WEIGHT_LIMIT, WEIGHT_LIMIT)
    return Quantized(levels.astype(np.int8, order="C"), steps)


def round_bias(bias: np.ndarray, steps: np.ndarray) -> Quantized:
    return Quantized(np.rint(bias.astype(F64) / steps).astype(np.int32), steps)
