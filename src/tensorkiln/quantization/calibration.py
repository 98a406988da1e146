"""Observe activations while the model runs.

The observers are ops that update variables. So they work inside loops and branches, no activation leaves the compiled
code, and memory does not grow with the data.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from tensorkiln.formats.location import ModelFiles
from tensorkiln.formats.tensorflow.writing.contents import Contents
from tensorkiln.ir.dtypes import F32, I32, I64
from tensorkiln.ir.graph import Value
from tensorkiln.quantization.editing import Draft, Insertion
from tensorkiln.quantization.layers import FoldedGraph
from tensorkiln.quantization.ranges import BINS, DROPPED_BITS, Observation
from tensorkiln.quantization.runner import TrialRunner


class Observer:
    """Runs one signature, and gathers the extremes of the `watched` values, and histograms of those marked True."""

    def __init__(
        self, graph: FoldedGraph, watched: Mapping[Value, bool], contents: Contents, files: ModelFiles
    ) -> None:
        self._first: dict[str, np.ndarray] = {}
        self._keys = [graph.keys[value] for value in watched]
        draft = Draft(graph.function)
        for value, is_counted in watched.items():
            run, key = draft.after(value), graph.keys[value]
            flat = run.op("Reshape", draft.values[value], np.array([-1], I32))
            self._track(run, _name(key, "least"), flat, "Min", "Minimum", np.inf)
            self._track(run, _name(key, "greatest"), flat, "Max", "Maximum", -np.inf)
            if is_counted:
                self._count(run, _name(key, "counts"), flat)
        self._runner = TrialRunner(draft.finish(), contents, files, self._first)

    def observe(self, arrays: Sequence[np.ndarray]) -> None:
        self._runner(arrays)

    def observations(self) -> dict[bytes, Observation]:
        """What has been seen of each value, by its key. Those never computed, or not always finite, are left out."""
        found, read = {}, self._runner.variables.get
        for key in self._keys:
            extremes = np.array([read(_name(key, "least")), read(_name(key, "greatest"))])
            if np.isfinite(extremes).all():
                found[key] = Observation(extremes[0].item(), extremes[1].item(), read(_name(key, "counts")))
        return found

    def _variable(self, run: Insertion, name: str, first: np.ndarray) -> Value:
        self._first[name] = first
        return run.op("VarHandleOp", dtype=first.dtype, shape=first.shape, shared_name=name)

    def _track(self, run: Insertion, name: str, flat: Value, reduction: str, combination: str, first: float) -> None:
        handle = self._variable(run, name, np.array(first, F32))
        so_far, now = run.op("ReadVariableOp", handle, dtype=F32), run.op(reduction, flat, run.constant(0, I32))
        run.add("AssignVariableOp", handle, run.op(combination, so_far, now))

    def _count(self, run: Insertion, name: str, flat: Value) -> None:
        leading = run.op("RightShift", run.op("Bitcast", flat, type=I32), run.constant(DROPPED_BITS, I32))
        bins = run.op("BitwiseAnd", leading, run.constant(BINS - 1, I32))
        run.add("ResourceScatterAdd", self._variable(run, name, np.zeros(BINS, I64)), bins, run.constant(1, I64))


def _name(key: bytes, statistic: str) -> str:
    return f"<{statistic} of {key.hex()}>"
