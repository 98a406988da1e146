import json
import subprocess
import sys

import tensorflow as tf

from tensorkiln.cli.commands import batch


def test_scoring_a_table(score, models, monkeypatch):
    monkeypatch.setattr(batch, "_SECONDS_BETWEEN_LINES", 0)
    score.write("in.csv", "id,name,a,b\n007,Bond,1,2\n008,Bill,?,4\n")
    arguments = models, "in.csv", "--output", "out.csv", "--keep", "id,name", "--column", "x=a,b"
    status, out, err = score.command(*arguments)
    assert (status, out) == (1, "")
    assert err.startswith("error: 'in.csv', row 3: 'a' is '?', which is not a number")
    status, out, err = score.command(*arguments, "--on-error", "skip")
    assert (status, out[:14]) == (0, "Wrote 1 row in")
    assert err == "2 rows\nwarning: 1 row rejected; see 'out.rejects.csv'\n"
    assert score.read("out.csv") == [["id", "name", "y"], ["007", "Bond", "21"]]
    assert "--overwrite" in score.command(*arguments)[2]
    report = json.loads(
        score.command(*arguments, "--on-error", "skip", "--rejects", "r.jsonl", "--overwrite", "--json")[1]
    )
    assert (report["rows"], report["rejected"], report["rejects"]) == (1, 1, "r.jsonl")
    assert score.read("r.jsonl")[0]["row"] == 3


def test_a_graph_without_a_signature(score):
    with tf.Graph().as_default() as graph:
        x, rate = tf.compat.v1.placeholder(tf.float32, name="x"), tf.compat.v1.placeholder(tf.float32, [], "rate")
        shift = tf.compat.v1.placeholder_with_default([100.0], [None], "shift")
        tf.add(tf.linalg.trace(x) * rate, shift, name="y")
    score.write("graph.pb", graph.as_graph_def().SerializeToString())
    score.write("in.jsonl", '{"x": [1, 2, 3, 4]}\n')
    options = "--fetch", "y", "--constant", "rate=2", "--shape", "x=n,2,2"
    assert score.command("graph.pb", "in.jsonl", "-o", "out.jsonl", *options)[0] == 0
    assert score.read("out.jsonl") == [{"y": 110}]


def test_other_commands_do_without_pyarrow(dense):
    program = f"""if True:
        import sys, tensorkiln as tk
        from tensorkiln.cli import main
        assert main(["run", {str(dense)!r}, "--random"]) == 0 and tk.batch
        assert "pyarrow" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
