"""What all readers share: chunks of rows, numbered as a user would count them."""

from __future__ import annotations

import abc
import contextlib
import dataclasses
import io
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from tensorkiln import errors
from tensorkiln.scoring.places import Place

Numbered = TypeVar("Numbered", bound=tuple[Any, ...])

CHUNK_BYTES = 16 << 20
SAMPLED_ROWS = 1000  # which say what columns a file has, where it has no header or schema


class Fault(NamedTuple):
    """A bad row."""

    number: int
    error: errors.Error
    content: str = ""


@dataclasses.dataclass(frozen=True)
class Chunk:
    """The rows up to number `end`: in `rows` those that could be read, and in `faults` the others."""

    rows: pa.RecordBatch
    numbers: np.ndarray
    faults: Sequence[Fault]
    end: int
    files: dict[int, str] = dataclasses.field(default_factory=dict)  # where each row is a file, their names


class Reader(abc.ABC):
    """One table. It holds nothing open, and can be sent to another machine."""

    unit = "row"
    rows: int | None = None  # known after `columns`, if at all

    def __init__(self, place: Place, codec: str | None = None, encoding: str = "utf-8-sig") -> None:
        self.place, self._codec, self._encoding = place, codec, encoding

    @abc.abstractmethod
    def columns(self, wanted: Sequence[str]) -> pa.Schema | None:
        """None for a file so empty that it names no columns. `wanted` are the names that the job looks for."""

    @abc.abstractmethod
    def _pieces(self, names: Sequence[str], size: int, after: int) -> Generator[Chunk]:
        """Chunks of any size. Those that end at row `after` or before may be left out, if that changes no other."""

    def chunks(self, names: Sequence[str], size: int, after: int = 0) -> Generator[Chunk]:
        """Those of the file's chunks that end after row `after`. Each has these columns, and at most `size` rows."""
        with contextlib.closing(self._pieces(names, size, after)) as pieces:
            for piece in pieces:
                yield from (chunk for chunk in _cut(piece, size) if chunk.end > after)

    def default_column(self, parses_records: bool) -> str | None:
        """The column that a model's only string input takes if none has its name."""
        return None

    @contextlib.contextmanager
    def _text(self, newline: str | None) -> Iterator[io.TextIOWrapper]:
        with self.place.opened(self._codec) as file, self._decoding():
            yield io.TextIOWrapper(file, self._encoding, newline=newline)

    @contextlib.contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as problem:
            encoding = self._encoding.removesuffix("-sig").upper()
            content, at = getattr(problem, "object", b""), getattr(problem, "start", 0)
            raise errors.InvalidArgumentError(
                f"'{self.place.name}' is not {encoding} text, near {content[max(at - 12, 0) : at + 12]!r}; save it as "
                "UTF-8, or give its encoding, such as --encoding utf-16 or --encoding cp1252 (Windows, Latin-1)"
            ) from None


def _cut(piece: Chunk, size: int) -> Iterator[Chunk]:
    previous = 0
    for start in range(0, len(piece.numbers) or 1, size):
        numbers = piece.numbers[start : start + size]
        end = piece.end if start + size >= len(piece.numbers) else int(numbers[-1])
        faults = [fault for fault in piece.faults if previous < fault.number <= end]
        yield Chunk(piece.rows.slice(start, size), numbers, faults, end, piece.files)
        previous = end


def in_pieces(rows: Iterable[Numbered], size: int) -> Iterator[list[Numbered]]:
    """Lists of at most `size` rows, and of little more than `CHUNK_BYTES`. A row is its number and its content."""
    piece, length = [], 0
    for row in rows:
        piece.append(row)
        length += len(row[1])
        if len(piece) == size or length >= CHUNK_BYTES:
            yield piece
            piece, length = [], 0
    if piece:
        yield piece
