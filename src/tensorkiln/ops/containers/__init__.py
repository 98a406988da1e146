"""Lists, TensorArrays, stacks, maps and optionals: the values of variant and short-lived resource tensors."""
