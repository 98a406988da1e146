"""A model's files as they were when it was loaded.

A warm start only hashes them, and may need to read them much later. They stay open, so that they can be read even
after they were deleted or replaced; what is read then is checked against the hash.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from tensorkiln import errors
from tensorkiln.formats.location import ModelFiles, locate, reading
from tensorkiln.jit.identity import file_digests, identity
from tensorkiln.jit.keys import key_of

if TYPE_CHECKING:
    from tensorkiln.formats.source import Source


class Snapshot:
    """`key` names the content of all the files, and `weights_key` that of all but the graph's."""

    def __init__(self, files: ModelFiles) -> None:
        self.files = files
        self._descriptors: dict[Path, int] = {}
        weakref.finalize(self, _close_all, self._descriptors)
        self._digests = file_digests(files, self._descriptors)
        self.weights_key = key_of(self._digests[1:])
        self.key = identity(files, self._digests)

    def read(self, tags: Iterable[str] | None) -> Source:
        from tensorkiln.formats.source import read_model

        try:
            source: Source | None = read_model(self.files, tags)
        except errors.Error:
            if self._is_intact(self.files):
                raise
            source = None
        if source is None or not self._is_intact(self.files):
            source = self._read_from_descriptors(tags)
        _close_all(self._descriptors)
        return source

    def _is_intact(self, files: ModelFiles) -> bool:
        try:
            return file_digests(files) == self._digests
        except errors.Error:
            return False

    def _read_from_descriptors(self, tags: Iterable[str] | None) -> Source:
        import shutil
        import tempfile

        from tensorkiln.formats.source import read_model

        with tempfile.TemporaryDirectory(prefix="tensorkiln-") as folder, reading(self.files.graph):
            for path, descriptor in self._descriptors.items():
                copy = Path(folder, path.relative_to(self.files.folder))
                copy.parent.mkdir(parents=True, exist_ok=True)
                os.lseek(descriptor, 0, os.SEEK_SET)
                with open(descriptor, "rb", closefd=False) as original, open(copy, "wb") as duplicate:
                    shutil.copyfileobj(original, duplicate)
            graph = Path(folder, self.files.graph.name)
            if graph.stat().st_size and self._is_intact(copied := locate(graph)):
                return read_model(copied._replace(assets=self.files.assets), tags)
        raise errors.FailedPreconditionError(
            f"the files of '{self.files.graph}' were overwritten after the model was loaded; load it again"
        )


def _close_all(descriptors: dict[Path, int]) -> None:
    while descriptors:
        os.close(descriptors.popitem()[1])
