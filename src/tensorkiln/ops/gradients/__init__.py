"""Reverse-mode differentiation.

A `tape` is an interpreter that notes `steps` while another one runs the primitives; `control` does so for traced loops
and branches. Each primitive has a rule (`rules`, `primitive_rules`, `windows`), so most ops need none. `calling`
applies those of the ops that do (`op_rules`, `host_rules`, `containers`). Graph IR asks for a gradient
through `graph_ops`.
"""
