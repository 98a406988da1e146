"""Values as people type them on a command line or save them in files, and results as files."""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO

import numpy as np

from tensorkiln import errors
from tensorkiln.credentials import redact
from tensorkiln.formats.value_files import LENGTHS, read_file
from tensorkiln.ir.dtypes import is_bfloat16
from tensorkiln.model.inputs import Converter, TensorSpec
from tensorkiln.model.ports import Port
from tensorkiln.storage.destinations import Destination
from tensorkiln.storage.sources import file_name, local_copy
from tensorkiln.storage.urls import is_url

FILE_SUFFIXES = (".npy", ".npz", ".json")
_PYTHON_TRUTHS = {"True": "true", "False": "false"}


def is_file_name(text: str) -> bool:
    return not text.startswith("@") and file_name(text).lower().endswith(FILE_SUFFIXES)


def read_value(port: Port, text: str) -> object:
    """What follows `NAME=`, converted for that input."""
    is_text = port.dtype == "string"
    if text.startswith("@"):
        if not is_text:
            raise errors.InvalidArgumentError(
                f"'{port.key}' is {port.dtype}, and @FILE gives a string; leave out the @"
            )
        with local_copy(text[1:]) as path:
            return converted(port, _batch_of_one(port, path.read_bytes()))
    if is_file_name(text) or (is_url(text) and not is_text):
        return converted(port, _pick(port, read_file(text), text))
    if is_text and not text.lstrip().startswith(("[", '"')):
        return converted(port, _batch_of_one(port, os.fsencode(text)))
    try:
        value = json.loads(_PYTHON_TRUTHS.get(text, text))
    except (ValueError, RecursionError):
        example = '["a", "b"]' if is_text else "[[1, 2.5]]"
        shown = redact(text)[:60]
        raise errors.InvalidArgumentError(
            f"the value of '{port.key}' is {shown!r}; give JSON such as {example}, or a .npy, .npz or .json file"
        ) from None
    return converted(port, _batch_of_one(port, value) if isinstance(value, str) else value)


def converted(port: Port, value: object) -> object:
    """An array of the input's dtype, or one for each part. Shapes are the model's to check."""
    dtypes = {"dense": [port.dtype], "sparse": ["int64", port.dtype, "int64"]}.get(
        port.kind, [None] * len(port.tensors)
    )
    parts = zip(port.labels, dtypes, port.split(value), strict=True)
    return port.assemble(
        Converter(TensorSpec(None, dtype, label))(x) if dtype else np.array(x) for label, dtype, x in parts
    )


def gather_parts(port: Port, named: dict[str, object]) -> None:
    """Put `NAME.indices` and its like together under `NAME`."""
    if port.kind != "dense" and all(label in named for label in port.labels):
        named[port.key] = tuple(map(named.pop, port.labels))


def write_arrays(place: Destination, arrays: Mapping[str, np.ndarray]) -> None:
    """A .npz file, or a .npy file of the only array. It appears whole or not at all, and holds no pickle."""
    stored = dict(pair for name, array in arrays.items() for pair in _storable(name, array))
    is_archive = place.file_name.lower().endswith(".npz")
    if not is_archive and len(stored) != 1:
        raise errors.InvalidArgumentError(
            f"a .npy file holds one array, and there are {len(stored)}; write a .npz file"
        )
    with place.file() as draft, draft.open("wb") as file:
        if is_archive:
            _write_archive(file, stored)
        else:
            np.save(file, next(iter(stored.values())), allow_pickle=False)


def _write_archive(file: IO[bytes], arrays: Mapping[str, np.ndarray]) -> None:
    """`numpy.savez` would take an output named `file` for its own parameter."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _storable(name: str, array: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    if is_bfloat16(array.dtype):
        yield name, array.astype(np.float32)
    elif array.dtype.hasobject:
        strings = array.ravel().tolist()
        yield name, np.array(strings, bytes).reshape(array.shape)
        if any(string.endswith(b"\0") for string in strings):
            yield name + LENGTHS, np.array(list(map(len, strings))).reshape(array.shape)
    else:
        yield name, array


def _pick(port: Port, content: object, file: str) -> object:
    """From a file of named values, the input's own or the only one."""
    if not isinstance(content, dict):
        return content
    gather_parts(port, content)
    if port.key in content:
        return content[port.key]
    if len(content) != 1:
        raise errors.NotFoundError(f"'{file}' has nothing named '{port.key}'; it has {list(content)}")
    return next(iter(content.values()))


def _batch_of_one(port: Port, string: str | bytes) -> np.ndarray:
    return np.array([string], object).reshape([1] * len(port.shape or ()))
