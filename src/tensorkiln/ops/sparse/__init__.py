"""Sparse and ragged tensors, sets, and edit distance.

The ops in `dense` and `lookups`, which embedding lookups need, are definitions over primitives. The others sort or
merge entries, and are host kernels: over `coordinates.Sparse` for sparse tensors, and over row splits in `ragged` and
`variants`.
"""
