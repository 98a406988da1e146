"""Every op as a function of its inputs and attributes, by keyword. `raw_ops.pyi` declares them."""

import typing as _typing  # `Any` is an op

from tensorkiln.eager import wrappers as _wrappers
from tensorkiln.ops.core import registry as _registry
from tensorkiln.ops.core import signatures as _signatures


def __getattr__(name: str) -> _typing.Callable[..., _typing.Any]:
    signature = None if name.startswith("_") else _registry.find_signature(name)
    if signature is None:
        raise AttributeError(f"tensorkiln has no op '{name}'")
    wrapper = _wrappers.wrap(signature)
    if _signatures.standard_signature(name):  # a custom op can be registered anew
        globals()[name] = wrapper
    return wrapper


def __dir__() -> list[str]:
    return [name for name in _signatures.op_names() if not name.startswith("_")]
