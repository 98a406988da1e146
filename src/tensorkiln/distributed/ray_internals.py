"""Every use of Ray's private interface: the four habits of `ray.init` that no public option turns off.

Each is turned off only while a block runs, by replacing the name that Ray looks up. Ray does not promise to keep these
names, so a test checks that it still uses them.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

import ray
from ray._private import node, ray_constants, worker

from tensorkiln import errors

_CONFINING_VARIABLES = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextlib.contextmanager
def confined() -> Iterator[None]:
    """Nodes that start in this block use the loopback address, and contact nothing outside the machine.

    Left to itself, Ray finds its own address by aiming a socket at a public name server. Its API server asks the
    metadata services of three clouds where it runs, even with usage reporting off. With no dashboard, that server has
    no other job.
    """
    with (
        _environment(_CONFINING_VARIABLES),  # for the processes that Ray starts
        _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False),  # this process read that variable when it imported Ray
        _replaced(node.Node, "start_api_server", _do_nothing),
    ):
        yield


def silent() -> contextlib.AbstractContextManager[None]:
    """A connection that is made in this block does not print the death of each worker on standard output."""
    return _replaced(worker, "listen_error_messages", _do_nothing)


def impatient() -> contextlib.AbstractContextManager[None]:
    """In this block, a cluster that does not answer is asked once, and not twenty times."""
    return _replaced(ray_constants, "NUM_REDIS_GET_RETRIES", 1)


@contextlib.contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    if not hasattr(owner, name):
        raise errors.UnimplementedError(
            f"Ray {ray.__version__} has no '{name}', which tensorkiln needs to start it quietly; call ray.init first"
        )
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextlib.contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def _do_nothing(*arguments: object, **options: object) -> None:
    pass
