"""Scores a chunk, wherever it runs: from its rows to the bytes of the output and of the rejects."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from tensorkiln import errors
from tensorkiln.scoring import text
from tensorkiln.scoring.binding import Binding
from tensorkiln.scoring.calling import ROW_ERRORS, Caller, Layout
from tensorkiln.scoring.outputs import encode
from tensorkiln.scoring.readers.base import Chunk, Fault, Reader
from tensorkiln.scoring.subject import Subject

_LONGEST_CONTENT = 2000  # in the rejects file; a spreadsheet's cell holds little more than ten times that


class Origin(NamedTuple):
    """What a scorer must know of the table that a chunk is from, which is the job's `place`-th."""

    place: int
    file: str
    unit: str
    binding: Binding


class Table(NamedTuple):
    """A table's rows after the one with the number `after`."""

    origin: Origin
    reader: Reader
    after: int = 0

    def chunks(self, size: int) -> Generator[tuple[Origin, Chunk]]:
        with contextlib.closing(self.reader.chunks(self.origin.binding.columns, size, self.after)) as chunks:
            yield from ((self.origin, chunk) for chunk in chunks)


class Plan(NamedTuple):
    """`names` are the outputs' columns, and `reject_names` those of the file, row, reason and content of a bad row."""

    layout: Layout
    decimal_comma: bool
    skips: bool
    kind: str
    names: Sequence[str]
    reject_kind: str
    reject_names: Sequence[str]


class Scored(NamedTuple):
    """`position` is a table's place in the job, and the number of its last row that has been dealt with."""

    position: tuple[int, int]
    rows: int
    output: bytes
    rejected: int
    rejects: bytes
    compilations: int = 0


class Scorer:
    def __init__(self, subject: Subject, plan: Plan) -> None:
        self._plan, self._caller = plan, Caller(subject, plan.layout, plan.decimal_comma)

    def __call__(self, origin: Origin, chunk: Chunk) -> Scored:
        parts, faults, places = [], list(chunk.faults), {}
        for at, outcome in self._bisect(chunk.rows, origin.binding):
            if isinstance(outcome, bytes):
                parts.append(outcome)
                continue
            number = int(chunk.numbers[at])
            places[number] = at
            faults.append(Fault(number, outcome, _content(chunk.rows.slice(at, 1), origin.binding)))
            if not self._plan.skips:
                break
        faults.sort(key=lambda fault: fault.number)
        if faults and not self._plan.skips:
            number, error, _ = faults[0]
            where = f"'{chunk.files[number]}'" if chunk.files else f"'{origin.file}', {origin.unit} {number}"
            raise type(error)(f"{where}: {error}. To set bad rows aside and go on, give --on-error skip")
        rejects = self._rejects(origin, chunk, faults, places) if faults else b""
        return Scored((origin.place, chunk.end), len(chunk.rows) - len(places), b"".join(parts), len(faults), rejects)

    def _bisect(self, rows: pa.RecordBatch, binding: Binding) -> Iterator[tuple[int, bytes | errors.Error]]:
        """In order, the output for runs of sound rows and the error for each bad one, with the place of the first."""
        batch_size, pending = self._plan.layout.batch_size, [(0, len(rows))] if len(rows) else []
        while pending:
            start, count = pending.pop()
            try:
                yield start, self._encoded(rows.slice(start, count), binding)
            except ROW_ERRORS as problem:
                if count == 1:
                    yield start, problem.with_traceback(None)
                    continue
                step = batch_size if count > batch_size else (count + 1) // 2
                pending += [(start + at, min(step, count - at)) for at in reversed(range(0, count, step))]

    def _encoded(self, rows: pa.RecordBatch, binding: Binding) -> bytes:
        kept = {name: rows[column] for name, column in binding.kept.items()}
        outputs = zip(self._plan.names, self._caller.score(rows, binding).values(), strict=True)
        return encode(self._plan.kind, kept | dict(outputs))

    def _rejects(self, origin: Origin, chunk: Chunk, faults: list[Fault], places: dict[int, int]) -> bytes:
        def kept(column: str, fault: Fault) -> str | None:
            return _shown(column, chunk.rows[column].slice(places[fault.number], 1)) if fault.number in places else None

        def texts(values: Sequence[str | None]) -> pa.Array:
            return pa.array([each and each.encode(errors="backslashreplace") for each in values], pa.string())

        own = (
            texts([chunk.files.get(fault.number, origin.file) for fault in faults]),
            pa.array([None if chunk.files else fault.number for fault in faults], pa.int64()),
            texts([str(fault.error) for fault in faults]),
            texts([_shortened(fault.content) for fault in faults]),
        )
        columns = {name: texts([kept(column, each) for each in faults]) for name, column in origin.binding.kept.items()}
        return encode(self._plan.reject_kind, columns | dict(zip(self._plan.reject_names, own, strict=True)))


def _content(row: pa.RecordBatch, binding: Binding) -> str:
    return json.dumps({name: _shown(name, row[name]) for name in binding.input_columns}, ensure_ascii=False)


def _shown(name: str, cell: pa.Array) -> str | None:
    try:
        return text.as_text(name, cell)[0].as_py()
    except errors.InvalidArgumentError:
        return _shortened(repr(cell[0].as_py()))


def _shortened(content: str) -> str:
    return content[:_LONGEST_CONTENT] + "..." * (len(content) > _LONGEST_CONTENT)
