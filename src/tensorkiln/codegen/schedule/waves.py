"""Gathers neighbouring launches that do not depend on each other, so that threads meet once for them all."""

from __future__ import annotations

from tensorkiln.codegen.formula.buffers import TensorBuffer
from tensorkiln.codegen.kernels.family import Launch
from tensorkiln.codegen.schedule.steps import Step, Wave, blocks_of

_MOST_LAUNCHES = 8


def form_waves(steps: list[Step]) -> None:
    """Afterwards every launch is in a wave."""
    gathered: list[Step] = []
    for step in steps:
        for block in blocks_of(step):
            form_waves(block)
        last = gathered[-1] if gathered else None
        if not isinstance(step, Launch):
            gathered.append(step)
        elif isinstance(last, Wave) and _can_join(step, last):
            last.launches.append(step)
        else:
            gathered.append(Wave([step]))
    steps[:] = gathered


def _can_join(launch: Launch, wave: Wave) -> bool:
    return len(wave.launches) < _MOST_LAUNCHES and all(_independent(earlier, launch) for earlier in wave.launches)


def _written(launch: Launch) -> TensorBuffer:
    return launch.bound.pointers[-1].buffer


def _read(launch: Launch) -> list[TensorBuffer]:
    return [pointer.buffer.merged for pointer in launch.bound.pointers[:-1]]


def _independent(first: Launch, second: Launch) -> bool:
    a, b = _written(first), _written(second)
    # Unless one says so, two launches that were given the same buffer fill different parts of it.
    apart = a.merged is not b.merged or (a is b and not second.overwrites)
    return apart and a.merged not in _read(second) and b.merged not in _read(first)
