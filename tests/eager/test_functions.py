"""`tk.function`: structures, signatures, effects, control flow, and loaded models inside it."""

import collections
import copy
import ctypes
import dataclasses
import pickle

import numpy as np
import pytest
import tensorflow as tf

import tensorkiln as tk
from tensorkiln.eager.running import process_jit
from tensorkiln.ir.graph import walk
from tensorkiln.ops.core.registry import find_signature

X = np.random.default_rng(0).normal(size=(3, 160)).astype(np.float32)
Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass
class Batch:
    values: object
    scale: float


def test_structures_pass_through_and_python_values_choose_the_trace():
    traces = []

    @tk.function
    def f(batch, *, extra=None):
        traces.append(batch.scale)
        x = batch.values["x"] * batch.scale
        return {"range": Pair(tk.reduce_min(x), tk.reduce_max(x)), "rest": [None, extra or 0]}

    for scale, x in [(2, [1, 3]), (2, [4, 5]), (3, [1, 3])]:
        result = f(Batch({"x": np.array(x)}, scale), extra=7)
        assert (int(result["range"].low), int(result["range"].high)) == (scale * x[0], scale * x[1])
    assert (result["rest"][0], int(result["rest"][1]), traces) == (None, 7, [2, 3])


def test_traces_for_many_sizes_share_two_compilations():
    f, stats = tk.function(lambda x: tk.reduce_sum(x * 1.25)), process_jit(False).stats
    before = stats.compilations
    assert [float(f(np.ones(size, np.float32))) for size in range(2, 12)] == [1.25 * n for n in range(2, 12)]
    assert stats.compilations - before == 2


def test_an_input_signature_is_traced_once_and_converts_and_checks():
    shapes = []

    @tk.function(input_signature=[tk.TensorSpec(None), {"by": tk.TensorSpec([], tk.int32)}])
    def f(x, options):
        shapes.append(x.shape)
        return tk.reduce_sum(tk.transpose(x)) * tk.cast(options["by"], tk.float32)

    assert (float(f([1, 2], {"by": 2})), float(f(options={"by": 3}, x=np.ones((2, 2)))), shapes) == (6, 12, [None])
    assert [spec.name for spec in f.get_concrete_function().inputs] == ["x", "options_by"]
    for arguments, message in [
        ((1.0, {"by": [1]}), "'options_by' must have the shape"),
        ((1.0, {"to": 1}), "must be structured as"),
        ((tk.constant(1), {"by": 1}), "'x' is int32 but must be float32"),
        ((1.0,), "missing a required argument"),
    ]:
        with pytest.raises(tk.errors.InvalidArgumentError, match=message):
            f(*arguments)


def test_effects_keep_program_order_and_each_object_has_its_own_traces():
    class Counter:
        def __init__(self, start):
            self.count = tk.Variable(start)

        @tk.function
        def step(self, by):
            before = self.count + 0
            self.count.assign_add(by)
            tk.cond(self.count > 10, lambda: self.count.assign(0), lambda: self.count.assign(self.count * 2))
            tk.raw_ops.Assert(condition=by > 0, data=["not positive"])
            return before, self.count

    first, second, one = Counter(1), Counter(10), tk.constant(1)
    assert [list(map(int, each.step(one))) for each in (first, first, second)] == [[1, 4], [4, 10], [10, 0]]
    twin = copy.deepcopy(second)
    assert (int(twin.step(one)[1]), int(second.count)) == (2, 0)
    with pytest.raises(tk.errors.InvalidArgumentError, match=r"test_functions.py:\d+.*not positive"):
        first.step(tk.constant(0))


@pytest.mark.parametrize("wrap", [lambda f: f, tk.function], ids=["eager", "traced"])
def test_a_loop_may_grow_branch_and_be_cut_short(wrap):
    def collatz(n, limit):
        def body(n, seen):
            following = tk.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1)
            return following, {"path": tk.concat([seen["path"], [following]], 0)}

        return tk.while_loop(lambda n, _: n > 1, body, (n, {"path": n[None]}), maximum_iterations=limit)[1]["path"]

    run = wrap(collatz)
    assert run(tk.constant(6), tk.constant(99)).numpy().tolist() == [6, 3, 10, 5, 16, 8, 4, 2, 1]
    assert run(tk.constant(6), tk.constant(2)).numpy().tolist() == [6, 3, 10]


def test_random_ops_move_on_and_differ_from_each_other():
    f = tk.function(lambda x: (tk.nn.dropout(x, 0.5), tk.nn.dropout(x, 0.5)))
    masks = [mask.numpy().tobytes() for _ in range(2) for mask in f(np.ones(256, np.float32))]
    assert len(set(masks)) == 4


def test_every_attribute_of_a_recorded_op_is_filled_in():
    v = tk.Variable(X)
    f = tk.function(lambda x: v.assign_add(tk.concat([x[:1], v[1:]], 0)), [tk.TensorSpec([3, 160])])
    ops = list(walk(f.get_concrete_function().recording.function.body))
    assert len(ops) > 5 and all(set(op.attrs) == set(find_signature(op.name).attrs) for op in ops)


def leak(x):
    leaked = []
    tk.cond(x > 0, lambda: leaked.append(x + 1) or x, lambda: x)
    return leaked[0] * 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: x if x > 0 else -x, "cannot decide a Python `if`.*use tk.cond"),
        (lambda x: x.numpy(), "has no elements while it is traced"),
        (lambda x: np.sum(x), "has no elements while it is traced"),
        (leak, r"made at test_functions.py:\d+ has escaped"),
        (lambda x: tk.Variable(1.0), "make it outside"),
        (lambda x: tk.cond(x > 0, lambda: x, lambda: (x, x)), "what false_fn returns"),
        (lambda x: tk.cond(x > 0, lambda: x, lambda: x > 0), "is bool but must be float32"),
        (lambda x: tk.cond(x, lambda: x, lambda: x), "must be a boolean scalar"),
        (lambda x: tk.cond(x > 0, x, x), "must be a function"),
        (lambda x: tk.while_loop(lambda a, b: a < b, lambda a, b: a, [x, x]), "what body returns must be structured"),
        (lambda x: tk.reshape(x, [2]), "Reshape of"),
        (lambda x: object(), "cannot be made into a tensor"),
    ],
)
def test_a_mistake_in_a_trace_says_what_to_do(body, message):
    with pytest.raises(tk.errors.InvalidArgumentError, match=rf"^test_functions.py:\d+: .*{message}"):
        tk.function(body)(tk.constant(1.0))


def test_a_tensor_that_escaped_is_refused_everywhere():
    leaked = []
    tk.function(leaked.append)(tk.constant(1.0))
    for use in (lambda: leaked[0] + 1, tk.function(lambda: leaked[0] + 1), leaked[0].numpy):
        with pytest.raises(tk.errors.InvalidArgumentError, match="has escaped"):
            use()


def test_two_models_are_fused_with_their_neighbours_and_keep_their_own_variables(dense):
    first, second = tk.load(dense), tk.load(dense)
    assert isinstance(first(tk.constant(X))["y"], tk.Tensor) and isinstance(first(X)["y"], np.ndarray)
    f = tk.function(lambda x: first(x=x * 2)["y"] - second(x=x)["y"], [tk.TensorSpec([None, 160])])

    def check():
        np.testing.assert_allclose(f(X), first(X * 2)["y"] - second(X)["y"], atol=1e-4)

    check()
    assert f.get_concrete_function().recording.runner.plan().sole_cluster()
    name = max(first.variables, key=lambda name: first.variables[name].size)
    weights, saved = first.variable(name), first.variables[name]
    tk.function(lambda: weights.assign(weights * 3))()
    assert np.array_equal(first.variables[name], saved * 3) and np.array_equal(second.variables[name], saved)
    check()


def test_an_inlined_model_keeps_its_table(tmp_path):
    def save(value):
        module = tf.Module()
        module.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [value]), -1)
        serve = tf.function(lambda key: module.table.lookup(key), [tf.TensorSpec([], tf.string)], autograph=False)
        tf.saved_model.save(module, str(tmp_path / str(value)), serve)
        return tk.load(tmp_path / str(value))

    models = [save(1), save(2), save(2)]
    f = tk.function(lambda key: [model(key)["output_0"] * 10 for model in models])
    assert list(map(int, f(tk.constant("a")))) == [10, 20, 20]


def test_a_traced_gradient_compiles_ahead_of_time(tmp_path):
    scale = tk.Variable([2.0, 3.0])
    f = tk.function(lambda x: {"y": tk.grad(lambda x: tk.sin(x * scale))(x)}, [tk.TensorSpec([None, 2])])
    header, _, path = tk.compile_aot(f, "Slope", tmp_path / "slope", shared=True, target_cpu="native")
    assert "result_y" in header.read_text()
    library = ctypes.CDLL(str(path))
    library.Slope_create.restype = ctypes.c_void_p
    instance = ctypes.c_void_p(library.Slope_create())
    for rows in (3, 1):
        x, y = X[:rows, :2].copy(), np.empty((rows, 2), np.float32)
        assert library.Slope_resize(instance, (ctypes.c_int64 * 1)(rows)) == 0
        assert library.Slope_run(instance, *((ctypes.c_void_p * 1)(each.ctypes.data) for each in (x, y))) == 0
        np.testing.assert_allclose(y, np.cos(x * [2, 3]) * [2, 3], atol=1e-5)
    library.Slope_destroy(instance)
    with pytest.raises(tk.errors.NotFoundError, match="no input 'z'"):
        tk.compile_aot(f, "Slope", tmp_path / "slope", input_shapes={"z": [1, 2]})


def test_a_concrete_function_fixes_python_values_and_takes_its_tensors():
    f = tk.function(lambda x, power, shift: x**power + shift, jit_compile=True)
    concrete = f.get_concrete_function(tk.TensorSpec([None]), 2, shift=np.float32(0))
    assert concrete.inputs == [tk.TensorSpec([None], name="x"), tk.TensorSpec([], name="shift")]
    assert concrete([1, 3], shift=1).numpy().tolist() == [2, 10]
    with pytest.raises(tk.errors.InvalidArgumentError, match=r"takes the 2 tensors \['x', 'shift'\]"):
        concrete([1, 3])


class Layer:
    def __init__(self):
        self.weight = tk.Variable(2.0)

    @tk.function
    def __call__(self, x):
        return x * self.weight.value()

    @classmethod
    @tk.function
    def negate(cls, x):
        return -x


def test_an_object_with_traced_methods_can_be_pickled():
    layer, x = Layer(), tk.constant(3.0)
    assert (float(layer(x)), float(Layer.negate(x))) == (6, -3)
    twin = pickle.loads(pickle.dumps(layer))
    twin.weight.assign(5.0)
    assert (float(twin(x)), float(layer(x))) == (15, 6)


def test_what_is_read_from_a_list_has_the_shape_of_its_elements():
    def stacked(x):
        items = tk.raw_ops.TensorListFromTensor(tensor=x, element_shape=[160])
        return tk.raw_ops.TensorListStack(input_handle=items, element_shape=[160], element_dtype=tk.float32)

    assert tk.function(stacked).get_concrete_function(X).outputs[0].shape == (None, 160)
