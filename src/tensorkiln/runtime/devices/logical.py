"""Logical CPUs: some of the machine's cores, with a thread pool that never leaves them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from tensorkiln import errors
from tensorkiln.jit.cpu import CpuDevice
from tensorkiln.jit.device import Convention
from tensorkiln.runtime.devices.registry import add_device

if TYPE_CHECKING:
    from tensorkiln.codegen.program import Program


def add_cpu(cores: Iterable[int]) -> str:
    """Add a logical CPU that computes on these cores alone, and return its name. The first is `CPU:1`.

    Cores have the system's numbers, as in `os.sched_getaffinity(0)`.
    """
    if not hasattr(os, "sched_setaffinity"):
        raise errors.UnimplementedError("logical CPUs need a system that can bind threads to cores, such as Linux")
    usable = sorted(os.sched_getaffinity(0))
    chosen = list(cores) if isinstance(cores, Iterable) else []
    if not chosen or not all(isinstance(core, int | np.integer) and core in usable for core in chosen):
        raise errors.InvalidArgumentError(f"cores is {cores!r:.100}; give a list of some of the cores {usable}")
    return add_device("CPU", lambda index: LogicalCpu(index, frozenset(map(int, chosen)))).name


class LogicalCpu(CpuDevice):
    """It shares memory, and the code on disk, with every other CPU."""

    def __init__(self, index: int, cores: frozenset[int]) -> None:
        super().__init__(index)
        self.cores = cores

    def link(self, program: Program, convention: Convention) -> _Pinned:
        return _Pinned(program, min(convention.threads, len(self.cores)), self.cores)


class _Pinned:
    """The caller moves to the cores for the length of a call. The pool's workers start in one, and so stay there."""

    def __init__(self, program: Program, threads: int, cores: frozenset[int]) -> None:
        from tensorkiln.jit.executable import Executable

        executable = Executable(program, threads, cores)
        self.program, self.trace, self._call, self._cores = program, executable.trace, executable.call, cores

    def call(self, *arrays: object) -> tuple[np.ndarray, ...] | None:
        before = os.sched_getaffinity(0)
        try:
            self._move()
            return self._call(*arrays)
        finally:
            os.sched_setaffinity(0, before)

    def _move(self) -> None:
        try:
            os.sched_setaffinity(0, self._cores)
        except OSError as problem:
            raise errors.FailedPreconditionError(f"the cores {sorted(self._cores)} can no longer be used") from problem
