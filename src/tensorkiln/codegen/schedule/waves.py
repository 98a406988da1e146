"""Gathers neighbouring launches that do not depend on each other, so that threads meet once for them all."""

from __future__ import annotations

from tensorkiln.codegen.formula.buffers import Buffer
from tensorkiln.codegen.schedule.steps import Launch, Step, Wave, blocks_of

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
        elif (
            isinstance(last, Wave)
            and len(last.launches) < _MOST_LAUNCHES
            and all(_independent(x, step) for x in last.launches)
        ):
            last.launches.append(step)
        else:
            gathered.append(Wave([step]))
    steps[:] = gathered


def _written(launch: Launch) -> Buffer:
    return launch.pointers[launch.kernel.nodes[-1].data].buffer


def _read(launch: Launch) -> list[Buffer]:
    return [launch.pointers[node.data].buffer.merged for node in launch.kernel.nodes if node.op == "load"]


def _independent(first: Launch, second: Launch) -> bool:
    a, b = _written(first), _written(second)
    # Unless one says so, two launches that were given the same buffer fill different parts of it.
    apart = a.merged is not b.merged or (a is b and not second.overwrites)
    return apart and a.merged not in _read(second) and b.merged not in _read(first)
