"""Ops that create, reshape, cut, join, index, count and search dense tensors. All are definitions over primitives.

`operands` reads and checks the small inputs that describe a result, such as shapes and paddings, and every family uses
it. `scatters` and `gathers` handle indices that come from data; `selection`, `searching`, `segments` and `counting`
build on those two. Each other file holds one group of ops.
"""
