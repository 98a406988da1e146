"""Time each model of the zoo on a device and on our CPU, and check its answer: bench_devices.py ZOO [--device GPU:0]

A call goes from NumPy inputs to NumPy outputs, so copies to and from the device count. For a remote task, give
`--ray local --device /job:worker/task:0`.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np

import tensorkiln as tk

_FEWEST_CALLS = 3


def measure(folder: Path, device: str, seconds: float) -> tuple[float, float, bool]:
    """The first call in seconds, the median of the later ones in milliseconds, and whether the answer is right."""
    inputs, expected = dict(np.load(folder / "inputs.npz")), np.load(folder / "outputs.npz")["y"]
    model = tk.load(folder / "model", device=device, require_native=True, cache=False)
    times: list[float] = []
    while len(times) <= _FEWEST_CALLS or sum(times[1:]) < seconds:
        start = time.perf_counter()
        result = model(**inputs)["y"]
        times.append(time.perf_counter() - start)
    is_right = result.shape == expected.shape and np.allclose(result, expected, 1e-3, 1e-3 * expected.std())
    return times[0], 1e3 * statistics.median(times[1:]), is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("--device", default="GPU:0")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each model on each device")
    parser.add_argument("--ray", metavar="ADDRESS", help="start remote tasks on this cluster")
    options = parser.parse_args()
    if options.ray:
        tk.connect(options.ray)
    print(f"{'model':18}{'device':20}{'first call, s':>14}{'call, ms':>12}  answer")
    wrong = 0
    for folder in sorted(path.parent for path in options.zoo.glob("*/inputs.npz")):
        for device in (options.device, "CPU:0"):
            first, call, is_right = measure(folder, device, options.seconds)
            print(
                f"{folder.name:18}{device:20}{first:14.2f}{call:12.3f}  {'right' if is_right else 'WRONG'}", flush=True
            )
            wrong += not is_right
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
