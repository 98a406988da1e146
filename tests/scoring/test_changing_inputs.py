"""Inputs that change while a job reads them, and servers that encode what they send."""

import gzip
import os
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from web_server import scripted_server

import tensorkiln as tk

ROWS = 200_000


@pytest.mark.parametrize("where", ["disk", "s3", "web", "web without validators"])
def test_a_file_that_is_replaced_gives_one_version_or_an_error(score, where, request):
    options = {"row_group_size": ROWS // 10, "use_dictionary": False, "compression": "none"}

    def version(value):
        pq.write_table(pa.table({"k": np.full(ROWS, value)}), "draft", **options)
        return Path("draft").read_bytes()

    def put(content):
        held[:] = [content]
        with open("in.parquet", "r+b" if os.path.exists("in.parquet") else "wb") as file:
            file.write(content)
        if where == "s3":
            request.getfixturevalue("s3").fs.pipe_file(url, content)

    def answer(_):
        return 200, {"ETag": f'"{zlib.crc32(held[0])}"'} if where == "web" else {}, held[0]

    def progress(done, _):
        if done and held != [second]:
            put(second)

    held, first, second = [], version(1), version(5)
    with scripted_server(answer) as server:
        root = request.getfixturevalue("s3").bucket() if where == "s3" else "." if where == "disk" else server
        url = f"{root}/in.parquet"
        put(first)
        if where == "web without validators":
            assert set(score(url, signature="long", progress=progress)["y"]) == {0}
            assert set(score(url, signature="long")["y"]) == {4}
        else:
            message = score.error(url, kind=tk.errors.FailedPreconditionError, signature="long", progress=progress)
            assert "changed while it was being read" in message


@pytest.mark.parametrize(("name", "layers"), [("in.csv.gz", 1), ("in.csv.gz", 2), ("in.csv", 1)])
@pytest.mark.parametrize("validators", [{}, {"ETag": '"1"'}])
def test_content_encoding_is_undone(score, name, layers, validators):
    body = gzip.compress(b"k\n1\n2\n" if layers == 1 else gzip.compress(b"k\n1\n2\n"))
    with scripted_server(lambda _: (200, {"Content-Encoding": "gzip", **validators}, body)) as server:
        assert score(f"{server}/{name}", signature="long")["y"] == [0, 1]
