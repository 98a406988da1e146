"""Which files count, what they are taken for, and the tables that other programs write."""

import gzip
import io
import lzma
import tarfile
import zipfile
from pathlib import Path

import duckdb
import openpyxl
import polars
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import tensorkiln as tk

CSV = b"text\na\nb\n"
TABLE = pa.table(
    {
        "id": [1, 2, 3, 4],
        "city": ["New York", "New York", "São Paulo/SP", "Zürich"],
        "text": ['say "no", twice', "two\nlines", " NA", "tab\there"],
        "x": [0.1, -2.5e-7, 3.0, 1e20],
        "flag": [True, False, True, False],
    }
)


def copy_with_duckdb(name, options=""):
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as database:
        database.register("rows", TABLE).execute(f"COPY rows TO '{name}' {options}")


def save_workbook(name, *sheets):
    book = openpyxl.Workbook()
    for at, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Sheet{at + 1}") if at else book.active
        for row in rows:
            sheet.append(row)
    book.save(name)
    return name


WRITERS = {
    "pandas.csv": lambda name: TABLE.to_pandas().to_csv(name),
    "pandas.csv.zip": lambda name: TABLE.to_pandas().to_csv(name),
    "pandas.csv.xz": lambda name: TABLE.to_pandas().to_csv(name),
    "pandas.txt": lambda name: TABLE.to_pandas().to_csv(name, sep="\t"),
    "pandas.json": lambda name: TABLE.to_pandas().to_json(name),
    "pandas.xlsx": lambda name: TABLE.to_pandas().to_excel(name),
    "pandas.orc": lambda name: TABLE.to_pandas().to_orc(name),
    "pandas-parts": lambda name: TABLE.to_pandas().to_parquet(name, partition_cols=["city"]),
    "arrow.csv": lambda name: pyarrow.csv.write_csv(TABLE, name),
    "arrow.feather": lambda name: pyarrow.feather.write_feather(TABLE, name),
    "arrow-parts": lambda name: pq.write_to_dataset(TABLE, name, ["city", "flag"]),
    "duckdb.csv": copy_with_duckdb,
    "duckdb.json": copy_with_duckdb,
    "duckdb.parquet": copy_with_duckdb,
    "duckdb-csv-parts": lambda name: copy_with_duckdb(name, "(PARTITION_BY (city, id))"),
    "duckdb-parts": lambda name: copy_with_duckdb(name, "(FORMAT parquet, PARTITION_BY (city))"),
    "polars.csv": lambda name: polars.from_arrow(TABLE).write_csv(name),
    "polars.json": lambda name: polars.from_arrow(TABLE).write_json(name),
    "polars.ndjson": lambda name: polars.from_arrow(TABLE).write_ndjson(name),
    "polars.ipc": lambda name: polars.from_arrow(TABLE).write_ipc(name),
    "polars-parts": lambda name: polars.from_arrow(TABLE).write_parquet(name, partition_by="city"),
    "openpyxl.xlsx": lambda name: save_workbook(
        name, [TABLE.column_names, *zip(*TABLE.to_pydict().values(), strict=True)]
    ),
}


@pytest.fixture(scope="module")
def every_column(tmp_path_factory):
    def body(city, text, x, flag):
        return {"words": tk.raw_ops.StringJoin(inputs=[city, text]), "y": x + flag}

    folder = tmp_path_factory.mktemp("every_column") / "model"
    tk.save(tk.function(body, [tk.TensorSpec([None], each) for each in ("string", "string", "f", "f")]), folder)
    return tk.load(folder, symbolic=True, threads=1)


@pytest.mark.parametrize("name", WRITERS)
def test_what_other_programs_write_gives_the_clean_scores(score, every_column, name):
    score.model = every_column
    WRITERS[name](name)
    clean = score(score.write("clean.parquet", TABLE.to_pydict()), "out.csv", keep="id")
    assert sorted(score(name, "out.csv", keep="id")) == sorted(clean)  # partitions come in the order of their names


def test_partitions_are_columns(score):
    score.write("data/hours=2/id=007/0.parquet", {"age": [1.0]})
    score.write("data/hours=__HIVE_DEFAULT_PARTITION__/id=8/0.csv", "age\n2\n")
    expected = {"hours": [2, None], "id": ["007", "8"], "letters": [0, 0], "y": [3, 42]}
    assert score("data", signature="census", keep="hours,id") == expected
    assert score("data/**/0.*", signature="census", keep="hours,id") == expected
    assert score("data/hours=2", signature="lookup", columns={"k": "hours"}) == {"y": [30]}
    score.write("photos/label=cat/a.png", "?"), score.write("photos/label=dog/a.png", "?")
    assert score("photos", signature="text", keep="label")["label"] == ["cat", "dog"]


def test_partitions_without_names(score):
    table = pa.table({"age": [1.0, 2.0], "hours": [3, 4], "tags": ["a", "b"]})
    pyarrow.dataset.write_dataset(table, "data", format="parquet", partitioning=["hours"])
    assert "name that column with --partitions" in score.error("data", signature="census")
    assert score("data", signature="census", partitions="hours")["y"] == [4, 6]


@pytest.mark.parametrize("source", ["data", "data/*", "data/**/*.csv", "data/**"])
def test_leftovers_and_documents_are_no_data(score, source):
    for name in ("part-0.csv", "_temporary/0/part-0.csv", "_copy.csv", ".part-0.csv.crc", "_SUCCESS", "README.md"):
        score.write(f"data/{name}", CSV)
    assert score(source, signature="text")["echo"] == ["a", "b"]
    assert score("data/_temporary", signature="text")["echo"] == score("*/_c*", signature="text")["echo"] == ["a", "b"]


def test_a_folder_with_nothing_but_leftovers(score):
    score.write("data/_temporary/0/part-0.csv", CSV)
    assert "only files that are hidden or left over" in score.error("data", kind=FileNotFoundError)


@pytest.mark.parametrize("source", ["lake", "lake/t", "lake/t/day=1", "lake/t/*/*.parquet"])
def test_a_delta_table_is_refused(score, source):
    score.write("lake/t/day=1/part-0.parquet", {"x": [[1, 2]]})
    score.write("lake/t/_delta_log/00000000000000000000.json", "{}")
    assert "part of a Delta table" in score.error(source, kind=tk.errors.UnimplementedError)


@pytest.mark.parametrize("source", ["t", "t/europe", "t/*/*.parquet"])
def test_a_hudi_table_is_refused(score, source):
    score.write("t/europe/5f3c-0_0-21-28_20240101.parquet", {"x": [[1, 2]]})
    score.write("t/europe/.hoodie_partition_metadata", "partitionDepth=1\n")
    score.write("t/.hoodie/hoodie.properties", "hoodie.table.name=t\n")
    assert "part of a Hudi table" in score.error(source, kind=tk.errors.UnimplementedError)


@pytest.mark.parametrize("source", [".", "t", "t/data", "t/data/day=1", "t/**/*.parquet"])
def test_an_iceberg_table_is_refused(score, source):
    score.write("t/data/day=1/00000-0-5f3c.parquet", {"x": [[1, 2]]})
    assert score("t")["y"] == [21]  # a folder named data is no table by itself
    score.write("t/metadata/00001-5f3c.metadata.json", '{"format-version": 2}')
    score.write("t/metadata/snap-1-5f3c.avro", b"Obj\x01\x04\x14avro.codec\x08null\0")
    assert "part of an Iceberg table" in score.error(source, kind=tk.errors.UnimplementedError)


def zipped(**members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def as_parquet():
    pq.write_table(pa.table({"text": ["a", "b"]}), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("000000_0", CSV),
        ("000000_0", as_parquet()),
        ("part-00000", b'{"text": "a"}\n{"text": "b"}\n'),
        ("part-00000.json", b'{"text": "a"}\n{"text": "b"}\n'),
        ("in.txt", b'{"text": "a"}\n{"text": "b"}\n'),
        ("in.csv", gzip.compress(CSV)),
        ("in.csv", as_parquet()),
        ("in.csv.gz", CSV),
        ("in.parquet", CSV),
        ("in.xz", lzma.compress(CSV)),
        ("in.zip", zipped(**{"in.txt": "a\nb\n", "__MACOSX/._in.txt": "?"})),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_content_goes_before_the_name(score, name, content):
    score.write(f"data/{name}", content)
    assert score("data", signature="text")["echo"] == ["a", "b"]


def test_only_media_are_scored_whole_unasked(score):
    with tarfile.open("in.tar", "w") as archive:
        archive.add(score.write("data/a.csv", CSV))
    assert "is a .tar file" in score.error("in.tar", signature="text")
    assert "zip archive of 2 files" in score.error(score.write("in.zip", zipped(a=CSV, b=CSV)), signature="text")
    assert "--format text" in score.error(score.write("in.log", "some\nwords\n"), signature="text")
    assert "--format files" in score.error(score.write("in.bin", b"\0\1\2"), signature="text")
    assert score("in.bin", signature="text", format="files")["length"] == [3]
    score.write("data/notes.txt", "words")
    assert "mixes tables, such as 'data/a.csv', and plain text" in score.error("data", signature="text")
    score.write("photos/_DSC1.jpg", "?"), score.write("photos/2", b"\x89PNG\r\n\x1a\n" + bytes(30))
    assert score("photos", signature="text")["path"] == ["photos/2", "photos/_DSC1.jpg"]


def test_workbooks(score):
    table = [["Text"], [], ["id", "text"], [1, "a"], [2, "=A1"], [3, "#N/A"], [], [4, 5.0], [5]]
    name = save_workbook("in.xlsx", [["Notes"]], table)
    assert score(name, signature="text", on_error="skip")["echo"] == ["a", "5", ""]
    assert [(row, reason[:27]) for row, reason in score.rejects()] == [
        ("5", "'text' is a formula without"),
        ("6", "'text' is #N/A"),
    ]
    save_workbook(name, table, [["text"], ["b"]])
    assert "choose one with --sheet" in score.error(name, signature="text")
    assert score(name, signature="text", sheet="Sheet2")["echo"] == ["b"]
    assert "it has 'Sheet', 'Sheet2'" in score.error(name, signature="text", sheet="May")
    score.write(name, Path(name).read_bytes()[:-100])
    assert "is damaged" in score.error(name, signature="text", kind=tk.errors.DataLossError)
