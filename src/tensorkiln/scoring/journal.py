"""A job's progress on disk: the parts so far, and a record of how much of them is certain to be there."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import filelock

from tensorkiln import errors
from tensorkiln.jit.keys import key_of
from tensorkiln.jit.log import logger
from tensorkiln.scoring.places import Place
from tensorkiln.scoring.scorer import Scored
from tensorkiln.system.atomic import staged_file, sync
from tensorkiln.system.failures import writing

VERSION = 1
_COMMIT_SECONDS = 1.0
_START_AGAIN = "run the job without --resume to start again"


@dataclasses.dataclass
class Progress:
    """Everything through row `row` of table `table` is in the first bytes of the two files of parts."""

    table: int = 0
    row: int = 0
    rows: int = 0
    rejected: int = 0
    output_bytes: int = 0
    rejects_bytes: int = 0


class Journal:
    """`job` names the model, the inputs and the options. Parts are written by a thread, in the order given."""

    def __init__(self, folder: Path, job: Mapping[str, str]) -> None:
        self.output, self.rejects, self._record = folder / "output", folder / "rejects", folder / "progress.json"
        self.progress, self._job = Progress(), job
        self._writer = ThreadPoolExecutor(1, "tensorkiln writer")
        self._writing: Future[None] | None = None
        self._next_commit = 0.0

    def add(self, scored: Scored) -> None:
        self._wait()
        self._writing = self._writer.submit(self._append, scored)

    def flush(self) -> None:
        self._wait()
        self._commit()

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def _append(self, scored: Scored) -> None:
        for path, part in ((self.output, scored.output), (self.rejects, scored.rejects)):
            with path.open("ab") as file:
                file.write(part)
        before = self.progress
        counts = before.rows + scored.rows, before.rejected + scored.rejected
        lengths = before.output_bytes + len(scored.output), before.rejects_bytes + len(scored.rejects)
        self.progress = Progress(*scored.position, *counts, *lengths)
        if time.monotonic() >= self._next_commit:
            self._commit()

    def _commit(self) -> None:
        sync(self.output)
        sync(self.rejects)
        with staged_file(self._record) as draft:
            draft.write_text(json.dumps({"version": VERSION, "job": self._job, **dataclasses.asdict(self.progress)}))
        self._next_commit = time.monotonic() + _COMMIT_SECONDS

    def _start(self, name: str, resume: bool) -> None:
        if self._record.exists():
            if resume:
                self.progress = self._recorded(name)
            else:
                logger().warning("an unfinished job for '%s' is dropped; --resume would have gone on with it", name)
                self._record.unlink()
        for path, length in ((self.output, self.progress.output_bytes), (self.rejects, self.progress.rejects_bytes)):
            with path.open("ab") as file:
                if file.tell() < length:
                    raise errors.DataLossError(f"'{path}' has lost some of its rows; {_START_AGAIN}")
                file.truncate(length)

    def _recorded(self, name: str) -> Progress:
        try:
            record = json.loads(self._record.read_bytes())
            if record["version"] != VERSION:
                raise errors.FailedPreconditionError(f"'{self._record}' is from another release; {_START_AGAIN}")
            changed = [subject for subject, key in self._job.items() if record["job"][subject] != key]
            progress = Progress(*(int(record[field.name]) for field in dataclasses.fields(Progress)))
        except (ValueError, TypeError, KeyError):
            raise errors.DataLossError(f"'{self._record}' is damaged; {_START_AGAIN}") from None
        if changed:
            raise errors.FailedPreconditionError(
                f"the job for '{name}' cannot be resumed, because its {changed[0]} changed; {_START_AGAIN}"
            )
        return progress

    def _keep(self) -> None:
        self._writer.shutdown()
        if self.progress != Progress():
            with contextlib.suppress(OSError):  # the last commit stands
                self._commit()


def journal_folder(output: Place) -> Path:
    if output.url:
        import platformdirs

        return platformdirs.user_state_path("tensorkiln") / "batch" / key_of(output.name)
    path = Path(os.path.realpath(output.path))
    return path.with_name(f".{path.name}.progress")


@contextlib.contextmanager
def open_journal(output: Place, job: Mapping[str, str], resume: bool) -> Iterator[Journal]:
    """The journal is removed when the block succeeds, and kept when it fails with something worth resuming."""
    folder = journal_folder(output)
    lock = filelock.FileLock(folder / "lock", timeout=0)
    with writing(output.name):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise errors.FailedPreconditionError(f"another job is writing '{output.name}'") from None
        journal, is_finished = Journal(folder, job), False
        try:
            journal._start(output.name, resume)
            try:
                yield journal
                is_finished = True
            finally:
                journal._keep()
        finally:
            if is_finished or not journal._record.exists():
                shutil.rmtree(folder, ignore_errors=True)
            lock.release()
