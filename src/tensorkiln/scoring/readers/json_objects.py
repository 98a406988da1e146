"""JSON Lines, and the tables that pandas and Polars write as one JSON document.

Python parses them, a line at a time. Arrow's reader would take some text for dates, and give up a whole block for one
line that is broken or has another type.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tensorkiln import errors
from tensorkiln.scoring.arrays import JSON, may_have_overflowed, parse_json_exactly, typed
from tensorkiln.scoring.columns import folded
from tensorkiln.scoring.readers.base import SAMPLED_ROWS, Chunk, Fault, TableReader, in_pieces, is_all_decoded

Object = dict[str, Any]
_LONGEST_DOCUMENT = 64 << 20  # which is parsed whole, unlike lines
_JQ_ADVICE = "'jq -c .[]' converts an array of objects to JSON Lines, and 'jq -c .' indented ones"


class JsonReader(TableReader):
    unit = "line"

    def columns(self, wanted: Sequence[str]) -> pa.Schema | None:
        self._parents = {folded(name[: dot.start()]) for name in wanted for dot in re.finditer(r"\.", name)}
        if self._is_document(self._head().lstrip()):
            self.unit = "row"
        with contextlib.closing(self._lines()) as lines:
            objects, _, faults = self._parsed(next(in_pieces(lines, SAMPLED_ROWS), []))
        if faults and not objects:
            raise errors.InvalidArgumentError(f"'{self.place.name}', {self.unit} {faults[0].number}: {faults[0].error}")
        # For each column, the keys that lead to it.
        self._paths = dict(pair for each in objects for pair in self._keys(each))
        return self._schema() if objects else None

    def search(self, missing: Sequence[str]) -> pa.Schema:
        left = set(map(folded, missing))
        # Only lines that may hold one of the keys are parsed. Writers escape what is not plain ASCII.
        keys = {name.rpartition(".")[2] for name in left}
        if not all(re.fullmatch(r"[\w .:,-]+", key, re.ASCII) for key in keys):
            keys.add("\\")
        with contextlib.closing(self._lines()) as lines:
            for piece in in_pieces(lines, SAMPLED_ROWS):
                text = "".join(line for _, line in piece).casefold()
                if any(key in text for key in keys):
                    paths = dict(pair for each in self._parsed(piece)[0] for pair in self._keys(each))
                    found = {folded(name): name for name in reversed(paths) if folded(name) in left}
                    self._paths |= {name: paths[name] for name in found.values()}
                    if not (left := left - found.keys()):
                        break
        return self._schema()

    def _pieces(self, names: Sequence[str], size: int, after: int) -> Generator[Chunk]:
        with contextlib.closing(self._lines()) as numbered:
            for lines in in_pieces(numbered, size):
                if lines[-1][0] > after:
                    objects, numbers, faults = self._parsed(lines)
                    columns = [self._column(objects, name) for name in names]
                    if any(map(may_have_overflowed, columns)):
                        texts = dict(lines)
                        objects = [parse_json_exactly(texts[number].removeprefix("\ufeff")) for number in numbers]
                        columns = [self._column(objects, name) for name in names]
                    yield Chunk(pa.record_batch(columns, names), np.array(numbers, int), faults, lines[-1][0])

    def _keys(self, value: Object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, tuple[str, ...]]]:
        """An object's columns, each with its keys.

        Nested ones count only if the job asks, as they may differ by row.
        """
        for key, item in value.items():
            name = ".".join((*path, key))
            yield name, (*path, key)
            if isinstance(item, dict) and folded(name) in self._parents:
                yield from self._keys(item, (*path, key))

    def _schema(self) -> pa.Schema:
        return pa.schema(dict.fromkeys(self._paths, pa.string()))

    def _column(self, objects: list[Object], name: str) -> pa.Array:
        first, *inner = self._paths[name]
        values = [each.get(first) for each in objects]
        if None in values:  # other lines may spell the key in another letter case
            for other in set().union(*objects) - self._paths.keys():
                if folded(other) == folded(first):
                    values = [each.get(other, value) for each, value in zip(objects, values, strict=True)]
        for key in inner:
            values = [value.get(key) if isinstance(value, dict) else None for value in values]
        array = typed(values) if len(set(map(type, values)) - {type(None)}) <= 1 else None
        if array is None:
            return pa.array([None if value is None else json.dumps(value) for value in values], pa.string()).cast(JSON)
        return array

    def _parsed(self, lines: Sequence[tuple[int, str]]) -> tuple[list[Object], list[int], list[Fault]]:
        objects, numbers, faults = [], [], []
        is_decoded = is_all_decoded("".join([line for _, line in lines]))
        for number, line in lines:
            if not is_decoded and (fault := self._undecoded(number, line)):
                faults.append(fault)
                continue
            try:
                value = json.loads(line.removeprefix("\ufeff"))  # files that were joined have a mark at each start
                if not isinstance(value, dict):
                    raise ValueError(f"it starts with {line.strip()[0]}")
            except (ValueError, RecursionError) as problem:
                error = errors.InvalidArgumentError(f"it is not a JSON object: {_cause(problem)}")
                faults.append(Fault(number, error, line.strip()))
            else:
                objects.append(value)
                numbers.append(number)
        return objects, numbers, faults

    def _lines(self) -> Generator[tuple[int, str]]:
        with self._text(newline=None) as file:
            if self.unit == "line":
                yield from (pair for pair in enumerate(file, 1) if not pair[1].isspace() and pair[1] != "\x1a")
            else:
                rows = self._document_rows(file.read(_LONGEST_DOCUMENT + 1))
                yield from enumerate((json.dumps(row, ensure_ascii=False) for row in rows), 1)

    def _is_document(self, head: str) -> bool:
        """Whether the file is one JSON value, and not one a line.

        pandas writes one line, with an object for each column that has the rows' labels as its keys.
        """
        first_line, _, rest = head.partition("\n")
        if head.startswith("[") or first_line.strip() == "{":
            return True
        start = re.match(r'\{\s*"([^"]*)"\s*:\s*\{\s*"', first_line)
        if not start or rest.strip() or self._parents:
            return False
        with self._text(newline=None) as file:
            text = file.read(_LONGEST_DOCUMENT + 1)
        with contextlib.suppress(ValueError, RecursionError):
            return _is_columns(json.loads(text))
        return len(text) > _LONGEST_DOCUMENT and "\n" not in text

    def _document_rows(self, text: str) -> Iterator[object]:
        problem = f"is not JSON Lines, and is longer than a JSON document may be, {_LONGEST_DOCUMENT:,} characters"
        if len(text) <= _LONGEST_DOCUMENT:
            problem = "is not JSON Lines, in which each line is a whole object, nor an array of objects"
            try:
                document = parse_json_exactly(text)
            except (ValueError, RecursionError) as failure:
                problem += f" ({_cause(failure)})"
            else:
                if isinstance(document, list):
                    return iter(document)
                if _is_columns(document):
                    labels = next(iter(document.values()))
                    return ({name: column[label] for name, column in document.items()} for label in labels)
        raise self._unreadable(f"{problem}; {_JQ_ADVICE}. To score each file whole, give --format files")


def _is_columns(document: Object) -> bool:
    columns = list(document.values())
    return bool(columns) and all(isinstance(each, dict) and each.keys() == columns[0].keys() for each in columns)


def _cause(problem: Exception) -> str:
    if isinstance(problem, json.JSONDecodeError):
        return f"{problem.msg} at character {problem.pos + 1}"
    return str(problem)
