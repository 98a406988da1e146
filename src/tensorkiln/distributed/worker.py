"""The actor behind a remote task. It holds arrays and linked programs under keys that the driver chooses."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import ray

from tensorkiln.codegen.program import Program, aligned_bytes
from tensorkiln.codegen.targets import Target, runnable_targets
from tensorkiln.distributed.channels import Channel
from tensorkiln.jit.executable import Executable
from tensorkiln.system import cancellation, release
from tensorkiln.system.cores import usable_cores

_MOST_CALLS_AT_ONCE = 16
_PROMPT = "prompt"  # the threads of the methods that never wait for a computation, so that tasks cannot deadlock


class Description(NamedTuple):
    node: str
    targets: Sequence[Target]
    cores: int


class Peer(NamedTuple):
    """An array that another task holds."""

    channel: Channel
    key: int


Deliveries: TypeAlias = Mapping[int, np.ndarray | Peer]  # arrays that the task may not have yet, by their keys


@ray.remote(max_concurrency=_MOST_CALLS_AT_ONCE, concurrency_groups={_PROMPT: 4})
class Worker:
    def __init__(self) -> None:
        self._held: dict[int, Any] = {}

    def version(self) -> str:
        """The task's release of tensorkiln, in a form that every release can read."""
        return release.VERSION

    def describe(self) -> Description:
        node = ray.get_runtime_context().get_node_id()
        return Description(node, runnable_targets(), usable_cores())

    def link(self, key: int, program: Program, weights: Sequence[int], threads: int, deliveries: Deliveries) -> None:
        self._accept(deliveries)
        self._held[key] = Executable(program._replace(weights=tuple(self._held[each] for each in weights)), threads)

    def execute(
        self, call: int, program: int, arguments: Sequence[int], results: Sequence[int], deliveries: Deliveries
    ) -> list[tuple[int, ...]] | None:
        """The shapes of the results, or None if a guard fails."""
        cancellation.REQUEST.set(self._request(call))
        try:
            self._accept(deliveries)
            arrays = self._held[program].call(*(self._held[key] for key in arguments))
        finally:
            cancellation.REQUEST.set(None)
            del self._held[call]
        if arrays is None:
            return None
        self._held.update(zip(results, arrays, strict=True))
        return [array.shape for array in arrays]

    @ray.method(concurrency_group=_PROMPT)
    def read(self, key: int) -> np.ndarray:
        return self._held[key]

    @ray.method(concurrency_group=_PROMPT)
    def cancel(self, call: int) -> None:
        self._request(call).set()

    @ray.method(concurrency_group=_PROMPT)
    def release(self, keys: Iterable[int]) -> None:
        for key in keys:
            self._held.pop(key, None)

    def _request(self, call: int) -> threading.Event:
        """The event that cancels a call. It is made on demand, as a cancellation may arrive before its call."""
        return self._held.setdefault(call, threading.Event())

    def _accept(self, deliveries: Deliveries) -> None:
        """Copy in the arrays that are new. The copies are aligned for code, and leave Ray's object store free."""
        for key, source in deliveries.items():
            if key not in self._held:
                array = source.channel.call("read", source.key) if isinstance(source, Peer) else source
                copy = aligned_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
                copy[...] = array
                self._held[key] = copy
