"""Prepared graph IR that can run on any device, with one state, and on several at once."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from tensorkiln.ir.attributes import DEVICE
from tensorkiln.ir.graph import Function, Location, Value, walk
from tensorkiln.ir.rewriter import clone
from tensorkiln.jit.device import Device
from tensorkiln.ops.core.context import generator_name
from tensorkiln.ops.variable_use import Generator, has_generator, variable_use
from tensorkiln.passes.graph.clustering import CLUSTER
from tensorkiln.passes.graph.split_replicated import split_replicated
from tensorkiln.runtime.cluster import ClusterRunner
from tensorkiln.runtime.devices import find_device
from tensorkiln.runtime.environment import Environment
from tensorkiln.runtime.executor import Plan
from tensorkiln.system import forks

_STREAM_SPACING = 0x9E3779B97F4A7C15  # far from the small distances between the seeds that people choose


def _destinations(plan: Plan, device: Device) -> list[Device | None] | None:
    """See `Portable.destinations`."""
    body = plan.function.body
    ops = [op for op in body.ops if op.name != "Const"]
    if any(op.name != CLUSTER for op in ops) or not all(isinstance(each, ClusterRunner) for each in plan.clusters):
        return None
    places = [find_device(op.attrs.get(DEVICE, device)) for op in ops]
    if any(place.is_host for place in places):
        return None
    first_use: dict[Value, Device] = dict.fromkeys(body.results, device)
    for op, place in zip(reversed(ops), reversed(places), strict=True):
        first_use.update(dict.fromkeys(op.operands, place))
    return list(map(first_use.get, body.arguments))


class Portable:
    """A graph with its state. It makes a plan for each device on which it is asked to run."""

    def __init__(self, function: Function, environment: Environment) -> None:
        self.function, self.environment = function, environment
        self._plans: dict[Device, Plan] = {}
        self._destinations: dict[Device, list[Device | None] | None] = {}
        self._hoisted: dict[tuple[int, ...], tuple[int, tuple[Portable | None, Portable]]] = {}
        self._replicas: dict[int, Portable] = {}
        self._lock = forks.Lock()

    def plan(self, device: Device) -> Plan:
        with self._lock:
            if device not in self._plans:
                with forks.holding_off_forks():
                    self._plans[device] = Plan(self.function, self.environment.on(device))
            return self._plans[device]

    def destinations(self, device: Device) -> list[Device | None] | None:
        """Where the plan for a device first needs each argument, if at all; or None if the host has a part in it."""
        if device not in self._destinations:
            self._destinations[device] = _destinations(self.plan(device), device)
        return self._destinations[device]

    @functools.cached_property
    def _variables(self) -> tuple[Sequence[str], Sequence[str]]:
        return variable_use(self.function.body.ops, self.function.library)

    @functools.cached_property
    def _draws(self) -> bool:
        return any(map(has_generator, walk(self.function.body)))

    def revokes_frozen_code(self) -> bool:
        """Whether a call may be the first to write a variable."""
        return not all(map(self.environment.variables.is_written, self._variables[1]))

    def for_replica(self, member: int) -> Portable:
        """Each replica after the first has generators of its own, so that none waits for another, or races it."""
        if not member or not self._draws:
            return self
        with self._lock:
            if member not in self._replicas:
                body, variables = clone(self.function.body, {}), self.environment.variables
                for op in filter(has_generator, walk(body)):
                    first, is_unseeded = variables.generator(generator_name(op))
                    location = op.location or Location("", op.name)
                    op.location = location._replace(node=f"{location.node} in replica {member}")
                    offset = np.array([0, 0, member * _STREAM_SPACING % 2**64], first.dtype)
                    variables.add_generators({generator_name(op): Generator(first + offset, is_unseeded)})
                self._replicas[member] = Portable(dataclasses.replace(self.function, body=body), self.environment)
            return self._replicas[member]

    def hoisted(self, varying: tuple[int, ...]) -> tuple[Portable | None, Portable]:
        """What runs once, if anything does, and what runs in each replica: see `split_replicated`."""
        environment, variables = self.environment, self.environment.variables
        with self._lock:
            generation = variables.generation
            if varying not in self._hoisted or self._hoisted[varying][0] != generation:
                frozen = [name for name in self._variables[0] if not variables.is_written(name)]
                prelude, replica = split_replicated(self.function, varying, frozen)
                parts = (Portable(prelude, environment), Portable(replica, environment))
                self._hoisted[varying] = generation, parts if prelude.body.results else (None, self)
            return self._hoisted[varying][1]
