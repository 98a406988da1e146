"""A loaded model among tensors: its signatures take and give them, and in a trace their graphs are inlined."""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorkiln.eager.functions import ensure_form
from tensorkiln.eager.recording import convert, current_recorder, dtype_in
from tensorkiln.eager.scopes import placement_for
from tensorkiln.eager.state import Mount, mount_of
from tensorkiln.eager.tensors import Form, Tensor, has_gradient
from tensorkiln.eager.variables import Variable, model_variable
from tensorkiln.frontend.entry import Entry
from tensorkiln.frontend.inputs import Shape
from tensorkiln.frontend.loader import Loader
from tensorkiln.frontend.signature import Signature, assemble
from tensorkiln.frontend.variables import Variables
from tensorkiln.ir.graph import Function, FunctionRef, Location, Op, walk
from tensorkiln.ops.context import MODEL
from tensorkiln.ops.effects import Effect, effect_of
from tensorkiln.ops.registry import find_definition
from tensorkiln.ops.variable_use import generator_name


class _Inlinable(NamedTuple):
    function: Function
    variables: list[Variable]


_inlinable: weakref.WeakKeyDictionary[Entry, _Inlinable] = weakref.WeakKeyDictionary()


def call_signature(signature: Signature, inputs: Mapping[str, Any]) -> dict[str, Any]:
    feeds, ports = signature._feeds(inputs), signature._output_ports
    shapes = [port.shape if port.kind == "dense" else None for port in ports for _ in port.tensors]
    results = iter(call_entry(signature._loader, signature._entry(feeds), list(feeds.values()), shapes))
    return {port.key: assemble(port, results) for port in ports}  # type: ignore[arg-type]


def call_entry(loader: Loader, entry: Entry, values: Sequence[Any], shapes: Sequence[Shape] = ()) -> list[Tensor]:
    """`shapes` are those of the results, if they are declared."""
    pairs = list(zip(values, entry.specs, strict=True))
    recorder = current_recorder()
    if recorder is None and (placement := placement_for(loader.jit.device)):
        values = [x if dtype_in(x) is None or isinstance(x, Tensor) else convert(x, spec.dtype) for x, spec in pairs]
        return list(entry.run_placed(placement, values))
    if recorder is None:
        arrays = [x if dtype_in(x) is None else convert(x, spec.dtype, spec.name)._array for x, spec in pairs]
        return [Tensor(array, array.dtype) for array in entry.run(arrays)]
    mount = mount_of(loader)
    if entry not in _inlinable:
        _inlinable[entry] = _with_process_names(entry.function(differentiable=True), mount)
    function, variables = _inlinable[entry]
    recorder.mounts[mount] = None
    for variable in variables:
        recorder.note_use(variable)
    operands = [ensure_form(x, Form(spec.dtype, spec.shape), spec.name) for x, spec in pairs]  # type: ignore[arg-type]
    return list(recorder.inline(function, operands, shapes or [None] * len(function.body.results)))


def float_variables(variables: Variables) -> dict[str, Variable]:
    """Those of `model.variables` that can have a gradient, by name."""
    mount = mount_of(variables._loader)
    return {name: each for name in variables if has_gradient(each := model_variable(mount, name))}


def _with_process_names(function: Function, mount: Mount) -> _Inlinable:
    """Rename the state and the functions that a model's graph names, so that two models keep theirs apart."""
    variables: dict[str, Variable] = {}
    for each in (function, *function.library.values()):
        for op in walk(each.body):
            definition = find_definition(op.name)
            if definition and definition.host_reason and "context" in definition.keywords:
                op.attrs[MODEL] = mount.name
            original = op.attrs.get("shared_name")
            if original and effect_of(op.name) == Effect.NAMES:
                op.attrs["shared_name"] = mount.name_for(original)
                if original in mount.environment.declared:
                    variables[original] = model_variable(mount, original)
            elif effect_of(op.name) == Effect.DRAWS:
                _rename_generator(op, mount)
            for name, value in op.attrs.items():
                if isinstance(value, FunctionRef) and value.name:
                    op.attrs[name] = value._replace(name=mount.name_for(value.name))
    library = {mount.name_for(name): each.body for name, each in function.library.items()}
    function.library = {name: Function(name, body) for name, body in library.items()}
    return _Inlinable(function, list(variables.values()))


def _rename_generator(op: Op, mount: Mount) -> None:
    original, location = generator_name(op), op.location or Location("", op.name)
    op.location = location._replace(function=mount.name_for(location.function))
    mount.originals[generator_name(op)] = original
