"""Devices behind PJRT, the interface of XLA's runtimes, through jaxlib: `XLA_CPU` and `GPU` are this one class.

The clients are our own, so a program that also uses JAX keeps its settings, its 32-bit default among them.
"""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorkiln import errors
from tensorkiln.jit.device import CompileSettings, Device, NotOnDevice
from tensorkiln.runtime.devices import jaxlib_clients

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
    return _devices("XLA_CPU", jaxlib_clients.cpu_client())


def gpus() -> list[PjrtDevice]:
    return _devices("GPU", jaxlib_clients.cuda_client())


def _devices(type: str, client: Any) -> list[PjrtDevice]:
    return [PjrtDevice(type, index, client, device) for index, device in enumerate(client.local_devices())]


class Handle:
    """jaxlib's own arrays get their `dtype` and `shape` from JAX, which may not be there."""

    __slots__ = ("__weakref__", "array", "dtype", "shape")
    weak_type = False  # with this, jaxlib takes a handle as the description of its array

    def __init__(self, dtype: np.dtype[Any], shape: tuple[int, ...], array: Any = None) -> None:
        self.dtype, self.shape, self.array = dtype, shape, array


class _Program(NamedTuple):
    executable: Any
    module: StablehloModule  # without its text and its weights
    weights: Sequence[Handle]


class PjrtDevice(Device):
    needs_fixed_sizes = True

    def __init__(self, type: str, index: int, client: Any, device: Any) -> None:
        super().__init__(type, index)
        self._client, self._device, self._process = client, device, os.getpid()
        self._sharding = jaxlib_clients.sharding(device)
        self._weights: weakref.WeakValueDictionary[object, Handle] = weakref.WeakValueDictionary()
        self._uploading = threading.Lock()

    def allocate(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Handle:
        with self._reporting():
            return self.copy_in(np.zeros(shape, dtype))

    def copy_in(self, array: np.ndarray) -> Handle:
        with self._reporting():
            copy = jaxlib_clients.put(Handle(array.dtype, array.shape), self._sharding, array, self._device)
        return Handle(array.dtype, array.shape, copy)

    def copy_out(self, handle: Handle) -> np.ndarray:
        with self._reporting():
            return np.array(handle.array._single_device_array_to_np_array_did_copy()[0], handle.dtype, order="C")

    def compile(self, function: Function, settings: CompileSettings) -> _Program:
        from tensorkiln.formats.stablehlo import write_module
        from tensorkiln.formats.stablehlo.pipeline import optimize_for_stablehlo

        function, tf32 = optimize_for_stablehlo(function), os.environ.get("TENSORKILN_TF32") == "1"
        module = write_module(function, largest_inlined=_LARGEST_INLINED_BYTES, tf32=tf32)
        try:
            with self._reporting():
                executable = jaxlib_clients.compile(self._client, self._device, module.text, _EXACT_ARITHMETIC)
        except errors.InternalError as problem:
            raise NotOnDevice(f"XLA does not compile it ({str(problem).partition(chr(10))[0][:300]})") from problem
        return _Program(executable, module._replace(text="", weights=()), list(map(self._weight, module.weights)))

    def execute(self, program: _Program, handles: Sequence[Handle]) -> list[Handle] | None:
        with self._reporting():
            arguments = [handle.array for handle in (*handles, *program.weights)]
            shards = program.executable.execute_sharded(arguments).disassemble_into_single_device_arrays()
            arrays = [array.block_until_ready() for (array,) in shards]
        types: Any = program.module.results  # their sizes are numbers
        results = [Handle(dtype, shape, array) for (dtype, shape), array in zip(types, arrays, strict=True)]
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
