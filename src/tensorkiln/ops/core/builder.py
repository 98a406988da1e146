"""Write TensorFlow ops into graph IR, with their attributes and the dtypes of their results filled in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tensorkiln.errors import InternalError
from tensorkiln.ir.graph import Location, Op, Region, TensorType, Value
from tensorkiln.ir.rewriter import Rewriter
from tensorkiln.ops.core.registry import find_signature
from tensorkiln.ops.core.signatures import OpSignature


class GraphBuilder:
    """Appends ops to `region`, or to a new one. They have `location`, and all but constants wait for the ops `after`.

        graph = GraphBuilder(body, location)
        flat = graph.op("Reshape", x, np.array([-1, 64], I32))
        y = graph.op("Relu", graph.op("MatMul", flat, weights, transpose_b=True))

    An operand that is an array becomes a constant. The operands of a list input are passed in line with the others.
    Results have no shapes yet: those are found when the graph is lowered.
    """

    def __init__(
        self, region: Region | None = None, location: Location | None = None, after: Sequence[Op] = ()
    ) -> None:
        self.region = Region() if region is None else region
        self.location = location
        self.after = after

    @staticmethod
    def inserting(rewriter: Rewriter, location: Location | None = None, after: Sequence[Op] = ()) -> GraphBuilder:
        """A builder whose ops go before the one that `rewriter` is visiting."""
        return GraphBuilder(rewriter.regions[-1], location, after)

    def add(self, name: str, /, *operands: Value | np.ndarray, **attrs: object) -> Op:
        """Append an op. An attribute that is not given follows from the operands, or else has its default."""
        signature = find_signature(name)
        if signature is None:
            raise InternalError(f"there is no op {name}")
        values = [operand if isinstance(operand, Value) else self.constant(operand) for operand in operands]
        attrs = signature.defaults | _implied_attrs(signature, values, attrs) | attrs
        types = map(TensorType, signature.output_dtypes(attrs))
        op = Op(name, values, types, attrs, (), self.location_for(name), () if name == "Const" else self.after)
        self.region.ops.append(op)
        return op

    def op(self, name: str, /, *operands: Value | np.ndarray, **attrs: object) -> Value:
        """As `add`, but gives the op's first result."""
        return self.add(name, *operands, **attrs).results[0]

    def effect(self, name: str, /, *operands: Value | np.ndarray, **attrs: object) -> Op:
        """As `add`, for an op that must run although no result of the region needs it."""
        op = self.add(name, *operands, **attrs)
        self.region.after.append(op)
        return op

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """An array is not copied, so it must not change afterwards."""
        array = np.asarray(value, dtype)
        return self.op("Const", value=array, dtype=array.dtype)

    def location_for(self, name: str) -> Location | None:
        """The location of a new op of type `name`. A subclass may give each op a node name of its own."""
        return self.location


def _implied_attrs(signature: OpSignature, operands: Sequence[Value], given: Mapping[str, object]) -> dict[str, object]:
    """The attributes that give the lengths and the dtypes of the inputs."""
    lists = [port for port in signature.inputs if port.is_list]
    implied: dict[str, object] = {}
    if len(lists) == 1:  # with several, only the caller knows where one ends
        (port,) = lists
        count = len(operands) - len(signature.inputs) + 1
        implied = {port.type: (None,) * count} if port.is_type_list else {port.count_attr: count}
    for port, group in zip(signature.inputs, signature.group_inputs(operands, {**implied, **given}), strict=True):
        dtypes = tuple(value.type.dtype for value in (group if isinstance(group, list) else [group]))
        if port.is_type_list:
            implied[port.type] = dtypes
        elif dtypes and port.type in signature.attrs:
            implied[port.type] = dtypes[-1]
    return implied
