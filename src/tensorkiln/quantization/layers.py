"""Find a model's layers: each op with weights, with its bias and activation."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from tensorkiln.formats.tensorflow.writing.contents import Contents, Method, constant_of
from tensorkiln.formats.tensorflow.writing.names import identifier
from tensorkiln.ir.graph import Location, Op, Value, walk
from tensorkiln.passes.graph.pipeline import simplify_graph
from tensorkiln.quantization.affine import fold_affine
from tensorkiln.quantization.constants import read_only_variables, with_constant_weights
from tensorkiln.quantization.flow import VIEWS, Flow, value_keys
from tensorkiln.quantization.grids import Quantized, round_weights, weight_steps
from tensorkiln.quantization.products import LayerLayout, layout_of

LayerMode: TypeAlias = Literal["static", "dynamic", "weights", "float"]
_TRAINED_ROUNDING = ("FakeQuant", "QuantizeAndDequantize")


class LayerWeights:
    """A weight array, which any number of layers may use in one layout. It is rounded only once."""

    def __init__(self, values: np.ndarray, shared: tuple[int, ...], may_be_rounded: bool) -> None:
        self.values, self._shared, self._may_be_rounded = values, shared, may_be_rounded

    @functools.cached_property
    def quantized(self) -> Quantized:
        return round_weights(self.values, weight_steps(self.values, self._shared, self._may_be_rounded))


@dataclass(eq=False)
class Layer:
    """An op with weights. Signatures that compute the same thing share a layer, which is lifted as `function`."""

    location: Location
    function: str
    weights: LayerWeights
    layout: LayerLayout

    @property
    def op(self) -> str:
        return self.location.op


class LayerSite(NamedTuple):
    """Where a layer is in one graph. `bias` is the op that adds a constant for each channel."""

    layer: Layer
    op: Op
    bias: Op | None
    activation: list[Op]

    @property
    def input(self) -> Value | None:
        at = self.layer.layout.input_at
        return None if at is None else self.op.operands[at]

    @property
    def ops(self) -> list[Op]:
        return [self.op, *filter(None, [self.bias]), *self.activation]


class FoldedGraph:
    """A signature with its weights folded. It is never changed: each rewrite works on a copy."""

    def __init__(self, name: str, method: Method, variables: dict[str, np.ndarray]) -> None:
        self.name, self.method = name, method
        function = with_constant_weights(method.function, variables)
        fold_affine(function)
        self.function = simplify_graph(function)
        self.flow = Flow(self.function)
        inputs = method.signature.inputs.items()
        labels = {tensor: f"{key}/{at}" for key, info in inputs for at, tensor in enumerate(info.tensors)}
        self.keys = value_keys(self.function, [labels[tensor] for tensor in method.feeds])
        self.sites: list[LayerSite] = []


def is_trained_rounding(op: Op) -> bool:
    return op.name.startswith(_TRAINED_ROUNDING)


def find_layers(contents: Contents) -> tuple[list[FoldedGraph], list[Layer]]:
    variables = read_only_variables(contents)
    graphs = [FoldedGraph(name, method, variables) for name, method in contents.methods.items()]
    ops = (op for method in contents.methods.values() for op in walk(method.function.body))
    is_trained = any(map(is_trained_rounding, ops))
    layers: dict[bytes, Layer] = {}
    arrays: dict[tuple[bytes, tuple[int, ...]], LayerWeights] = {}
    for graph in graphs:
        for op in walk(graph.function.body):
            if (layout := layout_of(op)) is None:
                continue
            bias = _bias_of(op, layout, graph.flow)
            activation = [] if layout.input_at is None else graph.flow.activation(bias or op)
            key = graph.keys[(bias or op).results[0]]
            if key not in layers:
                operand = op.operands[layout.weights_at]
                assert operand.op is not None
                weights = LayerWeights(operand.op.attrs["value"], layout.shared, is_trained)
                weights = arrays.setdefault((graph.keys[operand], layout.shared), weights)
                name = _function_name(op, bias, activation, len(layers) + 1)
                location = (op.location or Location(op.name, op.name))._replace(op=op.name)
                layers[key] = Layer(location, name, weights, layout)
            graph.sites.append(LayerSite(layers[key], op, bias, activation))
    return graphs, list(layers.values())


def _bias_of(op: Op, layout: LayerLayout, flow: Flow) -> Op | None:
    """The op that adds a bias to a product. `fold_affine` leaves it as a `BiasAdd` or an `AddV2`."""
    user = flow.only_user(op.results[0])
    if layout.channels is None or user is None or user.name not in ("BiasAdd", "AddV2"):
        return None
    bias, shape = constant_of(user.operands[1]), layout.channels.shape
    if user.name == "BiasAdd":
        is_last_axis = user.attrs["data_format"] == "NHWC" and shape[-1:] == (layout.channels.size,)
        shape = shape[-1:] if is_last_axis else ()
    return user if bias is not None and bias.shape == shape and np.isfinite(bias).all() else None


def _function_name(op: Op, bias: Op | None, activation: Iterable[Op], number: int) -> str:
    steps = [each.name for each in activation if each.name not in VIEWS]
    parts = [*(["bias"] if bias else []), *(["activation"] if len(steps) > 1 else steps)]
    extras = f" with {' and '.join(parts)}" if parts else ""
    return identifier(f"quantized {op.name}{extras} {number}")
