import subprocess
import sys

import pytest
from s3_server import ACCESS_KEY, SECRET_KEY

from tensorkiln import errors
from tensorkiln.credentials import redact
from tensorkiln.storage.failures import reporting
from tensorkiln.storage.filesystems import filesystem_for
from tensorkiln.storage.urls import is_url


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://bucket/model@2/part-?.csv", "s3://bucket/model@2/part-?.csv"),
        ("https://host:8080/a@b", "https://host:8080/a@b"),
        ("http://[::1]:8080/a@b", "http://[::1]:8080/a@b"),
        ("https://me:pass@host/m.zip", "https://***@host/m.zip"),
        ("https://token@host/m.zip", "https://***@host/m.zip"),
        ("https://me@home.test:p@ss w'rd@host/m.zip", "https://***@host/m.zip"),
        ("s3://KEY:a/b+c?d#e@bucket/m", "s3://***@bucket/m"),
        ("s3://KEY:12/b@bucket/m", "s3://***@bucket/m"),
        ("https://host/m?sig=a%2Fb&tf-hub-format=compressed", "https://host/m?sig=***&tf-hub-format=compressed"),
        ("https://host/m?c2VjcmV0==", "https://host/m?***"),
        ("s3://b/m?endpoint_url=http://host:9000", "s3://b/m?endpoint_url=http://host:9000"),
        ("403, url='https://a:b@host/m?sig=c'; see gs://b/m.", "403, url='https://***@host/m?sig=***'; see gs://b/m."),
        ("/home/s3:/KEY:secret@bucket/m", "/home/s3:/***@bucket/m"),
        ("zip::https://me:pass@host/m?sig=a", "zip::https://***@host/m?sig=***"),
        ("https://proxy/https://me:pass@host/m", "https://proxy/https://***@host/m"),
        ("see 'ftp://me:a b@host/m', a@b", "see 'ftp://***@host/m', a@b"),
        ("file:///home/a:b@c/m", "file:///home/a:b@c/m"),
        ("no URL: a@b?c=d", "no URL: a@b?c=d"),
    ],
)
def test_credentials_are_hidden(text, shown):
    assert redact(text) == shown


def test_what_a_url_is():
    assert all(map(is_url, ["s3://b/m", "HTTPS://host", "file:///m"]))
    assert not any(map(is_url, ["model", "a:b", "./s3://b", None]))


def test_importing_is_cheap():
    script = "import sys; import tensorkiln.storage.origins; assert not {'fsspec', 'logging'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_unknown_scheme_is_named():
    with pytest.raises(errors.InvalidArgumentError, match=r"'s4://\*\*\*@b/m' cannot be opened: .* s4"):
        filesystem_for("s4://a:b@b/m")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(errors.NotFoundError, match=r"pip install 'tensorkiln\[remote\]'"):
        filesystem_for("s3://bucket/model")


def read(url):
    filesystem, path = filesystem_for(url)
    with reporting(url):
        return filesystem.cat_file(path)


def test_s3_takes_credentials_from_the_environment_or_the_url(s3, monkeypatch):
    url = f"{s3.bucket()}/file"
    s3.fs.pipe_file(url, b"content")
    assert read(url) == b"content"
    with pytest.raises(errors.NotFoundError, match="does not exist"):
        read(f"{url}2")
    for name in s3.environment:
        monkeypatch.setenv(name, "" if "KEY" in name else "http://127.0.0.1:0")
    url += f"?endpoint_url={s3.endpoint}"
    assert read(url.replace("//", f"//{ACCESS_KEY}:{SECRET_KEY}@", 1)) == b"content"
    for refused in (url, url.replace("//", f"//{ACCESS_KEY}:wrong-secret@", 1)):
        with pytest.raises(errors.PermissionDeniedError) as caught:
            read(refused)
        assert "wrong-secret" not in str(caught.value)
        assert caught.value.__context__ is caught.value.__cause__ is None
