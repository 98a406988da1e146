"""`Call`: the one way into a model that a user's options mean.

A user may name a signature, tensors to feed and to fetch, constants and shapes, each by a signature's key or by its
tensor. Those names are resolved here, once, for every command, export and job.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import numpy as np

from tensorkiln import errors
from tensorkiln.formats.source import Source, full_name
from tensorkiln.ir.dtypes import NAMES, storage
from tensorkiln.ir.shapes import Shape, common_shape
from tensorkiln.model.inputs import Converter, TensorSpec, parse_shape
from tensorkiln.model.model import Model
from tensorkiln.model.opening import open_model
from tensorkiln.model.ports import Port
from tensorkiln.model.variables import UnknownNameError

if TYPE_CHECKING:
    from tensorkiln.runtime.session import Session

NamedShape: TypeAlias = Sequence[int | str | None]  # None is an open size, and a name is one that inputs share


class Choice(NamedTuple):
    """What the user asked for.

    Attributes:
        takes: The inputs of a call that is not a whole signature, besides the feeds and constants: those that the
            outputs need, all those of the signature, or no others.
        prefers_keys: Whether a fetch that names the tensor of a signature's output takes that output's key.
        ignores_signatures: Whether to treat the model as a bare graph.
        read_constant: Turns what `constants` holds into a value for its input, as when that is text.
    """

    signature: str | None = None
    feeds: Sequence[str] = ()
    fetches: Sequence[str] = ()
    constants: Mapping[str, object] = {}
    shapes: Mapping[str, NamedShape] = {}
    takes: Literal["needed", "signature", "feeds"] = "needed"
    prefers_keys: bool = False
    ignores_signatures: bool = False
    read_constant: Callable[[Port, object], object] = lambda port, value: value

    @property
    def is_empty(self) -> bool:
        return self.signature is None and not (self.feeds or self.fetches or self.constants or self.shapes)


class Call:
    """`inputs`, `outputs`, `constants` and `shapes` go by key: a signature's, or the user's name for a tensor.

    Attributes:
        name: The signature that the keys come from, if any.
        signature: The same, but only if the call is exactly that signature.
        are_outputs_guessed: Whether there is neither a signature nor a fetch to say what the outputs are.
    """

    def __init__(self, model: Model, choice: Choice) -> None:
        self.model, self.loader, self.choice = model, model._loader, choice
        self.name = _signature_name(model, choice)
        inputs, outputs = self.loader.signatures[self.name] if self.name else ([], [])
        self.inputs, self.outputs = {port.key: port for port in inputs}, {port.key: port for port in outputs}
        self._signature_keys = set(self.inputs)
        self.are_outputs_guessed = not self.name and not choice.fetches
        is_cut = choice.fetches or any(self.find(name) is None for name in (*choice.feeds, *choice.constants))
        self.signature = None if is_cut or choice.takes == "feeds" else self.name
        if not self.signature:
            self._choose_tensors()
        self.shapes = {self.key(name): shape for name, shape in choice.shapes.items()}
        self.constants = {self.key(name): self._constant(self.key(name), x) for name, x in choice.constants.items()}

    @property
    def session(self) -> Session:
        return self.loader.session()

    @property
    def source(self) -> Source:
        return self.session.source

    @property
    def fetches(self) -> list[str]:
        return [tensor for port in self.outputs.values() for tensor in port.tensors]

    @property
    def open_inputs(self) -> list[Port]:
        """The inputs that an export keeps: no constant, and an optional placeholder only if it was asked for."""
        return [
            port
            for key, port in self.inputs.items()
            if key not in self.constants and (not port.has_default or key in self._signature_keys or key in self.shapes)
        ]

    def find(self, name: str) -> str | None:
        """The key of the input that a name means: its key, or its tensor with or without `:0`."""
        return _find(self.inputs, name)

    def key(self, name: str) -> str:
        key = self.find(name)
        if key is None:
            raise UnknownNameError.among("input", name, self.inputs)
        return key

    def declared_shape(self, key: str) -> Shape:
        """An input's shape in the model. The graph's comes before the signature's, which nothing enforces."""
        port = self.inputs[key]
        if port.kind != "dense" or port.tensors[0] in self.loader.shapes:
            return port.shape
        type = self.source.tensor_type(port.tensors[0])
        return port.shape if type is None or type.shape is None else type.shape

    def shape(self, key: str) -> NamedShape | None:
        return self.shapes[key] if key in self.shapes else self.declared_shape(key)

    def with_shapes_declared(self) -> Call:
        """The same call, on a model that accepts its shapes.

        The model is opened again only if they conflict with its own, so that it shares the cache with a plain `load`.
        """
        conflicts = []
        for key, given in self.shapes.items():
            shape, declared = parse_shape(key, given), self.declared_shape(key)
            if common_shape(shape, declared) != declared:
                conflicts.append((self.inputs[key].tensors[0], shape))
        if not conflicts:
            return self
        options, jit = self.loader.options, self.loader.jit
        options = options._replace(shapes=(*options.shapes, *conflicts))
        model = open_model(self.loader.files, options, jit.disk.store if jit.disk else None, jit.device)
        return Call(model, self.choice)

    def constant_tensors(self) -> dict[str, np.ndarray]:
        """The constants by tensor, each with the graph's dtype."""
        arrays = {}
        for key, value in self.constants.items():
            for tensor, part in zip(self.inputs[key].tensors, self.inputs[key].split(value), strict=True):
                type = self.source.tensor_type(tensor)
                if type is None:
                    raise errors.InvalidArgumentError(f"'{key}' has no output that could be given a value")
                arrays[tensor] = Converter(TensorSpec(None, storage(type.dtype), key))(part)
        return arrays

    def feeds(self, inputs: Mapping[str, object]) -> dict[str, object]:
        """The inputs by tensor, with the constants and the signature's defaults."""
        has_defaults = any(port.has_default for port in self.inputs.values())
        defaults = self.source.signatures[self.name].defaults if self.name and has_defaults else {}
        return {
            tensor: part
            for key, value in {**defaults, **self.constants, **inputs}.items()
            if key in self.inputs
            for tensor, part in zip(self.inputs[key].tensors, self.inputs[key].split(value), strict=True)
        }

    def assemble(self, results: Iterable[object]) -> dict[str, object]:
        """The outputs by key, from the values of the `fetches`."""
        remaining = iter(results)
        return {key: port.assemble(remaining) for key, port in self.outputs.items()}

    def labelled(self, outputs: Mapping[str, object]) -> dict[str, np.ndarray]:
        """One array for each part of each output. An op that gives no result has none."""
        return {
            label: np.asarray(part)
            for key, port in self.outputs.items()
            for label, part in zip(port.labels, port.split(outputs[key]), strict=True)
            if part is not None
        }

    def bind(self, inputs: Mapping[str, object]) -> Callable[[], dict[str, object]]:
        """The call as a program would make it, with nothing left to look up."""
        if self.signature:
            return functools.partial(self.model.signatures[self.signature], **self.constants, **inputs)
        fetches, feeds = self.fetches, self.feeds(inputs)
        return lambda: self.assemble(self.model.run(fetches, feeds))

    def warm_up(self, inputs: Mapping[str, object], target_cpus: Sequence[str]) -> None:
        """Compile for the inputs that are given, and for the shapes of the others."""
        missing = [key for key in self.inputs if key not in inputs and key not in self.constants]
        if self.signature:
            shapes = {key: self.shapes[key] for key in missing if key in self.shapes}
            self.model.warm_up({**shapes, **self.constants, **inputs}, signature=self.name, target_cpus=target_cpus)
            return
        needed = [key for key in missing if not self.inputs[key].has_default or key in self.shapes]
        open_feeds = {tensor: self.shapes.get(key) for key in needed for tensor in self.inputs[key].tensors}
        self.model.warm_up(open_feeds | self.feeds(inputs), fetches=self.fetches, target_cpus=target_cpus)

    def _choose_tensors(self) -> None:
        choice = self.choice
        if fetches := self.source.likely_outputs() if self.are_outputs_guessed else choice.fetches:
            keys = [_find(self.outputs, name) or name for name in fetches] if choice.prefers_keys else fetches
            self.outputs = {key: self.outputs.get(key) or self._port(key) for key in keys}
        fed: dict[str, Port] = {}
        for name in (*choice.feeds, *choice.constants):
            known = {**fed, **self.inputs}
            port = known[key] if (key := _find(known, name)) else self._port(name)
            fed[port.key] = port
        if choice.takes == "feeds":
            self.inputs = fed
        elif choice.takes == "signature" and self.name:
            self.inputs |= fed
        else:
            by_tensor = {tensor: port for port in self.inputs.values() for tensor in port.tensors}
            ends = [name.removeprefix("^") for name in self.fetches]
            needed = self.source.needed_inputs(ends, [tensor for port in fed.values() for tensor in port.tensors])
            ports = [by_tensor.get(full_name(name)) or self._port(name, needed[name]) for name in needed]
            self.inputs = {port.key: port for port in ports} | fed

    def _port(self, name: str, has_default: bool = False) -> Port:
        """A port for a tensor, or for an op that is only run."""
        try:
            type = None if name.startswith("^") else self.source.tensor_type(name)
        except errors.UnimplementedError:  # the call will say so, with all else that is unsupported
            type = None
        if type is None:
            return Port(name, (name,), None, None, "dense", has_default)
        shape = self.loader.shapes.get(full_name(name), type.shape)
        return Port(name, (full_name(name),), NAMES[storage(type.dtype)], shape, "dense", has_default)

    def _constant(self, key: str, given: object) -> object:
        port = self.inputs[key]
        value = self.choice.read_constant(port, given)
        if port.kind != "dense" or port.dtype is None:
            return value
        return Converter(TensorSpec(None if key in self.shapes else self.declared_shape(key), port.dtype, key))(value)


def every_call(model: Model, choice: Choice) -> list[Call]:
    """The call that was chosen or, if nothing was, one for each signature."""
    if choice.is_empty and model.signatures and not choice.ignores_signatures:
        return [Call(model, Choice(name)) for name in model.signatures]
    return [Call(model, choice)]


def _signature_name(model: Model, choice: Choice) -> str | None:
    if choice.ignores_signatures:
        return None
    if choice.signature is not None:
        return model.signatures[choice.signature].name
    if model._default:
        return model._default.name
    if model.signatures and not choice.fetches:
        listed = ", ".join(f"'{name}'" for name in model.signatures)
        raise errors.InvalidArgumentError(
            f"no signature is the default; choose one with --signature or signature=...: {listed}"
        )
    return None


def _find(ports: Mapping[str, Port], name: str) -> str | None:
    if name in ports:
        return name
    return next((key for key, port in ports.items() if port.tensors == (full_name(name),)), None)
