"""Single files in a store: whether they exist, which version they are, and their bytes."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorkiln import errors
from tensorkiln.storage.allowance import Allowance
from tensorkiln.storage.failures import reporting
from tensorkiln.storage.filesystems import locate
from tensorkiln.storage.requests import gather
from tensorkiln.storage.settings import patience

# What stores call the things that change with a file's content, the most telling first.
_VALIDATORS = ("ETag", "etag", "Content-MD5", "Digest", "Last-Modified", "LastModified", "mtime", "created")
_PAUSES = (0.2, 1.0)  # between the attempts at a download


class RemoteFile(NamedTuple):
    url: str
    size: int | None
    version: str
    media_type: str


def look_up(urls: Sequence[str], shown: str) -> list[RemoteFile | errors.Error]:
    """Each file, or the refusal: a store may deny what it does not have. `shown` is the URL that failures name."""

    def one(url: str) -> RemoteFile | errors.Error:
        filesystem, path = places[url]
        try:
            with reporting(shown):
                info = filesystem.info(path)
                if info["type"] != "file":
                    raise FileNotFoundError
        except (errors.NotFoundError, errors.PermissionDeniedError) as refusal:
            return refusal
        validator = next((info[name] for name in _VALIDATORS if info.get(name)), "")
        return RemoteFile(url, info["size"], f"{info['size']} {validator}", info.get("mimetype", ""))

    places = {url: locate(url) for url in urls}
    with reporting(shown):
        return gather(one, urls, patience())


def names_under(url: str, levels: int | None = None) -> list[str]:
    """The files in a folder and its subfolders, if the store can and will list them."""
    filesystem, path = locate(url)
    if "http" not in filesystem.protocol:
        with contextlib.suppress(errors.NotFoundError, errors.PermissionDeniedError), reporting(url):
            (found,) = gather(lambda folder: filesystem.find(folder, maxdepth=levels), [path], patience())
            return [name[len(path) + 1 :] for name in found if name.startswith(f"{path}/") and name[-1] != "/"]
    return []


def download(file: RemoteFile, name: str, allowance: Allowance) -> None:
    from fsspec.callbacks import Callback

    heard = time.monotonic()

    def check(size: int | None, received: int, **_: Any) -> None:
        nonlocal heard
        heard = time.monotonic()
        allowance.check(received)  # a server need not state the size, or keep to it

    allowance.check(file.size or 0)
    (filesystem, path), target = locate(file.url), allowance.path(name)
    target.parent.mkdir(parents=True, exist_ok=True)
    for pause in (*_PAUSES, None):
        try:
            with reporting(file.url):
                filesystem.get_file(path, str(target), callback=Callback(hooks={"limit": check}))
            break
        except errors.UnavailableError:
            if pause is None or time.monotonic() - heard >= patience():
                raise
            time.sleep(pause)
            heard = time.monotonic()
    allowance.spend(target.stat().st_size)
