"""Scores a chunk, wherever it runs: from its rows to the bytes of the output and of the rejects."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import json
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tensorkiln import errors
from tensorkiln.scoring import text
from tensorkiln.scoring.arrays import to_arrow
from tensorkiln.scoring.bad_rows import BadRows
from tensorkiln.scoring.binding import ColumnBinding
from tensorkiln.scoring.calling import ROW_ERRORS, Batching, Caller
from tensorkiln.scoring.outputs import encode
from tensorkiln.scoring.readers.base import Chunk, Fault, TableReader
from tensorkiln.scoring.subject import Subject

_LONGEST_CONTENT = 2000  # in the rejects file; a spreadsheet's cell holds little more than ten times that
_CHUNKS_AHEAD = 2


class TableInfo(NamedTuple):
    """What a scorer must know of the table that a chunk is from. `place` is the table's position in the job."""

    place: int
    file: str
    unit: str
    binding: ColumnBinding


class InputTable(NamedTuple):
    """A table's rows after the one with the number `after`. `partition` has the columns that its folders give it."""

    info: TableInfo
    reader: TableReader
    partition: Mapping[str, pa.Scalar]
    after: int = 0

    def chunks(self, size: int) -> Generator[tuple[TableInfo, Chunk]]:
        names = self.info.binding.columns
        own = [name for name in names if name not in self.partition]
        with contextlib.closing(self.reader.chunks(own, size, self.after)) as chunks:
            for chunk in chunks:
                if own != names:
                    count = len(chunk.numbers)
                    columns = [chunk.rows[x] if x in own else pa.repeat(self.partition[x], count) for x in names]
                    chunk = dataclasses.replace(chunk, rows=pa.record_batch(columns, names))
                yield self.info, chunk


class ScoringPlan(NamedTuple):
    """What every scorer of a job is told.

    `names` are the outputs' columns, and `reject_names` those of the file, row, reason and content of a bad row.
    `advice` ends the error about a bad row, in a job that does not skip them.
    """

    batching: Batching
    decimal_comma: bool
    skips: bool
    kind: str
    names: Sequence[str]
    reject_kind: str
    reject_names: Sequence[str]
    advice: str


class Scored(NamedTuple):
    """A chunk's results, as bytes for the two files.

    `position` is its table's place in the job, and the number of its last row.
    """

    position: tuple[int, int]
    rows: int
    output: bytes
    rejected: int
    rejects: bytes
    first_fault: str | None
    compilations: int = 0


class Scorer:
    def __init__(self, subject: Subject, plan: ScoringPlan) -> None:
        self._plan, self._caller = plan, Caller(subject, plan.batching, plan.decimal_comma)

    def __call__(self, info: TableInfo, chunk: Chunk) -> Scored:
        output, refused = self._sift(chunk.rows, info.binding)
        faults, rejects, first_fault = list(chunk.faults), b"", None
        bad_rows = chunk.rows.take(to_arrow(np.array([*refused], np.int64))) if refused else chunk.rows[:0]
        numbers = chunk.numbers[[*refused]].tolist()
        if refused:
            faults += map(Fault, numbers, refused.values(), _contents(bad_rows, info.binding))
        if faults:
            faults.sort(key=lambda fault: fault.number)
            number, error, _ = faults[0]
            where = f"'{chunk.files[number]}'" if chunk.files else f"'{info.file}', {info.unit} {number}"
            first_fault = f"{where}: {error}"
            if not self._plan.skips:
                raise type(error)(f"{first_fault}. {self._plan.advice}")
            kept = {
                name: dict(zip(numbers, _shown(column, bad_rows[column]), strict=True))
                for name, column in info.binding.kept.items()
            }
            rejects = self._rejects(info, chunk, faults, kept)
        sound = len(chunk.rows) - len(refused)
        return Scored((info.place, chunk.end), sound, output, len(faults), rejects, first_fault)

    def _sift(self, rows: pa.RecordBatch, binding: ColumnBinding) -> tuple[bytes, dict[int, errors.Error]]:
        """The output of the sound rows, and the errors of the others by position.

        Rows that fail together are split until the bad ones stand alone. A job that does not skip stops at the first.
        """
        parts, refused = [], dict[int, errors.Error]()
        batch_size, pending = self._plan.batching.batch_size, [np.arange(len(rows))]
        while pending:
            places = pending.pop()
            if refused and not self._plan.skips:
                places = places[places < min(refused)]
            if not (count := len(places)):
                continue
            try:
                parts.append(self._encoded(rows if count == len(rows) else rows.take(to_arrow(places)), binding))
            except BadRows as bad:
                refused |= {int(places[at]): errors.InvalidArgumentError(why) for at, why in bad.reasons.items()}
                pending.append(np.delete(places, [*bad.reasons]))
            except ROW_ERRORS as problem:
                if count == 1:
                    refused[int(places[0])] = problem.with_traceback(None)
                    continue
                step = batch_size if count > batch_size else (count + 1) // 2
                pending += [places[at : at + step] for at in reversed(range(0, count, step))]
        return b"".join(parts), refused

    def _encoded(self, rows: pa.RecordBatch, binding: ColumnBinding) -> bytes:
        kept = {name: rows[column] for name, column in binding.kept.items()}
        outputs = zip(self._plan.names, self._caller.score(rows, binding).values(), strict=True)
        return encode(self._plan.kind, kept | dict(outputs))

    def _rejects(
        self, info: TableInfo, chunk: Chunk, faults: list[Fault], kept: Mapping[str, Mapping[int, str | None]]
    ) -> bytes:
        """`kept` has the kept cells by row number, for the rows that could be read."""

        def texts(values: Sequence[str | None]) -> pa.Array:
            return pa.array([each and each.encode(errors="backslashreplace") for each in values], pa.string())

        own = (
            texts([chunk.files.get(fault.number, info.file) for fault in faults]),
            pa.array([None if chunk.files else fault.number for fault in faults], pa.int64()),
            texts([str(fault.error) for fault in faults]),
            texts([_shortened(fault.content) for fault in faults]),
        )
        columns = {name: texts([cells.get(fault.number) for fault in faults]) for name, cells in kept.items()}
        return encode(self._plan.reject_kind, columns | dict(zip(self._plan.reject_names, own, strict=True)))


def _contents(rows: pa.RecordBatch, binding: ColumnBinding) -> list[str]:
    names, dump = binding.input_columns, json.JSONEncoder(ensure_ascii=False).encode
    columns = [_shown(name, rows[name]) for name in names]
    return [dump(dict(zip(names, cells, strict=True))) for cells in zip(*columns, strict=True)]


def _shown(name: str, cells: pa.Array) -> list[str | None]:
    """Cells as text for the rejects file, even those that are not UTF-8."""
    try:
        return text.as_text(name, cells).to_pylist()
    except errors.InvalidArgumentError:
        if len(cells) == 1:
            return [_shortened(repr(cells[0].as_py()))]
        return [each for at in range(len(cells)) for each in _shown(name, cells.slice(at, 1))]


def _shortened(content: str) -> str:
    return content if len(content) <= _LONGEST_CONTENT else f"{content[:_LONGEST_CONTENT]}..."


def score_here(subject: Subject, plan: ScoringPlan, tables: Sequence[InputTable]) -> Generator[Scored]:
    """Score in this process, while a thread reads ahead."""

    def read() -> Generator[tuple[TableInfo, Chunk]]:
        for table in tables:
            yield from table.chunks(plan.batching.chunk_rows)

    scorer = Scorer(subject, plan)
    with contextlib.closing(read()) as chunks, ThreadPoolExecutor(1, "tensorkiln reader") as reader:
        ahead = collections.deque(reader.submit(next, chunks, None) for _ in range(_CHUNKS_AHEAD))
        while work := ahead.popleft().result():
            ahead.append(reader.submit(next, chunks, None))
            yield scorer(*work)
