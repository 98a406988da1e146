import os
import shutil
import signal
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from saved_models import dense_answer

import tensorkiln as tk
from tensorkiln.codegen.targets import named_target
from tensorkiln.distributed.cluster import joined

pytestmark = pytest.mark.xdist_group("ray")
OPTIONS = {"keep": "id", "batch_size": 4}


@pytest.fixture(scope="module")
def cluster(ray_address):
    with joined(ray_address):
        yield ray_address


def worker_processes():
    from ray._private.state import actors

    return [
        each["Pid"] for each in actors().values() if each["State"] == "ALIVE" and "MapWorker" in each["ActorClassName"]
    ]


def test_a_killed_worker_and_a_resumed_job_change_no_byte(score, dense, cluster, interrupt):
    score.wide_rows("1.parquet", 9001, row_group_size=1000)
    score.write("2.jsonl", f'{{"id": -1, "x": [1]}}\n{{"id": -2, "x": {[0.5] * 160}}}\n')
    inputs, options, killed = ["1.parquet", "2.jsonl"], OPTIONS | {"on_error": "skip"}, []
    tk.batch(dense, inputs, "local.parquet", **options)

    def kill_then_interrupt(done, total):
        if not killed:
            killed.extend(worker_processes())
            for worker in killed:
                os.kill(worker, signal.SIGKILL)
        interrupt(8000)(done, total)

    with pytest.raises(KeyboardInterrupt):
        tk.batch(dense, inputs, "ray.parquet", ray=cluster, threads=2, progress=kill_then_interrupt, **options)
    assert killed
    summary = tk.batch(dense, inputs, "ray.parquet", ray=cluster, workers=1, resume=True, **options)
    assert summary[:2] == (9002, 1)
    assert 8000 <= summary.resumed < 9000
    for suffix in ("parquet", "rejects.csv"):
        assert Path(f"ray.{suffix}").read_bytes() == Path(f"local.{suffix}").read_bytes()


def test_nodes_get_the_model_and_code_that_is_compiled_once(score, dense, cluster, monkeypatch):
    """The driver has another kind of CPU than the workers, and a path to the model that means nothing to them."""
    monkeypatch.setenv("TENSORKILN_CPU", "x86-64" if named_target("native").triple.startswith("x86") else "aarch64")
    kinds = len({named_target("native"), named_target(os.environ["TENSORKILN_CPU"])})
    shutil.copytree(dense, "model")
    model = tk.load("/proc/self/cwd/model", symbolic=True)
    model.variables["bias"] = model.variables["bias"] + 1000
    x = score.wide_rows("in.parquet", 2001)
    assert tk.batch(model, "in.parquet", "out.parquet", ray=cluster, threads=2, **OPTIONS).compilations == kinds
    result = np.array(score.read("out.parquet")["y"])
    np.testing.assert_allclose(np.maximum(result - 1000, 0), dense_answer(x), atol=1e-3)
    assert not list(Path(tempfile.gettempdir()).glob(f"tensorkiln-batch-*-{'?' * 12}"))


def test_workers_that_lack_the_model_read_what_it_is_allowed(score, cluster):
    read = tf.function(lambda path: {"y": tf.map_fn(tf.io.read_file, path)}, autograph=False)
    tf.saved_model.save(tf.Module(), "model", read.get_concrete_function(tf.TensorSpec([None], tf.string, "path")))
    Path("allowed").write_text("fine")
    rows = score.write("in.csv", f"path\n{Path('allowed').absolute()}\n")
    tk.batch("/proc/self/cwd/model", rows, "out.csv", ray=cluster, workers=1, allow_read=["allowed"])
    assert "fine" in Path("out.csv").read_text()


def test_workers_keep_the_models_precision(score, dense, cluster):
    score.wide_rows("in.parquet", 101)
    model = tk.load(dense, symbolic=True, precision="bfloat16")
    tk.batch(model, "in.parquet", "local.parquet", **OPTIONS)
    assert tk.batch(model, "in.parquet", "ray.parquet", ray=cluster, threads=2, **OPTIONS).compilations == 0
    assert score.read("ray.parquet") == score.read("local.parquet")


def test_errors_are_those_of_a_local_run(score, cluster):
    name = score.write("in.csv", "k\n" + "1\n" * 500 + "7\n" + "1\n" * 500 + "8\n")
    options = {"signature": "lookup", "batch_size": 4}
    assert score.error(name, ray=cluster, workers=1, **options) == score.error(name, **options)
    assert "has 3 CPUs" in score.error(name, kind=tk.errors.ResourceExhaustedError, ray=cluster, threads=3, **options)
