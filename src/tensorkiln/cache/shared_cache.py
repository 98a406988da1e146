"""One model's entries in the stores behind the local cache: signed, and never a reason for a call to fail.

An object is a 64-byte header and the entry's content. The header holds the format's version and an HMAC-SHA256 of the
version, the entry's name and its content. Nothing leaves this module before that has been verified.
"""

from __future__ import annotations

import contextlib
import functools
import hmac
import os
import threading
import time
from collections.abc import Iterator, Mapping, MutableMapping, Sequence

from tensorkiln import errors
from tensorkiln.cache.shared_store import SharedStore
from tensorkiln.cache.store import Parts
from tensorkiln.credentials import redact
from tensorkiln.storage.requests import metadata_cache
from tensorkiln.system import forks
from tensorkiln.system.internals import before_executors_stop
from tensorkiln.system.log import logger, warn_once
from tensorkiln.system.settings import metadata_seconds, patience

_MAGIC = b"tensorkiln shared, format 1\n".ljust(32, b"\0")
_HEADER_BYTES = 64
_UPLOAD_THREAD = "tensorkiln upload"
_PATIENCES_AT_EXIT = 6
_REST_FOR_EACH_SECOND_LOST = 30  # so a store that stays down takes a thirtieth of the time at most
NO_KEY = "the shared cache needs TENSORKILN_CACHE_KEY, a secret that all its machines hold ('openssl rand -hex 32')"

_resting_until: dict[str, float] = {}


def signing_key() -> bytes:
    return os.fsencode(os.environ.get("TENSORKILN_CACHE_KEY", "").strip())


def open_shared_cache(addresses: Sequence[str], model: str, largest: int) -> SharedCache | None:
    if not signing_key():
        warn_once("no cache key", f"{NO_KEY}; it is not used")
        return None
    patience(), metadata_seconds()  # a bad setting must raise now, or it would be taken for a store's failure
    _finish_uploads_at_exit()
    return SharedCache([SharedStore(address) for address in addresses], model, signing_key(), largest)


class SharedCache:
    """Reads go to the first store that has a sound entry, and writes to all.

    Entries over `largest` bytes are not read.
    """

    def __init__(self, stores: Sequence[SharedStore], model: str, key: bytes, largest: int) -> None:
        self._stores, self._model, self._key, self._largest = stores, model, key, largest
        self._listings: MutableMapping[str, dict[str, int]] | None = None
        self._rejected: dict[str, set[str]] = {store.name: set() for store in stores}
        self._sound: dict[str, set[str]] = {store.name: set() for store in stores}  # verified, or written by us
        self._lock = forks.Lock()
        self._sending = {store.name: forks.Lock() for store in stores}

    def names(self, key: str) -> list[str]:
        return sorted({name for store in self._stores for name in self._offered(store) if name.startswith(key)})

    def read(self, names: Sequence[str]) -> dict[str, memoryview]:
        """The content of those that some store holds under the fleet's signature."""
        found: dict[str, memoryview] = {}
        for store in self._stores:
            missing = [name for name in names if name not in found]
            offered = self._offered(store) if missing else {}
            sizes = {name: offered[name] for name in missing if name in offered}
            if not sizes:
                continue
            with _tolerating(store):
                for name, stored in zip(sizes, store.read(self._model, sizes), strict=True):
                    content = memoryview(stored)[_HEADER_BYTES:]
                    if hmac.compare_digest(stored[:_HEADER_BYTES], self._header(name, [content])):
                        found[name] = content
                        self._sound[store.name].add(name)
                    else:
                        self._reject(store, name, is_gone=not stored)
        return found

    def write_later(self, entries: Mapping[str, Parts]) -> None:
        for store in self._stores:
            with contextlib.suppress(RuntimeError):  # Python is exiting, and starts no thread
                threading.Thread(target=self._send, args=(store, entries), name=_UPLOAD_THREAD, daemon=True).start()

    def write(self, entries: Mapping[str, Parts]) -> dict[str, bool]:
        """Upload entries, and say for each store whether it has them all now.

        Those that a store only lists are replaced, since they may be signed with an earlier key.
        """
        return {store.name: self._send(store, entries, trusts_listing=False) for store in self._stores}

    def _send(self, store: SharedStore, entries: Mapping[str, Parts], trusts_listing: bool = True) -> bool:
        def signed(name: str) -> bytes:
            return b"".join([self._header(name, entries[name]), *entries[name]])

        with self._sending[store.name]:
            listed = self._listing(store)
            if listed is None:
                return False
            # Where one entry was unsound, the others that we have not looked at may be too.
            is_trusted = trusts_listing and not self._rejected[store.name]
            there = self._sound[store.name].union(listed if is_trusted else ())
            missing = [name for name in entries if name not in there]
            weights = [name for name in missing if name.endswith(".weights")]
            with _tolerating(store, is_writing=True):
                # Weights go first, so that whoever finds code finds them too.
                for names in filter(None, (weights, [name for name in missing if name not in weights])):
                    size = sum(memoryview(part).nbytes for name in names for part in entries[name])
                    store.write(self._model, names, signed, size)
                    self._sound[store.name].update(names)
                return True
        return False

    def _header(self, name: str, parts: Parts) -> bytes:
        signature = hmac.new(self._key, _MAGIC + name.encode() + b"\0", "sha256")
        for part in parts:
            signature.update(part)
        return _MAGIC + signature.digest()

    def _reject(self, store: SharedStore, name: str, is_gone: bool) -> None:
        self._rejected[store.name].add(name)
        if not is_gone:
            problem = "holds entries that are altered, or not signed with TENSORKILN_CACHE_KEY; they are ignored"
            warn_once((store.name, "signature"), f"the shared cache '{store.name}' {problem}")

    def _offered(self, store: SharedStore) -> dict[str, int]:
        """The entries of a store that are worth reading, with their sizes."""
        listed, rejected = self._listing(store) or {}, self._rejected[store.name]
        return {name: size for name, size in listed.items() if name not in rejected and size <= self._largest}

    def _listing(self, store: SharedStore) -> dict[str, int] | None:
        """The size of each of the model's entries in a store, or None while that is out of reach."""
        if time.monotonic() < _resting_until.get(store.name, 0):
            return None
        with _tolerating(store):
            with self._lock:
                if self._listings is None:
                    self._listings = metadata_cache(metadata_seconds())
                listed = self._listings.get(store.name)
            if listed is None:
                listed = store.sizes(self._model)
                with self._lock:
                    self._listings[store.name] = listed
            return listed
        return None


@contextlib.contextmanager
def _tolerating(store: SharedStore, is_writing: bool = False) -> Iterator[None]:
    """Turn a store's failure into one warning, and leave the store alone for a while unless it only refused a write."""
    start = time.monotonic()
    try:
        yield
    except Exception as problem:
        if not is_writing or isinstance(problem, errors.UnavailableError):
            now = time.monotonic()
            _resting_until[store.name] = now + _REST_FOR_EACH_SECOND_LOST * min(now - start, patience())
        loss = "written" if is_writing else "used"
        warn_once((store.name, "failure"), f"a shared cache is not {loss}: {redact(str(problem))}")


def finish_uploads(seconds: float | None = None) -> bool:
    """Wait for the uploads that are under way, and say whether all have ended."""
    deadline = None if seconds is None else time.monotonic() + seconds
    for thread in _threads(_UPLOAD_THREAD):
        thread.join(None if deadline is None else max(deadline - time.monotonic(), 0))
    return not _threads(_UPLOAD_THREAD)


@functools.cache
def _finish_uploads_at_exit() -> None:
    def finish() -> None:
        for compiler in _threads(forks.COMPILER_THREAD):  # Python would wait for these next
            compiler.join()
        if not finish_uploads(_PATIENCES_AT_EXIT * patience()):
            logger().warning("exiting before all entries have reached the shared cache")

    before_executors_stop(finish)


def _threads(name: str) -> list[threading.Thread]:
    return [thread for thread in threading.enumerate() if thread.name == name and thread.is_alive()]
