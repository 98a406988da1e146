"""Put several files in a store so that readers find all of them or none.

An object store shows each object only when it is whole, but cannot rename. So the file that readers look for comes
last, and files are replaced only when both the new ones and copies of the old ones lie in a draft in the store.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from tensorkiln import errors
from tensorkiln.storage import failures, filesystems
from tensorkiln.storage.urls import Url
from tensorkiln.system import atomic, settings

_SLOWEST_BYTES_A_SECOND = 32 << 10


class RemoteFolder:
    """A folder in a store, whose files are named by their paths in it. Errors speak of `subject`, or of the folder."""

    def __init__(self, url: Url, subject: Url | None = None) -> None:
        self._url, self._subject = url, subject or url
        self._store, self._root = filesystems.filesystem_for(str(url))
        self._has_folders = not self._store.async_impl  # and renames, as a disk has

    def kind(self) -> str | None:
        """What lies at the URL itself: `file`, `directory`, or nothing."""
        with failures.reporting(str(self._subject)):
            return self._kind_of(self._root)

    def names(self) -> list[str]:
        with failures.reporting(str(self._subject)), contextlib.suppress(FileNotFoundError):
            start = f"{self._root}/"
            paths = self._store.find(self._root)
            return [path.removeprefix(start) for path in paths if path.startswith(start) and not path.endswith("/")]
        return []

    def put_files(self, files: Mapping[str, Path]) -> None:
        """Add or replace these files, and leave the folder's others alone."""
        with self._writing():
            if len(files) == 1:  # which appears at one stroke
                self._upload(*next(iter(files.items())))
            elif old := [name for name in files if self._kind_of(self._path(name))]:
                self._replace(old, files, marks=[*files][-1:])
            else:
                self._add(files)

    def put_folder(self, files: Mapping[str, Path], marks: Collection[str]) -> None:
        """Make these all of the folder's files. Readers know that it is complete by a file named in `marks`."""
        present = self.names()
        drafts = [name for name in present if name.startswith(atomic.DRAFT_PREFIX)]
        with self._writing():
            if old := [name for name in present if name not in drafts]:
                self._replace(old, files, marks)
            else:
                # If this process is killed, the flag tells a later one that it may replace what is left.
                self._make_room(flag := atomic.draft_name())
                self._store.pipe_file(self._path(flag), b"")
                self._add({name: files[name] for name in _marks_last(files, marks)}, flag)
                drafts.append(flag)
            self._tidy(drafts)

    def _add(self, files: Mapping[str, Path], *flags: str) -> None:
        """Upload files where there were none. A failure removes them again, and the `flags` too."""
        try:
            for name, path in files.items():
                self._upload(name, path)
        except BaseException:
            self._tidy([*reversed([*files]), *flags])
            raise

    def _replace(self, old: Sequence[str], files: Mapping[str, Path], marks: Collection[str]) -> None:
        """Put `files` in the place of `old`. A failure puts the old ones back, or says where they are."""
        draft = atomic.draft_name()
        new_copies = {name: f"{draft}/new/{name}" for name in files}
        old_copies = {name: f"{draft}/old/{name}" for name in old}
        spare = [*new_copies.values(), *old_copies.values()]
        try:
            for name, path in files.items():
                self._upload(new_copies[name], path)
            for name in old:
                self._copy(name, old_copies[name])
        except BaseException:
            self._tidy(spare)
            raise
        try:
            self._install(new_copies, old, marks)
        except BaseException:
            try:
                self._install(old_copies, [*files], marks)
            except Exception:
                raise errors.UnavailableError(
                    f"'{self._subject.redacted()}' failed while it was being replaced; what it held is whole in "
                    f"'{self._url.child(draft).child('old').redacted()}', and the result in 'new' beside that"
                ) from None
            self._tidy(spare)
            raise
        self._tidy(spare)

    def _install(self, copies: Mapping[str, str], present: Sequence[str], marks: Collection[str]) -> None:
        """Copy files from a draft over those that are `present`. No mark is there while the two are mixed."""
        for name in reversed(_marks_last(present, marks)):
            if name in marks or name not in copies:
                self._remove(name)
        for name in _marks_last(copies, marks):
            self._copy(copies[name], name)

    def _upload(self, name: str, path: Path) -> None:
        if not self._has_folders:
            # The libraries' time-outs do not cover a store that stops taking the bytes.
            seconds = settings.retry_seconds() + settings.patience() + path.stat().st_size / _SLOWEST_BYTES_A_SECOND
            self._store.put_file(str(path), self._path(name), timeout=seconds)
            return
        self._make_room(name)
        draft = atomic.draft_name()
        try:
            self._store.put_file(str(path), self._path(draft))
            self._store.mv(self._path(draft), self._path(name))
        except BaseException:
            self._tidy([draft])
            raise

    def _copy(self, source: str, name: str) -> None:
        self._make_room(name)
        self._store.cp_file(self._path(source), self._path(name))

    def _remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._store.rm_file(self._path(name))

    def _tidy(self, names: Sequence[str]) -> None:
        """Remove what is no longer needed, until the store fails: that is no reason to hide the outcome."""
        with contextlib.suppress(Exception):
            for name in names:
                self._remove(name)
            if self._has_folders:
                folders = {name.partition("/")[0] for name in names if "/" in name}
                for draft in (name for name in folders if name.startswith(atomic.DRAFT_PREFIX)):
                    self._store.rm(self._path(draft), recursive=True)

    def _make_room(self, name: str) -> None:
        if self._has_folders:  # for an object store, this would create the bucket
            self._store.makedirs(self._path(name).rpartition("/")[0], exist_ok=True)

    def _kind_of(self, path: str) -> str | None:
        with contextlib.suppress(FileNotFoundError):
            return str(self._store.info(path)["type"])
        return None

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with failures.reporting(str(self._subject)):
                yield
        except errors.MissingFileError:
            shown = self._subject.redacted()
            raise errors.MissingFileError(f"'{shown}' cannot be written: its bucket does not exist") from None


def _marks_last(names: Collection[str], marks: Collection[str]) -> list[str]:
    return sorted(names, key=lambda name: name in marks)
