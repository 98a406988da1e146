"""The write-once key-value store that the processes of a cluster share."""

from __future__ import annotations

import asyncio
import contextlib
import math
import numbers

import ray

from tensorkiln import errors
from tensorkiln.distributed.channels import Channel

_MOST_READERS = 100_000  # that wait at once; Ray would make a writer queue behind any more


class KeyValueStore:
    """Keys are paths such as `epoch/3`, and values are `str` or `bytes`. It can be passed to Ray tasks and actors."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def set(self, key: str, value: str | bytes) -> None:
        """Raises `AlreadyExistsError` if the key has a value."""
        if not isinstance(value, str | bytes):
            raise errors.InvalidArgumentError(f"a value is a str or bytes, not {type(value).__name__}")
        self._channel.call("set", _normalised(key), value)

    def get(self, key: str, timeout: float | None = 60) -> str | bytes:
        """Waits for the key to be set, and raises `DeadlineExceededError` after `timeout` seconds. None has no end."""
        return self._channel.call("get", _normalised(key), _seconds(timeout), on_abandon=ray.cancel)

    def delete(self, key: str) -> None:
        """Remove the key and all keys below it, if there are any. They can then be set again."""
        self._channel.call("delete", _normalised(key))


def _seconds(timeout: float | None) -> float | None:
    if timeout is not None and not (isinstance(timeout, numbers.Real) and timeout >= 0):
        raise errors.InvalidArgumentError(f"timeout is {timeout!r:.60}; give a number of seconds, or None")
    return None if timeout is None or timeout == math.inf else float(timeout)


def _normalised(key: str) -> str:
    """As in TensorFlow, slashes at the ends and repeated ones do not count."""
    path = "/".join(filter(None, key.split("/"))) if isinstance(key, str) else ""
    if not path:
        raise errors.InvalidArgumentError(f"{key!r:.60} is not a key; give a string such as 'epoch/3'")
    return path


@ray.remote(num_cpus=0, max_concurrency=_MOST_READERS)
class Keeper:
    """The actor behind a store. Its methods take turns on one event loop."""

    def __init__(self) -> None:
        self._values: dict[str, str | bytes] = {}
        self._readers: dict[str, list[asyncio.Future[str | bytes]]] = {}

    async def set(self, key: str, value: str | bytes) -> None:
        if key in self._values:
            raise errors.AlreadyExistsError(f"the key '{key}' has a value already; delete it first")
        self._values[key] = value
        for reader in self._readers.get(key, ()):
            if not reader.done():
                reader.set_result(value)

    async def get(self, key: str, timeout: float | None) -> str | bytes:
        if key in self._values:
            return self._values[key]
        reader = asyncio.get_running_loop().create_future()
        readers = self._readers.setdefault(key, [])
        readers.append(reader)
        try:
            with contextlib.suppress(TimeoutError):
                return await asyncio.wait_for(reader, timeout)
            raise errors.DeadlineExceededError(f"the key '{key}' was not set within {timeout:g} seconds")
        finally:
            readers.remove(reader)
            if not readers:
                del self._readers[key]

    async def delete(self, key: str) -> None:
        for each in [each for each in self._values if each == key or each.startswith(f"{key}/")]:
            del self._values[each]
