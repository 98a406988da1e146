"""TensorFlow's protocol buffers. What a SavedModel can hold is whole, so that a misspelt field in text is known as one.

The other messages have only the fields that we use. The classes live in a private pool, so they work across
protobuf releases and beside TensorFlow's own.
"""

from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message: TypeAlias = Any  # the classes are built at run time, so no checker knows their fields

POOL = descriptor_pool.DescriptorPool()
DESCRIPTORS = descriptor_pb2.FileDescriptorSet.FromString(Path(__file__).with_name("descriptors.binpb").read_bytes())
for _file in DESCRIPTORS.file:
    POOL.AddSerializedFile(_file.SerializeToString())


def message_class(name: str, package: str = "tensorflow") -> Any:
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"{package}.{name}"))


AssetFileDef = message_class("AssetFileDef")
AttrValue = message_class("AttrValue")
BundleEntryProto = message_class("BundleEntryProto")
BundleHeaderProto = message_class("BundleHeaderProto")
GraphDef = message_class("GraphDef")
MetaGraphDef = message_class("MetaGraphDef")
SavedConcreteFunction = message_class("SavedConcreteFunction")
SavedModel = message_class("SavedModel")
SavedTensorSlices = message_class("SavedTensorSlices")
StructuredValue = message_class("StructuredValue")
TensorProto = message_class("TensorProto")
TensorShapeProto = message_class("TensorShapeProto")
TrackableObjectGraph = message_class("TrackableObjectGraph")
VariableDef = message_class("VariableDef")
DATA_TYPE = POOL.FindEnumTypeByName("tensorflow.DataType")
