"""Write the polynomials behind float32 exp, log, erf and erfc, fitted from those functions.

    python generate/fit_functions.py

They are stored because the last digits of a fit depend on the machine, and generated code must not.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

MODULE = Path(__file__).parents[1] / "src" / "tensorkiln" / "codegen" / "llvm" / "coefficients.py"
ERF_IS_ONE, ERFC_IS_ZERO = 3.9, 9.3


def nodes(low: float, high: float) -> np.ndarray:
    """Chebyshev's, at which a least-squares fit is close to minimax."""
    return (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(200) + 0.5) / 200)


def fit(function: Callable[[float], float], low: float, high: float, degree: int) -> list[float]:
    """The highest power comes first. Errors count in proportion to the argument, which multiplies them later."""
    points = nodes(low, high)
    return list(np.polyfit(points, [function(x) for x in points], degree, w=abs(points)))


def fit_ratio(
    function: Callable[[float], float], points: np.ndarray, above: int, below: int
) -> tuple[list[float], list[float]]:
    """For relative error. `P - f * Q` is linear in the coefficients, and is weighted by the last `f * Q` found."""
    values, scale = np.array([function(x) for x in points]), points.max()
    terms = np.hstack(
        [np.vander(points / scale, above + 1), -values[:, None] * np.vander(points / scale, below + 1)[:, :-1]]
    )
    denominator = np.ones(1)
    for _ in range(8):
        weights = 1 / (values * np.polyval(denominator, points / scale))
        solution = np.linalg.lstsq(terms * weights[:, None], values * weights, rcond=1e-15)[0]
        denominator = np.append(solution[above + 1 :], 1)
    first, second = (each / scale ** np.arange(len(each))[::-1] for each in (solution[: above + 1], denominator))
    return list(first), list(second)


def module() -> str:
    exp = fit(lambda r: (math.expm1(r) - r) / r**2, -0.35, 0.35, 4)
    log = fit(lambda f: (math.log1p(f) - f) / f**2, 0.5**0.5 - 1, 2**0.5 - 1, 7)
    erf = fit_ratio(lambda square: math.erf(square**0.5) / square**0.5, nodes(0, ERF_IS_ONE) ** 2, 5, 5)
    erfc = fit_ratio(lambda x: math.erfc(x) * math.exp(x * x), nodes(0, ERFC_IS_ZERO**0.5) ** 2, 4, 5)

    def shown(coefficients: list[float]) -> str:
        return f"({', '.join(str(np.float32(each)) for each in coefficients)})".replace("e-0", "e-")

    return f'''"""Written by generate/fit_functions.py. The highest power comes first."""

ERF_IS_ONE, ERFC_IS_ZERO = {ERF_IS_ONE}, {ERFC_IS_ZERO}  # in float32, from here on

# exp(r) = 1 + r + r * r * EXP(r)
EXP = {shown(exp)}

# log(1 + f) = f + f * f * LOG(f)
LOG = {shown(log)}

# erf(x) = x * ERF_ABOVE(x * x) / ERF_BELOW(x * x)
ERF_ABOVE = {shown(erf[0])}
ERF_BELOW = {shown(erf[1])}

# erfc(x) = exp(-x * x) * ERFC_ABOVE(x) / ERFC_BELOW(x)
ERFC_ABOVE = {shown(erfc[0])}
ERFC_BELOW = {shown(erfc[1])}
'''


if __name__ == "__main__":
    MODULE.write_text(module())
