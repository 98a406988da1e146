import csv
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tensorkiln as tk
from tensorkiln.cli import main

Spec = tf.TensorSpec


def _signatures(module):
    def census(records):
        features = {
            "age": tf.io.FixedLenFeature([], tf.float32),
            "hours": tf.io.FixedLenFeature([], tf.int64, default_value=40),
            "tags": tf.io.VarLenFeature(tf.string),
        }
        parsed = tf.io.parse_example(records, features)
        tags = tf.reduce_sum(tf.strings.length(tf.sparse.to_dense(parsed["tags"])), 1)
        return {"y": parsed["age"] + tf.cast(parsed["hours"], tf.float32), "letters": tags}

    def image(png):
        pixels = tf.io.decode_png(png, 1)
        return {"size": tf.shape(pixels)[:2], "sum": tf.reduce_sum(tf.cast(pixels, tf.int32))}

    def kinds(x):
        return {"log": tf.math.log(x), "half": tf.cast(x, tf.float16), "big": x > 1, "z": tf.complex(x, -x)}

    return {
        "serving_default": (lambda x: {"y": x @ module.weights}, [Spec([None, 2], name="x")]),
        "lookup": (lambda k: {"y": tf.gather([10, 20, 30], k)}, [Spec([None], tf.int32, "k")]),
        "long": (lambda k: {"y": k - 1}, [Spec([None], tf.int64, "k")]),
        "text": (lambda text: {"echo": text, "length": tf.strings.length(text)}, [Spec([None], tf.string, "text")]),
        "words": (lambda w: {"y": tf.strings.reduce_join(w, 1, separator="+")}, [Spec([None, None], tf.string, "w")]),
        "ragged": (lambda x: {"mean": tf.reduce_mean(x, 1), "twice": 2 * x}, [Spec([None, None], name="x")]),
        "matrix": (lambda x: {"t": tf.transpose(x, [0, 2, 1])}, [Spec([None, 2, 3], name="x")]),
        "four": (lambda x: {"y": tf.reduce_sum(x, 1)}, [Spec([4, 2], name="x")]),
        "vector": (lambda x: {"y": tf.reduce_sum(x)}, [Spec([2], name="x")]),
        "squeezed": (lambda x: {"y": tf.squeeze(x[:, :1])}, [Spec([None, 2], name="x")]),
        "total": (lambda x: {"y": x[:, 0], "total": tf.reduce_sum(x), "of": [7, 8]}, [Spec([None, 2], name="x")]),
        "scaled": (lambda x, by: {"y": x * by}, [Spec([None], name="x"), Spec([], name="by")]),
        "kinds": (kinds, [Spec([None], name="x")]),
        "census": (census, [Spec([None], tf.string, "records")]),
        "image": (image, [Spec([], tf.string, "png")]),
    }


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A SavedModel with a signature for each kind of input and output. The default one gives x[0] + 10 x[1]."""
    module, folder = tf.Module(), tmp_path_factory.mktemp("scoring") / "model"
    module.weights = tf.Variable([[1.0], [10.0]], name="weights")
    signatures = {
        name: tf.function(_with_tensors(function), autograph=False).get_concrete_function(*specs)
        for name, (function, specs) in _signatures(module).items()
    }
    tf.saved_model.save(module, str(folder), signatures)
    return folder


def _with_tensors(function):
    return lambda *inputs: {name: tf.convert_to_tensor(value) for name, value in function(*inputs).items()}


@pytest.fixture(scope="session")
def model(models):
    return tk.load(models, symbolic=True, threads=1, cache=False)


class Bench:
    """Writes inputs in the current folder, scores them, and reads what was written."""

    def __init__(self, model, capsys):
        self.model, self._capsys = model, capsys

    def write(self, name, content):
        """`content` is text, bytes, or the columns of a Parquet file."""
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), name)
        else:
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def read(self, name):
        if name.endswith(".parquet"):
            return pq.read_table(name).to_pydict()
        with open(name, newline="", encoding="utf-8") as file:
            if name.endswith(".jsonl"):
                return [json.loads(line, parse_constant=pytest.fail) for line in file]
            return list(csv.reader(file))

    def __call__(self, inputs, output="out.parquet", **options):
        tk.batch(self.model, inputs, output, overwrite=True, **options)
        return self.read(output)

    def error(self, inputs, output="failed.parquet", kind=tk.errors.InvalidArgumentError, **options):
        with pytest.raises(kind) as caught:
            tk.batch(self.model, inputs, output, **options)
        assert not Path(output).exists()
        return str(caught.value)

    def rejects(self):
        """The row and the reason of each."""
        header, *rows = self.read("out.rejects.csv")
        return [(row[header.index("row")], row[header.index("reason")]) for row in rows]

    def command(self, *arguments):
        self._capsys.readouterr()
        return main(["batch", *map(str, arguments)]), *self._capsys.readouterr()

    def wide_rows(self, name, count, **options):
        """A Parquet file for the `dense` model."""
        x = np.random.default_rng(count).standard_normal((count, 160), np.float32)
        table = pa.table({"id": np.arange(count), "x": pa.FixedSizeListArray.from_arrays(x.ravel(), 160)})
        pq.write_table(table, name, **options)
        return x


@pytest.fixture
def score(model, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("TENSORKILN_TRACEBACK", raising=False)
    return Bench(model, capsys)


@pytest.fixture
def interrupt():
    """Makes a `progress` function that presses Ctrl-C when some rows are done."""

    def at(rows):
        def progress(done, total):
            if done >= rows:
                raise KeyboardInterrupt

        return progress

    return at
