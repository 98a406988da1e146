"""The names that one recorded graph has for state, and whose state each of them is.

Graph IR refers to variables, tables and random generators by name. A trace may use those of several models, and those
of the process, and any two may have the same name. So each trace has its own table: state keeps its name where that is
free, and otherwise gains `_1`, `_2` and so on. Nothing outside a trace remembers a model.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from tensorkiln.ir.attributes import MODEL
from tensorkiln.ir.graph import Function, FunctionRef, Location, Op, Region, walk
from tensorkiln.ir.rewriter import clone
from tensorkiln.ops.core.context import generator_name
from tensorkiln.ops.effects import Effect, effect_of
from tensorkiln.runtime.session import Session


class Home(NamedTuple):
    """Where some state lives: in a model, or in the process if that is None, under the name that it has there."""

    model: Session | None
    name: str


class Routes:
    """`models` are all those that the graph calls, with state or without. `homes` goes by the graph's names."""

    def __init__(self) -> None:
        self.models: dict[Session, None] = {}
        self.homes: dict[str, Home] = {}
        self._names: dict[Home, str] = {}
        self._generators: dict[Home, Location] = {}

    def home_of(self, name: str) -> Home:
        return self.homes.get(name) or Home(None, name)

    def name_for(self, home: Home) -> str:
        if home not in self._names:
            self._add(free_name(home.name, self.homes), home)
        return self._names[home]

    def own_names(self, model: Session) -> dict[str, str]:
        """From the model's names for its state to the graph's."""
        return {home.name: name for name, home in self.homes.items() if home.model is model}

    def adopt(self, body: Region, callee: Function, caller: Function, home_of: Callable[[str], Home]) -> None:
        """Make `body`, a copy of the callee's, part of the caller: rename its state, and bring its functions along."""
        functions: dict[str, str] = {}
        regions = [body]
        for name, function in callee.library.items():
            functions[name] = new_name = free_name(name, caller.library)
            caller.library[new_name] = Function(new_name, clone(function.body, {}))
            regions.append(caller.library[new_name].body)
        for op in itertools.chain.from_iterable(map(walk, regions)):
            self.rename_state(op, home_of)
            for key, value in op.attrs.items() if functions else ():
                if isinstance(value, FunctionRef) and value.name in functions:
                    op.attrs[key] = value._replace(name=functions[value.name])

    def rename_state(self, op: Op, home_of: Callable[[str], Home]) -> None:
        """Give the graph's name to the state that the op names, if it names any."""
        if MODEL in op.attrs:
            op.attrs[MODEL] = self.name_for(home_of(op.attrs[MODEL]))
        effect = None if op.regions else effect_of(op.name)
        if effect == Effect.NAMES and op.attrs.get("shared_name"):
            op.attrs["shared_name"] = self.name_for(home_of(op.attrs["shared_name"]))
        elif effect == Effect.DRAWS:
            self._rename_generator(op, home_of(generator_name(op)))

    def _rename_generator(self, op: Op, home: Home) -> None:
        """A random op's generator is named after the op's location, so that is what changes."""
        if home not in self._generators:
            location = op.location or Location("", op.name)
            for node in numbered(location.node):
                op.location = self._generators[home] = location._replace(node=node)
                if generator_name(op) not in self.homes:
                    break
            self._add(generator_name(op), home)
        op.location = self._generators[home]

    def _add(self, name: str, home: Home) -> None:
        self.homes[name], self._names[home] = home, name
        if home.model:
            self.models[home.model] = None


def free_name(wanted: str, taken: Container[str]) -> str:
    """The name, with `_1`, `_2` and so on if it is taken."""
    return next(name for name in numbered(wanted) if name not in taken)


def numbered(name: str) -> Iterator[str]:
    """The name, and then what it may become after a clash."""
    return itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
