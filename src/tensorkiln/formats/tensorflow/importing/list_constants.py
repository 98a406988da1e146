"""A TensorList that TensorFlow's optimiser folded into a constant, as the ops that would make it."""

from __future__ import annotations

from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tensorkiln import errors, protos
from tensorkiln.formats.tensorflow.importing.nodes import Node
from tensorkiln.ir.dtypes import I32, VARIANT, DType
from tensorkiln.ir.graph import Op, TensorType, Value
from tensorkiln.protos.tensors import decode_dtype, decode_shape, decode_tensor, find_dtype, read_varints

_NO_LIMIT = 2**64 - 1


def is_variant_constant(node: Node) -> bool:
    attrs = node.undecoded[0].attr if node.op == "Const" and node.undecoded else {}
    return "value" in attrs and find_dtype(attrs["value"].tensor.dtype) is VARIANT


def list_constant(node: Node) -> list[Op]:
    """The last of the ops gives the list."""
    assert node.undecoded
    tensor = node.undecoded[0].attr["value"].tensor
    try:
        variant = None if tensor.tensor_shape.dim else _only_variant(tensor)
        if variant is None or variant.type_name != "tensorflow::TensorList":
            raise errors.UnimplementedError("of variant constants, only a single TensorList is supported")
        return _make_list(node, variant)
    except (IndexError, ValueError, OverflowError, DecodeError):
        raise node.error("its TensorList is damaged") from None
    except errors.Error as problem:
        raise node.error(str(problem), type(problem)) from None


def _only_variant(tensor: protos.Message) -> protos.Message:
    if not tensor.tensor_content:
        return tensor.variant_val[0]
    _, start = read_varints(tensor.tensor_content, 0, 1)  # its length
    return protos.message_class("VariantTensorDataProto").FromString(tensor.tensor_content[start:])


def _make_list(node: Node, variant: protos.Message) -> list[Op]:
    """The metadata: how many elements are not set, and which; the dtype; the limit; then the elements' shape."""
    ops: list[Op] = []

    def constant(value: Any, dtype: DType = I32) -> Value:
        array = value if isinstance(value, np.ndarray) else np.array(value, dtype)
        ops.append(Op("Const", [], [TensorType(dtype)], {"value": array, "dtype": dtype}, (), node.location))
        return ops[-1].result

    def list_op(name: str, *operands: Value, **attrs: Any) -> Value:
        ops.append(Op(name, list(operands), [TensorType(VARIANT)], attrs, (), node.location))
        return ops[-1].result

    (unset_count,), position = read_varints(variant.metadata, 0, 1)
    (*unset, number, limit), position = read_varints(variant.metadata, position, unset_count + 2)
    dtype, length = decode_dtype(number), unset_count + len(variant.tensors)
    shape = decode_shape(protos.TensorShapeProto.FromString(variant.metadata[position:]))
    sizes = constant(-1 if shape is None else [-1 if size is None else size for size in shape])
    most = constant(-1 if limit == _NO_LIMIT else limit)
    items = list_op("EmptyTensorList", sizes, most, element_dtype=dtype, shape_type=I32)
    items = list_op("TensorListResize", items, constant(length))
    for index, element in zip(sorted(set(range(length)) - set(unset)), variant.tensors, strict=True):
        if decode_dtype(element.dtype) != dtype:
            raise ValueError
        operands = items, constant(index), constant(decode_tensor(element), dtype)
        items = list_op("TensorListSetItem", *operands, element_dtype=dtype, resize_if_index_out_of_bounds=False)
    return ops
