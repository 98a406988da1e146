"""What a model's ops may read."""

import pickle
import shutil

import numpy as np
import pytest
import tensorflow as tf
from oracle import build_graph

import tensorkiln as tk
from tensorkiln.cli import main
from tensorkiln.model.call import Call, Choice
from tensorkiln.scoring.shipping import Recipe
from tensorkiln.scoring.subject import Subject

v1 = tf.compat.v1


def refused():
    return pytest.raises(tk.errors.PermissionDeniedError, match=r"allow_read=.*--allow-read")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The working folder, with `data/three` and `secret` in it."""
    (tmp_path / "data").mkdir()
    (tmp_path / "data/three").write_text("3")
    (tmp_path / "secret").write_text("7")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def bare(home):
    return build_graph(lambda path: tf.io.read_file(path, name="y"), "").save(home / "graph.pb")


@pytest.fixture(scope="module")
def by_path(tmp_path_factory):
    """A SavedModel that sums 4,096 times the number in each file."""

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "path")], autograph=False)
    def call(path):
        numbers = tf.strings.to_number(tf.map_fn(tf.io.read_file, path))
        return {"y": tf.reduce_sum(tf.tile(numbers[:, None], [1, 64]) @ np.ones([64, 64], np.float32), 1)}

    folder = tmp_path_factory.mktemp("by_path") / "model"
    tf.saved_model.save(tf.Module(), str(folder), signatures=call)
    return folder


def read(model, path):
    return model.run("y", {"x0": str(path)})


def test_a_bare_graph_reads_only_what_is_named(bare, home):
    (home / "data/link").symlink_to(home / "secret")
    (home / "database").write_text("7")
    allowed = tk.load(bare, allow_read="data")
    assert read(allowed, "data/three") == read(allowed, home / "data/three") == b"3"
    assert read(tk.load(bare, allow_read=[home / "secret"]), "secret") == b"7"
    for path in ("secret", home / "secret", "data/../secret", "data/link", "database", "absent"):
        with refused():
            read(allowed, path)
    with pytest.raises(FileNotFoundError):
        read(allowed, "data/absent")
    with pytest.raises(tk.errors.FailedPreconditionError, match="not a regular file"):
        read(allowed, "data")
    with refused():  # the cache is warm by now
        read(tk.load(bare), "data/three")


def test_the_leave_does_not_move_with_the_working_folder(bare, home, monkeypatch):
    model = tk.load(bare, allow_read=["data"])
    (home / "other/data").mkdir(parents=True)
    (home / "other/data/four").write_text("4")
    monkeypatch.chdir("other")
    assert read(model, "data/three") == b"3"
    with refused():
        read(model, "data/four")


@pytest.mark.parametrize("given", [True, 3, [None], [""], ["s3://key:hunter2@bucket/data"]])
def test_only_paths_can_be_allowed(bare, given):
    with pytest.raises(tk.errors.InvalidArgumentError, match="allow_read") as caught:
        tk.load(bare, allow_read=given)
    assert "hunter2" not in str(caught.value)


def test_a_meta_graph_restores_itself_and_reads_nothing_else(home):
    with tf.Graph().as_default(), v1.Session() as session:
        tf.io.read_file(v1.placeholder(tf.string, [], "x0"), name="y")
        session.run(v1.Variable(2.0, name="w").initializer)
        saver = v1.train.Saver()
        saver.save(session, str(home / "own")), saver.save(session, str(home / "other"))
    model = tk.load("own.meta")
    model.variables["w"] = 5
    model.run("save/restore_all", {"save/Const": "own"})
    assert model.variables["w"] == 2
    with refused():
        model.run("save/restore_all", {"save/Const": "other"})
    with refused():
        read(model, "secret")


def test_a_graph_in_an_archive_reads_what_came_with_it(bare, home):
    shutil.move(bare, "data")
    model = tk.load(shutil.make_archive("packed", "zip", "data"))
    assert read(model, "three") == b"3"
    with refused():
        read(model, "secret")


@pytest.mark.parametrize(("target", "needs_leave"), [("store/{}/content", True), ("store/{}", False)])
def test_assets_that_are_links_into_a_store(home, target, needs_leave):
    module = tf.Module()
    module.asset = tf.saved_model.Asset("data/three")
    call = tf.function(lambda: {"y": tf.io.read_file(module.asset)}, input_signature=[], autograph=False)
    tf.saved_model.save(module, "saved", signatures=call)
    for number, path in enumerate([path for path in (home / "saved").rglob("*") if path.is_file()]):
        (blob := home / target.format(number)).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(path.rename(blob))
    assert tk.load("saved", allow_read=["store"] if needs_leave else [])()["y"] == b"3"
    if needs_leave:
        with refused():
            tk.load("saved")()


def test_models_in_one_trace_keep_their_own_leave(bare):
    allowed, confined = tk.load(bare, allow_read=["data"]), tk.load(bare)

    def traced(*readers):
        function = tk.function(lambda path: [each(path) for each in readers])
        return [each.numpy() for each in function(tk.constant("data/three"))]

    def through(model):
        return lambda path: model.run("y", {"x0": path})

    assert traced(through(allowed)) == [b"3"]
    with refused():
        traced(through(allowed), through(confined))
    with pytest.raises(tk.errors.PermissionDeniedError):
        traced(through(allowed), lambda path: tk.raw_ops.ReadFile(filename=path))


def test_batch_and_its_workers_take_the_leave(by_path, home):
    (home / "rows.csv").write_text("path\ndata/three\n")
    with refused():
        tk.batch(by_path, "rows.csv", "refused.csv")
    tk.batch(by_path, "rows.csv", "out.csv", allow_read=["data"])
    assert float((home / "out.csv").read_text().split()[1]) == 3 * 4096
    (home / "gaps.csv").write_text("path\ndata/absent\ndata/three\n")
    assert tk.batch(by_path, "gaps.csv", "some.csv", allow_read=["data"], on_error="skip")[:2] == (1, 1)
    model = tk.load(by_path, allow_read=["data"])
    with pytest.raises(tk.errors.InvalidArgumentError, match="give allow_read to load"):
        tk.batch(model, "rows.csv", "again.csv", allow_read=["."])
    recipe = pickle.loads(pickle.dumps(Recipe.of(Subject.of(Call(model, Choice())))))
    shipped = recipe.load(model._loader.jit.disk.store, threads=1).model
    assert shipped(["data/three"])["y"] == 3 * 4096
    with refused():
        shipped(["secret"])


def test_quantize_calibrates_with_the_leave(by_path):
    samples = {"path": np.array([b"data/three"])}
    with refused():
        tk.quantize(by_path, "refused", samples, measure=False)
    tk.quantize(by_path, "small", samples, measure=False, allow_read=["data"])
    np.testing.assert_allclose(tk.load("small", allow_read=["data"])(["data/three"])["y"], 3 * 4096, rtol=0.02)
    np.savez("samples.npz", **samples)
    assert main(["quantize", str(by_path), "-o", "cli", "--calibration", "samples.npz", "--allow-read", "data"]) == 0


def test_the_command_line_takes_the_leave(bare, capsys):
    command = ["run", str(bare), "--fetch", "y", "-i", "x0=data/three"]
    assert main(command) == 1 and "--allow-read" in capsys.readouterr().err
    assert main([*command, "--allow-read", "secret", "--allow-read", "data"]) == 0


@pytest.mark.parametrize(
    "consume",
    [lambda lines: lines.get_single_element(), lambda lines: lines.reduce("", tf.add), lambda lines: next(iter(lines))],
)
def test_a_dataset_of_lines_obeys_the_leave_in_a_trace_too(home, consume):
    first_line = tf.function(lambda path: consume(tf.data.TextLineDataset(path)), autograph=False)
    graph = build_graph(lambda path: tf.identity(first_line(path), "y"), "").save(home / "lines.pb")
    model = tk.load(graph, allow_read=["data"])
    traced = tk.function(lambda path: model.run("y", {"x0": path}))
    assert read(model, "data/three") == traced(tk.constant("data/three")).numpy() == b"3"
    with refused():
        traced(tk.constant("secret"))
