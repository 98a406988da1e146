"""A store that a fleet shares, as a folder for each model: `URL/MODEL/ENTRY`. It knows nothing of signatures."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tensorkiln import errors
from tensorkiln.storage import failures, filesystems, urls
from tensorkiln.storage.requests import gather
from tensorkiln.system.settings import patience

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_SLOWEST_BYTES_A_SECOND = 1 << 20


class SharedStore:
    """One store, whose methods each wait for a bounded time. `name` is its address without credentials.

    A model's call waits for `sizes` and `read`, and could compile instead, so those two get no extra time for retries.
    """

    def __init__(self, address: str) -> None:
        url = urls.Url.parse(address) if urls.is_url(address) else urls.url_or_path(address)
        if not isinstance(url, urls.Url):
            url = urls.Url.parse(Path(os.path.expanduser(url)).resolve().as_uri())
        self._url, self._is_web = str(url), url.is_web
        self.name = str(url._replace(user="", place=url.place.rstrip("/")).redacted())

    def sizes(self, model: str) -> dict[str, int]:
        """The size of each of a model's entries, by name."""
        with self._opened() as (filesystem, root), contextlib.suppress(FileNotFoundError):
            listing = functools.partial(filesystem.ls, detail=True)
            (files,) = gather(listing, [f"{root}/{model}"], patience(), waits_for_retries=False)
            return {file["name"].rpartition("/")[2]: file["size"] for file in files if file["type"] == "file"}
        return {}

    def read(self, model: str, sizes: Mapping[str, int]) -> list[bytes]:
        """The content of each entry; empty for one that has gone."""

        def one(name: str) -> bytes:
            with contextlib.suppress(FileNotFoundError):
                return bytes(filesystem.cat_file(f"{root}/{model}/{name}"))
            return b""

        with self._opened() as (filesystem, root):
            return gather(one, list(sizes), _seconds_for(sum(sizes.values())), waits_for_retries=False)

    def write(self, model: str, names: Sequence[str], content: Callable[[str], bytes], size: int) -> None:
        with self._opened() as (filesystem, root):
            folder = f"{root}/{model}"
            if not filesystem.async_impl:  # for an object store, this would create the bucket
                gather(lambda path: filesystem.makedirs(path, exist_ok=True), [folder], patience())
            gather(lambda name: filesystem.pipe_file(f"{folder}/{name}", content(name)), names, _seconds_for(size))

    def remove(self, model: str) -> None:
        """Remove a model's entries. Raises an error unless the store is there and lists none of them afterwards."""

        def remove_file(path: str) -> None:
            with contextlib.suppress(FileNotFoundError):
                filesystem.rm_file(path)

        with self._opened() as (filesystem, root):
            folder = f"{root}/{model}"
            (paths,) = gather(filesystem.find, [folder], patience())
            gather(remove_file, paths, patience())
            if not filesystem.async_impl:
                gather(filesystem.ls, [root], patience())  # a folder that is not mounted looks empty
                with contextlib.suppress(FileNotFoundError):
                    gather(lambda path: filesystem.rm(path, recursive=True), [folder], patience())
        if left := self.sizes(model):
            raise errors.UnavailableError(f"'{self.name}' still holds {len(left)} of the model's entries")

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[AbstractFileSystem, str]]:
        if self._is_web:
            raise errors.InvalidArgumentError(
                f"'{self.name}' cannot be listed or written; give s3://, gs:// or a folder"
            )
        place = filesystems.filesystem_for(self._url)
        with failures.reporting(self._url):
            yield place


def _seconds_for(size: int) -> float:
    return patience() + size / _SLOWEST_BYTES_A_SECOND
