"""Which of a file's columns go to which inputs, and which are kept."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from tensorkiln import errors
from tensorkiln.frontend.loader import full_name
from tensorkiln.scoring.columns import Columns
from tensorkiln.scoring.readers.base import Reader
from tensorkiln.scoring.subject import Subject

if TYPE_CHECKING:
    from tensorkiln.scoring.examples import Feature

_FILES_REMARK = ". It is read whole, as a row of bytes; if it is a table, give --format csv, jsonl, parquet or tfrecord"


class Binding(NamedTuple):
    """`examples` are the inputs that take a tf.Example made of columns. `kept` maps the output's names to columns."""

    inputs: dict[str, list[str]]
    examples: dict[str, list[tuple[Feature, list[str]]]]
    kept: dict[str, str]
    kept_types: list[pa.DataType]

    @property
    def input_columns(self) -> list[str]:
        lists = [*self.inputs.values(), *(names for pairs in self.examples.values() for _, names in pairs)]
        return list(dict.fromkeys(name for names in lists for name in names))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.input_columns, *self.kept.values()]))


class Binder:
    """`mapping` gives the columns for inputs, and for the features of a tf.Example, that go by another name."""

    def __init__(self, subject: Subject, mapping: Mapping[str, Sequence[str]], keep: Sequence[str]) -> None:
        self._subject, self._keep = subject, keep
        self._strings = [key for key, port in subject.inputs.items() if port.dtype == "string"]
        self._parsed = subject.parsed_inputs if self._strings else {}
        features = [feature.name for features in self._parsed.values() for feature in features]
        keys = {port.tensors[0]: key for key, port in subject.inputs.items()}
        self._mapping: dict[str, Sequence[str]] = {}
        for name, columns in mapping.items():
            key = name if name in subject.inputs or name in features else keys.get(full_name(name))
            if key is None:
                listed = ", ".join(f"'{each}'" for each in (*subject.inputs, *features))
                raise errors.InvalidArgumentError(f"columns are given for '{name}', but the model takes {listed}")
            self._mapping[key] = columns
        names = [*keep, *(each for key in (*subject.inputs, *features) for each in self._mapping.get(key, [key]))]
        self._wanted = [part for name in names for part in (name, name.removesuffix(":0"), *name.split(","))]

    def bind(self, reader: Reader) -> Binding | None:
        """None for a file with neither columns nor rows."""
        schema = reader.columns(self._wanted)
        if schema is None:
            return None
        columns = Columns(reader.place.name, schema.names, _FILES_REMARK * (reader.unit == "file"))
        inputs, examples = {}, {}
        for key, port in self._subject.inputs.items():
            if names := self._named(columns, key) or self._default(reader, key):
                inputs[key] = names
            elif self._parsed.get(key):
                examples[key] = self._features(columns, key)
            elif not port.has_default:
                raise _missing(columns, "input", key)
        if not inputs and not examples:
            raise _missing(columns, "input", next(iter(self._subject.inputs)))
        kept = dict(columns.require(self._keep, "to keep"))
        return Binding(inputs, examples, kept, [schema.field(column).type for column in kept.values()])

    def _named(self, columns: Columns, key: str) -> list[str]:
        if key in self._mapping:
            return [column for _, column in columns.require(self._mapping[key], f"for '{key}'")]
        found = columns.find(key) or columns.find(key.removesuffix(":0"))
        return [found] if found else []

    def _default(self, reader: Reader, key: str) -> list[str]:
        is_only = key in self._strings and [key] == (list(self._parsed) or self._strings)
        column = reader.default_column(key in self._parsed) if is_only else None
        return [column] if column else []

    def _features(self, columns: Columns, key: str) -> list[tuple[Feature, list[str]]]:
        pairs = [(feature, self._named(columns, feature.name)) for feature in self._parsed[key]]
        has_any = any(names for _, names in pairs)
        for feature, names in pairs:
            if not names and (feature.is_required or not has_any):
                raise _missing(columns, "feature", feature.name)
        return [(feature, names) for feature, names in pairs if names]


def _missing(columns: Columns, kind: str, name: str) -> errors.Error:
    return columns.missing(name, f"for the model's {kind}", f". To use others, give --column {name}=COLUMN[,COLUMN...]")
