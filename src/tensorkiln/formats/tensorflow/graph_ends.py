"""The inputs and outputs of a graph that does not declare them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from tensorkiln.formats.tensorflow.importing.linking import PLACEHOLDERS, GraphFile, split_name
from tensorkiln.formats.tensorflow.importing.nodes import VARIABLES
from tensorkiln.ir.traversal import reached
from tensorkiln.ops.core.registry import find_signature

OPTIONAL_PLACEHOLDER = "PlaceholderWithDefault"
_INPUTS = (*PLACEHOLDERS, OPTIONAL_PLACEHOLDER)
_HOUSEKEEPING_NODE = re.compile(r"(^|/)(gradients|gradient_tape|save)(_\d+)?/|^saver_filename$")
_NEVER_AN_OUTPUT = re.compile(
    r"Placeholder\w*|Const|Var\w*|IsVariable\w*|(Resource)?(Sparse)?Apply\w+|Assign\w*|\w+Summary\w*"
    r"|(Ref)?(Switch|Enter|Exit|NextIteration)|Shape|Rank|Size|Iterator\w*"
)


def needed_placeholders(graph: GraphFile, fetches: Iterable[str], feeds: Iterable[str]) -> dict[str, bool]:
    """The placeholders that the fetches reach without passing a feed, in the file's order: whether each is optional."""
    cuts = set(map(split_name, feeds))

    def sources(tensor: tuple[str, int]) -> list[tuple[str, int]]:
        if tensor in cuts or tensor[0] not in graph.nodes:
            return []
        return [split_name(name.removeprefix("^")) for name in graph.nodes[tensor[0]][1].input]

    names = {name for name, _ in reached(map(split_name, fetches), sources) - cuts}
    ops = {name: node.op for name, (_, node) in graph.nodes.items() if name in names}
    return {name: op == OPTIONAL_PLACEHOLDER for name, op in ops.items() if op in _INPUTS}


def likely_outputs(graph: GraphFile) -> list[str]:
    """The nodes that depend on the inputs and weights, and that only training, saving and summaries use."""
    nodes = {name: node for name, (_, node) in graph.nodes.items()}
    users: defaultdict[str, list[str]] = defaultdict(list)
    for name, node in nodes.items():
        for source in node.input:
            users[split_name(source)[0]].append(name)
    housekeeping = reached(filter(_HOUSEKEEPING_NODE.search, nodes), users.__getitem__)

    def matters(name: str) -> bool:
        return name not in housekeeping and "Summary" not in nodes[name].op

    def is_end(name: str) -> bool:
        signature = find_signature(nodes[name].op)
        gives_result = not _NEVER_AN_OUTPUT.fullmatch(nodes[name].op) and (not signature or bool(signature.outputs))
        return gives_result and matters(name) and f"^{name}" not in users and not any(map(matters, users[name]))

    ends = list(filter(is_end, nodes))
    # Stray ends, such as the unused pivots of `tf.cond`, seldom depend on both an input and a variable.
    for kinds in (_INPUTS, VARIABLES):
        starts = [name for name, node in nodes.items() if node.op in kinds and matters(name)]
        dependent = reached(starts, users.__getitem__)
        ends = [name for name in ends if name in dependent] or ends
    return ends
