"""Runs a cluster whose strings were numbered: see `passes.graph.number_strings`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorkiln.passes.graph.number_strings import NumberedCluster
from tensorkiln.runtime.cluster import ClusterRunner
from tensorkiln.runtime.environment import Execution, Rehearsal

_MOST_JOINED_PER_RESULT = 4  # strings that may be copied into one pool, for each that is taken from it
_SMALL_POOL = 1024


class StringMover:
    """A string's number is its place among all the strings that the cluster takes."""

    def __init__(self, runner: ClusterRunner, numbered: NumberedCluster) -> None:
        self._runner = runner
        _, self._constants, self._arguments, self._results = numbered
        self._counting = np.arange(_SMALL_POOL, dtype=np.int64)

    def run(self, arrays: Sequence[np.ndarray], execution: Execution) -> Sequence[np.ndarray]:
        operands, sources, count = self._numbered(arrays)
        results = list(self._runner.run(operands, execution))
        for at in self._results:
            results[at] = _look_up(results[at], sources, count)
        return results

    def prepare(self, arrays: Sequence[np.ndarray], rehearsal: Rehearsal) -> None:
        self._runner.prepare(self._numbered(arrays)[0], rehearsal)

    def _numbered(self, arrays: Sequence[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray], int]:
        """The operands with numbers, the strings that they stand for, and how many those are."""
        operands, sources, count, counting = [*arrays, *self._constants], [], 0, self._counting
        for at in self._arguments:
            strings = operands[at]
            end = count + strings.size
            if end > len(counting):
                counting = self._counting = np.arange(2 * end, dtype=np.int64)
            operands[at], count = counting[count:end].reshape(strings.shape), end
            sources.append(strings.ravel())
        return operands, sources, count


def _look_up(numbers: np.ndarray, sources: Sequence[np.ndarray], count: int) -> np.ndarray:
    flat = numbers.ravel()
    if len(sources) == 1:
        return sources[0][flat].reshape(numbers.shape)
    if count <= _SMALL_POOL + _MOST_JOINED_PER_RESULT * flat.size:
        return np.concatenate(sources)[flat].reshape(numbers.shape)
    # A few strings of a large vocabulary must not cost a copy of it.
    strings, start = np.empty(flat.shape, object), 0
    for source in sources:
        is_inside = (flat >= start) & (flat < start + source.size)
        strings[is_inside] = source[flat[is_inside] - start]
        start += source.size
    return strings.reshape(numbers.shape)
