"""A model's signatures as one TFLite file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tensorkiln import errors, extras
from tensorkiln.aot.interface import FedVariable, Fetch, Request
from tensorkiln.aot.open_sizes import Traced, trace_fixed, trace_open
from tensorkiln.aot.subject import Subject
from tensorkiln.formats.tflite import schema
from tensorkiln.formats.tflite.graph import Signature, Subgraph
from tensorkiln.formats.tflite.subgraphs import find_lacks, initializer, write_subgraph
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import F32, F64
from tensorkiln.ir.graph import Function, Location, Op, uses, walk
from tensorkiln.ir.rewriter import Rewriter, rewrite
from tensorkiln.ops.lowering import OpNotCompilable
from tensorkiln.ops.placement import host_reason
from tensorkiln.passes.prune import prune
from tensorkiln.passes.tflite.pipeline import choose_builtins, drop_checks
from tensorkiln.passes.tflite.whole_ops import KeepingOps
from tensorkiln.runtime.session import Session

Lacks = dict[Location | str | None, str]  # why each node, input or output cannot be written
_NO_DOUBLES = "TFLite does not compute in float64"
_MOST_NODES_LISTED = 20  # for each op type and reason


class Exported(NamedTuple):
    """`remarks` are for the user."""

    content: bytearray
    remarks: list[str]


class _Subject(Subject):
    """What needs the host is noted and cut off, so that the rest can show what else TFLite lacks."""

    lowering = KeepingOps

    @property
    def read(self) -> list[str]:
        return [variable.name for variable in self.variables if not variable.is_hidden]

    @property
    def written(self) -> list[str]:
        return [variable.name for variable in self.variables if variable.is_written and not variable.is_hidden]

    def admit_ops(self) -> None:
        function = self.function
        rewrite(function.body, _drop_assertion)
        prune(function)
        reasons = {op: reason for op in walk(function.body) if (reason := host_reason(op, function.library))}
        self.lacks: Lacks = {op.location: reason for op, reason in reasons.items() if not op.regions}
        if not reasons:
            return
        kept: dict[Op, None] = {}
        for op in function.body.ops:
            if op not in reasons and all(value.op in kept or not value.op for value in uses(op)):
                kept[op], op.after = None, []
        function.body.ops, function.body.after = list(kept), []
        function.body.results = [x for op in kept for x in op.results if not x.type.dtype.hasobject]
        self.fetches = [Fetch("", "")] * len(function.body.results)


def _drop_assertion(rewriter: Rewriter, op: Op) -> None:
    """Before tracing, because their messages are often made by string ops."""
    if op.name == "Assert":
        rewriter.replace(op, [])


def export_tflite(session: Session, requests: Sequence[Request]) -> Exported:
    """A variable that some request writes is a variable in the file, for all of them. The others are frozen."""
    extras.require("flatbuffers", "tflite")
    from tensorkiln.formats.tflite.file import write_file

    subjects = [_Subject(session, request) for request in requests]
    states = {x.name: x for subject in subjects for x in subject.variables if not x.is_hidden}
    initialize = None
    if states:
        fed = [FedVariable(name, name) for name in states]
        subjects = [_Subject(session, request._replace(variables=fed)) for request in requests]
        initialize = initializer({name: np.asarray(x.initial) for name, x in states.items()})
    signatures, remarks, refusals = [], [], {}
    for request, subject in zip(requests, subjects, strict=True):
        traced, lacks = _convert(subject)
        if traced is None or lacks:
            refusals[request.name] = lacks
        else:
            signatures.append(_signature(request, subject, traced, initialize))
            remarks += [f"In '{request.name}', {remark}" for remark in traced.remarks]
    if refusals:
        raise _refusal(refusals, [signature.name for signature in signatures])
    return Exported(write_file(signatures), remarks)


def _convert(subject: _Subject) -> tuple[Traced | None, Lacks]:
    """With its open sizes if that can be done, and else with a batch of one."""
    lacks: Lacks = {}
    for trace in (trace_open, trace_fixed):
        try:
            traced = trace(subject)
        except OpNotCompilable as problem:
            lacks = lacks or {problem.ops[0].location: str(problem)}
            continue
        except errors.Error:
            if subject.lacks or lacks:
                break
            raise
        # The random ops that have a builtin keep their own state.
        del traced.function.body.results[len(subject.fetches) + len(subject.written) :]
        lacks = _unwritable_ends(subject, traced.function) | _doubles(subject, drop_checks(traced.function))
        traced = traced._replace(function=choose_builtins(traced.function))
        lacks = {node: f"TFLite has no {what}" for node, what in find_lacks(traced.function).items()} | lacks
        if not lacks or not traced.defaults:
            return traced, subject.lacks | lacks
    return None, subject.lacks | lacks


def _unwritable_ends(subject: _Subject, function: Function) -> Lacks:
    """A float64 result would lose digits on its way, unless it is a cast of a float32."""
    body, lacks = function.body, Lacks()
    labels = [f"the input '{x.name}'" for x in subject.inputs] + [f"the variable '{name}'" for name in subject.read]
    outputs = {
        f"the output '{x.name}'": value for x, value in zip(subject.fetches, body.results, strict=False) if x.name
    }
    for label, value in [*zip(labels, body.arguments, strict=False), *outputs.items()]:
        is_widened = value.op and value.op.name == "convert" and value.op.operands[0].type.dtype == F32
        if dtypes.NAMES[value.type.dtype] not in schema.TENSOR_TYPES:
            lacks[label] = f"TFLite has no kernels for {dtypes.NAMES[value.type.dtype]}"
        elif value.type.dtype == F64 and not label.startswith("the input") and not is_widened:
            lacks[label] = _NO_DOUBLES
    return lacks


def _doubles(subject: _Subject, function: Function) -> Lacks:
    """The nodes that are left to compute in float64. A cast from or to float32 loses nothing in the file."""

    def is_double(op: Op) -> bool:
        found = {value.type.dtype for value in (*op.operands, *op.results)}
        return not found.isdisjoint((F64, dtypes.C128)) and not (op.name == "Cast" and found == {F32, F64})

    nodes = {op.location for op in walk(subject.function.body) if is_double(op) and not op.regions}
    left = (op.location for op in walk(function.body) if op.name != "constant")
    return {node: _NO_DOUBLES for node in left if node in nodes}


def _signature(request: Request, subject: _Subject, traced: Traced, initialize: Subgraph | None) -> Signature:
    if not subject.fetches and not subject.written:
        raise errors.InvalidArgumentError(f"'{request.name}' has nothing to compute; fetch a tensor")
    tensors = {feed.name: feed.tensor for feed in request.feeds}
    inputs, outputs = [tensors[x.name] for x in subject.inputs], [x.tensor for x in subject.fetches]
    subgraph = write_subgraph(traced.function, inputs, outputs, subject.read, subject.written, initialize)
    keys = ([x.name.removesuffix(":0") for x in ends] for ends in (subject.inputs, subject.fetches))
    return Signature(request.name, subgraph, *keys, traced.defaults)


def _refusal(refusals: Mapping[str, Lacks], others: Sequence[str]) -> errors.Error:
    lines = []
    for name, lacks in refusals.items():
        lines.append(f"'{name}' has ops that TFLite lacks:")
        groups: dict[tuple[str, str], list[str]] = {}
        for node, reason in lacks.items():
            if isinstance(node, Location):
                where = f"'{node.node}'" + (f" in '{node.function}'" if node.function else "")
                groups.setdefault((node.op, reason), []).append(where)
            else:
                lines.append(f"  {node or 'an op without a node'}: {reason}")
        for (op, reason), nodes in groups.items():
            more = [f"and {len(nodes) - _MOST_NODES_LISTED} more"] * (len(nodes) > _MOST_NODES_LISTED)
            lines.append(f"  {op} ({reason}) at {', '.join(nodes[:_MOST_NODES_LISTED] + more)}")
    advice = (
        f"--signature can choose {', '.join(map(repr, others))}" if others else "--feed and --fetch can cut them off"
    )
    return errors.UnimplementedError("\n".join([*lines, f"Nothing was written. {advice}."]))
