"""Removes copies by merging buffers, and lays the remaining temporaries out in the arena."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from tensorkiln.codegen.formula.buffers import TensorBuffer
from tensorkiln.codegen.schedule.steps import Branch, Copy, Loop, Reserve, Step, all_steps, blocks_of, buffers_of
from tensorkiln.ir.sizes import estimate
from tensorkiln.passes.primitive.bands import LARGE_BYTES

_LARGEST_UNDIVIDED = 32 << 10


def remove_copies(steps: list[Step], results: Sequence[TensorBuffer]) -> None:
    """Merge the two sides of a copy wherever their contents are never both needed. This is how updates go in place."""
    totals = Counter(buffer for step in all_steps(steps) for buffer in buffers_of(step))
    totals.update(results)  # the caller reads them
    _merge_in_block(steps, totals, ())


def _merge_in_block(block: list[Step], totals: Counter[TensorBuffer], carried: Sequence[TensorBuffer]) -> None:
    """`totals` counts each buffer's uses in the whole program. The `carried` ones outlive the block."""
    touches: defaultdict[TensorBuffer, list[int]] = defaultdict(list)
    for position, step in enumerate(block):
        for inner in all_steps([step]):
            for buffer in buffers_of(inner):
                touches[buffer].append(position)
    loop_buffers = {buffer.merged for buffer in carried}

    def is_local(buffer: TensorBuffer) -> bool:
        return buffer.kind in ("arena", "block") and len(touches[buffer]) == totals[buffer]

    def can_take_over(source: TensorBuffer, destination: TensorBuffer, position: int) -> bool:
        """Whether a destination that starts with this copy can live on in the source, which nothing reads later."""
        if not is_local(destination) or touches[destination][0] != position:
            return False
        later = [at for at in touches[source] if at > position]
        if source not in loop_buffers:
            return is_local(source) and not later
        written = block[later[0]] if len(later) == 1 else None
        refilled = isinstance(written, Copy) and written.destination.merged is source
        return refilled and touches[destination][-1] <= later[0]

    def can_start_in(source: TensorBuffer, destination: TensorBuffer, position: int) -> bool:
        """Whether a value that is only needed for this copy can be computed where it goes."""
        first, last = touches[source][0], touches[source][-1]
        return is_local(source) and last == position and not any(first <= at < position for at in touches[destination])

    def merge(buffer: TensorBuffer, into: TensorBuffer) -> None:
        buffer.merged_into = into
        touches[into] = sorted(touches[into] + touches.pop(buffer))
        totals[into] += totals.pop(buffer)

    for position, step in enumerate(block):
        if isinstance(step, Copy):
            source, destination = step.source.merged, step.destination.merged
            growable = source.kind == destination.kind == "block"
            if source is not destination and (growable or _same_fixed_size(source, destination)):
                if can_take_over(source, destination, position):
                    merge(destination, source)
                elif can_start_in(source, destination, position):
                    merge(source, destination)
    for step in block:
        if isinstance(step, Loop):
            _merge_in_block(step.head, totals, ())
            _merge_in_block(step.body, totals, step.carried)
        elif isinstance(step, Branch):
            for branch in step.blocks:
                _merge_in_block(branch, totals, step.carried)
    block[:] = [
        step for step in block if not (isinstance(step, Copy) and step.source.merged is step.destination.merged)
    ]


def _same_fixed_size(a: TensorBuffer, b: TensorBuffer) -> bool:
    return "block" not in (a.kind, b.kind) and a.bytes == b.bytes


@dataclass(eq=False)
class Slot:
    """A stretch of the arena, as large as the largest of the buffers that take turns in it."""

    buffers: list[TensorBuffer] = field(default_factory=list)
    size: int = 0


@dataclass
class ArenaLayout:
    """The slots of the arena, and the number of growable blocks."""

    slots: list[Slot]
    blocks: int  # the arena is block 0


def lay_out(steps: Sequence[Step], results: Sequence[TensorBuffer]) -> ArenaLayout:
    """Gives every temporary the number of its slot or block."""
    events: defaultdict[int, tuple[list[TensorBuffer], list[TensorBuffer]]] = defaultdict(lambda: ([], []))
    kept = {buffer.merged for buffer in results}
    for buffer, (first, last) in _lifetimes(steps).items():
        if buffer.kind in ("arena", "block"):
            events[first][0].append(buffer)
            if buffer not in kept:
                events[last][1].append(buffer)
    slots: list[Slot] = []
    free_slots: list[int] = []
    free_blocks: list[int] = []
    blocks = 1
    for _, (born, dead) in sorted(events.items()):
        for buffer in born:
            if buffer.kind == "arena":
                buffer.number = _take_slot(buffer, slots, free_slots)
            elif free_blocks:
                buffer.number = free_blocks.pop()
            else:
                buffer.number, blocks = blocks, blocks + 1
        for buffer in dead:
            (free_slots if buffer.kind == "arena" else free_blocks).append(buffer.number)
    return ArenaLayout(slots, blocks)


def _can_share(a: int, b: int) -> bool:
    """Whether buffers of these sizes may take turns in a slot.

    Buffers of about one size are divided alike among threads, so no line has to leave the core that last wrote it.
    That matters neither for small ones, nor for those that do not stay in a cache anyway.
    """
    small, large = sorted((a, b))
    return large <= 1.25 * small or large <= _LARGEST_UNDIVIDED or small >= LARGE_BYTES


def _take_slot(buffer: TensorBuffer, slots: list[Slot], free: list[int]) -> int:
    """Of the slots freed last, which are likely still in cache, the one that fits best."""
    size = estimate(buffer.bytes)
    recent = range(len(free) - 1, max(len(free) - 16, 0) - 1, -1)
    suitable = [at for at in recent if _can_share(slots[free[at]].size, size)]
    if suitable:
        number = free.pop(min(suitable, key=lambda at: max(size - slots[free[at]].size, 0)))
    else:
        number = len(slots)
        slots.append(Slot())
    slots[number].buffers.append(buffer)
    slots[number].size = max(slots[number].size, size)
    return number


def _lifetimes(steps: Sequence[Step]) -> dict[TensorBuffer, list[int]]:
    """The first and the last step at which each buffer's content is needed."""
    lifetimes: dict[TensorBuffer, list[int]] = {}
    position = 0

    def visit(block: Sequence[Step]) -> list[TensorBuffer]:
        nonlocal position
        touched: list[TensorBuffer] = []
        for step in block:
            position += 1
            start = position
            own = [step.buffer.merged] if isinstance(step, Reserve) else buffers_of(step)
            for buffer in own:
                lifetimes.setdefault(buffer, [position, position])[1] = position
            inside = [buffer for inner in blocks_of(step) for buffer in visit(inner)]
            carried = {each.merged for each in step.carried} if isinstance(step, Loop) else None
            for buffer in inside:
                if carried is not None and (lifetimes[buffer][0] < start or buffer in carried):
                    lifetimes[buffer] = [min(lifetimes[buffer][0], start), position]  # the next iteration needs it
            touched += [*own, *inside]
        return list(dict.fromkeys(touched))

    visit(steps)
    return lifetimes
