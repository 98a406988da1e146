"""Finds devices. A finder is a function that lists the devices of one type, or raises an error that says why not."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from tensorkiln import errors
from tensorkiln.jit.cpu import CPU
from tensorkiln.jit.device import Device
from tensorkiln.runtime.devices.names import DeviceName, parse_name
from tensorkiln.system import forks

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINTS = "tensorkiln.devices"  # each is named after a type, and is its finder
_BUILT_IN = ("XLA_CPU", "GPU")

_found: dict[str, list[Device]] = {"CPU": [CPU]}
_jobs: dict[str, list[Device]] = {}  # the one device of each remote task
_lock = forks.Lock()


def devices() -> list[str]:
    """The full names of the devices that can be used, such as `/job:localhost/replica:0/task:0/device:CPU:0`."""
    return [device.name for device in _every_device()]


def find_device(name: str | Device | None) -> Device:
    """The first device that a name matches. No name, or no type in it, means a CPU."""
    if isinstance(name, Device):
        return name
    if name is None:
        return CPU
    parsed = parse_name(name) if isinstance(name, str) else None
    if parsed is None:
        raise errors.InvalidArgumentError(f"{name!r:.100} is not a device name; {_choices()}")
    try:
        candidates = devices_of_type(parsed.type or "CPU") if parsed.is_local else _remote(parsed)
    except errors.Error as problem:
        raise type(problem)(f"the device '{name}' cannot be used: {problem}; {_choices()}") from problem
    for device in candidates:
        if parsed.number in (None, device.index):
            return device
    raise errors.NotFoundError(f"there is no device '{name}'; {_choices()}")


def devices_of_type(type: str) -> list[Device]:
    with _lock:
        if type not in _found and (finder := _finder(type)):
            _found[type] = list(finder())
        return list(_found.get(type, ()))


def add_device(type: str, make: Callable[[int], Device]) -> Device:
    """Add `make(index)` to the live process, with the next free index of its type."""
    with _lock:
        known = devices_of_type(type)
        _found[type] = [*known, make(len(known))]
        return _found[type][-1]


@contextlib.contextmanager
def job(name: str) -> Iterator[list[Device]]:
    """Whatever is put in the list, in the order of the tasks, is a device of this process until the block ends."""
    devices: list[Device] = []
    if _jobs.setdefault(name, devices) is not devices:
        raise errors.AlreadyExistsError(f"/job:{name} is connected already; close it, or give this job another name")
    try:
        yield devices
    finally:
        del _jobs[name]


def _remote(name: DeviceName) -> list[Device]:
    return [
        device
        for job, devices in list(_jobs.items())
        for task, device in enumerate(devices)
        if name.job in (None, job) and not name.replica and name.task in (None, task)
        if name.type in (None, device.type)
    ]


def _finder(type: str) -> Callable[[], Sequence[Device]] | None:
    if type in _BUILT_IN:
        from tensorkiln.runtime.devices import pjrt

        return pjrt.gpus if type == "GPU" else pjrt.xla_cpus
    entry_point = _entry_points().get(type)
    try:
        return entry_point.load() if entry_point else None
    except (ImportError, AttributeError) as problem:
        raise errors.FailedPreconditionError(f"its package does not load ({problem})") from problem


def _entry_points() -> dict[str, EntryPoint]:
    import importlib.metadata

    return {each.name.upper(): each for each in importlib.metadata.entry_points(group=ENTRY_POINTS)}


def _every_device() -> list[Device]:
    found: list[Device] = []
    for type in dict.fromkeys(["CPU", *_BUILT_IN, *sorted(_entry_points()), *_found]):
        with contextlib.suppress(errors.Error):
            found += devices_of_type(type)
    return found + _remote(DeviceName())


def _choices() -> str:
    return "the devices are " + ", ".join(device.short_name for device in _every_device())
