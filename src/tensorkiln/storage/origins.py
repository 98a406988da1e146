"""Where a user says that a model is: a path or a URL, of a folder, a file or an archive."""

from __future__ import annotations

import os
from typing import NamedTuple

from tensorkiln.storage.urls import Url, url_or_path


class Origin(NamedTuple):
    """A model's place, as plain data. `fetch.local` turns it into files."""

    address: str  # by which it is opened, with any credentials
    place: str  # the same for everyone who reaches it, whatever their login or signature; only its digest is stored
    shown: str  # for messages
    is_remote: bool

    @classmethod
    def of(cls, model: str | os.PathLike[str]) -> Origin:
        address = url_or_path(model)
        if isinstance(address, Url):
            return cls(str(address), str(address.unsigned()), str(address.redacted()), is_remote=True)
        place = os.path.abspath(address)
        return cls(address, place, place, is_remote=False)

    def __repr__(self) -> str:
        return f"Origin({self.shown!r})"
