"""`tensorkiln inspect`."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from tensorkiln import errors
from tensorkiln.cli.calls import Call, every_call, loader_of, source_of
from tensorkiln.cli.options import Json, ModelOptions, with_groups
from tensorkiln.cli.terminal import counted, progress, say, show_bytes, show_json, show_table, show_type
from tensorkiln.ir.dtypes import NAMES
from tensorkiln.model.loader import Port

if TYPE_CHECKING:
    from tensorkiln.formats.source import Source
    from tensorkiln.ir.graph import Function, Op

Report = dict[str, Any]
_KINDS = {"saved_model": "SavedModel", "meta_graph": "checkpoint", "graph_def": "GraphDef"}
_MOST_NAMED, _MOST_CLUSTERS_SHOWN, _MOST_VARIABLES_SHOWN = 3, 20, 5


@with_groups
def inspect(options: ModelOptions, as_json: Json = False) -> None:
    """Show a model's inputs, outputs, weights and ops, how it will run, and all that is not supported."""
    with progress("Reading"):
        calls = every_call(options, cache=False)
        source = source_of(calls[0].model)
        report = {
            "path": str(source.files.graph),
            "format": source.files.kind,
            "tags": source.tags,
            "tensorflow_version": source.tensorflow_version or None,
            "variables": _variables(source),
            "calls": [_describe(call, source) for call in calls],
        }
    if as_json:
        show_json(report)
    else:
        _show_model(report)


def _variables(source: Source) -> list[Report]:
    found = []
    for name, info in source.variables.items():
        is_known = info.shape is not None and None not in info.shape and not info.dtype.hasobject
        size = math.prod(info.shape) * info.dtype.itemsize if is_known else None  # type: ignore[arg-type]
        found.append({"name": name, "dtype": NAMES[info.dtype], "shape": info.shape, "bytes": size})
    return found


def _describe(call: Call, source: Source) -> Report:
    from tensorkiln.passes.graph.pipeline import simplify_graph

    report = {
        "signature": call.signature,
        "inputs": [_port(port, call.shape(key)) for key, port in call.inputs.items() if key not in call.constants],
        "outputs": [_port(port, port.shape) for port in call.outputs.values()],
        "outputs_are_guessed": call.are_outputs_guessed,
        "error": None,
    }
    feeds = dict.fromkeys(
        tensor for key, port in call.inputs.items() if not port.has_default or call.signature for tensor in port.tensors
    )
    fetches = [name for name in call.fetches if loader_of(call.model).session().gives_result(name)]
    targets = [name for name in call.fetches if name not in fetches]
    try:
        return report | _analyse(simplify_graph(source.import_graph(list(feeds | call.feeds({})), fetches, targets)))
    except errors.Error as problem:  # the other signatures may well be sound
        return report | {"error": str(problem)}


def _port(port: Port, shape: Sequence[object] | None) -> Report:
    kind = {"kind": port.kind, "optional": port.has_default, "tensors": port.tensors}
    return {"name": port.key, "dtype": port.dtype, "shape": shape, **kind}


def _analyse(function: Function) -> Report:
    from tensorkiln.ir.graph import walk
    from tensorkiln.ops.core.omissions import OMISSIONS
    from tensorkiln.passes.graph.clustering import CLUSTER, form_clusters, host_ops
    from tensorkiln.passes.graph.refuse_unsupported import advice_for, find_unsupported

    ops = [op for each in (function, *function.library.values()) for op in walk(each.body)]
    unsupported, clustered = find_unsupported(function), form_clusters(function)
    return {
        "ops": _counts(ops),
        "constant_bytes": sum(op.attrs["value"].nbytes for op in ops if op.name == "Const"),
        "clusters": [
            {"ops": _counts(walk(op.regions[0])), "results": _nodes(value.op for value in op.regions[0].results)}
            for op in walk(clustered.body)
            if op.name == CLUSTER
        ],
        "host_ops": [
            {"op": op.name, "node": op.location and op.location.node, "reason": reason}
            for op, reason in host_ops(clustered)
            if op.name not in unsupported
        ],
        "unsupported": [
            {"op": name, "nodes": _nodes(found), "advice": advice_for(name)} for name, found in unsupported.items()
        ],
        "left_out": [
            {"op": name, "nodes": _nodes(found), "effect": effect}
            for name, effect in OMISSIONS.items()
            if (found := [op for op in ops if op.name == name])
        ],
    }


def _counts(ops: Iterable[Op]) -> dict[str, int]:
    return dict(Counter(sorted(op.name for op in ops)).most_common())


def _nodes(ops: Iterable[Op | None]) -> list[str]:
    return list(dict.fromkeys(op.location.node for op in ops if op and op.location))


def _show_model(report: Report) -> None:
    facts = [_KINDS[report["format"]]]
    facts += [f"tags {','.join(report['tags'])}"] * bool(report["tags"])
    facts += [f"TensorFlow {report['tensorflow_version']}"] * bool(report["tensorflow_version"])
    say(f"{report['path']} ({', '.join(facts)})")
    variables = sorted(report["variables"], key=lambda each: -(each["bytes"] or 0))
    if variables:
        size = show_bytes(sum(each["bytes"] or 0 for each in variables))
        say(
            f"{counted(len(variables), 'variable')}, {size}"
            + "; the largest:" * (len(variables) > _MOST_VARIABLES_SHOWN)
        )
        show_table(
            (each["name"], show_type(each["dtype"], each["shape"])) for each in variables[:_MOST_VARIABLES_SHOWN]
        )
    for call in report["calls"]:
        say()
        _show_call(call)


def _show_call(call: Report) -> None:
    guess = " (the outputs are a guess; choose others with --fetch)" * call["outputs_are_guessed"]
    say(f"Signature {call['signature']}" if call["signature"] else f"Graph{guess}", "bold")
    show_table([_port_row(side, port) for side in ("input", "output") for port in call[f"{side}s"]])
    if call["error"]:
        say(f"It cannot run: {call['error']}", "red")
        return
    say(f"{counted(sum(call['ops'].values()), 'op')}, with {show_bytes(call['constant_bytes'])} of constants:")
    show_table([[", ".join(f"{name} {count}" for name, count in call["ops"].items())]])
    say(f"{counted(len(call['clusters']), 'native cluster')}, {counted(len(call['host_ops']), 'host op')}")
    if call["host_ops"] or call["unsupported"]:
        show_table(
            (f"cluster {number}", counted(sum(cluster["ops"].values()), "op"), f"gives {_some(cluster['results'])}")
            for number, cluster in enumerate(call["clusters"][:_MOST_CLUSTERS_SHOWN], 1)
        )
    alike: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for host in call["host_ops"]:
        alike[host["op"], host["reason"]].append(host["node"] or "")
    show_table(("host", op, f"because {reason}", _some(nodes)) for (op, reason), nodes in alike.items())
    if call["left_out"]:
        say("Side effects that are left out:")
        show_table((each["op"], _some(each["nodes"]), each["effect"]) for each in call["left_out"])
    if call["unsupported"]:
        say("Not supported:", "red")
        show_table((each["op"], _some(each["nodes"]), each["advice"] or "") for each in call["unsupported"])


def _port_row(side: str, port: Report) -> list[str]:
    remarks = [port["kind"]] * (port["kind"] != "dense") + ["optional"] * port["optional"]
    return [
        side,
        port["name"],
        " ".join([show_type(port["dtype"], port["shape"]), *remarks]),
        " ".join(port["tensors"]),
    ]


def _some(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return (", ".join(names[:_MOST_NAMED]) or "nothing") + more
