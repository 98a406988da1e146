"""Make the anonymous tables of a TensorFlow 2 SavedModel last from one call to the next.

An anonymous table's op makes a new table each time it runs. `tf.saved_model.load` runs those that belong to the model's
objects once, and keeps the handles. The op for a table that is named after its node does the same in a graph.
"""

from __future__ import annotations

from tensorkiln import protos
from tensorkiln.ir.dtypes import RESOURCE
from tensorkiln.ir.traversal import reached
from tensorkiln.protos.tensors import encode_dtype

_NAMED = {
    f"Anonymous{kind}": f"{kind}V2"
    for kind in ("HashTable", "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable")
}


def name_anonymous_tables(graph: protos.Message) -> list[tuple[str, str, str]]:
    """Change the graph in place. A table that a signature makes for itself stays anonymous.

    Returns the function (empty for the graph itself), the node and the new op of each table that it changed.
    """
    bodies = {function.signature.name: function.node_def for function in graph.library.function} | {"": graph.node}

    def creators(function: str) -> list[str]:
        """The callees that give only a handle. A model that was loaded and saved again makes its tables in those."""
        calls = (node.attr for node in bodies.get(function, ()) if node.op.endswith("PartitionedCall"))
        return [
            attr["f"].func.name
            for attr in calls
            if "f" in attr and "Tout" in attr and attr["Tout"].list.type == [encode_dtype(RESOURCE)]
        ]

    changed = []
    for function in sorted(reached([""], creators)):
        for node in bodies.get(function, ()):
            if node.op in _NAMED:
                node.op = _NAMED[node.op]
                changed.append((function, node.name, node.op))
    return changed
