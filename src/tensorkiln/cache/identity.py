"""A model's identity, which ends the name of each of its cache entries.

It depends on the content of the graph and the checkpoint alone. It must never change: a purge finds by it what any
release has written.
"""

from __future__ import annotations

from pathlib import Path

from tensorkiln.cache.keys import hash_file, key_of
from tensorkiln.formats.location import ModelFiles
from tensorkiln.system.failures import reading
from tensorkiln.system.open_files import OpenFile, hold_open

NO_MODEL = "0" * 32  # for eager ops and traced functions
SEVERAL_MODELS = "f" * 32  # for a traced function that calls more than one. Every purge removes these.

Digests = list[tuple[str, bytes]]


def file_digests(files: ModelFiles, held: dict[Path, OpenFile] | None = None) -> Digests:
    """The digest of each file, with the end of its name. Assets are left out: no code depends on them.

    If `held` is given, each file is put there, open.
    """
    digests = []
    for path in files.contents:
        if files.assets and path.is_relative_to(files.assets):
            continue
        with reading(path):
            file = hold_open(path)
            digests.append(("" if path == files.graph else path.suffix or path.name, hash_file(file.descriptor)))
        if held is not None:
            held[path] = file
    return digests


def identity(files: ModelFiles, digests: Digests | None = None) -> str:
    """The key of a model's content. `digests` spare reading its files again."""
    return key_of(files.kind, files.graph.suffix == ".pbtxt", digests or file_digests(files))


def owner_of(entry: str) -> str:
    """The identity of the model that an entry with this name belongs to."""
    return entry.partition(".")[0].rpartition("-")[2]
