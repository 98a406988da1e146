"""`tk.connect`: remote tasks on a Ray cluster, as devices of this process."""

from __future__ import annotations

import atexit
import collections
import contextlib
import numbers
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from tensorkiln import errors
from tensorkiln.distributed.cluster import LOCAL, joined
from tensorkiln.runtime.devices import registry
from tensorkiln.runtime.devices.names import parse_name
from tensorkiln.system import release

if TYPE_CHECKING:
    from ray.actor import ActorHandle

    from tensorkiln.codegen.targets import Target
    from tensorkiln.distributed.channels import Channel
    from tensorkiln.distributed.device import RemoteDevice
    from tensorkiln.distributed.key_values import KeyValueStore
    from tensorkiln.distributed.worker import Description
    from tensorkiln.jit.device import Device

MOST_TASKS = 1024
# All that there have been, by job, number and kind of CPU.
_devices: dict[tuple[str | int | Target, ...], RemoteDevice] = {}


def connect(
    address: str = LOCAL,
    tasks: int | None = None,
    *,
    cores: int | None = None,
    job: str = "worker",
    timeout: float = 120,
) -> Connection:
    """Start tasks on a Ray cluster. Until the result is closed, `/job:worker/task:N/device:CPU:0` are devices.

    Args:
        address: `local` to start Ray on this machine, `auto`, HOST:PORT or ray://HOST:PORT.
        tasks: How many; by default, one for each node that has CPUs.
        cores: The CPUs that Ray reserves for each task. By default none are reserved, and tasks share their node's.
        job: The job in the devices' names, which tells apart connections that are open together.
        timeout: The seconds that the tasks may take to start.
    """
    for label, count in (("tasks", tasks), ("cores", cores)):
        if count is not None and not (isinstance(count, numbers.Integral) and 1 <= count <= MOST_TASKS):
            raise errors.InvalidArgumentError(f"{label} is {count!r:.60}; give a whole number from 1 to {MOST_TASKS}")
    name = parse_name(f"/job:{job}")
    if not (name and name.job == job) or name.is_local:
        raise errors.InvalidArgumentError(
            f"job is {job!r:.60}; give a word of letters, digits and _, but not localhost"
        )
    if not (isinstance(timeout, numbers.Real) and 0 < timeout < float("inf")):
        raise errors.InvalidArgumentError(f"timeout is {timeout!r:.60}; give a number of seconds")
    with contextlib.ExitStack() as resources:
        resources.enter_context(joined(address))
        devices = resources.enter_context(registry.job(job))
        from tensorkiln.distributed.key_values import Keeper, KeyValueStore

        keeper = _opened(resources, Keeper.remote(), f"the key-value store of /job:{job}")
        devices += _start(resources, job, tasks and int(tasks), cores and int(cores), timeout)
        return Connection(devices, KeyValueStore(keeper), resources.pop_all())


class Connection:
    """`devices` has the name of each task's CPU, and `store` is the key-value store. Use it in `with`, or close it."""

    def __init__(self, devices: Sequence[Device], store: KeyValueStore, resources: contextlib.ExitStack) -> None:
        self.devices: list[str] = [device.name for device in devices]
        self.store = store
        self._devices, self._resources, self._process = list(devices), resources, os.getpid()
        atexit.register(self._end)

    def close(self) -> None:
        """End the tasks. The tensors and variables that live there, and are still referred to, are copied here."""
        devices, self._devices = self._devices, []
        try:
            for value in [value for device in devices for value in device.results]:
                with contextlib.suppress(errors.UnavailableError, errors.FailedPreconditionError):
                    np.asarray(value)  # which keeps the copy
        finally:
            atexit.unregister(self._end)
            self._end()

    def _end(self) -> None:
        if os.getpid() == self._process:
            self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *problem: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Connection to {', '.join(self.devices)}>" if self._devices else "<Connection, closed>"


def _opened(resources: contextlib.ExitStack, actor: ActorHandle, name: str) -> Channel:
    from tensorkiln.distributed.channels import Channel

    channel = Channel(actor, name)
    resources.callback(channel.close)
    return channel


def _start(
    resources: contextlib.ExitStack, job: str, count: int | None, cores: int | None, timeout: float
) -> list[RemoteDevice]:
    import ray

    from tensorkiln.distributed.device import RemoteDevice, Task

    nodes = {node["NodeID"]: cpus for node in ray.nodes() if node["Alive"] and (cpus := node["Resources"].get("CPU"))}
    if not nodes and not (count and cores):
        raise errors.UnavailableError("no node of the Ray cluster has a CPU; give tasks and cores to make it grow")
    actors = _create_workers(list(nodes), count or len(nodes), cores)
    channels = [_opened(resources, actor, f"/job:{job}/task:{at}") for at, actor in enumerate(actors)]
    started, _ = ray.wait([actor.version.remote() for actor in actors], num_returns=len(actors), timeout=timeout)
    if len(started) < len(actors):
        raise errors.DeadlineExceededError(
            f"{len(started)} of {len(actors)} tasks started within {timeout:g} seconds"
            + (f"; each needs {cores} of the cluster's {sum(nodes.values()):g} CPUs to itself" if cores else "")
        )
    descriptions = list(map(_description, channels))
    neighbours, devices = collections.Counter(each.node for each in descriptions), []
    for number, (channel, (node, targets, usable)) in enumerate(zip(channels, descriptions, strict=True)):
        share = cores or int(nodes[node] // neighbours[node])
        task = Task(channel, threads=max(1, min(share, usable)))
        resources.callback(task.close)
        device = _devices.setdefault((job, number, *targets), RemoteDevice(job, number, targets, task))
        device.task = task
        devices.append(device)
    return devices


def _create_workers(nodes: Sequence[str], count: int, cores: int | None) -> list[ActorHandle]:
    """Ray spreads only actors that reserve something, so the others are dealt out to the nodes."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    from tensorkiln.distributed.worker import Worker

    strategies = [
        "SPREAD" if cores else NodeAffinitySchedulingStrategy(nodes[at % len(nodes)], soft=False) for at in range(count)
    ]
    return [Worker.options(num_cpus=cores or 0, scheduling_strategy=each).remote() for each in strategies]  # type: ignore[attr-defined]


def _description(worker: Channel) -> Description:
    """What a task has to offer. Its release is checked first, since another's answer may not be readable."""
    ours, theirs = release.VERSION, worker.call("version")
    if theirs != ours:
        raise errors.FailedPreconditionError(f"{worker.name} has tensorkiln {theirs}, but this process has {ours}")
    return worker.call("describe")
