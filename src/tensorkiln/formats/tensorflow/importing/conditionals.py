"""Turn TensorFlow 1's conditionals (Switch and Merge) into branch nodes with blocks.

`liveness` gives each node a guard: the predicates under which it runs. Connected nodes whose guards start with the same
predicate go into one branch node, and so on inwards. The catch is that a graph may use a value from inside a branch
outside it, as gradients do; such a value leaves the branch as an optional.

Assumes a block without loop frames, whose nodes are in order. Guarantees that it has no Switch, Merge or
ControlTrigger, that it is still in order, and that every node sees its inputs.
"""

from __future__ import annotations

from collections.abc import Hashable

from tensorkiln.formats.tensorflow.importing.control_ops import BRANCH, LIKE, MERGES, SWITCHES, UNWRAP
from tensorkiln.formats.tensorflow.importing.liveness import Liveness
from tensorkiln.formats.tensorflow.importing.nodes import NodeBlock, NodeOutput, TfNode, parameters
from tensorkiln.ir.traversal import DisjointSets, sort_items


def rebuild_conditionals(block: NodeBlock) -> None:
    if any(node.op in SWITCHES or node.op in MERGES or node.op == "ControlTrigger" for node in block.nodes):
        liveness = Liveness(block)
        block.nodes = _Level(liveness, block.nodes, 0).nest()
        _Exports(block).connect(block)


class _Level:
    """The nodes whose guards agree on the first `depth` predicates. Those with longer guards go into branches."""

    def __init__(self, liveness: Liveness, nodes: list[TfNode], depth: int) -> None:
        self.liveness, self.nodes, self.depth = liveness, nodes, depth
        self.joins: set[TfNode] = set()
        self.predicates: dict[TfNode, NodeOutput] = {}  # of the branch node that a node will be part of
        for node in nodes:
            guard = liveness.guards[node]
            if len(guard) > depth:
                self.predicates[node] = guard[depth][0]
            elif node in liveness.predicates:
                self.predicates[node] = liveness.predicates[node]
                self.joins.add(node)
        members = set(nodes)
        self.edges = [(source, node) for node in nodes for source in node.sources() if source in members]

    def nest(self) -> list[TfNode]:
        """The nodes of this level in order, with branch nodes in the place of those that have longer guards."""
        if not self.predicates:
            return self.nodes
        components = self._components()
        groups = self._schedule(dict(components))
        if groups is None:
            # A gradient's conditional uses both the inside and the result of the forward one, so they cannot be one.
            stages = self._stages()
            groups = self._schedule({node: (components[node], stages[node]) for node in self.nodes})
            assert groups is not None
        return [node for group in groups for node in (self._branch(group) if group[0] in self.predicates else group)]

    def _is_inner(self, source: TfNode, user: TfNode) -> bool:
        """Whether an edge can lie inside one branch node."""
        predicate = self.predicates.get(source)
        return predicate is not None and predicate == self.predicates.get(user) and source not in self.joins

    def _components(self) -> dict[TfNode, TfNode]:
        """For each node, one that represents all those connected to it by inner edges."""
        components = DisjointSets[TfNode]()
        for source, user in self.edges:
            if self._is_inner(source, user):
                components.join([source, user])
        return {node: components.leader(node) for node in self.nodes}

    def _stages(self) -> dict[TfNode, int]:
        """For each node, the most branch nodes that end on a path from it. Grouping within a stage makes no cycle."""
        stages = dict.fromkeys(self.nodes, 0)
        for source, user in reversed(self.edges):
            leaves = source in self.predicates and not self._is_inner(source, user)
            stages[source] = max(stages[source], stages[user] + (1 if leaves else 0))
        return stages

    def _schedule(self, keys: dict[TfNode, Hashable]) -> list[list[TfNode]] | None:
        """The groups of nodes with equal keys, in order, or None if they wait for each other."""
        groups: dict[Hashable, list[TfNode]] = {}
        for node in self.nodes:
            groups.setdefault(keys[node], []).append(node)
        waits: dict[Hashable, list[Hashable]] = {key: [] for key in groups}
        for source, user in self.edges:
            if keys[source] != keys[user] or not self._is_inner(source, user):
                waits[keys[user]].append(keys[source])
        order = sort_items(list(groups), waits.__getitem__)
        return [groups[key] for key in order] if len(order) == len(groups) else None

    def _branch(self, group: list[TfNode]) -> list[TfNode]:
        """A branch node for a group, followed by the group's joins, which now read the branch's results."""
        joins = [node for node in group if node in self.joins]
        branch = (joins or group)[0].derive(BRANCH, [self.predicates[group[0]]])
        for arm, wanted in enumerate((True, False)):
            inside = [node for node in group if node not in self.joins]
            inside = [node for node in inside if self.liveness.guards[node][self.depth][1] == wanted]
            nodes = _Level(self.liveness, inside, self.depth + 1).nest()
            branch.blocks += (NodeBlock(parameters(branch.name), nodes, [join.inputs[arm] for join in joins], []),)
        for index, join in enumerate(joins):
            join.become_identity((branch, index))
        return [branch, *joins]


class _Exports:
    """Mends the edges that leave a branch: a value goes out as an optional, and control edges join whole branches."""

    def __init__(self, block: NodeBlock) -> None:
        self.visible: dict[NodeBlock, TfNode | None] = {}  # the open blocks, each with the node being connected in it
        self.homes: dict[TfNode, NodeBlock] = {block.parameters: block}
        self.owners: dict[NodeBlock, TfNode] = {}
        self.optionals: dict[tuple[NodeOutput, NodeBlock], NodeOutput] = {}

    def connect(self, block: NodeBlock) -> None:
        self.visible[block] = None
        nodes, block.nodes = block.nodes, []
        for node in nodes:
            self.visible[block] = node
            node.inputs = [self._see(tensor, block) for tensor in node.inputs]
            controls, node.controls = node.controls, []
            for control in controls:
                self._wait(control)
            self._place(node, block)
            if node.op == BRANCH:
                for arm in node.blocks:
                    self.owners[arm] = node
                    self.connect(arm)
        block.results = [self._see(tensor, block) for tensor in block.results]
        self.visible[block] = None
        controls, block.controls = block.controls, []
        for control in controls:
            self._wait(control)
        del self.visible[block]

    def _wait(self, source: TfNode) -> None:
        """Make the current node wait for `source`, by an edge in the innermost block that holds both, at any depth."""
        if source not in self.homes:  # it is in the other arm of a branch that is open
            return
        while (home := self.homes[source]) not in self.visible:
            home.controls.append(source)
            source = self.owners[home]
        user = self.visible[home]
        if user is not source:
            (user or home).controls.append(source)

    def _place(self, node: TfNode, block: NodeBlock) -> NodeOutput:
        block.nodes.append(node)
        self.homes[node] = block
        return node, 0

    def _see(self, tensor: NodeOutput, block: NodeBlock) -> NodeOutput:
        """An output with the value of `tensor` that `block` can use: itself, or else an optional of it, unwrapped."""
        optional = None
        home = self.homes[tensor[0]]
        while home not in self.visible:
            if (tensor, home) not in self.optionals:
                inside = optional or self._place(tensor[0].derive("OptionalFromValue", [tensor]), home)
                self.optionals[tensor, home] = self._export(inside, home)
            optional = self.optionals[tensor, home]
            home = self.homes[optional[0]]
        return self._place(tensor[0].derive(UNWRAP, [optional], {LIKE: tensor}), block) if optional else tensor

    def _export(self, optional: NodeOutput, home: NodeBlock) -> NodeOutput:
        """Make an optional one more result of the branch around `home`. The other arm gives an empty one."""
        branch = self.owners[home]
        for arm in branch.blocks:
            arm.results.append(optional if arm is home else self._place(branch.derive("OptionalNone"), arm))
        return branch, len(home.results) - 1
