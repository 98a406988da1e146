"""The memory of an instance, which is one allocation. All places are counted in 64-bit words from its start."""

from __future__ import annotations

import itertools
from enum import IntEnum

from tensorkiln.codegen.abi import context_words
from tensorkiln.export.interface import Array, Interface, VariableSlot


class InstanceField(IntEnum):
    """The first words of an instance."""

    CODE = 0  # the table of the programs for this CPU, or null
    CPU = 1  # the name of their target
    ERROR = 2
    IS_READY = 3  # whether the sizes have been accepted
    PROCESS = 4  # the process that the workers and the keys of unseeded generators belong to


class InstanceLayout:
    """After the fields come the programs' `sizes`, `data` and `context`, a message, the thread pool and the variables.

    `arrays` are the programs' arguments and results, and an array's number is its position among them.

    - `shapes` has the place of each array's sizes, and `open_sizes` every place that holds an open size of that name.
    - `updates` maps the number of each written variable to that of its new value.
    - `late` maps the number of each result whose size depends on data to the place of its block of memory.
    """

    LINE_WORDS = 16

    def __init__(self, interface: Interface, blocks: int) -> None:
        inputs, variables, results = interface
        self.arrays: list[Array | VariableSlot] = [*inputs, *variables, *results, *interface.written]
        self.first_result = len(inputs) + len(variables)
        self.variables = dict(enumerate(variables, len(inputs)))  # by their numbers
        written = (number for number, variable in self.variables.items() if variable.is_written)
        self.updates = dict(zip(written, itertools.count(self.first_result + len(results))))

        self.sizes = len(InstanceField)
        *self.shapes, self.data = itertools.accumulate((len(x.shape) for x in self.arrays), initial=self.sizes)
        self.open_sizes: dict[str, list[int]] = {name: [] for name in interface.open_sizes}
        for array, first in zip(inputs, self.shapes, strict=False):
            for word, size in enumerate(array.shape, first):
                if isinstance(size, str):
                    self.open_sizes[size].append(word)

        self.context = self.data + len(self.arrays)
        late = [number for number, result in enumerate(results, self.first_result) if result.late]
        self.late = {number: self.context + context_words(blocks + at) for at, number in enumerate(late)}
        self.message = self.context + context_words(blocks + len(late))

    def after_message(self, message_bytes: int) -> int:
        return self._whole_lines(8 * self.message + message_bytes)

    def variable_homes(self, start: int) -> tuple[dict[int, int], int]:
        """The place of each variable and of each new value, and the end of the instance."""
        homes, end = {}, self._whole_lines(8 * start)
        for number, array in enumerate(self.arrays):
            if isinstance(array, VariableSlot):
                homes[number] = end
                end += self._whole_lines(array.fixed_bytes)
        return homes, end

    def _whole_lines(self, size: int) -> int:
        return -(-size // (8 * self.LINE_WORDS)) * self.LINE_WORDS
