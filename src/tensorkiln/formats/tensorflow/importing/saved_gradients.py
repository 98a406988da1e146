"""The gradients that `tf.custom_gradient` leaves in a SavedModel.

The forward pass ends in an `IdentityN` of the results and the inputs, whose `_gradient_op_type` names the gradient's
function. That takes a cotangent for each of those tensors, and then whatever it captured from the forward pass.
"""

from __future__ import annotations

from typing import NamedTuple

from tensorkiln import protos


class SavedGradient(NamedTuple):
    """The function that computes one custom gradient.

    `captures` has a function and a tensor's name for each capture; both are empty for anything but a tensor. `targets`
    are the positions, among the node's inputs, of those that the function gives gradients for.
    """

    function: str
    captures: list[tuple[str, str]]
    targets: list[int]


def read_saved_gradients(library: protos.Message, objects: protos.Message) -> dict[str, SavedGradient]:
    """The saved gradients, by the op type under which each is registered."""
    found = {}
    for registered in library.registered_gradients:
        if registered.gradient_func not in objects.concrete_functions:
            continue
        function = objects.concrete_functions[registered.gradient_func]
        if all(0 <= number < len(objects.nodes) for number in function.bound_inputs):
            tensors = [objects.nodes[number].captured_tensor for number in function.bound_inputs]
            results = function.output_signature.list_value.values
            found[registered.registered_op_type] = SavedGradient(
                registered.gradient_func,
                [(tensor.concrete_function, tensor.name) for tensor in tensors],
                [at for at, result in enumerate(results) if result.HasField("tensor_spec_value")],
            )
    return found
