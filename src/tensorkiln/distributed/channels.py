"""Calls to a Ray actor that can be cancelled, and that fail with tensorkiln's errors."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

import ray
from ray import exceptions
from ray.actor import ActorHandle

from tensorkiln import errors
from tensorkiln.system import cancellation

_POLL_SECONDS = 0.05  # how soon a caller that waits notices a cancellation, or that the channel is closing


class Channel:
    """The way to one actor. Any thread may call, and a copy that is sent to another process reaches the same actor.

    Once it is closed it never touches Ray, which would answer a call after its shutdown by starting a new instance.
    """

    def __init__(self, actor: ActorHandle, name: str) -> None:
        self.name, self.is_open = name, True
        self._actor, self._process = actor, os.getpid()
        self._users, self._changed = 0, threading.Condition()

    def __reduce__(self) -> tuple[object, ...]:
        return Channel, (self._actor, self.name)

    def call(self, method: str, *arguments: object, on_abandon: Callable[[ray.ObjectRef], None] | None = None) -> Any:
        """Call a method, and wait for its answer.

        If the wait is cancelled or interrupted, `on_abandon` gets the reference of the call, which runs on.
        """
        with self._using():
            answer = getattr(self._actor, method).remote(*arguments)
            try:
                while not ray.wait([answer], timeout=_POLL_SECONDS)[0]:
                    cancellation.check()
                    self._require_open()
            except BaseException:
                if on_abandon and self.is_open:
                    on_abandon(answer)
                raise
            return ray.get(answer)

    def send(self, method: str, *arguments: object) -> None:
        """Call a method without waiting, and without an error if the actor is gone."""
        with contextlib.suppress(errors.Error), self._using():
            getattr(self._actor, method).remote(*arguments)

    def close(self) -> None:
        """End the actor. Calls in progress fail, and have let go of Ray when this returns."""
        with self._changed:
            was_open, self.is_open = self.is_open, False
            self._changed.wait_for(lambda: not self._users)
        if was_open and ray.is_initialized():
            with contextlib.suppress(exceptions.ActorHandleNotFoundError):  # Ray has been restarted since
                ray.kill(self._actor)

    def _require_open(self) -> None:
        if not (self.is_open and ray.is_initialized()):
            raise errors.UnavailableError(f"{self.name} is unavailable: its connection has been closed")

    @contextlib.contextmanager
    def _using(self) -> Iterator[None]:
        if os.getpid() != self._process:
            raise errors.FailedPreconditionError(f"{self.name} cannot be used after fork; start processes with 'spawn'")
        with self._changed:
            self._require_open()
            self._users += 1
        try:
            yield
        except exceptions.RayError as problem:
            raise self._translated(problem) from None
        finally:
            with self._changed:
                self._users -= 1
                self._changed.notify_all()

    def _translated(self, problem: exceptions.RayError) -> errors.Error:
        cause = problem.cause if isinstance(problem, exceptions.RayTaskError) else problem
        if isinstance(cause, errors.Error):
            return cause
        if isinstance(cause, MemoryError | exceptions.OutOfMemoryError | exceptions.ObjectStoreFullError):
            return errors.ResourceExhaustedError(f"{self.name} is out of memory: {cause}")
        if isinstance(cause, exceptions.RayError):
            return errors.UnavailableError(f"{self.name} is unavailable: {cause}")
        return errors.InternalError(f"{self.name} failed: {problem}")
