"""TensorFlow 1's Switch, Merge and frames, rebuilt as regions and compared with a TensorFlow session."""

import itertools
import random

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from formats.sessions import open_graph

from tensorkiln import errors
from tensorkiln.ir.graph import walk

raw = tf.raw_ops


@pytest.fixture
def graph():
    tf.disable_control_flow_v2()
    with tf.Graph().as_default() as graph:
        yield graph
    tf.enable_control_flow_v2()


@pytest.fixture
def inputs(graph):
    return tf.placeholder(tf.float64, [], "x"), tf.placeholder(tf.bool, [], "p"), tf.placeholder(tf.bool, [], "q")


def compare(graph, folder, fetches, state=(), xs=(0.7,)):
    """For each value of the predicates: the same results and state, or an error from both."""
    names = [fetch.name for fetch in fetches]
    reset = tf.variables_initializer(list(state))
    reads = [tf.identity(variable).name for variable in state]
    ours = open_graph(graph, folder)
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Session(graph=graph, config=config) as theirs:
        for x, p, q in itertools.product(xs, (False, True), (False, True)):
            feeds = {"x:0": x, "p:0": p, "q:0": q}
            theirs.run(reset)
            ours.run([], targets=[reset.name])
            try:
                expected = theirs.run(names, feeds) + theirs.run(reads)
            except tf.errors.InvalidArgumentError:
                with pytest.raises(errors.InvalidArgumentError):
                    ours.run(names, feeds)
            else:
                np.testing.assert_allclose(ours.run(names, feeds) + ours.run(reads), expected, rtol=1e-9, atol=1e-12)
    return ours


def random_expression(rng, values, predicates, depth, counter):
    """Nested conditionals and loops over everything in scope, some of which count their runs in a variable."""

    def inner(*more):
        return random_expression(rng, [*values, *more], predicates, depth - 1, counter)

    kind = rng.choice(["add", "mul", "cond", "cond", "loop", "count", "constant"]) if depth else "leaf"
    if kind in ("add", "mul"):
        shared = inner()
        return tf.sin(shared) + inner(shared) if kind == "add" else shared * inner(shared)
    if kind == "cond":
        predicate = rng.choice(predicates) if rng.random() < 0.6 else inner() > 0.5
        first, second = tf.cond(predicate, lambda: (inner(), rng.choice(values)), lambda: (inner(), inner()))
        return first - 0.5 * second
    if kind == "loop":
        trips = rng.randrange(3)
        start = [0, inner(), rng.choice(values)]
        loop = tf.while_loop(lambda i, *_: i < trips, lambda i, a, b: (i + 1, tf.tanh(inner(a, b)), a), start)
        return loop[rng.choice([1, 2])]
    if kind == "count" and counter is not None:
        with tf.control_dependencies([tf.assign_add(counter, 1, use_locking=True)]):
            return tf.identity(inner())
    return tf.constant(rng.random(), tf.float64) if kind == "constant" else rng.choice(values)


@pytest.mark.parametrize("seed", range(20))
def test_random_nests_with_effects(graph, inputs, tmp_path, seed):
    x, p, q = inputs
    counter = tf.Variable(0, use_resource=seed % 2 == 0)
    result = random_expression(random.Random(seed), [x], [p, q, ~p, tf.constant(True)], 3, counter)
    compare(graph, tmp_path, [result], [counter], xs=(0.2, 0.9))


@pytest.mark.parametrize("seed", range(12))
def test_gradients_of_random_nests(graph, inputs, tmp_path, seed):
    x, p, q = inputs
    result = x * random_expression(random.Random(100 + seed), [x], [p, q], 3, None)
    compare(graph, tmp_path, [result, *tf.gradients(result, x)])


def test_conditionals_on_one_predicate_stay_apart_and_need_no_optionals(graph, inputs, tmp_path):
    y, p, _ = inputs
    for _ in range(3):
        y = tf.exp(-tf.add(*tf.cond(p, lambda y=y: (y * 2, y + 1), lambda y=y: (y, y * y))))
    names = [op.name for op in walk(compare(graph, tmp_path, [y]).prepare(["x", "p"], [y.name]).body)]
    assert names.count("If") == 3
    assert not any(name.startswith("Optional") for name in names)


def test_merge_of_three_and_its_value_index(graph, inputs, tmp_path):
    x, p, q = inputs
    off, on = raw.Switch(data=x, pred=p)
    low, high = raw.Switch(data=on + 1, pred=q)
    compare(graph, tmp_path, raw.Merge(inputs=[high * 2, off, low * 3]))


def test_a_merge_that_can_be_dead(graph, inputs, tmp_path):
    x, p, q = inputs
    off, on = raw.Switch(data=x, pred=p)
    partial = raw.Merge(inputs=[off * 2, raw.Switch(data=on, pred=q)[1] * 3])[0]
    rest = raw.Merge(inputs=[partial + 1, raw.Switch(data=on, pred=q)[0] - 1])[0]
    compare(graph, tmp_path, [partial])
    compare(graph, tmp_path, [rest])


def test_branches_of_unrelated_predicates_meet(graph, inputs, tmp_path):
    x, p, q = inputs
    both = tf.sin(raw.Switch(data=x, pred=p)[1]) * tf.cos(raw.Switch(data=x, pred=q)[1])
    compare(graph, tmp_path, [both])


def test_fetching_a_dead_tensor_names_it(graph, inputs, tmp_path):
    x, p, _ = inputs
    doubled = tf.multiply(raw.Switch(data=x, pred=p)[1], 2, name="doubled")
    with pytest.raises(errors.InvalidArgumentError, match=r"'doubled:0' has no value"):
        compare(graph, tmp_path, [doubled]).run(["doubled"], {"x": 1, "p": False})


def test_a_control_trigger_runs_after_dead_nodes(graph, inputs, tmp_path):
    x, p, _ = inputs
    total = tf.Variable(np.float64(0), use_resource=False)
    with tf.control_dependencies([tf.assign_add(total, raw.Switch(data=x, pred=p)[1])]):
        trigger = raw.ControlTrigger()
    with tf.control_dependencies([trigger]):
        result = total + 1
    compare(graph, tmp_path, [result], [total])


def test_reference_variables_inside_branches_and_loops(graph, inputs, tmp_path):
    x, p, _ = inputs
    total = tf.Variable(np.float64(1), use_resource=False)

    def body(i, _):
        return i + 1, tf.cond(p, lambda: tf.assign_add(total, x) + 0, lambda: total + 0)

    result = tf.while_loop(lambda i, _: i < 3, body, [0, x], parallel_iterations=1)[1]
    compare(graph, tmp_path, [result], [total])


def test_effects_in_a_condition_run_once_for_each_test(graph, inputs, tmp_path):
    tests = tf.Variable(0, use_resource=False)
    result = tf.while_loop(lambda x: tf.assign_add(tests, 1) < 4, lambda x: x * 2, [inputs[0]], parallel_iterations=1)
    compare(graph, tmp_path, [result], [tests])


def test_a_branch_that_is_switched_off_may_need_anything(graph, inputs, tmp_path):
    x, labels = inputs[0], tf.placeholder(tf.float64)
    training = tf.placeholder_with_default(False, [], "training")
    y = tf.cond(training, lambda: tf.py_func(abs, [labels], tf.float64), lambda: x + 1)
    session = open_graph(graph, tmp_path)
    assert session.run([y.name], {"x": 1}) == [2]
    with pytest.raises(errors.UnimplementedError, match="PyFunc"):
        session.run([y.name], {"x": 1, labels.name: 1, "training": False})


def test_a_tensor_inside_a_loop_cannot_be_fetched(graph, tmp_path):
    tf.while_loop(lambda i: i < 3, lambda i: tf.add(i, 1, name="next"), [0], name="loop")
    with pytest.raises(errors.InvalidArgumentError, match=r"loop/next.*inside the loop"):
        open_graph(graph, tmp_path).run(["loop/next"])


def test_the_deepest_nesting(graph, inputs, tmp_path):
    def nested(depth):
        value = inputs[0]
        skipped = []
        for _ in range(depth):
            off, value = raw.Switch(data=value, pred=value > 0)
            skipped.append(off)
        for off in reversed(skipped):
            value = raw.Merge(inputs=[off, value + 1])[0]
        return value.name

    deepest, too_deep = nested(100), nested(101)
    session = open_graph(graph, tmp_path)
    assert session.run([deepest], {"x": 1}) == [101]
    with pytest.raises(errors.ResourceExhaustedError, match="nested more than 100"):
        session.run([too_deep], {"x": 1})


@pytest.mark.parametrize(("start", "limit", "delta"), [(0, 5, 2), (4, -1, -1), (3, 3, 0), (0, 3, 0), (0, 3, -1)])
def test_for_counts_up_and_down(graph, inputs, tmp_path, start, limit, delta):
    from tensorflow.python.framework.function import Defun

    body = Defun(tf.int32, tf.float64)(lambda i, x: x * 2 + tf.cast(i, tf.float64))
    compare(graph, tmp_path, raw.For(start=start, limit=limit, delta=delta, input=[inputs[0]], body=body))
