"""The parallel device, the all-reduce and `tk.replicate`."""

import concurrent.futures
import gc
import runpy
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
from placing import counting_device, cpus, pick, spin
from saved_models import dense_answer, dense_input

import tensorkiln as tk
from tensorkiln import errors


@pytest.fixture
def parallel():
    return tk.ParallelDevice(cpus())


def values(parallel, tensor):
    return [part.numpy().tolist() for part in parallel.unpack(tensor)]


def test_each_component_computes_on_its_own_value(parallel):
    x = parallel.pack([[1.0, 2.0], np.float32([3])])
    with tk.device(parallel):
        y = tk.function(lambda x, by: {"y": x * by + x})(x + 1, tk.constant(10.0))["y"]
    assert (y.shape, y.device) == ((None,), parallel.name)
    assert values(parallel, y) == [[22, 33], [44]]
    assert [part.device for part in parallel.unpack(y)] == cpus()
    assert values(parallel, tk.constant(7)) == [7, 7]


def test_a_parallel_device_can_be_given_by_its_name(parallel):
    x = parallel.pack([1, 2])
    with tk.device(x.device):
        assert values(parallel, x + 1) == [2, 3]


def test_a_list_of_numbers_is_split_and_a_single_number_is_not():
    scaled = tk.replicate(tk.multiply, cpus())([[1.0], [2.0], [3.0]], 2.0)
    assert scaled.numpy().tolist() == [[2], [4], [6]]


def test_a_tensor_is_broadcast_to_each_component_once():
    devices, x = [counting_device(), counting_device()], tk.constant([1.0, 2.0])
    parallel = tk.ParallelDevice([each.name for each in devices])
    with tk.device(parallel):
        y = x * x + x
    assert [each.uploads for each in devices] == [1, 1]
    assert values(parallel, y) == [[2, 6], [2, 6]]


def test_all_reduce_runs_eagerly_in_functions_and_in_loops(parallel):
    x = parallel.pack([1, 2])
    looped = tk.function(lambda x: tk.while_loop(lambda x: x < 20, lambda x: (tk.all_reduce(x),), (x,))[0])
    with tk.device(parallel):
        results = [tk.all_reduce(x), tk.function(lambda: tk.all_reduce({"a": x * x})["a"] + x)(), looped(x)]
    assert [values(parallel, each) for each in results] == [[3, 3], [6, 7], [24, 24]]
    assert int(tk.all_reduce(4)) == 4
    assert int(tk.replicate(lambda _: tk.all_reduce(1), cpus(), out_axes=None)(np.zeros(2))) == 2


@pytest.mark.parametrize(
    ("op", "reduce"),
    [
        ("sum", tk.reduce_sum),
        ("mean", tk.reduce_mean),
        ("prod", tk.reduce_prod),
        ("max", tk.reduce_max),
        ("min", tk.reduce_min),
    ],
)
def test_an_all_reduce_and_its_gradient_are_those_of_one_device(op, reduce):
    x = np.float32([[1, 0, 0, 4], [2, 3, 0, 4], [5, -1, 2, 1]])  # with zeros and ties
    weights = np.arange(12, dtype=np.float32).reshape(3, 4)
    share = tk.value_and_grad(lambda x, weights: tk.reduce_sum(tk.all_reduce(x, op) * weights))
    whole = tk.value_and_grad(lambda x, weights: tk.reduce_sum(reduce(x, 0) * weights))

    def replica(x, weights):
        loss, slope = share(x, weights)
        return tk.all_reduce(loss), slope

    results = tk.replicate(replica, [*cpus(), "CPU:0"], out_axes=(None, 0))(x, weights)
    for result, expected in zip(results, whole(x, weights), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("parts", "mean"), [(np.int8([-127, -126]), -126), (np.uint8([255, 254]), 254), (np.float16([6e4, 6e4]), 6e4)]
)
def test_a_mean_keeps_its_dtype_and_does_not_overflow(parallel, parts, mean):
    with tk.device(parallel):
        result = tk.all_reduce(parallel.pack(list(parts)), "mean")
    assert (result.dtype, values(parallel, result)) == (parts.dtype, [mean, mean])


def test_the_results_of_replicas_are_freed_without_a_collection():
    replicated = tk.replicate(lambda x: x + 1, cpus(), out_axes=None)
    replicated(np.zeros(2))
    gc.disable()
    try:
        result = weakref.ref(replicated(np.zeros(2))._array)
        replicated(np.zeros(2))  # by whose end the threads have let go of the first call
        assert result() is None
    finally:
        gc.enable()


def test_replicas_can_be_summed_in_groups():
    parallel = tk.ParallelDevice(cpus() * 2)
    with tk.device(parallel):
        y = tk.raw_ops.CrossReplicaSum(input=parallel.pack([1, 2, 4, 8]), group_assignment=[[0, 3], [1, 2]])
    assert values(parallel, y) == [9, 6, 6, 9]
    loss = tk.grad(lambda x, by: by * tk.raw_ops.CrossReplicaSum(input=x, group_assignment=[[0, 3], [1, 2]]))
    with tk.device(parallel):
        assert values(parallel, loss(tk.constant(1.0), parallel.pack([1.0, 2.0, 4.0, 8.0]))) == [9, 6, 6, 9]


def test_each_component_has_its_own_random_stream(parallel):
    draw = tk.function(lambda: tk.raw_ops.RandomUniform(shape=[4], dtype=tk.float32, seed=11, seed2=12))
    with tk.device(parallel):
        rows = [*values(parallel, draw()), *values(parallel, draw())]
    assert len({number for row in rows for number in row}) == 16


def test_gradients_and_models_run_on_each_component(parallel, dense):
    parts = [dense_input(1), dense_input(2)]
    with tk.device(parallel):
        y = tk.load(dense)(x=parallel.pack(parts))["y"]
        slope = tk.grad(lambda x: x * x)(parallel.pack([1.0, 2.0]))
    for part, result in zip(parts, parallel.unpack(y), strict=True):
        np.testing.assert_allclose(result, dense_answer(part), atol=1e-5)
    assert values(parallel, slope) == [2, 4]


@pytest.mark.parametrize(
    "others",
    [
        tk.all_reduce,
        spin,
        lambda x: tk.while_loop(lambda x: x > 0, lambda x: (tk.raw_ops.Unique(x=[x]).y[0],), (x,))[0],
    ],
    ids=["waiting", "native loop", "executor's loop"],
)
@pytest.mark.parametrize("indices", [[0, 5], [5, 0]])
def test_one_failure_cancels_the_rest_and_leaves_the_device_usable(parallel, others, indices):
    with tk.device(parallel):
        with pytest.raises(errors.InvalidArgumentError, match="5"):
            tk.function(lambda index: others(pick(index)))(parallel.pack(indices))
        assert values(parallel, tk.all_reduce(parallel.pack([1, 2]))) == [3, 3]


def test_an_all_reduce_that_cannot_complete_is_an_error(parallel):
    with tk.device(parallel):
        with pytest.raises(errors.FailedPreconditionError, match="replica 0 has ended"):
            tk.function(lambda x: tk.cond(x > 0, lambda: tk.all_reduce(x), lambda: x))(parallel.pack([0, 1]))
        with pytest.raises(errors.InvalidArgumentError, match=r"alike, not i32\[1\], i32\[2\]"):
            tk.all_reduce(parallel.pack([[1], [1, 2]]))


def test_misuse_of_a_parallel_device_is_explained(parallel):
    x = parallel.pack([1, 2])
    mistakes = {
        "unpack it": [x.numpy, lambda: x + 1, lambda: tk.ParallelDevice(cpus()).unpack(x)],
        "choose one of sum, mean": [lambda: tk.all_reduce(1, "median")],
        "cannot be reduced": [lambda: tk.all_reduce(1j, "max")],
        "list of 2 values": [lambda: parallel.pack([1])],
        "one dtype and rank": [lambda: parallel.pack([1, 2.0]), lambda: parallel.pack([1, [2]])],
        "one or more device names": [lambda: tk.ParallelDevice("CPU:0"), lambda: tk.ParallelDevice([])],
    }
    for message, calls in mistakes.items():
        for call in calls:
            with pytest.raises(errors.InvalidArgumentError, match=message):
                call()


def test_threads_may_share_a_replicated_function_whose_own_threads_end_with_it():
    before = set(threading.enumerate())
    total = tk.replicate(lambda x: tk.all_reduce(tk.reduce_sum(x)), cpus(), out_axes=None)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(map(int, pool.map(total, [np.full(4, n) for n in range(40)]))) == list(range(0, 160, 4))
    threads = set(threading.enumerate()) - before
    del total
    gc.collect()
    for thread in threads:
        thread.join(30)
    assert [thread.is_alive() for thread in threads] == [False, False]


@pytest.mark.parametrize("rows", [0, 1, 4, 7])
def test_a_replicated_model_gives_the_models_result(dense, rows):
    x = dense_input(rows)
    result = tk.replicate(tk.load(dense), cpus())(x=x.astype(np.float64))["y"]
    assert type(result) is np.ndarray
    np.testing.assert_allclose(result, dense_answer(x), atol=1e-5)


def test_a_replicated_model_follows_its_variables(dense):
    model, x = tk.load(dense), dense_input(5)
    replicated = tk.replicate(model, cpus())
    for _ in range(2):
        np.testing.assert_allclose(replicated(x.tolist())["y"], model(x)["y"], atol=1e-5)
        model.signatures["shift"](by=1.0)
    assert isinstance(replicated(tk.constant(x))["y"], tk.Tensor)


def test_replicas_may_be_on_different_kinds_of_device(dense):
    devices, x, v = [cpus()[0], "XLA_CPU:0"], dense_input(5), tk.Variable(2.0)
    model = tk.load(dense)
    np.testing.assert_allclose(tk.replicate(model, devices)(x)["y"], dense_answer(x), atol=1e-5)
    total = tk.replicate(lambda x: tk.all_reduce(tk.reduce_sum(model(x)["y"] * v)), devices, out_axes=None)
    np.testing.assert_allclose(total(x), 2 * dense_answer(x).sum(), rtol=1e-5)


def test_strings_are_split_too(tmp_path):
    import tensorflow as tf

    spec = [tf.TensorSpec([None], tf.string, "text")]
    serve = tf.function(lambda text: {"upper": tf.strings.upper(text)}, input_signature=spec, autograph=False)
    tf.saved_model.save(tf.Module(), str(tmp_path), signatures=serve)
    replicated = tk.replicate(tk.load(tmp_path), cpus())
    for text in (["a", "b", "c"], np.array(["a", "b", "c"])):
        assert replicated(text=text)["upper"].tolist() == [b"A", b"B", b"C"]


def test_each_input_and_result_has_its_axis():
    def function(x, w, scale):
        return w @ x["columns"] * scale, {"sum": tk.all_reduce(tk.reduce_sum(x["columns"])), "w": w}

    x, w = np.arange(10.0).reshape(2, 5), np.ones((3, 2))
    for in_axes in [(1, None, None), {"x": -1, "w": None}]:
        replicated = tk.replicate(function, cpus(), in_axes=in_axes, out_axes=(1, {"sum": None}))
        product, rest = replicated({"columns": x}, w=w, scale=2)
        np.testing.assert_array_equal(product, w @ x * 2)
        assert (float(rest["sum"]), rest["w"].shape) == (45, (6, 2))


@pytest.mark.parametrize(
    ("options", "inputs", "message"),
    [
        ({}, (np.ones(4), np.float64(1)), r"'b' cannot be split along axis 0: its shape is \[\]"),
        ({"in_axes": 1}, (np.ones(4), np.ones(4)), "'a' cannot be split along axis 1"),
        ({}, (np.ones(4), np.ones(6)), "'b' cannot be split along axis 0: its size there is 6, but that of 'a'"),
        ({"in_axes": [0]}, (np.ones(4), np.ones(4)), "in_axes has 1 items"),
        ({"in_axes": {"c": 0}}, (np.ones(4), np.ones(4)), "in_axes names 'c'"),
        ({"in_axes": "rows"}, (), "an axis is a whole number"),
        ({"out_axes": 1}, (np.ones(4), np.ones(4)), "cannot be joined along axis 1"),
        ({"out_axes": [0, 0]}, (np.ones(4), np.ones(4)), "out_axes has 2 items"),
    ],
)
def test_what_cannot_be_split_or_joined_is_named(options, inputs, message):
    with pytest.raises(errors.InvalidArgumentError, match=message):
        tk.replicate(lambda a, b: a + b, cpus(), **options)(*inputs)


@pytest.mark.parametrize(("is_virtual", "executions"), [(False, 1), (True, 2)])
def test_what_the_replicas_share_is_computed_once(is_virtual, executions):
    device, v = counting_device(), tk.Variable([1.0, 2.0])

    def function(x, w):
        with tk.device("REPLICA" if is_virtual else None):
            w = w + v
        with tk.device(device.name):
            shared = w * w
        return x * shared

    result = tk.replicate(function, cpus(), in_axes=(0, None))(np.ones((4, 2), np.float32), tk.constant([1.0, 1.0]))
    np.testing.assert_array_equal(result, [[4, 9]] * 4)
    assert device.executions == executions


def test_all_replicas_read_a_variable_before_any_writes_it():
    v = tk.Variable(1.0)

    def function(x):
        seen = x * v
        v.assign_add(1.0)
        return seen

    replicated = tk.replicate(function, cpus())
    for start in range(1, 20, 2):
        np.testing.assert_array_equal(replicated(np.ones(2, np.float32)), [start, start])


def test_the_example_trains_as_on_one_device():
    train = runpy.run_path(str(Path(__file__).parents[2] / "examples/data_parallel/train.py"))["train"]
    (_, expected), (loss, weights) = train(), train(cpus())
    assert loss < 0.2
    for weight, wanted in zip(weights, expected, strict=True):
        np.testing.assert_allclose(weight, wanted, atol=1e-4)
