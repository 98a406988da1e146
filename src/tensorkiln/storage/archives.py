"""Zip and tar archives, and single compressed files, known by their content. Only plain files come out of them."""

from __future__ import annotations

import bz2
import errno
import gzip
import io
import lzma
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from tensorkiln import errors
from tensorkiln.storage.allowance import Allowance
from tensorkiln.storage.links import Links
from tensorkiln.storage.magic_numbers import BZIP2, GZIP, HEAD_BYTES, TAR, TAR_OFFSET, XZ, ZIP, head_of

_DECOMPRESSORS: dict[bytes, Callable[[Path], io.BufferedIOBase]] = {
    GZIP: gzip.GzipFile,
    BZIP2: bz2.BZ2File,
    XZ: lzma.LZMAFile,
}
_MOST_HEADER_BYTES = 1 << 20  # of one member of a tar file
_LONGEST_LINK = 4096

_Member = tuple[str, IO[bytes] | str]  # a name, with the content or with what it is a link to
_CAUSED_BY_CONTENT = (errno.EINVAL, errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG)  # offsets, names


def unpack(archive: Path, allowance: Allowance) -> Links:
    """Write an archive's files into the allowance's folder, without the litter that macOS adds. Returns its links."""
    members = _zip_members if head_of(archive).startswith(ZIP) else _tar_members
    links = Links(allowance)
    try:
        if members is _tar_members and (name := _name_of_single_file(archive, allowance.shown)):
            _decompress(archive, allowance.path(name), allowance)
            return links
        for name, content in members(archive, allowance):
            path = allowance.path(name)
            if "__MACOSX" in path.relative_to(allowance.folder).parts or path.name.startswith("._"):
                continue
            if isinstance(content, str):
                links.add(path, content)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
    except (NotImplementedError, RuntimeError) as problem:  # a password, or a compression that Python lacks
        reason = "it is encrypted" if "encrypted" in str(problem) else str(problem)
        raise errors.UnimplementedError(f"'{allowance.shown}' cannot be unpacked: {reason}") from None
    except (EOFError, OSError, ValueError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as problem:
        if getattr(problem, "errno", None) not in (None, *_CAUSED_BY_CONTENT):
            raise
        reason = getattr(problem, "strerror", None) or str(problem)
        raise errors.DataLossError(
            f"'{allowance.shown}' is truncated, corrupt, or no zip or tar archive ({reason}); download it again"
        ) from None
    return links


def _opened(archive: Path) -> io.BufferedIOBase:
    """The archive's content, with any compression undone."""
    head = head_of(archive)
    decompress = next((each for magic, each in _DECOMPRESSORS.items() if head.startswith(magic)), None)
    return decompress(archive) if decompress else archive.open("rb")


def _name_of_single_file(archive: Path, shown: str) -> str | None:
    """The name of what was compressed, unless that is a tar file by its content or by its name."""
    name = re.sub(r"\.(gz|gzip|bz2|xz)$", "", re.sub(r"\?.*", "", shown.rstrip("/")).rpartition("/")[2], flags=re.I)
    with _opened(archive) as stream:
        start = stream.read(HEAD_BYTES)
    # The oldest tar files have no magic number, but start with a name padded to 100 bytes, and an octal mode.
    is_tar = start.startswith(TAR, TAR_OFFSET) or re.match(rb"\0[ 0-7]{6}", start[99:]) or not any(start)
    return None if is_tar or name.lower().endswith((".tar", ".tgz")) else name.strip(".") or "file"


def _decompress(archive: Path, path: Path, allowance: Allowance) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with _opened(archive) as stream, path.open("wb") as file:
        while chunk := stream.read(1 << 20):
            allowance.check(file.tell() + len(chunk))
            file.write(chunk)


def _zip_members(archive: Path, allowance: Allowance) -> Iterator[_Member]:
    with zipfile.ZipFile(archive) as opened:
        # The whole table is checked before a byte is written. A member yields no more than its stated size.
        for member in opened.infolist():
            allowance.spend(member.file_size)
            allowance.path(member.filename)
            if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                raise _irregular(allowance, member.filename)
        for member in opened.infolist():
            if not member.filename.endswith(("/", "\\")):
                with opened.open(member) as content:
                    is_link = stat.S_ISLNK(member.external_attr >> 16)
                    yield member.filename, os.fsdecode(content.read(_LONGEST_LINK)) if is_link else content


def _tar_members(archive: Path, allowance: Allowance) -> Iterator[_Member]:
    # tarfile's own streams skip gzip's checksum, and stop after the first part of what pbzip2 writes.
    with _opened(archive) as stream:
        metered = _Metered(stream)
        with tarfile.open(fileobj=metered, mode="r|") as opened:  # type: ignore[call-overload]
            while member := opened.next():
                if not (member.isreg() or member.isdir() or member.issym() or member.islnk()) or member.size < 0:
                    raise _irregular(allowance, member.name)
                allowance.spend(member.size)
                metered.room = member.size + _MOST_HEADER_BYTES
                if member.issym():
                    yield member.name, member.linkname
                elif member.islnk():  # which names its file from the top of the archive
                    yield member.name, "../" * (len(PurePosixPath(member.name).parts) - 1) + member.linkname
                elif content := opened.extractfile(member):
                    yield member.name, content
                opened.members.clear()  # or it would keep every header
        while metered.read(1 << 16):  # the checksum comes last
            pass


class _Metered:
    """A stream that gives only `room` more bytes, since tarfile would read a header of any stated size into memory."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream, self.room = stream, _MOST_HEADER_BYTES

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self.room -= len(data)
        if self.room < 0:
            raise ValueError("more than 1 MiB lies between or after its files")
        return data


def _irregular(allowance: Allowance, name: str) -> errors.Error:
    return errors.InvalidArgumentError(f"'{allowance.shown}' holds {name!r}, which is a device or a pipe, not a file")
