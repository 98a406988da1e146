"""Time a batch that is replicated over two logical CPUs against the same batch on one of them.

    python bench/replicas.py ZOO [NAME ...] [--batch 8] [--rounds 40]

Each ZOO/NAME holds `model/` and `inputs.npz`, whose rows are repeated to fill the batch. Each logical CPU has half of
the cores. The ceiling is what the machine allows: the speed-up of two independent processes, each with its half of the
batch at hand, from the first one's start to the last one's end. The three take turns, one call each a round, in an
order that changes. Each figure, the ratios too, is the median over the rounds.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import time
import timeit
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

import tensorkiln as tk

CONVOLUTIONAL = ("resnet50", "mobilenet_v2", "efficientnet_b0", "unet")
TARGET = 1.7


def load(folder: Path, batch: int, device: str | None = None) -> tuple[tk.Model, dict[str, np.ndarray]]:
    with np.load(folder / "inputs.npz") as saved:
        inputs = {name: np.resize(rows, (batch, *rows.shape[1:])) for name, rows in saved.items()}
    shapes = {name: (None, *rows.shape[1:]) for name, rows in inputs.items()}
    return tk.load(folder / "model", input_shapes=shapes, device=device), inputs


def serve(folder: Path, batch: int, cores: list[int], pipe: Connection) -> None:
    """Make a call whenever asked, and answer with when it began and ended."""
    os.sched_setaffinity(0, cores)
    model, inputs = load(folder, batch)
    while pipe.recv():
        start = time.monotonic()
        model(**inputs)
        pipe.send((start, time.monotonic()))


@contextlib.contextmanager
def independent(folder: Path, batch: int, halves: list[list[int]]) -> Iterator[Callable[[], float]]:
    """A function that has two processes compute half of the batch each, and gives the seconds that they took."""
    context, pipes = multiprocessing.get_context("spawn"), []
    for cores, rows in zip(halves, (batch - batch // 2, batch // 2), strict=True):
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(folder, rows, cores, theirs), daemon=True).start()
        pipes.append(ours)

    def call() -> float:
        for pipe in pipes:
            pipe.send(True)
        return float(np.ptp([pipe.recv() for pipe in pipes]))

    yield call
    for pipe in pipes:
        pipe.send(False)


def compare(folder: Path, halves: list[list[int]], devices: list[str], batch: int, rounds: int) -> list[float]:
    """The seconds for a batch on one device and on both, the speed-up, and its ceiling."""
    alone, inputs = load(folder, batch, devices[0])
    together = tk.replicate(load(folder, batch)[0], devices)
    expected, results = alone(**inputs), together(**inputs)
    for name, result in results.items():
        np.testing.assert_allclose(result, expected[name], rtol=1e-3, atol=1e-4 * np.abs(expected[name]).max())
    with independent(folder, batch, halves) as apart:
        apart()
        sides = [
            lambda: timeit.timeit(lambda: alone(**inputs), number=1),
            lambda: timeit.timeit(lambda: together(**inputs), number=1),
            apart,
        ]
        seconds, orders = np.empty((len(sides), rounds)), itertools.cycle(itertools.permutations(range(len(sides))))
        for turn in range(rounds):
            for side in next(orders):
                seconds[side, turn] = sides[side]()
    one, two, best = seconds
    return np.median([one, two, one / two, one / best], axis=1).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("names", nargs="*", default=CONVOLUTIONAL)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=40)
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    if not (half := len(cores) // 2):
        parser.error("two cores are needed")
    halves = [cores[:half], cores[half : 2 * half]]
    devices = list(map(tk.add_cpu, halves))
    print(f"a batch of {options.batch}, on logical CPUs of {half} cores each")
    print(f"{'model':<18}{'one, ms':>10}{'two, ms':>10}{'speed-up':>10}{'ceiling':>10}", flush=True)
    gains = []
    for name in options.names:
        one, two, gain, ceiling = compare(options.zoo / name, halves, devices, options.batch, options.rounds)
        gains.append(gain)
        print(f"{name:<18}{one * 1e3:>10.1f}{two * 1e3:>10.1f}{gain:>10.2f}{ceiling:>10.2f}", flush=True)
    if min(gains) < TARGET:
        raise SystemExit(f"a speed-up is less than {TARGET}")


if __name__ == "__main__":
    main()
