import logging
import signal

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_fails_like_tensorflow, assert_matches_tensorflow, build_graph
from saved_models import save_graph, signature

import tensorkiln as tk

v1 = tf.compat.v1


def through_text(x):
    return tf.strings.to_number(tf.strings.as_string(x), x.dtype)


def test_host_ops_between_clusters():
    assert_matches_tensorflow(lambda x: [through_text(x * 2) + x, tf.strings.as_string(x - 1)], [[1, 2], [3, 4]])


@pytest.mark.parametrize("count", [0, 3])
def test_control_flow_on_the_host(count):
    def function(count, x):
        def body(i, total):
            step = tf.cond(i % 2 < 1, lambda: through_text(x * i), lambda: x + 7)
            return i + 1, total + tf.switch_case(i, [lambda: through_text(step), lambda: -step])

        return tf.while_loop(lambda i, _: i < count, body, [0, x])

    assert_matches_tensorflow(function, count, [1, 2], symbolic=False)


def test_a_list_filled_by_a_loop_on_the_host():
    def function(x):
        def body(i, rows):
            return i + 1, rows.write(i, through_text(x[i] * 3) + 1)

        return tf.while_loop(lambda i, _: i < tf.shape(x)[0], body, [0, tf.TensorArray(tf.int32, 3)])[1].stack() * 2

    assert_matches_tensorflow(function, [[1, 2], [3, 4], [5, 6]], symbolic=False)


def test_strings_are_moved_inside_clusters():
    vocabulary = [f"word {number}" for number in range(3000)]

    def function(text, indices):
        with tf.control_dependencies([tf.debugging.Assert(tf.size(text) >= 0, ["default"])]):
            words = tf.where(indices > 0, tf.gather(vocabulary, indices), "default")
        rows = tf.concat([tf.transpose(text)[::-1], tf.fill([2, 1], "end")], 1)
        return words, rows, tf.reshape(text, [-1]), tf.shape(text), tf.strings.length(rows[0, -1]), tf.stack(["a", "b"])

    assert_matches_tensorflow(function, [["a", "b"], ["", "d"], ["e", "f"]], [2999, 0, 7])
    assert_matches_tensorflow(function, np.empty((0, 2), object), np.empty(0, np.int32), symbolic=True)
    assert_fails_like_tensorflow(tf.gather, ["a"], [1], symbolic=False)
    with pytest.raises(tk.errors.UnimplementedError, match="works on strings"):
        build_graph(tf.shape, ["a"]).run_in_tensorkiln(require_native=True)


def test_errors_of_host_ops_name_the_node():
    assert_fails_like_tensorflow(lambda x: tf.strings.to_number(x, name="parse") + 1, ["1", "x"], match="'parse'")


def test_require_native_names_the_host_op():
    built = build_graph(lambda x: tf.strings.to_number(x, name="parse") + 1, ["1"])
    with pytest.raises(tk.errors.UnimplementedError, match=r"require_native.*'parse'.*because"):
        built.run_in_tensorkiln(require_native=True)


def ranks_differ(flag, x):
    return tf.reduce_sum(tf.cond(flag, lambda: tf.exp(x), lambda: tf.stack([x, x]), name="choice")) * 2


def test_a_cluster_splits_at_an_op_that_cannot_be_compiled(caplog):
    built = build_graph(ranks_differ, True, [0.0, 0.0])
    model = built.load()
    with caplog.at_level(logging.INFO, "tensorkiln"):
        results = [model.run(built.fetches, {"x0": flag, "x1": [0.0, 0.0]})[0] for flag in (True, False, True)]
    assert results == [4, 0, 4]
    assert sum("splitting" in message for message in caplog.messages) == 1
    with pytest.raises(tk.errors.UnimplementedError, match=r"'choice'.* cannot be compiled"):
        built.run_in_tensorkiln(require_native=True)


def test_a_guard_that_fails_in_a_later_iteration(tmp_path):
    def function(x):
        def body(axis, total):
            return axis + 1, total * 2 + tf.cumsum(x, axis)

        return tf.while_loop(lambda axis, _: axis < 2, body, [0, x])[1]

    built = build_graph(function, [[1, 2], [3, 4]])
    path, (expected,) = built.save(tmp_path / "graph.pb"), built.run_in_tensorflow()
    for is_warm in (False, True):
        model = tk.load(path)
        np.testing.assert_array_equal(model.run(built.fetches, built.feeds)[0], expected)
        compilations = model.stats.compilations
        np.testing.assert_array_equal(model.run(built.fetches, built.feeds)[0], expected)
        assert model.stats.compilations == compilations and (compilations == 0) == is_warm


def test_an_interrupt_stops_a_loop_on_the_host():
    built = build_graph(lambda x: tf.while_loop(lambda x: x > 0, through_text, [x]), 0)
    model = built.load()
    model.run(built.fetches, built.feeds)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            model.run(built.fetches, {"x0": 1})
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert model.run(built.fetches, built.feeds) == [0]


def test_tables_are_filled_at_each_load_and_clusters_come_from_disk(tmp_path):
    (tmp_path / "words.txt").write_text("a\nb\n")

    def build():
        words = v1.placeholder(tf.string, [None])
        table = tf.lookup.StaticHashTable(
            tf.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1), -1
        )
        return {"serving_default": signature({"words": words}, {"y": tf.gather(v1.Variable([5, 6]), table[words])})}

    folder = save_graph(tmp_path / "model", build)
    cold = tk.load(folder)
    assert [cold(words)["y"].tolist() for words in (["b"], ["a", "b", "a"])] == [[6], [5, 6, 5]]
    (folder / "assets" / "words.txt").write_text("b\na\n")
    warm = tk.load(folder)
    assert warm(["a", "b"])["y"].tolist() == [6, 5]
    assert (cold.stats.compilations, warm.stats.compilations, warm.stats.disk_hits) == (1, 0, 1)


def test_a_parser_is_prepared_again_only_if_its_defaults_can_change():
    built = build_graph(lambda lines, default: tf.io.decode_csv(lines, [default, 1]), [","], [5])
    model, default = built.load(), np.int32([5])
    for value in (5, 6):
        default[0] = value
        assert model.run(built.fetches, {"x0": [","], "x1": default}) == [[value], [1]]


def test_reshaped_constants_reach_a_host_op_without_a_cluster():
    features = {"a": tf.io.FixedLenFeature([2, 1], tf.float32, [1.0, 2.0])}
    built = build_graph(lambda records: tf.io.parse_example(records, features), [b""])
    model = built.load()
    for _ in range(2):
        (rows,) = model.run(built.fetches, built.feeds)
        assert rows.tolist() == [[[1], [2]]]
        rows[...] = 0
    assert model.stats.compilations == 0


def test_shortcuts_leave_what_is_unusual_to_the_definitions():
    def through_list(texts, index, shape):
        items = tf.raw_ops.TensorListFromTensor(tensor=texts, element_shape=shape)
        item = tf.raw_ops.TensorListGetItem(input_handle=items, index=index, element_shape=-1, element_dtype=tf.string)
        items = tf.raw_ops.TensorListSetItem(input_handle=items, index=0, item=item[:1])
        return tf.raw_ops.TensorListGetItem(input_handle=items, index=0, element_shape=-1, element_dtype=tf.string)

    texts = [["a", ""], ["b", "c"]]
    assert_matches_tensorflow(through_list, texts, 1, [-1], symbolic=False)
    for index, shape in ((2, [-1]), (1, [2])):
        assert_fails_like_tensorflow(through_list, texts, index, shape, symbolic=False)
    for other in ("", ["a", "c"], texts):
        assert_matches_tensorflow(lambda x, y: [tf.equal(x, y), tf.not_equal(y, x)], texts, other, symbolic=False)
    for indices in (1, [[1], [0]], np.zeros(0, np.int32)):
        assert_matches_tensorflow(lambda at: tf.gather(tf.Variable(texts), at), indices, symbolic=False)
    for indices in ([2], [-1]):
        assert_fails_like_tensorflow(lambda at: tf.gather(tf.Variable(texts), at), indices, symbolic=False)
