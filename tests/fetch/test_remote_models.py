"""Models behind URLs."""

import base64
import logging
import shutil
import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from saved_models import dense_answer, dense_input, save_dense, save_graph, signature
from web_server import WebServer, silent_server

import tensorkiln as tk
from tensorkiln.cli import main

v1 = tf.compat.v1
DENSE_FILES = ["saved_model.pb", "variables/variables.data-00000-of-00001", "variables/variables.index"]


@pytest.fixture
def web(dense, tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORKILN_METADATA_SECONDS", "0")
    shutil.copytree(dense, tmp_path / "site/dense")
    shutil.make_archive(tmp_path / "site/dense", "gztar", dense)
    with WebServer(tmp_path / "site") as server:
        yield server


@pytest.fixture(scope="module")
def retrained(tmp_path_factory):
    return save_dense(tmp_path_factory.mktemp("retrained") / "model", seed=1)


@pytest.fixture(scope="module")
def vocabulary(tmp_path_factory):
    """A SavedModel with an asset whose name needs quoting."""
    folder = tmp_path_factory.mktemp("vocabulary")
    (words := folder / "my words #1.txt").write_text("a\nb\nc\n")

    def build():
        text = v1.placeholder(tf.string, [None])
        table = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1), -1)
        return {"serving_default": signature({"text": text}, {"id": table.lookup(text)})}

    return save_graph(folder / "model", build)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """A folder with a checkpoint in two shards, whose `y` is 5."""
    folder = tmp_path_factory.mktemp("checkpoint")
    with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as session:
        variables = []
        for index in range(2):
            with tf.device(f"/cpu:{index}"):
                variables.append(v1.Variable(2.0 + index))
        tf.add(*variables, name="y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver(sharded=True).save(session, str(folder / "model.ckpt-7"))
    assert len(list(folder.glob("*.data-*"))) == 2
    return folder


def check(url, seed=0):
    model = tk.load(url)
    np.testing.assert_allclose(model(dense_input(2))["y"], dense_answer(dense_input(2), seed), atol=1e-4)


def test_a_folder_that_is_not_listed_is_downloaded_once(web):
    for ending in ("", "/", ""):
        check(f"{web.url}/dense{ending}")
    assert web.downloads() == [f"/dense/{name}" for name in DENSE_FILES]
    check(Path(web.url, "dense/saved_model.pb"))


def test_a_hub_redirects_to_a_signed_archive(web):
    signed = "/dense.tar.gz?Signature=a%2Fb%3D%7E"
    web.redirects["/hub/dense/1?tf-hub-format=compressed"] = signed
    check(f"{web.url}/hub/dense/1?tf-hub-format=compressed")
    assert ("GET", signed, 200) in web.requests


def test_a_new_signature_means_no_new_download(web):
    for signature_ in ("a%2F", "b"):
        check(f"{web.url}/dense.tar.gz?X-Amz-Signature={signature_}")
    assert [path for method, path, _ in web.requests if method == "GET"] == ["/dense.tar.gz?X-Amz-Signature=a%2F"]


def test_assets_and_shards_are_found(web, vocabulary, checkpoint):
    shutil.copytree(vocabulary, web.folder / "my words")
    shutil.copytree(checkpoint, web.folder / "run")
    assert tk.load(f"{web.url}/my words")(["c", "z"])["id"].tolist() == [2, -1]
    (web.folder / "my words/assets/my words #1.txt").write_text("z\nc\n")
    assert tk.load(f"{web.url}/my words")(["c", "z"])["id"].tolist() == [1, 0]
    assert [tk.load(f"{web.url}/run/model.ckpt-7{ending}").run("y") for ending in (".meta", "")] == [5, 5]


def test_an_asset_outside_the_folder_is_not_asked_for(web, vocabulary):
    graph = shutil.copytree(vocabulary, web.folder / "words") / "saved_model.pb"
    graph.write_bytes(graph.read_bytes().replace(b"my words #1.txt", b"../../other.txt"))
    with pytest.raises(tk.errors.InvalidArgumentError, match="outside its folder"):
        tk.load(f"{web.url}/words")
    assert not any("other" in path for _, path, _ in web.requests)


def test_metadata_is_believed_for_a_while_and_then_a_change_is_fetched(web, retrained, monkeypatch):
    monkeypatch.setenv("TENSORKILN_METADATA_SECONDS", "1000")
    earlier = tk.load(f"{web.url}/dense")
    shutil.copytree(retrained, web.folder / "dense", dirs_exist_ok=True)
    web.requests.clear()
    check(f"{web.url}/dense")
    assert not web.requests
    monkeypatch.setenv("TENSORKILN_METADATA_SECONDS", "0")
    check(f"{web.url}/dense", seed=1)
    np.testing.assert_allclose(earlier(dense_input(3))["y"], dense_answer(dense_input(3)), atol=1e-4)


def test_a_model_that_changes_or_breaks_off_under_way_is_fetched_again(web, retrained):
    def replace(path):
        if path.suffix == ".index":
            shutil.copytree(retrained, web.folder / "dense", dirs_exist_ok=True)

    web.after_download, web.cuts = replace, 1
    check(f"{web.url}/dense", seed=1)


def test_a_half_uploaded_model_is_not_held_against_it(web):
    shard = web.folder / "dense" / DENSE_FILES[1]
    shard.rename(web.folder / "later")
    with pytest.raises(tk.errors.NotFoundError, match=shard.name):
        tk.load(f"{web.url}/dense")
    (web.folder / "later").rename(shard)
    check(f"{web.url}/dense")


def test_processes_that_start_together_download_once(web):
    command = [sys.executable, "-c", "import sys, tensorkiln as tk; tk.load(sys.argv[1])", f"{web.url}/dense.tar.gz"]
    processes = [subprocess.Popen(command, stderr=subprocess.PIPE) for _ in range(2)]
    assert [(each.communicate()[1], each.returncode) for each in processes] == [(b"", 0)] * 2
    assert web.downloads() == ["/dense.tar.gz"]


def test_a_held_copy_serves_with_one_warning_while_the_store_is_down(web, caplog):
    check(url := f"{web.url}/dense")
    web.status = 503
    check(url)
    check(url)
    assert len(caplog.records) == 1 and "HTTP 503" in caplog.text
    for web.status, error in [(403, tk.errors.PermissionDeniedError), (404, FileNotFoundError)]:
        with pytest.raises(error):
            tk.load(url)


@pytest.mark.parametrize("url", ["{}/model", "s3://bucket/model?endpoint_url={}", "gs://bucket/model"])
def test_a_silent_store_is_given_up(url, monkeypatch):
    monkeypatch.setenv("TENSORKILN_STORE_SECONDS", "0.2")
    with silent_server() as server, pytest.raises(tk.errors.UnavailableError, match="did not answer in time"):
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server)
        tk.load(url.format(server))


def test_credentials_reach_the_server_and_nothing_else(web, caplog, capsys, cache_folder):
    caplog.set_level(logging.DEBUG)
    web.login = "Basic " + base64.b64encode(b"me:hush/1").decode()
    site, shown = web.url.replace("//", "//me:hush%2F1@"), []
    check(url := f"{site}/dense?token=hush")
    (web.folder / "page").write_text("<!DOCTYPE html>")
    for web.status, name, message in [
        (None, "absent", "does not exist"),
        (None, "page", "a web page"),
        (403, "other", "denied"),
        (500, "other", "HTTP 500"),
    ]:
        with pytest.raises(tk.errors.Error, match=message) as caught:
            tk.load(url.replace("dense", name))
        shown += [*traceback.format_exception(caught.value), repr(caught.value.__context__)]
    assert [main(["cache", "list"]), main(["inspect", url])] == [0, 0]
    shown += [path.read_text("latin-1") for path in cache_folder.rglob("*") if path.is_file()]
    assert "hush" not in "".join([*shown, caplog.text, *capsys.readouterr()])


def test_a_download_is_limited_too(web, monkeypatch):
    monkeypatch.setenv("TENSORKILN_UNPACK_SIZE", "50K")
    with pytest.raises(tk.errors.ResourceExhaustedError, match="TENSORKILN_UNPACK_SIZE"):
        tk.load(f"{web.url}/dense")
    assert f"/dense/{DENSE_FILES[1]}" not in web.downloads()


def test_s3(s3, dense, retrained, vocabulary, checkpoint, tmp_path, monkeypatch, cache_folder):
    monkeypatch.setenv("TENSORKILN_METADATA_SECONDS", "0")
    bucket = s3.bucket()
    for folder, name in [(dense, "dense/1"), (vocabulary, "words"), (checkpoint, "run")]:
        s3.fs.put(f"{folder}/", f"{bucket}/{name}/", recursive=True)
    s3.fs.put_file(shutil.make_archive(tmp_path / "dense", "zip", dense), f"{bucket}/dense.zip")
    check(f"{bucket}/dense.zip")
    check(f"{bucket}/dense/1/")
    assert tk.load(f"{bucket}/words")(["c"])["id"].tolist() == [2]
    assert tk.load(f"{bucket}/run/model.ckpt-7.meta").run("y") == 5

    copies = {path: path.stat().st_mtime_ns for path in cache_folder.rglob("saved_model.pb")}
    check(f"{bucket}/dense/1")
    assert copies == {path: path.stat().st_mtime_ns for path in cache_folder.rglob("saved_model.pb")}
    s3.fs.put(f"{retrained}/", f"{bucket}/dense/1/", recursive=True)
    check(f"{bucket}/dense/1", seed=1)

    for url, message in [(f"{bucket}/dense", "'1/saved_model.pb'"), (f"{bucket}/x", "exist"), (f"{bucket}x", "exist")]:
        with pytest.raises(FileNotFoundError, match=message):
            tk.load(url)
