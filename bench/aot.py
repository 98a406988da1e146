"""Time ahead-of-time code against the JIT, with fixed sizes and equal threads.

The compiled model runs in a C++ program of its own, which is linked with g++ and times one round.
"""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

import tensorkiln as tk
from harness import Options, Table, read_arrays, round_median, shapes_of, take_turns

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


def compare(folder: Path, scratch: Path, options: Options) -> list[float]:
    """The JIT's seconds, and the compiled program's."""
    inputs = read_arrays(folder / "inputs.npz", options.batch)
    model = tk.load(folder / "model", threads=options.threads, cache=False)
    model(**inputs)
    call = {"feeds": list(inputs), "input_shapes": shapes_of(inputs)}
    tk.compile_aot(folder / "model", "Model", scratch / "model", threads=options.threads, **call)
    for at, array in enumerate(inputs.values()):
        array.tofile(scratch / str(at))
    (scratch / "main.cc").write_text(PROGRAM)
    subprocess.run(["g++", "-O2", "main.cc", "model.o", "-lm", "-pthread"], cwd=scratch, check=True)
    contenders = [
        lambda: round_median(lambda: model(**inputs), options.seconds),
        lambda: float(subprocess.check_output(["./a.out", str(options.seconds)], cwd=scratch)),
    ]
    return take_turns(contenders, options.rounds)


def measure(options: Options) -> Table:
    table = Table(["Model", "JIT, ms", "Ahead of time, ms", "Ratio"])
    for folder in options.models(options.zoo):
        with tempfile.TemporaryDirectory() as scratch:
            jit, compiled = compare(folder, Path(scratch), options)
        table.rows.append([f"`{folder.name}`", 1e3 * jit, 1e3 * compiled, compiled / jit])
    return table
