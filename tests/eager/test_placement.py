"""Logical CPUs, `tk.device`, where tensors live, and clusters for each device."""

import os
import subprocess
import sys

import numpy as np
import pytest
from placing import CORES, counting_device, cpus
from saved_models import dense_answer, dense_input

import tensorkiln as tk
from tensorkiln import errors

HOST = "/job:localhost/replica:0/task:0/device:CPU:0"


def test_a_logical_cpu_joins_a_live_process(dense):
    model, x = tk.load(dense), dense_input(3)
    expected = model(x=x)["y"]
    name = tk.add_cpu(CORES[:1])
    assert name in tk.devices()
    with tk.device(name):
        result = model(x=x)["y"]
    assert type(result) is np.ndarray
    np.testing.assert_array_equal(result, expected)
    np.testing.assert_array_equal(tk.load(dense, device=name)(x=x)["y"], expected)
    assert model.stats.compilations == 1
    assert sorted(os.sched_getaffinity(0)) == CORES


@pytest.mark.parametrize("cores", [[], 1, "0", [-1], [10**6], [0.5], None])
def test_cores_that_cannot_be_used_are_refused(cores):
    with pytest.raises(errors.InvalidArgumentError, match="some of the cores"):
        tk.add_cpu(cores)


def test_a_logical_cpu_computes_only_on_its_cores():
    script = """if True:
        import os, sys, threading, numpy as np, tensorkiln as tk
        everywhere = os.sched_getaffinity(0)
        cores = set(sorted(everywhere)[:-1]) or everywhere
        name, me, seen, done = tk.add_cpu(cores), threading.get_native_id(), [], threading.Event()
        before = set(os.listdir("/proc/self/task"))
        x = tk.constant(np.ones((512, 512), np.float32))
        def watch():
            while not done.is_set():
                seen.append(os.sched_getaffinity(me))
        watcher = threading.Thread(target=watch)
        watcher.start()
        with tk.device(name):
            while cores not in seen:
                x @ x
        done.set()
        workers = set(os.listdir("/proc/self/task")) - before - {str(watcher.native_id)}
        assert len(workers) < len(cores) and all(os.sched_getaffinity(int(x)) == cores for x in workers)
        assert os.sched_getaffinity(0) == everywhere
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_tensors_know_where_they_live():
    first, second = cpus()
    x = tk.constant([1.0, 2.0])
    with tk.device(first):
        y, made_here = x + 1, tk.constant(3)
        with tk.device(second):
            z = tk.function(lambda y: y * y)(y)
        with tk.device(None):
            back = z - y
        again = -z
    assert [t.device for t in (x, y, made_here, z, back, again, z + z)] == [
        HOST,
        first,
        first,
        second,
        HOST,
        first,
        HOST,
    ]
    np.testing.assert_array_equal(back, [2, 6])


def test_an_unknown_device_lists_those_that_exist():
    for name, error in [("CPU:999", errors.NotFoundError), ("cpu:x", errors.InvalidArgumentError)]:
        with pytest.raises(error, match="the devices are CPU:0"), tk.device(name):
            pass
    assert (tk.constant(1) + 1).device == HOST


def test_an_input_is_copied_once_and_a_result_stays_until_it_is_read():
    device, product = counting_device(), tk.function(lambda a, b: a * b)
    for _ in range(2):  # the first time, the compiler looks at the operands
        x, device.uploads, device.downloads = tk.constant([1.0, 2.0]), 0, 0
        with tk.device(device.name):
            y = product(x + x, tk.square(x))
            z = tk.exp(y) * x
    assert (device.uploads, device.downloads, z.shape, z.device) == (1, 0, (2,), device.name)
    np.testing.assert_allclose(z.numpy(), np.exp([2.0, 16.0]) * [1, 2], rtol=1e-6)
    np.testing.assert_array_equal(z + 0, z.numpy())
    assert device.downloads == 1

    other = counting_device()
    with tk.device(other.name):
        np.testing.assert_array_equal(y + y * y, [6, 272])
    assert (device.downloads, other.uploads) == (2, 1)


@pytest.mark.parametrize("dtype", ["bool", "int64", "uint8", "bfloat16", "float64", "complex64"])
def test_tensors_of_any_type_live_on_an_xla_device(dtype):
    x = tk.cast(tk.constant([[0, 1], [1, 1]]), dtype)
    with tk.device("XLA_CPU:0"):
        y = tk.transpose(tk.concat([x, x[:0], x], 0))
    assert (y.device, y.dtype) == (HOST.replace("CPU", "XLA_CPU"), x.dtype)
    np.testing.assert_array_equal(y, np.concatenate([x, x]).T)


def test_one_model_with_one_state_runs_on_any_device(dense):
    device, model, x = counting_device(), tk.load(dense), dense_input(2)
    with tk.device(device.name):
        y = model(x=tk.constant(x))["y"]
        model.signatures["shift"](by=1.0)
        loaded_here = tk.load(dense)
    assert (y.device, device.executions) == (device.name, 2)
    np.testing.assert_allclose(y, dense_answer(x), atol=1e-5)
    np.testing.assert_allclose(model.variables["bias"], loaded_here.variables["bias"] + 1)
    loaded_here(x=x)
    assert device.executions == 3


def test_a_model_that_is_given_tensors_leaves_its_results_on_its_own_device(dense):
    device, x = counting_device(), dense_input(2)
    y = tk.load(dense, device=device.name)(x=tk.constant(x))["y"]
    downloads = device.downloads
    np.testing.assert_allclose(y, dense_answer(x), atol=1e-5)
    assert (y.device, device.downloads) == (device.name, downloads + 1)


def test_a_function_without_inputs_leaves_its_results_and_its_variables_on_the_device():
    device, count = counting_device(), tk.Variable(1)
    step = tk.function(lambda: count.assign_add(1).read_value())
    assert count.device == HOST
    with tk.device(device.name):
        result = step()
    assert (count.device, device.downloads) == (device.name, 0)
    assert int(result) == 2


def test_host_ops_and_gradients_work_in_a_block():
    x = tk.constant([1.0, 2.0])
    with tk.device(counting_device().name):
        assert tk.raw_ops.AsString(input=tk.cast(x * 2, tk.int32)).numpy().tolist() == [b"2", b"4"]
        np.testing.assert_array_equal(tk.cond(x[0] > 0, lambda: x * x, lambda: x), [1, 4])
        np.testing.assert_array_equal(tk.grad(lambda x: tk.reduce_sum(x * x))(x + 1), [4, 6])


def test_a_trace_has_a_cluster_for_each_device():
    one, other, total = counting_device(), counting_device(), tk.Variable(0.0)

    @tk.function
    def spread(x):
        with tk.device(one.name):
            a = x + 1
        with tk.device(other.name):
            b = x * 2
        with tk.device(one.name):
            c = a * a
            assert c.device == one.name
        total.assign_add(tk.reduce_sum(b))
        return b + c

    np.testing.assert_array_equal(spread(tk.constant([1.0, 2.0])), [6, 13])
    assert (one.executions, other.executions, float(total)) == (1, 1, 6)


def test_traces_that_differ_only_in_their_devices_are_kept_apart():
    def double(x, name):
        with tk.device(name):
            return x * 2

    devices, traced = [counting_device(), counting_device()], tk.function(double)
    assert [int(traced(tk.constant(1), each.name)) for each in devices] == [2, 2]
    assert [each.executions for each in devices] == [1, 1]


def test_a_loop_may_span_devices():
    device = counting_device()

    def body(count, x):
        with tk.device(device.name):
            x = x * 2
        return count + 1, x

    loop = tk.function(lambda x: tk.while_loop(lambda count, _: count < 3, body, (0, x))[1])
    assert (float(loop(tk.constant(1.0))), device.executions) == (8, 3)


def test_a_gradient_cannot_span_devices():
    def spread(x):
        with tk.device(cpus()[0]):
            y = tk.exp(x)
        return y * x

    with pytest.raises(errors.UnimplementedError, match="must be on one device"):
        tk.grad(spread)(1.0)


def test_a_trace_does_not_keep_the_block_around_its_first_call():
    device, double = counting_device(), tk.function(lambda x: x * 2)
    with tk.device(device.name):
        double(tk.constant(1))
    assert (double(tk.constant(1)).device, device.executions) == (HOST, 1)


PLACED = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "placed" op: "AddV2" input: "x" input: "x" device: "DEVICE" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "y" op: "square" input: "placed" device: "DEVICE" }
node { name: "z" op: "Sub" input: "y" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
library { function {
  signature { name: "square" input_arg { name: "a" type: DT_FLOAT } output_arg { name: "b" type: DT_FLOAT } }
  node_def { name: "inner" op: "Square" input: "a" attr { key: "T" value { type: DT_FLOAT } } }
  ret { key: "b" value: "inner:y:0" }
} }
"""


def save_placed(path, name):
    path.write_text(PLACED.replace("DEVICE", name))
    return path


def test_a_models_device_strings_count_only_on_request(tmp_path):
    device = counting_device()
    path = save_placed(tmp_path / "graph.pbtxt", f"/device:COUNTING:{device.index}")
    for keeps, executions in [(False, 0), (True, 1), (False, 1), (True, 2)]:
        np.testing.assert_array_equal(tk.load(path, keep_devices=keeps).run("z", {"x": [1, 2]}), [3, 14])
        assert device.executions == executions


def test_a_node_on_a_missing_device_is_named(tmp_path):
    path = save_placed(tmp_path / "graph.pbtxt", "/device:CPU:999")
    with pytest.raises(errors.NotFoundError, match=r"node 'placed'.*CPU:999.*the devices are CPU:0"):
        tk.load(path, keep_devices=True).run("z", {"x": [1]})
