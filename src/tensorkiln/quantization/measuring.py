"""Measure what quantisation costs one signature: each output's error, each layer's part in it, and the time."""

from __future__ import annotations

import functools
import math
import statistics
import time
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from tensorkiln.formats.tensorflow.writing.contents import Contents
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import F32
from tensorkiln.ir.graph import Op, TensorType, Value
from tensorkiln.quantization.editing import Draft
from tensorkiln.quantization.grids import ActivationRange
from tensorkiln.quantization.layers import FoldedGraph, Layer, LayerSite, LayerWeights
from tensorkiln.quantization.placement import Roundings
from tensorkiln.quantization.plan import LayerPlan
from tensorkiln.quantization.report import OutputError
from tensorkiln.quantization.runner import TrialRunner
from tensorkiln.quantization.samples import Samples

_Arrays = Sequence[np.ndarray]
_MOST_BYTES_OF_RESULTS = 1 << 28
# Ranking runs the model once for each layer and sample. The samples are limited by an estimate of the work in weights
# read, and not by a clock, so that the same data always gives the same model.
_RANKING_WORK, _WORK_PER_INPUT_ELEMENT, _WORK_PER_CALL = 5e9, 300, 2e5
_TIMED_SECONDS, _FEWEST_TIMED_CALLS = 0.3, 5
Edges = dict[tuple[Op, Value], ActivationRange]  # the reads that are rounded, by reader and value
_ON = ActivationRange(0, 1)  # for a dynamic layer, which finds its own ranges


class Meter:
    """Compares quantised forms of one signature with the float one, on some of the calibration calls."""

    def __init__(self, plan: LayerPlan, graph: FoldedGraph, samples: Samples) -> None:
        self.name, self._plan, self._graph = graph.name, plan, graph
        self._float = self.runner(plan.contents)
        calls = [samples.arguments(graph.name, call) for call in samples.kept]
        result_bytes = sum(result.nbytes for result in self._float(calls[0]))
        self.calls = _spread(calls, _MOST_BYTES_OF_RESULTS / max(result_bytes, 1))
        self._expected = list(_sweep(self._float, self.calls))

    def runner(self, contents: Contents) -> TrialRunner:
        return TrialRunner(contents.methods[self.name].function, contents, self._plan.files)

    def errors(self, runner: TrialRunner) -> dict[str, OutputError]:
        """The error of each output of `runner`, by the signature's names."""
        method = self._graph.method
        by_tensor = dict(zip(method.fetches, _compare(_sweep(runner, self.calls), self._expected), strict=True))
        outputs = method.signature.outputs.items()
        return {key: max((by_tensor[x] for x in info.tensors), key=lambda x: x.error) for key, info in outputs}

    def simulated_error(self, in_float: Collection[Layer]) -> float:
        """The worst output's error with these layers left in float. It needs no compilation of its own."""
        return _worst(_sweep(self._board.runner, self.calls, self._board.without(in_float)), self._expected)

    def added_errors(self) -> dict[Layer, float]:
        """The error of the worst output when one layer alone is quantised."""
        sites = self._graph.sites
        layers = [x for x in dict.fromkeys(site.layer for site in sites) if self._plan.modes[x] != "float"]
        if not layers:
            return {}
        work = _WORK_PER_CALL + _WORK_PER_INPUT_ELEMENT * sum(array.size for array in self.calls[0])
        work += sum(site.layer.weights.values.size for site in sites if site.input)
        calls, board = _spread(self.calls, _RANKING_WORK / (work * len(layers))), self._board
        expected = list(_sweep(board.runner, calls, board.with_only(None)))
        return {layer: _worst(_sweep(board.runner, calls, board.with_only(layer)), expected) for layer in layers}

    def seconds(self, runner: TrialRunner) -> tuple[float, float]:
        """The median time of a call in float, and with `runner`. They take turns."""
        times: dict[TrialRunner, list[float]] = {self._float: [], runner: []}
        deadline = time.perf_counter() + _TIMED_SECONDS
        while len(times[runner]) < _FEWEST_TIMED_CALLS or time.perf_counter() < deadline:
            for each, measured in times.items():
                each(self.calls[0])  # brings its weights back into the cache
                start = time.perf_counter()
                each(self.calls[0])
                measured.append(time.perf_counter() - start)
        return statistics.median(times[self._float]), statistics.median(times[runner])

    @functools.cached_property
    def _board(self) -> Switchboard:
        return Switchboard(self._plan, self._graph)


def _spread(calls: list[list[np.ndarray]], most: float) -> list[list[np.ndarray]]:
    """At most `most` of the calls, evenly spread, but at least one."""
    return calls[:: math.ceil(len(calls) / max(most, 1))]


def _sweep(runner: TrialRunner, calls: Sequence[_Arrays], extra: _Arrays = ()) -> Iterable[_Arrays]:
    """The results of each call in turn, starting from the model's first state."""
    runner.reset()
    return (runner([*call, *extra]) for call in calls)


def _worst(results: Iterable[_Arrays], expected: Sequence[_Arrays]) -> float:
    return max((output.error for output in _compare(results, expected)), default=0)


def _compare(results: Iterable[_Arrays], expected: Sequence[_Arrays]) -> list[OutputError]:
    tallies = [_Tally() for _ in expected[0]]
    for got, wanted in zip(results, expected, strict=True):
        for tally, *pair in zip(tallies, got, wanted, strict=True):
            tally.add(*pair)
    return [tally.result() for tally in tallies]


class _Tally:
    """Sums one output's error. A result of another shape, or one that is no longer finite, is wholly wrong."""

    def __init__(self) -> None:
        self._wrong, self._total = 0.0, 0.0
        self._largest: float | None = None

    def add(self, got: np.ndarray, wanted: np.ndarray) -> None:
        if not (dtypes.is_float(wanted.dtype) or dtypes.is_complex(wanted.dtype)):
            count = max(got.size, wanted.size)
            self._wrong += np.count_nonzero(got != wanted) if got.shape == wanted.shape else count
            self._total += count
            return
        wide = np.complex128 if dtypes.is_complex(wanted.dtype) else np.float64
        finite = np.isfinite(wanted)
        reference = wanted[finite].astype(wide)
        values = got[finite].astype(wide) if got.shape == wanted.shape else np.zeros_like(reference)
        distances = np.abs(np.nan_to_num(values, posinf=0, neginf=0) - reference)
        self._wrong += float(np.square(distances).sum())
        self._total += float(np.square(np.abs(reference)).sum())
        self._largest = max(self._largest or 0, float(distances.max(initial=0)))

    def result(self) -> OutputError:
        share = self._wrong / self._total if self._total else float(self._wrong > 0)
        return OutputError(float(share) if self._largest is None else math.sqrt(share), self._largest)


class Switchboard:
    """One compilation that computes what the model would with any choice of its layers in int8.

    The weights and each activation's range are arguments, and an empty range leaves its activation alone. Only the
    rounding of biases is not simulated.
    """

    def __init__(self, plan: LayerPlan, graph: FoldedGraph) -> None:
        self._plan, self._graph = plan, graph
        self._sites = [site for site in graph.sites if plan.modes[site.layer] != "float"]
        self._all = self._edges(plan.placement(graph), self._sites)
        self._array = functools.cache(_array)

        draft, dynamic = Draft(graph.function), {site.op: site for site in self._sites if self._is_dynamic(site)}
        for site in self._sites:
            draft.arguments.append(Value(TensorType(F32, site.layer.weights.values.shape)))
            draft.ops[site.op].operands[site.layer.layout.weights_at] = draft.arguments[-1]
        for reader, value in self._all:
            low, high = Value(TensorType(F32, ())), Value(TensorType(F32, ()))
            draft.arguments.extend([low, high])
            run, x = draft.before(reader), draft.values[value]
            if reader in dynamic:
                rounded = run.rounded_by_row(x, dynamic[reader].layer.layout.row_axes)
            else:
                rounded = run.op("FakeQuantWithMinMaxVars", x, low, high)
            draft.substitute(reader, value, run.op("SelectV2", run.op("Less", low, high), rounded, x))
        self.runner = TrialRunner(draft.finish(), plan.contents, plan.files)

    def with_only(self, layer: Layer | None) -> list[np.ndarray]:
        """The extra arguments that round one layer: its weights, its input, and what int8 steps read of its output."""
        sites = [site for site in self._sites if site.layer is layer]
        ops, outputs = {site.op for site in sites}, {site.ops[-1].results[0] for site in sites}
        others = {site.op for site in self._sites}
        edges = {
            (reader, value): bounds
            for (reader, value), bounds in self._all.items()
            if reader in ops or (value in outputs and reader not in others)
        }
        return self._arguments(sites, edges)

    def without(self, in_float: Collection[Layer]) -> list[np.ndarray]:
        """The extra arguments for the model that `LayerPlan.quantized` would give."""
        sites = [site for site in self._sites if site.layer not in in_float]
        return self._arguments(sites, self._edges(self._plan.placement(self._graph, in_float), sites))

    def _is_dynamic(self, site: LayerSite) -> bool:
        return self._plan.modes[site.layer] == "dynamic"

    def _edges(self, placement: Roundings, sites: Sequence[LayerSite]) -> Edges:
        edges = {(op, value): placement.ranges[value] for value, ops in placement.readers.items() for op in ops}
        return edges | {(site.op, site.input): _ON for site in sites if site.input and self._is_dynamic(site)}

    def _arguments(self, sites: Sequence[LayerSite], edges: Edges) -> list[np.ndarray]:
        rounded = {site.op for site in sites}
        weights = [self._array(site.layer.weights, site.op in rounded) for site in self._sites]
        return [*weights, *(np.array(end, F32) for edge in self._all for end in edges.get(edge, (0, 0)))]


def _array(weights: LayerWeights, is_rounded: bool) -> np.ndarray:
    return weights.quantized.values() if is_rounded else np.require(weights.values, requirements=["C", "A"])
