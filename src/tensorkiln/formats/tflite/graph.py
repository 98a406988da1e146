"""What a TFLite file holds, before anything is numbered."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tensorkiln.formats.tflite.builtins import Int8Grid
from tensorkiln.ir.dtypes import DType
from tensorkiln.ir.sizes import Dim, Symbol
from tensorkiln.primitives import Dims


@dataclass(eq=False)
class FileTensor:
    """A constant has `data`. Subgraphs may share a tensor; each gets its own entry in the file."""

    dtype: DType
    shape: Dims
    name: str = ""
    data: np.ndarray | None = None
    grid: Int8Grid | None = None


@dataclass(eq=False)
class Operator:
    """An option that is the index of a subgraph holds the subgraph."""

    name: str
    inputs: list[FileTensor]
    outputs: list[FileTensor]
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Subgraph:
    name: str
    inputs: list[FileTensor] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    outputs: list[FileTensor] = field(default_factory=list)

    def prune(self) -> None:
        """An operator without outputs is there for its effect, and stays."""
        needed, kept = set(self.outputs), []
        for operator in reversed(self.operators):
            if not operator.outputs or not needed.isdisjoint(operator.outputs):
                needed.update(operator.inputs)
                kept.append(operator)
        self.operators = kept[::-1]

    def tensors(self) -> list[FileTensor]:
        used = (x for operator in self.operators for x in (*operator.inputs, *operator.outputs))
        return list(dict.fromkeys([*self.inputs, *used, *self.outputs]))


def captured(subgraphs: Iterable[Subgraph]) -> list[FileTensor]:
    """The tensors that the subgraphs use but neither take nor compute."""
    found = []
    for subgraph in subgraphs:
        defined = {*subgraph.inputs, *(x for operator in subgraph.operators for x in operator.outputs)}
        found += [x for x in subgraph.tensors() if x.data is None and x not in defined]
    return list(dict.fromkeys(found))


class SignatureDef(NamedTuple):
    """The keys go with the subgraph's inputs and outputs. The open sizes have their `defaults` until they are set."""

    name: str
    subgraph: Subgraph
    input_keys: list[str]
    output_keys: list[str]
    defaults: Mapping[Symbol, Dim]
