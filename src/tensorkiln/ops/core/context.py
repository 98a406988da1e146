"""What a definition can reach besides its operands. The runtime supplies it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from tensorkiln.ir.graph import Function, Op, Region
from tensorkiln.ops.core.values import OpValue, Values, stop_gradient
from tensorkiln.primitives import Tensor
from tensorkiln.primitives.core import current_interpreter

T = TypeVar("T")


@dataclass(frozen=True)
class VariableHandle:
    """The value of a variable's resource or reference tensor. It exists only while ops are lowered or evaluated."""

    name: str


def generator_name(op: Op) -> str:
    """The hidden variable of a random op. No variable of a model can have such a name."""
    node, _, function = op.location or ("", "", "")
    return f"<random {function}/{node}>"


class Variables(Protocol):
    """The model's variables by name, as tensors of the current interpreter."""

    def read(self, name: str) -> Tensor:
        """Raises FailedPreconditionError if the variable has no value."""

    def write(self, name: str, value: Tensor) -> None: ...

    def is_initialized(self, name: str) -> bool: ...


class Host(Protocol):
    """The state that host ops keep in a model, and their only way to files."""

    def resource(self, key: str, create: Callable[[], T]) -> T:
        """The model's one object under `key`, such as a table, made on first use."""

    def of_model(self, name: str) -> Host:
        """The host for the ops whose attribute `MODEL` has this value."""

    def read_file(self, path: bytes) -> bytes:
        """The content of a file that the model may read. Any other path is an error."""

    def read_checkpoint(self, prefix: bytes, keys: Sequence[str], slices: Sequence[str]) -> list[np.ndarray]:
        """Arrays from a checkpoint that the model may read, as RestoreV2 names them."""


@dataclass(eq=False, slots=True)
class Cell:
    """The value of a resource that lives for one call, such as a TensorArray. `State` reads and writes it."""

    content: OpValue
    depth: int  # how many branches and loops were being traced when it was made


Slot: TypeAlias = VariableHandle | Cell


class State:
    """All that ops can change. Inside traced control flow, writes are kept apart, to be threaded through it."""

    def __init__(self, variables: Variables) -> None:
        self.variables = variables
        self._layers: list[dict[Slot, OpValue]] = []

    @property
    def is_tentative(self) -> bool:
        """Whether a branch or a loop is being traced, so that an op may run any number of times."""
        return bool(self._layers)

    def new_cell(self, content: object) -> Cell:
        return Cell(content, len(self._layers))

    def is_initialized(self, variable: VariableHandle) -> bool:
        return any(variable in layer for layer in self._layers) or self.variables.is_initialized(variable.name)

    def __getitem__(self, slot: Slot) -> OpValue:
        content = self._content(slot)
        return content if isinstance(slot, Cell) else current_interpreter().read_variable(slot.name, content)

    def _content(self, slot: Slot) -> OpValue:
        for layer in reversed(self._layers):
            if slot in layer:
                return layer[slot]
        return slot.content if isinstance(slot, Cell) else self.variables.read(slot.name)

    def __setitem__(self, slot: Slot, content: OpValue) -> None:
        if isinstance(slot, VariableHandle):  # as in TensorFlow, no gradient passes through an assignment
            content = stop_gradient(content)
        if isinstance(slot, Cell) and slot.depth >= len(self._layers):
            slot.content = content
        elif self._layers:
            self._layers[-1][slot] = content
        else:
            assert isinstance(slot, VariableHandle)
            self.variables.write(slot.name, content)

    @contextlib.contextmanager
    def tentatively(self, assumed: Iterable[tuple[Slot, OpValue]] = ()) -> Iterator[dict[Slot, OpValue]]:
        """Collects the writes to whatever exists already, on top of the `assumed` ones, and then forgets them."""
        self._layers.append(dict(assumed))
        try:
            yield self._layers[-1]
        finally:
            self._layers.pop()


class RegionRunner(Protocol):
    """What is running the ops, for those that run others in turn."""

    def run_region(self, region: Region, arguments: Sequence[object]) -> Values: ...

    def with_library(self, library: Mapping[str, Function]) -> RegionRunner: ...

    def context(self, op: Op) -> Context: ...


class Context(NamedTuple):
    """`op` is the op being run, and `library` has the functions that its attributes name.

    `is_rehearsal` says that the ops run only to find what to compile, and must leave the host's state as it is.
    """

    op: Op
    state: State
    host: Host
    library: Mapping[str, Function]
    runner: RegionRunner
    is_rehearsal: bool = False

    def run(self, region: Region, arguments: Sequence[object] = ()) -> Values:
        """The results of one of the op's regions, or of the body of a function."""
        return self.runner.run_region(region, arguments)
