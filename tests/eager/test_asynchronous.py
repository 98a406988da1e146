"""Work that is queued on a device's thread."""

import gc
import os
import subprocess
import sys
import threading

import numpy as np
import placing
import pytest
from placing import cpus, pick
from saved_models import dense_answer, dense_input, dense_weights

import tensorkiln as tk
from tensorkiln import errors
from tensorkiln.runtime.devices import find_device
from tensorkiln.runtime.queues import enqueue


@pytest.fixture
def gate():
    """Holds up the first logical CPU's thread until it is set."""
    event = threading.Event()
    enqueue(find_device(cpus()[0]), lambda: event.wait(60))
    yield event
    event.set()
    tk.sync()


def open_soon(gate):
    threading.Timer(0.05, gate.set).start()


def test_calls_return_before_their_work_has_run(gate, dense):
    first, second = cpus()
    model, x, offset = tk.load(dense), dense_input(2), np.ones(128, np.float32)
    with tk.device(first, asynchronous=True):
        y = model(x=x)["y"]
        a = tk.constant(np.zeros((3, 128), np.float32)) + offset
        b = tk.function(lambda a: tk.reduce_sum(a, 1))(a * 2)
    with tk.device(second, asynchronous=True):
        c = b + 1
    expected = dense_answer(x)
    x[:] = offset[:] = 0  # the arrays are the caller's again
    assert (b.shape, c.shape, c.device, b.job.has_ended) == ((3,), (3,), second, False)
    gate.set()
    np.testing.assert_array_equal(c, [257] * 3)
    np.testing.assert_allclose(y, expected, atol=1e-5)


def test_sync_waits_for_everything(gate):
    with tk.device(cpus()[0], asynchronous=True):
        y = tk.constant(1) + 1
    open_soon(gate)
    tk.sync()
    assert y.job.has_ended


def test_variables_are_used_in_the_order_of_the_calls(gate):
    v = tk.Variable(1.0)
    add, double = tk.function(lambda: v.assign_add(2.0)), tk.function(lambda: v.assign(v * 2))
    with tk.device(cpus()[0], asynchronous=True):
        add()
    with tk.device(cpus()[1], asynchronous=True):
        double()
    open_soon(gate)
    assert float(tk.function(lambda: v + 0)()) == float(v) == 6


def test_queued_work_keeps_its_variables_alive(gate):
    with tk.device(cpus()[0], asynchronous=True):
        y = tk.function(lambda v: v + 1)(tk.Variable(1.0))
    gc.collect()
    gate.set()
    assert float(y) == 2


def test_a_queued_write_reaches_a_model_that_froze_the_variable(gate, dense):
    model, x = tk.load(dense), np.zeros((1, 160), np.float32)
    model(x=x)
    open_soon(gate)
    with tk.device(cpus()[0], asynchronous=True):
        model.signatures["shift"](by=1.0)
        model.signatures["shift"](by=9.0)
    np.testing.assert_allclose(model(x=x)["y"][0], dense_weights()[1] + 10, rtol=1e-6)


def test_a_failure_reaches_the_reader_and_the_callback_once():
    heard = []
    with tk.device(cpus()[0], asynchronous=True, on_error=heard.append):
        bad = pick(tk.constant(5))
        dependent, independent = bad + 1, pick(tk.constant(1))
    for tensor in (dependent, bad):
        with pytest.raises(errors.InvalidArgumentError, match="5") as caught:
            tensor.numpy()
    assert (heard, float(independent)) == ([caught.value], 20)
    tk.sync()


def test_sync_raises_a_failure_that_nobody_read():
    with tk.device(cpus()[0], asynchronous=True):
        pick(tk.constant(5))
    with pytest.raises(errors.InvalidArgumentError, match="5"):
        tk.sync()
    tk.sync()


def test_a_callback_that_waits_is_refused_and_stops_nothing(caplog):
    with tk.device(cpus()[0], asynchronous=True, on_error=lambda _: tk.sync()):
        pick(tk.constant(5))
        good = pick(tk.constant(0))
    with pytest.raises(errors.InvalidArgumentError):
        tk.sync()
    assert float(good) == 10
    assert "cannot wait" in caplog.text


def test_a_callback_needs_an_asynchronous_block():
    with pytest.raises(errors.InvalidArgumentError, match="asynchronous=True"), tk.device("CPU:0", on_error=print):
        pass


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_has_queues_of_its_own(gate):
    with tk.device(cpus()[0], asynchronous=True):
        parents = tk.constant(1) + 1
        if not (child := os.fork()):
            status = 1
            try:
                with pytest.raises(errors.FailedPreconditionError, match="fork"):
                    parents.numpy()
                status = int(tk.constant(2) + 2) - 4
            finally:
                os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_the_interpreter_exits_with_endless_work_queued():
    script = """if True:
        import time, tensorkiln as tk
        from placing import CORES, spin
        with tk.device("CPU:0", asynchronous=True):
            float(spin(tk.constant(0.0)))
            for _ in range(1000):
                spin(tk.constant(2.0))
        with tk.device(tk.add_cpu(CORES), asynchronous=True):
            tk.exp(tk.constant(1.0))  # this may be in the compiler at the end
        time.sleep(0.05)
    """
    folder = os.path.dirname(placing.__file__)
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, timeout=120, check=True)
    assert not done.stderr
