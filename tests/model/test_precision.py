"""`precision="bfloat16"`, on a CPU that has such dot products and on one that has none."""

import numpy as np
import pytest
import tensorflow as tf
from instructions import emulate
from native import EVERY_ROW, normal
from oracle import build_graph

import tensorkiln as tk
from tensorkiln.codegen.targets import host_target
from tensorkiln.jit.cpu import CpuDevice

IMAGE = normal(2, 6, 6, 8)


def network(x, rounded=lambda x: x):
    x = tf.nn.conv2d(rounded(x), rounded(normal(3, 3, 8, 16)), 1, "SAME")
    return x, rounded(tf.reshape(IMAGE + 0 * x[..., :8], [-1, 48])) @ rounded(normal(48, 10))


def with_cpu(monkeypatch, row):
    emulate(monkeypatch)
    monkeypatch.setattr(CpuDevice, "targets", lambda self: [EVERY_ROW[row], EVERY_ROW["haswell"]])


def test_operands_are_rounded_and_sums_are_not(monkeypatch, tmp_path, caplog):
    if not host_target().bfloat16_dot:
        with_cpu(monkeypatch, "cooperlake")
    built = build_graph(network, IMAGE)
    rounded = build_graph(lambda x: network(x, lambda x: tf.cast(tf.cast(x, tf.bfloat16), tf.float32)), IMAGE)
    path = built.save(tmp_path / "graph.pb")
    # Both precisions share one cache, and neither may take the other's code.
    for precision, reference in [("float32", built), ("bfloat16", rounded), ("float32", built)]:
        results = tk.load(path, precision=precision).run(built.fetches, built.feeds)
        for got, want in zip(results, reference.run_in_tensorflow(), strict=True):
            np.testing.assert_allclose(got, want, atol=5e-5)
    assert not [record for record in caplog.records if record.name == "tensorkiln"]


def test_a_cpu_without_it_says_so_and_runs_in_float32(monkeypatch, caplog):
    with_cpu(monkeypatch, "skylake-avx512")
    built = build_graph(network, IMAGE)
    for got, want in zip(built.run_in_tensorkiln(precision="bfloat16"), built.run_in_tensorkiln(), strict=True):
        np.testing.assert_array_equal(got, want)
    assert caplog.text.count("this CPU has no bfloat16 dot products; the model runs in float32") == 1


def test_another_precision_is_refused():
    with pytest.raises(tk.errors.InvalidArgumentError, match="'float16'; choose 'float32' or 'bfloat16'"):
        build_graph(network, IMAGE).load(precision="float16")
