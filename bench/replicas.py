"""Time a batch that is replicated over two logical CPUs against the same batch on one of them.

Each logical CPU has half of the cores. The ceiling is what the machine allows: the speed-up of two independent
processes, each with its half of the batch at hand.
"""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
import os
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import tensorkiln as tk
from harness import Arrays, Options, Table, is_right, read_arrays, time_calls

CONVOLUTIONAL = ("efficientnet_b0", "mobilenet_v2", "resnet50", "unet")
BATCH = 8


def load(folder: Path, batch: int, device: str | None = None) -> tuple[tk.Model, Arrays]:
    inputs = read_arrays(folder / "inputs.npz", batch)
    shapes = {name: (None, *rows.shape[1:]) for name, rows in inputs.items()}
    return tk.load(folder / "model", input_shapes=shapes, device=device), inputs


def serve(folder: Path, batch: int, cores: list[int], pipe: Connection) -> None:
    """Make a call whenever asked, and answer when it is done."""
    os.sched_setaffinity(0, cores)
    model, inputs = load(folder, batch)
    while pipe.recv():
        model(**inputs)
        pipe.send(None)


@contextlib.contextmanager
def independent(folder: Path, batch: int, halves: list[list[int]]) -> Iterator[Callable[[], None]]:
    """A function that has two processes compute half of the batch each."""
    context, pipes = multiprocessing.get_context("spawn"), []
    for cores, rows in zip(halves, (batch - batch // 2, batch // 2), strict=True):
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(folder, rows, cores, theirs), daemon=True).start()
        pipes.append(ours)

    def call() -> None:
        for pipe in pipes:
            pipe.send(True)
        for pipe in pipes:
            pipe.recv()

    yield call
    for pipe in pipes:
        pipe.send(False)


def measure(options: Options) -> Table:
    cores, batch = sorted(os.sched_getaffinity(0)), options.batch or BATCH
    if not (half := len(cores) // 2):
        raise SystemExit("replicas need two cores")
    halves = [cores[:half], cores[half : 2 * half]]
    devices = [tk.add_cpu(each) for each in halves]
    table = Table(["Model", "One CPU, ms", "Two, ms", "Speed-up", "Ceiling"])
    for folder in options.models(options.zoo, CONVOLUTIONAL):
        alone, inputs = load(folder, batch, devices[0])
        together = tk.replicate(load(folder, batch)[0], devices)
        calls = [functools.partial(model, **inputs) for model in (alone, together)]
        if not is_right(calls[1]()["y"], calls[0]()["y"]):
            table.faults.append(f"{folder.name} is wrong when it is replicated")
        with independent(folder, batch, halves) as apart:
            one, two, best = time_calls([*calls, apart], options)
        table.rows.append([f"`{folder.name}`", 1e3 * one, 1e3 * two, one / two, one / best])
    return table
