"""Collects when each kernel and host op ran. A model has a profiler only if it is given one before its first call."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, ParamSpec, TypeVar

from tensorkiln.codegen.abi import Trace

if TYPE_CHECKING:
    from tensorkiln.jit.executable import Executable

P = ParamSpec("P")
T = TypeVar("T")


class LaunchSite(NamedTuple):
    """A place in a program where a kernel is launched, or a host op. `number` tells apart those that look alike."""

    kind: str
    nodes: tuple[str, ...]
    is_host: bool
    number: tuple[int, int]


class Event(NamedTuple):
    """`start` and `end` are `time.monotonic_ns()`, which generated code reads too."""

    site: LaunchSite
    start: int
    end: int
    flops: int
    bytes_moved: int


class Profiler:
    """For one call at a time. `has_overflowed` says that a call launched more kernels than there was room for."""

    def __init__(self) -> None:
        self.has_overflowed = False
        self._executables: list[Executable] = []
        self._host_events: list[Event] = []
        self._host_sites = 0

    def watch(self, executable: Executable) -> None:
        self._executables.append(executable)

    def timed(self, kernel: Callable[P, T], kind: str, nodes: tuple[str, ...]) -> Callable[P, T]:
        """A host op's kernel that records its runs."""
        self._host_sites += 1
        site = LaunchSite(kind, nodes, True, (-1, self._host_sites))

        def run(*arguments: P.args, **options: P.kwargs) -> T:
            start = time.monotonic_ns()
            results = kernel(*arguments, **options)
            self._host_events.append(Event(site, start, time.monotonic_ns(), 0, 0))
            return results

        return run

    def take(self) -> list[Event]:
        """The events since this was last called, in the order of time."""
        events = list(self._host_events)
        for number, executable in enumerate(self._executables):
            trace, count = executable.trace, int(executable.trace[Trace.COUNT])
            sites = [LaunchSite(*kernel, False, (number, at)) for at, kernel in enumerate(executable.program.kernels)]
            rows = trace[Trace.EVENTS :].reshape(-1, Trace.EVENT_WORDS)[:count].tolist()
            events += [Event(sites[kernel], *figures) for kernel, *figures in rows]
            self.has_overflowed |= bool(0 < count == trace[Trace.CAPACITY])
        self.discard()
        return sorted(events, key=lambda event: event.start)

    def discard(self) -> None:
        self._host_events.clear()
        for executable in self._executables:
            executable.trace[Trace.COUNT] = 0
