"""Find what a graph's restore op would do, without running it.

TensorFlow 1 and 2 both write a RestoreV2 whose outputs are assigned to variables or imported into tables, directly or
inside calls. Following that graph gives the checkpoint key of each, whatever the scheme of names.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tensorkiln import errors, protos
from tensorkiln.formats.tensorflow.checkpoints.reader import WHOLE_AXIS, Extent
from tensorkiln.formats.tensorflow.importing.control_ops import FRAME_OPS
from tensorkiln.formats.tensorflow.importing.linking import GraphFile, GraphLinker, split_name
from tensorkiln.formats.tensorflow.importing.nodes import VARIABLES, NodeBlock, TfNode, check_nesting, sort_nodes
from tensorkiln.formats.tensorflow.meta_graph import read_variables
from tensorkiln.ir.attributes import SHARED_NAME
from tensorkiln.ir.dtypes import STRING

_CALLS = ("StatefulPartitionedCall", "PartitionedCall")
_ASSIGNMENTS = ("Assign", "AssignVariableOp")
_SLICE_RESTORES = ("RestoreV2", "RestoreSlice")
_TABLE_IMPORTS = ("LookupTableImport", "LookupTableImportV2")
# A saved value is brought to its variable's shape and type in any case.
_TRANSPARENT = ("Identity", "Reshape", "Cast")
_MAX_CALLS = 100_000


class SavedTensor(NamedTuple):
    """Where a value is in the checkpoint."""

    key: str
    extents: tuple[Extent, ...] | None = None  # for one partition of a variable


class SavedTable(NamedTuple):
    table: TfNode  # what creates it
    loader: TfNode  # what imports its entries
    keys: SavedTensor
    values: SavedTensor


@dataclass
class Restored:
    variables: dict[str, SavedTensor] = field(default_factory=dict)  # by shared name
    tables: list[SavedTable] = field(default_factory=list)


_Origin = TfNode | SavedTensor | None  # a node stands for its first output


def find_restored(file: GraphFile, meta: protos.Message) -> Restored:
    restore_op, _ = split_name(meta.saver_def.restore_op_name)
    if restore_op not in file.nodes:
        return _default_saver(file, meta)
    walk = _Walk(file)
    walk.block(GraphLinker(file).block([], [restore_op]), [], 0)
    return walk.restored


class _Walk:
    """Follows the restore op's nodes in order, and notes for each output where its value comes from."""

    def __init__(self, file: GraphFile) -> None:
        self.file = file
        self.restored = Restored()
        self.calls = 0

    def block(self, block: NodeBlock, arguments: list[_Origin], depth: int) -> list[_Origin]:
        origins: dict[TfNode, list[_Origin]] = {block.parameters: arguments}

        def origin(node: TfNode, index: int) -> _Origin:
            return origins[node][index] if index < len(origins.get(node, ())) else None

        for node in sort_nodes(node for node in block.nodes if node.op not in FRAME_OPS):
            origins[node] = self._node(node, [origin(*tensor) for tensor in node.inputs], depth)
        return [origin(*tensor) for tensor in block.results]

    def _node(self, node: TfNode, inputs: list[_Origin], depth: int) -> list[_Origin]:
        match inputs:
            case _ if node.op in _CALLS and "f" in node.attrs:
                self.calls += 1
                check_nesting(depth, node)
                if self.calls > _MAX_CALLS:
                    raise node.error("restoring takes too many calls", errors.ResourceExhaustedError)
                return self.block(self.file.instance(node.attrs["f"], node).link(), inputs, depth + 1)
            case [first, *_] if node.op in _TRANSPARENT:
                return [first]
            case [_, TfNode(op="Const") as keys, TfNode(op="Const") as slices] if node.op in _SLICE_RESTORES:
                return _saved_slices(node, keys, slices)
            case [_, TfNode(op="Const") as keys, *_] if node.op == "Restore":
                return [SavedTensor(key) for key in _strings(keys)]
            case [TfNode() as variable, SavedTensor() as saved] if node.op in _ASSIGNMENTS and variable.op in VARIABLES:
                self.restored.variables[variable.attrs[SHARED_NAME]] = saved
                return [variable]
            case [TfNode() as table, SavedTensor() as keys, SavedTensor() as values] if node.op in _TABLE_IMPORTS:
                self.restored.tables.append(SavedTable(table, node, keys, values))
        return [node]


def _strings(constant: TfNode) -> list[str]:
    value = constant.attrs.get("value")
    if value is None or value.dtype != STRING:
        raise constant.error("it must hold strings")
    return [item.decode(errors="surrogateescape") for item in value.flat]


def _saved_slices(node: TfNode, keys: TfNode, slices: TfNode) -> list[_Origin]:
    pairs = zip(_strings(keys), _strings(slices), strict=False)
    try:
        return [SavedTensor(key, parse_slice(text)) for key, text in pairs]
    except errors.InvalidArgumentError as problem:
        raise node.error(str(problem)) from None


def parse_slice(text: str) -> tuple[Extent, ...] | None:
    """The extents in a RestoreV2's `shape_and_slices`: `10 4 0,5:-` is the first five rows of a 10 x 4 tensor."""
    if not text:
        return None
    extents = []
    for axis in text.rpartition(" ")[2].split(":"):
        match = re.fullmatch(r"-|(\d{1,18}),(\d{1,18})", axis)
        if not match:
            raise errors.InvalidArgumentError(f"'{text}' is not a slice")
        extents.append((int(match[1]), int(match[2])) if match[1] else WHOLE_AXIS)
    return tuple(extents)


def _default_saver(file: GraphFile, meta: protos.Message) -> Restored:
    """With no saver, TensorFlow makes one for the global variables, whose keys are their names."""
    restored = Restored()
    for variable in read_variables(meta, "variables"):
        name, _ = split_name(variable.variable_name)
        if name in file.nodes and (node := file.node(name)).op in VARIABLES:
            part = variable.save_slice_info_def
            extents = tuple(zip(part.var_offset, part.var_shape, strict=False))
            restored.variables[node.attrs[SHARED_NAME]] = SavedTensor(part.full_name or name, extents or None)
    return restored
