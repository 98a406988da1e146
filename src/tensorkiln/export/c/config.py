"""Reads tfcompile's `tf2xla.Config` files."""

from __future__ import annotations

from pathlib import Path

from tensorkiln import errors, protos
from tensorkiln.export.c.library import BuildSettings, CompiledLibrary, build_library
from tensorkiln.export.exported_call import refuse_repeats
from tensorkiln.export.interface import FedVariable, Feed, Fetch, Request
from tensorkiln.formats.source import Source
from tensorkiln.formats.tensorflow.messages import read_message
from tensorkiln.ir.dtypes import NAMES, DType
from tensorkiln.model.model import Model, loader_of
from tensorkiln.protos.tensors import decode_dtype, decode_full_shape, decode_shape


def read_config(path: Path) -> protos.Message:
    config = read_message(path, protos.message_class("Config", "tensorflow.tf2xla"))
    if not config.fetch:
        raise errors.InvalidArgumentError(f"'{path}' has no fetch")
    for kind, entries in (("feed", config.feed), ("fetch", config.fetch)):
        for entry in entries:
            if not entry.id.node_name or entry.id.output_index < 0:
                raise errors.InvalidArgumentError(
                    f"a {kind} in '{path}' has the id '{_tensor(entry)}', which is no tensor"
                )
        refuse_repeats(f"{kind} name", (entry.name for entry in entries if entry.name))
        refuse_repeats(kind, (_tensor(entry) for entry in entries if not entry.name))
    refuse_repeats("variable name", (entry.name or entry.node_name for entry in config.variable))
    return config


def compile_config(config: protos.Message, model: Model, settings: BuildSettings) -> CompiledLibrary:
    """A config states its whole request, and may list one tensor twice under two names, which a `Call` cannot."""
    loader = loader_of(model)
    source = loader.session().source
    for entry in (*config.feed, *config.fetch):
        if type := source.tensor_type(_tensor(entry)):
            _check_dtype(_tensor(entry), entry, type.dtype)
    feeds = [Feed(entry.name, _tensor(entry), decode_shape(entry.shape)) for entry in config.feed]
    fetches = [Fetch(entry.name, _tensor(entry)) for entry in config.fetch]
    variables = [_variable(entry, source) for entry in config.variable]
    return build_library(loader.session(), Request(loader.files.graph.name, feeds, fetches, {}, variables), settings)


def _tensor(entry: protos.Message) -> str:
    return f"{entry.id.node_name}:{entry.id.output_index}"


def _variable(entry: protos.Message, source: Source) -> FedVariable:
    shared_name = source.variable_of(entry.node_name)
    if shared_name is None:
        raise errors.InvalidArgumentError(f"the node '{entry.node_name}' is not a variable")
    _check_dtype(entry.node_name, entry, source.variables[shared_name].dtype)
    shape = decode_full_shape(entry.shape) if entry.HasField("shape") else None
    return FedVariable(entry.name or entry.node_name, shared_name, shape, entry.readonly)


def _check_dtype(name: str, entry: protos.Message, dtype: DType) -> None:
    if entry.type and (given := decode_dtype(entry.type)) != dtype:
        raise errors.InvalidArgumentError(f"the config says that '{name}' is {NAMES[given]}, but it is {NAMES[dtype]}")
