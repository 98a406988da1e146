"""Files, on this machine or behind a URL, and the formats that their names imply."""

from __future__ import annotations

import contextlib
import functools
import glob
import io
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa

from tensorkiln import errors, storage
from tensorkiln.formats import location
from tensorkiln.storage.destinations import Destination
from tensorkiln.storage.urls import Url

_KINDS = {
    **{"parquet": "parquet", "pq": "parquet", "csv": "csv", "tsv": "tsv"},
    **{"jsonl": "jsonl", "ndjson": "jsonl", "json": "jsonl", "tfrecord": "tfrecord", "tfrecords": "tfrecord"},
}
_CODECS = {"gz": "gzip", "gzip": "gzip", "bz2": "bz2", "zst": "zstd", "zstd": "zstd"}
_SUFFIX = re.compile(rf"\.({'|'.join(_KINDS)})(?:-\d+(?:-of-\d+)?)?(?:\.({'|'.join(_CODECS)}))?$", re.IGNORECASE)
_STAMPS = ("ETag", "etag", "generation", "Last-Modified", "mtime")  # what stores call a file's version
_BUFFER_BYTES = 4 << 20


class Format(NamedTuple):
    kind: str
    codec: str | None = None

    @classmethod
    def of(cls, name: str) -> Format | None:
        match = _SUFFIX.search(name)
        return cls(_KINDS[match[1].lower()], _CODECS.get((match[2] or "").lower())) if match else None

    def for_file(self, name: str) -> Format:
        return self._replace(codec=self.codec or _CODECS.get(name.rpartition(".")[2].lower()))


class Place(NamedTuple):
    """`name` is for people, and holds no credentials. `url` leads to the file system in which `path` lies."""

    name: str
    path: str
    url: str | None = None
    size: int | None = None
    stamp: str = ""

    @classmethod
    def parse(cls, given: str | os.PathLike[str]) -> Place:
        text = os.fsdecode(given).removeprefix("file://") if isinstance(given, str | os.PathLike) else ""
        if not text or "\0" in text:
            raise errors.InvalidArgumentError(f"{given!r:.60} is not a path or a URL")
        if storage.is_url(text):
            return cls(storage.redact(text), storage.locate(text)[1], text)
        return cls(text, os.path.abspath(os.path.expanduser(text)))

    @property
    def is_web(self) -> bool:
        return bool(self.url) and self.path.startswith(("http://", "https://"))

    @property
    def bare_path(self) -> str:
        return self.path.partition("?")[0] if self.is_web else self.path

    def beside(self, suffix: str) -> Place:
        """The same place, with another suffix in the place of its format's."""
        path = _SUFFIX.sub("", self.path) + suffix
        return self._at(path) if self.url else Place(_SUFFIX.sub("", self.name) + suffix, path)

    def _at(self, path: str) -> Place:
        return Place(f"{self.name.partition('://')[0]}://{path}", path, self.url)

    @contextlib.contextmanager
    def _store(self) -> Iterator[Any]:
        assert self.url
        with storage.reporting(self.url if storage.redact(self.url) == self.name else self.name):
            yield storage.locate(self.url)[0]

    # Finding

    def matches(self) -> list[tuple[list[Place], bool]]:
        """For each file or folder that the name or pattern means: its files, and whether it is a folder."""
        try:
            return [self._listed()]
        except errors.MissingFileError:
            if self.is_web or not glob.has_magic(self.name):
                raise
        if self.url:
            with self._store() as store:
                places = [*map(self._at, sorted(store.glob(self.path)))]
        else:
            places = [*map(Place.parse, sorted(glob.glob(os.path.expanduser(self.name), recursive=True)))]
        # ** has been through the folders already.
        found = [each for each in map(Place._listed, places) if not (each[1] and "**" in self.name)]
        if not found:
            raise errors.MissingFileError(f"no file matches '{self.name}'")
        return found

    def _listed(self) -> tuple[list[Place], bool]:
        if self.url:
            with self._store() as store:
                if (details := store.info(self.path))["type"] != "directory":
                    return [self._with_details(details)], False
                inside = sorted(store.find(self.path, detail=True).items())
            start = len(self.path)
            return [self._at(path)._with_details(each) for path, each in inside if _is_data(path[start:])], True
        if not os.path.isdir(self.path):
            return [self._with_status()], False
        with location.reading(self.name):
            walk = os.walk(self.path, onerror=_raise, followlinks=True)
            names = sorted(os.path.join(folder, name)[len(self.path) :] for folder, _, files in walk for name in files)
        places = (Place(self.name.rstrip("/") + name, self.path + name) for name in filter(_is_data, names))
        return [place._with_status() for place in places], True

    def _with_details(self, details: dict[str, Any]) -> Place:
        return self._replace(size=details["size"], stamp=str(next(filter(None, map(details.get, _STAMPS)), "")))

    def _with_status(self) -> Place:
        if not os.path.lexists(self.path):
            raise errors.MissingFileError(f"'{self.name}' does not exist")
        with location.reading(self.name):
            status = os.stat(self.path)
        if not stat.S_ISREG(status.st_mode):
            raise errors.InvalidArgumentError(f"'{self.name}' is not a regular file; save the data to one first")
        return self._replace(size=status.st_size, stamp=str(status.st_mtime_ns))

    # Reading

    @contextlib.contextmanager
    def opened(self, codec: str | None = None, seeks: bool = False) -> Iterator[pa.NativeFile]:
        """The file's content. What Arrow's readers raise in the block becomes our error."""
        with location.reading(self.name):
            try:
                with self._open(codec, seeks) as file:
                    yield file
            except (OSError, pa.ArrowException) as problem:
                if isinstance(problem, errors.Error | MemoryError) or getattr(problem, "errno", None):
                    raise
                raise errors.DataLossError(f"'{self.name}' is damaged, or in another format: {problem}") from None

    def _open(self, codec: str | None, seeks: bool) -> pa.NativeFile:
        if seeks and (codec or (self.is_web and not _serves_ranges(self))):
            return pa.OSFile(_copy_of(self, codec).name)
        if self.url:
            remote = _RemoteFile(self, seeks)
            file = pa.PythonFile(remote if seeks else io.BufferedReader(remote, _BUFFER_BYTES), "r")
        else:
            file = pa.OSFile(os.fsencode(self.path))
        return pa.CompressedInputStream(file, codec) if codec else file

    # Writing

    def check_free(self, overwrite: bool) -> None:
        """Refuse a place for a result before the work, not after it."""
        Destination.of(self._address, overwrite).check_file()

    def receive(self, draft: Path, overwrite: bool) -> None:
        """Put a finished file here at one stroke."""
        Destination.of(self._address, overwrite).receive(draft)

    @property
    def _address(self) -> str:
        return str(Url.parse(self.url)._replace(place=self.path)) if self.url else self.path


class _RemoteFile(io.RawIOBase):
    """Reports a store's failures where they happen, so that they are not taken for damage to the file."""

    def __init__(self, place: Place, seeks: bool) -> None:
        self._place = place
        options = {"block_size": 0} if place.is_web and not seeks else {"cache_type": "none"}
        with place._store() as store:
            self._file = store.open(place.path, "rb", **options)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self._place._store():
            content = self._file.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()


@functools.lru_cache(1)
def _serves_ranges(place: Place) -> bool:
    with place._store() as store:
        return bool(place.size) and len(store.cat_file(place.path, 1, 2)) == 1


@functools.lru_cache(1)
def _copy_of(place: Place, codec: str | None) -> IO[bytes]:
    """A temporary file, which lasts until another is needed."""
    copy = tempfile.NamedTemporaryFile(prefix="tensorkiln-")  # noqa: SIM115
    with place.opened(codec) as original:
        shutil.copyfileobj(original, copy, _BUFFER_BYTES)
    copy.flush()
    return copy


def _is_data(path_in_folder: str) -> bool:
    """Hidden files, and the markers that Spark and its like leave, are not."""
    return not re.search(r"/\.|/$|/_(SUCCESS|(common_)?metadata|(committed|started)_\d+)$", path_in_folder)


def _raise(problem: OSError) -> None:
    raise problem
