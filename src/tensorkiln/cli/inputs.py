"""The inputs of a call: those that the user gives, and made-up ones for the rest."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

import numpy as np

from tensorkiln import errors
from tensorkiln.cli.options import InputOptions
from tensorkiln.cli.terminal import note, show_sizes
from tensorkiln.cli.values import converted, gather_parts, is_file_name, read_value
from tensorkiln.credentials import redact
from tensorkiln.formats.value_files import read_file
from tensorkiln.ir.shapes import fits, show_shape
from tensorkiln.model.call import Call, NamedShape
from tensorkiln.model.ports import Port

_OPEN_BATCH, _OPEN_SIZE = 1, 64
_WORDS = np.array([b"the", b"kiln", b"fires", b"every", b"graph", b"once"], object)


def gather_inputs(call: Call, options: InputOptions, random_if_none: bool = False) -> dict[str, object]:
    inputs: dict[str, object] = {}
    for item in options.input or ():
        for key, value in _read_item(call, item):
            if key in inputs or key in call.constants:
                raise errors.InvalidArgumentError(f"the input '{key}' is given twice")
            inputs[key] = value
    sizes = _named_sizes(call, inputs)
    if options.random or (random_if_none and not inputs):
        rng = np.random.default_rng(options.seed or 0)
        for key in missing_inputs(call, inputs):
            shape = _concrete(key, call.shape(key), sizes)
            inputs[key] = converted(call.inputs[key], _made_up(call.inputs[key], shape, rng))
            note(f"made up '{key}' with the shape {show_shape(shape)}")
    return inputs


def missing_inputs(call: Call, inputs: Mapping[str, object]) -> list[str]:
    """Inputs that share a tensor count as one."""
    given = {call.inputs[key].tensors for key in (*inputs, *call.constants)}
    needed = {port.tensors: key for key, port in call.inputs.items() if not port.has_default or key in call.shapes}
    return [key for tensors, key in needed.items() if tensors not in given]


def _read_item(call: Call, item: str) -> Iterator[tuple[str, object]]:
    name, equals, text = item.partition("=")
    is_file = item.startswith("@") or ":/" in name or (is_file_name(item) and os.path.exists(item))
    if equals and not is_file:
        key = call.key(name.strip())
        yield key, read_value(call.inputs[key], text)
    elif not is_file_name(item):
        key = _only_input(call, item)
        yield key, read_value(call.inputs[key], item)
    else:
        content = read_file(item)
        if not isinstance(content, dict) or list(content) == ["arr_0"]:  # the name that `numpy.savez` makes up
            content = {_only_input(call, item): content["arr_0"] if isinstance(content, dict) else content}
        for port in call.inputs.values():
            gather_parts(port, content)
        unused = [name for name in content if call.find(name) is None]
        if unused and len(unused) < len(content):
            note(f"'{item}' also holds {unused}, which the model does not take")
            content = {name: value for name, value in content.items() if name not in unused}
        for name, value in content.items():
            yield call.key(name), converted(call.inputs[call.key(name)], value)


def _only_input(call: Call, item: str) -> str:
    keys = missing_inputs(call, {}) or list(call.inputs)
    if len(keys) != 1:
        listed = ", ".join(f"'{key}'" for key in call.inputs) or "none"
        raise errors.InvalidArgumentError(
            f"say which input '{redact(item)[:60]}' is, as in NAME=VALUE; the inputs are {listed}"
        )
    return keys[0]


def _named_sizes(call: Call, inputs: Mapping[str, object]) -> dict[str, int]:
    """Check the given inputs against `--shape`, and note what its letters stand for."""
    sizes: dict[str, int] = {}
    for key, value in {**call.constants, **inputs}.items():
        pattern = call.shapes.get(key)
        if pattern is None or not isinstance(value, np.ndarray):
            continue
        pairs = list(zip(pattern, value.shape, strict=False))
        wanted = [sizes.setdefault(want, size) if isinstance(want, str) else want for want, size in pairs]
        if len(pattern) != value.ndim or not fits(value.shape, tuple(wanted)):
            known = "".join(f", where {name} is {size}" for name, size in sizes.items() if name in pattern)
            raise errors.InvalidArgumentError(
                f"'{key}' has the shape {show_shape(value.shape)}, but --shape says {show_sizes(pattern)}{known}"
            )
    return sizes


def _concrete(key: str, pattern: NamedShape | None, sizes: dict[str, int]) -> tuple[int, ...]:
    if pattern is None:
        raise errors.InvalidArgumentError(f"the rank of '{key}' is open; give its shape, as in --shape {key}=1,32")
    shape = []
    for axis, size in enumerate(pattern):
        default = _OPEN_SIZE if axis else _OPEN_BATCH
        if isinstance(size, str):
            size = sizes.setdefault(size, default)
        shape.append(default if size is None else size)
    return tuple(shape)


def _made_up(port: Port, shape: tuple[int, ...], rng: np.random.Generator) -> object:
    """Values that few models refuse: floats are safe under a logarithm, and integers as indices or masks."""
    if port.dtype is None or port.kind == "composite":
        raise errors.InvalidArgumentError(f"no value can be made up for '{port.key}'; give one with --input")
    try:
        if port.dtype == "string":
            values = _WORDS[rng.integers(len(_WORDS), size=shape)]
        elif "float" in port.dtype or "complex" in port.dtype:
            values = rng.random(shape, np.float32)
        else:
            values = rng.integers(256 if port.dtype == "uint8" else 2, size=shape)
    except (MemoryError, ValueError):
        raise errors.ResourceExhaustedError(f"'{port.key}' of shape {list(shape)} does not fit in memory") from None
    return values if port.kind == "dense" else (np.argwhere(np.ones(shape)), np.ravel(values), shape)
