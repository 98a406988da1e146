"""Lists, TensorArrays, stacks, maps and optionals: the values of variant and short-lived resource tensors.

A container is a Python object that holds tensors, so its ops become primitives on those and it leaves no trace in
native code. `forms` carries one through control flow, and `boxing` into a tensor. A list (`lists`) is `packed` into one
tensor while tracing, and `loose` on the host. `list_ops` and `tensor_arrays` define the ops on both.
"""
