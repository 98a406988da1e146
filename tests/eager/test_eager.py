"""Tensors, variables and the everyday functions, against TensorFlow: run at once, and traced with open sizes."""

import copy
import importlib
import inspect
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tensorkiln as tk
from tensorkiln.eager.running import process_jit
from tensorkiln.ops.catalog import definitions

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(4, 6)).astype(np.float32)
LABELS = np.array([1, 0, 5, 2], np.int32)
FILTERS = RANDOM.normal(size=(2, 2, 1, 3)).astype(np.float32)


def image(t, x):
    return t.reshape(x, [1, 4, 6, 1])


# Each takes the library, a float matrix and an integer vector.
FAMILIES = {
    "operators": lambda t, x, n: [
        *(x + 1, 2 - x, x * X, X * x, 1 / x, x**2, 2**x, x // 0.5, x % 0.5, -x, abs(x), x @ X.T),
        *(n / 2, n // 2, -n % 4, n & 3, n | 8, n ^ 1, ~n, x < 0, x >= 0, n == 5, n != 5, (x > 0) & ~(x > 1)),
    ],
    "indexing": lambda t, x, n: [
        *(x[1], x[-1], x[1:3, ::-2], x[..., None, 2], x[None], x[n[0]], x[n[1] : n[3], -1], x[x > 0], x[n > 0]),
        *(x[t.cast(n[0], "int64"), 1:], x[np.int64(2)], x[np.array(1)], x[5:]),
    ],
    "elementwise": lambda t, x, n: [
        *(f(x) for f in (t.exp, t.sin, t.cos, t.tanh, t.sigmoid, t.floor, t.round, t.sign, t.square, t.negative)),
        *(t.sqrt(t.abs(x)), t.maximum(x, 0), t.minimum(0.5, x), t.clip_by_value(x, -1, 1), t.add_n([x, x, x])),
        *(t.cast(x * 3, "int32"), t.where(x > 0, x, 0), t.where(n > 0), t.logical_or(n > 2, n < 1)),
    ],
    "reductions": lambda t, x, n: [
        *(t.reduce_sum(x), t.reduce_mean(x, 1), t.reduce_max(x, [0], keepdims=True), t.reduce_min(x, -1)),
        *(t.reduce_prod(n + 1), t.reduce_any(x > 1, 0), t.reduce_all(x > -9), t.reduce_logsumexp(x * 100, 1)),
        *(t.argmax(x), t.argmin(x, 1, "int32"), t.cumsum(x, 1, exclusive=True), t.einsum("ij,kj", x, x)),
        *(t.matmul(x, x, transpose_a=True), t.matmul(x[None], x, transpose_b=True)),
        *(t.einsum("...j,kj,kl", x, X, x), t.matmul([[1.0, 2.0]], [[1], [2]])),
    ],
    "shapes": lambda t, x, n: [
        *(t.shape(x), t.size(x), t.rank(x), t.reshape(x, [t.shape(x)[1], -1]), t.transpose(x), t.expand_dims(x, 1)),
        *(t.squeeze(x[:1], 0), t.tile(n, [2]), t.reverse(x, [1]), t.broadcast_to(n, [2, 4]), t.concat([x, X], 1)),
        *(t.stack([n, n], 1), *t.unstack(x, 4), *t.split(x, 2, 1), *t.split(x, [1, -1]), t.gather(x, n, axis=1)),
        *(t.gather(x, n, batch_dims=1), t.gather_nd(x, [[0, 1]]), t.pad(x, [[1, 0], [0, 2]], constant_values=7)),
        *(t.pad(x, [[1, 1], [0, 2]], "REFLECT"), t.gather_nd(x, n[:, None], batch_dims=1)),
    ],
    "makers": lambda t, x, n: [
        *(t.zeros([2, n[3]]), t.ones(3, "int64"), t.zeros_like(n), t.ones_like(n, "float32"), t.fill([2], 1.5)),
        *(t.range(n[2]), t.range(0, 1, 0.25), t.one_hot(n, 6), t.one_hot(n, 3, 5, -1, axis=0)),
        *(t.constant(2, shape=[2, 2]), t.constant([1, 2.5]), t.constant(2**40), t.constant(X.astype(float))),
        *(t.constant(range(3)), t.constant([X[0, 0], 2]), t.stop_gradient([1.0, 2.0])),
    ],
    "nn": lambda t, x, n: [
        *(f(x) for f in (t.nn.relu, t.nn.relu6, t.nn.elu, t.nn.leaky_relu, t.nn.softplus, t.nn.silu, t.nn.gelu)),
        *(t.nn.gelu(x, True), t.nn.softmax(x), t.nn.log_softmax(x, 0), t.nn.bias_add(x, X[0]), t.nn.l2_loss(x)),
        *(t.nn.conv2d(image(t, x), FILTERS, 2, "SAME"), t.nn.max_pool2d(image(t, x), 2, [1, 2], "VALID")),
        *(t.nn.avg_pool2d(image(t, x), 3, 1, "SAME"), *t.nn.top_k(x, 2), t.nn.embedding_lookup(x, n % 4)),
        *(t.nn.max_pool(image(t, x), np.array([2, 1]), 1, "SAME", None), t.nn.silu(x, x[0, 0])),
        t.nn.sparse_softmax_cross_entropy_with_logits(n, x),
        t.nn.sparse_softmax_cross_entropy_with_logits(n[None], x[None]),
        t.nn.softmax_cross_entropy_with_logits(t.one_hot(n, 6), x),
        t.nn.sigmoid_cross_entropy_with_logits(t.one_hot(n, 6), x),
    ],
}


def assert_same(ours, theirs):
    for at, (found, expected) in enumerate(zip(ours, theirs, strict=True)):
        np.testing.assert_allclose(found.numpy(), expected.numpy(), 1e-5, 1e-5, err_msg=f"result {at}", strict=True)


@pytest.mark.parametrize("family", FAMILIES)
def test_eager_functions_equal_tensorflows(family, monkeypatch):
    monkeypatch.setenv("TENSORKILN_COMPILE", "0")  # the traced twin of this test compiles them
    expected = FAMILIES[family](tf, tf.constant(X), tf.constant(LABELS))
    for _ in range(2):  # the second call takes the shortcuts
        assert_same(FAMILIES[family](tk, tk.constant(X), tk.constant(LABELS)), expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_traced_functions_equal_tensorflows_and_know_their_shapes(family):
    specs = [tk.TensorSpec([None, 6]), tk.TensorSpec([None], tk.int32)]
    traced = tk.function(lambda x, n: FAMILIES[family](tk, x, n), specs)
    results = traced(X, LABELS)
    assert_same(results, FAMILIES[family](tf, tf.constant(X), tf.constant(LABELS)))
    for result, spec in zip(results, traced.get_concrete_function().outputs, strict=True):
        assert spec.shape is not None, spec.name
        assert all(known in (None, size) for known, size in zip(spec.shape, result.shape, strict=True))


@pytest.mark.parametrize("family", FAMILIES)
def test_traced_functions_need_no_ranks(family, monkeypatch):
    monkeypatch.setenv("TENSORKILN_COMPILE", "0")
    traced = tk.function(lambda x, n: FAMILIES[family](tk, x, n), [tk.TensorSpec(None), tk.TensorSpec(None, tk.int32)])
    assert_same(traced(X, LABELS), FAMILIES[family](tf, tf.constant(X), tf.constant(LABELS)))


def test_a_new_size_or_number_costs_no_compilation():
    stats = process_jit(True).stats
    assert tk.raw_ops.Atan2(y=tk.constant([1.0, 2.0]), x=2.0).shape == (2,)
    before = stats.compilations
    for size in (3, 17, 1000):
        y = np.arange(size, dtype=np.float32)
        np.testing.assert_allclose(tk.raw_ops.Atan2(y=tk.constant(y), x=float(size)), np.arctan2(y, size), 1e-6)
    assert before > 0 and stats.compilations == before


def test_a_tensor_is_immutable_and_speaks_numpy_and_dlpack():
    array = np.arange(3.0)
    x = tk.constant(array)
    array[0] = x.numpy()[1] = 9
    assert np.asarray(x).tolist() == np.from_dlpack(x).tolist() == [0, 1, 2]
    assert not np.asarray(x).flags.writeable
    assert (float(x[1]), len(x), f"{x[2]:.1f}", [0, 7][tk.constant(1)]) == (1.0, 3, "2.0", 7)
    assert (tk.constant(["é", b"b"]) + "!").numpy().tolist() == ["é!".encode(), b"b!"]


def test_a_variable_is_read_where_it_is_used():
    v = tk.Variable([1.0, 2.0], name="weights")
    before, twin = v.read_value(), copy.deepcopy(v)
    v.assign_add([1, 1]).assign_sub(v * 0.5)
    tk.raw_ops.ResourceScatterUpdate(resource=v, indices=[0], updates=[7.0])
    assert (v.numpy().tolist(), before.numpy().tolist(), twin.numpy().tolist()) == ([7, 1.5], [1, 2], [1, 2])
    assert twin.name.startswith("weights_")


def test_tables_and_lists_live_between_eager_ops():
    ops = tk.raw_ops
    table, other = (ops.MutableHashTableV2(key_dtype=tk.string, value_dtype=tk.int32) for _ in range(2))
    ops.LookupTableInsertV2(table_handle=table, keys=["a"], values=[4])
    find = tk.function(lambda keys: ops.LookupTableFindV2(table_handle=table, keys=keys, default_value=-1))
    assert find(tk.constant(["a", "b"])).numpy().tolist() == [4, -1]
    assert int(ops.LookupTableSizeV2(table_handle=other)) == 0
    items = ops.TensorListFromTensor(tensor=X, element_shape=[6])
    assert int(ops.TensorListLength(input_handle=items)) == 4


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: tk.constant(X) + tk.constant(LABELS), "'y' is int32 but 'x' is float32; convert it with tk.cast"),
        (lambda: tk.constant(LABELS) * 0.5, "int32, which cannot hold the value 0.5"),
        (lambda: tk.constant(X[:3]) @ X, r"MatMul.*\b6\b"),
        (lambda: tk.sqrt(LABELS), "Sqrt.* is not defined for int32"),
        (lambda: tk.constant("a") * tk.constant("b"), "Mul of .string.* is not defined"),
        (lambda: tk.constant([[1], [2, 3]]), "cannot be made into a tensor"),
        (lambda: tk.zeros([2, None]), "None cannot be made into a tensor.*use tk.shape"),
        (lambda: tk.reduce_sum(X > 0), "is bool but must hold numbers; convert it with tk.cast"),
        (lambda: tk.constant([1, 2, 3], shape=[2]), "3 elements do not fill"),
        (lambda: tk.cast(X, "flaot32"), "'flaot32' is not a dtype"),
        (lambda: bool(tk.constant(X)), "is not one value"),
        (lambda: tk.constant(X)[[0, 1]], "use tk.gather"),
        (lambda: tk.Variable(X).assign(X[0]), r"has the shape \[4,6\], not \[6\]"),
        (lambda: tk.raw_ops.Relu(X), "by keyword: features"),
        (lambda: tk.raw_ops.Relu(x=X), "needs the input 'features'"),
        (lambda: tk.raw_ops.Cast(x=X), "needs the attribute 'DstT'"),
        (lambda: tk.raw_ops.LeakyRelu(features=X, alpha="big"), "'alpha' of LeakyRelu must be of the kind float"),
        (lambda: tk.nn.conv2d(X[None, ..., None], FILTERS, 1, "FULL"), "FULL"),
    ],
)
def test_a_mistake_is_reported_at_the_users_line(mistake, message):
    with pytest.raises(tk.errors.InvalidArgumentError, match=message) as caught:
        mistake()
    assert str(caught.value).startswith(f"test_eager.py:{mistake.__code__.co_firstlineno}: ")


def test_raw_ops_leave_out_what_follows_from_the_inputs():
    assert list(inspect.signature(tk.raw_ops.ConcatV2).parameters) == ["values", "axis"]
    assert tk.raw_ops.Unique(x=[3, 3, 1], name="ignored").idx.numpy().tolist() == [0, 0, 1]
    with pytest.raises(tk.errors.UnimplementedError, match="WriteFile is not supported"):
        tk.raw_ops.WriteFile(filename="a", contents="b")


def test_the_stubs_are_up_to_date():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "generate" / "write_stubs.py"))
    for path, text in tool["stubs"]().items():
        compile(text, path.name, "exec")
        assert path.read_text() == text, "run generate/write_stubs.py"
    assert all(getattr(tk, name) is not None for name in tk.__all__)


def test_a_warm_load_imports_no_tracing_and_no_package_metadata(dense):
    code = f"""import sys, numpy, tensorkiln as tk
tk.load({str(dense)!r})(numpy.ones((1, 160), "float32"))
print([name for name in sys.modules if "frontend.tracing" in name or name == "importlib.metadata"])"""
    outputs = [subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout for _ in range(2)]
    assert outputs[1].strip() == b"[]"


def test_raw_ops_take_tensorflows_keywords():
    def keywords(function):
        return set(inspect.signature(function).parameters) - {"name"}

    names = [name for name in definitions() if hasattr(tf.raw_ops, name)]
    ours, theirs = ({name: keywords(getattr(library.raw_ops, name)) for name in names} for library in (tk, tf))
    assert ours == theirs
    assert tk.raw_ops.Squeeze(input=tk.raw_ops.Sum(input=[[[1.0, 2.0]]], axis=2), axis=[0]).numpy().tolist() == [3.0]


def test_none_asks_for_an_attributes_default():
    assert tk.raw_ops.Cumsum(x=[1, 2], axis=0, exclusive=None).numpy().tolist() == [1, 3]


def test_raw_ops_hold_neither_test_ops_nor_internal_ones():
    assert not {"KernelLabel", "RiscAdd", "_FusedMatMul"} & set(dir(tk.raw_ops))


def test_math_has_the_everyday_functions_that_tensorflows_has():
    math = importlib.import_module("tensorkiln.math")
    public = {name: value for name, value in vars(math).items() if not name.startswith("_")}
    assert public == {name: getattr(tk, name) for name in set(tk.__all__) & set(dir(tf.math))}
