"""Runs recorded graph IR on the executor, clusters and caches that run a loaded model."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tensorkiln.eager.state import STORE, Mount, RoutedHost, RoutedVariables
from tensorkiln.frontend.model import MOST_THREADS
from tensorkiln.ir.graph import Function
from tensorkiln.jit import forks
from tensorkiln.jit.code_cache import CodeCache, Jit, Options
from tensorkiln.jit.disk_cache import DiskCache
from tensorkiln.jit.fingerprint import fingerprint
from tensorkiln.jit.keys import key_of
from tensorkiln.jit.store import open_store
from tensorkiln.ops.variable_use import hidden_variables
from tensorkiln.passes.graph_pipeline import prepare_graph
from tensorkiln.runtime.environment import Environment
from tensorkiln.runtime.executor import Plan
from tensorkiln.runtime.portable import Portable
from tensorkiln.system.cores import usable_cores
from tensorkiln.system.failures import SHORTAGES, reporting_shortages

_MOST_GRAPHS_KEPT = 64


@functools.cache
def process_jit(symbolic: bool) -> Jit:
    store = open_store()
    return Jit(Options(min(usable_cores(), MOST_THREADS), symbolic=symbolic), DiskCache(store) if store else None)


def environment_for(mounts: Sequence[Mount], symbolic: bool = False) -> Environment:
    """Code that calls models keeps to the fewest threads, and to no disk cache, if one of them was loaded so."""
    if not mounts:
        return Environment(process_jit(symbolic), STORE, {}, "", RoutedHost(()))
    models = [mount.environment for mount in mounts]
    declared = {
        name: mount.environment.declared[original]
        for mount in mounts
        for name, original in list(mount.originals.items())
        if original in mount.environment.declared
    }
    weights_key = key_of([(model.weights_key, len(model.declared)) for model in models], list(declared))
    threads = min(model.jit.options.threads for model in models)
    options = Options(threads, symbolic=any(model.jit.options.symbolic for model in models))
    disks = [model.jit.disk for model in models if model.jit.disk]
    jit = Jit(options, disks[0].joined(disks) if len(disks) == len(models) else None)
    return Environment(jit, RoutedVariables(mounts), declared, weights_key, RoutedHost(mounts))


class Runner:
    """`run` goes from arrays to new arrays. Graph optimisers are not shown the one op of an eager call."""

    @reporting_shortages()
    def __init__(self, function: Function, environment: Environment, is_eager: bool = False) -> None:
        with forks.holding_off_forks():
            function = prepare_graph(function, device_type=None if is_eager else environment.jit.device.type)
            if generators := hidden_variables(function.body.ops, function.library, None):
                environment.variables.add_generators(generators)
            self.plan = Plan(function, environment)
        self.portable = Portable(function, environment, self.plan)
        self._code: CodeCache | None = None  # of a plan that is one cluster with no state, which takes every argument
        if sole := self.plan.sole_cluster():
            cluster, used = sole
            if not (cluster.reads or cluster.writes) and len(used) == len(function.body.arguments):
                self._code = cluster.binding().code

    def run(self, arrays: Sequence[Any]) -> Sequence[Any]:
        results = self._code.run(arrays) if self._code else None
        try:
            return self.plan.run(arrays) if results is None else results
        except SHORTAGES:
            with reporting_shortages():
                raise


_runners: dict[tuple[Any, ...], Runner] = {}
_lock = forks.Lock()


def forget_runners() -> None:
    with _lock:
        _runners.clear()


def runner_for(function: Function, mounts: Sequence[Mount], content: object = None) -> Runner:
    """Tracing again often gives the same graph, which then keeps its plan and its code. `content` identifies it."""
    key = (content or fingerprint(function), *mounts)
    with _lock:
        _runners[key] = runner = _runners.pop(key, None) or Runner(function, environment_for(mounts))
        if len(_runners) > _MOST_GRAPHS_KEPT:
            del _runners[next(iter(_runners))]
    return runner
