"""Results at paths and URLs, and inputs from URLs."""

import json
import os
import stat
from pathlib import Path

import numpy as np
import pytest
from s3_server import ACCESS_KEY, SECRET_KEY
from saved_models import dense_answer, dense_input
from web_server import WebServer

import tensorkiln as tk
from tensorkiln.cache.shared_store import SharedStore
from tensorkiln.cli import main
from tensorkiln.storage.destinations import Destination, FolderKind, outputs_at, write_outputs
from tensorkiln.storage.filesystems import filesystem_for

KIND = FolderKind("bundle", ("mark",))
OLD, NEW = {"mark": b"1", "a/data": b"1", "stale": b"1"}, {"mark": b"2", "a/data": b"2", "z": b"2"}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(address, files, overwrite=False):
    with Destination.of(address, overwrite).folder(KIND) as folder:
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)


def held(url):
    store, root = filesystem_for(url)
    return {path[len(root) + 1 :]: store.cat_file(path) for path in store.find(root)}


def test_every_command_writes_to_s3(s3, dense, monkeypatch):
    bucket, x = s3.bucket(), dense_input(2)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the URL has the right one")
    at = (bucket.replace("//", f"//{ACCESS_KEY}:{SECRET_KEY}@") + "/{}?region=us-east-1").format
    with s3.fs.open(f"{bucket}/x.npy", "wb") as file:
        np.save(file, x)
    s3.fs.pipe_file(f"{bucket}/config.json", b'{"overrides": []}')

    tk.save(tk.load(dense), at("saved"))
    report = tk.quantize(at("saved"), at("int8"), config=at("config.json"))
    assert report.path == bucket.replace("//", "//***@") + "/int8?region=us-east-1"
    assert report.size_after == s3.fs.du(f"{bucket}/int8")
    for command in (
        ["export", "--to", "graphdef", "--output", at("graph.pbtxt")],
        ["compile", "--cpp-class", "M", "--shape", "x=1,160", "--target-cpu", "native", "--output-prefix", at("c/m")],
        ["run", "--input", f"x={at('x.npy')}", "--output", at("y.npz")],
        ["profile", "--input", at("x.npy"), "--seconds", "0.01", "--trace", at("trace.json")],
    ):
        assert main([command[0], at("saved"), *command[1:]]) == 0
    files = held(at(""))
    assert files["graph.pbtxt"].startswith(b"node {") and json.loads(files["trace.json"])["traceEvents"]
    assert files["c/m.o"].startswith(b"\x7fELF") and b"class M" in files["c/m.h"]
    with s3.fs.open(f"{bucket}/y.npz") as file:
        np.testing.assert_allclose(np.load(file)["y"], dense_answer(x), atol=1e-4)
    assert not os.listdir() and not any(".tensorkiln" in name for name in files)
    with pytest.raises(tk.errors.InvalidArgumentError, match="would change the source"):
        tk.quantize(at("saved/saved_model.pb"), at("saved"), overwrite=True)


@pytest.fixture(params=["s3", "memory"])
def root(request):
    """A folder in an object store, or in a store that has folders."""
    return request.getfixturevalue("s3").bucket() if request.param == "s3" else f"memory://{os.urandom(4).hex()}"


def test_only_what_was_asked_for_is_replaced(root):
    write(f"{root}/m", OLD)
    write(f"{root}/m2", OLD)
    with pytest.raises(tk.errors.AlreadyExistsError, match="--overwrite"):
        write(f"{root}/m", NEW)
    for name, message in [("m/a", "holds files but no bundle"), ("m/mark", "not a folder")]:
        with pytest.raises(tk.errors.AlreadyExistsError, match=message):
            write(f"{root}/{name}", NEW, overwrite=True)
    write(f"{root}/m/", NEW, overwrite=True)
    assert (held(f"{root}/m"), held(f"{root}/m2")) == (NEW, OLD)


@pytest.mark.parametrize("before", [{}, OLD])
@pytest.mark.parametrize("stays_down", [False, True])
def test_a_failure_at_any_step_leaves_no_mixture_and_loses_nothing(before, stays_down, monkeypatch):
    """The store is in memory, and is taken for an object store. The other tests here write to a real one."""
    bucket = f"memory://{os.urandom(4).hex()}"
    store, steps = filesystem_for(bucket)[0], {"left": -1}

    def failing(method):
        def call(*arguments, **options):
            steps["left"] -= 1
            if steps["left"] == 0:
                steps["left"] = 1 if stays_down else -1
                raise ConnectionResetError
            return method(*arguments, **options)

        return call

    monkeypatch.setattr(store, "async_impl", True)
    for name in ("put_file", "cp_file", "rm_file"):
        monkeypatch.setattr(store, name, failing(getattr(store, name)))
    for step in range(1, 12 if before else 4):
        url, steps["left"] = f"{bucket}/{step}", -1
        store.pipe({f"{url}/{name}": content for name, content in before.items()})
        steps["left"] = step
        with pytest.raises(tk.errors.UnavailableError) as caught:
            write(url, NEW, overwrite=True)
        steps["left"], files = -1, held(url)
        if not stays_down:
            assert files == before
        elif "mark" in files:
            assert {name: files[name] for name in files if name[0] != "."} == before
        elif before:
            assert held(str(caught.value).split("'")[3]) == before
        if stays_down and step in (2, 10):
            write(url, NEW, overwrite=True)
            assert held(url) == NEW


def test_files_that_belong_together_appear_together(s3):
    bucket = s3.bucket()
    with pytest.raises(tk.errors.NotFoundError, match="its bucket does not exist"):
        write_outputs({place: [b"1"] for place in outputs_at(["local", f"{bucket}-absent/a"])})
    assert not os.listdir()
    s3.fs.pipe({f"{bucket}/a": b"0", f"{bucket}/other": b"0"})
    write_outputs({place: [b"1"] for place in outputs_at([f"{bucket}/a", f"{bucket}/b"])})
    assert held(bucket) == {"a": b"1", "b": b"1", "other": b"0"}


def test_what_is_replaced_passes_on_its_permissions(dense):
    model = tk.load(dense)
    tk.save(model, "saved")
    Path("y.npz").touch()
    Path("link.npz").symlink_to("y.npz")
    modes = {"saved": 0o750, "saved/saved_model.pb": 0o400, "y.npz": 0o660}
    for name, mode in modes.items():
        os.chmod(name, mode)
    tk.save(model, "saved", overwrite=True)
    assert main(["run", "saved", "--random", "--output", "link.npz"]) == 0
    assert {name: stat.S_IMODE(os.stat(name).st_mode) for name in modes} == modes
    assert "y" in np.load("y.npz") and sorted(os.listdir()) == ["link.npz", "saved", "y.npz"]


def test_a_draft_is_private_and_a_failure_leaves_the_old_file():
    Path("result").write_text("old")
    with pytest.raises(ZeroDivisionError), Destination.of("result", overwrite=True).file() as draft:
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
        draft.write_text(str(1 / 0))
    assert os.listdir() == ["result"] and Path("result").read_text() == "old"


def test_a_url_never_becomes_a_local_folder_or_shows_its_password(dense, tmp_path, capsys):
    model = tk.load(dense)
    with WebServer(tmp_path) as server:
        web = server.url.replace("//", f"//me:hush={'hush' * 20}@")
        for url in (f"{web}/x", f"simplecache::{web}/x", web.replace("http", "htp") + "/x", f"{server.url}/x?sig=hush"):
            for call in (
                lambda url: tk.save(model, url),
                lambda url: tk.save(model, Path(url)),
                lambda url: tk.load(Path("folder", url)),
                lambda url: tk.quantize(model, "out", url),
                lambda url: tk.quantize(model, "out", config=url),
                lambda url: tk.compile_aot(dense, "M", url),
                lambda url: model.signatures[url],
            ):
                with pytest.raises(tk.errors.Error) as caught:
                    call(url)
                assert "hush" not in repr(caught.value)
            for option, value in [("--input", url), ("--input", f"x={url}"), ("--output", url), ("--threads", url)]:
                assert main(["run", str(dense), option, value]) != 0
    assert "hush" not in "".join(capsys.readouterr()) and not os.listdir()


def test_a_cache_is_not_made_in_a_folder_named_like_a_url(dense, monkeypatch):
    with pytest.raises(tk.errors.InvalidArgumentError, match="a chain of URLs"):
        SharedStore("simplecache::s3://key:secret@bucket")
    monkeypatch.setenv("TENSORKILN_CACHE_DIR", "s3://bucket/cache")
    with pytest.raises(tk.errors.InvalidArgumentError, match="give a local folder"):
        tk.load(dense)
    assert not os.listdir()


def test_an_input_at_a_signed_url_is_named_in_errors(dense, tmp_path, capsys):
    Path("x.json").write_text("[1,")
    with WebServer(tmp_path) as server:
        assert main(["run", str(dense), "--input", f"{server.url}/x.json?sig=hush"]) == 1
    assert f"'{server.url}/x.json?sig=***' is not valid JSON" in capsys.readouterr().err
