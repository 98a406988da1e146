"""`tensorkiln batch`."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Annotated

import typer

from tensorkiln.cli.calls import open_call
from tensorkiln.cli.options import Json, ModelOptions, RunOptions, assignments, option, with_groups
from tensorkiln.cli.terminal import counted, note, say, show_json
from tensorkiln.system import extras

_SECONDS_BETWEEN_LINES = 10  # of progress, where there is no terminal


class OnError(enum.StrEnum):
    stop = "stop"
    skip = "skip"


class Quoting(enum.StrEnum):
    double = "double"
    backslash = "backslash"
    none = "none"


_option = functools.partial(option, "Data")


@dataclasses.dataclass(frozen=True)
class JobOptions:
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT...", help="Tables, such as Parquet, CSV or JSON Lines, or media; folders; globs; URLs."
        ),
    ]
    output: Annotated[str, _option("--output -o", "FILE", "A .parquet, .csv or .jsonl file.")]
    keep: Annotated[list[str] | None, _option("--keep", "COLUMN,...", "Copy columns to the output. Repeatable.")] = None
    columns: Annotated[
        list[str] | None, _option("--column", "INPUT=COLUMN,...", "The columns that fill an input. Repeatable.")
    ] = None
    format: Annotated[
        str | None, _option("--format", "NAME", "Such as csv; text (a row a line); files (a row a file).")
    ] = None
    encoding: Annotated[str, _option("--encoding", "NAME", "That of text inputs.")] = "utf-8"
    decimal_comma: Annotated[bool, _option("--decimal-comma", None, "Numbers are written like 1,5.")] = False
    quoting: Annotated[Quoting | None, _option("--quoting", None, "How CSV spells a quotation mark in a cell.")] = None
    skip_spaces: Annotated[
        bool | None,
        _option("--skip-spaces/--keep-spaces", None, "Around CSV's cells. By default as in the header."),
    ] = None
    header_row: Annotated[int | None, _option("--header-row", "N", "The header's row, from 1.", min=1)] = None
    sheet: Annotated[str | None, _option("--sheet", "NAME", "That of an Excel workbook.")] = None
    partitions: Annotated[
        list[str] | None, _option("--partitions", "COLUMN,...", "The columns whose values name the files' folders.")
    ] = None
    batch_size: Annotated[int | None, _option("--batch-size", "N", "The most rows in one call.", min=1)] = None
    on_error: Annotated[OnError, _option("--on-error", None, "What a bad row does.")] = OnError.stop
    rejects: Annotated[
        str | None, _option("--rejects", "FILE", "Where skipped rows go. By default OUTPUT.rejects.csv.")
    ] = None
    overwrite: Annotated[bool, _option("--overwrite", None, "Replace an output, and discard unfinished work.")] = False
    resume: Annotated[bool, _option("--resume", None, "Go on with unfinished work even with --overwrite.")] = False
    ray: Annotated[str | None, _option("--ray", "ADDRESS", "Run on Ray: 'local', 'auto' or HOST:PORT.")] = None
    workers: Annotated[
        int | None, _option("--workers", "N", "Ray's workers, of --threads CPUs each. By default all that fit.", min=1)
    ] = None


@with_groups
def batch(options: ModelOptions, given: JobOptions, running: RunOptions, as_json: Json = False) -> None:
    """Score every row of a data set, on this machine or on a Ray cluster."""
    extras.require("pyarrow", "batch")
    from tensorkiln.scoring.job import BatchJob
    from tensorkiln.scoring.subject import Subject

    start = time.perf_counter()
    arguments = dataclasses.asdict(given)
    arguments["columns"] = assignments("--column", given.columns or ())
    with _progress() as progress:
        job = BatchJob(**arguments, threads=running.threads, progress=progress)
        call = open_call(options, dataclasses.replace(running, symbolic=True))
        summary = job.run(Subject.of(call))
    seconds = time.perf_counter() - start
    if as_json:
        show_json(summary._asdict() | {"seconds": seconds})
        return
    resumed = f", after resuming at {summary.resumed:,}" if summary.resumed else ""
    say(f"Wrote {counted(summary.rows, 'row')} in {seconds:.1f} s{resumed}.")
    if summary.rejected:
        note(f"warning: {counted(summary.rejected, 'row')} rejected; see '{summary.rejects}'")


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[int, int | None], None]]:
    """A bar on a terminal, and otherwise a line now and then."""
    if sys.stderr.isatty():
        from rich import progress
        from rich.console import Console

        count = progress.TextColumn("{task.completed:,.0f} rows")
        columns = progress.BarColumn(), count, progress.TaskProgressColumn(), progress.TimeRemainingColumn()
        with progress.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
            task = bar.add_task("", total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return
    last = time.monotonic()

    def report(done: int, total: int | None) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            note(f"{done:,} of {counted(total, 'row')}" if total else counted(done, "row"))
            last = time.monotonic()

    yield report
