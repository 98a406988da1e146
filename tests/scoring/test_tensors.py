import decimal
import os

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

import tensorkiln as tk
from tensorkiln.scoring.calling import Caller


@pytest.mark.parametrize(
    "column",
    [
        pa.array([[1, 2], [3, 4]], pa.large_list(pa.uint8())),
        pa.array([[1, 2], [3, 4]], pa.list_(pa.float64(), 2)),
        pa.array([[[1, 2]], [[3, 4]]]),
        pa.array([["1", "2"], ["3", "4"]]),
        pa.array([[decimal.Decimal(1), decimal.Decimal("2.00")], [3, 4]]),
        pa.array(["[1, 2]", "[3, 4]"]).dictionary_encode(),
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.float32([[1, 2], [3, 4]])),
    ],
    ids=lambda column: str(column.type),
)
def test_list_columns_fill_tensors(score, column):
    assert score(score.write("in.parquet", {"x": column})) == {"y": [21, 43]}


def test_flat_lists_and_several_columns_fill_in_order(score):
    name = score.write("in.parquet", {"x": [[1, 2, 3, 4, 5, 6]], "a": [1], "b": [[2, 3, 4, 5]], "c": [True]})
    assert score(name, signature="matrix") == {"t": [[[1, 4], [2, 5], [3, 6]]]}
    assert score(name, signature="matrix", columns={"x": "a,b,c"}) == {"t": [[[1, 4], [2, 5], [3, 1]]]}


def test_nested_lists_must_have_the_shape(score):
    rows = [[[1, 2], [3, 4], [5, 6]], [[1, 2, 3, 4], [5, 6]], [[1, 2, 3], None], [[1, 2, 3], [4, 5, 6]]]
    assert len(score(score.write("in.parquet", {"x": rows}), signature="matrix", on_error="skip")["t"]) == 1
    assert [reason for _, reason in score.rejects()] == [
        "it has the shape [3,2] for 'x', which takes the shape [2,3] for each row",
        "'x' holds lists of different lengths",
        "'x' holds a null",
    ]


def test_rows_of_different_lengths_are_not_padded(score):
    rows = [list(range(row, row + row % 5 + 1)) for row in range(100)]
    result = score(score.write("in.parquet", {"x": rows}), signature="ragged", batch_size=8)
    assert result == {"mean": list(map(np.mean, rows)), "twice": [[2 * x for x in row] for row in rows]}


@pytest.mark.parametrize("signature", ["four", "vector"])
def test_a_fixed_first_size_is_a_batch_or_a_row(score, signature):
    name = score.write("in.parquet", {"x": [[row, 1] for row in range(7)]})
    assert score(name, signature=signature) == {"y": list(range(1, 8))}


@pytest.mark.parametrize("batch_size", [None, 1, 2])
def test_a_last_batch_of_one_row_that_the_model_squeezes(score, batch_size):
    name = score.write("in.parquet", {"x": [[1, 0], [2, 0], [3, 0]]})
    assert score(name, signature="squeezed", batch_size=batch_size) == {"y": [1, 2, 3]}


def test_outputs_without_a_batch_axis_are_those_of_each_row(score, caplog):
    result = score(score.write("in.parquet", {"x": [[1, 2], [3, 4]]}), signature="total")
    assert result == {"of": [[7, 8], [7, 8]], "total": [3, 7], "y": [1, 3]}
    assert "lack of a batch axis in 'of', 'total'" in caplog.text


def test_a_scalar_input_is_a_column_or_a_constant(score):
    name = score.write("in.csv", "x,by\n1,2\n3,4\n")
    assert score(name, signature="scaled") == {"y": [2, 12]}
    assert score(name, signature="scaled", constants={"by": 10}) == {"y": [10, 30]}


def test_columns_become_the_examples_that_a_model_parses(score):
    name = score.write("in.csv", 'Years,hours,tags\n1,2,abc\n3,,"[""a"", ""b""]"\n,5,a\n')
    assert "no column 'age' for the model's feature" in score.error(name, signature="census")
    result = score(name, signature="census", columns={"age": "years"}, on_error="skip")
    assert result == {"letters": [3, 2], "y": [3, 43]}
    assert "'age' is required" in score.rejects()[0][1]
    assert score(score.write("in.parquet", {"age": [1.5]}), signature="census") == {"letters": [0], "y": [41.5]}


def test_a_row_that_the_model_refuses(score):
    name = score.write("in.jsonl", "".join(f'{{"k": {7 if row == 600 else 1}}}\n' for row in range(1, 1001)))
    message = score.error(name, signature="lookup")
    assert message.startswith("'in.jsonl', line 600: ")
    assert "GatherV2" in message
    assert tk.batch(score.model.signatures["lookup"], name, "out.csv", on_error="skip")[:3] == (
        999,
        1,
        "out.rejects.csv",
    )


def test_a_job_that_rejects_every_row_fails(score):
    message = score.error(score.write("in.parquet", {"x": [[1], None]}), "out.parquet", on_error="skip")
    assert message.startswith("every row was rejected, as 'out.rejects.csv' shows. 'in.parquet', row 1: it has 1 value")
    assert len(score.rejects()) == 2
    assert sorted(os.listdir()) == ["in.parquet", "out.rejects.csv"]


@pytest.mark.parametrize(
    ("signature", "name", "sound", "bad"),
    [
        ("kinds", "in.csv", "x\n-inf", ["1e39", "1e999", "-1E+999", "9" * 400]),
        (
            "long",
            "in.csv",
            "k\n-0",
            ["0xFFFFFFFFFFFFFFFF", "9223372036854775808", "-9223372036854775809", "1e19", "inf"],
        ),
        ("serving_default", "in.csv", 'x\n"[Infinity, 0]"', ['"[1e999, 0]"', '"[1e39, 0]"', f'"[{"9" * 400}, 0]"']),
        ("kinds", "in.jsonl", '{"x": Infinity}', ['{"x": 1e999}', '{"x": "1e999"}', f'{{"x": {"9" * 400}}}']),
        ("serving_default", "in.jsonl", '{"x": [1, 2]}', ['{"x": [1e999, 0]}', '{"x": [-1e39, 0]}']),
        ("long", "in.jsonl", '{"k": 1.0}', ['{"k": 9223372036854775808}', '{"k": -9223372036854775809.0}']),
    ],
)
def test_a_number_that_is_too_large_in_any_spelling(score, signature, name, sound, bad):
    for line in bad:
        score(score.write(name, f"{sound}\n{line}\n"), signature=signature, on_error="skip")
        assert len(score.rejects()) == 1, line


@pytest.mark.parametrize(
    ("signature", "name", "sound", "bad"),
    [
        ("long", "in.csv", "1,2", ["1,", "1,n/a", "1,1.5"]),
        ("census", "in.csv", "1,2", [",2", "?,2"]),
        ("serving_default", "in.jsonl", '{"x": [1, 2]}', ["{}", '{"x": [1, null]}', '{"x": [1]}']),
    ],
)
def test_bad_cells_are_set_aside_together(score, monkeypatch, signature, name, sound, bad):
    tries, original = [], Caller.score
    monkeypatch.setattr(Caller, "score", lambda *arguments: tries.append(1) or original(*arguments))
    lines = ["age,k" if name == "in.csv" else "", *([sound] * 100 + bad) * 20]
    assert len(score(score.write(name, "\n".join(lines)), signature=signature, on_error="skip")["y"]) == 2000
    assert [int(row) for row, _ in score.rejects()] == [at for at, line in enumerate(lines, 1) if line in bad]
    assert len(tries) <= len(bad) + 1


@pytest.fixture(scope="module", params=["TensorFlow 1", "TensorFlow 2"])
def uneven(request, tmp_path_factory):
    """A model with a ragged input `r` and a sparse one `s`, which TensorFlow 2 saves as their parts."""

    def body(r, s):
        dense = tf.sparse.to_dense(s)
        return {"sum": tf.reduce_sum(r, [1, 2]), "padded": r.to_tensor(), "dense": dense}

    folder, v1 = str(tmp_path_factory.mktemp("uneven") / "model"), tf.compat.v1
    if request.param == "TensorFlow 2":
        specs = [tf.RaggedTensorSpec([None, None, None]), tf.SparseTensorSpec([None, None], tf.int32)]
        tf.saved_model.save(tf.Module(), folder, tf.function(body, input_signature=specs, autograph=False))
    else:
        with tf.Graph().as_default(), v1.Session() as session:
            inputs = {"r": v1.ragged.placeholder(tf.float32, 2, []), "s": v1.sparse_placeholder(tf.int32, [None, None])}
            v1.saved_model.simple_save(session, folder, inputs, body(**inputs))
    return tk.load(folder, symbolic=True, threads=1)


def test_lists_fill_sparse_and_ragged_inputs(score, uneven):
    r, s = [[[1, 2], [3]], [], [[4], [5, 6]], None, [[7]]], [[1, 0, 2], [], [3, 4, 5], [6], [7]]
    score.model = uneven
    assert score(score.write("in.parquet", {"r": r, "s": s}), on_error="skip") == {
        "sum": [6, 0, 15, 7],
        "padded": [[[1, 2], [3, 0]], [], [[4, 0], [5, 6]], [[7]]],
        "dense": [[1, 0, 2], [], [3, 4, 5], [7]],
    }
    assert score(score.write("in.csv", 'r,s\n"[[1], [2.5, 3]]",[4]\n[],[]\n'))["sum"] == [6.5, 0]
    assert "must hold lists of the shape [?,?]" in score.error(score.write("in.csv", "r,s\n1,[4]\n"))


def test_inputs_that_are_only_named_like_parts(score):
    score.model = tk.function(
        lambda x, x_1: {"y": x * tk.cast(x_1, tk.float32)}, [tk.TensorSpec([None], t) for t in "fl"]
    )
    assert score(score.write("in.csv", "x,x_1\n2,3\n"))["y"] == [6]


def test_a_traced_function_puts_preprocessing_before_a_model(score, model, interrupt):
    @tk.function(input_signature=[tk.TensorSpec([None]), tk.TensorSpec([None])])
    def prepared(cents, count):
        return model(x=tk.stack([cents / 100, count], 1))

    name = score.write("in.csv", "cents,count\n" + "200,3\n" * 100)
    with pytest.raises(KeyboardInterrupt):
        tk.batch(prepared, name, "out.parquet", batch_size=2, progress=interrupt(1))
    assert tk.batch(prepared, name, "out.parquet", batch_size=2).resumed == 64
    assert score.read("out.parquet") == {"y": [32] * 100}
    score.model = tk.function(lambda cents: cents)
    assert "input_signature" in score.error(name, kind=tk.errors.Error)
