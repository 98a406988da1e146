"""Stores that fail for a while, and files that change. These tests need no TensorFlow."""

import collections
import email.utils
import gzip
import io
import json
import pickle
import tarfile
import time

import pytest
from web_server import scripted_server

import tensorkiln as tk
from tensorkiln.fetch.local import local_files
from tensorkiln.storage.destinations import outputs_at, write_outputs
from tensorkiln.storage.failures import StoreFailure, reporting
from tensorkiln.storage.filesystems import filesystem_for
from tensorkiln.storage.origins import Origin
from tensorkiln.storage.pinned import PinnedFile
from tensorkiln.storage.retries import Attempts

OLD_DATE = "Thu, 01 Jan 2015 00:00:00 GMT"
TAGGED = {"ETag": '"1"', "Last-Modified": OLD_DATE}
S3 = "s3://key:secret@bucket/file?endpoint_url={}"
CONTENT = bytes(range(256)) * 400


@pytest.fixture(autouse=True)
def nothing_is_believed(monkeypatch):
    monkeypatch.setenv("TENSORKILN_METADATA_SECONDS", "0")


def graph(number):
    value = f"tensor {{ dtype: DT_INT32 int_val: {number} }}"
    attrs = f'attr {{ key: "dtype" value {{ type: DT_INT32 }} }} attr {{ key: "value" value {{ {value} }} }}'
    return f'node {{ name: "y" op: "Const" {attrs} }}'.encode()


def archive(number):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        member = tarfile.TarInfo("graph.pbtxt")
        member.size = len(graph(number))
        tar.addfile(member, io.BytesIO(graph(number)))
    return packed.getvalue()


def answer_of(url):
    return tk.load(url).run("y")


def pinned(url):
    store, path = filesystem_for(url)
    with reporting(url):
        return PinnedFile(url, store.info(path))


@pytest.mark.parametrize("url", ["{}/file", S3])
def test_every_request_outlasts_transient_failures(url):
    statuses = collections.deque([429, 500, 503, 200])

    def answer(_):
        statuses.rotate(-1)
        return (200, TAGGED, archive(2)) if statuses[-1] == 200 else (statuses[-1], {}, b"")

    with scripted_server(answer) as server:
        assert answer_of(url.format(server)) == 2
        with pinned(url.format(server)).open(seeks=True) as file:
            assert file.read(1000) == archive(2)[:1000]


def test_an_upload_and_cloud_storage_are_retried(monkeypatch):
    tried = collections.Counter()

    def answer(request):
        tried[request.command] += 1
        if tried[request.command] == 1:
            return 503, {"Retry-After": "0"}, b""
        return 200, TAGGED, CONTENT if request.command == "GET" else b""

    with scripted_server(answer) as server:
        write_outputs({place: [b"1"] for place in outputs_at([S3.format(server)])})
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server)
        assert filesystem_for("gs://bucket")[0].call("GET", f"{server}/file")[1] == CONTENT
    assert (tried["PUT"], tried["GET"]) == (2, 2)


@pytest.mark.parametrize("url", ["{}/file", S3, "gs://bucket/file"])
@pytest.mark.parametrize(("headers", "most"), [({}, 6), ({"Retry-After": "3600"}, 1)])
def test_retries_end(url, headers, most, monkeypatch):
    requests = collections.Counter()

    def answer(request):
        requests[request.command, request.path] += 1
        return 503, headers, b""

    with scripted_server(answer) as server, pytest.raises(tk.errors.UnavailableError, match="HTTP 503"):
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server)
        tk.load(url.format(server))
    assert max(requests.values()) == most


def test_retry_after_sets_the_pause():
    assert Attempts().after_refusal(429, {"Retry-After": "7"}) == 7
    assert Attempts().after_refusal(503, {"Date": OLD_DATE, "Retry-After": OLD_DATE.replace(":00 ", ":09 ")}) == 9
    assert Attempts().after_refusal(503, {"Retry-After": "soon"}) < 1
    with pytest.raises(StoreFailure, match="a pause of 31 s"):
        Attempts().after_refusal(503, {"Retry-After": "31"})


@pytest.mark.parametrize("url", ["{}/file", S3])
def test_a_pause_that_the_store_asks_for_is_not_silence(url, monkeypatch):
    monkeypatch.setenv("TENSORKILN_STORE_SECONDS", "1")
    times = []

    def answer(_):
        times.append(time.monotonic())
        return (429, {"Retry-After": "1.1"}, b"") if len(times) == 1 else (200, TAGGED, archive(2))

    with scripted_server(answer) as server:
        assert answer_of(url.format(server)) == 2
    assert times[1] - times[0] >= 1.1


@pytest.mark.parametrize("headers", [{}, {"Last-Modified": email.utils.formatdate(2**32, usegmt=True)}])
def test_without_a_sound_validator_a_model_is_fetched_again(headers, cache_folder, monkeypatch):
    held, downloads = [2], []

    def answer(request):
        downloads.extend([request.path] if request.command == "GET" else [])
        return (200, headers, archive(held[0])) if held[0] else (503, {}, b"")

    with scripted_server(answer) as server:
        for held[0], expected in [(2, 2), (3, 3), (2, 2), (None, 2)]:
            assert answer_of(f"{server}/m.tar") == expected
        assert len(list(cache_folder.rglob("about.json"))) <= 2
        monkeypatch.setenv("TENSORKILN_METADATA_SECONDS", "1000")
        held[0], downloads[:] = 4, []
        assert [answer_of(f"{server}/m.tar"), answer_of(f"{server}/m.tar"), len(downloads)] == [4, 4, 1]


def test_a_folder_without_validators_is_taken_when_two_downloads_agree():
    versions = collections.deque([b"1", b"2", b"2"])

    def answer(request):
        if request.path == "/m.meta":
            return 200, {}, b"graph_def { %s }" % graph(2)
        if request.path == "/m.index":
            return 200, {}, versions.popleft() if request.command == "GET" else b"?"
        return 404, {}, b""

    with scripted_server(answer) as server:
        assert local_files(Origin.of(f"{server}/m.meta")).graph.with_suffix(".index").read_bytes() == b"2"
    assert not versions


@pytest.mark.parametrize("target", ["/v{}/m.tar?token={}", "/get?version={}&X-Amz-Signature={}"])
def test_a_redirect_that_moves_is_a_change_and_a_new_signature_is_not(target):
    latest, downloads = [2], []

    def answer(request):
        if request.path == "/latest":
            return 302, {"Location": target.format(latest[0], time.monotonic())}, b""
        downloads.extend([request.path] if request.command == "GET" else [])
        return 200, TAGGED, archive(latest[0])

    with scripted_server(answer) as server:
        for latest[0] in (2, 2, 3, 3):
            assert answer_of(f"{server}/latest") == latest[0]
    assert len(downloads) == 2


def test_a_download_keeps_the_first_format(cache_folder):
    with scripted_server(lambda _: (200, TAGGED, archive(2))) as server:
        answer_of(f"{server}/m.tar")
    (about,) = cache_folder.rglob("about.json")
    versions = {"m.tar": '10240 "1"'}
    expected = {"format": 1, "origin": f"{server}/m.tar", "graph": "files/graph.pbtxt", "versions": versions}
    assert json.loads(about.read_bytes()) == expected


@pytest.mark.parametrize(("url", "validator"), [("{}/file", "ETag"), ("{}/file", "Last-Modified"), (S3, "ETag")])
def test_a_file_that_is_replaced_is_not_read_on(url, validator):
    headers = dict(TAGGED) if validator == "ETag" else {validator: OLD_DATE}

    def answer(request):
        is_refused = url == S3 and request.headers.get("If-Match", headers["ETag"]) != headers["ETag"]
        message = b"<Message>At least one of the pre-conditions you specified did not hold</Message>"
        refusal = 412, {}, b"<Error><Code>PreconditionFailed</Code>%s</Error>" % message
        return refusal if is_refused else (200, headers, CONTENT)

    with scripted_server(answer) as server, (file := pinned(url.format(server))).open(seeks=True) as opened:
        opened.seek(-300, io.SEEK_END)
        assert opened.read(100) == CONTENT[-300:-200]
        headers[validator] = headers[validator].replace("1", "2")
        for read in (lambda: opened.read(100), lambda: file.open(seeks=False).read(100)):
            with pytest.raises(tk.errors.FailedPreconditionError, match="changed while it was being read"):
                read()


def test_other_stores_are_asked_after_each_read():
    store, path = filesystem_for(url := "memory://changing/file")
    store.pipe_file(path, CONTENT)
    with pinned(url).open(seeks=True) as file:
        assert file.read(5) == CONTENT[:5]
        store.pipe_file(path, CONTENT[::-1])
        with pytest.raises(tk.errors.FailedPreconditionError, match="changed"):
            file.read(5)


def test_a_file_without_validators_or_behind_a_redirect_is_read_in_its_first_version():
    contents, latest = [CONTENT, CONTENT[::-1]], [0]

    def answer(request):
        if request.path == "/latest":
            return 302, {"Location": f"/{latest[0]}"}, b""
        return (
            (200, {}, contents[latest[0]]) if request.path == "/bare" else (200, TAGGED, contents[int(request.path[1])])
        )

    with scripted_server(answer) as server:
        bare, redirected = pinned(f"{server}/bare"), pinned(f"{server}/latest")
        latest[0] = 1
        for file in (bare, redirected):
            with file.open(seeks=True) as opened:
                assert opened.read() == CONTENT
        with pytest.raises(tk.errors.FailedPreconditionError, match="changed"):
            pickle.loads(pickle.dumps(bare)).open(seeks=False)


@pytest.mark.parametrize("serves_ranges", [True, False])
@pytest.mark.parametrize("is_encoded", [True, False])
def test_a_transfer_that_breaks_off_is_taken_up_again(serves_ranges, is_encoded):
    cuts = [{"Cut": 300}, {"Cut": 500}]
    headers, body = ({"Content-Encoding": "gzip"}, gzip.compress(CONTENT)) if is_encoded else ({}, CONTENT)

    def answer(_):
        return 200, TAGGED | headers | (cuts.pop() if cuts and file else {}), body

    file = None
    with scripted_server(answer, serves_ranges) as server:
        file = pinned(f"{server}/file")
        with file.open(seeks=False) as opened:
            assert opened.read(len(CONTENT) + 1) == CONTENT and not cuts
        with file.open(seeks=True) as opened:
            opened.seek(1000)
            assert opened.read(7) == CONTENT[1000:1007]
