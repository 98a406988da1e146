from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from oracle import build_graph
from saved_models import dense_answer, dense_input, dense_weights

import tensorkiln as tk
from tensorkiln import primitives as p
from tensorkiln.cli import main
from tensorkiln.codegen.targets import host_target
from tensorkiln.ir.dtypes import F32
from tensorkiln.ir.graph import TensorType
from tensorkiln.jit.device import CompileSettings
from tensorkiln.primitives.tracing import trace
from tensorkiln.runtime.devices import find_device, registry


@pytest.fixture(autouse=True)
def toy(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent / "plugin")
    monkeypatch.setattr(registry, "_found", dict(registry._found))
    return find_device("TOY:1")


def test_a_package_adds_devices_by_entry_point(dense, toy):
    assert [name.rpartition("device:")[2] for name in tk.devices() if "TOY" in name] == ["TOY:0", "TOY:1"]
    model = tk.load(dense, device="toy:1", require_native=True)
    for x in (dense_input(3), dense_input(3).tolist()):
        np.testing.assert_allclose(model(x)["y"], dense_answer(dense_input(3)), atol=1e-4)
    assert toy.counts == {"compile": 1, "execute": 2, "copy_in": 2, "copy_out": 2}


def test_the_commands_take_a_device(dense, toy, capsys):
    assert main(["run", str(dense), "--random", "--device", "TOY:1"]) == 0
    assert toy.counts["execute"] == 1
    assert main(["run", str(dense), "--random", "--device", "TOY:2"]) == 1
    assert "there is no device 'TOY:2'; the devices are CPU:0" in capsys.readouterr().err


def test_a_finder_says_why_it_has_no_device():
    with pytest.raises(tk.errors.NotFoundError, match=r"it is not plugged in; the devices are .*TOY:1"):
        find_device("ABSENT:0")
    with pytest.raises(tk.errors.FailedPreconditionError, match="its package does not load"):
        find_device("BROKEN:0")


@pytest.mark.parametrize("name", ["CPU:0", "TOY:0", "XLA_CPU:0"])
def test_every_device_has_the_one_interface(name):
    device, x = find_device(name), np.arange(3, dtype=F32)
    function = trace(lambda a, b: [p.maximum(a - 1, b)], [TensorType(F32, (3,))] * 2)
    handles = [device.copy_in(x), device.allocate(F32, (3,))]
    x[:] = 9
    (result,) = device.execute(device.compile(function, CompileSettings(host_target(), 1)), handles)
    device.synchronize()
    assert (result.dtype, result.shape, device.copy_out(result).tolist()) == (F32, (3,), [0, 0, 1])


def test_a_variable_stays_on_the_device(dense, toy):
    model = tk.load(dense, device=toy.name)
    model.signatures["shift"](1)
    model(dense_input(1))
    toy.counts.clear()
    model.signatures["shift"](2)
    model(dense_input(1))
    assert toy.counts == {"execute": 2, "copy_in": 2, "copy_out": 2}  # one input and one result for each call
    np.testing.assert_allclose(model.variables["bias"], dense_weights()[1] + 3, atol=1e-6)


def test_an_assigned_variable_is_copied_once(dense, toy):
    model = tk.load(dense, device=toy.name)
    model.variables["bias"] = np.ones(128)
    for _ in range(3):
        assert model(np.zeros((1, 160)))["y"].tolist() == [[1] * 128]
    assert toy.counts["copy_in"] == 3 + 1


def test_what_a_device_declines_runs_on_the_cpu_with_a_warning(toy, caplog):
    built = build_graph(lambda x: tf.math.top_k(x, 2).values, [3.0, 1.0, 4.0, 2.0])
    model = built.load(device=toy.name)
    assert model.run(built.fetches, built.feeds)[0].tolist() == [4, 3]
    assert model.stats.compilations == 1
    assert "runs on the CPU" in caplog.text
    with pytest.raises(tk.errors.UnimplementedError, match=r"cannot run on .*TOY:1: a toy cannot sort"):
        built.run_in_tensorkiln(device=toy.name, require_native=True)
