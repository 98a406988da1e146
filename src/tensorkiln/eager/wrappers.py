"""A Python function for an op, from its signature. `generate/write_stubs.py` writes their declarations for editors."""

from __future__ import annotations

import inspect
import keyword

import numpy as np

from tensorkiln.eager.operations import apply
from tensorkiln.eager.structures import Nest, NestFunction
from tensorkiln.eager.tensors import misuse
from tensorkiln.ir import dtypes
from tensorkiln.ops.core.signatures import OpPort, OpSignature

# Where TensorFlow's Python keywords differ from its registry's names.
_REDUCTIONS = ("All", "Any", "EuclideanNorm", "Max", "Mean", "Min", "Prod", "Sum")
_KEYWORDS = {
    **{(op, "reduction_indices"): "axis" for op in _REDUCTIONS},
    ("ExpandDims", "dim"): "axis",
    ("Select", "t"): "x",
    ("Select", "e"): "y",
    ("Split", "split_dim"): "axis",
    ("SplitV", "split_dim"): "axis",
    ("Squeeze", "squeeze_dims"): "axis",
    ("Where", "input"): "condition",
}


def python_name(name: str, op: str = "") -> str:
    return _KEYWORDS.get((op, name), f"{name}_" if keyword.iskeyword(name) else name)


def free_attributes(signature: OpSignature) -> list[str]:
    """Those that do not follow from the inputs."""
    implied = {name for port in signature.inputs for name in (port.type, port.count_attr)}
    return [name for name in signature.attrs if name not in implied]


def plain_default(value: object) -> object:
    """An attribute's default as a user would write it."""
    if isinstance(value, np.dtype):
        return dtypes.NAMES[value]
    if isinstance(value, np.ndarray):
        return value.tolist()
    return tuple(map(plain_default, value)) if type(value) is tuple else value


def summary(signature: OpSignature) -> str:
    """The types of the inputs and outputs, which show what must agree."""

    def shown(port: OpPort) -> str:
        count = f"{port.count_attr} x " if port.count_attr else "*" if port.is_type_list else ""
        return f"{port.name}: {count}{port.type}"

    inputs, outputs = (", ".join(map(shown, ports)) for ports in (signature.inputs, signature.outputs))
    return f"({inputs}) -> ({outputs})." + (" It has state." if signature.stateful else "")


def wrap(signature: OpSignature) -> NestFunction:
    op, inputs = signature.name, [python_name(port.name, signature.name) for port in signature.inputs]
    attributes = {python_name(name, op): name for name in free_attributes(signature)}
    renamed = {name: attr for name, attr in attributes.items() if name != attr}
    optional = {name for name, attr in attributes.items() if attr in signature.defaults}

    def wrapper(*args: object, **kwargs: object) -> Nest:
        if args:
            raise misuse(f"{op} takes its arguments by keyword: {', '.join([*inputs, *attributes])}")
        try:
            values = list(map(kwargs.pop, inputs))
        except KeyError as missing:
            raise misuse(f"{op} needs the input {missing}; its inputs are {', '.join(inputs)}") from None
        if kwargs:
            if "name" not in attributes:
                kwargs.pop("name", None)
            # As in TensorFlow, None asks for an attribute's default.
            kwargs = {renamed.get(key, key): x for key, x in kwargs.items() if x is not None or key not in optional}
        return apply(op, *values, **kwargs)

    required = inspect.Parameter.empty
    defaults: dict[str, object] = dict.fromkeys(inputs, required)
    defaults |= {name: plain_default(signature.defaults.get(attr, required)) for name, attr in attributes.items()}
    parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=x) for name, x in defaults.items()]
    vars(wrapper)["__signature__"] = inspect.Signature(parameters)
    wrapper.__name__ = wrapper.__qualname__ = op
    wrapper.__module__, wrapper.__doc__ = "tensorkiln.raw_ops", summary(signature)
    return wrapper
