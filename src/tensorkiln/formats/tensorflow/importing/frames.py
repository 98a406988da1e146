"""Turn TensorFlow 1's loop frames (Enter, Merge, Switch, NextIteration, Exit) into loop nodes with blocks.

A value comes into a frame through Enter, and a Merge joins it with its next value. A Switch on the loop's condition
sends it to the body, which ends in NextIteration, or to an Exit. The nodes before the Switches are the header, which
runs at every test. The condition's block is a copy of it, and the body and the exits copy the parts that they use.

Assumes a pruned block. Guarantees that it has no frames and no cycles, and is in order. The Switch and Merge nodes
of conditionals stay in the block itself, and are rebuilt inside the loops.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Flag

from tensorkiln import errors
from tensorkiln.formats.tensorflow.importing.conditionals import rebuild_conditionals
from tensorkiln.formats.tensorflow.importing.control_ops import (
    ENTERS,
    EXITS,
    FRAME_OPS,
    LOOP,
    MERGES,
    NEXT_ITERATIONS,
    REFERENCES,
    SWITCHES,
)
from tensorkiln.formats.tensorflow.importing.nodes import (
    NodeBlock,
    NodeOutput,
    TfNode,
    check_nesting,
    parameters,
    sort_nodes,
)
from tensorkiln.ir.traversal import reached
from tensorkiln.ops.effects import is_repeatable


@dataclass(eq=False)
class _Frame:
    name: str
    parent: _Frame | None
    depth: int
    nodes: list[TfNode] = field(default_factory=list)  # with its own Enters and Exits


class _LoopSide(Flag):
    """When a node of a loop runs: at every test of the condition, when it holds, or when it fails."""

    HEADER = 0
    BODY = 1
    EXIT = 2


def rebuild_loops(block: NodeBlock) -> None:
    root, *frames = _find_frames(block)
    for frame in sorted(frames, key=lambda frame: -frame.depth):
        assert frame.parent is not None
        frame.parent.nodes += _leave_frame(frame)
    block.nodes = sort_nodes(root.nodes)


def _find_frames(block: NodeBlock) -> list[_Frame]:
    """Sort the nodes into frames. The first is the root, which is outside every loop."""
    root = _Frame("", None, 0)
    children: dict[tuple[_Frame, str], _Frame] = {}
    result_frames: dict[TfNode, _Frame] = {}
    for node in sort_nodes(block.nodes):
        sources = {result_frames.get(source, root) for source in node.forward_sources()} or {root}
        if len(sources) > 1:
            names = " and ".join(sorted(f"'{frame.name}'" for frame in sources))
            raise node.error(f"its inputs come from different loop frames, {names}")
        frame = sources.pop()
        if node.op in ENTERS:
            name = node.attrs.get("frame_name", "")
            check_nesting(frame.depth + 1, node)
            frame = children.setdefault((frame, name), _Frame(name, frame, frame.depth + 1))
        elif node.op in EXITS | NEXT_ITERATIONS and frame is root:
            raise node.error("it is in no loop frame")
        frame.nodes.append(node)
        result_frames[node] = (frame.parent or root) if node.op in EXITS else frame
    for node in block.roots():
        if result_frames.get(node, root) is not root:
            raise node.error(f"it is inside the loop '{result_frames[node].name}', so it cannot be fetched or run")
    for node in block.nodes:
        for source, _ in node.inputs:
            if source.op in NEXT_ITERATIONS and result_frames[source] is not result_frames[node]:
                raise node.error(f"its input '{source.name}' belongs to another loop frame")
    return [root, *children.values()]


def _leave_frame(frame: _Frame) -> list[TfNode]:
    """The nodes that stand for a frame in its parent. One that never iterates is dissolved into identities."""
    if any(node.op in NEXT_ITERATIONS for node in frame.nodes) and not _stalls(frame):
        return _Loop(frame).rebuild()
    for node in frame.nodes:
        node.inputs = [tensor for tensor in node.inputs if node.op not in MERGES or tensor[0].op not in NEXT_ITERATIONS]
    for node in frame.nodes:
        if node.op in FRAME_OPS or node.op == "LoopCond":
            node.become_identity(node.inputs[0])
    return frame.nodes


def _stalls(frame: _Frame) -> bool:
    """Whether there is no second iteration, because every predicate enters the frame for the first one alone."""
    predicates = [_predicate(node)[0] for node in frame.nodes if node.op in SWITCHES]
    return all(node.op in ENTERS and not node.attrs["is_constant"] for node in predicates)


class _Loop:
    """One frame that iterates. Its inner frames have been rebuilt already.

    The loop's values start as `initial`. The first ones change, and `updates` has the NextIteration of each.
    """

    def __init__(self, frame: _Frame) -> None:
        self.name = frame.name
        self.nodes = sort_nodes(frame.nodes)
        self.slots: dict[TfNode, int] = {}  # the loop value that each Merge or Enter stands for
        self.initial: list[NodeOutput] = []
        self.updates: list[TfNode] = []
        self.references: list[int] = []
        self._find_values()
        self.condition = self._find_condition()
        self.switches = {node for node in self.nodes if node.op in SWITCHES and _predicate(node) == self.condition}
        self.sides: dict[TfNode, _LoopSide] = {}
        for node in self.nodes:
            self.sides[node] = self._find_side(node)

    def rebuild(self) -> list[TfNode]:
        enters = [node for node in self.nodes if node.op in ENTERS]
        loop = self.condition[0].derive(LOOP, self.initial, {REFERENCES: tuple(self.references)})
        loop.controls = [control for node in enters for control in node.controls]
        loop.position = max(node.position for node in enters)

        awaited = [each for node in self.nodes for each in node.controls if self._runs_on(_LoopSide.HEADER, each)]
        test = self._block(_LoopSide.HEADER, [self.condition], awaited)
        body = self._block(_LoopSide.BODY, [(node, 0) for node in self.updates], [])
        body.results += [(body.parameters, slot) for slot in range(len(self.updates), len(self.initial))]
        loop.blocks = (test, body)

        exits = [node for node in self.nodes if node.op in EXITS]
        copies, results = self._copy(_LoopSide.EXIT, [(node, 0) for node in exits], loop)
        for node, result in zip(exits, results, strict=True):
            node.controls = []
            node.become_identity(result)
        for node in copies:
            if not node.inputs:
                node.controls.append(loop)
        return [loop, *copies, *exits]

    def _find_values(self) -> None:
        """Number the loop's values: first those that change, then those that only enter the frame."""
        for node in self.nodes:
            updates = [source for source, _ in node.inputs if source.op in NEXT_ITERATIONS]
            if updates:
                enters = [source for source, _ in node.inputs if source.op in ENTERS]
                if node.op not in MERGES or (len(updates), len(enters), len(node.inputs)) != (1, 1, 2):
                    raise self._irregular(node, "a loop value must merge one Enter with one NextIteration")
                if node.op == "RefMerge":
                    self.references.append(len(self.initial))
                self.slots[node] = len(self.initial)
                self.initial.append(enters[0].inputs[0])
                self.updates += updates
        entering: dict[NodeOutput, int] = {}
        for node in self.nodes:
            if node not in self.slots and node.op not in ENTERS:
                for source, _ in node.inputs:
                    if source.op in ENTERS:
                        self.slots[source] = entering.setdefault(source.inputs[0], len(self.initial) + len(entering))
        self.initial += entering

    def _find_condition(self) -> NodeOutput:
        conditions = {(node, 0): None for node in self.nodes if node.op == "LoopCond"}
        if not conditions:  # a loop that was built by hand
            leaving = [_skip_identities(node.inputs[0])[0] for node in self.nodes if node.op in EXITS]
            conditions = {_predicate(node): None for node in leaving if node.op in SWITCHES}
        if len(conditions) != 1:
            raise self._irregular(self.nodes[0], "a loop must have exactly one condition")
        return next(iter(conditions))

    def _find_side(self, node: TfNode) -> _LoopSide:
        side = _LoopSide.HEADER
        if node.op in ENTERS or node in self.slots:
            return side
        for source, index in node.inputs:
            if source in self.switches:
                side |= _LoopSide.BODY if index else _LoopSide.EXIT
        for source in node.forward_sources():
            side |= self.sides[source]
        in_body, in_exit = _LoopSide.BODY in side, _LoopSide.EXIT in side
        if (in_body and (in_exit or node.op in EXITS)) or (in_exit and node.op in NEXT_ITERATIONS):
            raise self._irregular(node, "values may leave a loop only when its condition fails")
        return side

    def _runs_on(self, side: _LoopSide, node: TfNode) -> bool:
        return self.sides.get(node) == side and node not in self.slots and node.op not in ENTERS

    def _block(self, side: _LoopSide, results: list[NodeOutput], effects: list[TfNode]) -> NodeBlock:
        start = parameters(self.name)
        nodes, copied = self._copy(side, [*results, *((node, 0) for node in effects)], start)
        block = NodeBlock(start, nodes, copied[: len(results)], [node for node, _ in copied[len(results) :]])
        rebuild_conditionals(block)
        return block

    def _copy(
        self, side: _LoopSide, results: list[NodeOutput], values: TfNode
    ) -> tuple[list[TfNode], list[NodeOutput]]:
        """Copy what computes `results` on one side of the condition, reading the loop's values from `values`."""

        def controls(node: TfNode) -> list[TfNode]:
            """Edges from the header need no copy: it has run by the time that the other sides do."""
            return [control for control in node.controls if self._runs_on(side, control)]

        def inputs(node: TfNode) -> list[NodeOutput]:
            return node.inputs[:1] if node in self.switches else node.inputs

        def sources(node: TfNode) -> list[TfNode]:
            if node in self.slots:
                return []
            return [source for source, _ in inputs(node)] + controls(node)

        def translate(tensor: NodeOutput) -> NodeOutput:
            node, index = tensor
            if node not in self.slots:
                return copies[node], 0 if node in self.switches else index
            if index:
                raise self._irregular(node, "the value_index of a loop's Merge cannot be read")
            return values, self.slots[node]

        needed = reached([node for node, _ in results], sources)
        copies: dict[TfNode, TfNode] = {}
        for node in self.nodes:
            if node in needed and node not in self.slots:
                copy = node.copy([translate(tensor) for tensor in inputs(node)])
                copy.controls = [copies[control] for control in controls(node)]
                if node in self.switches or node.op in EXITS | NEXT_ITERATIONS or node.op == "LoopCond":
                    copy.become_identity(copy.inputs[0])
                elif self.sides[node] != side and node.op != LOOP and not is_repeatable(node.op):
                    raise self._irregular(node, "an op with side effects in its condition is also used by its body")
                copies[node] = copy
        return list(copies.values()), [translate(tensor) for tensor in results]

    def _irregular(self, node: TfNode, rule: str) -> errors.Error:
        return node.error(f"the loop '{self.name}' is irregular: {rule}", errors.UnimplementedError)


def _skip_identities(tensor: NodeOutput) -> NodeOutput:
    while tensor[0].op == "Identity":
        tensor = tensor[0].inputs[0]
    return tensor


def _predicate(switch: TfNode) -> NodeOutput:
    return _skip_identities(switch.inputs[1])
