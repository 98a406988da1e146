"""Which files an input means: those that hold its data, with the columns in their folders' names."""

from __future__ import annotations

import fnmatch
import functools
import posixpath
import re
import urllib.parse
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pyarrow as pa

from tensorkiln import errors
from tensorkiln.scoring.formats import FILES, Format, detect, has_media_suffix
from tensorkiln.scoring.places import Place

_MARKER = re.compile(r"_(SUCCESS|(common_)?metadata|(committed|started)_\w+)|.*_\$folder\$|Thumbs\.db|desktop\.ini")
_DOCUMENT = re.compile(r"(readme|licen[cs]e|notice|changelog)(\.(txt|rst|html|pdf))?|.*\.md|~\$.*", re.IGNORECASE)
# These keep the files of earlier versions and deleted rows beside the current ones. Each is known by a name
# in its top folder, and Hudi by one in each partition too.
_TABLE_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", ".hoodie_partition_metadata": "a Hudi"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_PYARROW_PART = re.compile(r"part-(0|[1-9]\d*)\.\w+")
_REQUESTS_AT_ONCE = 8


class DataFile(NamedTuple):
    """An input file. `partition` has the columns that its folders give it.

    `unnamed_folder` is a folder that may be such a value without its column's name, as `pyarrow.dataset` writes them.
    """

    place: Place
    format: Format
    partition: dict[str, pa.Scalar]
    unnamed_folder: str | None


def find_files(inputs: Sequence[Place], kind: str | None, encoding: str, partitions: Sequence[str]) -> list[DataFile]:
    """Every file that the inputs mean, in order. `partitions` names the columns of the innermost folders."""
    found = [each for given in inputs for each in _files_of(given, kind, encoding)]
    values = [_partition(file, partitions) for file, _, _ in found]
    texts = {key for each in values for key, value in each.items() if not _is_whole(value)}

    @functools.cache
    def typed(key: str, value: str | None) -> pa.Scalar:
        return pa.scalar(value, pa.string()) if key in texts else pa.scalar(int(value) if value else None, pa.int64())

    return [
        DataFile(file, format, {key: typed(key, each[key]) for key in each}, None if partitions else folder)
        for (file, format, folder), each in zip(found, values, strict=True)
    ]


def _files_of(given: Place, kind: str | None, encoding: str) -> Iterator[tuple[Place, Format, str | None]]:
    """The files that one input means, each with its format and with its folder if that may be an unnamed partition."""
    base, found = given.matches()
    if base is None:
        yield found[0], detect(found[0], kind, encoding), None
        return
    pattern = given.path[len(base) :].split("/")
    files = [file for file in found if _is_data(file, base, pattern, kind)]
    if not files and (left_out := [file for file in found if not _MARKER.fullmatch(posixpath.basename(file.path))]):
        raise errors.MissingFileError(
            f"'{given.name}' has only files that are hidden or left over, such as '{left_out[0].name}'; "
            "to score one, give its name"
        )
    if kind != FILES.kind:
        files = [file for file in files if not _DOCUMENT.fullmatch(posixpath.basename(file.path))] or files
        # This comes first, or an Iceberg table would be refused for the formats of its metadata, with bad advice.
        _check_loose(list(filter(_may_be_columnar, files)), base)
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        mapped = pool.map if given.url else map
        formats = list(mapped(functools.partial(detect, kind=kind, encoding=encoding), files))
    _check_alike(given, files, formats)
    for file, format in zip(files, formats, strict=True):
        *folders, name = file.path[len(base) :].strip("/").split("/")
        is_unnamed = folders and "=" not in folders[-1] and _PYARROW_PART.fullmatch(name)
        yield file, format, folders[-1] if is_unnamed else None


def _is_data(file: Place, base: str, pattern: Sequence[str], kind: str | None) -> bool:
    """Whether a file that was found in a folder or by a glob holds rows.

    As for Spark and PyArrow, names that start with `.` or `_` do not, unless the pattern asks for them. Partitions are
    spared, and so are files that are scored whole, since cameras write names like `_DSC0001.jpg`.
    """
    *folders, name = file.path[len(base) :].split("/")

    def is_hidden(part: str) -> bool:
        if not (part.startswith(".") or (part.startswith("_") and "=" not in part)):
            return False
        return not any(each.startswith(part[0]) and fnmatch.fnmatchcase(part, each) for each in pattern)

    if not name or _MARKER.fullmatch(name) or any(map(is_hidden, folders)):
        return False
    return not is_hidden(name) or (name[0] == "_" and (kind == FILES.kind or has_media_suffix(file)))


def _check_alike(given: Place, files: Sequence[Place], formats: Sequence[Format]) -> None:
    """Refuses a mixture of tables, plain text and media: notes or pictures among tables are not further rows."""
    sorts = {"files": "media", "txt": "plain text"}
    examples = {sorts.get(format.kind, "tables"): file for file, format in zip(files, formats, strict=True)}
    if len(examples) > 1:
        listed = " and ".join(f"{sort}, such as '{file.name}'," for sort, file in examples.items())
        raise errors.InvalidArgumentError(
            f"'{given.name}' mixes {listed.removesuffix(',')}. Choose among them with a glob, such as '**/*.csv'; "
            "or say what all of them are with --format"
        )


def _may_be_columnar(file: Place) -> bool:
    named = Format.of(file.bare_path)
    return named.kind in ("parquet", "orc") if named else not has_media_suffix(file)


def _check_loose(files: Sequence[Place], base: str) -> None:
    """Refuses files that belong to a table whose log alone says which of them count."""
    roots = {}
    for folder, file in {posixpath.dirname(file.path): file for file in files}.items():
        while folder.strip("/"):
            is_partition = "=" in posixpath.basename(folder)
            if not is_partition:
                roots[folder] = file
                if len(folder) <= len(base):
                    break
            folder = posixpath.dirname(folder)
    for root, file in roots.items():
        logs = {f"{root}/{log}": table for log, table in _TABLE_LOGS.items()}
        if posixpath.basename(root) == "data":
            logs[f"{posixpath.dirname(root)}/metadata/*.metadata.json*"] = "an Iceberg"
        for log, table in logs.items():
            if file.has_neighbour(*posixpath.split(log)):
                raise errors.UnimplementedError(
                    f"'{file.name}' is part of {table} table, whose folder also holds rows that were replaced or "
                    "deleted; export the table to plain Parquet, and score that"
                )


def _is_whole(value: str | None) -> bool:
    """Whether a partition's value loses nothing as an integer, as `007` would."""
    return value is None or bool(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value))


def _partition(file: Place, names: Sequence[str]) -> dict[str, str | None]:
    """The columns from folders such as `city=Paris`, anywhere in the path. Writers escape them as in a URL."""
    folders = file.bare_path.split("/")[:-1]
    pairs = [folder.split("=", 1) for folder in folders if "=" in folder]
    pairs += [[name, folder] for name, folder in zip(names[::-1], folders[::-1], strict=False) if "=" not in folder]
    unquote = urllib.parse.unquote
    return {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs}
