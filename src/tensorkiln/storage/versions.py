"""Which version of a file a store holds, from what the store says about it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import xxhash

from tensorkiln.storage.urls import Url

FileInfo: TypeAlias = Mapping[str, Any]  # fsspec's answer to `info`, whose keys differ from store to store

# What stores call the things that change with a file's content, the most telling first.
_VALIDATORS = ("ETag", "etag", "Content-MD5", "Digest", "Last-Modified", "LastModified", "mtime", "created")
# Parameters that a redirect makes anew for each request, besides those of the signatures that `Url` knows.
_PASSING = r"(?i)[^=]*(token|sig|jwt|auth|expir|nonce|credential)[^=]*=.*"


class RemoteFile(NamedTuple):
    """A file in a store.

    `version` follows the content only if `has_validator`; otherwise it is little more than the size. `target` stands
    for the place that a redirect led to, since files at two such places may well have equal validators.
    """

    url: str
    size: int | None
    version: str
    media_type: str
    has_validator: bool
    target: str

    @classmethod
    def of(cls, url: str, info: FileInfo) -> RemoteFile:
        validator = next((info[name] for name in _VALIDATORS if info.get(name)), "")
        has_validator = bool(validator) and not info.get("is_recent")
        target = _digest_of_place(Url.parse(info["target"])) if "target" in info else ""
        return cls(url, info["size"], f"{info['size']} {validator}", info.get("mimetype", ""), has_validator, target)


def _digest_of_place(url: Url) -> str:
    """Names a redirect's target without what changes in each request. It is stored, so it must show no secret."""
    lasting = [each for each in url.unsigned().query.split("&") if not re.fullmatch(_PASSING, each)]
    return xxhash.xxh3_64_hexdigest(f"{url.place}?{'&'.join(lasting)}".encode())
