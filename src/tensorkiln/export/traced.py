"""A traced function in the place of a model: its inputs and results go by their names, as tensors do."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from tensorkiln import errors
from tensorkiln.eager.functions import TracedFunction
from tensorkiln.eager.running import environment_for
from tensorkiln.export.interface import FedVariable, Feed, Fetch, Request
from tensorkiln.formats.source import VariableInfo
from tensorkiln.ir.graph import Function, TensorType
from tensorkiln.ir.rewriter import clone
from tensorkiln.ir.shapes import Shape, fits
from tensorkiln.model.inputs import Converter, TensorSpec, parse_shape
from tensorkiln.model.variables import UnknownNameError
from tensorkiln.passes.graph.pipeline import prepare_graph


class TracedSession:
    """What a `Subject` takes from a `Session`. Variables are frozen at the values that they have now."""

    def __init__(self, traced: TracedFunction) -> None:
        self._name, (self._recording, inputs, outputs) = traced.name, traced.get_concrete_function()
        self._inputs, self._outputs = {x.name: x for x in inputs}, {x.name: at for at, x in enumerate(outputs)}
        if self._recording.captures:
            raise errors.UnimplementedError(f"'{self._name}' captures a table or a list, which lives on the host")
        routes = self._recording.routes
        declared = {routes.name_for(x._home): VariableInfo(x.dtype, x.shape, None) for x in self._recording.variables}
        self.environment = environment_for(routes)._replace(declared=declared)

    def request(
        self,
        feeds: Sequence[str] | None,
        fetches: Sequence[str] | None,
        constants: Mapping[str, Any],
        shapes: Mapping[str, Sequence[int | str | None]],
        variables: str | Collection[str],
    ) -> Request:
        for kind, names, known in (
            ("input", [*(feeds or ()), *constants, *shapes], self._inputs),
            ("output", fetches or (), self._outputs),
        ):
            if unknown := [name for name in names if name not in known]:
                raise UnknownNameError.among(kind, unknown[0], known)
        fed = [name for name in feeds or self._inputs if name not in constants]
        if missing := [name for name in self._inputs if name not in fed and name not in constants]:
            raise errors.InvalidArgumentError(f"the input '{missing[0]}' must be a feed or a constant")
        free = [x.strip() for x in variables.split(",") if x.strip()] if isinstance(variables, str) else [*variables]
        return Request(
            self._name,
            [Feed(name, name, self._shape(self._inputs[name], shapes.get(name))) for name in fed],
            [Fetch(name, name) for name in fetches or self._outputs],
            {name: np.array(Converter(self._inputs[name])(value)) for name, value in constants.items()},
            None if free == ["all"] else [FedVariable(name, name) for name in free],
        )

    @staticmethod
    def _shape(spec: TensorSpec, given: Sequence[int | str | None] | None) -> Sequence[int | str | None] | None:
        if given is None:
            return spec.shape
        sizes = parse_shape(spec.name, given) or ()
        if not fits(sizes, spec.shape):
            raise errors.InvalidArgumentError(f"'{spec.name}' was traced for the shape {spec.shape}, not {sizes}")
        traced = spec.shape or sizes
        return [
            a if a is not None else c if isinstance(c, str) else b for a, b, c in zip(traced, sizes, given, strict=True)
        ]

    def gives_result(self, fetch: str) -> bool:
        return True

    def function(
        self, name: str, feeds: Sequence[str], fetches: Sequence[str], targets: Sequence[str], shapes: Sequence[Shape]
    ) -> Function:
        body = clone(self._recording.function.body, {})
        arguments = dict(zip(self._inputs, body.arguments, strict=True))
        body.arguments, body.results = [arguments[x] for x in feeds], [body.results[self._outputs[x]] for x in fetches]
        for argument, shape in zip(body.arguments, shapes, strict=True):
            argument.type = TensorType(argument.type.dtype, shape)
        return prepare_graph(Function(name, body, self._recording.function.library), device_type="CPU")
