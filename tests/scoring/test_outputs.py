import datetime
import gzip
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
import pytest

import tensorkiln as tk

TYPED = {
    "n": pa.array([-3, None], pa.int8()),
    "day": [datetime.date(2020, 1, 2), None],
    "list": [["a,", None], None],
    "object": pa.array([{"f": float("nan"), "b": b"x"}, None], pa.struct({"f": pa.float64(), "b": pa.binary()})),
    "x": [1.0, 0.0],
}


def test_parquet_keeps_the_types(score):
    score(score.write("in.parquet", TYPED), signature="kinds", keep="n,day,list")
    assert pq.read_table("out.parquet").select(range(3)) == pa.table(TYPED).select(range(3))
    assert pq.read_schema("out.parquet").types[3:] == [pa.bool_(), pa.float32(), pa.float32(), pa.list_(pa.float32())]


def test_the_text_of_each_type(score):
    name, options = score.write("in.parquet", TYPED), {"signature": "kinds", "keep": ["n", "day", "list", "object"]}
    assert score(name, "out.csv", **options)[1:] == [
        ["-3", "2020-01-02", '["a,", null]', '{"f": null, "b": "x"}', "false", "1", "0", "[1.0, -1.0]"],
        ["", "", "", "", "false", "0", "-inf", "[0.0, -0.0]"],
    ]
    assert [list(row.values()) for row in score(name, "out.jsonl", **options)] == [
        [-3, "2020-01-02", ["a,", None], {"f": None, "b": "x"}, False, 1, 0, [1, -1]],
        [None, None, None, None, False, 0, None, [0, 0]],
    ]


def test_formulas_stay_text_in_csv(score):
    run = ["=1+1", "+A1", "-A1", "@SUM(1)", "\t=1", "\r=1", " =1", "-1+1", '=HYPERLINK("a","b")', "-1\n=2"]
    harmless = ["007", "-5", "+1.5e-3", "-1,5", "-", "a=1", "a;=1", 'say "hi"', "'x", "", "é\nü"]
    name = score.write("in.parquet", {"=id": run + harmless, "text": run + harmless})
    guarded = [f"'{each}" for each in run] + harmless
    header, *rows = score(name, "out.csv", signature="text", keep="=id")
    assert header == ["'=id", "echo", "length"]
    assert [row[0] for row in rows] == [row[1] for row in rows] == guarded
    assert '"a;=1"' in Path("out.csv").read_text()
    assert [row["=id"] for row in score(name, "out.jsonl", signature="text", keep="=id")] == run + harmless


def test_formulas_stay_text_among_the_rejects(score):
    score(score.write("=in.csv", "id,k\n=A1,9\n=A2\nok,1\n"), signature="lookup", keep="id", on_error="skip")
    _, refused, short = score.read("out.rejects.csv")
    assert (refused[:3], short[4]) == (["'=A1", "'=in.csv", "2"], "'=A2")


@pytest.mark.parametrize("name", ["bad.csv", "bad.tsv.gz", "bad.jsonl", "bad.parquet"])
def test_each_reject_ends_with_the_formats_version(score, name):
    def read():
        if name.endswith(".parquet"):
            return pq.read_table(name)
        if name.endswith(".jsonl"):
            return pyarrow.json.read_json(name)
        parsing = pyarrow.csv.ParseOptions(delimiter="\t" if "tsv" in name else ",", newlines_in_values=True)
        return pyarrow.csv.read_csv(name, parse_options=parsing)

    ids = ['two\n"lines"}\n', "ok", "cr\r"]
    source = score.write("in.parquet", {"id": ids, "format_version": list("abc"), "k": [9, 1, 9]})
    score(source, signature="lookup", keep="id", on_error="skip", rejects=name)
    assert read().column_names == ["id", "file", "row", "reason", "content", "format_version"]
    assert read().select([0, 5]).to_pydict() == {"id": ids[::2], "format_version": [1, 1]}
    score(source, signature="lookup", keep="format_version", on_error="skip", rejects=name)
    assert read().select([0, 5]).to_pydict() == {"format_version": ["a", "c"], "rejected_format_version": [1, 1]}


def test_strings_that_are_not_text(score):
    name = score.write("in.parquet", {"text": [b"a"] * 100 + [b"\xff"]})
    assert score(name, signature="text", batch_size=2)["echo"] == [b"a"] * 100 + [b"\xff"]
    for output in ("failed.csv", "failed.jsonl"):
        assert "row 101: 'echo' holds bytes that are not UTF-8" in score.error(name, output, signature="text")


def test_an_output_with_the_name_of_a_kept_column(score, caplog):
    assert score(score.write("in.parquet", {"x": [[1, 2]], "y": [0]}), keep="y") == {"y": [0], "output_y": [21]}
    assert "'y' is written as 'output_y'" in caplog.text


@pytest.mark.parametrize(
    ("first", "second", "both"),
    [
        (pa.array([1], pa.int8()), [2**40], [1, 2**40]),
        ([None], [1.5], [None, 1.5]),
        ([1], ["007"], ["1", "007"]),
        ([2**60 + 1], [0.5], [str(2**60 + 1), "0.5"]),
        ([[1]], [2], ["[1]", "2"]),
    ],
)
def test_files_that_disagree_about_a_kept_column(score, first, second, both):
    files = [
        score.write("1.parquet", {"id": first, "x": [[1, 0]]}),
        score.write("2.parquet", {"X": [[2.0, 0]], "ID": second}),
    ]
    assert score(files, keep="id") == {"id": both, "y": [1, 2]}


def test_no_rows_give_the_columns_with_their_types(score):
    score(score.write("in.parquet", {"id": pa.nulls(0, pa.int16()), "x": pa.nulls(0, pa.float32())}), keep="id")
    assert pq.read_schema("out.parquet") == pa.schema({"id": pa.int16(), "y": pa.float32()})


def test_a_compressed_output(score):
    tk.batch(score.model, score.write("in.parquet", {"x": [[1, 2]]}), "new/out.tsv.gz", keep="x")
    assert gzip.decompress(Path("new/out.tsv.gz").read_bytes()) == b'x\ty\n"[1, 2]"\t21\n'


def test_an_output_is_replaced_only_on_request_and_only_by_a_whole_one(score):
    good, bad = score.write("good.jsonl", '{"x": [1, 2]}'), score.write("bad.jsonl", '{"x": [1]}')
    score.write("out.csv", "old")
    with pytest.raises(tk.errors.AlreadyExistsError, match="--overwrite"):
        tk.batch(score.model, good, "out.csv", resume=True)
    with pytest.raises(tk.errors.InvalidArgumentError):
        score([good, bad], "out.csv")
    assert score.read("out.csv") == [["old"]]
    assert score(good, "out.csv") == [["y"], ["21"]]
    assert sorted(os.listdir()) == ["bad.jsonl", "good.jsonl", "out.csv"]
    with pytest.raises(tk.errors.InvalidArgumentError, match="is an input"):
        score("*.jsonl", good)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "out.xlsx"}, ".parquet, .csv or .jsonl"),
        ({"on_error": "ignore"}, "'stop' or 'skip'"),
        ({"batch_size": 0}, "above 0"),
        ({"format": "xml"}, "choose parquet"),
        ({"encoding": "zip"}, "is no encoding"),
        ({"columns": {"z": "x"}}, "the model takes 'x'"),
        ({"keep": [1]}, "a list of names"),
        ({"workers": 2}, "is for --ray"),
        ({"rejects": "r.csv"}, "needs --on-error skip"),
        ({"constants": {"x": [[1, 2]]}}, "no input left"),
    ],
)
def test_wrong_options(score, options, message):
    assert message in score.error(score.write("in.parquet", {"x": [[1, 2]]}), **options)
    assert os.listdir() == ["in.parquet"]
