"""The tables and local variables that `tf.saved_model.load` fills, and a Session does not."""

import pytest
import tensorflow as tf

import tensorkiln as tk
from tensorkiln.cli import main

v1 = tf.compat.v1


@pytest.fixture
def without_init_op(tmp_path):
    """`count` looks words up, and adds to a local variable. Another local variable needs a feed."""
    (tmp_path / "words.txt").write_text("a\nb\n")
    with tf.Graph().as_default(), v1.Session() as session:
        x, local = v1.placeholder(tf.string, [None]), [v1.GraphKeys.LOCAL_VARIABLES]
        words = tf.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1)
        offset = v1.Variable(10, dtype=tf.int64, collections=local)
        v1.Variable(v1.placeholder(tf.float32, []), collections=local)
        tf.strings.length(x, name="length")
        y = v1.lookup.StaticHashTable(words, -1).lookup(x) + offset
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": y})
    (tmp_path / "words.txt").unlink()
    return tmp_path / "model"


def test_with_no_init_op_the_tables_and_local_variables_are_filled(without_init_op):
    for _ in ("cold", "warm"):
        assert tk.load(without_init_op)(x=["b", "z"])["y"].tolist() == [11, 9]


def test_a_table_that_cannot_be_filled_stops_only_the_calls_that_need_it(without_init_op):
    (without_init_op / "assets/words.txt").unlink()
    model = tk.load(without_init_op)
    assert model.run("length", {"Placeholder": ["abc"]}).tolist() == [3]
    with pytest.raises(FileNotFoundError, match=r"cannot be initialised.*words\.txt"):
        model(x=["b"])


@pytest.fixture(scope="module")
def anonymous(tmp_path_factory):
    """The folders of a model with anonymous tables, and of the same model after it was loaded and saved again."""
    folder, module, lookup = tmp_path_factory.mktemp("anonymous"), tf.Module(), tf.lookup.experimental
    options, key = {"experimental_is_anonymous": True}, tf.constant([4], tf.int64)
    module.tables = [
        lookup.MutableHashTable(tf.int64, tf.float32, -2.0, **options),
        lookup.MutableHashTable(tf.int64, tf.float32, -2.0, **options),
        lookup.DenseHashTable(
            tf.int64, tf.float32, -2.0, empty_key=-1, deleted_key=-2, initial_num_buckets=4, **options
        ),
    ]
    for number, table in enumerate(module.tables):
        table.insert(key, [7.0 + number])
    module.tables.append(tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(key, [10.0]), -2.0, **options))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int64, "x")], autograph=False)
    def call(x):
        fresh = tf.raw_ops.AnonymousMutableHashTable(key_dtype=tf.int64, value_dtype=tf.int64)
        tf.raw_ops.LookupTableInsertV2(table_handle=fresh, keys=x, values=x)
        found = tf.concat([table.lookup(x) for table in module.tables], 0)
        return {"y": found, "size": tf.raw_ops.LookupTableSizeV2(table_handle=fresh)}

    tf.saved_model.save(module, str(folder / "first"), signatures=call)
    loaded = tf.saved_model.load(str(folder / "first"))
    tf.saved_model.save(loaded, str(folder / "again"), signatures=loaded.signatures)
    return folder


@pytest.mark.parametrize("name", ["first", "again"])
def test_anonymous_tables_have_their_saved_entries(anonymous, name, tmp_path):
    model = tk.load(anonymous / name)
    assert model(x=[4])["y"].tolist() == [7, 8, 9, 10]
    assert model(x=[5])["size"] == 1  # the table that the call makes for itself is new each time
    tk.save(model, tmp_path / "ours")
    assert tk.load(tmp_path / "ours")(x=[4])["y"].tolist() == [7, 8, 9, 10]


def test_verify_fills_anonymous_tables_in_tensorflow_too(anonymous):
    assert main(["verify", str(anonymous / "first"), "-i", "[4]"]) == 0
