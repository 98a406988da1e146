"""What an export holds, as plain data, and a few questions about its ops. Every writer takes a `Contents`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tensorkiln import errors
from tensorkiln.formats.source import SignatureInfo
from tensorkiln.ir.dtypes import RESOURCE, STRING
from tensorkiln.ir.graph import Attrs, Function, Op, Region, TensorType, Value
from tensorkiln.ops.core.builder import GraphBuilder
from tensorkiln.ops.effects import Effect, effect_of

HANDLE = TensorType(RESOURCE)


class Method(NamedTuple):
    """A signature, and its prepared graph IR, whose arguments are the tensors `feeds` and whose results `fetches`."""

    signature: SignatureInfo
    function: Function
    feeds: list[str]
    fetches: list[str]


class Entries(NamedTuple):
    """A table's content. `file` is set if an asset gives the same: its path, and the attributes of the reading op."""

    keys: np.ndarray
    values: np.ndarray
    file: tuple[bytes, Attrs] | None = None


@dataclass
class Contents:
    """The methods of a model, and the state that they use.

    Variables and tables go by their shared names, and those with no value are left out. `assets` has the content of
    each file by its path, and a constant that holds such a path stands for the asset. `functions` are what the methods'
    `PartitionedCall` ops call, by name; only a SavedModel can have them.
    """

    methods: dict[str, Method]
    variables: dict[str, np.ndarray] = field(default_factory=dict)
    tables: dict[str, Entries] = field(default_factory=dict)
    assets: dict[bytes, bytes] = field(default_factory=dict)
    tags: tuple[str, ...] = ("serve",)
    functions: dict[str, Function] = field(default_factory=dict)


def is_table(op: Op) -> bool:
    return "HashTable" in op.name and effect_of(op.name) == Effect.NAMES


def constant_of(value: Value) -> np.ndarray | None:
    return value.op.attrs["value"] if value.op and value.op.name == "Const" else None


def single_string(array: np.ndarray | None) -> bytes | None:
    return array.item() if array is not None and array.dtype == STRING and array.ndim == 0 else None


def creator_of(op: Op) -> Region:
    """A region that gives what a constant, variable or table op gives, and needs nothing else."""
    graph = GraphBuilder()
    operands = [graph.constant(array) for array in map(constant_of, op.operands) if array is not None]
    if len(operands) < len(op.operands):
        raise errors.UnimplementedError(f"{op.location}: to be exported, a table's reserved keys must be constants")
    copy = Op(op.name, operands, [op.result.type], dict(op.attrs), location=op.location)
    return Region([], [*graph.region.ops, copy], [copy.result])


def import_entries(graph: GraphBuilder, table: Value, entries: Entries) -> Op:
    """Add the ops that fill a table, and give the one that does it."""
    columns = [graph.constant(entries.keys), graph.constant(entries.values)]
    if entries.keys.ndim > 1:  # a dense table's buckets, which TensorFlow's kernel takes and its shape rule does not
        columns = [graph.op("PlaceholderWithDefault", column, shape=None) for column in columns]
    return graph.add("LookupTableImportV2", table, *columns)
