"""The calls into jaxlib that start a client or that JAX would make for us. jaxlib promises nothing about them."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tensorkiln import errors
from tensorkiln.system import extras


def cpu_client() -> Any:
    extras.require("jaxlib", "xla")
    with _quietly():
        return importlib.import_module("jaxlib.xla_client").make_cpu_client(asynchronous=False, num_devices=1)


def cuda_client() -> Any:
    """Its memory grows as it is needed, where JAX's own client takes most of the GPU's at once."""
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
            return xla_client.make_c_api_client("cuda", options)
        except (RuntimeError, ValueError) as problem:
            raise errors.FailedPreconditionError(f"CUDA does not start ({problem})") from problem


def sharding(device: Any) -> Any:
    """What tells jaxlib that an array lies on one device."""
    import jaxlib._jax as _jax
    from jaxlib import xla_client

    class Whole(_jax.SingleDeviceSharding):
        memory_kind = None

        def _to_xla_hlo_sharding(self, rank: int) -> Any:
            return xla_client.HloSharding.replicate()

    return Whole(device)


def put(description: Any, sharding: Any, array: np.ndarray, device: Any) -> Any:
    import jaxlib._jax as _jax

    semantics = _jax.HostBufferSemantics.IMMUTABLE_ONLY_DURING_CALL
    return _jax.batched_device_put(
        description, sharding, [array], [device], force_copy=True, host_buffer_semantics=semantics, enable_x64=True
    )


def compile(client: Any, device: Any, text: str, overrides: Sequence[tuple[str, Any]]) -> Any:
    import jaxlib._jax as _jax

    options = _jax.CompileOptions()
    options.env_option_overrides = list(overrides)
    options.device_assignment = _jax.DeviceAssignment.create(np.array([[device.id]]))
    return client.compile_and_load(text, _jax.DeviceList((device,)), options)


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
