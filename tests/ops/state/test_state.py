"""Variable updates and optimisers, against TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_fails_like_tensorflow, assert_matches_tensorflow

from tensorkiln.ops.catalog import definitions

raw = tf.raw_ops
RNG = np.random.default_rng(0)
START = RNG.uniform(-2, 2, (4, 3)).astype(np.float32)
ROWS = RNG.uniform(-2, 2, (3, 3)).astype(np.float32)
INDICES = np.array([2, 0, 2], np.int32)


def variable(value, is_resource):
    made = tf.compat.v1.Variable(value, use_resource=is_resource)
    return made.handle if is_resource else made.op.outputs[0]


def after(update, handles):
    with tf.control_dependencies([update]):
        return [raw.ReadVariableOp(resource=x, dtype=tf.float32) if x.dtype == tf.resource else x * 1 for x in handles]


def call(name, *inputs, **attrs):
    ports = definitions()[name].signature.inputs
    return getattr(raw, name)(**{port.name: value for port, value in zip(ports, inputs, strict=True)}, **attrs)


def updated(name, *inputs):
    handle = variable(START, definitions()[name].signature.inputs[0].type == "resource")
    return after(call(name, handle, *inputs), [handle])


@pytest.mark.parametrize("prefix", ["Resource", ""])
def test_updates(prefix):
    def function(rows, indices):
        kinds = ["Update", "Add", "Sub", "Max", "Min"]
        return [
            [updated(f"{prefix}Scatter{kind}", indices, rows) for kind in [*kinds, "Mul", "Div"]],
            [updated(f"{prefix}ScatterNd{kind}", indices[:, None], rows) for kind in kinds],
            updated(f"{prefix}ScatterDiv", indices, rows[0, 0]),
            updated(f"{prefix}StridedSliceAssign", [3, 0], [0, 3], [-1, 2], rows[:, :2]),
        ]

    assert_matches_tensorflow(function, ROWS, INDICES, require_native=True)


BAD_UPDATES = {
    "index out of range": lambda rows, indices: updated("ResourceScatterAdd", indices + 2, rows),
    "too few rows": lambda rows, indices: updated("ResourceScatterUpdate", indices, rows[1:]),
    "other shape": lambda rows, indices: updated("AssignAddVariableOp", rows),
    "validated shape": lambda rows, indices: updated("Assign", rows),
    "no value": lambda rows, indices: tf.compat.v1.Variable(START, use_resource=False, collections=[]) + 1,
    "limit": lambda rows, indices: raw.CountUpTo(ref=variable(3, False), limit=3),
}


@pytest.mark.parametrize("name", BAD_UPDATES)
def test_bad_updates(name):
    assert_fails_like_tensorflow(BAD_UPDATES[name], ROWS, INDICES)


def optimized(name, grad, indices, flag):
    signature = definitions()[name].signature
    handles, inputs = [], []
    for at, port in enumerate(signature.inputs):
        if port.is_ref or port.type == "resource":
            handles.append(variable(np.abs(START) / 4 + at if at else START, not port.is_ref))
            inputs.append(handles[-1])
        elif port.name in ("grad", "delta"):
            inputs.append(grad[:3] if "Sparse" in name else grad)
        else:
            special = {"indices": indices, "global_step": np.int64(3), "lr_power": -0.4, "rho": 0.98}
            inputs.append(special.get(port.name, 0.1 + 0.05 * at))
    flags = {attr: flag for attr, kind in signature.attrs.items() if kind == "bool"}
    return after(call(name, *inputs, **flags), handles)


@pytest.mark.parametrize("prefix, flag", [("ResourceApply", False), ("ResourceApply", True), ("SparseApply", True)])
def test_optimizers(prefix, flag):
    names = [name for name in definitions() if name.startswith(prefix)]
    assert len(names) >= 10

    def function(grad, indices):
        return [optimized(name, grad, indices, flag) for name in names]

    assert_matches_tensorflow(function, START[::-1] / 2, INDICES, symbolic=True, require_native=True)
