"""`tensorkiln bench`."""

from __future__ import annotations

import time

import numpy as np

from tensorkiln.cli.calls import open_call
from tensorkiln.cli.inputs import gather_inputs
from tensorkiln.cli.options import InputOptions, Json, ModelOptions, RunOptions, with_groups
from tensorkiln.cli.terminal import counted, progress, say, show_json, show_seconds, show_table
from tensorkiln.cli.timing import Seconds, repeats

_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
_MOST_CALLS, _WARMING_SHARE = 2_000_000, 0.1


@with_groups
def bench(
    options: ModelOptions, given: InputOptions, running: RunOptions, seconds: Seconds = 2, as_json: Json = False
) -> None:
    """Measure the time to the first result, and the latency of later calls."""
    with progress("Loading"):
        start = time.perf_counter()
        call = open_call(options, running, given.seed)
        load_seconds = time.perf_counter() - start
    run = call.bind(gather_inputs(call, given, random_if_none=True))
    with progress("Compiling"):
        start = time.perf_counter()
        run()
        first_seconds = time.perf_counter() - start
    for _ in repeats(_WARMING_SHARE * seconds, _MOST_CALLS):
        run()
    latencies = []
    for _ in repeats(seconds, _MOST_CALLS):
        start = time.perf_counter()
        run()
        latencies.append(time.perf_counter() - start)

    stats, threads = call.model.stats, call.loader.jit.options.threads
    percentiles = {name: float(np.percentile(latencies, share)) for name, share in _PERCENTILES.items()}
    if as_json:
        show_json(
            {
                "load_seconds": load_seconds,
                "first_call_seconds": first_seconds,
                "compilations": stats.compilations,
                "disk_hits": stats.disk_hits,
                "threads": threads,
                "calls": len(latencies),
                "latency_seconds": percentiles,
            }
        )
        return
    origin = f"{counted(stats.compilations, 'compilation')}, {counted(stats.disk_hits, 'program')} from the cache"
    say(f"First result after {show_seconds(load_seconds + first_seconds)} ({origin})", "bold")
    show_table([("load", show_seconds(load_seconds)), ("first call", show_seconds(first_seconds))], right=[1])
    say(f"Latency of {counted(len(latencies), 'call')} on {counted(threads, 'thread')}", "bold")
    show_table([[*map(show_seconds, percentiles.values())]], list(percentiles), range(len(percentiles)))
