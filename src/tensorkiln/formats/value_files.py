"""Read the files in which people save values: .npy, .npz and .json."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from tokenize import TokenError

import numpy as np

from tensorkiln import errors
from tensorkiln.formats.location import refuse_lfs_pointer
from tensorkiln.storage.sources import local_copy

# NumPy's byte strings lose the zero bytes at their ends, so `NAME.lengths` may give their true lengths.
LENGTHS = ".lengths"
_NUMPY_MAGICS = (np.lib.format.MAGIC_PREFIX, b"PK")


def read_file(name: str | os.PathLike[str]) -> object:
    """A .npy file's array, a .npz file's arrays by name, or a .json file's value. `name` may be a URL."""
    with local_copy(name) as path, path.open("rb") as file:
        head = file.peek(64)
        if not head:
            raise errors.DataLossError(f"'{path}' is empty")
        refuse_lfs_pointer(path, head)
        if path.suffix.lower() == ".json":
            try:
                return json.load(file, object_pairs_hook=_object_without_repeats)
            except (ValueError, RecursionError) as problem:
                raise errors.DataLossError(f"'{path}' is not valid JSON: {problem}") from None
        if not head.startswith(_NUMPY_MAGICS):
            raise errors.DataLossError(f"'{path}' is not a NumPy file; write it with numpy.save or numpy.savez")
        try:
            loaded = np.load(file, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else _with_whole_strings(dict(loaded))
        except (ValueError, EOFError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error) as problem:
            if "allow_pickle" in str(problem):
                raise errors.InvalidArgumentError(
                    f"'{path}' holds pickled objects, which are never loaded; save strings as array.astype(bytes)"
                ) from None
            raise errors.DataLossError(f"'{path}' is truncated or corrupt: {problem}") from None


def _with_whole_strings(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Give back to each array of byte strings the zeros that its `LENGTHS` record."""
    for name, array in list(arrays.items()):
        if name + LENGTHS in arrays and array.dtype.kind == "S":
            pairs = zip(array.flat, np.asarray(arrays.pop(name + LENGTHS), int).flat, strict=True)
            whole = [bytes(text).ljust(size, b"\0") for text, size in pairs]
            arrays[name] = np.array(whole, object).reshape(array.shape)
    return arrays


def _object_without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"'{name}' is given twice")
        found[name] = value
    return found
