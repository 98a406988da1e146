"""Rebuilds a TensorList that TensorFlow's optimiser folded into a constant, from the ops that would make it."""

from __future__ import annotations

import numpy as np
from google.protobuf.message import DecodeError

from tensorkiln import errors, protos
from tensorkiln.formats.tensorflow.importing.nodes import TfNode
from tensorkiln.ir.dtypes import I32, VARIANT
from tensorkiln.ir.graph import Op
from tensorkiln.ops.core.builder import GraphBuilder
from tensorkiln.protos.tensors import decode_dtype, decode_shape, decode_tensor, find_dtype, read_varints

_NO_LIMIT = 2**64 - 1


def is_variant_constant(node: TfNode) -> bool:
    attrs = node.undecoded[0].attr if node.op == "Const" and node.undecoded else {}
    return "value" in attrs and find_dtype(attrs["value"].tensor.dtype) is VARIANT


def list_constant(node: TfNode, graph: GraphBuilder) -> Op:
    """Add the ops for a variant constant to `graph`, and give the last, whose result is the list."""
    assert node.undecoded
    tensor = node.undecoded[0].attr["value"].tensor
    try:
        variant = None if tensor.tensor_shape.dim else _only_variant(tensor)
        if variant is None or variant.type_name != "tensorflow::TensorList":
            raise errors.UnimplementedError("of variant constants, only a single TensorList is supported")
        return _make_list(graph, variant)
    except (IndexError, ValueError, OverflowError, DecodeError):
        raise node.error("its TensorList is damaged") from None
    except errors.Error as problem:
        raise node.error(str(problem), type(problem)) from None


def _only_variant(tensor: protos.Message) -> protos.Message:
    if not tensor.tensor_content:
        return tensor.variant_val[0]
    _, start = read_varints(tensor.tensor_content, 0, 1)  # its length
    return protos.message_class("VariantTensorDataProto").FromString(tensor.tensor_content[start:])


def _make_list(graph: GraphBuilder, variant: protos.Message) -> Op:
    """The variant's tensors are the elements that are set.

    Its metadata has, as varints, how many elements are not set, their positions, the dtype and the limit on the length.
    The elements' shape follows.
    """
    (unset_count,), position = read_varints(variant.metadata, 0, 1)
    (*unset, number, limit), position = read_varints(variant.metadata, position, unset_count + 2)
    dtype, length = decode_dtype(number), unset_count + len(variant.tensors)
    shape = decode_shape(protos.TensorShapeProto.FromString(variant.metadata[position:]))
    sizes = np.array(-1 if shape is None else [-1 if size is None else size for size in shape], I32)
    empty = graph.op("EmptyTensorList", sizes, np.array(-1 if limit == _NO_LIMIT else limit, I32), element_dtype=dtype)
    last = graph.add("TensorListResize", empty, np.array(length, I32))
    for index, element in zip(sorted(set(range(length)) - set(unset)), variant.tensors, strict=True):
        if decode_dtype(element.dtype) != dtype:
            raise ValueError
        item = graph.op("Const", value=decode_tensor(element), dtype=dtype)
        last = graph.add("TensorListSetItem", last.result, np.array(index, I32), item)
    return last
