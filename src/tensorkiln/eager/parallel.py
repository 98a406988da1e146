"""A device that runs everything on each of its components at once, and the all-reduce among them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from tensorkiln import errors
from tensorkiln.eager.located import Located, Parallel
from tensorkiln.eager.operations import apply
from tensorkiln.eager.placement import Placement, located, run_on
from tensorkiln.eager.recording import Symbolic, convert, current_recorder
from tensorkiln.eager.scopes import PARALLEL_DEVICES
from tensorkiln.eager.structures import Nest, flatten, map_leaves
from tensorkiln.eager.tensors import Form, Operand, Tensor, TensorLike, misuse
from tensorkiln.ir import dtypes
from tensorkiln.runtime.devices import find_device
from tensorkiln.runtime.portable import Portable
from tensorkiln.runtime.queues import wait_for_state
from tensorkiln.runtime.team import Team

_REDUCTIONS = {"sum": "Add", "mean": "Mean", "prod": "Mul", "max": "Max", "min": "Min"}
_numbers = itertools.count()


class ParallelDevice(Placement):
    """Use it in `with tk.device(...)`. Each component has a thread, and a tensor from elsewhere goes to them all."""

    def __init__(self, components: Iterable[str]) -> None:
        names = [] if isinstance(components, str) or not isinstance(components, Iterable) else list(components)
        if not names:
            raise errors.InvalidArgumentError(f"give a list of one or more device names, not {components!r:.100}")
        self._devices = list(map(find_device, names))
        self._team = Team(self._devices)
        self.components = tuple(each.name for each in self._devices)
        self.name = f"/job:localhost/replica:0/task:0/device:CUSTOM:{next(_numbers)}"
        PARALLEL_DEVICES[self.name] = self

    def pack(self, values: Sequence[TensorLike]) -> Tensor:
        """One tensor, from a value for each component. They have one dtype and rank, and may differ in their sizes."""
        if current_recorder():
            raise misuse("a trace cannot pack; pass the packed tensor to the function")
        if not isinstance(values, list | tuple) or len(values) != len(self._devices):
            raise misuse(f"pack takes a list of {len(self._devices)} values, one for each component")
        parts = [convert(value) for value in values]
        if len({(part.dtype, part.ndim) for part in parts}) > 1:
            shown = ", ".join(f"{dtypes.NAMES[part.dtype]} of rank {part.ndim}" for part in parts)
            raise misuse(f"the values to pack must have one dtype and rank, not {shown}")
        for at, (value, part) in enumerate(zip(values, parts, strict=True)):
            if part._is_at_hand or isinstance(part, Parallel):
                array = part._array if isinstance(value, Operand) else part._array.copy()
                parts[at] = Located(array, part.dtype, self._devices[at])
        return Parallel(parts, self)

    def unpack(self, tensor: Nest) -> list[Nest]:
        """Each component's value of a tensor, or of a structure of tensors."""
        leaves, structure = flatten(tensor)
        columns = [self._components(convert(leaf), len(self._devices)) for leaf in leaves]
        return [structure.build(column[at] for column in columns) for at in range(len(self._devices))]

    def __repr__(self) -> str:
        return f"<ParallelDevice over {', '.join(each.short_name for each in self._devices)}>"

    def place(self, tensor: Tensor) -> Tensor:
        return tensor

    def launch(self, graph: Portable, operands: Sequence[Tensor], results: Sequence[Form]) -> list[Tensor]:
        return self._launch(graph, operands, results, len(self._devices))

    def _launch(self, graph: Portable, operands: Sequence[Tensor], results: Sequence[Form], count: int) -> list[Tensor]:
        """On the first `count` components."""
        devices, columns = self._devices[:count], [self._components(operand, count) for operand in operands]
        # A component's thread waits for no queue, so whatever is still to be computed is waited for here.
        for part in itertools.chain(*columns):
            if isinstance(part, Located):
                _ = part.content
        if (writes := graph.plan(devices[0]).writes_state) is not None:
            wait_for_state(writes)
        tasks = [
            functools.partial(run_on, device, graph.for_replica(at), [column[at] for column in columns])
            for at, device in enumerate(devices)
        ]
        rows = [located(contents, results, x) for contents, x in zip(self._team.run(tasks), devices, strict=True)]
        return [Parallel(parts, self) for parts in zip(*rows, strict=True)]

    def _components(self, tensor: Tensor, count: int) -> Sequence[Tensor]:
        if not isinstance(tensor, Parallel):
            return [tensor] * count
        if tensor.owner is not self:
            raise misuse(f"the tensor is on {tensor.device}, not on {self.name}; unpack it there and pack it here")
        return tensor.components


def all_reduce(value: Nest, op: str = "sum") -> Nest:
    """Reduce a tensor, or each in a structure, over the replicas or the components of a parallel device.

    `op` is `sum`, `mean`, `prod`, `max` or `min`. All of them get the same result. Anywhere else there is one replica,
    and the result equals the value.
    """
    if not (reduction := _REDUCTIONS.get(str(op).lower())):
        raise misuse(f"op is {op!r:.60}; choose one of {', '.join(_REDUCTIONS)}")

    def reduced(leaf: TensorLike) -> Tensor:
        tensor = convert(leaf)
        result = apply("XlaAllReduce", tensor, np.zeros((0, 0), np.int32), reduce_op=reduction, mode="CrossReplica")
        if isinstance(result, Symbolic):  # nothing is inferred for a host op
            result.known = result.known._replace(shape=tensor.shape)
        return result

    return map_leaves(reduced, value)
