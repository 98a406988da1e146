"""The graph of objects from which `tf.saved_model.load` rebuilds variables, tables, assets and signatures."""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping

import numpy as np

from tensorkiln import protos
from tensorkiln.formats.source import SignatureTensor
from tensorkiln.formats.tensorflow.writing.contents import Method
from tensorkiln.formats.tensorflow.writing.graph_def import serialize
from tensorkiln.formats.tensorflow.writing.names import Names, node_name
from tensorkiln.formats.tensorflow.writing.outlining import OutlinedFunctions
from tensorkiln.formats.tensorflow.writing.state import Closure, Shared
from tensorkiln.ir.attributes import SHARED_NAME
from tensorkiln.ir.dtypes import DType
from tensorkiln.ir.graph import Region, Value
from tensorkiln.ir.shapes import Shape, known_sizes
from tensorkiln.ops.core.builder import GraphBuilder
from tensorkiln.protos.tensors import encode_dtype, encode_shape

CHECKPOINT_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_PART_ENDINGS = {"dense": [""], "sparse": ["_indices", "_values", "_dense_shape"]}
_ROOT = 0


class ObjectGraph:
    """The root has `signatures`, an `initializer`, and a list for each kind of state, such as `variables`."""

    def __init__(self, proto: protos.Message, library: OutlinedFunctions) -> None:
        self._proto, self._library = proto, library
        self._numbers: dict[Shared, int] = {}
        self._keys: dict[int, str] = {}
        proto.nodes.add(**_user_object("_generic_user_object"))
        self._signatures = self._add(_ROOT, "signatures", **_user_object("signature_map"))
        self._lists = {
            kind: self._add(_ROOT, f"{kind}s", **_user_object("trackable_list_wrapper"))
            for kind in ("variable", "table", "asset", "constant")
        }

    def add_variable(self, variable: Shared, has_value: bool) -> str:
        """Add a variable, and give its key in the checkpoint."""
        attrs = variable.op.attrs
        dtype, shape = attrs["dtype"], encode_shape(attrs["shape"])
        name, trainable = node_name(attrs[SHARED_NAME]), dtype.kind in "fc"
        saved = {"dtype": encode_dtype(dtype), "shape": shape, "name": name, "trainable": trainable}
        place = self._append(variable, variable=saved)
        key = f"variables/{place}/.ATTRIBUTES/VARIABLE_VALUE"
        if has_value:
            self._keys[self._numbers[variable]] = key
        return key

    def add_table(self, table: Shared) -> None:
        self._append(table, resource={})
        self._add_creator(self._numbers[table], table.creator)

    def add_asset(self, asset: Shared, number: int) -> None:
        self._append(asset, asset={"asset_file_def_index": number})

    def add_constant(self, constant: Shared, node: str) -> None:
        self._append(constant, constant={"operation": node})

    def add_initializer(self, closure: Closure) -> None:
        """Have loading run `closure`. TensorFlow runs `_initialize` for each resource, so we add one for just that."""
        number = self._add(_ROOT, "initializer", resource={})
        creator = Region()
        creator.results = [GraphBuilder(creator).constant(0, np.int32)]
        self._add_creator(number, creator)
        self._add_function(number, "_initialize", closure, {}, {"none_value": {}})

    def add_signature(self, name: str, method: Method, closure: Closure) -> None:
        """Add a function with a keyword for each input tensor. TensorFlow passes them in the order of their names."""
        body, names = closure.body, Names(separator="_")
        fed = dict(zip(method.feeds, body.arguments, strict=False))
        inputs: dict[str, Value] = {}
        for key, tensor in _parts(method.signature.inputs).items():
            is_repeated = fed[tensor] in inputs.values()  # of several keys for one tensor, the first counts
            inputs[names.claim(_parameter(key))] = Value(fed[tensor].type) if is_repeated else fed[tensor]
        inputs = dict(sorted(inputs.items()))
        fetched = dict(zip(method.fetches, body.results, strict=True))
        outputs = {key: fetched[tensor] for key, tensor in sorted(_parts(method.signature.outputs).items())}
        declared = {key: info.shape for key, info in method.signature.outputs.items() if info.kind == "dense"}
        specs = {key: _spec(key, value.type.dtype, declared.get(key)) for key, value in outputs.items()}
        arguments = [*inputs.values(), *body.arguments[len(method.feeds) :]]
        function = Closure(Region(arguments, body.ops, list(outputs.values()), body.after), closure.bound)
        self._add_function(self._signatures, name, function, inputs, {"dict_value": {"fields": specs}})

    def for_checkpoint(self) -> np.ndarray:
        """The graph as a checkpoint stores it: the same objects, each variable with its key."""
        graph = protos.TrackableObjectGraph()
        for number, node in enumerate(self._proto.nodes):
            trackable = graph.nodes.add(children=node.children)
            if number in self._keys:
                key = self._keys[number]
                trackable.attributes.add(name="VARIABLE_VALUE", full_name=node.variable.name, checkpoint_key=key)
        return np.array(serialize(graph), object)

    def _add(self, parent: int, name: str, /, **kind: object) -> int:
        number = len(self._proto.nodes)
        self._proto.nodes.add(**kind)
        self._proto.nodes[parent].children.add(node_id=number, local_name=name)
        return number

    def _append(self, shared: Shared, /, **kind: object) -> int:
        """Add an object to the root's list for its kind, and give its place there."""
        parent = self._lists[shared.kind]
        place = len(self._proto.nodes[parent].children)
        self._numbers[shared] = self._add(parent, str(place), **kind)
        return place

    def _add_creator(self, resource: int, body: Region) -> None:
        result = _spec("handle", body.results[0].type.dtype, ())
        self._add_function(resource, "_create_resource", Closure(body, []), {}, result)

    def _add_function(
        self, parent: int, name: str, closure: Closure, inputs: dict[str, Value], outputs: protos.Message
    ) -> None:
        function = self._library.add(name.lstrip("_"), closure.body)
        specs = {key: _spec(key, value.type.dtype, known_sizes(value.type.shape)) for key, value in inputs.items()}
        arguments = {"tuple_value": {"values": [{"tuple_value": {}}, {"dict_value": {"fields": specs}}]}}
        self._proto.concrete_functions[function].CopyFrom(
            protos.SavedConcreteFunction(
                bound_inputs=[self._numbers[shared] for shared in closure.bound],
                canonicalized_input_signature=arguments,
                output_signature=outputs,
            )
        )
        bare = {"concrete_function_name": function, "argument_keywords": list(inputs)}
        positional = 1 if len(inputs) == 1 else 0  # as in TensorFlow's signatures
        self._add(parent, name, bare_concrete_function=bare | {"allowed_positional_arguments": positional})


def _user_object(identifier: str) -> dict[str, object]:
    return {"user_object": {"identifier": identifier, "version": {"producer": 1, "min_consumer": 1}}}


def _spec(name: str, dtype: DType, shape: Shape) -> protos.Message:
    spec = {"name": name, "shape": encode_shape(shape), "dtype": encode_dtype(dtype)}
    return protos.StructuredValue(tensor_spec_value=spec)


def _parts(ports: Mapping[str, SignatureTensor]) -> dict[str, str]:
    """Each tensor, under the name that TensorFlow gives it when it loads a signature with no object graph."""
    parts: dict[str, str] = {}
    for key, info in ports.items():
        endings = _PART_ENDINGS.get(info.kind) or [f"_component_{at}" for at in range(len(info.tensors))]
        parts |= {key + ending: tensor for ending, tensor in zip(endings, info.tensors, strict=True)}
    return parts


def _parameter(key: str) -> str:
    """The keyword for an input's key. TensorFlow maps a call's keywords likewise, so callers can use the key."""
    name = re.sub(r"\W", "_", key)
    name = name if name[:1].isalpha() else f"arg_{name}"
    return f"{name}_" if keyword.iskeyword(name) else name
