"""When the arithmetic of a product with constant weights may be regrouped, as by merging a bias with a later shift.

Regrouping adds rounding errors in proportion to the largest term. Among ordinary weights they hide in the errors that
any order of the sum has. They show where the sum was exact and its terms cancel: with `W` the identity and `x` a time
in seconds, `(x @ W - 1.7e9) / 3600` is exact to the last bit, while `x @ (W / 3600) - 1.7e9 / 3600` is minutes off.

Weights are given as `[depth, outputs]`, and scales and biases with a number for each output, or one for all.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tensorkiln.ir.dtypes import F64

_SAMPLE_ROWS = 64
_MOST_FEW_MAGNITUDES = 8
_MOST_GRID_STEPS = 1 << 12
_LEAST_SCALE, _GREATEST_SCALE = 1e-12, 1e12
_LARGEST_LIKELY_INPUT = 256  # a bias that only larger inputs could cancel is an offset, such as an epoch


def has_structure(weights: np.ndarray) -> bool:
    """Whether some output is a count, a mean, a stencil or the like, whose plain sum is often exact."""
    return has_few_values(weights) or _holds_for_any(weights, lambda part, _: _lies_on_grid(part))


def has_few_values(weights: np.ndarray) -> bool:
    """Whether some output repeats a few magnitudes, at whatever scale."""
    most = min(_MOST_FEW_MAGNITUDES, len(weights) // 2)
    return _holds_for_any(weights, lambda part, _: _count_magnitudes(part) <= most)


def is_small_bias(weights: np.ndarray, bias: np.ndarray) -> bool:
    """Whether a bias is of the order of the sum that it is added to."""
    least_weight = np.broadcast_to(np.abs(bias).ravel() / _LARGEST_LIKELY_INPUT, weights.shape[1])
    return not _holds_for_any(weights, lambda part, outputs: part.sum(0) < least_weight[outputs])


def can_move_bias(weights: np.ndarray, bias: np.ndarray) -> bool:
    """Whether a later scale or shift may be applied to the bias alone, rather than to its sum with the product."""
    return not bias.any() or (is_small_bias(weights, bias) and not has_structure(weights))


def can_scale(weights: np.ndarray, scale: np.ndarray) -> bool:
    """Whether the weights may take a scale that follows their product. A power of two rounds nothing.

    A sum that overflowed may then stay finite, so only the quantiser and the TFLite writer do this.
    """
    magnitudes = np.abs(scale).ravel()
    if not np.all((magnitudes > _LEAST_SCALE) & (magnitudes < _GREATEST_SCALE)):
        return False
    try:
        with np.errstate(over="raise", under="raise"):
            np.multiply(weights, magnitudes, dtype=weights.dtype)
    except FloatingPointError:
        return False
    return bool(np.all(np.frexp(magnitudes)[0] == 0.5)) or not has_structure(weights)


def _holds_for_any(weights: np.ndarray, test: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> bool:
    """Whether `test` holds for an output that has any weight. It takes some outputs' magnitudes, and their numbers.

    What it says of an output it must say of any part too, since the first rows alone clear nearly all outputs.
    """
    outputs = np.arange(weights.shape[1])
    with np.errstate(all="ignore"):
        for rows in (weights[:_SAMPLE_ROWS], weights):
            outputs = outputs[test(np.abs(rows[:, outputs], dtype=F64), outputs)]
    return bool(weights[:, outputs].any())


def _count_magnitudes(magnitudes: np.ndarray) -> np.ndarray:
    """How many different ones each output has, zero aside."""
    return np.count_nonzero(np.diff(np.sort(magnitudes, 0), axis=0, prepend=0), 0)


def _lies_on_grid(magnitudes: np.ndarray) -> np.ndarray:
    """Whether each output has only whole numbers, or only small ones times a power of two."""
    _, exponents = np.frexp(magnitudes.max(0, initial=0) / _MOST_GRID_STEPS)
    multiples = np.ldexp(magnitudes, -np.minimum(exponents, 0))
    return np.all(multiples == np.round(multiples), 0)
