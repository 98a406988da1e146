"""Which variables ops read and write, including the hidden ones in which random ops keep their generators."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tensorkiln.ir.dtypes import RESOURCE, U64
from tensorkiln.ir.graph import Function, Op, Value
from tensorkiln.ops.catalog import has_trait
from tensorkiln.ops.core.context import VariableHandle, generator_name
from tensorkiln.ops.core.names import DIFFERENTIATION
from tensorkiln.ops.core.registry import Trait, find_signature
from tensorkiln.ops.effects import Effect, effect_of
from tensorkiln.ops.placement import bodies

_HANDLE_MAKERS = frozenset({"VarHandleOp", "VariableV2"})


class VariableUse(NamedTuple):
    """Sorted names. A write that may keep some of the old value, or may not happen, counts as a read too."""

    reads: tuple[str, ...]
    writes: tuple[str, ...]


def variable_use(
    ops: Iterable[Op], library: Mapping[str, Function], known: Mapping[Value, object] | None = None
) -> VariableUse:
    """What the ops may touch, at any depth. `known` has the `VariableHandle`s of values from outside them.

    An access through a handle that is chosen at run time counts for every variable that the ops mention.
    """
    reads: set[str | None] = set()
    writes: set[str | None] = set()
    mentioned: set[str | None] = set()
    for op, is_nested in _every_op(ops, library):
        effect = Effect.NONE if op.regions else effect_of(op.name)
        names = [variable_name(value, known) for value in op.operands if _may_be_variable(value, known)]
        mentioned.update(names)
        for region in op.regions:
            mentioned.update(variable_name(value, known) for value in region.results)
        if op.name in DIFFERENTIATION:  # it reads the variables that it is given, for their shapes
            effect = Effect.READS
        if has_generator(op):
            names = [generator_name(op)]
        elif effect not in (Effect.READS, Effect.WRITES) or op.name == "DisableCopyOnRead":
            continue
        if effect != Effect.READS:
            writes.update(names)
        overwrites = op.name == "AssignVariableOp" and not op.attrs.get("validate_shape")
        if is_nested or not overwrites or None in names:
            reads.update(names)

    def resolved(names: set[str | None]) -> tuple[str, ...]:
        return tuple(sorted(filter(None, names | mentioned if None in names else names)))

    return VariableUse(resolved(reads), resolved(writes))


def variable_name(handle: Value, known: Mapping[Value, object] | None = None) -> str | None:
    """The variable that a handle surely stands for."""
    while not (known and handle in known):
        op = handle.op
        if op is None or handle.type.dtype != RESOURCE:
            return None
        if op.name in _HANDLE_MAKERS:
            return op.attrs["shared_name"]
        signature = find_signature(op.name)
        if op.name != "Identity" and not (signature and op.operands and signature.outputs[0].is_ref):
            return None
        handle = op.operands[0]
    found = known[handle]
    return found.name if isinstance(found, VariableHandle) else None


def _may_be_variable(value: Value, known: Mapping[Value, object] | None) -> bool:
    if value.type.dtype != RESOURCE:
        return False
    is_other = value.op and not value.op.regions and effect_of(value.op.name) != Effect.NONE
    return variable_name(value, known) is not None or not (is_other or (known and value in known))


def has_generator(op: Op) -> bool:
    """Whether an op draws from a hidden variable. A fractional pool with seeds starts from them at every call."""
    is_fixed = has_trait(op.name, Trait.FIXED_BY_SEEDS) and (op.attrs.get("seed") or op.attrs.get("seed2"))
    return not op.regions and effect_of(op.name) == Effect.DRAWS and not is_fixed


class Generator(NamedTuple):
    """`first` is a Philox key and the halves of a counter. No two processes may share the key of an unseeded one."""

    first: np.ndarray
    is_unseeded: bool


def hidden_variables(ops: Iterable[Op], library: Mapping[str, Function], seed: int | None) -> dict[str, Generator]:
    """The generators that the ops use. The key of an unseeded one is 0, for its holder to replace.

    An op with seeds of its own gives TensorFlow's sequence. The others follow from `seed`, or from chance.
    """
    generators = {}
    for op, _ in _every_op(ops, library):
        if has_generator(op):
            name, key, stream = generator_name(op), op.attrs.get("seed", 0), op.attrs.get("seed2", 0)
            has_no_seeds = key == stream == 0
            if has_no_seeds:
                key = seed or 0
                stream = int.from_bytes(hashlib.sha256(name.encode(errors="surrogateescape")).digest()[:8])
            first = np.array([key % 2**64, 0, stream % 2**64], U64)
            generators[name] = Generator(first, has_no_seeds and seed is None)
    return generators


def _every_op(ops: Iterable[Op], library: Mapping[str, Function], is_nested: bool = False) -> Iterator[tuple[Op, bool]]:
    for op in ops:
        yield op, is_nested
        for region in bodies(op, library):
            yield from _every_op(region.ops, library, is_nested=True)
