"""Arithmetic, comparisons, reductions, matrix products and special functions. All are definitions over primitives.

`floats` and `complex_numbers` hold small formulas that other families use too. The special functions
(`bessel`, `gamma`, `integrals`) are computed in float64, from the series and fits of `approximation`.
"""
