"""Time `tk.batch` on Parquet against calling the model directly, and against a PyArrow and TensorFlow loop.

Each way runs in a process of its own, and its figure is the best of three passes, which for the other two ways have
different batch sizes. The time of `tk.batch` includes loading the model; the others have loaded and called it before.
"""

from __future__ import annotations

import functools
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness import Arrays, Options, Table, is_right, peak_megabytes, read_arrays, shapes_of

MODEL = "recommender"
BATCH_SIZES = (256, 1024, 4096)
GROUP_ROWS = 100_000
LARGER = 5  # how many times the rows show that memory does not grow


def write_table(folder: Path, path: Path, rows: int) -> None:
    """Make each input a list column, whose values are drawn from the model's sample."""
    rng, sample = np.random.default_rng(0), read_arrays(folder / "inputs.npz")

    def group(start: int) -> pa.Table:
        count = min(GROUP_ROWS, rows - start)
        columns = {"id": np.arange(start, start + count)}
        for name, values in sample.items():
            drawn = rng.choice(values.ravel(), count * values[0].size)
            if drawn.dtype.kind == "f":  # or a dictionary would make them cheap to decode
                drawn *= rng.uniform(0.99, 1.01, len(drawn)).astype(drawn.dtype)
            columns[name] = pa.FixedSizeListArray.from_arrays(drawn, values[0].size)
        return pa.table(columns)

    with pq.ParquetWriter(path, group(rows - 1).schema) as writer:
        for start in range(0, rows, GROUP_ROWS):
            writer.write_table(group(start))


def arrays_of(rows: pa.RecordBatch, shapes: dict[str, tuple[int, ...]]) -> Arrays:
    return {name: rows[name].flatten().to_numpy().reshape(-1, *shape[1:]) for name, shape in shapes.items()}


def time_direct(folder: Path, table: Path, size: int) -> float:
    import tensorkiln as tk

    model, shapes = tk.load(folder / "model"), shapes_of(read_arrays(folder / "inputs.npz"))
    batches = [arrays_of(rows, shapes) for rows in pq.ParquetFile(table).iter_batches(size)]
    for inputs in (batches[0], batches[-1]):
        model(**inputs)
    start = time.perf_counter()
    for inputs in batches:
        model(**inputs)
    return time.perf_counter() - start


def time_tensorflow(folder: Path, table: Path, size: int) -> float:
    import tensorflow as tf

    loaded, shapes = tf.saved_model.load(str(folder / "model")), shapes_of(read_arrays(folder / "inputs.npz"))
    model, writer = loaded.signatures["serving_default"], None
    model(**arrays_of(next(pq.ParquetFile(table).iter_batches(size)), shapes))
    start = time.perf_counter()
    for rows in pq.ParquetFile(table).iter_batches(size):
        results = {name: value.numpy().ravel() for name, value in model(**arrays_of(rows, shapes)).items()}
        scored = pa.table({"id": rows["id"], **results})
        writer = writer or pq.ParquetWriter(table.with_name("tensorflow.parquet"), scored.schema)
        writer.write_table(scored)
    writer.close()
    return time.perf_counter() - start


def time_batch(folder: Path, table: Path, ray: str | None) -> float:
    from tensorkiln import batch

    start = time.perf_counter()
    batch(folder / "model", table, table.with_name("ours.parquet"), keep="id", overwrite=True, ray=ray)
    return time.perf_counter() - start


def best_of(passes: Sequence[Callable[[], float]]) -> tuple[float, float]:
    """The seconds of the fastest pass, and the process's peak of memory."""
    return min(one_pass() for one_pass in passes), peak_megabytes()


def measure(options: Options) -> Table:
    table, folder = Table(["Way", "Rows", "Rows a second", "Peak memory, MB"]), options.zoo / MODEL
    if folder not in options.models(options.zoo):
        return table

    def add_row(way: str, rows: int, passes: Sequence[Callable[[], float]]) -> None:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            seconds, megabytes = process.submit(best_of, passes).result()
        table.rows.append([way, f"{rows:,}", round(rows / seconds, -2), megabytes])

    with tempfile.TemporaryDirectory() as scratch:
        data, rows = Path(scratch, "data.parquet"), options.rows
        write_table(folder, data, rows)
        locally = functools.partial(time_batch, folder, data, None)
        locally()  # fills the cache
        for way, timer in (("direct calls", time_direct), ("PyArrow and TensorFlow", time_tensorflow)):
            add_row(way, rows, [functools.partial(timer, folder, data, size) for size in BATCH_SIZES])
        add_row("`tk.batch`", rows, [locally] * len(BATCH_SIZES))
        ours, theirs = (pq.read_table(data.with_stem(name))["y"].to_numpy() for name in ("ours", "tensorflow"))
        if not is_right(ours, theirs):
            table.faults.append("the scores differ from TensorFlow's")
        write_table(folder, data, LARGER * rows)
        add_row("`tk.batch`", LARGER * rows, [locally])
        if options.ray:
            add_row(
                "on Ray (memory: the driver's)",
                LARGER * rows,
                [functools.partial(time_batch, folder, data, options.ray)],
            )
    return table
