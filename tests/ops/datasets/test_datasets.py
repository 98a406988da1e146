"""Datasets and iterators inside a graph, against TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_fails_like_tensorflow, assert_matches_tensorflow, assert_same, build_graph

import tensorkiln as tk

Dataset, v1 = tf.data.Dataset, tf.compat.v1
X = np.linspace(-1, 2, 15, dtype=np.float32).reshape(5, 3)


def rows(x):
    return Dataset.from_tensor_slices(x)


DATASETS = {
    "range": lambda x: Dataset.range(9, -3, -2),
    "map and filter": lambda x: rows(x).map(lambda row: row * x[0]).filter(lambda row: row[0] < 0.5),
    "batch with a remainder": lambda x: rows(x).batch(2).map(lambda batch: batch[-1] * batch),
    "batch without": lambda x: rows(x).batch(2, drop_remainder=True).prefetch(1),
    "take from a filter": lambda x: Dataset.range(1000).filter(lambda i: i % 3 == 1).take(4),
    "zip and skip": lambda x: Dataset.zip(rows(x), rows(x).skip(2)).map(tf.multiply),
    "empty": lambda x: rows(x[:0]).batch(2),
    "one element": Dataset.from_tensors,
    "repeat": lambda x: rows(x).take(2).repeat(3),
    "repeat for ever": lambda x: rows(x).repeat().skip(4).take(7),
    "repeat nothing": lambda x: rows(x).filter(lambda row: row[0] > 9).repeat().concatenate(rows(x).repeat(0)),
    "concatenate": lambda x: rows(x).batch(3).concatenate(rows(x * 2).batch(4)),
    "unbatch": lambda x: Dataset.range(4).map(lambda n: x[: n % 3]).unbatch(),
    "scan and take while": lambda x: rows(x).scan(x[0], lambda s, row: (s + row, s)).take_while(lambda s: s[0] > -2.2),
    "shard and enumerate": lambda x: rows(x).shard(2, 1).enumerate(3).map(lambda at, row: row[at % 3], 2),
}


@pytest.mark.parametrize("name", DATASETS)
def test_reduce_dataset(name):
    def function(x):
        return DATASETS[name](x).reduce(1.0, lambda total, item: total / 2 + tf.cast(tf.reduce_sum(item), tf.float32))

    assert_matches_tensorflow(function, X, require_native=True, symbolic=True)


def prefixes(x):
    return Dataset.range(5).map(lambda n: x[: n % 4, : n % 3 + 1])


HOST_DATASETS = {
    "padded batch": lambda x: prefixes(x).padded_batch(2, padding_values=7.0),
    "padded to a shape": lambda x: prefixes(x).padded_batch(3, [None, 4], drop_remainder=True),
    "flat map": lambda x: prefixes(x).flat_map(lambda part: rows(part).map(lambda row: row + x[0, 0])),
    "interleave": lambda x: Dataset.range(6).interleave(lambda n: rows(x[: n % 4]), 3, 2, num_parallel_calls=2),
    "window": lambda x: rows(x).repeat(2).window(3, 2, 2).flat_map(lambda window: window.batch(3)),
    "windows apart": lambda x: rows(x).repeat(2).window(2, 3, drop_remainder=True).flat_map(lambda each: each.batch(2)),
    "shuffle": lambda x: rows(x).repeat(2).shuffle(4, seed=3).repeat(2),
    "shuffle once": lambda x: rows(x).shuffle(99, seed=-5, reshuffle_each_iteration=False).repeat(2),
    "unique": lambda x: rows(tf.cast(x[:, 0], tf.int32)).unique(),
    "list": lambda x: tf.data.experimental.from_list([x, x[:2]]),
    "cache": lambda x: rows(x).cache().repeat(2),
    "ragged": lambda x: prefixes(x).ragged_batch(2).map(lambda batch: batch.to_tensor()),
    "sparse": lambda x: rows(x).map(tf.sparse.from_dense).batch(2).map(tf.sparse.to_dense),
    "strings": lambda x: rows(tf.as_string(x)).map(lambda row: row[:2]).padded_batch(2, [3]).map(tf.strings.length),
}


def listed(dataset):
    """The shape and then the values of each element, in one vector."""
    seen = tf.zeros([0])
    for item in dataset:
        tf.autograph.experimental.set_loop_options(shape_invariants=[(seen, tf.TensorShape([None]))])
        seen = tf.concat([seen, tf.cast(tf.shape(item), tf.float32), tf.cast(tf.reshape(item, [-1]), tf.float32)], 0)
    return seen


def looping_over(make):
    def function(x):
        return listed(make(x))

    return tf.function(function)


@pytest.mark.parametrize("name", HOST_DATASETS)
def test_datasets_on_the_host(name):
    assert_matches_tensorflow(looping_over(HOST_DATASETS[name]), X, symbolic=True, shapes=[[None, 3]])


@pytest.mark.parametrize("name", ["batch with a remainder", "repeat for ever", "unbatch", "empty"])
def test_a_loop_over_an_iterator_is_native(name):
    function = looping_over(lambda x: iter(DATASETS[name](x)))
    assert_matches_tensorflow(function, X, require_native=True, symbolic=False, shapes=[[None, 3]])


def test_cardinality():
    def function(x):
        made = [make(x) for make in (DATASETS | HOST_DATASETS).values()]
        made += [rows(x).repeat().batch(2), rows(x).batch(2, True).unbatch(), rows(x).skip(-1), rows(x).take(-1)]
        made += [Dataset.zip(rows(x).repeat(), rows(x)), Dataset.range(3, 3), rows(x).shard(3, 2), Dataset.counter()]
        return tf.stack([dataset.cardinality() for dataset in made])

    built = build_graph(function, X, shapes=[[None, 3]])
    assert_same(built.run_in_tensorkiln(evaluated=True)[0], built.run_in_tensorflow()[0])


def test_next_and_optionals():
    @tf.function
    def function(x):
        iterator = iter(rows(x).batch(2))
        first, optionals = next(iterator), [iterator.get_next_as_optional() for _ in range(3)]
        whole = rows(x).map(tf.square).batch(9).get_single_element()
        return first, optionals[1].get_value(), [each.has_value() for each in optionals], whole

    assert_matches_tensorflow(function, X, require_native=True)


def test_a_function_sees_a_variable_as_it_is_at_each_step():
    def function(x):
        scale, options = v1.Variable(1.0, use_resource=True), tf.data.Options()
        options.autotune.enabled = False  # or TensorFlow computes elements ahead

        @tf.function
        def steps():
            scale.assign(2.0)
            iterator = iter(rows(x).map(lambda row: row * scale).with_options(options))
            first = next(iterator)
            scale.assign(5.0)
            return first, next(iterator)

        return steps()

    assert_matches_tensorflow(function, X)


def second(dataset):
    iterator = iter(dataset)
    next(iterator)
    return next(iterator)


FAILING = {
    "past the end": lambda x: second(rows(x).batch(5)),
    "nothing at all": lambda x: second(rows(x[:0])),
    "no single element": lambda x: rows(x).skip(9).get_single_element(),
    "two single elements": lambda x: rows(x).get_single_element(),
    "uneven batch": lambda x: second(prefixes(x).batch(2)),
    "too long to pad": lambda x: second(prefixes(x).padded_batch(2, [1, 3])),
    "a false cardinality": lambda x: second(rows(x).apply(tf.data.experimental.assert_cardinality(1))),
}


@pytest.mark.parametrize("name", FAILING)
def test_errors(name):
    assert_fails_like_tensorflow(tf.function(FAILING[name], autograph=False), X, symbolic=False, shapes="open")


def test_a_shuffle_without_seeds_differs_at_each_call():
    built = build_graph(tf.function(lambda x: next(iter(rows(x).shuffle(50).batch(50)))), np.arange(50))
    model = built.load()
    first, second = (model.run(built.fetches, built.feeds)[0].tolist() for _ in range(2))
    assert first != second
    assert sorted(first) == sorted(second) == list(range(50))


def test_a_table_from_a_dataset_and_the_lines_of_an_asset(tmp_path):
    (tmp_path / "words.txt").write_bytes(b"clay\r\n\ngla\rze \nkiln")
    module = tf.Module()
    module.words = tf.saved_model.Asset(str(tmp_path / "words.txt"))
    module.pairs = Dataset.zip(rows(["kiln", "clay"]), Dataset.range(2))
    module.table = tf.data.experimental.table_from_dataset(module.pairs, default_value=-1)

    @tf.function(input_signature=[tf.TensorSpec([], tf.int64)])
    def look_up(count):
        words = next(iter(tf.data.TextLineDataset(module.words.asset_path).batch(count)))
        return {"words": words, "numbers": module.table.lookup(words)}

    tf.saved_model.save(module, tmp_path / "model", look_up)
    results = tk.load(tmp_path / "model")(count=9)
    assert {name: x.tolist() for name, x in results.items()} == {n: x.numpy().tolist() for n, x in look_up(9).items()}


def checked(n):
    with tf.control_dependencies([tf.debugging.assert_none_equal(n % 4, tf.constant(1, tf.int64))]):
        return tf.identity(n)


def flawed():
    """Its elements 1 and 5 are errors."""
    return Dataset.range(8).map(checked)


FLAWED = {
    "map": flawed,
    "filter": lambda: flawed().filter(lambda n: checked(n + 1) > 1),
    "batch": lambda: flawed().batch(2),
    "unbatch": lambda: flawed().batch(2).unbatch(),
    "take and skip": lambda: flawed().skip(2).take(3),
    "take while": lambda: flawed().take_while(lambda n: checked(n + 2) < 8),
    "shard": lambda: flawed().shard(2, 1),
    "another shard": lambda: flawed().shard(3, 2),
    "scan": lambda: flawed().scan(tf.constant(0, tf.int64), lambda total, n: (total + checked(n + 2), total)),
    "zip": lambda: Dataset.zip(flawed(), Dataset.range(9)).map(lambda a, b: 10 * a + b),
    "concatenate": lambda: flawed().take(2).concatenate(flawed()),
    "repeat": lambda: flawed().take(3).repeat(2),
    "flat map": lambda: flawed().flat_map(lambda n: Dataset.range(n, n + 2).map(checked)),
    "failing flat map": lambda: Dataset.range(3).flat_map(lambda n: Dataset.range(0, 1, 1 - n)),
    "interleave": lambda: flawed().take(4).interleave(lambda n: Dataset.range(n, n + 3).map(checked), 2, 2),
    "shuffle": lambda: flawed().shuffle(3, seed=7),
    "window": lambda: flawed().window(2).flat_map(lambda window: window.batch(2)),
    "padded batch": lambda: flawed().map(tf.range).padded_batch(2, [4]),
    "unique": lambda: flawed().map(lambda n: n // 3).unique(),
    "cache": lambda: flawed().cache().repeat(2),
}


def outcomes(run):
    found = []
    while len(found) < 30 and "OutOfRangeError" not in found:
        try:
            found.append(run()[0].tolist())
        except (tf.errors.OpError, tk.errors.Error) as problem:
            found.append(type(problem).__name__)
    return found


@pytest.mark.parametrize("name", FLAWED)
def test_an_iterator_goes_on_after_an_error(name):
    options = tf.data.Options()  # TensorFlow's rewrites change what an error takes with it
    options.experimental_optimization.apply_default_optimizations = False
    built = build_graph(lambda: v1.data.make_one_shot_iterator(FLAWED[name]().with_options(options)).get_next())
    model = built.load()
    with v1.Session(graph=built.graph) as session:
        assert outcomes(lambda: model.run(built.fetches)) == outcomes(lambda: session.run(built.fetches))


def test_a_one_shot_iterator_keeps_its_place():
    built = build_graph(lambda x: x * v1.data.make_one_shot_iterator(rows(X[:3]).map(tf.abs)).get_next(), X[0])
    model = built.load()
    for row in X[:3]:
        assert_same(model.run(built.fetches, built.feeds)[0], X[0] * abs(row))
    for _ in range(2):
        with pytest.raises(tk.errors.OutOfRangeError, match="end of sequence"):
            model.run(built.fetches, built.feeds)


def test_an_initialiser_feeds_a_later_call():
    def function(x):
        dataset = Dataset.range(2).flat_map(lambda n: rows(x).map(lambda row: row * tf.cast(n + 1, tf.float32)))
        iterator = v1.data.make_initializable_iterator(dataset.batch(4))
        tf.group(iterator.initializer, name="fill")
        fed = v1.data.Iterator.from_string_handle(v1.placeholder(tf.string, [], name="handle"), tf.float32)
        return iterator.get_next(), iterator.string_handle(), fed.get_next()

    built = build_graph(function, X)
    model, (batch, handle, through_handle) = built.load(), built.fetches
    with pytest.raises(tk.errors.FailedPreconditionError, match="not been initialised"):
        model.run(batch)
    for x in (X, -X):
        model.run("fill", {"x0": x})
        assert_same(model.run(batch), x[:4])
        assert_same(model.run(through_handle, {"handle": model.run(handle)}), np.concatenate([x[4:], 2 * x[:3]]))
    with pytest.raises(tk.errors.InvalidArgumentError, match="not the handle"):
        model.run(through_handle, {"handle": b"other"})


def test_compiling_ahead_consumes_no_element(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [3])
        kept = v1.data.make_one_shot_iterator(rows(X)).get_next()
        fresh = tf.function(lambda: next(iter(rows(tf.as_string(x)).map(tf.strings.to_number))))()
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": x * kept + fresh})
    model = tk.load(tmp_path / "model")
    model.warm_up()
    assert_same(model(x=np.ones(3, np.float32))["y"], X[0] + 1)
