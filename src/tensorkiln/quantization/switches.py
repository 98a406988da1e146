"""One compilation that computes what the model would with any choice of its layers in int8.

The weights and each activation's range are arguments, and an empty range leaves its activation alone. Only the rounding
of biases is not simulated.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence

import numpy as np

from tensorkiln.ir.dtypes import F32
from tensorkiln.ir.graph import Op, TensorType, Value
from tensorkiln.quantization.editing import Draft
from tensorkiln.quantization.grids import ActivationRange
from tensorkiln.quantization.layers import FoldedGraph, Layer, LayerSite, LayerWeights
from tensorkiln.quantization.placement import Roundings
from tensorkiln.quantization.plan import LayerPlan
from tensorkiln.quantization.runner import TrialRunner

Edges = dict[tuple[Op, Value], ActivationRange]  # the reads that are rounded, by reader and value
_ON = ActivationRange(0, 1)  # for a dynamic layer, which finds its own ranges


class Switchboard:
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
