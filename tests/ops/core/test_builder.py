import numpy as np
import pytest

from tensorkiln import errors
from tensorkiln.ir.dtypes import F32, I32, I64, STRING
from tensorkiln.ir.graph import Function, Location, Region, TensorType, Value
from tensorkiln.ops.core.builder import GraphBuilder
from tensorkiln.ops.lowering import evaluate


def test_a_built_graph_runs():
    graph = GraphBuilder(Region([x := Value(TensorType(F32))]))
    doubled = graph.op("ConcatV2", x, graph.op("Neg", x), np.array(0, I64))
    graph.region.results = graph.add("TopKV2", doubled, np.array(2, I32)).results
    values, indices = evaluate(Function("top", graph.region), [np.float32([1, -3])], None, None)
    assert (values.tolist(), indices.tolist()) == ([3, 1], [3, 0])


def test_attributes_follow_from_operands_and_defaults():
    graph = GraphBuilder()
    x = graph.constant([1, 2], F32)
    assert graph.add("ConcatV2", x, x, x, np.array(0, I64)).attrs == {"N": 3, "T": F32, "Tidx": I64}
    check = graph.effect("Assert", np.array(True), graph.constant(b"why", STRING), x)
    assert check.attrs == {"T": (STRING, F32), "summarize": 3}
    assert graph.region.after == [check]


def test_ops_have_the_location_and_only_constants_do_not_wait():
    first, location = GraphBuilder().add("NoOp"), Location("dense", "Dense")
    graph = GraphBuilder(None, location, [first])
    graph.op("Neg", np.array(1, F32))
    assert [(op.location, op.after) for op in graph.region.ops] == [(location, []), (location, [first])]


def test_a_wrong_number_of_operands_is_refused():
    with pytest.raises(errors.InvalidArgumentError, match="takes 2 inputs, not 1"):
        GraphBuilder().op("MatMul", np.eye(2))
