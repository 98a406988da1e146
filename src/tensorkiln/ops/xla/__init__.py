"""The ops that stand for single operations of XLA. TensorFlow compiles them with XLA wherever it meets them.

So XLA's rules hold here: an index out of range is clamped or skipped, and is no error. `dimensions` reads the
attributes that say what each axis is for, and `computations` the scalar functions that reductions, scatters and sorts
take.
"""
