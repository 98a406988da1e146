"""Write a SavedModel that both of TensorFlow's loaders read.

Each method is written twice over one copy of the state: as plain nodes, which sessions and servers run, and as a
function of the object graph, which `tf.saved_model.load` calls.
"""

from __future__ import annotations

import os
from collections.abc import Mapping

import numpy as np

from tensorkiln import protos
from tensorkiln.formats.location import SAVED_MODEL_NAMES
from tensorkiln.formats.source import SignatureTensor
from tensorkiln.formats.tensorflow.checkpoints.writer import Stored, write_bundle
from tensorkiln.formats.tensorflow.meta_graph import INIT_SIGNATURE
from tensorkiln.formats.tensorflow.writing.contents import Contents, Method
from tensorkiln.formats.tensorflow.writing.graph_def import GraphWriter, serialize
from tensorkiln.formats.tensorflow.writing.names import Names
from tensorkiln.formats.tensorflow.writing.object_graph import CHECKPOINT_KEY, ObjectGraph
from tensorkiln.formats.tensorflow.writing.spelling import respell
from tensorkiln.formats.tensorflow.writing.state import Closure, Shared, SharedState
from tensorkiln.ir.attributes import SHARED_NAME
from tensorkiln.ir.dtypes import STRING
from tensorkiln.ir.graph import Value
from tensorkiln.protos.tensors import encode_dtype, encode_shape, encode_tensor
from tensorkiln.storage.destinations import Destination, FolderKind

SAVED_MODEL = FolderKind("SavedModel", SAVED_MODEL_NAMES)


def write_saved_model(contents: Contents, place: Destination) -> int:
    """Write the folder, and give its size in bytes."""
    with place.folder(SAVED_MODEL) as folder:
        builder = _SavedModelBuilder(contents)
        (folder / "saved_model.pb").write_bytes(serialize(builder.model))
        for name in ("variables", "assets"):
            (folder / name).mkdir()
        write_bundle(folder / "variables" / "variables", builder.tensors)
        for name, content in builder.files.items():
            (folder / "assets" / name).write_bytes(content)
        return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


class _SavedModelBuilder:
    """Builds what the folder will hold: `model`, the checkpoint's `tensors`, and the assets' `files`."""

    def __init__(self, contents: Contents) -> None:
        self.model = protos.SavedModel(saved_model_schema_version=1)
        self.tensors: dict[str, Stored] = {}
        self.files: dict[str, bytes] = {}
        self._contents = contents
        self._meta = self.model.meta_graphs.add(meta_info_def={"tags": contents.tags, "stripped_default_attrs": True})
        self._writer = GraphWriter(self._meta.graph_def, contents.methods.values())
        self._objects = ObjectGraph(self._meta.object_graph_def, self._writer.library)
        self._nodes: dict[Shared, str] = {}
        self._saved: dict[str, Shared] = {}  # by key

        for function in contents.functions.values():
            self._writer.library.add_called(function)
        state, closures = SharedState(contents), {}
        for name, method in contents.methods.items():
            function = respell(method.function)
            closures[name] = state.separate(function)
            self._writer.library.outline(function)
        initializer = state.initializer()
        self._add_state(state)
        self._add_initializer(initializer, {each for closure in closures.values() for each in closure.bound})
        for name, method in contents.methods.items():
            self._add_method(name, method, closures[name])
        self.tensors[CHECKPOINT_KEY] = Stored(STRING, self._objects.for_checkpoint())
        self._add_saver()
        self._writer.finish()

    def _add_state(self, state: SharedState) -> None:
        file_names = Names()
        for shared in state.shared.values():
            if shared.kind == "asset":
                self._add_asset(shared, file_names)
                continue
            if shared.kind == "variable":
                self._add_variable(shared)
            (self._nodes[shared],), _ = self._writer.region(shared.creator, [])
            if shared.kind == "table":
                self._objects.add_table(shared)
            elif shared.kind == "constant":
                self._objects.add_constant(shared, self._nodes[shared])

    def _add_variable(self, variable: Shared) -> None:
        attrs = variable.op.attrs
        value = self._contents.variables.get(attrs[SHARED_NAME])
        key = self._objects.add_variable(variable, value is not None)
        if value is not None:
            self.tensors[key], self._saved[key] = Stored(attrs["dtype"], value), variable

    def _add_asset(self, asset: Shared, file_names: Names) -> None:
        path = asset.op.attrs["value"].item()
        name = file_names.claim(os.path.basename(os.fsdecode(path)))
        self.files[name] = self._contents.assets[path]
        self._nodes[asset] = self._writer.constant("asset_path", np.array(os.fsencode(name), STRING))
        self._objects.add_asset(asset, len(self._meta.asset_file_def))
        self._meta.asset_file_def.add(tensor_info={"name": f"{self._nodes[asset]}:0"}, filename=name)

    def _add_initializer(self, initializer: Closure, needed_later: set[Shared]) -> None:
        """A session is told the paths of assets only while it initialises, so it keeps those that methods need."""
        writer = self._writer
        _, effects = writer.region(initializer.body, [self._nodes[shared] for shared in initializer.bound])
        if effects:
            self._objects.add_initializer(initializer)
        for asset, path in list(self._nodes.items()):
            if asset.kind == "asset" and asset in needed_later:
                name = writer.names.claim(f"{path}/kept")
                handle = writer.node(name, "VarHandleOp", dtype=STRING, shape=(), shared_name=name)
                effects.append(writer.effect(f"{name}/assign", "AssignVariableOp", [*handle, path], dtype=STRING))
                (self._nodes[asset],) = writer.add(f"{name}/read", "ReadVariableOp", handle, dtype=STRING)
        if effects:
            init_op = self._group("initialize", effects)
            self._meta.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE].name = init_op

    def _add_method(self, name: str, method: Method, closure: Closure) -> None:
        feeds, fetches = self._writer.method(method, closure.body, [self._nodes[shared] for shared in closure.bound])
        proto, signature = self._meta.signature_def[name], method.signature
        proto.method_name = signature.method
        fed = dict(zip(method.feeds, zip(feeds, closure.body.arguments, strict=False), strict=True))
        fetched = dict(zip(method.fetches, zip(fetches, closure.body.results, strict=True), strict=True))
        for key, info in signature.inputs.items():
            _describe(proto.inputs[key], info, fed)
        for key, info in signature.outputs.items():
            _describe(proto.outputs[key], info, fetched)
        for key, value in signature.defaults.items():
            proto.defaults[key].CopyFrom(encode_tensor(value))
        self._objects.add_signature(name, method, closure)

    def _add_saver(self) -> None:
        """The ops with which a session restores and saves the variables."""
        if not self._saved:
            return
        writer, handles = self._writer, [self._nodes[variable] for variable in self._saved.values()]
        types = tuple(self.tensors[key].dtype for key in self._saved)
        (prefix,) = writer.add("save/filename", "Placeholder", dtype=STRING, shape=())
        keys = writer.constant("save/keys", np.array([key.encode() for key in self._saved], STRING))
        slices = writer.constant("save/slices", np.full(len(handles), b"", STRING))
        restored = writer.add("save/restore", "RestoreV2", [prefix, keys, slices], dtypes=types)
        values, assignments = [], []
        for handle, old, dtype in zip(handles, restored, types, strict=True):
            values += writer.add(f"save/read/{handle}", "ReadVariableOp", [handle], dtype=dtype)
            assignments.append(writer.effect(f"save/assign/{handle}", "AssignVariableOp", [handle, old], dtype=dtype))
        saving = writer.effect("save/save", "SaveV2", [prefix, keys, slices, *values], dtypes=types)
        (saved,) = writer.add("save/saved", "Identity", [prefix, f"^{saving}"], T=STRING)
        saver = self._meta.saver_def
        saver.filename_tensor_name, saver.save_tensor_name = f"{prefix}:0", f"{saved}:0"
        saver.restore_op_name, saver.version = self._group("save/restore_all", assignments), saver.V2

    def _group(self, wanted: str, nodes: list[str]) -> str:
        return self._writer.effect(wanted, "NoOp", [f"^{node}" for node in nodes])


def _describe(proto: protos.Message, info: SignatureTensor, written: Mapping[str, tuple[str, Value]]) -> None:
    """Fill in a signature's TensorInfo. `written` has the new name and the value of each tensor."""
    names = [written[tensor][0] for tensor in info.tensors]
    if info.kind == "dense":
        (proto.name,) = names
    elif info.kind == "sparse":
        sparse = proto.coo_sparse
        sparse.indices_tensor_name, sparse.values_tensor_name, sparse.dense_shape_tensor_name = names
    else:
        for tensor in info.tensors:
            _describe(proto.composite_tensor.components.add(), SignatureTensor((tensor,), None, None), written)
    if info.kind != "composite":
        _, values = written[info.tensors[1 if info.kind == "sparse" else 0]]
        proto.dtype = encode_dtype(values.type.dtype)
    proto.tensor_shape.CopyFrom(encode_shape(info.shape))
