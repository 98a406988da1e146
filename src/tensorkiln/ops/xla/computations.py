"""The functions of scalars that XLA's reductions, scatters and sorts take as attributes."""

from __future__ import annotations

from collections.abc import Sequence

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import BOOL, DType
from tensorkiln.ir.graph import FunctionRef, Op, TensorType, Value
from tensorkiln.ops.core.context import Context
from tensorkiln.primitives import Tensor, Tensors
from tensorkiln.primitives.core import PRIMITIVES, bind
from tensorkiln.primitives.reductions import COMBINERS
from tensorkiln.primitives.replay import Replay
from tensorkiln.primitives.tracing import trace

_LOGICAL_COMBINERS = {"or": "max", "and": "min"}


class Computation:
    """A function of scalars, traced once so that it can be recognised, or applied to whole tensors at a time."""

    def __init__(self, function: FunctionRef, takes: Sequence[DType], gives: Sequence[DType], context: Context) -> None:
        body = context.library[function.name].body
        for values, wanted, verb in ((body.arguments, takes, "take"), (body.results, gives, "give")):
            found = [dtypes.storage(value.type.dtype) for value in values]
            p.require(found == list(wanted), "'{}' must {} {}, not {}", function.name, verb, wanted, found)
        try:
            self._body = trace(lambda *xs: context.run(body, xs), [TensorType(dtype, ()) for dtype in takes]).body
        except p.NotCompilable as problem:
            raise errors.UnimplementedError(f"'{function.name}' cannot be compiled: {problem}") from None
        p.require(not any(value.type.dims for value in self._body.results), "'{}' must give scalars", function.name)

    @property
    def combiner(self) -> str | None:
        """The name under which the primitives know this function of two arguments, if they do."""
        (result, *others), arguments = self._body.results, self._body.arguments
        if others or not result.op or set(result.op.operands) != set(arguments):
            return None
        if result.type.dtype == BOOL:
            return _LOGICAL_COMBINERS.get(result.op.name)
        return result.op.name if result.op.name in COMBINERS else None

    @property
    def gives_last_argument(self) -> bool:
        return self._body.results == self._body.arguments[-1:]

    def __call__(self, *arguments: Tensor) -> list[Tensor]:
        """The function of each element of the arguments, which broadcast."""
        shape = p.broadcast_shapes(*(x.shape for x in arguments))
        results = _ElementwiseReplay().region(self._body, [p.broadcast(x, shape) for x in arguments])
        return [p.broadcast(result, shape) for result in results]


class _ElementwiseReplay(Replay):
    """Replays scalar code on tensors of one shape."""

    def define(self, values: Sequence[Value], tensors: Tensors, binds_sizes: bool) -> None:
        super().define(values, tensors, binds_sizes=False)

    def results(self, op: Op, operands: Tensors) -> Tensors:
        if op.name == "constant" and not op.result.type.dims:
            return super().results(op, operands)
        if op.name in PRIMITIVES and PRIMITIVES[op.name].elementwise and not op.result.type.dims:
            return [bind(PRIMITIVES[op.name], *operands, **op.attrs)]
        raise errors.UnimplementedError(f"its function must be elementwise, and {op.location or op.name} is not")
