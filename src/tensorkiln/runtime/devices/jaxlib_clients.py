"""Every call into jaxlib: starting a client, and what JAX would otherwise do for us.

jaxlib has no public interface for these, so they are kept together here, and the tests of `XLA_CPU` run them.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tensorkiln import errors
from tensorkiln.ir.dtypes import DType
from tensorkiln.system import extras


def cpu_clients() -> list[Client]:
    extras.require("jaxlib", "xla")
    with _quietly():
        from jaxlib import xla_client

        return Client.each(xla_client.make_cpu_client(asynchronous=False, num_devices=1))


def cuda_clients() -> list[Client]:
    """Their memory grows as it is needed, where JAX's own client takes most of the GPU's at once."""
    has_gpu = _count_gpus() > 0
    extras.require("jax_plugins", "cuda", "" if has_gpu else ", and no NVIDIA GPU was found")
    if not has_gpu:
        raise errors.NotFoundError("no NVIDIA GPU was found, or no driver for one")
    with _quietly():
        from jax._src import xla_bridge
        from jaxlib import xla_client

        # A plug-in can be loaded only once in a process, so JAX has to be the one that does it.
        xla_bridge._discover_and_register_pjrt_plugins()
        if not xla_client.pjrt_plugin_loaded("cuda"):
            raise errors.FailedPreconditionError("JAX's CUDA plug-in does not load: pip install 'tensorkiln[cuda]'")
        try:
            if not xla_client.pjrt_plugin_initialized("cuda"):
                xla_client.initialize_pjrt_plugin("cuda")
            options = {**xla_client.generate_pjrt_gpu_plugin_options(), "preallocate": False}
            return Client.each(xla_client.make_c_api_client("cuda", options))
        except (RuntimeError, ValueError) as problem:
            raise errors.FailedPreconditionError(f"CUDA does not start ({problem})") from problem


class Handle:
    """An array in a device's memory. jaxlib's own get their `dtype` and `shape` from JAX, which may not be there."""

    __slots__ = ("__weakref__", "array", "dtype", "shape")
    weak_type = False  # with this, jaxlib takes a handle as the description of its array

    def __init__(self, dtype: DType, shape: tuple[int, ...], array: Any = None) -> None:
        self.dtype, self.shape, self.array = dtype, shape, array


class Client:
    """jaxlib's client, bound to one of its devices."""

    def __init__(self, client: Any, at: int) -> None:
        from jaxlib import _jax, xla_client

        class Whole(_jax.SingleDeviceSharding):
            """Tells jaxlib that an array lies on one device."""

            memory_kind = None

            def _to_xla_hlo_sharding(self, rank: int) -> object:
                return xla_client.HloSharding.replicate()

        self._jax, self._client, self._device = _jax, client, client.local_devices()[at]
        self._sharding = Whole(self._device)

    @staticmethod
    def each(client: Any) -> list[Client]:
        return [Client(client, at) for at in range(len(client.local_devices()))]

    def put(self, array: np.ndarray) -> Handle:
        handle = Handle(array.dtype, array.shape)
        handle.array = self._jax.batched_device_put(
            Handle(array.dtype, array.shape),
            self._sharding,
            [array],
            [self._device],
            force_copy=True,
            host_buffer_semantics=self._jax.HostBufferSemantics.IMMUTABLE_ONLY_DURING_CALL,
            enable_x64=True,
        )
        return handle

    def get(self, handle: Handle) -> np.ndarray:
        return np.array(handle.array._single_device_array_to_np_array_did_copy()[0], handle.dtype, order="C")

    def compile(self, text: str, overrides: Sequence[tuple[str, object]]) -> Callable[[Sequence[Handle]], list[object]]:
        """A function that runs the module of StableHLO, waits for it, and gives jaxlib's arrays."""
        options = self._jax.CompileOptions()
        options.env_option_overrides = list(overrides)
        options.device_assignment = self._jax.DeviceAssignment.create(np.array([[self._device.id]]))
        executable = self._client.compile_and_load(text, self._jax.DeviceList((self._device,)), options)

        def run(arguments: Sequence[Handle]) -> list[object]:
            results = executable.execute_sharded([handle.array for handle in arguments])
            return [array.block_until_ready() for (array,) in results.disassemble_into_single_device_arrays()]

        return run


@functools.cache
def _count_gpus() -> int:
    """Asks the driver, since the plug-in would log a traceback where there is none."""
    try:
        driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return 0
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """XLA's libraries read their level of logging as they load. This one is the level that JAX would set."""
    name = "TF_CPP_MIN_LOG_LEVEL"
    was_set = name in os.environ
    os.environ.setdefault(name, "1")
    try:
        yield
    finally:
        if not was_set:
            del os.environ[name]
