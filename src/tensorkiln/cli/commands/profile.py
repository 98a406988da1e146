"""`tensorkiln profile`."""

from __future__ import annotations

import json
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from tensorkiln.cli.calls import loader_of, open_call
from tensorkiln.cli.inputs import gather_inputs
from tensorkiln.cli.options import InputOptions, Json, ModelOptions, RunOptions, with_groups, writable
from tensorkiln.cli.terminal import counted, note, progress, say, show_bytes, show_json, show_seconds, show_table
from tensorkiln.cli.timing import Seconds, repeats
from tensorkiln.jit.profiler import Event, LaunchSite, Profiler
from tensorkiln.storage.destinations import write_outputs

if TYPE_CHECKING:
    from tensorkiln.codegen.emit.peaks import Peaks

_MOST_CALLS = 200
_HEADINGS = ("time", "share", "runs", "GFLOP/s", "moved", "GB/s", "of peak", "kind", "nodes")


class _Run(NamedTuple):
    start: int
    end: int
    events: list[Event]


class _Row(NamedTuple):
    """What one kernel or host op does in one call. The shares are of the machine's peaks; a host op has none."""

    kind: str
    nodes: tuple[str, ...]
    host: bool
    runs: int
    seconds: float
    flops: int
    bytes: int
    share_of_flops: float | None
    share_of_bandwidth: float | None


@with_groups
def profile(
    options: ModelOptions,
    given: InputOptions,
    running: RunOptions,
    seconds: Seconds = 1,
    top: Annotated[int, typer.Option(metavar="N", min=0, help="List the N slowest; 0 lists all, as they ran.")] = 0,
    trace: Annotated[str | None, typer.Option(metavar="FILE", help="Write a Chrome trace, for Perfetto.")] = None,
    as_json: Json = False,
) -> None:
    """List each kernel and host op with its time, and its share of what this machine can do."""
    from tensorkiln.codegen.emit.peaks import Peaks

    place = writable(trace) if trace else None
    with progress("Loading"):
        call = open_call(options, seed=given.seed, **running.for_load() | {"cache": False})
    jit, run = loader_of(call.model).jit, call.bind(gather_inputs(call, given, random_if_none=True))
    profiler = jit.profiler = Profiler()
    with progress("Compiling"):
        run()
    runs = [_record(run, profiler) for _ in repeats(seconds, _MOST_CALLS)]
    typical = sorted(runs, key=lambda each: each.end - each.start)[len(runs) // 2]
    if profiler.has_overflowed:
        note("a call launches more kernels than can be recorded; the later ones count as time between kernels")
    if place:
        write_outputs({place: [json.dumps(_chrome_trace(typical)).encode()]})

    peaks = Peaks(jit.targets[0], jit.options.threads)
    rows = _rows(runs, peaks)
    listed = sorted(rows, key=lambda row: -row.seconds)[:top] if top else rows
    facts: dict[str, Any] = {
        "cpu": jit.targets[0].name,
        "threads": jit.options.threads,
        "peak_flops": peaks.flops,
        "memory_bandwidth": peaks.bandwidth(),
        "calls": len(runs),
        "call_seconds": (typical.end - typical.start) / 1e9,
        "between_seconds": statistics.median(map(_time_between, runs)) / 1e9,
    }
    if as_json:
        show_json(facts | {"steps": [row._asdict() for row in listed]})
    else:
        _show(facts, rows, listed)


def _record(run: Callable[[], object], profiler: Profiler) -> _Run:
    # Gathering events lets the workers fall asleep and the caches go cold, so the call that counts follows another.
    run()
    profiler.discard()
    start = time.monotonic_ns()
    run()
    return _Run(start, time.monotonic_ns(), profiler.take())


def _time_between(run: _Run) -> int:
    return run.end - run.start - sum(event.end - event.start for event in run.events)


def _rows(runs: Sequence[_Run], peaks: Peaks) -> list[_Row]:
    """For each site, the call in which its time was the median."""
    sites: defaultdict[LaunchSite, defaultdict[int, list[Event]]] = defaultdict(lambda: defaultdict(list))
    for number, run in enumerate(runs):
        for event in run.events:
            sites[event.site][number].append(event)
    rows = []
    for site, calls in sites.items():
        events = sorted(calls.values(), key=_nanoseconds)[len(calls) // 2]
        seconds = max(_nanoseconds(events), 1) / 1e9
        flops, moved = sum(event.flops for event in events), sum(event.bytes_moved for event in events)
        of_flops = None if site.is_host else flops / seconds / peaks.flops
        of_bandwidth = None if site.is_host else moved / seconds / peaks.bandwidth(moved // len(events))
        rows.append(
            _Row(site.kind, site.nodes, site.is_host, len(events), seconds, flops, moved, of_flops, of_bandwidth)
        )
    return rows


def _nanoseconds(events: Sequence[Event]) -> int:
    return sum(event.end - event.start for event in events)


def _show(facts: dict[str, Any], rows: Sequence[_Row], listed: Sequence[_Row]) -> None:
    total = sum(row.seconds for row in rows) + facts["between_seconds"]

    def time_cells(seconds: float) -> list[str]:
        return [show_seconds(seconds), f"{seconds / total:.1%}"]

    show_table([[*time_cells(row.seconds), *_cells(row)] for row in listed], _HEADINGS, range(7))
    kinds: defaultdict[str, list[_Row]] = defaultdict(list)
    for row in rows:
        kinds[_kind(row)].append(row)
    sums = [(sum(row.seconds for row in each), len(each), kind) for kind, each in kinds.items()]
    summary = [[*time_cells(seconds), str(count), kind] for seconds, count, kind in sorted(sums, reverse=True)]
    say()
    show_table(
        [*summary, [*time_cells(facts["between_seconds"]), "", "between them"]],
        ("time", "share", "count", "kind"),
        range(3),
    )
    say()
    rate = sum(row.flops for row in rows) / facts["call_seconds"]
    say(
        f"A call takes {show_seconds(facts['call_seconds'])} (the median of {facts['calls']}): "
        f"{rate / 1e9:.1f} GFLOP/s, {rate / facts['peak_flops']:.0%} of the peak.",
        "bold",
    )
    say(
        f"Measured peaks of {counted(facts['threads'], 'thread')} on {facts['cpu']}: "
        f"{facts['peak_flops'] / 1e9:.0f} GFLOP/s in float32, {facts['memory_bandwidth'] / 1e9:.0f} GB/s from memory."
    )


def _kind(row: _Row) -> str:
    return f"host {row.kind}" if row.host else row.kind


def _cells(row: _Row) -> list[str]:
    figures = [""] * 4
    if row.share_of_flops is not None and row.share_of_bandwidth is not None:
        share, limit = max((row.share_of_flops, "FMA"), (row.share_of_bandwidth, "mem"))
        rates = [f"{amount / row.seconds / 1e9:.1f}" for amount in (row.flops, row.bytes)]
        figures = [rates[0], show_bytes(row.bytes), rates[1], f"{share:.0%} {limit}"]
    return [str(row.runs), *figures, _kind(row), _show_nodes(row.nodes)]


def _show_nodes(nodes: Sequence[str]) -> str:
    names = list(dict.fromkeys(nodes))
    return ", ".join(names) if len(names) <= 2 else f"{names[0]}, {len(names) - 2} more, {names[-1]}"


def _chrome_trace(run: _Run) -> dict[str, Any]:
    """Complete events, which are timed in microseconds and nest by their times."""

    def span(name: str, category: str, start: int, end: int, **details: object) -> dict[str, Any]:
        times = {"ts": (start - run.start) / 1e3, "dur": (end - start) / 1e3}
        return {"name": name, "cat": category, "ph": "X", "pid": 1, "tid": 1, **times, "args": details}

    spans = [span("call", "call", run.start, run.end)]
    for site, start, end, flops, moved in run.events:
        name, category = f"{site.kind} {_show_nodes(site.nodes)}", "host" if site.is_host else "kernel"
        spans.append(span(name, category, start, end, nodes=site.nodes, flops=flops, bytes=moved))
    return {"traceEvents": spans, "displayTimeUnit": "ns"}
