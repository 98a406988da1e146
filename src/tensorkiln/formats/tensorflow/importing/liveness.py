"""Replace Switch and Merge by the condition under which each node runs.

In TensorFlow 1 one output of a Switch is dead, so is every node with a dead input, and a Merge passes on the input
that is alive. Here each node gets a guard instead: the predicates, outermost first, and the value that each must
have. A Merge becomes joins, each of which chooses between two values by one predicate.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tensorkiln import errors
from tensorkiln.formats.tensorflow.importing.control_ops import LIKE, MERGES, SWITCHES, UNWRAP
from tensorkiln.formats.tensorflow.importing.nodes import NodeBlock, NodeOutput, TfNode, check_nesting
from tensorkiln.ir import dtypes
from tensorkiln.ir.graph import Attrs
from tensorkiln.ir.traversal import reached

Guard = tuple[tuple[NodeOutput, bool], ...]
_Leaf = Callable[[int | None, Guard], NodeOutput]
JOIN = "join by predicate"  # its inputs are the value if the predicate is true, and the value if it is false
_MAX_CASES = 10_000


class _Flow(NamedTuple):
    """A tensor that can be alive."""

    value: NodeOutput  # where it is computed, which may be outside the branch that it was passed into
    gate: TfNode  # what must have run first; the tensor is alive when this node is


class Liveness:
    """Rewrites a block, whose nodes are in order, so that it has no Switch or Merge. Dead nodes are dropped.

    Afterwards `guards` has the guard of every node, and `predicates` the predicate of every join.
    """

    def __init__(self, block: NodeBlock) -> None:
        self.guards: dict[TfNode, Guard] = {block.parameters: ()}
        self.predicates: dict[TfNode, NodeOutput] = {}
        self._nodes: list[TfNode] = []
        self._gates: dict[TfNode, TfNode] = {block.parameters: block.parameters}  # a node that is always dead has none
        self._flows: dict[NodeOutput, _Flow | None] = {}
        for node in block.nodes:
            self._visit(node)
        block.controls = [self._gates[node] for node in block.controls if node in self._gates]
        block.results = [self._result(tensor, block) for tensor in block.results]
        needed = reached(block.roots(), TfNode.sources)
        block.nodes = [node for node in self._nodes if node in needed]

    def _flow(self, tensor: NodeOutput) -> _Flow | None:
        """The flow of an output, or None if it is always dead."""
        if tensor in self._flows:
            return self._flows[tensor]
        node, index = tensor
        if (node, 0) in self._flows:
            raise node.error(f"it has no output {index}")
        return _Flow(tensor, self._gates[node]) if node in self._gates else None

    def _add(self, node: TfNode, guard: Guard, controls: Iterable[TfNode] = ()) -> TfNode:
        check_nesting(len(guard), node)
        node.controls = list(controls)
        self.guards[node] = guard
        self._nodes.append(node)
        return node

    def _visit(self, node: TfNode) -> None:
        flows = [self._flow(tensor) for tensor in node.inputs]
        controls = [self._gates[control] for control in node.controls if control in self._gates]
        if node.op in MERGES:
            self._merge(node, {index: flow for index, flow in enumerate(flows) if flow}, controls)
            return
        if node.op == "ControlTrigger":
            self._gates[node] = self._add(node.derive("NoOp"), (), controls)
            return
        alive = [flow for flow in flows if flow]
        if len(alive) < len(flows) or len(controls) < len(node.controls):
            return
        controls += [flow.gate for flow in alive]
        guard = _conjunction(self.guards[control] for control in controls)
        if guard is None:
            return
        node.inputs = [flow.value for flow in alive]
        if node.op not in SWITCHES and node.op not in ("Identity", "Const"):
            self._gates[node] = self._add(node, guard, controls)
            return
        # These compute nothing, so their values stay outside the branch, where every other branch sees them too.
        gate = self._gates[node] = self._add(node.derive("NoOp"), guard, controls)
        if node.op in SWITCHES:
            self._switch(node, gate)
        else:
            value = node.inputs[0] if node.op == "Identity" else (self._add(node, ()), 0)
            self._flows[node, 0] = _Flow(value, gate)

    def _switch(self, node: TfNode, gate: TfNode) -> None:
        """Each output is the data, under a guard with one more term. A constant predicate kills one of them."""
        data, predicate = node.inputs
        negated = False
        if predicate[0].op == "LogicalNot":
            predicate, negated = predicate[0].inputs[0], True
        known = _constant_truth(predicate[0])
        for index in (0, 1):
            wanted = bool(index) != negated
            guard = self.guards[gate]
            branch = _conjunction([guard, ((predicate, wanted),)]) if known is None else guard
            alive = branch is not None and known in (None, wanted)
            flow = _Flow(data, self._add(node.derive("NoOp"), branch or (), [gate])) if alive else None
            self._flows[node, index] = flow

    def _merge(self, node: TfNode, flows: dict[int, _Flow], controls: list[TfNode]) -> None:
        """Replace a Merge by joins over a decision tree. `flows` are its inputs that can be alive, by position."""
        if not flows:
            return
        guards = {index: self.guards[flow.gate] for index, flow in flows.items()}
        first, *others = guards.values()
        context = tuple(term for term in first if all(term in other for other in others))
        cases = _Cases(node, guards)
        tree = cases.split(context, list(flows))

        def choose(leaf: _Leaf) -> NodeOutput:
            return self._join(node, tree, context, leaf, flows)

        def position(index: int | None, _: Guard) -> NodeOutput:
            return self._constant(node, np.array(index or 0, np.int32))

        def wrapped(index: int | None, guard: Guard) -> NodeOutput:
            if index is None:
                return self._add(node.derive("OptionalNone"), ()), 0
            wrap = node.derive("OptionalFromValue", [flows[index].value])
            return self._add(wrap, guard, [flows[index].gate, *_deciders(guard)]), 0

        guard = context
        if cases.complete:
            value = choose(lambda index, _: flows[index or 0].value)
        else:  # the Merge can itself be dead, and a computed predicate says when
            alive = choose(lambda index, _: self._constant(node, np.array(index is not None)))
            guard = (*context, (alive, True))
            like = {LIKE: next(iter(flows.values())).value}
            value = self._add(node.derive(UNWRAP, [choose(wrapped)], like), guard, [alive[0]]), 0
        waits = [*controls, *(flow.gate for flow in flows.values()), value[0]]
        gate = self._gates[node] = self._add(node.derive("NoOp"), guard, waits)
        self._flows[node, 0], self._flows[node, 1] = _Flow(value, gate), _Flow(choose(position), gate)

    def _join(self, merge: TfNode, tree: _Tree, context: Guard, leaf: _Leaf, flows: dict[int, _Flow]) -> NodeOutput:
        """The joins that follow a tree. `leaf` gives the value for the live input, if any, under a guard."""
        if not isinstance(tree, _Split):
            return leaf(tree, context)
        arms = []
        for wanted, subtree in ((True, tree.if_true), (False, tree.if_false)):
            guard = (*context, (tree.predicate, wanted))
            value = self._join(merge, subtree, guard, leaf, flows)
            gates = [flows[subtree].gate] if isinstance(subtree, int) else []
            arms.append((self._add(merge.derive("Identity", [value]), guard, [*gates, *_deciders(guard)]), 0))
        join = self._add(merge.derive(JOIN, arms), context)
        self.predicates[join] = tree.predicate
        return join, 0

    def _constant(self, origin: TfNode, value: np.ndarray) -> NodeOutput:
        return self._add(origin.constant(value), ()), 0

    def _result(self, tensor: NodeOutput, block: NodeBlock) -> NodeOutput:
        """The value of a fetch, after checks that it is alive."""
        node, index = tensor
        message = f"'{node.name}:{index}' has no value, since it is in a branch that is not taken"
        flow = self._flow(tensor)
        if flow is None:
            raise errors.InvalidArgumentError(message)
        guard, checks = self.guards[flow.gate], []
        for depth, (predicate, wanted) in enumerate(guard):
            operands = [self._constant(node, np.array(False)), self._constant(node, np.array(message.encode(), object))]
            attrs: Attrs = {"T": (dtypes.STRING,)}
            untaken = (*guard[:depth], (predicate, not wanted))
            checks.append(self._add(node.derive("Assert", operands, attrs), untaken, _deciders(untaken)))
        block.controls += [flow.gate, *checks]
        return (self._add(node.derive("Identity", [flow.value]), (), checks), 0) if checks else flow.value


class _Split(NamedTuple):
    predicate: NodeOutput
    if_true: _Tree
    if_false: _Tree


_Tree = _Split | int | None  # a leaf is the input that is alive, if any is


class _Cases:
    """Builds the decision tree that finds the live input of a Merge."""

    def __init__(self, merge: TfNode, guards: dict[int, Guard]) -> None:
        self.merge, self.guards = merge, guards
        self.complete = True  # whether some input is alive at every leaf
        self.count = 0

    def split(self, context: Guard, candidates: list[int]) -> _Tree:
        check_nesting(len(context), self.merge)
        self.count += 1
        if self.count > _MAX_CASES:
            raise self.merge.error("its inputs depend on too many unrelated predicates", errors.UnimplementedError)
        if not candidates:
            self.complete = False
            return None
        undecided = [[term for term in self.guards[index] if term not in context] for index in candidates]
        if not all(undecided):
            return candidates[undecided.index([])]
        predicate, _ = undecided[0][0]
        arms = []
        for wanted in (True, False):
            possible = [index for index in candidates if (predicate, not wanted) not in self.guards[index]]
            arms.append(self.split((*context, (predicate, wanted)), possible))
        return _Split(predicate, *arms)


def _conjunction(guards: Iterable[Guard]) -> Guard | None:
    """The guard that holds when all of these do, or None if they contradict each other."""
    result: Guard = ()
    for guard in guards:
        if len(guard) > len(result):
            result, guard = guard, result
        if guard != result[: len(guard)]:
            if any((predicate, not wanted) in result for predicate, wanted in guard):
                return None
            result += tuple(term for term in guard if term not in result)
    return result


def _deciders(guard: Guard) -> list[TfNode]:
    """The nodes that compute a guard's predicates."""
    return [node for (node, _), _ in guard]


def _constant_truth(node: TfNode) -> bool | None:
    value = node.attrs.get("value") if node.op == "Const" else None
    return bool(value) if value is not None and value.shape == () and value.dtype == dtypes.BOOL else None
