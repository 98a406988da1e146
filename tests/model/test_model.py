import gc
import os
import shutil
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from oracle import build_graph
from saved_models import dense_answer, dense_input, save_graph, signature

import tensorkiln as tk

v1 = tf.compat.v1


def assert_dense(outputs, x):
    np.testing.assert_allclose(outputs["y"], dense_answer(x), atol=1e-4)


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """Signatures of the shapes that real files have."""

    def build():
        a, b = v1.placeholder(tf.float32, [None], "a"), v1.placeholder(tf.float32, [None], "b")
        scale = v1.placeholder_with_default(2.0, [], "scale")
        sparse = v1.sparse_placeholder(tf.float32, [None, 3], "sparse")
        text, total = v1.placeholder(tf.string, [None], "text"), a + b
        return {
            "sum": signature({"in/a:0": a, "self": b}, {"total": total, "again": total, "a": a}),
            "scaled": signature({"a": a, "scale": scale, "unused": text}, {"y": a * scale}),
            "aliased": signature({"first": a, "second": a}, {"y": -a}),
            "constant": v1.saved_model.build_signature_def(
                outputs={"y": v1.saved_model.build_tensor_info(tf.constant([1, 2]))}
            ),
            "sparse": signature({"s": sparse}, {"doubled": sparse * 2.0}),
            "text": signature({"text": text}, {"same": text, "lengths": tf.strings.length(text) * 2}),
        }

    return save_graph(tmp_path_factory.mktemp("odd") / "a módel", build)


def test_ways_to_call(dense):
    model, x = tk.load(dense), dense_input(3)
    serve = model.signatures["serving_default"]
    for outputs in (model(x=x), model(x), serve(x=x), serve(x), serve(x=x.tolist()), model(x=np.asfortranarray(x))):
        assert_dense(outputs, x)
    assert model(x=x[:0])["y"].shape == (0, 128)
    assert serve.inputs["x"] == tk.TensorSpec((None, 160), tk.float32, "x")
    assert serve.outputs["y"] == tk.TensorSpec([None, 128], np.float32, "y")


def test_bad_calls_name_the_cause_and_leave_the_model_usable(dense):
    model, x = tk.load(dense, symbolic=True), dense_input(2)
    model(x=x)
    for inputs, cause in [
        ({"z": x}, "no input 'z'; it has 'x'"),
        ({"x": x, "z": x}, "no input 'z'"),
        ({}, "not given the input 'x'"),
        ({"x": x[:, :5]}, r"'x' must have the shape \[\?,160\], not \[2,5\]"),
        ({"x": x[0]}, "'x' must have the shape"),
        ({"x": "text"}, "'x' must hold numbers"),
    ]:
        with pytest.raises(tk.errors.InvalidArgumentError, match=cause):
            model(**inputs)
    with pytest.raises(tk.errors.InvalidArgumentError, match="by name"):
        model(x, x)
    with pytest.raises(tk.errors.NotFoundError, match="no signature 'serve'; it has 'serving_default'"):
        model.signatures["serve"]
    assert_dense(model(x=x), x)
    assert model.stats.compilations == 1


@pytest.mark.parametrize(
    "options", [{"mode": "eager"}, {"threads": 0}, {"threads": 1.5}, {"seed": "1"}, {"input_shapes": {"x": 3}}]
)
def test_bad_options(dense, options):
    with pytest.raises(tk.errors.InvalidArgumentError):
        tk.load(dense, **options)


@pytest.mark.parametrize("start", ["cold", "warm"])
def test_odd_signatures(odd, start):
    a, b = np.float32([1, 2]), np.float32([10, 20])
    for model in [tk.load(odd) for _ in range(1 + (start == "warm"))]:
        outputs = model.signatures["sum"](**{"in/a:0": a, "self": b})
        assert {key: value.tolist() for key, value in outputs.items()} == {
            "a": [1, 2],
            "again": [11, 22],
            "total": [11, 22],
        }
        assert not np.shares_memory(outputs["total"], outputs["again"]) and not np.shares_memory(outputs["a"], a)
        scaled = model.signatures["scaled"]
        assert scaled(a=a)["y"].tolist() == [2, 4]
        assert scaled(a=a, scale=3, unused=["?"])["y"].tolist() == [3, 6]
        assert model.signatures["aliased"](first=a, second=a.copy())["y"].tolist() == [-1, -2]
        assert model.signatures["aliased"](second=a)["y"].tolist() == [-1, -2]
        with pytest.raises(tk.errors.InvalidArgumentError, match="one tensor"):
            model.signatures["aliased"](first=a, second=b)
        assert model.signatures["constant"]()["y"].tolist() == [1, 2]
        indices, values, shape = model.signatures["sparse"](([[0, 1]], [1.5], [2, 3]))["doubled"]
        assert (indices.tolist(), values.tolist(), shape.tolist()) == ([[0, 1]], [3], [2, 3])
        with pytest.raises(tk.errors.InvalidArgumentError, match="no signature is the default"):
            model(a)


def test_results_are_the_callers_own(odd):
    model, text = tk.load(odd), np.array([b"ab", b""], object)
    model.signatures["constant"]()["y"][:] = 0
    assert model.signatures["constant"]()["y"].tolist() == [1, 2]
    outputs = model.signatures["text"](text)
    assert outputs["lengths"].tolist() == [4, 0] and not np.shares_memory(outputs["same"], text)


def test_run_feeds_and_fetches_any_tensor():
    def function(x, unneeded):
        tf.no_op(name="nothing")
        return tf.negative(tf.square(x, name="square"), name="y")

    model = build_graph(function, [1.0], [1]).load()
    assert model.run("y", {"x0": [3]}).tolist() == [-9]
    assert [y.tolist() for y in model.run(["y:0", "square"], {"x1:0": [7, 8], "x0:0": [2]})] == [[-4], [4]]
    assert model.run(["y"], {"square": [[5]]})[0].tolist() == [[-5]]
    assert model.run(["nothing", "^y"], {"x0": [1]}) == [None, None]
    assert model.run([]) == []
    for fetches, feeds, error, cause in [
        (["y"], {}, tk.errors.InvalidArgumentError, "placeholder 'x0'"),
        (["z"], {}, tk.errors.NotFoundError, "'z'"),
        (["y:1"], {"x0": [1]}, tk.errors.NotFoundError, "'y:1'"),
        (["y"], {"x0": [1], "x0:0": [1]}, tk.errors.InvalidArgumentError, "fed twice"),
        (["y"], {"x0": [1], "x1": [0.5]}, tk.errors.InvalidArgumentError, "'x1'"),
        ([3], {}, tk.errors.InvalidArgumentError, "named by strings"),
        (["y"], [1], tk.errors.InvalidArgumentError, "dict"),
    ]:
        with pytest.raises(error, match=cause):
            model.run(fetches, feeds)


def test_input_shapes_replace_the_declared_ones(dense):
    built = build_graph(lambda x: tf.negative(x, name="y"), [[1.0, 2.0]], shapes="fixed")
    assert built.load(input_shapes={"x0": (None, 2)}).run("y", {"x0": np.ones((3, 2))}).shape == (3, 2)
    model = tk.load(dense, input_shapes={"x": (2, 160)})
    assert model.signatures["serving_default"].inputs["x"].shape == (2, 160)
    with pytest.raises(tk.errors.InvalidArgumentError, match=r"\[2,160\]"):
        model(dense_input(3))
    with pytest.raises(tk.errors.NotFoundError, match="'w'"):
        tk.load(dense, input_shapes={"w": (2, 160)})


def test_a_damaged_checkpoint_is_refused_by_load(dense, tmp_path):
    shard = shutil.copytree(dense, tmp_path / "model") / "variables" / "variables.data-00000-of-00001"
    content = bytearray(shard.read_bytes())
    content[1000] ^= 1
    shard.write_bytes(content)
    for _ in range(2):
        with pytest.raises(tk.errors.DataLossError, match=shard.name):
            tk.load(tmp_path / "model")


def test_threads_share_one_compilation(dense):
    model, x, start = tk.load(dense), dense_input(4), threading.Barrier(8)

    def call(_):
        start.wait()
        return [model(x=x) for _ in range(20)][-1]

    with ThreadPoolExecutor(8) as pool:
        for outputs in pool.map(call, range(8)):
            assert_dense(outputs, x)
    assert model.stats.compilations == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_calls_and_compiles_although_the_parent_was_compiling(dense):
    model = tk.load(dense, mode="async")
    model(dense_input(1))
    child = os.fork()
    if child == 0:
        try:
            model.warm_up({"x": (5, 160)})
            assert_dense(model(dense_input(5)), dense_input(5))
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_memory_is_flat_and_comes_back_without_the_collector(dense):
    model, x = tk.load(dense), dense_input(1)
    model(x=x)
    tracemalloc.start()
    for _ in range(20_000):
        model(x=x)
    growth = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert growth < 20_000
    gc.collect()
    gc.disable()
    try:
        alive = weakref.ref(model._loader.jit)
        del model
        assert alive() is None
    finally:
        gc.enable()
