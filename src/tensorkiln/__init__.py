"""Compile and run TensorFlow models as native code, without TensorFlow.

What this module exports is the public interface. Each name is imported when it is first used, and `__init__.pyi`
declares them all: after a change here, run `generate/write_stubs.py`.
"""

import importlib
from typing import Any

from tensorkiln import errors
from tensorkiln.model import bridge as _bridge
from tensorkiln.system import failures as _failures

__version__ = "0.1.0"

_EXPORTS = {
    "export.c.api": "compile_aot",
    "distributed.tasks": "connect",
    "export.saved_model": "save",
    "model.inputs": "TensorSpec",
    "model.model": "Model load",
    "eager.parallel": "ParallelDevice all_reduce",
    "eager.replicas": "replicate",
    "eager.scopes": "device",
    "model.signature": "Signature",
    "eager.arithmetic": """
        abs add add_n argmax argmin cast clip_by_value cos cumsum divide einsum equal exp floor greater
        greater_equal less less_equal log logical_and logical_not logical_or matmul maximum minimum multiply
        negative not_equal pow reduce_all reduce_any reduce_logsumexp reduce_max reduce_mean reduce_min reduce_prod
        reduce_sum round rsqrt sigmoid sign sin sqrt square subtract tanh
    """,
    "eager.arrays": """
        broadcast_to concat constant convert_to_tensor ensure_shape expand_dims fill gather gather_nd identity
        one_hot ones ones_like pad range rank reshape reverse shape size split squeeze stack tile transpose unstack
        where zeros zeros_like
    """,
    "eager.control": "cond while_loop",
    "eager.functions": "function",
    "eager.gradients": "custom_gradient grad stop_gradient value_and_grad vjp",
    "eager.library": "FunctionLibrary",
    "eager.tensors": "Tensor",
    "eager.variables": "Variable",
    "quantization.api": "quantize",
    "runtime.devices": "devices",
    "runtime.devices.logical": "add_cpu",
    "runtime.queues": "sync",
    "scoring.api": "batch",
}
_HOMES = {name: home for home, names in _EXPORTS.items() for name in names.split()}
_MODULES = ("extensions", "math", "nn", "raw_ops")
_DTYPES = """
    bfloat16 bool complex64 complex128 float16 float32 float64 int8 int16 int32 int64 string uint8 uint16 uint32 uint64
""".split()  # noqa: SIM905
__all__ = ["errors"]
__all__ += [*_HOMES, *_MODULES, *_DTYPES]


@_failures.reporting_shortages()
def __getattr__(name: str) -> Any:
    if name in _HOMES:
        globals()[name] = getattr(importlib.import_module(f"tensorkiln.{_HOMES[name]}"), name)
    elif name in _MODULES:
        importlib.import_module(f"tensorkiln.{name}")
    elif name in _DTYPES:
        globals()[name] = importlib.import_module("tensorkiln.ir.dtypes").BY_NAME[name]
    else:
        raise AttributeError(f"module 'tensorkiln' has no attribute '{name}'")
    return globals()[name]


def _import_eager() -> None:
    import tensorkiln.eager  # noqa: F401


_bridge.import_eager = _import_eager


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
