"""The ops of `tf.data` that a signature can hold: datasets, and the iterators and reductions that consume them.

A dataset is a step function over positions (`core`), so a loop over one can be compiled. `sources`, `transforms` and
`batches` build such steps. The datasets of `on_host` cannot be traced, and are written as Python `generators`.
"""
