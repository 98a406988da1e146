"""What is to be compiled, and what the library shows of it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tensorkiln.ir.dtypes import DType
from tensorkiln.jit.variants import Pattern


class Feed(NamedTuple):
    """In `shape`, None is an open size, and a name is one that feeds can share. `name` may be empty."""

    name: str
    tensor: str
    shape: Sequence[int | str | None] | None


class Fetch(NamedTuple):
    name: str
    tensor: str


class FedVariable(NamedTuple):
    """`shared_name` is the model's name for it. What is None follows from the model."""

    name: str
    shared_name: str
    shape: tuple[int, ...] | None = None
    readonly: bool | None = None


class Request(NamedTuple):
    """`variables` are left to the caller; None stands for all that are used. The others are frozen unless written."""

    name: str
    feeds: Sequence[Feed]
    fetches: Sequence[Fetch]
    constants: Mapping[str, np.ndarray]
    variables: Sequence[FedVariable] | None = ()
    variable_prefix: str = ""

    def variable_label(self, name: str) -> str:
        return self.variable_prefix + name.replace("/", "_") if self.variable_prefix else name


class Array(NamedTuple):
    """An input or a result. The sizes of a `late` result are known only after a run."""

    name: str
    dtype: DType
    shape: Pattern
    late: bool = False

    @property
    def fixed_bytes(self) -> int | None:
        sizes = [size for size in self.shape if isinstance(size, int)]
        return math.prod(sizes) * self.dtype.itemsize if len(sizes) == len(self.shape) else None


class VariableSlot(NamedTuple):
    """A variable that is not frozen. Without an `initial` value it starts as zeros."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    initial: np.ndarray | None
    is_written: bool
    is_readonly: bool = False
    is_hidden: bool = False  # a random op's generator; these come last
    is_unseeded: bool = False  # a generator whose key, its first word, each instance and process draws for itself

    @property
    def fixed_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Interface(NamedTuple):
    """The programs take the inputs and then the variables, and give the results and then the written variables."""

    inputs: Sequence[Array]
    variables: Sequence[VariableSlot]
    results: Sequence[Array]

    @property
    def open_sizes(self) -> list[str]:
        return list(dict.fromkeys(size for each in self.inputs for size in each.shape if isinstance(size, str)))

    @property
    def written(self) -> list[VariableSlot]:
        return [variable for variable in self.variables if variable.is_written]
