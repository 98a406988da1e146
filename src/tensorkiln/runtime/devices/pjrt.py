"""Devices behind PJRT, the interface of XLA's runtimes, through jaxlib: `XLA_CPU` and `GPU` are this one class.

The clients are our own, so a program that also uses JAX keeps its settings, its 32-bit default among them.
"""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from tensorkiln import errors
from tensorkiln.ir.dtypes import DType
from tensorkiln.ir.shapes import FixedShape
from tensorkiln.jit.device import CompileSettings, Device, NotOnDevice
from tensorkiln.runtime.devices.jaxlib_clients import Client, Handle, cpu_clients, cuda_clients

if TYPE_CHECKING:
    from tensorkiln.formats.stablehlo import StablehloModule
    from tensorkiln.ir.graph import Function

_LARGEST_INLINED_BYTES = 1024  # larger constants are arguments, which programs share
_EXACT_ARITHMETIC = [
    ("xla_allow_excess_precision", False),
    ("xla_cpu_enable_fast_min_max", False),
    # YNNPACK gets products only. With reductions too, jaxlib 0.10.2 gives wrong long sums in some runs.
    (
        "xla_cpu_experimental_ynn_fusion_type",
        "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_INDIVIDUAL_CONVOLUTION",
    ),
]


def xla_cpus() -> list[PjrtDevice]:
    return [PjrtDevice("XLA_CPU", index, client) for index, client in enumerate(cpu_clients())]


def gpus() -> list[PjrtDevice]:
    return [PjrtDevice("GPU", index, client) for index, client in enumerate(cuda_clients())]


class _Program(NamedTuple):
    run: Callable[[Sequence[Handle]], list[object]]
    module: StablehloModule  # without its text and its weights
    weights: Sequence[Handle]


class PjrtDevice(Device):
    needs_fixed_sizes = True

    def __init__(self, type: str, index: int, client: Client) -> None:
        super().__init__(type, index)
        self._client, self._process = client, os.getpid()
        self._weights: weakref.WeakValueDictionary[object, Handle] = weakref.WeakValueDictionary()
        self._uploading = threading.Lock()

    def allocate(self, dtype: DType, shape: tuple[int, ...]) -> Handle:
        with self._reporting():
            return self.copy_in(np.zeros(shape, dtype))

    def copy_in(self, array: np.ndarray) -> Handle:
        with self._reporting():
            return self._client.put(array)

    def copy_out(self, handle: Handle) -> np.ndarray:
        with self._reporting():
            return self._client.get(handle)

    def compile(self, function: Function, settings: CompileSettings) -> _Program:
        from tensorkiln.formats.stablehlo import write_module
        from tensorkiln.formats.stablehlo.expand import optimize_for_stablehlo

        function, tf32 = optimize_for_stablehlo(function), os.environ.get("TENSORKILN_TF32") == "1"
        module = write_module(function, largest_inlined=_LARGEST_INLINED_BYTES, tf32=tf32)
        try:
            with self._reporting():
                run = self._client.compile(module.text, _EXACT_ARITHMETIC)
        except errors.InternalError as problem:
            raise NotOnDevice(f"XLA does not compile it ({str(problem).partition(chr(10))[0][:300]})") from problem
        return _Program(run, module._replace(text="", weights=()), list(map(self._weight, module.weights)))

    def execute(self, program: _Program, handles: Sequence[Handle]) -> list[Handle] | None:
        with self._reporting():
            arrays = program.run([*handles, *program.weights])
        pairs = zip(program.module.results, arrays, strict=True)
        results = [Handle(dtype, cast(FixedShape, shape), array) for (dtype, shape), array in pairs]
        if program.module.failures and not program.module.check(self.copy_out(results.pop())):
            return None
        return results

    def synchronize(self) -> None:
        """`execute` has waited for its results, so that a failure reaches the call that caused it."""

    def _weight(self, array: np.ndarray) -> Handle:
        import xxhash

        key = (array.dtype, array.shape, xxhash.xxh3_128_digest(array.reshape(-1).view(np.uint8).data))
        with self._uploading:
            return self._weights.get(key) or self._weights.setdefault(key, self.copy_in(array))

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        if os.getpid() != self._process:
            raise errors.FailedPreconditionError(
                f"{self.name} cannot be used after fork, which leaves its threads behind; start processes with 'spawn'"
            )
        try:
            yield
        except (RuntimeError, MemoryError) as problem:
            text = str(problem)
            if isinstance(problem, MemoryError) or "RESOURCE_EXHAUSTED" in text or "out of memory" in text.lower():
                raise errors.ResourceExhaustedError(f"{self.name} is out of memory: {text}") from None
            raise errors.InternalError(text) from problem
