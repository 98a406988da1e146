"""Loads other packages' plug-ins, and keeps the graph optimisers that `tensorkiln.extensions` has registered.

A warm start imports this module, so it stays light. Packages that add ops are imported when an op is first found to be
unknown, and those that add optimisers when a model is first called.
"""

from __future__ import annotations

import os
import sys
import threading
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tensorkiln.ir.graph import Function

OPS_GROUP, OPTIMIZERS_GROUP = "tensorkiln.ops", "tensorkiln.optimizers"


class Optimizer(NamedTuple):
    """`run` may change the function that it is given. `disabled` names built-in passes."""

    name: str
    device_type: str
    run: Callable[[Function], Function]
    disabled: frozenset[str]


OPTIMIZERS: dict[str, Optimizer] = {}
failures: list[str] = []  # of the plug-ins that could not be loaded
_started: set[str] = set()
_finished: set[str] = set()
_loading = threading.RLock()


def optimizers(device_type: str | None = None) -> list[Optimizer]:
    """In the order of their registration: those for one type of device, or all."""
    load_plug_ins(OPTIMIZERS_GROUP)
    return [each for each in list(OPTIMIZERS.values()) if device_type in (None, each.device_type)]


def report(problem: str) -> None:
    warnings.warn(problem, RuntimeWarning, stacklevel=2)


def load_plug_ins(group: str) -> None:
    """Load a group of entry points, once. Each is a module that registers things, or a function that does so."""
    if group in _finished:
        return
    with _loading:
        if group in _started:  # by this thread, in a plug-in's own code
            return
        _started.add(group)
        try:
            if _is_declared(group):
                _load_entry_points(group)
        finally:
            _finished.add(group)


def _load_entry_points(group: str) -> None:
    import importlib.metadata

    for entry_point in sorted(importlib.metadata.entry_points(group=group), key=lambda each: each.name):
        try:
            loaded = entry_point.load()
            if callable(loaded):
                loaded()
        except (Exception, SystemExit) as problem:
            failures.append(f"the plug-in '{entry_point.name}' ({entry_point.value}) failed to load: {problem!r}")
            report(failures[-1])


def _is_declared(group: str) -> bool:
    """Whether an installed package mentions the group. Merely importing `importlib.metadata` takes far longer."""
    for folder in sys.path:
        try:
            names = os.listdir(folder or ".")
        except OSError:
            continue
        for name in names:
            if name.endswith((".dist-info", ".egg-info")):
                try:
                    with open(os.path.join(folder, name, "entry_points.txt"), "rb", buffering=0) as file:
                        if group.encode() in file.readall():
                            return True
                except OSError:
                    continue
    return False
