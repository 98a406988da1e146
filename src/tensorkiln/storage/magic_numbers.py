"""Tells an archive from other files by its first bytes. A warm start asks, so this is apart from the unpacking."""

from __future__ import annotations

import os

ZIP = (b"PK\x03\x04", b"PK\x05\x06")
GZIP, BZIP2, XZ = b"\x1f\x8b", b"BZh", b"\xfd7zXZ\0"
TAR, TAR_OFFSET = (b"ustar\x0000", b"ustar  \0"), 257
HEAD_BYTES = 512


def head_of(path: str | os.PathLike[str]) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(HEAD_BYTES)


def is_archive(path: str | os.PathLike[str]) -> bool:
    head = head_of(path)
    return head.startswith((*ZIP, GZIP, BZIP2, XZ)) or head.startswith(TAR, TAR_OFFSET)
