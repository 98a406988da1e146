"""Choose an activation's range from what calibration saw of it.

The histogram's bins are the leading bits of a float32: its sign, its exponent and five more. So they need no range
beforehand, one pass over the data fills them, and each is at most 3% of its values wide.
"""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from tensorkiln.quantization.grids import STEPS, ActivationRange

RangeMethod: TypeAlias = Literal["minmax", "percentile", "mse"]
DROPPED_BITS = 18
BINS = 1 << (32 - DROPPED_BITS)
_BITS_OF_INFINITY = 0x7F800000
_CLIPS_TRIED = 160  # on each side: five powers of two below the extreme


class Observation(NamedTuple):
    """What calibration saw of one tensor. The histogram, `counts`, is None unless a method needs it."""

    least: float
    greatest: float
    counts: np.ndarray | None


class _Side(NamedTuple):
    """The bins of one sign, by magnitude, up to the extreme. Zeros are left out, since every grid holds them."""

    starts: np.ndarray
    ends: np.ndarray
    counts: np.ndarray


def choose_range(seen: Observation, method: RangeMethod, percentile: float) -> ActivationRange:
    extremes = max(-seen.least, 0), max(seen.greatest, 0)
    if method != "minmax":
        assert seen.counts is not None
        positive, negative = np.split(seen.counts, 2)
        below, above = _side(negative, extremes[0]), _side(positive, extremes[1])
        if method == "mse":
            extremes = _least_squares(below, above)
        else:
            outliers = seen.counts.sum() * (1 - percentile / 100)
            extremes = _without(below, outliers), _without(above, outliers)
    return ActivationRange(-extremes[0], extremes[1])


@functools.cache
def _edges() -> np.ndarray:
    bits = np.arange(0, _BITS_OF_INFINITY + 1, 1 << DROPPED_BITS, dtype=np.uint32)
    return bits.view(np.float32).astype(np.float64)


def _side(counts: np.ndarray, extreme: float) -> _Side:
    edges = _edges()
    count = int(np.searchsorted(edges, extreme, "right"))
    return _Side(edges[1:count], np.minimum(edges[2 : count + 1], extreme), counts[1:count].astype(np.float64))


def _without(side: _Side, outliers: float) -> float:
    """The least end of a bin that leaves at most so many values beyond it. A side that has any values keeps some."""
    filled = np.flatnonzero(side.counts)
    if not filled.size:
        return 0
    beyond = side.counts.sum() - np.cumsum(side.counts[filled])
    is_rare = side.counts.sum() <= outliers
    return float(side.ends[filled[-1 if is_rare else np.argmax(beyond <= outliers)]])


def _least_squares(below: _Side, above: _Side) -> tuple[float, float]:
    """The magnitudes at which to clip each side, for the least squared error.

    Rounding errs by a twelfth of the step squared, and by at most the value; clipping errs by the distance.
    """
    lows, highs = (side.ends[-_CLIPS_TRIED:] if side.ends.size else np.zeros(1) for side in (below, above))
    clipping = _clipping_error(below, lows)[:, None] + _clipping_error(above, highs)
    rounding = ((lows[:, None] + highs) / STEPS) ** 2 / 12
    total = clipping + sum(_rounding_error(side, rounding) for side in (below, above))
    low, high = np.unravel_index(total.argmin(), total.shape)
    return float(lows[low]), float(highs[high])


def _clipping_error(side: _Side, clips: np.ndarray) -> np.ndarray:
    starts, ends, counts = (column[-_CLIPS_TRIED:] for column in side)
    middles = (starts + ends) / 2
    middles[-1:] = ends[-1:]  # a saturating activation piles its values up at the extreme
    return np.maximum(middles - clips[:, None], 0) ** 2 @ counts


def _rounding_error(side: _Side, each: np.ndarray) -> np.ndarray:
    squares = ((side.starts + side.ends) / 2) ** 2
    smaller = np.searchsorted(squares, each)
    counts, errors = (np.concatenate([[0], np.cumsum(column)]) for column in (side.counts, side.counts * squares))
    return errors[smaller] + (counts[-1] - counts[smaller]) * each
