"""What kind of file an input is. Its content decides; its name settles only what the content leaves open."""

from __future__ import annotations

import contextlib
import json
import re
import zipfile
from typing import NamedTuple

from tensorkiln import errors
from tensorkiln.formats.tensorflow.checkpoints.table import masked_crc
from tensorkiln.scoring.places import Place, files_in_zip
from tensorkiln.system import extras

_KINDS = {
    **dict.fromkeys(["parquet", "pq"], "parquet"),
    **dict.fromkeys(["arrow", "feather", "ipc"], "arrow"),
    **dict.fromkeys(["jsonl", "ndjson", "json"], "jsonl"),
    **dict.fromkeys(["tfrecord", "tfrecords"], "tfrecord"),
    **{kind: kind for kind in ("csv", "tsv", "txt", "orc", "xlsx")},
}
_CODECS = {"gz": "gzip", "gzip": "gzip", "bz2": "bz2", "zst": "zstd", "zstd": "zstd", "xz": "xz", "zip": "zip"}
_SUFFIX = re.compile(rf"\.({'|'.join(_KINDS)})(?:-\d+(?:-of-\d+)?)?(?:\.({'|'.join(_CODECS)}))?$", re.IGNORECASE)
_MEDIA_SUFFIX = re.compile(r"\.(jpe?g|png|gif|bmp|webp|tiff?|wav|mp3|flac|ogg|mp4)$", re.IGNORECASE)
_CODEC_STARTS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d(1AY&SY|\x17rE8P)",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "xz": rb"\xfd7zXZ\0",
    "lz4": rb"\x04\x22\x4d\x18",
    "zip": rb"PK\x03\x04",
}
_KIND_STARTS = {"parquet": rb"PAR1[\0-\x08\x15]", "arrow": rb"ARROW1\0\0|\xff{4}", "orc": rb"ORC"}
_TEXT_KINDS = ("csv", "tsv", "jsonl", "txt")
_HEAD_BYTES = 8192
_CHOICES = "parquet, csv, tsv, jsonl, text, xlsx, arrow, orc, tfrecord or files"


class Format(NamedTuple):
    """A kind of file and its compression.

    The kind `text` has a row a line. So has `txt`, the kind of a `.txt` file, unless it turns out to have a header. A
    job's recorded progress names its inputs by this class's `repr`, which therefore must not change.
    """

    kind: str
    codec: str | None = None

    @classmethod
    def of(cls, name: str) -> Format | None:
        """The format that a file's name claims."""
        match = _SUFFIX.search(name)
        return cls(_KINDS[match[1].lower()], _CODECS.get((match[2] or "").lower())) if match else None


FILES = Format("files")


def parse_kind(option: str) -> str:
    """The kind that `--format` names. It may add a compression, as in `csv.gz`, which the content shows anyway."""
    if option in ("files", "text", "txt"):
        return "text" if option == "txt" else option
    if format := Format.of(f".{option}"):
        return format.kind
    raise errors.InvalidArgumentError(f"the format is {option!r}; choose {_CHOICES}")


def without_suffix(name: str) -> str:
    return _SUFFIX.sub("", name)


def has_media_suffix(file: Place) -> bool:
    return bool(_MEDIA_SUFFIX.search(file.bare_path))


def detect(file: Place, kind: str | None, encoding: str) -> Format:
    """A file's format. `kind` is what the user gave, if anything. Media go by suffix, to spare a request for each."""
    if kind == FILES.kind or (not kind and has_media_suffix(file)):
        return FILES
    head, name = file.head(None, _HEAD_BYTES), file.bare_path
    codec = None if _is_tfrecord(head) else _matching(_CODEC_STARTS, head)
    if codec == "zip":
        members = _members(file)
        if "xl/workbook.xml" in members:
            return Format("xlsx")
        if len(members) != 1 or "mimetype" in members:
            raise errors.InvalidArgumentError(
                f"'{file.name}' is a zip archive of {len(members)} files; unpack it, or if it is a spreadsheet, "
                "save it as .xlsx or .csv"
            )
        name = members[0] if Format.of(members[0]) else name
    if kind:
        return Format(kind, codec)
    named = Format.of(name)
    return _by_content(file, file.head(codec, _HEAD_BYTES) if codec else head, named and named.kind, codec, encoding)


def _by_content(file: Place, head: bytes, named: str | None, codec: str | None, encoding: str) -> Format:
    if not head:
        return Format(named or "csv", codec)
    if _is_tfrecord(head):
        return Format("tfrecord", codec)
    text = head.decode(encoding, "replace")
    if not re.search(r"[\0-\x08]", text):
        return Format(_text_kind(text, named), codec)
    if kind := _matching(_KIND_STARTS, head):
        return Format(kind, codec)
    extras.require("filetype", "batch")
    import filetype

    found = filetype.guess(head)
    if found and not codec and found.mime.startswith(("image/", "audio/", "video/")):
        return FILES
    if named and not found:  # damaged, or in another encoding, as its reader will say
        return Format(named, codec)
    what = f"a .{found.extension} file, which is" if found else "in a format that is"
    raise errors.InvalidArgumentError(
        f"'{file.name}' is {what} neither media nor a table that can be read. Convert it to Parquet or CSV; "
        "or to score each file whole, as bytes, give --format files"
    )


def _text_kind(text: str, named: str | None) -> str:
    if named == "jsonl":
        return "jsonl" if re.search(r"^\W*[\[{]|\A\s*\Z", text, re.MULTILINE) else "csv"
    first_line = text.lstrip().partition("\n")[0]
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(json.loads(first_line), dict):
            return "jsonl"
    if re.match(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:', text):
        return "jsonl"
    return named if named in _TEXT_KINDS else "csv"


def _matching(starts: dict[str, bytes], head: bytes) -> str | None:
    return next((name for name, start in starts.items() if re.match(start, head)), None)


def _is_tfrecord(head: bytes) -> bool:
    """A record starts with its length, and the checksum of that."""
    return len(head) >= 12 and masked_crc(head[:8]) == int.from_bytes(head[8:12], "little")


def _members(file: Place) -> list[str]:
    with file.opened(seeks=True) as content, zipfile.ZipFile(content) as archive:
        return files_in_zip(archive)
