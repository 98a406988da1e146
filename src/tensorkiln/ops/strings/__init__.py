"""Ops on strings. They are host kernels over object arrays of `bytes`.

Their speed comes from leaving each loop to C: `arrays` goes between arrays and lists for `map` and `join`, and `spans`
lets NumPy work on many strings in one buffer. The other families' host kernels use both.
"""
