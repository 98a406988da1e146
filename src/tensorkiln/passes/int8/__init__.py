"""Makes a quantised graph, which spells its integers as floats, compute on 8-bit codes. `pipeline` lists the passes.

`codes` follows which float tensors are codes times a scale, and `requantize` rounds a result to codes again.
`magnitudes` finds the tensors that cannot hold a NaN, for which no code stands.
"""
