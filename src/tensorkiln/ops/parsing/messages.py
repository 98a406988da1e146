"""Ops on serialized tensors, and on protocol buffers of any type."""

from __future__ import annotations

import functools
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from tensorkiln.errors import DataLossError, InvalidArgumentError, UnimplementedError
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import DType
from tensorkiln.ops.array.operands import zero
from tensorkiln.ops.core.context import Context
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.parsing.examples import PARSES_RECORDS
from tensorkiln.ops.parsing.features import pad_rows
from tensorkiln.ops.strings.arrays import elements, lengths_of, quoted, raw, scalar
from tensorkiln.primitives import require
from tensorkiln.protos import POOL, Message, TensorProto, tensors

_LINKED_IN, _INLINE = ("", "local://"), "bytes://"
# The dtypes that a field of each type may be read as.
_READABLE_AS = {
    FieldDescriptor.CPPTYPE_INT32: (dtypes.I32, dtypes.I64),
    FieldDescriptor.CPPTYPE_INT64: (dtypes.I64,),
    FieldDescriptor.CPPTYPE_UINT32: (dtypes.U32, dtypes.U64),
    FieldDescriptor.CPPTYPE_UINT64: (dtypes.U64,),
    FieldDescriptor.CPPTYPE_DOUBLE: (dtypes.F64,),
    FieldDescriptor.CPPTYPE_FLOAT: (dtypes.F32, dtypes.F64),
    FieldDescriptor.CPPTYPE_BOOL: (dtypes.BOOL,),
    FieldDescriptor.CPPTYPE_ENUM: (dtypes.I32,),
    FieldDescriptor.CPPTYPE_STRING: (dtypes.STRING,),
    FieldDescriptor.CPPTYPE_MESSAGE: (dtypes.STRING,),
}


@host_op("ParseTensor", reason=PARSES_RECORDS)
def parse_tensor(serialized: np.ndarray, *, out_type: DType) -> np.ndarray:
    data = scalar(serialized, "serialized")
    try:
        proto = TensorProto.FromString(data)
    except DecodeError:
        raise InvalidArgumentError(f"{quoted(data)} is not a serialized tensor") from None
    if proto.dtype != tensors.encode_dtype(out_type):
        raise InvalidArgumentError(f"the serialized tensor is not of type {dtypes.NAMES[out_type]}")
    return tensors.decode_tensor(proto)


@host_op("SerializeTensor", reason="it writes a protocol buffer")
def serialize_tensor(tensor: np.ndarray, *, T: DType) -> np.ndarray:
    return np.array(tensors.encode_tensor(tensor, T).SerializeToString(), dtypes.STRING)


class _ProtoReader(NamedTuple):
    """The classes with which DecodeProto reads a `message`.

    `lists` is made for the op. It reads the wanted fields as lists named f0, f1 and so on, and leaves messages
    serialized.
    """

    message: type[Message]
    lists: type[Message]
    fields: list[FieldDescriptor]


def _pool(descriptors: bytes | None) -> descriptor_pool.DescriptorPool:
    if descriptors is None:
        return POOL
    pool = descriptor_pool.DescriptorPool()
    try:
        for file in descriptor_pb2.FileDescriptorSet.FromString(descriptors).file:
            pool.AddSerializedFile(file.SerializeToString())
    except (DecodeError, TypeError) as problem:
        raise InvalidArgumentError(f"descriptor_source is not a complete set of descriptors: {problem}") from None
    return pool


@functools.lru_cache(maxsize=64)
def _reader(descriptors: bytes | None, message_type: str, names: tuple[str, ...]) -> _ProtoReader:
    pool = _pool(descriptors)
    try:
        message = pool.FindMessageTypeByName(message_type)
        fields = [message.fields_by_name.get(name) or pool.FindExtensionByName(name) for name in names]
    except KeyError:
        problem = f"there is no message '{message_type}' with the fields {list(names)}"
        if descriptors is None:
            raise UnimplementedError(f"{problem} built in; export with descriptor_source='bytes://...'") from None
        raise InvalidArgumentError(problem) from None
    require(len({field.number for field in fields}) == len(fields), "a field is repeated in {}", names)
    kinds = descriptor_pb2.FieldDescriptorProto
    if any(field.type == kinds.TYPE_GROUP for field in fields):
        raise UnimplementedError("group fields cannot be decoded")
    plain = {
        kinds.TYPE_MESSAGE: kinds.TYPE_BYTES,
        kinds.TYPE_STRING: kinds.TYPE_BYTES,
        kinds.TYPE_ENUM: kinds.TYPE_INT32,
    }
    file = descriptor_pb2.FileDescriptorProto(name="lists.proto")
    lists = file.message_type.add(name="Lists")
    for index, field in enumerate(fields):
        kind = plain.get(field.type, field.type)
        lists.field.add(name=f"f{index}", number=field.number, type=kind, label=kinds.LABEL_REPEATED)
    built = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
    classes = map(message_factory.GetMessageClass, (message, built.message_types_by_name["Lists"]))
    return _ProtoReader(next(classes), next(classes), fields)


def _is_repeated(field: FieldDescriptor) -> bool:
    return field.default_value == []


def _default_of(field: FieldDescriptor, dtype: DType) -> object:
    if field.message_type or _is_repeated(field):
        return field.enum_type.values[0].number if field.enum_type else zero(dtype)
    return field.default_value.encode() if isinstance(field.default_value, str) else field.default_value


def _parser(reader: _ProtoReader, message_format: str, sanitize: bool) -> Callable[[bytes], Message]:
    require(message_format in ("binary", "text"), "message_format must be 'binary' or 'text', not '{}'", message_format)

    def parse(data: bytes) -> Message:
        try:
            if message_format == "text":
                return reader.lists.FromString(text_format.Parse(data, reader.message()).SerializePartialToString())
            clean = reader.message.FromString(data).SerializePartialToString() if sanitize else data
            return reader.lists.FromString(clean)
        except (DecodeError, text_format.ParseError, UnicodeDecodeError):
            raise DataLossError(f"{quoted(data)} is not a {reader.message.DESCRIPTOR.full_name}") from None

    return parse


@host_op("DecodeProtoV2", reason=PARSES_RECORDS)
def decode_proto(
    serialized: np.ndarray,
    *,
    message_type: str,
    field_names: tuple[str, ...],
    output_types: tuple[DType, ...],
    descriptor_source: str,
    message_format: str,
    sanitize: bool,
    context: Context,
) -> tuple[np.ndarray, list[np.ndarray]]:
    if len(field_names) != len(output_types):
        raise InvalidArgumentError(f"there are {len(output_types)} types for {len(field_names)} fields")
    require(serialized.size > 0, "there must be at least one message")
    descriptors = None
    if descriptor_source.startswith(_INLINE):
        descriptors = raw(descriptor_source.removeprefix(_INLINE))
    elif descriptor_source not in _LINKED_IN:
        read = functools.partial(context.host.read_file, raw(descriptor_source))
        descriptors = context.host.resource(f"descriptors {descriptor_source}", read)
    reader = _reader(descriptors, message_type, field_names)
    for field, dtype in zip(reader.fields, output_types, strict=True):
        if dtype not in _READABLE_AS[field.cpp_type]:
            raise InvalidArgumentError(f"the field '{field.name}' cannot be read as {dtypes.NAMES[dtype]}")
    messages = list(map(_parser(reader, message_format, sanitize), elements(serialized)))
    sizes, outputs = np.empty((len(messages), len(field_names)), dtypes.I32), []
    for index, (field, dtype) in enumerate(zip(reader.fields, output_types, strict=True)):
        name, first = f"f{index}", 0 if _is_repeated(field) else -1  # a single field's last value wins
        rows = [getattr(message, name)[first:] for message in messages]
        sizes[:, index] = counts = lengths_of(rows)
        default = _default_of(field, dtype)
        padded = pad_rows(np.fromiter(chain.from_iterable(rows), dtype, sum(counts)), counts, default)
        if padded.shape[1] == 0:
            padded = np.full((len(messages), 1), np.array(default, dtype))
        outputs.append(padded.reshape(*serialized.shape, padded.shape[1]))
    return sizes.reshape(*serialized.shape, len(field_names)), outputs
