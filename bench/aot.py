"""Time ahead-of-time code against the JIT, with fixed sizes and equal threads.

    python bench/aot.py ZOO [NAME ...] [--threads 1 2]

Each ZOO/NAME holds `model/` and `inputs.npz`. The two sides take turns, and each figure is the least of their rounds'
median times. The compiled model runs in a C++ program of its own, linked with g++.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import tensorkiln as tk

PROGRAM = r"""
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <vector>
#include "model.h"

int main(int, char** argv) {
  using Clock = std::chrono::steady_clock;
  Model model;
  for (int at = 0; at < model.num_args(); ++at) {
    std::ifstream(std::to_string(at)).read(static_cast<char*>(model.arg_data(at)), model.arg_size(at));
  }
  std::vector<double> times;
  for (double total = 0; total < std::atof(argv[1]) || times.size() < 5; total += times.back()) {
    const Clock::time_point start = Clock::now();
    if (!model.Run()) return std::fputs(model.error_msg().c_str(), stderr), 1;
    times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  std::printf("%g\n", times[times.size() / 2]);
}
"""
TOLERANCE = 1.05


def time_jit(model: tk.Model, inputs: dict[str, np.ndarray], seconds: float) -> float:
    times, deadline = [], time.perf_counter() + seconds
    while time.perf_counter() < deadline or len(times) < 5:
        start = time.perf_counter()
        model(**inputs)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(folder: Path, threads: int, seconds: float, rounds: int) -> tuple[float, float]:
    """The JIT's time and the compiled program's."""
    inputs = dict(np.load(folder / "inputs.npz"))
    model = tk.load(folder / "model", threads=threads, cache=False)
    model(**inputs)
    with tempfile.TemporaryDirectory() as scratch:
        shapes = {name: array.shape for name, array in inputs.items()}
        place = Path(scratch)
        tk.compile_aot(
            folder / "model", "Model", place / "model", feeds=[*inputs], input_shapes=shapes, threads=threads
        )
        for at, array in enumerate(inputs.values()):
            array.tofile(place / str(at))
        (place / "main.cc").write_text(PROGRAM)
        subprocess.run(["g++", "-O2", "main.cc", "model.o", "-lm", "-pthread"], cwd=place, check=True)
        jit, aot = [], []
        for _ in range(rounds):
            jit.append(time_jit(model, inputs, seconds))
            aot.append(float(subprocess.check_output(["./a.out", str(seconds)], cwd=place)))
    return min(jit), min(aot)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=0.5, help="of each round")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    worst = 0.0
    print("| Model | Threads | JIT, ms | Ahead of time, ms | Ratio |\n| --- | --- | --- | --- | --- |")
    for name in options.names or sorted(path.parent.name for path in options.zoo.glob("*/inputs.npz")):
        for threads in options.threads:
            jit, aot = compare(options.zoo / name, threads, options.seconds, options.rounds)
            worst = max(worst, aot / jit)
            print(f"| {name} | {threads} | {jit * 1e3:.4g} | {aot * 1e3:.4g} | {aot / jit:.2f} |", flush=True)
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    raise SystemExit(main())
