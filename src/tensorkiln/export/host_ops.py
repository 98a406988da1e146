"""Refuses a graph that needs the host, and says where it could be cut."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Sequence

from tensorkiln import errors
from tensorkiln.ir.dtypes import RESOURCE, STRING, VARIANT
from tensorkiln.ir.graph import Function, Op, Value, uses, walk
from tensorkiln.ops.lowering import name_of
from tensorkiln.ops.placement import host_reason

_MOST_LISTED = 12


def refuse_host_ops(function: Function) -> None:
    reasons = {op: reason for op in walk(function.body) if (reason := host_reason(op, function.library))}
    if reasons:
        causes = {op: reason for op, reason in reasons.items() if not op.regions} or reasons
        raise refusal(function, causes, reasons)


def refusal(function: Function, causes: dict[Op, str], on_host: Iterable[Op]) -> errors.Error:
    """`on_host` are the causes, and the control flow around them."""
    listed = [f"{op.location or op.name}, because {reason}" for op, reason in causes.items()]
    return errors.UnimplementedError(
        f"an object file cannot hold ops that run on the host: {_some(listed, '; ')}. {_advice(function, set(on_host))}"
    )


def _advice(function: Function, on_host: set[Op]) -> str:
    """The --feed and --fetch options that would leave the host ops out."""
    varying = set(function.body.arguments)
    for op in function.body.ops:
        if not varying.isdisjoint(uses(op)):
            varying.update(op.results)
        # What a host op gives cannot be fed if it has no name, so the cut moves past the ops that take it.
        if any(value.op in on_host and not _has_name(value) for value in uses(op)):
            on_host.add(op)

    def is_native(value: Value) -> bool:
        return _is_numeric(value) and value.op not in on_host

    def inputs_of(ops: Iterable[Op]) -> list[Value]:
        ends = _first_met((value for op in ops for value in uses(op)), is_native)
        return [value for value in ends if value in varying and value.op]

    # Host ops at the end are cut off by fetching what they take, and the others by feeding what they give.
    results = function.body.results
    ends = inputs_of(value.op for value in results if value.op and not is_native(value))
    fetches = list(dict.fromkeys([*filter(is_native, results), *ends]))
    feeds = _first_met(fetches, lambda value: value.op in on_host and _is_numeric(value))
    cuts = [_flags(feeds, fetches if not all(map(is_native, results)) else ())] if fetches else []
    if feeds and not ends:
        first = [op for op in function.body.ops if op in on_host and varying.intersection(op.results)][:1]
        cuts.append(_flags((), inputs_of(first)))
    if any(cuts):
        return f"To cut them off, give {', or '.join(filter(None, cuts))}"
    return "No tensor that --feed or --fetch can name cuts them off: export a signature that leaves them out"


def _is_numeric(value: Value) -> bool:
    return value.type.dtype not in (STRING, RESOURCE, VARIANT)


def _has_name(value: Value) -> bool:
    """Whether --feed or --fetch can name the value.

    A tensor inside a function has no name, and the results of control flow are not numbered as in the file.
    """
    return not value.op or bool(value.op.location and not value.op.location.function and not value.op.regions)


def _first_met(start: Iterable[Value], is_wanted: Callable[[Value], bool]) -> list[Value]:
    """The wanted values that are reached, going backwards, without passing another."""
    queue = list(dict.fromkeys(start))
    seen = set(queue)
    for value in queue:
        if value.op and not is_wanted(value):
            fresh = [used for used in dict.fromkeys(uses(value.op)) if used not in seen]
            seen.update(fresh)
            queue += fresh
    return list(filter(is_wanted, queue))


def _flags(feeds: Sequence[Value], fetches: Sequence[Value]) -> str:
    if not all(map(_has_name, (*feeds, *fetches))):
        return ""
    pairs = [*(("--feed", value) for value in feeds), *(("--fetch", value) for value in fetches)]
    return " ".join(f"{flag} {shlex.quote(name_of(value))}" for flag, value in pairs)


def _some(items: Sequence[str], separator: str) -> str:
    more = [f"and {len(items) - _MOST_LISTED} more"] if len(items) > _MOST_LISTED else []
    return separator.join([*items[:_MOST_LISTED], *more])
