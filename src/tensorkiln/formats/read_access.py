"""Which files a model's ops may read: those in a SavedModel's folder, and those that the caller allows.

A bare graph or a checkpoint lies in a folder that is not its own, such as a home folder, and gets no part of it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeAlias

from tensorkiln import errors
from tensorkiln.formats.location import SAVED_MODEL_NAMES, ModelFiles, checkpoint_files, plain_prefix
from tensorkiln.system.failures import reading

Places: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None


def allowing(files: ModelFiles, allow_read: Places) -> ModelFiles:
    """The same model, permitted to read these files and folders."""
    given = [allow_read] if isinstance(allow_read, str | bytes | os.PathLike) else allow_read
    try:
        names = [] if given is None else list(map(os.fsdecode, given))
    except TypeError:
        raise errors.InvalidArgumentError(f"allow_read is {allow_read!r:.60}; give a list of paths") from None
    for name in names:
        if not name or "\0" in name or "://" in name:
            shown = "a URL" if "://" in name else repr(name)  # a URL may hold a password
            raise errors.InvalidArgumentError(f"allow_read has {shown}; give the paths of local files or folders")
    places = [Path(os.path.expanduser(name)).absolute() for name in names]
    if files.lease is not None:  # the folder of a download or an archive holds nothing but what came with the model
        places.append(files.folder)
    return files._replace(allowed=tuple(places))


def readable_file(files: ModelFiles, name: str) -> Path:
    """The real path of a file that an op names, unless the model may not read it."""
    place = Path(_find(files, name, lambda path: [Path(path)] if os.path.exists(path) else []))
    with reading(place):
        if place.exists() and not place.is_file():
            raise errors.FailedPreconditionError(f"'{name}' is not a regular file")
    return Path(os.path.realpath(place))


def readable_checkpoint(files: ModelFiles, prefix: str) -> str:
    """The full prefix of a checkpoint that an op names, unless the model may not read it. It may read its own."""
    own = files.checkpoint
    if own and own in map(plain_prefix, (os.path.abspath(prefix), os.path.join(files.folder, prefix))):
        return own
    return _find(files, prefix, checkpoint_files)


def _find(files: ModelFiles, name: str, files_at: Callable[[str], list[Path]]) -> str:
    """The permitted path that a name means. `files_at` lists the existing files that such a path stands for.

    A relative name is looked for in the working folder, as TensorFlow does, and then in the model's.
    """
    if not name or "\0" in name:
        raise errors.MissingFileError(f"{name!r} is not a path")
    with reading(name):
        places = {place: files_at(place) for place in _meanings(files, name)}
    permitted = [
        place for place, found in places.items() if all(_may_read(files, path) for path in found or [Path(place)])
    ]
    present = [place for place, found in places.items() if found]
    for place in present or places:
        if place in permitted:
            return place
    raise _refusal(files, name, next(iter(present or places)))


def _meanings(files: ModelFiles, name: str) -> list[str]:
    beside_model = os.path.join(files.folder, name)
    try:
        return [os.path.join(os.getcwd(), name), beside_model]
    except FileNotFoundError:  # the working folder has been deleted
        return [beside_model]


def _may_read(files: ModelFiles, path: Path) -> bool:
    """Whether the model may read a path. Links are followed first, since one may lead anywhere."""
    real = Path(os.path.realpath(path))
    own = [files.folder] if files.kind == "saved_model" else []
    if any(real.is_relative_to(os.path.realpath(place)) for place in (*own, *files.allowed)):
        return True
    if not own or not Path(os.path.normpath(path)).is_relative_to(os.path.normpath(files.folder)):
        return False
    # Build tools lay a SavedModel out as links to another one, and download caches as links into one folder of blobs.
    graph = Path(os.path.realpath(files.graph))
    return real.is_relative_to(graph.parent) if graph.name in SAVED_MODEL_NAMES else real.parent == graph.parent


def _refusal(files: ModelFiles, name: str, place: str) -> errors.Error:
    real = os.path.realpath(place)
    subject = f"'{name}'" if real == name else f"'{name}', which leads to '{real}',"
    limits = [f"the model's folder '{files.folder}'"] if files.kind == "saved_model" else []
    limits += [f"'{each}'" for each in files.allowed]
    cause = f"is outside {' and '.join(limits)}" if limits else "may not be read by a graph with no folder of its own"
    return errors.PermissionDeniedError(
        f"{subject} {cause}; to allow it, name it or a folder above it in allow_read=[...] or --allow-read"
    )
