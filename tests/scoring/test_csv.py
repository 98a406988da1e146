import bz2
import csv
import gzip
import io

import pyarrow as pa
import pytest

import tensorkiln as tk

AB = {"columns": {"x": ["a", "b"]}, "keep": "id"}
CLEAN = "id,a,b\n007,1,2\nx y,-0.5,1e1\n"
SCORED = {"id": ["007", "x y"], "y": [21.0, 99.5]}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("id,a,b", "ID, A ,B"),
        "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
        'Scores; May, 2020, final, v2\n"two\nlines",,\n\n' + CLEAN,
        '"id","a","b"\n"007"," 1","+2"\n"","",""\n"x y","-.5","10."\n',
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        "note,id,b,note,a,\nhi,007,2,ho,1,\n,x y,10,,-0.5,\n",
    ],
)
def test_a_file_as_people_save_it(score, content):
    assert score(score.write("in.csv", content), **AB) == SCORED


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("zst", lambda data: pa.compress(data, "zstd", asbytes=True))],
)
def test_compressed_files(score, suffix, compress):
    content = compress(CLEAN.encode())
    assert score(score.write(f"in.CSV.{suffix}", content), **AB) == SCORED
    assert score(score.write(f"in.txt.{suffix}", content), format="csv", **AB) == SCORED
    cut = score.write(f"cut.csv.{suffix}", content[:-6])
    assert f"'{cut}' is damaged" in score.error(cut, kind=tk.errors.DataLossError, **AB)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_must_be_named(score, encoding):
    name = score.write(
        "in.csv", ("id,a,b\n" + "e,0,0\n" * 20000 + "é,1,2\n" * (encoding != "utf-16-le")).encode(encoding)
    )
    assert "--encoding" in score.error(name, **AB)
    assert score(name, encoding=encoding, **AB)["id"][-1] == ("e" if encoding == "utf-16-le" else "é")


def test_decimal_commas_must_be_named(score):
    name = score.write("in.csv", "id;a;b\n1,5;1,5;2\n")
    assert "row 2: 'a' is '1,5', which is not a number; if the comma" in score.error(name, **AB)
    assert score(name, decimal_comma=True, **AB) == {"id": ["1,5"], "y": [21.5]}
    assert "has no point" in score.error(score.write("in.csv", "id;a;b\n1;1.234;2\n"), decimal_comma=True, **AB)


def test_bad_rows_are_numbered_as_in_a_spreadsheet(score):
    content = 'Title\n\nid,a,b\n"two\nlines",1,0\n\nshort,1\nempty,,1\nok,2,0\nword,x,1\nhuge,1e39,0\nlong,1,2,3\n'
    name = score.write("in.csv", content)
    assert score.error(name, **AB).startswith("'in.csv', row 6: the header has 3 cells, and this row has 2")
    assert score(name, on_error="skip", **AB) == {"id": ["two\nlines", "ok"], "y": [1.0, 2.0]}
    assert score.rejects()[1:4] == [
        ("7", "'a' is empty"),
        ("9", "'a' is 'x', which is not a number"),
        ("10", "'a' is float32, which cannot hold the value 1e+39"),
    ]
    assert [row[0::4] for row in score.read("out.rejects.csv")][1:3] == [
        ["", "short,1"],
        ["empty", '{"a": "", "b": "1"}'],
    ]
    assert score.rejects()[4][0] == "11"


def test_rows_keep_their_numbers_across_blocks(score, monkeypatch):
    monkeypatch.setattr("tensorkiln.scoring.readers.delimited._BLOCK_LETTERS", 8192)
    bad = range(5, 1200, 289)
    lines = (f"{row},1\n" if row in bad else f'"{row}\n",{row},0\n' for row in range(2, 1200))
    result = score(score.write("in.csv", "id,a,b\n" + "".join(lines)), on_error="skip", **AB)
    assert result["y"] == list(map(int, result["id"])) == [row for row in range(2, 1200) if row not in bad]
    assert [int(row) for row, _ in score.rejects()] == list(bad)


@pytest.mark.parametrize(
    "rest", ['1,2,"open\n3,4,y\n', '"1,2,x\n3,4,y\n', '1,2,"open\n' + "3,4,y\n" * 600_000], ids=len
)
def test_an_unclosed_quote_swallows_no_rows(score, rest):
    assert "never closed" in score.error(score.write("in.csv", "a,b,id\n" + rest), on_error="skip", **AB)


def test_the_last_cell_may_end_in_a_line_break(score):
    assert score(score.write("in.csv", 'a,b,id\n1,2,"closed\n"\n'), **AB)["id"] == ["closed\n"]


def test_integers_are_exact_or_refused(score):
    name = score.write("in.csv", "k\n9007199254740993\n3.0\n+4\n1.5\n9223372036854775808\nnan\n")
    assert score(name, signature="long", on_error="skip")["y"] == [9007199254740992, 2, 3]
    assert ["cannot hold" in reason for _, reason in score.rejects()] == [True] * 3
    assert "int32, which cannot hold" in score.error(score.write("in.csv", "k\n4294967297\n"), signature="lookup")


def test_cells_may_hold_lists(score):
    assert score(score.write("in.csv", 'x\n"[1, 2]"\n"[3,4.5]"\n'))["y"] == [21, 48]
    name = score.write("in.csv", 'w\n[sic]\n"[""a"", ""b""]"\nc\n')
    assert score(name, signature="words")["y"] == ["[sic]", "a+b", "c"]


def test_text_is_never_taken_for_a_null_or_a_list(score):
    name = score.write("in.csv", 'text\nNA\n""\n\nnull\n"[""a""]"\n')
    assert score(name, signature="text")["echo"] == ["NA", "", "null", '["a"]']


def test_one_column_of_tsv_may_hold_commas(score):
    assert score(score.write("in.tsv", "text\na, b\n"), signature="text")["echo"] == ["a, b"]


def test_a_missing_column_lists_those_that_exist(score):
    files = [score.write("1.csv", CLEAN), score.write("2.csv", "Title\nid;a;c\n1;2;3\n")]
    message = score.error(files, progress=pytest.fail, **AB)
    assert message == "'2.csv' has no column 'b' for 'x'; it has 'id', 'a', 'c'"
    assert "it has 'id', 'a', 'b'. To use others, give --column x=" in score.error("1.csv")


def test_a_name_that_could_mean_two_columns(score):
    assert "2 columns that 'a' could mean" in score.error(score.write("in.csv", "id,a,a,b\n1,2,3,4\n"), **AB)
    assert score(score.write("in.csv", "id,A,a,b\n1,2,3,4\n"), **AB)["y"] == [43]


@pytest.mark.parametrize("content", ["", "\n\n", "id,a,b", "id,a,b\n", "id,a,b\n\n,,\n"])
def test_a_file_without_rows(score, content):
    assert score(score.write("in.csv", content), "out.csv", **AB) == [["id", "y"]]
    assert score("in.csv", **AB) == {"id": [], "y": []}


def texts(score, content, name="in.csv", **options):
    return score(score.write(name, content), signature="text", **options)["echo"]


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        (['"Great film', "bad", 'he said "no" twice', "ok"], "row 2: text follows a closing quotation mark"),
        (["ok", '"Jaws" is great'], "row 3: text follows a closing quotation mark"),
        (["ok", '"Great film', "bad", 'size 5"'], "row 3: quotation marks enclose lines that look like rows"),
        (['"Great film', "bad"], "row 2: a quotation mark is never closed"),
    ],
)
def test_a_stray_quotation_mark_stops_any_job(score, cells, problem):
    content = "text\tid\n" + "".join(f"{cell}\t{at}\n" for at, cell in enumerate(cells))
    message = score.error(score.write("in.tsv", content), signature="text", on_error="skip")
    assert problem in message
    assert "--quoting none" in message
    assert texts(score, content, "in.tsv", quoting="none") == cells


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("text", "{0}"),
        ("id,text", "{1},{0}"),
        ("text;id", "{0};{1}"),
        ("id,text,n", "u{1},{0},{1}.5"),
        ("id,text,", "{1},{0},"),
        ("id, text", "{1}, {0}"),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_two_stray_marks_swallow_no_rows(score, header, line, ending):
    cells = ["ok", '"Great film', "bad", 'size 5"', "fine"]
    content = ending.join([header, *(line.format(cell, at) for at, cell in enumerate(cells))])
    message = score.error(score.write("in.csv", content), signature="text", on_error="skip")
    assert "row 3: quotation marks enclose lines that look like rows" in message
    assert texts(score, content, quoting="none") == cells
    assert len(texts(score, content, quoting="double")) == 3


def test_a_bad_row_among_the_swallowed_ones_does_not_hide_them(score):
    content = 'id,text\n1,"Great\n2,a\n3,well, yes\n4,b\n5,size 5"\n'
    assert "look like rows" in score.error(score.write("in.csv", content), signature="text")


@pytest.mark.parametrize(
    "rows",
    [
        [("id", "text"), (1, "Dear Sir\nwell,yes"), (2, "a\nb\nc")],
        [("id", "text"), ("u1", "Dear Sir\nwell, yes"), ("u2", "1 High St\r\nLeeds")],
        [("id", "text"), ("u1", "Hello\nDear Sir,\nyours,")],
        [("text", "id"), ("Hello,you\nworld", 1), ("two\nlines", 2)],
        [("text",), ("two\nlines",), ("well, yes",)],
        [("text",), ("two\nlines",), ('say "no"',)],
        [("text",), ("well, yes\nand no",)],
    ],
)
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_cells_of_several_lines_as_writers_quote_them(score, rows, quoting):
    csv.writer(file := io.StringIO(), quoting=quoting).writerows(rows)
    assert texts(score, file.getvalue()) == [row[rows[0].index("text")] for row in rows[1:]]


def test_quotation_marks_that_are_sound(score):
    assert texts(score, 'id\ttext\n1\t5" disk\n2\t"a\nb ""c"""\n', "in.tsv") == ['5" disk', 'a\nb "c"']
    assert texts(score, 'id\ttext\n1\t"a\n2\tb"\n', "in.tsv", quoting="double") == ["a\n2\tb"]


def test_escapes_as_spark_writes_them(score):
    content = "\n".join(["id,text", r'1,"say \"no\", twice"', r"2,C:\temp", r'3,"a,\\"'])
    assert "--quoting backslash" in score.error(score.write("in.csv", content), signature="text")
    assert texts(score, content, quoting="backslash") == ['say "no", twice', r"C:\temp", "a,\\"]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_blocks_may_end_anywhere(score, monkeypatch, ending):
    cells = ["a", 'b"', f"c{ending}{ending}d", "", '"', ",é", ending]
    rows = io.StringIO()
    csv.writer(rows, lineterminator=ending).writerows([("id", "text"), *enumerate(cells), ("short",)])
    for letters in (1, 2, 3, 7):
        monkeypatch.setattr("tensorkiln.scoring.readers.delimited._BLOCK_LETTERS", letters)
        assert texts(score, rows.getvalue(), on_error="skip") == cells
        assert score.rejects()[0][0] == "9"


def test_spaces_after_separators(score):
    rows = '1, Private, 5\n2,  "Self, emp " , 6\n'
    assert texts(score, "id, text, n\n" + rows) == texts(score, "id,text,n\n" + rows) == ["Private", "Self, emp "]
    assert texts(score, "id,text\n1, a\n2,b \n") == [" a", "b "]
    assert texts(score, 'id,text\n1," a"\n') == [" a"]
    assert "--keep-spaces" in score.error(score.write("in.csv", "id,text\n1, a\n"), signature="text")
    assert [score("in.csv", signature="text", skip_spaces=each)["echo"] for each in (True, False)] == [["a"], [" a"]]


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ("Text,\n,\nid,text\n1,a\n2,b\n", ["a", "b"]),
        ("Text\nid;text\n1;a\n2;b\n", ["a", "b"]),
        ("Exported,2020\nBy,me\n\nid,text\n1,a\n2,b\n", ["a", "b"]),
        ("Reviews\n\ntext\na\nb\n", ["a", "b"]),
        (",text\n0,a\n1,text\n2,b\n", ["a", "text", "b"]),
        ("text,\na,1\ntext,2\n", ["a", "text"]),
        ("text\na\n\ntext\nb\n", ["a", "text", "b"]),
    ],
)
def test_the_header_is_told_from_titles_and_data(score, content, cells):
    assert texts(score, content) == cells


@pytest.mark.parametrize(
    "content",
    [
        "id,review\n" + "1,a\n" * 30 + "2,text\n3,b\n",
        "review\na\nb\ntext\nc\n",
        "Text,\n,\nid,review\n1,a\n",
        "Text\n\nid;review\n1;a\n",
        "Text\n\ntext\na\n",
    ],
)
def test_a_wanted_name_outside_the_header_is_not_trusted(score, content):
    assert "--header-row" in score.error(score.write("in.csv", content), signature="text")


def test_the_header_may_be_named(score):
    assert texts(score, "Text\n\ntext\na\n", header_row=3) == ["a"]
    assert "nothing in row 2" in score.error("in.csv", signature="text", header_row=2)


def test_one_column_with_commas(score):
    name = score.write("in.csv", "x\r\n1,5\r\n2,5\r\n")
    assert "give --decimal-comma" in score.error(name, signature="kinds")
    assert score(name, signature="kinds", decimal_comma=True)["half"] == [1.5, 2.5]
    assert "decimal" not in score.error(score.write("in.csv", "text\nwell, yes\n"), signature="text")
    assert "decimal" not in score.error(score.write("in.csv", 'x\n"well, yes"\n'), signature="kinds")
