"""Compile and run TensorFlow models as native code, without TensorFlow.

What this module exports is the public interface. Each name is imported when it is first used, and `__init__.pyi`
declares them all: after a change here, run `generate/write_stubs.py`.
"""

from types import ModuleType

from tensorkiln import errors
from tensorkiln.model import bridge as _bridge
from tensorkiln.system import failures as _failures
from tensorkiln.system import release as _release

__version__ = _release.VERSION

_EAGER = """
    FunctionLibrary ParallelDevice Tensor Variable abs add add_n all_reduce argmax argmin broadcast_to cast
    clip_by_value concat cond constant convert_to_tensor cos cumsum custom_gradient device divide einsum ensure_shape
    equal exp expand_dims fill floor function gather gather_nd grad greater greater_equal identity less less_equal log
    logical_and logical_not logical_or matmul maximum minimum multiply negative not_equal one_hot ones ones_like pad pow
    range rank reduce_all reduce_any reduce_logsumexp reduce_max reduce_mean reduce_min reduce_prod reduce_sum replicate
    reshape reverse round rsqrt shape sigmoid sign sin size split sqrt square squeeze stack stop_gradient subtract tanh
    tile transpose unstack value_and_grad vjp where while_loop zeros zeros_like
""".split()  # noqa: SIM905
_DTYPES = """
    bfloat16 bool complex64 complex128 float16 float32 float64 int8 int16 int32 int64 string uint8 uint16 uint32 uint64
""".split()  # noqa: SIM905
_MODULES = ("extensions", "math", "nn", "raw_ops")
_OTHERS = "Model Signature TensorSpec add_cpu batch compile_aot connect devices load quantize save sync".split()  # noqa: SIM905
__all__ = ["errors"]
__all__ += [*_OTHERS, *_EAGER, *_MODULES, *_DTYPES]


@_failures.reporting_shortages()
def __getattr__(name: str) -> object:
    if name in _DTYPES:
        from tensorkiln.ir.dtypes import BY_NAME

        globals()[name] = BY_NAME[name]
    elif name in _MODULES:
        _import_modules()
    else:
        globals()[name] = getattr(_eager_home(name) if name in _EAGER else _home(name), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _home(name: str) -> ModuleType:
    """The module that defines a name. Each is imported alone, so that loading a model waits for no other."""
    home: ModuleType
    match name:
        case "Model":
            import tensorkiln.model.model as home
        case "load":
            import tensorkiln.model.opening as home
        case "Signature":
            import tensorkiln.model.signature as home
        case "TensorSpec":
            import tensorkiln.model.inputs as home
        case "add_cpu":
            import tensorkiln.runtime.devices.logical as home
        case "batch":
            import tensorkiln.scoring.api as home
        case "compile_aot":
            import tensorkiln.export.c.api as home
        case "connect":
            import tensorkiln.distributed.tasks as home
        case "devices":
            import tensorkiln.runtime.devices as home
        case "quantize":
            import tensorkiln.quantization.api as home
        case "save":
            import tensorkiln.export.saved_model as home
        case "sync":
            import tensorkiln.runtime.queues as home
        case _:
            raise AttributeError(f"module 'tensorkiln' has no attribute '{name}'")
    return home


def _eager_home(name: str) -> ModuleType:
    from tensorkiln.eager import (
        arithmetic,
        arrays,
        control,
        functions,
        gradients,
        library,
        parallel,
        replicas,
        scopes,
        tensors,
        variables,
    )

    homes = (arithmetic, arrays, control, functions, gradients, library, parallel, replicas, scopes, tensors, variables)
    return next(home for home in homes if getattr(getattr(home, name, None), "__module__", None) == home.__name__)


def _import_modules() -> None:
    """Importing a submodule makes it an attribute of the package. All four are thin layers over `eager`."""
    import tensorkiln.extensions
    import tensorkiln.math
    import tensorkiln.nn
    import tensorkiln.raw_ops  # noqa: F401


def _import_eager() -> None:
    import tensorkiln.eager  # noqa: F401


_bridge.import_eager = _import_eager
