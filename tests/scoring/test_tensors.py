import decimal

import numpy as np
import pyarrow as pa
import pytest

import tensorkiln as tk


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


def test_no_row_is_sound(score):
    assert score(score.write("in.parquet", {"x": [[1], None]}), on_error="skip") == {"y": []}
    assert len(score.rejects()) == 2
