"""A graph as an optimiser sees it: a small, stable view of prepared graph IR."""

from __future__ import annotations

import functools
import types
from collections.abc import Mapping, Sequence

import numpy as np

from tensorkiln import errors
from tensorkiln.eager.recording import Recorder, convert
from tensorkiln.eager.structures import NestFunction, flatten
from tensorkiln.eager.tensors import Form
from tensorkiln.ir import dtypes
from tensorkiln.ir.graph import Function, Op, Value, walk
from tensorkiln.ir.rewriter import Rewriter, rewrite
from tensorkiln.passes.graph.expand_composites import become_call


def trace_stand_in(op: Op, operands: Sequence[Value], compute: NestFunction) -> Function:
    """`compute` as a function of tensors like `operands`, whose ranks are unknown, that gives the op's results."""
    recorder = Recorder(op.location.node if op.location else op.name)
    arguments = [recorder.argument(Form(value.type.dtype)) for value in operands]
    with recorder.active():
        leaves = flatten(compute(*arguments))[0]
        if len(leaves) != len(op.results):
            raise errors.InvalidArgumentError(f"{op.location}: it has {len(op.results)} outputs, not {len(leaves)}")
        pairs = zip(leaves, op.results, strict=True)
        recording = recorder.finish([convert(leaf, value.type.dtype, "an output") for leaf, value in pairs])
    if recording.variables or recording.routes.models or recording.captures:
        raise errors.InvalidArgumentError(f"{op.location}: what stands for it may use no variable, model or table")
    return recording.function


class Output:
    """A tensor of the graph."""

    def __init__(self, graph: Graph, value: Value) -> None:
        self._graph, self._value = graph, value

    @property
    def node(self) -> Node | None:
        """What gives it, or None for an input of the graph or of a loop."""
        return self._graph._nodes[self._value.op] if self._value.op else None

    @property
    def dtype(self) -> dtypes.DType:
        return self._value.type.dtype

    @property
    def constant(self) -> np.ndarray | None:
        """Its elements, read-only, if it comes from a `Const`."""
        op = self._value.op
        return np.broadcast_to(op.attrs["value"], op.attrs["value"].shape) if op and op.name == "Const" else None


class Node:
    """A TensorFlow op in the graph: `op` is its type. It shows the node as it was before any replacement."""

    def __init__(self, graph: Graph, op: Op) -> None:
        self._op = op
        self.name, self.op = op.location.node if op.location else op.name, op.name
        self.attrs: Mapping[str, object] = types.MappingProxyType(op.attrs)
        self.inputs, self.outputs = tuple(map(graph._output, op.operands)), tuple(map(graph._output, op.results))

    def __repr__(self) -> str:
        return f"<Node '{self.name}' ({self.op})>"


class Graph:
    """The part of a model that a call needs, with its functions inlined."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._output = functools.cache(functools.partial(Output, self))
        self._nodes = {op: Node(self, op) for op in walk(function.body)}
        self._removed: set[Op] = set()
        body = function.body
        self._preserved = [op for op in (*(value.op for value in body.results), *body.after) if op]

    @property
    def nodes(self) -> list[Node]:
        """All of them, each after its inputs. Those in a branch or a loop follow its `If`, `Case` or `While`."""
        return [node for op, node in self._nodes.items() if op not in self._removed]

    def replace(self, node: Node, compute: NestFunction, inputs: Sequence[Output] | None = None) -> None:
        """Let `compute`, a function over tk's ops, give the node's outputs from `inputs`: by default, the node's own.

        The node keeps its name, and nodes that nothing needs any longer are dropped.
        """
        op, operands = node._op, [each._value for each in (node.inputs if inputs is None else inputs)]
        callee = trace_stand_in(op, operands, compute)
        op.operands = operands
        become_call(op, callee, self._function)

    def remove(self, node: Node) -> None:
        """Drop a node whose outputs nothing uses, such as an `Assert`."""
        self._removed.add(node._op)

    def _preserved_names(self) -> frozenset[str]:
        return frozenset(self._nodes[op].name for op in self._preserved if op.name not in ("Assert", "NoOp"))

    def _finish(self, preserve: frozenset[str]) -> Function:
        if dropped := sorted(preserve & {self._nodes[op].name for op in self._removed.intersection(self._preserved)}):
            raise errors.InvalidArgumentError(f"it dropped the preserved node '{dropped[0]}'")
        if self._removed:
            rewrite(self._function.body, self._drop_if_removed)
        return self._function

    def _drop_if_removed(self, rewriter: Rewriter, op: Op) -> None:
        """What waited for a removed op waits for whatever that one did."""
        if op in self._removed:
            rewriter.replace(op, op.results, op.after)
