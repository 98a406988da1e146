"""Replace the ops that ask for or supply a gradient, which TensorFlow lacks, by TensorFlow's ops.

A function that asks for one is lowered to primitives as a whole, and those are raised again. It then reads its
variables first and writes them last. Assumes and gives prepared graph IR.
"""

from __future__ import annotations

import numpy as np

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.formats.tensorflow.writing.raising import raise_primitives
from tensorkiln.ir import sizes
from tensorkiln.ir.attributes import SHARED_NAME
from tensorkiln.ir.graph import Function, Op, Region, TensorType, Value, walk
from tensorkiln.ir.rewriter import Rewriter, rewrite
from tensorkiln.ops.core.builder import GraphBuilder
from tensorkiln.ops.core.context import Host, Variables
from tensorkiln.ops.core.names import CUSTOM_GRADIENT, GRADIENT
from tensorkiln.ops.lowering import Lowering
from tensorkiln.ops.variable_use import variable_use
from tensorkiln.passes.dead_code import remove_dead_code
from tensorkiln.passes.graph.pipeline import simplify_graph
from tensorkiln.primitives.tracing import trace

_STAND_IN_BATCH, _STAND_IN_SIZE = 2, 64  # not 1, which broadcasts, and easily halved


def expand_gradients(function: Function, variables: Variables, host: Host) -> Function:
    """The function without gradient ops. The argument is used up. Only the shapes of `variables` matter."""
    names = {op.name for op in walk(function.body)}
    if GRADIENT in names:
        try:
            return simplify_graph(_through_primitives(function, variables, host))
        except (p.NotCompilable, errors.UnimplementedError) as problem:
            raise errors.UnimplementedError(
                f"'{function.name}' takes a gradient, and cannot be written in TensorFlow's ops: {problem}"
            ) from None
    if CUSTOM_GRADIENT in names:
        rewrite(function.body, _drop_custom_gradient)
        return simplify_graph(function)
    return function


def _drop_custom_gradient(rewriter: Rewriter, op: Op) -> None:
    if op.name == CUSTOM_GRADIENT:
        rewriter.replace(op, op.operands[: len(op.results)])


class _TracedVariables(dict[str, p.Tensor]):
    def read(self, name: str) -> p.Tensor:
        return self[name]

    def write(self, name: str, value: p.Tensor) -> None:
        self[name] = value

    def is_initialized(self, name: str) -> bool:
        return True


def _through_primitives(function: Function, variables: Variables, host: Host) -> Function:
    body = function.body
    reads, writes = variable_use(body.ops, function.library)
    handles = {op.attrs[SHARED_NAME]: op for op in walk(body) if op.name == "VarHandleOp"}
    if not {*reads, *writes} <= handles.keys():
        raise p.NotCompilable("it draws random numbers")

    def run(*tensors: p.Tensor) -> list[p.Tensor]:
        state = _TracedVariables(zip(reads, tensors[len(body.arguments) :], strict=True))
        results = Lowering(state, host, function.library).run_region(body, tensors[: len(body.arguments)])
        return [*results, *(state[name] for name in writes)]

    types = [*map(_with_symbols, body.arguments), *(variables.read(name).type for name in reads)]
    primitives = remove_dead_code(trace(run, types, list(map(_stand_in, types))))
    _refuse_fixed_sizes(primitives)

    raised = Region(body.arguments, list(handles.values()))
    graph = GraphBuilder(raised)
    loads = [graph.op("ReadVariableOp", handles[name].result, dtype=handles[name].attrs["dtype"]) for name in reads]
    results = raise_primitives(primitives.body, [*body.arguments, *loads], raised)
    raised.results = results[: len(body.results)]
    graph.after = list(raised.after)  # nothing is stored until every check has passed
    for name, value in zip(writes, results[len(body.results) :], strict=True):
        graph.effect("AssignVariableOp", handles[name].result, value)
    return Function(function.name, raised)


def _with_symbols(argument: Value) -> TensorType:
    dtype, shape = argument.type
    if shape is None:
        raise p.NotCompilable(f"the rank of '{argument.name}' is open")
    return TensorType(
        dtype, tuple(sizes.symbol(f"{argument.name}[{at}]") if x is None else x for at, x in enumerate(shape))
    )


def _stand_in(type: TensorType) -> np.ndarray:
    """An example for the trace, which decides the guards by it."""
    defaults = [_STAND_IN_BATCH, *[_STAND_IN_SIZE] * len(type.dims)]
    shape = [size if isinstance(size, int) else default for size, default in zip(type.dims, defaults, strict=False)]
    return np.broadcast_to(np.ones((), type.dtype), shape)


def _refuse_fixed_sizes(function: Function) -> None:
    """Refuse a guard that fixes an open size. Guards become assertions, and only the stand-ins would pass this one."""
    for op in walk(function.body):
        fact = op.attrs["fact"] if op.name == "guard" else None
        if isinstance(fact, sizes.Condition) and fact.relation == "==" and len(fact.expression.symbols) == 1:
            raise p.NotCompilable(f"{op.location} needs a size or value that is open; fix it in the input signature")
