"""Decide which device each op belongs to, and take the placement attributes off the ops.

An op without a device of its own has that of the control flow around it, or else the default one.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from tensorkiln import errors
from tensorkiln.ir.attributes import DEVICE, VIRTUAL_DEVICE
from tensorkiln.ir.graph import Op, Region
from tensorkiln.ops.core.names import DIFFERENTIATION
from tensorkiln.ops.effects import Effect, effect_of

Resolver = Callable[[str], str]  # from any name of a device to its canonical one, which is "" for the default device


class Assignment(NamedTuple):
    """`devices` leaves out the ops on the default device. `mixed` is the control flow that spans several devices."""

    devices: dict[Op, str]
    mixed: list[Op]


def assign_devices(body: Region, resolve: Resolver) -> Assignment:
    assignment = Assignment({}, [])
    _assign(body, "", functools.cache(lambda name: "" if name == VIRTUAL_DEVICE else resolve(name)), assignment)
    return assignment


def _assign(region: Region, inherited: str, resolve: Resolver, assignment: Assignment) -> set[str]:
    """Returns the devices on which the region computes."""
    found = set()
    for op in region.ops:
        name = op.attrs.pop(DEVICE, None)
        if op.name == "Const" or (not op.regions and effect_of(op.name) == Effect.NAMES):
            continue  # these are at home anywhere
        try:
            device = inherited if name is None else resolve(name)
        except errors.Error as problem:
            raise type(problem)(f"{op.location or op.name}: {problem}") from None
        inner = set().union(*(_assign(each, device, resolve, assignment) for each in op.regions))
        if len(inner) > 1 and op.name in DIFFERENTIATION:
            raise errors.UnimplementedError(f"{op.location}: a function that is differentiated must be on one device")
        if len(inner) > 1:
            assignment.mixed.append(op)
        elif inner:
            (device,) = inner
        if device:
            assignment.devices[op] = device
        found |= inner or {device}
    return found
