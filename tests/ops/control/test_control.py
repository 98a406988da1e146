"""Branches, loops and containers, against TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_fails_like_tensorflow, assert_matches_tensorflow, build_graph

import tensorkiln as tk

raw, v1 = tf.raw_ops, tf.compat.v1
X = np.linspace(-1, 2, 15, dtype=np.float32).reshape(5, 3)


@pytest.fixture(params=["functional", "frames"])
def control_flow(request):
    """With frames, loops are Switch and Merge nodes and `tf.TensorArray` is a resource, not a list."""
    if request.param == "frames":
        v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


def counted(count, body, *state):
    """`state = body(i, *state)`, whose sizes may change."""
    shapes = [
        tf.TensorShape([None] * x.shape.rank if tf.is_tensor(x) and x.shape.rank is not None else None) for x in state
    ]
    return tf.while_loop(
        lambda i, *_: i < count, lambda i, *rest: [i + 1, *body(i, *rest)], [0, *state], [tf.TensorShape([]), *shapes]
    )[1:]


def with_gradient(function):
    def both(x):
        y = function(x)
        return y, tf.convert_to_tensor(tf.gradients(y * y, x)[0])

    return both


def recurrence(x):
    return tf.scan(lambda h, row: tf.tanh(h + row), x)


def growing_array(x):
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[None])
    return counted(tf.shape(x)[0], lambda i, a: [a.write(2 * i, x[i]).write(2 * i + 1, -x[i])], array)[0].stack()


def array_written_in_a_branch(x):
    def step(i, array):
        return [tf.cond(x[i, 0] > 0, lambda: array.write(i, x[i]), lambda: array.write(i, -x[i]))]

    return counted(5, step, tf.TensorArray(tf.float32, 5))[0].stack()


def power(x):
    return tf.while_loop(lambda i, y: i < 4, lambda i, y: (i + 1, tf.sin(y) * x), (0, x))[1]


LOOPS = {
    "scan": recurrence,
    "scan gradient": with_gradient(recurrence),
    "loop gradient": with_gradient(power),
    "branch gradient": with_gradient(lambda x: tf.cond(x[0, 0] < 0, lambda: tf.exp(x) * x, lambda: x)),
    "nested maps": lambda x: tf.map_fn(lambda row: tf.map_fn(lambda item: item * row[0], row), x),
    "growing array": growing_array,
    "array written in a branch": array_written_in_a_branch,
    "growing value": lambda x: counted(3, lambda i, y: [tf.concat([y, y + 1], 0)], x),
    "sizes differ by branch": lambda x: tf.cond(x[0, 0] < 0, lambda: x[:2], lambda: x),
    "case out of range": lambda x: tf.switch_case(tf.cast(x[4, 2], tf.int32) * 9, [lambda: x, lambda: -x]),
    "branch not taken fails": lambda x: tf.cond(x[0, 0] < 0, lambda: x, lambda: tf.reshape(x, [7, -1])),
}


@pytest.mark.parametrize("name", LOOPS)
def test_control_flow_is_native(control_flow, name):
    assert_matches_tensorflow(LOOPS[name], X, require_native=True)


def uneven_rows(x):
    array = tf.TensorArray(tf.float32, 4, infer_shape=False)
    return counted(4, lambda i, a: [a.write(i, x[: i + 1])], array)[0].concat()


HOST_LOOPS = {
    "uneven rows": uneven_rows,
    "strings": lambda x: tf.map_fn(lambda row: tf.strings.as_string(row), x, fn_output_signature=tf.string),
    "rank changes": lambda x: counted(2, lambda i, y: [y[None]], v1.placeholder_with_default(x, None)),
}


@pytest.mark.parametrize("name", HOST_LOOPS)
def test_control_flow_without_a_native_form(control_flow, name):
    assert_matches_tensorflow(HOST_LOOPS[name], X)


def test_loop_of_no_iterations():
    assert_matches_tensorflow(
        lambda x: tf.scan(tf.add, x, tf.zeros([3])), X[:0], shapes=[[None, 3]], require_native=True
    )


def test_variables_written_in_regions():
    def function(x):
        calls, total = tf.Variable(0), tf.Variable(X[0])

        @tf.function
        def run():
            while calls.assign_add(1) < 5:
                if calls % 2 == 0:
                    total.assign_add(x[calls])
            return calls + 0, total + 0

        return run()

    assert_matches_tensorflow(function, X, require_native=True)


def as_list(x):
    return raw.TensorListFromTensor(tensor=x, element_shape=-1)


def stacked(items):
    return raw.TensorListStack(input_handle=items, element_shape=-1, element_dtype=tf.float32)


def popped(items):
    return raw.TensorListPopBack(input_handle=items, element_shape=-1, element_dtype=tf.float32)


def pushed(items, item):
    return raw.TensorListPushBack(input_handle=items, tensor=item)


def reserved(count, shape=-1):
    return raw.TensorListReserve(element_shape=shape, num_elements=count, element_dtype=tf.float32)


def scattered(items, rows, indices):
    return raw.TensorListScatterIntoExistingList(input_handle=items, tensor=rows, indices=indices)


def item_of(items, index):
    return raw.TensorListGetItem(input_handle=items, index=index, element_shape=-1, element_dtype=tf.float32)


def older_version_is_kept(x, n):
    old = as_list(x)
    return stacked(raw.TensorListSetItem(input_handle=old, index=n, item=-x[0])), stacked(old)


LISTS = {
    "popped elements do not return": lambda x, n: stacked(
        raw.TensorListResize(input_handle=popped(popped(as_list(x))[0])[0], size=n + 5)
    ),
    "many pushes": lambda x, n: stacked(counted(300 * n, lambda i, a: [pushed(a, x[i % 5])], reserved(0))[0]),
    "pops in a loop": lambda x, n: counted(n, lambda i, a, _: popped(a), as_list(x), item_of(as_list(x), 0))[1],
    "scatter grows": lambda x, n: stacked(scattered(reserved(n), x, [4, 0, 3, 0, n])),
    "scatter over a shorter range": lambda x, n: stacked(scattered(as_list(x), -x[:n], tf.range(n))),
    "gather": lambda x, n: raw.TensorListGather(
        input_handle=as_list(x), indices=tf.range(n, 0, -1), element_shape=-1, element_dtype=tf.float32
    ),
    "sum": lambda x, n: stacked(tf.add_n([as_list(x), raw.ZerosLike(x=as_list(x)), reserved(5), as_list(x * x)])),
    "older version is kept": older_version_is_kept,
}


@pytest.mark.parametrize("name", LISTS)
def test_lists(name):
    assert_matches_tensorflow(LISTS[name], X, 2, require_native=True)


def test_lists_of_lists():
    def function(x):
        empty = raw.EmptyTensorList(element_shape=-1, max_num_elements=-1, element_dtype=tf.variant)
        outer = pushed(pushed(empty, as_list(x)), as_list(-x))
        both = raw.TensorListStack(input_handle=outer, element_shape=-1, element_dtype=tf.variant)
        return stacked(both[1])

    assert_matches_tensorflow(function, X)


BAD_LISTS = {
    "index past the end": lambda x, n: item_of(as_list(x), n + 3),
    "negative index": lambda x, n: item_of(as_list(x), -n),
    "negative length": lambda x, n: stacked(reserved(-n, [3])),
    "unknown shape": lambda x, n: stacked(reserved(n)),
    "wrong shape": lambda x, n: stacked(pushed(reserved(n, [4]), x[0])),
    "pop from empty": lambda x, n: popped(reserved(n - 2, [3]))[1],
    "scatter at a negative index": lambda x, n: stacked(scattered(reserved(9), x, [0, 1, 2, 3, -n])),
    "absent optional": lambda x, n: tf.experimental.Optional.empty(tf.TensorSpec([])).get_value(),
}


@pytest.mark.parametrize("name", BAD_LISTS)
def test_misused_containers(name):
    assert_fails_like_tensorflow(BAD_LISTS[name], X, 2)


@pytest.mark.parametrize("control_flow", ["frames"], indirect=True)
def test_gradient_of_a_split_leaves_out_later_elements(control_flow):
    def function(x):
        array = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)
        return array.split(x, [1] * 5).write(5, tf.ones([1, 3])).concat()

    assert_matches_tensorflow(with_gradient(function), X, require_native=True)


def filled(x, **options):
    return tf.TensorArray(tf.float32, 5, **options).unstack(x)


def read_then_written(x, n):
    array = tf.TensorArray(tf.float32, 3, element_shape=[3])
    return counted(n, lambda i, a: [a.write(i, a.read(i) + x[0])], array)[0].read(2)


def read_in_a_loop(array, n):
    return counted(n, lambda i, total: [total + tf.reduce_sum(array.read(i // 2))], tf.zeros([]))


def written_in_a_branch_too(x, n):
    array = tf.TensorArray(tf.float32, 3).write(0, x)
    return tf.cond(n > 0, lambda: array.write(0, -x), lambda: array).read(0)


def gathered_twice(x, n):
    array = filled(x)
    return array.stack(), array.gather([n])


def read_past_the_writes(x, n):
    array = tf.TensorArray(tf.float32, 5, infer_shape=False)
    return counted(n, lambda i, a: [a.write(i, x[i])], array)[0].read(n)


def written_in_a_loop(place, **options):
    def function(x, n):
        return counted(n, lambda i, a: [a.write(place(i), x)], tf.TensorArray(tf.float32, 1, **options))[0].stack()

    return function


MISUSES = {
    "written twice": (lambda x, n: tf.TensorArray(tf.float32, 3).write(2, x).write(n, x).read(2), "element 2 has been"),
    "written twice in a loop": (written_in_a_loop(lambda i: 0), "element 0 has been written"),
    "written twice as it grows": (written_in_a_loop(lambda i: 7, dynamic_size=True), "element 7 has been written"),
    "written past its end": (written_in_a_loop(lambda i: i), "index 1 is not in"),
    "written in a branch too": (written_in_a_branch_too, "element 0 has been written"),
    "scattered to one place": (lambda x, n: tf.TensorArray(tf.float32, 3).scatter([n, 2], x[:2]).read(2), "twice"),
    "written after it was read": (read_then_written, "element 0 cannot be written"),
    "read twice in a loop": (lambda x, n: read_in_a_loop(filled(x), n), "element 0 was cleared"),
    "gathered twice": (gathered_twice, "was cleared"),
    "never written": (read_past_the_writes, "element 2 was never written"),
}


@pytest.mark.parametrize("control_flow", ["frames"], indirect=True)
@pytest.mark.parametrize("name", MISUSES)
def test_misuse_of_a_tensor_array(control_flow, name):
    function, message = MISUSES[name]
    assert_fails_like_tensorflow(function, X, 2, symbolic=True, require_native=True, match=message)


@pytest.mark.parametrize("control_flow", ["frames"], indirect=True)
def test_a_tensor_array_on_the_host_is_checked_too(control_flow):
    def function(words, writes, reads):
        empty = tf.TensorArray(tf.string, 1, dynamic_size=True)
        (array,) = counted(3, lambda i, array: [array.write(writes[i], words[i])], empty)
        return counted(3, lambda i, text: [text + array.read(reads[i])], tf.constant(""))

    words = ["clay", "glaze", "kiln"]
    assert_matches_tensorflow(function, words, [0, 1, 3], [3, 0, 1])
    assert_fails_like_tensorflow(function, words, [0, 1, 1], [0, 1, 2], shapes="open", match="1 has been written")
    assert_fails_like_tensorflow(function, words, [0, 1, 2], [0, 2, 2], shapes="open", match="2 was cleared")


@pytest.mark.parametrize("control_flow", ["frames"], indirect=True)
def test_what_a_tensor_array_allows(control_flow):
    def function(x, n):
        repeated = with_gradient(lambda x: filled(x, clear_after_read=False).gather([n, 0, n]))(x)
        gaps = tf.TensorArray(tf.float32, 4).write(n, x).stack()
        return repeated, gaps, read_in_a_loop(filled(x, clear_after_read=False), 2 * n)

    assert_matches_tensorflow(function, X, 2, require_native=True)


def test_assertion_keeps_its_message():
    def function(x):
        with tf.control_dependencies([tf.Assert(tf.size(x) < 3, ["too {many} elements:", tf.shape(x)], name="small")]):
            return x + 1

    message = r"small.*assertion failed: \[too \{many\} elements:\] \[5.3\]"
    assert_fails_like_tensorflow(function, X, require_native=True, match=message)


def test_an_error_names_only_the_innermost_node():
    built = build_graph(lambda x: counted(2, lambda i, y: [tf.matmul(y, y, name="square")], x), X)
    for evaluated in (False, True):
        with pytest.raises(tk.errors.InvalidArgumentError, match=r"^node '[^']*square[^']*' \(MatMul\)") as raised:
            built.run_in_tensorkiln(evaluated)
        assert str(raised.value).count("node '") == 1


def printing(stream):
    def function(x):
        with tf.control_dependencies([raw.PrintV2(input=x, output_stream=stream)]):
            return tf.identity(x)

    return build_graph(function, "hello")


def test_print(capsys):
    printing("stdout").run_in_tensorkiln()
    assert capsys.readouterr().out == "hello\n"


def test_print_writes_no_file(tmp_path):
    with pytest.raises(tk.errors.PermissionDeniedError):
        printing(f"file://{tmp_path}/log").run_in_tensorkiln()
    assert not list(tmp_path.iterdir())


def test_hints_change_nothing():
    def hinted(x):
        return tf.guarantee_const(x), tf.raw_ops.DeepCopy(x=x), tf.raw_ops.DeviceIndex(device_names=["GPU", "CPU"])

    assert_matches_tensorflow(hinted, [1.0, 2.0], require_native=True)


@pytest.mark.parametrize("result", [1.0, "on the host"])
def test_switch_takes_only_a_scalar_condition(control_flow, result):
    def branching(flags):
        return tf.cond(flags, lambda: tf.identity(result), lambda: tf.constant(result) + result)

    def looping(flags):
        return tf.while_loop(lambda _: flags, lambda x: [x + result], [tf.constant(result)])

    for function in (branching, looping):
        assert_fails_like_tensorflow(function, [False, False], symbolic=False, match="must be a scalar")
