"""TensorFlow's hash functions, bit for bit. Each maps a list of strings to a vector of uint64."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ir.dtypes import I64, STRING, U8, U64
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.strings.arrays import ON_STRINGS, elements, lengths_of, quoted, scalar
from tensorkiln.ops.strings.farmhash import farm_hashes
from tensorkiln.primitives import require

_MURMUR_FACTOR = np.uint64(0xC6A4A7935BD1E995)
_MURMUR_SEED = np.uint64(0xDECAFCAFFE)


def sip_hashes(texts: Sequence[bytes], key: Sequence[int]) -> np.ndarray:
    from siphash24 import siphash24

    require(len(key) == 2, "a hash key must have 2 elements, not {}", len(key))
    secret = np.array(key, I64).tobytes()
    return np.frombuffer(b"".join([siphash24(text, key=secret).digest() for text in texts]), U64)


def _fold(x: np.ndarray) -> np.ndarray:
    return x ^ (x >> np.uint64(47))


def _absorb(state: np.ndarray, word: np.ndarray) -> np.ndarray:
    return (state ^ _fold(word * _MURMUR_FACTOR) * _MURMUR_FACTOR) * _MURMUR_FACTOR


def _finish(state: np.ndarray) -> np.ndarray:
    return _fold(_fold(state) * _MURMUR_FACTOR)


def murmur_hashes(texts: Sequence[bytes]) -> np.ndarray:
    """MurmurHash64A, which TensorFlow calls Hash64. All the strings advance together, a word at a time."""
    lengths = np.array(lengths_of(texts), I64)
    words = np.frombuffer(b"".join([text + bytes(8 - len(text) % 8) for text in texts]), U64)
    tails = (lengths // 8 + 1).cumsum() - 1
    cursors = tails - lengths // 8
    state = _MURMUR_SEED ^ lengths.view(U64) * _MURMUR_FACTOR
    active = np.flatnonzero(cursors < tails)
    while active.size:
        state[active] = _absorb(state[active], words[cursors[active]])
        cursors[active] += 1
        active = active[cursors[active] < tails[active]]
    return _finish(np.where(lengths % 8, (state ^ words[tails]) * _MURMUR_FACTOR, state))


def combine_hashes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """TensorFlow's FingerprintCat64."""
    return _finish(_absorb(first ^ _MURMUR_FACTOR, second))


def into_buckets(hashes: np.ndarray, count: int) -> np.ndarray:
    require(count >= 1, "num_buckets must be positive, but is {}", count)
    return (hashes % np.uint64(count)).view(I64)


@host_op("StringToHashBucketFast", reason=ON_STRINGS)
def string_to_hash_bucket_fast(strings: np.ndarray, *, num_buckets: int) -> np.ndarray:
    return into_buckets(farm_hashes(elements(strings)), num_buckets).reshape(strings.shape)


@host_op("StringToHashBucketStrong", reason=ON_STRINGS)
def string_to_hash_bucket_strong(strings: np.ndarray, *, num_buckets: int, key: tuple[int, ...]) -> np.ndarray:
    return into_buckets(sip_hashes(elements(strings), key), num_buckets).reshape(strings.shape)


@host_op("StringToHashBucket", reason=ON_STRINGS)
def string_to_hash_bucket(strings: np.ndarray, *, num_buckets: int) -> np.ndarray:
    return into_buckets(murmur_hashes(elements(strings)), num_buckets).reshape(strings.shape)


def bytes_of_rows(array: np.ndarray) -> list[bytes]:
    """The memory of each item along the first axis."""
    if array.size == 0:
        return [b""] * len(array)
    rows = np.ascontiguousarray(array).reshape(len(array), -1).view(U8)
    return elements(rows.view(f"V{rows.shape[1]}"))


@host_op("Fingerprint", reason="it hashes bytes with FarmHash")
def fingerprint(data: np.ndarray, method: np.ndarray) -> np.ndarray:
    if (name := scalar(method, "method")) != b"farmhash64":
        raise InvalidArgumentError(f"the only method is 'farmhash64', not {quoted(name)}")
    require(data.ndim > 0, "data must have at least one axis")
    if data.dtype != STRING:
        hashes = farm_hashes(bytes_of_rows(data))
    else:
        hashes = farm_hashes(elements(data))
        if data.size != len(data):
            hashes = farm_hashes(bytes_of_rows(hashes.reshape(data.shape)))
    return hashes.view(U8).reshape(len(data), 8)
