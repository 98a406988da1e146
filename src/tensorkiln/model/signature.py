"""A model's signatures, as functions from named inputs to named outputs."""

from __future__ import annotations

import operator
import types
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorkiln import errors
from tensorkiln.ir.shapes import Shape, show_shape
from tensorkiln.model import bridge
from tensorkiln.model.entry import GraphEntry
from tensorkiln.model.inputs import TensorSpec, parse_shape
from tensorkiln.model.loader import Loader
from tensorkiln.model.ports import Port
from tensorkiln.system import forks

if TYPE_CHECKING:
    from tensorkiln.codegen.targets import Target


class Signature:
    """Call it with inputs by keyword, or with its only input by position. It returns a dict of arrays.

    If an input is a `tk.Tensor`, or a function is being traced, it returns tensors.

    `inputs` and `outputs` map each name to its `TensorSpec`.
    """

    def __init__(self, loader: Loader, name: str) -> None:
        self.name, self._loader = name, loader
        inputs, self._output_ports = loader.signatures[name]
        self._input_ports = {port.key: port for port in inputs}
        self.inputs, self.outputs = _specs(inputs), _specs(self._output_ports)
        self._keys, self._output_keys = tuple(self.inputs), tuple(self.outputs)
        self._pick = operator.itemgetter(*self._keys) if inputs else tuple
        self._fetches = [tensor for port in self._output_ports for tensor in port.tensors]
        self._result_shapes = [x.shape if x.kind == "dense" else None for x in self._output_ports for _ in x.tensors]
        self._entries: dict[tuple[str, ...], GraphEntry] = {}
        self._lock = forks.Lock()
        self._direct: GraphEntry | None = None  # set if each input and output is one tensor of its own

    def __call__(self, /, *args: object, **inputs: object) -> dict[str, Any]:
        # The usual call goes straight to its entry, since a small model takes only a microsecond or two.
        entry, keys = self._direct, self._keys
        if args:
            if len(args) > 1 or inputs or len(keys) != 1:
                raise errors.InvalidArgumentError(f"give the inputs of '{self.name}' by name: {self._listed_inputs()}")
            inputs = {keys[0]: args[0]}
        if (eager := bridge.eager) and eager.takes_call(inputs.values()):
            return self._call_generally(inputs, eager)
        if entry is None or len(inputs) != len(keys):
            return self._call_generally(inputs)
        try:
            values = (inputs[keys[0]],) if len(keys) == 1 else self._pick(inputs)
        except KeyError:
            return self._call_generally(inputs)
        results, names = entry.run(values), self._output_keys
        return {names[0]: results[0]} if len(names) == 1 else dict(zip(names, results, strict=True))

    def _call_generally(self, inputs: Mapping[str, object], eager: bridge.Eager | None = None) -> dict[str, object]:
        feeds = self._feeds(inputs)
        entry, values = self._entry(feeds), list(feeds.values())
        results = iter(eager.call(entry, values, self._result_shapes) if eager else entry.run(values))
        return {port.key: port.assemble(results) for port in self._output_ports}

    def __repr__(self) -> str:
        def listed(specs: Mapping[str, TensorSpec]) -> str:
            return ", ".join(f"{spec.name}: {spec.dtype}{show_shape(spec.shape)}" for spec in specs.values())

        return f"<Signature {self.name}({listed(self.inputs)}) -> {listed(self.outputs)}>"

    def _warm_up(self, shapes: Mapping[str, object], targets: Sequence[Target]) -> None:
        self._check_names(shapes)
        examples: dict[str, Shape | np.ndarray] = {}
        for key, port in self._input_ports.items():
            if key in shapes and (port.kind != "dense" or isinstance(shapes[key], np.ndarray)):
                examples.update(zip(port.tensors, map(np.asarray, port.split(shapes[key])), strict=True))
            elif key in shapes:
                examples[port.tensors[0]] = parse_shape(key, shapes[key])
        tensors = dict.fromkeys(tensor for port in self._input_ports.values() for tensor in port.tensors)
        entry = self._entry(tensors)
        declared = {port.tensors[0]: port.shape for port in self._input_ports.values() if port.kind == "dense"}
        for tensor, spec in zip(tensors, entry.specs, strict=True):
            examples.setdefault(tensor, declared.get(tensor) if spec.shape is None else spec.shape)
        entry.warm_up([examples[tensor] for tensor in tensors], targets)

    def _feeds(self, inputs: Mapping[str, object]) -> dict[str, object]:
        """The inputs by tensor, in the signature's order."""
        self._check_names(inputs)
        feeds: dict[str, object] = {}
        for key, port in self._input_ports.items():
            if key not in inputs:
                continue
            for tensor, part in zip(port.tensors, port.split(inputs[key]), strict=True):
                earlier = feeds.setdefault(tensor, part)
                if earlier is not part and not np.array_equal(np.asarray(earlier), np.asarray(part)):
                    raise errors.InvalidArgumentError(f"'{key}' and another input are one tensor, but they differ")
        for key, port in self._input_ports.items():
            if port.has_default and port.tensors[0] not in feeds:
                feeds[port.tensors[0]] = self._loader.session().source.signatures[self.name].defaults[key]
        return feeds

    def _check_names(self, inputs: Mapping[str, object]) -> None:
        for key in inputs:
            if key not in self._input_ports:
                raise errors.InvalidArgumentError(f"'{self.name}' has no input '{key}'; it has {self._listed_inputs()}")

    def _entry(self, feeds: Mapping[str, object]) -> GraphEntry:
        """An input may be left out if the outputs do not need it, or if the graph has a default for it."""
        key = tuple(feeds)
        if key not in self._entries:
            with self._lock:
                self._entries[key] = self._entries.get(key) or self._new_entry(feeds)
        return self._entries[key]

    def _new_entry(self, feeds: Mapping[str, object]) -> GraphEntry:
        ports = self._input_ports.values()
        labels = {tensor: label for port in ports for tensor, label in zip(port.tensors, port.labels, strict=True)}
        try:
            entry = GraphEntry(self._loader, self.name, {tensor: labels[tensor] for tensor in feeds}, self._fetches)
        except errors.InvalidArgumentError as problem:
            missing = ", ".join(f"'{port.key}'" for port in ports if port.tensors[0] not in feeds)
            if not missing:
                raise
            raise errors.InvalidArgumentError(f"'{self.name}' was not given the input {missing}: {problem}") from None
        is_plain = all(port.kind == "dense" for port in (*ports, *self._output_ports))
        if is_plain and list(feeds) == [port.tensors[0] for port in ports]:
            self._direct = entry
        return entry

    def _listed_inputs(self) -> str:
        return ", ".join(f"'{key}'" for key in self._keys) or "none"


def _specs(ports: Sequence[Port]) -> Mapping[str, TensorSpec]:
    return types.MappingProxyType({p.key: TensorSpec(p.shape, p.dtype, p.key) for p in ports})
