import functools
import gzip
import http.server
import json
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tensorkiln as tk
from tensorkiln.storage.filesystems import filesystem_for


def write_records(name, examples, compression=""):
    with tf.io.TFRecordWriter(name, compression) as writer:
        for features in examples:
            example = tf.train.Example()
            for key, values in features.items():
                kind = {float: "float_list", int: "int64_list", bytes: "bytes_list"}[type(values[0])]
                getattr(example.features.feature[key], kind).value.extend(values)
            writer.write(example.SerializeToString())
    return name


def png(height, width):
    return tf.io.encode_png(np.ones((height, width, 1), np.uint8)).numpy()


def test_globs_and_folders_of_tables_keep_their_order(score):
    score.write("parts/b/2.parquet", {"x": [[3, 0]]})
    score.write("parts/a.jsonl", '{"x": [1, 0]}\n{"x": [2, 0]}\n')
    score.write("parts/_SUCCESS", "")
    score.write("parts/.a.jsonl.crc", "?")
    assert score("parts")["y"] == score("parts/**/*.*")["y"] == [1, 2, 3]
    assert score([Path("parts/b"), "parts/*.jsonl"])["y"] == [3, 1, 2]
    assert "no file matches" in score.error("parts/*.csv", kind=FileNotFoundError)
    assert "'nothing.csv' does not exist" in score.error("nothing.csv", kind=FileNotFoundError)


def test_parquet_rows_are_counted_through_the_row_groups(score):
    k = np.arange(3000) % 3
    k[[0, 1500, 2999]] = 3
    pq.write_table(pa.table({"id": np.arange(3000), "k": k}), "in.parquet", row_group_size=70)
    result = score("in.parquet", signature="lookup", keep="id", batch_size=2, on_error="skip")
    assert result == {"id": np.flatnonzero(k < 3).tolist(), "y": (10 * k[k < 3] + 10).tolist()}
    assert [row for row, _ in score.rejects()] == ["1", "1501", "3000"]


def test_one_large_row_group_is_not_held_in_memory(score):
    x = np.random.default_rng(0).random(12_000_000, np.float32)
    table = pa.table({"x": pa.FixedSizeListArray.from_arrays(x, 2)})
    pq.write_table(table, "in.parquet", row_group_size=len(table), use_dictionary=False, compression=None)
    before, held = pa.total_allocated_bytes(), []
    tk.batch(
        score.model,
        "in.parquet",
        "out.parquet",
        batch_size=4096,
        progress=lambda *_: held.append(pa.total_allocated_bytes()),
    )
    assert max(held) - before < x.nbytes / 3


def test_json_lines(score):
    lines = [
        '\ufeff{"ID": "007", "x": [1, 2]}',
        "",
        '{"x": [1.5, 0], "ID": 8, "other": {}}',
        '{"ID": "cut", "x": [1',
        "[1, 2]",
        '{"ID": "none"}',
        '{"ID": "hole", "x": [1, null]}',
        '{"ID": "three", "x": [1, 2, 3]}',
        '{"ID": {"a": 12345678901234567890123}, "x": "[3, 0]"}',
    ]
    name = score.write("in.jsonl.gz", gzip.compress("\r\n".join(lines).encode()))
    assert "'in.jsonl.gz', line 4: it is not a JSON object" in score.error(name)
    assert score(name, "out.jsonl", keep="id", on_error="skip") == [
        {"id": "007", "y": 21},
        {"id": 8, "y": 1.5},
        {"id": {"a": 12345678901234567890123}, "y": 3},
    ]
    assert score.rejects()[2:] == [
        ("6", "'x' is null or missing"),
        ("7", "'x' holds a null"),
        ("8", "it has 3 values for 'x', which takes the shape [2] for each row"),
    ]
    assert score(name, keep="id", on_error="skip")["id"] == ["007", "8", '{"a": 12345678901234567890123}']


@pytest.mark.parametrize(
    "content",
    ['[{"x": [1, 2]}, {"x": [3, 4]}]', '[\n {\n  "x": [1, 2]\n },\n {"x": [3, 4]}\n]', '{"x":{"0":[1,2],"1":[3,4]}}'],
)
def test_a_table_as_one_json_document(score, content):
    assert score(score.write("in.json", content))["y"] == [21, 43]


def test_other_json_documents_are_refused(score, monkeypatch):
    assert "is not JSON Lines" in score.error(score.write("in.json", '{\n  "x": [1, 2]\n}\n'))
    monkeypatch.setattr("tensorkiln.scoring.readers.json_objects._LONGEST_DOCUMENT", 10)
    assert "longer than a JSON document may be" in score.error(score.write("in.json", '[{"x": [1, 2]}]'))


def test_a_key_or_a_feature_that_first_appears_late(score, caplog):
    name = score.write("in.jsonl", '{"age": 1}\n' * 1500 + '{"age": 1, "hours": 2, "é": 7}\n{"age": 1, "Hours": 3}\n')
    assert score(name, signature="census")["y"] == [41] * 1500 + [3, 4]
    assert "has no column 'tags', so the model's default applies" in caplog.text
    assert score(name, signature="census", keep="é")["é"][-3:] == [None, 7, None]
    name = write_records("in.tfrecord", [{"k": [1]}] * 1500 + [{"k": [2], "id": [b"last"]}])
    assert score(name, signature="lookup", keep="id")["id"] == [None] * 1500 + ["last"]


@pytest.mark.parametrize("name", ["in.parquet", "in.jsonl"])
def test_nested_fields_are_columns(score, name):
    rows = [{"a": {"id": 1, "b": {"x": [1, 2]}}}, {"a": None}, {"a": {"id": 3, "b": {"x": [3, 4]}}}]
    score.write(name, "\n".join(map(json.dumps, rows)) if name == "in.jsonl" else {"a": [row["a"] for row in rows]})
    assert score(name, columns={"x": "a.b.x"}, keep="a.id", on_error="skip") == {"a.id": [1, 3], "y": [21, 43]}
    assert score.rejects() == [("2", "'a.b.x' is null or missing")]
    assert "'a.b.x'" in score.error(name, columns={"x": "a.b.z"})


def test_plain_text_has_a_row_a_line(score):
    name = score.write("in.txt", '\ufeffone, "two\r\n\r\n text \r\n\r\n  \r\n')
    result = score(name, signature="text", keep="path,line")
    assert (result["echo"], result["line"], result["path"]) == (['one, "two', "", " text "], [1, 2, 3], [name] * 3)
    assert score(score.write("in.txt", "2\n0\n"), signature="lookup")["y"] == [30, 10]


def test_a_txt_file_that_is_or_may_be_a_table(score):
    assert score(score.write("in.txt", "id\ttext\n1\ta\n"), signature="text")["echo"] == ["a"]
    for content in ("1\ta\n2\tb\n", 'id,review\n1,"a, b"\n2,c\n'):
        assert "has cells as a table has" in score.error(score.write("in.txt", content), signature="text")
    assert score(score.write("in.txt", "well, yes\nno, sir\n"), signature="text")["length"] == [9, 7]
    assert "may be a header" in score.error(score.write("in.txt", "text\na\n"), signature="text")
    assert score("in.txt", signature="text", format="text")["echo"] == ["text", "a"]
    assert score("in.txt", signature="text", format="tsv")["echo"] == ["a"]


@pytest.mark.parametrize(
    ("name", "start", "line"),
    [("in.csv", b"id,text\n", b'1,"%b"\n'), ("in.jsonl", b"\n", b'{"text": "%b"}\n'), ("in.txt", b"\xff\n", b"%b\n")],
)
def test_a_byte_that_is_not_utf8_spoils_only_its_row(score, name, start, line):
    score.write(name, start + b"".join(line % text for text in (b"a", b"caf\xe9", "é".encode())))
    assert "--encoding" in score.error(name, signature="text")
    assert score(name, signature="text", on_error="skip")["echo"] == ["a", "é"]
    number, reason = score.rejects()[-1]
    assert (number, reason[:20]) == ("3", "it is not UTF-8 text")


def test_records_go_whole_to_a_model_that_parses_them(score):
    examples = [{"id": [b"a"], "age": [1.0], "tags": [b"xy", b"z"]}, {"id": [b"b"]}, {"age": [2.0], "hours": [5]}]
    name = write_records("in.tfrecord-00000-of-00001.gz", examples, "GZIP")
    assert "record 2: " in score.error(name, signature="census")
    assert score(name, signature="census", keep="id", on_error="skip") == {
        "id": ["a", None],
        "letters": [3, 0],
        "y": [41, 7],
    }
    assert "it has 'age', 'id', 'tags', 'hours', 'record'" in score.error(name, signature="text")


def test_features_are_columns(score):
    name = write_records("in.tfrecords", [{"x": [1.0, 2.0], "n": [5]}, {"x": [1, 2]}, {"x": [3.0, 4.0], "n": [6]}])
    assert score(name, keep=["n", "x"], on_error="skip") == {"n": [5, 6], "x": [[1, 2], [3, 4]], "y": [21, 43]}
    assert score.rejects() == [("2", "'x' has the kind int64_list, and in others float_list")]


def test_damaged_records(score):
    sound = Path(write_records("in.tfrecord", [{"x": [float(n), 0.0]} for n in range(3)])).read_bytes()
    second, loss = len(sound) // 3, tk.errors.DataLossError
    name = score.write("content.tfrecord", sound[: second + 14] + b"?" + sound[second + 15 :])
    assert "record 2: it fails its checksum" in score.error(name, kind=loss)
    assert score(name, on_error="skip")["y"] == [0, 2]
    name = score.write("length.tfrecord", sound[:second] + b"?" + sound[second + 1 :])
    assert "record 2: its length fails" in score.error(name, kind=loss, on_error="skip")
    for length in (-1, -second + 3):
        assert "record 3: the file is truncated" in score.error(score.write("cut.tfrecord", sound[:length]), kind=loss)
    name = score.write("packed.tfrecord", gzip.compress(sound))
    assert score(name)["y"] == score(name, format="tfrecord.gz")["y"] == [0, 1, 2]


def test_a_folder_of_images(score):
    for name, content in {"b/c.png": png(1, 4), "a.png": png(2, 3), "b/bad.png": b"no", ".DS_Store": b"?"}.items():
        score.write(f"photos/{name}", content)
    assert score.error("photos", signature="image").startswith("'photos/b/bad.png': ")
    assert score("photos", signature="image", on_error="skip") == {
        "path": ["photos/a.png", "photos/b/c.png"],
        "size": [[2, 3], [1, 4]],
        "sum": [6, 4],
    }
    assert score.read("out.rejects.csv")[1][:3] == ["photos/b/bad.png", "photos/b/bad.png", ""]
    assert score("photos/*.png", signature="text", keep="name") == {
        "name": ["a.png"],
        "echo": [png(2, 3)],
        "length": [len(png(2, 3))],
    }


def test_a_web_server_that_serves_no_ranges(score):
    score.write("in.parquet", {"x": [[1, 2]]})
    score.write("in.csv.gz", gzip.compress(b'x\n"[3, 4]"\n'))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=Path.cwd())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        site = f"http://me:hunter2@127.0.0.1:{server.server_port}"
        try:
            assert score([f"{site}/in.parquet?token=hunter2", f"{site}/in.csv.gz"])["y"] == [21, 43]
            assert "hunter2" not in score.error(f"{site}/in.parquet?token=hunter2", keep="id")
            assert "hunter2" not in score.error(f"{site}/none.csv?token=hunter2", kind=FileNotFoundError)
        finally:
            server.shutdown()


def test_inputs_and_outputs_in_a_bucket(score, s3, interrupt):
    bucket = s3.bucket()
    store, path = filesystem_for(bucket)
    store.put_file(score.write("1.parquet", {"x": [[n, 0] for n in range(200)]}), f"{path}/in/1.parquet")
    store.pipe_file(f"{path}/in/2.csv.gz", gzip.compress(b'x\n"[200, 0]"\nbad\n'))
    store.pipe_file(f"{path}/photos/a.png", png(2, 3))
    job = functools.partial(
        tk.batch, score.model, f"{bucket}/in/*", f"{bucket}/out.jsonl", batch_size=2, on_error="skip"
    )
    with pytest.raises(KeyboardInterrupt):
        job(progress=interrupt(1))
    assert not store.exists(f"{path}/out.jsonl")
    assert job(resume=True)[:4] == (201, 1, f"{bucket}/out.rejects.csv", 64)
    assert store.cat_file(f"{path}/out.jsonl").decode().splitlines() == [f'{{"y": {n}.0}}' for n in range(201)]
    assert f"{bucket}/in/2.csv.gz,3," in store.cat_file(f"{path}/out.rejects.csv").decode()
    with pytest.raises(tk.errors.AlreadyExistsError):
        job()
    assert score(f"{bucket}/photos", signature="image")["path"] == [f"{bucket}/photos/a.png"]
