"""Datasets whose positions hold other datasets or earlier elements. Native code cannot carry those."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.errors import UnimplementedError
from tensorkiln.ir.dtypes import I64
from tensorkiln.ir.graph import FunctionRef
from tensorkiln.ops.containers.optionals import NOTHING, present
from tensorkiln.ops.context import Context
from tensorkiln.ops.control.flow import Values
from tensorkiln.ops.datasets.core import Dataset, Position, as_dataset, call, next_on_host
from tensorkiln.ops.lowering import as_tensors
from tensorkiln.ops.registry import host_op
from tensorkiln.ops.strings.arrays import scalar

_MAKES_DATASETS = "it makes a dataset of each element"
_KEEPS_ELEMENTS = "it keeps earlier elements"
_AUTOMATIC = -1


def _positive(number: np.ndarray, what: str) -> int:
    value: int = scalar(number, what)
    p.require(value > 0, "{} must be positive, not {}", what, value)
    return value


class _Cycle(NamedTuple):
    """A position of `_interleaved`. `taken` counts the elements that the slot whose turn it is has given."""

    outer: Position
    is_outer_done: bool = False
    slots: dict[int, tuple[Dataset, Position]] = {}  # noqa: RUF012 (it is copied, never changed)
    turn: int = 0
    taken: int = 0


def _interleaved(source: Dataset, f: FunctionRef, captured: Values, cycle_length: int, block_length: int) -> Dataset:
    def advance(position: _Cycle, context: Context) -> Values:
        outer, is_outer_done, slots, turn, taken = position
        slots, components = dict(slots), None
        while components is None and (slots or not is_outer_done):
            if turn not in slots and not is_outer_done:
                seed, outer = next_on_host(source, outer, context)
                is_outer_done = seed is None
                if seed is not None:
                    made = call(f, [*seed, *captured], context)
                    inner = as_dataset(made[0] if len(made) == 1 else None)
                    slots[turn] = inner, inner.start
            if turn in slots:
                inner, at = slots.pop(turn)
                components, at = next_on_host(inner, at, context)
                if components is not None:
                    slots[turn], taken = (inner, at), taken + 1
            if components is None or taken == block_length:
                turn, taken = (turn + 1) % cycle_length, 0
        element = NOTHING if components is None else present(components)
        return [element, _Cycle(outer, is_outer_done, slots, turn, taken)]

    return Dataset(_Cycle(source.start), advance)


@host_op("FlatMapDataset", reason=_MAKES_DATASETS)
def flat_map(input_dataset: object, captured: Values, *, f: FunctionRef) -> Dataset:
    return _interleaved(as_dataset(input_dataset), f, as_tensors(captured), 1, 1)


@host_op(
    *("InterleaveDataset", "ParallelInterleaveDatasetV2", "ParallelInterleaveDatasetV3", "ParallelInterleaveDatasetV4"),
    reason=_MAKES_DATASETS,
)
def interleave(
    input_dataset: object,
    captured: Values,
    cycle_length: np.ndarray,
    block_length: np.ndarray,
    *tuning: np.ndarray,
    f: FunctionRef,
) -> Dataset:
    message = "set cycle_length: without it, the order of the elements depends on the number of cores"
    p.require(scalar(cycle_length, "cycle_length") != _AUTOMATIC, message, error=UnimplementedError)
    lengths = _positive(cycle_length, "cycle_length"), _positive(block_length, "block_length")
    return _interleaved(as_dataset(input_dataset), f, as_tensors(captured), *lengths)


def _listed(elements: Sequence[Values]) -> Dataset:
    def advance(at: int, context: Context) -> Values:
        return [present(elements[at]), at + 1] if at < len(elements) else [NOTHING, at]

    return Dataset(0, advance, p.constant(len(elements), I64))


@host_op("WindowDataset", reason=_KEEPS_ELEMENTS)
def window(
    input_dataset: object, size: np.ndarray, shift: np.ndarray, stride: np.ndarray, drop_remainder: np.ndarray
) -> Dataset:
    source, drops = as_dataset(input_dataset), scalar(drop_remainder, "drop_remainder")
    hop, gap = _positive(shift, "the shift"), _positive(stride, "the stride")
    span = (_positive(size, "the size") - 1) * gap + 1
    least = span if drops else 1

    def advance(position: Position, context: Context) -> Values:
        """`behind` counts the elements that a shift longer than the window has still to pass over."""
        kept, behind, inner = position
        held = list(kept)
        while len(held) < span:
            components, inner = next_on_host(source, inner, context)
            if components is None:
                break
            if behind:
                behind -= 1
            else:
                held.append(components)
        if len(held) < least:
            return [NOTHING, [[], 0, inner]]
        windows = [_listed([[item] for item in column]) for column in zip(*held[::gap], strict=True)]
        return [present(windows), [held[hop:], max(hop - len(held), 0), inner]]

    return Dataset([[], 0, source.start], advance, source.counted(lambda n: p.div(p.maximum(n - least + hop, 0), hop)))


@host_op("DummyMemoryCache", reason=_KEEPS_ELEMENTS)
def placeholder_cache() -> object:
    return object()


@host_op("CacheDataset", "CacheDatasetV2", reason=_KEEPS_ELEMENTS)
def cache(input_dataset: object, filename: np.ndarray, *handle: object) -> Dataset:
    """Once a pass has reached the end, later ones repeat its elements, even those that were drawn at random."""
    message = "a dataset can be cached only in memory, since a model may not write files"
    p.require(not scalar(filename, "the file name"), message, error=UnimplementedError)
    source = as_dataset(input_dataset)
    complete: list[Values] | None = None

    def advance(position: Position, context: Context) -> Values:
        nonlocal complete
        seen, at, inner = position or ([] if complete is None else complete, 0, source.start)
        if at == len(seen) and seen is not complete:
            components, inner = next_on_host(source, inner, context)
            if components is None:
                complete = seen
            else:
                seen.append(components)
        return [present(seen[at]), (seen, at + 1, inner)] if at < len(seen) else [NOTHING, (seen, at, inner)]

    return Dataset(None, advance, source.cardinality)
