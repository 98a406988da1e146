"""A thread for each component of a parallel device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

from tensorkiln import errors
from tensorkiln.jit.device import Device
from tensorkiln.ops.control.collectives import REPLICA, Meeting
from tensorkiln.runtime.queues import DeviceThread, Job
from tensorkiln.system import forks

T = TypeVar("T")


class Team:
    """Runs one task on each of some devices, all at once, so that they can meet in an all-reduce."""

    def __init__(self, devices: Sequence[Device]) -> None:
        self._threads = [DeviceThread(f"replica on {device.name}") for device in devices]
        self._lock = forks.Lock()

    def run(self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """The tasks' results. The first failure cancels the others, and is raised once they have all ended."""
        meeting, failures = Meeting(len(tasks)), []

        def perform(member: int) -> T:
            token = REPLICA.set((meeting, member))
            try:
                result = tasks[member]()
            finally:
                REPLICA.reset(token)
            meeting.leave(errors.FailedPreconditionError(f"replica {member} has ended without joining the all-reduce"))
            return result

        def cancel(cause: BaseException) -> None:
            failures.append(cause)
            for job in jobs:
                job.cancel()
            meeting.leave(errors.CancelledError("another replica has failed"))

        jobs = [Job(functools.partial(perform, member), on_error=cancel) for member in range(len(tasks))]
        try:
            with self._lock:  # all threads take concurrent calls in one order, or their all-reduces would cross
                for thread, job in zip(self._threads, jobs, strict=False):
                    thread.submit(job)
            for job in jobs:
                job.wait()
        except BaseException as interruption:
            cancel(interruption)
            raise
        if failures:
            raise failures[0]
        results = [job.result() for job in jobs]
        jobs.clear()  # they and `cancel` refer to each other, which would keep the results until a collection
        return results
