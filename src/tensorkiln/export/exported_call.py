"""From a request to a pure function of its inputs and variables, which the compiling exports trace.

A variable that the caller does not ask for, and that nothing writes, is frozen at its present value.
"""

from __future__ import annotations

import collections
import re
from collections.abc import Iterable, Sequence

import numpy as np

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.export.host_ops import refuse_host_ops
from tensorkiln.export.identifiers import distinct_identifiers
from tensorkiln.export.interface import Array, FedVariable, Feed, Request, VariableSlot
from tensorkiln.formats.source import full_name
from tensorkiln.ir import dtypes
from tensorkiln.ir.graph import uses
from tensorkiln.model.inputs import parse_shape
from tensorkiln.model.variables import UnknownNameError
from tensorkiln.ops.lowering import Lowering
from tensorkiln.ops.variable_use import hidden_variables, variable_use
from tensorkiln.runtime.cluster import PureFunction
from tensorkiln.runtime.session import Session


class ExportedCall:
    """Called on tensors, it goes from the `inputs` and `variables` to the fetches and the written variables."""

    lowering = Lowering  # a target may lower ops in its own way, and may admit others in `admit_ops`

    def __init__(self, session: Session, request: Request) -> None:
        self._session, self._constants = session, list(request.constants.values())
        self.fetches = [fetch for fetch in request.fetches if session.gives_result(fetch.tensor)]
        targets = [fetch.tensor.removeprefix("^") for fetch in request.fetches if fetch not in self.fetches]
        tensors = [*(feed.tensor for feed in request.feeds), *request.constants]
        refuse_repeats("feed", map(full_name, tensors))
        shapes = [*(parse_shape(x.name, x.shape) for x in request.feeds), *(x.shape for x in self._constants)]
        self.function = session.function(request.name, tensors, [x.tensor for x in self.fetches], targets, shapes)
        self.admit_ops()
        self.inputs = self._choose_inputs(request.feeds)

        body = self.function.body
        reads, writes = variable_use(body.ops, self.function.library)
        states = self._choose_variables(request, reads, writes)
        self.variables = list(states.values())
        store = session.environment.variables
        frozen = {name for name in reads if name not in states and store.get(name) is not None}
        written = [name for name, state in states.items() if state.is_written]
        host = session.environment.host
        self._pure = PureFunction(self.function, list(states), written, frozen, store.get, host, self.lowering)

    def admit_ops(self) -> None:
        refuse_host_ops(self.function)

    def __call__(self, *tensors: p.Tensor) -> list[p.Tensor]:
        count = len(self.inputs)
        results = self._pure(*tensors[:count], *map(p.constant, self._constants), *tensors[count:])
        written = [variable for variable in self.variables if variable.is_written]
        for at, variable in enumerate(written, len(self.fetches)):
            results[at] = p.with_shape(results[at], variable.shape, f"a new value of the variable '{variable.name}'")
        return results

    def _choose_inputs(self, feeds: Sequence[Feed]) -> list[Array]:
        """The inputs of the export, with a name for each open size. A string input that nothing reads is left out."""
        body = self.function.body
        for fetch, value in zip(self.fetches, body.results, strict=True):
            if value.type.dtype == dtypes.STRING:
                raise errors.UnimplementedError(f"'{fetch.tensor}' holds strings; --fetch only numeric tensors")
        used = {value for op in body.ops for value in uses(op)}
        kept = []
        for feed, argument in zip(feeds, body.arguments[: len(feeds)], strict=True):
            label = argument.name = feed.name or feed.tensor
            if argument.type.dtype == dtypes.STRING and argument not in used:
                body.arguments.remove(argument)
            elif argument.type.dtype in (dtypes.STRING, dtypes.RESOURCE, dtypes.VARIANT):
                kind = dtypes.NAMES[argument.type.dtype]
                raise errors.UnimplementedError(f"'{label}' is a {kind} tensor; --feed only numeric tensors")
            elif feed.shape is None:
                raise errors.InvalidArgumentError(f"the rank of '{label}' is unknown; give --shape {label}=n,...")
            else:
                kept.append((feed.name, label, dtypes.storage(argument.type.dtype), feed.shape))

        # Each open size becomes an identifier: the user's, or one made of the input's name and the axis.
        given = dict.fromkeys(size for *_, shape in kept for size in shape if isinstance(size, str))
        unnamed = {
            (at, axis): f"{label.removesuffix(':0')}_{axis}"
            for at, (_, label, _, shape) in enumerate(kept)
            for axis, size in enumerate(shape)
            if size is None
        }
        # It starts with a letter, unlike the sizes that a trace makes up.
        texts = [text if re.match("[A-Za-z]", text) else f"n{text}" for text in (*given, *unnamed.values())]
        names = dict(zip([*given, *unnamed], distinct_identifiers(texts), strict=True))
        return [
            Array(name, dtype, tuple(x if isinstance(x, int) else names[x or (at, i)] for i, x in enumerate(shape)))
            for at, (name, _, dtype, shape) in enumerate(kept)
        ]

    def _choose_variables(
        self, request: Request, reads: Sequence[str], writes: Sequence[str]
    ) -> dict[str, VariableSlot]:
        """Those that are asked for, then the others that are written, then the generators of random ops."""
        generators = hidden_variables(self.function.body.ops, self.function.library, seed=None)
        store, listed = self._session.environment.variables, request.variables
        refuse_repeats("variable", (variable.shared_name for variable in listed or ()))
        fed = {variable.shared_name: variable for variable in listed or ()}
        for name in sorted({*reads, *writes} - generators.keys() - fed.keys()):
            if listed is None or (name in writes and store.get(name) is not None):
                fed[name] = FedVariable(request.variable_label(name), name)
        states = {name: self._state(variable, name in writes) for name, variable in fed.items()}
        for name, (first, is_unseeded) in generators.items():
            states[name] = VariableSlot(
                name, first.dtype, first.shape, first, True, is_hidden=True, is_unseeded=is_unseeded
            )
        return states

    def _state(self, variable: FedVariable, is_written: bool) -> VariableSlot:
        name, declared = variable.shared_name, self._session.environment.declared
        if name not in declared:
            raise UnknownNameError.among("variable", name, declared)
        if variable.readonly and is_written:
            raise errors.InvalidArgumentError(f"the variable '{name}' is marked readonly, but the graph writes it")
        dtype, initial = dtypes.storage(declared[name].dtype), self._session.environment.variables.get(name)
        if dtype.hasobject:
            raise errors.UnimplementedError(f"the variable '{name}' is not numeric")
        known = declared[name].shape if initial is None else initial.shape
        shape = known if variable.shape is None else variable.shape
        fixed = tuple(size for size in shape or () if size is not None)
        if fixed != shape:
            raise errors.InvalidArgumentError(f"the shape of the variable '{name}' is not fully known")
        if known is not None and None not in known and shape != known:
            raise errors.InvalidArgumentError(f"the variable '{name}' has the shape {list(known)}, not {list(fixed)}")
        is_readonly = not is_written if variable.readonly is None else variable.readonly
        contiguous = None if initial is None else np.asarray(initial, order="C")
        return VariableSlot(variable.name, dtype, fixed, contiguous, is_written, is_readonly)


def refuse_repeats(kind: str, names: Iterable[str]) -> None:
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise errors.InvalidArgumentError(f"duplicate {kind}: '{name}' is given {count} times")
