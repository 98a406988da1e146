"""Collects a program's constants, in the layouts that its kernels read, as blobs named by their content."""

from __future__ import annotations

import numpy as np
import xxhash

from tensorkiln.codegen.formula.buffers import TensorBuffer
from tensorkiln.codegen.program import ALIGNMENT, aligned_bytes
from tensorkiln.ir.graph import TensorType

_SMALLEST_BLOB = 256 << 10  # smaller constants share the first blob, so that a model has few files to map


class Weights:
    """The constants of one or more programs. Equal arrays are stored once."""

    def __init__(self) -> None:
        self._buffers: dict[tuple[str, TensorType], TensorBuffer] = {}
        self._small: list[np.ndarray] = []
        self._small_bytes = 0
        self._large: dict[str, np.ndarray] = {}

    def add(self, array: np.ndarray) -> TensorBuffer:
        """A buffer with the array in row-major order."""
        data = aligned_bytes(-(-array.nbytes // ALIGNMENT) * ALIGNMENT)
        data[: array.nbytes].view(array.dtype).reshape(array.shape)[...] = array
        digest, type = xxhash.xxh3_128_hexdigest(data.data), TensorType(array.dtype, array.shape)
        if (digest, type) not in self._buffers:
            if data.nbytes >= _SMALLEST_BLOB:
                self._large.setdefault(digest, data)
                self._buffers[digest, type] = TensorBuffer("weight", type, 1 + list(self._large).index(digest))
            else:
                self._buffers[digest, type] = TensorBuffer("weight", type, 0, self._small_bytes)
                self._small.append(data)
                self._small_bytes += data.nbytes
        return self._buffers[digest, type]

    def blobs(self) -> tuple[tuple[np.ndarray, ...], tuple[str, ...]]:
        """The blobs by number, and their digests."""
        if not self._buffers:
            return (), ()
        shared = aligned_bytes(max(self._small_bytes, ALIGNMENT))
        if self._small:
            np.concatenate(self._small, out=shared[: self._small_bytes])
        return (shared, *self._large.values()), (xxhash.xxh3_128_hexdigest(shared.data), *self._large)
