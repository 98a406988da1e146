"""From the model options to one way of calling the model. Commands reach a model's insides only through here."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorkiln import errors
from tensorkiln.cli.options import ModelOptions, Pattern, assignments
from tensorkiln.cli.values import read_value
from tensorkiln.formats.source import full_name
from tensorkiln.ir.dtypes import NAMES, storage
from tensorkiln.ir.shapes import Shape, common_shape
from tensorkiln.jit.code_cache import Jit
from tensorkiln.model.inputs import parse_shape
from tensorkiln.model.loader import Loader, Port
from tensorkiln.model.model import Model, load
from tensorkiln.model.signature import assemble, split_parts
from tensorkiln.model.variables import UnknownNameError

if TYPE_CHECKING:
    from tensorkiln.formats.source import Source


def loader_of(model: Model) -> Loader:
    return model._loader


def source_of(model: Model) -> Source:
    return loader_of(model).session().source


def with_graph(model: Model, graph: Path) -> Model:
    """A fresh model with the same weights, assets and options, and another graph, which is read at once."""
    loader = loader_of(model)
    files, jit = loader.files._replace(graph=graph), Jit(loader.jit.options, None, loader.jit.device)
    return Model(Loader(files, source_of(model).tags or None, loader.shapes, None, jit))


def load_model(options: ModelOptions, **load_options: Any) -> Model:
    return load(options.model, options.tags, allow_read=options.allow_read, **load_options)


def open_call(options: ModelOptions, **load_options: Any) -> Call:
    """A `--shape` overrides the model's only if they conflict, so that the cache is shared with a plain `load`."""
    call = Call(load_model(options, **load_options), options)
    conflicts = {
        call.inputs[key].tensors[0]: shape
        for key, shape in call.shapes.items()
        if common_shape(parse_shape(key, shape), call.declared_shape(key)) != call.declared_shape(key)
    }
    return Call(load_model(options, input_shapes=conflicts, **load_options), options) if conflicts else call


def every_call(options: ModelOptions, **load_options: Any) -> list[Call]:
    """The call that the options choose or, if they choose none, one for each signature."""
    if options.chooses_call:
        return [open_call(options, **load_options)]
    model = load_model(options, **load_options)
    names: list[str | None] = [*model.signatures] or [None]
    return [Call(model, ModelOptions(options.model, signature=name)) for name in names]


class Call:
    """`inputs` and `outputs` are a signature's, or tensors. `signature` is set if the call is exactly that one.

    `are_outputs_guessed` is for a graph with no signature, and no `--fetch`.
    """

    def __init__(self, model: Model, options: ModelOptions) -> None:
        self.model = model
        signatures = loader_of(model).signatures
        self.name = self._signature_name(options)
        inputs, outputs = signatures[self.name] if self.name else ([], [])
        self.inputs, self.outputs = {port.key: port for port in inputs}, {port.key: port for port in outputs}
        self.are_outputs_guessed = not self.name and not options.fetch
        fixed = assignments("--constant", options.constant or ())
        extra = [name for name in (*(options.feed or ()), *fixed) if self.find(name) is None]
        self.signature = None if extra or options.fetch else self.name
        if not self.signature:
            self._choose_tensors(options.fetch or (), [*(options.feed or ()), *fixed])
        self.constants = {self.key(name): read_value(self.inputs[self.key(name)], text) for name, text in fixed.items()}
        self.shapes = {self.key(name): shape for name, shape in options.shapes().items()}

    def find(self, name: str) -> str | None:
        """The input that a name means: its key, or its tensor with or without `:0`."""
        if name in self.inputs:
            return name
        return next((key for key, port in self.inputs.items() if port.tensors == (full_name(name),)), None)

    def key(self, name: str) -> str:
        key = self.find(name)
        if key is None:
            raise UnknownNameError.among("input", name, self.inputs)
        return key

    def declared_shape(self, key: str) -> Shape:
        """The graph has the last word. A signature's shape is only a comment."""
        port = self.inputs[key]
        type = source_of(self.model).tensor_type(port.tensors[0]) if port.kind == "dense" else None
        return port.shape if type is None or type.shape is None else type.shape  # type: ignore[return-value]

    def shape(self, key: str) -> Pattern | None:
        return self.shapes[key] if key in self.shapes else self.declared_shape(key)

    def feeds(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The inputs by tensor, with the constants and the signature's defaults."""
        defaults = source_of(self.model).signatures[self.name].defaults if self.name else {}
        values = {key: value for key, value in {**defaults, **self.constants, **inputs}.items() if key in self.inputs}
        return {
            tensor: part
            for key, value in values.items()
            for tensor, part in zip(self.inputs[key].tensors, split_parts(self.inputs[key], value), strict=True)
        }

    @property
    def fetches(self) -> list[str]:
        return [tensor for port in self.outputs.values() for tensor in port.tensors]

    def bind(self, inputs: Mapping[str, Any]) -> Callable[[], dict[str, Any]]:
        """The call as a program would make it, with nothing left to look up."""
        if self.signature:
            return functools.partial(self.model.signatures[self.signature], **self.constants, **inputs)
        fetches, feeds = self.fetches, self.feeds(inputs)

        def run() -> dict[str, Any]:
            results = iter(self.model.run(fetches, feeds))
            return {key: assemble(port, results) for key, port in self.outputs.items()}

        return run

    def warm_up(self, inputs: Mapping[str, Any], target_cpus: Sequence[str]) -> None:
        """Compile for the inputs that are given, and for the shapes of the others."""
        missing = [key for key in self.inputs if key not in inputs and key not in self.constants]
        if self.signature:
            shapes = {key: self.shapes[key] for key in missing if key in self.shapes}
            self.model.warm_up({**shapes, **self.constants, **inputs}, signature=self.name, target_cpus=target_cpus)
            return
        needed = [key for key in missing if not self.inputs[key].has_default or key in self.shapes]
        open_feeds = {tensor: self.shapes.get(key) for key in needed for tensor in self.inputs[key].tensors}
        self.model.warm_up(open_feeds | self.feeds(inputs), fetches=self.fetches, target_cpus=target_cpus)

    def _signature_name(self, options: ModelOptions) -> str | None:
        signatures = self.model.signatures
        if options.signature is not None:
            return signatures[options.signature].name
        if self.model._default:
            return self.model._default.name
        if signatures and not options.fetch:
            listed = ", ".join(f"'{name}'" for name in signatures)
            raise errors.InvalidArgumentError(f"no signature is the default; choose one with --signature: {listed}")
        return None

    def _choose_tensors(self, fetches: Sequence[str], feeds: Sequence[str]) -> None:
        from tensorkiln.formats.tensorflow.graph_ends import OPTIONAL_PLACEHOLDER, likely_outputs, needed_placeholders

        graph = source_of(self.model).graph
        if self.are_outputs_guessed:
            fetches = likely_outputs(graph)
        if fetches:
            self.outputs = {name: self.outputs.get(name) or self._port(name) for name in fetches}
        fed = [self.inputs[key] if (key := self.find(name)) else self._port(name) for name in feeds]
        by_tensor = {tensor: port for port in self.inputs.values() for tensor in port.tensors}
        ends = [name.removeprefix("^") for name in self.fetches]
        needed = [
            by_tensor.get(full_name(name)) or self._port(name, graph.nodes[name][1].op == OPTIONAL_PLACEHOLDER)
            for name in needed_placeholders(graph, ends, [tensor for port in fed for tensor in port.tensors])
        ]
        self.inputs = {port.key: port for port in (*needed, *fed)}

    def _port(self, name: str, has_default: bool = False) -> Port:
        try:
            type = source_of(self.model).tensor_type(name)
        except errors.UnimplementedError:  # the call will say so, with all else that is unsupported
            type = None
        if type is None:
            return Port(name, (name,), None, None, "dense", has_default)
        return Port(name, (full_name(name),), NAMES[storage(type.dtype)], type.shape, "dense", has_default)  # type: ignore[arg-type]
