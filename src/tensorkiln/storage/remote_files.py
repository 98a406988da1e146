"""Single files in a store: whether they exist, which version they are, and their bytes."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import xxhash

from tensorkiln import errors
from tensorkiln.storage.allowance import Allowance
from tensorkiln.storage.failures import reporting
from tensorkiln.storage.filesystems import locate
from tensorkiln.storage.requests import gather
from tensorkiln.storage.urls import Url
from tensorkiln.system.settings import patience

# What stores call the things that change with a file's content, the most telling first.
_VALIDATORS = ("ETag", "etag", "Content-MD5", "Digest", "Last-Modified", "LastModified", "mtime", "created")
# Parameters that a redirect makes anew for each request, besides those of the signatures that `Url` knows.
_PASSING = r"(?i)[^=]*(token|sig|jwt|auth|expir|nonce|credential)[^=]*=.*"


class RemoteFile(NamedTuple):
    """`version` changes with the content only if `has_validator`: otherwise it is little more than the size.

    `target` stands for the place that a redirect led to. Two files there may well have equal validators.
    """

    url: str
    size: int | None
    version: str
    media_type: str
    has_validator: bool
    target: str

    @classmethod
    def of(cls, url: str, info: Mapping[str, Any]) -> RemoteFile:
        validator = next((info[name] for name in _VALIDATORS if info.get(name)), "")
        has_validator = bool(validator) and not info.get("is_recent")
        target = _digest_of_place(Url.parse(info["target"])) if "target" in info else ""
        return cls(url, info["size"], f"{info['size']} {validator}", info.get("mimetype", ""), has_validator, target)


def _digest_of_place(url: Url) -> str:
    """A digest, since it is stored and the query may hold a secret."""
    lasting = [each for each in url.unsigned().query.split("&") if not re.fullmatch(_PASSING, each)]
    return xxhash.xxh3_64_hexdigest(f"{url.place}?{'&'.join(lasting)}".encode())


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
        return RemoteFile.of(url, info)

    places = {url: locate(url) for url in urls}
    with reporting(shown):
        return gather(one, urls, patience())


def names_under(url: str, levels: int | None = None) -> list[str]:
    """The files in a folder and its subfolders, if the store can and will list them."""
    filesystem, path = locate(url)
    if not Url.parse(url).is_web:
        with contextlib.suppress(errors.NotFoundError, errors.PermissionDeniedError), reporting(url):
            (found,) = gather(lambda folder: filesystem.find(folder, maxdepth=levels), [path], patience())
            return [name[len(path) + 1 :] for name in found if name.startswith(f"{path}/") and name[-1] != "/"]
    return []


def download(file: RemoteFile, name: str, allowance: Allowance) -> None:
    """The libraries repeat a request that gets no answer. An answer that breaks off is asked for again here."""
    from fsspec.callbacks import Callback

    from tensorkiln.storage.retries import Attempts

    attempts: Attempts | None = None  # their time starts at the first break, as a download may be long
    has_begun = False

    def check(size: int | None, received: int, **_: Any) -> None:
        nonlocal has_begun
        has_begun = True
        allowance.check(received)  # a server need not state the size, or keep to it

    allowance.check(file.size or 0)
    (filesystem, path), target = locate(file.url), allowance.path(name)
    target.parent.mkdir(parents=True, exist_ok=True)
    while True:
        has_begun = False
        try:
            with reporting(file.url):
                filesystem.get_file(path, str(target), callback=Callback(hooks={"limit": check}))
            break
        except errors.UnavailableError:
            attempts = attempts or Attempts()
            if not has_begun or (pause := attempts.after_break()) is None:
                raise
            time.sleep(pause)
    allowance.spend(target.stat().st_size)
