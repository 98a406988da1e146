"""JSON Lines.

Python parses them, a line at a time. Arrow's reader would take some text for dates, and give up a whole block for one
line that is broken or has another type.
"""

from __future__ import annotations

import json
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tensorkiln import errors
from tensorkiln.scoring.arrays import JSON, typed
from tensorkiln.scoring.readers.base import SAMPLED_ROWS, Chunk, Fault, Reader, in_pieces


class JsonLinesReader(Reader):
    unit = "line"

    def columns(self, wanted: Sequence[str]) -> pa.Schema | None:
        with self._text(newline=None) as file:
            start = file.read(80).lstrip()
        if start.startswith("[") or start.partition("\n")[0].strip() == "{":
            raise errors.InvalidArgumentError(
                f"'{self.place.name}' is not JSON Lines, in which each line is a whole object; "
                "'jq -c .[]' converts an array of objects, and 'jq -c .' indented ones"
            )
        with self._text(newline=None) as file:
            lines = next(in_pieces(_lines(file), SAMPLED_ROWS), [])
        objects, _, faults = _parsed(lines)
        if faults and not objects:
            raise errors.InvalidArgumentError(f"'{self.place.name}', line {faults[0].number}: {faults[0].error}")
        return pa.schema({name: pa.string() for each in objects for name in each}) if objects else None

    def _pieces(self, names: Sequence[str], size: int, after: int) -> Generator[Chunk]:
        with self._text(newline=None) as file:
            for lines in in_pieces(_lines(file), size):
                if lines[-1][0] > after:
                    objects, numbers, faults = _parsed(lines)
                    columns = {name: _column([each.get(name) for each in objects]) for name in names}
                    yield Chunk(pa.record_batch(columns), np.array(numbers, int), faults, lines[-1][0])


def _lines(file: Iterator[str]) -> Iterator[tuple[int, str]]:
    return (pair for pair in enumerate(file, 1) if not pair[1].isspace())


def _parsed(lines: Sequence[tuple[int, str]]) -> tuple[list[dict[str, Any]], list[int], list[Fault]]:
    objects, numbers, faults = [], [], []
    for number, line in lines:
        try:
            value = json.loads(line.removeprefix("\ufeff"))  # files that were joined have a mark at each start
            if not isinstance(value, dict):
                raise ValueError(f"it starts with {line.strip()[0]}")
        except (ValueError, RecursionError) as problem:
            cause = str(problem)
            if isinstance(problem, json.JSONDecodeError):
                cause = f"{problem.msg} at character {problem.pos + 1}"
            faults.append(Fault(number, errors.InvalidArgumentError(f"it is not a JSON object: {cause}"), line.strip()))
        else:
            objects.append(value)
            numbers.append(number)
    return objects, numbers, faults


def _column(values: list[Any]) -> pa.Array:
    array = typed(values) if len(set(map(type, values)) - {type(None)}) <= 1 else None
    if array is None:
        return pa.array([None if value is None else json.dumps(value) for value in values], pa.string()).cast(JSON)
    return array
