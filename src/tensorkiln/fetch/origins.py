"""Where a user says that a model is: a path or a URL, of a folder, a file or an archive."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tensorkiln import errors
from tensorkiln.cache.keys import key_of
from tensorkiln.formats.location import ModelFiles, locate
from tensorkiln.storage.urls import Url, url_or_path
from tensorkiln.system.failures import reading


class Origin(NamedTuple):
    """`key` names the place, whichever credentials reach it. Only `address` may hold those."""

    address: str
    key: str
    shown: str
    is_remote: bool

    @classmethod
    def of(cls, model: str | os.PathLike[str]) -> Origin:
        address = url_or_path(model)
        if isinstance(address, Url):
            return cls(str(address), key_of(str(address.unsigned())), str(address.redacted()), is_remote=True)
        place = os.path.abspath(address)
        return cls(address, key_of(place), place, is_remote=False)

    def __repr__(self) -> str:
        return f"Origin({self.shown!r})"

    def files(self) -> ModelFiles:
        """The model as local files."""
        if self.is_remote or self._is_archive():
            from tensorkiln.fetch.downloads import fetch

            return fetch(self)
        return locate(self.address)

    @contextmanager
    def naming(self) -> Iterator[None]:
        """Make errors speak of this place, and not of its copy in the cache."""
        try:
            yield
        except errors.Error as problem:
            in_copy = rf"'[^']*/{self.key}[^/']*/files/([^']*)'"
            message, count = re.subn(in_copy, lambda match: f"'{match[1]}' in '{self.shown}'", str(problem))
            if not count:
                raise
            raise type(problem)(message) from None

    def _is_archive(self) -> bool:
        if not os.path.isfile(self.address) or self.address.endswith(".keras"):
            return False
        from tensorkiln.storage.archives import is_archive

        with reading(self.shown):
            return is_archive(self.address)
