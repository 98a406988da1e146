"""Run graph IR on our own runtime, with state of its own, so that the user's model is never changed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from tensorkiln.formats.location import ModelFiles
from tensorkiln.formats.tensorflow.writing.contents import Contents, creator_of, import_entries, is_table
from tensorkiln.ir.graph import Function, walk
from tensorkiln.model.opening import make_jit
from tensorkiln.model.options import LoadOptions
from tensorkiln.ops.core.builder import GraphBuilder
from tensorkiln.ops.lowering import evaluate
from tensorkiln.ops.variable_use import hidden_variables, variable_use
from tensorkiln.passes.graph.pipeline import prepare_graph
from tensorkiln.runtime.environment import Environment
from tensorkiln.runtime.executor import Plan
from tensorkiln.runtime.host import LiveVariables, ModelHost
from tensorkiln.runtime.variables import VariableStore


class TrialRunner:
    """`extra` has the first values of variables that the model lacks."""

    def __init__(
        self, function: Function, contents: Contents, files: ModelFiles, extra: Mapping[str, np.ndarray] | None = None
    ) -> None:
        function = prepare_graph(Function(function.name, function.body, function.library | contents.functions))
        ops, library = function.body.ops, function.library
        generators = {name: each.first for name, each in hidden_variables(ops, library, seed=0).items()}
        values = {**contents.variables, **(extra or {}), **generators}
        self._first = {name: values[name] for name in variable_use(ops, library).writes if name in values}
        self._tables = {op.attrs["shared_name"]: op for op in walk(function.body) if is_table(op)}
        self._contents, self._host = contents, ModelHost(files)
        self.variables = VariableStore()
        self.variables.read_saved = values.get
        self.reset()
        self._plan = Plan(function, Environment(make_jit(LoadOptions.parse()), self.variables, {}, "", self._host))

    def reset(self) -> None:
        """Put variables, tables and random generators back as they were before the first call."""
        self.variables.commit(self._first)
        for name, op in self._tables.items():
            if name in self._contents.tables:
                body = creator_of(op)
                import_entries(GraphBuilder(body), body.results.pop(), self._contents.tables[name])
                evaluate(Function(name, body), [], LiveVariables(self.variables), self._host)

    def __call__(self, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        return self._plan.run(arrays)
