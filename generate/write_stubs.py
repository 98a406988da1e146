"""Write the declarations that editors and type checkers read for what is made on first use: `tk` and `tk.raw_ops`.

python generate/write_stubs.py
"""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import tensorkiln
from tensorkiln.eager.wrappers import free_attributes, plain_default, python_name, summary
from tensorkiln.ops.catalog import definitions
from tensorkiln.ops.core.registry import find_signature
from tensorkiln.ops.core.signatures import OpPort, OpSignature

PACKAGE = Path(__file__).parents[1] / "src" / "tensorkiln"
BANNER = "# Written by generate/write_stubs.py.\n# fmt: off\n# ruff: noqa\n"
ANNOTATIONS = {
    "string": "str | bytes",
    "type": "DTypeLike",
    "shape": "_Sizes",
    "tensor": "TensorLike",
    "func": "object",
}
RAW_OPS_PREAMBLE = """\
from collections.abc import Sequence
from typing import Any as _Unknown, NamedTuple

from tensorkiln.eager.tensors import DTypeLike, Tensor, TensorLike

_Sizes = Sequence[int | None] | None
def __getattr__(name: str) -> _Unknown: ...
"""


def package_stub() -> str:
    lines = [f"from tensorkiln import {name} as {name}" for name in ("errors", *tensorkiln._MODULES)]
    homes = {name: tensorkiln._home(name) for name in tensorkiln._OTHERS}
    homes |= {name: tensorkiln._eager_home(name) for name in tensorkiln._EAGER}
    lines += [f"from {home.__name__} import {name} as {name}" for name, home in homes.items()]
    lines += ["from tensorkiln.ir.dtypes import DType", "", "__version__: str"]
    return BANNER + "\n".join([*lines, *(f"{name}: DType" for name in tensorkiln._DTYPES), ""])


def annotation(kind: str) -> str:
    item = kind.removeprefix("list(").removesuffix(")")
    return ("Sequence[{}]" if item != kind else "{}").format(ANNOTATIONS.get(item, item))


def literal(value: Any) -> str:
    value = plain_default(value)
    is_unwritable = (
        value is None or hasattr(value, "_fields") or (isinstance(value, float) and not math.isfinite(value))
    )
    return "..." if is_unwritable else repr(value)


def declaration(signature: OpSignature) -> str:
    def result(port: OpPort) -> str:
        return "list[Tensor]" if port.is_list else "Tensor"

    name, outputs = signature.name, signature.outputs
    parameters = [
        f"{python_name(port.name, name)}: {'Sequence[TensorLike]' if port.is_list else 'TensorLike'}"
        for port in signature.inputs
    ]
    for attr in free_attributes(signature):
        default = f" = {literal(signature.defaults[attr])}" if attr in signature.defaults else ""
        parameters.append(f"{python_name(attr, name)}: {annotation(signature.attrs[attr])}{default}")
    if not any(parameter.startswith("name:") for parameter in parameters):
        parameters.append("name: str | None = None")
    definition = definitions().get(name)
    if definition is None:
        place = "It is not supported."
    else:
        place = f"It runs on the host because {definition.host_reason}." if definition.host_reason else ""
    returned, text = result(outputs[0]) if outputs else "None", ""
    if len(outputs) > 1:
        returned = f"_{name}"
        fields = ", ".join(f"({port.name!r}, {result(port)})" for port in outputs)
        is_nameable = not any(python_name(x.name) != x.name or x.name in ("count", "index") for x in outputs)
        text = f"{returned} = NamedTuple({returned!r}, [{fields}])\n" if is_nameable else f"{returned} = _Unknown\n"
    documentation = f"{summary(signature)} {place}".strip()
    return f'{text}def {name}(*, {", ".join(parameters)}) -> {returned}:\n    """{documentation}"""\n'


def raw_ops_stub() -> str:
    signatures = filter(None, map(find_signature, dir(tensorkiln.raw_ops)))
    return BANNER + RAW_OPS_PREAMBLE + "".join(map(declaration, signatures))


def stubs() -> dict[Path, str]:
    return {PACKAGE / "__init__.pyi": package_stub(), PACKAGE / "raw_ops.pyi": raw_ops_stub()}


if __name__ == "__main__":
    for path, text in stubs().items():
        path.write_text(text)
