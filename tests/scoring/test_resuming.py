import functools
import json
import os
import pwd
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from saved_models import dense_answer

import tensorkiln as tk

RECORD = Path(".out.csv.progress/progress.json")


def numbered(score, kind, count=300):
    """Each hundredth row is bad."""
    keys = [9 if row % 100 == 99 else row % 3 for row in range(count)]
    if kind == "parquet":
        return score.write("in.parquet", {"id": range(count), "k": keys})
    if kind == "tfrecord":
        with tf.io.TFRecordWriter("in.tfrecord") as writer:
            for row, key in enumerate(keys):
                features = {"id": {"int64_list": {"value": [row]}}, "k": {"int64_list": {"value": [key]}}}
                writer.write(tf.train.Example(features={"feature": features}).SerializeToString())
        return "in.tfrecord"
    line = "{},{}\n" if kind == "csv" else '{{"id": {}, "k": {}}}\n'
    return score.write(f"in.{kind}", "id,k\n" * (kind == "csv") + "".join(map(line.format, range(count), keys)))


@pytest.fixture
def job(score):
    return functools.partial(tk.batch, score.model, signature="lookup", keep="id", batch_size=2, on_error="skip")


@pytest.fixture
def interrupted(score, job, interrupt):
    with pytest.raises(KeyboardInterrupt):
        job(numbered(score, "csv"), "out.csv", progress=interrupt(100))
    return functools.partial(job, "in.csv", "out.csv")


@pytest.mark.parametrize(
    ("kind", "suffix"), [("parquet", "parquet"), ("csv", "jsonl"), ("jsonl", "csv"), ("tfrecord", "csv")]
)
def test_a_job_resumed_many_times_writes_the_same_bytes(score, job, interrupt, kind, suffix):
    inputs = [numbered(score, kind)] * 2
    job(inputs, f"whole.{suffix}")
    for rows in (1, 300, 400):
        with pytest.raises(KeyboardInterrupt):
            job(inputs, f"out.{suffix}", resume=True, progress=interrupt(rows))
        assert not list(Path().glob("out.*"))
    assert job(inputs, f"out.{suffix}", resume=True)[:4] == (594, 6, "out.rejects.csv", 428)
    for name in (suffix, "rejects.csv"):
        assert Path(f"out.{name}").read_bytes() == Path(f"whole.{name}").read_bytes()
    assert not list(Path().glob(".*"))


def test_a_killed_process(score, dense):
    x = score.wide_rows("in.parquet", 3000, row_group_size=100)
    program = f"""if True:
        import os, sys, tensorkiln as tk
        def progress(done, total):
            assert total == 3000 and "pandas" not in sys.modules
            if done > 1500:
                os.kill(os.getpid(), 9)
        tk.batch({str(dense)!r}, "in.parquet", "out.parquet", keep="id", batch_size=2, progress=progress)
    """
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    assert not Path("out.parquet").exists()
    assert tk.batch(dense, "in.parquet", "out.parquet", keep="id", batch_size=2, resume=True).resumed > 0
    result = score.read("out.parquet")
    assert result["id"] == list(range(3000))
    np.testing.assert_allclose(result["y"], dense_answer(x), atol=1e-5)


@pytest.mark.parametrize("rejects", ["out.rejects.csv", "bad.jsonl"])
def test_a_job_that_a_bad_row_stopped_goes_on_skipping(score, job, rejects):
    with pytest.raises(tk.errors.InvalidArgumentError, match="row 101"):
        job(numbered(score, "csv"), "out.csv", on_error="stop")
    assert job("in.csv", "out.csv", rejects=rejects)[:4] == (297, 3, rejects, 64)


def test_a_changed_job_is_not_resumed(score, interrupted, models):
    refused = functools.partial(pytest.raises, tk.errors.FailedPreconditionError)
    for change in ({"keep": "k"}, {"batch_size": 4}):
        with refused(match="its options changed"):
            interrupted(resume=True, **change)
    other = tk.load(models)
    other.variables["weights"] = [[0], [0]]
    with refused(match="its model changed"):
        tk.batch(other, *interrupted.args[1:], resume=True, **interrupted.keywords)
    before = os.stat("in.csv")
    os.utime("in.csv")
    with refused(match="its inputs changed"):
        interrupted(resume=True)
    os.utime("in.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert interrupted(resume=True).resumed == 128


def test_progress_that_cannot_be_trusted(interrupted):
    record = json.loads(RECORD.read_text())
    for content, message in [
        (record | {"version": 2}, "another release"),
        (record | {"output_bytes": 10**6}, "has lost some"),
        ([], "is damaged"),
    ]:
        RECORD.write_text(json.dumps(content))
        with pytest.raises(tk.errors.Error, match=message):
            interrupted(resume=True)
    assert interrupted(overwrite=True)[:4] == (297, 3, "out.rejects.csv", 0)


def test_only_overwrite_discards_committed_rows(interrupted):
    with pytest.raises(tk.errors.FailedPreconditionError, match="give --overwrite"):
        interrupted(keep="k")
    assert json.loads(RECORD.read_text())["rows"] == 127
    assert interrupted(keep="k", overwrite=True).resumed == 0


def test_a_job_that_replaces_an_output_goes_on_with_resume(score, job):
    os.chmod(score.write("out.csv", "old"), 0o640)
    with pytest.raises(tk.errors.InvalidArgumentError, match="give --on-error skip --resume"):
        job(numbered(score, "csv"), "out.csv", on_error="stop", overwrite=True)
    assert RECORD.parent.stat().st_mode & 0o777 == 0o700
    assert job("in.csv", "out.csv", overwrite=True, resume=True).resumed == 64
    assert os.stat("out.csv").st_mode & 0o777 == 0o640


def test_progress_in_format_1_is_resumed(score):
    """`progress_1` is what the first release left of this job. Its keys cover the input's path and time."""
    shutil.copytree(Path(__file__).with_name("progress_1"), ".", dirs_exist_ok=True)
    os.rename("progress", ".out.parquet.progress")
    os.utime("in.csv", ns=(0, 10**18))
    summary = tk.batch("model", "/proc/self/cwd/in.csv", "out.parquet", keep="id", batch_size=2, on_error="skip")
    assert summary[:4] == (98, 2, "out.rejects.csv", 64)
    sound = [row for row in range(100) if row not in (9, 90)]
    assert score.read("out.parquet") == {"id": list(map(str, sound)), "y": [-row for row in sound]}
    rejects = [(row[2], row[5]) for row in score.read("out.rejects.csv")]
    assert rejects == [("row", "format_version"), ("11", "1"), ("92", "1")]


def test_with_no_home_folder_a_job_for_a_url_must_be_told_where_its_progress_goes(score, s3, monkeypatch, tmp_path):
    for name in ("HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: {}[uid])
    rows, url = score.write("in.jsonl", '{"x": [1, 2]}'), f"{s3.bucket()}/out.csv"
    assert "set XDG_STATE_HOME" in score.error(rows, url, kind=tk.errors.FailedPreconditionError)
    assert os.listdir() == [rows]
    assert score(rows)["y"] == [21]  # a local output keeps its progress beside it
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    assert tk.batch(score.model, rows, url).rows == 1


def test_a_job_resumes_in_the_middle_of_a_chunk(score, interrupted, monkeypatch):
    monkeypatch.setattr("tensorkiln.scoring.readers.delimited._BLOCK_LETTERS", 300)
    assert interrupted().resumed == 128
    assert [int(row[0]) for row in score.read("out.csv")[1:]] == [row for row in range(300) if row % 100 != 99]


def test_two_jobs_cannot_write_one_output(score, job):
    def second_job(done, total):
        with pytest.raises(tk.errors.FailedPreconditionError, match="another job is writing"):
            job("in.csv", "out.csv", resume=True)

    assert job(numbered(score, "csv", 10), "out.csv", progress=second_job).rows == 10
