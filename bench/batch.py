"""Time `tk.batch` on Parquet against calling the model directly, and against a PyArrow and TensorFlow loop.

    python bench/batch.py ZOO [NAME] [--rows 500000] [--rounds 3] [--ray ADDRESS]

ZOO/NAME holds `model/` and `inputs.npz`. Each input becomes a list column, whose values are drawn from that sample's.
Every measurement is a process of its own, and the sides take turns. The clock starts after the imports. That of
`tk.batch` includes loading the model, from a warm cache; the other sides have loaded it and made a call by then.
The direct calls and the loop get their best of several batch sizes.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

BATCH_SIZES = (256, 1024, 4096)
GROUP_ROWS = 100_000
LEAST_SHARE, MOST_TIME, MOST_MEMORY = 0.8, 10.0, 1.2


def write_table(folder: Path, path: Path, rows: int) -> None:
    rng, sample = np.random.default_rng(0), dict(np.load(folder / "inputs.npz"))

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


def arrays_of(rows: pa.RecordBatch, shapes: dict[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    return {name: rows[name].flatten().to_numpy().reshape(-1, *shape) for name, shape in shapes.items()}


def shapes_in(folder: Path) -> dict[str, tuple[int, ...]]:
    return {name: values.shape[1:] for name, values in np.load(folder / "inputs.npz").items()}


def time_direct(folder: Path, table: Path, size: int) -> float:
    import tensorkiln as tk

    model, shapes = tk.load(folder / "model"), shapes_in(folder)
    batches = [arrays_of(rows, shapes) for rows in pq.ParquetFile(table).iter_batches(size)]
    for inputs in (batches[0], batches[-1]):
        model(**inputs)
    start = time.perf_counter()
    for inputs in batches:
        model(**inputs)
    return time.perf_counter() - start


def time_tensorflow(folder: Path, table: Path, size: int) -> float:
    import tensorflow as tf

    loaded, shapes = tf.saved_model.load(str(folder / "model")), shapes_in(folder)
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


def measure(side: str, folder: Path, table: Path, setting: int | str | None) -> tuple[float, float]:
    """The seconds, and the peak of resident memory in megabytes."""
    command = [sys.executable, __file__, "--child", json.dumps([side, str(folder), str(table), setting])]
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3", "NO_GCE_CHECK": "true", "CUDA_VISIBLE_DEVICES": ""}
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def child(side: str, folder: str, table: str, setting: int | str | None) -> None:
    timer = {"direct": time_direct, "tensorflow": time_tensorflow, "batch": time_batch}[side]
    seconds = timer(Path(folder), Path(table), setting)
    # getrusage would count the parent's memory before exec too.
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    print(json.dumps([seconds, int(peak.split()[1]) / 1024]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("name", nargs="?", default="recommender", help="a model with one number for each row")
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--ray", metavar="ADDRESS", help="also time the larger table on Ray")
    options = parser.parse_args()
    folder, rows = options.zoo / options.name, options.rows
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small.parquet"), Path(scratch, "large.parquet")
        write_table(folder, small, rows)
        write_table(folder, large, 10 * rows)
        measure("batch", folder, small, None)
        sides = {"tk.batch": ("batch", folder, small, None)}
        for label, side in (("direct calls", "direct"), ("PyArrow and TensorFlow", "tensorflow")):
            size = min(BATCH_SIZES, key=lambda size, side=side: measure(side, folder, small, size)[0])
            sides[f"{label}, batches of {size}"] = (side, folder, small, size)
        ours, theirs = (pq.read_table(Path(scratch, f"{name}.parquet")) for name in ("ours", "tensorflow"))
        for name in theirs.column_names:
            np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-3, atol=1e-4)
        sides["tk.batch, ten times the rows"] = ("batch", folder, large, None)
        if options.ray:
            sides["the same on Ray (memory: the driver)"] = ("batch", folder, large, options.ray)
        rounds = [[measure(*side) for side in sides.values()] for _ in range(options.rounds)]
    seconds, memory = ([statistics.median(each) for each in figures] for figures in np.transpose(rounds).tolist())
    print(f"{'':<42}{'rows':>12}{'seconds':>10}{'rows/s':>10}{'peak MB':>10}")
    for (label, side), taken, peak in zip(sides.items(), seconds, memory, strict=True):
        count = rows if side[2] == small else 10 * rows
        print(f"{label:<42}{count:>12,}{taken:>10.2f}{count / taken:>10,.0f}{peak:>10.0f}")
    share, gain = seconds[1] / seconds[0], seconds[2] / seconds[0]
    growth, swelling = seconds[3] / seconds[0], memory[3] / memory[0]
    print(f"{share:.0%} of the direct calls' rate, and {gain:.2f} times the loop's")
    print(f"ten times the rows take {growth:.2f} times as long, and {swelling:.2f} times the memory")
    if share < LEAST_SHARE or gain <= 1 or growth > MOST_TIME or swelling > MOST_MEMORY:
        raise SystemExit("a target is missed")


if __name__ == "__main__":
    child(*json.loads(sys.argv[2])) if sys.argv[1:2] == ["--child"] else main()
