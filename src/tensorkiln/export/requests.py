"""From a signature's inputs and outputs, or from tensors, to a request."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorkiln import errors
from tensorkiln.export.interface import FedVariable, Feed, Fetch, Request
from tensorkiln.fetch.local import local_files
from tensorkiln.formats.read_access import Places, allowing
from tensorkiln.formats.source import Source
from tensorkiln.formats.tensorflow.importing.nodes import VARIABLES
from tensorkiln.ir.dtypes import storage
from tensorkiln.jit.code_cache import Jit
from tensorkiln.jit.options import Options
from tensorkiln.model.inputs import Converter, TensorSpec, parse_shape, parse_tags
from tensorkiln.model.loader import Loader, Port
from tensorkiln.model.model import Model
from tensorkiln.model.signature import part_label, split_parts
from tensorkiln.runtime.devices import find_device
from tensorkiln.storage.origins import Origin


def open_model(
    path: str | os.PathLike[str], tags: str | Iterable[str] | None, allow_read: Places, checkpoint: str | None = None
) -> Model:
    """With no cache and a fixed seed, so that what is compiled depends on the files alone."""
    files = allowing(local_files(Origin.of(path)), allow_read)
    if checkpoint:
        files = files._replace(checkpoint=os.path.expanduser(checkpoint).removesuffix(".index"))
    jit = Jit(Options(1), None, find_device(None))
    return Model(Loader(files, parse_tags(tags), {}, 0, jit))


def make_request(
    source: Source,
    signature: str | None,
    inputs: Iterable[Port],
    outputs: Iterable[Port],
    constants: Mapping[str, Any],
    shapes: Mapping[str, Sequence[int | str | None]],
) -> Request:
    """`constants` and `shapes` go by the inputs' keys. An optional placeholder is an input only if it has a shape."""
    feeds: list[Feed] = []
    values: dict[str, np.ndarray] = {}
    declared = source.signatures[signature].inputs if signature else {}
    for port in inputs:
        if port.key in constants:
            parts = zip(port.tensors, split_parts(port, constants[port.key]), strict=True)
            values |= {tensor: _constant(source, port.key, tensor, value) for tensor, value in parts}
        elif port.key in declared or port.key in shapes or not port.has_default:
            feeds += [_feed(source, port, at, shapes) for at in range(len(port.tensors))]
    fetches = [Fetch(part_label(port, at), tensor) for port in outputs for at, tensor in enumerate(port.tensors)]
    return Request(signature or source.files.graph.name, feeds, fetches, values)


def with_variables(request: Request, source: Source, names: str | Collection[str], prefix: str = "") -> Request:
    """`names` are those of variables or of their nodes, or `all`. In a string, commas part them."""
    if isinstance(names, str):
        names = [name.strip() for name in names.split(",") if name.strip()]
    request = request._replace(variable_prefix=prefix)
    if [name.lower() for name in names] == ["all"]:
        return request._replace(variables=None)

    def shared_name(name: str) -> str:
        node = name.removesuffix(":0")
        is_node = node in source.graph.nodes and source.graph.nodes[node][1].op in VARIABLES
        return source.graph.node(node).attrs["shared_name"] if is_node and name not in source.variables else name

    return request._replace(variables=[FedVariable(request.variable_label(x), shared_name(x)) for x in names])


def _feed(source: Source, port: Port, at: int, shapes: Mapping[str, Sequence[int | str | None]]) -> Feed:
    label, tensor = part_label(port, at), port.tensors[at]
    if port.kind != "dense" and port.key in shapes:
        raise errors.InvalidArgumentError(f"'{port.key}' is a {port.kind} tensor, whose parts have their own shapes")
    if port.key in shapes:
        sizes = zip(parse_shape(label, shapes[port.key]) or (), shapes[port.key], strict=True)
        return Feed(label, tensor, [given if isinstance(given, str) and given else size for size, given in sizes])
    type = source.tensor_type(tensor)
    in_graph: Any = type and type.shape
    if in_graph is None and port.kind == "sparse":
        in_graph = [(None, None), (None,), (None,)][at]
    return Feed(label, tensor, port.shape if in_graph is None and port.kind == "dense" else in_graph)


def _constant(source: Source, label: str, tensor: str, value: Any) -> np.ndarray:
    type = source.tensor_type(tensor)
    if type is None:
        raise errors.InvalidArgumentError(f"'{label}' has no output that could be given a value")
    return Converter(TensorSpec(type.shape, storage(type.dtype), label))(value)  # type: ignore[arg-type]
