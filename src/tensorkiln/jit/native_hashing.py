"""Native code for the host ops that hash strings: from the cache, or compiled when a process first needs it."""

from __future__ import annotations

import ctypes
import functools

import numpy as np

from tensorkiln.cache.disk_cache import DiskCache
from tensorkiln.cache.identity import NO_MODEL
from tensorkiln.cache.keys import compiler_key, key_of
from tensorkiln.cache.store import Store
from tensorkiln.codegen.targets import baseline_target, host_target
from tensorkiln.ir.dtypes import U64
from tensorkiln.ops.strings.farmhash import farm_hashes
from tensorkiln.system import forks


def offer_native_hashing(disk: DiskCache | None) -> None:
    """Tell the hashing ops where to get native code.

    One copy serves the process, from the cache if a model uses one.
    """
    if disk or not farm_hashes.load_native:
        farm_hashes.load_native = functools.partial(NativeHasher, disk.store if disk else None)


class NativeHasher:
    def __init__(self, store: Store | None) -> None:
        with forks.holding_off_forks(may_log=False):
            from tensorkiln.codegen.objects.linker import Library

            self._library = Library(_object_code(store))
        self._fill = ctypes.PYFUNCTYPE(None, ctypes.py_object, ctypes.py_object)(self._library["tk_farmhash"])

    def __call__(self, texts: list[bytes]) -> np.ndarray:
        self._fill(texts, results := bytearray(len(texts) * U64.itemsize))
        return np.frombuffer(results, U64)


def _object_code(store: Store | None) -> bytes:
    target = baseline_target(host_target().triple)
    name = f"{key_of('farmhash', compiler_key(), target.key)}-{NO_MODEL}.routine"
    if store and (code := store.read(name)):
        store.touch(name)
        return code
    from tensorkiln.codegen.emit.farmhash import compile_farmhash

    code = compile_farmhash(target)
    if store:
        store.write({name: [code]})
    return code
