"""Names by content: for files, for the compiler itself, and for anything that a cache entry depends on."""

from __future__ import annotations

import functools
import os
import sys

import numpy as np
import xxhash

from tensorkiln.storage.origins import Origin

_CHUNK_BYTES = 1 << 18  # stays in the second-level cache between the read and the hash


def key_of(*parts: object) -> str:
    """A 128-bit digest of strings, numbers, and tuples and lists of those, in hexadecimal."""
    return xxhash.xxh3_128_hexdigest(ascii(parts).encode())


def origin_key(origin: Origin) -> str:
    """Starts the names of the entries that say which models have been at a place, and of their downloads."""
    return key_of(origin.place)


def hash_file(descriptor: int, offset: int = 0, prefix: bytes = b"") -> bytes:
    """The digest of `prefix` and of an open file from `offset` on, which is never held in memory."""
    state, chunk = xxhash.xxh3_128(prefix), np.empty(_CHUNK_BYTES, np.uint8).data
    while count := os.preadv(descriptor, [chunk], offset):
        state.update(chunk[:count])
        offset += count
    return state.digest()


def hash_path(path: os.PathLike[str]) -> bytes:
    with open(path, "rb") as file:
        return hash_file(file.fileno())


@functools.cache
def compiler_key() -> str:
    """A key that changes with any file of this package, with LLVM, and with what generated code calls."""
    import llvmlite

    state = xxhash.xxh3_128(f"{llvmlite.__version__} {np.__version__} {sys.implementation.cache_tag}".encode())
    package = os.path.dirname(os.path.dirname(__file__))
    for folder, subfolders, names in os.walk(package):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        for name in sorted(names):
            if name.endswith((".py", ".json", ".binpb")):
                with open(os.path.join(folder, name), "rb", buffering=0) as file:
                    state.update(name.encode() + file.readall())
    return state.hexdigest()
