"""A process that lacks something: descriptors, disk space, a home folder."""

import errno
import os
import pwd
import resource
import shutil
import sys

import pytest
import tensorflow as tf

import tensorkiln as tk
from tensorkiln.cli import main
from tensorkiln.system.failures import reading, writing


@pytest.fixture
def doubler(tmp_path):
    scale = tk.Variable(2.0)
    function = tk.function(lambda x: {"y": x * scale}, input_signature=[tk.TensorSpec([None], tk.float32, "x")])
    tk.save(function, tmp_path / "model")
    return tmp_path / "model"


def descriptors_in(folder):
    links = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")]
    return sum(os.path.realpath(link).startswith(str(folder)) for link in links)


@pytest.mark.parametrize("during", [reading, writing])
@pytest.mark.parametrize(
    ("number", "kind"),
    [
        (errno.EMFILE, tk.errors.ResourceExhaustedError),
        (errno.ENOMEM, tk.errors.ResourceExhaustedError),
        (errno.ENOSPC, tk.errors.ResourceExhaustedError),
        (errno.EACCES, tk.errors.PermissionDeniedError),
        (errno.EROFS, tk.errors.PermissionDeniedError),
        (errno.ENAMETOOLONG, tk.errors.InvalidArgumentError),
        (errno.ESTALE, tk.errors.UnavailableError),
        (errno.EIO, tk.errors.DataLossError),
        (errno.EISDIR, tk.errors.FailedPreconditionError),
    ],
)
def test_a_failed_system_call_has_its_class(during, number, kind):
    with pytest.raises(kind, match=f"'file' cannot be .*{os.strerror(number)}"), during("file"):
        raise OSError(number, os.strerror(number))


def test_models_hold_one_descriptor_for_each_shard(doubler, tmp_path):
    models = [tk.load(doubler) for _ in range(5)]
    assert descriptors_in(tmp_path) == 1
    models.append(tk.load(shutil.copytree(doubler, tmp_path / "copy")))
    assert descriptors_in(tmp_path) == 2
    assert [model(x=[1.0])["y"] for model in models] == [2] * 6


@pytest.mark.parametrize("spare", range(3))
def test_running_out_of_descriptors_is_no_damage(doubler, spare):
    tk.load(doubler)
    warm, limits, taken = tk.load(doubler), resource.getrlimit(resource.RLIMIT_NOFILE), []
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 8, limits[1]))
    try:
        with pytest.raises(OSError, match="Too many"):
            while True:
                taken.append(os.open(os.devnull, os.O_RDONLY))
        for _ in range(spare):
            os.close(taken.pop())
        for attempt in (lambda: tk.load(doubler), lambda: warm):
            try:
                assert attempt()(x=[1.0])["y"] == 2
            except tk.errors.ResourceExhaustedError as problem:
                assert "ulimit" in str(problem)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        for descriptor in taken:
            os.close(descriptor)
    assert warm(x=[1.0])["y"] == 2


def test_with_no_home_folder_there_is_no_cache(doubler, tmp_path, monkeypatch, capsys):
    for name in ("HOME", "XDG_CACHE_HOME", "TENSORKILN_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: {}[uid])
    monkeypatch.chdir(tmp_path)
    assert tk.load(doubler)(x=[1.0])["y"] == 2
    assert os.listdir() == ["model"]
    assert main(["cache", "info"]) == 1 and "TENSORKILN_CACHE_DIR" in capsys.readouterr().err


def test_branches_nested_to_the_stated_limit_compile(tmp_path):
    with tf.Graph().as_default() as graph:
        value = tf.compat.v1.placeholder(tf.float32, [], name="x")
        is_positive, skipped = value > 0, []
        for _ in range(100):
            off, value = tf.raw_ops.Switch(data=value, pred=tf.identity(is_positive))
            is_positive = value > 0
            skipped.append(off)
        for off in reversed(skipped):
            value = tf.raw_ops.Merge(inputs=[off, value + 1])[0]
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    limit = sys.getrecursionlimit()
    assert tk.load(tmp_path / "graph.pb", require_native=True).run(value.name, {"x": 1}) == 101
    assert sys.getrecursionlimit() == limit
