"""A job from start to end. All that can be checked is checked before the first row is scored."""

from __future__ import annotations

import codecs
import contextlib
import dataclasses
import os
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tensorkiln import errors
from tensorkiln.cache.keys import key_of
from tensorkiln.scoring.binding import Binder
from tensorkiln.scoring.calling import Arrays, Batching, Caller, Sample, find_batching
from tensorkiln.scoring.datasets import find_files
from tensorkiln.scoring.formats import FILES, parse_kind, without_suffix
from tensorkiln.scoring.journal import Identity, Journal, journal_folder, open_journal
from tensorkiln.scoring.outputs import TEXT_KINDS, ResultFile
from tensorkiln.scoring.places import Place
from tensorkiln.scoring.readers import readers_for
from tensorkiln.scoring.readers.base import Reading
from tensorkiln.scoring.readers.dialect import QUOTINGS
from tensorkiln.scoring.scorer import InputTable, Scored, ScoringPlan, TableInfo, score_here
from tensorkiln.scoring.subject import Subject
from tensorkiln.scoring.uneven import rejoined
from tensorkiln.system import extras
from tensorkiln.system.log import logger

Location = str | os.PathLike[str]  # a path or a URL
_TRIAL_ROWS = 256  # among which a sound row is looked for, to try the model on
_REJECT_COLUMNS = ("file", "row", "reason", "content")
_REJECTS_VERSION = 1  # in the file's last column. One without that column is of version 1 too.


class Summary(NamedTuple):
    """`rows` are in the output, and `rejected` rows in the file `rejects`. `resumed` of those are an earlier run's."""

    rows: int
    rejected: int
    rejects: str | None
    resumed: int
    compilations: int


@dataclasses.dataclass(kw_only=True)
class BatchJob:
    """The arguments of `tensorkiln.batch` that are not about the model."""

    inputs: Location | Iterable[Location]
    output: Location
    keep: str | Sequence[str] | None
    columns: Mapping[str, str | Sequence[str]] | None
    format: str | None
    encoding: str
    decimal_comma: bool
    quoting: str | None
    skip_spaces: bool | None
    header_row: int | None
    sheet: str | None
    partitions: str | Sequence[str] | None
    batch_size: int | None
    on_error: str
    rejects: Location | None
    overwrite: bool
    resume: bool
    ray: str | None
    workers: int | None
    threads: int | None
    progress: Callable[[int, int | None], object] | None

    def __post_init__(self) -> None:
        self._check_options()
        self._output = ResultFile.at(Place.parse(self.output))
        place = self._output.place
        beside = place.renamed(lambda name: f"{without_suffix(name)}.rejects.csv")
        self._rejects = ResultFile.at(Place.parse(self.rejects) if self.rejects else beside)
        if self._rejects.place.path == place.path:
            raise errors.InvalidArgumentError("the output and the rejects need a file each")
        # A job that was stopped between its two files has put the rejects in their place already.
        self._rejects_mark = journal_folder(place) / "rejects published"
        may_be_ours = self._rejects_mark.exists() or (self.resume and journal_folder(place).exists())
        self._replaces_rejects = self.overwrite or may_be_ours
        place.check_free(self.overwrite)
        if self.on_error == "skip":
            self._rejects.place.check_free(self._replaces_rejects)
        self._reading = Reading(*(getattr(self, name) for name in Reading._fields))
        inputs = [*map(Place.parse, _listed("inputs", self.inputs))]
        partitions = _split(_listed("partitions", self.partitions or (), may_be_empty=True))
        self._files = find_files(inputs, parse_kind(self.format) if self.format else None, self.encoding, partitions)
        results = {os.path.realpath(each.place.path) for each in (self._output, self._rejects) if not each.place.url}
        for file in (each.place for each in self._files):
            if (file.path if file.url else os.path.realpath(file.path)) in (*results, place.path):
                raise errors.InvalidArgumentError(f"'{file.name}' is an input, and is where this job writes")

    def run(self, subject: Subject) -> Summary:
        compiled_before = subject.model.stats.compilations
        mapping = {key: _listed("columns", names) for key, names in (self.columns or {}).items()}
        subject = self._with_whole_inputs(subject, mapping)
        tables = self._tables(Binder(subject, mapping, self._kept()))
        kept = self._empty_kept(tables)
        with contextlib.closing(_samples(tables)) as samples:
            batching, example = find_batching(subject, samples, self.batch_size, self.decimal_comma)
        plan = self._plan(subject, batching, kept)
        resumes = self.resume or not self.overwrite
        with open_journal(self._output.place, self._identity(subject, plan, tables), resumes) as journal:
            resumed = journal.progress.rows + journal.progress.rejected
            compilations, first_fault = self._score(subject, plan, tables, example, journal)
            done = journal.progress
            has_rejects = plan.skips or bool(done.rejected)
            if has_rejects:
                self._publish_rejects(journal, plan, kept)
            if done.rejected and not done.rows:
                journal.discard()
                problem = f"every row was rejected, as '{self._rejects.place.name}' shows"
                raise errors.InvalidArgumentError(f"{problem}. {first_fault}" if first_fault else problem)
            outputs = Caller(subject, batching, self.decimal_comma).empty_columns().values()
            self._output.publish(journal.output, kept | dict(zip(plan.names, outputs, strict=True)), self.overwrite, {})
        compilations += subject.model.stats.compilations - compiled_before
        rejects = self._rejects.place.name if has_rejects else None
        return Summary(done.rows, done.rejected, rejects, resumed, compilations)

    def _plan(self, subject: Subject, batching: Batching, kept: Collection[str]) -> ScoringPlan:
        names, reject_names = _apart(subject.outputs, kept, "output"), _apart(_REJECT_COLUMNS, kept, "rejected")
        for key, name in zip(subject.outputs, names, strict=True):
            if key != name:
                logger().warning("the output '%s' is written as '%s', since a kept column has its name", key, name)
        advice = "To set bad rows aside and go on, give --on-error skip"
        if self.overwrite and not self.resume:
            advice += " --resume"
        skips, kind, reject_kind = self.on_error == "skip", self._output.format.kind, self._rejects.format.kind
        return ScoringPlan(batching, self.decimal_comma, skips, kind, names, reject_kind, reject_names, advice)

    def _publish_rejects(self, journal: Journal, plan: ScoringPlan, kept: Collection[str]) -> None:
        types = dict.fromkeys([*kept, *plan.reject_names], pa.string()) | {plan.reject_names[1]: pa.int64()}
        self._rejects.place.check_free(self._replaces_rejects)
        self._rejects_mark.touch()
        empty = {name: pa.nulls(0, type) for name, type in types.items()}
        # The version joins the rows only here, so those that an earlier release has left in the journal get it too.
        (version,) = _apart(["format_version"], kept, "rejected")
        self._rejects.publish(journal.rejects, empty, self._replaces_rejects, {version: _REJECTS_VERSION})

    def _score(
        self, subject: Subject, plan: ScoringPlan, tables: list[InputTable], example: Arrays | None, journal: Journal
    ) -> tuple[int, str | None]:
        """Score what the journal lacks. Returns the compilations that Ray took, and the first bad row's error."""
        start, counts = journal.progress, [table.reader.rows for table in tables]
        total = None if None in counts else sum(filter(None, counts))
        done, compilations, first_fault = start.rows + start.rejected, 0, None
        remaining = tables[start.table :]
        if remaining:
            remaining[0] = remaining[0]._replace(after=start.row)
        results: Generator[Scored]
        if self.ray and remaining:
            from tensorkiln.scoring.on_ray import score_on_ray

            results = score_on_ray(subject, plan, remaining, example, self.ray, self.workers, self.threads or 1)
        else:
            results = score_here(subject, plan, remaining)
        with contextlib.closing(results):
            for scored in results:
                journal.add(scored)
                first_fault = first_fault or scored.first_fault
                done, compilations = done + scored.rows + scored.rejected, compilations + scored.compilations
                if self.progress:
                    self.progress(done, total)
        journal.flush()
        return compilations, first_fault

    def _check_options(self) -> None:
        if self.on_error not in ("stop", "skip"):
            raise errors.InvalidArgumentError(f"on_error is {self.on_error!r}; choose 'stop' or 'skip'")
        if self.quoting not in (None, *QUOTINGS):
            raise errors.InvalidArgumentError(f"quoting is {self.quoting!r}; choose 'double', 'backslash' or 'none'")
        for name in ("batch_size", "header_row", "workers", "threads"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | np.integer) and value >= 1):
                raise errors.InvalidArgumentError(f"{name} is {value!r}; give a whole number above 0")
        if self.columns is not None and not isinstance(self.columns, Mapping):
            raise errors.InvalidArgumentError("give columns by input, such as {'x': ['a', 'b']}")
        if self.progress and not callable(self.progress):
            raise errors.InvalidArgumentError("progress takes a function of the rows done and of their total")
        if self.workers and not self.ray:
            raise errors.InvalidArgumentError("--workers is for --ray; on one machine, --threads sets the cores")
        if self.rejects and self.on_error != "skip":
            raise errors.InvalidArgumentError("--rejects needs --on-error skip")
        if self.ray:
            extras.require("ray", "ray")
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError):
            raise errors.InvalidArgumentError(f"{self.encoding!r} is no encoding, as utf-16 and cp1252 are") from None
        name = codecs.lookup(self.encoding).name
        self.encoding = "utf-8-sig" if name == "utf-8" else name

    def _kept(self) -> list[str]:
        if self.keep is None:
            return ["path"] if all(file.format == FILES for file in self._files) else []
        return _listed("keep", self.keep, may_be_empty=True)

    def _empty_kept(self, tables: list[InputTable]) -> dict[str, pa.Array]:
        """The kept columns with their types, and no rows."""
        if not tables:
            return dict.fromkeys(_split(self._kept()), pa.nulls(0, pa.string()))
        binding = tables[0].info.binding
        return {name: pa.nulls(0, type) for name, type in zip(binding.kept, binding.kept_types, strict=True)}

    def _with_whole_inputs(self, subject: Subject, mapping: Mapping[str, Sequence[str]]) -> Subject:
        """The subject with one input for the parts of each sparse or ragged one, unless those have columns."""

        def has_column(key: str) -> bool:
            binder = Binder(subject, mapping, self._kept())
            readers = readers_for(self._files, self._reading, binder.wanted)
            return any(binder.has_column(reader, file, key) for reader, file in readers)

        inputs = rejoined(subject.ports.inputs, has_column)
        is_same = inputs == subject.ports.inputs
        return subject if is_same else Subject(subject.model, subject.ports._replace(inputs=inputs))

    def _tables(self, binder: Binder) -> list[InputTable]:
        tables: list[InputTable] = []
        for reader, file in readers_for(self._files, self._reading, binder.wanted):
            if bound := binder.bind(reader, file):
                binding, partition = bound
                info = TableInfo(len(tables), reader.place.name, reader.unit, binding)
                tables.append(InputTable(info, reader, partition))
        return tables

    def _identity(self, subject: Subject, plan: ScoringPlan, tables: list[InputTable]) -> Identity:
        """The keys that must match for this job to resume an earlier one. Where it runs and `on_error` may differ.

        Recorded progress holds these keys. So a setting counts only where it is used, and a job without it has the key
        that earlier releases wrote.
        """
        files = [(file.place.bare_path, file.place.size, file.place.stamp, file.format) for file in self._files]
        bindings = [(each.inputs, each.examples, each.kept) for each in (table.info.binding for table in tables)]
        sizes = plan.batching.batch_size, plan.batching.least_rows, plan.batching.chunk_rows
        takes_text = any(port.dtype == "string" for port in subject.inputs.values())
        settings = {
            "quoting": self.quoting in ("backslash", "none") and str(self.quoting),
            "header_row": self.header_row,
            "sheet": self.sheet,
            "partitions": self.partitions and _split(_listed("partitions", self.partitions)),
            "spaced": [table.info.place for table in tables if takes_text and table.reader.skips_spaces],
        }
        used = [pair for pair in settings.items() if pair[1]]
        options = [
            key_of((bindings, sizes, plan.decimal_comma, kind, self.encoding, *used))
            for kind in (plan.reject_kind, *TEXT_KINDS, "parquet")
        ]
        return Identity(subject.fingerprint(), key_of(files), options)


def _samples(tables: list[InputTable]) -> Generator[Sample]:
    """The job's first rows, one by one."""
    left = _TRIAL_ROWS
    for table in tables:
        with contextlib.closing(table.chunks(16)) as chunks:
            for info, chunk in chunks:
                yield from ((chunk.rows.slice(at, 1), info.binding) for at in range(len(chunk.rows)))
                left -= len(chunk.rows) + len(chunk.faults)
                if left <= 0:
                    return


def _apart(names: Collection[str], kept: Collection[str], prefix: str) -> list[str]:
    """The names, each with a prefix if a kept column has it."""
    chosen: list[str] = []
    for name in names:
        if name in kept:
            while name in kept or name in names or name in chosen:
                name = f"{prefix}_{name}"
        chosen.append(name)
    return chosen


def _split(names: Sequence[str]) -> list[str]:
    return [name.strip() for each in names for name in each.split(",")]


def _listed(what: str, given: object, may_be_empty: bool = False) -> list[Any]:
    """An option that takes one name or path, or several, as a list."""
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    if not (items or may_be_empty) or not all(isinstance(item, str | os.PathLike) for item in items):
        raise errors.InvalidArgumentError(f"{what} takes a name or a list of names, not {given!r:.60}")
    return items
