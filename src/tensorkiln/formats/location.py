"""Find the files of a model. A warm start uses this module alone, so it imports nothing heavy."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Literal, NamedTuple

from tensorkiln import errors
from tensorkiln.system.failures import reading

SAVED_MODEL_NAMES = ("saved_model.pb", "saved_model.pbtxt")
META_SUFFIXES = (".meta", ".meta.pbtxt")
_SHARD_SUFFIX = r"\.data-\d{5,}-of-\d{5,}"
OLD_SHARD_SUFFIX = r"-(\d{5})-of-(\d{5})"
_OLD_SHARD_PATTERN = r"-\?{5}-of-\d{5}$"  # how a saver names all the shards of a V1 checkpoint
_LFS_POINTER = b"version https://git-lfs"
EXPORT_KERAS = "load it in Keras, call model.export(FOLDER), and give that folder"
# Offset, first bytes, what such a file is, and what to do with it.
_OTHER_FORMATS = (
    (0, b"\x89HDF\r\n\x1a\n", "a Keras HDF5 file", EXPORT_KERAS),
    (0, b"PK\x03\x04", "a Keras .keras file", EXPORT_KERAS),
    (4, b"TFL3", "a TensorFlow Lite model", "give the SavedModel or frozen graph that it was converted from"),
)


class ModelFiles(NamedTuple):
    kind: Literal["saved_model", "meta_graph", "graph_def"]
    graph: Path
    checkpoint: str | None  # the prefix of the index and shards: a string, since it can end in a slash
    assets: Path | None
    folder: Path  # the one that holds the graph
    contents: tuple[Path, ...]  # every file whose content defines the model, in a fixed order
    lease: object = None  # keeps a downloaded or unpacked copy from being evicted
    allowed: tuple[Path, ...] = ()  # what the caller lets its ops read: see `read_access`
    url: str | None = None  # from which the copy was downloaded, without credentials


def locate(path: str | os.PathLike[str]) -> ModelFiles:
    """Find the model at a SavedModel folder, a GraphDef file, or a checkpoint's .meta file or prefix."""
    given = os.fsdecode(path)
    if not given or "\0" in given:
        raise errors.MissingFileError(f"{given!r} is not a path")
    place = Path(given).absolute()
    with reading(place):
        if place.is_dir():
            return _saved_model(_graph_in_folder(place))
        if place.suffix not in (".pb", ".pbtxt") and os.path.isfile(meta := f"{plain_prefix(str(place))}.meta"):
            place = Path(meta)
        if place.name in SAVED_MODEL_NAMES:
            return _saved_model(place)
        _check_graph_file(place)
        if place.name.endswith(META_SUFFIXES):
            return _meta_graph(place)
        return ModelFiles("graph_def", place, None, None, place.parent, (place,))


def refuse_lfs_pointer(path: str | os.PathLike[str], head: bytes) -> None:
    if head.startswith(_LFS_POINTER):
        raise errors.DataLossError(f"'{path}' is a Git LFS pointer, not the file itself; run 'git lfs pull'")


def _check_graph_file(path: Path) -> None:
    path.stat()
    if not path.is_file():
        raise errors.InvalidArgumentError(f"'{path}' is not a regular file; save the model to one first")
    with path.open("rb") as file:
        head = file.read(64)
    if not head:
        raise errors.DataLossError(f"'{path}' is empty; copy or export the model again")
    refuse_lfs_pointer(path, head)
    for offset, magic, what, advice in _OTHER_FORMATS:
        if head.startswith(magic, offset):
            raise errors.InvalidArgumentError(f"'{path}' is {what}, not a TensorFlow graph; {advice}")
    if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise errors.InvalidArgumentError(
            f"'{path}' is a web page, not a model; use the address of the file itself, "
            "which for TensorFlow Hub ends in ?tf-hub-format=compressed"
        )
    if re.search(rf"(\.index|{_SHARD_SUFFIX}|{OLD_SHARD_SUFFIX})$", path.name):
        raise errors.InvalidArgumentError(
            f"'{path}' holds a checkpoint's weights but no graph; give its .meta file or its SavedModel folder"
        )
    if path.suffix == ".onnx":
        raise errors.InvalidArgumentError(f"'{path}' is an ONNX model; give a TensorFlow SavedModel or frozen graph")


def _graph_in_folder(folder: Path) -> Path:
    names = sorted(os.listdir(folder))
    for name in SAVED_MODEL_NAMES:
        if name in names:
            return folder / name
    inner = [name for name in names if any(os.path.isfile(folder / name / graph) for graph in SAVED_MODEL_NAMES)]
    inner.sort(key=lambda name: int(name) if name.isdecimal() else -1, reverse=True)
    graphs = [name for name in names if name.endswith((".pb", ".pbtxt", ".meta")) and name != "fingerprint.pb"]
    if inner:
        advice = f"give the folder of one version, such as '{folder / inner[0]}'"
    elif any(name.endswith((".h5", ".keras")) for name in names):
        advice = f"it holds a Keras model: {EXPORT_KERAS}"
    elif graphs:
        advice = f"give a graph's own file, such as '{folder / graphs[0]}'"
    else:
        advice = "give a SavedModel folder, a .pb or .pbtxt graph, or a checkpoint's .meta file"
    raise errors.MissingFileError(f"'{folder}' holds no saved_model.pb or saved_model.pbtxt; {advice}")


def _saved_model(graph: Path) -> ModelFiles:
    _check_graph_file(graph)
    prefix, assets = str(graph.parent / "variables" / "variables"), graph.parent / "assets"
    contents = (graph, *checkpoint_files(prefix), *_files_under(assets))
    return ModelFiles("saved_model", graph, prefix, assets, graph.parent, contents)


def _meta_graph(graph: Path) -> ModelFiles:
    prefix = str(graph).removesuffix(".pbtxt").removesuffix(".meta")
    weights = checkpoint_files(prefix)
    if not weights and graph.is_symlink():
        return _meta_graph(graph.resolve())
    return ModelFiles("meta_graph", graph, prefix, None, graph.parent, (graph, *weights))


def plain_prefix(prefix: str) -> str:
    return re.sub(_OLD_SHARD_PATTERN, "", prefix)


def checkpoint_files(prefix: str) -> list[Path]:
    """A V1 file, or the index and whatever looks like a shard (only the index knows which are stale); or V1 shards."""
    folder, stem = os.path.split(plain_prefix(prefix))
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []

    def ending_in(suffix: str) -> list[Path]:
        paths = (Path(folder, name) for name in filter(re.compile(re.escape(stem) + suffix).fullmatch, names))
        return [path for path in paths if path.is_file()]

    return ending_in(rf"(\.index|{_SHARD_SUFFIX})?") or ending_in(OLD_SHARD_SUFFIX)


def _files_under(folder: Path) -> list[Path]:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted(path for path in paths if path.is_file())
