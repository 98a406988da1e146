"""Which of a file's columns go to which inputs, and which are kept."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from tensorkiln import errors
from tensorkiln.formats.source import full_name
from tensorkiln.scoring.columns import Columns, folded
from tensorkiln.scoring.datasets import DataFile
from tensorkiln.scoring.readers.base import TableReader
from tensorkiln.scoring.subject import Subject
from tensorkiln.system.log import logger

if TYPE_CHECKING:
    from tensorkiln.scoring.examples import Feature


class ColumnBinding(NamedTuple):
    """What a job takes from one file.

    `inputs` has the columns of each input, and `examples` those of each feature of an input that takes a tf.Example.
    `kept` maps the output's names to columns.
    """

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
    """Matches the model's inputs to each file's columns.

    `mapping` gives the columns for the inputs, and for the features of a tf.Example, that go by another name.
    """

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
        self.wanted = _spellings(names)
        self._defaulted: set[str] = set()  # the features and inputs of which the user has been warned

    def bind(self, reader: TableReader, file: DataFile) -> tuple[ColumnBinding, dict[str, pa.Scalar]] | None:
        """A file's binding, and the columns that its folders give it. None for a file with neither columns nor rows."""
        schema = reader.columns(self.wanted)
        if schema is None:
            return None
        if missing := self._missing(Columns(reader.place.name, [*schema.names, *file.partition]), reader):
            schema = reader.search(_spellings(missing)) or schema
        own = set(map(folded, schema.names))
        partition = {key: value for key, value in file.partition.items() if folded(key) not in own}
        remark = reader.remark
        if file.unnamed_folder:
            remark = f"If the folder '{file.unnamed_folder}' is a column's value, name that column with --partitions"
        columns = Columns(reader.place.name, [*schema.names, *partition], remark)
        inputs, examples = {}, {}
        for key, port in self._subject.inputs.items():
            if names := self._named(columns, key) or self._default(reader, key):
                inputs[key] = names
                if port.kind != "dense" and len(names) > 1:
                    raise errors.InvalidArgumentError(f"'{key}' is sparse or ragged, and takes one column of lists")
            elif self._parsed.get(key):
                examples[key] = self._features(columns, key)
            elif not port.has_default:
                raise _no_column(columns, "input", key)
        if not inputs and not examples:
            raise _no_column(columns, "input", next(iter(self._subject.inputs)))
        kept = dict(columns.require(self._keep, "to keep"))
        self._note_defaults(columns, reader, file)
        types = [(partition[name] if name in partition else schema.field(name)).type for name in kept.values()]
        return ColumnBinding(inputs, examples, kept, types), partition

    def has_column(self, reader: TableReader, file: DataFile, key: str) -> bool:
        """Whether the user or the file gives a column for an input."""
        schema = reader.columns(self.wanted)
        return key in self._mapping or Columns("", [*(schema.names if schema else ()), *file.partition]).has(key)

    def _missing(self, columns: Columns, reader: TableReader) -> list[str]:
        """The names of the columns that the job would use, and does not see."""
        names = list(self._keep)
        for key in self._subject.inputs:
            if key in self._mapping:
                names += self._mapping[key]
            elif not (columns.has(key) or columns.has(key.removesuffix(":0")) or self._default(reader, key)):
                features = [feature.name for feature in self._parsed.get(key, ())]
                names += [name for each in features or [key] for name in self._mapping.get(each, [each])]
        return [name for name in names if not columns.has(name)]

    def _note_defaults(self, columns: Columns, reader: TableReader, file: DataFile) -> None:
        """Warn of each input that takes the model's default. That is an error if a folder's name may hold its value."""
        for name in self._missing(columns, reader):
            if file.unnamed_folder:
                raise columns.missing(name, "for the model")
            if name not in self._defaulted:
                self._defaulted.add(name)
                logger().warning("'%s' has no column '%s', so the model's default applies", reader.place.name, name)

    def _named(self, columns: Columns, key: str) -> list[str]:
        if key in self._mapping:
            return [column for _, column in columns.require(self._mapping[key], f"for '{key}'")]
        found = columns.find(key) or columns.find(key.removesuffix(":0"))
        return [found] if found else []

    def _default(self, reader: TableReader, key: str) -> list[str]:
        """The reader's own choice of column, if this is the model's only input or its only string input."""
        is_string = key in self._strings
        is_only = [key] == (list(self._parsed) or self._strings or list(self._subject.inputs))
        column = reader.default_column(is_string, key in self._parsed) if is_only else None
        return [column] if column else []

    def _features(self, columns: Columns, key: str) -> list[tuple[Feature, list[str]]]:
        pairs = [(feature, self._named(columns, feature.name)) for feature in self._parsed[key]]
        has_any = any(names for _, names in pairs)
        for feature, names in pairs:
            if not names and (feature.is_required or not has_any):
                raise _no_column(columns, "feature", feature.name)
        return [(feature, names) for feature, names in pairs if names]


def _spellings(names: Sequence[str]) -> list[str]:
    """Every column name that these could mean: with or without `:0`, and whole or split at commas."""
    return [part for name in names for part in (name, name.removesuffix(":0"), *name.split(","))]


def _no_column(columns: Columns, kind: str, name: str) -> errors.Error:
    return columns.missing(name, f"for the model's {kind}", f"To use others, give --column {name}=COLUMN[,COLUMN...]")
