"""`batch`."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from tensorkiln import errors
from tensorkiln.formats.read_access import Places
from tensorkiln.model.call import Call, Choice
from tensorkiln.model.model import Model, loader_of
from tensorkiln.model.opening import as_model
from tensorkiln.model.signature import Signature
from tensorkiln.system import extras
from tensorkiln.system.failures import reporting_shortages

if TYPE_CHECKING:
    from tensorkiln.eager.functions import ConcreteFunction, TracedFunction
    from tensorkiln.scoring.job import Summary


@reporting_shortages()
def batch(
    model: str | os.PathLike[str] | Model | Signature | TracedFunction | ConcreteFunction,
    inputs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    *,
    keep: str | Sequence[str] | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    signature: str | None = None,
    constants: Mapping[str, object] | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    decimal_comma: bool = False,
    quoting: Literal["double", "backslash", "none"] | None = None,
    skip_spaces: bool | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    partitions: str | Sequence[str] | None = None,
    batch_size: int | None = None,
    on_error: Literal["stop", "skip"] = "stop",
    rejects: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    resume: bool = False,
    ray: str | None = None,
    workers: int | None = None,
    threads: int | None = None,
    progress: Callable[[int, int | None], object] | None = None,
    allow_read: Places = None,
) -> Summary:
    """Score every row of some files, and write the results in the same order. Returns the counts of rows.

    Args:
        model: A path or a URL, as for `load`; a loaded model; one of its signatures; or a `tk.function` with an
            `input_signature`.
        inputs: Tables, such as Parquet, CSV or JSON Lines files, or media files; as paths, folders, globs or URLs.
        output: A `.parquet`, `.csv` or `.jsonl` file.
        keep: The columns to copy to the output. By default none, or `path` for a folder of files.
        columns: For an input, the column or columns that fill it. By default, the column with its name.
        signature: By default `serving_default`, or the only one.
        constants: Values for the inputs that are the same in every row.
        format: That of the inputs, such as `csv`; `text` for a row a line, or `files` for a row a file.
        encoding: That of text inputs.
        decimal_comma: Whether numbers in text are written like 1,5.
        quoting: How a quoted cell of CSV spells a quotation mark, or `none` if cells are never quoted.
        skip_spaces: Whether the spaces around the cells of CSV are dropped. By default, if its header has them.
        header_row: The number of the header's row, from 1. By default it is found.
        sheet: That of an Excel workbook. By default, the one with the job's columns.
        partitions: The columns whose values are the names of the files' folders, if those are not like `city=Paris`.
        batch_size: The most rows in one call. By default 512, or fewer if rows are large.
        on_error: Whether a bad row stops the job, or goes to the rejects file.
        rejects: That file; by default the output's name with `.rejects.csv` as its suffix.
        overwrite: Replace an output that exists, and discard the work of an unfinished job.
        resume: Go on with an unfinished job even with `overwrite`. Without that, a job always does.
        ray: `local`, or the address of a Ray cluster to run on.
        workers: How many of Ray's workers to use; by default, as many as fit.
        threads: The cores to use; on Ray, those of each worker, which are 1 by default.
        progress: Is called now and then with the rows done so far, and with their total if that is known.
        allow_read: As for `load`. On Ray, each node reads its own files at those paths.
    """
    given = dict(locals())
    extras.require("pyarrow", "batch")
    from tensorkiln.scoring.job import BatchJob
    from tensorkiln.scoring.subject import Subject

    job = BatchJob(**{option.name: given[option.name] for option in dataclasses.fields(BatchJob)})
    if isinstance(model, Signature):
        signature, model = signature or model.name, Model(loader_of(model))
    if isinstance(model, Model) and threads and not ray:
        raise errors.InvalidArgumentError("a loaded model has its threads already; give them to load")
    with _saved_if_traced(model) as source:
        loaded = as_model(source, allow_read, threads=threads, symbolic=True)
        if not loaded.signatures:
            raise errors.InvalidArgumentError(
                "the model has no signature; the command 'tensorkiln batch' takes --feed and --fetch in its place"
            )
        return job.run(Subject.of(Call(loaded, Choice(signature, constants=constants or {}))))


@contextlib.contextmanager
def _saved_if_traced(
    model: str | os.PathLike[str] | Model | TracedFunction | ConcreteFunction,
) -> Iterator[str | os.PathLike[str] | Model]:
    """As files, a traced function can go to a cluster, and be recognised when its job is resumed."""
    if isinstance(model, str | os.PathLike | Model) or not callable(model):
        yield model
        return
    from tensorkiln.export.saved_model import save

    with tempfile.TemporaryDirectory(prefix="tensorkiln-") as folder:
        save(model, f"{folder}/function")
        yield f"{folder}/function"
