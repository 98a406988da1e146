"""The CPU of a remote task. Code is compiled here, for that CPU, so tasks share the compiler and its caches."""

from __future__ import annotations

import itertools
import queue
import threading
import weakref
from collections.abc import Iterable, Sequence

import numpy as np
import ray

from tensorkiln.codegen.program import Program
from tensorkiln.codegen.targets import Target
from tensorkiln.distributed.channels import Channel
from tensorkiln.distributed.worker import Deliveries, Peer
from tensorkiln.ir.dtypes import BY_SHORT_NAME, DType
from tensorkiln.ir.graph import Function
from tensorkiln.jit.cpu import CPU
from tensorkiln.jit.device import Buffer, CompileSettings, Convention, Device, Linked

_keys = itertools.count()


class Held:
    """Something that a task holds for as long as this lives."""

    __slots__ = ("__weakref__", "key", "task")

    def __init__(self, task: Task) -> None:
        self.task, self.key = task, next(_keys)

    def __del__(self) -> None:
        self.task.dropped.put(self.key)  # a finaliser may run anywhere, even inside Ray, so a thread does the rest


class RemoteHandle(Held):
    """An array in a task. Its elements travel with the first call that needs them, and until then `source` has them."""

    __slots__ = ("dtype", "shape", "source")

    def __init__(
        self, task: Task, dtype: DType, shape: tuple[int, ...], source: np.ndarray | RemoteHandle | None = None
    ) -> None:
        super().__init__(task)
        self.dtype, self.shape, self.source = dtype, shape, source

    def origin(self) -> np.ndarray | RemoteHandle:
        """Where its elements can be had."""
        source = self.source
        return self if source is None else source


class Task:
    """A running worker, and what the driver knows of its memory."""

    def __init__(self, channel: Channel, threads: int) -> None:
        self.channel, self._threads = channel, threads
        self.dropped: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        self._weights: weakref.WeakValueDictionary[str, RemoteHandle] = weakref.WeakValueDictionary()
        self._linking = threading.Lock()
        threading.Thread(target=self._release_dropped, name=f"tensorkiln {channel.name}", daemon=True).start()

    def close(self) -> None:
        self.channel.close()
        self.dropped.put(None)

    def link(self, program: Program) -> list[Held]:
        """The linked program, and then its weights. Those that another program has brought are not sent again."""
        with self._linking:
            weights = [
                self._weights.setdefault(digest, RemoteHandle(self, blob.dtype, blob.shape, np.asarray(blob)))
                for digest, blob in zip(program.digests, program.weights, strict=True)
            ]
            linked, bare = Held(self), program._replace(weights=())
            self._call("link", [linked.key, bare, _keys_of(weights), self._threads], weights, [linked])
        return [linked, *weights]

    def execute(
        self, linked: Held, arguments: Sequence[RemoteHandle], dtypes: Sequence[DType]
    ) -> list[RemoteHandle] | None:
        call, results = Held(self), [RemoteHandle(self, dtype, ()) for dtype in dtypes]
        message = [call.key, linked.key, _keys_of(arguments), _keys_of(results)]
        shapes = self._call("execute", message, arguments, [linked, *results], call)
        if shapes is None:
            return None
        for result, shape in zip(results, shapes, strict=True):
            result.shape = shape
        return results

    def _call(
        self,
        method: str,
        message: list[object],
        needed: Sequence[RemoteHandle],
        others: list[Held],
        call: Held | None = None,
    ) -> list[tuple[int, ...]] | None:
        """Call a method that takes deliveries. Nothing that it uses or makes is released until it has ended."""
        sources = {handle.key: source for handle in needed if (source := handle.source) is not None}
        deliveries: Deliveries = {
            key: Peer(source.task.channel, source.key) if isinstance(source, RemoteHandle) else source
            for key, source in sources.items()
        }

        def abandon(answer: ray.ObjectRef) -> None:
            kept = [call, *needed, *others, *sources.values()]
            if call:
                self.channel.send("cancel", call.key)
            answer.future().add_done_callback(lambda _: kept.clear())

        result = self.channel.call(method, *message, deliveries, on_abandon=abandon)
        for handle in needed:
            handle.source = None
        return result

    def _release_dropped(self) -> None:
        while self.channel.is_open:
            keys = [self.dropped.get()]
            keys += [self.dropped.get() for _ in range(self.dropped.qsize())]
            self.channel.send("release", keys)


def _keys_of(items: Iterable[Held]) -> list[int]:
    return [item.key for item in items]


class _Linkable:
    """A program, which is linked in each task that its device has when it is first run there."""

    def __init__(self, program: Program) -> None:
        self._program, self._held = program, list[Held]()
        self._dtypes = [BY_SHORT_NAME[result.dtype] for result in program.results]

    def run(self, task: Task, arguments: Sequence[RemoteHandle]) -> list[RemoteHandle] | None:
        held = self._held
        if not held or held[0].task is not task:
            held = self._held = task.link(self._program)
        return task.execute(held[0], arguments, self._dtypes)


class RemoteDevice(Device):
    """A task's CPU.

    Plans and code refer to it for good, so it outlives its `task`: a later connection gives it another.
    """

    runs_our_code = True

    def __init__(self, job: str, number: int, targets: Sequence[Target], task: Task) -> None:
        super().__init__("CPU", 0, job, number)
        self._targets, self.task = targets, task

    def targets(self) -> Sequence[Target]:
        return self._targets

    def holds(self, handle: RemoteHandle) -> bool:
        return handle.task is self.task

    def allocate(self, dtype: DType, shape: tuple[int, ...]) -> RemoteHandle:
        return RemoteHandle(self.task, dtype, shape, np.zeros(shape, dtype))

    def copy_in(self, array: np.ndarray) -> RemoteHandle:
        return RemoteHandle(self.task, array.dtype, array.shape, np.array(array, order="C"))

    def copy_from(self, buffer: Buffer) -> RemoteHandle:
        """What another task holds goes straight from there to this one, and not through the driver."""
        if isinstance(buffer.handle, RemoteHandle) and buffer.handle.task.channel.is_open and not buffer.has_been_read:
            return RemoteHandle(self.task, buffer.dtype, buffer.shape, buffer.handle.origin())
        return self.copy_in(np.asarray(buffer))

    def copy_out(self, handle: RemoteHandle) -> np.ndarray:
        origin = handle.origin()
        array = origin.task.channel.call("read", origin.key) if isinstance(origin, RemoteHandle) else origin
        return np.array(array, handle.dtype)

    def compile(self, function: Function, settings: CompileSettings) -> Program:
        return CPU.compile(function, settings)

    def execute(self, program: Program | _Linkable, handles: Sequence[RemoteHandle]) -> list[RemoteHandle] | None:
        return (program if isinstance(program, _Linkable) else _Linkable(program)).run(self.task, handles)

    def synchronize(self) -> None:
        """A call has finished when it returns."""

    def link(self, program: Program, convention: Convention) -> Linked:
        dtypes = [BY_SHORT_NAME[argument.dtype] for argument in program.arguments]
        return super().link(_Linkable(program), convention._replace(dtypes=dtypes))
