"""Transformations from IR to IR, one pass a file. In each subpackage, only `pipeline` knows their order.

`graph/` prepares TensorFlow's ops, and gathers them into clusters. `primitive/` optimises the primitives that a cluster
is traced to, and `int8/` makes quantised ones work on integers. `rules` and `dead_code` serve every pass on primitives.
"""
