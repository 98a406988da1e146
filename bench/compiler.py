"""Measure what race.py does not: symbolic against specialised code, and one large product against the peak.

    python bench/compiler.py ZOO_FOLDER

Each figure is the lowest of nine round medians, with the contenders taking turns.
"""

from __future__ import annotations

import functools
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

import tensorkiln as tk
from tensorkiln import primitives as p
from tensorkiln.codegen.compiler import compile_function
from tensorkiln.codegen.emit.peaks import Peaks
from tensorkiln.codegen.targets import host_target
from tensorkiln.ir.graph import TensorType
from tensorkiln.jit.executable import Executable
from tensorkiln.primitives.tracing import trace

ROUNDS, ROUND_SECONDS, SIDE = 9, 0.1, 1024


def take_turns(*calls: Callable[[], object]) -> list[float]:
    def one_round(call: Callable[[], object]) -> float:
        times: list[float] = []
        while len(times) < 3 or sum(times) < ROUND_SECONDS:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    return [min(column) for column in zip(*([one_round(call) for call in calls] for _ in range(ROUNDS)), strict=True)]


def symbolic_cost(folder: Path) -> float:
    inputs = dict(np.load(folder / "inputs.npz"))
    models = (tk.load(folder / "model", symbolic=symbolic, cache=False) for symbolic in (False, True))
    fixed, general = take_turns(*(functools.partial(model, **inputs) for model in models))
    print(f"{folder.name:18}{1e3 * fixed:12.4g}{1e3 * general:12.4g}{general / fixed:8.2f}", flush=True)
    return general / fixed


def large_product() -> None:
    x, weights = np.random.default_rng(0).standard_normal((2, SIDE, SIDE), np.float32)
    function = trace(lambda x: [p.dot(x, p.constant(weights))], [TensorType(x.dtype, x.shape)])
    executable = Executable(compile_function(function, host_target()), threads=1)
    ours, blas = (2 * SIDE**3 / seconds for seconds in take_turns(lambda: executable.call(x), lambda: x @ weights))
    peak = max(Peaks(host_target(), threads=1).flops for _ in range(3))
    print(
        f"{SIDE} cubed on one core: {ours / 1e9:.1f} GFLOP/s, {ours / peak:.0%} of the peak ({peak / 1e9:.1f})", end=""
    )
    print(f", {ours / blas:.2f} times NumPy ({blas / 1e9:.1f})")


if __name__ == "__main__":
    large_product()
    if sys.argv[1:]:
        print(f"{'ms':18}{'specialised':>12}{'symbolic':>12}")
        ratios = [symbolic_cost(path.parent) for path in sorted(Path(sys.argv[1]).glob("*/inputs.npz"))]
        print(f"symbolic / specialised: median {statistics.median(ratios):.2f}, highest {max(ratios):.2f}")
